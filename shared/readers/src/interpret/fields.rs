//! Which column becomes which field: the type, the id, the currency, what a mapping sets, and the rest.

use std::{borrow::Cow, fmt::Write};

use daybook_compute::{
    batch::{Batch, Column, ColumnBuilder, Scratch},
    identity,
};
use daybook_model::{Decimal, Expression, event, quoted};

use super::{Origin, checks::not_a_number, cleaning::check_length};
use crate::{
    columns,
    findings::{Findings, add_sample},
    limits::IDENTITY_BYTES_MAX,
    plan::{Plan, Setting, is_reserved},
    problems::{Problem, Problems},
    rows::{Field, Rows, unused_name},
    values::currency,
};

pub(crate) const DEFAULT_TYPE: &str = "event";
/// Stands in a mapping's `types` for every value that it does not list.
const OTHER_TYPES: &str = "*";
/// Of a division in a mapping's `set`.
const SET_DECIMALS: u8 = 6;

/// The name that a file's column is kept under, or none if the event's own field holds all of it.
/// A column whose name is taken by something else is kept as `original_NAME`.
pub(crate) fn stored_name(name: &str, plan: &Plan, is_taken: impl Fn(&str) -> bool) -> Option<String> {
    let mapping = plan.mapping();
    let is_set = |name: &str| plan.settings.iter().any(|(set, _)| set == name);
    let is_own = match name {
        _ if plan.time.iter().any(|time| time == name) => true,
        event::ID => plan.id == [event::ID],
        event::TYPE => plan.event_type.as_deref() == Some(event::TYPE) && mapping.types.is_empty(),
        event::CURRENCY => plan.currency == event::CURRENCY,
        event::FEED => mapping.feed.is_none(),
        event::VERSION => !is_set(name),
        _ => false,
    };
    match is_reserved(name) || is_set(name) {
        _ if is_own => None,
        true => Some(unused_name(&format!("original_{name}"), |free| is_taken(free) || is_set(free))),
        false => Some(name.to_owned()),
    }
}

/// Every field but the time.
pub(super) fn assemble(rows: &Rows, origin: Origin, plan: &Plan, findings: &mut Findings) -> Batch {
    let mut batch = Batch::new(rows.len());
    for field in &rows.fields {
        let is_taken = |name: &str| rows.field(name).is_some() || batch.column(name).is_some();
        if let Some(name) = stored_name(&field.name, plan, is_taken) {
            batch.set(name, field.column.clone());
        }
    }
    batch.set(event::TYPE, types(rows, origin, plan, findings));
    batch.set(event::ID, ids(rows, origin, plan, findings));
    let problems = &mut findings.problems;
    for (name, setting) in &plan.settings {
        batch.set(name, set(rows, setting, problems));
    }
    let version = match batch.remove(event::VERSION) {
        Some(column) => Some(Cow::Owned(Field::new(event::VERSION, column))),
        None => rows.field(event::VERSION).map(Cow::Borrowed),
    };
    let optional = [
        (event::VERSION, version.map(|field| versions(rows, &field, problems))),
        (event::CURRENCY, currencies(rows, plan, problems)),
        (event::FEED, feeds(rows, plan, problems)),
    ];
    for (name, column) in optional {
        column.into_iter().for_each(|column| batch.set(name, column));
    }
    batch.set(event::LINE, Column::integers(rows.lines.clone()));
    batch
}

