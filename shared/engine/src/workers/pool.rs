//! Receives messages and handles many at once, so that their writes share commits.

use std::{panic::AssertUnwindSafe, sync::atomic::Ordering, time::Duration};

use daybook_storage::{Delivery, Lane};
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};
use jiff::SignedDuration;

use crate::{Engine, Error, Kind, Message, Result, RunId};

const BATCH: usize = 10;
const VISIBILITY: Duration = Duration::from_secs(120);
const HANDLING_TIME: SignedDuration = SignedDuration::from_secs(100);
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// Then the message is dropped. The tick still resumes its work.
const RECEIVES_MAX: u32 = 5;

/// Messages of a lane that are handled at once. `Engine::room_for` bounds their memory.
fn capacity(lane: Lane) -> usize {
    match lane {
        Lane::Today | Lane::Runs => 160,
        Lane::Posting | Lane::History | Lane::Notices => 40,
    }
}

pub(super) struct Pool<'a> {
    engine: &'a Engine,
    tasks: FuturesUnordered<BoxFuture<'a, Event>>,
    lanes: [LaneState; Lane::ALL.len()],
    only: Option<Lane>,
    /// Every lane has been asked since a message was last handled.
    has_asked_all: bool,
    pub(super) last_error: Option<Error>,
}

#[derive(Clone, Copy, Default)]
struct LaneState {
    handling: usize,
    is_asking: bool,
    may_have_more: bool,
    /// The last asking got all that it asked for.
    has_backlog: bool,
}

enum Event {
    Received { lane: Lane, asked: usize, batches: Vec<daybook_storage::Result<Vec<Delivery>>> },
    Handled { lane: Lane, outcome: Result<Option<RunId>> },
}

#[derive(PartialEq, Eq)]
pub(super) enum Step {
    /// A message was handled, which was about this run if about any.
    Handled(Option<RunId>),
    Idle,
}

impl<'a> Pool<'a> {
    pub(super) fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            tasks: FuturesUnordered::new(),
            lanes: Default::default(),
            only: None,
            has_asked_all: false,
            last_error: None,
        }
    }

    pub(super) fn only(self, lane: Lane) -> Self {
        Self { only: Some(lane), ..self }
    }

    pub(super) async fn drain(&mut self) -> Result<()> {
        while self.step().await? != Step::Idle {}
        Ok(())
    }

    /// Another process may end the run too, so it also returns after every so many messages.
    pub(super) async fn work_until_news_of(&mut self, run: &RunId) -> Result<Step> {
        for _ in 0..capacity(Lane::Runs) {
            match self.step().await? {
                Step::Handled(other) if other.as_ref() != Some(run) => {}
                step => return Ok(step),
            }
        }
        Ok(Step::Handled(None))
    }

    /// Finishes what it has taken, and takes no more.
    pub(super) async fn wind_down(mut self) {
        while let Some(event) = self.tasks.next().await {
            let _left_to_the_tick = self.note(event);
        }
    }

    async fn step(&mut self) -> Result<Step> {
        let engine = self.engine;
        loop {
            let sent_to = engine.local.lanes_sent_to.swap(0, Ordering::Relaxed);
            let asks_all = self.tasks.is_empty() && !self.has_asked_all;
            self.has_asked_all |= asks_all;
            for lane in Lane::ALL {
                self.lanes[lane as usize].may_have_more |= asks_all || sent_to & (1 << lane as u8) != 0;
                self.ask(lane);
            }
            let event = tokio::select! {
                biased;
                event = self.tasks.next() => event,
                () = engine.local.sent.notified() => continue,
            };
            let Some(event) = event else {
                self.has_asked_all = false;
                return Ok(Step::Idle);
            };
            if let Some(step) = self.note(event)? {
                return Ok(step);
            }
        }
    }

    fn ask(&mut self, lane: Lane) {
        let state = &mut self.lanes[lane as usize];
        let free_batches = (capacity(lane) - state.handling) / BATCH;
        if state.is_asking
            || !state.may_have_more
            || free_batches == 0
            || self.only.is_some_and(|only| only != lane)
        {
            return;
        }
        (state.is_asking, state.may_have_more) = (true, false);
        let count = if state.has_backlog { free_batches } else { 1 };
        let queue = &self.engine.storage.queue;
        let receives: Vec<_> = (0..count).map(|_| queue.receive(lane, BATCH, VISIBILITY)).collect();
        let received =
            join_all(receives).map(move |batches| Event::Received { lane, asked: count * BATCH, batches });
        self.tasks.push(received.boxed());
    }

    fn note(&mut self, event: Event) -> Result<Option<Step>> {
        match event {
            Event::Handled { lane, outcome } => {
                self.lanes[lane as usize].handling -= 1;
                self.has_asked_all = false;
                let run = outcome.map_err(|error| self.last_error = Some(error)).unwrap_or_default();
                Ok(Some(Step::Handled(run)))
            }
            Event::Received { lane, asked, batches } => {
                let (mut received, mut failure) = (0, None);
                for delivery in batches
                    .into_iter()
                    .flat_map(|batch| batch.map_err(|error| failure = Some(error)).unwrap_or_default())
                {
                    received += 1;
                    let handled = deliver(self.engine, lane, delivery);
                    self.tasks.push(handled.map(move |outcome| Event::Handled { lane, outcome }).boxed());
                }
                let state = &mut self.lanes[lane as usize];
                (state.is_asking, state.has_backlog) = (false, received == asked);
                state.may_have_more |= received > 0;
                state.handling += received;
                failure.map_or(Ok(None), |error| Err(error.into()))
            }
        }
    }
}

async fn deliver(engine: &Engine, lane: Lane, delivery: Delivery) -> Result<Option<RunId>> {
    let handle = async {
        let message = Message::decode(&delivery.body)?;
        let run = message.run().cloned();
        engine.handle(message, engine.now() + HANDLING_TIME).await.map(|()| run)
    };
    // One tenant's work must not take the others' down with it.
    let handled = AssertUnwindSafe(handle).catch_unwind().await;
    let handled = handled.unwrap_or_else(|_| Err(Kind::Unavailable.because("a worker panicked")));
    if let Err(error) = &handled {
        tracing::warn!(%error, message = delivery.body, "a message failed");
    }
    let queue = &engine.storage.queue;
    match handled.is_ok() || delivery.receive_count >= RECEIVES_MAX {
        true => queue.acknowledge(lane, &delivery.receipt).await?,
        false => queue.release(lane, &delivery.receipt, RETRY_DELAY * delivery.receive_count).await?,
    }
    handled
}
