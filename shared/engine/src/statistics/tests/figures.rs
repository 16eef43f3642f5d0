use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use daybook_model::{Period, PeriodKind};
use daybook_storage::intercept::{Call, Verdict};
use futures_util::future::join_all;

use super::*;
use crate::{
    IdempotencyKey, LiveQuery, Random,
    ledger::{
        Branch, Draft, Workspace,
        tests::{Seeded, payment_at},
    },
    records::Race,
};

#[tokio::test]
async fn a_large_day_is_rolled_up_in_lots_that_count_each_event_once() {
    let settings = Settings { segment_rows_max: 1, shard_rows_large: 1, ..Settings::default() };
    let books = shop_with(settings).await;
    let total =
        async |day| books.top(json!({ "start_date": day, "end_date": day }), Some("user_id")).await.unwrap();
    for day in [TODAY, "2026-07-14"] {
        for count in 1..=10 {
            books.order("7", count, day).await;
            books.post().await;
            assert_eq!(total(day).await, [format!("7={}", count * (count + 1) / 2)]);
        }
    }
    let branches = books.engine.ledger(&books.tenant.id).await.unwrap().root_branches();
    let size = |branch: &Branch| if let Branch::Segments(lot) = branch { lot.len() } else { 0 };
    assert_eq!(branches.iter().map(size).collect::<Vec<_>>(), [4, 4, 1, 1, 4, 4, 1, 1]);
}

#[tokio::test]
async fn increments_are_exact_at_once_whatever_the_order_of_keys() {
    let books = shop().await;
    let increments = r#"[
        {"metric_code": "orders", "dimension_values": {"role": "agent", "user_id": 7}, "delta": 90071992547409.93},
        {"metric_code": "orders", "dimension_values": {"User_ID": "7", "role": "agent"}, "delta": "0.02"},
        {"metric_code": "orders", "dimension_values": {"role": "agent", "user_id": "7"}, "delta": -0.01},
        {"metric_code": "orders", "dimension_values": {"role": "agent", "user_id": null}}]"#;
    let increments: Vec<Increment> = serde_json::from_str(increments).unwrap();
    books.engine.increment(&books.tenant, &increments, None, None).await.unwrap();
    let both = ["2026-07-15 agent,7 90071992547409.94/90071992547409.94", "2026-07-15 agent 1/1"];
    for _before_and_after_posting in 0..2 {
        let agents = json!({ "dimension_filter": { "role": "agent" } });
        assert_eq!(books.shown(agents.clone()).await, both);
        assert_eq!(books.shown(with(agents, json!({ "dimension_match": "exact" }))).await, both[1..]);
        assert_eq!(books.top(json!({}), Some("user_id")).await.unwrap(), ["7=90071992547409.94"]);
        books.post().await;
    }
}

#[tokio::test]
async fn concurrent_repeats_count_once_for_each_key() {
    let books = shop().await;
    let send = async |number: usize| {
        let key = IdempotencyKey { key: (number % 20).to_string(), request_digest: String::new() };
        books
            .engine
            .increment(&books.tenant, &[request(of_orders(json!({})))], None, Some(&key))
            .await
            .unwrap();
        if number.is_multiple_of(7) {
            books.post().await;
        }
    };
    join_all((0..60).map(send)).await;
    assert_eq!(books.top(json!({}), None).await.unwrap(), ["=20"]);
}

#[tokio::test]
async fn an_increment_that_is_posted_twice_or_corrected_counts_once() {
    let books = shop().await;
    let receipt = books.increment(json!([of_orders(json!({ "delta": 5 }))])).await.unwrap();
    let keeps_entries =
        books.through(
            |call: Call| if matches!(call, Call::DeleteItems(_)) { Verdict::Fail } else { Verdict::Proceed },
        );
    keeps_entries.engine.post(&books.tenant).await.map(drop).unwrap_err();
    books.order("u1", 1, TODAY).await;
    assert_eq!(books.top(json!({}), None).await.unwrap(), ["=6"]);
    // Once the head no longer lists the first entry as absorbed, only its id tells.
    let mut draft = Draft::open(&Workspace::new(&books.engine), &books.tenant.id).await.unwrap();
    draft.note_acceptance(books.engine.new_origin(Default::default()));
    assert_eq!(draft.commit(books.engine.transaction()).await.unwrap(), Race::Won);
    assert_eq!(books.top(json!({}), None).await.unwrap(), ["=6"]);
    books.post().await;
    let correction =
        daybook_reference::Event::new("orders", &format!("{}-1", receipt.batch), books.engine.now());
    books.send(&[correction.with("delta", 2)]).await;
    assert_eq!(books.top(json!({}), None).await.unwrap(), ["=3"]);
}

