//! Telling subscribers about reports.
//!
//! The transaction that makes news stores one announcement, which names its subscribers. A worker
//! turns that into one notice for each, and each notice is then sent, and tried again, by itself.

mod announcement;
mod bulletin;
mod courier;
mod notice;
mod pace;
mod requests;
mod secrets;
mod sending;
mod subscriptions;
#[cfg(test)]
mod tests;

pub use bulletin::{Bulletin, Summary};
pub use courier::{Body, Courier, Letter, Retry, Setback};
pub use notice::{Delivery, DeliveryState};
pub use secrets::SigningSecret;
pub use subscriptions::{SubscriptionRequest, SubscriptionView};

use crate::records::RecordType;

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<announcement::Announcement>("t/*/announcements", ""),
    RecordType::of::<notice::Notice>("t/*/notices", ""),
    RecordType::of::<pace::Pace>("t/*/paces", ""),
    RecordType::of::<secrets::Secrets>("*/secrets", ""),
];
