use std::collections::BTreeMap;

use daybook_engine::{CloseRequest, Closing, RunView};
use serde::Serialize;

use crate::{
    client::Client,
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
    table::{Table, cell},
    waiting,
};

/// Past this many periods, only those that need attention get a line.
const LINES_MAX: usize = 50;

/// Publish periods now, and wait
///
/// It closes every report of every tenant, unless you name one. What is published and up to date
/// is left alone. What has new facts is revised, under the definition that it had. An unfinished
/// window, or one whose feeds are not sealed, is refused.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook close --date 2026-06-11
  daybook close sales --date 2026-06-01 --to 2026-06-30 --tenant acme
  daybook close weekly --date 2026-W24")]
pub struct Close {
    /// A report or ranking; by default, all of them
    report: Option<String>,
    /// Any date in the period, or its label
    #[arg(long)]
    date: String,
    /// Every period through this one
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
}

/// A closed period is its run, and a refused one says why it has none.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Closed {
    Run {
        #[serde(flatten)]
        run: Box<RunView>,
        started: bool,
    },
    Refused(Closing),
}

impl Close {
    pub async fn run(self, session: &Session) -> Result {
        let closed =
            close(&session.client, &CloseRequest { report: self.report, date: self.date, to: self.to })
                .await?;
        if closed.is_empty() {
            return Err(Failure::because(
                "there is nothing to close: no active tenant has a report, or no period has ended",
            ));
        }
        session.print(&closed, |closed| for_people(closed))?;
        let mut problems = closed.iter().filter_map(Closed::problem);
        let Some(first) = problems.next() else {
            return Ok(());
        };
        match problems.count() {
            0 => Err(Failure::because(first)),
            others => Err(Failure::because(format!(
                "{} could not be closed; the first is {first}",
                count(others + 1, "period")
            ))),
        }
    }
}

pub async fn close(client: &Client, request: &CloseRequest) -> Result<Vec<Closed>> {
    let planning = output::spinner("planning");
    let closings: Vec<Closing> = client.post(&["close"], request).items(usize::MAX).await?;
    drop(planning);
    let accepted = |closing: &Closing| closing.run.clone().filter(|_| closing.refusal.is_none());
    let runs: Vec<_> = closings.iter().filter_map(accepted).collect();
    let mut runs = waiting::for_runs(client, &runs).await?.into_iter();
    let closed = closings.into_iter().map(|closing| match accepted(&closing).and_then(|_| runs.next()) {
        Some(run) => Closed::Run { run: Box::new(run), started: closing.started },
        None => Closed::Refused(closing),
    });
    Ok(closed.collect())
}

impl Closed {
    fn outcome(&self) -> String {
        match self {
            Self::Run { run, started: false } if waiting::is_official(run) => "up to date".to_owned(),
            Self::Run { run, .. } => waiting::state(run),
            Self::Refused(_) => "refused".to_owned(),
        }
    }

    fn cause(&self) -> Option<String> {
        match self {
            Self::Run { run, .. } if waiting::is_official(run) => None,
            Self::Run { run, .. } => Some(run.reason.clone().unwrap_or_else(|| waiting::state(run))),
            Self::Refused(closing) => Some(cell(closing.refusal.as_ref())),
        }
    }

    fn names(&self) -> [String; 3] {
        match self {
            Self::Run { run, .. } => [run.tenant.clone(), run.report.clone(), run.period.to_string()],
            Self::Refused(closing) => {
                [closing.tenant.clone(), cell(closing.report.as_ref()), cell(closing.period)]
            }
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.cause().map(|cause| format!("{}: {cause}", self.names().join(" ").trim_end()))
    }
}

pub fn for_people(closed: &[Closed]) -> String {
    let mut table =
        Table::new(["tenant", "report", "period"]).column("revision", true).column("outcome", false);
    let listed: Vec<_> =
        closed.iter().filter(|one| closed.len() <= LINES_MAX || one.cause().is_some()).collect();
    for one in &listed {
        let revision =
            if let Closed::Run { run, .. } = one { run.revision.to_string() } else { String::new() };
        // The error itself gives the cause of a single period.
        let cause = one.cause().filter(|_| closed.len() > 1);
        let outcome = cause.map_or_else(|| one.outcome(), |cause| format!("{}: {cause}", one.outcome()));
        table.row(one.names().into_iter().chain([revision, outcome]));
    }
    if closed.len() <= LINES_MAX {
        return table.to_string();
    }
    let mut outcomes = BTreeMap::<String, usize>::new();
    closed.iter().for_each(|one| *outcomes.entry(one.outcome()).or_default() += 1);
    let outcomes: Vec<_> = outcomes.iter().map(|(outcome, number)| format!("{number} {outcome}")).collect();
    let table = if listed.is_empty() { String::new() } else { format!("{table}\n") };
    format!("{table}{}: {}.", count(closed.len(), "period"), outcomes.join(", "))
}
