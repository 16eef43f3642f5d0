use std::{io, path::PathBuf};

use axum::http::Method;
use daybook_engine::{
    Receipt,
    statistics::{self, Number},
};
use daybook_model::Decimal;
use serde::{Serialize, Serializer};

use super::{PERIOD_TYPES, halves};
use crate::{
    client::{Place, Request},
    commands::pair,
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
    table::cell,
};

#[derive(clap::Args, Serialize)]
pub struct Increment {
    #[arg(value_name = "METRIC")]
    metric_code: String,
    /// All of its dimensions, in one go
    #[arg(value_name = "DIMENSION=VALUE", value_parser = pair)]
    #[serde(serialize_with = "as_object")]
    dimension_values: Vec<String>,
    /// [default: 1]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true, conflicts_with = "numerator")]
    delta: Option<Number>,
    /// For a ratio
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true, requires = "denominator")]
    numerator: Option<Number>,
    /// For a ratio
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true, requires = "numerator")]
    denominator: Option<Number>,
    /// [default: now]
    #[arg(long)]
    date: Option<String>,
    /// Counts it once, however often it is run with this key
    #[arg(long)]
    #[serde(skip)]
    key: Option<String>,
}

fn as_object<S: Serializer>(pairs: &[String], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|pair| halves(pair)))
}

impl Increment {
    pub fn reversed(mut self) -> Self {
        if self.numerator.is_none() {
            self.delta.get_or_insert(Number(Decimal::ONE));
        }
        for Number(number) in
            [&mut self.delta, &mut self.numerator, &mut self.denominator].into_iter().flatten()
        {
            number.units = -number.units;
        }
        self
    }

    pub async fn run(self, session: &Session) -> Result {
        send(session, session.client.post(&["stats", "increment"], &self).idempotency_key(self.key)).await
    }
}

async fn send(session: &Session, request: Request<'_>) -> Result {
    let receipt: Receipt = request.json().await?;
    session.print(&receipt, |receipt| format!("Counted {}.", count(receipt.accepted, "increment")))
}

#[derive(clap::Args)]
pub struct Batch {
    /// It holds {"increments": [...]}, as the API takes it; - is standard input
    file: PathBuf,
    /// Counts them once, however often it is run with this key
    #[arg(long)]
    key: Option<String>,
}

impl Batch {
    pub async fn run(self, session: &Session) -> Result {
        let text = if self.file.as_os_str() == "-" {
            io::read_to_string(io::stdin())
        } else {
            std::fs::read_to_string(&self.file)
        };
        let text =
            text.map_err(|error| Failure::because(format!("cannot read {}: {error}", self.file.display())))?;
        let request = session.client.request(Method::POST, &["stats", "increment", "multi"]);
        send(
            session,
            request
                .body("application/json", text.trim_start_matches('\u{feff}').to_owned())
                .idempotency_key(self.key),
        )
        .await
    }
}

#[derive(clap::Args, Serialize)]
pub struct Reset {
    #[arg(value_name = "METRIC")]
    metric_code: String,
    #[arg(long = "period", value_parser = ["daily", "monthly"], default_value = "daily")]
    period_type: String,
    /// Any date in the period [default: today]
    #[arg(long = "date", value_name = "DATE")]
    target_date: Option<String>,
}

impl Reset {
    pub async fn run(self, session: &Session) -> Result {
        let reset: statistics::Reset = session.client.post(&["stats", "reset"], &self).json().await?;
        session.print(&reset, |reset| {
            format!("Zeroed the live counters of {} for {}.", reset.metric_code, cell(reset.period_key))
        })
    }
}

#[derive(clap::Args, Serialize)]
pub struct Purge {
    /// The first day to keep
    #[arg(long = "before", value_name = "DATE")]
    before_date: String,
    /// The detail that goes; totals of longer periods remain
    #[arg(long = "period", value_parser = clap::builder::PossibleValuesParser::new(&PERIOD_TYPES[..3]), default_value = "daily")]
    period_type: String,
    /// Only this metric's events [default: all of the tenant's, those of reports too]
    #[arg(long = "metric", value_name = "METRIC")]
    metric_code: Option<String>,
    /// Say what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Purge {
    pub async fn run(self, session: &Session) -> Result {
        let mut purge: statistics::Purge = session.client.post(&["stats", "purge"], &self).json().await?;
        while !purge.complete && matches!(session.client.place, Place::Folder(_)) {
            purge.complete =
                session.client.post(&["stats", "purge"], &self).json::<statistics::Purge>().await?.complete;
        }
        if !purge.unpublished_reports.is_empty() {
            output::tell(format!(
                "These have unpublished periods that need those events: {}",
                purge.unpublished_reports.join(", ")
            ));
        }
        session.print(&purge, |purge| {
            let verb = match (purge.dry_run, purge.complete) {
                (true, _) => "Would purge",
                (false, true) => "Purged",
                (false, false) => "The workers are purging",
            };
            format!("{verb} {} from before {}.", count(purge.events, "event"), purge.before_date)
        })
    }
}
