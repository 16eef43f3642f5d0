//! One field of a segment as Parquet pages.

use std::{borrow::Cow, hash::BuildHasher, ops::Range};

use arrow_array::{Array, StringArray, builder::StringBuilder};
use arrow_buffer::NullBuffer;
use hashbrown::HashTable;
use parquet::{basic::Encoding, column::page::Page, errors::ParquetError};

use super::{
    BATCH_ROWS,
    encodings::{write_codes, write_integers},
};
use crate::batch::{Batch, Column, Scratch};

/// How one field is stored in this segment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Time,
    Number { scale: u8 },
    Coded,
    Text,
}

impl Layout {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Time | Self::Number { .. } => Encoding::DELTA_BINARY_PACKED,
            Self::Coded => Encoding::RLE_DICTIONARY,
            Self::Text => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        }
    }
}

/// The values of one batch, which need not be read for a row that has none.
enum Values<'a> {
    Absent,
    Integers(&'a [i64]),
    /// Each row's entry in the batch's own dictionary, and each entry's code in the segment's.
    Codes(Cow<'a, [i32]>, Vec<u32>),
    Texts(StringArray),
}

pub(super) struct Field<'a> {
    pub name: &'a str,
    pub layout: Layout,
    pub has_gaps: bool,
}

impl Field<'_> {
    /// Gives each page to `write`, starting with the dictionary if there is one.
    pub fn write(
        &self,
        batches: &[Batch],
        mut write: impl FnMut(Page) -> Result<(), ParquetError>,
    ) -> Result<(), ParquetError> {
        let mut dictionary = Dictionary::default();
        let columns = batches.iter().map(|batch| with_values(batch, self.name));
        let values: Vec<Values> =
            columns.clone().map(|column| self.values(column, &mut dictionary)).collect();
        let code_width = dictionary.codes.len().saturating_sub(1).bit_width().max(1);
        if self.layout == Layout::Coded {
            write(dictionary.into_page())?;
        }
        for ((batch, column), values) in batches.iter().zip(columns).zip(values) {
            let all_missing = || Some(NullBuffer::new_null(batch.rows()));
            let nulls = column.map_or_else(all_missing, |column| column.as_array().nulls().cloned());
            for start in (0..batch.rows()).step_by(BATCH_ROWS) {
                let count = BATCH_ROWS.min(batch.rows() - start);
                let gaps = nulls
                    .as_ref()
                    .map(|nulls| nulls.slice(start, count))
                    .filter(|nulls| nulls.null_count() > 0);
                write(self.page(&values, &Rows { start, count, gaps }, code_width))?;
            }
        }
        Ok(())
    }

    fn values<'a>(&self, column: Option<&'a Column>, dictionary: &mut Dictionary) -> Values<'a> {
        match (column, self.layout) {
            (None, _) => Values::Absent,
            (Some(Column::Number { units, .. }), Layout::Time | Layout::Number { .. }) => {
                Values::Integers(units.values())
            }
            (Some(Column::Coded(coded)), Layout::Coded) => {
                // Entries that no row uses are left out: they may be another tenant's.
                let (entries, keys) = (coded.entries(), coded.codes());
                let mut is_used = vec![false; entries.len()];
                match keys.nulls() {
                    None => keys.values().iter().for_each(|&entry| is_used[entry as usize] = true),
                    Some(_) => keys.iter().flatten().for_each(|entry| is_used[entry as usize] = true),
                }
                Values::Codes(Cow::Borrowed(keys.values()), dictionary.add(entries, |entry| is_used[entry]))
            }
            (Some(column), Layout::Coded) => {
                let texts = as_texts(column);
                Values::Codes(
                    (0..texts.len() as i32).collect(),
                    dictionary.add(&texts, |row| texts.is_valid(row)),
                )
            }
            (Some(column), _) => Values::Texts(as_texts(column)),
        }
    }

    fn page(&self, values: &Values, rows: &Rows, code_width: u32) -> Page {
        let mut page = Vec::with_capacity(4 * rows.count);
        if self.has_gaps {
            rows.write_presence(&mut page);
        }
        if self.layout == Layout::Coded {
            page.push(code_width as u8);
        }
        match values {
            Values::Absent if self.layout == Layout::Coded => {}
            Values::Absent => write_integers(&mut page, &[]),
            Values::Integers(integers) => write_integers(&mut page, &rows.present(integers)),
            Values::Codes(entries, codes) => {
                let codes: Vec<u32> =
                    rows.present(entries).iter().map(|&entry| codes[entry as usize]).collect();
                write_codes(&mut page, &codes, code_width);
            }
            Values::Texts(texts) => write_texts(&mut page, texts, rows),
        }
        Page::DataPage {
            buf: page.into(),
            num_values: rows.count as u32,
            encoding: self.layout.encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }
    }
}

