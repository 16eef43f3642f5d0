//! A client, which tries each request again until it is answered or loses patience.

use std::{fmt::Debug, sync::Arc};

use daybook_engine::{Engine, Kind, Result, Stored, Tenant};
use daybook_model::{Calendar, Period, PeriodKind, Window};

use super::{definitions::Definitions, events::Memory};
use crate::{
    Shared,
    history::History,
    time::{MINUTE, SECOND},
    world::{Errand, World, at_once},
};

const ATTEMPTS_MAX: usize = 4;

pub struct Shop {
    /// As it was created.
    pub tenant: Tenant,
    pub definitions: Definitions,
    pub memory: Shared<Memory>,
}

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub world: &'a Arc<World>,
    pub shop: &'a Shop,
    /// The day that it is concerned with.
    pub days_ago: u32,
}

pub struct Reply<T> {
    pub result: Result<T>,
    /// Some attempt failed, and may yet take effect.
    pub has_failed: bool,
}

impl Client<'_> {
    pub fn history<T>(&self, change: impl FnOnce(&mut History) -> T) -> T {
        change(self.world.records.lock().history(&self.shop.tenant.id))
    }

    pub fn calendar(&self) -> Calendar {
        let tenant = at_once(self.world.observer.tenant_by_id(&self.shop.tenant.id)).ok().flatten();
        tenant.map_or_else(|| self.shop.tenant.calendar.clone(), |tenant| tenant.record.calendar)
    }

    pub fn day(&self) -> Period {
        let calendar = self.calendar();
        calendar.earlier(&calendar.period_of(PeriodKind::Day, self.world.now()), self.days_ago)
    }

    pub fn on_day_of(self, window: Window) -> Self {
        let calendar = self.calendar();
        let days_ago = calendar.day_of(self.world.now()) - calendar.day_of(window.start);
        Self { days_ago: days_ago.get_days().max(0) as u32, ..self }
    }

    /// As the API does, each attempt reads the tenant first.
    pub async fn ask<T, Work: Future<Output = Result<T>>>(
        &self,
        what: &(dyn Debug + Sync),
        work: impl Fn(Engine, Stored<Tenant>) -> Work,
    ) -> Reply<T> {
        let (world, tenant, work) = (self.world, &self.shop.tenant, &work);
        let (attempts, mut failures) = (1 + world.dice.below(ATTEMPTS_MAX), 0);
        loop {
            let errand = Errand { tenant: Some(tenant.id.clone()), ..Errand::default() };
            let attempt = |engine: Engine| async move {
                let tenant = engine.tenant(&tenant.name).await?;
                work(engine, tenant).await
            };
            let result = world.run(what, errand, attempt).await;
            let has_failed = result.as_ref().is_err_and(|error| error.kind == Kind::Unavailable);
            failures += usize::from(has_failed);
            if !has_failed || failures == attempts {
                return Reply { result, has_failed: failures > 0 };
            }
            world.time.sleep(world.dice.up_to_one_of(&[SECOND, MINUTE])).await;
        }
    }

    /// Enters a request in the history, with what it claims.
    pub fn begin(&self, claims: impl FnOnce(&mut History, usize)) -> usize {
        self.history(|history| {
            let request = history.begin(self.world.now());
            claims(history, request);
            request
        })
    }

    pub fn end<T>(&self, request: usize, reply: &Reply<T>, what: &'static str) {
        self.history(|history| {
            history.end(request, self.world.now(), reply.result.is_ok(), reply.has_failed)
        });
        if reply.result.is_ok() {
            self.world.count(what);
        }
    }
}
