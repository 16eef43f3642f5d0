//! Each tenant's allowance of requests for the minute, shared by every process through the table.
//!
//! A process draws the allowance in slices and spends them in memory. It books each slice only
//! when it needs the next, so a quiet tenant costs no write.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use daybook_model::TenantId;
use daybook_storage::Key;
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Result,
    records::{Race, Record},
};

const SLICES_PER_MINUTE: u64 = 1000;

pub struct RequestMeter {
    per_minute_max: u64,
    minute: Mutex<Minute>,
}

#[derive(Default)]
struct Minute {
    number: i64,
    slices: HashMap<TenantId, Arc<tokio::sync::Mutex<Slice>>>,
}

struct Slice {
    left: u64,
    is_last: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    Refused { per_minute_max: u64, retry_after_seconds: u64 },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Spent {
    tenant: TenantId,
    minute: i64,
    requests: u64,
}

impl Spent {
    fn key_of(tenant: &TenantId) -> Key {
        Key::new(super::partition(Some(tenant), super::RATE), "spent")
    }
}

impl Record for Spent {
    fn key(&self) -> Key {
        Self::key_of(&self.tenant)
    }
}

impl RequestMeter {
    pub fn new(per_minute_max: u64) -> Self {
        Self { per_minute_max, minute: Mutex::default() }
    }

    pub async fn admit(&self, engine: &Engine, tenant: &TenantId) -> Result<Admission> {
        let second = engine.host.clock.true_now().as_second();
        let (minute, slice) = self.slice(tenant, second.div_euclid(60));
        let mut slice = slice.lock().await;
        if slice.left == 0 && !slice.is_last {
            let spent = book(engine, tenant, minute, self.slice_size()).await?;
            let unspent = self.per_minute_max.saturating_sub(spent);
            *slice = Slice { left: unspent.min(self.slice_size()), is_last: unspent <= self.slice_size() };
        }
        if slice.left == 0 {
            let retry_after_seconds = (60 - second.rem_euclid(60)).unsigned_abs();
            return Ok(Admission::Refused { per_minute_max: self.per_minute_max, retry_after_seconds });
        }
        slice.left -= 1;
        Ok(Admission::Admitted)
    }

    fn slice_size(&self) -> u64 {
        self.per_minute_max.div_ceil(SLICES_PER_MINUTE)
    }

    fn slice(&self, tenant: &TenantId, now: i64) -> (i64, Arc<tokio::sync::Mutex<Slice>>) {
        let mut minute = self.minute.lock().unwrap_or_else(PoisonError::into_inner);
        if now > minute.number {
            *minute = Minute { number: now, slices: HashMap::new() };
        }
        let first = || Arc::new(Slice { left: self.slice_size(), is_last: false }.into());
        (minute.number, minute.slices.entry(tenant.clone()).or_insert_with(first).clone())
    }
}

/// Adds to what all processes have spent in the minute, and returns the sum.
async fn book(engine: &Engine, tenant: &TenantId, minute: i64, requests: u64) -> Result<u64> {
    let mut attempts = engine.host.attempts("counting requests");
    loop {
        let was = engine.read::<Spent>(&Spent::key_of(tenant)).await?;
        // A process whose clock is behind adds to the later minute, and does not wipe it.
        let (minute, earlier) = match &was {
            Some(was) if was.minute >= minute => (was.minute, was.requests),
            _ => (minute, 0),
        };
        let spent = Spent { tenant: tenant.clone(), minute, requests: earlier.saturating_add(requests) };
        let mut transaction = engine.transaction();
        transaction.put(&spent, was.as_ref());
        if engine.commit(transaction).await? == Race::Won {
            return Ok(spent.requests);
        }
        attempts.lost().await?;
    }
}
