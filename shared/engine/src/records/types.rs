//! Which record each key of the table holds, so that an item can be read knowing only its key.

use std::any::type_name;

use daybook_storage::{Item, Key};

use super::{Record, Stored, Work};
use crate::{
    Kind, Result, access, check::Reference, cleaning, definitions, encoding, feeds, groups, import, journal,
    ledger::Head, notices, reports::Artifact, runs, statistics, tenants, tick,
};

pub(crate) struct RecordType {
    /// Without a number at its end. A `*` stands for any text.
    partition: &'static str,
    /// How its sort keys begin.
    sort: &'static str,
    name: fn() -> &'static str,
    /// Refuses an item that is damaged or disagrees with itself, and gives what it refers to.
    pub inspect: fn(&Item) -> Result<Vec<Reference>>,
}

/// Each list, with what suffers if one of its items is lost.
const AREAS: &[(&[RecordType], &str)] = &[
    (tenants::RECORDS, "everything of the tenant"),
    (groups::RECORDS, "changes to the group"),
    (definitions::RECORDS, "reports and queries under these definitions"),
    (journal::RECORDS, "acknowledged events that are not yet posted, and repeated requests"),
    (&[RecordType::of::<Head>("t/*/ledger", "")], "all of the tenant's events"),
    (import::RECORDS, "following, listing or undoing an import"),
    (feeds::RECORDS, "pulls from a database"),
    (runs::RECORDS, "reading, publishing or revising a report"),
    (&[RecordType::of::<Artifact>("t/*/artifacts", "")], "a download"),
    (statistics::RECORDS, "live statistics"),
    (notices::RECORDS, "notices to subscribers"),
    (access::RECORDS, "keys, requests or the audit log"),
    (cleaning::RECORDS, "clean-up"),
    (tick::RECORDS, "resuming any work that is due"),
];

impl RecordType {
    pub const fn of<R: Record>(partition: &'static str, sort: &'static str) -> Self {
        Self { partition, sort, name: type_name::<R>, inspect: inspect::<R> }
    }

    #[cfg(test)]
    pub fn all() -> impl Iterator<Item = &'static Self> {
        AREAS.iter().flat_map(|(types, _)| *types)
    }

    /// The type of the item with that key, and what suffers if it is lost.
    pub fn at(key: &Key) -> Option<(&'static Self, &'static str)> {
        let partition = key.partition.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_its = |of: &&Self| {
            key.sort.starts_with(of.sort)
                && match of.partition.split_once('*') {
                    Some((start, end)) => partition.starts_with(start) && partition.ends_with(end),
                    None => partition == of.partition,
                }
        };
        AREAS.iter().find_map(|(types, affects)| Some((types.iter().find(is_its)?, *affects)))
    }

    pub fn name(&self) -> &'static str {
        (self.name)()
    }
}

fn inspect<R: Record>(item: &Item) -> Result<Vec<Reference>> {
    let record = Stored::<R>::decode(item)?.record;
    let name = super::name_of(&item.key);
    let damaged = |problem: &str| Err(Kind::Damaged.because(format!("{name} is damaged: {problem}")));
    if record.key() != item.key {
        return damaged("it holds the record of another key");
    }
    match (record.due(), &item.due) {
        (None, None) => {}
        (None, Some(_)) => return damaged("its work is finished, and it has a due time"),
        (Some(_), None) => return damaged("its work is unfinished, and it has no due time"),
        (Some((at, message)), Some(due)) => {
            let work: Work = encoding::from_bytes(&name, due.work.as_bytes())?;
            let expected = (at.as_microsecond(), &message, item.tag.0, work.is_troubled());
            if (due.at.as_microsecond(), &work.message, work.tag, due.partition == super::TROUBLE_PARTITION)
                != expected
            {
                return damaged("its due time is not that of its work");
            }
        }
    }
    Ok(record.references())
}
