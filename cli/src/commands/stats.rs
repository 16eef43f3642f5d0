//! `daybook stats`: one command for each route under `/api/stats/`.

mod count;
mod define;
mod read;

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::{failure::Result, session::Session};

const PERIOD_TYPES: [&str; 4] = ["hourly", "daily", "monthly", "lifetime"];

/// Count things as they happen, and read today's figures and leaderboards
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook stats metric orders_taken --type count --name \"Orders taken\"
  daybook stats dimension user_id
  daybook stats increment orders_taken user_id=u1
  daybook stats query orders_taken --where user_id=u1
  daybook stats aggregate orders_taken --by user_id --top 10
  daybook stats config orders_taken --enable-ranking true --retention-days 400
  daybook stats ranking orders_taken --date 2026-06-11
  daybook stats purge --before 2025-01-01 --dry-run")]
pub struct Stats {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Define a metric, or list them all
    Metric(define::Metric),
    /// Define a dimension, or list them all
    Dimension(define::Dimension),
    /// Add to a metric
    Increment(count::Increment),
    /// Take from a metric
    Decrement(count::Increment),
    /// Make the increments of a JSON file, all or none
    Batch(count::Batch),
    /// Show a metric for each period and set of dimension values
    Query(read::Query),
    /// Show the values of a dimension with the largest totals
    Aggregate(read::Aggregate),
    /// Show or make a ranking snapshot
    Ranking(read::Ranking),
    /// Show or change how metrics are reset, ranked and retained
    Config(define::Config),
    /// Give a ranked target a name and an avatar
    Target(define::Target),
    /// Zero the live counters of a day or month; nothing is deleted
    Reset(count::Reset),
    /// List a metric's resets
    Resets(read::Resets),
    /// Delete old events for good; published reports and lifetime totals remain
    Purge(count::Purge),
    /// Remove a metric, dimension or ranking that these commands made
    Remove(define::Remove),
}

impl Stats {
    pub async fn run(self, session: &Session) -> Result {
        match self.action {
            Action::Metric(command) => command.run(session).await,
            Action::Dimension(command) => command.run(session).await,
            Action::Increment(command) => command.run(session).await,
            Action::Decrement(command) => command.reversed().run(session).await,
            Action::Batch(command) => command.run(session).await,
            Action::Query(command) => command.run(session).await,
            Action::Aggregate(command) => command.run(session).await,
            Action::Ranking(command) => command.run(session).await,
            Action::Config(command) => command.run(session).await,
            Action::Target(command) => command.run(session).await,
            Action::Reset(command) => command.run(session).await,
            Action::Resets(command) => command.run(session).await,
            Action::Purge(command) => command.run(session).await,
            Action::Remove(command) => command.run(session).await,
        }
    }
}

fn halves(pair: &str) -> (&str, &str) {
    pair.split_once('=').unwrap_or((pair, ""))
}

/// `DIMENSION=VALUE` pairs as the JSON text of a filter, which a query string and a body both take.
fn as_filter<S: Serializer>(pairs: &[String], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    let mut filter = BTreeMap::<&str, Vec<&str>>::new();
    for (dimension, value) in pairs.iter().map(|pair| halves(pair)) {
        filter.entry(dimension).or_default().push(value);
    }
    serde_json::json!(filter).to_string().serialize(serializer)
}
