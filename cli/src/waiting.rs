//! Long work is asked for, then waited for. On a folder, waiting is what does the work.

use std::time::Duration;

use daybook_engine::{RunId, RunState, RunView};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, Place},
    failure::{Failure, Result},
    output,
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(2);
const POLLS_AT_ONCE: usize = 8;

/// The runs once each has ended, or is blocked by something that waiting would not cure.
pub async fn for_runs(client: &Client, runs: &[RunId]) -> Result<Vec<RunView>> {
    let bar = output::step_progress("publishing", runs.len() as u64);
    if let Place::Folder(folder) = &client.place {
        return Ok(folder.engine.finish(runs, |finished| bar.set_position(finished as u64)).await?);
    }
    let polls = runs.iter().map(async |run| {
        let run = until(client, &["runs", &run.to_string()], RunView::is_finished).await;
        bar.inc(1);
        run
    });
    stream::iter(polls).buffered(POLLS_AT_ONCE).try_collect().await
}

/// Reads `path` ever less often. The work goes on if the user stops waiting.
pub async fn until<T: DeserializeOwned>(
    client: &Client,
    path: &[&str],
    is_over: impl Fn(&T) -> bool,
) -> Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        let state = client.get(path).json().await?;
        if is_over(&state) {
            return Ok(state);
        }
        tokio::time::sleep(pause).await;
        // Slowly, since the last pause is time lost: at most a ninth of the wait.
        pause = (pause * 9 / 8).min(PAUSE_MAX);
    }
}

pub fn is_official(run: &RunView) -> bool {
    matches!(run.state, RunState::Published | RunState::Unchanged)
}

/// As in "waiting for data".
pub fn state(run: &RunView) -> String {
    run.waiting_for.map_or_else(|| run.state.to_string(), |cause| format!("{} for {cause}", run.state))
}

pub fn require_official(run: &RunView) -> Result {
    if is_official(run) {
        return Ok(());
    }
    let reason = run.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
    Err(Failure::because(format!("run {} is {}{reason}", run.run, state(run))))
}
