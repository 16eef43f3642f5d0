use std::sync::Arc;

use arrow_array::{
    Array, ArrowPrimitiveType, Int32Array, Int64Array, PrimitiveArray, StringArray, builder::StringBuilder,
};
use arrow_buffer::NullBuffer;

use super::shared::Lineage;

/// One field of a batch. Every value is text as it was written, and a null is an empty value.
/// The variants are lossless ways to hold that text: choosing one never changes a result.
#[derive(Debug, Clone)]
pub enum Column {
    /// Few different values, each held once in a dictionary of strings.
    Coded(Coded),
    Text(StringArray),
    /// Plain numbers of at most 18 digits, all written with `scale` decimals.
    Number {
        units: Int64Array,
        scale: u8,
    },
}

/// Each row's place in a dictionary. Arrow's own type would check every code of every batch.
#[derive(Debug, Clone)]
pub struct Coded {
    codes: Int32Array,
    entries: Arc<StringArray>,
    lineage: Option<Lineage>,
}

impl Coded {
    /// The code of each row that has a value is a place among the entries.
    pub fn new(codes: Int32Array, entries: Arc<StringArray>) -> Self {
        Self { codes, entries, lineage: None }
    }

    pub(super) fn of_lineage(self, lineage: Lineage) -> Self {
        Self { lineage: Some(lineage), ..self }
    }

    pub(super) fn lineage(&self) -> Option<&Lineage> {
        self.lineage.as_ref()
    }

    pub fn codes(&self) -> &Int32Array {
        &self.codes
    }

    /// Some may be in no row. The batches of a segment share them.
    pub fn entries(&self) -> &Arc<StringArray> {
        &self.entries
    }
}

/// Room to write out one [`Column::Number`] value.
#[derive(Default)]
pub struct Scratch([u8; 24]);

impl Column {
    /// The same value, which is not empty, in every row.
    pub fn constant(value: &str, rows: usize) -> Self {
        let dictionary = Arc::new(StringArray::from(vec![value]));
        Self::Coded(Coded::new(Int32Array::from(vec![0; rows]), dictionary))
    }

    pub fn integers(values: Vec<i64>) -> Self {
        Self::Number { units: values.into(), scale: 0 }
    }

    pub fn len(&self) -> usize {
        self.as_array().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value as it was written, or "" if the row has none.
    #[inline]
    pub fn text<'a>(&'a self, row: usize, scratch: &'a mut Scratch) -> &'a str {
        match self {
            Self::Text(texts) if texts.is_valid(row) => texts.value(row),
            Self::Coded(coded) if coded.codes().is_valid(row) => {
                coded.entries().value(coded.codes().value(row) as usize)
            }
            Self::Number { units, scale } if units.is_valid(row) => scratch.write(units.value(row), *scale),
            _ => "",
        }
    }

    /// Applies `read` to each row's text, "" included. A dictionary's entries are read only once.
    pub fn map<T: Clone>(&self, mut read: impl FnMut(&str) -> T) -> Vec<T> {
        match self {
            Self::Coded(coded) if coded.entries.len() <= coded.codes.len() => {
                let entries: Vec<T> = self.dictionary().into_iter().flatten().map(&mut read).collect();
                Self::look_up(coded, &entries, read(""))
            }
            _ => {
                let mut scratch = Scratch::default();
                (0..self.len()).map(|row| read(self.text(row, &mut scratch))).collect()
            }
        }
    }

    /// The entries of a [`Self::Coded`] column's dictionary. Some may be in no row.
    pub(crate) fn dictionary(&self) -> Option<impl ExactSizeIterator<Item = &str>> {
        let Self::Coded(coded) = self else { return None };
        Some(coded.entries().iter().map(Option::unwrap_or_default))
    }

    /// For each row, what `entries` holds for its entry in the dictionary.
    pub(crate) fn look_up<T: Clone>(coded: &Coded, entries: &[T], empty: T) -> Vec<T> {
        let entry = |code: &i32| entries.get(*code as usize).unwrap_or(&empty).clone();
        let mut values: Vec<T> = coded.codes().values().iter().map(entry).collect();
        if let Some(present) = coded.codes().nulls() {
            (!present.inner()).set_indices().for_each(|row| values[row] = empty.clone());
        }
        values
    }

    /// Whether some row has no value.
    pub(crate) fn has_gaps(&self) -> bool {
        self.as_array().null_count() > 0
    }

    /// One element for each row, which is null where the row has no value.
    pub fn as_array(&self) -> &dyn Array {
        match self {
            Self::Coded(coded) => &coded.codes,
            Self::Text(texts) => texts,
            Self::Number { units, .. } => units,
        }
    }

    /// Arrow's own `take` would bring in its code for every type of array.
    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Coded(coded) => Self::Coded(Coded::new(take(&coded.codes, rows), coded.entries.clone())),
            Self::Number { units, scale } => Self::Number { units: take(units, rows), scale: *scale },
            Self::Text(texts) => {
                let bytes = rows.iter().map(|&row| texts.value_length(row as usize) as usize).sum();
                let mut taken = StringBuilder::with_capacity(rows.len(), bytes);
                let text = |row: usize| texts.is_valid(row).then(|| texts.value(row));
                rows.iter().for_each(|&row| taken.append_option(text(row as usize)));
                Self::Text(taken.finish())
            }
        }
    }
}

fn take<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, rows: &[u32]) -> PrimitiveArray<T> {
    let values = &array.values()[..];
    let nulls = array.nulls().map(|nulls| rows.iter().map(|&row| nulls.is_valid(row as usize)).collect());
    let nulls = nulls.filter(|nulls: &NullBuffer| nulls.null_count() > 0);
    PrimitiveArray::new(rows.iter().map(|&row| values[row as usize]).collect(), nulls)
}

impl Scratch {
    /// The text that `units` and `scale` stand for.
    pub fn write(&mut self, units: i64, scale: u8) -> &str {
        let mut start = self.0.len();
        let mut put = |byte| {
            start -= 1;
            self.0[start] = byte;
        };
        let (mut rest, mut digits) = (units.unsigned_abs(), 0);
        while rest > 0 || digits <= scale {
            if digits == scale && scale > 0 {
                put(b'.');
            }
            put(b'0' + (rest % 10) as u8);
            rest /= 10;
            digits += 1;
        }
        if units < 0 {
            put(b'-');
        }
        str::from_utf8(&self.0[start..]).expect("digits are ASCII")
    }
}
