//! Tenants: the item that every commit of theirs checks, and the directory of their names.

use daybook_model::{Calendar, Convention, TenantId, Window, check_name, check_plain_name, nearest, quoted};
use daybook_storage::{Key, Page, Query};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Error, Horizons, Kind, Result, Stored,
    check::Reference,
    cleaning,
    groups::Member,
    objects::concurrently,
    records::{Race, Record, RecordType, Transaction},
    runs::Planned,
};

pub(crate) const RECORDS: &[RecordType] =
    &[RecordType::of::<Tenant>("t/*/tenant", ""), RecordType::of::<Listing>(DIRECTORY, "")];

pub(crate) const DIRECTORY: &str = "tenants";
const PAGE_TENANTS_MAX: usize = 1000;
const REASON_CHARACTERS_MAX: usize = 1000;
/// A boundary this near may pass while a change of calendar is being written.
const CALENDAR_NOTICE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub id: TenantId,
    pub name: String,
    pub calendar: Calendar,
    /// Once set it never changes, since the tenant's definition versions count the group's.
    pub group: Option<String>,
    pub status: TenantStatus,
    pub created_at: Timestamp,
    /// When it joined its group, or else when it was created.
    pub joined_at: Timestamp,
    /// An object named before this may no longer be newly referred to: clean-up may delete it.
    pub fence: Timestamp,
    /// Events from before these are purged, and refused if they come.
    #[serde(default, skip_serializing_if = "Horizons::is_empty")]
    pub horizons: Horizons,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum TenantStatus {
    Active,
    Disabled { reason: String, at: Timestamp },
}

#[derive(Debug, Clone)]
pub struct NewTenant {
    pub name: String,
    pub convention: Convention,
    pub group: Option<String>,
}

impl Tenant {
    pub(crate) fn key_of(id: &TenantId) -> Key {
        Key::new(format!("t/{id}/tenant"), "tenant")
    }

    pub fn is_active(&self) -> bool {
        self.status == TenantStatus::Active
    }

    pub fn require_active(&self) -> Result<()> {
        match &self.status {
            TenantStatus::Active => Ok(()),
            TenantStatus::Disabled { reason, .. } => {
                Err(Kind::Conflict.because(format!("tenant `{}` is disabled: {reason}", self.name)))
            }
        }
    }
}

impl Record for Tenant {
    fn key(&self) -> Key {
        Self::key_of(&self.id)
    }

    fn references(&self) -> Vec<Reference> {
        vec![Reference::Item(cleaning::key_of(&self.id))]
    }
}

/// Leads from a name to the tenant that has it now.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) name: String,
    pub(crate) id: TenantId,
}

impl Record for Listing {
    fn key(&self) -> Key {
        Key::new(DIRECTORY, &self.name)
    }

    fn references(&self) -> Vec<Reference> {
        vec![Reference::Item(Tenant::key_of(&self.id))]
    }
}

fn listings(after: Option<&str>, limit: usize) -> Query {
    let (after, limit) = (after.map(str::to_owned), Some(limit.clamp(1, PAGE_TENANTS_MAX)));
    Query { partition: DIRECTORY.to_owned(), after, limit, ..Query::default() }
}

/// A tenant's name, and the tenant unless its items are damaged.
pub(crate) type Found = (String, Result<Stored<Tenant>>);

impl Engine {
    pub async fn tenant(&self, name: &str) -> Result<Stored<Tenant>> {
        match self.find_tenant(name).await? {
            Some(tenant) => Ok(tenant),
            None => Err(no_such_tenant(name)),
        }
    }

    pub async fn find_tenant(&self, name: &str) -> Result<Option<Stored<Tenant>>> {
        if check_name("tenant", name).is_err() {
            return Ok(None);
        }
        match self.read::<Listing>(&Key::new(DIRECTORY, name)).await? {
            Some(listing) => self.tenant_by_id(&listing.id).await,
            None => Ok(None),
        }
    }

    pub async fn tenant_by_id(&self, id: &TenantId) -> Result<Option<Stored<Tenant>>> {
        self.read(&Tenant::key_of(id)).await
    }

