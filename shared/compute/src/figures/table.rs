use std::{borrow::Cow, fmt};

use daybook_model::Decimal;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
    ser::SerializeMap,
};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, RefOr, Schema, schema::AdditionalProperties};

use super::cells::Cells;

/// Rows of text under the same keys, held compactly. As JSON it is a list of objects.
#[derive(Debug, Clone, Default)]
pub struct Table {
    keys: Vec<String>,
    /// The column that JSON shows as integers rather than strings.
    integers: Option<usize>,
    /// Row after row. An empty text is null.
    cells: Cells,
}

#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    first_cell: usize,
}

impl Table {
    pub fn new(keys: Vec<String>) -> Self {
        Self { keys, ..Self::default() }
    }

    pub(super) fn with_integers(self, key: &str) -> Self {
        Self { integers: self.keys.iter().position(|known| known == key), ..self }
    }

    /// A table without rows that was read from JSON has none.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    pub fn len(&self) -> usize {
        self.cells.len().checked_div(self.keys.len()).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn memory_bytes(&self) -> usize {
        self.cells.memory_bytes()
    }

    /// At least its length as JSON, if no text needs an escape.
    pub(crate) fn json_bytes(&self) -> usize {
        let marks: usize = self.keys.iter().map(|key| key.len() + r#""":null,"#.len()).sum();
        self.cells.text_bytes() + self.len() * (marks + "{}".len())
    }

    pub fn row(&self, place: usize) -> Row<'_> {
        assert!(place < self.len(), "the table has that row");
        Row { table: self, first_cell: place * self.keys.len() }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|place| self.row(place))
    }

    /// The given rows, in the given order.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self { keys: self.keys.clone(), integers: self.integers, cells: Cells::default() };
        rows.into_iter().for_each(|place| selected.push(self.row(place).cells()));
        selected
    }

    /// Adds a row, which has a cell for each key.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Option<&'a str>>) {
        let before = self.cells.len();
        cells.into_iter().for_each(|cell| self.push_cell(cell.unwrap_or("")));
        assert_eq!(self.cells.len() - before, self.keys.len(), "a row has a cell for each key");
    }

    pub(crate) fn push_cell(&mut self, text: &str) {
        self.cells.push(text);
    }

    pub(crate) fn push_number(&mut self, number: Option<Decimal>) {
        match number {
            Some(number) => self.cells.push_written(number),
            None => self.cells.push(""),
        }
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.cells == other.cells && (self.is_empty() || self.keys == other.keys)
    }
}

impl<'a> Row<'a> {
    /// The cell under a key, unless it is null or there is no such key.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.cell(self.table.keys.iter().position(|known| known == key)?)
    }

    pub fn number(self, key: &str) -> Option<Decimal> {
        Decimal::parse(self.get(key)?).ok()
    }

    /// Every cell, in the order of the keys.
    pub fn cells(self) -> impl Iterator<Item = Option<&'a str>> {
        (0..self.table.keys.len()).map(move |column| self.cell(column))
    }

    fn cell(self, column: usize) -> Option<&'a str> {
        Some(self.table.cells.get(self.first_cell + column)).filter(|text| !text.is_empty())
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(Some(self.table.keys.len()))?;
        for (column, (key, cell)) in self.table.keys.iter().zip(self.cells()).enumerate() {
            match self.table.integers == Some(column) {
                true => object.serialize_entry(key, &cell.and_then(|cell| cell.parse::<u64>().ok()))?,
                false => object.serialize_entry(key, &cell)?,
            }
        }
        object.end()
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = Self::default();
        deserializer.deserialize_seq(Reader(&mut table))?;
        Ok(table)
    }
}

/// Reads a list of rows, or one row, straight into a table. The first row sets the keys.
struct Reader<'a>(&'a mut Table);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while rows.next_element_seed(Reader(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut row: A) -> Result<(), A::Error> {
        let (table, mut column) = (self.0, 0);
        let (is_first, uneven) = (table.keys.is_empty(), || A::Error::custom("rows differ in their keys"));
        while let Some(Key(key)) = row.next_key()? {
            if is_first {
                table.keys.push(key.into_owned());
            } else if table.keys.get(column).is_none_or(|known| *known != key) {
                return Err(uneven());
            }
            row.next_value_seed(CellReader { table, column })?;
            column += 1;
        }
        if column == table.keys.len() { Ok(()) } else { Err(uneven()) }
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct CellReader<'a> {
    table: &'a mut Table,
    column: usize,
}

impl<'de> DeserializeSeed<'de> for CellReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for CellReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text, a rank or null")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.table.cells.push(text);
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<(), E> {
        self.table.integers = Some(self.column);
        self.table.cells.push_written(integer);
        Ok(())
    }
}

impl utoipa::PartialSchema for Table {
    fn schema() -> RefOr<Schema> {
        let row = ObjectBuilder::new()
            .description(Some("A cell under each column's key. Figures are decimal strings, or null."))
            .additional_properties(Some(AdditionalProperties::FreeForm(true)));
        ArrayBuilder::new().items(row).into()
    }
}

impl utoipa::ToSchema for Table {}
