//! How a file was understood, for the receipt and for `import --dry-run`.

mod mismatches;

use std::{collections::BTreeMap, fmt};

use daybook_model::{DateOrder, Decimal, DecimalMark, Window, event, instant, quoted};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Evidence, FieldEvidence},
    findings::{Findings, SkippedLine},
    interpret::stored_name,
    plan::Plan,
    values::zone::WrittenZone,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub file: String,
    pub format: String,
    pub events: u64,
    pub columns: Vec<ColumnReading>,
    pub span: Option<Window>,
    /// The first and the last business day.
    pub days: Option<(Date, Date)>,
    /// Empty if there are too many types and currencies to list.
    pub totals: Vec<TypeTotals>,
    /// The first of `skipped_lines`.
    pub skipped: Vec<SkippedLine>,
    pub skipped_lines: u64,
    /// The rows that the mapping's `where` left out.
    pub filtered_rows: u64,
    /// Local times that occur twice, and took the first.
    pub repeated_times: u64,
    /// Local times that do not exist, and moved forward.
    pub skipped_times: u64,
    /// The rows that got an id from their values.
    pub derived_ids: u64,
    /// The events that some metric takes, if there are metrics.
    pub matched: Option<u64>,
    /// What would probably make a figure wrong. Show these on every import.
    pub warnings: Vec<String>,
    /// What may be as intended.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnReading {
    pub column: String,
    /// The name that it is kept under, unless it only gives the event's own type, id or time.
    pub field: Option<String>,
    pub read_as: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TypeTotals {
    #[serde(rename = "type")]
    pub event_type: String,
    pub currency: Option<String>,
    pub events: u64,
    pub sums: BTreeMap<String, Decimal>,
}

impl Summary {
    pub(crate) fn new(file: &str, format: String, plan: &Plan, findings: Findings) -> Self {
        let catalogues: Vec<_> =
            findings.recipients.iter().map(|index| &*plan.recipient(*index).catalogue).collect();
        let calendar = &plan.recipient(findings.recipients.first().copied().unwrap_or(0)).calendar;
        let days = |span: Window| {
            (calendar.day_of(span.start), calendar.day_of(instant(span.microseconds().end - 1)))
        };
        let has_metrics = catalogues.iter().any(|catalogue| catalogue.measures().next().is_some());
        let reads_numbers =
            catalogues.iter().any(|catalogue| catalogue.numeric_fields().fields().next().is_some());
        let remarks = mismatches::find(&catalogues, plan, &findings);
        Self {
            file: file.to_owned(),
            format,
            events: findings.events,
            columns: columns(&findings.evidence, plan),
            span: findings.span,
            days: findings.span.map(days),
            totals: totals(&findings, reads_numbers),
            skipped: findings.skipped,
            skipped_lines: findings.skipped_lines,
            filtered_rows: findings.filtered_rows,
            repeated_times: findings.repeated_times,
            skipped_times: findings.skipped_times,
            derived_ids: findings.derived_ids,
            matched: has_metrics.then_some(findings.matched),
            warnings: remarks.warnings,
            notes: remarks.notes,
        }
    }

    /// What every receipt should say: the lines that were left out, and the times that were moved.
    pub fn adjustments(&self) -> Vec<String> {
        let describe =
            |line: &SkippedLine| format!("skipped {} ({}): {}", line.place, line.reason, quoted(&line.text));
        let mut lines: Vec<String> = self.skipped.iter().map(describe).collect();
        let counts = [
            (self.skipped_lines - self.skipped.len() as u64, "further lines skipped"),
            (self.filtered_rows, "rows left out by the mapping's `where`"),
            (self.repeated_times, "local times that occur twice, and took the first"),
            (self.skipped_times, "local times that do not exist, and moved forward"),
        ];
        lines.extend(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}")),
        );
        lines
    }
}

/// Without metrics to go by, the fields with fractions are taken for the amounts.
fn totals(findings: &Findings, reads_numbers: bool) -> Vec<TypeTotals> {
    let is_amount = |field: &FieldEvidence| field.holds_numbers() && field.has_fractions();
    let is_shown = |name: &str| reads_numbers || findings.evidence.fields.get(name).is_some_and(is_amount);
    let mut all = Vec::new();
    for (event_type, currencies) in &findings.totals {
        for (currency, totals) in currencies {
            let sums = totals.sums.iter().filter(|(name, _)| is_shown(name));
            all.push(TypeTotals {
                event_type: event_type.clone(),
                currency: (!currency.is_empty()).then(|| currency.clone()),
                events: totals.events,
                sums: sums.filter_map(|(name, sum)| Some((name.clone(), (*sum)?))).collect(),
            });
        }
    }
    let is_complete = all.iter().map(|totals| totals.events).sum::<u64>() == findings.events;
    if is_complete { all } else { Vec::new() }
}

