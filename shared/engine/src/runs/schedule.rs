//! Starting each period of each report at its time, in the tenant's own zone.

use std::{collections::BTreeMap, sync::Arc};

use daybook_model::{Calendar, Definition, Period, TenantId, Times};
use daybook_storage::{Condition, Key};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Run, Slot, Trigger, listing::is_scheduled, record::Origin, start::Order};
use crate::{
    Current, Engine, Message, Result, Stored, Tenant,
    host::CLOCK_SKEW_MAX,
    records::{AT_ONCE, Record, Transaction},
};

/// After that many the tenant is still due, and the next tick goes on.
const RUNS_A_STEP_MAX: usize = 256;
/// If `since` lies further back than this many periods, the earlier ones are a backfill.
const SCHEDULED_PAST_MAX: u32 = 31;
const PAUSE_AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(30);

/// How far each of a tenant's reports has been started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Agenda {
    tenant: TenantId,
    reports: BTreeMap<String, Cursor>,
    wake_at: Option<Timestamp>,
    #[serde(default)]
    slots: Vec<Slot>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// The first scheduled period. If an edit moves it, the cursor begins again.
    first: Period,
    /// The last period that has its run.
    started: Option<Period>,
}

/// Says that the tenant or its definitions have changed since the scheduler last looked.
#[derive(Serialize, Deserialize)]
pub(super) struct Nudge {
    tenant: TenantId,
}

fn key_of(tenant: &TenantId, item: &str) -> Key {
    Key::new(format!("t/{tenant}/schedule"), item)
}

impl Record for Agenda {
    fn key(&self) -> Key {
        key_of(&self.tenant, "agenda")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.wake_at?, Message::Schedule { tenant: self.tenant.clone() }))
    }

    fn slots(&self) -> Vec<Slot> {
        self.slots.clone()
    }
}

impl Record for Nudge {
    fn key(&self) -> Key {
        key_of(&self.tenant, "nudge")
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((AT_ONCE, Message::Schedule { tenant: self.tenant.clone() }))
    }
}

impl Agenda {
    fn look_ahead(&mut self, calendar: &Calendar, definitions: &[Arc<Definition>]) {
        for definition in definitions {
            let (name, schedule) = (definition.name(), definition.schedule());
            let Some(cursor) = self.reports.get(name) else { continue };
            let next = cursor.next(calendar);
            let start_at = calendar.times(&next, schedule).start_at;
            self.wake_at = Some(self.wake_at.map_or(start_at, |other| other.min(start_at)));
            self.slots.push(Slot::new(name, schedule, calendar, cursor.started, next));
        }
    }
}

impl Cursor {
    fn next(&self, calendar: &Calendar) -> Period {
        self.started.map_or(self.first, |started| calendar.next(&started))
    }
}

/// A period that fell due before the tenant had the report cannot be late.
pub(super) fn is_promised(times: Times, got_at: Timestamp, now: Timestamp) -> bool {
    got_at <= times.due_at || now < got_at
}

impl Engine {
    /// Has the scheduler look at the tenant again, if the transaction commits.
    pub(crate) fn reschedule(&self, tenant: &Tenant, transaction: &mut Transaction) {
        transaction.put_if(&Nudge { tenant: tenant.id.clone() }, Condition::Always);
    }

    pub(crate) async fn schedule(&self, id: &TenantId, deadline: Timestamp) -> Result<()> {
        // These are read first, so that the tenant and its definitions are at least as new as they are.
        let [nudge, was] = ["nudge", "agenda"].map(|item| key_of(id, item));
        let (nudge, was) = tokio::try_join!(biased; self.read::<Nudge>(&nudge), self.read::<Agenda>(&was))?;
        let Some(tenant) = self.tenant_by_id(id).await? else {
            return Ok(self.storage.table.delete(&[key_of(id, "nudge"), key_of(id, "agenda")]).await?);
        };
        let reports = was.as_ref().map_or_default(|was| was.reports.clone());
        let mut agenda = Agenda { tenant: id.clone(), reports, wake_at: None, slots: Vec::new() };
        let started = if tenant.is_active() { self.start_due(&tenant, &mut agenda).await } else { Ok(()) };
        if started.is_err() {
            agenda.wake_at = Some(self.now() + PAUSE_AFTER_FAILURE);
            agenda.slots = was.as_ref().map_or_default(|was| was.slots.clone());
        }
        // A nudge always rewrites the agenda, so that a slower worker with older definitions loses.
        let is_same = nudge.is_none() && was.as_ref().is_some_and(|was| was.record == agenda);
        let is_saved = is_same || self.save(agenda, was.as_ref()).await?.is_some();
        started?;
        if let Some(nudge) = nudge.filter(|_| is_saved) {
            self.look(id, deadline).await?;
            self.remove(&nudge).await?;
        }
        Ok(())
    }

