//! Some rows as the database wrote them, and the events that they are for each tenant.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::batch::{Batch, Column, ColumnBuilder, Scratch};
use daybook_model::{Calendar, Catalogue, Subject, Window, Zone, event, quoted, unknown};
use jiff::{Timestamp, civil::DateTime};
use serde::{Deserialize, Serialize};

use super::{Extract, Failure};
use crate::{
    interpret,
    plan::{Plan, Recipient, Request},
    problems::{Place, Problem},
    rows::{Field, Rows, field_names},
};

const PAGE_ROWS_MAX: usize = 100_000;
const PAGE_BYTES_MAX: usize = 16 << 20;
const YEARS: std::ops::RangeInclusive<i16> = 1..=9998;

/// An extract, with the places of its columns among those that the rows have.
struct Layout {
    /// With its time and type columns named.
    extract: Extract,
    headings: Vec<String>,
    names: Vec<String>,
    ids: Vec<usize>,
    time: usize,
    change: usize,
    tenant: Option<usize>,
    /// The ids, the tenant and the type.
    identity: Vec<usize>,
}

impl Layout {
    fn new(extract: &Extract, headings: Vec<String>) -> Result<Self, Failure> {
        let mut names = field_names(&headings).map_err(|problem| Failure(problem.to_string()))?;
        let place = |column: &str| names.iter().position(|name| *name == event::field_name(column));
        let find = |option: &str, column: &str| {
            place(column)
                .ok_or_else(|| Failure(format!("{option}: {}", unknown("column", column, &headings))))
        };
        let usual = |column: &'static str| place(column).map(|_| column);
        let mut ids = Vec::new();
        for column in extract
            .id_column
            .iter()
            .map(String::as_str)
            .chain(extract.id_column.is_empty().then_some(event::ID))
        {
            ids.push(find("--id-column", column)?);
        }
        let time = extract.time_column.as_deref().or(usual(event::TIME)).unwrap_or("created_at");
        let time = find("--time-column", time)?;
        let change = find("--change-column", extract.change_column.as_deref().unwrap_or("updated_at"))?;
        let tenant =
            extract.tenant_column.as_ref().map(|column| find("--tenant-column", column)).transpose()?;
        let types =
            extract.type_column.as_deref().or(usual(event::TYPE).filter(|_| extract.event_type.is_none()));
        let types = types.map(|column| find("--type-column", column)).transpose()?;
        extract.currency_column.iter().try_for_each(|column| find("--currency-column", column).map(drop))?;

        // The later snapshot is the newer, whatever versions its rows claim.
        if let Some(version) = place(event::VERSION) {
            names[version] = format!("original_{}", event::VERSION);
        }
        let extract = Extract {
            id_column: ids.iter().map(|id| names[*id].clone()).collect(),
            time_column: Some(names[time].clone()),
            type_column: types.map(|types| names[types].clone()),
            ..extract.clone()
        };
        let identity = ids.iter().copied().chain(tenant).chain(types).collect();
        Ok(Self { extract, headings, names, ids, time, change, tenant, identity })
    }
}

/// Gathers rows, which come in the order of [`Self::identity_columns`], into pages.
pub struct PageBuilder {
    layout: Arc<Layout>,
    time_zone: Option<Zone>,
    columns: Vec<ColumnBuilder>,
    bytes: usize,
    previous_identity: Vec<String>,
    doubles: BTreeSet<u32>,
}

impl PageBuilder {
    /// Times are read as ISO 8601 in UTC, until [`Self::read_times_in`] says otherwise.
    pub fn new(extract: &Extract, headings: Vec<String>) -> Result<Self, Failure> {
        let mut builder = Self {
            layout: Arc::new(Layout::new(extract, headings)?),
            time_zone: Some(Zone::utc()),
            columns: Vec::new(),
            bytes: 0,
            previous_identity: Vec::new(),
            doubles: BTreeSet::new(),
        };
        builder.restart();
        Ok(builder)
    }

    /// Without a zone they are dates, each of which stands for the start of that business day.
    pub fn read_times_in(&mut self, zone: Option<Zone>) {
        self.time_zone = zone;
    }

    pub fn id_columns(&self) -> &[usize] {
        &self.layout.ids
    }

    pub fn identity_columns(&self) -> &[usize] {
        &self.layout.identity
    }

    pub fn time_column(&self) -> usize {
        self.layout.time
    }

    pub fn change_column(&self) -> usize {
        self.layout.change
    }

    pub fn tenant_column(&self) -> Option<usize> {
        self.layout.tenant
    }

    /// Forgets every row, for the next selection.
    pub fn restart(&mut self) {
        self.take_columns();
        self.previous_identity = vec![String::new(); self.layout.identity.len()];
        self.doubles.clear();
    }

