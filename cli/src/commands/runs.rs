//! Following runs, and asking for, resuming or stopping one.

use axum::http::Method;
use daybook_engine::{DefinitionChoice, RerunRequest, RunView};
use serde_json::json;

use crate::{
    client::Request,
    failure::Result,
    session::Session,
    table::{Table, cell, instant},
    waiting,
};

/// List runs, and what each is waiting for
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook runs
  daybook runs sales --date 2026-06-11 --json")]
pub struct Runs {
    /// A report or ranking; by default, all of them
    report: Option<String>,
    /// Any date in the period, or its label
    #[arg(long)]
    date: Option<String>,
}

impl Runs {
    pub async fn run(self, session: &Session) -> Result {
        let request = session.client.get(&["runs"]).query(&[("report", self.report), ("date", self.date)]);
        session.print_list(&request.items(usize::MAX).await?, "No runs.", table)
    }
}

pub fn table(runs: &[RunView]) -> Table {
    let mut table = Table::new(["tenant", "run", "state", "shards", "due", "reason"]);
    for run in runs {
        let shards =
            (run.shards.expected > 0).then(|| format!("{}/{}", run.shards.done, run.shards.expected));
        table.row([
            run.tenant.clone(),
            run.run.to_string(),
            format!("{}{}", waiting::state(run), if run.late { " (late)" } else { "" }),
            cell(shards),
            instant(run.due_at),
            cell(run.reason.as_ref()),
        ]);
    }
    table
}

/// Sends a request that answers with a run, and waits for that run.
async fn see_through(session: &Session, request: Request<'_>) -> Result {
    let asked: RunView = request.json().await?;
    let runs = waiting::for_runs(&session.client, &[asked.run]).await?;
    runs.iter().try_for_each(|run| session.print(run, |_| table(&runs)))?;
    runs.iter().try_for_each(waiting::require_official)
}

/// Make a new revision of a period, and wait for it
///
/// The run records who asked, and why. If no figure moves, it ends as unchanged.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook rerun sales --date 2026-06-11 --reason \"fees were redefined\" --definition latest
  daybook rerun sales --date 2026-06-11 --reason \"audit\" --key ticket-4711")]
pub struct Rerun {
    report: String,
    /// Any date in the period, or its label
    #[arg(long)]
    date: String,
    /// Why; it is kept with the run and in the audit log
    #[arg(long)]
    reason: String,
    /// Make only one revision for this key, however often it is given
    #[arg(long)]
    key: Option<String>,
    /// The definition version to use; by default, the published one
    #[arg(long, value_name = "N|latest")]
    definition: Option<DefinitionChoice>,
    /// Tell the report's subscribers
    #[arg(long)]
    notify: bool,
}

impl Rerun {
    pub async fn run(self, session: &Session) -> Result {
        let rerun = RerunRequest { reason: self.reason, definition: self.definition, notify: self.notify };
        let request = session.client.post(&["reports", &self.report, &self.date, "reruns"], &rerun);
        see_through(session, request.idempotency_key(self.key)).await
    }
}

/// Ask for a period that is due and missing, and wait for it
///
/// It joins the period's one run, or creates it. A viewer's key is enough.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook request sales --date 2026-06-11")]
pub struct RequestReport {
    report: String,
    /// Any date in the period, or its label
    #[arg(long)]
    date: String,
}

impl RequestReport {
    pub async fn run(self, session: &Session) -> Result {
        see_through(
            session,
            session.client.request(Method::POST, &["reports", &self.report, &self.date, "runs"]),
        )
        .await
    }
}

/// Resume a failed run, and wait for it
///
/// Only the shards that failed are computed again.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook retry 3f9a0c1e5b7d2468.sales.2026-06-11.1")]
pub struct Retry {
    /// As `daybook runs` and `daybook status` show it
    run: String,
}

impl Retry {
    pub async fn run(self, session: &Session) -> Result {
        see_through(session, session.client.request(Method::POST, &["runs", &self.run, "retry"])).await
    }
}

/// Stop a run that has not ended
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook cancel 3f9a0c1e5b7d2468.sales.2026-06-11.2 --reason \"asked for by mistake\"")]
pub struct Cancel {
    /// As `daybook runs` and `daybook status` show it
    run: String,
    /// Why; it is kept with the run and in the audit log
    #[arg(long)]
    reason: String,
}

impl Cancel {
    pub async fn run(self, session: &Session) -> Result {
        let request = session.client.post(&["runs", &self.run, "cancel"], &json!({ "reason": self.reason }));
        session.print(&request.json().await?, |run| table(std::slice::from_ref(run)))
    }
}
