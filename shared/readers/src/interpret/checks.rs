//! A recipient's events against its definitions: what must be a number, what matches, and the sums.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::batch::{Batch, Column};
use daybook_model::{Catalogue, Decimal, Filter, Measure, NotDecimal, Subject, event, quoted};

use super::Origin;
use crate::{
    columns,
    findings::{Findings, GROUPS_MAX, add_sample},
    plan::Plan,
    problems::{Place, Problem},
    values::number,
};

pub(super) fn check(
    batch: &Batch,
    recipient: u32,
    place: fn(u64) -> Place,
    origin: Origin,
    plan: &Plan,
    findings: &mut Findings,
) {
    let catalogue = &plan.recipient(recipient).catalogue;
    let needed: BTreeSet<_> = catalogue
        .measures()
        .flat_map(|(_, measure)| measure.numeric_fields())
        .map(event::field_name)
        .collect();
    needed.iter().for_each(|name| check_numbers(batch, name, catalogue, place, findings));
    if matches!(origin, Origin::Request) {
        return;
    }
    findings.events += batch.rows() as u64;
    findings.matched += count_matched(batch, catalogue);
    findings.recipients.insert(recipient);
    batch.span().into_iter().for_each(|span| findings.cover(span));
    let filled = batch.columns().filter(|(_, column)| columns::count_filled(column) > 0);
    findings.filled.extend(filled.map(|(name, _)| name.to_owned()));
    note_values(batch, catalogue, findings);
    let has_numbers = |name: &str| findings.evidence.fields.get(name).is_some_and(|field| field.numbers > 0);
    let is_summed = |name: &str| needed.contains(name) || needed.is_empty() && has_numbers(name);
    let summed: Vec<_> = batch.columns().filter(|(name, _)| is_summed(name)).collect();
    add_up(batch, &summed, findings);
}

fn check_numbers(
    batch: &Batch,
    name: &str,
    catalogue: &Catalogue,
    place: fn(u64) -> Place,
    findings: &mut Findings,
) {
    let (Some(column), Some(Column::Number { units: lines, .. })) =
        (batch.column(name), batch.column(event::LINE))
    else {
        return;
    };
    let mut wrong = columns::rows_where(column, |text| Decimal::parse(text).is_err());
    let reads = |measure: &Measure| {
        measure.numeric_fields().into_iter().any(|field| event::field_name(field) == name)
    };
    for (metric, measure) in catalogue.measures().filter(|(_, measure)| reads(measure)) {
        if wrong.is_empty() {
            return;
        }
        let is_taken = taken(batch, measure);
        let heading = findings.evidence.fields.get(name).map_or(name, |field| &field.heading);
        for row in wrong.extract_if(.., |row| is_taken[*row]) {
            findings.problems.add(place(lines.value(row) as u64), || {
                let reader = format!("the metric {}", quoted(&metric.name));
                not_a_number(&batch.text(name, row), &reader).in_column(heading)
            });
        }
    }
}

pub(super) fn not_a_number(text: &str, reader: &str) -> Problem {
    let (fault, remedy) = match Decimal::parse(text) {
        Err(NotDecimal::TooLong) => ("has too many digits", "use at most 38"),
        _ if number::is_number(text) => (
            "is not a plain number",
            "write it like 1234.50, or in a file give the whole column one decimal mark",
        ),
        _ => ("is not a number", "correct it, or leave it empty"),
    };
    Problem::new(format!("{fault}, and {reader} reads it"), remedy).with_value(text)
}

/// Clears the rows that do not pass the filter.
pub(super) fn narrow<'a>(keep: &mut [bool], filter: &Filter, column_of: impl Fn(&str) -> Option<&'a Column>) {
    for (name, condition) in &filter.0 {
        let passes = |text: &str| match name.as_str() {
            event::CURRENCY => condition.matches(Some(&text.to_uppercase())),
            _ => condition.matches(Some(text)),
        };
        match column_of(name) {
            Some(column) => {
                keep.iter_mut().zip(column.map(passes)).for_each(|(kept, passes)| *kept &= passes)
            }
            None if condition.matches(None) => {}
            None => keep.fill(false),
        }
    }
}

fn taken(batch: &Batch, measure: &Measure) -> Vec<bool> {
    let types = batch.column(event::TYPE).filter(|_| !measure.events.is_empty());
    let mut taken =
        types.map_or_else(|| vec![true; batch.rows()], |types| types.map(|name| measure.takes(name)));
    narrow(&mut taken, &measure.filter, |name| batch.column(name));
    taken
}

