use std::sync::atomic::Ordering;

use daybook_storage::intercept::Verdict;

use super::*;

impl Books {
    /// Imports a file, and lets `meanwhile` happen just before the import swaps the head.
    async fn import_overtaken(&self, file: &str, meanwhile: impl Future) {
        self.post().await;
        self.overtaken(async |stalled| stalled.import(&plain(), file).await, meanwhile).await;
    }
}

#[tokio::test]
async fn an_import_that_loses_the_swap_takes_in_what_changed() {
    let books = Books::new().await;
    books.send(&[payment("a", 1), payment("b", 2), payment("c", 3)]).await;
    let earlier = books.import(&plain(), &with_ids("x=9")).await;
    let mut overtaker = 0;
    let meanwhile = async {
        books
            .send(&[payment("a", 100), payment("d", 400), payment_at("f", "2026-06-01T00:00:00Z", 600)])
            .await;
        books.void("c").await;
        books.undo(&earlier).await;
        overtaker = books.post().await.version();
    };
    books.import_overtaken(&with_ids("a=10 b=20 c=30 d=40 e=50"), meanwhile).await;
    assert_eq!(books.amounts().await, ["a=100", "b=20", "d=400", "e=50", "f=600"]);

    let ledger = books.post().await;
    assert_eq!(ledger.version(), overtaker + 1);
    assert!(!ledger.changes(daybook_model::Window::ALL_TIME, overtaker).await.unwrap().is_empty());
    books.restore("c").await;
    books.send(&[payment("f", 6)]).await;
    assert_eq!(books.amounts().await, ["a=100", "b=20", "c=30", "d=400", "e=50", "f=6"]);
}

#[tokio::test]
async fn the_same_file_imported_twice_at_once_counts_once() {
    let books = Books::new().await;
    let file = without_ids("09=5 09=5 10=7");
    books.import_overtaken(&file, books.import(&plain(), &file)).await;
    assert_eq!(books.sum().await, 17);
}

#[tokio::test]
async fn an_import_that_dies_at_any_step_is_all_there_or_not_at_all() {
    let file = with_ids("a=10 b=20") + "payment,c,2026-06-12,300\n";
    for fatal in 0.. {
        let books = Books::new().await;
        books.send(&[payment("a", 1)]).await;
        let (dying, calls) = books.dying_at(fatal, Verdict::LoseReply);
        let is_acknowledged = dying.try_import(&plain(), &[&file]).await.is_ok();
        let sum = books.sum().await;
        assert!(sum == 330 || sum == 1 && !is_acknowledged, "call {fatal} leaves {sum}");
        books.import(&plain(), &file).await;
        assert_eq!(books.sum().await, 330);
        if calls.load(Ordering::Relaxed) <= fatal {
            break;
        }
    }
}
