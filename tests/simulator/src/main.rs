use std::process::ExitCode;

use clap::Parser;
use daybook_simulator::{simulate, survey};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Daybook's engine through faults, and checks its promises.
#[derive(Parser)]
struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop when this many seeds have broken a promise
    #[arg(long, default_value_t = 10)]
    violations: usize,
    /// Run this one seed, and print all that happens
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Options { seeds, from, violations, replay } = Options::parse();
    let is_clean = match replay {
        Some(seed) => simulate(seed, true).violation.is_none(),
        None => {
            let survey = survey(from..from.saturating_add(seeds), violations);
            println!("{survey}");
            survey.violations.is_empty()
        }
    };
    if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
