//! The scheduler's pass, and the operator's one screen.

use axum::http::Method;

use crate::{
    client::Place,
    failure::Result,
    output::{self, count},
    session::Session,
    table::instant,
};

const RUNS_ON_SCREEN_MAX: usize = 20;

/// Make one pass of the scheduler
///
/// On a folder it then works until nothing is due, so cron can run it in place of `serve`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook tick
  daybook tick --now 2026-06-12T02:00:00+08:00")]
pub struct Tick {}

impl Tick {
    pub async fn run(self, session: &Session) -> Result {
        let working = output::spinner("working");
        let tick = match &session.client.place {
            Place::Folder(folder) => folder.engine.work_until_nothing_is_due().await?,
            Place::Remote(_) => session.client.request(Method::POST, &["tick"]).json().await?,
        };
        drop(working);
        session.print(&tick, |tick| {
            let resumed = if tick.woken == 0 {
                "Nothing was due".to_owned()
            } else {
                format!("Took up {}", count(tick.woken, "due task"))
            };
            format!(
                "{resumed}; {}, {}.",
                count(tick.late_reports, "late report"),
                count(tick.failed_runs, "failed run")
            )
        })
    }
}

/// Show what is late, waiting or failed, over all tenants
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook status")]
pub struct Status {}

impl Status {
    pub async fn run(self, session: &Session) -> Result {
        session.print(&session.client.get(&["status"]).json().await?, for_people)
    }
}

fn for_people(status: &daybook_engine::Status) -> String {
    let daybook_engine::Status {
        tonight,
        late,
        waiting,
        failed,
        in_progress,
        runs,
        oldest_unfinished_shard,
        unattended_since,
    } = status;
    let mut lines =
        vec![format!("{late} late, {failed} failed, {waiting} waiting, {in_progress} in progress")];
    if tonight.reports > 0 {
        let daybook_engine::Tonight { done, reports, not_started, .. } = *tonight;
        lines.push(format!(
            "Tonight: {done} of {} done, {not_started} yet to start",
            count(reports, "report")
        ));
    }
    lines.push(match oldest_unfinished_shard {
        Some(oldest) => format!(
            "Oldest unfinished shard: {} of {}, since {}",
            oldest.shard,
            oldest.run,
            instant(oldest.since)
        ),
        None => "No shard is unfinished.".to_owned(),
    });
    lines.extend(unattended_since.map(|since| {
        format!("Work has been due since {}: is the scheduler, or `daybook serve`, running?", instant(since))
    }));
    if !runs.is_empty() {
        lines.push(format!("\n{}", super::runs::table(&runs[..runs.len().min(RUNS_ON_SCREEN_MAX)])));
    }
    if runs.len() > RUNS_ON_SCREEN_MAX {
        lines.push(format!("These are the worst {RUNS_ON_SCREEN_MAX}; --json lists more."));
    }
    lines.join("\n")
}
