//! Deciding the fate of staged rows, and of the stored rows that they touch, in bounded memory:
//! the index gives the suspects, the suspects give claims, and the claims are settled.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    posting::{
        Claim, Clash, Fates, HashRange, IndexEntry, IndexRun, Place, Position, Rules, Scope, Settlement,
        Stamp, Survey, Suspects, Tally, index_entries, settle, sorted,
    },
    segment::{Columns, Damaged, Segment},
};
use daybook_model::event;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Draft, Staged,
    claims::{Subject, Wanted},
    days::Days,
    spill::{Spill, pile},
};
use crate::{Engine, Result};

/// As many as an error shows.
const EXAMPLES_MAX: usize = 20;
const RUNS_AT_ONCE: usize = 4;

/// One addition to a draft.
pub(crate) struct Posting<'a> {
    pub staged: &'a Staged,
    pub scope: Option<Scope>,
    /// Set when the rows are a file of an import.
    pub file: Option<Stamp>,
}

/// What a posting would do.
#[derive(Default)]
pub(crate) struct Examined {
    /// The staged segments, in order, then the stored ones that hold suspects.
    pub(super) subjects: Vec<Subject>,
    /// By place in `subjects`. A subject without fates is untouched.
    pub(super) fates: BTreeMap<u32, Fates>,
    pub(super) runs: Vec<IndexRun>,
    pub tally: Tally,
    pub clash_count: u64,
    /// The first few of each.
    pub clashes: Vec<Clash>,
    pub unknown_marks: Vec<Position>,
    pub idle_mark_count: u64,
}

impl Examined {
    pub fn segment_at(&self, position: Position) -> &Segment {
        &self.subjects[position.segment as usize].segment
    }

    fn absorb(&mut self, settlement: Settlement, subjects: &[Subject]) {
        let rows = |position: Position| subjects[position.segment as usize].segment.rows;
        for (position, fate) in settlement.fates {
            self.fates
                .entry(position.segment)
                .or_insert_with(|| Fates::of(rows(position)))
                .set(position.row, fate);
        }
        for (position, ordinal) in settlement.ordinals {
            self.fates
                .entry(position.segment)
                .or_insert_with(|| Fates::of(rows(position)))
                .renumber(position.row, ordinal);
        }
        self.tally += settlement.tally;
        self.clash_count += settlement.clashes.len() as u64;
        self.idle_mark_count += settlement.idle_marks.len() as u64;
        keep_first(&mut self.clashes, settlement.clashes, EXAMPLES_MAX);
        keep_first(&mut self.unknown_marks, settlement.unknown_marks, EXAMPLES_MAX);
    }
}

pub(super) fn keep_first<T: Ord>(kept: &mut Vec<T>, more: Vec<T>, limit: usize) {
    kept.extend(more);
    kept.sort_unstable();
    kept.truncate(limit);
}

impl Draft {
    /// Changes nothing.
    pub async fn examine(&self, posting: &Posting<'_>) -> Result<Examined> {
        let (engine, staged) = (self.engine(), posting.staged);
        let scoped = self.scoped_entries(posting).await?;
        let bytes = staged.entries.bytes() + scoped.bytes();
        let mut suspects = Suspects::among(bytes / size_of::<IndexEntry>() as u64);
        let mut examined = Examined::default();

        let surveys: Vec<_> = Spill::ranges(engine, bytes)
            .into_iter()
            .map(|range| self.survey(staged, &scoped, range))
            .collect();
        let mut surveys = stream::iter(surveys).buffered(engine.host.processor_count() + 2);
        while let Some((survey, run)) = surveys.try_next().await? {
            suspects.add(survey);
            examined.runs.extend(run);
        }

        let days = self.days(|summary| suspects.may_be_in(summary.span)).await?;
        let stored = subjects(&days).filter(|subject| suspects.may_be_in(subject.segment.span));
        let incoming = staged.segments.iter().map(|staged| Subject {
            date: staged.date,
            place: Place::Incoming,
            segment: staged.segment.clone(),
        });
        let subjects: Vec<Subject> = incoming.chain(stored).collect();

        let rules = Arc::new(Rules {
            undone: self.manifest.undone.clone(),
            file: posting.file,
            replacing: matches!(posting.scope, Some(Scope::Feeds { .. })),
            calendar: self.tenant.calendar.clone(),
        });
        let wanted = Wanted { suspects: Some(suspects), scope: posting.scope.clone() };
        let work = move |claims: &mut [Claim]| settle(claims, &rules);
        let absorb = |settlement| examined.absorb(settlement, &subjects);
        engine.work_on_claims(&self.tenant.id, &subjects, wanted, work, absorb).await?;
        Ok(Examined { subjects, ..examined })
    }

