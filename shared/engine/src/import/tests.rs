mod identity;
mod races;
mod stops;
mod uploads;

use std::sync::Arc;

use daybook_readers::{BytesSource, Source};

use crate::{
    ImportCounts, ImportReceipt, ImportRequest, Kind, Result, Settings,
    ledger::tests::{Books, events_of, payment, payment_at},
};

const WITH_IDS: &str = "type,id,time,amount\n";
const WITHOUT_IDS: &str = "type,time,amount\n";

fn plain() -> ImportRequest {
    ImportRequest { tenant: Some("acme".to_owned()), ..ImportRequest::default() }
}

fn in_feed(feed: &str) -> ImportRequest {
    let mut request = plain();
    request.flags.feed = Some(feed.to_owned());
    request
}

/// Payments at noon on June 11, from `id=amount` words.
fn with_ids(payments: &str) -> String {
    let row = |payment: &str| format!("payment,{}\n", payment.replace('=', ",2026-06-11T12:00:00Z,"));
    WITH_IDS.to_owned() + &payments.split_whitespace().map(row).collect::<String>()
}

/// Payments on June 11, from `hour=amount` words.
fn without_ids(payments: &str) -> String {
    let row = |payment: &str| format!("payment,2026-06-11 {}\n", payment.replace('=', ":00:00,"));
    WITHOUT_IDS.to_owned() + &payments.split_whitespace().map(row).collect::<String>()
}

fn added_repeated_corrected(receipt: &ImportReceipt) -> [u64; 3] {
    let ImportCounts { read, added, repeated, corrected, .. } = receipt.counts;
    assert_eq!(read, added + repeated + corrected);
    [added, repeated, corrected]
}

impl Books {
    async fn try_import(&self, request: &ImportRequest, files: &[&str]) -> Result<ImportReceipt> {
        let source = |(number, text): (usize, &&str)| -> Arc<dyn Source> {
            Arc::new(BytesSource::new(format!("file{number}.csv"), text.to_string()))
        };
        self.engine.import(request, &files.iter().enumerate().map(source).collect::<Vec<_>>(), &|_| ()).await
    }

    async fn import(&self, request: &ImportRequest, file: &str) -> ImportReceipt {
        self.try_import(request, &[file]).await.unwrap()
    }

    async fn undo(&self, receipt: &ImportReceipt) {
        self.engine
            .undo_import(&self.tenant, receipt.import.as_ref().unwrap(), "the wrong file")
            .await
            .unwrap();
    }

    async fn sum(&self) -> i64 {
        events_of(&self.post().await)
            .await
            .iter()
            .map(|event| event.get("amount").parse::<i64>().unwrap())
            .sum()
    }

    /// Checks that the import is refused in these words, and that it leaves nothing behind.
    async fn assert_refused(&self, request: &ImportRequest, files: &[&str], kind: Kind, words: &[&str]) {
        let before = (self.post().await.pin(), self.object_keys().await);
        let error = self.try_import(request, files).await.unwrap_err();
        assert!(error.kind == kind && words.iter().all(|words| error.message.contains(words)), "{error}");
        assert_eq!((self.post().await.pin(), self.object_keys().await), before);
    }
}
