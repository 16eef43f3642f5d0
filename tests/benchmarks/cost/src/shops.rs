//! The work that is measured: shops with the sales and the report of the other benchmarks.

use std::{sync::Arc, time::Duration};

use daybook_engine::{Actor, Grant, ImportRequest, access::Role};
use daybook_readers::{BytesSource, Source};
use daybook_storage::Clock;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::stack::{Invocation, Stack, at_once};

const DAY: &str = "2026-06-11";
const NEXT_DAY: &str = "2026-06-12";
/// Tenants are made then, so that their first clean-up comes after their first report.
const FOUNDING: &str = "2026-06-11T12:00+08:00";
const REPORT_STARTS: &str = "2026-06-12T02:00+08:00";
const TENANTS_A_REQUEST: usize = 1000;

pub struct Shops {
    pub stack: Stack,
    count: usize,
    /// An admin's, of the first shop.
    key: String,
    events_made: u64,
}

fn name(number: usize) -> String {
    format!("shop{number:06}")
}

fn sale(number: u64, time: Timestamp) -> Value {
    let hash = |salt| xxh3_64_with_seed(&number.to_le_bytes(), salt);
    let skewed = |salt, size: f64| ((hash(salt) as f64 / u64::MAX as f64).powi(2) * size) as usize;
    let money = |cents: usize| format!("{}.{:02}", cents / 100, cents % 100);
    let cents = 100 + skewed(2, 99_900.0);
    json!({
        "id": format!("ev_{:016x}", hash(0)),
        "type": if hash(1) % 20 == 0 { "refund" } else { "payment" },
        "time": time,
        "amount": money(cents),
        "fee": money(cents * 6 / 1000),
        "channel": (["web", "app", "store", "partner", "phone"][skewed(3, 4.99)]),
        "region": format!("reg-{:02}", skewed(4, 30.0)),
        "sku": format!("sku-{:04}", skewed(5, 5000.0)),
        "user_id": format!("u{}", skewed(6, 1e6)),
    })
}

impl Shops {
    pub fn open(count: usize, bills_computing: bool) -> Self {
        let mut stack = Stack::new(FOUNDING.parse().unwrap(), bills_computing);
        let engine = stack.unmetered.clone();
        let operator = at_once(engine.create_first_operator_key()).unwrap().unwrap().key;
        let (one_report, _) = include_str!("../../daybook.toml").split_once("[reports.sums]").unwrap();
        for numbers in Vec::from_iter(0..count).chunks(TENANTS_A_REQUEST) {
            let entry =
                |number: &usize| format!("[tenants.{}]\ntimezone = \"Asia/Shanghai\"\n", name(*number));
            let tenants: String = numbers.iter().map(entry).collect();
            stack.request(&operator, "POST /api/definitions", format!("{one_report}{tenants}"));
        }
        let tenant = Some(at_once(engine.tenant(&name(0))).unwrap().record);
        let grant = Grant { role: Role::Admin, tenant, ..Grant::operator() };
        let key = at_once(engine.create_key(&Actor::Owner, grant)).unwrap().key;
        let mut shops = Self { stack, count, key, events_made: 0 };
        shops.settle();
        shops
    }

    /// Does whatever is due, off the record.
    fn settle(&mut self) {
        at_once(self.stack.unmetered.work_until_nothing_is_due()).unwrap();
        self.stack.take();
    }

    fn sales(&mut self, times: impl Iterator<Item = Timestamp>) -> String {
        let line = |time| {
            self.events_made += 1;
            format!("{}\n", sale(self.events_made, time))
        };
        times.map(line).collect()
    }

    /// Gives each shop that many sales on the report's day, and waits for the report's time.
    pub fn trade(&mut self, events: i32) {
        let start: Timestamp = format!("{DAY}T00:00+08:00").parse().unwrap();
        let lines =
            self.sales((0..events).map(|number| start + SignedDuration::from_hours(24) / events * number));
        let file: [Arc<dyn Source>; 1] = [Arc::new(BytesSource::new("sales.jsonl", lines))];
        self.stack.clock.set(start + SignedDuration::from_hours(24));
        for number in 0..self.count {
            let request = ImportRequest { tenant: Some(name(number)), ..ImportRequest::default() };
            at_once(self.stack.unmetered.import(&request, &file, &|_| ())).unwrap();
        }
        self.settle();
    }

    pub fn tick(&mut self) -> Vec<Invocation> {
        self.stack.tick();
        self.stack.take()
    }

    /// The tick that starts every shop's report. Its messages stay in the queues.
    pub fn start_reports(&mut self) -> Vec<Invocation> {
        self.stack.clock.set(REPORT_STARTS.parse().unwrap());
        self.tick()
    }

    /// From that tick to the last publication.
    pub fn close(&mut self, events: i32) -> Vec<Invocation> {
        let mut invocations = self.start_reports();
        self.stack.work();
        invocations.extend(self.stack.take());
        let engine = &self.stack.unmetered;
        for tenant in at_once(engine.all_tenants(None)).unwrap() {
            let edition = daybook_engine::Edition { report: "sales", date: DAY, revision: None };
            assert_eq!(at_once(engine.report(&tenant, edition)).unwrap().document.events, events as u64);
        }
        invocations
    }

    /// Both steps of every shop's daily clean-up.
    pub fn clean_up(&mut self) -> Vec<Invocation> {
        for hours in [12, 1] {
            self.stack.clock.advance(Duration::from_hours(hours));
            self.stack.tick();
            self.stack.work();
        }
        self.stack.take()
    }

    pub fn show(&mut self) -> Vec<Invocation> {
        self.stack.request(&self.key, &format!("GET /api/reports/sales/{DAY}"), String::new());
        self.stack.take()
    }

    pub fn query(&mut self, of_today: bool) -> Vec<Invocation> {
        let date = if of_today { NEXT_DAY } else { DAY };
        let target = format!("GET /api/query?metric=gross&metric=buyers&by=channel&date={date}");
        self.stack.request(&self.key, &target, String::new());
        self.stack.take()
    }

    pub fn accept(&mut self, events: usize) {
        let lines = self.sales(std::iter::repeat_n(self.stack.clock.now(), events));
        assert_eq!(self.stack.request(&self.key, "POST /api/events", lines)["accepted"], events);
    }

    /// The first shop sends batches at a steady pace, and then the stack runs until all is posted.
    pub fn ingest(&mut self, batches: u32, events: usize, pause: Duration) -> Vec<Invocation> {
        for _ in 0..batches {
            self.accept(events);
            self.pass(pause);
        }
        self.pass(Duration::from_mins(8));
        self.stack.take()
    }

    fn pass(&mut self, mut time: Duration) {
        let minute = |stack: &Stack| stack.clock.now().as_second() / 60;
        while !time.is_zero() {
            let (step, before) = (time.min(Duration::from_secs(1)), minute(&self.stack));
            self.stack.clock.advance(step);
            time -= step;
            if minute(&self.stack) > before {
                self.stack.tick();
            }
            self.stack.work();
        }
    }
}
