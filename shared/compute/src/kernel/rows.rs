//! From merged tallies to sorted rows of figures.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use daybook_model::{Decimal, Metric, Period, PeriodKind, Rule, Window, change_column, event};

use super::{
    PREFETCHED_MAX, Question, Result,
    dimension::{Dimension, MISSING, period_kind},
    groups::{Keys, LAG},
    numbers::overflow,
    prefetch,
    tally::Tally,
};
use crate::{
    figures::{Figures, Heading, Role, Table},
    texts::Texts,
};

/// The rows, or the totals, of every window.
pub(super) struct Sheet<'a> {
    pub keys: &'a Keys,
    pub tallies: &'a [Tally],
}

pub(super) fn figures(
    question: &Question,
    mut dimensions: Vec<Dimension>,
    rows: Sheet,
    totals: Sheet,
) -> Result<Figures> {
    let now = dimensions[LAG].code("0");
    let counterparts = question.compare.map(|lag| counterparts(question, &mut dimensions, lag));
    let values: Vec<Texts> = dimensions.into_iter().map(Dimension::into_values).collect();
    let shown = question.metrics.iter().enumerate();
    let shown = question
        .shown
        .iter()
        .filter_map(|name| shown.clone().find(|(_, metric)| metric.name == *name))
        .collect();
    let writer = Writer { question, now, counterparts, values, shown };

    let currency = writer.values.len() - 1;
    let has_currency = totals.keys.iter().any(|key| key[LAG] == now && key[currency] != MISSING);
    let end = currency + usize::from(has_currency);
    let columns = writer.headings(end - 1);
    let groups = writer.contenders(&rows, writer.own_groups(rows.keys))?;
    let rows = writer.table(&rows, groups, LAG + 1..end, &columns)?;
    let totals =
        writer.table(&totals, writer.own_groups(totals.keys), currency..end, &columns[currency - 1..])?;
    Ok(Figures { columns, rows, totals })
}

struct Writer<'a> {
    question: &'a Question,
    /// The code of the period's own window.
    now: u32,
    /// For each dimension that differs between windows, each code's like in the earlier one.
    counterparts: Option<Vec<(usize, Vec<Option<u32>>)>>,
    values: Vec<Texts>,
    /// The metrics to show, with their places in the question.
    shown: Vec<(usize, &'a Metric)>,
}

impl Writer<'_> {
    fn headings(&self, dimensions: usize) -> Vec<Heading> {
        let role = |name| if name == event::CURRENCY { Role::Currency } else { Role::Dimension };
        let mut headings: Vec<_> =
            self.question.dimensions().take(dimensions).map(|name| Heading::new(name, role(name))).collect();
        for (_, metric) in &self.shown {
            let (name, unit) = (metric.display_name.clone(), metric.unit.clone());
            headings.push(Heading {
                key: metric.name.clone(),
                role: Role::Metric,
                name: name.clone(),
                unit: unit.clone(),
            });
            if self.counterparts.is_some() {
                let name = name.map(|name| format!("{name} change"));
                headings.push(Heading { key: change_column(&metric.name), role: Role::Change, name, unit });
            }
        }
        headings
    }

    fn table(
        &self,
        sheet: &Sheet,
        mut groups: Vec<u32>,
        dimensions: Range<usize>,
        columns: &[Heading],
    ) -> Result<Table> {
        self.sort(sheet.keys, &mut groups);
        let mut table = Table::new(columns.iter().map(|heading| heading.key.clone()).collect());
        let (mut figures, mut earlier) = (Vec::new(), Vec::new());
        for (line, &group) in groups.iter().enumerate() {
            if line % PREFETCHED_MAX == 0 {
                self.prefetch(sheet, &groups[line..groups.len().min(line + PREFETCHED_MAX)]);
            }
            let key = sheet.keys.get(group);
            dimensions.clone().for_each(|place| table.push_cell(self.values[place].get(key[place] as usize)));
            self.work_out(sheet, Some(group), &mut figures)?;
            if let Some(counterparts) = &self.counterparts {
                self.work_out(sheet, earlier_group(sheet.keys, key, counterparts), &mut earlier)?;
            }
            for &(place, metric) in &self.shown {
                table.push_number(figures[place]);
                if let Some(&earlier) = earlier.get(place) {
                    let change =
                        figures[place].zip(earlier).map(|(figure, earlier)| figure.checked_sub(earlier));
                    table.push_number(change.transpose().map_err(overflow(metric))?);
                }
            }
        }
        Ok(table)
    }

    fn prefetch(&self, sheet: &Sheet, groups: &[u32]) {
        for (place, values) in self.values.iter().enumerate() {
            let codes: Vec<u32> = groups.iter().map(|&group| sheet.keys.get(group)[place]).collect();
            prefetch(codes.iter().map(|&code| values.get(code as usize).len() as u64));
        }
        sheet.tallies.iter().for_each(|tally| tally.prefetch(groups));
    }

    fn own_groups(&self, keys: &Keys) -> Vec<u32> {
        (0..keys.len() as u32).filter(|&group| keys.get(group)[LAG] == self.now).collect()
    }

    /// The groups that could be ranked, so that a million others need not be sorted and written.
    fn contenders(&self, sheet: &Sheet, groups: Vec<u32>) -> Result<Vec<u32>> {
        let (Some(top), Some(&(metric, _))) = (self.question.top, self.shown.first()) else {
            return Ok(groups);
        };
        let (mut contests, mut figures) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for group in groups {
            let key = sheet.keys.get(group);
            self.work_out(sheet, Some(group), &mut figures)?;
            if let Some(value) = figures[metric].filter(|_| key[LAG + 1] != MISSING) {
                contests.entry(key.last()).or_default().push((Reverse(value), group));
            }
        }
        for contest in contests.values_mut().filter(|contest| top < contest.len()) {
            let last = contest.select_nth_unstable(top.saturating_sub(1)).1.0;
            contest.retain(|(value, _)| *value <= last);
        }
        Ok(contests.into_values().flatten().map(|(_, group)| group).collect())
    }

    /// Stable sorts from the last dimension to the first read each key only once a dimension.
    fn sort(&self, keys: &Keys, groups: &mut [u32]) {
        let dimensions: Vec<_> = self.question.dimensions().zip(LAG + 1..).collect();
        for (name, place) in dimensions.into_iter().rev() {
            let codes = groups.iter().map(|&group| keys.get(group)[place]);
            let ranks = ranks(&self.values[place], codes, period_kind(name).is_some());
            groups.sort_by_cached_key(|&group| ranks[keys.get(group)[place] as usize]);
        }
    }

    /// Sets `figures` to that of every metric of the question, for a group or for no events.
    fn work_out(&self, sheet: &Sheet, group: Option<u32>, figures: &mut Vec<Option<Decimal>>) -> Result<()> {
        let (metrics, mut tallies) = (&self.question.metrics, sheet.tallies.iter());
        figures.clear();
        for metric in metrics {
            let value_of = |name: &str| *metrics.iter().zip(&*figures).find(|(used, _)| used.name == name)?.1;
            let figure = match &metric.rule {
                Rule::Measure(measure) => {
                    tallies.next().expect("each measure has a tally").figure(metric, measure, group)
                }
                Rule::Formula(formula) => formula.evaluate(metric.decimals, &value_of),
            };
            figures.push(figure.map_err(overflow(metric))?);
        }
        Ok(())
    }
}