    fn take_columns(&mut self) -> Vec<Column> {
        let builder = |place| match place == self.layout.time || self.layout.ids.contains(&place) {
            true => ColumnBuilder::for_unique_values(0),
            false => ColumnBuilder::with_capacity(0),
        };
        let fresh = (0..self.layout.names.len()).map(builder).collect();
        self.bytes = 0;
        std::mem::replace(&mut self.columns, fresh).into_iter().map(ColumnBuilder::finish).collect()
    }

    fn rows(&self) -> usize {
        self.columns[self.layout.time].len()
    }

    /// Adds a row, given its value in each column. A null is "".
    pub fn push<'a>(&mut self, value: impl Fn(usize) -> &'a str) {
        let mut is_double = self.layout.ids.iter().all(|id| !value(*id).is_empty());
        for (previous, place) in self.previous_identity.iter_mut().zip(&self.layout.identity) {
            is_double &= previous == value(*place);
            value(*place).clone_into(previous);
        }
        if is_double {
            self.doubles.insert(self.rows() as u32);
        }
        for (place, column) in self.columns.iter_mut().enumerate() {
            column.push(value(place));
            self.bytes += value(place).len() + 1;
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows() >= PAGE_ROWS_MAX || self.bytes >= PAGE_BYTES_MAX
    }

    /// The rows since the last page, if there are any.
    pub fn page(&mut self) -> Option<Page> {
        let rows = Some(self.rows()).filter(|rows| *rows > 0)?;
        let last_id = &self.previous_identity[..self.layout.ids.len()];
        let last_id = last_id.iter().all(|part| !part.is_empty()).then(|| last_id.to_vec());
        let mut batch = Batch::new(rows);
        self.take_columns()
            .into_iter()
            .zip(&self.layout.names)
            .for_each(|(column, name)| batch.set(name, column));
        let doubles = std::mem::take(&mut self.doubles);
        let is_double = (0..rows as u32).map(|row| doubles.contains(&row)).collect();
        let part = Part { layout: self.layout.clone(), time_zone: self.time_zone.clone(), batch, is_double };
        Some(Page { part, last_id })
    }
}

pub struct Page {
    part: Part,
    /// Where a later reading can take up, unless the last row has no id.
    pub last_id: Option<Vec<String>>,
}

impl Page {
    /// The rows of each value of the tenant column. Without one, all are under `None`.
    pub fn by_tenant(self) -> Vec<(Option<String>, Part)> {
        let all = self.part;
        let Some(tenants) = all.layout.tenant.and_then(|place| all.batch.column(&all.layout.names[place]))
        else {
            return vec![(None, all)];
        };
        let (mut rows_of, mut scratch) = (BTreeMap::<String, Vec<u32>>::new(), Scratch::default());
        for row in 0..tenants.len() {
            let tenant = tenants.text(row, &mut scratch);
            match rows_of.get_mut(tenant) {
                Some(rows) => rows.push(row as u32),
                None => _ = rows_of.insert(tenant.to_owned(), vec![row as u32]),
            }
        }
        rows_of.into_iter().map(|(tenant, rows)| (Some(tenant), all.take(&rows))).collect()
    }
}

/// One tenant's rows of a page.
pub struct Part {
    layout: Arc<Layout>,
    time_zone: Option<Zone>,
    batch: Batch,
    /// Whether the row before had the same identity.
    is_double: Vec<bool>,
}

pub struct Delivery {
    pub events: Batch,
    /// Rows that belong to no period, such as unpaid orders without a time of payment.
    pub timeless: u64,
    pub faults: Option<Faults>,
    /// Where the rows and the definitions do not meet.
    pub warnings: BTreeSet<String>,
}

/// Rows that cannot be events as they stand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    /// Figures here may be wrong.
    pub span: Window,
    /// What is wrong with the first.
    pub problem: String,
}

impl Part {
    pub fn rows(&self) -> usize {
        self.batch.rows()
    }

    fn take(&self, rows: &[u32]) -> Self {
        Self {
            layout: self.layout.clone(),
            time_zone: self.time_zone.clone(),
            batch: self.batch.take(rows.iter().copied()),
            is_double: rows.iter().map(|row| self.is_double[*row as usize]).collect(),
        }
    }

