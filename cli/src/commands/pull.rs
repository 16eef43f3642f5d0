use std::{
    pin::pin,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use daybook_engine::{FeedState, FeedView};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    client::{Client, Place},
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
    table::instant,
};

const FEEDS_AT_ONCE: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Half an hour, in which any lease ends and any lost message is sent again.
const STILL_POLLS_MAX: u32 = 3600;

/// Pull feeds from their databases now, and seal them as far as they are complete
///
/// It takes what has changed, and looks for deleted rows in recent days. If it is interrupted,
/// the next pull goes on from where it stopped.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook pull
  daybook pull orders --full")]
pub struct Pull {
    /// By default, every feed
    feed: Option<String>,
    /// Compare all of history, and remove every event whose row is gone
    #[arg(long)]
    full: bool,
}

impl Pull {
    pub async fn run(self, session: &Session) -> Result {
        let feeds = super::feed::find(&session.client, self.feed.as_deref()).await?;
        let (bar, rows) = (output::step_progress("Pulling", feeds.len() as u64), AtomicU64::new(0));
        let progress = |more| bar.set_message(count(rows.fetch_add(more, Ordering::Relaxed) + more, "row"));
        let pulls = stream::iter(&feeds).map(|feed| pull(&session.client, feed, self.full, &progress));
        let feeds: Vec<FeedView> =
            pulls.buffered(FEEDS_AT_ONCE).inspect_ok(|_| bar.inc(1)).try_collect().await?;
        drop(bar);

        let mut troubles = Vec::new();
        for feed in &feeds {
            let pull = feed.pull.clone().filter(|_| feed.failure.is_none()).unwrap_or_default();
            pull.warnings
                .iter()
                .for_each(|warning| output::tell(format!("warning: {}: {warning}", label(feed))));
            let unread = feed
                .complete_through
                .is_none()
                .then(|| format!("nothing can be read yet: {}", obstacle(feed)));
            let causes = feed.failure.clone().or(unread).into_iter().chain(pull.problems);
            troubles.extend(causes.map(|cause| format!("{}: {cause}", label(feed))));
        }
        let lines: Vec<String> = feeds.iter().filter_map(summary).collect();
        if session.json || !lines.is_empty() {
            session.print(&feeds, |_| lines.join("\n"))?;
        }
        if troubles.is_empty() { Ok(()) } else { Err(Failure::because(troubles.join("\n       "))) }
    }
}

async fn pull(client: &Client, feed: &FeedView, full: bool, progress: &impl Fn(u64)) -> Result<FeedView> {
    let (name, tenant) = (feed.feed.as_str(), feed.tenant.as_deref());
    client.post(&["feeds", name, "pulls"], &json!({ "full": full })).tenant(tenant).send().await?;
    let (mut shown, mut still_polls) = (None, 0);
    let mut look = async || -> Result<Option<FeedView>> {
        let feed: FeedView = client.get(&["feeds", name]).tenant(tenant).json().await?;
        let read = feed.pull.as_ref().map_or(0, |pull| pull.read);
        progress(read.saturating_sub(shown.unwrap_or(0)));
        still_polls = if shown.replace(read) == Some(read) { still_polls + 1 } else { 0 };
        if still_polls > STILL_POLLS_MAX {
            return Err(Failure::because(format!(
                "{} is still being pulled; see `daybook feed list`",
                label(&feed)
            )));
        }
        Ok((feed.state != FeedState::Pulling).then_some(feed))
    };
    loop {
        let mut work = pin!(work_here(client, name, tenant));
        loop {
            match tokio::time::timeout(POLL_INTERVAL, &mut work).await {
                Ok(done) => break done?,
                Err(_still_working) => drop(look().await?),
            }
        }
        match look().await? {
            Some(feed) => return Ok(feed),
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

/// A deployment has workers of its own.
async fn work_here(client: &Client, feed: &str, tenant: Option<&str>) -> Result {
    let Place::Folder(folder) = &client.place else { return Ok(()) };
    let tenant = match tenant {
        Some(name) => Some(folder.engine.tenant(name).await?.record.id),
        None => None,
    };
    Ok(folder.engine.pull_here(feed, tenant.as_ref()).await?)
}

fn label(feed: &FeedView) -> String {
    feed.tenant.as_ref().map_or_else(|| feed.feed.clone(), |tenant| format!("{} of {tenant}", feed.feed))
}

fn obstacle(feed: &FeedView) -> &str {
    feed.waiting_for.as_deref().unwrap_or("the database is not known to be complete")
}

fn summary(feed: &FeedView) -> Option<String> {
    let (pull, complete) =
        feed.pull.as_ref().zip(feed.complete_through).filter(|_| feed.failure.is_none())?;
    let mut text = format!("{}: read {}", label(feed), count(pull.read, "row"));
    let others = [
        (pull.repaired, "more that differed"),
        (pull.removed, "deleted"),
        (pull.timeless, "left out for having no time"),
        (pull.unclaimed, "left out for naming no tenant"),
    ];
    text.extend(others.iter().filter(|(rows, _)| *rows > 0).map(|(rows, what)| format!(", {rows} {what}")));
    text += &format!(". Complete through {}", instant(complete));
    text.extend(feed.lag_seconds.map(|lag| format!("; the replica's lag is {lag}s")));
    text.extend(feed.waiting_for.as_ref().map(|obstacle| format!("; {obstacle}")));
    Some(text + ".")
}
