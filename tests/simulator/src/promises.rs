//! What is checked.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    /// With faults stopped, and whatever messages were lost.
    AllWorkFinishes,
    ObjectsAreImmutable,
    AnAcknowledgedEventCountsOnce,
    ARunsInputsAreFixed,
    /// Complete and exact, at its watermark.
    AVisibleReportIsRight,
    PublishedBytesNeverChange,
    RevisionsOnlyGoUp,
    AKeyMakesOneRevision,
    PeriodsAdjoin,
    NothingReferredToIsDeleted,
    TenantsStayApart,
    /// And no notice tells of what did not happen.
    EachPublicationHasItsNotices,
    NoChainReachesTheLoopLimit,
    AwsLimitsHold,
    NothingPanics,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

impl Promise {
    pub(crate) fn broken(self, detail: impl fmt::Display) -> Violation {
        Violation { promise: self, detail: detail.to_string() }
    }

    pub(crate) fn require(self, holds: bool, detail: fmt::Arguments) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(self.broken(detail)) }
    }
}

/// The checks read without faults, so only what is missing or damaged can fail them.
impl From<daybook_engine::Error> for Violation {
    fn from(error: daybook_engine::Error) -> Self {
        Promise::NothingReferredToIsDeleted.broken(error)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const DETAIL_CHARACTERS_MAX: usize = 1000;
        write!(formatter, "{:?}: {:.*}", self.promise, DETAIL_CHARACTERS_MAX, self.detail)
    }
}
