//! The next version of a ledger, while it is being made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::{
    posting::{Fates, IndexEntry, Origin, Place, Stamp},
    segment::{Columns, Segment},
};
use daybook_model::{TenantId, Window, event};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;

use super::{
    Change, Examined, Head, Ledger, Manifest, Pin, Posting, Seal, Staged, Workspace,
    claims::Subject,
    days::{Day, Days, Summary},
    earliest_before,
    stage::StagedSegment,
};
use crate::{
    Engine, Result, Tenant, encoding,
    records::{Race, Stored, Transaction},
};

/// How many entries of the index a posting merges, at least, before it leaves the rest to later ones.
const INDEX_MERGE_ENTRIES_MIN: u64 = 1_000_000;

/// As many origins as fit well within the head's item.
const ABSORBED_MAX: usize = 12_000;

pub(crate) struct Draft {
    pub tenant: Stored<Tenant>,
    workspace: Workspace,
    head: Option<Stored<Head>>,
    base: Ledger,
    /// Its tree of days is the base's: `edited` stands over it until the draft is finished.
    pub(super) manifest: Manifest,
    edited: Days,
    /// Kept apart from the days until the draft's version is known.
    changed: Vec<(Date, Window)>,
    /// The time of the earliest event that it has replaced or removed.
    pub replaced_from: Option<jiff::Timestamp>,
    rows_posted: u64,
    absorbed: String,
}

/// What rewriting one segment gave.
#[derive(Default)]
struct Replacement {
    live: Vec<Segment>,
    retired: Vec<Segment>,
    changed: Vec<Window>,
}

