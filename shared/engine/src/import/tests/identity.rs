use super::*;
use crate::ledger::tests::properties::{Dice, cramped, spelled_alike};

#[tokio::test]
async fn rows_are_added_repeated_or_corrected() {
    let books = Books::new().await;
    assert_eq!(added_repeated_corrected(&books.import(&plain(), &with_ids("a=1 b=2 b=2")).await), [2, 1, 0]);
    assert_eq!(
        added_repeated_corrected(&books.import(&plain(), &with_ids("a=1.0 b=3 c=4")).await),
        [1, 1, 1]
    );
    assert_eq!(books.amounts().await, ["a=1", "b=3", "c=4"]);
}

#[tokio::test]
async fn importing_a_file_again_stores_no_rows() {
    let books = Books::new().await;
    books.import(&plain(), &without_ids("09=5 09=5 10=7")).await;
    let files = async || {
        books.object_keys().await.into_iter().filter(|key| !key.ends_with(".json")).collect::<Vec<_>>()
    };
    let before = files().await;
    assert_eq!(
        added_repeated_corrected(&books.import(&plain(), &without_ids("09=5 10=7 09=5")).await),
        [0, 3, 0]
    );
    assert_eq!(files().await, before);
}

#[tokio::test]
async fn equal_rows_count_twice_and_an_overlapping_export_adds_only_what_is_new() {
    let books = Books::new().await;
    books.import(&plain(), &without_ids("08=1 09=5 09=5")).await;
    let receipt = books.import(&plain(), &without_ids("09=5 09=5 09=5 10=100")).await;
    assert_eq!((added_repeated_corrected(&receipt), books.sum().await), ([2, 2, 0], 116));
}

#[tokio::test]
async fn equal_rows_are_numbered_across_segments() {
    // Long enough for several of the reader's blocks, each of which becomes a segment.
    let note = "x".repeat(3000);
    let rows = (0..3000).map(|row| format!("payment,2026-06-11,{},{note}\n", 1 + row % 2));
    let file = "type,time,amount,note\n".to_owned() + &rows.collect::<String>();
    let books = Books::with(0, Settings { segment_rows_max: 100, ..Settings::default() }).await;
    assert_eq!(added_repeated_corrected(&books.import(&plain(), &file).await), [3000, 0, 0]);
    let ledger = books.post().await;
    assert!(ledger.segments(daybook_model::Window::ALL_TIME).await.unwrap().len() > 1);
    assert!(events_of(&ledger).await.is_sorted_by(|one, next| one.get("id") < next.get("id")));
    assert_eq!(added_repeated_corrected(&books.import(&plain(), &file).await), [0, 3000, 0]);
}

#[tokio::test]
async fn several_files_are_taken_in_order_and_whole_or_not_at_all() {
    let books = Books::new().await;
    let (first, second) = (with_ids("a=1 b=2"), with_ids("b=3 c=4"));
    let broken = WITH_IDS.to_owned() + "payment,d,yesterday,1\n";
    books.assert_refused(&plain(), &[&first, &broken], Kind::Invalid, &["file1.csv", "yesterday"]).await;
    let receipt = books.try_import(&plain(), &[&first, &second]).await.unwrap();
    assert_eq!(added_repeated_corrected(&receipt), [3, 0, 1]);
    assert_eq!(books.amounts().await, ["a=1", "b=3", "c=4"]);
}

#[tokio::test]
async fn a_file_that_contradicts_itself_is_refused_with_both_lines() {
    let books = Books::new().await;
    let words = [
        "file0.csv: 1 row repeats",
        "line 4: id `a` is also on line 2",
        "`amount` is `3` here and `1` there",
        "--id-column",
    ];
    books
        .assert_refused(
            &ImportRequest { yes: true, ..plain() },
            &[&with_ids("a=1 b=2 a=3")],
            Kind::Invalid,
            &words,
        )
        .await;
}

