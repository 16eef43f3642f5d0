//! The production template and the real functions, on the emulator that `tests/run` starts.

mod deployment;
mod journey;
mod statistics;
mod template;