/// A batch's column, unless it has no value at all.
pub(super) fn with_values<'a>(batch: &'a Batch, name: &str) -> Option<&'a Column> {
    batch.column(name).filter(|column| column.as_array().null_count() < column.len())
}

/// The rows of one page.
struct Rows {
    start: usize,
    count: usize,
    /// Which of them have a value, unless all do.
    gaps: Option<NullBuffer>,
}

impl Rows {
    fn present<'a, T: Copy>(&self, values: &'a [T]) -> Cow<'a, [T]> {
        let values = &values[self.start..][..self.count];
        self.gaps.as_ref().map_or(values.into(), |gaps| gaps.valid_indices().map(|row| values[row]).collect())
    }

    /// Parquet's definition levels, after their length.
    fn write_presence(&self, page: &mut Vec<u8>) {
        let levels = self
            .gaps
            .as_ref()
            .map_or_else(|| vec![1; self.count], |gaps| gaps.iter().map(u32::from).collect());
        let mut encoded = Vec::new();
        write_codes(&mut encoded, &levels, 1);
        page.extend((encoded.len() as u32).to_le_bytes());
        page.extend(encoded);
    }
}

fn write_texts(page: &mut Vec<u8>, texts: &StringArray, rows: &Rows) {
    let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
    let (starts, ends) = (rows.present(offsets), rows.present(&offsets[1..]));
    let lengths: Vec<i64> = starts.iter().zip(&*ends).map(|(start, end)| (end - start).into()).collect();
    write_integers(page, &lengths);
    let all = &bytes[offsets[rows.start] as usize..offsets[rows.start + rows.count] as usize];
    if lengths.iter().sum::<i64>() == all.len() as i64 {
        return page.extend_from_slice(all);
    }
    starts.iter().zip(&*ends).for_each(|(&start, &end)| page.extend(&bytes[start as usize..end as usize]));
}

fn as_texts(column: &Column) -> StringArray {
    if let Column::Text(texts) = column {
        return texts.clone();
    }
    let (mut texts, mut scratch) = (StringBuilder::with_capacity(column.len(), 0), Scratch::default());
    for row in 0..column.len() {
        texts.append_option(column.as_array().is_valid(row).then(|| column.text(row, &mut scratch)));
    }
    texts.finish()
}

/// The different values of a field, coded in the order in which they were first seen.
#[derive(Default)]
struct Dictionary {
    /// Each with its text's place in the page.
    codes: HashTable<(u32, Range<usize>)>,
    hasher: foldhash::fast::RandomState,
    page: Vec<u8>,
}

impl Dictionary {
    /// The code of each of the entries that is used.
    fn add(&mut self, entries: &StringArray, is_used: impl Fn(usize) -> bool) -> Vec<u32> {
        if self.codes.is_empty() {
            self.codes = HashTable::with_capacity((0..entries.len()).filter(|entry| is_used(*entry)).count());
        }
        (0..entries.len())
            .map(|entry| if is_used(entry) { self.code(entries.value(entry).as_bytes()) } else { 0 })
            .collect()
    }

    fn code(&mut self, text: &[u8]) -> u32 {
        let Self { codes, hasher, page } = self;
        let hash = hasher.hash_one(text);
        if let Some((code, _)) = codes.find(hash, |(_, place)| page[place.clone()] == *text) {
            return *code;
        }
        page.extend((text.len() as u32).to_le_bytes());
        page.extend(text);
        let new = (codes.len() as u32, page.len() - text.len()..page.len());
        codes.insert_unique(hash, new, |(_, place)| hasher.hash_one(&page[place.clone()])).get().0
    }

    fn into_page(self) -> Page {
        let num_values = self.codes.len() as u32;
        Page::DictionaryPage {
            buf: self.page.into(),
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        }
    }
}
