//! Artifacts. The canonical one is made before publication, and the others when first asked for.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use daybook_compute::artifact::{self, Format};
use daybook_storage::{Key, LinkPurpose};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{Edition, Published};
use crate::{
    Engine, Result, RunId, Tenant,
    check::{Object, Reference},
    files::File,
    records::{Race, Record},
};

const LINK_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Debug, Clone)]
pub struct Download {
    pub file_name: String,
    pub media_type: &'static str,
    pub sha256: String,
    pub size: u64,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// Checked against the checksum.
    Bytes(Bytes),
    /// An address that works for a few minutes.
    Link(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Artifact {
    pub(crate) run: RunId,
    format: Format,
    pub(crate) file: File,
}

impl Record for Artifact {
    fn key(&self) -> Key {
        self.run.key_of_part("artifacts", self.format)
    }

    fn references(&self) -> Vec<Reference> {
        let affects = format!("downloading {} as {}", self.run.describe(), self.format);
        vec![Object::file(&self.file, affects).into()]
    }
}

impl Download {
    /// The `Content-Disposition` header, in ASCII whatever the name.
    pub fn disposition(file_name: &str) -> String {
        let plain =
            file_name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter), "_");
        format!(
            "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
            utf8_percent_encode(file_name, NON_ALPHANUMERIC)
        )
    }
}

impl Engine {
    pub async fn download(&self, tenant: &Tenant, edition: Edition<'_>, format: Format) -> Result<Download> {
        tenant.require_active()?;
        let published = self.published(tenant, edition).await?;
        let RunId { report, period, revision, .. } = &published.run.id;
        let file_name = artifact::file_name(&tenant.name, report, &period.to_string(), *revision, format);
        self.offer(&self.artifact(&published, format).await?, file_name, format).await
    }

    pub(super) async fn offer(&self, file: &File, file_name: String, format: Format) -> Result<Download> {
        let media_type = format.media_type();
        let purpose = LinkPurpose::Download {
            content_disposition: Download::disposition(&file_name),
            content_type: media_type.to_owned(),
        };
        let content = match self.storage.objects.link(&file.key, purpose, LINK_LIFETIME).await? {
            Some(link) => Content::Link(link.url),
            None => Content::Bytes(self.fetch_file(file).await?),
        };
        Ok(Download { file_name, media_type, sha256: file.sha256.clone(), size: file.size, content })
    }

    /// The first one that is recorded stays, so the bytes never change, even with a new release.
    async fn artifact(&self, published: &Published, format: Format) -> Result<File> {
        let canonical = published.outcome.unexpired_artifact()?;
        if format == Format::Json {
            return Ok(canonical.clone());
        }
        let run = &published.run.id;
        let mut attempts = self.host.attempts("saving an artifact");
        loop {
            if let Some(artifact) = self.read::<Artifact>(&run.key_of_part("artifacts", format)).await? {
                return Ok(artifact.record.file);
            }
            // The check covers clean-up's fence, which is read before the file is named.
            let tenant = self.owner_of(run).await?;
            let file = self.store_artifact(run, Arc::new(self.document_of(published).await?), format).await?;
            let mut transaction = self.transaction();
            transaction.put(&Artifact { run: run.clone(), format, file: file.clone() }, None);
            transaction.check(&tenant);
            match self.commit(transaction).await? {
                Race::Won => return Ok(file),
                Race::Lost => attempts.lost().await?,
            }
        }
    }
}
