//! Works each cell out on its own, from the events that lie behind it.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{
    Aggregate, Calendar, Definition, Expression, Filter, Measure, Metric, Operator, Period, PeriodKind, Rule,
    Subject, Window,
};
use serde_json::{Map, Value, json};

use crate::{Event, number::Number};

/// The parts of a report's JSON that follow from the events.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub events: u64,
    pub rows: Value,
    pub totals: Value,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    NotNumber { field: String },
    Overflow,
}

/// A report or a ranking for one period.
pub fn report(
    definition: &Definition,
    calendar: &Calendar,
    period: &Period,
    events: &[Event],
) -> Result<Answer, Failure> {
    let window = |lag| calendar.window(&calendar.earlier(period, lag));
    let query = |by, compare| Query {
        calendar,
        window: &window,
        by,
        shown: definition.subject.shown_metrics(),
        metrics: &definition.metrics,
        filter: definition.subject.filter(),
        compare,
    };
    match &definition.subject {
        Subject::Report(report) => query(&report.by, report.compare).answer(events),
        Subject::Ranking(ranking) => {
            let answer = query(std::slice::from_ref(&ranking.target), None).answer(events)?;
            Ok(ranked(&answer, &ranking.target, &ranking.metric, ranking.top as usize))
        }
    }
}

/// Figures over any window.
pub struct Query<'a> {
    pub calendar: &'a Calendar,
    /// The window so many periods earlier. That of 0 is the one asked about.
    pub window: &'a dyn Fn(u32) -> Window,
    pub by: &'a [String],
    pub shown: &'a [String],
    pub metrics: &'a [Metric],
    pub filter: &'a Filter,
    pub compare: Option<u32>,
}

/// A dimension's value, ordered as rows are: periods by time, then texts, then what is missing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Period(Period),
    Text(String),
    Missing,
}

/// The dimensions of a row, and the label that it has in each.
type Place<'a> = Vec<(&'a str, Label)>;
type Figure = Result<Option<Number>, Failure>;

