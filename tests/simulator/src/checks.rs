//! The checks: of each write as it lands, of what clients read, and of the whole store in the end.

mod ending;
mod notices;
mod reports;
mod writes;

use std::collections::BTreeMap;

use bytes::Bytes;
use daybook_compute::artifact::Document;
use daybook_engine::{Pin, RunId, Trigger};
use daybook_model::{Period, TenantId, Window};
use daybook_reference::Event;
use serde::Deserialize;

use crate::{
    Promise, Violation,
    history::{History, Reading},
    world::Errand,
};
pub use notices::SUBSCRIPTIONS;

/// What the checks remember.
#[derive(Default)]
pub struct Records {
    pub histories: BTreeMap<TenantId, History>,
    /// How many clean-ups have ended.
    pub sweeps: u64,
    runs: BTreeMap<RunId, Run>,
    /// The last run to publish or confirm each period's figures, and the revision that is official.
    settled: BTreeMap<(TenantId, String, Period), (RunId, u32)>,
    /// Every object that was ever created.
    objects: BTreeMap<String, Bytes>,
    /// The checksum of each artifact that anybody has been given, by its file's name.
    downloads: BTreeMap<String, String>,
    segments: BTreeMap<String, Vec<Event>>,
}

struct Run {
    item: RunItem,
    /// The errand that planned it.
    planning: Option<Reading>,
    published: Option<Document>,
}

/// What the checks need of a run's item.
#[derive(Debug, Clone, Deserialize)]
struct RunItem {
    id: RunId,
    window: Window,
    definition_version: u32,
    origin: Origin,
    /// A name, or an object with the name as its one key.
    stage: serde_json::Value,
    note: Option<String>,
    inputs: Option<Inputs>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Origin {
    trigger: Trigger,
    reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Inputs {
    pin: Pin,
    windows: BTreeMap<u32, Window>,
}

impl RunItem {
    /// Cancelling a rerun or a backfill calls off only that, and not what is owed anyway.
    fn is_called_off(&self) -> bool {
        !matches!(self.origin.trigger, Trigger::Rerun | Trigger::Backfill)
            && self.note.as_ref().is_some_and(|note| note.starts_with("cancelled by"))
    }

    fn is(&self, stage: &str) -> bool {
        self.stage == stage || self.stage.get(stage).is_some()
    }
}

fn period_of(run: &RunId) -> (TenantId, String, Period) {
    (run.tenant.clone(), run.report.clone(), run.period)
}

impl Records {
    pub fn history(&mut self, tenant: &TenantId) -> &mut History {
        self.histories.entry(tenant.clone()).or_default()
    }

    pub fn runs_of(&self, tenant: &TenantId) -> Vec<RunId> {
        self.runs.keys().filter(|run| run.tenant == *tenant).cloned().collect()
    }

    /// Those that workers have yet to finish, if there are any, since those are worth cancelling.
    pub fn busiest_runs_of(&self, tenant: &TenantId) -> Vec<RunId> {
        let (mut busy, all) = (self.runs_of(tenant), self.runs_of(tenant));
        busy.retain(|run| {
            ["computing", "validating", "failed"].iter().any(|stage| self.runs[run].item.is(stage))
        });
        if busy.is_empty() { all } else { busy }
    }

    /// A name holds the same bytes for good, even after it has been deleted.
    pub fn created(&mut self, key: &str, bytes: &Bytes) -> Result<(), Violation> {
        let first = self.objects.entry(key.to_owned()).or_insert_with(|| bytes.clone());
        Promise::ObjectsAreImmutable
            .require(first == bytes, format_args!("{key} was created with other bytes"))
    }

    pub fn downloaded(&mut self, download: &daybook_engine::Download) -> Result<(), Violation> {
        let first =
            self.downloads.entry(download.file_name.clone()).or_insert_with(|| download.sha256.clone());
        Promise::PublishedBytesNeverChange
            .require(*first == download.sha256, format_args!("{}", download.file_name))
    }
}

impl Errand {
    pub fn may_touch(&self, key: &str) -> Result<(), Violation> {
        let owner = key.strip_prefix("t/").and_then(|rest| TenantId::parse(rest.split('/').next()?));
        let is_own = owner.is_none() || self.tenant.is_none() || owner == self.tenant;
        Promise::TenantsStayApart.require(is_own, format_args!("{self:?} touched {key}"))
    }
}