    /// The events in the window. A faulty row is left out, and does not take the others with it.
    pub fn deliver(self, feed: &str, recipient: Recipient, window: Window) -> Result<Delivery, Failure> {
        let times = self.times(&recipient.calendar);
        let timeless = times.iter().filter(|time| time.is_none()).count() as u64;
        let window = window.microseconds();
        let (rows, times): (Vec<u32>, Vec<i64>) = (0..)
            .zip(times)
            .filter_map(|(row, time)| Some((row, time.filter(|time| window.contains(time))?)))
            .unzip();
        let part = if rows.len() == self.rows() { self } else { self.take(&rows) };

        let catalogue = recipient.catalogue.clone();
        let mapping = part.layout.extract.mapping(feed);
        let request = Request { mapping, recipients: vec![(String::new(), recipient)], now: Timestamp::MAX };
        let plan = Plan::new(Arc::new(request)).map_err(|problem| Failure(problem.to_string()))?;
        let (mut events, mut faulty, problem) = interpret::typed_events(&part.as_rows(), &plan);
        events.set(event::TIME, Column::integers(times));

        let describe = |row: usize, problem: &dyn std::fmt::Display| match events.text(event::ID, row) {
            id if id.is_empty() => format!("a row: {problem}"),
            id => format!("row {}: {problem}", quoted(&id)),
        };
        let faults = match part.is_double.iter().position(|is_double| *is_double) {
            // The other row may have any time.
            Some(row) => Some(Faults {
                span: Window::ALL_TIME,
                problem: describe(row, &"another row has the same id; name unique columns with --id-column"),
            }),
            None => events.take(faulty.iter().copied()).span().zip(problem).map(|(span, problem)| Faults {
                span,
                problem: describe(
                    faulty.first().map_or(0, |row| *row as usize),
                    &Problem { place: None, ..problem },
                ),
            }),
        };
        faulty.extend((0..).zip(&part.is_double).filter(|(_, is_double)| **is_double).map(|(row, _)| row));
        let warnings = warnings(feed, &events, &catalogue);
        if !faulty.is_empty() {
            events = events.take((0..events.rows() as u32).filter(|row| !faulty.contains(row)));
        }
        Ok(Delivery { events, timeless, faults, warnings })
    }

    /// A local time that occurs twice takes the first, and one that does not exist moves forward.
    fn times(&self, calendar: &Calendar) -> Vec<Option<i64>> {
        self.batch.map(&self.layout.names[self.layout.time], |text| {
            let local = text.parse::<DateTime>().ok().filter(|local| YEARS.contains(&local.year()))?;
            let instant = match &self.time_zone {
                Some(zone) => zone.rules().to_timestamp(local).ok()?,
                None => calendar.day_start(local.date()),
            };
            Some(instant.as_microsecond())
        })
    }

    fn as_rows(&self) -> Rows {
        let field = |(name, heading): (&String, &String)| {
            Some(Field { heading: heading.clone(), ..Field::new(name, self.batch.column(name)?.clone()) })
        };
        let fields = self.layout.names.iter().zip(&self.layout.headings).filter_map(field).collect();
        Rows { place: Place::Row, lines: (0..self.rows() as i64).collect(), fields, sheet: None }
    }
}

/// So that a misspelling cannot become a silent zero.
fn warnings(feed: &str, events: &Batch, catalogue: &Catalogue) -> BTreeSet<String> {
    let types = events.values(event::TYPE);
    let Some(some_type) = types.first() else { return BTreeSet::new() };
    let waits = |subject: &&Subject| subject.schedule().feeds.iter().any(|name| name == feed);
    let waiting: Vec<&Subject> = catalogue.subjects.iter().filter(waits).collect();
    let taking = catalogue.measures().filter(|(_, measure)| types.iter().any(|name| measure.takes(name)));
    let taking: Vec<_> = taking.collect();

    let mut read = Vec::new();
    for (metric, measure) in &taking {
        read.extend(measure.fields().into_iter().map(|field| (metric.name.as_str(), field)));
    }
    for subject in &waiting {
        let dimensions = match subject {
            Subject::Report(report) => report.by.as_slice(),
            Subject::Ranking(ranking) => std::slice::from_ref(&ranking.target),
        };
        read.extend(
            dimensions.iter().chain(subject.filter().0.keys()).map(|field| (subject.name(), field.as_str())),
        );
    }
    read.retain(|(_, field)| {
        events.column(field).is_none() && ![event::TIME_HOUR, event::TIME_DAY].contains(field)
    });
    let columns = || events.columns().map(|(name, _)| name);
    let mut warnings: BTreeSet<String> = read
        .iter()
        .map(|(reader, field)| format!("{}: {}", quoted(reader), unknown("column", field, columns())))
        .collect();
    if taking.is_empty() {
        warnings.insert(format!(
            "no metric takes the type {}; choose the rows' type with --type",
            quoted(some_type)
        ));
    }
    if waiting.is_empty() {
        warnings.insert(format!("no report waits for this feed; give it `feeds = [\"{feed}\"]`"));
    }
    warnings
}
