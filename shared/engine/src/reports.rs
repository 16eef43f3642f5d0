//! Reading what has been published. Nothing here ever looks at a staged result.

mod diff;
mod download;
mod drill_down;
mod evidence;
mod history;
mod rows;

use std::sync::Arc;

use daybook_compute::artifact::{Completeness, Document};
use daybook_model::{Period, check_plain_name};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_128;

pub use diff::{Diff, MovedCell};
pub(crate) use download::Artifact;
pub use download::{Content, Download};
pub use evidence::{Input, Manifest, Verification};
pub use history::PublishedPeriod;
pub use rows::{RowChoice, RowOrder};

use crate::{
    Engine, Error, Kind, Ledger, Result, Tenant,
    runs::{Outcome, Publication, Run, Stage, has_changed},
};

/// Of large reports that are being paged through or compared.
pub(crate) const REMEMBERED_BYTES_MAX: usize = 256 << 20;
/// A smaller artifact is read afresh each time.
const REMEMBERED_BYTES_MIN: u64 = 1 << 20;

/// Names one revision of one period's report.
#[derive(Debug, Clone, Copy)]
pub struct Edition<'a> {
    pub report: &'a str,
    /// The period's label, or any date in it.
    pub date: &'a str,
    /// Without it, the official one.
    pub revision: Option<u32>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct OfficialReport {
    #[serde(flatten)]
    pub document: Document,
    /// How many rows it has, whichever of them were asked for.
    pub row_count: usize,
    /// Newer facts exist.
    pub stale: bool,
    /// What a reader should know besides: that no data came, or that a revision is being made.
    pub note: Option<String>,
}

/// To read a flattened field, serde would first copy every cell into a tree.
impl<'de> Deserialize<'de> for OfficialReport {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rest {
            row_count: usize,
            stale: bool,
            note: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Rest { row_count, stale, note } = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self {
            document: serde_json::from_str(json.get()).map_err(de::Error::custom)?,
            row_count,
            stale,
            note,
        })
    }
}

/// A run that has published.
struct Published {
    publication: Publication,
    run: Run,
    outcome: Outcome,
}

impl Engine {
    pub async fn report(&self, tenant: &Tenant, edition: Edition<'_>) -> Result<OfficialReport> {
        self.report_with(tenant, edition, RowChoice::default()).await
    }

    pub async fn report_with(
        &self,
        tenant: &Tenant,
        edition: Edition<'_>,
        rows: RowChoice,
    ) -> Result<OfficialReport> {
        let published = self.published(tenant, edition).await?;
        let ((row_count, document), stale, pending) = tokio::try_join!(
            biased;
            self.part_of(&published, rows),
            self.is_stale(tenant, &published),
            self.pending_revision(tenant, &published.publication)
        )?;
        let emptiness = match (document.events, document.completeness) {
            (1.., _) => None,
            (0, Completeness::Sealed) => Some("a true zero: every feed is sealed, and none had events"),
            (0, Completeness::Unvouched) => Some("no data was received for this period"),
        };
        let notes: Vec<String> = emptiness.map(str::to_owned).into_iter().chain(pending).collect();
        Ok(OfficialReport { document, row_count, stale, note: (!notes.is_empty()).then(|| notes.join("; ")) })
    }

    /// Refuses a run whose events are gone from `head`.
    pub(crate) async fn require_inputs_of(&self, tenant: &Tenant, head: &Ledger, run: &Run) -> Result<()> {
        if head.horizons().is_empty() {
            return Ok(());
        }
        head.require_inputs(&self.definition_of(run, tenant).await?.metrics, &run.inputs()?.windows)
    }

    /// For whatever reads the events behind a report.
    async fn published_with_inputs(&self, tenant: &Tenant, edition: Edition<'_>) -> Result<Published> {
        let published = self.published(tenant, edition).await?;
        self.require_inputs_of(tenant, &self.ledger(&tenant.id).await?, &published.run).await?;
        Ok(published)
    }

    pub(crate) async fn published_document(&self, tenant: &Tenant, edition: Edition<'_>) -> Result<Document> {
        self.document_of(&self.published(tenant, edition).await?).await
    }

    async fn document_of(&self, published: &Published) -> Result<Document> {
        let artifact = published.outcome.unexpired_artifact()?;
        let bytes = self.fetch_file(artifact).await?;
        let document = self.host.compute(move || serde_json::from_slice(&bytes)).await;
        document.map_err(|error| {
            Kind::Damaged.because(format!("object {} cannot be read: {error}", artifact.key))
        })
    }

