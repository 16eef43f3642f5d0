//! A run as people see it.

use std::fmt;

use daybook_model::{Definition, Period, Times};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Mismatch, Run, RunId, Stage, Trigger, id::no_such_run, record::Punctuality, shard::Progress};
use crate::{Actor, Engine, Result, Stored, Tenant};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    pub run: RunId,
    pub tenant: String,
    pub report: String,
    pub period: Period,
    pub revision: u32,
    pub state: RunState,
    pub waiting_for: Option<WaitingFor>,
    #[schema(value_type = String, format = DateTime)]
    pub start_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub due_at: Timestamp,
    /// Why it is in this state, or else why it was asked for.
    pub reason: Option<String>,
    /// The period was not published by its due time.
    pub late: bool,
    pub trigger: Trigger,
    pub requester: Option<Actor>,
    pub request_reason: Option<String>,
    pub backfill: Option<String>,
    pub definition_version: u32,
    /// Null until it is planned.
    pub watermark: Option<u64>,
    pub shards: ShardCounts,
    /// Up to 50 of the shards without a result, those that have failed first.
    pub unfinished_shards: Vec<ShardView>,
    pub mismatches: Vec<Mismatch>,
    /// Null while it waits for its time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Waiting,
    Computing,
    Validating,
    Published,
    /// Its figures equal the published ones.
    Unchanged,
    Superseded,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitingFor {
    Time,
    /// A feed is not sealed.
    Data,
    /// No worker has taken it up yet.
    Capacity,
    /// Control totals disagree.
    Repair,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ShardCounts {
    pub expected: u32,
    pub done: u32,
    pub failed: u32,
    /// Of those done, how many an earlier revision had computed.
    pub reused: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ShardView {
    pub shard: u32,
    pub state: ShardStanding,
    pub rows: u64,
    /// Since the run was last retried by hand.
    pub attempts: u32,
    /// Why its last attempt failed.
    pub cause: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShardStanding {
    Failed,
    Computing,
    /// No worker has said that it has begun, which one with few rows never does.
    Waiting,
}

impl fmt::Display for RunState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl RunView {
    /// Whether workers have done all that they can for it.
    pub fn is_finished(&self) -> bool {
        !matches!(self.state, RunState::Computing | RunState::Validating)
            && self.waiting_for != Some(WaitingFor::Capacity)
    }

    /// Its state as the end of a sentence, such as `waiting for data: feed … is not sealed`.
    pub fn describe(&self) -> String {
        let waiting = self.waiting_for.map_or_default(|what| format!(" for {what}"));
        let reason = self.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
        format!("{}{waiting}{reason}", self.state)
    }

    /// The run that the scheduler has yet to make for a period.
    pub(super) fn upcoming(tenant: &Tenant, definition: &Definition, period: Period, now: Timestamp) -> Self {
        let Times { start_at, due_at } = tenant.calendar.times(&period, definition.schedule());
        let report = definition.name().to_owned();
        let (waiting_for, reason) = match now < start_at {
            true => (WaitingFor::Time, format!("it starts at {start_at}")),
            false => (WaitingFor::Capacity, "the scheduler has not reached it yet".to_owned()),
        };
        Self {
            run: RunId { tenant: tenant.id.clone(), report: report.clone(), period, revision: 1 },
            tenant: tenant.name.clone(),
            report,
            period,
            revision: 1,
            state: RunState::Waiting,
            waiting_for: Some(waiting_for),
            start_at,
            due_at,
            reason: Some(reason),
            late: false,
            trigger: Trigger::Schedule,
            requester: None,
            request_reason: None,
            backfill: None,
            definition_version: definition.version,
            watermark: None,
            shards: ShardCounts::default(),
            unfinished_shards: Vec::new(),
            mismatches: Vec::new(),
            created_at: None,
            ended_at: None,
        }
    }
}

fn state_of(run: &Run, progress: Option<&Progress>) -> (RunState, Option<WaitingFor>) {
    let state = match run.stage {
        Stage::AwaitingData => return (RunState::Waiting, Some(WaitingFor::Data)),
        Stage::Blocked(_) => return (RunState::Waiting, Some(WaitingFor::Repair)),
        Stage::Computing => match progress {
            Some(progress) if progress.missing().is_empty() => RunState::Validating,
            Some(progress) if !progress.states.is_empty() => RunState::Computing,
            _ => return (RunState::Waiting, Some(WaitingFor::Capacity)),
        },
        Stage::Validating => RunState::Validating,
        Stage::Published(_) => RunState::Published,
        Stage::Unchanged { .. } => RunState::Unchanged,
        Stage::Superseded => RunState::Superseded,
        Stage::Failed { .. } => RunState::Failed,
        Stage::Cancelled { .. } => RunState::Cancelled,
    };
    (state, None)
}

impl Engine {
    pub async fn run(&self, id: &RunId) -> Result<RunView> {
        let tenant = self.owner_of(id).await?;
        if let Some(run) = self.find_run(id).await? {
            return self.view(&tenant.name, &run).await;
        }
        let upcoming = self.upcoming(&tenant, &id.report, id.period).await?;
        upcoming.filter(|view| view.run == *id).ok_or_else(|| no_such_run(&id.to_string()))
    }

    pub(crate) async fn owner_of(&self, id: &RunId) -> Result<Stored<Tenant>> {
        self.tenant_by_id(&id.tenant).await?.ok_or_else(|| no_such_run(&id.to_string()))
    }

    /// The run that a scheduled period without one is going to get.
    pub(crate) async fn upcoming(
        &self,
        tenant: &Tenant,
        report: &str,
        period: Period,
    ) -> Result<Option<RunView>> {
        let definitions = self.definitions(tenant).await?;
        let current = definitions.iter().find(|current| current.definition.name() == report);
        let current = current
            .filter(|current| tenant.is_active() && super::listing::is_scheduled(tenant, current, period));
        Ok(current.map(|current| RunView::upcoming(tenant, &current.definition, period, self.now())))
    }

    pub(crate) async fn view(&self, tenant: &str, run: &Run) -> Result<RunView> {
        let is_complete =
            matches!(run.stage, Stage::Published(_) | Stage::Unchanged { .. } | Stage::Blocked(_));
        let progress = match run.inputs.is_some() && !is_complete {
            // A run whose plan is damaged must still be seen, with that as its cause.
            true => self.progress(run).await.map(Some).or_else(|error| error.unless(crate::Kind::Damaged))?,
            false => None,
        };
        let (expected, reused) = run.inputs.as_ref().map_or((0, 0), |inputs| (inputs.shards, inputs.reused));
        let causes = progress.iter().flat_map(|progress| &progress.states);
        let causes: Vec<_> =
            causes.filter_map(|(shard, state)| Some((shard, state.cause.as_ref()?))).collect();
        let missing = progress
            .as_ref()
            .map_or(if is_complete { 0 } else { expected }, |progress| progress.missing().len() as u32);
        let retrying = causes.first().filter(|_| run.is_underway());
        let retrying = retrying.map(|(shard, cause)| format!("shard {shard} is to be tried again: {cause}"));
        let (state, waiting_for) = state_of(run, progress.as_ref());
        Ok(RunView {
            run: run.id.clone(),
            tenant: tenant.to_owned(),
            report: run.id.report.clone(),
            period: run.id.period,
            revision: run.id.revision,
            state,
            waiting_for,
            start_at: run.start_at,
            due_at: run.due_at,
            reason: retrying.or(run.note.clone()).or(run.origin.reason.clone()),
            late: match run.punctuality {
                Punctuality::Promised => run.is_live() && run.due_at <= self.now(),
                punctuality => punctuality == Punctuality::Late,
            },
            trigger: run.origin.trigger,
            requester: run.origin.requester.clone(),
            request_reason: run.origin.reason.clone(),
            backfill: run.origin.backfill.clone(),
            definition_version: run.definition_version,
            watermark: run.inputs.as_ref().map(|inputs| inputs.watermark),
            shards: ShardCounts { expected, done: expected - missing, failed: causes.len() as u32, reused },
            unfinished_shards: progress.iter().flat_map(|progress| progress.unfinished(run)).collect(),
            mismatches: if let Stage::Blocked(mismatches) = &run.stage {
                mismatches.clone()
            } else {
                Vec::new()
            },
            created_at: Some(run.created_at),
            ended_at: run.ended_at,
        })
    }
}
