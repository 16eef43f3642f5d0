use daybook_model::{Filter, PeriodKind};
use daybook_storage::SystemClock;
use serde_json::json;

use super::*;
use crate::{Kind, LiveQuery};

const MONTHLY: &str = "[reports.monthly]\nperiod = \"month\"\nmetrics = [\"gross\"]\n";
const TOP: &str = "[rankings.top]\nperiod = \"day\"\nmetric = \"gross\"\ntarget = \"user_id\"\ntop = 4\n";

#[tokio::test]
async fn closing_publishes_what_was_acknowledged_in_a_half_open_window() {
    let world = World::new("").await;
    let edges = [
        ("before", "2026-06-10T23:59:59.999999"),
        ("first", "2026-06-11T00:00"),
        ("last", "2026-06-11T23:59:59.999999"),
        ("after", "2026-06-12T00:00"),
    ];
    world
        .send(&edges.map(|(id, time)| payment_at(id, &format!("{time}+08:00"), "10.25").with("channel", id)))
        .await;
    assert_eq!(world.close(DAY).await.state, RunState::Published);

    let report = json!(world.report(DAY).await.unwrap());
    assert_eq!(
        report["window"],
        json!({"start": "2026-06-10T16:00:00Z", "end": "2026-06-11T16:00:00Z", "timezone": "Asia/Shanghai"})
    );
    assert_eq!(report["totals"], json!([{"orders": "2", "gross": "20.50", "buyers": "0", "net": "20.50"}]));
    assert_eq!([&report["rows"][0]["channel"], &report["rows"][1]["channel"]], ["first", "last"]);
    assert_eq!(
        [&report["revision"], &report["events"], &report["stale"]],
        [&json!(1), &json!(2), &json!(false)]
    );
}

#[tokio::test]
async fn a_day_without_events_publishes_a_zero_report_that_states_its_window() {
    let world = World::new("").await;
    world.close(DAY).await;
    let report = world.report(DAY).await.unwrap();
    assert_eq!((total(&report, "gross").as_str(), report.document.rows.len()), ("0", 0));
    assert_eq!(report.document.window.start, at(BEGINNING));
    assert_mentions(report.note.as_deref(), "no data was received");
}

#[tokio::test]
async fn closing_leaves_what_is_up_to_date_and_revises_what_is_not() {
    let world = World::new("").await;
    world.send(&[sale("a", 100)]).await;
    world.close(DAY).await;
    world.post(&[sale_on("2026-06-09", "elsewhere", 1)]).await;
    assert_eq!(world.close(DAY).await.revision, 1);

    world.send(&[sale("late", 5)]).await;
    assert!(world.report(DAY).await.unwrap().stale);
    world.close(DAY).await;
    world.assert_official(DAY, 2, "105").await;
    let first = world.engine.report(&*world.acme().await, edition(DAY, Some(1))).await.unwrap();
    assert_eq!((total(&first, "gross").as_str(), first.stale), ("100", true));
    assert!(!world.report(DAY).await.unwrap().stale);
}

#[tokio::test]
async fn an_unfinished_window_is_refused_unless_it_was_not_asked_for() {
    let world = World::new(MONTHLY).await;
    let closings = world.ask_to_close(None, "2026-06-10", Some("2026-06-12")).await.unwrap();
    let refused: Vec<_> = closings
        .iter()
        .map(|closing| (closing.period.unwrap().to_string(), closing.refusal.is_some()))
        .collect();
    assert_eq!(
        refused,
        [("2026-06-10".into(), false), ("2026-06-11".into(), false), ("2026-06-12".into(), true)]
    );
    let monthly = world.ask_to_close(Some("monthly"), DAY, None).await.unwrap();
    assert_mentions(monthly[0].refusal.as_deref(), "2026-06 is not over");
    assert_eq!(world.ask_to_close(Some("sale"), DAY, None).await.unwrap_err().kind, Kind::NotFound);
    assert_eq!(world.ask_to_close(None, DAY, Some("2026-06-01")).await.unwrap_err().kind, Kind::Invalid);
    assert_eq!(world.ask_to_close(None, "1900", Some("2026")).await.unwrap_err().kind, Kind::Invalid);
}