#[tokio::test]
async fn ratios_and_formulas_come_from_their_parts() {
    let books = shop().await;
    books.define(json!({ "metric_code": "rate", "metric_type": "ratio" })).await.unwrap();
    books.define(json!({ "metric_code": "percent", "formula": "rate * 100" })).await.unwrap();
    let rate = |denominator, date| json!({ "metric_code": "rate", "numerator": 1, "denominator": denominator, "date": date });
    books.increment(json!([rate(1, "2026-07-01"), rate(9, "2026-07-02")])).await.unwrap();
    let month = books.counters(json!({ "metric_code": "rate", "period_type": "monthly" })).await.unwrap();
    assert_eq!([month[0].value, month[0].numerator, month[0].denominator].map(text), ["0.200000", "2", "10"]);
    let days = json!({ "metric_code": "percent", "start_date": "2026-07-01" });
    assert_eq!(books.top(days, None).await.unwrap(), ["=20.000000"]);
}

#[tokio::test]
async fn currencies_are_kept_apart() {
    let books = shop().await;
    let sale = |currency| {
        of_orders(json!({ "dimension_values": { "user_id": "u1", "currency": currency }, "delta": 5 }))
    };
    books.increment(json!([sale("usd"), sale("USD"), sale("EUR")])).await.unwrap();
    assert_eq!(books.shown(json!({})).await, ["2026-07-15 EUR,u1 5/5", "2026-07-15 USD,u1 10/10"]);
    assert_eq!(books.top(json!({}), Some("user_id")).await.unwrap(), ["u1=5", "u1=10"]);
}

