//! Events in memory, column by column.

mod builder;
mod column;

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, UInt32Array};
use daybook_model::{Calendar, Window, event, instant};
use jiff::civil::Date;

pub use builder::ColumnBuilder;
pub use column::{Column, Scratch};

/// Events as named columns of one length. A column that is missing is empty in every row.
/// Columns are held and found under their [field names](event::field_name).
///
/// `time` is a [`Column::Number`] of microseconds since the epoch, and is never empty.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    rows: usize,
    columns: BTreeMap<String, Column>,
}

impl Batch {
    pub fn new(rows: usize) -> Self {
        Self { rows, columns: BTreeMap::new() }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds or replaces a column.
    pub fn set(&mut self, name: impl Into<String>, column: Column) {
        assert_eq!(column.len(), self.rows, "the columns of a batch have one length");
        self.columns.insert(event::field_name(&name.into()).into_owned(), column);
    }

    pub fn remove(&mut self, name: &str) -> Option<Column> {
        self.columns.remove(&*event::field_name(name))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.get(&*event::field_name(name))
    }

    /// Every column, in the order of their names.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Column)> {
        self.columns.iter().map(|(name, column)| (name.as_str(), column))
    }

    /// One value as it was written, or "" if the row has none.
    pub fn text(&self, name: &str, row: usize) -> String {
        self.column(name)
            .map_or_else(String::new, |column| column.text(row, &mut Scratch::default()).to_owned())
    }

    /// Applies `read` to each row's value of one field, as [`Column::map`] does.
    pub fn map<T: Clone>(&self, name: &str, mut read: impl FnMut(&str) -> T) -> Vec<T> {
        match self.column(name) {
            Some(column) => column.map(read),
            None => vec![read(""); self.rows],
        }
    }

    /// The different values that the rows have in one field, "" included.
    pub fn values(&self, name: &str) -> BTreeSet<String> {
        let mut entries = Vec::new();
        let places = self.map(name, |text| {
            entries.push(Some(text.to_owned()));
            entries.len() - 1
        });
        places.into_iter().filter_map(|place| entries[place].take()).collect()
    }

    /// Each row's time, or nothing if the batch was read without that column.
    pub fn times(&self) -> &[i64] {
        match self.column(event::TIME) {
            Some(Column::Number { units, .. }) => units.values(),
            _ => &[],
        }
    }

    /// The smallest window that holds every row.
    pub fn span(&self) -> Option<Window> {
        let times = self.times();
        Some(Window::spanning(*times.iter().min()?, *times.iter().max()?))
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: impl IntoIterator<Item = u32>) -> Self {
        let rows = UInt32Array::from_iter_values(rows);
        let columns = self.columns.iter().map(|(name, column)| (name.clone(), column.take(&rows)));
        Self { rows: rows.len(), columns: columns.collect() }
    }

    /// The rows of all the batches, in order, with each column in its most compact form.
    pub fn concat(batches: &[Self]) -> Self {
        let mut all = Self::new(batches.iter().map(Self::rows).sum());
        let names: BTreeSet<&String> = batches.iter().flat_map(|batch| batch.columns.keys()).collect();
        let mut scratch = Scratch::default();
        for name in names {
            if name == event::TIME {
                all.set(name, Column::integers(batches.iter().flat_map(Self::times).copied().collect()));
                continue;
            }
            let mut builder = ColumnBuilder::with_capacity(all.rows);
            for batch in batches {
                let column = batch.column(name);
                (0..batch.rows)
                    .for_each(|row| builder.push(column.map_or("", |column| column.text(row, &mut scratch))));
            }
            all.set(name, builder.finish());
        }
        all
    }

    /// The rows of each business day.
    pub fn by_day(self, calendar: &Calendar) -> Vec<(Date, Self)> {
        let mut days = BTreeMap::<i64, (i64, Date, Vec<u32>)>::new();
        let mut times = (0..).zip(self.times()).peekable();
        while let Some(&(_, &time)) = times.peek() {
            let known = days.range(..=time).next_back().filter(|(_, (end, ..))| time < *end);
            let start = known.map(|(start, _)| *start).unwrap_or_else(|| {
                let date = calendar.day_of(instant(time));
                let window = calendar.day_window(date).microseconds();
                days.insert(window.start.min(time), (window.end.max(time + 1), date, Vec::new()));
                window.start.min(time)
            });
            let (end, _, rows) = days.get_mut(&start).expect("the day was just found");
            while let Some((row, _)) = times.next_if(|(_, time)| (start..*end).contains(time)) {
                rows.push(row);
            }
        }
        match days.first_key_value() {
            Some((_, (_, date, _))) if days.len() == 1 => vec![(*date, self)],
            _ => days.into_values().map(|(_, date, rows)| (date, self.take(rows))).collect(),
        }
    }

    /// About how much memory the rows take. Dictionaries, which batches share, are left out.
    pub fn memory_bytes(&self) -> usize {
        let column_bytes = |column: &Column| match column {
            Column::Coded(coded) => coded.keys().get_array_memory_size(),
            _ => column.as_array().get_array_memory_size(),
        };
        self.columns
            .iter()
            .map(|(name, column)| name.len() + size_of::<Column>() + column_bytes(column))
            .sum()
    }
}
