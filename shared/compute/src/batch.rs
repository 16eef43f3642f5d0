//! Events in memory, column by column.

mod builder;
mod column;

use std::collections::BTreeMap;

use arrow_array::UInt32Array;
use daybook_model::{Window, event};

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

    pub fn memory_bytes(&self) -> usize {
        self.columns.values().map(|column| column.as_array().get_array_memory_size()).sum()
    }
}