fn types(rows: &Rows, origin: Origin, plan: &Plan, findings: &mut Findings) -> Column {
    let mapping = plan.mapping();
    let field = plan.event_type.as_ref().and_then(|name| rows.field(name));
    // In JSON a key that is left out is as usual as a column that a file does not have.
    let is_optional = matches!(origin, Origin::File(_))
        && mapping.type_column.is_none()
        && (field.is_none() || rows.sheet.is_none());
    let default = mapping.event_type.as_deref().or(is_optional.then_some(DEFAULT_TYPE));
    if let (None, Some(default)) = (field, default) {
        return Column::constant(default, rows.len());
    }
    let field = rows.field_or_empty(plan.event_type.as_deref().unwrap_or(event::TYPE));
    check_length(rows, &field, IDENTITY_BYTES_MAX, &mut findings.problems);
    if mapping.types.is_empty() && columns::count_filled(&field.column) == rows.len() {
        return field.column.clone();
    }
    let listed = |value: &str| mapping.types.get(value).or_else(|| mapping.types.get(OTHER_TYPES));
    columns::tally(&field.column, |value, _| {
        if !mapping.types.is_empty() && listed(value).is_none() {
            add_sample(&mut findings.unlisted_types, value);
        }
    });
    let types = columns::rewrite(&field.column, ColumnBuilder::with_capacity(rows.len()), |value, name| {
        let unlisted = if value.is_empty() { default.unwrap_or_default() } else { value };
        name.push_str(listed(value).map_or(unlisted, String::as_str));
    });
    for row in (0..rows.len()).filter(|row| types.as_array().is_null(*row)) {
        let problem = || Problem::new("the type is missing", "give each event one, such as `payment`");
        findings.problems.add(rows.place_of(row), || field.blame(row, problem()));
    }
    types
}

fn ids(rows: &Rows, origin: Origin, plan: &Plan, findings: &mut Findings) -> Column {
    let parts: Vec<Cow<Field>> = plan.id.iter().map(|name| rows.field_or_empty(name)).collect();
    parts.iter().for_each(|part| check_ids(rows, part, origin, &mut findings.problems));
    let written = match parts.as_slice() {
        [only] => only.column.clone(),
        _ => joined_ids(&parts, rows.len()),
    };
    let missing = rows.len() - columns::count_filled(&written);
    if missing == 0 || matches!(origin, Origin::Request) {
        return written;
    }
    findings.derived_ids += missing as u64;
    let own = rows.fields.iter().map(|field| (field.name.as_str(), &field.column));
    let (mut ids, mut scratch) = (ColumnBuilder::for_unique_values(rows.len()), Scratch::default());
    for (row, digest) in identity::content_digests(rows.len(), own).into_iter().enumerate() {
        match written.text(row, &mut scratch) {
            "" => ids.push(&identity::derived_id(digest)),
            id => ids.push(id),
        }
    }
    ids.finish()
}

fn check_ids(rows: &Rows, field: &Field, origin: Origin, problems: &mut Problems) {
    check_length(rows, field, IDENTITY_BYTES_MAX, problems);
    let bytes = columns::texts(&field.column).map_or(&[][..], |ids| ids.value_data());
    if memchr::memchr(b'+', bytes).is_none() || matches!(origin, Origin::Request) {
        return;
    }
    let is_rounded = |id: &str| {
        id.split_once("E+").is_some_and(|(_, power)| power.len() == 2)
            && Decimal::parse(id.replace(',', ".")).is_ok()
    };
    for row in columns::rows_where(&field.column, is_rounded) {
        let remedy = "import the export as it was downloaded, without saving it from a spreadsheet";
        let problem = || Problem::new("is an id that has lost digits", remedy);
        problems.add(rows.place_of(row), || field.blame(row, problem()));
    }
}

/// The parts with bars between them, escaped so that different parts never give one id.
fn joined_ids(parts: &[Cow<Field>], rows: usize) -> Column {
    let mut ids = ColumnBuilder::for_unique_values(rows);
    let (mut id, mut scratch) = (String::new(), Scratch::default());
    for row in 0..rows {
        id.clear();
        for part in parts {
            match part.column.text(row, &mut scratch) {
                text if memchr::memchr2(b'|', b'\\', text.as_bytes()).is_none() => id.push_str(text),
                text => id.push_str(&text.replace('\\', "\\\\").replace('|', "\\|")),
            }
            id.push('|');
        }
        ids.push(if id.len() == parts.len() { "" } else { &id[..id.len() - 1] });
    }
    ids.finish()
}

