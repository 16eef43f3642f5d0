//! The fields that every event has, or may have, under the same name.

use std::borrow::Cow;

pub const TYPE: &str = "type";
pub const ID: &str = "id";
pub const TIME: &str = "time";
pub const FEED: &str = "feed";
pub const VERSION: &str = "event_version";
pub const CURRENCY: &str = "currency";
/// What an increment adds. One to a ratio has the other two instead.
pub const DELTA: &str = "delta";
pub const NUMERATOR: &str = "numerator";
pub const DENOMINATOR: &str = "denominator";

/// Names that start with this are the ledger's own, and no event may use them.
pub const RESERVED_PREFIX: &str = "_daybook_";
/// When, and in which batch or import, the row was accepted.
pub const STAMP: &str = "_daybook_stamp";
/// The row's line in its file, or its place in its batch, from 1.
pub const LINE: &str = "_daybook_line";
/// Set on a row that states no event but voids, restores or removes one.
pub const MARK: &str = "_daybook_mark";
/// Set on an event that was sent without a time, and so has the time at which it arrived.
pub const UNTIMED: &str = "_daybook_untimed";
/// Set on an increment, which only a metric that names its type takes.
pub const INCREMENT: &str = "_daybook_increment";

/// A dimension: the label of the hour in which the event falls.
pub const TIME_HOUR: &str = "time.hour";
/// A dimension: the business day in which the event falls.
pub const TIME_DAY: &str = "time.day";

/// The name that a field is stored and looked up under. `Unit Price` and `unit_price` are one
/// field, as are `金额（元）` and `金额(元)`, whichever way a file or a definition spells it.
pub fn field_name(written: &str) -> Cow<'_, str> {
    const FULL_WIDTH_SHIFT: u32 = '！' as u32 - '!' as u32;
    if written.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) {
        return written.into();
    }
    let narrow = |letter| match letter {
        '！'..='～' => char::from((letter as u32 - FULL_WIDTH_SHIFT) as u8),
        _ => letter,
    };
    let joined = written.split_whitespace().collect::<Vec<_>>().join("_");
    joined.chars().map(narrow).flat_map(char::to_lowercase).collect::<String>().into()
}
