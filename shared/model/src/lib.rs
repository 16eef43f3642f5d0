//! Daybook's words and pure rules. Nothing here reads a clock or touches storage.

mod calendar;
mod decimal;
mod definitions;
pub mod event;
mod mapping;
mod names;
mod tenant_id;
mod version;
mod window;

pub use calendar::{
    Calendar, Convention, MONTH_NAMES, Moment, Period, PeriodKind, Revisions, Schedule, Times, WeekStart,
    Zone, parse_clock_time, zone_rules_version,
};
pub use decimal::{Decimal, NotDecimal, Overflow};
pub use definitions::{
    Aggregate, Catalogue, Channel, Condition, Definition, DefinitionFile, Destination, Dimension, Entry,
    EntryKey, EntryKind, Expression, Fault, Filter, Measure, Metric, MetricType, News, NumericFields,
    Operator, Ranking, Report, Rule, Subject, Subscription, TenantEntry, change_column,
};
pub use mapping::{DateOrder, DecimalMark, Mapping};
pub use names::{Invalid, check_name, check_plain_name, nearest, quoted, unknown};
pub use tenant_id::TenantId;
pub use version::Version;
pub use window::{Window, instant};
