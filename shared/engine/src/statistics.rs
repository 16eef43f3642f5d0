//! Live statistics. An increment is an event, and each figure is the kernel's, on the one ledger.

mod catalogue;
mod config;
mod counters;
mod increments;
mod rankings;
mod resets;
mod retention;
mod rollups;
mod selection;
mod targets;
#[cfg(test)]
mod tests;
mod written;

use daybook_model::TenantId;
use daybook_storage::Key;

pub use catalogue::{DimensionView, MetricView, NewMetric};
pub use config::{ConfigChange, ConfigView};
pub use counters::{Counter, Leader};
pub use increments::Increment;
pub use rankings::{RankingRequest, Snapshot, SnapshotRow, SnapshotState};
pub use resets::{Reset, ResetRequest};
pub use retention::{Purge, PurgeRequest};
pub(crate) use rollups::folder as rollup_folder;
pub use selection::{CalendarPeriod, DimensionMatch, PeriodType, Selection};
pub use targets::Target;
pub use written::{DimensionFilter, Label, Number};

use crate::{Kind, Result, records::RecordType};

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<config::Config>("t/*/statistics", "config/"),
    RecordType::of::<resets::ManualReset>("t/*/statistics", "reset/"),
    RecordType::of::<rankings::Asked>("t/*/statistics", "snapshot/"),
    RecordType::of::<retention::Upkeep>("t/*/statistics", "retention"),
    RecordType::of::<targets::Described>("t/*/targets", ""),
];

/// The most targets in a live top list or a snapshot.
const TOP_MAX: u32 = 1000;

/// Configs, resets, snapshots and the schedule of retention.
fn key_of(tenant: &TenantId, item: impl Into<String>) -> Key {
    Key::new(format!("t/{tenant}/statistics"), item)
}

fn checked_top(name: &str, top: u32) -> Result<u32> {
    (1..=TOP_MAX)
        .contains(&top)
        .then_some(top)
        .ok_or_else(|| Kind::Invalid.because(format!("{name} is from 1 to {TOP_MAX}")))
}

/// A name or label for people. An empty one is none.
fn checked_line(name: &str, text: Option<&str>, characters_max: usize) -> Result<Option<String>> {
    let text = text.unwrap_or_default().trim();
    if text.chars().count() > characters_max || text.contains(char::is_control) {
        return Err(
            Kind::Invalid.because(format!("{name} is one line of at most {characters_max} characters"))
        );
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}
