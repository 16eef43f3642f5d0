//! Files that a client sends straight to object storage, in parts, and that workers then import in
//! steps. A step that runs out of time stores where it got to, and the tick starts the next.

mod parts;
mod source;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use daybook_compute::posting::Origin;
use daybook_readers::Source;
use daybook_storage::{Creation, Key, Link, LinkPurpose};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{ImportReceipt, ImportRequest, Job, check_request};
use crate::{
    Engine, Error, Kind, Message, Result, Stored,
    check::{Form, Object, Reference},
    encoding,
    ledger::Workspace,
    objects::concurrently,
    records::Record,
};

/// With their digests, these fit an item.
const PARTS_MAX: u64 = 2048;
const FILE_NAME_BYTES_MAX: usize = 128;
const LINK_LIFETIME: Duration = Duration::from_secs(300);
/// How long parts may take to arrive, and how long an outcome can be read.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
/// Steps in a row that may end without storing progress.
const FAILED_STEPS_MAX: u32 = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct UploadFile {
    pub name: String,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UploadState {
    Receiving,
    Importing,
    Done,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Upload {
    pub upload: String,
    pub request: ImportRequest,
    /// Of the tenant that the request names, whose name may pass to another.
    #[schema(value_type = Option<String>)]
    pub tenant_id: Option<daybook_model::TenantId>,
    pub files: Vec<UploadFile>,
    /// Each file is cut into parts of this size, which are numbered from 0 through all the files.
    pub part_bytes: u64,
    pub parts: u32,
    pub state: UploadState,
    /// How far the import has read.
    pub bytes_done: u64,
    pub receipt: Option<ImportReceipt>,
    #[schema(value_type = Option<Object>)]
    pub error: Option<Error>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct UploadItem {
    upload: Upload,
    part_digests: Vec<String>,
    /// Fixed on submission, so that a step which is taken twice makes one import.
    origin: Origin,
    /// The key of the stored [`Job`].
    job: Option<String>,
    failed_steps: u32,
    /// While importing, when the present step's lease ends. Otherwise, when the upload expires.
    due_at: Timestamp,
}

fn key_of(upload: &str) -> Key {
    Key::new("uploads", upload)
}

fn folder(upload: &str) -> String {
    format!("uploads/{upload}/")
}

fn part_key(upload: &str, part: u32) -> String {
    format!("{}{part:04}.part", folder(upload))
}

impl Record for UploadItem {
    fn key(&self) -> Key {
        key_of(&self.upload.upload)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.due_at, Message::Import { upload: self.upload.upload.clone() }))
    }

    fn references(&self) -> Vec<Reference> {
        let job = self.job.iter().filter(|_| self.upload.state == UploadState::Importing);
        job.map(|key| Object::new(key, Form::json::<Job>(), "an unfinished import").into()).collect()
    }
}

impl Upload {
    fn key_of_awaited(&self, part: u32) -> Result<String> {
        if part >= self.parts {
            return Err(
                Kind::NotFound.because(format!("the upload has {} parts, numbered from 0", self.parts))
            );
        }
        if self.state != UploadState::Receiving {
            return Err(Kind::Conflict.because("the upload has already been submitted"));
        }
        Ok(part_key(&self.upload, part))
    }
}

impl Engine {
    pub async fn begin_upload(&self, request: ImportRequest, mut files: Vec<UploadFile>) -> Result<Upload> {
        check_request(&request, files.len())?;
        let part_bytes = self.settings.upload_part_bytes;
        let parts =
            files.iter().fold(0u64, |parts, file| parts.saturating_add(file.size.div_ceil(part_bytes)));
        if parts > PARTS_MAX {
            return Err(Kind::Invalid
                .because(format!("an upload has at most {PARTS_MAX} parts of {part_bytes} bytes")));
        }
        for file in &mut files {
            file.name
                .drain(..file.name.ceil_char_boundary(file.name.len().saturating_sub(FILE_NAME_BYTES_MAX)));
        }
        let tenant_id = match &request.tenant {
            Some(name) => Some(self.tenant(name).await?.record.id),
            None => None,
        };
        let (upload, state) = (self.host.unique_name(), UploadState::Receiving);
        let upload = Upload {
            upload,
            request,
            tenant_id,
            files,
            part_bytes,
            parts: parts as u32,
            state,
            bytes_done: 0,
            receipt: None,
            error: None,
        };
        let item = UploadItem {
            upload,
            part_digests: Vec::new(),
            origin: Origin::default(),
            job: None,
            failed_steps: 0,
            due_at: self.expiry(),
        };
        self.save(item.clone(), None).await?;
        Ok(item.upload)
    }

    pub async fn upload(&self, upload: &str) -> Result<Upload> {
        Ok(self.upload_item(upload).await?.record.upload)
    }

    /// Where to put a part, unless the back end has no links and it must go to [`Self::upload_part`].
    pub async fn upload_link(&self, upload: &Upload, part: u32) -> Result<Option<Link>> {
        Ok(self
            .storage
            .objects
            .link(&upload.key_of_awaited(part)?, LinkPurpose::Upload, LINK_LIFETIME)
            .await?)
    }

    pub async fn upload_part(&self, upload: &Upload, part: u32, bytes: Bytes) -> Result<()> {
        match self.storage.objects.create(&upload.key_of_awaited(part)?, bytes).await? {
            Creation::Stored => Ok(()),
            Creation::Taken => {
                Err(Kind::Conflict.because(format!("part {part} has already arrived, with other bytes")))
            }
        }
    }

    /// Starts the import. Each part is checked against its SHA-256 before it is read.
    pub async fn submit_upload(&self, upload: &str, part_digests: Vec<String>) -> Result<Upload> {
        let stored = self.upload_item(upload).await?;
        if part_digests.len() != stored.upload.parts as usize
            || part_digests.iter().any(|digest| digest.len() != 64)
        {
            return Err(Kind::Invalid
                .because(format!("give the SHA-256 of each of the {} parts, in hex", stored.upload.parts)));
        }
        if stored.upload.state == UploadState::Receiving {
            let origin = self.origin_for(&stored.upload.request).await?;
            let mut item = UploadItem { part_digests, origin, due_at: self.now(), ..stored.record.clone() };
            item.upload.state = UploadState::Importing;
            self.save(item, Some(&stored)).await?;
            self.wake(&[Message::Import { upload: upload.to_owned() }], Duration::ZERO).await;
        }
        self.upload(upload).await
    }

    /// Takes the next step of an upload that is due, which for one that has expired is to delete it.
    pub(crate) async fn advance_upload(&self, upload: &str, deadline: Timestamp) -> Result<()> {
        let Some(stored) = self.read::<UploadItem>(&key_of(upload)).await? else { return Ok(()) };
        let is_importing = stored.upload.state == UploadState::Importing;
        let is_leased = stored.failed_steps > 0 || !is_importing;
        if is_leased && stored.due_at > self.now() {
            return Ok(());
        }
        if !is_importing {
            self.delete_objects_under(&folder(upload)).await?;
            return self.remove(&stored).await;
        }
        let leased =
            UploadItem { due_at: deadline, failed_steps: stored.failed_steps + 1, ..stored.record.clone() };
        let Some(leased) = self.save(leased, Some(&stored)).await? else { return Ok(()) };

        let mut item = UploadItem { due_at: self.now(), failed_steps: 0, ..leased.record.clone() };
        let outcome = match leased.failed_steps {
            ..=FAILED_STEPS_MAX => self.take_step(&mut item, deadline).await,
            _ => Err(Kind::Invalid
                .because("the import keeps running out of time or memory; send it in smaller files")),
        };
        match outcome {
            Ok(None) => return self.save(item, Some(&leased)).await.map(drop),
            Err(error) if error.kind == Kind::Unavailable && leased.failed_steps < FAILED_STEPS_MAX => {
                self.save(UploadItem { due_at: self.now(), ..leased.record.clone() }, Some(&leased)).await?;
                return Err(error);
            }
            Ok(Some(receipt)) => {
                (item.upload.state, item.upload.receipt) = (UploadState::Done, Some(abridged(receipt)))
            }
            Err(error) => (item.upload.state, item.upload.error) = (UploadState::Failed, Some(error)),
        }
        let ended = UploadItem { due_at: self.expiry(), part_digests: Vec::new(), ..item };
        match self.save(ended, Some(&leased)).await? {
            Some(_) => self.delete_objects_under(&folder(upload)).await,
            None => Ok(()),
        }
    }

    /// Gives the receipt, or stores the job in `item` for a later step to go on with.
    async fn take_step(&self, item: &mut UploadItem, deadline: Timestamp) -> Result<Option<ImportReceipt>> {
        // Reading stops halfway to the deadline, which leaves the other half for committing.
        let pause_at = self.now().checked_add(deadline.duration_since(self.now()) / 2).unwrap_or(deadline);
        let mut job: Job = match &item.job {
            Some(key) => encoding::from_bytes(key, &self.fetch(key).await?)?,
            None => self.start_job(&item.upload.request, item.origin, self.host.clock.true_now()).await?.0,
        };
        let tenants =
            concurrently(job.tenants.iter().map(|tenant| self.tenant_by_id(tenant)).collect()).await?;
        let tenants: Option<Vec<_>> = tenants.into_iter().collect();
        let tenants =
            tenants.filter(|_| item.upload.tenant_id.iter().all(|tenant| job.tenants.contains(tenant)));
        let tenants =
            tenants.ok_or_else(|| Kind::NotFound.because("a tenant was deleted during the import"))?;

        if job.read.len() < item.upload.files.len() {
            let sources: Vec<Arc<dyn Source>> =
                source::open_all(self, &item.upload, &item.part_digests).await?;
            let bytes_done = std::sync::atomic::AtomicU64::new(item.upload.bytes_done);
            let progress = |bytes| bytes_done.store(bytes, std::sync::atomic::Ordering::Relaxed);
            let reading = self.reading(&job, &tenants).await?;
            let is_read = self.read_files(&mut job, &reading, &sources, &progress, pause_at).await?;
            item.upload.bytes_done = bytes_done.into_inner();
            if !is_read {
                self.store_job(item, &mut job).await?;
                return Ok(None);
            }
        }
        let workspace = Workspace::since(self, job.started_at);
        let receipt = self.commit_job(&workspace, &job, &item.upload.request, &tenants).await;
        workspace.discard().await;
        receipt.map(Some)
    }

    async fn store_job(&self, item: &mut UploadItem, job: &mut Job) -> Result<()> {
        for staged in job.read.iter_mut().map(|file| &mut file.staged).chain([&mut job.staged]) {
            self.store_entries(&job.tenants, staged).await?;
        }
        let key = format!("{}{}.json", folder(&item.upload.upload), self.host.unique_name());
        self.store(&key, encoding::to_bytes(job)).await?;
        item.job = Some(key);
        Ok(())
    }

    async fn upload_item(&self, upload: &str) -> Result<Stored<UploadItem>> {
        let unknown = || Kind::NotFound.because("there is no such upload; one is kept for a day");
        crate::Host::named_at(upload).filter(|_| upload.len() <= FILE_NAME_BYTES_MAX).ok_or_else(unknown)?;
        self.read(&key_of(upload)).await?.ok_or_else(unknown)
    }

    fn expiry(&self) -> Timestamp {
        self.now().checked_add(KEPT_FOR).unwrap_or(Timestamp::MAX)
    }
}

/// Cuts the lists that could outgrow an item. The counts stay whole.
fn abridged(mut receipt: ImportReceipt) -> ImportReceipt {
    const RECEIPT_BYTES_MAX: usize = 128 * 1024;
    while encoding::to_bytes(&receipt).len() > RECEIPT_BYTES_MAX
        && receipt.files.len() + receipt.tenants.len() > 0
    {
        receipt.files.truncate(receipt.files.len() / 2);
        receipt.tenants.truncate(receipt.tenants.len() / 2);
    }
    receipt
}
