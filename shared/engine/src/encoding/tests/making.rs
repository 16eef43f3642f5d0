//! Makes a small store that has every kind of item and object, and every kind of unfinished work.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use async_trait::async_trait;
use daybook_compute::artifact::Format;
use daybook_model::DefinitionFile;
use daybook_readers::{
    BytesSource,
    database::{
        Connection, Databases, Extract, Failure, Horizon, Page, Primary, SecretName, Selection, Snapshot,
    },
};
use daybook_storage::{
    Action, Lane,
    intercept::{Call, Verdict},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fixture::world_in;
use crate::{
    Actor, ApplyOptions, Caller, Edition, FeedSettings, Grant, IdempotencyKey, ImportRequest, Scope,
    Settings, UploadFile,
    access::{Answer, Deed, Log, RequestMeter, Turn, WriteRequest},
    files::sha256,
    ledger::tests::{at, batch},
    notices::{Courier, Letter, Setback},
    runs::tests::{DAY, SALES, World, sale, sale_on},
};

pub(super) const FROZEN_AT: &str = "2026-06-13T12:00+08:00";
pub(super) const DOWNLOADED: Edition = Edition { report: "sales", date: DAY, revision: Some(1) };
pub(super) const OBJECT_KINDS: &[&str] = &[
    "/manifests/",
    "/pages/",
    "/segments/",
    "/retired/",
    "/index/",
    "/spills/",
    "/remnants/",
    "/kept/",
    "/journal/",
    "/plans/",
    "/staged/",
    "/artifacts/",
    "/rollups/",
    ".part",
];
/// a 100, b 25 as corrected, the import's 4, keyed 8, the upload's 16 and 32, late 1000, the large
/// batch's 2 of 64, and the new 0.50. The voided c and the undone import are gone.
pub(super) const FINAL_GROSS: &str = r#""gross":"1313.50""#;

const MORE: &str = r#"
[reports.monthly]
period = "month"
metrics = ["gross", "buyers"]

[reports.sealed]
period = "day"
since = "2026-06-11"
metrics = ["orders", "back"]
feeds = ["till"]

[rankings.best]
period = "week"
metric = "gross"
target = "user_id"

[subscriptions.books]
webhook = "https://books.test/hook"

[mappings.till]
type = "payment"
"#;

const GROUP: &str = r#"
group = "shops"
[tenants.corner]
timezone = "America/Vancouver"
day_starts = "04:00"

[metrics]
orders = { aggregate = "count" }

[reports.weekly]
period = "week"
metrics = ["orders"]
"#;

/// A receiver that is down, and a database without rows.
pub(super) struct Quiet;

#[async_trait]
impl Courier for Quiet {
    async fn carry(&self, _: &Letter) -> Result<(), Setback> {
        Err(Setback::passing("nobody answers"))
    }
}

#[async_trait]
impl Databases for Quiet {
    async fn open(
        &self,
        _: &Connection,
        _: &Extract,
        horizon: &mut Horizon,
    ) -> Result<Box<dyn Snapshot>, Failure> {
        horizon.observe(Some(&Primary { now: at(FROZEN_AT), ..Primary::default() }), None);
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl Snapshot for Quiet {
    async fn select(&mut self, _: &Selection) -> Result<(), Failure> {
        Ok(())
    }

    async fn next_page(&mut self) -> Result<Option<Page>, Failure> {
        Ok(None)
    }
}

pub(super) fn request<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

/// An event without an id, which only its key keeps from counting twice.
pub(super) async fn send_keyed(world: &World) {
    let key = IdempotencyKey { key: "once".to_owned(), request_digest: String::new() };
    world.engine.accept(&*world.acme().await, batch(&[sale("", 8)]), Some(&key)).await.unwrap();
}

/// Gives the partitions that it wrote to, but for the deleted tenant's.
pub(super) async fn make(target: &Path) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { shard_rows_max: 16, ..Settings::default() };
    let (world, written) = world_in(folder.path(), "2026-06-11T13:00+08:00", 1, settings).noting(|call| {
        let Call::Write(actions) = call else { return None };
        Some(actions.iter().map(|action| action.key().partition.clone()).collect::<Vec<_>>())
    });
    world.apply(&format!("{SALES}{MORE}")).await;
    world.apply(GROUP).await;
    books(&world).await;
    statistics(&world).await;
    access(&world).await;
    for now in ["2026-06-12T14:00+08:00", "2026-06-13T10:50+08:00"] {
        world.set(now);
        world.tick().await;
        world.work_for_an_hour().await;
    }
    world.set(FROZEN_AT);
    world.engine.download(&*world.acme().await, DOWNLOADED, Format::Csv).await.unwrap();
    let lifetime = request(json!({ "metric_code": "gross", "period_type": "lifetime" }));
    world.engine.leaders(&*world.acme().await, &lifetime, None, 1).await.unwrap();
    unfinished_runs(&world).await;
    unfinished_pulls(&world).await;
    unfinished_events(&world).await;
    let gone = unfinished_changes(&world).await;
    drop(world);

    // A backup has no free pages, and no queue.
    daybook_storage::folder::back_up(folder.path(), target).unwrap();
    fs::copy(folder.path().join("queue.sqlite"), target.join("queue.sqlite")).unwrap();
    fs::remove_file(target.join("opening.lock")).unwrap();
    let written = written.lock().unwrap().concat();
    written.into_iter().filter(|partition| !partition.starts_with(&gone)).collect()
}

fn for_acme() -> ImportRequest {
    ImportRequest { tenant: Some("acme".to_owned()), ..ImportRequest::default() }
}

fn file(id: &str, amount: u32) -> String {
    format!("type,id,time,amount\npayment,{id},{DAY} 09:00,{amount}\n")
}

async fn import(world: &World, id: &str, amount: u32) -> String {
    let source = std::sync::Arc::new(BytesSource::new("till.csv", file(id, amount)));
    world.engine.import(&for_acme(), &[source], &|_| ()).await.unwrap().import.unwrap()
}

/// Enough days for pages and a stored plan, and a day that is revised.
async fn books(world: &World) {
    let days = (1..=34).map(|back| jiff::civil::date(2026, 6, 1) - jiff::Span::new().days(back));
    let history = days.map(|day| sale_on(&day.to_string(), &format!("on-{day}"), 1));
    world.post(&history.chain([sale("a", 100), sale("b", 20), sale("c", 3)]).collect::<Vec<_>>()).await;
    world.set("2026-06-12T01:00+08:00");
    world.close(DAY).await;
    world.close("2026-04-28").await;
    world.post(&[sale("b", 25)]).await;
    world.void("c").await;
    send_keyed(world).await;
    import(world, "imported", 4).await;
    let wrong = import(world, "wrong", 999).await;
    world.engine.undo_import(&*world.acme().await, &wrong, "the wrong file").await.unwrap();
    world.seal("till", DAY, &[("orders", "0")]).await;
    let rerun = request(json!({ "reason": "late facts" }));
    world.finish(&world.rerun(&rerun, Some("once")).await.unwrap().run).await;
}

async fn statistics(world: &World) {
    let (engine, acme) = (&world.engine, world.acme().await);
    let visits = |mut more: Value| {
        more["metric_code"] = json!("visits");
        more
    };
    engine.define_metric(&acme, &request(visits(json!({})))).await.unwrap();
    engine.define_dimension(&acme, &request(json!({ "dimension_code": "user_id" }))).await.unwrap();
    engine.configure(&acme, &request(visits(json!({ "retention_days": 400 })))).await.unwrap();
    let target = json!({ "dimension_key": "user_id", "target_id": "a", "target_name": "张三" });
    engine.describe_target(&acme, &request(target)).await.unwrap();
    let increment = request(visits(json!({ "dimension_values": { "user_id": "a" }, "delta": 3 })));
    engine.increment(&acme, &[increment], None, None).await.unwrap();
    engine.make_snapshot(&acme, &request(visits(json!({}))), &Actor::Owner).await.unwrap();
    engine.reset(&acme, &request(visits(json!({}))), &Actor::Owner).await.unwrap();
    engine.purge(&acme, &request(json!({ "before_date": "2026-04-29" }))).await.unwrap();
}

async fn access(world: &World) {
    let (engine, acme) = (&world.engine, world.acme().await);
    engine.create_key(&Actor::Owner, Grant::operator()).await.unwrap();
    engine.signing_secret(&acme, &Caller::owner(), "books", false).await.unwrap();
    for log in [Log::Operators, Log::of(Some(&acme.id)), Log::Group("shops".to_owned())] {
        let deed = Deed::new("example", &json!({})).once_for(Some("once"));
        engine.audited(log, &Actor::Owner, deed, async { Ok(()) }).await.unwrap();
    }
    let write = WriteRequest {
        actor: &Actor::Owner,
        tenant: None,
        idempotency_key: "once",
        target: "POST /",
        body: b"",
    };
    let Turn::First(claim) = engine.take_turn(write).await.unwrap() else { panic!("it is a repeat") };
    engine.settle(claim, Some(Answer { status: 204, body: String::new() })).await.unwrap();
    let meter = RequestMeter::new(10);
    for _ in 0..2 {
        _ = meter.admit(engine, &acme.id).await.unwrap();
    }
}

/// News that is not yet told, a run with one shard done, a revision to come, and a backfill.
async fn unfinished_runs(world: &World) {
    world.post(&[sale("late", 1000)]).await;
    world.plan(DAY).await;
    for lane in [Lane::Today, Lane::Runs] {
        world.work_lane(lane).await;
    }
    world.ask_to_close(Some("monthly"), "2026-05", None).await.unwrap();
    world.handle(&world.take(Lane::Today).await[..1]).await;
    let backfill =
        request(json!({ "report": "sales", "date": "2026-05-01", "to": "2026-05-02", "reason": "history" }));
    world.engine.backfill(&[world.acme().await], &backfill, &Actor::Owner).await.unwrap();
    world.post(&[sale_on("2026-06-12", "next", 7)]).await;
}

/// One feed's worker dies with the database's only slot, and another feed waits for that.
async fn unfinished_pulls(world: &World) {
    let acme = world.acme().await;
    let connection =
        Connection { queries_max: 1, ..Connection::new(SecretName::Variable("SHOP".to_owned())) };
    world.engine.set_database("shop", connection).await.unwrap();
    let dying = world.through(|call: Call| match call {
        Call::Write([Action::Delete(key, _)]) if key.partition.ends_with("/slots") => Verdict::Fail,
        _ => Verdict::Proceed,
    });
    for feed in ["orders", "returns"] {
        let source = Extract { table: Some(feed.to_owned()), ..Extract::default() };
        let settings = FeedSettings { source, ..FeedSettings::default() };
        world.engine.set_feed(feed, Some(&acme), settings, false).await.unwrap();
        let pulled = dying.engine.pull_here(feed, Some(&acme.id)).await;
        assert_eq!(pulled.is_err(), feed == "orders");
    }
}

/// An upload that is half read, and entries in the journal, one of them large enough to be a file.
async fn unfinished_events(world: &World) {
    world.seal("till", "2026-06-12", &[]).await;
    let files = [file("first", 16), file("second", 32)];
    let described =
        files.iter().map(|text| UploadFile { name: "till.csv".to_owned(), size: text.len() as u64 });
    let upload = world.engine.begin_upload(for_acme(), described.collect()).await.unwrap();
    for (part, text) in (0..).zip(&files) {
        world.engine.upload_part(&upload, part, text.clone().into()).await.unwrap();
    }
    world
        .engine
        .submit_upload(&upload.upload, files.map(|text| sha256(text.as_bytes())).into())
        .await
        .unwrap();
    world.engine.advance_upload(&upload.upload, world.engine.now() - Duration::from_secs(2)).await.unwrap();

    let large = |id: &str| sale(id, 64).with("note", id.repeat(7000));
    world.send(&[large("large"), large("bulky")]).await;
    world.send(&[sale_on("2026-06-13", "today", 5)]).await;
}

/// A tenant that is yet to be erased, whose keys it gives the start of, and changed definitions.
async fn unfinished_changes(world: &World) -> String {
    world.apply("[tenants.gone]\ntimezone = \"UTC\"").await;
    let gone = format!("t/{}/", world.engine.tenant("gone").await.unwrap().id);
    world.engine.delete_tenant("gone").await.unwrap();
    world.apply(&format!("{SALES}{}", MORE.replace("back", "net"))).await;
    let dying = world.through(|call: Call| match call {
        Call::GetItem(key) if key.sort == "spread" => Verdict::Fail,
        _ => Verdict::Proceed,
    });
    let changed = DefinitionFile::parse(&format!("{GROUP}name = \"The week\"")).unwrap();
    let options = ApplyOptions { dry_run: false, prune: false, scope: Scope::Everything };
    let _cut_short = dying.engine.apply(&changed, &options).await;
    gone
}
