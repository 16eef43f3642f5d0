use std::{hash::BuildHasher, ops::Range, sync::Arc};

use arrow_array::{
    Array, Int32Array, Int64Array, StringArray,
    builder::{ArrayBuilder, StringBuilder},
};
use arrow_buffer::NullBufferBuilder;
use hashbrown::HashTable;

use super::{Coded, Column};

/// Past this many different values a dictionary stops fitting the processor's cache.
const DICTIONARY_ENTRIES_MAX: usize = 8192;
/// A dictionary lives for one block, so growing it in few steps counts for more than its room.
const DICTIONARY_GROWTH: usize = 7;
const NUMBER_DIGITS_MAX: usize = 18;

/// Builds a column from text, in the most compact form that gives the same text back.
pub struct ColumnBuilder {
    form: Form,
    present: NullBufferBuilder,
    capacity: usize,
}

enum Form {
    /// The scale is unknown until the first value.
    Number {
        units: Vec<i64>,
        scale: Option<u8>,
    },
    Coded {
        codes: Vec<i32>,
        dictionary: Dictionary,
    },
    Text(StringBuilder),
}

impl ColumnBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self::in_form(Form::Number { units: Vec::with_capacity(rows), scale: None }, rows)
    }

    /// For values that seldom repeat, such as ids.
    pub fn for_unique_values(rows: usize) -> Self {
        Self::in_form(Form::Text(StringBuilder::with_capacity(rows, rows * 20)), rows)
    }

    fn in_form(form: Form, capacity: usize) -> Self {
        Self { form, present: NullBufferBuilder::new(capacity), capacity }
    }

    pub fn len(&self) -> usize {
        self.present.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds the next row's value. "" is no value.
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.extend(std::iter::once(text));
    }

    /// Adds the next rows' values, in a loop of the present form's own.
    #[inline]
    pub fn extend<'a>(&mut self, mut texts: impl Iterator<Item = &'a str>) {
        loop {
            let mut added = 0;
            let mut refuses = |is_added: bool| {
                added += usize::from(is_added);
                !is_added
            };
            let odd = match &mut self.form {
                Form::Number { units, scale } => texts.find(|text| {
                    let number = plain_number(text.as_bytes());
                    let fitting = number.filter(|(_, decimals)| *scale.get_or_insert(*decimals) == *decimals);
                    refuses(fitting.map(|(value, _)| units.push(value)).is_some())
                }),
                Form::Coded { codes, dictionary } => texts.find(|text| {
                    refuses(dictionary.code(text, codes.len()).map(|code| codes.push(code)).is_some())
                }),
                Form::Text(builder) => texts
                    .find(|text| refuses((!text.is_empty()).then(|| builder.append_value(text)).is_some())),
            };
            self.present.append_n_non_nulls(added);
            match odd {
                None => return,
                Some("") => self.push_empty(),
                Some(text) => self.widen_and_push(text),
            }
        }
    }

    /// Adds some rows of another column.
    pub(super) fn append(&mut self, column: &Column, rows: Range<usize>) {
        match (column, &mut self.form) {
            (Column::Text(texts), Form::Text(own_texts)) if texts.null_count() == 0 => {
                own_texts
                    .append_array(&texts.slice(rows.start, rows.len()))
                    .expect("a batch's texts fit a column");
                self.present.append_n_non_nulls(rows.len());
            }
            (Column::Text(texts), _) => {
                self.extend(rows.map(|row| if texts.is_valid(row) { texts.value(row) } else { "" }))
            }
            (Column::Coded(coded), _) => {
                let (codes, entries) = (coded.codes(), coded.entries());
                let text =
                    |row| if codes.is_valid(row) { entries.value(codes.value(row) as usize) } else { "" };
                self.extend(rows.map(text));
            }
            (Column::Number { units, scale }, Form::Number { units: own_units, scale: own_scale })
                if units.null_count() < units.len() && own_scale.is_none_or(|own| own == *scale) =>
            {
                *own_scale = Some(*scale);
                own_units.extend(&units.values()[rows.clone()]);
                match units.nulls() {
                    None => self.present.append_n_non_nulls(rows.len()),
                    Some(nulls) => self.present.append_buffer(&nulls.slice(rows.start, rows.len())),
                }
            }
            (Column::Number { .. }, _) => {
                let mut scratch = super::Scratch::default();
                rows.for_each(|row| self.push(column.text(row, &mut scratch)));
            }
        }
    }

    fn push_empty(&mut self) {
        match &mut self.form {
            Form::Number { units, .. } => units.push(0),
            Form::Coded { codes, .. } => codes.push(0),
            Form::Text(texts) => texts.append_null(),
        }
        self.present.append_null();
    }

    #[cold]
    fn widen_and_push(&mut self, text: &str) {
        let wider = match self.form {
            Form::Number { .. } => {
                let codes = Vec::with_capacity(self.capacity);
                Self::in_form(Form::Coded { codes, dictionary: Dictionary::default() }, self.capacity)
            }
            _ => Self::for_unique_values(self.capacity),
        };
        let so_far = std::mem::replace(self, wider).finish();
        self.append(&so_far, 0..so_far.len());
        self.push(text);
    }

    pub fn finish(mut self) -> Column {
        let nulls = self.present.finish();
        match self.form {
            Form::Number { units, scale } => {
                Column::Number { units: Int64Array::new(units.into(), nulls), scale: scale.unwrap_or(0) }
            }
            Form::Coded { codes, mut dictionary } => {
                let codes = Int32Array::new(codes.into(), nulls);
                Column::Coded(Coded::new(codes, Arc::new(dictionary.texts.finish())))
            }
            Form::Text(mut texts) => Column::Text(texts.finish()),
        }
    }
}

