//! Faults that users of similar products have hit.

use std::assert_matches;

use daybook_compute::kernel::{Error, Scan};
use daybook_reference::{Event, Ledger};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::{Case, DAY, at, batch, payment, payments};

fn hourly(first: &str, count: i64) -> Vec<Event> {
    let first: Timestamp = first.parse().unwrap();
    (0..count)
        .map(|hour| Event { time: first + SignedDuration::from_hours(hour), ..payment(hour, "1") })
        .collect()
}

fn gross(amounts: &[&str]) -> Result<String, Error> {
    let case = Case::report(DAY, &[], &["gross"]);
    let [one, many] = [1, 3].map(|shards| case.figures(&payments(amounts), shards));
    assert_eq!(one.as_ref().ok(), many.as_ref().ok());
    Ok(one?.totals.row(0).get("gross").unwrap().to_owned())
}

#[test]
fn a_day_of_25_hours_has_25_hourly_rows() {
    let case =
        Case::new("America/New_York", "2025-11-02", "[reports.it]\nby = ['time.hour']\nmetrics = ['orders']");
    let (rows, totals) = case.answer(&hourly("2025-11-02T00:00Z", 48));
    assert_eq!(rows.as_array().unwrap().len(), 25);
    assert_eq!(rows[1], json!({"time.hour": "2025-11-02T01-04:00", "orders": "1"}));
    assert_eq!(rows[2], json!({"time.hour": "2025-11-02T01-05:00", "orders": "1"}));
    assert_eq!(totals, json!([{"orders": "25"}]));
}

#[test]
fn an_event_at_the_end_of_a_window_belongs_to_the_next() {
    let events =
        [at("2025-06-01T18:29:59.999Z", payment(1, "10")), at("2025-06-01T18:30Z", payment(2, "20"))];
    let total = |day| Case::new("Asia/Kolkata", day, "[reports.it]\nmetrics = ['gross']").answer(&events).1;
    assert_eq!(
        [total("2025-06-01"), total("2025-06-02")],
        [json!([{"gross": "10"}]), json!([{"gross": "20"}])]
    );
}

#[test]
fn sums_are_exact_and_keep_the_largest_scale() {
    assert_eq!(gross(&["0.10"; 10]).unwrap(), "1.00");
    assert_eq!(gross(&["90071992547409.93", "0.01"]).unwrap(), "90071992547409.94");
    assert_eq!(
        gross(&["99999999999999999999.99999999", "0.00000001"]).unwrap(),
        "100000000000000000000.00000000"
    );
    assert_eq!(gross(&["1", "", "2.500", "-0.5"]).unwrap(), "3.000");
}

#[test]
fn only_a_figure_that_is_itself_too_large_overflows() {
    let (large, negative) = ("9".repeat(38), format!("-{}", "9".repeat(38)));
    assert_eq!(gross(&[&large, &large, &negative, &large, &negative]).unwrap(), large);
    assert_eq!(gross(&[&large, "0.5", &negative]).unwrap(), "0.5");
    assert_matches!(gross(&[&large, &large]), Err(Error::Overflow { metric }) if metric == "gross");
}

#[test]
fn a_day_without_events_has_one_total() {
    let (rows, totals) =
        Case::report(DAY, &["channel"], &["orders", "gross", "least", "buyers", "basket"]).answer(&[]);
    assert_eq!(rows, json!([]));
    assert_eq!(totals, json!([{"orders": "0", "gross": "0", "least": null, "buyers": "0", "basket": null}]));
}

#[test]
fn currencies_are_never_mixed() {
    let events = [("USD", "5000"), ("EUR", "5000"), ("AED", "10000")]
        .map(|(code, amount)| payment(code, amount).with("currency", code).with("user", "ann"));
    let expected = json!([{"currency": "AED", "gross": "10000"}, {"currency": "EUR", "gross": "5000"}, {"currency": "USD", "gross": "5000"}]);
    assert_eq!(Case::report(DAY, &["user"], &["gross"]).answer(&events).1, expected);

    let ranking = Case::new("UTC", DAY, "[rankings.it]\nmetric = 'gross'\ntarget = 'user'\ntop = 1");
    let figures = ranking.figures(&events, 2).unwrap();
    assert_eq!(Vec::from_iter(figures.rows.iter().filter_map(|row| row.get("rank"))), ["1", "1", "1"]);
}

