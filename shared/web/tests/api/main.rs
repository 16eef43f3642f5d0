//! The router over the memory back end, as its clients see it.

mod access;
mod audit;
mod events;
mod limits;
mod repeats;
mod world;
