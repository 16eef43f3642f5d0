//! AWS's limits. Every back end enforces them, so that what works on a folder works on AWS.

use std::time::Duration;

use crate::{Due, Item, Key};

pub const OBJECT_KEY_BYTES: usize = 1024;
/// The most that one put can hold.
pub const OBJECT_BYTES: u64 = 5_000_000_000;
pub const LINK_LIFETIME: Duration = Duration::from_hours(7 * 24);

pub const PARTITION_KEY_BYTES: usize = 2048;
pub const SORT_KEY_BYTES: usize = 1024;
/// As measured by [`item_bytes`].
pub const ITEM_BYTES: usize = 400 * 1024;
pub const TRANSACTION_ACTIONS: usize = 100;
pub const TRANSACTION_BYTES: usize = 4 * 1024 * 1024;

/// Keys in a page of a listing.
pub const PAGE_KEYS: usize = 1000;
/// A page of items ends with the one that reaches this.
pub const PAGE_BYTES: usize = 1024 * 1024;

pub const MESSAGE_BYTES: usize = 1024 * 1024;
pub const GROUP_BYTES: usize = 128;
/// Messages in one request, sent or received.
pub const MESSAGE_BATCH: usize = 10;
pub const DELAY: Duration = Duration::from_mins(15);
pub const VISIBILITY: Duration = Duration::from_hours(12);

/// At least what DynamoDB counts for an item's attribute names and numbers.
const ITEM_OVERHEAD_BYTES: usize = 100;

pub fn item_bytes(item: &Item) -> usize {
    let work = item.due.as_ref().map_or(0, |due| due.work.len());
    ITEM_OVERHEAD_BYTES + item.key.partition.len() + item.key.sort.len() + item.body.len() + work
}

/// The size of an item's copy in the index.
pub fn index_bytes(key: &Key, due: &Due) -> usize {
    ITEM_OVERHEAD_BYTES + key.partition.len() + key.sort.len() + due.work.len()
}
