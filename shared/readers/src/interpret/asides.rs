//! The lines of a sheet that are not events: totals, notes and repeated headers.
//!
//! A line is skipped only if it has the positive marks of one of those. Anything else without a
//! time is a broken row, and is refused.

use super::times::Moments;
use crate::{
    columns,
    findings::Findings,
    plan::Plan,
    problems::Problem,
    rows::{Rows, wrong_width},
    values::{currency, guard, label, number, time},
};

/// A line that is not plainly data.
struct Suspect {
    /// Its row, if it has the header's width.
    row: Option<usize>,
    cells: Vec<String>,
    is_timeless: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Blank,
    Skip(&'static str),
    /// The header of a table of totals, with that many columns.
    SummaryHeader(usize),
    /// It goes on as a row, to be read or refused as one.
    Row,
    Doubtful,
}

/// Records what is skipped or broken, and says which rows to keep, unless all.
pub(super) fn sort_out(
    rows: &Rows,
    moments: &Moments,
    plan: &Plan,
    findings: &mut Findings,
) -> Option<Vec<bool>> {
    let sheet = rows.sheet.as_ref()?;
    let worded = rows.fields.iter().filter(|field| columns::any_begins(&field.column, label::may_begin));
    let labelled = worded.flat_map(|field| columns::rows_where(&field.column, label::may_be_total));
    let odd_rows = labelled.chain((0..rows.len()).filter(|row| moments.is_timeless(*row)));
    let mut lines: Vec<(i64, Result<usize, &Vec<String>>)> =
        odd_rows.map(|row| (rows.lines[row], Ok(row))).collect();
    lines.extend(sheet.strays.iter().map(|(line, cells)| (*line, Err(cells))));
    lines.sort_unstable_by_key(|(line, _)| *line);
    lines.dedup_by_key(|(line, _)| *line);

    let odd_rows: Vec<usize> = lines.iter().filter_map(|(_, origin)| origin.ok()).collect();
    let last_data = (0..rows.len()).rfind(|row| !moments.is_timeless(*row)).map_or(0, |row| rows.lines[row]);
    let (layout, mut keep, mut summary_width) =
        (Layout::new(rows, &odd_rows, plan), vec![true; rows.len()], None);
    for (line, origin) in lines {
        let (place, suspect) = ((rows.place)(line as u64), Suspect::new(origin, rows, moments));
        let verdict = suspect.judge(&layout, sheet.is_last && line > last_data, summary_width);
        let text = || suspect.cells.join(",");
        match (verdict, suspect.row) {
            (Verdict::Blank, _) | (Verdict::Row, Some(_)) => {}
            (Verdict::Skip(reason), _) => findings.skip(place, reason, &suspect.cells),
            (Verdict::SummaryHeader(width), _) => {
                summary_width = Some(width);
                findings.skip(place, "summary", &suspect.cells);
            }
            (Verdict::Row, None) => {
                findings
                    .problems
                    .add(place, || wrong_width(&suspect.cells, rows.fields.len()).with_value(&text()));
            }
            (Verdict::Doubtful, _) => findings.problems.add(place, || {
                let remedy = "remove it if it is a total; otherwise name the events' ids with --id-column";
                Problem::new("may be a total or an event", remedy).with_value(&text())
            }),
        }
        suspect.row.into_iter().for_each(|row| keep[row] = verdict == Verdict::Row);
    }
    keep.contains(&false).then_some(keep)
}

/// Where the columns that matter are.
struct Layout<'a> {
    headings: Vec<&'a str>,
    times: Vec<usize>,
    ids: Vec<usize>,
    event_type: Option<usize>,
    /// The columns that have a value in every row that is plainly data.
    always_filled: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn new(rows: &'a Rows, odd_rows: &[usize], plan: &Plan) -> Self {
        let is_always_filled = |index: &usize| {
            let values = rows.fields[*index].column.as_array();
            odd_rows.iter().filter(|row| values.is_null(**row)).count() == values.null_count()
        };
        let index = |name: &String| rows.fields.iter().position(|field| field.name == *name);
        Self {
            headings: rows.fields.iter().map(|field| field.heading.as_str()).collect(),
            times: plan.time.iter().filter_map(index).collect(),
            ids: plan.id.iter().filter_map(index).collect(),
            event_type: plan.event_type.as_ref().and_then(index),
            always_filled: (0..rows.fields.len()).filter(is_always_filled).collect(),
        }
    }
}

