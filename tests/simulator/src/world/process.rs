//! Processes. As on Lambda, each runs one errand at a time and keeps what it remembers for the next.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use async_trait::async_trait;
use daybook_engine::{Engine, Host, Kind, Processors, Result};
use daybook_model::TenantId;
use daybook_storage::{Clock, Storage};
use futures_util::future::{Either, select};
use jiff::{SignedDuration, Timestamp};

use super::{World, subscriber::Subscriber, wire::Wire};
use crate::{
    Promise,
    faults::Fault,
    time::{MINUTE, Time},
};

/// How far a process's clock may be ahead or behind.
pub const CLOCK_SKEW_MAX: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Process {
    engine: Engine,
    wire: Arc<Wire>,
}

/// One request, message or tick.
#[derive(Debug, Clone, Default)]
pub struct Errand {
    pub number: u64,
    pub began_at: Timestamp,
    /// The only tenant whose data it may touch.
    pub tenant: Option<TenantId>,
    /// How many messages led to it.
    pub hops: u64,
}

pub(super) struct SkewedClock {
    time: Arc<Time>,
    skew: SignedDuration,
}

impl SkewedClock {
    pub fn exact(time: &Arc<Time>) -> Self {
        Self { time: time.clone(), skew: SignedDuration::ZERO }
    }
}

#[async_trait]
impl Clock for SkewedClock {
    fn now(&self) -> Timestamp {
        self.time.now() + self.skew
    }

    async fn sleep(&self, duration: Duration) {
        self.time.sleep_until(self.time.now() + duration).await;
    }
}

impl Process {
    fn start(world: &Arc<World>) -> Self {
        let mut clock = SkewedClock::exact(&world.time);
        if world.strikes(Fault::ClockSkew) {
            clock.skew = world.dice.up_to(CLOCK_SKEW_MAX * 2) - CLOCK_SKEW_MAX;
        }
        let wire = Arc::new(Wire::new(world));
        let storage = Storage { objects: wire.clone(), table: wire.clone(), queue: wire.clone() };
        let host =
            Host { clock: Arc::new(clock), random: world.dice.clone(), processors: Processors::Inline };
        let engine = Engine::new(storage, host, world.settings.clone());
        Self { engine: engine.with_courier(Arc::new(Subscriber(world.clone()))), wire }
    }
}

impl World {
    /// Runs the work in some process. One that is killed fails as unavailable.
    pub async fn run<T, Work: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        what: &(dyn std::fmt::Debug + Sync),
        errand: Errand,
        work: impl FnOnce(Engine) -> Work,
    ) -> Result<T> {
        let process = self.take_process();
        let number = self.outcome.lock().begin_errand(errand.hops);
        self.trace(format_args!("#{number} begins {what:?}"));
        process.wire.begin(Errand { number, began_at: self.now(), ..errand });
        self.errands_under_way.fetch_add(1, Ordering::Relaxed);
        let ending = match select(Box::pin(work(process.engine.clone())), pin!(process.wire.death())).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        };
        self.errands_under_way.fetch_sub(1, Ordering::Relaxed);
        let Some(result) = ending else { return Err(Kind::Unavailable.because("it was killed")) };
        self.trace(format_args!("#{number} ends {:?}", result.as_ref().map(|_| ())));
        if let Err(error) = &result {
            // One that slept may find that clean-up, or a deletion, has taken what it had been about to read.
            let is_erased = || self.records.lock().histories.values().any(|history| history.is_deleted);
            let is_sound = error.kind != Kind::Damaged || process.wire.has_slept() || is_erased();
            self.require(is_sound, Promise::NothingReferredToIsDeleted, format_args!("{what:?}: {error}"));
        }
        self.idle.lock().push(process);
        result
    }

    fn take_process(self: &Arc<Self>) -> Process {
        let mut idle = self.idle.lock();
        match self.dice.below(idle.len() + 1) {
            warm if warm < idle.len() => idle.swap_remove(warm),
            _ => Process::start(self),
        }
    }

    /// Until every process has woken and ended its errand.
    pub async fn wait_until_idle(&self) {
        while self.errands_under_way.load(Ordering::Relaxed) > 0 {
            self.time.sleep(self.dice.up_to(MINUTE * 5)).await;
        }
    }
}
