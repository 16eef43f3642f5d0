//! Everything around the engine under one seed: processes, storage, queues and subscribers.

mod index;
mod messages;
mod process;
mod subscriber;
mod wire;

use std::{
    collections::BTreeMap,
    fmt::Arguments,
    sync::{Arc, atomic::AtomicUsize},
};

use daybook_engine::{Engine, Host, Processors, Settings};
use daybook_model::{TenantId, Window};
use daybook_storage::{Clock, Storage};
use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{
    Outcome, Promise, Shared, Violation,
    checks::Records,
    dice::Dice,
    faults::{self, Fault},
    time::{DAY, Time},
};
pub use process::{CLOCK_SKEW_MAX, Errand};
pub use subscriber::Received;
pub use wire::LATE_EFFECT_MAX;

/// Each is a few days before clocks change somewhere, and before a week, a month or a year ends.
const BEGINNINGS: [&str; 4] =
    ["2026-03-27T00:00Z", "2026-04-03T00:00Z", "2026-10-30T00:00Z", "2026-12-30T00:00Z"];

pub struct World {
    pub dice: Arc<Dice>,
    pub time: Arc<Time>,
    /// Reads the store at once and without faults, for the checks.
    pub observer: Engine,
    pub records: Shared<Records>,
    pub received: Shared<Vec<Received>>,
    /// The tenant and window of the run that was planned last.
    pub last_planned: watch::Sender<Option<(TenantId, Window)>>,
    pub index: index::Index,
    pub outcome: Shared<Outcome>,
    store: Storage,
    settings: Settings,
    odds: Shared<BTreeMap<Fault, usize>>,
    throttled_until: Shared<Timestamp>,
    idle: Shared<Vec<process::Process>>,
    errands_under_way: AtomicUsize,
    is_traced: bool,
}

/// The result of work on the memory back end, which never waits.
pub fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("nothing in memory waits")
}

/// Tiny sizes, so that a handful of events makes several segments and shards.
fn settings(dice: &Dice) -> Settings {
    let usual = Settings::default();
    Settings {
        segment_rows_max: dice.pick(&[2, 5, usual.segment_rows_max]),
        shard_rows_max: dice.pick(&[1, 4, usual.shard_rows_max]),
        shard_rows_large: dice.pick(&[2, usual.shard_rows_large]),
        attempts_max: dice.pick(&[2, usual.attempts_max]),
        direct_rows_below: dice.pick(&[0, usual.direct_rows_below]),
        index_partitions: dice.pick(&[1, 1, 3]),
        journal_patience: dice.pick(&[usual.journal_patience, Settings::metered().journal_patience]),
        ..usual
    }
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Arc<Self> {
        let dice = Arc::new(Dice::new(seed));
        let beginning: Timestamp = dice.pick(&BEGINNINGS).parse().expect("these are instants");
        let time = Arc::new(Time::starting_at(beginning + dice.up_to(DAY)));
        let clock: Arc<dyn Clock> = Arc::new(process::SkewedClock::exact(&time));
        let (store, settings) = (Storage::memory(clock.clone()), settings(&dice));
        let index = index::Index::new(Storage::memory(clock.clone()).table);
        let host = Host { clock, random: dice.clone(), processors: Processors::Inline };
        Arc::new(Self {
            observer: Engine::new(store.clone(), host, settings.clone()),
            odds: Shared::default(),
            records: Shared::default(),
            received: Shared::default(),
            last_planned: watch::Sender::default(),
            outcome: Shared::default(),
            throttled_until: Shared::default(),
            idle: Shared::default(),
            errands_under_way: AtomicUsize::new(0),
            dice,
            time,
            index,
            store,
            settings,
            is_traced,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.time.now()
    }

    /// Whether the fault takes this chance.
    pub fn strikes(&self, fault: Fault) -> bool {
        let strikes = self.odds.lock().get(&fault).is_some_and(|odds| self.dice.one_in(*odds));
        if strikes {
            *self.outcome.lock().faults.entry(fault).or_default() += 1;
            self.trace(format_args!("FAULT {fault:?}"));
        }
        strikes
    }

    pub fn start_faults(&self) {
        *self.odds.lock() = faults::odds(&self.dice);
    }

    pub fn stop_faults(&self) {
        self.trace(format_args!("no more faults"));
        self.odds.lock().clear();
    }

    /// Counts something that shows what the seeds reach.
    pub fn count(&self, what: &'static str) {
        *self.outcome.lock().reached.entry(what).or_default() += 1;
    }

    pub fn trace(&self, line: Arguments) {
        if self.is_traced {
            println!("{:.6} {line}", self.now());
        }
    }

    /// The first broken promise ends the simulation.
    pub fn judge(&self, verdict: Result<(), Violation>) {
        if let Err(violation) = verdict {
            self.trace(format_args!("VIOLATION {violation}"));
            self.outcome.lock().violation.get_or_insert(violation);
            self.time.stop();
        }
    }

    pub fn require(&self, holds: bool, promise: Promise, detail: Arguments) {
        self.judge(promise.require(holds, detail));
    }

    /// Idle processes refer to their world, which would otherwise never be freed.
    pub fn end(&self) -> Outcome {
        self.idle.lock().clear();
        std::mem::take(&mut self.outcome.lock())
    }
}
