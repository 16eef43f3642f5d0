use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_compute::artifact::Format;
use daybook_storage::{
    Action, Query,
    intercept::{Call, Verdict},
};
use jiff::SignedDuration;

use crate::{
    Actor, CloseRequest, Edition, Kind, RunId, RunState,
    ledger::tests::{Books, batch, events_of, payment, payment_at},
};

const SALES: &str = "
metrics.gross = { aggregate = 'sum', field = 'amount' }
metrics.buyers = { aggregate = 'distinct', field = 'id' }
[reports.sales]
period = 'day'
metrics = ['gross', 'buyers']
";
/// For a report that only `close` makes.
const BY_HAND: &str = "since = '2100-01-01'\nrevisions = 'manual'\n";

fn revision(number: u32) -> Edition<'static> {
    Edition { report: "sales", date: "2026-06-11", revision: Some(number) }
}

impl Books {
    async fn with_sales(options: &str) -> Self {
        let books = Self::new().await;
        books.apply(&[SALES, options].concat()).await;
        books
    }

    async fn start_closing(&self) -> RunId {
        let tenant = self.engine.tenant("acme").await.unwrap();
        let request = CloseRequest { report: None, date: "2026-06-11".to_owned(), to: None };
        self.engine.close(&tenant, &request, &Actor::Owner).await.unwrap().remove(0).run.unwrap()
    }

    async fn close(&self) {
        let run = self.start_closing().await;
        assert_eq!(self.engine.finish(&[run], |_| ()).await.unwrap()[0].state, RunState::Published);
    }

    /// Lets a week pass, and takes both steps.
    async fn clean_up(&self) {
        for wait in [Duration::from_hours(7 * 24), Duration::from_hours(1)] {
            self.clock.advance(wait);
            self.engine.clean(&self.tenant.id).await.unwrap();
        }
    }

    async fn count_of(&self, area: &str) -> usize {
        self.object_keys().await.iter().filter(|key| key.contains(area)).count()
    }

    async fn gross(&self, number: u32) -> String {
        let report = self.engine.report(&self.tenant, revision(number)).await.unwrap();
        report.document.totals.row(0).get("gross").unwrap().to_owned()
    }
}

#[tokio::test]
async fn clean_up_leaves_what_the_head_and_every_published_revision_need() {
    let books = Books::with_sales(BY_HAND).await;
    for amount in 1..=6 {
        books.send(&[payment("a", amount), payment(&format!("new{amount}"), 100)]).await;
        books.post().await;
        if amount % 3 == 2 {
            books.close().await;
        }
    }
    let csv = books.engine.download(&books.tenant, revision(1), Format::Csv).await.unwrap();
    books.clean_up().await;
    books.clean_up().await;

    let counts = [
        books.count_of("/manifests/").await,
        books.count_of("/segments/").await,
        books.count_of("/staged/").await,
    ];
    assert_eq!(counts, [3, 3, 0]);
    assert_eq!([books.gross(1).await, books.gross(2).await], ["202", "505"]);
    assert!(books.engine.verify(&books.tenant, revision(1)).await.unwrap().matches);
    assert_eq!(books.engine.diff(&books.tenant, revision(2), None).await.unwrap().events.len(), 4);
    assert_eq!(
        books.engine.download(&books.tenant, revision(1), Format::Csv).await.unwrap().sha256,
        csv.sha256
    );
    books.close().await;
    assert_eq!(books.gross(3).await, "606");
}

#[tokio::test]
async fn clean_up_spares_the_inputs_of_a_live_run_and_an_unposted_batch() {
    let books = Books::with_sales(BY_HAND).await;
    books.send(&[payment("a", 1)]).await;
    let run = books.start_closing().await;
    books.send(&[payment("a", 2)]).await;
    books.post().await;
    books.send(&[payment("b", 3).with("note", "x".repeat(20_000))]).await;
    books.clean_up().await;

    books.engine.finish(&[run], |_| ()).await.unwrap();
    assert_eq!(books.gross(1).await, "1");
    assert_eq!(books.amounts().await, ["a=2", "b=3"]);
}

#[tokio::test]
async fn a_poster_that_sleeps_through_a_clean_up_cannot_commit_its_deleted_files() {
    let books = Books::new().await;
    books.send(&[payment("a", 1)]).await;
    let posted =
        books.overtaken(async |stalled| stalled.engine.post(&stalled.tenant).await, books.clean_up()).await;
    assert_eq!(posted.err().map(|error| error.kind), Some(Kind::Unavailable));
    assert!(books.object_keys().await.is_empty());
    assert_eq!(books.amounts().await, ["a=1"]);
}

