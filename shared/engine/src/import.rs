//! Imports: files whose segments are built outside the journal, and acknowledged when they commit.

mod commit;
mod history;
mod read;
mod stops;
#[cfg(test)]
mod tests;
mod upload;

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::posting::Origin;
use daybook_model::{Mapping, TenantId};
use daybook_readers::{Checkpoint, Recipient, Request, Source, Summary};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use history::{Import, Undone};
pub use upload::{Upload, UploadFile, UploadState};

use crate::{
    Engine, Kind, Result, Stored, Tenant,
    ledger::{Staged, Workspace},
    objects::concurrently,
    records::RecordType,
};

pub(crate) const RECORDS: &[RecordType] =
    &[RecordType::of::<Import>("t/*/imports", ""), RecordType::of::<upload::UploadItem>("uploads", "")];

const FILES_MAX: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRequest {
    /// Without one, a tenant column names each row's. With one, no row may be another's.
    pub tenant: Option<String>,
    /// How to read the files: the keys of a `[mappings.NAME]`.
    #[schema(value_type = Object)]
    pub flags: Mapping,
    /// The name of a stored mapping, which `flags` override.
    pub mapping: Option<String>,
    /// Keep what is there, although the files may double it.
    pub append: bool,
    /// Remove those of the feed's events in a file's time span that the file lacks.
    pub replace: bool,
    /// Go past every stop.
    pub yes: bool,
    pub dry_run: bool,
}

/// `read` is the sum of `added`, `repeated` and `corrected`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportCounts {
    pub read: u64,
    pub added: u64,
    pub repeated: u64,
    pub corrected: u64,
    /// Events that `replace` removed.
    pub removed: u64,
    /// Of the repeated: rows that lost to a higher `event_version`.
    pub outdated: u64,
    /// Events that were voided, and stay so.
    pub void: u64,
}

impl std::ops::AddAssign for ImportCounts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.added += other.added;
        self.repeated += other.repeated;
        self.corrected += other.corrected;
        self.removed += other.removed;
        self.outdated += other.outdated;
        self.void += other.void;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportReceipt {
    /// What `void --import` takes. A dry run has none, nor has an import without rows.
    pub import: Option<String>,
    #[serde(flatten)]
    pub counts: ImportCounts,
    /// Those that had rows.
    pub tenants: Vec<String>,
    /// On a dry run, why the import would stop.
    pub stops: Vec<String>,
    #[schema(value_type = Vec<Object>)]
    pub files: Vec<Summary>,
}

/// An import under way. An uploaded one is stored between its steps.
#[derive(Serialize, Deserialize)]
struct Job {
    origin: Origin,
    /// No object of the job's is older.
    started_at: Timestamp,
    now: Timestamp,
    mapping: Mapping,
    /// Those that rows may be for.
    tenants: Vec<TenantId>,
    read: Vec<ReadFile>,
    /// Of the next file.
    checkpoint: Checkpoint,
    staged: BTreeMap<usize, Staged>,
}

#[derive(Serialize, Deserialize)]
struct ReadFile {
    summary: Summary,
    /// By each tenant's place in [`Job::tenants`].
    staged: BTreeMap<usize, Staged>,
}

impl Engine {
    /// Takes the files whole or not at all, each as if it were imported after the one before.
    /// `progress` is told how many of their bytes have been read.
    pub async fn import(
        &self,
        request: &ImportRequest,
        sources: &[Arc<dyn Source>],
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<ImportReceipt> {
        check_request(request, sources.len())?;
        let origin = self.origin_for(request).await?;
        let workspace = Workspace::new(self);
        let imported = async {
            let (mut job, tenants) = self.start_job(request, origin, workspace.started_at).await?;
            let reading = self.reading(&job, &tenants).await?;
            workspace.engine.read_files(&mut job, &reading, sources, progress, Timestamp::MAX).await?;
            self.commit_job(&workspace, &job, request, &tenants).await
        };
        let receipt = imported.await;
        workspace.discard().await;
        receipt
    }

    async fn origin_for(&self, request: &ImportRequest) -> Result<Origin> {
        let floor = match &request.tenant {
            Some(name) => self.ledger(&self.tenant(name).await?.id).await?.latest_origin(),
            None => Origin::default(),
        };
        Ok(self.new_origin(floor))
    }

    async fn start_job(
        &self,
        request: &ImportRequest,
        origin: Origin,
        started_at: Timestamp,
    ) -> Result<(Job, Vec<Stored<Tenant>>)> {
        let tenants = match &request.tenant {
            Some(name) => vec![self.tenant(name).await?],
            None => self.all_tenants(None).await?,
        };
        let mapping = match &request.mapping {
            Some(name) => request.flags.clone().over(&self.mapping(name, &tenants).await?),
            None => request.flags.clone(),
        };
        if tenants.len() != 1 && mapping.tenant_column.is_none() {
            return Err(Kind::Invalid.because("say whose the rows are, with --tenant or --tenant-column"));
        }
        let (read, checkpoint, staged) = Default::default();
        let ids = tenants.iter().map(|tenant| tenant.id.clone()).collect();
        let job =
            Job { origin, started_at, now: self.now(), mapping, tenants: ids, read, checkpoint, staged };
        Ok((job, tenants))
    }

    /// The mapping of that name, which must be the same for all of the tenants that have one.
    async fn mapping(&self, name: &str, tenants: &[Stored<Tenant>]) -> Result<Mapping> {
        let catalogues = concurrently(tenants.iter().map(|tenant| self.catalogue(tenant)).collect()).await?;
        let mut mappings = catalogues.iter().filter_map(|catalogue| catalogue.mappings.get(name));
        match mappings.next() {
            Some(first) if mappings.all(|other| other == first) => Ok(first.clone()),
            Some(_) => Err(Kind::Invalid.because(format!(
                "tenants have different mappings named `{name}`; choose one with --tenant"
            ))),
            None => Err(daybook_model::unknown(
                "mapping",
                name,
                catalogues.iter().flat_map(|catalogue| catalogue.mappings.keys()),
            )
            .into()),
        }
    }

    async fn reading(&self, job: &Job, tenants: &[Stored<Tenant>]) -> Result<Arc<Request>> {
        let catalogues = concurrently(tenants.iter().map(|tenant| self.catalogue(tenant)).collect()).await?;
        let recipient = |(tenant, catalogue): (&Stored<Tenant>, _)| {
            (tenant.name.clone(), Recipient::new(tenant.calendar.clone(), catalogue))
        };
        let recipients = tenants.iter().zip(catalogues).map(recipient).collect();
        Ok(Arc::new(Request { mapping: job.mapping.clone(), recipients, now: job.now }))
    }
}

fn check_request(request: &ImportRequest, files: usize) -> Result<()> {
    if !(1..=FILES_MAX).contains(&files) {
        return Err(Kind::Invalid.because(format!("an import takes 1 to {FILES_MAX} files")));
    }
    if request.append && request.replace {
        return Err(Kind::Invalid.because("choose one of --append and --replace"));
    }
    Ok(())
}
