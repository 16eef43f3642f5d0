//! The life of a run: scheduled or asked for, planned, computed in shards, validated and published.

mod coverage;
mod look;
mod schedule;