    pub(crate) async fn existing_tenant(&self, id: &TenantId) -> Result<Stored<Tenant>> {
        self.tenant_by_id(id).await?.ok_or_else(|| Kind::NotFound.because("the tenant has been deleted"))
    }

    /// One page of tenants, by name.
    pub async fn tenants(&self, after: Option<&str>, limit: usize) -> Result<Page<Stored<Tenant>>> {
        let page = self.page_of_tenants(after, limit).await?;
        Ok(Page {
            items: page.items.into_iter().map(|(_, tenant)| tenant).collect::<Result<_>>()?,
            next: page.next,
        })
    }

    /// The same, with an error for each whose items are damaged.
    pub(crate) async fn page_of_tenants(&self, after: Option<&str>, limit: usize) -> Result<Page<Found>> {
        let page = self.storage.table.query(&listings(after, limit)).await?;
        let (mut listings, mut items) = (Vec::new(), Vec::new());
        for item in page.items {
            match Stored::decode(&item) {
                Ok(listing) => listings.push(listing.record),
                Err(error) => items.push((item.key.sort, Err(error))),
            }
        }
        items.extend(self.find_all(listings).await?);
        Ok(Page { items, next: page.next })
    }

    /// Every tenant, or every member of a group, by name.
    pub async fn all_tenants(&self, group: Option<&str>) -> Result<Vec<Stored<Tenant>>> {
        let listings = match group {
            Some(group) => self.members(group).await?.iter().map(|member| member.listing()).collect(),
            None => self.read_all(DIRECTORY, "").await?.into_iter().map(|listing| listing.record).collect(),
        };
        self.find_all(listings).await?.into_iter().map(|(_, tenant)| tenant).collect()
    }

    /// The tenant that a misspelt name may have meant. It is for operators, as it reveals a name.
    pub async fn nearest_tenant(&self, name: &str) -> Result<Option<String>> {
        let listings = self.read_page::<Listing>(&listings(None, PAGE_TENANTS_MAX)).await?.items;
        Ok(nearest(name, listings.iter().map(|listing| &listing.name)))
    }

    /// Those that still exist.
    pub(crate) async fn find_all(&self, listings: Vec<Listing>) -> Result<Vec<Found>> {
        let find = |Listing { name, id }| async move {
            match self.tenant_by_id(&id).await {
                Err(error) if error.kind != Kind::Damaged => Err(error),
                found => Ok(found.transpose().map(|tenant| (name, tenant))),
            }
        };
        Ok(concurrently(listings.into_iter().map(find).collect()).await?.into_iter().flatten().collect())
    }