    /// Starts the periods whose time has come, the most urgent first, and moves the agenda past them.
    async fn start_due(&self, tenant: &Stored<Tenant>, agenda: &mut Agenda) -> Result<()> {
        let (calendar, now) = (&tenant.calendar, self.now());
        let (mut due, mut definitions) = (Vec::new(), Vec::new());
        for Current { definition, got_at } in self.definitions(tenant).await? {
            let definition = Arc::new(definition);
            let cursor =
                self.cursor(tenant, &definition, got_at, agenda.reports.get(definition.name())).await?;
            let periods =
                std::iter::successors(Some(cursor.next(calendar)), |period| Some(calendar.next(period)));
            let timed = periods.map(|period| (period, calendar.times(&period, definition.schedule())));
            for (period, times) in timed.take_while(|(_, times)| times.start_at <= now).take(RUNS_A_STEP_MAX)
            {
                let order = Order::new(&definition, period, Origin::automatic(Trigger::Schedule));
                due.push((times.due_at, Order { is_promised: is_promised(times, got_at, now), ..order }));
            }
            agenda.reports.insert(definition.name().to_owned(), cursor);
            definitions.push(definition);
        }
        agenda.reports.retain(|name, _| definitions.iter().any(|definition| definition.name() == name));
        due.sort_by_key(|(due_at, _)| *due_at);
        let orders: Vec<Order> = due.into_iter().take(RUNS_A_STEP_MAX).map(|(_, order)| order).collect();
        if !orders.is_empty() {
            let started = self.start_all(&self.open_books(tenant.clone()).await?, &orders).await?;
            for (order, _) in orders.iter().zip(&started).filter(|(_, started)| started.is_ok()) {
                // A cursor passes no period that failed to start.
                let cursor = agenda.reports.get_mut(order.current.name());
                if let Some(cursor) = cursor.filter(|cursor| cursor.next(calendar) == order.period) {
                    cursor.started = Some(order.period);
                }
            }
            started.into_iter().try_for_each(|started| started.map(drop))?;
        }
        agenda.look_ahead(calendar, &definitions);
        Ok(())
    }

    pub(super) async fn slots_of(&self, tenant: &TenantId) -> Result<Vec<Slot>> {
        let agenda = self.read::<Agenda>(&key_of(tenant, "agenda")).await?;
        Ok(agenda.map_or_default(|agenda| agenda.record.slots))
    }

    /// Starts a period again if its time has come, since the agenda has passed it by then.
    pub(super) async fn start_if_owed(&self, tenant: &Stored<Tenant>, cancelled: &Run) -> Result<()> {
        let (period, now) = (cancelled.id.period, self.now());
        for current in self.definitions(tenant).await? {
            if current.definition.name() != cancelled.id.report || !is_scheduled(tenant, &current, period) {
                continue;
            }
            let times = tenant.calendar.times(&period, current.definition.schedule());
            if times.start_at <= now + CLOCK_SKEW_MAX {
                let is_promised = is_promised(times, current.got_at, now);
                let order =
                    Order::new(&Arc::new(current.definition), period, Origin::automatic(Trigger::Schedule));
                self.start(&self.open_books(tenant.clone()).await?, &Order { is_promised, ..order }).await?;
            }
        }
        Ok(())
    }

    async fn cursor(
        &self,
        tenant: &Tenant,
        definition: &Definition,
        got_at: Timestamp,
        was: Option<&Cursor>,
    ) -> Result<Cursor> {
        let calendar = &tenant.calendar;
        let first = calendar.first_period(definition.schedule(), got_at);
        if let Some(was) = was.filter(|was| was.first == first) {
            return Ok(*was);
        }
        let present = calendar.period_of(first.kind(), self.now());
        let last_of_history = calendar.earlier(&present, SCHEDULED_PAST_MAX + 1);
        // Without `since`, whatever has passed was missed in downtime, and is owed.
        let started =
            (definition.schedule().since.is_some() && first <= last_of_history).then_some(last_of_history);
        if let Some(last) = started {
            self.backfill_since(tenant, definition, first, last).await?;
        }
        Ok(Cursor { first, started })
    }
}
