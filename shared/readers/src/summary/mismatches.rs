//! Where a file and the definitions do not meet, so that a misspelling cannot become a silent zero.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{Catalogue, Subject, event, nearest, quoted};

use crate::{
    findings::{Findings, Values},
    interpret::{filters, wanted_values},
    plan::Plan,
};

const REMARKS_MAX: usize = 20;
const LISTED_MAX: usize = 8;

#[derive(Default)]
pub(super) struct Remarks {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl Remarks {
    fn add(&mut self, is_warning: bool, remark: String) {
        let remarks = if is_warning { &mut self.warnings } else { &mut self.notes };
        if remarks.len() < REMARKS_MAX && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }
}

pub(super) fn find(catalogues: &[&Catalogue], plan: &Plan, findings: &Findings) -> Remarks {
    let mut remarks = Remarks::default();
    if findings.events == 0 {
        let cause = if findings.filtered_rows > 0 {
            "the mapping's `where` leaves out every row"
        } else {
            "the file has no rows"
        };
        remarks.add(true, cause.to_owned());
    }
    for catalogue in catalogues {
        missing_fields(catalogue, findings, &mut remarks);
        unmatched_values(catalogue, findings, &mut remarks);
    }
    if !findings.unlisted_types.is_empty() {
        let values = listed(&findings.unlisted_types);
        remarks.add(
            true,
            format!("the mapping's `types` does not list {values}; such rows keep that as their type"),
        );
    }
    let fields = &findings.evidence.fields;
    for (name, field) in fields.iter().filter(|(_, field)| !field.heading.is_empty()) {
        if *name != crate::columns::field_name(&field.heading) {
            let (heading, name) = (quoted(&field.heading), quoted(name));
            remarks.add(
                true,
                format!("more than one column is named {heading}; the later one is the field {name}"),
            );
        }
    }
    let zones = ["timezone", "time_zone", "tz"].into_iter().find_map(|name| fields.get(name));
    if let Some(zones) =
        zones.filter(|_| findings.evidence.times.has_local && plan.timezone.is_none() && plan.zone.is_none())
    {
        let heading = quoted(&zones.heading);
        remarks.add(
            true,
            format!("times were read in the tenant's zone; if {heading} is theirs, pass --timezone-column"),
        );
    }
    remarks
}

fn listed<'a>(values: impl IntoIterator<Item = &'a String>) -> String {
    let mut shown: Vec<String> = values.into_iter().take(LISTED_MAX + 1).map(|value| quoted(value)).collect();
    shown.iter_mut().skip(LISTED_MAX).for_each(|rest| *rest = "others".to_owned());
    shown.join(", ")
}

fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a String>) -> Option<String> {
    nearest(name, candidates).map(|nearest| format!("; did you mean {}?", quoted(&nearest)))
}

fn missing_fields(catalogue: &Catalogue, findings: &Findings, remarks: &mut Remarks) {
    let types = findings.values.get(event::TYPE).map(|values| &values.wanted);
    let is_present = |event_type: &String| types.is_some_and(|types| types.contains(event_type));
    let mut readers: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (metric, measure) in catalogue.measures() {
        if measure.events.is_empty() || measure.events.iter().any(is_present) {
            measure
                .fields()
                .into_iter()
                .for_each(|field| _ = readers.entry(field).or_default().insert(metric.name.clone()));
        }
    }
    for subject in &catalogue.subjects {
        let dimensions = match subject {
            Subject::Report(report) => report.by.as_slice(),
            Subject::Ranking(ranking) => std::slice::from_ref(&ranking.target),
        };
        for field in dimensions.iter().chain(subject.filter().0.keys()) {
            readers.entry(field).or_default().insert(subject.name().to_owned());
        }
    }
    // `feed` is one letter from `fee`, and mostly comes from a flag.
    let own_fields = findings
        .filled
        .iter()
        .filter(|name| !name.starts_with(event::RESERVED_PREFIX) && *name != event::FEED);
    for (field, readers) in readers {
        let name = event::field_name(field);
        if findings.filled.contains(&*name) || [event::TIME_HOUR, event::TIME_DAY].contains(&field) {
            continue;
        }
        let (lack, advice) = match findings.evidence.fields.contains_key(&*name) {
            true => ("has no value in", String::new()),
            false => ("has no field", suggestion(&name, own_fields.clone()).unwrap_or_default()),
        };
        remarks.add(
            true,
            format!("the file {lack} {}, which is read by {}{advice}", quoted(field), listed(&readers)),
        );
    }
}

/// A day without refunds is no mistake, so a value that is absent is a warning only if another
/// looks like it, or if none of those asked for is there.
fn unmatched_values(catalogue: &Catalogue, findings: &Findings, remarks: &mut Remarks) {
    for (field, wanted) in wanted_values(catalogue) {
        let Some(Values { wanted: present, others }) = findings.values.get(&field) else { continue };
        let subject =
            if field == event::TYPE { "the type".to_owned() } else { format!("the {}", quoted(&field)) };
        for value in wanted.iter().filter(|value| !present.contains(**value)) {
            let similar = suggestion(value, others);
            let is_warning = similar.is_some() || present.is_empty() && is_required(catalogue, &field);
            let advice = similar.or_else(|| is_warning.then(|| format!("; the file has {}", listed(others))));
            remarks.add(
                is_warning,
                format!("no event has {subject} {}{}", quoted(value), advice.unwrap_or_default()),
            );
        }
        for other in others {
            if let Some(value) = present.iter().find(|value| letters(value) == letters(other)) {
                let (other, value) = (quoted(other), quoted(value));
                remarks
                    .add(true, format!("some events have {subject} {other}, which does not match {value}"));
            }
        }
        let takes_every_type = catalogue.measures().any(|(_, measure)| measure.events.is_empty());
        if field == event::TYPE && !present.is_empty() && !others.is_empty() {
            remarks.add(!takes_every_type, format!("no metric names the type {}", listed(others)));
        }
    }
}

/// What is left of a value without its case, spaces and punctuation.
fn letters(value: &str) -> String {
    event::field_name(value).replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// Whether some definition takes only the values that it lists.
fn is_required(catalogue: &Catalogue, field: &str) -> bool {
    let mut conditions = filters(catalogue).flat_map(|filter| &filter.0);
    field == event::TYPE
        || conditions.any(|(name, condition)| !condition.negated && event::field_name(name) == field)
}
