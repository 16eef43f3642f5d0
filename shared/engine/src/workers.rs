//! Working the queues in this process, as the functions do on AWS.

mod pool;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use daybook_storage::Lane;
use futures_util::future::select;
use jiff::SignedDuration;
use tokio::sync::{Mutex, Notify, Semaphore};

use crate::{
    Engine, Host, Kind, Result, RunId, RunView, Tick,
    runs::{Plan, Run, Stage},
    scanning::ROOM_OF_A_LARGE_STEP,
    tick::messages_of,
};
use pool::{Pool, Step};

/// How often a server asks for other processes' messages, and after how many askings it ticks.
const SERVE_POLL: Duration = Duration::from_millis(250);
const POLLS_A_TICK: u32 = 8;
const TICK_TIME: SignedDuration = SignedDuration::from_secs(30);
/// How often a waiting command looks at work that is elsewhere, and after how many looks it takes over.
const FINISH_POLL: Duration = Duration::from_millis(10);
const POLLS_A_TAKEOVER: u32 = 30;
const TAKEOVERS_MAX: u32 = 24;
/// Enough for the longest backfill on the smallest budget.
const PASSES_MAX: u32 = 200_000;

/// What the engines of one process share. None of it is needed for correctness.
pub(crate) struct Local {
    pub(crate) room: Semaphore,
    /// Held by the one live query or verification that takes much memory.
    pub(crate) large_figures: Mutex<()>,
    /// The large plan that was read last, by its key, since each of its many shards needs it.
    pub(crate) last_plan: Mutex<Option<(String, Arc<Plan>)>>,
    /// One bit for each lane that has been sent to since a pool last asked.
    lanes_sent_to: AtomicU8,
    sent: Notify,
}

impl Local {
    pub(crate) fn new(host: &Host) -> Self {
        let room = Semaphore::new(host.processor_count().max(2) * ROOM_OF_A_LARGE_STEP as usize);
        Self {
            room,
            large_figures: Mutex::default(),
            last_plan: Mutex::default(),
            lanes_sent_to: AtomicU8::new(0),
            sent: Notify::new(),
        }
    }

    pub(crate) fn note_message_in(&self, lane: Lane) {
        self.lanes_sent_to.fetch_or(1 << lane as u8, Ordering::Relaxed);
        self.sent.notify_one();
    }
}

impl Engine {
    /// Handles messages until none is visible.
    pub async fn drain(&self) -> Result<()> {
        Pool::new(self).drain().await
    }

    /// Resumes whatever is due and works it off, until nothing is due or nothing moves any more.
    pub async fn work_until_nothing_is_due(&self) -> Result<Tick> {
        let (mut pool, mut woken, mut before) = (Pool::new(self), 0, Vec::new());
        for _ in 0..PASSES_MAX {
            pool.drain().await?;
            let (due, tick) = self.survey().await?;
            if due.is_empty() || due == before {
                let stuck_on = pool.last_error.filter(|_| !due.is_empty());
                return stuck_on.map_or(Ok(Tick { woken, ..tick }), Err);
            }
            let messages = messages_of(due.clone(), &mut Default::default());
            self.send(&messages).await?;
            (woken, before) = (woken + messages.len() as u64, due);
        }
        Err(Kind::Unavailable.because(format!("work is still due after {PASSES_MAX} passes; tick again")))
    }

    /// Works the queues until each run has ended, or waits for something that no worker can give.
    /// A superseded run is followed to the one that took its place.
    pub async fn finish(
        &self,
        runs: &[RunId],
        mut progress: impl FnMut(usize) + Send,
    ) -> Result<Vec<RunView>> {
        let mut pool = Pool::new(self);
        let mut views = Vec::new();
        for place in 0..runs.len() {
            let run = self.work_towards(&mut pool, &runs[place..]).await?;
            views.push(self.view(&self.owner_of(&run.id).await?.name, &run).await?);
            progress(place + 1);
        }
        pool.wind_down().await;
        self.send_notices().await;
        Ok(views)
    }

    /// Tries the notices that are queued, and does no other work. The tick resumes what this leaves.
    pub async fn send_notices(&self) {
        if self.courier.is_some()
            && let Err(error) = Pool::new(self).only(Lane::Notices).drain().await
        {
            tracing::warn!(%error, "could not receive notices");
        }
    }

    /// Works until the first of the runs is finished.
    async fn work_towards(&self, pool: &mut Pool<'_>, runs: &[RunId]) -> Result<Run> {
        let (mut id, mut idle_polls) = (runs[0].clone(), 0);
        loop {
            let run = self.stored_run(&id).await?.record;
            if run.stage == Stage::Superseded {
                id = self.publication_of(&id).await?.record.latest;
                if id != run.id {
                    continue;
                }
            }
            if !run.is_underway() {
                return Ok(run);
            }
            if pool.work_until_news_of(&id).await? == Step::Idle {
                idle_polls += 1;
                if idle_polls > POLLS_A_TAKEOVER * TAKEOVERS_MAX {
                    let stuck = Kind::Unavailable
                        .because(format!("run {id} makes no progress; `daybook runs` says why"));
                    return Err(pool.last_error.take().unwrap_or(stuck));
                }
                match idle_polls % POLLS_A_TAKEOVER {
                    0 => self.take_over(&id, &runs[1..]).await?,
                    _ => self.host.clock.sleep(FINISH_POLL).await,
                }
            }
        }
    }

    /// Their work is with a process that is slow or dead, and here nothing is left to do.
    async fn take_over(&self, first: &RunId, rest: &[RunId]) -> Result<()> {
        let mut messages = Vec::new();
        for id in std::iter::once(first).chain(rest) {
            let run = self.stored_run(id).await?;
            messages.extend(run.is_underway().then(|| run.advance_message(true)));
        }
        self.send(&messages).await
    }

    /// Ticks and works until `stop`. Work that is cut short is resumed as after any crash.
    pub async fn serve(&self, stop: impl Future<Output = ()>) {
        let work = async {
            let mut pool = Pool::new(self);
            loop {
                if let Err(error) = pool.drain().await {
                    tracing::warn!(%error, "could not receive messages");
                }
                self.local.sent.notified().await;
            }
        };
        let tick = async {
            loop {
                if let Err(error) = self.tick(self.now() + TICK_TIME).await {
                    tracing::warn!(%error, "the tick failed");
                }
                for _ in 0..POLLS_A_TICK {
                    self.host.clock.sleep(SERVE_POLL).await;
                    Lane::ALL.into_iter().for_each(|lane| self.local.note_message_in(lane));
                }
            }
        };
        select(pin!(stop), select(pin!(work), pin!(tick))).await;
    }
}