#[tokio::test]
async fn a_ranking_has_the_same_digest_from_one_shard_or_sixteen() {
    let mut events = sales(12);
    events.extend([("d", 99), ("c", 100), ("b", 100), ("a", 101)].map(|(user, score)| sale(user, score)));
    let mut digests = Vec::new();
    for (settings, shards) in [(Settings::default(), 1), (tiny_shards(), 16)] {
        let world = World::with(TOP, settings).await;
        world.send(&events).await;
        let run = world.ask_to_close(Some("top"), DAY, None).await.unwrap().remove(0).run.unwrap();
        assert_eq!(world.finish(&run).await.shards.expected, shards);
        let top = Edition { report: "top", ..edition(DAY, None) };
        let document = world.engine.report(&*world.acme().await, top).await.unwrap().document;
        let ranks: Vec<_> =
            document.rows.iter().map(|row| json!([json!(row)["rank"], row.get("target_id")])).collect();
        assert_eq!(json!(ranks), json!([[1, "a"], [2, "b"], [2, "c"], [4, "d"]]));
        digests.push(document.digest);
    }
    assert_eq!(digests[0], digests[1]);
}

#[tokio::test]
async fn a_run_of_500_shards_publishes() {
    let world =
        World::with("[reports.yearly]\nperiod = \"year\"\nmetrics = [\"buyers\"]", tiny_shards()).await;
    let hour = |number: i64| at("2025-01-01T00:00Z") + SignedDuration::from_hours(number * 12);
    let events: Vec<_> =
        (0..500).map(|number| Sent { time: hour(number), ..sale(&number.to_string(), 1) }).collect();
    for half_days in [0, 1] {
        let events: Vec<_> = events.iter().skip(half_days).step_by(2).cloned().collect();
        world.engine.accept(&*world.acme().await, batch(&events), None).await.unwrap();
        world.engine.post(&*world.acme().await).await.unwrap();
    }
    let run = world.ask_to_close(Some("yearly"), "2025", None).await.unwrap().remove(0).run.unwrap();
    let run = world.finish(&run).await;
    assert_eq!((run.state, run.shards.expected, run.shards.done), (RunState::Published, 500, 500));
    let yearly = Edition { report: "yearly", ..edition("2025", None) };
    assert_eq!(total(&world.engine.report(&*world.acme().await, yearly).await.unwrap(), "buyers"), "500");
}

#[tokio::test]
async fn shards_are_even_and_use_every_processor_when_that_pays() {
    let world = World::with("", Settings { segment_rows_max: 5, ..Settings::default() }).await;
    world.post(&sales(100)).await;
    let segments = world
        .engine
        .ledger(&world.acme().await.id)
        .await
        .unwrap()
        .segments(daybook_model::Window::ALL_TIME)
        .await
        .unwrap();
    let sizes = |shard_rows_max, shard_rows_large, processors| {
        let settings = Settings { shard_rows_max, shard_rows_large, ..Settings::default() };
        let shards = crate::runs::divide(segments.clone(), &settings, processors);
        shards.iter().map(|shard| shard.iter().map(|segment| segment.rows).sum()).collect::<Vec<u64>>()
    };
    assert_eq!(sizes(1000, 101, 2), [100]);
    assert_eq!(sizes(1000, 10, 2), [50, 50]);
    assert_eq!(sizes(40, 10, 2), [25, 25, 25, 25]);
}

#[tokio::test]
async fn a_small_run_costs_two_writes_one_object_and_one_message() {
    let world = World::new("").await;
    world.post(&sales(20)).await;
    world.tick().await;
    let (counted, calls) = world.noting(|call| match call {
        StorageCall::Write(_) => Some("write"),
        StorageCall::CreateObject(..) => Some("object"),
        StorageCall::Send(..) => Some("message"),
        _ => None,
    });
    counted.close(DAY).await;
    assert_eq!(*calls.lock().unwrap(), ["write", "message", "object", "write"]);
}

