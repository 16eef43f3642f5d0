//! Where a published revision came from, and computing it again.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    artifact::{Completeness, Format, ZonedWindow},
    segment::Segment,
};
use daybook_model::{Definition, Period, Subject, Window, quoted};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Download, Edition, Published};
use crate::{Engine, Kind, Result, RunId, Tenant, files::File, runs::completeness_of};

/// Everything that is needed to compute a revision again, with or without Daybook.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Manifest {
    pub run: RunId,
    pub tenant: String,
    pub report: String,
    pub period: Period,
    pub revision: u32,
    pub window: ZonedWindow,
    /// The other windows that were read, by how many periods earlier they lie.
    #[schema(value_type = BTreeMap<String, Window>)]
    pub earlier_windows: BTreeMap<u32, Window>,
    /// The release of the time zone database that gave the windows.
    pub zone_rules: String,
    #[schema(value_type = Object)]
    pub definition: Definition,
    pub watermark: u64,
    pub completeness: Completeness,
    pub inputs: Vec<Input>,
    pub checks: Vec<String>,
    pub events: u64,
    pub digest: String,
    /// Of the report as JSON.
    pub sha256: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub published_at: Option<Timestamp>,
}

/// A Parquet file of events. It may also hold events from outside the windows.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Input {
    pub file: String,
    /// Its key in the bucket.
    pub key: String,
    pub rows: u64,
    pub size: u64,
    pub sha256: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub run: RunId,
    pub matches: bool,
    pub published_digest: String,
    pub recomputed_digest: String,
    pub published_sha256: String,
    pub recomputed_sha256: String,
}

impl Engine {
    pub async fn manifest(&self, tenant: &Tenant, edition: Edition<'_>) -> Result<Manifest> {
        let Published { run, outcome, .. } = self.published(tenant, edition).await?;
        let (plan, definition) = (self.plan_of(&run).await?, self.definition_of(&run, tenant).await?);
        let inputs = run.inputs()?;
        let describe = |segment: &Segment| Input {
            file: File::of(segment).name().to_owned(),
            key: segment.key.clone(),
            rows: segment.rows,
            size: segment.size,
            sha256: segment.sha256.clone(),
        };
        Ok(Manifest {
            run: run.id.clone(),
            tenant: tenant.name.clone(),
            report: run.id.report.clone(),
            period: run.id.period,
            revision: run.id.revision,
            window: run.zoned_window(),
            earlier_windows: inputs.windows.range(1..).map(|(lag, window)| (*lag, *window)).collect(),
            zone_rules: inputs.zone_rules.clone(),
            completeness: completeness_of(&definition),
            definition,
            watermark: inputs.watermark,
            inputs: plan.segments().iter().map(describe).collect(),
            checks: plan.checks(),
            events: outcome.events,
            digest: outcome.digest,
            sha256: outcome.artifact.sha256,
            published_at: run.ended_at,
        })
    }

    /// One of the files that a manifest lists.
    pub async fn download_input(
        &self,
        tenant: &Tenant,
        edition: Edition<'_>,
        file: &str,
    ) -> Result<Download> {
        tenant.require_active()?;
        let segments =
            self.plan_of(&self.published_with_inputs(tenant, edition).await?.run).await?.segments();
        let input = segments.iter().map(File::of).find(|input| input.name() == file);
        let input = input
            .ok_or_else(|| Kind::NotFound.because(format!("the manifest lists no file {}", quoted(file))))?;
        self.offer(&input, file.to_owned(), Format::Parquet).await
    }

    /// Computes a revision again from its pinned ledger, using neither its plan nor staged results.
    pub async fn verify(&self, tenant: &Tenant, edition: Edition<'_>) -> Result<Verification> {
        let published = self.published_with_inputs(tenant, edition).await?;
        let definition = self.definition_of(&published.run, tenant).await?;
        // Only a ranking takes anything from what was published, but any must still be whole.
        let was = match definition.subject {
            Subject::Ranking(_) => Some(self.document_of(&published).await?),
            Subject::Report(_) => {
                self.fetch_file(published.outcome.unexpired_artifact()?).await.map(|_| None)?
            }
        };
        let Published { run, outcome, .. } = published;
        let inputs = run.inputs()?;
        let segments = self.ledger_at(&tenant.id, &inputs.pin).await?.segments_of(&inputs.windows).await?;
        let files: Vec<File> = segments.iter().map(File::of).collect();
        let checks: Vec<_> = files.iter().map(|file| self.fetch_file(file).map_ok(drop)).collect();
        stream::iter(checks).buffered(self.segments_at_once(segments.iter())).try_collect::<()>().await?;
        let (question, overflow) = (run.question(&tenant.calendar, &definition)?, run.id.prefix_in("staged"));
        let merged = self.compute_here(question, segments, None, Some(&overflow)).await?;
        let document = Arc::new(self.document(&run, tenant, definition, merged, was.as_ref()).await?);
        let recomputed_sha256 = self.checksum(self.render(document.clone(), Format::Json).await?).await;
        Ok(Verification {
            run: run.id,
            matches: document.digest == outcome.digest && recomputed_sha256 == outcome.artifact.sha256,
            published_digest: outcome.digest,
            recomputed_digest: document.digest.clone(),
            published_sha256: outcome.artifact.sha256,
            recomputed_sha256,
        })
    }
}
