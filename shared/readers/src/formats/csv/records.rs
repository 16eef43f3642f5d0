//! Splits delimited text into records and cells.
//!
//! Well-formed text is read as RFC 4180 says. A quote that breaks those rules is part of the
//! value, and never makes a value run on over a line end: one stray quote cannot swallow rows.

use std::borrow::Cow;

use wide::u8x16;

use crate::{formats::text::last_line_end, limits::RECORD_BYTES_MAX, values::trim};

const QUOTE: u8 = b'"';
const STRIDE: usize = u64::BITS as usize;

/// The places of the delimiters, quotes and line ends, found 64 bytes at a time.
struct Marks<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// One bit for each mark from `base` on that is still to come.
    bits: u64,
    base: usize,
}

impl Marks<'_> {
    fn seek(&mut self, position: usize) {
        self.base = position;
        let rest = self.text.get(position..).unwrap_or_default();
        self.bits = match rest.first_chunk::<STRIDE>() {
            Some(stride) => self.scan(stride),
            None => {
                // The end of the text ends a line, however often it is asked for.
                let mut padded = [b'\n'; STRIDE];
                padded[..rest.len()].copy_from_slice(rest);
                self.scan(&padded)
            }
        };
    }

    #[inline]
    fn scan(&self, stride: &[u8; STRIDE]) -> u64 {
        let lanes = stride.as_chunks::<16>().0.iter().enumerate();
        lanes.fold(0, |bits, (index, lane)| {
            let is = |byte| u8x16::from(*lane).simd_eq(u8x16::splat(byte));
            let marks = is(self.delimiter) | is(QUOTE) | is(b'\n') | is(b'\r');
            bits | u64::from(marks.to_bitmask()) << (16 * index)
        })
    }

    #[inline]
    fn next(&mut self) -> usize {
        while self.bits == 0 {
            self.seek(self.base + STRIDE);
        }
        let at = self.base + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        at
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    start: u32,
    end: u32,
    has_doubled_quotes: bool,
}

impl Cell {
    #[inline]
    fn new(start: usize, end: usize, has_doubled_quotes: bool) -> Self {
        Self { start: start as u32, end: end as u32, has_doubled_quotes }
    }

    pub fn is_escaped(self) -> bool {
        self.has_doubled_quotes
    }

    /// The value, unless the cell [is escaped](Self::is_escaped).
    #[inline]
    pub fn slice(self, text: &str) -> &str {
        trim(&text[self.start as usize..self.end as usize])
    }

    pub fn value(self, text: &str) -> Cow<'_, str> {
        let written = self.slice(text);
        if self.has_doubled_quotes { written.replace("\"\"", "\"").into() } else { written.into() }
    }
}

