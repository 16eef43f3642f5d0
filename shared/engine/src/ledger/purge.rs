//! Purging: taking the events behind the tenant's horizons out of its ledger, a round at a time.
//!
//! A round is worked out on one version and committed on the latest, provided that its days are as
//! they were. So it need not outrun the postings of today's events. It is no change to any report.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    batch::Batch,
    posting::{IndexEntry, IndexRun, Mark, sorted},
    segment::{Columns, Segment},
};
use daybook_model::{Catalogue, PeriodKind, TenantId, Window, event, instant};
use jiff::{Timestamp, civil::Date};

use super::{
    Draft, Horizons, Ledger, Remnant, Totals, Workspace,
    days::{Day, Days},
    horizon::PurgedType,
    remnant::anchor,
    spill::Spill,
};
use crate::{Engine, Result, Tenant, records::Race};

/// A round takes whole days until it has this many rows, or days.
const ROUND_ROWS_MAX: u64 = 5_000_000;
const ROUND_DAYS_MAX: usize = 64;
/// The index is made anew when one in this many of its entries stands for a purged event.
const STALE_SHARE: u64 = 4;

struct Round {
    engine: Engine,
    tenant: Arc<Tenant>,
    catalogue: Arc<Catalogue>,
    base: Ledger,
    /// The days that it alters, as they will be.
    days: Days,
    /// Those that are yet to be stored, by their day in the ledger, with their spans.
    totals: BTreeMap<(Date, PeriodKind), (Window, Totals)>,
    types: BTreeMap<String, PurgedType>,
    removed: u64,
}

/// For each row, how much detail of it is to go, if it is behind a horizon. Voids and restores stay,
/// since their times are not those of their events.
fn details(batch: &Batch, horizons: &Horizons) -> Vec<Option<PeriodKind>> {
    let stays = batch.map(event::MARK, |mark| mark == Mark::Void.name() || mark == Mark::Restore.name());
    let types = batch.map(event::TYPE, |name| Arc::<str>::from(name));
    let rows = types.iter().zip(batch.times()).zip(stays);
    rows.map(|((name, &time), stays)| Some(horizons.hiding(name, instant(time)).filter(|_| !stays)?.detail))
        .collect()
}

impl Engine {
    /// Says whether the ledger has caught up with the tenant's horizons.
    pub(crate) async fn purge_ledger(&self, tenant: &TenantId, deadline: Timestamp) -> Result<bool> {
        let mut attempts = self.host.attempts("purging");
        loop {
            let workspace = Workspace::new(self);
            let tenant = self.existing_tenant(tenant).await?.record;
            // Whatever was accepted before the horizon was set is posted, and leaves the journal.
            let base = self.post(&tenant).await?;
            let purged = &base.manifest.purged;
            let new = tenant.horizons.beyond(&purged.horizons);
            let Some(window) = new.into_iter().chain(purged.unfinished).reduce(|all, more| all.union(&more))
            else {
                return self.renew_index(&workspace, &base).await.map(|()| true);
            };
            let round = Round {
                engine: workspace.engine.clone(),
                catalogue: Arc::new(self.catalogue(&tenant).await?),
                tenant: Arc::new(tenant),
                base,
                days: Days::new(),
                totals: BTreeMap::new(),
                types: BTreeMap::new(),
                removed: 0,
            };
            let race = round.carry_out(&workspace, window).await;
            workspace.discard().await;
            if race? == Race::Lost {
                attempts.lost().await?;
            } else if self.is_near(deadline) {
                return Ok(false);
            }
        }
    }

    /// Indexes the events of `base` afresh, if many entries stand for events that are gone.
    async fn renew_index(&self, workspace: &Workspace, base: &Ledger) -> Result<()> {
        let (old, stale) = (&base.manifest.index, base.manifest.purged.stale_entries);
        if stale == 0 || stale * STALE_SHARE < old.iter().map(|run| run.entries).sum() {
            return Ok(());
        }
        self.rebuild_index(workspace, base).await
    }

    /// Builds the index afresh, if it still has this damaged run.
    pub(crate) async fn replace_index_run(&self, tenant: &TenantId, damaged: &IndexRun) -> Result<()> {
        let (workspace, base) = (Workspace::new(self), self.ledger(tenant).await?);
        if base.manifest.index.contains(damaged) {
            self.rebuild_index(&workspace, &base).await
        } else {
            Ok(())
        }
    }

