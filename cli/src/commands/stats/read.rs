use daybook_engine::statistics::{Counter, Leader, Reset, Snapshot, SnapshotState};
use serde::Serialize;

use super::{PERIOD_TYPES, as_filter};
use crate::{
    commands::pair,
    failure::Result,
    session::Session,
    table::{Table, cell, instant},
    waiting,
};

const NOTHING: &str = "Nothing has been counted there.";

#[derive(clap::Args, Serialize)]
struct Periods {
    #[arg(value_name = "METRIC")]
    metric_code: String,
    #[arg(long = "period", value_parser = PERIOD_TYPES, default_value = "daily")]
    period_type: String,
    /// A date, or a period's label [default: today]
    #[arg(long)]
    date: Option<String>,
    /// The last date
    #[arg(long = "to", value_name = "DATE", requires = "date")]
    end_date: Option<String>,
}

#[derive(clap::Args, Serialize)]
struct Narrowing {
    /// Only increments with this value; repeatable
    #[arg(long = "where", value_name = "DIMENSION=VALUE", value_parser = pair)]
    #[serde(serialize_with = "as_filter")]
    dimension_filter: Vec<String>,
    /// With `exact`, only increments that have no other dimensions
    #[arg(long = "match", value_parser = ["contains", "exact"], default_value = "contains")]
    dimension_match: String,
}

#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    periods: Periods,
    #[command(flatten)]
    narrowing: Narrowing,
}

impl Query {
    pub async fn run(self, session: &Session) -> Result {
        let request = session.client.get(&["stats", "query"]).query(&self.periods).query(&self.narrowing);
        session.print_list(&request.items(usize::MAX).await?, NOTHING, |counters: &[Counter]| {
            let names: std::collections::BTreeSet<&String> =
                counters.iter().flat_map(|counter| counter.dimension_values.keys()).collect();
            let headings = ["period"].into_iter().chain(names.iter().map(|name| name.as_str()));
            let mut table = Table::new(headings).column("value", true).column("since reset", true);
            for counter in counters {
                let values = names.iter().map(|name| cell(counter.dimension_values.get(*name)));
                table.row(
                    [counter.period_key.clone()]
                        .into_iter()
                        .chain(values)
                        .chain([counter.value, counter.since_reset].map(cell)),
                );
            }
            table
        })
    }
}

#[derive(clap::Args)]
pub struct Aggregate {
    #[command(flatten)]
    periods: Periods,
    /// Without it, the total itself is shown
    #[arg(long, value_name = "DIMENSION")]
    by: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: u32,
    #[command(flatten)]
    narrowing: Narrowing,
}

impl Aggregate {
    pub async fn run(self, session: &Session) -> Result {
        let request = session.client.get(&["stats", "aggregate"]).query(&self.periods).query(&self.narrowing);
        let request = request.query(&[("dimension_key", &self.by)]).query(&[("top_n", self.top)]);
        session.print_list(&request.whole_list().await?, NOTHING, |leaders: &[Leader]| {
            let mut table = Table::default()
                .column("rank", true)
                .column(&cell(self.by.as_ref()), false)
                .column("total", true)
                .column("", false);
            for Leader { rank, dim_value, currency, total } in leaders {
                table.row([
                    rank.to_string(),
                    cell(dim_value.as_ref()),
                    cell(*total),
                    cell(currency.as_ref()),
                ]);
            }
            table
        })
    }
}

#[derive(clap::Args, Serialize)]
pub struct Ranking {
    #[arg(value_name = "METRIC")]
    metric_code: String,
    /// Make the snapshot now; what is not given comes from the metric's config
    #[arg(long)]
    #[serde(skip)]
    make: bool,
    #[arg(long = "period", value_parser = ["daily", "monthly"], default_value = "daily")]
    ranking_period: String,
    /// Any date in the period [default: today]
    #[arg(long = "date", value_name = "DATE")]
    ranking_date: Option<String>,
    /// The dimension whose values are ranked
    #[arg(long = "by", value_name = "DIMENSION")]
    dimension_key: Option<String>,
    /// Only increments with this value; repeatable
    #[arg(long = "where", value_name = "DIMENSION=VALUE", value_parser = pair)]
    #[serde(serialize_with = "as_filter", skip_serializing_if = "Vec::is_empty")]
    dimension_filter: Vec<String>,
    #[arg(long = "top", value_name = "N")]
    top_n: Option<u32>,
}

impl Ranking {
    pub async fn run(self, session: &Session) -> Result {
        let (client, path) = (&session.client, &["stats", "ranking"]);
        let request = if self.make { client.post(path, &self) } else { client.get(path).query(&self) };
        let mut snapshot: Snapshot = request.clone().json().await?;
        if let Some(run) =
            snapshot.run.clone().filter(|_| self.make && snapshot.state == SnapshotState::Pending)
        {
            waiting::for_runs(client, &[run]).await?.iter().try_for_each(waiting::require_official)?;
            snapshot = request.json().await?;
        }
        session.print(&snapshot, describe)
    }
}

fn describe(snapshot: &Snapshot) -> String {
    let state = match (snapshot.state, cell(snapshot.revision)) {
        (SnapshotState::Provisional, _) => "provisional: it was made before the period ended".to_owned(),
        (SnapshotState::Pending, _) => format!("run {} has not published yet", cell(snapshot.run.as_ref())),
        (SnapshotState::Published, revision) if snapshot.stale => {
            format!("revision {revision}; newer facts exist")
        }
        (SnapshotState::Published, revision) => format!("revision {revision}"),
    };
    let table =
        Table::default().column("rank", true).column(&snapshot.dimension_key, false).column("name", false);
    let mut table = table.column(&snapshot.metric_code, true).column("", false);
    for row in &snapshot.items {
        let (name, currency) = (cell(row.target_name.as_ref()), cell(row.currency.as_ref()));
        table.row([row.rank.to_string(), row.target_id.clone(), name, row.rank_value.to_string(), currency]);
    }
    format!("Top {} of {}, {state}\n\n{table}", snapshot.top_n, snapshot.period_key)
}

#[derive(clap::Args)]
pub struct Resets {
    #[command(flatten)]
    periods: Periods,
}

impl Resets {
    pub async fn run(self, session: &Session) -> Result {
        let request = session.client.get(&["stats", "reset"]).query(&self.periods);
        session.print_list(&request.whole_list().await?, "No resets.", |resets: &[Reset]| {
            let mut table = Table::new(["at", "period", "asked by", "schedule"]);
            for reset in resets {
                table.row([
                    instant(reset.reset_at),
                    cell(reset.period_key),
                    cell(reset.requester.as_ref()),
                    cell(reset.reset_cron.as_ref()),
                ]);
            }
            table
        })
    }
}