#[test]
fn the_same_users_on_many_days_channels_and_shards_count_once() {
    let events = hourly("2026-06-08T00:00Z", 7 * 24).into_iter().zip(0..);
    let events: Vec<_> = events.map(|(event, n)| event.with("user", n % 3).with("channel", n % 2)).collect();
    let (rows, totals) = Case::report("2026-W24", &["channel"], &["buyers"]).answer(&events);
    assert_eq!(rows, json!([{"channel": "0", "buyers": "3"}, {"channel": "1", "buyers": "3"}]));
    assert_eq!(totals, json!([{"buyers": "3"}]));
}

#[test]
fn a_ratio_is_worked_out_from_its_merged_parts() {
    let mut events = vec![at("2026-06-10T12:00Z", payment("first", "1")), payment("second", "1")];
    events.extend((0..8).map(|id| payment(id, "").with("type", "view")));
    let (rows, totals) = Case::report("2026-W24", &["time.day"], &["rate"]).answer(&events);
    assert_eq!(rows, json!([{"time.day": "2026-06-10", "rate": "1.0"}, {"time.day": DAY, "rate": "0.1"}]));
    assert_eq!(totals, json!([{"rate": "0.2"}]));
}

#[test]
fn the_reference_keeps_a_voided_event_void() {
    let (events, mut ledger) = (payments(&["10", "20", "9000"]), Ledger::default());
    ledger.accept(&events).unwrap();
    ledger.void("", "payment", "2");
    assert_eq!(ledger.accept(&[payment(2, "9000.00")]).unwrap().repeated, 1);
    let (_, totals) = Case::report(DAY, &[], &["gross", "orders", "most"]).answer(&ledger.events());
    assert_eq!(totals, json!([{"gross": "30", "orders": "2", "most": "20"}]));
}

#[test]
fn equal_scores_share_a_rank_from_any_number_of_shards() {
    let events = [("d", "99"), ("c", "100"), ("b", "100.0"), ("a", "101"), ("", "500")]
        .map(|(user, score)| payment(score, score).with("user", user));
    let case = Case::new("UTC", DAY, "[rankings.it]\nmetric = 'gross'\ntarget = 'user'\ntop = 50");
    let [mut one, many] = [1, 16].map(|shards| case.figures(&events, shards).unwrap());
    let window = case.calendar.window(&case.period);
    assert_eq!(one.digest(&window), many.digest(&window));
    let ranks = one.rows.iter().map(|row| [row.get("rank").unwrap(), row.get("target_id").unwrap()].concat());
    assert_eq!(Vec::from_iter(ranks), ["1a", "2b", "2c", "4d"]);

    one.describe_targets(|id| (Some(id.to_uppercase()), None));
    let first =
        json!({"rank": 1, "target_id": "a", "rank_value": "101", "target_name": "A", "target_avatar": null});
    assert_eq!(json!(one.rows)[0], first);
    assert_ne!(one.digest(&window), many.digest(&window));
}

#[test]
fn retained_values_and_changes_come_from_the_earlier_window() {
    let sale = |day: u8, user: &str, channel: &str| {
        at(&format!("2026-06-{day}T12:00Z"), payment(user, "10")).with("user", user).with("channel", channel)
    };
    let events =
        [sale(10, "ann", "web"), sale(10, "bob", "app"), sale(11, "ann", "web"), sale(11, "bob", "web")];
    let case =
        Case::new("UTC", DAY, "[reports.it]\nby = ['channel']\nmetrics = ['gross', 'back']\ncompare = 1");
    let (rows, totals) = case.answer(&events);
    assert_eq!(
        rows[0],
        json!({"channel": "app", "gross": "0", "gross_change": "-10", "back": "0", "back_change": "0"})
    );
    assert_eq!(
        rows[1],
        json!({"channel": "web", "gross": "20", "gross_change": "10", "back": "1", "back_change": "1"})
    );
    assert_eq!(totals, json!([{"gross": "20", "gross_change": "0", "back": "2", "back_change": "2"}]));
}

#[test]
fn a_value_that_is_no_number_fails_by_name_only_where_a_metric_takes_it() {
    let case = Case::report(DAY, &[], &["gross"]);
    let untaken =
        [payment(1, "5"), payment(2, "n/a").with("type", "view"), at("2026-06-12T00:00Z", payment(3, "n/a"))];
    assert_eq!(case.answer(&untaken).1, json!([{"gross": "5"}]));

    let events = [payment("p1", "5"), payment("p2", "n/a")];
    assert_matches!(case.figures(&events, 1), Err(Error::NotNumber { event: None, .. }));
    let error = Scan::new(case.question).add_batch(&batch(&events)).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"`amount` must be a number, but `payment` event "p2" has "n/a"; correct or void that event"#
    );
}