impl<Text: AsRef<str>> FromIterator<Text> for Column {
    fn from_iter<Texts: IntoIterator<Item = Text>>(texts: Texts) -> Self {
        let texts = texts.into_iter();
        let mut builder = ColumnBuilder::with_capacity(texts.size_hint().0);
        texts.for_each(|text| builder.push(text.as_ref()));
        builder.finish()
    }
}

pub(super) struct Dictionary {
    entries: HashTable<(Outline, i32)>,
    texts: StringBuilder,
    hasher: foldhash::fast::RandomState,
}

/// A text's length and its two ends, which for a short text are all of it.
#[derive(Clone, Copy, PartialEq)]
struct Outline {
    start: u64,
    end: u64,
    length: u32,
}

impl Outline {
    const WHOLE_BYTES_MAX: usize = 16;

    #[inline]
    fn of(text: &[u8]) -> Option<Self> {
        let (start, end) = if let (Some(start), Some(end)) = (text.first_chunk(), text.last_chunk()) {
            (u64::from_le_bytes(*start), u64::from_le_bytes(*end))
        } else if let (Some(start), Some(end)) = (text.first_chunk(), text.last_chunk()) {
            (u32::from_le_bytes(*start).into(), u32::from_le_bytes(*end).into())
        } else {
            (u16::from_le_bytes([*text.first()?, text[text.len() / 2]]).into(), (*text.last()?).into())
        };
        Some(Self { start, end, length: text.len() as u32 })
    }
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            entries: HashTable::new(),
            texts: StringBuilder::with_capacity(0, 0),
            hasher: Default::default(),
        }
    }
}

impl Dictionary {
    pub fn text_bytes(&self) -> usize {
        self.texts.values_slice().len()
    }

    pub fn entries(&self) -> StringArray {
        self.texts.finish_cloned()
    }

    /// The code of a text that follows so many rows, unless it is empty, or new and one too many.
    #[inline]
    pub fn code(&mut self, text: &str, rows: usize) -> Option<i32> {
        let (bytes, outline) = (text.as_bytes(), Outline::of(text.as_bytes())?);
        let is_same = |(known, code): &(Outline, i32)| {
            *known == outline
                && (bytes.len() <= Outline::WHOLE_BYTES_MAX || entry(&self.texts, *code) == bytes)
        };
        match self.entries.find(hash(&self.hasher, outline, bytes), is_same) {
            Some((_, code)) => Some(*code),
            None => self.add(text, outline, rows),
        }
    }

