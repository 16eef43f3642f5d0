//! Sending, importing, correcting and withdrawing events.

use std::sync::Arc;

use daybook_engine::{EventName, IdempotencyKey, ImportReceipt, ImportRequest, UploadFile, UploadState};
use daybook_readers::{BytesSource, Recipient, Source};
use daybook_reference::Event;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::{client::Client, definitions::FEED};
use crate::{
    history::{Claim, NAME},
    time::MINUTE,
    world::at_once,
};

/// More than a journal's item holds.
const LONG_NOTE_BYTES: usize = 13_000;
const UPLOAD_LOOKS_MAX: usize = 30;

/// What a tenant's clients remember having sent.
#[derive(Default)]
pub struct Memory {
    /// Makes each content differ from every other.
    serial: u64,
    events: Vec<Event>,
    voided: Vec<Event>,
    batches: Vec<(Vec<Event>, Option<String>)>,
    /// Each with the number of its request.
    imports: Vec<(String, usize)>,
}

fn json_lines(events: &[Event]) -> String {
    events.iter().map(|event| format!("{}\n", event.to_json())).collect()
}

impl Client<'_> {
    pub fn serial(&self) -> u64 {
        let mut memory = self.shop.memory.lock();
        memory.serial += 1;
        memory.serial
    }

    /// In the client's day, and often at its very edge.
    fn time(&self) -> Timestamp {
        let (dice, day) = (&self.world.dice, self.calendar().window(&self.day()));
        let last = day.end - SignedDuration::from_micros(1);
        let any = day.start + dice.up_to(last.duration_since(day.start));
        let time = dice.pick(&[day.start, last, any, any]).min(self.world.now());
        Timestamp::from_microsecond(time.as_microsecond()).expect("it is in range")
    }

    fn with_new_content(&self, event: Event) -> Event {
        let dice = &self.world.dice;
        // No float holds the longer amounts.
        let amount = format!(
            "{}{}.{:02}",
            dice.pick(&["", "", "-", "9007199254740993"]),
            self.serial(),
            1 + dice.below(9)
        );
        event
            .with("amount", amount)
            .with("channel", dice.pick(&["web", "shop", ""]))
            .with("user", dice.below(4))
    }

    /// Every tenant uses the same ids.
    fn new_event(&self) -> Event {
        let (dice, id) = (&self.world.dice, format!("e{}", self.serial()));
        let event = Event::new(dice.pick(&["payment", "payment", "refund"]), &id, self.time());
        self.with_new_content(
            event.with(NAME, &id).with("feed", FEED).with("currency", dice.pick(&["USD", "USD", "EUR"])),
        )
    }

    fn known_event(&self) -> Option<Event> {
        self.world.dice.pick_recent(&self.shop.memory.lock().events).cloned()
    }

    /// New events, and perhaps a correction, which may move its event to another day.
    fn some_events(&self) -> Vec<Event> {
        let dice = &self.world.dice;
        let correction = self.known_event().filter(|_| dice.one_in(2)).map(|event| {
            let time = if dice.one_in(2) { self.time() } else { event.time };
            self.with_new_content(Event { time, ..event })
                .with("event_version", dice.pick(&["", "", "1", "2"]))
        });
        let new = (0..usize::from(correction.is_none()) + dice.below(4)).map(|_| self.new_event());
        let events: Vec<Event> = new.chain(correction).collect();
        self.shop.memory.lock().events.extend(events.clone());
        events
    }

    fn begin_sending(&self, events: &[Event]) -> usize {
        self.begin(|history, request| {
            events
                .iter()
                .for_each(|event| history.claim(request, event.get(NAME), Claim::Content(event.clone())));
        })
    }

    pub async fn send_new(&self) {
        let (dice, key) = (&self.world.dice, format!("key {}", self.serial()));
        let (mut events, key) = match dice.one_in(4) {
            true => (vec![self.new_event().with("id", ""), self.new_event().with("id", "")], Some(key)),
            false => (self.some_events(), dice.one_in(3).then_some(key)),
        };
        if dice.one_in(5) {
            events[0]
                .fields
                .extend((0..4).map(|number| (format!("note{number}"), "n".repeat(LONG_NOTE_BYTES / 4))));
        }
        self.shop.memory.lock().batches.push((events.clone(), key.clone()));
        self.send(&events, key).await;
    }

    /// However much later. Under its key it may change nothing, and without one it is the latest word.
    pub async fn send_again(&self) {
        let batch = self.world.dice.pick_recent(&self.shop.memory.lock().batches).cloned();
        match batch {
            Some((events, None)) => self.send(&events, None).await,
            Some((events, key)) => {
                // It is never acknowledged in the history, since the first may be the one that counts.
                self.begin_sending(&events);
                self.accept(&events, key).await;
            }
            None => {}
        }
    }

    async fn send(&self, events: &[Event], key: Option<String>) {
        let request = self.begin_sending(events);
        let reply = self.accept(events, key).await;
        self.end(request, &reply, "batches acknowledged");
    }

    async fn accept(&self, events: &[Event], key: Option<String>) -> super::client::Reply<()> {
        let body = &json_lines(events);
        let key = &key.map(|key| IdempotencyKey { request_digest: key.clone(), key });
        self.ask(body, |engine, tenant| async move {
            let recipient = Recipient::new(tenant.calendar.clone(), engine.catalogue(&tenant).await?);
            let batch = daybook_readers::events(body.as_bytes(), &recipient, engine.now());
            engine.accept(&tenant, batch.expect("these are events"), key.as_ref()).await.map(drop)
        })
        .await
    }

    pub async fn mark(&self, mark: Claim) {
        let voided = self.shop.memory.lock().voided.last().cloned().filter(|_| !self.world.dice.one_in(3));
        let Some(event) = voided.filter(|_| matches!(mark, Claim::Restore)).or_else(|| self.known_event())
        else {
            return;
        };
        self.shop.memory.lock().voided.push(event.clone());
        let (event_type, id) = (event.get("type").to_owned(), event.get("id").to_owned());
        let (names, mark) = (&[EventName { feed: Some(FEED.to_owned()), event_type, id }], &mark);
        let request = self.begin(|history, request| history.claim(request, event.get(NAME), mark.clone()));
        let mut reply = self
            .ask(&(mark, names), |engine, tenant| async move {
                match mark {
                    Claim::Restore => engine.restore(&tenant, names, "it was right").await,
                    _ => engine.void(&tenant, names, "a mistake").await,
                }
            })
            .await;
        // One that finds nothing to change stores nothing, and so has no say over marks still on their way.
        reply.result = reply.result.and_then(|changed| match changed {
            0 => Err(daybook_engine::Kind::Conflict.because("it changed nothing")),
            changed => Ok(changed),
        });
        self.end(request, &reply, "voids and restores");
    }

    fn import_request(&self) -> ImportRequest {
        ImportRequest { tenant: Some(self.shop.tenant.name.clone()), yes: true, ..ImportRequest::default() }
    }

    pub async fn import(&self) {
        let events = self.some_events();
        let (request, file, options) =
            (self.begin_sending(&events), &json_lines(&events), &self.import_request());
        let reply = self
            .ask(&("import", file), |engine, _| async move {
                let source: Arc<dyn Source> =
                    Arc::new(BytesSource::new("events.jsonl", file.clone().into_bytes()));
                engine.import(options, &[source], &|_| ()).await
            })
            .await;
        self.end(request, &reply, "imports");
        // After a failure, the import that was acknowledged may only have repeated one that was not.
        if let (Ok(ImportReceipt { import: Some(import), .. }), false) = (reply.result, reply.has_failed) {
            self.shop.memory.lock().imports.push((import, request));
        }
    }

    /// An import that workers carry out. If the client gives up on it, it may still happen.
    pub async fn upload(&self) {
        let events = self.some_events();
        let (request, file, options) =
            (self.begin_sending(&events), &json_lines(&events), &self.import_request());
        let mut reply = self
            .ask(&("upload", file), |engine, _| async move {
                let files = vec![UploadFile { name: "events.jsonl".to_owned(), size: file.len() as u64 }];
                let upload = engine.begin_upload(options.clone(), files).await?;
                engine.upload_part(&upload, 0, file.clone().into()).await?;
                engine.submit_upload(&upload.upload, vec![hex::encode(Sha256::digest(file))]).await
            })
            .await;
        for _ in 0..UPLOAD_LOOKS_MAX {
            let Ok(upload) = &reply.result else { return };
            if upload.state == UploadState::Done && !reply.has_failed {
                return self.end(request, &reply, "uploads");
            }
            self.world.time.sleep(MINUTE).await;
            reply.result = at_once(self.world.observer.upload(&upload.upload));
        }
    }

    pub async fn undo_import(&self) {
        let Some((import, imported)) = self.shop.memory.lock().imports.pop() else { return };
        let (request, import) = (self.begin(|history, request| history.undo(request, imported)), &import);
        let undo = |engine: daybook_engine::Engine, tenant: daybook_engine::Stored<_>| async move {
            engine.undo_import(&tenant, import, "the wrong file").await
        };
        self.end(request, &self.ask(&("undo", import), undo).await, "imports undone");
    }
}
