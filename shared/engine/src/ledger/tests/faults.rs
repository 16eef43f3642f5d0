use std::sync::atomic::AtomicBool;

use daybook_storage::intercept::{Call, Verdict};
use futures_util::future::join_all;
use tokio::sync::Barrier;

use super::*;
use crate::{IdempotencyKey, Kind};

/// Holds the first write back, between two meetings at the barrier.
struct Stall(AtomicBool, Arc<Barrier>);

#[async_trait::async_trait]
impl Interceptor for Stall {
    async fn before(&self, call: Call<'_>) -> Verdict {
        if matches!(call, Call::Write(_)) && !self.0.swap(true, Ordering::Relaxed) {
            self.1.wait().await;
            self.1.wait().await;
        }
        Verdict::Proceed
    }
}

impl Books {
    /// Does the work, and lets `meanwhile` happen just before its first write to the table.
    pub async fn overtaken<T>(&self, work: impl AsyncFnOnce(Self) -> T, meanwhile: impl Future) -> T {
        let barrier = Arc::new(Barrier::new(2));
        let overtaking = async {
            barrier.wait().await;
            meanwhile.await;
            barrier.wait().await;
        };
        tokio::join!(work(self.through(Stall(false.into(), barrier.clone()))), overtaking).0
    }

    /// Gives one call this verdict and fails all later ones, as when a process dies. The counter
    /// says how many calls were made.
    pub fn dying_at(&self, fatal: u64, verdict: Verdict) -> (Self, Arc<AtomicU64>) {
        let calls = Arc::new(AtomicU64::new(0));
        let counter = calls.clone();
        let books = self.through(move |_: Call| match counter.fetch_add(1, Ordering::Relaxed).cmp(&fatal) {
            std::cmp::Ordering::Less => Verdict::Proceed,
            std::cmp::Ordering::Equal => verdict,
            std::cmp::Ordering::Greater => Verdict::Fail,
        });
        (books, calls)
    }
}

#[tokio::test]
async fn a_batch_counts_once_when_any_step_fails_and_the_client_retries() {
    let key = IdempotencyKey { key: "k".to_owned(), request_digest: String::new() };
    let large = "x".repeat(20_000);
    for (verdict, note) in [(Verdict::Fail, ""), (Verdict::LoseReply, ""), (Verdict::LoseReply, &large)] {
        let events = [payment("", 100).with("note", note), payment("old", 2)];
        for fatal in 0.. {
            let books = Books::new().await;
            books.send(&[payment("old", 1)]).await;
            books.post().await;
            let (dying, calls) = books.dying_at(fatal, verdict);
            if dying.engine.accept(&books.tenant, batch(&events), Some(&key)).await.is_ok() {
                let _ = dying.engine.post(&books.tenant).await;
            }
            let receipt = books.engine.accept(&books.tenant, batch(&events), Some(&key)).await.unwrap();
            assert_eq!(
                books.amounts().await,
                [format!("{}-1=100", receipt.batch), "old=2".to_owned()],
                "call {fatal}"
            );
            if calls.load(Ordering::Relaxed) <= fatal {
                break;
            }
        }
    }
}

#[tokio::test]
async fn racing_posters_lose_nothing_and_each_sees_what_it_sent() {
    for seed in 0..5 {
        let books = Books::with(seed, Settings::default()).await.through(|_: Call| Verdict::Proceed);
        let work = async |writer: u64| {
            for round in 0..3 {
                let sent = payment(&format!("{writer}-{round}"), 1);
                books.send(&[sent.clone(), payment("shared", 1)]).await;
                assert!(events_of(&books.post().await).await.contains(&sent));
            }
        };
        join_all((0..4).map(work)).await;
        assert_eq!(books.amounts().await.len(), 13);
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_segment_or_the_index_is_never_a_wrong_result() {
    let books = Books::new().await;
    books.send(&[payment("a", 1), payment("b", 2)]).await;
    books.post().await;
    books.send(&[payment("a", 3)]).await;
    let objects = &books.engine.storage.objects;
    for key in books.object_keys().await.into_iter().filter(|key| !key.ends_with(".json")) {
        let whole = books.engine.fetch(&key).await.unwrap();
        let replace = async |bytes| {
            objects.delete(std::slice::from_ref(&key)).await.unwrap();
            books.engine.store(&key, bytes).await.unwrap();
        };
        // A Parquet file's first four bytes are not read.
        for place in (4..whole.len()).step_by(5) {
            let mut flipped = whole.to_vec();
            flipped[place] ^= 0x10;
            for damaged in [flipped.into(), whole.slice(..place)] {
                replace(damaged).await;
                let Err(error) = books.engine.post(&books.tenant).await else {
                    panic!("byte {place} of {key}")
                };
                assert!(error.kind == Kind::Damaged && error.message.contains(&key), "{error}");
            }
        }
        replace(whole).await;
    }
    assert_eq!(books.amounts().await, ["a=3", "b=2"]);
}
