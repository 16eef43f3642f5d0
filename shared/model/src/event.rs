//! The fields that every event has, or may have, under the same name.

pub const TYPE: &str = "type";
pub const ID: &str = "id";
pub const TIME: &str = "time";
pub const FEED: &str = "feed";
pub const VERSION: &str = "event_version";
pub const CURRENCY: &str = "currency";

/// Names that start with this are the ledger's own, and no event may use them.
pub const RESERVED_PREFIX: &str = "_daybook_";
/// When, and in which batch or import, the row was accepted.
pub const STAMP: &str = "_daybook_stamp";
/// The row's line in its file, or its place in its batch, from 1.
pub const LINE: &str = "_daybook_line";
/// Set on a row that states no event but voids, restores or removes one.
pub const MARK: &str = "_daybook_mark";

/// A dimension: the label of the hour in which the event falls.
pub const TIME_HOUR: &str = "time.hour";
/// A dimension: the business day in which the event falls.
pub const TIME_DAY: &str = "time.day";
