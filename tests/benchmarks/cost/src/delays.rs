//! Waiting that takes no time. Waits overlap exactly as real ones would.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

#[derive(Default)]
pub struct Delays {
    waited: Mutex<Duration>,
    sleepers: Mutex<BTreeMap<Duration, Vec<Waker>>>,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Delays {
    pub async fn wait(&self, duration: Duration) {
        let end = *self.waited.lock().unwrap() + duration;
        poll_fn(|context| {
            if end <= *self.waited.lock().unwrap() {
                return Poll::Ready(());
            }
            self.sleepers.lock().unwrap().entry(end).or_default().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Runs the work on this thread, and says how long it waited.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> (T, Duration) {
        let (mut work, woken) = (pin!(work), Arc::<Woken>::default());
        let waker = Waker::from(woken.clone());
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                self.sleepers.lock().unwrap().clear();
                return (outcome, std::mem::take(&mut self.waited.lock().unwrap()));
            }
            while !woken.0.swap(false, Ordering::Relaxed) {
                let (end, wakers) = self.sleepers.lock().unwrap().pop_first().expect("the work is stuck");
                *self.waited.lock().unwrap() = end;
                wakers.into_iter().for_each(Waker::wake);
            }
        }
    }
}

#[test]
fn waits_side_by_side_take_as_long_as_the_longest_chain() {
    let delays = Delays::default();
    let chain = async |seconds: &[u64]| {
        for seconds in seconds {
            delays.wait(Duration::from_secs(*seconds)).await;
        }
    };
    let both = futures_util::future::join(chain(&[20]), chain(&[5, 5, 20]));
    assert_eq!(delays.run(both).1, Duration::from_secs(30));
}
