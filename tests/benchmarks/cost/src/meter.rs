//! Delays each storage call, and counts it as AWS would bill it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use daybook_storage::{
    Action, Item, Key, Table,
    intercept::{Call, Interceptor, Verdict},
    limits::{MESSAGE_BATCH, index_bytes, item_bytes},
};

use crate::{
    bill::{Bill, Charge},
    delays::Delays,
};

const OBJECT_CALL: Duration = Duration::from_millis(20);
/// For the queue too.
const TABLE_CALL: Duration = Duration::from_millis(5);
const BYTES_A_SECOND: f64 = 75e6;
const READ_UNIT_BYTES: usize = 4096;
const WRITE_UNIT_BYTES: usize = 1024;
const DELETE_BATCH: usize = 25;
/// As `daybook-aws` sends batches.
const PARALLEL_REQUESTS: usize = 8;

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub bill: Bill,
    pub table_calls: usize,
    pub object_calls: usize,
    pub messages: usize,
    pub bytes: usize,
}

pub struct Meter {
    /// Beneath the meter, since a write's price depends on what it replaces.
    pub table: Arc<dyn Table>,
    pub delays: Delays,
    pub usage: Mutex<Usage>,
}

fn units(bytes: usize, unit_bytes: usize) -> f64 {
    bytes.div_ceil(unit_bytes).max(1) as f64
}

fn transfer(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND)
}

/// An entry that moves in the index is deleted and put again.
fn index_units(old: Option<&Item>, new: Option<&Item>) -> f64 {
    let entry =
        |item: Option<&Item>| Some(units(index_bytes(&item?.key, item?.due.as_ref()?), WRITE_UNIT_BYTES));
    [old, new].into_iter().filter_map(entry).sum()
}

impl Meter {
    /// A transaction doubles the units of its items, checks included, but not those of the index.
    async fn write_units(&self, key: &Key, action: Option<&Action>, is_transaction: bool) -> f64 {
        let old = self.table.get(key).await.unwrap();
        let new = if let Some(Action::Put(item, _)) = action { Some(item) } else { None };
        let largest = old.iter().chain(new).map(item_bytes).max().unwrap_or(0);
        let own = units(largest, WRITE_UNIT_BYTES);
        match action {
            Some(Action::Check(..)) => 2.0 * own,
            _ => own * if is_transaction { 2.0 } else { 1.0 } + index_units(old.as_ref(), new),
        }
    }

    fn charge(&self, charge: Charge, count: f64) {
        self.usage.lock().unwrap().bill.add(charge, count);
    }

    fn table_calls(&self, count: usize) -> Duration {
        self.usage.lock().unwrap().table_calls += count;
        TABLE_CALL * count.div_ceil(PARALLEL_REQUESTS) as u32
    }

    fn object_call(&self, charge: Option<Charge>) -> Duration {
        charge.into_iter().for_each(|charge| self.charge(charge, 1.0));
        self.usage.lock().unwrap().object_calls += 1;
        OBJECT_CALL
    }

    fn carry(&self, bytes: usize) -> Duration {
        self.usage.lock().unwrap().bytes += bytes;
        transfer(bytes)
    }
}

#[async_trait]
impl Interceptor for Meter {
    async fn before(&self, call: Call<'_>) -> Verdict {
        let delay = match call {
            Call::CreateObject(_, bytes) => {
                self.object_call(Some(Charge::ObjectPut)) + self.carry(bytes.len())
            }
            Call::ListObjects(_) => self.object_call(Some(Charge::ObjectPut)),
            Call::GetObject(..) => self.object_call(Some(Charge::ObjectGet)),
            Call::DeleteObjects([]) | Call::Consume(_) => Duration::ZERO,
            Call::DeleteObjects(_) => self.object_call(None),
            Call::GetItem(_) | Call::Query(_) | Call::Due => self.table_calls(1),
            Call::Write(actions) => {
                for action in actions {
                    let units = self.write_units(action.key(), Some(action), actions.len() > 1).await;
                    self.charge(Charge::WriteUnit, units);
                }
                self.table_calls(1)
            }
            Call::DeleteItems(keys) => {
                for key in keys {
                    self.charge(Charge::WriteUnit, self.write_units(key, None, false).await);
                }
                self.table_calls(keys.len().div_ceil(DELETE_BATCH))
            }
            Call::Send(_, envelopes) => {
                let batches = envelopes.len().div_ceil(MESSAGE_BATCH);
                // Lambda receives and deletes each message by itself.
                self.charge(Charge::QueueRequest, (batches + 2 * envelopes.len()) as f64);
                self.usage.lock().unwrap().messages += envelopes.len();
                TABLE_CALL * batches.div_ceil(PARALLEL_REQUESTS) as u32
            }
        };
        self.delays.wait(delay).await;
        Verdict::Proceed
    }

    async fn after_read(&self, call: Call<'_>, bytes: usize) {
        match call {
            Call::GetObject(..) => {}
            // The index is read without consistency, at half the price.
            Call::Due => self.charge(Charge::ReadUnit, units(bytes, READ_UNIT_BYTES) / 2.0),
            _ => self.charge(Charge::ReadUnit, units(bytes, READ_UNIT_BYTES)),
        }
        self.delays.wait(self.carry(bytes)).await;
    }
}
