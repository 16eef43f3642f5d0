use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{DictionaryArray, cast::AsArray, types::Int32Type};
use daybook_compute::{
    batch::{Batch, Coded, Column},
    figures::Figures,
    kernel::{self, Partial, Question, Scan},
    segment::{SegmentData, encode},
};
use daybook_model::{Calendar, Catalogue, Definition, Period, Subject};
use daybook_reference::Event;
use serde_json::{Value, json};

pub const METRICS: &str = r#"
    [metrics]
    events   = { aggregate = "count" }
    orders   = { event = "payment", aggregate = "count" }
    gross    = { event = "payment", aggregate = "sum", field = "amount" }
    refunds  = { event = "refund", aggregate = "sum", field = "amount" }
    fees     = { aggregate = "sum", field = "fee", where = { channel = { not = ["app"] } } }
    charged  = { aggregate = "count", field = "fee" }
    least    = { event = "payment", aggregate = "min", field = "amount" }
    most     = { event = "payment", aggregate = "max", field = "amount" }
    mean     = { aggregate = "average", field = "amount", decimals = 3, where = { channel = ["web", "张三"] } }
    last     = { aggregate = "latest", field = "fee" }
    goods    = { aggregate = "sum", expression = "quantity * amount - fee + 0.125" }
    share    = { aggregate = "sum", expression = "abs(coalesce(fee, -1)) / quantity", decimals = 2 }
    kept     = { aggregate = "sum", expression = "amount - coalesce(fee, 0)" }
    spared   = { event = "refund", aggregate = "sum", expression = "coalesce(-fee, abs(amount), 1)" }
    buyers   = { event = "payment", aggregate = "distinct", field = "user" }
    prices   = { aggregate = "distinct", field = "amount" }
    back     = { event = "payment", aggregate = "retained", field = "user", lag = 1 }
    returned = { aggregate = "retained", field = "quantity", lag = 2 }
    net      = { formula = "gross - refunds - fees" }
    basket   = { formula = "net / orders", decimals = 2 }
    rate     = { formula = "orders / events", decimals = 1 }
"#;

/// One report or ranking of [`METRICS`] for one period.
pub struct Case {
    pub definition: Definition,
    pub calendar: Calendar,
    pub period: Period,
    pub question: Arc<Question>,
}

impl Case {
    /// `subject` is the TOML of a report or ranking named `it`, which gets its kind of period here.
    pub fn new(zone: &str, period: &str, subject: &str) -> Self {
        let (calendar, period) = (Calendar::in_zone(zone).unwrap(), period.parse::<Period>().unwrap());
        let text = format!("{METRICS}\n{subject}\nperiod = \"{}\"", period.kind());
        let definition = Catalogue::parse(&text).unwrap().definition("it", 1).unwrap();
        let mut question = Question::of(&definition, calendar.clone(), [].into());
        let window = |lag| (lag, calendar.window(&calendar.earlier(&period, lag)));
        question.windows = question.lags().into_iter().map(window).collect();
        Self { definition, calendar, period, question: question.into() }
    }

    pub fn report(period: &str, by: &[&str], metrics: &[&str]) -> Self {
        Self::new("UTC", period, &format!("[reports.it]\nby = {by:?}\nmetrics = {metrics:?}"))
    }

    /// Each list of batches becomes a segment, of which only the needed columns are read.
    pub fn scan(&self, segments: &[Vec<Batch>]) -> kernel::Result<Partial> {
        let mut scan = Scan::new(self.question.clone());
        for batches in segments {
            let (segment, file) = encode("segment".into(), batches);
            scan.add_segment(&SegmentData::from_file(&segment, &file, &self.question.columns(&segment))?)?;
        }
        Ok(scan.finish())
    }

    pub fn merge(&self, partials: &[Partial]) -> kernel::Result<Figures> {
        let figures = kernel::figures(self.question.clone(), partials)?;
        Ok(match &self.definition.subject {
            Subject::Ranking(ranking) => figures.ranked(ranking.top as usize),
            Subject::Report(_) => figures,
        })
    }

    /// Deals the events out to that many shards.
    pub fn figures(&self, events: &[Event], shards: usize) -> kernel::Result<Figures> {
        let shard = |first| {
            let dealt: Vec<Event> = events.iter().skip(first).step_by(shards).cloned().collect();
            self.scan(&Vec::from_iter((!dealt.is_empty()).then(|| vec![batch(&dealt)])))
        };
        self.merge(&(0..shards).map(shard).collect::<Result<Vec<_>, _>>()?)
    }

    /// Rows and totals as JSON.
    pub fn answer(&self, events: &[Event]) -> (Value, Value) {
        let figures = self.figures(events, 4).unwrap();
        (json!(figures.rows), json!(figures.totals))
    }
}

pub fn batch(events: &[Event]) -> Batch {
    batch_with(events, |texts| texts.into_iter().collect())
}

pub fn batch_with(events: &[Event], mut column: impl FnMut(Vec<&str>) -> Column) -> Batch {
    let mut batch = Batch::new(events.len());
    batch.set("time", Column::integers(events.iter().map(|event| event.time.as_microsecond()).collect()));
    for field in events.iter().flat_map(|event| event.fields.keys()).collect::<BTreeSet<_>>() {
        batch.set(field, column(events.iter().map(|event| event.get(field)).collect()));
    }
    batch
}

pub const DAY: &str = "2026-06-11";

/// A payment at noon on [`DAY`].
pub fn payment(id: impl ToString, amount: &str) -> Event {
    Event::new("payment", &id.to_string(), "2026-06-11T12:00Z".parse().unwrap()).with("amount", amount)
}

pub fn payments(amounts: &[&str]) -> Vec<Event> {
    amounts.iter().enumerate().map(|(id, amount)| payment(id, amount)).collect()
}

pub fn at(time: &str, event: Event) -> Event {
    Event { time: time.parse().unwrap(), ..event }
}

/// In a dictionary, however many of the values differ.
pub fn coded<'a>(values: impl Iterator<Item = Option<&'a str>>) -> Column {
    let array: DictionaryArray<Int32Type> = values.collect();
    Column::Coded(Coded::new(array.keys().clone(), Arc::new(array.values().as_string().clone())))
}
