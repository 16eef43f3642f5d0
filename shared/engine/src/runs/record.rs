//! A run as it is stored.

use std::collections::BTreeMap;

use daybook_model::{Version, Window};
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Mismatch, Publication, RunId, id::no_such_run, plan::PlanPlace};
use crate::{
    Actor, Engine, Kind, Message, Pin, Result, Stored,
    check::{Object, Reference},
    files::File,
    records::Record,
};

/// How long a step may take before the tick takes its worker for lost.
pub(super) const LEASE: SignedDuration = SignedDuration::from_mins(5);
/// The lease doubles up to this while a run makes no progress, as it may only be queueing.
pub(super) const LEASE_MAX: SignedDuration = SignedDuration::from_mins(40);
/// A run that waits for data or repair is woken by what it waits for, and this often regardless.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) id: RunId,
    pub(crate) origin: Origin,
    pub(crate) window: Window,
    pub(crate) timezone: String,
    pub(crate) definition_version: u32,
    pub(crate) start_at: Timestamp,
    pub(crate) due_at: Timestamp,
    pub(crate) punctuality: Punctuality,
    pub(crate) created_at: Timestamp,
    pub(crate) stage: Stage,
    /// Why it is in that stage.
    pub(crate) note: Option<String>,
    /// Fixed once, when the run is planned.
    pub(crate) inputs: Option<Inputs>,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) wake_at: Timestamp,
    pub(crate) effort: Effort,
}

/// Who asked for a run, and why.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) trigger: Trigger,
    pub(crate) requester: Option<Actor>,
    pub(crate) reason: Option<String>,
    /// The definition version that was asked for, if one was.
    pub(crate) definition: Option<u32>,
    /// Whether subscribers are to hear of its publication.
    pub(crate) notify: bool,
    pub(crate) backfill: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Schedule,
    /// A reader found a due period missing.
    Request,
    /// Late events, corrections, voids or a corrected seal.
    Changes,
    Close,
    Rerun,
    Backfill,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Punctuality {
    /// Nobody was promised this run by its due time: it revises, or it fills in history.
    Unpromised,
    Promised,
    Late,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Not yet planned, as a feed is not sealed.
    AwaitingData,
    Computing,
    /// An aggregator has claimed it until `wake_at`.
    Validating,
    /// Control totals disagree. New facts will make a new run.
    Blocked(Vec<Mismatch>),
    Published(Outcome),
    Unchanged {
        confirms: u32,
    },
    Superseded,
    Failed {
        /// A later run has taken its place, so it needs no more attention.
        followed: bool,
    },
    Cancelled {
        /// Only by its tenant's being disabled, so it is made again once that ends.
        interrupted: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub(crate) watermark: u64,
    pub(crate) pin: Pin,
    /// By lag: 0 is the run's own period.
    pub(crate) windows: BTreeMap<u32, Window>,
    pub(crate) zone_rules: String,
    pub(crate) planned_at: Timestamp,
    pub(super) shards: u32,
    pub(super) reused: u32,
    pub(super) plan: PlanPlace,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) digest: String,
    pub(crate) events: u64,
    /// The report as JSON, from which every other format is made.
    pub(crate) artifact: File,
    /// Of that JSON, which as a public document does not say.
    pub(crate) format: Version<1>,
    /// The published revision that this one took over from.
    pub(crate) replaces: Option<u32>,
    /// From then on its artifacts are not offered, and clean-up takes them.
    pub(crate) expired_at: Option<Timestamp>,
}

