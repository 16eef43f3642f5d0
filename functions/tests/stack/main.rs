//! The production template and the real functions, on the emulator that `tests/run` starts.

mod client;
mod console;
mod deployment;
mod faults;
mod journey;
mod postgres;
mod sales;
mod statistics;
mod template;
