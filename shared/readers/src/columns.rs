//! Ways over a column that look at a dictionary's entries once, and not at every row's copy.

use arrow_array::{Array, StringArray};
use daybook_compute::batch::{Column, ColumnBuilder, Scratch};
use daybook_model::{Decimal, NotDecimal, event};
use unicode_normalization::UnicodeNormalization;

/// The field name for a heading in a file.
pub(crate) fn field_name(heading: &str) -> String {
    event::field_name(&heading.nfc().collect::<String>()).into_owned()
}

/// The texts that the column holds: none if it holds plain numbers.
pub(crate) fn texts(column: &Column) -> Option<&StringArray> {
    match column {
        Column::Coded(coded) => Some(coded.entries()),
        Column::Text(texts) => Some(texts),
        Column::Number { .. } => None,
    }
}

pub(crate) fn count_filled(column: &Column) -> usize {
    column.len() - column.as_array().null_count()
}

pub(crate) fn longest_text(column: &Column) -> usize {
    let offsets = texts(column).map_or(&[][..], StringArray::value_offsets);
    offsets.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0) as usize
}

/// Whether some text's first byte passes the test, which rules out most columns at little cost.
pub(crate) fn any_begins(column: &Column, test: impl Fn(u8) -> bool) -> bool {
    let Some(texts) = texts(column) else { return false };
    let (bytes, mut begins) = (texts.value_data(), [false; 256]);
    let firsts = texts.value_offsets().iter().filter_map(|start| bytes.get(*start as usize));
    firsts.for_each(|first| begins[usize::from(*first)] = true);
    (0..=u8::MAX).any(|first| begins[usize::from(first)] && test(first))
}

/// Calls `visit` with each text and the number of rows that it stands for.
pub(crate) fn tally(column: &Column, mut visit: impl FnMut(&str, u64)) {
    let Column::Coded(coded) = column else {
        let mut scratch = Scratch::default();
        for row in 0..column.len() {
            match column.text(row, &mut scratch) {
                "" => {}
                text => visit(text, 1),
            }
        }
        return;
    };
    let entries = coded.entries();
    let mut counts = vec![0; entries.len()];
    match coded.codes().nulls() {
        None => coded.codes().values().iter().for_each(|code| counts[*code as usize] += 1),
        Some(_) => coded.codes().iter().flatten().for_each(|code| counts[code as usize] += 1),
    }
    let used = counts.into_iter().enumerate().filter(|(_, count)| *count > 0);
    used.for_each(|(code, count)| visit(entries.value(code), count));
}

/// The rows whose text, which is not empty, passes the test. Plain numbers are not tested.
pub(crate) fn rows_where(column: &Column, test: impl Fn(&str) -> bool) -> Vec<usize> {
    let passes = |text: &str| !text.is_empty() && test(text);
    let any = |texts: &StringArray| (0..texts.len()).any(|index| passes(texts.value(index)));
    if !texts(column).is_some_and(any) {
        return Vec::new();
    }
    column.map(passes).into_iter().enumerate().filter_map(|(row, passes)| passes.then_some(row)).collect()
}

/// Each row's value as a number, if it has a value.
pub(crate) fn numbers(column: &Column) -> Vec<Option<Result<Decimal, NotDecimal>>> {
    match column {
        Column::Number { units, scale } => {
            units.iter().map(|units| Some(Ok(Decimal::new(units?.into(), *scale)))).collect()
        }
        _ => column.map(|text| (!text.is_empty()).then(|| Decimal::parse(text))),
    }
}

pub(crate) fn builder_like(column: &Column) -> ColumnBuilder {
    match column {
        Column::Text(_) => ColumnBuilder::for_unique_values(column.len()),
        _ => ColumnBuilder::with_capacity(column.len()),
    }
}

/// The column with each text, "" included, replaced by what `write` appends to an empty string.
pub(crate) fn rewrite(
    column: &Column,
    mut builder: ColumnBuilder,
    mut write: impl FnMut(&str, &mut String),
) -> Column {
    let mut written = String::new();
    if let Column::Coded(_) = column {
        let spans = column.map(|text| {
            let mut entry = String::new();
            write(text, &mut entry);
            written.push_str(&entry);
            (written.len() - entry.len(), written.len())
        });
        builder.extend(spans.into_iter().map(|(start, end)| &written[start..end]));
        return builder.finish();
    }
    let mut scratch = Scratch::default();
    for row in 0..column.len() {
        written.clear();
        write(column.text(row, &mut scratch), &mut written);
        builder.push(&written);
    }
    builder.finish()
}

/// Keeps the items at whose place `keep` is true.
pub(crate) fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}
