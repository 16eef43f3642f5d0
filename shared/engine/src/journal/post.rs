//! Posting: moving the journal's entries into the ledger.
//!
//! The journal is always read before the head. An entry that the reading missed had been deleted,
//! so it is in that head; one that is in both is posted again, which changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{batch::Batch, posting::Scope, segment::Columns};
use daybook_model::{Calendar, TenantId, event};
use daybook_storage::{Page, Query};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::entry::{Body, Entry, PARTITIONS, Rows, partition};
use crate::{
    Engine, Ledger, Result, Stored, Tenant,
    host::CLOCK_SKEW_MAX,
    ledger::{Draft, Posting, Staged, Stager, Workspace, with_few_fields},
    objects::concurrently,
    records::{Race, Record},
};

/// How much one commit takes.
const ROUND_ENTRIES_MAX: usize = 20_000;
const ROUND_SEGMENT_BYTES_MAX: u64 = 256 << 20;

type Types<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// One reading of a journal from its start.
struct Pass {
    /// The partitions that have more.
    cursors: Vec<Query>,
    /// It ends at entries stamped after it began, so that writers cannot keep it going.
    until: jiff::Timestamp,
}

impl Pass {
    fn new(engine: &Engine, tenant: &TenantId) -> Self {
        let query = |number| Query { partition: partition(tenant, number), ..Query::default() };
        let until = engine.host.clock.true_now().checked_add(CLOCK_SKEW_MAX).unwrap_or(jiff::Timestamp::MAX);
        Self { cursors: (0..PARTITIONS).map(query).collect(), until }
    }

    fn is_over(&self) -> bool {
        self.cursors.is_empty()
    }

    async fn next_round(&mut self, engine: &Engine) -> Result<Vec<Entry>> {
        let (mut entries, mut segment_bytes) = (Vec::new(), 0);
        while !self.is_over() && entries.len() < ROUND_ENTRIES_MAX && segment_bytes < ROUND_SEGMENT_BYTES_MAX
        {
            let pages =
                concurrently(self.cursors.iter().map(|query| engine.read_page::<Entry>(query)).collect())
                    .await?;
            for (query, mut page) in std::mem::take(&mut self.cursors).into_iter().zip(pages) {
                cut_to_its_share(&mut page);
                let is_past = page.items.last().is_some_and(|entry| entry.origin.accepted_at() > self.until);
                self.cursors.extend(
                    page.next.filter(|_| !is_past).map(|after| Query { after: Some(after), ..query }),
                );
                entries.extend(page.items.into_iter().map(|entry| entry.record));
            }
            segment_bytes = entries.iter().filter_map(Entry::segment).map(|segment| segment.size).sum();
        }
        entries.sort_unstable_by_key(|entry| entry.origin);
        Ok(entries)
    }
}

/// A page of small items can stand for gigabytes of objects, and a worker must finish its round.
fn cut_to_its_share(page: &mut Page<Stored<Entry>>) {
    let mut bytes = 0;
    let is_full = |entry: &Stored<Entry>| {
        bytes += entry.segment().map_or(0, |segment| segment.size);
        bytes >= ROUND_SEGMENT_BYTES_MAX / u64::from(PARTITIONS)
    };
    if let Some(last) = page.items.iter().position(is_full) {
        page.items.truncate(last + 1);
        page.next = Some(page.items[last].key().sort);
    }
}

impl Entry {
    fn has_events_before(&self, instant: jiff::Timestamp) -> bool {
        match &self.body {
            Body::Rows(rows) => rows.earliest().is_some_and(|earliest| earliest < instant),
            Body::Segment(segment) => segment.span.start < instant,
            Body::Undo { .. } | Body::Seal(_) => false,
        }
    }

    fn segment(&self) -> Option<&daybook_compute::segment::Segment> {
        match &self.body {
            Body::Segment(segment) => Some(segment),
            _ => None,
        }
    }
}

impl Engine {
    /// Posts every entry that is present now, and gives a ledger that holds them all.
    pub async fn post(&self, tenant: &Tenant) -> Result<Ledger> {
        self.post_all(tenant).await?;
        self.ledger(&tenant.id).await
    }

