//! A database's rows, which have no conventions to settle and are judged one by one.

use std::collections::BTreeSet;

use daybook_compute::batch::Batch;
use daybook_model::event;

use super::{Origin, checks, cleaning::check_length, fields};
use crate::{
    findings::Findings,
    limits::TEXT_BYTES_MAX,
    plan::Plan,
    problems::{Place, Problem, Problems},
    rows::Rows,
};

/// Every field but the time, the rows that have a problem, and the first of those problems.
/// The rows are numbered from 0.
pub(crate) fn typed_events(rows: &Rows, plan: &Plan) -> (Batch, BTreeSet<u32>, Option<Problem>) {
    let mut findings = Findings { problems: Problems::keeping_every_place(), ..Findings::default() };
    rows.fields.iter().for_each(|field| check_length(rows, field, TEXT_BYTES_MAX, &mut findings.problems));
    for field in plan.id.iter().filter_map(|name| rows.field(name)) {
        for row in (0..rows.len()).filter(|row| field.column.as_array().is_null(*row)) {
            let problem =
                || Problem::new("the id is missing", "fill it in, or leave the row out with a query");
            findings.problems.add(rows.place_of(row), || field.blame(row, problem()));
        }
    }
    let mut batch = fields::assemble(rows, Origin::Request, plan, &mut findings);
    checks::check(&batch, 0, rows.place, Origin::Request, plan, &mut findings);
    batch.remove(event::LINE);

    let row = |(Place::Line(row) | Place::Row(row) | Place::Event(row))| row as u32;
    let faulty = findings.problems.every_place.take().into_iter().flatten().map(row).collect();
    (batch, faulty, findings.problems.refuse("").problems.into_iter().next())
}
