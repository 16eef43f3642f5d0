//! Looking up and compacting the runs of the index of ids.

use std::collections::BTreeMap;

use bytes::Bytes;
use daybook_compute::posting::{HashRange, IndexEntry, IndexRun, Origin, sorted};
use daybook_model::TenantId;

use crate::{Engine, Result, objects::concurrently};

/// Runs of one range and about one size are merged this many at a time.
const RUNS_MERGED: usize = 4;
/// A merge with more entries is divided by hash, so that no merge outgrows memory.
const RUN_ENTRIES_MAX: usize = 2_000_000;
/// Reading this many entries with the directory takes less time than a second request.
const WHOLE_ENTRIES_MAX: u64 = 16_384;

impl Engine {
    /// The entries of a run that have the family of one of the sorted `wanted`.
    pub(super) async fn look_up(
        &self,
        run: &IndexRun,
        wanted: &std::sync::Arc<Vec<IndexEntry>>,
    ) -> Result<Vec<IndexEntry>> {
        let buckets = run.buckets_for(wanted);
        if buckets.is_empty() {
            return Ok(Vec::new());
        }
        let entries = self.read_buckets(run, buckets).await?;
        let (run, wanted) = (run.clone(), wanted.clone());
        Ok(self.host.compute(move || run.matches(&entries, &wanted)).await)
    }

    async fn read_buckets(&self, run: &IndexRun, buckets: Vec<usize>) -> Result<Vec<Bytes>> {
        let mut ranges = run.slot_ranges(&buckets);
        let is_whole = run.entries <= WHOLE_ENTRIES_MAX;
        if is_whole {
            ranges.insert(0, 0..ranges[0].start);
        }
        let mut slots = self.fetch_ranges(&run.key, &ranges).await?;
        let whole = is_whole.then(|| slots.remove(0));
        let ranges = run.entry_ranges(&slots)?;
        let entries = match whole {
            Some(whole) => {
                ranges.iter().map(|range| whole.slice(range.start as usize..range.end as usize)).collect()
            }
            None => self.fetch_ranges(&run.key, &ranges).await?,
        };
        run.verify(&buckets, &slots, &entries)?;
        Ok(entries)
    }

    /// Merges runs until none need it, or about `entries_max` have been merged. What is left over
    /// waits for later postings, so that none of them pays for a whole cascade.
    pub(super) async fn compact_index(
        &self,
        tenant: &TenantId,
        runs: &mut Vec<IndexRun>,
        entries_max: u64,
    ) -> Result<()> {
        let mut merged_entries = 0;
        while let Some(group) = next_merge(runs).filter(|_| merged_entries < entries_max) {
            merged_entries += group.iter().map(|run| run.entries).sum::<u64>();
            let reads = group.iter().map(|run| self.read_buckets(run, run.all_buckets()));
            let parts = concurrently(reads.collect()).await?.concat();
            let (range, stem) = (group[0].range, self.new_key(tenant, "index", ""));
            let newest_batch = group.iter().map(|run| run.newest_batch).max().unwrap_or_default();
            for (run, bytes) in self.host.compute(move || merge(&stem, range, &parts, newest_batch)).await {
                self.store(&run.key, bytes).await?;
                runs.push(run);
            }
            runs.retain(|run| !group.contains(run));
        }
        Ok(())
    }
}

/// The smallest runs that are due to be merged.
fn next_merge(runs: &[IndexRun]) -> Option<Vec<IndexRun>> {
    let mut tiers = BTreeMap::<_, Vec<IndexRun>>::new();
    for run in runs {
        // Below a thousand entries a run costs the same to read, whatever its size.
        let tier = (run.entries / 256).max(1).ilog(RUNS_MERGED as u64);
        tiers.entry((tier, run.range)).or_default().push(run.clone());
    }
    tiers.into_values().find_map(|tier| tier.get(..RUNS_MERGED).map(<[_]>::to_vec))
}

fn merge(stem: &str, range: HashRange, parts: &[Bytes], newest_batch: Origin) -> Vec<(IndexRun, Bytes)> {
    let entries = sorted(parts, range, |entry: &IndexEntry| entry.minute);
    let ranges = if entries.len() > RUN_ENTRIES_MAX { range.quarters().to_vec() } else { vec![range] };
    let encode = |(number, range): (usize, HashRange)| {
        IndexRun::encode(format!("{stem}{number}.bin"), range, range.of(&entries), newest_batch)
    };
    ranges.into_iter().enumerate().map(encode).collect()
}
