use std::fmt;

use bytemuck::{Pod, Zeroable};
use daybook_model::instant;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One accepted batch or import. Origins sort by when they were accepted, as their texts do.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
#[repr(C, packed(4))]
pub struct Origin {
    pub microsecond: i64,
    /// Tells apart those accepted in the same microsecond.
    pub nonce: u32,
}

/// A row's acceptance, which orders claims of equal version.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Stamp {
    pub origin: Origin,
    /// Which of an import's files, from 1. A batch from the journal has 0.
    pub file: u32,
}

impl Origin {
    pub const TEXT_BYTES: usize = 22;

    pub fn parse(text: &str) -> Option<Self> {
        let (microsecond, nonce) = text.split_at_checked(14).filter(|(_, nonce)| nonce.len() == 8)?;
        Some(Self {
            microsecond: i64::from_str_radix(microsecond, 16).ok()?,
            nonce: u32::from_str_radix(nonce, 16).ok()?,
        })
    }

    pub fn accepted_at(&self) -> Timestamp {
        instant(self.microsecond)
    }
}

impl Stamp {
    pub fn parse(text: &str) -> Option<Self> {
        let (origin, file) = text.split_once('.')?;
        Some(Self { origin: Origin::parse(origin)?, file: file.parse().ok()? })
    }

    pub fn is_import(&self) -> bool {
        self.file > 0
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { microsecond, nonce } = *self;
        write!(formatter, "{microsecond:014x}{nonce:08x}")
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.origin, self.file)
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not the id of a batch or an import"))
    }
}
