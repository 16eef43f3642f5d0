//! With a stand-in for the database, a pull is killed at each of its storage calls in turn.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use async_trait::async_trait;
use daybook_engine::{Engine, Host, NewTenant, Processors, Settings};
use daybook_model::{Convention, Window, Zone};
use daybook_readers::database::{
    Connection, Databases, Extract, Failure, Horizon, Page, PageBuilder, Primary, Selection, Snapshot,
};
use daybook_storage::{
    Clock, ManualClock, Storage,
    intercept::{Call, Verdict},
};
use jiff::Timestamp;

use crate::shop::{DAY, orders, secret};

const TIME: &str = "2026-06-11 12:00:00";

/// Rows with these ids, which have never changed. Each is a page.
struct Table(&'static [&'static str], Timestamp);

struct Reading(&'static [&'static str], Vec<&'static str>, PageBuilder);

#[async_trait]
impl Databases for Table {
    async fn open(
        &self,
        _: &Connection,
        extract: &Extract,
        horizon: &mut Horizon,
    ) -> Result<Box<dyn Snapshot>, Failure> {
        horizon.observe(Some(&Primary { now: self.1, ..Primary::default() }), None);
        let pages = PageBuilder::new(extract, ["id", "created_at", "updated_at"].map(str::to_owned).into())?;
        Ok(Box::new(Reading(self.0, Vec::new(), pages)))
    }
}

#[async_trait]
impl Snapshot for Reading {
    async fn select(&mut self, selection: &Selection) -> Result<(), Failure> {
        let is_selected = |id: &&str| match selection {
            Selection::Changed { since, newcomers, from_id } => {
                (since.is_none() || !newcomers.is_empty())
                    && from_id.as_ref().is_none_or(|from| *id >= from[0].as_str())
            }
            Selection::Within { .. } => true,
        };
        self.1 = self.0.iter().rev().copied().filter(is_selected).collect();
        self.2.restart();
        Ok(())
    }

    async fn next_page(&mut self) -> Result<Option<Page>, Failure> {
        self.1.pop().into_iter().for_each(|id| self.2.push(|place| [id, TIME, TIME][place]));
        Ok(self.2.page())
    }
}

/// A first pull, then one that finds a row deleted. Says whether the fatal call was reached.
async fn survives(fatal: u32) -> bool {
    let clock = ManualClock::new("2026-06-12T01:00:00Z".parse().unwrap());
    let storage = Storage::memory(clock.clone());
    let engine_on = |storage: &Storage, ids| {
        let host = Host { processors: Processors::Inline, ..Host::system(clock.clone()) };
        Engine::new(storage.clone(), host, Settings::default())
            .with_databases(Arc::new(Table(ids, clock.now())))
    };
    let engine = engine_on(&storage, &[]);
    let new = NewTenant { name: "acme".into(), convention: Convention::new(Zone::utc()), group: None };
    let tenant = engine.create_tenant(new).await.unwrap();
    engine.set_database("shop", Connection::new(secret("UNUSED"))).await.unwrap();
    engine.set_feed("orders", Some(&tenant), orders(), false).await.unwrap();

    let calls = Arc::new(AtomicU32::new(0));
    for ids in [&["1", "2", "3"][..], &["1", "3"]] {
        let (counter, is_spared) = (calls.clone(), calls.load(Ordering::Relaxed) > fatal);
        let dying =
            storage.intercepted(Arc::new(move |_: Call| match counter.fetch_add(1, Ordering::Relaxed) {
                call if call < fatal || is_spared => Verdict::Proceed,
                call if call == fatal => Verdict::LoseReply,
                _ => Verdict::Fail,
            }));
        let day_end = tenant.calendar.day_start(tenant.calendar.day_of(clock.now()));
        for (storage, is_last) in [(&dying, false), (&storage, true)] {
            let pulled = engine_on(storage, ids).pull_here("orders", Some(&tenant.id)).await;
            let ledger = engine.post(&tenant).await.unwrap();
            let rows: u64 =
                ledger.segments(Window::ALL_TIME).await.unwrap().iter().map(|segment| segment.rows).sum();
            let is_sealed = ledger.sealed_through("orders") == Some(day_end);
            assert!(!is_sealed || rows == ids.len() as u64, "sealed over {rows} rows: {fatal}");
            assert!(!is_last || is_sealed && pulled.is_ok(), "it did not recover: {fatal}");
            clock.advance(std::time::Duration::from_secs(600));
        }
        clock.set(clock.now() + DAY);
    }
    calls.load(Ordering::Relaxed) > fatal
}

#[tokio::test]
async fn wherever_a_pull_dies_it_has_sealed_nothing_early_and_the_next_finishes() {
    let mut fatal = 0;
    while survives(fatal).await {
        fatal += 1;
    }
    assert!(fatal > 50, "{fatal}");
}
