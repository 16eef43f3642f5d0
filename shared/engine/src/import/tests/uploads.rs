use std::time::Duration;

use daybook_storage::intercept::Verdict;
use jiff::SignedDuration;

use super::*;
use crate::{Processors, Upload, UploadFile, UploadState};

impl Books {
    /// Sends the parts, and gives their digests.
    async fn send_parts(&self, files: &[&str]) -> (Upload, Vec<String>) {
        let described =
            files.iter().map(|text| UploadFile { name: "sales.csv".to_owned(), size: text.len() as u64 });
        let upload = self.engine.begin_upload(plain(), described.collect()).await.unwrap();
        let mut digests = Vec::new();
        for (number, part) in
            (0..).zip(files.iter().flat_map(|text| text.as_bytes().chunks(upload.part_bytes as usize)))
        {
            self.engine.upload_part(&upload, number, part.to_vec().into()).await.unwrap();
            digests.push(crate::files::sha256(part));
        }
        (upload, digests)
    }

    async fn step(&self, upload: &Upload, time: SignedDuration) -> Result<Upload> {
        self.engine.advance_upload(&upload.upload, self.engine.now() + time).await?;
        self.engine.upload(&upload.upload).await
    }
}

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_goes_on_from_where_each_step_ran_out_of_time() {
    let note = "x".repeat(3000);
    let rows = (0..3000).map(|row| format!("payment,p{},2026-06-11,1,{note}\n", row % 2900));
    let file = "type,id,time,amount,note\n".to_owned() + &rows.collect::<String>();
    let mut books = Books::with(0, Settings { upload_part_bytes: 3_000_000, ..Settings::default() }).await;
    books.engine.host.processors = Processors::Threads;
    let (upload, digests) = books.send_parts(&[&file, &with_ids("z=100")]).await;
    let mut states = vec![books.engine.submit_upload(&upload.upload, digests).await.unwrap()];
    while states.last().unwrap().state == UploadState::Importing {
        states.push(books.step(&upload, -MINUTE).await.unwrap());
    }
    assert!(states.len() > 4 && states.is_sorted_by_key(|upload| upload.bytes_done));
    assert_eq!(added_repeated_corrected(states.last().unwrap().receipt.as_ref().unwrap()), [2901, 100, 0]);
    assert_eq!(books.sum().await, 3000);
    assert!(books.engine.objects_under("uploads/").await.unwrap().is_empty());
}

#[tokio::test]
async fn an_upload_whose_worker_dies_at_any_step_is_imported_once() {
    for fatal in 0.. {
        let books = Books::new().await;
        let (upload, digests) = books.send_parts(&[&without_ids("09=5 09=5")]).await;
        books.engine.submit_upload(&upload.upload, digests).await.unwrap();
        let (dying, calls) = books.dying_at(fatal, Verdict::LoseReply);
        let _ = dying.step(&upload, MINUTE).await;
        books.clock.advance(Duration::from_mins(2));
        let receipt = books.step(&upload, MINUTE).await.unwrap().receipt.unwrap();
        assert_eq!((added_repeated_corrected(&receipt), books.sum().await), ([2, 0, 0], 10), "call {fatal}");
        if calls.load(std::sync::atomic::Ordering::Relaxed) <= fatal {
            break;
        }
    }
}

#[tokio::test]
async fn a_part_that_is_not_what_was_sent_fails_the_upload() {
    let books = Books::new().await;
    let (upload, _) = books.send_parts(&[&with_ids("a=1")]).await;
    books.engine.submit_upload(&upload.upload, vec!["0".repeat(64)]).await.unwrap();
    let failed = books.step(&upload, MINUTE).await.unwrap();
    assert!(failed.state == UploadState::Failed && failed.error.unwrap().message.contains("SHA-256"));
    assert_eq!(books.sum().await, 0);
}

#[tokio::test]
async fn an_abandoned_upload_is_deleted_after_a_day() {
    let books = Books::new().await;
    let (upload, _) = books.send_parts(&[&with_ids("a=1")]).await;
    assert_eq!(books.step(&upload, MINUTE).await.unwrap().state, UploadState::Receiving);
    books.clock.advance(Duration::from_hours(25));
    assert_eq!(books.step(&upload, MINUTE).await.unwrap_err().kind, Kind::NotFound);
    assert!(books.object_keys().await.is_empty());
}

#[tokio::test]
async fn rows_that_a_later_import_brought_first_are_repeats_and_stop_nothing() {
    let books = Books::new().await;
    let (upload, digests) = books.send_parts(&[&with_ids("a=1 b=2")]).await;
    books.engine.submit_upload(&upload.upload, digests).await.unwrap();
    books.clock.advance(Duration::from_secs(1));
    books.import(&plain(), &with_ids("b=2 c=4")).await;
    let receipt = books.step(&upload, MINUTE).await.unwrap().receipt.unwrap();
    assert_eq!((added_repeated_corrected(&receipt), books.sum().await), ([1, 1, 0], 7));
}