    async fn rebuild_index(&self, workspace: &Workspace, base: &Ledger) -> Result<()> {
        let old = &base.manifest.index;
        let (engine, mut entries, mut runs) = (&workspace.engine, Spill::default(), Vec::new());
        let days = base.days(|_| true).await?;
        for segment in days.values().flat_map(Day::segments).collect::<Vec<_>>() {
            entries
                .push::<IndexEntry>(engine, &base.tenant, engine.read_entries(segment, None).await?)
                .await?;
        }
        let newest_batch = old.iter().map(|run| run.newest_batch).max().unwrap_or_default();
        for range in Spill::ranges(engine, entries.bytes()).into_iter().filter(|_| entries.bytes() > 0) {
            let (parts, key) =
                (entries.read(engine, range).await?, engine.new_key(&base.tenant, "index", "bin"));
            let encode = move || {
                IndexRun::encode(
                    key,
                    range,
                    &sorted(&parts, range, |entry: &IndexEntry| entry.minute),
                    newest_batch,
                )
            };
            let (run, bytes) = engine.host.compute(encode).await;
            engine.store(&run.key, bytes).await?;
            runs.push(run);
        }
        let mut attempts = self.host.attempts("renewing the index");
        loop {
            let mut draft = Draft::open(workspace, &base.tenant).await?;
            if draft.manifest.purged != base.manifest.purged {
                break;
            }
            draft.manifest.purged.stale_entries = 0;
            // Runs that came since hold the entries of later postings.
            draft.manifest.index.retain(|run| !old.contains(run));
            draft.manifest.index.extend(runs.iter().cloned());
            match draft.commit(self.transaction()).await? {
                Race::Won => break,
                Race::Lost => attempts.lost().await?,
            }
        }
        workspace.discard().await;
        Ok(())
    }
}

impl Ledger {
    /// How many events lie behind the horizons.
    pub(crate) async fn count_behind(&self, horizons: &Horizons) -> Result<u64> {
        let mut count = 0;
        for segment in self.segments(Window { start: Timestamp::MIN, end: horizons.end() }).await? {
            count += match horizons
                .iter()
                .any(|horizon| horizon.event_type.is_none() && segment.span.end <= horizon.start)
            {
                true => segment.rows,
                false => self.engine.rows_behind(&segment, horizons).await?,
            };
        }
        Ok(count)
    }
}

impl Engine {
    async fn rows_behind(&self, segment: &Segment, horizons: &Horizons) -> Result<u64> {
        let columns = Columns::Only([event::TYPE, event::TIME, event::MARK].map(str::to_owned).into());
        let (batches, horizons) = (self.read_batches(segment, &columns).await?, horizons.clone());
        let count =
            move || batches.iter().flat_map(|batch| details(batch, &horizons)).flatten().count() as u64;
        Ok(self.host.compute(count).await)
    }
}

