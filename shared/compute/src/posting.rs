//! The pure half of posting: finding the rows that share an identity, and deciding which stands.
//!
//! Every row that the ledger takes is a *claim* on an identity. What stands is a function of the
//! set of claims, so entries may be posted in any order, and any number of times.

mod claim;
mod hashed;
mod index;
mod rewrite;
mod settle;
mod stamp;
mod stretches;
mod suspects;

pub use claim::{Claim, Mark, Place, Position, Scope, claims};
pub use hashed::{HashRange, Hashed, Partitioned, sorted};
pub use index::{IndexDamaged, IndexEntry, IndexRun, batches_named, index_entries};
pub use rewrite::{Fates, Rewritten, busy_spans, number_equal_rows};
pub use settle::{Clash, Fate, Rules, Settlement, Tally, settle};
pub use stamp::{Origin, Stamp};
pub use stretches::Stretches;
pub use suspects::{Survey, Suspects};
