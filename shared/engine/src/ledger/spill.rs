//! Any number of hashed records in bounded memory: added in any order, read a range at a time.

use bytes::Bytes;
use daybook_compute::posting::{HashRange, Hashed, Partitioned};
use daybook_model::{TenantId, Version};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Engine, Kind, Result, objects::concurrently};

const RANGE_BYTES_MAX: u64 = 16 << 20;

pub(super) type Pile = (Partitioned, Bytes);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spill {
    stored: Vec<StoredPile>,
    #[serde(skip)]
    held: Vec<Pile>,
    #[serde(skip)]
    held_bytes: usize,
    bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct StoredPile {
    key: String,
    format: Version<1>,
    partitioned: Partitioned,
    /// One for each partition.
    checksums: Vec<u64>,
}

impl StoredPile {
    fn of(key: String, (partitioned, bytes): Pile) -> (Self, Bytes) {
        let partitions = partitioned.partitions_of(HashRange::ALL);
        let checksums =
            partitions.map(|(_, at)| xxh3_64(&bytes[at.start as usize..at.end as usize])).collect();
        (Self { key, format: Version, partitioned, checksums }, bytes)
    }

    async fn read(&self, engine: &Engine, range: HashRange) -> Result<Bytes> {
        let whole = self.partitioned.bytes_of(range);
        let bytes = engine.fetch_range(&self.key, whole.clone()).await?;
        let is_whole = self.partitioned.partitions_of(range).all(|(number, at)| {
            let partition = &bytes[(at.start - whole.start) as usize..(at.end - whole.start) as usize];
            xxh3_64(partition) == self.checksums[number]
        });
        let damaged =
            || Kind::Damaged.because(format!("object {} is damaged: it fails its checksum", self.key));
        is_whole.then_some(bytes).ok_or_else(damaged)
    }
}

pub(super) fn pile<T: Hashed>(records: &[T]) -> Pile {
    Partitioned::group::<T>(&[bytemuck::cast_slice::<T, u8>(records)])
}

impl Spill {
    pub(super) fn add(&mut self, pile: Pile) {
        self.held_bytes += pile.1.len();
        self.bytes += pile.1.len() as u64;
        self.held.extend(Some(pile).filter(|(_, bytes)| !bytes.is_empty()));
    }

    /// Adds a pile, and stores what is held once that passes the budget.
    pub(super) async fn push<T: Hashed>(
        &mut self,
        engine: &Engine,
        tenant: &TenantId,
        pile: Pile,
    ) -> Result<()> {
        self.add(pile);
        Self::keep_in_budget::<T>(vec![self], engine, tenant).await
    }

    /// Stores what they hold, if together that passes the budget.
    pub(super) async fn keep_in_budget<T: Hashed>(
        spills: Vec<&mut Self>,
        engine: &Engine,
        tenant: &TenantId,
    ) -> Result<()> {
        if spills.iter().map(|spill| spill.held_bytes).sum::<usize>() > engine.settings.spill_bytes_max / 2 {
            concurrently(spills.into_iter().map(|spill| spill.store::<T>(engine, tenant)).collect()).await?;
        }
        Ok(())
    }

    pub(super) async fn store<T: Hashed>(&mut self, engine: &Engine, tenant: &TenantId) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let parts: Vec<Bytes> = self.held.drain(..).map(|(_, bytes)| bytes).collect();
        self.held_bytes = 0;
        let key = engine.new_key(tenant, "spills", "bin");
        let (pile, bytes) =
            engine.host.compute(move || StoredPile::of(key, Partitioned::group::<T>(&parts))).await;
        engine.store(&pile.key, bytes).await?;
        self.stored.push(pile);
        Ok(())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Ranges of hashes that are small enough to work on, among so many bytes of records.
    pub(super) fn ranges(engine: &Engine, bytes: u64) -> Vec<HashRange> {
        HashRange::dividing(bytes, RANGE_BYTES_MAX.min(engine.settings.spill_bytes_max as u64))
    }

    pub(super) async fn read(&self, engine: &Engine, range: HashRange) -> Result<Vec<Bytes>> {
        let reads = self.stored.iter().map(|pile| pile.read(engine, range));
        let mut parts = concurrently(reads.collect()).await?;
        for (partitioned, bytes) in &self.held {
            let part = partitioned.bytes_of(range);
            parts.push(bytes.slice(part.start as usize..part.end as usize));
        }
        Ok(parts)
    }
}
