//! Runs the real engine on the memory back end, with time, chance and scheduling drawn from one seed.
//!
//! Clients work through faults for some days, and each write is checked as it lands. Then the
//! faults stop, and within a bound every report must be there and right.

mod checks;
mod dice;
mod faults;
mod history;
mod promises;
mod time;
mod workload;
mod world;

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    panic::catch_unwind,
    sync::{Mutex, MutexGuard, PoisonError},
};

use daybook_engine::Random;
pub use faults::Fault;
pub use promises::{Promise, Violation};

/// What happened under one seed. The same seed gives the same outcome.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    pub violation: Option<Violation>,
    /// How often each fired.
    pub faults: BTreeMap<Fault, u64>,
    /// How often each thing worth testing came about.
    pub reached: BTreeMap<&'static str, u64>,
    pub errands: u64,
    pub longest_chain: u64,
    pub minutes_to_finish: u64,
    /// It depends on everything that was drawn, and so on all that happened.
    pub last_throw: u64,
}

/// The outcomes of many seeds.
#[derive(Debug, Default)]
pub struct Survey {
    pub seeds: u64,
    pub violations: BTreeMap<u64, Violation>,
    pub total: Outcome,
}

/// With `is_traced` it prints all that happens.
pub fn simulate(seed: u64, is_traced: bool) -> Outcome {
    let simulation = || {
        let world = world::World::new(seed, is_traced);
        world.time.spawn(world.clone().keep_ticking());
        world.time.spawn(workload::live(world.clone()));
        world.time.run();
        Outcome { last_throw: world.dice.next_u64(), ..world.end() }
    };
    catch_unwind(simulation).unwrap_or_else(|_| Outcome {
        violation: Some(Promise::NothingPanics.broken("its message is above")),
        ..Outcome::default()
    })
}

/// Simulates the seeds on every processor, until that many have broken a promise.
pub fn survey(seeds: Range<u64>, violations_max: usize) -> Survey {
    let (seeds, survey) = (Shared::new(seeds), Shared::<Survey>::default());
    let next = || seeds.lock().next().filter(|_| survey.lock().violations.len() < violations_max);
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let outcome = simulate(seed, false);
                    survey.lock().add(seed, outcome);
                }
            });
        }
    });
    std::mem::take(&mut survey.lock())
}

impl Outcome {
    /// Gives its number.
    fn begin_errand(&mut self, hops: u64) -> u64 {
        self.longest_chain = self.longest_chain.max(hops);
        self.errands += 1;
        self.errands
    }
}

impl Survey {
    fn add(&mut self, seed: u64, outcome: Outcome) {
        self.seeds += 1;
        self.violations.extend(outcome.violation.map(|violation| (seed, violation)));
        let total = &mut self.total;
        outcome
            .faults
            .into_iter()
            .for_each(|(fault, count)| *total.faults.entry(fault).or_default() += count);
        outcome
            .reached
            .into_iter()
            .for_each(|(what, count)| *total.reached.entry(what).or_default() += count);
        total.errands += outcome.errands;
        total.longest_chain = total.longest_chain.max(outcome.longest_chain);
        total.minutes_to_finish = total.minutes_to_finish.max(outcome.minutes_to_finish);
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Outcome { faults, reached, errands, longest_chain, minutes_to_finish, .. } = &self.total;
        writeln!(formatter, "Faults:")?;
        for fault in Fault::all() {
            writeln!(formatter, "{:>12}  {fault:?}", faults.get(&fault).unwrap_or(&0))?;
        }
        writeln!(formatter, "Reached:\n{errands:>12}  requests, messages and ticks")?;
        reached.iter().try_for_each(|(what, count)| writeln!(formatter, "{count:>12}  {what}"))?;
        writeln!(formatter, "{longest_chain:>12}  messages in the longest chain")?;
        writeln!(formatter, "{minutes_to_finish:>12}  minutes, at most, to finish once faults had stopped")?;
        for (seed, violation) in &self.violations {
            writeln!(formatter, "Seed {seed}: {violation}")?;
        }
        write!(formatter, "{} seeds, of which {} broke a promise", self.seeds, self.violations.len())
    }
}

/// A simulation has one thread. Locks are here because the engine's traits ask for `Sync`.
#[derive(Default)]
struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
