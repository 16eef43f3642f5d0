//! A feed as an operator sees it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Feed, FeedSettings};

/// Of warnings, and of problems.
pub(super) const REMARKS_MAX: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Feed)]
pub struct FeedView {
    pub feed: String,
    /// Null if it has a tenant column.
    pub tenant: Option<String>,
    pub settings: FeedSettings,
    pub state: FeedState,
    /// Why the last attempt failed.
    pub failure: Option<String>,
    /// Periods that had ended by then are sealed, except for tenants with problems.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub complete_through: Option<Timestamp>,
    /// What keeps the database from being known to be complete any later.
    pub waiting_for: Option<String>,
    /// On a replica, the age of its latest news of the primary, at the last pull.
    pub lag_seconds: Option<u64>,
    /// The unfinished pull, or else the last.
    pub pull: Option<PullCounts>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FeedState {
    Idle,
    /// A pull has been asked for, or has begun.
    Pulling,
    /// It will be tried again.
    Failed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PullCounts {
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// New and changed rows. Those changed within the grace may be read by two pulls, and count once.
    pub read: u64,
    /// Rows that a comparison found missing or different in the ledger.
    pub repaired: u64,
    /// Events whose rows a comparison found gone.
    pub removed: u64,
    /// Rows that were left out because they have no time.
    pub timeless: u64,
    /// Rows that were left out because they name no tenant of the feed.
    pub unclaimed: u64,
    /// Where the rows and the definitions do not meet.
    pub warnings: BTreeSet<String>,
    /// Faulty rows, each of which holds back its tenant's seal. The first of each tenant, up to 20.
    pub problems: Vec<String>,
}

impl Feed {
    pub(super) fn view(&self) -> FeedView {
        let state = match self.failure {
            Some(_) => FeedState::Failed,
            None if self.is_requested || self.pull.is_some() => FeedState::Pulling,
            None => FeedState::Idle,
        };
        FeedView {
            feed: self.name.clone(),
            tenant: self.tenant.as_ref().map(|(_, name)| name.clone()),
            settings: self.settings.clone(),
            state,
            failure: self.failure.clone(),
            complete_through: self.complete_through,
            waiting_for: self.horizon.obstacle.clone(),
            lag_seconds: self.horizon.lag_seconds,
            pull: self.pull.as_ref().map(|pull| &pull.counts).or(self.last.as_ref()).cloned(),
        }
    }
}