    async fn post_all(&self, tenant: &Tenant) -> Result<()> {
        let seals = self.post_all_but_seals(tenant).await?;
        if !seals.is_empty() {
            // A pass is no snapshot: it can see a seal and miss an event acknowledged before it.
            self.post_all_but_seals(tenant).await?;
            let _seals_are_never_purged = self.post_entries(tenant, &seals).await?;
        }
        Ok(())
    }

    /// The ledger as it will be once the journal is posted. Nothing is committed.
    pub async fn live_ledger(&self, tenant: &Tenant) -> Result<Ledger> {
        self.live_ledger_of(tenant, &|_| true).await
    }

    /// Likewise, for the events of some types. Those of others may be as the head has them.
    pub(crate) async fn live_ledger_of(&self, tenant: &Tenant, is_wanted: Types<'_>) -> Result<Ledger> {
        let mut pass = Pass::new(self, &tenant.id);
        let mut entries = pass.next_round(self).await?;
        entries.retain_mut(|entry| match &mut entry.body {
            Body::Rows(rows) => {
                rows.keep_types(is_wanted);
                rows.earliest().is_some()
            }
            body => !matches!(body, Body::Seal(_)),
        });
        if !pass.is_over() {
            return self.post(tenant).await;
        }
        if entries.is_empty() {
            return self.ledger(&tenant.id).await;
        }
        let workspace = Workspace::new(self);
        let Some((mut draft, fresh)) = open_draft(&workspace, &tenant.id, &entries).await? else {
            return self.post(tenant).await;
        };
        add_entries(&mut draft, &fresh, &workspace.engine.stage_entries(tenant, &fresh).await?).await?;
        Ok(draft.finish().await?.0)
    }

    pub(crate) async fn post_for(&self, tenant: &TenantId) -> Result<()> {
        let turn = self.acceptances.turn_to_post(tenant);
        let _turn = turn.lock().await;
        match self.tenant_by_id(tenant).await? {
            Some(tenant) => self.post_all(&tenant).await,
            // A batch that was on its way when its tenant was deleted.
            None => self.delete_entries(&Pass::new(self, tenant).next_round(self).await?).await,
        }
    }

    /// Adds the keys of the objects that unposted entries refer to.
    pub(crate) async fn add_journal_keys_to(
        &self,
        tenant: &TenantId,
        keys: &mut BTreeSet<String>,
    ) -> Result<()> {
        let mut pass = Pass { until: jiff::Timestamp::MAX, ..Pass::new(self, tenant) };
        while !pass.is_over() {
            keys.extend(
                pass.next_round(self)
                    .await?
                    .iter()
                    .filter_map(Entry::segment)
                    .map(|segment| segment.key.clone()),
            );
        }
        Ok(())
    }

    async fn post_all_but_seals(&self, tenant: &Tenant) -> Result<Vec<Entry>> {
        let mut attempts = self.host.attempts("posting");
        let (mut pass, mut seals) = (Pass::new(self, &tenant.id), Vec::new());
        while !pass.is_over() {
            let mut entries = pass.next_round(self).await?;
            seals.extend(entries.extract_if(.., |entry| matches!(entry.body, Body::Seal(_))));
            if !entries.is_empty() && self.post_entries(tenant, &entries).await? == Race::Lost {
                attempts.lost().await?;
                (pass, seals) = (Pass::new(self, &tenant.id), Vec::new());
            }
        }
        Ok(seals)
    }

    /// It is lost if the journal has to be read again.
    async fn post_entries(&self, tenant: &Tenant, entries: &[Entry]) -> Result<Race> {
        let workspace = Workspace::new(self);
        let (mut staged_origins, mut staged) = (Vec::new(), Staged::default());
        let mut attempts = self.host.attempts("posting");
        while let Some((mut draft, fresh)) = open_draft(&workspace, &tenant.id, entries).await? {
            let origins: Vec<_> = fresh.iter().map(|entry| entry.origin).collect();
            if origins != staged_origins {
                (staged_origins, staged) = (origins, workspace.engine.stage_entries(tenant, &fresh).await?);
            }
            add_entries(&mut draft, &fresh, &staged).await?;
            draft.note_absorbed(entries.iter().map(|entry| entry.origin));
            if draft.commit(self.transaction()).await? == Race::Won {
                workspace.discard().await;
                return self.delete_entries(entries).await.map(|()| Race::Won);
            }
            attempts.lost().await?;
        }
        workspace.discard().await;
        Ok(Race::Lost)
    }

