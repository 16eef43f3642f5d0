//! Batches that are accepted and durable, and not yet posted.
//!
//! Accepting is one write that shares no item with any other, so writers never contend.

mod entry;
mod marks;
mod post;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use daybook_compute::{
    batch::{Batch, Column},
    identity::family_hashes,
    posting::{Claim, Hashed, Origin, Place, Position, Rules, Stamp, claims, settle},
    segment,
};
use daybook_model::{Calendar, TenantId, event};
use daybook_storage::{Condition, Key};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use entry::{Body, Entry, PARTITIONS, Rows};
pub use marks::EventName;

use crate::{
    Engine, Kind, Message, Result, Tenant,
    host::CLOCK_SKEW_MAX,
    ledger::{Earliest, earliest_before},
    records::{Race, Record, RecordType, Transaction},
};

pub(crate) const RECORDS: &[RecordType] =
    &[RecordType::of::<Entry>("t/*/journal/", ""), RecordType::of::<KeyedBatch>("t/*/batches/", "")];

/// About where an object becomes cheaper than an item.
const ITEM_BYTES_MAX: usize = 12 * 1024;
/// A burst of batches is posted together.
const POSTING_DELAY: Duration = Duration::from_secs(1);
/// By then the message that wakes the poster must have been lost.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// About this many entries and events gather before they are posted, where they may wait at all.
const GATHERED_MAX: u64 = 512;

/// Makes a request count once, however often and however late it is sent again.
#[derive(Debug, Clone)]
pub struct IdempotencyKey {
    pub key: String,
    /// Tells a repeat from another request under the same key.
    pub request_digest: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Receipt {
    /// An event that came without an id has `{batch}-{its place, from 1}`.
    pub batch: String,
    pub accepted: u64,
}

/// Kept for as long as the tenant is.
#[derive(Serialize, Deserialize)]
struct KeyedBatch {
    tenant: TenantId,
    key_digest: [u8; 16],
    request_digest: String,
    receipt: Receipt,
}

impl Record for KeyedBatch {
    fn key(&self) -> Key {
        let partition = u32::from(self.key_digest[0]) % PARTITIONS;
        Key::new(format!("t/{}/batches/{partition}", self.tenant), hex::encode(self.key_digest))
    }
}

/// The journal's table partitions.
pub(crate) fn partitions(tenant: &TenantId) -> impl Iterator<Item = String> {
    (0..PARTITIONS)
        .flat_map(move |number| [entry::partition(tenant, number), format!("t/{tenant}/batches/{number}")])
}

/// What one process remembers of its own acceptances. Nothing is lost with it.
#[derive(Default)]
pub(crate) struct Acceptances(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    microsecond: i64,
    /// The tenants whose posters were woken in the present interval, which began at `since`.
    woken: HashSet<TenantId>,
    since: Timestamp,
    /// Each is held while a worker posts that tenant's journal.
    turns: HashMap<TenantId, Weak<Turn>>,
}

type Turn = tokio::sync::Mutex<()>;

impl Acceptances {
    /// Workers of one process take turns, since two at once would post the same entries.
    fn turn_to_post(&self, tenant: &TenantId) -> Arc<Turn> {
        let turns = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).turns;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(tenant).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(tenant.clone(), Arc::downgrade(&turn));
        turn
    }
}

impl Engine {
    /// Makes the events durable, all or none.
    pub async fn accept(
        &self,
        tenant: &Tenant,
        events: Batch,
        key: Option<&IdempotencyKey>,
    ) -> Result<Receipt> {
        let origin = self.new_origin(Origin::default());
        let receipt = Receipt { batch: origin.to_string(), accepted: events.rows() as u64 };
        if events.rows() == 0 {
            return Ok(receipt);
        }
        let events = with_ids(events, origin);
        refuse_clashes(&events, &tenant.calendar)?;
        let keyed = key.map(|key| KeyedBatch {
            tenant: tenant.id.clone(),
            key_digest: std::array::from_fn(|place| Sha256::digest(&key.key)[place]),
            request_digest: key.request_digest.clone(),
            receipt: receipt.clone(),
        });

        let late = self.late_events(tenant, &events);
        let body = self.body_of(&tenant.id, origin, events).await?;
        let mut attempts = self.host.attempts("accepting a batch");
        loop {
            let mut transaction = self.transaction();
            keyed.iter().for_each(|keyed| transaction.put(keyed, None));
            if self.append(&tenant.id, origin, &body, &late, transaction).await? == Race::Won {
                return Ok(receipt);
            }
            if let Some(keyed) = &keyed
                && let Some(first) = self.read::<KeyedBatch>(&keyed.key()).await?
            {
                return (first.request_digest == keyed.request_digest)
                    .then_some(first.record.receipt)
                    .ok_or_else(|| {
                        Kind::Conflict.because("this Idempotency-Key was used for a different request")
                    });
            }
            attempts.lost().await?;
        }
    }

