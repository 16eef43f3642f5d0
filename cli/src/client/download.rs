//! Files from the API, which sends either the bytes or a link to them.

use std::path::{Path, PathBuf};

use axum::http::{self, header};
use bytes::Bytes;
use daybook_web::CHECKSUM_HEADER;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::{Place, Request};
use crate::failure::{Failure, Result};

pub struct File {
    pub name: PathBuf,
    pub sha256: String,
    pub bytes: Bytes,
}

impl Request<'_> {
    /// The file, once it has matched its checksum.
    pub async fn file(self) -> Result<File> {
        let client = self.client;
        let (parts, mut bytes) = self.send().await?.into_parts();
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
        if let (Some(link), Place::Remote(remote)) = (header(header::LOCATION.as_str()), &client.place) {
            bytes = remote.follow_link(http::Request::get(link), Bytes::new()).await?;
        }
        let sha256 = hex::encode(Sha256::digest(&bytes));
        if header(CHECKSUM_HEADER) != Some(&sha256) {
            return Err(Failure::because("the download does not match its checksum; nothing was saved"));
        }
        let named = header(header::CONTENT_DISPOSITION.as_str())
            .and_then(|value| value.split_once("filename*=UTF-8''"));
        let name = percent_decode_str(named.map_or("", |(_, name)| name)).decode_utf8_lossy();
        Ok(File { name: plain_file_name(&name)?.into(), sha256, bytes })
    }
}

/// A server may name a file, but not say where it goes, nor make it a hidden one.
pub fn plain_file_name(name: &str) -> Result<&str> {
    if Path::new(name).file_name() != Some(name.as_ref()) || name.starts_with('.') {
        return Err(Failure::because(format!("the server named a file `{name}`, which is not a plain name")));
    }
    Ok(name)
}
