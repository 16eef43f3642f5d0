//! The one way in which a run comes to be, whether the scheduler, new facts or a person asked.

use std::{sync::Arc, time::Duration};

use daybook_model::{Definition, Period, Window};
use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{
    Publication, Run, RunId, Stage, Trigger,
    decision::{Decision, History},
    ending::superseded_by,
    plan::windows_of,
    record::{Effort, LEASE, Origin, PATIENCE, Punctuality},
    requests::Receipt,
};
use crate::{
    Engine, Kind, Ledger, Message, Result, Stored, Tenant,
    objects::REQUESTS_AT_ONCE,
    records::{Race, Transaction},
};

/// A tenant, and its ledger as it stood afterwards: the order that clean-up's fence requires.
pub(super) struct Books {
    pub(super) tenant: Stored<Tenant>,
    pub(super) ledger: Ledger,
}

#[derive(Clone)]
pub(super) struct Order {
    /// The report's present definition, which says whether and until when it is revised.
    pub(super) current: Arc<Definition>,
    pub(super) period: Period,
    pub(super) origin: Origin,
    /// The report is late if it is not published by its due time, even one that has passed.
    pub(super) is_promised: bool,
    /// Makes a rerun once for each key.
    pub(super) receipt: Option<Receipt>,
}

/// The run that serves an order. There is none only where new facts touch no report.
pub(super) struct Started {
    pub(super) run: Option<Run>,
}

impl Order {
    pub(super) fn new(current: &Arc<Definition>, period: Period, origin: Origin) -> Self {
        Self { current: current.clone(), period, origin, is_promised: false, receipt: None }
    }
}

impl Engine {
    /// Posts first, so that everything acknowledged so far is under the watermark.
    pub(super) async fn open_books(&self, tenant: Stored<Tenant>) -> Result<Books> {
        tenant.require_active()?;
        Ok(Books { ledger: self.post(&tenant).await?, tenant })
    }

    /// Starts one tenant's orders, about in their order. One that fails holds up no other.
    pub(super) async fn start_all(&self, books: &Books, orders: &[Order]) -> Result<Vec<Result<Started>>> {
        if orders.len() > 1 {
            self.cover_all(&books.tenant, orders).await?;
        }
        let starts: Vec<_> = orders.iter().map(|order| self.start(books, order)).collect();
        Ok(stream::iter(starts).buffered(REQUESTS_AT_ONCE).collect().await)
    }

    pub(super) async fn start(&self, books: &Books, order: &Order) -> Result<Started> {
        let mut attempts = self.host.attempts("starting a run");
        let mut reopened = None;
        loop {
            if let Some(started) = self.try_start(reopened.as_ref().unwrap_or(books), order).await? {
                return Ok(started);
            }
            attempts.lost().await?;
            let tenant = self.tenant_by_id(&books.tenant.id).await?;
            let tenant = tenant.ok_or_else(|| Kind::NotFound.because("the tenant has been deleted"))?;
            tenant.require_active()?;
            reopened = Some(Books { ledger: self.ledger(&tenant.id).await?, tenant });
        }
    }

    pub(super) async fn would_start(&self, books: &Books, order: &Order) -> Result<bool> {
        let history = self.history(books, order).await?;
        let definition = self.definition_for(books, order, history.as_ref()).await?;
        Ok(matches!(self.decide(books, order, history.as_ref(), &definition).await?, Decision::Create))
    }

    /// Nothing, if a race was lost.
    async fn try_start(&self, books: &Books, order: &Order) -> Result<Option<Started>> {
        let history = self.history(books, order).await?;
        let history = history.as_ref();
        if let Some(run) = self.run_of_receipt(order).await? {
            return Ok(Some(Started { run: Some(run) }));
        }
        if history.is_some_and(|history| history.publication.watermark > books.ledger.version()) {
            return Ok(None);
        }
        let definition = self.definition_for(books, order, history).await?;
        let mut run = match (self.decide(books, order, history, &definition).await?, history) {
            (Decision::Leave(run), _) => {
                return Ok(Some(Started { run: run.map(|run| *run) }));
            }
            (Decision::Resume, Some(history)) => history.latest.record.clone(),
            _ => self.draft(&books.tenant, order, history, &definition)?,
        };
        let mut calls = Vec::new();
        let windows = windows_of(&books.tenant.calendar, &definition, &order.period, run.window);
        let purged = books.ledger.require_inputs(&definition.metrics, &windows).err();
        match why_unready(&books.ledger, &definition, &order.period, run.window.end) {
            _ if let Some(purged) = purged => match order.origin.trigger {
                Trigger::Close | Trigger::Rerun | Trigger::Request => return Err(purged),
                // A run that is waiting would wait for good, so it gives way to one that fails.
                Trigger::Changes if history.is_some_and(|history| !history.latest.is_waiting()) => {
                    return Ok(Some(Started { run: None }));
                }
                _ => run = run.resting(Stage::Failed { followed: false }, Some(purged.message), self.now()),
            },
            Some(why) if matches!(order.origin.trigger, Trigger::Close | Trigger::Rerun) => {
                return Err(Kind::Conflict.because(why));
            }
            Some(why) if run.note.as_ref() == Some(&why) => {
                return Ok(Some(Started { run: Some(run) }));
            }
            Some(why) => run.note = Some(why),
            None => calls = self.fix_inputs(books, &mut run, &definition, history).await?,
        }
        let transaction = self.starting(books, order, &run, &definition, history).await?;
        if self.commit(transaction).await? == Race::Lost {
            return Ok(None);
        }
        self.wake(&calls, Duration::ZERO).await;
        Ok(Some(Started { run: Some(run) }))
    }