#[tokio::test]
async fn periods_are_the_tenants_own() {
    let books = shop().await;
    let convention = daybook_model::Convention::new(daybook_model::Zone::named("America/New_York").unwrap());
    let books = Books {
        tenant: Tenant { calendar: daybook_model::Calendar::new(convention), ..books.tenant },
        ..books
    };
    for time in ["2025-11-02T03:59:59Z", "2025-11-02T05:30:00Z", "2025-11-02T06:30:00Z"] {
        books.order("u1", 1, time).await;
    }
    let hours = books.shown(json!({ "period_type": "hourly", "date": "2025-11-02" })).await;
    assert_eq!(hours, ["2025-11-02T01-04:00 agent,u1 1/1", "2025-11-02T01-05:00 agent,u1 1/1"]);
    let days = books.shown(json!({ "start_date": "0001-01-01", "end_date": "9000-01-01" })).await;
    assert_eq!(days, ["2025-11-01 agent,u1 1/1", "2025-11-02 agent,u1 2/2"]);
    assert_eq!(books.shown(json!({ "period_type": "lifetime" })).await, ["lifetime agent,u1 3/3"]);
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_while_counters_appear() {
    let books = shop().await;
    for (date, user) in
        [("2026-07-01", "b"), ("2026-07-01", "c"), ("2026-07-01", "d"), ("2026-07-03", "b"), (TODAY, "b")]
    {
        books.order(user, 1, date).await;
    }
    let (selection, mut after, mut seen) =
        (request(of_orders(json!({ "date": "2026-07" }))), None, Vec::new());
    for page in 0..3 {
        let listed = books.engine.counters(&books.tenant, &selection, after.as_deref(), 2).await.unwrap();
        seen.extend(
            listed.items.iter().map(|counter| {
                format!("{}{}", &counter.period_key[8..], counter.dimension_values["user_id"])
            }),
        );
        after = listed.next;
        books.order(&format!("a{page}"), 1, "2026-07-01").await;
    }
    assert_eq!((seen.join(" "), after), ("01b 01c 01d 03b 15b".to_owned(), None));
    refused(
        books.engine.counters(&books.tenant, &selection, Some("lifetime_0_0"), 2).await,
        Kind::Invalid,
        "after",
    );
}

const ROUND_EVENTS: usize = 60;

/// Rollups, stored and remembered, against the reports' own way through the kernel.
#[tokio::test]
async fn every_aggregate_agrees_with_a_plain_scan() {
    let (books, random) = (shop().await, Seeded(5, 0.into()));
    let aggregates = ["count", "sum", "min", "max", "average", "latest", "distinct"];
    let metrics = aggregates.map(|name| {
        format!("{name} = {{ event = \"payment\", aggregate = \"{name}\", field = \"amount\" }}\n")
    });
    books.apply_file(&format!("[metrics]\n{}", metrics.concat()), false).await.unwrap();
    // Enough days that those of the events lie in a page, whose rollup is stored.
    books
        .increment(
            (1..=17)
                .flat_map(|day| {
                    [6, 7].map(|month| of_orders(json!({ "date": format!("2025-0{month}-{day:02}") })))
                })
                .collect(),
        )
        .await
        .unwrap();
    for round in 0..2 {
        let event = |number| {
            let time = at("2026-05-01T00:00:00Z") + Duration::from_hours(random.next_u64() % (4 * 24));
            let event = payment_at(
                &format!("p{}", round * ROUND_EVENTS / 2 + number),
                &time.to_string(),
                random.next_u64() % 20,
            );
            event
                .with("role", ["a", "b", ""][random.next_u64() as usize % 3])
                .with("user_id", random.next_u64() % 6)
        };
        books.send(&(0..ROUND_EVENTS).map(event).collect::<Vec<_>>()).await;
        for (metric, filter) in aggregates
            .into_iter()
            .zip([json!({}), json!({ "role": { "not": "a" } })].into_iter().cycle().skip(round))
        {
            let query = json!({ "metrics": [metric], "date": "2026", "by": ["user_id"], "where": filter });
            let plain = books.engine.query(&books.tenant, &request::<LiveQuery>(query)).await.unwrap();
            let mut expected: Vec<_> = plain
                .rows
                .iter()
                .map(|row| format!("{}={}", row.get("user_id").unwrap(), row.get(metric).unwrap()))
                .collect();
            expected.push(format!("={}", plain.totals.row(0).get(metric).unwrap()));
            let selection =
                json!({ "metric_code": metric, "period_type": "lifetime", "dimension_filter": filter });
            for books in [&books, &books.restarted()] {
                let mut found = books.top(selection.clone(), Some("user_id")).await.unwrap();
                found.sort();
                found.extend(books.top(selection.clone(), None).await.unwrap());
                assert_eq!(found, expected, "{metric} in round {round}");
            }
        }
        books.post().await;
    }
}

#[tokio::test]
async fn a_new_process_reads_a_lifetime_from_a_few_stored_rollups() {
    let books = shop().await;
    let calendar = &books.tenant.calendar;
    let today = calendar.parse_period(PeriodKind::Day, TODAY).unwrap();
    let order = |date: Period| {
        of_orders(json!({ "date": date, "dimension_values": { "user_id": date.to_string().len() } }))
    };
    books.increment((0..100).map(|lag| order(calendar.earlier(&today, lag))).collect()).await.unwrap();
    books.post().await;
    let lifetime = |user| json!({ "period_type": "lifetime", "dimension_filter": { "user_id": user } });
    assert_eq!(books.top(lifetime("nobody"), None).await.unwrap(), ["=0"]);

    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    let watched = books.through(move |call: Call| {
        counted.fetch_add(usize::from(matches!(call, Call::GetObject(..))), Ordering::Relaxed);
        Verdict::Proceed
    });
    assert_eq!(watched.restarted().top(lifetime("10"), None).await.unwrap(), ["=100"]);
    assert!(reads.load(Ordering::Relaxed) < 5, "{reads:?}");

    let rollups = async || {
        Vec::from_iter(books.object_keys().await.into_iter().filter(|key| key.contains("/rollups/")))
    };
    let (stored, objects) = (rollups().await, &books.engine.storage.objects);
    objects.delete(&stored).await.unwrap();
    for key in &stored {
        books.engine.store(key, "damaged".into()).await.unwrap();
    }
    let unable_to_delete = books.through(|call: Call| match call {
        Call::DeleteObjects(_) => Verdict::Fail,
        _ => Verdict::Proceed,
    });
    assert_eq!(unable_to_delete.restarted().top(lifetime("10"), None).await.unwrap(), ["=100"]);
    reads.store(0, Ordering::Relaxed);
    assert_eq!(watched.restarted().top(lifetime("10"), None).await.unwrap(), ["=100"]);
    assert!(reads.load(Ordering::Relaxed) < 10, "the damaged ones are still worked out: {reads:?}");

    books.order("10", 1, "2026-04-10").await;
    books.post().await;
    books.engine.sweep_rollups(&books.tenant.id).await.unwrap();
    assert_eq!(rollups().await.len(), 2 * (stored.len() - 2));
    assert_eq!(books.top(lifetime("10"), None).await.unwrap(), ["=101"]);
}
