//! What a record refers to, and how to tell that it is whole.

use bytes::Bytes;
use daybook_compute::{
    kernel::{Rollup, Summary},
    posting::IndexRun,
    segment::{Columns, Segment, SegmentData},
};
use daybook_model::{TenantId, Window, event};
use daybook_storage::{Key, Storage};
use serde::de::DeserializeOwned;

use super::Remedy;
use crate::{Host, Kind, Result, encoding, files::File, objects::missing};

pub(crate) enum Reference {
    /// An item that lasts for as long as this one does.
    Item(Key),
    Object(Object),
}

#[derive(Debug, Clone)]
pub(crate) struct Object {
    pub key: String,
    pub(super) form: Form,
    /// What suffers if it is lost.
    pub(super) affects: String,
}

#[derive(Debug, Clone)]
pub(crate) enum Form {
    Json(fn(&str, &[u8]) -> Result<()>),
    File(File),
    Segment(Segment),
    Index(TenantId, IndexRun),
    Staged(Summary),
    Rollup,
}

impl Form {
    pub fn json<T: DeserializeOwned>() -> Self {
        Self::Json(|key, bytes| encoding::from_bytes::<T>(key, bytes).map(drop))
    }

    fn verify(&self, key: &str, bytes: &Bytes) -> Result<()> {
        let damaged = |cause: &str| Kind::Damaged.because(format!("object {key} is damaged: {cause}"));
        match self {
            Self::Json(decode) => decode(key, bytes),
            Self::File(file) => file.require(&crate::files::sha256(bytes)),
            Self::Index(_, run) => Ok(run.verify_file(bytes)?),
            Self::Staged(summary) => summary.verify(bytes).map_err(damaged),
            Self::Rollup => Rollup::decode(bytes).map(drop).ok_or_else(|| damaged("it fails its checksum")),
            Self::Segment(segment) => {
                let data =
                    SegmentData::from_file(segment, bytes, &Columns::Only([event::TIME.into()].into()))?;
                File::of(segment).require(&crate::files::sha256(bytes))?;
                let (mut rows, mut span) = (0, None::<Window>);
                for batch in data.batches()? {
                    let batch = batch?;
                    rows += batch.rows() as u64;
                    span = span.into_iter().chain(batch.span()).reduce(|all, more| all.union(&more));
                }
                let agrees = (rows, span) == (segment.rows, Some(segment.span));
                agrees.ok_or_else(|| damaged("its events are not those that the ledger lists"))
            }
        }
    }

    /// Where it is known to be large.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::File(File { size, .. })
            | Self::Segment(Segment { size, .. })
            | Self::Staged(Summary { size, .. }) => *size,
            Self::Index(_, run) => run.size(),
            Self::Json(_) | Self::Rollup => 0,
        }
    }
}

impl Object {
    pub fn new(key: &str, form: Form, affects: impl Into<String>) -> Self {
        Self { key: key.to_owned(), form, affects: affects.into() }
    }

    pub fn file(file: &File, affects: impl Into<String>) -> Self {
        Self::new(&file.key, Form::File(file.clone()), affects)
    }

    pub fn segment(segment: &Segment, affects: impl Into<String>) -> Self {
        Self::new(&segment.key, Form::Segment(segment.clone()), affects)
    }

    pub(super) fn remedy(&self) -> Remedy {
        match self.form {
            Form::Staged(_) | Form::Rollup => Remedy::Discard,
            Form::Index(..) => Remedy::Rebuild,
            Form::Json(_) | Form::File(_) | Form::Segment(_) => Remedy::CopyObject,
        }
    }

    /// Its bytes, verified. Only one that can be discarded may be absent.
    pub(super) async fn read_from(&self, storage: &Storage, host: &Host) -> Result<Option<Bytes>> {
        match storage.objects.get(&self.key).await? {
            None if self.remedy() == Remedy::Discard => Ok(None),
            None => Err(missing(&self.key)),
            Some(bytes) => {
                let Self { key, form, .. } = self.clone();
                host.compute(move || form.verify(&key, &bytes).map(|()| Some(bytes))).await
            }
        }
    }
}

impl From<Object> for Reference {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}
