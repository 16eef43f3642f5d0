use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use daybook_readers::BytesSource;
use daybook_storage::intercept::{Call, Interceptor, Verdict};
use futures_util::{FutureExt, future::BoxFuture};

use super::*;
use crate::{
    Edition, ImportRequest, LiveQuery, RerunRequest,
    ledger::tests::{batch, events_of, payment_at},
};

const SALES: &str = r#"
[metrics]
all = { aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount" }
buyers = { event = "payment", aggregate = "distinct", field = "user_id" }
[reports.sales]
period = "day"
metrics = ["all", "gross"]
"#;

async fn purge(books: &Books, request_body: Value) -> Result<Purge> {
    books.engine.purge(&books.tenant, &request(request_body)).await
}

fn lifetime(metric: &str) -> Value {
    json!({ "metric_code": metric, "period_type": "lifetime" })
}

/// Orders of 1, 2, 4 and 8, and a payment of ten times as much with each.
async fn with_history() -> Books {
    let books = shop().await;
    books.apply_file(SALES, false).await.unwrap();
    for (date, user, delta) in
        [("2026-05-20", "a", 1), ("2026-06-10", "a", 2), ("2026-06-20", "b", 4), ("2026-07-10", "a", 8)]
    {
        books.order(user, delta, date).await;
        books
            .send(&[payment_at(date, &format!("{date}T08:00:00Z"), 10 * delta)
                .with("user_id", user)
                .with("till", "t")])
            .await;
    }
    books
}

async fn assert_lifetimes(books: &Books) {
    assert_eq!(books.shown(lifetime("orders")).await, ["lifetime agent,a 11/11", "lifetime agent,b 4/4"]);
    assert_eq!(books.top(lifetime("gross"), Some("user_id")).await.unwrap(), ["a=110", "b=40"]);
    assert_eq!(books.top(lifetime("all"), None).await.unwrap(), ["=4"]);
}

#[tokio::test]
async fn each_level_keeps_the_totals_of_longer_periods() {
    let books = with_history().await;
    let before = |date, period| json!({ "before_date": date, "period_type": period });
    let dry = purge(&books, with(before("2026-06-15", "hourly"), json!({ "dry_run": true }))).await.unwrap();
    assert_eq!((dry.events, events_of(&books.post().await).await.len()), (4, 8));

    let june = |period| json!({ "period_type": period, "date": "2026-06" });
    assert_eq!(purge(&books, before("2026-06-15", "hourly")).await.unwrap().events, 4);
    assert_eq!(events_of(&books.post().await).await.len(), 4);
    refused(books.counters(june("hourly")).await, Kind::Conflict, "before 2026-06-15 have been purged");
    assert_eq!(books.shown(june("daily")).await, ["2026-06-10 agent,a 2/2", "2026-06-20 agent,b 4/4"]);
    assert_lifetimes(&books).await;

    assert_eq!(purge(&books, before("2026-06-25", "daily")).await.unwrap().events, 2);
    refused(books.counters(june("daily")).await, Kind::Conflict, "too small");
    refused(books.top(json!({ "start_date": "2026-06-24" }), None).await, Kind::Conflict, "too small");
    assert_eq!(books.shown(june("monthly")).await, ["2026-06 agent,a 2/2", "2026-06 agent,b 4/4"]);
    assert_eq!(books.top(json!({ "start_date": "2026-06-25" }), None).await.unwrap(), ["=8"]);
    assert_lifetimes(&books).await;

    purge(&books, before("2026-07-01", "monthly")).await.unwrap();
    refused(books.counters(june("monthly")).await, Kind::Conflict, "lifetime statistics remain");
    assert_eq!(books.shown(json!({ "period_type": "monthly" })).await, ["2026-07 agent,a 8/8"]);
    assert_lifetimes(&books.restarted()).await;
    assert_eq!(books.top(lifetime("buyers"), None).await.unwrap(), ["=2"]);
    refused(purge(&books, before("2026-07-16", "daily")).await, Kind::Invalid, "today at the latest");
}

#[tokio::test]
async fn nothing_is_recomputed_into_a_smaller_figure() {
    let books = with_history().await;
    books.close_report("sales", "2026-06-10").await;
    purge(&books, json!({ "before_date": "2026-07-01" })).await.unwrap();
    books.work_at("2026-07-15T11:00:00Z").await;
    let (engine, tenant) = (&books.engine, books.stored_tenant().await);
    let report = engine
        .report(&tenant, Edition { report: "sales", date: "2026-06-10", revision: None })
        .await
        .unwrap();
    assert_eq!(
        (json!(report.document.totals), report.stale),
        (json!([{ "all": "1", "gross": "20" }]), false)
    );

    let rerun: RerunRequest = request(json!({ "reason": "a test" }));
    refused(
        engine.rerun(&tenant, "sales", "2026-06-10", &rerun, None, &Actor::Owner).await,
        Kind::Conflict,
        "purged",
    );
    assert!(books.close_report("sales", "2026-06-20").await.refusal.unwrap().contains("purged"));
    let query: LiveQuery = request(json!({ "metrics": ["gross"], "date": "2026" }));
    refused(engine.query(&tenant, &query).await, Kind::Conflict, "purged");
    // `books.tenant` was read before the purge.
    refused(
        books.increment(json!([of_orders(json!({ "date": "2026-06-30" }))])).await,
        Kind::Conflict,
        "can no longer be added",
    );
    refused(
        engine.accept(&books.tenant, batch(&[payment_at("p", "2026-01-01T00:00:00Z", 1)]), None).await,
        Kind::Conflict,
        "purged",
    );

    let file = BytesSource::new("old.csv", "type,id,time,amount\npayment,p,2026-06-30,1\n");
    let import = ImportRequest { tenant: Some("acme".into()), ..ImportRequest::default() };
    refused(
        engine.import(&import, &[Arc::new(file)], &|_| ()).await,
        Kind::Conflict,
        "old.csv: events before",
    );

    let later = "[metrics]\ntop = { event = \"payment\", aggregate = \"max\", field = \"amount\" }\n[dimensions]\ntill = {}";
    books.apply_file(later, false).await.unwrap();
    refused(books.top(lifetime("top"), None).await, Kind::Conflict, "defined or changed after");
    refused(books.top(lifetime("gross"), Some("till")).await, Kind::Conflict, "was no dimension");
    books.define(json!({ "metric_code": "visits" })).await.unwrap();
    assert_eq!(books.top(lifetime("visits"), None).await.unwrap(), ["=0"]);
    assert_lifetimes(&books).await;
}

#[tokio::test]
async fn a_scheduled_run_that_lost_its_events_fails_with_the_reason() {
    let books = with_history().await;
    books.apply_file("[reports.monthly]\nperiod = \"month\"\nmetrics = [\"gross\"]", false).await.unwrap();
    assert_eq!(
        purge(&books, json!({ "before_date": "2026-07-12" })).await.unwrap().unpublished_reports,
        ["monthly"]
    );
    books.work_at("2026-08-01T03:00:00Z").await;
    let edition = |report, date| Edition { report, date, revision: None };
    refused(
        books.engine.report(&books.tenant, edition("monthly", "2026-07")).await,
        Kind::NotFound,
        "failed: events before",
    );
    books.engine.report(&books.tenant, edition("sales", "2026-07-31")).await.unwrap();
}

#[tokio::test]
async fn retention_takes_only_its_metrics_events_once_its_rankings_are_published() {
    let books = with_history().await;
    books.configure(json!({ "retention_days": 2, "enable_ranking": true })).await.unwrap();
    let held = books.configure(json!({ "metric_code": "gross", "retention_days": 2 })).await.unwrap();
    assert_eq!(held.retention_held_by, ["all", "buyers"]);
    let kept = async || {
        events_of(&books.post().await).await.iter().filter(|event| event.get("type") == "orders").count()
    };
    books.work_at("2026-07-15T11:00:00Z").await;
    assert_eq!(kept().await, 1);
    refused(
        books.counters(json!({ "date": "2026-06-30" })).await,
        Kind::Conflict,
        "`orders` events before 2026-07-01",
    );
    books.send(&[payment_at("late", "2026-06-10T09:00:00Z", 0).with("user_id", "a")]).await;
    assert_eq!(books.close_report("sales", "2026-06-10").await.refusal, None);
    books.void("late").await;

    books.work_at("2026-08-01T03:00:00Z").await;
    books.work_at("2026-08-02T00:00:00Z").await;
    assert_eq!(kept().await, 0);
    let july = request(of_orders(json!({ "ranking_period": "monthly", "ranking_date": "2026-07" })));
    assert_eq!(
        books.engine.snapshot(&books.tenant, &july).await.unwrap().items[0].rank_value.to_string(),
        "8"
    );
    assert_lifetimes(&books).await;
}

#[tokio::test]
async fn a_reset_outlives_the_events_before_it() {
    let books = with_history().await;
    books
        .engine
        .reset(&books.tenant, &request(of_orders(json!({ "period_type": "monthly" }))), &Actor::Owner)
        .await
        .unwrap();
    books.order("a", 1, "2026-07-12").await;
    purge(&books, json!({ "before_date": "2026-07-11" })).await.unwrap();
    assert_eq!(books.shown(json!({ "period_type": "monthly" })).await, ["2026-07 agent,a 9/1"]);
    purge(&books, json!({ "before_date": "2026-07-13" })).await.unwrap();
    assert_eq!(books.shown(json!({ "period_type": "monthly" })).await, ["2026-07 agent,a 9/null"]);
}

#[tokio::test]
async fn retired_rows_and_index_entries_go_too() {
    let books = with_history().await;
    let old = |amount| {
        Vec::from_iter((0..70).map(|day| {
            payment_at(
                &format!("p{day}"),
                &(at("2025-01-01T00:00:00Z") + Duration::from_hours(24 * day)).to_string(),
                amount,
            )
        }))
    };
    for amount in [1, 0] {
        books.send(&old(amount)).await;
        books.post().await;
    }
    books.send(&[payment_at("voided", "2026-07-14T00:00:00Z", 5)]).await;
    books.void("voided").await;
    purge(&books, json!({ "before_date": "2026-07-01", "period_type": "monthly" })).await.unwrap();

    let keys = books.post().await.keys().await.unwrap();
    let objects = books.engine.objects_under("").await.unwrap();
    let sizes = |folder| {
        objects
            .iter()
            .filter(|object| keys.contains(&object.key) && object.key.contains(folder))
            .map(|object| object.size)
            .collect::<Vec<_>>()
    };
    assert_eq!([sizes("/segments/").len(), sizes("/remnants/").len(), sizes("/retired/").len()], [1, 1, 2]);
    assert!(sizes("/index/").iter().sum::<u64>() < 100);
    books
        .send(&[
            payment_at("voided", "2026-07-14T00:00:00Z", 5),
            payment_at("2026-07-10", "2026-07-10T08:00:00Z", 80).with("user_id", "a"),
        ])
        .await;
    assert_eq!(books.top(lifetime("gross"), None).await.unwrap(), ["=150"]);
}

#[tokio::test]
async fn clean_up_deletes_the_purged_inputs_of_a_report_and_spares_the_totals() {
    let books = with_history().await;
    for date in ["2026-06-10", "2026-07-10"] {
        books.close_report("sales", date).await;
    }
    let edition = |date| Edition { report: "sales", date, revision: None };
    let input =
        books.engine.manifest(&books.tenant, edition("2026-06-10")).await.unwrap().inputs.remove(0).key;
    for (day, is_purged) in [(17, false), (25, true)] {
        if is_purged {
            purge_june(books.clone()).await;
        }
        for time in ["00:00", "01:00"] {
            books.clock.set(at(&format!("2026-07-{day}T{time}:00Z")));
            books.engine.clean(&books.tenant.id).await.unwrap();
        }
        assert_eq!(books.object_keys().await.contains(&input), !is_purged);
    }
    books.engine.report(&books.tenant, edition("2026-06-10")).await.unwrap();
    refused(books.engine.verify(&books.tenant, edition("2026-06-10")).await, Kind::Conflict, "purged");
    assert!(books.engine.verify(&books.tenant, edition("2026-07-10")).await.unwrap().matches);
    assert_lifetimes(&books.restarted()).await;
}

/// Does something else just before one call to storage.
struct Intruder {
    calls_left: AtomicUsize,
    work: Mutex<Option<BoxFuture<'static, ()>>>,
}

#[async_trait]
impl Interceptor for Intruder {
    async fn before(&self, _: Call<'_>) -> Verdict {
        let work =
            (self.calls_left.fetch_sub(1, Ordering::Relaxed) == 0).then(|| self.work.lock().unwrap().take());
        if let Some(work) = work.flatten() {
            work.await;
        }
        Verdict::Proceed
    }
}

fn interrupted(books: &Books, calls: usize, work: impl Future<Output = ()> + Send + 'static) -> Books {
    books.through(Intruder { calls_left: calls.into(), work: Mutex::new(Some(work.boxed())) })
}

async fn purge_june(books: Books) {
    purge(&books, json!({ "before_date": "2026-07-01" })).await.unwrap();
}

#[tokio::test]
async fn a_poster_reader_or_writer_that_a_purge_overtakes_counts_nothing_twice() {
    for calls in [0, 3, 4, 5, 6, 7] {
        let books = with_history().await;
        interrupted(&books, calls, purge_june(books.clone())).post().await;
        assert_lifetimes(&books).await;

        let books = with_history().await;
        let reader = interrupted(&books, calls + 1, purge_june(books.clone()));
        assert_eq!(reader.top(lifetime("gross"), None).await.unwrap(), ["=150"], "after {calls} calls");

        let books = with_history().await;
        let repeat = batch(&[payment_at("2026-06-10", "2026-06-10T08:00:00Z", 20)
            .with("user_id", "a")
            .with("till", "t")]);
        let accepted = interrupted(&books, calls % 4, purge_june(books.clone()))
            .engine
            .accept(&books.tenant, repeat, None)
            .await;
        assert!(accepted.err().is_none_or(|error| error.message.contains("purged")));
        assert_lifetimes(&books).await;
    }
}

#[tokio::test]
async fn a_purge_that_fails_at_any_step_loses_no_total_and_is_finished_by_the_tick() {
    for (failing, verdict) in (0..).step_by(7).zip([Verdict::Fail, Verdict::LoseReply].into_iter().cycle()) {
        let (books, calls) = (with_history().await, Arc::new(AtomicUsize::new(0)));
        let counted = calls.clone();
        let faulty = books.through(move |_: Call| {
            if counted.fetch_add(1, Ordering::Relaxed) == failing { verdict } else { Verdict::Proceed }
        });
        let _may_fail = purge(&faulty, json!({ "before_date": "2026-07-01" })).await;
        assert_lifetimes(&books).await;
        books.work_at("2026-07-15T11:00:00Z").await;
        let expected = if books.stored_tenant().await.horizons.is_empty() { 8 } else { 2 };
        assert_eq!(events_of(&books.post().await).await.len(), expected, "call {failing}");
        assert_lifetimes(&books).await;
        if calls.load(Ordering::Relaxed) <= failing {
            break;
        }
    }
}

/// A repeat and a new payment of June, which a purge would take, and one of July.
async fn import_late_file(books: Books) -> Result<crate::ImportReceipt> {
    let file = "type,id,time,amount,user_id,till\n\
        payment,2026-06-10,2026-06-10T08:00:00Z,20,a,t\n\
        payment,june,2026-06-15T08:00:00Z,1000,a,t\n\
        payment,july,2026-07-02T08:00:00Z,2000,a,t\n";
    let request = ImportRequest { tenant: Some("acme".to_owned()), ..ImportRequest::default() };
    books.engine.import(&request, &[Arc::new(BytesSource::new("late.csv", file))], &|_| ()).await
}

/// Takes the outcome of work that was to change the lifetime total, and may be refused for a purge.
async fn assert_done_or_refused<T>(books: &Books, outcome: Result<T>, [done, refused]: [&str; 2]) -> bool {
    assert!(outcome.as_ref().err().is_none_or(|error| error.message.contains("purged")));
    books.work_at("2026-07-15T11:00:00Z").await;
    assert_eq!(
        books.top(lifetime("gross"), None).await.unwrap(),
        [if outcome.is_ok() { done } else { refused }]
    );
    assert!(books.engine.check_whole(None).await.unwrap().findings.is_empty());
    outcome.is_ok()
}

#[tokio::test]
async fn an_import_that_a_purge_overtakes_at_any_step_counts_whole_or_is_refused() {
    for calls in 0.. {
        let books = with_history().await;
        books.post().await;
        let outcome = import_late_file(interrupted(&books, calls, purge_june(books.clone()))).await;
        if assert_done_or_refused(&books, outcome, ["=3150", "=150"]).await {
            return assert!(calls > 5);
        }
    }
}

#[tokio::test]
async fn an_import_that_overtakes_a_purge_at_any_step_counts_whole_or_is_refused() {
    for calls in 0.. {
        let (books, (outcome, imported)) = (with_history().await, tokio::sync::oneshot::channel());
        books.post().await;
        let importer = books.clone();
        purge_june(interrupted(
            &books,
            calls,
            async move { _ = outcome.send(import_late_file(importer).await) },
        ))
        .await;
        if !assert_done_or_refused(&books, imported.await.unwrap(), ["=3150", "=150"]).await {
            return assert!(calls > 1);
        }
    }
}

#[tokio::test]
async fn an_import_is_undone_whole_before_a_purge_and_not_at_all_after_it() {
    for calls in 0.. {
        let books = with_history().await;
        let import = import_late_file(books.clone()).await.unwrap().import.unwrap();
        let undoer = interrupted(&books, calls, purge_june(books.clone()));
        let outcome = undoer.engine.undo_import(&books.tenant, &import, "the wrong file").await;
        let is_undone = assert_done_or_refused(&books, outcome, ["=150", "=3150"]).await;
        let listed = books.engine.imports(&books.tenant, None).await.unwrap().items;
        assert_eq!(listed[0].undone.is_some(), is_undone);
        if is_undone {
            return assert!(calls > 1);
        }
    }
}

#[tokio::test]
async fn an_import_is_not_undone_once_a_purge_has_taken_what_it_replaced() {
    let books = with_history().await;
    let file = "type,id,time,amount,user_id,till\npayment,2026-06-10,2026-07-02T08:00:00Z,20,a,t\n";
    let request = ImportRequest { tenant: Some("acme".to_owned()), ..ImportRequest::default() };
    let moved =
        books.engine.import(&request, &[Arc::new(BytesSource::new("moved.csv", file))], &|_| ()).await;
    purge_june(books.clone()).await;
    let outcome = books.engine.undo_import(&books.tenant, &moved.unwrap().import.unwrap(), "a mistake").await;
    assert!(!assert_done_or_refused(&books, outcome, ["=130", "=150"]).await);
}