impl Draft {
    /// Starts from the head. The tenant is read first: while its fence stays as it is, clean-up
    /// spares everything that this head or a later one refers to.
    pub async fn open(workspace: &Workspace, tenant: &TenantId) -> Result<Self> {
        let engine = &workspace.engine;
        let tenant = engine.tenant_sparing_since(tenant, workspace.started_at).await?;
        let head = engine.read::<Head>(&Head::key_of(&tenant.id)).await?;
        let base =
            engine.ledger_at(&tenant.id, &head.as_ref().map_or_default(|head| head.pin.clone())).await?;
        let manifest = Manifest::clone(&base.manifest);
        Ok(Self {
            tenant,
            workspace: workspace.clone(),
            head,
            base,
            manifest,
            edited: Days::new(),
            changed: Vec::new(),
            replaced_from: None,
            rows_posted: 0,
            absorbed: String::new(),
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.workspace.engine
    }

    pub(super) async fn days(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Days> {
        let mut days = self.base.days(&wanted).await?;
        days.retain(|date, _| !self.edited.contains_key(date));
        let edited = self
            .edited
            .iter()
            .filter(|(date, day)| day.summary(**date).is_some_and(|summary| wanted(&summary)));
        days.extend(edited.map(|(date, day)| (*date, day.clone())));
        Ok(days)
    }

    /// Brings these days into `edited`.
    async fn edit(&mut self, mut dates: BTreeSet<Date>) -> Result<()> {
        dates.retain(|date| !self.edited.contains_key(date));
        let mut days = self.base.days(|summary| summary.has_any(&dates)).await?;
        self.edited.extend(dates.into_iter().map(|date| (date, days.remove(&date).unwrap_or_default())));
        Ok(())
    }

    pub(super) fn replace_days(&mut self, days: Days) {
        self.edited.extend(days);
    }

    /// No event from this instant on has been purged from the version that it started from.
    pub fn purged_before(&self) -> jiff::Timestamp {
        self.manifest.purged.horizons.end()
    }

    /// Refuses rows that lie behind one of the tenant's horizons. Posting from the journal never does.
    pub async fn admit(&self, staged: &Staged) -> Result<()> {
        let Tenant { horizons, calendar, .. } = &self.tenant.record;
        let columns = Columns::Only([event::TYPE, event::TIME].map(str::to_owned).into());
        for StagedSegment { segment, .. } in &staged.segments {
            if segment.span.start < horizons.end() {
                for batch in self.engine().read_batches(segment, &columns).await? {
                    horizons.admit(&earliest_before(&batch, horizons.end()), calendar)?;
                }
            }
        }
        Ok(())
    }

    /// Some of the entries that are in the version that it started from, in order.
    pub fn absorbed_before(&self) -> Vec<Origin> {
        let origins = self.head.iter().flat_map(|head| head.absorbed.as_bytes().chunks(Origin::TEXT_BYTES));
        origins.filter_map(|text| Origin::parse(str::from_utf8(text).ok()?)).collect()
    }

    /// These entries, which are in order, are in the draft.
    pub fn note_absorbed(&mut self, origins: impl Iterator<Item = Origin>) {
        self.absorbed = origins.take(ABSORBED_MAX).map(String::from).collect();
    }

    pub fn note_acceptance(&mut self, origin: Origin) {
        self.manifest.latest = self.manifest.latest.max(origin);
    }

    /// From now on the import's claims do not count. Post its scope next.
    pub fn disregard(&mut self, import: Origin) {
        self.manifest.undone.insert(import);
    }

    pub async fn seal(&mut self, origin: Origin, seal: &Seal) -> Result<()> {
        let through = self.manifest.sealed_through.entry(seal.feed.clone()).or_insert(seal.window.end);
        *through = seal.window.end.max(*through);
        let date = self.tenant.calendar.day_of(seal.window.start);
        self.edit([date].into()).await?;
        let seals = &mut self.edited.entry(date).or_default().seals;
        if seals.get(&seal.feed).is_none_or(|(earlier, _)| *earlier < origin) {
            let earlier = seals.insert(seal.feed.clone(), (origin, seal.clone()));
            // New control totals are a new fact, so a day that is already published gets checked.
            if !seal.expected.is_empty() && earlier.is_none_or(|(_, earlier)| earlier != *seal) {
                self.changed.push((date, seal.window));
            }
        }
        Ok(())
    }

    pub async fn post(&mut self, posting: &Posting<'_>) -> Result<()> {
        let examined = self.examine(posting).await?;
        self.apply(posting, examined).await
    }

    /// Carries out what [`Self::examine`] decided.
    pub async fn apply(&mut self, posting: &Posting<'_>, examined: Examined) -> Result<()> {
        let Examined { subjects, mut fates, runs, .. } = examined;
        let staged = &posting.staged.segments;
        let (mut affected, mut rewrites) = (Vec::new(), Vec::new());
        for (number, subject) in subjects.iter().enumerate() {
            let fates = fates.remove(&(number as u32));
            if fates.as_ref().map_or(number < staged.len(), |fates| !fates.drop_every_row()) {
                affected.push((subject, staged.get(number)));
                rewrites.push(self.rewrite(
                    subject,
                    staged.get(number),
                    fates,
                    posting.file.unwrap_or_default(),
                ));
            }
        }
        let at_once = self.engine().segments_at_once(affected.iter().map(|(subject, _)| &subject.segment));
        let replacements: Vec<Replacement> = stream::iter(rewrites).buffered(at_once).try_collect().await?;

        self.edit(affected.iter().map(|(subject, _)| subject.date).collect()).await?;
        for ((subject, staged), replacement) in affected.into_iter().zip(replacements) {
            let day = self.edited.entry(subject.date).or_default();
            if subject.place == Place::Live {
                day.live.retain(|segment| *segment != subject.segment);
                self.replaced_from =
                    replacement.changed.iter().map(|span| span.start).chain(self.replaced_from).min();
            }
            day.live.extend(replacement.live);
            day.retired.extend(replacement.retired);
            day.has_derived_ids |= staged.is_some_and(|staged| staged.has_derived_ids);
            self.changed.extend(replacement.changed.into_iter().map(|span| (subject.date, span)));
        }
        self.manifest.index.extend(runs);
        self.rows_posted += posting.staged.rows();
        Ok(())
    }

    async fn rewrite(
        &self,
        subject: &Subject,
        staged: Option<&StagedSegment>,
        fates: Option<Fates>,
        stamp: Stamp,
    ) -> Result<Replacement> {
        let Some(fates) = fates else {
            let changed = staged.map_or_default(|staged| staged.busy.clone());
            return Ok(Replacement { live: vec![subject.segment.clone()], retired: Vec::new(), changed });
        };
        let (engine, place) = (self.engine(), subject.place);
        let data = engine.fetch_segment(&subject.segment, &Columns::All).await?;
        let rewritten = engine.host.compute(move || fates.apply(&data, place, stamp)).await?;
        Ok(Replacement {
            live: engine.write_segments(&self.tenant.id, "segments", rewritten.live).await?,
            retired: engine.write_segments(&self.tenant.id, "retired", rewritten.retired).await?,
            changed: rewritten.changed,
        })
    }

    /// The draft as a ledger, and the keys of everything in it that may be new.
    pub async fn finish(&self) -> Result<(Ledger, Vec<String>)> {
        if self.edited.is_empty() && self.manifest == *self.base.manifest {
            return Ok((self.base.clone(), Vec::new()));
        }
        let version = self.base.version() + 1;
        let mut days = self.edited.clone();
        days.values_mut().for_each(|day| day.version = version);
        for &(date, span) in &self.changed {
            let day_start = self.tenant.calendar.day_start(date);
            Change { span, version }.record_in(&mut days.entry(date).or_default().changes, day_start);
        }
        let mut keys: Vec<String> = days.values().flat_map(Day::keys).collect();
        let manifest =
            Manifest { days: self.base.root_with(days, &mut keys).await?, ..self.manifest.clone() };
        let key = self.engine().new_key(&self.tenant.id, "manifests", "json");
        self.engine().store(&key, encoding::to_bytes(&manifest)).await?;
        keys.extend(manifest.index.iter().map(|run| run.key.clone()).chain([key.clone()]));
        let pin = Pin { version, manifest: Some(key) };
        Ok((Ledger { pin, manifest: Arc::new(manifest), ..self.base.clone() }, keys))
    }

    /// Merges small files, stores the draft and swaps the head, together with `transaction`.
    pub async fn commit(&mut self, mut transaction: Transaction) -> Result<Race> {
        self.tidy().await?;
        let (ledger, keys) = self.finish().await?;
        self.workspace.keep(&keys).await?;
        if ledger.pin != self.base.pin {
            transaction.put(
                &Head { tenant: self.tenant.id.clone(), pin: ledger.pin, absorbed: self.absorbed.clone() },
                self.head.as_ref(),
            );
            self.engine().look_for_changes(&self.tenant, &mut transaction);
        }
        transaction.check(&self.tenant);
        self.engine().commit(transaction).await
    }

    async fn tidy(&mut self) -> Result<()> {
        let (engine, tenant) = (&self.workspace.engine, &self.tenant.id);
        let at_once = engine.host.processor_count() + 1;
        let mut merges = Vec::new();
        for day in self.edited.values_mut() {
            merges.push(engine.merge_small(tenant, "segments", &mut day.live));
            merges.push(engine.merge_small(tenant, "retired", &mut day.retired));
        }
        stream::iter(merges).buffer_unordered(at_once).try_collect::<()>().await?;
        // Each entry is merged a few times in its life, so this keeps up with any rate of posting.
        let entries_max = INDEX_MERGE_ENTRIES_MIN.max(8 * std::mem::take(&mut self.rows_posted));
        engine.compact_index(tenant, &mut self.manifest.index, entries_max).await
    }

    /// After losing the swap: posts onto this draft the rows that others have added since, so only
    /// what changed is checked again. Gives `None` if starting again is needed, or would be quicker
    /// than posting more than `rows_max`.
    pub async fn catch_up(mut self, rows_max: u64) -> Result<Option<Self>> {
        let newer = Self::open(&self.workspace, &self.tenant.id).await?;
        // After a purge the ledger is no longer what it was and more.
        let is_purged =
            newer.tenant.horizons != self.tenant.horizons || newer.manifest.purged != self.manifest.purged;
        if newer.tenant.fence != self.tenant.fence || is_purged {
            return Ok(None);
        }
        let since = self.base.version();
        let theirs = newer.base.days(|summary| summary.version > since).await?;
        let dates: BTreeSet<Date> = theirs.keys().copied().collect();
        let added = added_segments(&self.base.days(|summary| summary.has_any(&dates)).await?, &theirs);
        if added.iter().map(|staged| staged.segment.rows).sum::<u64>() > rows_max {
            return Ok(None);
        }

        self.edit(dates).await?;
        (self.tenant, self.head, self.base) = (newer.tenant, newer.head, newer.base);
        self.manifest.undone.extend(newer.manifest.undone);
        self.note_acceptance(newer.manifest.latest);
        for (date, day) in theirs {
            let changes = day.changes.iter().filter(|change| change.version > since);
            self.changed.extend(changes.map(|change| (date, change.span)));
            for (origin, seal) in day.seals.values() {
                self.seal(*origin, seal).await?;
            }
        }
        let mut staged = Staged::default();
        let newest = newer.manifest.index.iter().map(|run| run.newest_batch).max().unwrap_or_default();
        for mut segment in added {
            segment.batches = [Origin::default(), newest];
            let entries = self.engine().read_entries(&segment.segment, None).await?;
            staged.entries.push::<IndexEntry>(self.engine(), &self.tenant.id, entries).await?;
            staged.segments.push(segment);
        }
        self.post(&Posting { staged: &staged, scope: None, file: None }).await?;
        Ok(Some(self))
    }
}

/// The segments of `now` that `before` lacks, ready to be posted.
fn added_segments(before: &Days, now: &BTreeMap<Date, Day>) -> Vec<StagedSegment> {
    let known: BTreeSet<&str> =
        before.values().flat_map(Day::segments).map(|segment| segment.key.as_str()).collect();
    let mut added = Vec::new();
    for (&date, day) in now {
        for (segments, is_history) in [(&day.live, false), (&day.retired, true)] {
            let new = segments.iter().filter(|segment| !known.contains(segment.key.as_str()));
            let has_derived_ids = day.has_derived_ids;
            added.extend(new.map(|segment| StagedSegment {
                date,
                segment: segment.clone(),
                busy: Vec::new(),
                has_derived_ids,
                is_history,
                batches: Default::default(),
            }));
        }
    }
    added
}