impl Round {
    /// Purges the first days of the window. It is lost if they changed meanwhile.
    async fn carry_out(mut self, workspace: &Workspace, window: Window) -> Result<Race> {
        let mut days: Vec<(Date, Day)> =
            self.base.days(|summary| summary.span.overlaps(&window)).await?.into_iter().collect();
        days.sort_by_key(|(date, day)| day.summary(*date).map(|summary| summary.span.start));
        let (mut rows, mut done) = (0, window);
        for (place, (date, day)) in days.into_iter().enumerate() {
            let start = day.summary(date).map_or(window.start, |summary| summary.span.start);
            if start > window.start && (rows >= ROUND_ROWS_MAX || place >= ROUND_DAYS_MAX) {
                done.end = start;
                break;
            }
            rows += day.segments().map(|segment| segment.rows).sum::<u64>();
            self.purge_day(date, day).await?;
        }
        self.store_remnants().await?;
        let unfinished = Some(Window { start: done.end, end: window.end }).filter(|rest| !rest.is_empty());

        let mut attempts = self.engine.host.attempts("purging");
        loop {
            let mut draft = Draft::open(workspace, &self.tenant.id).await?;
            let (since, dates) = (self.base.version(), self.days.keys().copied().collect());
            let is_ours =
                |summary: &super::days::Summary| summary.span.overlaps(&done) || summary.has_any(&dates);
            let disturbed = draft.days(|summary| summary.version > since && is_ours(summary)).await?;
            if !disturbed.is_empty() || draft.manifest.purged != self.base.manifest.purged {
                return Ok(Race::Lost);
            }
            draft.replace_days(self.days.clone());
            let purged = &mut draft.manifest.purged;
            (purged.horizons, purged.unfinished) = (self.tenant.horizons.clone(), unfinished);
            purged.stale_entries += self.removed;
            for (name, more) in self.types.clone() {
                purged.types.entry(name).or_default().add(more);
            }
            match draft.commit(self.engine.transaction()).await? {
                Race::Won => return Ok(Race::Won),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    async fn purge_day(&mut self, date: Date, was: Day) -> Result<()> {
        let mut day = Day { live: Vec::new(), retired: Vec::new(), remnants: Vec::new(), ..was.clone() };
        for segment in &was.live {
            day.live.extend(self.purge_segment(segment, true).await?);
        }
        for segment in &was.retired {
            day.retired.extend(self.purge_segment(segment, false).await?);
        }
        for remnant in &was.remnants {
            day.remnants.extend(self.widen(date, remnant).await?);
        }
        if day != was {
            self.days.insert(date, day);
        }
        Ok(())
    }

    /// The segments that take its place.
    async fn purge_segment(&mut self, segment: &Segment, is_live: bool) -> Result<Vec<Segment>> {
        let behind = self.engine.rows_behind(segment, &self.tenant.horizons).await?;
        self.removed += behind;
        if behind == 0 {
            return Ok(vec![segment.clone()]);
        }
        let batches = self.engine.read_batches(segment, &Columns::All).await?;
        let (tenant, catalogue) = (self.tenant.clone(), self.catalogue.clone());
        let divide = move || {
            let (mut kept, mut totals) = (Vec::new(), BTreeMap::<_, Vec<Totals>>::new());
            for (date, batch) in batches.into_iter().flat_map(|batch| batch.by_day(&tenant.calendar)) {
                for (fate, rows) in by_fate(&batch, &tenant.horizons) {
                    match fate {
                        None => kept.push(batch.take(rows)),
                        Some((detail, _)) if is_live => {
                            totals.entry((date, detail)).or_default().push(Totals::of(
                                &batch.take(rows),
                                &catalogue,
                                &tenant.calendar,
                            ));
                        }
                        Some(_) => {}
                    }
                }
            }
            (kept, totals)
        };
        let (kept, totals) = self.engine.host.compute(divide).await;
        for ((date, detail), totals) in totals {
            self.add_totals(date, detail, self.tenant.calendar.day_window(date).end, totals).await?;
        }
        self.engine.write_segments(&self.tenant.id, if is_live { "segments" } else { "retired" }, kept).await
    }

    /// The remnant, unless more of its detail is to go and so it joins a wider one.
    async fn widen(&mut self, date: Date, remnant: &Remnant) -> Result<Option<Remnant>> {
        let horizons = &self.tenant.horizons;
        if horizons.iter().all(|horizon| horizon.detail <= remnant.detail || horizon.start < remnant.span.end)
        {
            return Ok(Some(remnant.clone()));
        }
        let (totals, last) =
            (self.engine.totals_of(remnant).await?, instant(remnant.span.microseconds().end - 1));
        let details =
            totals.types.keys().map(|name| horizons.hiding(name, last).map(|horizon| horizon.detail));
        let Some(detail) = details.min().flatten().filter(|detail| *detail > remnant.detail) else {
            return Ok(Some(remnant.clone()));
        };
        self.add_totals(date, detail, remnant.span.end, vec![totals]).await.map(|()| None)
    }

    async fn add_totals(
        &mut self,
        date: Date,
        detail: PeriodKind,
        end: Timestamp,
        mut totals: Vec<Totals>,
    ) -> Result<()> {
        let (date, start) = anchor(&self.tenant.calendar, date, detail);
        let mut span = Window { start, end };
        if let Some((earlier, known)) = self.totals.remove(&(date, detail)) {
            span = span.union(&earlier);
            totals.push(known);
        }
        let tenant = self.tenant.clone();
        let totals = self.engine.host.compute(move || Totals::join(totals, &tenant.calendar)).await?;
        self.totals.insert((date, detail), (span, totals));
        Ok(())
    }

    /// Each is joined with the one that its day has for that detail.
    async fn store_remnants(&mut self) -> Result<()> {
        let dates = self.totals.keys().map(|(date, _)| *date).collect();
        let mut stored = self.base.days(|summary| summary.has_any(&dates)).await?;
        for (date, detail) in self.totals.keys().copied().collect::<Vec<_>>() {
            let mut day = self.days.remove(&date).or_else(|| stored.remove(&date)).unwrap_or_default();
            for known in day.remnants.extract_if(.., |known| known.detail == detail).collect::<Vec<_>>() {
                self.add_totals(date, detail, known.span.end, vec![self.engine.totals_of(&known).await?])
                    .await?;
            }
            let (span, totals) = self.totals.remove(&(date, detail)).expect("its key was just read");
            for (name, purged) in totals.types.clone() {
                self.types.entry(name).or_default().add(purged);
            }
            day.remnants.push(Remnant {
                span,
                detail,
                file: self.engine.store_totals(&self.tenant.id, totals).await?,
            });
            self.days.insert(date, day);
        }
        Ok(())
    }
}

/// The rows that stay, and those that go by their detail and type.
fn by_fate(batch: &Batch, horizons: &Horizons) -> BTreeMap<Option<(PeriodKind, Arc<str>)>, Vec<u32>> {
    let mut rows = BTreeMap::<_, Vec<u32>>::new();
    let types = batch.map(event::TYPE, |name| Arc::<str>::from(name));
    for ((detail, name), row) in details(batch, horizons).into_iter().zip(types).zip(0..) {
        rows.entry(detail.map(|detail| (detail, name))).or_default().push(row);
    }
    rows
}
