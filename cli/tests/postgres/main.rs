//! Pulls from real servers, which `tests/run` starts.

mod commands;
mod completeness;
mod failures;
#[path = "../../../tests/guides/manual.rs"]
mod manual;
mod replicas;
mod rows;
mod shop;
mod simulated;
mod tenants;
