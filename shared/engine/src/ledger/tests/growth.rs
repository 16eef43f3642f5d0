use daybook_compute::posting::{Claim, Place, Survey, Suspects, index_entries};
use daybook_storage::intercept::{Call, Verdict};
use jiff::SignedDuration;

use super::*;
use crate::ledger::claims::{Subject, Wanted};

fn on_day(number: i64) -> Sent {
    Sent::new("payment", &format!("p{number}"), at(NOON) - SignedDuration::from_hours(24 * number))
}

#[tokio::test]
async fn posting_touches_few_objects_however_long_the_history() {
    let books = Books::new().await;
    let history: Vec<Sent> = (0..1100).map(on_day).collect();
    books.send(&history).await;
    let before = books.post().await;

    let calls = Arc::new(AtomicU64::new(0));
    let counter = calls.clone();
    let counted = books.through(move |call: Call| {
        counter
            .fetch_add(matches!(call, Call::GetObject(_) | Call::CreateObject(..)).into(), Ordering::Relaxed);
        Verdict::Proceed
    });
    counted.send(&[on_day(600).with("amount", 5)]).await;
    counted.post().await;
    assert!(calls.load(Ordering::Relaxed) <= 20, "{calls:?}");

    let after = books.post().await;
    assert_eq!(events_of(&after).await.len(), history.len());
    let changes = after.changes(Window::ALL_TIME, before.version()).await.unwrap();
    assert_eq!(changes.iter().map(|change| change.span.start).collect::<Vec<_>>(), [on_day(600).time]);
}

#[tokio::test]
async fn claims_are_spilled_only_if_their_families_may_roam() {
    let settings = Settings { segment_rows_max: 2, spill_bytes_max: 1024, ..Settings::default() };
    let books = Books::with(0, settings).await;
    let history: Vec<Sent> = (0..40).map(on_day).collect();
    books.send(&history).await;
    let segments = books.post().await.segments(Window::ALL_TIME).await.unwrap();
    let subject = |segment| Subject { date: jiff::civil::Date::MIN, place: Place::Live, segment };
    let subjects: Vec<Subject> = segments.into_iter().rev().map(subject).collect();
    let mut entries: Vec<_> = index_entries(&batch(&history)).collect();
    entries.sort();
    let mut staying = Suspects::among(40);
    staying.add(Survey::of(&entries, &[], entries.clone()).0);

    for (suspects, is_spilled) in [(Some(staying), false), (None, true)] {
        let (before, mut count) = (books.object_keys().await, 0);
        let (wanted, work) = (Wanted { suspects, scope: None }, |claims: &mut [Claim]| claims.len());
        books
            .engine
            .work_on_claims(&books.tenant.id, &subjects, wanted, work, |more| count += more)
            .await
            .unwrap();
        assert_eq!((count, books.object_keys().await != before), (history.len(), is_spilled));
    }
}

#[tokio::test]
async fn many_small_batches_leave_few_files_and_a_merge_is_no_change() {
    let books = Books::new().await;
    books.send(&[payment_at("first", "2026-06-11T01:00:00Z", 1)]).await;
    let first = books.post().await;
    for number in 0..70 {
        books.send(&[payment(&number.to_string(), 1)]).await;
        books.post().await;
    }
    let ledger = books.post().await;
    assert_eq!(events_of(&ledger).await.len(), 71);
    assert_eq!(ledger.segments(Window::ALL_TIME).await.unwrap().len(), 1);
    assert!(ledger.manifest.index.len() < 4);
    let morning = Window { start: at("2026-06-11T00:00:00Z"), end: at(NOON) };
    assert_eq!(ledger.changes(morning, first.version()).await.unwrap(), []);
}

#[tokio::test]
async fn a_stream_of_batches_never_marks_earlier_hours_as_changed() {
    let books = Books::new().await;
    let start = at("2026-06-11T00:00:00Z");
    for step in 0..48 {
        let time = start + SignedDuration::from_mins(20 * step);
        let before = books.post().await.version();
        books.send(&[Sent::new("payment", &step.to_string(), time)]).await;
        let changes = books.post().await.changes(Window::ALL_TIME, before).await.unwrap();
        let hour = start + SignedDuration::from_hours(step / 3);
        assert_eq!(changes.iter().map(|change| change.span.start).collect::<Vec<_>>(), [hour]);
    }
}

#[tokio::test]
async fn events_with_many_different_fields_do_not_share_a_segment() {
    let books = Books::new().await;
    for sender in 0..8 {
        let fields = (0..200).map(|field| format!("f{sender}_{field}"));
        books
            .send(&[fields.fold(payment(&sender.to_string(), 1), |event, field| event.with(&field, 1))])
            .await;
    }
    let ledger = books.post().await;
    assert_eq!(ledger.segments(Window::ALL_TIME).await.unwrap().len(), 4);
    assert!(events_of(&ledger).await.iter().all(|event| event.fields.len() == 203));
}