impl Query<'_> {
    pub fn answer(&self, events: &[Event]) -> Result<Answer, Failure> {
        let names: Vec<&str> = self.by.iter().map(String::as_str).chain(["currency"]).collect();
        let rows = self.places(&names, events);
        let mut totals = self.places(&["currency"], events);
        if totals.is_empty() {
            totals.insert(vec![("currency", Label::Missing)]);
        }
        let has_currency = totals.iter().any(|place| place[0].1 != Label::Missing);
        let lines = |places: BTreeSet<Place>| -> Result<Value, Failure> {
            places.iter().map(|place| self.line(place, has_currency, events)).collect()
        };
        let inside = events.iter().filter(|event| self.lies_in(event, 0)).count() as u64;
        Ok(Answer { events: inside, rows: lines(rows)?, totals: lines(totals)? })
    }

    fn places<'a>(&self, names: &[&'a str], events: &[Event]) -> BTreeSet<Place<'a>> {
        // What had a row in the earlier period keeps it, unless rows are themselves periods.
        let earlier = self.compare.filter(|_| names.iter().all(|name| period_kind(name).is_none()));
        let has_row = |event: &&Event| {
            let mut measures = self.metrics.iter().filter_map(Metric::measure);
            earlier.into_iter().chain([0]).any(|lag| self.lies_in(event, lag))
                && measures.any(|measure| self.takes(measure, event))
        };
        let place = |event| names.iter().map(|&name| (name, self.label(name, event))).collect();
        events.iter().filter(has_row).map(place).collect()
    }

    fn line(&self, place: &Place, has_currency: bool, events: &[Event]) -> Result<Value, Failure> {
        let mut line = Map::new();
        for (name, label) in place.iter().filter(|(name, _)| has_currency || *name != "currency") {
            let label = match label {
                Label::Period(period) => json!(period.to_string()),
                Label::Text(text) => json!(text),
                Label::Missing => Value::Null,
            };
            line.insert((*name).to_owned(), label);
        }
        let text = |figure: Option<Number>| json!(figure.map(|figure| figure.to_string()));
        for name in self.shown {
            let figure = self.figure(name, Some(place), 0, events)?;
            line.insert(name.clone(), text(figure.clone()));
            if let Some(lag) = self.compare {
                let earlier = self.figure(name, self.counterpart(place, lag).as_ref(), lag, events)?;
                let change = figure.zip(earlier).map(|(figure, earlier)| figure.plus(&earlier.negated()));
                line.insert(format!("{name}_change"), text(fitting(change)?));
            }
        }
        Ok(line.into())
    }

    /// The same row in an earlier window: the same day of the period, and the same hour on the clock.
    fn counterpart<'a>(&self, place: &Place<'a>, lag: u32) -> Option<Place<'a>> {
        let periods = |kind, lag| self.calendar.periods(kind, (self.window)(lag));
        let on_the_clock = |time| self.calendar.zone_at(time).rules().to_datetime(time);
        let since_start = |period: &Period, lag| {
            on_the_clock(self.calendar.window(period).start)
                .duration_since(on_the_clock((self.window)(lag).start))
        };
        let earlier = |period: &Period| match period.kind() {
            PeriodKind::Hour => {
                periods(PeriodKind::Hour, lag).find(|hour| since_start(hour, lag) == since_start(period, 0))
            }
            kind => periods(kind, lag).nth(periods(kind, 0).position(|own| own == *period)?),
        };
        let like = |(name, label): &(&'a str, Label)| match label {
            Label::Period(period) => Some((*name, Label::Period(earlier(period)?))),
            _ => Some((*name, label.clone())),
        };
        place.iter().map(like).collect()
    }

    /// Without a place, it is the figure of no events.
    fn figure(&self, name: &str, place: Option<&Place>, lag: u32, events: &[Event]) -> Figure {
        let metric = self.metrics.iter().find(|metric| metric.name == name).expect("the metric is defined");
        let measure = match &metric.rule {
            Rule::Measure(measure) => measure,
            Rule::Formula(formula) => {
                return evaluate(formula, metric.decimals, &|name| self.figure(name, place, lag, events));
            }
        };
        let behind = |lag, whenever: bool| -> Vec<&Event> {
            let fits = |event, (name, label): &(&str, Label)| {
                (whenever && period_kind(name).is_some()) || self.label(name, event) == *label
            };
            let taken = events.iter().filter(|event| self.lies_in(event, lag) && self.takes(measure, event));
            taken
                .filter(|event| place.is_some_and(|place| place.iter().all(|part| fits(event, part))))
                .collect()
        };
        let values = |events: Vec<&Event>, field| -> BTreeSet<String> {
            events.iter().filter_map(|event| event.fields.get(field).cloned()).collect()
        };
        let own = behind(lag, false);
        let count = match &measure.aggregate {
            Aggregate::Count(_) => own.len(),
            Aggregate::Distinct(field) => values(own, field).len(),
            Aggregate::Retained { field, lag: back } => {
                values(own, field).intersection(&values(behind(lag + back, true), field)).count()
            }
            aggregate => return fitting(of_numbers(aggregate, metric.decimals, &own)?),
        };
        Ok(Some(Number::whole(count)))
    }

    fn lies_in(&self, event: &Event, lag: u32) -> bool {
        let window = (self.window)(lag);
        window.start <= event.time && event.time < window.end
    }

    fn takes(&self, measure: &Measure, event: &Event) -> bool {
        let mut conditions = measure.filter.0.iter().chain(&self.filter.0);
        measure.takes(event.get("type"))
            && (!measure.events.is_empty() || event.get("_daybook_increment").is_empty())
            && conditions
                .all(|(field, condition)| condition.values.contains(event.get(field)) != condition.negated)
            && !matches!(&measure.aggregate, Aggregate::Count(Some(field)) if event.get(field).is_empty())
    }

    fn label(&self, name: &str, event: &Event) -> Label {
        match period_kind(name) {
            Some(kind) => Label::Period(self.calendar.period_of(kind, event.time)),
            None => event.fields.get(name).cloned().map_or(Label::Missing, Label::Text),
        }
    }
}

fn period_kind(name: &str) -> Option<PeriodKind> {
    name.split_once('.').filter(|(field, _)| *field == "time").and_then(|(_, kind)| kind.parse().ok())
}