    /// Those that a purge has shut out, or may be about to: no horizon lies past the start of today.
    fn late_events(&self, tenant: &Tenant, events: &Batch) -> Earliest {
        let today = tenant.calendar.day_start(tenant.calendar.day_of(self.now() + CLOCK_SKEW_MAX));
        earliest_before(events, today.max(tenant.horizons.end()))
    }

    /// Later than `floor` and than any other from this process, even if the clock steps back.
    pub(crate) fn new_origin(&self, floor: Origin) -> Origin {
        let mut recent = self.acceptances.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.microsecond =
            self.host.clock.true_now().as_microsecond().max(recent.microsecond.max(floor.microsecond) + 1);
        Origin { microsecond: recent.microsecond, nonce: self.host.random.next_u64() as u32 }
    }

    async fn body_of(&self, tenant: &TenantId, origin: Origin, mut events: Batch) -> Result<Body> {
        if let Some(rows) = Rows::of(&events, ITEM_BYTES_MAX) {
            return Ok(Body::Rows(rows));
        }
        events.set(event::STAMP, Column::constant(&Stamp { origin, file: 0 }.to_string(), events.rows()));
        let key = self.new_key(tenant, "journal", "parquet");
        let (segment, bytes) = self.host.compute(move || segment::encode(key, &[events])).await;
        self.store(&segment.key, bytes).await?;
        Ok(Body::Segment(segment))
    }

    /// Writes an entry together with `transaction`. Writing it twice does no harm.
    async fn append(
        &self,
        tenant: &TenantId,
        origin: Origin,
        body: &Body,
        late: &Earliest,
        mut transaction: Transaction,
    ) -> Result<Race> {
        let guard = match body {
            Body::Segment(segment) => Some(self.tenant_sparing(tenant, &segment.key).await?),
            _ if late.is_empty() => None,
            _ => Some(self.existing_tenant(tenant).await?),
        };
        if let Some(tenant) = guard {
            tenant.horizons.admit(late, &tenant.calendar)?;
            transaction.check(&tenant);
        }
        let patience = self.patience_with(body, late);
        let due_at = self.now() + patience.unwrap_or(OVERDUE_AFTER);
        let entry = Entry { tenant: tenant.clone(), origin, due_at, body: body.clone() };
        transaction.put_if(&entry, Condition::Always);
        let race = self.commit(transaction).await?;
        if race == Race::Won && patience.is_none() && self.is_first_in_burst(tenant) {
            self.wake(&[Message::Post { tenant: tenant.clone() }], POSTING_DELAY).await;
        }
        Ok(race)
    }

    /// How long an entry may wait for the tick. Late events may not, as they revise reports.
    ///
    /// No process knows how long the journal is, so lots are drawn: the more events come, through
    /// however many processes, the sooner one of them wakes the poster.
    fn patience_with(&self, body: &Body, late: &Earliest) -> Option<SignedDuration> {
        let (Some(patience), Body::Rows(rows)) = (self.settings.journal_patience, body) else { return None };
        (late.is_empty() && self.host.random.next_u64() % GATHERED_MAX > rows.count()).then_some(patience)
    }

    /// Otherwise a message is already on its way that will find this entry too.
    fn is_first_in_burst(&self, tenant: &TenantId) -> bool {
        let (now, mut recent) =
            (self.now(), self.acceptances.0.lock().unwrap_or_else(PoisonError::into_inner));
        if now.duration_since(recent.since).unsigned_abs() >= POSTING_DELAY {
            (recent.woken, recent.since) = (HashSet::new(), now);
        }
        recent.woken.insert(tenant.clone())
    }
}

fn with_ids(mut events: Batch, origin: Origin) -> Batch {
    if events.column(event::ID).is_none_or(|ids| ids.as_array().null_count() > 0) {
        let id = |row| {
            Some(events.text(event::ID, row))
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| format!("{origin}-{}", row + 1))
        };
        events.set(event::ID, (0..events.rows()).map(id).collect());
    }
    events
}

/// Posting never rejects, so a batch that contradicts itself is refused here.
fn refuse_clashes(events: &Batch, calendar: &Calendar) -> Result<()> {
    let mut families = family_hashes(events);
    families.sort_unstable();
    let shared: Vec<u64> =
        families.chunk_by(PartialEq::eq).filter(|equal| equal.len() > 1).map(|equal| equal[0]).collect();
    if shared.is_empty() {
        return Ok(());
    }
    let mut claims = claims(events, Position::default(), Place::Incoming, None, |family| {
        shared.binary_search(&family).is_ok()
    });
    claims.sort_unstable_by_key(|claim| (claim.hash(), Claim::order(claim)));
    let rules =
        Rules { undone: Default::default(), file: None, replacing: false, calendar: calendar.clone() };
    let Some(mut rows) = settle(&mut claims, &rules).clashes.into_iter().min() else { return Ok(()) };
    rows.sort_unstable();
    let [first, second] = rows.map(|position| position.row as usize);
    Err(Kind::Invalid.because(format!(
        "events {} and {} are both {} `{}`, with different content; give them different ids, or an `event_version` that says which is newer",
        first + 1,
        second + 1,
        events.text(event::TYPE, first),
        events.text(event::ID, first),
    )))
}