    /// Their objects are left to clean-up, since another poster may be reading them.
    async fn delete_entries(&self, entries: &[Entry]) -> Result<()> {
        Ok(self.storage.table.delete(&entries.iter().map(Record::key).collect::<Vec<_>>()).await?)
    }

    async fn stage_entries(&self, tenant: &Tenant, entries: &[&Entry]) -> Result<Staged> {
        let mut inline = Vec::new();
        for entry in entries {
            if let Body::Rows(rows) = &entry.body {
                inline.push((entry.origin, rows.clone()));
            }
        }
        let joined = self.host.compute(move || {
            let (marks, events): (Vec<_>, Vec<_>) =
                inline.into_iter().partition(|(_, rows)| rows.names().any(|name| name == event::MARK));
            let runs = [&marks, &events].map(|entries| with_few_fields(entries, |(_, rows)| rows.names()));
            runs.concat().into_iter().map(Rows::join).collect()
        });

        let mut stager = Stager::new(self, std::slice::from_ref(&tenant.id), false, BTreeMap::new());
        add_by_day(&mut stager, &tenant.calendar, joined.await).await?;
        let segments = || entries.iter().filter_map(|entry| entry.segment());
        let reads: Vec<_> = segments().map(|segment| self.read_batches(segment, &Columns::All)).collect();
        let mut reads = stream::iter(reads).buffered(self.segments_at_once(segments()));
        while let Some(batches) = reads.try_next().await? {
            add_by_day(&mut stager, &tenant.calendar, batches).await?;
        }
        Ok(stager.finish().await?.remove(&0).unwrap_or_default())
    }
}

pub(super) async fn add_by_day(
    stager: &mut Stager<'_>,
    calendar: &Calendar,
    batches: Vec<Batch>,
) -> Result<()> {
    for batch in batches {
        for (date, batch) in batch.by_day(calendar) {
            stager.add(0, date, batch.into()).await?;
        }
    }
    Ok(())
}

/// A draft, and the entries that it is not known to hold.
///
/// Nothing, if an entry may have been posted and then purged: posting it again would count it twice.
/// A purge empties the journal first, so one that is still there is safe.
async fn open_draft<'a>(
    workspace: &Workspace,
    tenant: &TenantId,
    entries: &'a [Entry],
) -> Result<Option<(Draft, Vec<&'a Entry>)>> {
    let draft = Draft::open(workspace, tenant).await?;
    let purged_before = draft.purged_before();
    let old: Vec<_> =
        entries.iter().filter(|entry| entry.has_events_before(purged_before)).map(Record::key).collect();
    let reads = old.iter().map(|key| workspace.engine.read::<Entry>(key));
    if concurrently(reads.collect()).await?.iter().any(Option::is_none) {
        return Ok(None);
    }
    let absorbed = draft.absorbed_before();
    let fresh = entries.iter().filter(|entry| absorbed.binary_search(&entry.origin).is_err());
    Ok(Some((draft, fresh.collect())))
}

async fn add_entries(draft: &mut Draft, entries: &[&Entry], staged: &Staged) -> Result<()> {
    draft.post(&Posting { staged, scope: None, file: None }).await?;
    for entry in entries {
        draft.note_acceptance(entry.origin);
        match &entry.body {
            Body::Rows(_) | Body::Segment(_) => {}
            Body::Seal(seal) => draft.seal(entry.origin, seal).await?,
            &Body::Undo { import, span } => {
                draft.disregard(import);
                let scope = Some(Scope::Import { origin: import, span });
                draft.post(&Posting { staged: &Staged::default(), scope, file: None }).await?;
            }
        }
    }
    Ok(())
}
