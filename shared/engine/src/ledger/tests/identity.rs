use daybook_model::Decimal;
use daybook_storage::intercept::{Call, Verdict};

use super::*;
use crate::{IdempotencyKey, Kind};

fn day(date: &str) -> Window {
    daybook_model::Calendar::in_zone("UTC").unwrap().parse_window(date).unwrap()
}

#[tokio::test]
async fn overlapping_batches_count_each_event_once_and_tenants_stay_apart() {
    let books = Books::new().await;
    let other = books.neighbour("other").await;
    books.send(&[payment("a", 1), payment("b", 2)]).await;
    books.post().await;
    books.send(&[payment("b", 2), payment("c", 4)]).await;
    other.send(&[payment("a", 50)]).await;
    assert_eq!(books.amounts().await, ["a=1", "b=2", "c=4"]);
    assert_eq!(other.amounts().await, ["a=50"]);
}

#[tokio::test]
async fn a_repeat_is_no_change_even_with_other_trailing_zeros() {
    let books = Books::new().await;
    books.send(&[payment("a", "19.90")]).await;
    let first = books.post().await;
    books.send(&[payment("a", "19.9")]).await;
    assert_eq!(books.amounts().await, ["a=19.90"]);
    assert_eq!(books.post().await.changes(Window::ALL_TIME, first.version()).await.unwrap(), []);
}

#[tokio::test]
async fn a_correction_can_move_an_event_to_another_day() {
    let books = Books::new().await;
    books
        .send(&[payment_at("a", "2026-06-11T23:59:59Z", 10), payment_at("b", "2026-06-13T00:00:00Z", 1)])
        .await;
    let before = books.post().await;
    books.send(&[payment_at("a", "2026-06-12T00:00:01Z", 10)]).await;
    let after = books.post().await;

    for (date, segments, changes) in [("2026-06-11", 0, 1), ("2026-06-12", 1, 1), ("2026-06-13", 1, 0)] {
        assert_eq!(after.segments(day(date)).await.unwrap().len(), segments);
        assert_eq!(after.changes(day(date), before.version()).await.unwrap().len(), changes);
    }
    assert_eq!(events_of(&before).await[0].time, at("2026-06-11T23:59:59Z"));
    let (moved, count) = after.moved_since(&before, day("2026-06"), 10).await.unwrap();
    let times = [&moved[0].before, &moved[0].after].map(|event| event.as_ref().unwrap().time.to_string());
    assert_eq!((count, times), (1, ["2026-06-11T23:59:59Z", "2026-06-12T00:00:01Z"].map(String::from)));
}

#[tokio::test]
async fn the_later_accepted_wins_in_whatever_order_entries_are_posted() {
    for (amounts, winner) in [(vec![100, 80], "a=80"), (vec![100, 80, 100], "a=100")] {
        for late in 0..amounts.len() {
            let books = Books::new().await;
            let held = Arc::new(std::sync::Mutex::new(Vec::new()));
            let holder = held.clone();
            let holding = books.through(move |call: Call| match call {
                Call::Write(actions) => {
                    *holder.lock().unwrap() = actions.to_vec();
                    Verdict::Fail
                }
                _ => Verdict::Proceed,
            });
            for (place, amount) in amounts.iter().enumerate() {
                let engine = if place == late { &holding.engine } else { &books.engine };
                let accepted = engine.accept(&books.tenant, batch(&[payment("a", amount)]), None).await;
                assert_eq!(accepted.is_err(), place == late);
                books.post().await;
            }
            let actions = held.lock().unwrap().clone();
            let _ = books.engine.storage.table.write(actions).await.unwrap();
            assert_eq!(books.amounts().await, [winner], "{amounts:?} with entry {late} landing last");
        }
    }
}

#[tokio::test]
async fn a_higher_version_beats_a_later_acceptance() {
    let books = Books::new().await;
    books
        .send(&[payment("a", 80).with("event_version", 10), payment("a", 100).with("event_version", 9)])
        .await;
    books.post().await;
    books.send(&[payment("a", 70).with("event_version", 2)]).await;
    assert_eq!(books.amounts().await, ["a=80"]);
}

#[tokio::test]
async fn a_batch_that_contradicts_itself_is_refused_whole() {
    let books = Books::new().await;
    let events = [payment("z", 5), payment("a", 1), payment("z", 5), payment("a", 2)];
    let error = books.engine.accept(&books.tenant, batch(&events), None).await.unwrap_err();
    assert!(
        error.kind == Kind::Invalid && error.message.contains("events 2 and 4 are both payment `a`"),
        "{error}"
    );
    assert!(books.amounts().await.is_empty());
}

