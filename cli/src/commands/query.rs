use daybook_engine::LiveFigures;
use daybook_model::PeriodKind;
use serde::Serialize;

use crate::{failure::Result, figures, output::count, session::Session};

/// Show live figures, which include every event received so far
#[derive(clap::Args, Serialize)]
#[command(after_help = "\
Examples:
  daybook query --metric gross --metric orders --date 2026-06-11 --by channel
  daybook query --metric net --date 2026-06-01 --to 2026-06-30 --every week --where channel=web")]
pub struct Query {
    /// One or more metrics
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
    metric: Vec<String>,
    /// A date, or a period's label such as 2026-06
    #[arg(long)]
    date: String,
    /// The last date
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Give a row for each value of this field; repeatable
    #[arg(long, value_name = "FIELD", num_args = 1..)]
    by: Vec<String>,
    /// Give a row for each hour, day, week, month, quarter or year
    #[arg(long, value_name = "PERIOD")]
    every: Option<PeriodKind>,
    /// Only events with this value, or with != without it; repeatable
    #[arg(long = "where", value_name = "FIELD=VALUE", value_parser = super::pair)]
    #[serde(rename = "where")]
    conditions: Vec<String>,
}

impl Query {
    pub async fn run(self, session: &Session) -> Result {
        let live: LiveFigures = session.client.get(&["query"]).query(&self).json().await?;
        session.print(&live, |live| {
            let table = figures::table(&live.columns, &live.rows, &live.totals);
            format!(
                "Live figures\n{}, {}\n\n{table}",
                figures::window(&live.window),
                count(live.events, "event")
            )
        })
    }
}