fn feeds(rows: &Rows, plan: &Plan, problems: &mut Problems) -> Option<Column> {
    if let Some(feed) = &plan.mapping().feed {
        return Some(Column::constant(feed, rows.len()));
    }
    let field = rows.field(event::FEED)?;
    check_length(rows, field, IDENTITY_BYTES_MAX, problems);
    Some(field.column.clone())
}

/// A row's own code wins over the default, so that no flag can relabel one currency as another.
fn currencies(rows: &Rows, plan: &Plan, problems: &mut Problems) -> Option<Column> {
    let default = plan.default_currency.as_deref();
    let Some(field) = rows.field(&plan.currency) else { return Some(Column::constant(default?, rows.len())) };
    let is_sound = |text: &str| {
        text.is_empty() || currency::code(text).is_some() || default.is_some() && currency::is_sign(text)
    };
    let sound = field.column.map(is_sound);
    for row in (0..rows.len()).filter(|row| !sound[*row]) {
        let remedy = "write three letters such as USD; for a sign such as $, pass --currency";
        problems.add(rows.place_of(row), || field.blame(row, Problem::new("is not a currency code", remedy)));
    }
    Some(columns::rewrite(&field.column, ColumnBuilder::with_capacity(rows.len()), |text, code| {
        code.push_str(currency::code(text).as_deref().or(default).unwrap_or_default());
    }))
}

fn versions(rows: &Rows, field: &Field, problems: &mut Problems) -> Column {
    const VERSION_MAX: i128 = 999_999_999_999_999_999;
    let versions = field.column.map(|text| match Decimal::parse(text).map(Decimal::normalized) {
        _ if text.is_empty() => Ok(None),
        Ok(Decimal { units: units @ 0..=VERSION_MAX, scale: 0 }) => Ok(Some(units as i64)),
        _ => Err(()),
    });
    for row in (0..rows.len()).filter(|row| versions[*row].is_err()) {
        let problem = || Problem::new("is not a version", "use a whole number from 0, of at most 18 digits");
        problems.add(rows.place_of(row), || field.blame(row, problem()));
    }
    Column::Number { units: versions.into_iter().map(Result::unwrap_or_default).collect(), scale: 0 }
}

fn set(rows: &Rows, setting: &Setting, problems: &mut Problems) -> Column {
    match setting {
        Setting::Text(text) => std::iter::repeat_n(text, rows.len()).collect(),
        Setting::Copy(name) => rows.field_or_empty(name).column.clone(),
        Setting::Number(expression) => evaluate(rows, expression, problems),
    }
}

fn evaluate(rows: &Rows, expression: &Expression, problems: &mut Problems) -> Column {
    let mut operands = Vec::new();
    for name in expression.names() {
        let field = rows.field_or_empty(name);
        let numbers = columns::numbers(&field.column);
        for row in (0..rows.len()).filter(|row| matches!(numbers[*row], Some(Err(_)))) {
            let problem = || not_a_number(&field.text(row), "the mapping's `set`");
            problems.add(rows.place_of(row), || problem().in_column(&field.heading));
        }
        operands.push((name, numbers));
    }
    let (mut results, mut text) = (ColumnBuilder::with_capacity(rows.len()), String::new());
    for row in 0..rows.len() {
        let value_of = |wanted: &str| operands.iter().find(|(name, _)| *name == wanted)?.1[row]?.ok();
        text.clear();
        match expression.evaluate(SET_DECIMALS, &value_of) {
            Ok(result) => result.into_iter().for_each(|number| _ = write!(text, "{number}")),
            Err(_) => problems.add(rows.place_of(row), || {
                Problem::new(
                    format!("{} overflows", quoted(&expression.to_string())),
                    "correct the row's values",
                )
            }),
        }
        results.push(&text);
    }
    results.finish()
}