    /// Entries for the rows that need a look even if they are alone in their families.
    async fn scoped_entries(&self, posting: &Posting<'_>) -> Result<Spill> {
        let history = posting.staged.segments.iter().filter(|staged| staged.is_history);
        let mut segments: Vec<_> = history.map(|staged| (staged.segment.clone(), None)).collect();
        if let Some(scope) = &posting.scope {
            let mut days = self.days(|summary| scope.may_reach(Place::Live, &summary.span)).await?;
            days.retain(|_, day| {
                day.has_derived_ids || !matches!(scope, Scope::Imported { derived_only: true, .. })
            });
            let reached =
                subjects(&days).filter(|subject| scope.may_reach(subject.place, &subject.segment.span));
            segments.extend(reached.map(|subject| (subject.segment, Some(scope.clone()))));
        }
        let engine = self.engine();
        let reads: Vec<_> =
            segments.iter().map(|(segment, scope)| engine.read_entries(segment, scope.clone())).collect();
        let mut reads = stream::iter(reads)
            .buffered(engine.segments_at_once(segments.iter().map(|(segment, _)| segment)));
        let mut scoped = Spill::default();
        while let Some(entries) = reads.try_next().await? {
            scoped.push::<IndexEntry>(engine, &self.tenant.id, entries).await?;
        }
        Ok(scoped)
    }

    /// Looks one range of hashes up in the index, and writes a run of what the index lacks.
    async fn survey(
        &self,
        staged: &Staged,
        scoped: &Spill,
        range: HashRange,
    ) -> Result<(Survey, Option<IndexRun>)> {
        let engine = self.engine();
        let parts = [staged.entries.read(engine, range).await?, scoped.read(engine, range).await?];
        let sort = move |parts: Vec<_>| Arc::new(sorted(&parts, range, |entry: &IndexEntry| entry.minute));
        let [incoming, scoped] = engine.host.compute(move || parts.map(sort)).await;

        let mut look_ups = Vec::new();
        let [oldest_batch, newest_batch] = staged.batches();
        for run in &self.manifest.index {
            look_ups.extend((run.newest_batch >= oldest_batch).then(|| engine.look_up(run, &incoming)));
            look_ups.push(engine.look_up(run, &scoped));
        }
        let known = stream::iter(look_ups).buffered(2 * RUNS_AT_ONCE).try_concat().await?;

        let key = engine.new_key(&self.tenant.id, "index", "bin");
        let surveyed = engine.host.compute(move || {
            let (survey, fresh) = Survey::of(&incoming, &scoped, known);
            (survey, (!fresh.is_empty()).then(|| IndexRun::encode(key, range, &fresh, newest_batch)))
        });
        let (survey, encoded) = surveyed.await;
        let Some((run, bytes)) = encoded else { return Ok((survey, None)) };
        engine.store(&run.key, bytes).await?;
        Ok((survey, Some(run)))
    }
}

fn subjects(days: &Days) -> impl Iterator<Item = Subject> {
    days.iter().flat_map(|(&date, day)| {
        let places = [(Place::Live, &day.live), (Place::Retired, &day.retired)];
        places.into_iter().flat_map(move |(place, segments)| {
            segments.iter().map(move |segment| Subject { date, place, segment: segment.clone() })
        })
    })
}

impl Engine {
    /// Index entries for a segment's rows, or for those in scope.
    pub(super) async fn read_entries(
        &self,
        segment: &Segment,
        scope: Option<Scope>,
    ) -> Result<super::spill::Pile> {
        let names = [event::TYPE, event::ID, event::TIME, event::FEED, event::STAMP];
        let data = self.fetch_segment(segment, &Columns::Only(names.map(str::to_owned).into())).await?;
        let entries = self.host.compute(move || {
            let mut entries = Vec::new();
            for batch in data.batches()? {
                let batch = batch?;
                let selected =
                    scope.as_ref().map_or_else(|| vec![true; batch.rows()], |scope| scope.select(&batch));
                entries.extend(
                    index_entries(&batch)
                        .zip(selected)
                        .filter_map(|(entry, selected)| selected.then_some(entry)),
                );
            }
            Ok::<_, Damaged>(pile(&entries))
        });
        Ok(entries.await?)
    }
}
