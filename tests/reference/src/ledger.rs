//! Repeats, corrections and voids, applied one event at a time in the order of acceptance.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Event, number::Number};

/// Feed, type and id.
type Identity = [String; 3];

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    winners: BTreeMap<Identity, Event>,
    void: BTreeSet<Identity>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Receipt {
    pub added: u64,
    /// Those that changed nothing: the same content, or a version that is out of date.
    pub repeated: u64,
    pub corrected: u64,
}

/// A batch holds this event twice, with different content and the same version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict(pub Event);

impl Ledger {
    /// Takes a batch whole, or not at all.
    pub fn accept(&mut self, batch: &[Event]) -> Result<Receipt, Conflict> {
        let mut stated = BTreeMap::new();
        for event in batch {
            if !same_content(stated.entry((identity(event), version(event))).or_insert(event), event) {
                return Err(Conflict(event.clone()));
            }
        }
        let mut receipt = Receipt::default();
        for event in batch {
            match self.winners.get(&identity(event)) {
                Some(known) if version(event) < version(known) || same_content(known, event) => {
                    receipt.repeated += 1;
                    continue;
                }
                Some(_) => receipt.corrected += 1,
                None => receipt.added += 1,
            }
            self.winners.insert(identity(event), event.clone());
        }
        Ok(receipt)
    }

    /// The event stays void, whatever is sent for it, until it is restored. No feed is "".
    pub fn void(&mut self, feed: &str, event_type: &str, id: &str) {
        self.void.insert([feed, event_type, id].map(str::to_owned));
    }

    pub fn restore(&mut self, feed: &str, event_type: &str, id: &str) {
        self.void.remove(&[feed, event_type, id].map(str::to_owned));
    }

    /// The events that count, in the order of their identities.
    pub fn events(&self) -> Vec<Event> {
        self.winners.values().filter(|event| !self.void.contains(&identity(event))).cloned().collect()
    }
}

fn identity(event: &Event) -> Identity {
    ["feed", "type", "id"].map(|field| event.get(field).to_owned())
}

fn version(event: &Event) -> u64 {
    event.get("event_version").parse().unwrap_or(0)
}

fn same_content(one: &Event, other: &Event) -> bool {
    let same =
        |field: &String| without_closing_zeros(one.get(field)) == without_closing_zeros(other.get(field));
    one.time == other.time && one.fields.keys().chain(other.fields.keys()).all(same)
}

/// `19.90` is `19.9`, but `007` is not `7`.
fn without_closing_zeros(text: &str) -> &str {
    match Number::parse(text) {
        Some(number) if number.scale > 0 => text.trim_end_matches('0').trim_end_matches('.'),
        _ => text,
    }
}
