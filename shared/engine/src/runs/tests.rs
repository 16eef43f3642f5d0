mod backfill;
mod closing;
mod direct;
mod evidence;
mod failure;
mod isolation;
mod metered;
mod races;
mod readiness;
mod revisions;
mod scheduling;
mod tonight;
mod week;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_model::DefinitionFile;
use daybook_reference::Event as Sent;
use daybook_storage::{
    Lane, ManualClock, Storage,
    intercept::{Call as StorageCall, Interceptor, Verdict},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Actor, ApplyOptions, CloseRequest, Closing, Edition, Engine, EventName, Host, Message, OfficialReport,
    Processors, RerunRequest, Result, RunFilter, RunId, RunState, RunView, Scope, Settings, Stored, Tenant,
    Tick, WaitingFor,
    ledger::tests::{Seeded, at, batch, payment_at},
};

pub(crate) const DAY: &str = "2026-06-11";
/// The day begins, its report starts, and its report is due, in Shanghai.
pub(crate) const BEGINNING: &str = "2026-06-11T00:00+08:00";
pub(crate) const START: &str = "2026-06-12T02:00+08:00";
pub(crate) const DUE: &str = "2026-06-12T08:00+08:00";

/// More keys for the report, and further tables, can be appended.
pub(crate) const SALES: &str = r#"
[tenants.acme]
timezone = "Asia/Shanghai"

[metrics]
orders = { event = "payment", aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount" }
refunds = { event = "refund", aggregate = "sum", field = "amount" }
buyers = { event = "payment", aggregate = "distinct", field = "user_id" }
back = { event = "payment", aggregate = "retained", field = "user_id", lag = 1 }
net = { formula = "gross - refunds" }

[reports.sales]
period = "day"
by = ["channel"]
metrics = ["orders", "gross", "buyers", "net"]
"#;

/// A store in memory, whose time passes and whose messages are handled only when a test says so.
#[derive(Clone)]
pub(crate) struct World {
    pub engine: Engine,
    pub clock: Arc<ManualClock>,
}

/// A payment at noon on the usual day.
pub(crate) fn sale(id: &str, amount: impl ToString) -> Sent {
    sale_on(DAY, id, amount)
}

pub(crate) fn sale_on(day: &str, id: &str, amount: impl ToString) -> Sent {
    payment_at(id, &format!("{day}T12:00+08:00"), amount).with("channel", "web").with("user_id", id)
}

/// That many payments of 1.
fn sales(count: usize) -> Vec<Sent> {
    (0..count).map(|number| sale(&format!("p{number}"), 1)).collect()
}

/// Each event gets a shard of its own.
fn tiny_shards() -> Settings {
    Settings { segment_rows_max: 1, shard_rows_max: 1, ..always_staged() }
}

/// Small runs go the way of large ones.
fn always_staged() -> Settings {
    Settings { direct_rows_below: 0, ..Settings::default() }
}

fn edition(date: &str, revision: Option<u32>) -> Edition<'_> {
    Edition { report: "sales", date, revision }
}

fn total(report: &OfficialReport, metric: &str) -> String {
    report.document.totals.row(0).get(metric).unwrap_or("null").to_owned()
}

fn because(reason: &str) -> RerunRequest {
    RerunRequest { reason: reason.to_owned(), definition: None, notify: false }
}

#[track_caller]
fn assert_mentions(text: Option<&str>, part: &str) {
    assert!(text.is_some_and(|text| text.contains(part)), "{text:?} lacks {part:?}");
}

impl World {
    /// The usual report, applied when the usual day began, which has now ended.
    pub async fn new(more: &str) -> Self {
        Self::with(more, Settings::default()).await
    }

    pub async fn staging(more: &str) -> Self {
        Self::with(more, always_staged()).await
    }

