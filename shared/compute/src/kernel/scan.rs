use std::{cell::OnceCell, collections::BTreeSet, sync::Arc};

use daybook_model::{Aggregate, Expression, event};

use super::{
    Partial, Question, Result,
    cells::Cells,
    dimension::{Codes, MISSING, Times, period_kind},
    distinct::{self, Members, PARTITIONS, Values},
    numbers::overflow,
    partial::{Checked, Head, State},
    selection::{Rows, Selectors},
    sums::Gathered,
    tally::Tally,
};
use crate::{
    batch::Batch,
    posting::{Origin, Stamp},
    segment::SegmentData,
};

/// The lag of a row that lies in none of the windows.
pub(super) const NO_WINDOW: u32 = u32::MAX;

/// Answers a question for the events that it is given. The same events in the same order give the
/// same bytes.
pub struct Scan {
    pub(super) question: Arc<Question>,
    selectors: Selectors,
    /// The fields that select or group rows.
    deciding: Vec<String>,
    pub(super) state: State,
    /// For each measure, its distinct values if it needs them.
    pub(super) values: Vec<Option<Values>>,
    pub(super) members: Members,
}

impl Scan {
    pub fn new(question: Arc<Question>) -> Self {
        let values = question.measures().map(|(_, measure)| distinct::field(measure).map(|_| Values::new()));
        let (selectors, state, values) = (Selectors::new(&question), State::new(&question), values.collect());
        let deciding: BTreeSet<&str> = selectors.fields().chain(question.dimensions()).collect();
        let deciding = deciding.into_iter().map(str::to_owned).collect();
        Self { question, selectors, deciding, state, values, members: Members::default() }
    }

    /// Adds a segment that was read with at least [`Question::columns`].
    pub fn add_segment(&mut self, data: &SegmentData) -> Result<()> {
        let span = data.segment().span;
        let needs_times = self.question.needs_times(&span);
        for batch in data.batches()? {
            let batch = batch?;
            match needs_times {
                true => self.add_batch(&batch)?,
                false => self.add(&batch, Times::Alike(span.start.as_microsecond()))?,
            }
        }
        Ok(())
    }

    pub fn add_batch(&mut self, batch: &Batch) -> Result<()> {
        assert_eq!(batch.times().len(), batch.rows(), "the batch was read with its times");
        let later = self.question.accepted_after.map(|origin| accepted_after(origin, batch));
        let batch = later.as_ref().unwrap_or(batch);
        match batch.span() {
            None => Ok(()),
            Some(span) if self.question.divides(&span) => self.add(batch, Times::Each(batch.times())),
            Some(span) => self.add(batch, Times::Alike(span.start.as_microsecond())),
        }
    }

    fn add(&mut self, batch: &Batch, times: Times) -> Result<()> {
        let lags = self.lags(times);
        let inside = match &lags {
            Codes::Same(lag) => usize::from(*lag == 0) * batch.rows(),
            Codes::Each(lags) => lags.iter().filter(|&&lag| lag == 0).count(),
        };
        self.state.inside += inside as u64;
        self.state.outside += (batch.rows() - inside) as u64;

        let cells = matches!(times, Times::Alike(_)).then(|| Cells::of(batch, &self.deciding)).flatten();
        let examples = cells.as_ref().map(|cells| cells.examples(batch));
        // From here on a row stands for its whole cell, if there are cells.
        let deciding = examples.as_ref().unwrap_or(batch);
        let selected = self.selectors.select(deciding, Some(&lags));
        if selected.any.count(deciding) == 0 {
            return Ok(());
        }
        let groups = assign(&self.question, &mut self.state, deciding, times, &lags, &selected.any);

        let (mut gathered, groups_of_rows) = (Vec::new(), OnceCell::new());
        let states = self.state.tallies.iter_mut().zip(&mut self.values);
        let measures = self.question.measures().zip(selected.by_measure());
        for (((metric, measure), rows), (tally, values)) in measures.zip(states) {
            let (rows, groups) = match (&cells, &mut *tally, &measure.aggregate) {
                (None, ..) => (rows, &groups),
                (Some(cells), Tally::Count(counts), Aggregate::Count(_)) => {
                    rows.for_each(&groups, |cell, group| {
                        counts[group] += u64::from(cells.occupied[cell].rows)
                    });
                    continue;
                }
                (Some(cells), Tally::Sum(sums), Aggregate::Sum(input) | Aggregate::Average(input))
                    if let Some(gathered) = gather_once(&mut gathered, input, batch, cells) =>
                {
                    let add = |cell: usize, group: usize| {
                        sums.add_gathered(group, gathered, cells.occupied[cell].place)
                    };
                    rows.try_backwards(&groups, add).map_err(overflow(metric))?;
                    continue;
                }
                (Some(cells), ..) => {
                    (&cells.rows(rows), groups_of_rows.get_or_init(|| cells.spread(&groups)))
                }
            };
            tally.add(metric, measure, batch, rows, groups)?;
            let column = distinct::field(measure).and_then(|field| batch.column(field));
            if let (Some(values), Some(column)) = (values, column) {
                values.add(column, rows, groups, &mut self.members);
            }
        }
        Ok(())
    }

