//! Keeps a receiver that hangs from taking every worker, however many tenants send to it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use daybook_engine::notices::Setback;
use tokio::{sync::Semaphore, time::timeout};

pub(crate) const AT_ONCE_MAX: usize = 16;
const WAIT_MAX: Duration = Duration::from_secs(2);

/// One for each receiver that is being sent to.
#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<String, Weak<Gate>>>);

struct Gate {
    places: Semaphore,
    /// Somebody has waited in vain, so nobody waits until a delivery succeeds.
    is_stalled: AtomicBool,
}

impl Gates {
    pub(crate) async fn pass(
        &self,
        receiver: &str,
        attempt: impl Future<Output = Result<(), Setback>>,
    ) -> Result<(), Setback> {
        let gate = self.gate(receiver);
        let wait = if gate.is_stalled.load(Ordering::Relaxed) { Duration::ZERO } else { WAIT_MAX };
        let Ok(_place) = timeout(wait, gate.places.acquire()).await else {
            gate.is_stalled.store(true, Ordering::Relaxed);
            return Err(Setback::passing(format!(
                "the receiver has yet to answer {AT_ONCE_MAX} earlier notices"
            )));
        };
        attempt.await.inspect(|()| gate.is_stalled.store(false, Ordering::Relaxed))
    }

    fn gate(&self, receiver: &str) -> Arc<Gate> {
        let mut gates = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        gates.retain(|_, gate| gate.strong_count() > 0);
        gates.get(receiver).and_then(Weak::upgrade).unwrap_or_else(|| {
            let gate =
                Arc::new(Gate { places: Semaphore::new(AT_ONCE_MAX), is_stalled: AtomicBool::new(false) });
            gates.insert(receiver.to_owned(), Arc::downgrade(&gate));
            gate
        })
    }
}
