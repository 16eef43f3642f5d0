//! A short cut for the usual batch, whose rows fall into a few cells. The rows of a cell agree in
//! every field that selects or groups them, so that is done once a cell and not once a row.

use arrow_array::Array;

use super::selection::Rows;
use crate::batch::{Batch, Column};

/// Cells pay only if a batch has this many times more rows than it could have cells.
const ROWS_PER_CELL_MIN: usize = 4;

pub(super) struct Cells {
    /// Each row's place among all the cells that there could be.
    pub place_of_row: Vec<u16>,
    pub places: usize,
    /// For each cell that has rows: its place, how many it has, and one of them.
    pub occupied: Vec<Cell>,
}

pub(super) struct Cell {
    pub place: usize,
    pub rows: u32,
    pub example: u32,
}

impl Cells {
    pub fn of(batch: &Batch, fields: &[String]) -> Option<Self> {
        let columns: Vec<&Column> = fields.iter().filter_map(|field| batch.column(field)).collect();
        let spans: Vec<(i64, usize)> = columns.iter().map(|column| span(column)).collect::<Option<_>>()?;
        let places = spans.iter().try_fold(1usize, |places, (_, size)| places.checked_mul(*size));
        let places =
            places.filter(|&places| places <= (batch.rows() / ROWS_PER_CELL_MIN).min(u16::MAX.into()))?;

        let (mut place_of_row, mut stride) = (vec![0; batch.rows()], 1);
        for (column, (least, size)) in columns.into_iter().zip(spans).filter(|(_, (_, size))| *size > 1) {
            match column {
                Column::Coded(coded) if column.has_gaps() => {
                    let codes = Column::look_up(coded, &Vec::from_iter(1..size as u16), 0);
                    add_digits(&mut place_of_row, codes.into_iter(), stride);
                }
                Column::Coded(coded) => {
                    add_digits(
                        &mut place_of_row,
                        coded.codes().values().iter().map(|&code| code as u16),
                        stride,
                    );
                }
                Column::Number { units, .. } => {
                    add_digits(
                        &mut place_of_row,
                        units.values().iter().map(|units| (units - least) as u16),
                        stride,
                    );
                }
                Column::Text(_) => unreachable!("text has no span"),
            }
            stride *= size as u16;
        }

        // A cell's count of rows lies above its last row, so that one write serves both.
        let mut seen = vec![0u64; places];
        for (&place, row) in place_of_row.iter().zip(0u64..) {
            let seen = &mut seen[usize::from(place)];
            *seen = (*seen | u64::from(u32::MAX)) + 1 + row;
        }
        let cell =
            |(place, seen): (usize, u64)| Cell { place, rows: (seen >> 32) as u32, example: seen as u32 };
        let cells = seen.into_iter().enumerate().map(cell);
        Some(Self { place_of_row, places, occupied: cells.filter(|cell| cell.rows > 0).collect() })
    }

    /// A batch with one row of each cell.
    pub fn examples(&self, batch: &Batch) -> Batch {
        batch.take(self.occupied.iter().map(|cell| cell.example))
    }

    /// For each row, the value of its cell.
    pub fn spread<T: Copy + Default>(&self, values: &[T]) -> Vec<T> {
        let mut by_place = vec![T::default(); self.places];
        self.occupied.iter().zip(values).for_each(|(cell, value)| by_place[cell.place] = *value);
        self.place_of_row.iter().map(|&place| by_place[place as usize]).collect()
    }

    /// The rows of the chosen cells.
    pub fn rows(&self, cells: &Rows) -> Rows {
        let Rows::Only(cells) = cells else {
            return Rows::All;
        };
        let mut chosen = vec![false; self.occupied.len()];
        cells.iter().for_each(|&cell| chosen[cell as usize] = true);
        Rows::chosen(&self.spread(&chosen))
    }
}

/// The least code of a column and how many it could have, if they are small whole numbers.
fn span(column: &Column) -> Option<(i64, usize)> {
    match column {
        Column::Coded(coded) => Some((0, coded.entries().len() + usize::from(column.has_gaps()))),
        Column::Number { units, .. } if !column.has_gaps() => {
            let (least, most) = (*units.values().iter().min()?, *units.values().iter().max()?);
            Some((least, usize::try_from(most.checked_sub(least)?.checked_add(1)?).ok()?))
        }
        _ => None,
    }
}

fn add_digits(places: &mut [u16], digits: impl Iterator<Item = u16>, stride: u16) {
    places.iter_mut().zip(digits).for_each(|(place, digit)| *place += digit * stride);
}