impl Suspect {
    fn new(origin: Result<usize, &Vec<String>>, rows: &Rows, moments: &Moments) -> Self {
        match origin {
            Ok(row) => {
                let cells = rows.fields.iter().map(|field| field.text(row)).collect();
                Self { row: Some(row), cells, is_timeless: moments.is_timeless(row) }
            }
            Err(cells) => Self { row: None, cells: cells.clone(), is_timeless: true },
        }
    }

    fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", |cell| guard::strip(cell))
    }

    /// The cells that have a value, with their places.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        (0..self.cells.len()).map(|index| (index, self.cell(index))).filter(|(_, cell)| !cell.is_empty())
    }

    fn judge(&self, layout: &Layout, is_below_data: bool, summary_width: Option<usize>) -> Verdict {
        let filled = self.filled().count();
        let is_header = || self.filled().all(|(index, cell)| layout.headings.get(index) == Some(&cell));
        let is_figures = || self.filled().all(|(_, cell)| number::is_number(cell));
        match self.judge_total(layout) {
            _ if filled == 0 => Verdict::Blank,
            _ if self.is_timeless && filled > 1 && is_header() => Verdict::Skip("header"),
            Some(verdict) => verdict,
            None if !self.is_timeless => Verdict::Row,
            None if is_below_data && summary_width == Some(filled) && is_figures() => {
                Verdict::Skip("summary")
            }
            None if is_below_data && self.is_summary_header() => Verdict::SummaryHeader(filled),
            None if self.is_note(layout, is_below_data) => Verdict::Skip("note"),
            None => Verdict::Row,
        }
    }

    /// A total has its label in place of an id, a type or a time, or has nothing else but figures.
    /// With a date, and no gap where all data has values, it may as well be a sale to someone named Total.
    fn judge_total(&self, layout: &Layout) -> Option<Verdict> {
        let mut keys = layout
            .ids
            .iter()
            .chain(&layout.times)
            .chain(layout.event_type.iter().filter(|_| self.is_timeless));
        if keys.any(|index| label::is_total(self.cell(*index))) {
            return Some(Verdict::Skip("total"));
        }
        let is_figure = |cell: &str| number::is_number(cell) || currency::is_common_code(cell) || cell == "-";
        let is_time = |index: usize| layout.times.contains(&index) && !self.is_timeless;
        let mut words = self.filled().filter(|(index, cell)| !is_figure(cell) && !is_time(*index));
        let (at, word) = words.next().filter(|(_, cell)| label::may_be_total(cell))?;
        let has_id = layout.ids.iter().any(|index| *index != at && !self.cell(*index).is_empty());
        let has_gaps = layout.always_filled.iter().any(|index| self.cell(*index).is_empty());
        match (self.is_timeless, label::is_total(word)) {
            _ if words.next().is_some() || has_id && (at > 0 || !self.is_timeless) => None,
            (true, _) if self.has_broken_time(layout) && self.row.is_some() => None,
            (true, _) => Some(Verdict::Skip("total")),
            (false, true) => Some(if has_gaps { Verdict::Skip("total") } else { Verdict::Doubtful }),
            (false, false) => None,
        }
    }

    fn has_broken_time(&self, layout: &Layout) -> bool {
        layout.times.iter().any(|index| begins_with_digit(self.cell(*index)))
    }

    fn is_summary_header(&self) -> bool {
        let speaks_of_totals = |cell: &str| cell.starts_with(['总', '總']) || label::may_be_total(cell);
        self.filled().count() > 1
            && self.filled().all(|(_, cell)| !cell.contains(|letter: char| letter.is_ascii_digit()))
            && self.filled().any(|(_, cell)| speaks_of_totals(cell))
    }

    /// A comment or a rule may stand anywhere; a sentence or a labelled figure only below the data.
    fn is_note(&self, layout: &Layout, is_below_data: bool) -> bool {
        const RULES: [&str; 6] = ["--", "==", "**", "__", "//", "``"];
        let (filled, width) = (self.filled().count(), layout.headings.len());
        let Some((_, first)) = self.filled().next() else { return false };
        let is_narrow = self.row.is_none() && filled <= (width / 2).max(2) && !self.has_broken_time(layout);
        let is_sparse = filled == 1 || is_narrow;
        let is_ruled = RULES.iter().any(|rule| first.starts_with(rule))
            || first.strip_prefix('#').is_some_and(|rest| !begins_with_digit(rest));
        let is_label = filled <= 2 && first.ends_with([':', '：']);
        let is_sentence =
            first.contains(char::is_alphabetic) && (first.contains([' ', ':']) || !first.is_ascii());
        let is_data = number::is_number(first) || time::is_spelled_time(first) || time::is_cut_short(first);
        !is_data && (is_sparse && is_ruled || is_below_data && (is_label || is_sparse && is_sentence))
    }
}

fn begins_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}
