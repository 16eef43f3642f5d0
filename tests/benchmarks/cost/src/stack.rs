//! The deployed stack, in memory: the real router and engine, one invocation at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
};
use daybook_engine::{Engine, Host, Message, Processors, Settings};
use daybook_storage::{Clock, Lane, ManualClock, Storage};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tower_service::Service;
use yaml_rust2::{Yaml, YamlLoader};

use crate::{
    bill::{Bill, Charge},
    delays::Delays,
    meter::{Meter, Usage},
};

/// A function with less memory gets that share of a processor.
const MEGABYTES_A_PROCESSOR: f64 = 1769.0;
const TIME_FOR_STEPS: SignedDuration = SignedDuration::from_mins(1);
const MINUTES_A_MONTH: f64 = 30.0 * 24.0 * 60.0;
/// Lambda keeps five pollers on each queue, and each asks every 20 seconds.
const POLLS_A_MINUTE: f64 = 5.0 * 3.0;

pub struct Invocation {
    /// A route's method, `tick`, or what a message says to do.
    pub kind: String,
    pub waiting: Duration,
    pub computing: Duration,
    pub usage: Usage,
}

pub struct Stack {
    pub clock: Arc<ManualClock>,
    /// On the same storage, but neither delayed nor billed.
    pub unmetered: Engine,
    storage: Storage,
    meter: Arc<Meter>,
    engine: Engine,
    router: Router,
    template: Yaml,
    /// Off for tests, which must not depend on the machine's speed.
    bills_computing: bool,
    invocations: Vec<Invocation>,
}

impl Stack {
    pub fn new(now: Timestamp, bills_computing: bool) -> Self {
        let clock = ManualClock::new(now);
        let (storage, host) = (Storage::memory(clock.clone()), Host::system(clock.clone()));
        let on = |storage| {
            Engine::new(storage, Host { processors: Processors::Inline, ..host.clone() }, Settings::metered())
        };
        let meter = Arc::new(Meter {
            table: storage.table.clone(),
            delays: Delays::default(),
            usage: Default::default(),
        });
        let engine = on(storage.intercepted(meter.clone()));
        let template =
            YamlLoader::load_from_str(include_str!("../../../../infra/template.yaml")).unwrap().remove(0);
        let requests_per_minute_max =
            template["Parameters"]["RequestsPerMinute"]["Default"].as_i64().unwrap() as u64;
        let router = daybook_web::router(engine.clone(), daybook_web::Options { requests_per_minute_max });
        let unmetered = on(storage.clone());
        Self {
            clock,
            unmetered,
            storage,
            meter,
            engine,
            router,
            template,
            bills_computing,
            invocations: Vec::new(),
        }
    }

    /// The invocations since this was last asked.
    pub fn take(&mut self) -> Vec<Invocation> {
        std::mem::take(&mut self.invocations)
    }

    fn megabytes(&self, function: &str) -> f64 {
        let size = &self.template["Resources"][function]["Properties"]["MemorySize"];
        size.as_str().map_or(size, |name| &self.template["Parameters"][name]["Default"]).as_i64().unwrap()
            as f64
    }

    fn invoke<T>(
        &mut self,
        function: &str,
        kind: &str,
        trigger: Option<Charge>,
        work: impl Future<Output = T>,
    ) -> T {
        let (megabytes, start) = (self.megabytes(function), Instant::now());
        let (outcome, waiting) = self.meter.delays.run(work);
        let computing = if self.bills_computing { start.elapsed() } else { Duration::ZERO };
        let computing = computing.mul_f64((MEGABYTES_A_PROCESSOR / megabytes).max(1.0));
        let mut usage = std::mem::take(&mut *self.meter.usage.lock().unwrap());
        let billed_milliseconds = ((waiting + computing).as_secs_f64() * 1000.0).ceil();
        usage.bill.add(Charge::GigabyteSecond, billed_milliseconds / 1000.0 * megabytes / 1024.0);
        for charge in [Charge::Invocation, Charge::LogKilobyte].into_iter().chain(trigger) {
            usage.bill.add(charge, 1.0);
        }
        self.invocations.push(Invocation { kind: kind.to_owned(), waiting, computing, usage });
        outcome
    }

    /// `target` is a method and an address. The request must succeed.
    pub fn request(&mut self, key: &str, target: &str, body: String) -> Value {
        let (method, address) = target.split_once(' ').unwrap();
        let request =
            Request::builder().method(method).uri(address).header("authorization", format!("Bearer {key}"));
        let mut router = self.router.clone();
        let (status, bytes) = self.invoke("Api", method, Some(Charge::ApiRequest), async {
            let response = router.call(request.body(Body::from(body)).unwrap()).await.unwrap();
            (response.status(), to_bytes(response.into_body(), usize::MAX).await.unwrap())
        });
        assert!(status.is_success(), "{target}: {bytes:?}");
        serde_json::from_slice(&bytes).unwrap()
    }

    pub fn tick(&mut self) {
        let (engine, deadline) = (self.engine.clone(), self.clock.now() + TIME_FOR_STEPS);
        self.invoke("Scheduler", "tick", Some(Charge::ScheduledCall), engine.tick(deadline)).unwrap();
    }

    /// Handles messages until none is visible.
    pub fn work(&mut self) {
        let (engine, deadline) = (self.engine.clone(), self.clock.now() + TIME_FOR_STEPS);
        while let Some((lane, body)) = at_once(self.next_message()) {
            let function = match lane {
                Lane::Posting => "Poster",
                Lane::Today | Lane::History => "Shard",
                Lane::Runs => "Aggregator",
                Lane::Notices => "Notifier",
            };
            let message = Message::decode(&body).unwrap();
            let kind = serde_json::to_value(&message).unwrap()["do"].take();
            self.invoke(function, kind.as_str().unwrap(), None, engine.handle(message, deadline)).unwrap();
        }
    }

    async fn next_message(&self) -> Option<(Lane, String)> {
        for lane in Lane::ALL {
            if let Some(delivery) =
                self.storage.queue.receive(lane, 1, Duration::from_mins(1)).await.unwrap().pop()
            {
                self.storage.queue.acknowledge(lane, &delivery.receipt).await.unwrap();
                return Some((lane, delivery.body));
            }
        }
        None
    }

    /// Thirty days of ticks like this one, with the template's alarms and the polling of its queues.
    pub fn idle_month(&self, tick: Bill) -> Bill {
        let resources = self.template["Resources"].as_hash().unwrap().values();
        let alarms: Vec<_> =
            resources.filter(|each| each["Type"].as_str() == Some("AWS::CloudWatch::Alarm")).collect();
        let metrics =
            alarms.iter().filter(|alarm| alarm["Properties"]["Namespace"].as_str() == Some("Daybook"));
        let mut bill = tick.times(MINUTES_A_MONTH);
        bill.add(Charge::MetricMonth, metrics.count() as f64);
        bill.add(Charge::AlarmMonth, alarms.len() as f64);
        bill.add(Charge::QueueRequest, Lane::ALL.len() as f64 * POLLS_A_MINUTE * MINUTES_A_MONTH);
        bill
    }
}

/// Runs work that meets no delay.
pub fn at_once<T>(work: impl Future<Output = T>) -> T {
    Delays::default().run(work).0
}
