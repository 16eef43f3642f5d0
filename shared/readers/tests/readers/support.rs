use std::sync::Arc;

use daybook_compute::batch::Batch;
use daybook_model::{Calendar, Catalogue, event, instant};
use daybook_readers::{BytesSource, Recipient, Refusal, Request, Source, Summary, read_all};
use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

pub const GROSS: &str = "gross = { aggregate = 'sum', field = 'amount' }";

pub fn now() -> Timestamp {
    "2026-12-31T00:00:00Z".parse().unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

pub fn source(content: impl AsRef<[u8]>) -> Arc<dyn Source> {
    Arc::new(BytesSource::new("sales.csv", content.as_ref().to_vec()))
}

pub fn recipient(zone: &str, metrics: &str) -> Recipient {
    Recipient::new(
        Calendar::in_zone(zone).unwrap(),
        Catalogue::parse(&format!("[metrics]\n{metrics}")).unwrap(),
    )
}

/// `mapping` is the body of a mapping in TOML.
pub fn request_for(recipients: Vec<(&str, Recipient)>, mapping: &str) -> Arc<Request> {
    let mapping = Catalogue::parse(&format!("[mappings.m]\n{mapping}")).unwrap().mappings["m"].clone();
    let recipients = recipients.into_iter().map(|(name, recipient)| (name.to_owned(), recipient)).collect();
    Arc::new(Request { mapping, recipients, now: now() })
}

/// For a tenant in UTC that sums `amount`.
pub fn request(mapping: &str) -> Arc<Request> {
    request_for(vec![("acme", recipient("UTC", GROSS))], mapping)
}

#[derive(Debug)]
pub struct Read {
    pub batches: Vec<(usize, Batch)>,
    pub summary: Summary,
}

impl Read {
    pub fn column(&self, name: &str) -> Vec<String> {
        self.batches.iter().flat_map(|(_, batch)| column(batch, name)).collect()
    }

    pub fn events(&self) -> Vec<String> {
        self.batches.iter().flat_map(|(_, batch)| events(batch)).collect()
    }
}

pub fn column(batch: &Batch, name: &str) -> Vec<String> {
    match name {
        event::TIME => batch.times().iter().map(|time| instant(*time).to_string()).collect(),
        _ => (0..batch.rows()).map(|row| batch.text(name, row)).collect(),
    }
}

/// Each event's fields as `name=value`, without its line.
pub fn events(batch: &Batch) -> Vec<String> {
    let names = batch.columns().map(|(name, _)| name).filter(|name| *name != event::LINE);
    let columns: Vec<_> = names.map(|name| (name, column(batch, name))).collect();
    let event = |row: usize| {
        let filled = columns.iter().filter(|(_, values)| !values[row].is_empty());
        filled.map(|(name, values)| format!("{name}={}", values[row])).collect::<Vec<_>>().join(" ")
    };
    (0..batch.rows()).map(event).collect()
}

pub fn try_read(content: impl AsRef<[u8]>, request: Arc<Request>) -> Result<Read, Refusal> {
    read_all(source(content), request).map(|(batches, summary)| Read { batches, summary })
}

#[track_caller]
pub fn read(content: impl AsRef<[u8]>, mapping: &str) -> Read {
    match try_read(&content, request(mapping)) {
        Ok(read) => read,
        Err(refusal) => panic!("{refusal}\n{}", String::from_utf8_lossy(content.as_ref())),
    }
}

#[track_caller]
pub fn assert_refused(content: impl AsRef<[u8]>, mapping: &str, expected: &str) {
    match try_read(content, request(mapping)) {
        Ok(read) => panic!("expected `{expected}`, but read {:?}", read.events()),
        Err(refusal) => {
            assert!(refusal.to_string().contains(expected), "expected `{expected}` in: {refusal}")
        }
    }
}

/// A file with an id, a time and this column.
pub fn file_with(heading: &str, values: &[&str]) -> String {
    let rows = values
        .iter()
        .enumerate()
        .map(|(row, value)| format!("p{row},2026-06-11,\"{}\"\n", value.replace('"', "\"\"")));
    format!("id,time,{heading}\n{}", rows.collect::<String>())
}