    #[inline(never)]
    fn add(&mut self, text: &str, outline: Outline, rows: usize) -> Option<i32> {
        let code = self.texts.len();
        // With so few repeats by now it would fill up, and all that work would be thrown away.
        let is_hopeless = code == DICTIONARY_ENTRIES_MAX / 4 && rows < code + code / 8;
        if code == DICTIONARY_ENTRIES_MAX || is_hopeless {
            return None;
        }
        self.texts.append_value(text);
        let rehash =
            |(outline, code): &(Outline, i32)| hash(&self.hasher, *outline, entry(&self.texts, *code));
        if code == self.entries.capacity() {
            self.entries.reserve((DICTIONARY_GROWTH * code).min(DICTIONARY_ENTRIES_MAX - code), rehash);
        }
        self.entries.insert_unique(
            hash(&self.hasher, outline, text.as_bytes()),
            (outline, code as i32),
            rehash,
        );
        Some(code as i32)
    }
}

#[inline]
fn entry(texts: &StringBuilder, code: i32) -> &[u8] {
    let offsets = &texts.offsets_slice()[code as usize..];
    &texts.values_slice()[offsets[0] as usize..offsets[1] as usize]
}

#[inline]
fn hash(hasher: &foldhash::fast::RandomState, outline: Outline, text: &[u8]) -> u64 {
    if text.len() <= Outline::WHOLE_BYTES_MAX {
        hasher.hash_one((outline.start, outline.end))
    } else {
        hasher.hash_one(text)
    }
}

/// The units and scale of a number that they would write out the same: not `007`, `+1` or `-0`.
#[inline]
pub(super) fn plain_number(text: &[u8]) -> Option<(i64, u8)> {
    let negative = text.first() == Some(&b'-');
    let text = &text[usize::from(negative)..];
    if text.len() > NUMBER_DIGITS_MAX {
        return None;
    }
    let (mut units, mut whole_digits) = (0i64, text.len());
    for (place, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
            b'.' if whole_digits == text.len() && place + 1 < text.len() => whole_digits = place,
            _ => return None,
        }
    }
    if whole_digits == 0 || (whole_digits > 1 && text[0] == b'0') || (negative && units == 0) {
        return None;
    }
    let scale = text.len().saturating_sub(whole_digits + 1) as u8;
    Some((if negative { -units } else { units }, scale))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn texts(column: &Column) -> Vec<String> {
        column.map(str::to_owned)
    }

    #[test]
    fn numbers_of_one_scale_are_held_as_integers() {
        let written = ["19.90", "", "-0.05", "0.00", "123456789012345.67"];
        let column: Column = written.into_iter().collect();
        assert_matches!(column, Column::Number { scale: 2, .. });
        assert_eq!(texts(&column), written);
    }

    #[test]
    fn anything_else_comes_back_as_written() {
        for odd in ["007", "+1", "-0", "1.", ".5", "1.5", "1e3", "-", "1.2.3", "9999999999999999999", "张三"]
        {
            let written = ["12", "", odd, "13"];
            assert_eq!(texts(&written.into_iter().collect()), written);
        }
    }

    #[test]
    fn texts_that_differ_in_one_place_get_different_codes() {
        let mut written = Vec::new();
        for length in 1..=20 {
            written.push("a".repeat(length));
            written
                .extend((0..length).map(|at| format!("{}b{}", "a".repeat(at), "a".repeat(length - at - 1))));
        }
        written.extend(written.clone());
        let column: Column = written.iter().collect();
        assert_matches!(&column, Column::Coded(coded) if coded.entries().len() == written.len() / 2);
        assert_eq!(texts(&column), written);
    }

    #[test]
    fn many_different_values_outgrow_the_dictionary() {
        let written: Vec<String> = (0..=DICTIONARY_ENTRIES_MAX).map(|n| format!("u{n}")).collect();
        let column: Column = written.iter().collect();
        assert_matches!(column, Column::Text(_));
        assert_eq!(texts(&column), written);
    }
}
