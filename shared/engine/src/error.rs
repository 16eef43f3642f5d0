use daybook_compute::{kernel, posting::IndexDamaged, segment::Damaged};

/// What the caller should do about an error. It decides retries, HTTP status and exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The request or its data is wrong, and would be wrong again.
    Invalid,
    NotFound,
    /// The request is sound, but the present state does not allow it.
    Conflict,
    Forbidden,
    /// Storage failed or was busy. The same request may succeed later.
    Unavailable,
    /// Stored data is missing, corrupt, or from a newer release.
    Damaged,
}

#[derive(Debug, Clone, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Kind {
    pub fn because(self, message: impl ToString) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

impl Error {
    /// Takes an error of one kind to mean that there is nothing.
    pub(crate) fn unless<T>(self, kind: Kind) -> Result<Option<T>> {
        if self.kind == kind { Ok(None) } else { Err(self) }
    }

    /// The message, cut to a length that an item can keep.
    pub(crate) fn brief(&self) -> String {
        const CHARACTERS_MAX: usize = 1000;
        self.message.chars().take(CHARACTERS_MAX).collect()
    }
}

impl From<daybook_storage::Error> for Error {
    fn from(error: daybook_storage::Error) -> Self {
        match error {
            daybook_storage::Error::Invalid(_) => Kind::Invalid.because(error),
            _ => Kind::Unavailable.because(error),
        }
    }
}

impl From<Damaged> for Error {
    fn from(error: Damaged) -> Self {
        Kind::Damaged.because(error)
    }
}

impl From<daybook_readers::Refusal> for Error {
    fn from(refusal: daybook_readers::Refusal) -> Self {
        if refusal.unreadable.is_some() { Kind::Unavailable } else { Kind::Invalid }.because(refusal)
    }
}

impl From<IndexDamaged> for Error {
    fn from(error: IndexDamaged) -> Self {
        Kind::Damaged.because(error)
    }
}

impl From<daybook_model::Invalid> for Error {
    fn from(error: daybook_model::Invalid) -> Self {
        Kind::Invalid.because(error)
    }
}

impl From<kernel::Error> for Error {
    fn from(error: kernel::Error) -> Self {
        match error {
            kernel::Error::Damaged(_) | kernel::Error::Staged { .. } => Kind::Damaged.because(error),
            kernel::Error::NotNumber { .. } | kernel::Error::Overflow { .. } => Kind::Invalid.because(error),
        }
    }
}