#[tokio::test]
async fn a_voided_event_stays_void_until_it_is_restored() {
    let books = Books::new().await;
    books.send(&[payment("a", 10), payment("b", 20), payment("c", 9000)]).await;
    assert_eq!([books.void("c").await, books.void("c").await, books.restore("a").await], [1, 0, 0]);
    books.send(&[payment("c", 9000)]).await;
    assert_eq!(books.amounts().await, ["a=10", "b=20"]);
    books.send(&[payment("c", 90)]).await;
    assert_eq!(books.amounts().await, ["a=10", "b=20"]);
    assert_eq!(books.restore("c").await, 1);
    assert_eq!(books.amounts().await, ["a=10", "b=20", "c=90"]);
}

#[tokio::test]
async fn voiding_an_unknown_event_voids_nothing() {
    let books = Books::new().await;
    books.send(&[payment("a", 10), payment("b", 1).with("feed", "shop")]).await;
    let error = books.engine.void(&books.tenant, &["a", "b"].map(payment_named), "why").await.unwrap_err();
    assert!(
        error.kind == Kind::NotFound && error.message.contains("id `b`; if it came in a feed"),
        "{error}"
    );
    assert_eq!(books.amounts().await, ["a=10", "b=1"]);
}

#[tokio::test]
async fn an_event_without_a_time_keeps_its_first() {
    let books = Books::new().await;
    for time in ["2026-06-11T23:59:59Z", "2026-06-12T00:00:01Z"] {
        books.send(&[payment_at("a", time, 10).with(event::UNTIMED, 1)]).await;
        assert_eq!(events_of(&books.post().await).await, [payment_at("a", "2026-06-11T23:59:59Z", 10)]);
    }
}

#[tokio::test]
async fn events_without_ids_are_new_unless_their_key_is_repeated() {
    let books = Books::new().await;
    let key = |digest: &str| IdempotencyKey { key: "order-1".to_owned(), request_digest: digest.to_owned() };
    let accept = async |key: Option<IdempotencyKey>| {
        books.engine.accept(&books.tenant, batch(&[payment("", 1)]), key.as_ref()).await
    };
    let first = accept(Some(key("one"))).await.unwrap();
    books.post().await;
    assert_eq!(accept(Some(key("one"))).await.unwrap(), first);
    assert_eq!(accept(Some(key("other"))).await.unwrap_err().kind, Kind::Conflict);
    assert_eq!(books.amounts().await, [format!("{}-1=1", first.batch)]);
    accept(None).await.unwrap();
    assert_eq!(books.amounts().await.len(), 2);
}

#[tokio::test]
async fn a_live_ledger_has_unposted_entries_and_stores_nothing() {
    let books = Books::new().await;
    books.send(&[payment("a", 1), payment("b", 2)]).await;
    let posted = books.post().await;
    books.send(&[payment("b", 3), payment("c", 4)]).await;
    let objects = books.object_keys().await;

    let live = books.engine.live_ledger(&books.tenant).await.unwrap();
    assert_eq!(events_of(&live).await, [payment("a", 1), payment("b", 3), payment("c", 4)]);
    assert_eq!(books.object_keys().await, objects);
    assert_eq!(books.engine.ledger(&books.tenant.id).await.unwrap().pin(), posted.pin());
}

#[tokio::test]
async fn a_seal_covers_what_was_acknowledged_before_it_and_can_be_corrected() {
    let books = Books::new().await;
    books.apply("metrics.orders = { aggregate = 'count' }").await;
    let seal = async |date, metric: &str, count: u64| {
        books
            .engine
            .seal(&books.tenant, "shop", date, [(metric.to_owned(), Decimal::from(count))].into())
            .await
    };
    books.send(&[payment("a", 1)]).await;
    seal("2026-06-11", "orders", 2).await.unwrap();
    let corrected = seal("2026-06-11", "orders", 1).await.unwrap();
    seal("2026-06-09", "orders", 0).await.unwrap();

    let ledger = books.engine.ledger(&books.tenant.id).await.unwrap();
    assert_eq!(events_of(&ledger).await.len(), 1);
    assert_eq!(ledger.sealed_through("shop"), Some(day("2026-06-11").end));
    assert_eq!(ledger.seals(day("2026-06-11")).await.unwrap(), [corrected]);
    assert!(seal("2026-06-11", "order", 1).await.unwrap_err().message.contains("`orders`"));
    assert_eq!(seal("2026-07-01", "orders", 1).await.unwrap_err().kind, Kind::Conflict);
}
