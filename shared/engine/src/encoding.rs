//! How items, manifests and messages are stored: JSON that names its format.

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{Kind, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

pub(crate) fn to_text<T: Serialize>(value: &T) -> String {
    serde_json::to_string(&Versioned { format: FORMAT, value }).expect("stored types have string keys")
}

pub(crate) fn to_bytes<T: Serialize>(value: &T) -> Bytes {
    to_text(value).into()
}

/// `name` says in an error what was being read.
pub(crate) fn from_bytes<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let damaged = |error| Kind::Damaged.because(format!("{name} is damaged: {error}"));
    let stored: Versioned<&RawValue> = serde_json::from_slice(bytes).map_err(damaged)?;
    if stored.format > FORMAT {
        return Err(Kind::Damaged
            .because(format!("{name} was written by a newer release of Daybook; upgrade to read it")));
    }
    serde_json::from_str(stored.value.get()).map_err(damaged)
}