fn columns(evidence: &Evidence, plan: &Plan) -> Vec<ColumnReading> {
    let mut fields: Vec<_> =
        evidence.fields.iter().filter(|(_, field)| field.values > 0 || !field.heading.is_empty()).collect();
    fields.sort_by_key(|(_, field)| field.index);
    let reading = |(name, field): (&String, &FieldEvidence)| {
        let guard = if evidence.is_guarded(name) { ", without its text guard" } else { "" };
        ColumnReading {
            column: field.heading.clone(),
            field: stored_name(name, plan, |name| evidence.fields.contains_key(name)),
            read_as: role(name, evidence, plan).unwrap_or_else(|| content(name, field, evidence, plan))
                + guard,
        }
    };
    fields.into_iter().map(reading).collect()
}

fn role(name: &String, evidence: &Evidence, plan: &Plan) -> Option<String> {
    let is = |role: &Option<String>| role.as_ref() == Some(name);
    let role = match name.as_str() {
        _ if plan.time[0] == *name => return Some(time_reading(evidence, plan)),
        _ if plan.time.contains(name) => "time of day",
        _ if plan.id.contains(name) && plan.id.len() > 1 => "part of the id",
        _ if plan.id.contains(name) => "id",
        _ if is(&plan.event_type) => "type",
        _ if is(&plan.tenant) => "tenant",
        _ if is(&plan.timezone) => "time zone",
        _ if plan.currency == *name => "currency",
        event::FEED if plan.mapping().feed.is_none() => "feed",
        event::VERSION => "version",
        _ => return None,
    };
    Some(role.to_owned())
}

fn time_reading(Evidence { times, .. }: &Evidence, plan: &Plan) -> String {
    let order = match times.order(plan.mapping()).0 {
        _ if times.unordered == 0 => "",
        DateOrder::Dmy => ", day first",
        DateOrder::Mdy => ", month first",
        DateOrder::Ymd => ", year first",
    };
    let zone = match (&plan.zone, plan.request.recipients.as_slice()) {
        _ if !times.has_clock => return format!("date{order}, as the business day"),
        _ if !times.has_local => "its own zone".to_owned(),
        _ if plan.timezone.is_some() => "each row's zone".to_owned(),
        (Some(WrittenZone::Named(zone)), _) => zone.name().to_owned(),
        (Some(WrittenZone::Abbreviation(name)), _) => name.clone(),
        (Some(WrittenZone::Offset(0)), _) => "UTC".to_owned(),
        (Some(WrittenZone::Offset(seconds)), _) => {
            format!(
                "UTC{}{:02}:{:02}",
                if *seconds < 0 { '-' } else { '+' },
                seconds.abs() / 3600,
                seconds.abs() / 60 % 60
            )
        }
        (None, [(_, only)]) => only.calendar.current().timezone.name().to_owned(),
        (None, _) => "each tenant's zone".to_owned(),
    };
    format!("time{order}, in {zone}")
}

fn content(name: &str, field: &FieldEvidence, evidence: &Evidence, plan: &Plan) -> String {
    let mut reading = match evidence.mark(name, plan.mapping()) {
        _ if field.values == 0 => return "empty".to_owned(),
        None => return "text".to_owned(),
        Some(_) if !field.has_fractions() => "digits",
        Some(DecimalMark::Point) => "number",
        Some(DecimalMark::Comma) => "number with a decimal comma",
    }
    .to_owned();
    reading.extend(field.currency_signs.iter().map(|sign| format!(", without {sign}")));
    if field.numbers < field.values {
        reading += &format!(" (text in {} of {} rows)", field.values - field.numbers, field.values);
    }
    reading
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        write!(formatter, "{}: {}; {} event{}", self.file, self.format, self.events, plural(self.events))?;
        match self.days {
            Some((first, last)) if first == last => write!(formatter, " on {first}")?,
            Some((first, last)) => write!(formatter, " from {first} to {last}")?,
            None => {}
        }
        for ColumnReading { column, field, read_as } in &self.columns {
            write!(formatter, "\n  {}: {read_as}", quoted(column))?;
            if let Some(field) = field.as_ref().filter(|field| **field != event::field_name(column)) {
                write!(formatter, ", kept as {}", quoted(field))?;
            }
        }
        if self.derived_ids > 0 {
            write!(formatter, "\n  rows known by their values, as they have no id: {}", self.derived_ids)?;
        }
        for TypeTotals { event_type, currency, events, sums } in &self.totals {
            let currency = currency.as_ref().map_or_default(|code| format!(" in {code}"));
            write!(
                formatter,
                "\n  type {}{currency}: {events} event{}",
                quoted(event_type),
                plural(*events)
            )?;
            sums.iter().try_for_each(|(field, sum)| write!(formatter, "; sum of {} {sum}", quoted(field)))?;
        }
        self.adjustments().iter().try_for_each(|line| write!(formatter, "\n  {line}"))?;
        self.notes.iter().try_for_each(|note| write!(formatter, "\n  note: {note}"))?;
        self.warnings.iter().try_for_each(|warning| write!(formatter, "\n  warning: {warning}"))
    }
}
