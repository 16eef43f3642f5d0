//! An uploaded file as a reader's source.

use std::{
    io,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use daybook_readers::{BytesSource, Source};

use super::{Upload, UploadFile, folder, part_key};
use crate::{Engine, Kind, Processors, Result, files::sha256};

#[derive(Clone)]
struct Part {
    key: String,
    size: u64,
    sha256: String,
}

/// Fetches a part at a time, and blocks while it does: readers are synchronous.
struct Parts {
    engine: Engine,
    runtime: tokio::runtime::Handle,
    file: UploadFile,
    part_bytes: u64,
    parts: Vec<Part>,
    latest: Mutex<Option<(usize, Bytes)>>,
}

pub(super) async fn open_all(
    engine: &Engine,
    upload: &Upload,
    digests: &[String],
) -> Result<Vec<Arc<dyn Source>>> {
    let arrived = engine.objects_under(&folder(&upload.upload)).await?;
    let mut numbered = (0..).zip(digests);
    let mut sources = Vec::<Arc<dyn Source>>::new();
    for file in &upload.files {
        let mut parts = Vec::new();
        for (start, (number, digest)) in (0..file.size).step_by(upload.part_bytes as usize).zip(&mut numbered)
        {
            let part = Part {
                key: part_key(&upload.upload, number),
                size: upload.part_bytes.min(file.size - start),
                sha256: digest.to_lowercase(),
            };
            if !arrived.iter().any(|object| object.key == part.key && object.size == part.size) {
                return Err(Kind::Invalid.because(format!(
                    "part {number} of the upload is missing, or is not {} bytes long",
                    part.size
                )));
            }
            parts.push(part);
        }
        // Work that runs on the calling task must not block it.
        if matches!(engine.host.processors, Processors::Inline) {
            let parts =
                crate::objects::concurrently(parts.iter().map(|part| part.fetch(engine)).collect()).await?;
            sources.push(Arc::new(BytesSource::new(file.name.clone(), parts.concat())));
            continue;
        }
        let (runtime, part_bytes) = (tokio::runtime::Handle::current(), upload.part_bytes);
        sources.push(Arc::new(Parts {
            engine: engine.clone(),
            runtime,
            file: file.clone(),
            part_bytes,
            parts,
            latest: Mutex::default(),
        }));
    }
    Ok(sources)
}

impl Part {
    async fn fetch(&self, engine: &Engine) -> Result<Bytes> {
        let bytes = engine.fetch(&self.key).await?;
        if sha256(&bytes) != self.sha256 {
            return Err(
                Kind::Invalid.because("a part of the upload does not match its SHA-256; send the file again")
            );
        }
        Ok(bytes)
    }
}

impl Parts {
    fn part(&self, number: usize) -> io::Result<Bytes> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = match latest.take() {
            Some((held, bytes)) if held == number => bytes,
            _ => self.runtime.block_on(self.parts[number].fetch(&self.engine)).map_err(io::Error::other)?,
        };
        *latest = Some((number, bytes.clone()));
        Ok(bytes)
    }
}

impl Source for Parts {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (mut at, end) = (range.start, range.end.min(self.file.size));
        let mut bytes = Vec::with_capacity(end.saturating_sub(at) as usize);
        while at < end {
            let part = self.part((at / self.part_bytes) as usize)?;
            let rest = &part[(at % self.part_bytes) as usize..];
            let wanted = &rest[..rest.len().min((end - at) as usize)];
            bytes.extend_from_slice(wanted);
            at += wanted.len() as u64;
        }
        if end == self.file.size {
            // Or an import of many files would keep a part of each.
            *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        Ok(bytes.into())
    }
}
