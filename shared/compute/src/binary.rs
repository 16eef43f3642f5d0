//! Values as compact bytes, after one that numbers their format.

use serde::{Serialize, de::DeserializeOwned};

pub fn encode(format: u8, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![format];
    postcard::to_extend(value, &mut bytes).expect("writing to memory cannot fail");
    bytes
}

/// Nothing, if the bytes are damaged or of another format.
pub fn decode<T: DeserializeOwned>(format: u8, bytes: &[u8]) -> Option<T> {
    postcard::from_bytes_exact(bytes.strip_prefix(&[format])?).ok()
}
