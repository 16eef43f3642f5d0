//! Request bodies: bounded as sent, and again once inflated.

use std::io::Read;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;

use crate::problem::{Problem, Result};

/// What still fits in Lambda's 6 MB once the gateway has encoded it.
pub const BODY_BYTES_MAX: usize = 4 << 20;
const INFLATED_BYTES_MAX: usize = 16 << 20;

pub(crate) async fn read(headers: &HeaderMap, body: Body, bytes_max: usize) -> Result<Bytes> {
    let too_large = || too_large(bytes_max, "");
    let declared = usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= bytes_max);
    let mut bytes = BytesMut::with_capacity(declared.ok_or_else(too_large)?);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.try_next().await.map_err(Problem::malformed)? {
        if bytes.len() + chunk.len() > bytes_max {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    if is_gzip(headers)? { inflate(&bytes) } else { Ok(bytes.freeze()) }
}

/// API Gateway passes bytes on unharmed only under a binary content type, hence the second way.
fn is_gzip(headers: &HeaderMap) -> Result<bool> {
    match headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
        Some(encoding) if encoding.eq_ignore_ascii_case(b"gzip") => Ok(true),
        None | Some(b"identity") => {
            Ok(headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/gzip"))
        }
        Some(_) => {
            Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding taken is gzip"))
        }
    }
}

fn inflate(gzip: &[u8]) -> Result<Bytes> {
    let mut bytes = Vec::new();
    flate2::bufread::MultiGzDecoder::new(gzip)
        .take(INFLATED_BYTES_MAX as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Problem::malformed(format!("the body is not valid gzip: {error}")))?;
    if bytes.len() > INFLATED_BYTES_MAX {
        return Err(too_large(INFLATED_BYTES_MAX, " once inflated"));
    }
    Ok(bytes.into())
}

fn too_large(bytes_max: usize, when: &str) -> Problem {
    let detail =
        format!("a body may have at most {} MiB{when}; send it in several requests", bytes_max >> 20);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}
