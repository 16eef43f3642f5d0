use std::{hash::BuildHasher, sync::Arc};

use arrow_array::{
    DictionaryArray, Int32Array, Int64Array,
    builder::{ArrayBuilder, StringBuilder},
};
use arrow_buffer::NullBufferBuilder;
use hashbrown::{HashTable, hash_table::Entry};

use super::Column;

/// Past this many different values a dictionary stops fitting the processor's cache.
const DICTIONARY_ENTRIES_MAX: usize = 8192;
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
        if text.is_empty() {
            return self.push_empty();
        }
        match &mut self.form {
            Form::Number { units, scale } => match plain_number(text.as_bytes()) {
                Some((value, decimals)) if *scale.get_or_insert(decimals) == decimals => units.push(value),
                _ => return self.widen_and_push(text),
            },
            Form::Coded { codes, dictionary } => match dictionary.code(text) {
                Some(code) => codes.push(code),
                None => return self.widen_and_push(text),
            },
            Form::Text(texts) => texts.append_value(text),
        }
        self.present.append_non_null();
    }

    pub fn extend<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        texts.for_each(|text| self.push(text));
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
        let mut scratch = super::Scratch::default();
        for row in 0..so_far.len() {
            self.push(so_far.text(row, &mut scratch));
        }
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
                Column::Coded(DictionaryArray::new(codes, Arc::new(dictionary.texts.finish())))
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

struct Dictionary {
    codes: HashTable<i32>,
    texts: StringBuilder,
    hasher: foldhash::fast::RandomState,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            codes: HashTable::new(),
            texts: StringBuilder::with_capacity(0, 0),
            hasher: Default::default(),
        }
    }
}

impl Dictionary {
    /// The text's code, unless it is new and the dictionary is full.
    #[inline]
    fn code(&mut self, text: &str) -> Option<i32> {
        let (offsets, bytes) = (self.texts.offsets_slice(), self.texts.values_slice());
        let entry =
            |code: &i32| &bytes[offsets[*code as usize] as usize..offsets[*code as usize + 1] as usize];
        let hash = |text: &[u8]| self.hasher.hash_one(text);
        match self.codes.entry(
            hash(text.as_bytes()),
            |code| entry(code) == text.as_bytes(),
            |code| hash(entry(code)),
        ) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(_) if self.texts.len() == DICTIONARY_ENTRIES_MAX => None,
            Entry::Vacant(free) => {
                let code = self.texts.len() as i32;
                self.texts.append_value(text);
                Some(*free.insert(code).get())
            }
        }
    }
}

/// The units and scale of a number that they would write out the same: not `007`, `+1` or `-0`.
#[inline]
fn plain_number(text: &[u8]) -> Option<(i64, u8)> {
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
    use super::*;

    fn texts(column: &Column) -> Vec<String> {
        column.map(str::to_owned)
    }

    #[test]
    fn numbers_of_one_scale_are_held_as_integers() {
        let written = ["19.90", "", "-0.05", "0.00", "123456789012345.67"];
        let column: Column = written.into_iter().collect();
        assert!(matches!(column, Column::Number { scale: 2, .. }));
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
    fn many_different_values_outgrow_the_dictionary() {
        let written: Vec<String> = (0..=DICTIONARY_ENTRIES_MAX).map(|n| format!("u{n}")).collect();
        let column: Column = written.iter().collect();
        assert!(matches!(column, Column::Text(_)));
        assert_eq!(texts(&column), written);
    }
}
