//! The journal's items.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{
    batch::{Batch, Column},
    posting::{Origin, Stamp},
    segment::Segment,
};
use daybook_model::{TenantId, Window, event};
use daybook_storage::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Message, Seal,
    check::{Object, Reference},
    records::Record,
};

/// One partition takes about a thousand writes a second.
pub(super) const PARTITIONS: u32 = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub tenant: TenantId,
    pub origin: Origin,
    /// When the tick has it posted, if nothing else has by then.
    pub due_at: Timestamp,
    pub body: Body,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Rows(Rows),
    /// A batch too large for an item.
    Segment(Segment),
    Undo {
        import: Origin,
        span: Window,
    },
    Seal(Seal),
}

pub(super) fn partition(tenant: &TenantId, number: u32) -> String {
    format!("t/{tenant}/journal/{number}")
}

impl Record for Entry {
    fn key(&self) -> Key {
        Key::new(partition(&self.tenant, self.origin.nonce % PARTITIONS), self.origin)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.due_at, Message::Post { tenant: self.tenant.clone() }))
    }

    fn references(&self) -> Vec<Reference> {
        let Body::Segment(segment) = &self.body else { return Vec::new() };
        let affects = format!("acknowledged events ({}), and posting any others", segment.rows);
        vec![Object::segment(segment, affects).into()]
    }
}

/// A small batch, as text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rows {
    times: Vec<i64>,
    fields: BTreeMap<String, Vec<String>>,
}

impl Rows {
    /// Unless the batch is larger than about `bytes_max`.
    pub fn of(batch: &Batch, bytes_max: usize) -> Option<Self> {
        const PUNCTUATION_BYTES: usize = 3;
        let mut room = bytes_max.checked_sub(batch.rows() * size_of_val("1700000000000000,"))?;
        let mut fields = BTreeMap::new();
        for (name, column) in batch.columns().filter(|(name, _)| *name != event::TIME) {
            let values = column.map(str::to_owned);
            room = room.checked_sub(
                name.len() + values.iter().map(|value| value.len() + PUNCTUATION_BYTES).sum::<usize>(),
            )?;
            fields.insert(name.to_owned(), values);
        }
        Some(Self { times: batch.times().to_vec(), fields })
    }

    pub fn count(&self) -> u64 {
        self.times.len() as u64
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        self.times.iter().min().map(|time| daybook_model::instant(*time))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// Only those of some types.
    pub fn keep_types(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let types = self.fields.get(event::TYPE).into_iter().flatten();
        let wanted: Vec<bool> = types.map(|name| is_wanted(name)).collect();
        keep(&mut self.times, &wanted);
        self.fields.values_mut().for_each(|values| keep(values, &wanted));
    }

    /// The rows of many entries as one batch, each with its entry's stamp.
    pub fn join(entries: &[(Origin, Self)]) -> Batch {
        let times: Vec<i64> = entries.iter().flat_map(|(_, rows)| rows.times.iter().copied()).collect();
        let mut batch = Batch::new(times.len());
        batch.set(event::TIME, Column::integers(times));
        let stamps = entries
            .iter()
            .flat_map(|&(origin, ref rows)| vec![Stamp { origin, file: 0 }.to_string(); rows.times.len()]);
        batch.set(event::STAMP, stamps.collect());
        for name in entries.iter().flat_map(|(_, rows)| rows.names()).collect::<BTreeSet<_>>() {
            let values = entries.iter().flat_map(|(_, rows)| {
                let values = rows.fields.get(name);
                (0..rows.times.len())
                    .map(move |row| values.and_then(|values| values.get(row)).map_or("", String::as_str))
            });
            batch.set(name, values.collect());
        }
        batch
    }
}

fn keep<T>(values: &mut Vec<T>, wanted: &[bool]) {
    let mut wanted = wanted.iter();
    values.retain(|_| wanted.next() == Some(&true));
}
