//! The life of a run: scheduled or asked for, planned, computed in shards, validated and published.
//!
//! Every run is made by [`start`], whoever asked for it. Each later step reads the run, does one
//! thing that may safely be done twice, and writes on condition that the run is as it was read.

mod advance;
mod aggregate;
mod backfill;
mod budget;
mod close;
mod controls;
mod coverage;
mod decision;
mod direct;
mod ending;
mod id;
mod listing;
mod look;
mod plan;
mod publication;
mod record;
mod requests;
mod schedule;
mod shard;
mod start;
mod status;
#[cfg(test)]
pub(crate) mod tests;
mod tonight;
mod view;

pub use backfill::{BackfillRequest, BackfillState, BackfillView};
pub use budget::Budget;
pub use close::{CloseRequest, Closing};
pub use controls::Mismatch;
pub use id::RunId;
pub use listing::RunFilter;
pub use record::Trigger;
pub use requests::{DefinitionChoice, RerunRequest};
pub use shard::Call;
pub use status::{Status, UnfinishedShard};
pub use tonight::Tonight;
pub use view::{RunState, RunView, ShardCounts, ShardStanding, ShardView, WaitingFor};
pub(crate) use {
    aggregate::completeness_of,
    close::window_of_dates,
    coverage::Planned,
    look::has_changed,
    plan::{Plan, divide},
    publication::Publication,
    record::{Inputs, Outcome, Run, Stage, Standing, Watch},
    tonight::Slot,
};

use crate::records::RecordType;

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<Run>("t/*/runs", ""),
    RecordType::of::<Publication>("t/*/publications", ""),
    RecordType::of::<shard::ShardState>("t/*/shards", ""),
    RecordType::of::<requests::Receipt>("t/*/reruns", ""),
    RecordType::of::<controls::Matched>("t/*/controls", ""),
    RecordType::of::<backfill::Backfill>("t/*/backfills", ""),
    RecordType::of::<coverage::Coverage>("t/*/schedule", "coverage"),
    RecordType::of::<schedule::Agenda>("t/*/schedule", "agenda"),
    RecordType::of::<schedule::Nudge>("t/*/schedule", "nudge"),
    RecordType::of::<look::Flag>("t/*/looks", "flag"),
    RecordType::of::<look::Cursor>("t/*/looks", "cursor"),
    RecordType::of::<look::Recheck>("t/*/looks", "recheck/"),
];
