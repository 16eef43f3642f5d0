//! The router over the memory back end, as its clients see it.

mod access;
mod audit;
mod console;
mod events;
mod limits;
mod repeats;
mod world;