#[tokio::test]
async fn closing_takes_over_from_a_process_that_died_with_the_work() {
    let world = World::with("", Settings { shard_rows_large: 1, ..tiny_shards() }).await;
    world.send(&sales(3)).await;
    let run = world.plan(DAY).await;
    let taken = world.take(Lane::Today).await;
    let hanging = world.through(Hang(|call| matches!(call, StorageCall::CreateObject(..))));
    assert!(tokio::time::timeout(Duration::from_millis(20), hanging.handle(&taken)).await.is_err());

    assert_eq!(world.close(DAY).await.run, run);
    world.assert_official(DAY, 1, "3").await;
    assert!(world.engine.now() < at("2026-06-12T01:00:05+08:00"), "it waited for a lease");
}

struct Hang(fn(StorageCall) -> bool);

#[async_trait::async_trait]
impl Interceptor for Hang {
    async fn before(&self, call: StorageCall<'_>) -> Verdict {
        if self.0(call) { std::future::pending().await } else { Verdict::Proceed }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_engines_on_one_folder_close_the_same_days_once() {
    let folder = tempfile::tempdir().unwrap();
    let open = || {
        let clock = Arc::new(SystemClock::starting_at(at(START)));
        let engine = Engine::new(
            Storage::embedded(folder.path(), clock.clone()).unwrap(),
            Host::system(clock),
            tiny_shards(),
        );
        World { engine, clock: ManualClock::new(at(START)) }
    };
    let worlds = [open(), open()];
    worlds[0].apply(SALES).await;
    worlds[0].post(&sales(6)).await;
    let closes = worlds.clone().map(|world| {
        tokio::spawn(async move {
            let closings = world.ask_to_close(None, "2026-06-01", Some(DAY)).await.unwrap();
            let runs: Vec<RunId> = closings.into_iter().filter_map(|closing| closing.run).collect();
            world.engine.finish(&runs, |_| ()).await.unwrap()
        })
    });
    for close in closes {
        let ends: Vec<_> = close.await.unwrap().iter().map(|run| (run.revision, run.state)).collect();
        assert_eq!(ends, [(1, RunState::Published); 11]);
    }
    worlds[1].assert_official(DAY, 1, "6").await;
}

#[tokio::test]
async fn a_live_query_sees_unposted_events_by_period_dimension_and_filter() {
    let world = World::new("").await;
    world.post(&[sale_on("2026-06-10", "a", 1), sale("b", 20).with("channel", "shop")]).await;
    world.send(&[sale("c", 300).with("user_id", "a"), sale("b", 40).with("channel", "shop")]).await;
    let tenant = world.acme().await;
    let gross = LiveQuery { metrics: vec!["gross".into()], date: "2026-06".into(), ..LiveQuery::default() };

    let daily = LiveQuery { every: Some(PeriodKind::Day), by: vec!["channel".into()], ..gross.clone() };
    assert_eq!(
        json!(world.engine.query(&tenant, &daily).await.unwrap().rows),
        json!([
            {"time.day": "2026-06-10", "channel": "web", "gross": "1"},
            {"time.day": DAY, "channel": "shop", "gross": "40"},
            {"time.day": DAY, "channel": "web", "gross": "300"},
        ])
    );
    let filter: Filter = serde_json::from_value(json!({"channel": "web"})).unwrap();
    let web = world.engine.query(&tenant, &LiveQuery { filter, ..gross.clone() }).await.unwrap();
    assert_eq!(json!(web.totals), json!([{"gross": "301"}]));

    let back = LiveQuery { metrics: vec!["back".into()], date: DAY.into(), ..gross };
    assert_eq!(json!(world.engine.query(&tenant, &back).await.unwrap().totals), json!([{"back": "1"}]));
    let range = LiveQuery { to: Some("2026-06-12".into()), ..back };
    assert_eq!(world.engine.query(&tenant, &range).await.unwrap_err().kind, Kind::Invalid);
}
