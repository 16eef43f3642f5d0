//! Reading files on every processor, and staging their rows.

use std::{collections::VecDeque, sync::Arc};

use daybook_compute::{
    batch::{Column, Dictionaries, Excerpt},
    posting::Stamp,
};
use daybook_model::event;
use daybook_readers::{Block, Ending, Events, Findings, Reader, Request, Source};
use jiff::{Timestamp, civil::Date};

use super::{Job, ReadFile};
use crate::{Engine, Result, ledger::Stager};

impl Engine {
    /// Goes on until every file is read or `pause_at` has passed. Says whether every file is read.
    pub(super) async fn read_files(
        &self,
        job: &mut Job,
        request: &Arc<Request>,
        sources: &[Arc<dyn Source>],
        progress: &(dyn Fn(u64) + Sync),
        pause_at: Timestamp,
    ) -> Result<bool> {
        while let Some(source) = sources.get(job.read.len()) {
            let bytes_before: u64 = sources[..job.read.len()].iter().map(|source| source.size()).sum();
            let progress = |bytes| progress(bytes_before + bytes);
            match self.read_file(job, request, source.clone(), &progress, pause_at).await? {
                None => return Ok(false),
                Some(Ending::ReadAgain(checkpoint)) => {
                    (job.checkpoint, job.staged) = (checkpoint, Default::default())
                }
                Some(Ending::Complete(summary)) => {
                    job.checkpoint = Default::default();
                    job.read.push(ReadFile { summary, staged: std::mem::take(&mut job.staged) });
                }
            }
        }
        Ok(true)
    }

    async fn read_file(
        &self,
        job: &mut Job,
        request: &Arc<Request>,
        source: Arc<dyn Source>,
        progress: &(dyn Fn(u64) + Sync),
        pause_at: Timestamp,
    ) -> Result<Option<Ending>> {
        let stamp = Stamp { origin: job.origin, file: job.read.len() as u32 + 1 };
        let (shared, checkpoint) = (request.clone(), job.checkpoint.clone());
        let mut reader = self.host.compute(move || Reader::open(source, shared, checkpoint)).await?;
        let mut stager = Stager::new(self, &job.tenants, true, std::mem::take(&mut job.staged));
        let (mut parsing, dictionaries) = (VecDeque::new(), Arc::<Dictionaries>::default());
        let (mut is_read, mut is_paused) = (false, false);
        loop {
            if !is_read && !is_paused && parsing.len() <= 2 * self.host.processor_count() {
                let block;
                (block, reader) = self.host.compute(move || (reader.next_block(), reader)).await;
                is_read = matches!(block, Ok(None));
                is_paused = self.now() > pause_at;
                let (request, dictionaries) = (request.clone(), dictionaries.clone());
                parsing
                    .extend(block?.map(|block| {
                        self.host.compute(move || parse(block, &request, stamp, &dictionaries))
                    }));
                continue;
            }
            let Some(parsed) = parsing.pop_front() else { break };
            let (parts, findings) = parsed.await;
            reader.absorb(findings);
            for ((tenant, date), rows) in if reader.is_spoiled() { Vec::new() } else { parts } {
                stager.add(tenant, date, rows).await?;
            }
            progress(reader.bytes_done());
        }
        job.staged = stager.finish().await?;
        if !is_read {
            job.checkpoint = reader.checkpoint();
            return Ok(None);
        }
        Ok(Some(self.host.compute(move || reader.finish()).await?))
    }
}

/// The rows of each day and tenant, which is named by its place in the job.
type Shares = Vec<((usize, Date), Excerpt)>;

fn parse(block: Block, request: &Request, stamp: Stamp, dictionaries: &Dictionaries) -> (Shares, Findings) {
    let (Events { mut batch, recipients }, findings) = block.parse();
    batch.set(event::STAMP, Column::constant(&stamp.to_string(), batch.rows()));
    let mut parts = Vec::new();
    for (tenant, rows) in recipients {
        let days = batch.rows_by_day(rows, &request.recipients[tenant].1.calendar);
        parts.extend(days.into_iter().map(|(date, rows)| ((tenant, date), rows)));
    }
    (batch.divide(parts, dictionaries), findings)
}
