use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::{
    error::ProvideErrorMetadata,
    presigning::PresigningConfig,
    types::{Delete, ObjectIdentifier},
};
use bytes::Bytes;
use daybook_storage::{Clock, Creation, Error, Link, LinkPurpose, ObjectInfo, Objects, Page, Result, limits};

use crate::{
    failure::{Backoff, failure},
    in_parallel,
};

const DELETE_KEYS_MAX: usize = 1000;
/// S3 can answer with an empty page while it passes over deleted keys.
const EMPTY_PAGES_MAX: usize = 1000;

pub(crate) struct Bucket {
    pub client: aws_sdk_s3::Client,
    pub name: String,
    pub clock: Arc<dyn Clock>,
}

fn malformed(error: impl std::error::Error) -> Error {
    Error::Invalid(error.to_string())
}

impl Bucket {
    async fn read(&self, key: &str, range: Option<String>) -> Result<Option<Bytes>> {
        let doing = format!("reading {key}");
        let mut backoff = Backoff::new(&*self.clock, &doing);
        loop {
            let get = self.client.get_object().bucket(&self.name).key(key).set_range(range.clone());
            match get.send().await {
                // The SDK retries nothing once the headers have arrived.
                Ok(object) => match object.body.collect().await {
                    Ok(body) => return Ok(Some(body.into_bytes())),
                    Err(_) => backoff.after("the body was cut short or damaged").await?,
                },
                // A 403 may hide a missing key too, but is never taken for one.
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                Err(error) if error.code() == Some("InvalidRange") => return Ok(Some(Bytes::new())),
                Err(error) => return Err(failure(&doing, &error)),
            }
        }
    }

    async fn delete_batch(&self, keys: &[String]) -> Result<()> {
        let doing = "deleting objects";
        let mut backoff = Backoff::new(&*self.clock, doing);
        let mut keys = keys.to_vec();
        loop {
            let objects =
                keys.iter().map(|key| ObjectIdentifier::builder().key(key).build().map_err(malformed));
            let batch = Delete::builder().set_objects(Some(objects.collect::<Result<_>>()?)).quiet(true);
            let delete =
                self.client.delete_objects().bucket(&self.name).delete(batch.build().map_err(malformed)?);
            let reply = delete.send().await.map_err(|error| failure(doing, &error))?;
            let mut errors = reply.errors().iter();
            if let Some(error) =
                errors.find(|error| !matches!(error.code(), Some("InternalError" | "SlowDown")))
            {
                let (key, code) = (error.key().unwrap_or_default(), error.code().unwrap_or_default());
                return Err(Error::Failed(format!("deleting {key}: {code}")));
            }
            keys = reply.errors().iter().filter_map(|error| error.key.clone()).collect();
            if keys.is_empty() {
                return Ok(());
            }
            backoff.after("some were left").await?;
        }
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Creation> {
        let doing = format!("creating {key}");
        let mut backoff = Backoff::new(&*self.clock, &doing);
        loop {
            let put = self.client.put_object().bucket(&self.name).key(key).if_none_match("*");
            let Err(error) = put.body(bytes.clone().into()).send().await else { return Ok(Creation::Stored) };
            match error.code() {
                // The SDK's retry of a put whose reply was lost is refused by that same put.
                Some("PreconditionFailed") => match self.get(key).await? {
                    Some(held) => return Ok(if held == bytes { Creation::Stored } else { Creation::Taken }),
                    None => backoff.after("it was deleted meanwhile").await?,
                },
                // This does not prove that the other put will succeed.
                Some("ConditionalRequestConflict") => backoff.after("another put was under way").await?,
                _ => return Err(failure(&doing, &error)),
            }
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.read(key, None).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let Range { start, end } = range.start.min(limits::OBJECT_BYTES)..range.end.min(limits::OBJECT_BYTES);
        if start >= end {
            // HTTP has no empty range, and S3 answers a malformed one with the whole object.
            return Ok(self.read(key, Some("bytes=0-0".into())).await?.map(|_| Bytes::new()));
        }
        self.read(key, Some(format!("bytes={start}-{}", end - 1))).await
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ObjectInfo>> {
        let doing = format!("listing {prefix}");
        let list = self
            .client
            .list_objects_v2()
            .bucket(&self.name)
            .prefix(prefix)
            .set_start_after(after.map(Into::into));
        let mut token = None;
        for _ in 0..EMPTY_PAGES_MAX {
            let page = list
                .clone()
                .set_continuation_token(token)
                .send()
                .await
                .map_err(|error| failure(&doing, &error))?;
            token = page.next_continuation_token;
            let objects = page.contents.into_iter().flatten();
            let items: Vec<_> = objects
                .filter_map(|object| Some(ObjectInfo { key: object.key?, size: object.size?.unsigned_abs() }))
                .collect();
            // The cursor is a key, so only a page that has one can be resumed by the caller.
            if token.is_none() || !items.is_empty() {
                return Ok(Page { next: token.and(items.last()).map(|last| last.key.clone()), items });
            }
        }
        Err(Error::Busy(format!("{doing}: {EMPTY_PAGES_MAX} pages were empty")))
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        in_parallel(keys.chunks(DELETE_KEYS_MAX).map(|keys| self.delete_batch(keys)).collect()).await
    }

    async fn link(&self, key: &str, purpose: LinkPurpose, lifetime: Duration) -> Result<Option<Link>> {
        let doing = format!("signing a link to {key}");
        let signing = PresigningConfig::expires_in(lifetime).map_err(malformed)?;
        let request = match purpose {
            LinkPurpose::Download { content_disposition, content_type } => {
                let get = self.client.get_object().bucket(&self.name).key(key);
                let get =
                    get.response_content_disposition(content_disposition).response_content_type(content_type);
                get.presigned(signing).await.map_err(|error| failure(&doing, &error))?
            }
            LinkPurpose::Upload => {
                let put = self.client.put_object().bucket(&self.name).key(key).if_none_match("*");
                put.presigned(signing).await.map_err(|error| failure(&doing, &error))?
            }
        };
        let headers = request.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(Some(Link { url: request.uri().to_owned(), headers }))
    }
}