fn count_matched(batch: &Batch, catalogue: &Catalogue) -> u64 {
    let mut selections: Vec<&Measure> = Vec::new();
    for (_, measure) in catalogue.measures() {
        if measure.events.is_empty() && measure.filter.is_empty() {
            return batch.rows() as u64;
        }
        if !selections.iter().any(|known| known.events == measure.events && known.filter == measure.filter) {
            selections.push(measure);
        }
    }
    let mut matched = vec![false; batch.rows()];
    for measure in selections {
        matched.iter_mut().zip(taken(batch, measure)).for_each(|(matched, taken)| *matched |= taken);
    }
    matched.into_iter().filter(|matched| *matched).count() as u64
}

/// Every `where` of the metrics, reports and rankings.
pub(crate) fn filters(catalogue: &Catalogue) -> impl Iterator<Item = &Filter> {
    let of_metrics = catalogue.measures().map(|(_, measure)| &measure.filter);
    of_metrics.chain(catalogue.subjects.iter().map(Subject::filter))
}

/// By field name, the types and `where` values that the definitions ask for.
pub(crate) fn wanted_values(catalogue: &Catalogue) -> BTreeMap<String, BTreeSet<&str>> {
    let types = catalogue.measures().flat_map(|(_, measure)| &measure.events).map(String::as_str);
    let mut wanted = BTreeMap::from([(event::TYPE.to_owned(), types.collect::<BTreeSet<_>>())]);
    for (field, condition) in filters(catalogue).flat_map(|filter| &filter.0) {
        let values = condition.values.iter().map(String::as_str).filter(|value| !value.is_empty());
        wanted.entry(event::field_name(field).into_owned()).or_default().extend(values);
    }
    wanted
}

fn note_values(batch: &Batch, catalogue: &Catalogue, findings: &mut Findings) {
    for (name, wanted) in wanted_values(catalogue) {
        let Some(column) = batch.column(&name) else { continue };
        let values = findings.values.entry(name).or_default();
        columns::tally(column, |value, _| {
            if !wanted.contains(value) {
                add_sample(&mut values.others, value);
            } else if !values.wanted.contains(value) {
                values.wanted.insert(value.to_owned());
            }
        });
    }
}

/// The first different values of a column, and each row's place among them, or one past them.
fn number_values(column: &Column) -> (Vec<String>, Vec<u16>) {
    let mut values: Vec<String> = Vec::new();
    let places = column.map(|text| {
        let place = values.iter().position(|value| value == text).unwrap_or(values.len());
        if place == values.len() && place < GROUPS_MAX {
            values.push(text.to_owned());
        }
        place as u16
    });
    (values, places)
}

/// Counts and sums by type and currency.
fn add_up(batch: &Batch, summed: &[(&str, &Column)], findings: &mut Findings) {
    const STRIDE: usize = GROUPS_MAX + 1;
    let Some((types, mut groups)) = batch.column(event::TYPE).map(number_values) else { return };
    let (currencies, places) =
        batch.column(event::CURRENCY).map_or((vec![String::new()], Vec::new()), number_values);
    groups.iter_mut().zip(places).for_each(|(group, place)| *group += place * STRIDE as u16);
    let mut counts = vec![0; STRIDE * (currencies.len() + 1)];
    groups.iter().for_each(|group| counts[usize::from(*group)] += 1);
    let sums: Vec<_> =
        summed.iter().map(|(name, column)| (name, sum_by(&groups, counts.len(), column))).collect();
    for (group, count) in counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        let names = types.get(group % STRIDE).zip(currencies.get(group / STRIDE));
        if let Some(totals) =
            names.and_then(|(event_type, currency)| findings.totals_of(event_type, currency))
        {
            totals.events += count;
            sums.iter().for_each(|(name, sums)| totals.add(name, sums[group]));
        }
    }
}

/// None where a sum overflows.
fn sum_by(groups: &[u16], group_count: usize, column: &Column) -> Vec<Option<Decimal>> {
    if let Column::Number { units, scale } = column {
        // A row without a value holds zero.
        let mut sums = vec![0i128; group_count];
        groups
            .iter()
            .zip(units.values())
            .for_each(|(group, units)| sums[usize::from(*group)] += i128::from(*units));
        return sums.into_iter().map(|units| Some(Decimal::new(units, *scale))).collect();
    }
    let mut sums = vec![Some(Decimal::ZERO); group_count];
    for (group, number) in groups.iter().zip(columns::numbers(column)) {
        if let Some(Ok(number)) = number {
            let sum = &mut sums[usize::from(*group)];
            *sum = sum.and_then(|sum| sum.checked_add(number).ok());
        }
    }
    sums
}