    async fn remembered_document(&self, published: &Published) -> Result<Arc<Document>> {
        let artifact = published.outcome.unexpired_artifact()?;
        let key = xxh3_128(artifact.key.as_bytes());
        if let Some(document) = self.documents.get(key) {
            return Ok(document);
        }
        let document = Arc::new(self.document_of(published).await?);
        if artifact.size >= REMEMBERED_BYTES_MIN {
            self.documents.put(key, document.clone(), document.rows.memory_bytes());
        }
        Ok(document)
    }

    /// The count of all rows, and the document with those that are chosen.
    async fn part_of(&self, published: &Published, rows: RowChoice) -> Result<(usize, Document)> {
        if rows.is_all() {
            return self.document_of(published).await.map(|document| (document.rows.len(), document));
        }
        let whole = self.remembered_document(published).await?;
        self.host.compute(move || Ok((whole.rows.len(), rows.apply(&whole)?))).await
    }

    async fn is_stale(
        &self,
        tenant: &Tenant,
        Published { publication, run, .. }: &Published,
    ) -> Result<bool> {
        let inputs = run.inputs()?;
        let official = publication.official.as_ref().filter(|official| official.revision == run.id.revision);
        let confirmed_at = official.map_or(inputs.watermark, |official| official.floor.watermark);
        has_changed(&self.live_ledger(tenant).await?, &inputs.windows, confirmed_at).await
    }

    async fn pending_revision(&self, tenant: &Tenant, publication: &Publication) -> Result<Option<String>> {
        let latest = &publication.latest;
        if publication.floor().is_some_and(|floor| floor.revision == latest.revision) {
            return Ok(None);
        }
        let run = self.stored_run(latest).await?;
        let view = self.view(&tenant.name, &run).await?;
        Ok(run.is_live().then(|| match view.is_finished() {
            true => format!("revision {} is {}", latest.revision, view.describe()),
            false => format!("revision {} is being made", latest.revision),
        }))
    }

    /// A label that has runs means itself, even if the report has since changed its kind of period.
    pub(crate) async fn period_meant(&self, tenant: &Tenant, report: &str, date: &str) -> Result<Period> {
        Ok(self.locate(tenant, report, date).await?.0)
    }

    async fn locate(
        &self,
        tenant: &Tenant,
        report: &str,
        date: &str,
    ) -> Result<(Period, Option<Publication>)> {
        if let (Ok(label), Ok(())) = (date.parse::<Period>(), check_plain_name("report", report))
            && let Some(publication) = self.publication(&tenant.id, report, &label).await?
        {
            return Ok((label, Some(publication.record)));
        }
        let kind = self.definition(tenant, report, None).await?.schedule().period;
        let period = tenant.calendar.parse_period(kind, date)?;
        Ok((
            period,
            self.publication(&tenant.id, report, &period).await?.map(|publication| publication.record),
        ))
    }

    /// A revision that ended as unchanged stands for the one that it confirmed.
    async fn published(
        &self,
        tenant: &Tenant,
        Edition { report, date, revision }: Edition<'_>,
    ) -> Result<Published> {
        let (period, publication) = self.locate(tenant, report, date).await?;
        let Some(publication) = publication else {
            let why = match self.upcoming(tenant, report, period).await? {
                Some(view) => format!("its run is {}", view.describe()),
                None => "it has no run, which `daybook close` would make".to_owned(),
            };
            return Err(unpublished(report, period, &why));
        };
        let latest = &publication.latest;
        let official = publication.official.as_ref().map(|official| official.revision);
        let revision = revision.or(official).unwrap_or(latest.revision);
        if !(1..=latest.revision).contains(&revision) {
            let problem = format!(
                "`{report}` for {period} has no revision {revision}; its last is {}",
                latest.revision
            );
            return Err(Kind::NotFound.because(problem));
        }
        let mut run = self.stored_run(&latest.with_revision(revision)).await?.record;
        if let Stage::Unchanged { confirms } = run.stage {
            run = self.stored_run(&latest.with_revision(confirms)).await?.record;
        }
        let Stage::Published(outcome) = run.stage.clone() else {
            let why = format!("revision {revision} is {}", self.view(&tenant.name, &run).await?.describe());
            return Err(unpublished(report, period, &why));
        };
        Ok(Published { publication, run, outcome })
    }
}

fn unpublished(report: &str, period: Period, why: &str) -> Error {
    Kind::NotFound.because(format!("`{report}` for {period} is not published: {why}"))
}
