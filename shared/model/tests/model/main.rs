mod calendar;
mod decimal;
mod expression;
mod file;
mod schedule;
mod subscription;

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}