    pub async fn with(more: &str, settings: Settings) -> Self {
        let world = Self::empty(BEGINNING, settings);
        world.apply(&format!("{SALES}{more}")).await;
        world.tick().await;
        world.set("2026-06-12T01:00+08:00");
        world
    }

    pub fn empty(now: &str, settings: Settings) -> Self {
        let clock = ManualClock::new(at(now));
        let host = Host {
            clock: clock.clone(),
            random: Arc::new(Seeded(7, 0.into())),
            processors: Processors::Inline,
        };
        Self { engine: Engine::new(Storage::memory(clock.clone()), host, settings), clock }
    }

    /// The same store, with something in the way.
    pub fn through(&self, interceptor: impl Interceptor + 'static) -> Self {
        let mut world = self.clone();
        world.engine.storage = self.engine.storage.intercepted(Arc::new(interceptor));
        world
    }

    /// The same store, and a list of what `note` makes of each call to it.
    pub fn noting<T: Send + 'static>(
        &self,
        note: impl Fn(StorageCall) -> Option<T> + Send + Sync + 'static,
    ) -> (Self, Arc<Mutex<Vec<T>>>) {
        let notes = Arc::new(Mutex::new(Vec::new()));
        let shared = notes.clone();
        let world = self.through(move |call: StorageCall| {
            shared.lock().unwrap().extend(note(call));
            Verdict::Proceed
        });
        (world, notes)
    }

    pub async fn apply(&self, text: &str) {
        let options = ApplyOptions { dry_run: false, prune: true, scope: Scope::Everything };
        self.engine.apply(&DefinitionFile::parse(text).unwrap(), &options).await.unwrap();
    }

    pub fn set(&self, now: &str) {
        self.clock.set(at(now));
    }

    pub async fn acme(&self) -> Stored<Tenant> {
        self.engine.tenant("acme").await.unwrap()
    }

    /// Each segment's worth is posted apart, but for the last, which is only acknowledged.
    pub async fn send(&self, events: &[Sent]) {
        let tenant = self.acme().await;
        for (place, events) in events.chunks(self.engine.settings.segment_rows_max).enumerate() {
            if place > 0 {
                self.engine.post(&tenant).await.unwrap();
            }
            self.engine.accept(&tenant, batch(events), None).await.unwrap();
        }
    }

    pub async fn post(&self, events: &[Sent]) {
        self.send(events).await;
        self.engine.post(&*self.acme().await).await.unwrap();
    }

    pub async fn void(&self, id: &str) {
        let name = EventName { feed: None, event_type: "payment".to_owned(), id: id.to_owned() };
        self.engine.void(&*self.acme().await, &[name], "a mistake").await.unwrap();
    }

    pub async fn seal(&self, feed: &str, date: &str, expected: &[(&str, &str)]) {
        let expected = expected.iter().map(|(metric, value)| ((*metric).to_owned(), value.parse().unwrap()));
        self.engine.seal(&*self.acme().await, feed, date, expected.collect()).await.unwrap();
    }

    fn deadline(&self) -> Timestamp {
        self.engine.now() + SignedDuration::from_mins(1)
    }

    /// A tick whose messages stay in the queues.
    pub async fn tick_only(&self) -> Tick {
        self.engine.tick(self.deadline()).await.unwrap()
    }

    pub async fn tick(&self) -> Tick {
        let tick = self.tick_only().await;
        self.drain().await;
        tick
    }

    pub async fn drain(&self) {
        self.engine.drain().await.unwrap();
    }

    /// With a tick after each.
    pub async fn pass_minutes(&self, minutes: u32) {
        for _ in 0..minutes {
            self.clock.advance(Duration::from_mins(1));
            self.tick().await;
        }
    }

    /// Takes a lane's messages out of the queue, in the order of their delivery.
    pub async fn take(&self, lane: Lane) -> Vec<Message> {
        let (queue, mut messages) = (&self.engine.storage.queue, Vec::new());
        while let Some(delivery) = queue.receive(lane, 1, Duration::from_mins(1)).await.unwrap().pop() {
            queue.acknowledge(lane, &delivery.receipt).await.unwrap();
            messages.push(Message::decode(&delivery.body).unwrap());
        }
        messages
    }

    pub async fn handle(&self, messages: &[Message]) {
        for message in messages {
            self.engine.handle(message.clone(), self.deadline()).await.unwrap();
        }
    }

    pub async fn work_lane(&self, lane: Lane) {
        self.handle(&self.take(lane).await).await;
    }

    pub async fn ask_to_close(
        &self,
        report: Option<&str>,
        date: &str,
        to: Option<&str>,
    ) -> Result<Vec<Closing>> {
        let request = CloseRequest {
            report: report.map(str::to_owned),
            date: date.to_owned(),
            to: to.map(str::to_owned),
        };
        Ok(self.engine.close_all(None, 1000, &request, &Actor::Owner).await?.items)
    }

    /// Plans the usual report, and leaves its shards in the queue.
    pub async fn plan(&self, date: &str) -> RunId {
        let closing = self.ask_to_close(Some("sales"), date, None).await.unwrap().remove(0);
        closing.run.unwrap_or_else(|| panic!("refused: {:?}", closing.refusal))
    }

    pub async fn finish(&self, run: &RunId) -> RunView {
        self.engine.finish(std::slice::from_ref(run), |_| ()).await.unwrap().remove(0)
    }

    pub async fn close(&self, date: &str) -> RunView {
        self.finish(&self.plan(date).await).await
    }

    pub async fn rerun(&self, request: &RerunRequest, key: Option<&str>) -> Result<RunView> {
        self.engine.rerun(&self.acme().await, "sales", DAY, request, key, &Actor::Owner).await
    }

    pub async fn run(&self, run: &RunId) -> RunView {
        self.engine.run(run).await.unwrap()
    }

    pub async fn runs(&self, date: &str) -> Vec<RunView> {
        let filter =
            RunFilter { report: Some("sales".to_owned()), date: Some(date.to_owned()), newest_first: false };
        self.engine.runs(&*self.acme().await, &filter, None).await.unwrap().items
    }

    pub async fn states(&self, date: &str) -> Vec<RunState> {
        self.runs(date).await.iter().map(|run| run.state).collect()
    }

    pub async fn waiting_for(&self, date: &str) -> Option<WaitingFor> {
        self.runs(date).await.pop()?.waiting_for
    }

    pub async fn report(&self, date: &str) -> Result<OfficialReport> {
        self.engine.report(&*self.acme().await, edition(date, None)).await
    }

    /// The official revision of any report, and its gross total.
    pub async fn gross_of(&self, report: &str, date: &str) -> (u32, String) {
        let report =
            self.engine.report(&*self.acme().await, Edition { report, date, revision: None }).await.unwrap();
        (report.document.revision, total(&report, "gross"))
    }

    pub async fn assert_official(&self, date: &str, revision: u32, gross: &str) {
        assert_eq!(self.gross_of("sales", date).await, (revision, gross.to_owned()), "{date}");
    }

    /// The keys of the tenant's objects in one area, such as `staged`.
    pub async fn objects(&self, area: &str) -> Vec<String> {
        let objects =
            self.engine.objects_under(&format!("t/{}/{area}/", self.acme().await.id)).await.unwrap();
        objects.into_iter().map(|object| object.key).collect()
    }

    /// Changes one bit of an object, counted from its end.
    pub async fn damage(&self, key: &str, from_end: usize) {
        let mut bytes = self.engine.fetch(key).await.unwrap().to_vec();
        let place = bytes.len().saturating_sub(from_end);
        bytes[place] ^= 1;
        self.engine.storage.objects.delete(&[key.to_owned()]).await.unwrap();
        self.engine.store(key, bytes.into()).await.unwrap();
    }
}
