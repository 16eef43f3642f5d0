//! The aggregator: checks what the shards staged, and merges it into the report.

use std::sync::Arc;

use daybook_compute::{
    artifact::{Completeness, Document, ZonedWindow},
    figures::Figures,
    kernel::Question,
};
use daybook_model::{Definition, Ranking, Subject};

use super::{Mismatch, Run, controls::MISMATCHES_MAX, shard::Progress};
use crate::{
    Engine, Result, Tenant,
    merging::{Merged, Part, Place},
};

pub(super) enum Verdict {
    Sound(Box<Document>),
    Mismatched(Vec<Mismatch>),
    /// These shards must be computed again.
    Damaged(Vec<u32>),
}

/// A run with feeds is not planned until they are sealed.
pub(crate) fn completeness_of(definition: &Definition) -> Completeness {
    if definition.schedule().feeds.is_empty() { Completeness::Unvouched } else { Completeness::Sealed }
}

impl Run {
    pub(crate) fn zoned_window(&self) -> ZonedWindow {
        ZonedWindow { start: self.window.start, end: self.window.end, timezone: self.timezone.clone() }
    }
}

impl Engine {
    pub(crate) async fn definition_of(&self, run: &Run, tenant: &Tenant) -> Result<Definition> {
        self.definition(tenant, &run.id.report, Some(run.definition_version)).await
    }

    pub(super) async fn aggregate(&self, run: &Run, tenant: &Tenant, progress: &Progress) -> Result<Verdict> {
        let mut mismatches = Vec::new();
        for (place, control) in progress.plan.controls.iter().enumerate() {
            match self.merge_shards(control.question(&tenant.calendar), progress, Some(place)).await? {
                Err(damaged) => return Ok(Verdict::Damaged(damaged)),
                Ok(merged) => match control.mismatches(&merged.figures) {
                    none if none.is_empty() => self.record_match(&tenant.id, control).await?,
                    some => mismatches.extend(some),
                },
            }
        }
        if !mismatches.is_empty() {
            mismatches.truncate(MISMATCHES_MAX);
            return Ok(Verdict::Mismatched(mismatches));
        }
        let definition = self.definition_of(run, tenant).await?;
        Ok(match self.merge_shards(run.question(&tenant.calendar, &definition)?, progress, None).await? {
            Ok(merged) => {
                Verdict::Sound(Box::new(self.document(run, tenant, definition, merged, None).await?))
            }
            Err(damaged) => Verdict::Damaged(damaged),
        })
    }

    /// The figures of the report or of one control total, or else the shards that stand in the way.
    async fn merge_shards(
        &self,
        question: Arc<Question>,
        progress: &Progress,
        control: Option<usize>,
    ) -> Result<Result<Merged, Vec<u32>>> {
        let (mut ids, mut parts, mut unsound, mut rows) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (id, shard) in (0..).zip(&progress.plan.shards).filter(|(_, shard)| shard.control == control) {
            rows += shard.rows();
            match progress
                .result(id)
                .filter(|staged| staged.summary.inside + staged.summary.outside == shard.rows())
            {
                None => unsound.push(id),
                Some(staged) => {
                    ids.push(id);
                    parts.push(Part {
                        summary: staged.summary.clone(),
                        place: Place::Object(staged.key.clone()),
                    });
                }
            }
        }
        if !unsound.is_empty() {
            return Ok(Err(unsound));
        }
        let _room = self.room_for(rows).await;
        let merged = self.merge(question, parts).await?;
        Ok(merged.map_err(|damaged| damaged.into_iter().map(|place| ids[place]).collect()))
    }

    /// A run's report. It depends on nothing but the run's fixed inputs, so it can be made again:
    /// then a ranking's targets are described as they were in `published`.
    pub(crate) async fn document(
        &self,
        run: &Run,
        tenant: &Tenant,
        definition: Definition,
        merged: Merged,
        published: Option<&Document>,
    ) -> Result<Document> {
        let (window, completeness) = (run.window, completeness_of(&definition));
        let name = Some(definition.subject.label().to_owned()).filter(|name| *name != run.id.report);
        let Merged { mut figures, events } = merged;
        if let Subject::Ranking(Ranking { target, top, .. }) = definition.subject {
            figures = self.host.compute(move || figures.ranked(top as usize)).await;
            match published {
                Some(published) => figures.describe_targets_as(&published.rows),
                None => self.describe_targets(&tenant.id, &target, &mut figures).await?,
            }
        }
        let (digest, Figures { columns, rows, totals }) =
            self.host.compute(move || (figures.digest(&window), figures)).await;
        Ok(Document {
            tenant: tenant.name.clone(),
            report: run.id.report.clone(),
            name,
            period: run.id.period.to_string(),
            revision: run.id.revision,
            run: run.id.to_string(),
            window: run.zoned_window(),
            definition_version: run.definition_version,
            watermark: run.inputs()?.watermark,
            events,
            digest,
            completeness,
            columns,
            rows,
            totals,
        })
    }
}
