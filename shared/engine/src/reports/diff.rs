//! What moved between two revisions, and which events moved it.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{
    artifact::Document,
    figures::{Heading, Role, Row, Table},
};
use daybook_model::{Decimal, Definition, Period, event};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Edition, Published};
use crate::{Engine, Event, Kind, Moved, Result, Tenant};

const CELLS_MAX: usize = 10_000;
const EVENTS_MAX: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub report: String,
    pub period: Period,
    pub revision: u32,
    pub against: u32,
    /// The definition versions of `against` and of `revision`, if that changed too.
    pub definitions: Option<[u32; 2]>,
    /// Totals come first.
    pub cells: Vec<MovedCell>,
    pub events: Vec<Moved>,
    /// More cells or events moved than are listed.
    pub truncated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MovedCell {
    /// The row's dimensions and currency.
    pub row: BTreeMap<String, Option<String>>,
    pub total: bool,
    pub metric: String,
    /// Null also where the row or the column did not exist.
    pub before: Option<Decimal>,
    pub after: Option<Decimal>,
    pub change: Option<Decimal>,
}

/// One table of one revision.
#[derive(Clone, Copy)]
struct Side<'a> {
    columns: &'a [Heading],
    table: &'a Table,
}

impl<'a> Side<'a> {
    fn keys(self, has_role: fn(Role) -> bool) -> impl Iterator<Item = &'a str> {
        let present = self.columns.iter().filter(|heading| self.table.keys().contains(&heading.key));
        present.filter(move |heading| has_role(heading.role)).map(|heading| heading.key.as_str())
    }
}

fn union<'a>(sides: [Side<'a>; 2], has_role: fn(Role) -> bool) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    sides.into_iter().flat_map(|side| side.keys(has_role)).filter(|key| seen.insert(*key)).collect()
}

/// Walks both tables in step and passes over equal rows, which are nearly all. Where the order of the
/// rows is not that of their labels, it merely passes over fewer.
fn rows_that_may_differ<'a>(sides: [Side<'a>; 2], dimensions: &[&str]) -> [Vec<Row<'a>>; 2] {
    let [mut earlier, mut later] = sides.map(|side| side.table.iter().peekable());
    let labels =
        |row: Row<'a>| dimensions.iter().map(move |key| row.get(key)).map(|label| (label.is_none(), label));
    let is_comparable = sides[0].table.keys() == sides[1].table.keys();
    let (mut gone, mut come) = (Vec::new(), Vec::new());
    while is_comparable && let (Some(&old), Some(&new)) = (earlier.peek(), later.peek()) {
        if old.cells().eq(new.cells()) {
            _ = (earlier.next(), later.next());
        } else if labels(old).le(labels(new)) {
            gone.extend(earlier.next());
        } else {
            come.extend(later.next());
        }
    }
    gone.extend(earlier);
    come.extend(later);
    [gone, come]
}

fn moved_cells<'a>(sides: [Side<'a>; 2], total: bool) -> impl Iterator<Item = MovedCell> {
    let dimensions = union(sides, |role| matches!(role, Role::Dimension | Role::Currency));
    let metrics = union(sides, Role::is_number);
    let mut pairs: BTreeMap<Vec<Option<&str>>, [Option<Row>; 2]> = BTreeMap::new();
    for (place, rows) in rows_that_may_differ(sides, &dimensions).into_iter().enumerate() {
        for row in rows {
            pairs.entry(dimensions.iter().map(|key| row.get(key)).collect()).or_default()[place] = Some(row);
        }
    }
    pairs.into_iter().flat_map(move |(values, rows)| {
        let cell = |metric: &&str| {
            let [before, after] = rows.map(|row| row?.number(metric));
            let named = dimensions
                .iter()
                .zip(&values)
                .map(|(key, value)| ((*key).to_owned(), value.map(str::to_owned)));
            (before != after).then(|| MovedCell {
                row: named.collect(),
                total,
                metric: (*metric).to_owned(),
                before,
                after,
                change: after.unwrap_or(Decimal::ZERO).checked_sub(before.unwrap_or(Decimal::ZERO)).ok(),
            })
        };
        metrics.iter().filter_map(cell).collect::<Vec<_>>()
    })
}

