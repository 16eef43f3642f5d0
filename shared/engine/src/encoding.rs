//! How items, manifests and messages are stored: JSON that names its format and has a checksum.

#[cfg(test)]
mod tests;

use bytes::Bytes;
use daybook_storage::{FORMAT, Key};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Engine, Kind, Result};

/// A later format may have other fields, but always has its number.
#[derive(Deserialize)]
struct Envelope<'a> {
    format: u32,
    checksum: Option<&'a str>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

/// The value alone, for keys and digests, which must not change with the format.
pub(crate) fn plain<T: Serialize>(value: &T) -> String {
    serde_json::to_string(value).expect("stored types have string keys")
}

fn checksum(format: u32, value: &str) -> String {
    format!("{:016x}", xxh3_64_with_seed(value.as_bytes(), format.into()))
}

pub(crate) fn to_text<T: Serialize>(value: &T) -> String {
    let value = plain(value);
    format!(r#"{{"format":{FORMAT},"checksum":"{}","value":{value}}}"#, checksum(FORMAT, &value))
}

pub(crate) fn to_bytes<T: Serialize>(value: &T) -> Bytes {
    to_text(value).into()
}

/// `name` says in an error what was being read.
pub(crate) fn from_bytes<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let refusal = |problem: String| Kind::Damaged.because(format!("{name} {problem}"));
    let stored: Envelope =
        serde_json::from_slice(bytes).map_err(|error| refusal(format!("is damaged: {error}")))?;
    if stored.format > FORMAT {
        let format = stored.format;
        return Err(refusal(format!(
            "was written by a newer release of Daybook (format {format}); upgrade to read it"
        )));
    }
    let value = stored.value.map_or("null", RawValue::get);
    if stored.checksum != Some(&checksum(stored.format, value)) {
        return Err(refusal("is damaged: it fails its checksum".to_owned()));
    }
    serde_json::from_str(value).map_err(|error| refusal(format!("cannot be read: {error}")))
}

/// A release that changes a format writes this item first. A store without it is of format 1.
pub(crate) fn format_key() -> Key {
    Key::new("store", "format")
}

impl Engine {
    /// Refuses a store that a newer release has written to. A folder does so itself, as it opens.
    pub async fn require_known_format(&self) -> Result<()> {
        match self.storage.table.get(&format_key()).await? {
            Some(item) => from_bytes::<IgnoredAny>("this store", &item.body).map(drop),
            None => Ok(()),
        }
    }
}
