use daybook_engine::{BackfillRequest, BackfillView, Budget, DefinitionChoice};
use daybook_web::List;
use serde_json::json;

use crate::{
    client::Place,
    failure::{Failure, Result},
    output,
    session::Session,
    table::Table,
};

/// Queue a report's history, in a lane of its own
///
/// It neither holds up today's reports nor tells subscribers, and it survives restarts.
/// `daybook backfills` shows its progress.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook backfill sales --date 2025-01-01 --to 2025-12-31 --reason \"new report\" --dry-run
  daybook backfill sales --date 2025-01-01 --to 2025-12-31 --reason \"new fees\" --group shops --definition latest")]
pub struct Backfill {
    report: String,
    /// The first period: any date in it, or its label
    #[arg(long)]
    date: String,
    /// The last period
    #[arg(long, value_name = "DATE")]
    to: String,
    /// Why; it is kept with each run and in the audit log
    #[arg(long)]
    reason: String,
    /// For every tenant of this group
    #[arg(long)]
    group: Option<String>,
    /// The definition version to use; by default, each period's published one
    #[arg(long, value_name = "N|latest")]
    definition: Option<DefinitionChoice>,
    /// How many runs may be open at once, by the tenant's local time, as in 100,02:00-08:00=10
    #[arg(long)]
    budget: Option<Budget>,
    /// Tell the report's subscribers
    #[arg(long)]
    notify: bool,
    /// Count the periods, and queue nothing
    #[arg(long)]
    dry_run: bool,
}

impl Backfill {
    pub async fn run(self, session: &Session) -> Result {
        let Self { report, date, to, reason, group, definition, budget, notify, dry_run } = self;
        if group.is_some() && session.client.tenant.is_some() {
            return Err(Failure::Usage("give --group or --tenant, and not both".to_owned()));
        }
        let backfill = BackfillRequest {
            report,
            date,
            to,
            reason,
            definition,
            notify,
            dry_run,
            budget: budget.unwrap_or_default(),
        };
        let request = session.client.post(&["backfills"], &backfill).query(&[("group", group)]);
        session.print(&request.json::<List<BackfillView>>().await?.items, |backfills| table(backfills))?;
        match session.client.place {
            _ if dry_run => output::tell("Dry run: nothing was queued."),
            Place::Folder(_) => output::tell("Queued. `daybook tick` or `daybook serve` does the work."),
            Place::Remote(_) => output::tell("Queued. `daybook backfills` shows the progress."),
        }
        Ok(())
    }
}

/// List a tenant's backfills, with their progress
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook backfills --tenant acme")]
pub struct Backfills {}

impl Backfills {
    pub async fn run(self, session: &Session) -> Result {
        session.print_list(
            &session.client.get(&["backfills"]).items(usize::MAX).await?,
            "No backfills.",
            table,
        )
    }
}

/// Stop a backfill; what it has published stays
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook cancel-backfill 066412ac08d298d78fad4e5b7d2468 --reason \"wrong dates\"")]
pub struct CancelBackfill {
    /// As `daybook backfills` shows it
    id: String,
    /// Why; it is kept in the audit log
    #[arg(long, default_value = super::NO_REASON)]
    reason: String,
    /// For every tenant of this group
    #[arg(long)]
    group: Option<String>,
}

impl CancelBackfill {
    pub async fn run(self, session: &Session) -> Result {
        let request =
            session.client.post(&["backfills", &self.id, "cancel"], &json!({ "reason": self.reason }));
        let cancelled: List<BackfillView> = request.query(&[("group", self.group)]).json().await?;
        session.print(&cancelled.items, |backfills| table(backfills))
    }
}

fn table(backfills: &[BackfillView]) -> Table {
    let texts = Table::new(["backfill", "tenant", "report", "from", "to", "state"]);
    let numbers = ["periods", "done", "up to date", "waiting", "failed"];
    let mut table = numbers.into_iter().fold(texts, |table, heading| table.column(heading, true));
    for BackfillView {
        backfill,
        tenant,
        report,
        first,
        last,
        state,
        periods,
        done,
        up_to_date,
        waiting,
        failed,
        ..
    } in backfills
    {
        let cells: [&dyn ToString; 11] =
            [backfill, tenant, report, first, last, state, periods, done, up_to_date, waiting, failed];
        table.row(cells.map(ToString::to_string));
    }
    table
}
