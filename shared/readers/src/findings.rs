//! What was learnt from a block, beside its events. The findings of a file are those of its blocks, merged.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{Decimal, Window};
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Choice, Evidence},
    problems::{Place, Problems, excerpt},
};

const SKIPPED_SHOWN_MAX: usize = 20;
/// The pairs of type and currency that are totalled.
pub(crate) const GROUPS_MAX: usize = 24;
/// The values of one field that are kept to suggest a spelling.
pub(crate) const SAMPLES_MAX: usize = 24;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub(crate) problems: Problems,
    pub(crate) evidence: Evidence,
    pub(crate) choices: BTreeSet<Choice>,
    pub(crate) skipped: Vec<SkippedLine>,
    pub(crate) skipped_lines: u64,
    pub(crate) filtered_rows: u64,
    pub(crate) repeated_times: u64,
    pub(crate) skipped_times: u64,
    pub(crate) derived_ids: u64,
    /// The values that the mapping's `types` leaves out.
    pub(crate) unlisted_types: BTreeSet<String>,
    pub(crate) events: u64,
    pub(crate) matched: u64,
    pub(crate) span: Option<Window>,
    /// The first recipient with each different catalogue that got events.
    pub(crate) recipients: BTreeSet<u32>,
    /// The stored fields that have a value.
    pub(crate) filled: BTreeSet<String>,
    /// What occurs in the fields that definitions select by.
    pub(crate) values: BTreeMap<String, Values>,
    /// By type, then by currency.
    pub(crate) totals: BTreeMap<String, BTreeMap<String, Totals>>,
}

/// A line that is neither the header nor data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkippedLine {
    pub place: Place,
    /// What it was taken for, such as `title` or `total`.
    pub reason: String,
    pub text: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Values {
    pub wanted: BTreeSet<String>,
    pub others: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub events: u64,
    /// None once a sum has overflowed.
    pub sums: BTreeMap<String, Option<Decimal>>,
}

impl Totals {
    pub fn add(&mut self, field: &str, amount: Option<Decimal>) {
        let sum = self.sums.entry(field.to_owned()).or_insert(Some(Decimal::ZERO));
        *sum = sum.zip(amount).and_then(|(sum, amount)| sum.checked_add(amount).ok());
    }
}

pub(crate) fn add_sample(samples: &mut BTreeSet<String>, value: &str) {
    if samples.len() < SAMPLES_MAX {
        samples.insert(excerpt(value));
    }
}

impl Findings {
    pub(crate) fn skip(&mut self, place: Place, reason: &str, cells: &[String]) {
        self.skipped_lines += 1;
        if self.skipped.len() < SKIPPED_SHOWN_MAX {
            let filled: Vec<&str> =
                cells.iter().map(String::as_str).filter(|cell| !cell.is_empty()).collect();
            self.skipped.push(SkippedLine {
                place,
                reason: reason.into(),
                text: excerpt(&filled.join(", ")),
            });
        }
    }

    /// The totals of that type and currency, unless there are too many others already.
    pub(crate) fn totals_of(&mut self, event_type: &str, currency: &str) -> Option<&mut Totals> {
        let is_known = self.totals.get(event_type).is_some_and(|totals| totals.contains_key(currency));
        if !is_known && self.totals.values().map(BTreeMap::len).sum::<usize>() >= GROUPS_MAX {
            return None;
        }
        Some(self.totals.entry(event_type.to_owned()).or_default().entry(currency.to_owned()).or_default())
    }

    pub(crate) fn merge(&mut self, later: Self) {
        self.problems.merge(later.problems);
        self.evidence.merge(&later.evidence);
        self.choices.extend(later.choices);
        self.skipped.extend(later.skipped);
        self.skipped.truncate(SKIPPED_SHOWN_MAX);
        self.skipped_lines += later.skipped_lines;
        self.filtered_rows += later.filtered_rows;
        self.repeated_times += later.repeated_times;
        self.skipped_times += later.skipped_times;
        self.derived_ids += later.derived_ids;
        later.unlisted_types.iter().for_each(|value| add_sample(&mut self.unlisted_types, value));
        self.events += later.events;
        self.matched += later.matched;
        later.span.into_iter().for_each(|span| self.cover(span));
        self.recipients.extend(later.recipients);
        self.filled.extend(later.filled);
        for (field, more) in later.values {
            let values = self.values.entry(field).or_default();
            values.wanted.extend(more.wanted);
            more.others.iter().for_each(|value| add_sample(&mut values.others, value));
        }
        for (event_type, currencies) in later.totals {
            for (currency, more) in currencies {
                if let Some(totals) = self.totals_of(&event_type, &currency) {
                    totals.events += more.events;
                    more.sums.iter().for_each(|(field, sum)| totals.add(field, *sum));
                }
            }
        }
    }

    pub(crate) fn cover(&mut self, span: Window) {
        self.span = Some(self.span.map_or(span, |all| all.union(&span)));
    }
}