fn fitting(number: Option<Number>) -> Figure {
    if number.as_ref().is_none_or(Number::fits) { Ok(number) } else { Err(Failure::Overflow) }
}

fn of_numbers(aggregate: &Aggregate, decimals: u8, events: &[&Event]) -> Figure {
    let expression = aggregate.expression().expect("the aggregate takes numbers");
    let mut numbers = Vec::new();
    for event in events {
        let read = |field: &str| match event.get(field) {
            "" => Ok(None),
            text => Number::parse(text).map(Some).ok_or(Failure::NotNumber { field: field.to_owned() }),
        };
        expression.names().into_iter().try_for_each(|field| read(field).map(drop))?;
        numbers.extend(
            evaluate(expression, decimals, &read)?.map(|number| (event.time, event.get("id"), number)),
        );
    }
    let sum = numbers.iter().fold(Number::default(), |sum, (.., number)| sum.plus(number));
    // Of equal values, the one with the most decimals is shown.
    numbers.sort_by_key(|(.., number)| number.scale);
    let chosen = match aggregate {
        Aggregate::Sum(_) => return Ok(Some(sum)),
        Aggregate::Average(_) => return Ok(sum.over(&Number::whole(numbers.len()), decimals)),
        Aggregate::Min(_) => numbers.iter().max_by(|one, other| other.2.compare(&one.2)),
        Aggregate::Max(_) => numbers.iter().max_by(|one, other| one.2.compare(&other.2)),
        _ => numbers
            .iter()
            .max_by(|one, other| (one.0, one.1).cmp(&(other.0, other.1)).then(one.2.compare(&other.2))),
    };
    Ok(chosen.map(|(.., number)| number.clone()))
}

fn evaluate(expression: &Expression, decimals: u8, value_of: &dyn Fn(&str) -> Figure) -> Figure {
    let part = |part: &Expression| evaluate(part, decimals, value_of);
    fitting(match expression {
        Expression::Number(number) => Number::parse(&number.to_string()),
        Expression::Name(name) => value_of(name)?,
        Expression::Negate(operand) => part(operand)?.map(|number| number.negated()),
        Expression::Abs(operand) => part(operand)?.map(|number| number.abs()),
        Expression::Coalesce(choices) => {
            choices.iter().map(part).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().next()
        }
        Expression::Binary(operator, left, right) => {
            part(left)?.zip(part(right)?).and_then(|(left, right)| match operator {
                Operator::Add => Some(left.plus(&right)),
                Operator::Subtract => Some(left.plus(&right.negated())),
                Operator::Multiply => Some(left.times(&right)),
                Operator::Divide => left.over(&right, decimals),
            })
        }
    })
}

fn ranked(answer: &Answer, target: &str, metric: &str, top: usize) -> Answer {
    let lines = |lines: &Value| lines.as_array().cloned().unwrap_or_default();
    let with_value = |mut line: Value, from: &Value| {
        if let Some(currency) = from.get("currency") {
            line["currency"] = currency.clone();
        }
        line["rank_value"] = from[metric].clone();
        line
    };
    let mut contests = BTreeMap::<Label, Vec<(Number, Value)>>::new();
    for row in lines(&answer.rows).into_iter().filter(|row| !row[target].is_null()) {
        let currency = row["currency"].as_str().map_or(Label::Missing, |code| Label::Text(code.to_owned()));
        contests
            .entry(currency)
            .or_default()
            .extend(row[metric].as_str().and_then(Number::parse).zip(Some(row)));
    }
    let mut rows = Vec::new();
    for mut contest in contests.into_values() {
        contest.sort_by(|one, other| other.0.compare(&one.0));
        for (value, row) in contest.iter().take(top) {
            let rank = 1 + contest.iter().filter(|(other, _)| other.compare(value).is_gt()).count();
            let mut line = with_value(json!({"rank": rank, "target_id": row[target]}), row);
            (line["target_name"], line["target_avatar"]) = (Value::Null, Value::Null);
            rows.push(line);
        }
    }
    let totals = lines(&answer.totals).iter().map(|total| with_value(json!({}), total)).collect();
    Answer { events: answer.events, rows: rows.into(), totals }
}