    fn draft(
        &self,
        tenant: &Tenant,
        order: &Order,
        history: Option<&History>,
        definition: &Definition,
    ) -> Result<Run> {
        let now = self.now();
        let window = history
            .map_or_else(|| tenant.calendar.window(&order.period), |history| history.publication.window);
        if now < window.end && history.is_none() {
            return Err(unfinished(&order.period, window));
        }
        let times = tenant.calendar.times(&order.period, definition.schedule());
        let mut origin = order.origin.clone();
        let mut punctuality = match order.is_promised || now < times.due_at {
            true => Punctuality::Promised,
            false => Punctuality::Unpromised,
        };
        if let Some(History { latest, settled, .. }) = history {
            if origin.trigger == Trigger::Changes && (settled.is_none() || latest.is_waiting()) {
                (origin.notify, origin.definition) = (latest.origin.notify, latest.origin.definition);
            }
            punctuality = match (settled, latest.punctuality) {
                (Some(_), _) => Punctuality::Unpromised,
                (None, Punctuality::Unpromised) => punctuality,
                (None, inherited) => inherited,
            };
        }
        let revision = history.map_or(1, |history| history.latest.id.revision + 1);
        let last_instant = window.end - SignedDuration::from_nanos(1);
        Ok(Run {
            id: RunId {
                tenant: tenant.id.clone(),
                report: definition.name().to_owned(),
                period: order.period,
                revision,
            },
            origin,
            window,
            timezone: tenant.calendar.zone_at(last_instant).name().to_owned(),
            definition_version: definition.version,
            start_at: times.start_at,
            due_at: times.due_at,
            punctuality,
            created_at: now,
            stage: Stage::AwaitingData,
            note: None,
            inputs: None,
            ended_at: None,
            wake_at: now + PATIENCE,
            effort: Effort::default(),
        })
    }

    /// Plans the run, and returns the messages that set it going.
    async fn fix_inputs(
        &self,
        books: &Books,
        run: &mut Run,
        definition: &Definition,
        history: Option<&History>,
    ) -> Result<Vec<Message>> {
        let earlier =
            history.into_iter().flat_map(|history| [Some(&history.latest.record), history.settled.as_ref()]);
        let earlier: Vec<&Run> = earlier.flatten().collect();
        let (inputs, plan) = self.plan(books, run, definition, &earlier).await?;
        run.definition_version = definition.version;
        (run.stage, run.note, run.inputs, run.wake_at) =
            (Stage::Computing, None, Some(inputs), self.now() + LEASE);
        Ok(self.first_calls(run, &plan))
    }

    /// The one conditional write that gives a run its revision, watermark and definition.
    async fn starting(
        &self,
        books: &Books,
        order: &Order,
        run: &Run,
        definition: &Definition,
        history: Option<&History>,
    ) -> Result<Transaction> {
        let was = history.map(|history| &history.publication);
        let mut publication = was.map_or_else(|| Publication::first(run), |was| was.record.clone());
        publication.latest = run.id.clone();
        publication.watermark = run.inputs.as_ref().map_or(publication.watermark, |inputs| inputs.watermark);
        let mut transaction = self.transaction();
        match history.map(|history| &history.latest) {
            Some(latest) if latest.id == run.id => transaction.put(run, Some(latest)),
            Some(latest) if latest.is_live() && !latest.is_underway() => {
                transaction.put(run, None);
                transaction.put(&latest.followed_by(run), Some(latest));
            }
            // Had it just failed or been blocked, nothing would ever tell it that it is followed.
            Some(latest) if latest.is_underway() => {
                transaction.put(run, None);
                transaction.check(latest);
            }
            _ => transaction.put(run, None),
        }
        transaction.put(&publication, was);
        transaction.check(&books.tenant);
        if let Some(receipt) = &order.receipt {
            transaction.put(&receipt.answered_by(run), None);
        }
        if run.is_waiting() {
            self.keep_checking(run, &mut transaction);
        }
        self.cover(&books.tenant, run, definition, &mut transaction).await?;
        Ok(transaction)
    }
}

impl Run {
    /// This waiting or failed run, once a later one has taken its place.
    fn followed_by(&self, later: &Self) -> Self {
        let superseded = superseded_by(later.id.revision);
        let (stage, note) = match (&self.stage, &self.note) {
            (Stage::Failed { .. }, cause) => (Stage::Failed { followed: true }, cause.clone()),
            (Stage::Blocked(_), Some(mismatches)) => {
                (Stage::Superseded, Some(format!("{superseded}; {mismatches}")))
            }
            _ => (Stage::Superseded, Some(superseded)),
        };
        self.resting(stage, note, later.created_at)
    }
}

pub(super) fn unfinished(period: &Period, window: Window) -> crate::Error {
    Kind::Conflict.because(format!(
        "{period} is not over until {}; `daybook query` gives its figures so far",
        window.end
    ))
}

/// Names the feeds that are not yet complete through a period. A seal covers earlier windows too.
pub(super) fn why_unready(
    ledger: &Ledger,
    definition: &Definition,
    period: &Period,
    end: Timestamp,
) -> Option<String> {
    let mut feeds = definition.schedule().feeds.clone();
    feeds.retain(|feed| ledger.sealed_through(feed).is_none_or(|sealed| sealed < end));
    let names = feeds.join("`, `");
    let subject =
        if feeds.len() == 1 { format!("feed `{names}` is") } else { format!("feeds `{names}` are") };
    (!feeds.is_empty()).then(|| {
        format!(
            "{subject} not sealed through {period}; `daybook seal` says that a feed is complete, \
             and `daybook pull` seals one that comes from a database"
        )
    })
}