    /// The lag of the window in which each row lies.
    fn lags(&self, times: Times) -> Codes {
        let windows: Vec<_> =
            self.question.windows.iter().map(|(&lag, window)| (lag, window.microseconds())).collect();
        let lag = |time| {
            windows.iter().find(|(_, window)| window.contains(&time)).map_or(NO_WINDOW, |found| found.0)
        };
        match times.map(lag) {
            Codes::Each(lags) if lags.iter().min() == lags.iter().max() => {
                Codes::Same(lags.first().copied().unwrap_or(0))
            }
            lags => lags,
        }
    }

    pub fn finish(self) -> Partial {
        let (head, partitions) = self.into_parts();
        Partial::new(&head, &partitions)
    }

    pub(super) fn into_parts(mut self) -> (Head, Vec<Vec<u8>>) {
        let count = if self.values.iter().any(Option::is_some) { PARTITIONS } else { 0 };
        let write = |partition| {
            let mut bytes = Vec::new();
            for values in self.values.iter_mut().flatten() {
                values.write(partition, &mut bytes, &mut self.members);
            }
            bytes
        };
        let written: Vec<Vec<u8>> = (0..count).map(write).collect();
        let partitions = written.iter().map(|bytes| Checked::of(bytes)).collect();
        let State { inside, outside, groups, tallies, .. } = self.state;
        let (values, keys) = groups.into_parts();
        (Head { inside, outside, values, keys, tallies, partitions }, written)
    }
}

fn accepted_after(origin: Origin, batch: &Batch) -> Batch {
    let is_later =
        batch.map(event::STAMP, |text| Stamp::parse(text).is_some_and(|stamp| stamp.origin > origin));
    batch.take((0..).zip(is_later).filter_map(|(row, is_later)| is_later.then_some(row)))
}

/// Metrics that add up the same thing for different cells, as sales and refunds do, share one pass.
fn gather_once<'a, 'b>(
    known: &'b mut Vec<(&'a Expression, Option<Gathered>)>,
    input: &'a Expression,
    batch: &Batch,
    cells: &Cells,
) -> Option<&'b Gathered> {
    // As text, since `1.0` equals `1` and yet gives a sum another scale.
    let place =
        known.iter().position(|(known, _)| known.to_string() == input.to_string()).unwrap_or_else(|| {
            known.push((input, Gathered::of_cells(input, batch, cells)));
            known.len() - 1
        });
    known[place].1.as_ref()
}

/// A group for each row of the batch, which means something only for `rows`. No other row makes a
/// group, so the figures have a row only where some metric took an event.
fn assign(
    question: &Question,
    state: &mut State,
    batch: &Batch,
    times: Times,
    lags: &Codes,
    rows: &Rows,
) -> Vec<u32> {
    let only = match rows {
        Rows::All => None,
        Rows::Only(rows) => Some(rows),
    };
    let places = || only.iter().flat_map(|rows| rows.iter().map(|&row| row as usize));
    let taken_times: Vec<i64>;
    let times = match times {
        Times::Each(times) if only.is_some() => {
            taken_times = places().map(|row| times[row]).collect();
            Times::Each(&taken_times)
        }
        times => times,
    };

    let known: Vec<(u32, u32)> =
        question.windows.keys().map(|&lag| (lag, state.groups.lag_code(lag))).collect();
    let lag_code = |lag: u32| known.iter().find(|known| known.0 == lag).map_or(MISSING, |known| known.1);
    let mut codes = vec![match lags {
        Codes::Same(lag) => Codes::Same(lag_code(*lag)),
        Codes::Each(lags) if only.is_some() => Codes::Each(places().map(|row| lag_code(lags[row])).collect()),
        Codes::Each(lags) => Codes::Each(lags.iter().map(|&lag| lag_code(lag)).collect()),
    }];
    for (name, dimension) in question.dimensions().zip(&mut state.groups.dimensions[1..]) {
        codes.push(match (period_kind(name), batch.column(name), &only) {
            (Some(kind), ..) => dimension.codes_of_times(times, &question.calendar, kind),
            (None, Some(column), Some(rows)) => dimension.codes_of_column(Some(&column.take(rows))),
            (None, column, _) => dimension.codes_of_column(column),
        });
    }
    let groups = state.groups.assign(rows.count(batch), &codes);
    state.grow();
    if only.is_none() {
        return groups;
    }
    let mut spread = vec![0; batch.rows()];
    places().zip(groups).for_each(|(row, group)| spread[row] = group);
    spread
}
