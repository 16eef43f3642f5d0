//! Whether an order needs a new run, and under which definition.

use std::sync::Arc;

use daybook_model::{Definition, Revisions, Window};
use jiff::{SignedDuration, Timestamp};

use super::{
    Publication, Run, Stage, Trigger,
    look::has_changed,
    plan::windows_of,
    start::{Books, Order},
};
use crate::{Engine, Kind, Result, Stored};

/// What a period has so far.
pub(super) struct History {
    pub(super) publication: Stored<Publication>,
    pub(super) latest: Stored<Run>,
    /// The last run that published or confirmed the official figures.
    pub(super) settled: Option<Run>,
}

pub(super) enum Decision {
    Leave(Option<Box<Run>>),
    /// Plan the latest run, which has been waiting for data.
    Resume,
    Create,
}

impl Order {
    /// Whether new facts may still revise a published period on this order.
    fn may_revise(&self, window: Window, now: Timestamp) -> bool {
        let schedule = self.current.schedule();
        let limit = |days: u32| SignedDuration::from_hours(24 * i64::from(days));
        let is_recent =
            schedule.revise_within_days.is_none_or(|days| now.duration_since(window.end) <= limit(days));
        match self.origin.trigger {
            Trigger::Changes => is_recent && schedule.revisions == Revisions::Auto,
            Trigger::Close => is_recent,
            _ => true,
        }
    }
}

impl History {
    /// A revision keeps the definition of the one that it follows.
    fn definition_version(&self) -> Option<u32> {
        let latest = &self.latest;
        let leads = latest.is_underway() || (latest.is_open() && latest.origin.definition.is_some());
        leads.then_some(latest.definition_version).or(self.settled.as_ref().map(|run| run.definition_version))
    }

    fn is_interrupted(&self) -> bool {
        self.latest.stage == Stage::Cancelled { interrupted: true }
    }
}

impl Engine {
    pub(super) async fn history(&self, books: &Books, order: &Order) -> Result<Option<History>> {
        let publication = self.publication(&books.tenant.id, order.current.name(), &order.period).await?;
        let Some(publication) = publication else { return Ok(None) };
        let latest = self.stored_run(&publication.latest).await?;
        let settled = match publication.floor() {
            Some(floor) if floor.revision == latest.id.revision => Some(latest.record.clone()),
            Some(floor) => Some(self.stored_run(&latest.id.with_revision(floor.revision)).await?.record),
            None => None,
        };
        Ok(Some(History { publication, latest, settled }))
    }

    pub(super) async fn definition_for(
        &self,
        books: &Books,
        order: &Order,
        history: Option<&History>,
    ) -> Result<Arc<Definition>> {
        let fits = |definition: &Definition| definition.schedule().period == order.period.kind();
        let outdated =
            history.filter(|_| !fits(&order.current)).map(|history| history.latest.definition_version);
        let version = order.origin.definition.or(history.and_then(History::definition_version)).or(outdated);
        let definition = match version.filter(|version| *version != order.current.version) {
            Some(version) => {
                Arc::new(self.definition(&books.tenant, order.current.name(), Some(version)).await?)
            }
            None => order.current.clone(),
        };
        if !fits(&definition) && order.origin.trigger != Trigger::Changes {
            let (version, kind) = (definition.version, definition.schedule().period);
            return Err(Kind::Invalid
                .because(format!("definition {version} is by {kind}, which {} is not", order.period)));
        }
        Ok(definition)
    }

    pub(super) async fn decide(
        &self,
        books: &Books,
        order: &Order,
        history: Option<&History>,
        definition: &Definition,
    ) -> Result<Decision> {
        let trigger = order.origin.trigger;
        let Some(history) = history else {
            return Ok(if trigger == Trigger::Changes { Decision::Leave(None) } else { Decision::Create });
        };
        let latest = &history.latest.record;
        let names_another =
            order.origin.definition.is_some_and(|version| latest.origin.definition != Some(version));
        let is_own = order.origin.backfill.is_some() && order.origin.backfill == latest.origin.backfill;
        let (is_needed, serving) = match (trigger, &latest.stage) {
            (Trigger::Rerun, _) => (true, latest),
            _ if is_own => (false, latest),
            (_, Stage::AwaitingData) if !names_another => return Ok(Decision::Resume),
            (_, Stage::AwaitingData) => (true, latest),
            (Trigger::Schedule | Trigger::Request, stage) => {
                // A cancelled rerun or backfill does not call off the report that is owed.
                let is_owed = history.is_interrupted() || !latest.origin.is_automatic();
                (history.settled.is_none() && matches!(stage, Stage::Cancelled { .. }) && is_owed, latest)
            }
            (Trigger::Changes, Stage::Failed { .. } | Stage::Cancelled { interrupted: false }) => {
                (self.has_news_since_setback(books, order, history, definition).await?, latest)
            }
            (_, Stage::Failed { .. } | Stage::Cancelled { .. } | Stage::Superseded) => match &history.settled
            {
                Some(settled) => {
                    (self.is_outdated(books, order, history, settled, definition).await?, settled)
                }
                None => (true, latest),
            },
            _ => (self.is_outdated(books, order, history, latest, definition).await?, latest),
        };
        Ok(if is_needed { Decision::Create } else { Decision::Leave(Some(Box::new(serving.clone()))) })
    }

    async fn is_outdated(
        &self,
        books: &Books,
        order: &Order,
        history: &History,
        run: &Run,
        definition: &Definition,
    ) -> Result<bool> {
        if run.definition_version != definition.version {
            return Ok(true);
        }
        let inputs = run.inputs()?;
        if matches!(run.stage, Stage::Blocked(_)) {
            let controls = self.unmatched_controls(books, definition, &inputs.windows).await?;
            if controls != self.plan_of(run).await?.controls {
                return Ok(true);
            }
        } else if history.settled.is_some() && !order.may_revise(run.window, self.now()) {
            if order.origin.trigger == Trigger::Close
                && has_changed(&books.ledger, &inputs.windows, inputs.watermark).await?
            {
                let why =
                    "it has newer facts, but is older than `revise_within_days`; `daybook rerun` revises it";
                return Err(Kind::Conflict.because(why));
            }
            return Ok(false);
        }
        has_changed(&books.ledger, &inputs.windows, inputs.watermark).await
    }

    /// After a failure or a cancellation, the same facts start no second automatic run.
    async fn has_news_since_setback(
        &self,
        books: &Books,
        order: &Order,
        history: &History,
        definition: &Definition,
    ) -> Result<bool> {
        let History { publication, latest, .. } = history;
        let watermark = match publication.floor() {
            None if matches!(latest.stage, Stage::Cancelled { .. }) => return Ok(false),
            Some(_) if !order.may_revise(latest.window, self.now()) => return Ok(false),
            Some(floor) if latest.origin.trigger != Trigger::Changes => floor.watermark,
            _ => publication.watermark,
        };
        let windows = windows_of(&books.tenant.calendar, definition, &order.period, latest.window);
        has_changed(&books.ledger, &windows, watermark).await
    }
}