#[tokio::test]
async fn a_large_batch_that_sleeps_through_a_clean_up_is_not_acknowledged() {
    let books = Books::new().await;
    let events = batch(&[payment("a", 1).with("note", "x".repeat(20_000))]);
    let accept = async |stalled: Books| stalled.engine.accept(&stalled.tenant, events, None).await;
    assert_eq!(books.overtaken(accept, books.clean_up()).await.unwrap_err().kind, Kind::Unavailable);
    assert!(books.amounts().await.is_empty());
}

#[tokio::test]
async fn an_artifact_that_was_deleted_before_it_was_recorded_is_made_again() {
    let books = Books::with_sales(BY_HAND).await;
    books.close().await;
    let download =
        async |books: Books| books.engine.download(&books.tenant, revision(1), Format::Csv).await.unwrap();
    let first = books.overtaken(download, books.clean_up()).await;
    assert_eq!(download(books.clone()).await.sha256, first.sha256);
    assert_eq!(books.count_of(".csv").await, 1);
}

#[tokio::test]
async fn replaced_artifacts_expire_and_the_official_one_never_does() {
    let books = Books::with_sales(&format!("{BY_HAND}keep_replaced_days = 10")).await;
    for amount in [1, 2] {
        books.send(&[payment("a", amount)]).await;
        books.close().await;
        books.engine.download(&books.tenant, revision(amount), Format::Csv).await.unwrap();
    }
    books.clean_up().await;
    assert_eq!(books.gross(1).await, "1");
    books.clean_up().await;

    assert_eq!((books.count_of("/artifacts/").await, books.gross(2).await), (2, "2".to_owned()));
    let refusal = books.engine.download(&books.tenant, revision(1), Format::Csv).await.unwrap_err();
    assert!(refusal.kind == Kind::NotFound && refusal.message.contains("expired"), "{refusal}");
}

#[tokio::test]
async fn storage_stays_bounded_over_a_year() {
    let books = Books::with_sales("").await;
    let mut counts = Vec::new();
    for day in 0..365 {
        for (hours, id) in [(0, format!("p{day}")), (0, format!("q{day}")), (30, format!("late{day}"))] {
            let time = books.engine.now() - SignedDuration::from_hours(hours);
            books.send(&[payment_at(&id, &time.to_string(), 1)]).await;
            books.post().await;
        }
        for hours in [3, 1, 20] {
            books.clock.advance(Duration::from_hours(hours));
            books.engine.work_until_nothing_is_due().await.unwrap();
        }
        counts.push([
            books.object_keys().await.len(),
            books.count_of("/staged/").await,
            books.count_of("/index/").await,
        ]);
    }
    assert_eq!(events_of(&books.post().await).await.len(), 3 * 365);
    // For good, each day keeps two revisions, each with an artifact, a manifest, a page and a segment.
    assert!(counts[364][0] - counts[64][0] <= 300 * 9, "{:?} then {:?}", counts[64], counts[364]);
    assert!(counts.iter().all(|[_, staged, index]| *staged <= 16 && *index <= 16), "{counts:?}");
}

#[tokio::test]
async fn deleting_a_tenant_removes_all_of_its_data_and_frees_its_name() {
    let neighbour = Books::new().await;
    neighbour.send(&[payment("a", 7)]).await;
    let partitions = Arc::new(Mutex::new(BTreeSet::new()));
    let written = partitions.clone();
    let watched = neighbour.through(move |call: Call| {
        for action in if let Call::Write(actions) = call { actions } else { &[] } {
            if let Action::Put(item, _) = action {
                written.lock().unwrap().insert(item.key.partition.clone());
            }
        }
        Verdict::Proceed
    });
    let books = watched.neighbour("leaving").await;
    books.apply(SALES).await;
    books.send(&[payment("a", 1)]).await;
    books.clock.advance(Duration::from_hours(30));
    books.engine.work_until_nothing_is_due().await.unwrap();

    books.engine.delete_tenant("leaving").await.unwrap();
    books.engine.drain().await.unwrap();
    assert!(books.neighbour("leaving").await.amounts().await.is_empty());
    books.send(&[payment_at("under way", &books.engine.now().to_string(), 1).with("note", "x")]).await;
    books
        .engine
        .store(&books.engine.new_key(&books.tenant.id, "segments", "parquet"), "late".into())
        .await
        .unwrap();
    books.clock.advance(Duration::from_hours(2));
    books.engine.work_until_nothing_is_due().await.unwrap();

    let id = books.tenant.id.to_string();
    assert_eq!(books.count_of(&id).await, 0);
    let partitions = partitions.lock().unwrap().clone();
    for partition in
        partitions.into_iter().filter(|partition| partition.contains(&id) || partition == "deletions")
    {
        let query = Query { partition, ..Query::default() };
        assert_eq!(books.engine.storage.table.query(&query).await.unwrap().items, []);
    }
    assert_eq!(neighbour.amounts().await, ["a=7"]);
}