#[tokio::test]
async fn undoing_an_import_takes_what_it_added_and_returns_what_it_replaced() {
    let books = Books::new().await;
    books.send(&[payment_at("a", "2026-05-01T00:00:00Z", 1), payment("b", 2)]).await;
    let file = with_ids("a=10 b=2 c=30 d=40");
    let receipt = books.import(&plain(), &file).await;
    books.send(&[payment("d", 41)]).await;
    books.undo(&receipt).await;
    books.undo(&receipt).await;
    assert_eq!(books.amounts().await, ["a=1", "b=2", "d=41"]);

    assert_eq!(
        added_repeated_corrected(&books.import(&plain(), &with_ids("a=10 b=2 c=30")).await),
        [1, 1, 1]
    );
    let imports = books.engine.imports(&books.tenant, None).await.unwrap().items;
    assert_eq!(imports.iter().map(|import| import.undone.is_some()).collect::<Vec<_>>(), [false, true]);
}

#[tokio::test]
async fn an_event_that_was_also_sent_outlives_the_undoing_of_its_import() {
    let books = Books::new().await;
    let receipt = books.import(&plain(), &with_ids("a=1 b=2")).await;
    books.send(&[payment("a", 1)]).await;
    books.undo(&receipt).await;
    assert_eq!(books.amounts().await, ["a=1"]);
}

#[tokio::test]
async fn a_void_event_stays_void_and_the_receipt_says_so() {
    let books = Books::new().await;
    books.import(&plain(), &with_ids("a=1 b=2")).await;
    books.void("b").await;
    let receipt = books.import(&plain(), &with_ids("a=1 b=2")).await;
    assert_eq!(
        (added_repeated_corrected(&receipt), receipt.counts.void, books.sum().await),
        ([0, 2, 0], 1, 1)
    );
}

#[tokio::test]
async fn a_dry_run_counts_and_stores_nothing() {
    let books = Books::new().await;
    books.import(&plain(), &without_ids("09=5 10=7")).await;
    let before = books.object_keys().await;
    let receipt = books.import(&ImportRequest { dry_run: true, ..plain() }, &without_ids("09=5 10=8")).await;
    assert_eq!(
        (added_repeated_corrected(&receipt), &receipt.import, receipt.stops.len()),
        ([1, 1, 0], &None, 1)
    );
    assert_eq!(books.object_keys().await, before);
}

#[tokio::test]
async fn a_file_for_many_tenants_is_checked_whole() {
    let books = Books::new().await;
    let other = books.neighbour("other").await;
    let mut request = ImportRequest::default();
    request.flags.tenant_column = Some("shop".to_owned());
    let file = "shop,type,id,time,amount\nacme,payment,a,2026-06-11,1\nother,payment,a,2026-06-11,2\n";
    let clashing = format!("{file}other,payment,a,2026-06-11,3\n");
    books.assert_refused(&request, &[&clashing], Kind::Invalid, &["tenant other"]).await;
    let confined = ImportRequest { tenant: Some("acme".to_owned()), ..request.clone() };
    books.assert_refused(&confined, &[file], Kind::Invalid, &["other"]).await;

    assert_eq!(books.import(&request, file).await.tenants, ["acme", "other"]);
    assert_eq!((books.sum().await, other.sum().await), (1, 2));
}

#[tokio::test]
async fn imports_among_batches_agree_with_the_reference() {
    const FIELDS: [&str; 5] = ["type", "id", "amount", "feed", "event_version"];
    for seed in 0..30 {
        let dice = Dice::new(seed);
        let books = Books::with(seed, cramped(&dice)).await;
        let mut reference = daybook_reference::Ledger::default();
        for _ in 0..12 {
            let events: Vec<_> = (0..=dice.below(8)).map(|_| dice.event()).collect();
            let rows = events
                .iter()
                .map(|event| format!("{},{}\n", event.time, FIELDS.map(|field| event.get(field)).join(",")));
            let file = format!("time,{}\n{}", FIELDS.join(","), rows.collect::<String>());
            let mut next = reference.clone();
            let expected = next.accept(&events);
            if dice.below(3) == 0 && expected.is_ok() {
                books.send(&events).await;
                reference = next;
                continue;
            }
            let receipt = books.try_import(&ImportRequest { yes: true, ..plain() }, &[&file]).await;
            assert_eq!(
                receipt.as_ref().ok().map(|receipt| receipt.counts.added),
                expected.ok().map(|receipt| receipt.added),
                "seed {seed}"
            );
            match receipt {
                Ok(receipt) if dice.below(3) == 0 => books.undo(&receipt).await,
                _ => reference = next,
            }
            assert_eq!(
                spelled_alike(events_of(&books.post().await).await),
                spelled_alike(reference.events()),
                "seed {seed}"
            );
        }
    }
}
