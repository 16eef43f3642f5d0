//! What every back end must do, races included. Each check panics at the first difference.
//!
//! The checks use names of their own, so they can run together on one empty store.

pub mod objects;
pub mod queue;
pub mod table;

use std::{assert_matches, sync::Arc};

use crate::{Clock, Error, Result, Storage};

const RACERS: u8 = 8;
const ROUNDS: u8 = 10;

/// A back end, and the clock by which its messages become visible.
pub struct Subject {
    pub storage: Storage,
    pub clock: Arc<dyn Clock>,
}

/// Declares a test for each check of the named services. `$subject` is a future of a [`Subject`]
/// and whatever must outlive it.
#[macro_export]
macro_rules! conformance_tests {
    ($subject:expr) => {
        $crate::conformance_tests!($subject, objects);
        $crate::conformance_tests!($subject, table);
        $crate::conformance_tests!($subject, queue);
    };
    ($subject:expr, objects) => {
        $crate::conformance_tests!($subject, objects: objects_are_created_once, ranges_are_clamped,
            any_text_is_a_key, listings_are_ordered_and_paged, one_racing_create_wins, object_limits_hold);
    };
    ($subject:expr, table) => {
        $crate::conformance_tests!($subject, table: conditions_decide, transactions_are_atomic,
            queries_are_ordered_and_bounded, large_results_are_paged, the_index_lists_what_is_due,
            one_racing_transaction_wins, table_limits_hold);
    };
    ($subject:expr, queue) => {
        $crate::conformance_tests!($subject, queue: messages_return_until_acknowledged,
            delays_hide_messages, racing_receivers_share_messages, queue_limits_hold);
    };
    ($subject:expr, $service:ident: $($check:ident),+) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $check() {
            let (subject, _kept) = $subject.await;
            $crate::conformance::$service::$check(&subject).await.unwrap();
        }
    )+};
}

/// Runs one task for each racer, all at once.
async fn race<T, Racer>(storage: &Storage, racer: impl Fn(Storage, u8) -> Racer) -> Result<Vec<T>>
where
    T: Send + 'static,
    Racer: Future<Output = Result<T>> + Send + 'static,
{
    let racers: tokio::task::JoinSet<_> = (0..RACERS).map(|number| racer(storage.clone(), number)).collect();
    racers.join_all().await.into_iter().collect()
}

#[track_caller]
fn assert_invalid<T>(result: Result<T>) {
    let error = result.err();
    assert_matches!(error, Some(Error::Invalid(_)));
}