pub(super) struct Records<'a> {
    marks: Marks<'a>,
    /// Where the next record begins.
    pub position: usize,
    /// The line ends before it.
    pub lines: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        let mut marks = Marks { text, delimiter, bits: 0, base: 0 };
        marks.seek(0);
        Self { marks, position: 0, lines: 0 }
    }

    /// Appends the next record's cells, if there is one.
    #[inline]
    pub fn read(&mut self, cells: &mut Vec<Cell>) -> bool {
        let mut start = self.position;
        if start >= self.marks.text.len() {
            return false;
        }
        let mut end = loop {
            let mut end = self.marks.next();
            let mut cell = Cell::new(start, end, false);
            if self.byte(end) == QUOTE {
                (cell, end) = self.cell_with_quote(start, end);
            }
            cells.push(cell);
            if self.byte(end) != self.marks.delimiter {
                break end;
            }
            start = end + 1;
        };
        if self.byte(end) == b'\r' && self.byte(end + 1) == b'\n' {
            end = self.marks.next();
        }
        self.position = (end + 1).min(self.marks.text.len());
        self.lines += 1;
        true
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.marks.text.get(at).copied().unwrap_or(b'\n')
    }

    /// The cell from `start` whose first quote is at `quote`, and the place of the mark that ends it.
    #[inline]
    fn cell_with_quote(&mut self, start: usize, quote: usize) -> (Cell, usize) {
        if quote == start || opens_cell(self.marks.text, quote, self.marks.delimiter) {
            if let Some(quoted) = self.quoted_cell(start, quote) {
                return quoted;
            }
            self.marks.seek(quote + 1);
        }
        let end = self.end_ignoring_quotes();
        (Cell::new(start, end, false), end)
    }

    /// Nothing if the quote at `open` is a stray one.
    #[inline]
    fn quoted_cell(&mut self, start: usize, open: usize) -> Option<(Cell, usize)> {
        let Marks { text, delimiter, .. } = self.marks;
        let (mut line_ends, mut has_doubled_quotes) = (0, false);
        let close = loop {
            let at = self.marks.next();
            match *text.get(at).filter(|_| at - open <= RECORD_BYTES_MAX)? {
                QUOTE if self.byte(at + 1) == QUOTE => (_, has_doubled_quotes) = (self.marks.next(), true),
                QUOTE => break at,
                b'\r' if self.byte(at + 1) == b'\n' => {}
                b'\r' | b'\n' => line_ends += 1,
                _ => {}
            }
        };
        let next = self.marks.next();
        let is_closed = text[close + 1..next].iter().all(|byte| is_padding(*byte, delimiter));
        if is_closed && self.byte(next) != QUOTE {
            self.lines += line_ends;
            return Some((Cell::new(open + 1, close, has_doubled_quotes), next));
        }
        if line_ends > 0 || opens_cell(text, close, delimiter) {
            return None;
        }
        // Quotes within quotes that were not doubled, as in `"the "best" tea"` or `"Best" tea`.
        let end = if self.byte(next) == QUOTE { self.end_ignoring_quotes() } else { next };
        match text[..end].trim_ascii_end() {
            [inner @ .., QUOTE] => Some((Cell::new(open + 1, inner.len(), true), end)),
            _ => Some((Cell::new(start, end, false), end)),
        }
    }

    fn end_ignoring_quotes(&mut self) -> usize {
        loop {
            let at = self.marks.next();
            if self.byte(at) != QUOTE {
                return at;
            }
        }
    }
}

#[inline]
fn is_padding(byte: u8, delimiter: u8) -> bool {
    (byte == b' ' || byte == b'\t') && byte != delimiter
}

/// Whether only padding lies between the quote and a delimiter or a line end.
fn opens_cell(text: &[u8], quote: usize, delimiter: u8) -> bool {
    let before = text[..quote].iter().rfind(|byte| !is_padding(**byte, delimiter));
    before.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte))
}

/// The end of a record near `length`, in text that begins with a record and goes on past `length`.
pub(super) fn cut(text: &[u8], length: usize, delimiter: u8) -> Option<usize> {
    const TRIES_MAX: usize = 8;
    let mut before = length;
    for _ in 0..TRIES_MAX {
        let Some(end) = last_line_end(text, before) else { break };
        match last_odd_quotes(&text[..end]) {
            Some(quote) if opens_cell(text, quote, delimiter) => before = quote,
            _ => return Some(end),
        }
    }
    // Stopping half way leaves room to see where any quote closes.
    let (mut records, mut cells) = (Records::new(text, delimiter), Vec::new());
    while records.position < length / 2 && records.read(&mut cells) {
        cells.clear();
    }
    (records.position < text.len()).then_some(records.position)
}

/// The start of the last run of an odd number of quotes. Within a value quotes come in pairs, so
/// a line end is inside a value only if this run opened it.
fn last_odd_quotes(text: &[u8]) -> Option<usize> {
    let reach = text.len().saturating_sub(RECORD_BYTES_MAX + 1);
    let mut end = text.len();
    loop {
        let last = reach + memchr::memrchr(QUOTE, text.get(reach..end)?)?;
        end = last + 1 - text[..=last].iter().rev().take_while(|byte| **byte == QUOTE).count();
        if (last - end).is_multiple_of(2) {
            return Some(end);
        }
    }
}
