mod faults;
mod growth;
mod identity;
pub(crate) mod properties;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use daybook_compute::{
    batch::{Batch, Column},
    segment::Columns,
};
use daybook_model::{Convention, DefinitionFile, Window, Zone, event};
use daybook_reference::Event as Sent;
use daybook_storage::{ManualClock, Storage, intercept::Interceptor};
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    ApplyOptions, Engine, Event, EventName, Host, Ledger, NewTenant, Processors, Random, Scope, Settings,
    Tenant,
};

pub(crate) const NOON: &str = "2026-06-11T12:00:00Z";

pub(crate) struct Seeded(pub u64, pub AtomicU64);

impl Random for Seeded {
    fn next_u64(&self) -> u64 {
        xxh3_64_with_seed(&self.1.fetch_add(1, Ordering::Relaxed).to_le_bytes(), self.0)
    }
}

/// One tenant in UTC, in a store of its own.
#[derive(Clone)]
pub(crate) struct Books {
    pub engine: Engine,
    pub clock: Arc<ManualClock>,
    pub tenant: Tenant,
}

impl Books {
    pub async fn new() -> Self {
        Self::with(0, Settings::default()).await
    }

    pub async fn with(seed: u64, settings: Settings) -> Self {
        let clock = ManualClock::new(at("2026-07-01T00:00:00Z"));
        let host = Host {
            clock: clock.clone(),
            random: Arc::new(Seeded(seed, 0.into())),
            processors: Processors::Inline,
        };
        let engine = Engine::new(Storage::memory(clock.clone()), host, settings);
        Self { tenant: create_tenant(&engine, "acme").await, engine, clock }
    }

    pub async fn neighbour(&self, name: &str) -> Self {
        Self { tenant: create_tenant(&self.engine, name).await, ..self.clone() }
    }

    /// The same store, with something in the way.
    pub fn through(&self, interceptor: impl Interceptor + 'static) -> Self {
        let mut books = self.clone();
        books.engine.storage = self.engine.storage.intercepted(Arc::new(interceptor));
        books
    }

    pub async fn apply(&self, definitions: &str) {
        let options =
            ApplyOptions { dry_run: false, prune: false, scope: Scope::Tenant(self.tenant.id.clone()) };
        self.engine.apply(&DefinitionFile::parse(definitions).unwrap(), &options).await.unwrap();
    }

    pub async fn send(&self, events: &[Sent]) {
        self.engine.accept(&self.tenant, batch(events), None).await.unwrap();
    }

    pub async fn post(&self) -> Ledger {
        self.engine.post(&self.tenant).await.unwrap()
    }

    pub async fn void(&self, id: &str) -> u64 {
        self.engine.void(&self.tenant, &[payment_named(id)], "a mistake").await.unwrap()
    }

    pub async fn restore(&self, id: &str) -> u64 {
        self.engine.restore(&self.tenant, &[payment_named(id)], "").await.unwrap()
    }

    /// Once the journal is posted, each event as `id=amount`, sorted.
    pub async fn amounts(&self) -> Vec<String> {
        let events = events_of(&self.post().await).await;
        events.iter().map(|event| format!("{}={}", event.get("id"), event.get("amount"))).collect()
    }

    pub async fn object_keys(&self) -> Vec<String> {
        self.engine.objects_under("").await.unwrap().into_iter().map(|object| object.key).collect()
    }
}

async fn create_tenant(engine: &Engine, name: &str) -> Tenant {
    let new = NewTenant { name: name.to_owned(), convention: Convention::new(Zone::utc()), group: None };
    engine.create_tenant(new).await.unwrap().record
}

pub(crate) fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

pub(crate) fn payment(id: &str, amount: impl ToString) -> Sent {
    payment_at(id, NOON, amount)
}

pub(crate) fn payment_at(id: &str, time: &str, amount: impl ToString) -> Sent {
    Sent::new("payment", id, at(time)).with("amount", amount)
}

fn payment_named(id: &str) -> EventName {
    EventName { feed: None, event_type: "payment".to_owned(), id: id.to_owned() }
}

pub(crate) fn batch(events: &[Sent]) -> Batch {
    let mut batch = Batch::new(events.len());
    for name in events.iter().flat_map(|event| event.fields.keys()).collect::<std::collections::BTreeSet<_>>()
    {
        batch.set(name, events.iter().map(|event| event.get(name)).collect());
    }
    batch
        .set(event::TIME, Column::integers(events.iter().map(|event| event.time.as_microsecond()).collect()));
    batch
}

/// Every live event, in the order of identities.
pub(crate) async fn events_of(ledger: &Ledger) -> Vec<Sent> {
    let mut events = Vec::new();
    for segment in ledger.segments(Window::ALL_TIME).await.unwrap() {
        for batch in ledger.fetch(&segment, &Columns::All).await.unwrap().batches().unwrap() {
            let batch = batch.unwrap();
            for Event { event_type, id, time, fields, .. } in
                (0..batch.rows()).map(|row| Event::of(&batch, row))
            {
                events.push(Sent { time, fields }.with("type", event_type).with("id", id));
            }
        }
    }
    events.sort_by_cached_key(|event| ["feed", "type", "id"].map(|field| event.get(field).to_owned()));
    events
}
