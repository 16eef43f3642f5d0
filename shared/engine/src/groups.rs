//! Groups: tenants that share definitions, and how a change to those reaches every member.

use daybook_model::{TenantId, check_plain_name};
use daybook_storage::{Key, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Kind, Message, Result, Stored, Tenant,
    records::{Race, Record, RecordType},
    tenants::Listing,
};

pub(crate) const RECORDS: &[RecordType] = &[
    RecordType::of::<Member>("g/*/members", ""),
    RecordType::of::<Roster>("g/*/state", "roster"),
    RecordType::of::<Spread>("g/*/state", "spread"),
];

/// Each takes one action of a transaction.
const MEMBERS_PER_STEP: usize = 90;
/// How long `apply` spreads a change itself, before it leaves the rest to the tick.
const FIRST_SPREAD: SignedDuration = SignedDuration::from_secs(10);

/// A tenant's place in its group's list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    group: String,
    pub(crate) name: String,
    pub(crate) id: TenantId,
    /// Whether it has definitions of its own, which a change to the group's must agree with.
    pub(crate) has_own: bool,
}

impl Member {
    pub(crate) fn listing(&self) -> Listing {
        Listing { name: self.name.clone(), id: self.id.clone() }
    }

    pub(crate) fn new(group: &str, tenant: &Tenant, has_own: bool) -> Self {
        Self { group: group.to_owned(), name: tenant.name.clone(), id: tenant.id.clone(), has_own }
    }

    fn partition(group: &str) -> String {
        format!("g/{group}/members")
    }
}

impl Record for Member {
    fn key(&self) -> Key {
        Key::new(Self::partition(&self.group), &self.name)
    }
}

/// Written again whenever a member changes its own definitions. A change to the group's depends on
/// it, so that the two cannot both take a name at the same moment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Roster {
    group: String,
}

impl Roster {
    pub(crate) fn of(group: &str) -> Self {
        Self { group: group.to_owned() }
    }
}

impl Record for Roster {
    fn key(&self) -> Key {
        Key::new(format!("g/{}/state", self.group), "roster")
    }
}

/// Exists until the scheduler has been told of a group's change for every member.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spread {
    group: String,
    at: Timestamp,
    after: Option<String>,
}

impl Spread {
    pub(crate) fn from_the_start(group: &str, at: Timestamp) -> Self {
        Self { group: group.to_owned(), at, after: None }
    }

    fn key_of(group: &str) -> Key {
        Key::new(format!("g/{group}/state"), "spread")
    }
}

impl Record for Spread {
    fn key(&self) -> Key {
        Self::key_of(&self.group)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.at, Message::Spread { group: self.group.clone() }))
    }
}

impl Engine {
    pub(crate) async fn members(&self, group: &str) -> Result<Vec<Stored<Member>>> {
        check_plain_name("group", group)?;
        self.read_all(&Member::partition(group), "").await
    }

    /// A failure is only logged: the change is stored, and the tick resumes what is left.
    pub(crate) async fn start_spreading(&self, group: &str) {
        let deadline = self.now().checked_add(FIRST_SPREAD).unwrap_or(Timestamp::MAX);
        if let Err(error) = self.spread(group, deadline).await {
            tracing::warn!(%error, group, "could not tell every member of a change yet");
        }
    }

    /// Takes at least one step, and goes on until the deadline.
    pub(crate) async fn spread(&self, group: &str, deadline: Timestamp) -> Result<()> {
        let mut attempts = self.host.attempts("spreading a group's change");
        while let Some(spread) = self.read::<Spread>(&Spread::key_of(group)).await? {
            if self.spread_step(&spread).await? == Race::Lost {
                attempts.lost().await?;
            }
            if self.now() >= deadline {
                break;
            }
        }
        Ok(())
    }

    async fn spread_step(&self, spread: &Stored<Spread>) -> Result<Race> {
        let Spread { group, after, .. } = &spread.record;
        let (partition, limit) = (Member::partition(group), Some(MEMBERS_PER_STEP));
        let page = self
            .read_page::<Member>(&Query { partition, after: after.clone(), limit, ..Query::default() })
            .await?;
        for member in page.items.iter().filter(|member| member.has_own) {
            match self.follow_group(group, &member.name).await {
                // Trying again would not help, and must not hold up the other members.
                Err(error) if matches!(error.kind, Kind::Invalid | Kind::Conflict | Kind::Damaged) => {
                    tracing::warn!(%error, group, member.name, "a member keeps its earlier definitions");
                }
                outcome => outcome?,
            }
        }
        let mut transaction = self.transaction();
        match page.next {
            None => transaction.delete(spread),
            after => transaction.put(&Spread { group: group.clone(), at: self.now(), after }, Some(spread)),
        }
        for (member, tenant) in
            self.find_all(page.items.iter().map(|member| member.listing()).collect()).await?
        {
            match tenant {
                Ok(tenant) => self.reschedule(&tenant, &mut transaction),
                Err(error) => tracing::warn!(%error, group, member, "a member's schedule is left as it is"),
            }
        }
        self.commit(transaction).await
    }
}
