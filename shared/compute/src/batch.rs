//! Events in memory, column by column.

mod builder;
mod column;
mod excerpt;
mod shared;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use arrow_array::Array;
use daybook_model::{Calendar, Window, event, instant};
use jiff::civil::Date;

pub use builder::ColumnBuilder;
pub use column::{Coded, Column, Scratch};
pub use excerpt::Excerpt;
pub use shared::Dictionaries;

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
        self.column(name).map_or_default(|column| column.text(row, &mut Scratch::default()).to_owned())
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
        let rows = Vec::from_iter(rows);
        let columns = self.columns.iter().map(|(name, column)| (name.clone(), column.take(&rows)));
        Self { rows: rows.len(), columns: columns.collect() }
    }

    /// The rows of each business day.
    pub fn by_day(self, calendar: &Calendar) -> Vec<(Date, Self)> {
        match self.rows_by_day(0..self.rows as u32, calendar) {
            days if days.len() == 1 => vec![(days[0].0, self)],
            days => days.into_iter().map(|(date, rows)| (date, self.take(rows))).collect(),
        }
    }

    /// Which of these rows each business day has.
    pub fn rows_by_day(
        &self,
        rows: impl IntoIterator<Item = u32>,
        calendar: &Calendar,
    ) -> Vec<(Date, Vec<u32>)> {
        let (times, mut days) = (self.times(), Vec::<(Range<i64>, Date, Vec<u32>)>::new());
        let mut rows = rows.into_iter().peekable();
        while let Some(row) = rows.next() {
            let time = times[row as usize];
            let place = days.partition_point(|(window, ..)| window.end <= time);
            if days.get(place).is_none_or(|(window, ..)| time < window.start) {
                let date = calendar.day_of(instant(time));
                let window = calendar.day_window(date).microseconds();
                days.insert(place, (window.start.min(time)..window.end.max(time + 1), date, Vec::new()));
            }
            let (window, _, of_day) = &mut days[place];
            of_day.push(row);
            of_day.extend(std::iter::from_fn(|| rows.next_if(|row| window.contains(&times[*row as usize]))));
        }
        days.into_iter().map(|(_, date, rows)| (date, rows)).collect()
    }

    /// About how much memory the rows take. Of a dictionary, which batches share, it counts no more
    /// entries than there are rows.
    pub fn memory_bytes(&self) -> usize {
        let column_bytes = |column: &Column| match column {
            Column::Coded(coded) => {
                let entries = coded.entries();
                let share = entries.value_data().len() * self.rows / entries.len().max(self.rows).max(1);
                coded.codes().get_array_memory_size() + share
            }
            _ => column.as_array().get_array_memory_size(),
        };
        self.columns
            .iter()
            .map(|(name, column)| name.len() + size_of::<Column>() + column_bytes(column))
            .sum()
    }
}
