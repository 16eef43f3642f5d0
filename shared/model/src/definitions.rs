//! Metrics, reports and rankings: what users define, apart from any tenant or storage.

mod catalogue;
mod check;
mod counter;
mod entry;
mod expression;
mod file;
mod filter;
mod metric;
mod subject;
mod subscription;

pub use catalogue::{Catalogue, NumericFields};
pub use check::Fault;
pub use counter::{Dimension, MetricType};
pub use entry::{Entry, EntryKey, EntryKind};
pub use expression::{Expression, Operator};
pub use file::{DefinitionFile, TenantEntry};
pub use filter::{Condition, Filter};
pub use metric::{Aggregate, Measure, Metric, Rule};
pub use subject::{Definition, Ranking, Report, Subject, change_column};
pub use subscription::{Channel, Destination, News, Subscription};
