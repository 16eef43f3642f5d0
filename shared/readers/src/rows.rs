//! A block as every format delivers it: columns of text under the file's own names.

use std::borrow::Cow;

use daybook_compute::batch::{Column, ColumnBuilder, Scratch};
use daybook_model::event;

use crate::{
    columns,
    limits::{FIELDS_MAX, NAME_BYTES_MAX},
    plan::Plan,
    problems::{Place, Problem},
};

pub(crate) struct Rows {
    /// How the format counts.
    pub place: fn(u64) -> Place,
    pub lines: Vec<i64>,
    pub fields: Vec<Field>,
    /// Present if the format is laid out for people, and so may hold more than data.
    pub sheet: Option<Sheet>,
}

#[derive(Default)]
pub(crate) struct Sheet {
    /// Records that do not have the header's width.
    pub strays: Vec<(i64, Vec<String>)>,
    pub is_last: bool,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub heading: String,
    /// The heading as a field name, unlike any other in the file.
    pub name: String,
    pub column: Column,
    /// The format itself said that some values are fractions or dates.
    pub is_typed: bool,
}

impl Field {
    pub fn new(name: &str, column: Column) -> Self {
        Self { heading: name.to_owned(), name: name.to_owned(), column, is_typed: false }
    }

    pub fn text(&self, row: usize) -> String {
        self.column.text(row, &mut Scratch::default()).to_owned()
    }

    /// The problem, as one of this field's value in that row.
    pub fn blame(&self, row: usize, problem: Problem) -> Problem {
        problem.in_column(&self.heading).with_value(&self.text(row))
    }
}

impl Rows {
    pub fn empty() -> Self {
        Self { place: Place::Line, lines: Vec::new(), fields: Vec::new(), sheet: None }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn place_of(&self, row: usize) -> Place {
        (self.place)(self.lines[row] as u64)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        let name = event::field_name(name);
        self.fields.iter().find(|field| field.name == name)
    }

    /// In JSON a block may lack a key that the file has.
    pub fn field_or_empty(&self, name: &str) -> Cow<'_, Field> {
        let empty = || Field::new(name, std::iter::repeat_n("", self.len()).collect());
        self.field(name).map_or_else(|| Cow::Owned(empty()), Cow::Borrowed)
    }

    /// Builds the columns afresh, so that nothing of a dropped row lingers in a dictionary.
    pub fn retain(&mut self, keep: &[bool]) {
        columns::retain(&mut self.lines, keep);
        for field in &mut self.fields {
            let mut builder = columns::builder_like(&field.column);
            let mut scratch = Scratch::default();
            let kept = (0..keep.len()).filter(|row| keep[*row]);
            kept.for_each(|row| builder.push(field.column.text(row, &mut scratch)));
            field.column = builder.finish();
        }
    }
}

/// A [`Field`] that is being read.
pub(crate) struct FieldBuilder {
    pub heading: String,
    pub name: String,
    pub values: ColumnBuilder,
    pub is_typed: bool,
}

impl FieldBuilder {
    pub fn new(heading: &str, name: &str, rows: usize, plan: &Plan) -> Self {
        let values = if plan.is_unique(name) {
            ColumnBuilder::for_unique_values(rows)
        } else {
            ColumnBuilder::with_capacity(rows)
        };
        Self { heading: heading.to_owned(), name: name.to_owned(), values, is_typed: false }
    }

    pub fn finish(self) -> Field {
        Field {
            heading: self.heading,
            name: self.name,
            column: self.values.finish(),
            is_typed: self.is_typed,
        }
    }
}

/// Field names for the headings. One without a name gets its number, and a repeated one a suffix.
pub(crate) fn field_names(headings: &[String]) -> Result<Vec<String>, Problem> {
    headings.iter().enumerate().try_for_each(|(index, heading)| check_heading(index, heading))?;
    let written: Vec<String> = headings.iter().map(|heading| columns::field_name(heading)).collect();
    let mut names: Vec<String> = Vec::new();
    for (index, name) in written.iter().enumerate() {
        let stem = if name.is_empty() { format!("column_{}", index + 1) } else { name.clone() };
        let is_taken = |free: &str| {
            names.iter().any(|taken| taken == free)
                || free != name && written.iter().any(|other| other == free)
        };
        names.push(unused_name(&stem, is_taken));
    }
    Ok(names)
}

pub(crate) fn unused_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = stem.to_owned();
    let mut suffix = 1;
    while is_taken(&name) {
        suffix += 1;
        name = format!("{stem}_{suffix}");
    }
    name
}

/// Checks the heading of the column that follows `index` others.
pub(crate) fn check_heading(index: usize, heading: &str) -> Result<(), Problem> {
    if index >= FIELDS_MAX {
        return Err(too_many_fields());
    }
    if heading.len() > NAME_BYTES_MAX {
        let fault = format!("is too long for a column's name, which has at most {NAME_BYTES_MAX} bytes");
        return Err(Problem::new(fault, "shorten it").with_value(heading));
    }
    Ok(())
}

pub(crate) fn too_many_fields() -> Problem {
    Problem::new(format!("there are more than {FIELDS_MAX} fields"), "leave out those that no report needs")
}

pub(crate) fn wrong_width(cells: &[String], width: usize) -> Problem {
    const QUOTE_IT: &str = "put any value that holds the separator, such as 1,234.50, in quotes";
    const OR_PAD: &str = "if rows just end in a spare separator, end the header with one too";
    let values = if cells.len() == 1 { "value" } else { "values" };
    let fault = format!("has {} {values}, but the header has {width} columns", cells.len());
    match cells.get(width..) {
        None => Problem::new(fault, "complete the row, or remove it if it is not an event"),
        Some([]) => Problem::new(
            format!("has {width} {values} like the header, but most rows have more"),
            format!("in those, {QUOTE_IT}; {OR_PAD}"),
        ),
        Some(spare) if spare.iter().all(String::is_empty) => {
            Problem::new(fault, format!("{QUOTE_IT}; {OR_PAD}"))
        }
        Some(_) => Problem::new(fault, format!("{QUOTE_IT}, or give each column a name")),
    }
}
