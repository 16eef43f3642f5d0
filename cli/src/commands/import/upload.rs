//! An import into a deployment: the files go up in parts, and its workers read them.

use std::{ops::Range, sync::Arc};

use axum::http::{self, Method};
use bytes::Bytes;
use daybook_engine::{ImportReceipt, ImportRequest, Upload, UploadFile, UploadState};
use daybook_readers::Source;
use daybook_web::api::imports::{PartLink, UploadRequest};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    client::{Client, Remote},
    failure::{Failure, Result},
    output, waiting,
};

const PARTS_AT_ONCE: usize = 4;

pub async fn import(
    client: &Client,
    remote: &Remote,
    import: ImportRequest,
    sources: &[Arc<dyn Source>],
) -> Result<ImportReceipt> {
    let files =
        sources.iter().map(|source| UploadFile { name: source.name().to_owned(), size: source.size() });
    let upload: Upload =
        client.post(&["uploads"], &UploadRequest { files: files.collect(), import }).json().await?;
    let (id, size) = (upload.upload.as_str(), sources.iter().map(|source| source.size()).sum());

    let bar = output::byte_progress("uploading", size);
    let parts = sources
        .iter()
        .flat_map(|source| cut(source.size(), upload.part_bytes).map(move |range| (source, range)));
    let sending = parts.enumerate().map(async |(number, (source, range))| {
        let source = source.clone();
        let reading = tokio::task::spawn_blocking(move || read_part(&*source, range));
        let (bytes, sha256) = reading.await.map_err(Failure::because)??;
        send_part(client, remote, &["uploads", id, "parts", &number.to_string()], bytes.clone()).await?;
        bar.inc(bytes.len() as u64);
        Ok::<_, Failure>(sha256)
    });
    let sha256: Vec<String> = stream::iter(sending).buffered(PARTS_AT_ONCE).try_collect().await?;
    drop(bar);

    client.post(&["uploads", id, "submit"], &json!({ "sha256": sha256 })).send().await?;
    let bar = output::byte_progress("importing", size);
    let has_ended = |upload: &Upload| {
        bar.set_position(upload.bytes_done);
        matches!(upload.state, UploadState::Done | UploadState::Failed)
    };
    let Upload { receipt, error, .. } = waiting::until(client, &["uploads", id], has_ended).await?;
    receipt.ok_or_else(|| {
        error.map_or_else(|| Failure::because("the import ended without a receipt"), Failure::from)
    })
}

fn cut(size: u64, part_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    (0..size).step_by(part_bytes.max(1) as usize).map(move |start| start..size.min(start + part_bytes))
}

fn read_part(source: &dyn Source, range: Range<u64>) -> Result<(Bytes, String)> {
    let bytes =
        source.read_at(range).map_err(|error| Failure::because(format!("{}: {error}", source.name())))?;
    let sha256 = hex::encode(Sha256::digest(&bytes));
    Ok((bytes, sha256))
}

async fn send_part(client: &Client, remote: &Remote, path: &[&str], bytes: Bytes) -> Result {
    let PartLink { url, headers } = client.get(path).json().await?;
    let Some(url) = url else {
        return client
            .request(Method::PUT, path)
            .body("application/octet-stream", bytes)
            .send()
            .await
            .map(drop);
    };
    let request =
        headers.iter().fold(http::Request::put(url), |request, (name, value)| request.header(name, value));
    remote.follow_link(request, bytes).await.map(drop)
}