impl Outcome {
    pub(crate) fn unexpired_artifact(&self) -> Result<&File> {
        match self.expired_at {
            None => Ok(&self.artifact),
            Some(at) => Err(Kind::NotFound
                .because(format!("that revision was replaced, and its files expired at {at:.0}"))),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Effort {
    /// How often its lease has run out.
    pub(super) stalls: u32,
    pub(super) validations: u32,
    /// How often it has been retried by hand. Shards count their attempts afresh each time.
    pub(super) retries: u32,
}

/// What the index says of a run that needs a worker or a person, so that alarms read no run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) standing: Standing,
    pub(crate) promised_by: Option<Timestamp>,
    pub(crate) is_troubled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Failed,
    Waiting,
    UnderwaySince(Timestamp),
}

impl Origin {
    pub(super) fn automatic(trigger: Trigger) -> Self {
        Self { trigger, requester: None, reason: None, definition: None, notify: true, backfill: None }
    }

    pub(super) fn is_automatic(&self) -> bool {
        matches!(self.trigger, Trigger::Schedule | Trigger::Request | Trigger::Changes)
    }
}

impl Run {
    /// Planned, and on its way to publication.
    pub(crate) fn is_underway(&self) -> bool {
        matches!(self.stage, Stage::Computing | Stage::Validating)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::AwaitingData | Stage::Blocked(_))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_underway() || self.is_waiting()
    }

    /// Open, or failed and still able to be retried.
    pub(crate) fn is_live(&self) -> bool {
        self.is_open() || self.stage == Stage::Failed { followed: false }
    }

    /// A person's rerun or backfill has been cancelled, and the scheduler may have relied on it.
    pub(super) fn may_leave_a_debt(&self) -> bool {
        matches!(self.stage, Stage::Cancelled { .. })
            && matches!(self.origin.trigger, Trigger::Rerun | Trigger::Backfill)
            && self.origin.requester.is_some()
    }

    pub(crate) fn inputs(&self) -> Result<&Inputs> {
        self.inputs.as_ref().ok_or_else(|| Kind::Conflict.because(format!("run {} has no plan", self.id)))
    }

    pub(super) fn is_backfill(&self) -> bool {
        self.origin.backfill.is_some()
    }

    pub(crate) fn advance_message(&self, takeover: bool) -> Message {
        Message::Advance { run: self.id.clone(), backfill: self.is_backfill(), takeover }
    }

    /// The run, gone on to a stage in which no worker is expected.
    pub(super) fn resting(&self, stage: Stage, note: Option<String>, now: Timestamp) -> Self {
        let mut run = Self { stage, note, wake_at: now + PATIENCE, ..self.clone() };
        run.ended_at = (!run.is_open()).then(|| self.ended_at.unwrap_or(now));
        run
    }
}

impl Record for Run {
    fn key(&self) -> Key {
        self.id.key_in("runs")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        let deadline = if self.punctuality == Punctuality::Promised { self.due_at } else { Timestamp::MAX };
        self.is_live().then(|| (self.wake_at.min(deadline), self.advance_message(false)))
    }

    fn watch(&self) -> Option<Watch> {
        let standing = match &self.inputs {
            Some(inputs) if self.is_underway() => Standing::UnderwaySince(inputs.planned_at),
            _ if self.is_waiting() => Standing::Waiting,
            _ => Standing::Failed,
        };
        let is_slow =
            self.punctuality == Punctuality::Late || (self.effort.stalls > 0 && !self.is_backfill());
        Some(Watch {
            standing,
            promised_by: (self.punctuality != Punctuality::Unpromised).then_some(self.due_at),
            is_troubled: is_slow || !self.is_underway(),
        })
    }

    fn references(&self) -> Vec<Reference> {
        let RunId { tenant, report, period, revision } = &self.id;
        let mut references = vec![Reference::Item(Publication::key_of(tenant, report, period))];
        if *revision > 1 {
            references.push(Reference::Item(self.id.with_revision(revision - 1).key_in("runs")));
        }
        if let Some(Inputs { plan: PlanPlace::Object(plan), .. }) = &self.inputs {
            references.push(
                Object::file(plan, format!("the manifest of {}, and revising it", self.id.describe())).into(),
            );
        }
        if let Stage::Published(Outcome { artifact, expired_at: None, .. }) = &self.stage {
            references.push(Object::file(artifact, format!("reading {}", self.id.describe())).into());
        }
        references
    }
}

impl Engine {
    pub(crate) async fn find_run(&self, id: &RunId) -> Result<Option<Stored<Run>>> {
        self.read(&id.key_in("runs")).await
    }

    pub(crate) async fn stored_run(&self, id: &RunId) -> Result<Stored<Run>> {
        self.find_run(id).await?.ok_or_else(|| no_such_run(&id.to_string()))
    }
}
