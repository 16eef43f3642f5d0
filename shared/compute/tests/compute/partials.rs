//! Staged results: their bytes, their checks, and merging them within a budget.

use std::{assert_matches, collections::BTreeSet};

use daybook_compute::{
    batch::{Batch, Column},
    kernel::{Error, Merge, Partial},
    segment::{Columns, encode},
};
use serde_json::json;

use crate::support::{Case, DAY, at, batch, payment};

/// Payments whose fields are functions of their numbers.
fn numbered(numbers: std::ops::Range<u64>, fields: &[(&str, &dyn Fn(u64) -> String)]) -> Batch {
    let mut batch = batch(&[payment(0, "1.00")]).take(numbers.clone().map(|_| 0));
    for (name, value) in fields {
        batch.set(*name, numbers.clone().map(value).collect::<Column>());
    }
    batch
}

/// Half of the rows have one user, so that one partition fills up many times over.
fn user(number: u64) -> String {
    if number.is_multiple_of(2) { "regular".to_owned() } else { format!("user-{}", number % 9001) }
}

fn shards(case: &Case, rows: u64) -> Vec<Partial> {
    let channel = |number: u64| (number % 301).to_string();
    let shard = |first| numbered(first..first + rows, &[("user", &user), ("channel", &channel)]);
    [0, rows].map(|first| case.scan(&[vec![shard(first)]]).unwrap()).into()
}

#[test]
fn the_same_events_give_the_same_bytes() {
    let case = Case::report(DAY, &["channel"], &["gross", "buyers", "last"]);
    assert_eq!(shards(&case, 2000)[0].bytes, shards(&case, 2000)[0].bytes);
}

#[test]
fn slices_keep_to_their_budget_and_may_be_counted_in_any_order() {
    const ROWS: u64 = 80_000;
    const BYTES_MAX: u64 = 20_000;
    let case = Case::report(DAY, &["channel"], &["buyers"]);
    let partials = shards(&case, ROWS);
    let mut merge = Merge::new(case.question.clone());
    partials.iter().for_each(|partial| merge.add_head(&partial.summary, partial.head()).unwrap());
    let slices = merge.slices(BYTES_MAX, 2);
    assert!(slices.len() > 10);
    for slice in slices.iter().rev() {
        let ranges = partials.iter().zip(slice.ranges());
        let parts: Vec<_> =
            ranges.map(|(partial, range)| &partial.bytes[range.start as usize..range.end as usize]).collect();
        assert!(parts.concat().len() as u64 <= BYTES_MAX);
        merge.absorb(slice.count(&parts).unwrap());
    }
    let figures = merge.finish().unwrap();
    assert_eq!(json!(figures.totals), json!([{"buyers": "9002"}]));
    assert_eq!(figures.rows.len(), 301);
    for row in figures.rows.iter() {
        let channel: u64 = row.get("channel").unwrap().parse().unwrap();
        let users: BTreeSet<_> = (channel..2 * ROWS).step_by(301).map(user).collect();
        assert_eq!(row.get("buyers").unwrap(), users.len().to_string());
    }
}

#[test]
fn a_value_counts_once_whatever_else_its_batches_hold() {
    let case = Case::report(DAY, &["channel"], &["buyers"]);
    let rows = |channels: u64, users: [&str; 2]| {
        let (user, channel) = (|n: u64| users[n as usize % 2].to_owned(), |n: u64| (n / 2).to_string());
        vec![numbered(0..2 * channels, &[("user", &user), ("channel", &channel)])]
    };
    let (short, long) = (["1234567", "seven-7"], ["seven-7", "eight-88"]);
    let scanned = case.scan(&[rows(256, short), rows(256, long), rows(257, short), rows(257, long)]);
    let figures = case.merge(&[scanned.unwrap()]).unwrap();
    assert_eq!((figures.rows.len(), json!(figures.totals)), (257, json!([{"buyers": "3"}])));
    assert!(figures.rows.iter().all(|row| row.get("buyers") == Some("3")));
}

#[test]
fn many_dimensions_with_many_values_group_alike_in_every_segment() {
    let case = Case::report(DAY, &["a", "b", "c"], &["orders"]);
    let value = |number: u64| format!("v{}", number % 500);
    let rows = |numbers| vec![numbered(numbers, &[("a", &value), ("b", &value), ("c", &value)])];
    let figures = case.merge(&[case.scan(&[rows(0..10), rows(10..1500)]).unwrap()]).unwrap();
    assert_eq!(figures.rows.len(), 500);
    assert!(figures.rows.iter().all(|row| row.get("orders") == Some("3") && row.get("a") == row.get("c")));
}

#[test]
fn a_flipped_or_missing_byte_is_found_and_names_its_partial() {
    let case = Case::report(DAY, &["channel"], &["gross", "buyers"]);
    let [sound, victim] = <[Partial; 2]>::try_from(shards(&case, 50)).unwrap();
    for place in (0..victim.bytes.len()).step_by(97).chain([victim.bytes.len() - 1]) {
        let mut flipped = victim.bytes.to_vec();
        flipped[place] ^= 1;
        for bytes in [flipped.into(), victim.bytes.slice(..place)] {
            let damaged = Partial { bytes, summary: victim.summary.clone() };
            assert_matches!(case.merge(&[sound.clone(), damaged]), Err(Error::Staged { partial: 1, .. }));
        }
    }
}

#[test]
fn a_partial_of_another_question_is_refused() {
    let partial = Case::report(DAY, &["channel"], &["gross"]).scan(&[]).unwrap();
    let error = Case::report(DAY, &["channel"], &["orders"]).merge(&[partial]).unwrap_err();
    assert_eq!(error.to_string(), "a staged result is damaged: it answers another question");
}

#[test]
fn times_are_read_only_where_they_matter() {
    let reads_times = |by: &[&str], other_time| {
        let (segment, _) =
            encode("key".into(), &[batch(&[payment(1, "1"), at(other_time, payment(2, "1"))])]);
        let columns = Case::report("2026-W24", by, &["gross"]).question.columns(&segment);
        matches!(columns, Columns::Only(names) if names.contains("time"))
    };
    assert!(!reads_times(&[], "2026-06-12T00:00Z"));
    assert!(!reads_times(&["time.day"], "2026-06-11T00:00Z"));
    assert!(reads_times(&["time.day"], "2026-06-12T00:00Z"));
    assert!(reads_times(&[], "2026-06-15T00:00Z"));
}
