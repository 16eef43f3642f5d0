//! Which rows may end in more separators than the header's names need.
//!
//! `p1,1,234.50,` under `id,amount,note` may have a spare comma, or an unquoted one that has pushed
//! an empty note along. Spare separators are believed only where the file bears them out.

use std::cmp::Reverse;

use super::{are_empty, records::Cell};
use crate::{formats::header::Record, values::number};

pub(super) struct Padding {
    delimiter: u8,
    /// The columns that have names.
    width: usize,
    /// The cells of the header, and of most rows, with the empty ones at the end.
    header_cells: usize,
    usual_cells: usize,
}

impl Padding {
    pub fn new(header: &[String], first_rows: &[Record], width: usize, delimiter: u8) -> Self {
        let rows = || first_rows.iter().map(|(_, cells)| cells).filter(|cells| cells.len() >= width);
        let is_believable = |cells: &&Vec<String>| {
            cells.len() == width || !may_split_a_number(cells.iter().map(String::as_str), delimiter)
        };
        let lengths = rows().filter(is_believable).map(Vec::len);
        let usual = lengths
            .max_by_key(|length| (rows().filter(|cells| cells.len() == *length).count(), Reverse(*length)));
        Self { delimiter, width, header_cells: header.len(), usual_cells: usual.unwrap_or(header.len()) }
    }

    /// A record of this many cells is a row, whatever it holds.
    pub fn plain_width(&self) -> Option<usize> {
        (self.usual_cells <= self.header_cells).then_some(self.width)
    }

    pub fn admits(&self, cells: &[Cell], text: &str) -> bool {
        match cells.len() {
            length if length < self.width || !are_empty(&cells[self.width..], text) => false,
            length if length == self.usual_cells => true,
            // If its last column is empty, that may be all that the longer rows end in.
            length if length == self.width => !cells[length - 1].slice(text).is_empty(),
            length => {
                length == self.header_cells
                    && !may_split_a_number(cells.iter().map(|cell| cell.slice(text)), self.delimiter)
            }
        }
    }
}

/// Whether two neighbours may be the halves of a number such as `1,234.50` or `12,50`.
fn may_split_a_number<'a>(cells: impl Iterator<Item = &'a str> + Clone, delimiter: u8) -> bool {
    delimiter == b','
        && cells.clone().zip(cells.skip(1)).any(|(left, right)| {
            left.ends_with(|last: char| last.is_ascii_digit())
                && (2..=3).contains(&right.bytes().take_while(u8::is_ascii_digit).count())
                && number::is_number(&format!("{left},{right}"))
        })
}
