//! Whatever the events, and however they are held, cut and merged, the kernel agrees with the reference.

use std::{collections::BTreeMap, sync::Arc};

use arrow_array::StringArray;
use daybook_compute::{
    batch::{Batch, Column},
    figures::Role,
    kernel::{Partial, Scan},
};
use daybook_reference::Event;
use jiff::SignedDuration;
use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::json;

use crate::support::{Case, batch, batch_with, coded};

const SEEDS: u64 = 300;
const METRICS: [&str; 21] = [
    "events", "orders", "gross", "refunds", "fees", "charged", "least", "most", "mean", "last", "goods",
    "share", "kept", "spared", "buyers", "prices", "back", "returned", "net", "basket", "rate",
];

fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

fn case(random: &mut StdRng) -> Case {
    let (zone, period) = pick(
        random,
        &[
            ("UTC", "2026-06-11"),
            ("America/New_York", "2025-11-02"),
            ("America/New_York", "2025-03-10"),
            ("Asia/Kolkata", "2026-W01"),
            ("Europe/London", "2024-03"),
            ("Asia/Shanghai", "2026-06-11T09+08:00"),
        ],
    );
    let filter = pick(
        random,
        &["", "", "where = { channel = ['web', 'app'] }", "where = { quantity = { not = [2] } }"],
    );
    let subject = if random.random_bool(0.2) {
        let (metric, target) = (pick(random, &METRICS), pick(random, &["user", "quantity"]));
        format!(
            "[rankings.it]\nmetric = {metric:?}\ntarget = {target:?}\ntop = {}",
            random.random_range(1..8)
        )
    } else {
        let (dimensions, metrics) = (random.random_range(0..4), random.random_range(1..7));
        let by = ["channel", "type", "user", "quantity", "absent", "time.hour", "time.day"];
        let by: Vec<_> = by.sample(random, dimensions).collect();
        let metrics: Vec<_> = METRICS.sample(random, metrics).collect();
        let compare = pick(random, &["", "", "compare = 1", "compare = 2"]);
        format!("[reports.it]\nby = {by:?}\nmetrics = {metrics:?}\n{compare}")
    };
    Case::new(zone, period, &format!("{subject}\n{filter}"))
}

fn events(random: &mut StdRng, case: &Case) -> Vec<Event> {
    let amounts: &[&str] = pick(
        random,
        &[
            &["19.90", "-0.05", "100.00", "0.00", "7.25"][..],
            &["1", "2", "3", ""],
            &["1.5", "1.50", "-3", "0.00000001", "", "12345678901234567890.12345678"],
            &["999999999999999999", "-999999999999999999", "1"],
        ],
    );
    let users: &[&str] = pick(
        random,
        &[
            &["1", "2", "0", "-1", "123456789012345678", ""][..],
            &[
                "7",
                "007",
                "7.0",
                "u7",
                "fifteen-letters",
                "sixteen-letters!",
                "1234567890123456789",
                "张三",
                "",
            ],
        ],
    );
    let currencies: &[&str] = pick(random, &[&[""][..], &[""], &["USD"], &["USD", "EUR", ""]]);
    let count = pick(random, &[0, 1, 10, 60, 60, 120]);
    let event = |_| {
        let window = case
            .calendar
            .window(&case.calendar.earlier(&case.period, pick(random, &[0, 0, 0, 1, 1, 2, 3, 5])));
        let length = window.end.duration_since(window.start);
        let offset = match random.random_range(0..10) {
            0 => length,
            1 => length - SignedDuration::from_micros(1),
            _ => length / 16 * random.random_range(0..4),
        };
        let id = random.random_range(0..12).to_string();
        Event::new(pick(random, &["payment", "payment", "refund", "view"]), &id, window.start + offset)
            .with("amount", pick(random, amounts))
            .with("fee", pick(random, &["0.10", "0.25", "-1.00", ""]))
            .with("quantity", random.random_range(0..4))
            .with("channel", pick(random, &["web", "web", "app", "张三", ""]))
            .with("user", pick(random, users))
            .with("currency", pick(random, currencies))
    };
    (0..count).map(event).collect()
}

/// One of the ways to hold these texts.
fn column(random: &mut StdRng, texts: Vec<&str>) -> Column {
    let present = texts.iter().map(|&text| Some(text).filter(|text| !text.is_empty()));
    match random.random_range(0..4) {
        0 => Column::Text(present.collect::<StringArray>()),
        1 => coded(present),
        _ => texts.into_iter().collect(),
    }
}

