//! Working on any number of claims in bounded memory: a stretch of time at once, and of that a range of hashes.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    posting::{Claim, Place, Position, Scope, Stretches, Suspects, claims, sorted},
    segment::{Columns, Damaged, Segment, SegmentData},
};
use daybook_model::TenantId;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;

use super::spill::{Pile, Spill};
use crate::{Engine, Error, Result};

#[derive(Clone)]
pub(super) struct Subject {
    pub date: Date,
    pub place: Place,
    pub segment: Segment,
}

/// Which rows matter. By default all do, and any family may have rows anywhere.
#[derive(Default)]
pub(super) struct Wanted {
    pub suspects: Option<Suspects>,
    pub scope: Option<Scope>,
}

impl Wanted {
    fn may_be_in(&self, segment: &Segment) -> bool {
        self.suspects.as_ref().is_none_or(|suspects| suspects.may_be_in(segment.span))
    }

    fn piles(
        &self,
        data: &SegmentData,
        number: u32,
        place: Place,
        stretches: &Stretches,
    ) -> Result<Vec<(usize, Pile)>, Damaged> {
        let suspects = self.suspects.as_ref();
        let is_wanted = |family| suspects.is_none_or(|suspects| suspects.includes(family));
        let scope = self.scope.as_ref().filter(|scope| scope.may_reach(place, &data.segment().span));
        let (mut found, mut first) = (Vec::new(), Position { segment: number, row: 0 });
        for batch in data.batches()? {
            let batch = batch?;
            found.push(claims(&batch, first, place, scope, is_wanted));
            first.row += batch.rows() as u32;
        }
        Ok(stretches.divide(&found, |family| suspects.is_none_or(|suspects| suspects.may_roam(family))))
    }
}

impl Engine {
    /// Each call of `work` gets whole families of the subjects' claims, sorted by identity.
    pub(super) async fn work_on_claims<T: Send + 'static>(
        &self,
        tenant: &TenantId,
        subjects: &[Subject],
        wanted: Wanted,
        work: impl Fn(&mut [Claim]) -> T + Clone + Send + 'static,
        mut absorb: impl FnMut(T),
    ) -> Result<()> {
        let mut subjects: Vec<(u32, &Subject)> =
            (0..).zip(subjects).filter(|(_, subject)| wanted.may_be_in(&subject.segment)).collect();
        subjects.sort_by_key(|(_, subject)| subject.segment.span.start);
        let segments: Vec<&Segment> = subjects.iter().map(|(_, subject)| &subject.segment).collect();
        let spans = segments.iter().map(|segment| (segment.span, segment.rows));
        let stretches = Stretches::of(spans, self.settings.segment_rows_max as u64);
        let (stretches, wanted) = (Arc::new(stretches), Arc::new(wanted));

        let mut reads = Vec::new();
        for (number, subject) in subjects {
            let (stretches, wanted, place) = (stretches.clone(), wanted.clone(), subject.place);
            reads.push(async move {
                let data = self.fetch_segment(&subject.segment, &Columns::All).await?;
                Ok::<_, Error>(
                    self.host.compute(move || wanted.piles(&data, number, place, &stretches)).await?,
                )
            });
        }
        let mut reads = stream::iter(reads).buffered(self.segments_at_once(segments.iter().copied()));
        let (mut open, mut unread) = (BTreeMap::<usize, Spill>::new(), segments.iter().skip(1));
        while let Some(piles) = reads.try_next().await? {
            piles.into_iter().for_each(|(stretch, pile)| open.entry(stretch).or_default().add(pile));
            let first_open = unread.next().map_or(Stretches::END, |next| stretches.first_of(next.span));
            while let Some(complete) = open.first_entry().filter(|entry| *entry.key() < first_open) {
                self.each_range(&complete.remove(), work.clone(), &mut absorb).await?;
            }
            Spill::keep_in_budget::<Claim>(open.values_mut().collect(), self, tenant).await?;
        }
        Ok(())
    }

    async fn each_range<T: Send + 'static>(
        &self,
        spill: &Spill,
        work: impl Fn(&mut [Claim]) -> T + Clone + Send + 'static,
        mut absorb: impl FnMut(T),
    ) -> Result<()> {
        let mut ranges = Vec::new();
        for range in Spill::ranges(self, spill.bytes()) {
            let work = work.clone();
            ranges.push(async move {
                let parts = spill.read(self, range).await?;
                Ok::<_, Error>(
                    self.host.compute(move || work(&mut sorted(&parts, range, Claim::order))).await,
                )
            });
        }
        let mut results = stream::iter(ranges).buffered(self.host.processor_count() + 1);
        while let Some(result) = results.try_next().await? {
            absorb(result);
        }
        Ok(())
    }
}