    /// Creating the same tenant again changes nothing.
    pub async fn create_tenant(&self, new: NewTenant) -> Result<Stored<Tenant>> {
        check_name("tenant", &new.name)?;
        new.group.iter().try_for_each(|group| check_plain_name("group", group))?;
        let mut attempts = self.host.attempts("creating a tenant");
        loop {
            if let Some(tenant) = self.find_tenant(&new.name).await? {
                if *tenant.calendar.current() == new.convention && tenant.group == new.group {
                    return Ok(tenant);
                }
                return Err(Kind::Conflict.because(format!(
                    "tenant `{}` already exists with other settings; change them with `daybook apply`",
                    new.name
                )));
            }
            let tenant = self.draft_tenant(new.clone());
            let mut transaction = self.transaction();
            self.put_tenant(&tenant, None, &mut transaction);
            if let Some(group) = &tenant.group {
                transaction.put(&Member::new(group, &tenant, false), None);
            }
            let stored = transaction.stored(tenant);
            match self.commit(transaction).await? {
                Race::Won => return Ok(stored),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    pub(crate) fn draft_tenant(&self, NewTenant { name, convention, group }: NewTenant) -> Tenant {
        let now = self.now();
        Tenant {
            id: TenantId::from_random(self.host.random.next_u64()),
            name,
            calendar: Calendar::new(convention),
            group,
            status: TenantStatus::Active,
            created_at: now,
            joined_at: now,
            fence: Timestamp::UNIX_EPOCH,
            horizons: Horizons::default(),
        }
    }

    /// Writes a new or changed tenant, and has the scheduler look at it again.
    pub(crate) fn put_tenant(
        &self,
        tenant: &Tenant,
        was: Option<&Stored<Tenant>>,
        transaction: &mut Transaction,
    ) {
        transaction.put(tenant, was);
        if was.is_none() {
            transaction.put(&Listing { name: tenant.name.clone(), id: tenant.id.clone() }, None);
            self.schedule_cleaning(&tenant.id, transaction);
        }
        self.reschedule(tenant, transaction);
    }

    /// Its runs stop at their next step. What it has published stays readable.
    pub async fn disable_tenant(&self, name: &str, reason: &str) -> Result<Stored<Tenant>> {
        self.update_tenant(name, Update::Disable(checked_reason(reason)?)).await
    }

    pub async fn enable_tenant(&self, name: &str) -> Result<Stored<Tenant>> {
        self.update_tenant(name, Update::Enable).await
    }

    pub async fn change_calendar(&self, name: &str, convention: Convention) -> Result<Stored<Tenant>> {
        self.update_tenant(name, Update::Calendar(&convention)).await
    }

    async fn update_tenant(&self, name: &str, update: Update<'_>) -> Result<Stored<Tenant>> {
        let mut attempts = self.host.attempts("changing a tenant");
        loop {
            let was = self.tenant(name).await?;
            let (mut tenant, mut transaction) = (was.record.clone(), self.transaction());
            match (update, &was.status) {
                (Update::Enable, _) => tenant.status = TenantStatus::Active,
                (Update::Disable(reason), TenantStatus::Disabled { reason: given, .. })
                    if reason == given => {}
                (Update::Disable(reason), _) => {
                    tenant.status = TenantStatus::Disabled { reason: reason.to_owned(), at: self.now() };
                }
                (Update::Calendar(convention), _) => {
                    let planned = self.planned(&was.id).await?;
                    planned.check(&mut transaction);
                    tenant.calendar = self.calendar_with(&was, convention, &planned).await?
                }
            }
            if tenant == was.record {
                return Ok(was);
            }
            self.put_tenant(&tenant, Some(&was), &mut transaction);
            let stored = transaction.stored(tenant);
            match self.commit(transaction).await? {
                Race::Won => return Ok(stored),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    /// The tenant's calendar, going over to `convention` after every window that is past or planned.
    pub(crate) async fn calendar_with(
        &self,
        tenant: &Tenant,
        convention: &Convention,
        planned: &Planned,
    ) -> Result<Calendar> {
        if tenant.calendar.current() == convention {
            return Ok(tenant.calendar.clone());
        }
        let planned = planned.until();
        // A zone that is put right before the first import must apply to the history in that import.
        if planned.is_none() && !self.has_had_events(tenant).await? {
            return Ok(Calendar::new(convention.clone()));
        }
        let soon = self.now().checked_add(CALENDAR_NOTICE).unwrap_or(Timestamp::MAX);
        Ok(tenant.calendar.changed(convention.clone(), planned.map_or(soon, |planned| planned.max(soon)))?)
    }

    async fn has_had_events(&self, tenant: &Tenant) -> Result<bool> {
        Ok(self.ledger(&tenant.id).await?.version() > 0
            || !self.live_ledger(tenant).await?.segments(Window::ALL_TIME).await?.is_empty())
    }
}

#[derive(Clone, Copy)]
enum Update<'a> {
    Enable,
    Disable(&'a str),
    Calendar(&'a Convention),
}

pub(crate) fn checked_reason(reason: &str) -> Result<&str> {
    let fits = |reason: &&str| (1..=REASON_CHARACTERS_MAX).contains(&reason.chars().count());
    let unfit =
        || Kind::Invalid.because(format!("give a reason of up to {REASON_CHARACTERS_MAX} characters"));
    Some(reason.trim()).filter(fits).ok_or_else(unfit)
}

fn no_such_tenant(name: &str) -> Error {
    Kind::NotFound
        .because(format!("there is no tenant {}; `daybook tenant list` shows them all", quoted(name)))
}