fn cells_between(documents: [&Document; 2]) -> Vec<MovedCell> {
    let totals = documents.map(|document| Side { columns: &document.columns, table: &document.totals });
    let rows = documents.map(|document| Side { columns: &document.columns, table: &document.rows });
    moved_cells(totals, true).chain(moved_cells(rows, false)).take(CELLS_MAX + 1).collect()
}

/// Whether any of a definition's metrics takes the event.
fn counts(definition: &Definition, event: &Event) -> bool {
    let value_of = |field: &str| match &*event::field_name(field) {
        event::TYPE => Some(event.event_type.as_str()),
        event::ID => Some(event.id.as_str()),
        field => event.fields.get(field).map(String::as_str),
    };
    let mut measures = definition.metrics.iter().filter_map(|metric| metric.measure());
    definition.subject.filter().matches(value_of)
        && measures.any(|measure| measure.takes(&event.event_type) && measure.filter.matches(value_of))
}

impl Engine {
    /// Compares a revision with another, by default the one that it replaced.
    pub async fn diff(&self, tenant: &Tenant, edition: Edition<'_>, against: Option<u32>) -> Result<Diff> {
        let after = self.published(tenant, edition).await?;
        let id = &after.run.id;
        let against = against.or(after.outcome.replaces).ok_or_else(|| {
            let (revision, report, period) = (id.revision, &id.report, id.period);
            Kind::NotFound.because(format!(
                "revision {revision} of `{report}` for {period} is the first, so nothing has moved"
            ))
        })?;
        let before = self.published(tenant, Edition { revision: Some(against), ..edition }).await?;
        let (earlier, later) =
            tokio::try_join!(biased; self.remembered_document(&before), self.remembered_document(&after))?;
        let (events, has_more_events) = self.events_between(tenant, &before, &after).await?;
        let definitions = [earlier.definition_version, later.definition_version];
        let mut cells = self.host.compute(move || cells_between([&earlier, &later])).await;
        let truncated = has_more_events || cells.len() > CELLS_MAX;
        cells.truncate(CELLS_MAX);
        Ok(Diff {
            report: id.report.clone(),
            period: id.period,
            revision: id.revision,
            against: before.run.id.revision,
            definitions: (definitions[0] != definitions[1]).then_some(definitions),
            cells,
            events,
            truncated,
        })
    }

    /// The moved events that the report counts, and whether there may be more.
    async fn events_between(
        &self,
        tenant: &Tenant,
        before: &Published,
        after: &Published,
    ) -> Result<(Vec<Moved>, bool)> {
        let is_backwards = before.run.id.revision > after.run.id.revision;
        let (older, newer) = if is_backwards { (&after.run, &before.run) } else { (&before.run, &after.run) };
        let head = self.ledger(&tenant.id).await?;
        for run in [older, newer] {
            match self.require_inputs_of(tenant, &head, run).await {
                // The cells can still be compared.
                Err(error) if error.kind == Kind::Conflict => return Ok((Vec::new(), true)),
                checked => checked?,
            }
        }
        let earlier = self.ledger_at(&tenant.id, &older.inputs()?.pin).await?;
        let later = self.ledger_at(&tenant.id, &newer.inputs()?.pin).await?;
        let definition = self.definition_of(newer, tenant).await?;
        let (mut moved, mut count) = (Vec::new(), 0);
        for window in newer.inputs()?.windows.values() {
            let (first, all) = later.moved_since(&earlier, *window, EVENTS_MAX - moved.len()).await?;
            moved.extend(first);
            count += all;
        }
        let has_more = count > moved.len() as u64;
        moved.retain(|moved| moved.before.iter().chain(&moved.after).any(|event| counts(&definition, event)));
        if is_backwards {
            moved.iter_mut().for_each(|moved| std::mem::swap(&mut moved.before, &mut moved.after));
        }
        Ok((moved, has_more))
    }
}
