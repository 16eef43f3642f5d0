//! The slow and obvious way to every figure, for tests to compare with.
//!
//! It shares no code with the ledger or the kernel, and does its own arithmetic on numbers of any
//! size. From the model it takes only the definitions and the calendar.

mod ledger;
mod number;
mod report;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

pub use ledger::{Conflict, Ledger, Receipt};
pub use report::{Answer, Failure, Query, report};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub time: Timestamp,
    /// Every other field as written, `type` and `id` included. None is empty.
    pub fields: BTreeMap<String, String>,
}

impl Event {
    pub fn new(event_type: &str, id: &str, time: Timestamp) -> Self {
        Self { time, fields: BTreeMap::new() }.with("type", event_type).with("id", id)
    }

    /// Sets a field, or removes it if the value is empty.
    pub fn with(mut self, field: &str, value: impl ToString) -> Self {
        let value = if field == "currency" { value.to_string().to_uppercase() } else { value.to_string() };
        self.fields.insert(field.to_owned(), value);
        self.fields.retain(|_, value| !value.is_empty());
        self
    }

    /// A field's value, or "" if it has none.
    pub fn get(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    /// The event as a client would send it.
    pub fn to_json(&self) -> Value {
        self.fields.clone().into_iter().chain([("time".to_owned(), self.time.to_string())]).collect()
    }
}