fn cut<'a, T>(random: &mut StdRng, mut rest: &'a [T]) -> Vec<&'a [T]> {
    let mut parts = Vec::new();
    while let Some(part) = rest.split_off(..random.random_range(1..=rest.len().max(1))) {
        parts.push(part);
    }
    parts
}

fn partials(random: &mut StdRng, case: &Case, events: &[Event]) -> Vec<Partial> {
    let mut events = events.to_vec();
    events.shuffle(random);
    if random.random_bool(0.5) {
        events.sort_by_key(|event| event.time);
    }
    let mut partials = Vec::new();
    for shard in cut(random, &events) {
        let mut segments: Vec<Vec<Batch>> = Vec::new();
        for segment in cut(random, shard) {
            let batches = cut(random, segment).into_iter();
            segments.push(batches.map(|events| batch_with(events, |texts| column(random, texts))).collect());
        }
        let mut scan = Scan::new(case.question.clone());
        if random.random_bool(0.3) {
            segments.iter().flatten().for_each(|batch| scan.add_batch(batch).unwrap());
            partials.push(scan.finish());
        } else {
            partials.push(case.scan(&segments).unwrap());
        }
    }
    partials
}

#[test]
fn any_split_gives_the_figures_of_the_reference() {
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let case = case(random);
        let events = events(random, &case);
        let expected =
            daybook_reference::report(&case.definition, &case.calendar, &case.period, &events).unwrap();

        let partials = partials(random, &case, &events);
        let count = |of: fn(&Partial) -> u64| partials.iter().map(of).sum::<u64>();
        assert_eq!(count(|partial| partial.summary.inside), expected.events, "seed {seed}");
        assert_eq!(
            count(|partial| partial.summary.outside),
            events.len() as u64 - expected.events,
            "seed {seed}"
        );
        let figures = case.merge(&partials).unwrap();
        // As text, so that the order of the columns counts too.
        assert_eq!(json!(figures.rows).to_string(), expected.rows.to_string(), "seed {seed}");
        assert_eq!(json!(figures.totals).to_string(), expected.totals.to_string(), "seed {seed}");

        let window = case.calendar.window(&case.period);
        assert_eq!(case.figures(&events, 1).unwrap().digest(&window), figures.digest(&window), "seed {seed}");
    }
}

/// Only a batch that is large and lies in one period takes the short cut of cells.
#[test]
fn large_batches_give_the_figures_of_small_ones() {
    const COPIES: usize = 40;
    for seed in 0..SEEDS / 3 {
        let random = &mut StdRng::seed_from_u64(seed);
        let case = case(random);
        let mut events = events(random, &case);
        let time = case.calendar.window(&case.period).start;
        events.iter_mut().for_each(|event| event.time = time);
        let small = batch(&events);
        let large = small.take((0..events.len() as u32).cycle().take(COPIES * events.len()));
        let [of_large, of_small] = [vec![large], vec![small; COPIES]].map(|batches| {
            let mut scan = Scan::new(case.question.clone());
            batches.iter().for_each(|batch| scan.add_batch(batch).unwrap());
            case.merge(&[scan.finish()]).unwrap()
        });
        assert_eq!(of_large, of_small, "seed {seed}");
    }
}

#[test]
fn the_events_behind_a_row_give_that_row() {
    for seed in 0..SEEDS / 4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut case = case(random);
        let events = events(random, &case);
        let question = Arc::make_mut(&mut case.question);
        question.compare = None;
        question.windows.retain(|&lag, _| lag == 0);
        let figures_of = |batch: &Batch| {
            let mut scan = Scan::new(case.question.clone());
            scan.add_batch(batch).unwrap();
            daybook_compute::kernel::figures(case.question.clone(), &[scan.finish()]).unwrap()
        };

        let all = batch(&events);
        let figures = figures_of(&all);
        for row in figures.rows.iter() {
            let dimensions = figures.columns.iter().filter(|heading| heading.role != Role::Metric);
            let place: BTreeMap<_, _> = dimensions
                .map(|heading| (heading.key.clone(), row.get(&heading.key).map(str::to_owned)))
                .collect();
            let alone = figures_of(&all.take(case.question.rows_behind(&all, &place)));
            assert_eq!(alone.rows.len(), 1, "seed {seed}");
            let same = |key: &String| alone.rows.row(0).get(key) == row.get(key);
            assert!(figures.rows.keys().iter().all(same), "seed {seed}");
        }
    }
}
