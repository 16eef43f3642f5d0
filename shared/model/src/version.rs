use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// The format of an object, stored with the reference to it. This release writes format `KNOWN`,
/// and a reference to a later one cannot be read, so neither can the object be misread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Version<const KNOWN: u32>;

impl<const KNOWN: u32> Serialize for Version<KNOWN> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        KNOWN.serialize(serializer)
    }
}

impl<'de, const KNOWN: u32> Deserialize<'de> for Version<KNOWN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            format if format == KNOWN => Ok(Self),
            format => Err(D::Error::custom(format!(
                "it lists a file of format {format}, written by a newer release of Daybook"
            ))),
        }
    }
}
