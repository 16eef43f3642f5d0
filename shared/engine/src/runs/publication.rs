//! The pointer to a period's official run, and the one transaction that moves it.

use std::sync::Arc;

use daybook_compute::{
    artifact::{Document, Format},
    figures::Table,
};
use daybook_model::{News, Period, TenantId, Version, Window};
use daybook_storage::Key;
use serde::{Deserialize, Serialize};

use super::{Outcome, Run, RunId, Stage, ending::Ending, look::has_changed};
use crate::{
    Engine, Kind, Result, Stored, Tenant,
    check::Reference,
    files::File,
    ledger::Head,
    objects::named_at,
    records::{Race, Record},
};

/// Totals with more cells than this are not kept with the pointer, which must stay a small item.
const TOTAL_CELLS_MAX: usize = 400;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Publication {
    /// The period's newest run. Only this one may be unplanned, so watermarks rise with revisions.
    pub(crate) latest: RunId,
    pub(crate) window: Window,
    /// The highest watermark that any of its runs was planned at.
    pub(crate) watermark: u64,
    /// How often the pointer has been moved or confirmed.
    pub(crate) generation: u64,
    pub(crate) official: Option<Official>,
    pub(crate) missed_deadline: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Official {
    pub(crate) revision: u32,
    pub(crate) digest: String,
    /// The last run that gave these figures. No run below it may publish.
    pub(crate) floor: Floor,
    /// Kept here so that a trend reads no artifact.
    pub(crate) totals: Option<Table>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Floor {
    pub(crate) revision: u32,
    pub(crate) watermark: u64,
    pub(crate) definition_version: u32,
}

impl Publication {
    pub(super) fn first(run: &Run) -> Self {
        Self {
            latest: run.id.clone(),
            window: run.window,
            watermark: 0,
            generation: 0,
            official: None,
            missed_deadline: false,
        }
    }

    pub(super) fn key_of(tenant: &TenantId, report: &str, period: &Period) -> Key {
        Key::new(Self::partition_of(tenant), format!("{report}/{period}"))
    }

    pub(crate) fn partition_of(tenant: &TenantId) -> String {
        format!("t/{tenant}/publications")
    }

    pub(crate) fn floor(&self) -> Option<Floor> {
        self.official.as_ref().map(|official| official.floor)
    }

    /// The revision that has made this run pointless, if any has.
    pub(super) fn overtaker(&self, run: &Run) -> Option<u32> {
        let watermark = run.inputs.as_ref().map_or(u64::MAX, |inputs| inputs.watermark);
        let is_above = |floor: &Floor| floor.revision > run.id.revision || floor.watermark > watermark;
        self.floor().filter(is_above).map(|floor| floor.revision)
    }
}

impl Record for Publication {
    fn key(&self) -> Key {
        Self::key_of(&self.latest.tenant, &self.latest.report, &self.latest.period)
    }

    fn references(&self) -> Vec<Reference> {
        let head = (self.watermark > 0).then(|| Head::key_of(&self.latest.tenant));
        head.into_iter().chain([self.latest.key_in("runs")]).map(Reference::Item).collect()
    }
}

impl Engine {
    pub(crate) async fn publication(
        &self,
        tenant: &TenantId,
        report: &str,
        period: &Period,
    ) -> Result<Option<Stored<Publication>>> {
        self.read(&Publication::key_of(tenant, report, period)).await
    }

    pub(crate) async fn publication_of(&self, run: &RunId) -> Result<Stored<Publication>> {
        let publication = self.publication(&run.tenant, &run.report, &run.period).await?;
        publication.ok_or_else(|| Kind::Damaged.because(format!("the publication of run {run} is missing")))
    }

    /// Makes a validated run official, or ends it as unchanged, superseded or cancelled.
    /// A run and tenant that were `just_read` serve for the first attempt, which checks both.
    pub(super) async fn publish(
        &self,
        id: &RunId,
        document: Document,
        mut just_read: Option<(Stored<Run>, Stored<Tenant>)>,
    ) -> Result<()> {
        let document = Arc::new(document);
        let mut artifact = None;
        let mut attempts = self.host.attempts("publishing a report");
        loop {
            if just_read.is_none() {
                just_read = self.run_to_continue(id).await?;
            }
            let Some((run, tenant)) = just_read.take() else { return Ok(()) };
            if !run.is_underway() {
                return Ok(());
            }
            let publication = self.publication_of(id).await?;
            if let Some(by) = publication.overtaker(&run) {
                return self.end_run(id, Ending::Superseded { by }).await;
            }
            let stage = match &publication.official {
                Some(official) if official.digest == document.digest => {
                    Stage::Unchanged { confirms: official.revision }
                }
                official => {
                    let file = self.artifact_for(&run, &tenant, &document, artifact.take()).await?;
                    Stage::Published(Outcome {
                        digest: document.digest.clone(),
                        events: document.events,
                        artifact: artifact.insert(file).clone(),
                        format: Version,
                        expired_at: None,
                        replaces: official.as_ref().map(|official| official.revision),
                    })
                }
            };
            match self.move_pointer(&run, &tenant, &publication, stage, &document).await? {
                Race::Won => return Ok(()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    /// The canonical artifact. One from an earlier attempt serves unless clean-up may have taken it.
    async fn artifact_for(
        &self,
        run: &Run,
        tenant: &Tenant,
        document: &Arc<Document>,
        earlier: Option<File>,
    ) -> Result<File> {
        let is_safe = |file: &File| named_at(&file.key).is_some_and(|named| named >= tenant.fence);
        match earlier.filter(is_safe) {
            Some(file) => Ok(file),
            None => self.store_artifact(&run.id, document.clone(), Format::Json).await,
        }
    }

    /// The conditions on the three items say that the generation is the expected one, that nobody
    /// has ended the run, and that the tenant is still active.
    async fn move_pointer(
        &self,
        was: &Stored<Run>,
        tenant: &Stored<Tenant>,
        publication: &Stored<Publication>,
        stage: Stage,
        document: &Document,
    ) -> Result<Race> {
        let inputs = was.inputs()?;
        let (revision, news) = match &stage {
            Stage::Unchanged { confirms } => (*confirms, News::Revised),
            Stage::Published(Outcome { replaces: Some(_), .. }) => (was.id.revision, News::Revised),
            _ => (was.id.revision, News::Published),
        };
        let floor = Floor {
            revision: was.id.revision,
            watermark: inputs.watermark,
            definition_version: was.definition_version,
        };
        let totals = &document.totals;
        let totals = (totals.len() * totals.keys().len() <= TOTAL_CELLS_MAX).then(|| totals.clone());
        let moved = Publication {
            generation: publication.generation + 1,
            official: Some(Official { revision, digest: document.digest.clone(), floor, totals }),
            ..publication.record.clone()
        };
        let run = was.resting(stage, None, self.now());
        let mut transaction = self.transaction();
        transaction.put(&run, Some(was));
        transaction.put(&moved, Some(publication));
        transaction.check(tenant);
        // A commit after this reading brings its own look, which will find this period.
        let head = self.read::<Head>(&Head::key_of(&tenant.id)).await?;
        if let Some(head) = head.filter(|head| head.pin.version > inputs.watermark)
            && has_changed(&self.ledger_at(&tenant.id, &head.pin).await?, &inputs.windows, inputs.watermark)
                .await?
        {
            self.look_again_after(&tenant.id, inputs.watermark, &mut transaction);
        }
        self.commit_with_news(transaction, tenant, &run, news, Some(document)).await
    }
}