/// Each code's place in the order of values: periods by time, text by code point, missing last.
fn ranks(values: &Texts, codes: impl Iterator<Item = u32>, are_periods: bool) -> Vec<u32> {
    let mut is_used = vec![false; values.len()];
    codes.for_each(|code| is_used[code as usize] = code != MISSING);
    // The first bytes settle most comparisons without a visit to the text.
    let start = |code| {
        let bytes = values.get(code).as_bytes();
        u64::from_be_bytes(std::array::from_fn(|place| bytes.get(place).copied().unwrap_or(0)))
    };
    let mut order: Vec<_> =
        (0..values.len()).filter(|&code| is_used[code]).map(|code| (start(code), code)).collect();
    match are_periods {
        true => order.sort_by_cached_key(|&(_, code)| values.get(code).parse::<Period>().ok()),
        false => order.sort_unstable_by(|one, other| {
            one.0.cmp(&other.0).then_with(|| values.get(one.1).cmp(values.get(other.1)))
        }),
    }
    let mut ranks = vec![u32::MAX; values.len()];
    order.into_iter().zip(0..).for_each(|((_, code), rank)| ranks[code] = rank);
    ranks
}

fn earlier_group(keys: &Keys, key: &[u32], counterparts: &[(usize, Vec<Option<u32>>)]) -> Option<u32> {
    let mut key = key.to_vec();
    for (place, codes) in counterparts {
        key[*place] = codes[key[*place] as usize]?;
    }
    keys.find(&key)
}

/// A row is compared with the one that has the same place in the earlier window.
fn counterparts(
    question: &Question,
    dimensions: &mut [Dimension],
    lag: u32,
) -> Vec<(usize, Vec<Option<u32>>)> {
    let before = dimensions[LAG].code(&lag.to_string());
    let mut counterparts = vec![(LAG, vec![Some(before); dimensions[LAG].values().len()])];
    for (name, place) in question.dimensions().zip(LAG + 1..) {
        let Some(kind) = period_kind(name) else { continue };
        let dimension = &mut dimensions[place];
        let mut coded = |lag: u32| -> Vec<(i64, u32)> {
            let periods =
                question.windows.get(&lag).into_iter().flat_map(|window| positions(question, kind, *window));
            periods.map(|(position, period)| (position, dimension.code(&period.to_string()))).collect()
        };
        // Of an hour that occurred twice, the first is the one compared with.
        let (own, earlier) = (coded(0), coded(lag).into_iter().rev().collect::<BTreeMap<_, _>>());
        let mut codes = vec![None; dimension.values().len()];
        // Totals have no period.
        codes[MISSING as usize] = Some(MISSING);
        own.into_iter().for_each(|(position, code)| codes[code as usize] = earlier.get(&position).copied());
        counterparts.push((place, codes));
    }
    counterparts
}

/// The periods of a window by their place in it. Hours go by the clock on the wall, so that 09:00
/// is compared with 09:00 on a day when the clocks change.
fn positions(question: &Question, kind: PeriodKind, window: Window) -> impl Iterator<Item = (i64, Period)> {
    let calendar = &question.calendar;
    let wall_seconds = |time: jiff::Timestamp| {
        time.as_second() + i64::from(calendar.zone_at(time).rules().to_offset(time).seconds())
    };
    calendar.periods(kind, window).zip(0..).map(move |(period, place)| match kind {
        PeriodKind::Hour => {
            (wall_seconds(calendar.window(&period).start) - wall_seconds(window.start), period)
        }
        _ => (place, period),
    })
}
