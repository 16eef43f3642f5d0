use std::{fs::File, io::Read, path::PathBuf};

use axum::http::Method;
use daybook_engine::Applied;
use daybook_web::{BODY_BYTES_MAX, api::definitions::ReportSummary};

use crate::{
    failure::{Failure, Result},
    session::{Options, Session},
    table::Table,
};

/// Create or update tenants, metrics, reports and rankings from a file
///
/// Applying the same file again changes nothing. A changed report becomes a new definition
/// version, which applies from the first period that is not yet planned.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook apply daybook.toml --dry-run
  daybook apply daybook.toml")]
pub struct Apply {
    #[arg(default_value = "daybook.toml")]
    file: PathBuf,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Remove the definitions that the file lacks; published reports stay
    #[arg(long)]
    prune: bool,
}

impl Apply {
    pub async fn run(self, options: Options) -> Result {
        let mut text = Vec::new();
        let read =
            File::open(&self.file).and_then(|file| file.take(BODY_BYTES_MAX as u64).read_to_end(&mut text));
        read.map_err(|error| Failure::of_file(&self.file, error))?;
        let session = if self.dry_run { options.open() } else { options.open_or_create() }?;
        let request =
            session.client.request(Method::POST, &["definitions"]).body("text/plain; charset=utf-8", text);
        let applied =
            request.query(&[("dry_run", self.dry_run), ("prune", self.prune)]).json::<Applied>().await;
        let applied = applied.map_err(|failure| match failure {
            Failure::Refused(problem) if problem.status == 422 => {
                Failure::of_file(&self.file, problem.detail)
            }
            other => other,
        })?;
        session.print(&applied, Applied::to_string)
    }
}

/// List a tenant's reports and rankings
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook reports --tenant acme")]
pub struct Reports {}

impl Reports {
    pub async fn run(self, session: &Session) -> Result {
        let reports: Vec<ReportSummary> = session.client.get(&["reports"]).items(usize::MAX).await?;
        session.print_list(&reports, "No reports yet. Define some with `daybook apply`.", |reports| {
            let mut table = Table::new(["report", "kind", "period", "definition", "metrics"]);
            for ReportSummary { report, kind, period, metrics, definition_version, .. } in reports {
                table.row([
                    report,
                    kind,
                    &period.to_string(),
                    &definition_version.to_string(),
                    &metrics.join(", "),
                ]);
            }
            table
        })
    }
}
