//! An uploaded file as a reader's source.

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
use daybook_readers::{BytesSource, Source};

use super::{
    Upload, UploadFile, folder, part_key,
    parts::{Part, Parts},
};
use crate::{Engine, Kind, Processors, Result, objects::concurrently};

struct Uploaded {
    file: UploadFile,
    /// Those of every file of the upload.
    parts: Arc<Parts>,
    first_part: usize,
    part_bytes: u64,
}

pub(super) async fn open_all(
    engine: &Engine,
    upload: &Upload,
    digests: &[String],
) -> Result<Vec<Arc<dyn Source>>> {
    let arrived = engine.objects_under(&folder(&upload.upload)).await?;
    let (mut parts, mut files, mut numbered) = (Vec::new(), Vec::new(), (0..).zip(digests));
    for file in &upload.files {
        let first = parts.len();
        for (start, (number, digest)) in (0..file.size).step_by(upload.part_bytes as usize).zip(&mut numbered)
        {
            let (key, size) = (part_key(&upload.upload, number), upload.part_bytes.min(file.size - start));
            if !arrived.iter().any(|object| object.key == key && object.size == size) {
                return Err(Kind::Invalid.because(format!(
                    "part {number} of the upload is missing, or is not {size} bytes long"
                )));
            }
            parts.push(Part { key, sha256: digest.to_lowercase() });
        }
        files.push((file.clone(), first..parts.len()));
    }

    let mut sources = Vec::<Arc<dyn Source>>::new();
    // Work that runs on the calling task must not block it.
    if matches!(engine.host.processors, Processors::Inline) {
        for (file, own) in files {
            let bytes = concurrently(parts[own].iter().map(|part| part.fetch(engine)).collect()).await?;
            sources.push(Arc::new(BytesSource::new(file.name, bytes.concat())));
        }
    } else {
        let (parts, part_bytes) = (Arc::new(Parts::new(engine, parts)), upload.part_bytes);
        for (file, own) in files {
            sources.push(Arc::new(Uploaded {
                file,
                parts: parts.clone(),
                first_part: own.start,
                part_bytes,
            }));
        }
    }
    Ok(sources)
}

impl Source for Uploaded {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start == 0 {
            self.parts.start_afresh();
        }
        let (mut at, end) = (range.start, range.end.min(self.file.size));
        let mut bytes = Vec::with_capacity(end.saturating_sub(at) as usize);
        while at < end {
            let part = self.parts.get(self.first_part + (at / self.part_bytes) as usize)?;
            let rest = &part[(at % self.part_bytes) as usize..];
            let wanted = &rest[..rest.len().min((end - at) as usize)];
            bytes.extend_from_slice(wanted);
            at += wanted.len() as u64;
        }
        Ok(bytes.into())
    }
}
