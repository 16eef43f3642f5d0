//! What a file means for one tenant or group, worked out before anything is written.

use daybook_model::{Catalogue, DefinitionFile, EntryKind, TenantEntry, TenantId, quoted};
use daybook_storage::Condition;

use super::{
    DefinitionAction::{Add, Change, Keep},
    DefinitionChange, Edit, changes, effective,
    version::{CatalogueVersion, Owner},
};
use crate::{
    Engine, Kind, NewTenant, Result, Stored, Tenant,
    groups::{Member, Roster},
    records::{Race, Transaction},
    runs::Planned,
};

/// A file, as it bears on one tenant.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) file: &'a DefinitionFile,
    pub(super) entry: &'a TenantEntry,
    pub(super) prune: bool,
}

/// The change to one owner's catalogue.
pub(super) struct CataloguePlan {
    pub(super) was: CatalogueVersion,
    pub(super) next: Option<CatalogueVersion>,
    pub(super) changes: Vec<DefinitionChange>,
}

impl CataloguePlan {
    pub(super) fn outcome(&self) -> &CatalogueVersion {
        self.next.as_ref().unwrap_or(&self.was)
    }
}

pub(super) struct TenantPlan {
    was: Option<Stored<Tenant>>,
    tenant: Tenant,
    /// What a change of calendar has left alone.
    planned: Option<Planned>,
    next: Option<CatalogueVersion>,
    /// The group's catalogue, when the tenant has definitions of its own that must agree with it.
    shared: Option<CatalogueVersion>,
    pub(super) changes: Vec<DefinitionChange>,
}

impl TenantPlan {
    pub(super) fn writes(&self) -> bool {
        self.next.is_some() || self.changes_tenant()
    }

    fn changes_tenant(&self) -> bool {
        self.was.as_deref() != Some(&self.tenant)
    }
}

impl Engine {
    /// Merges the file's entries into `was`, beside the group's in `shared`.
    pub(super) fn plan_declared(
        &self,
        was: CatalogueVersion,
        shared: &CatalogueVersion,
        file: &DefinitionFile,
        prune: bool,
    ) -> Result<CataloguePlan> {
        let kept = was.catalogue.without(&file.catalogue).only(|key| !was.catalogue.is_made_by_api(key));
        if prune {
            let pruned = was.catalogue.without(&kept).updated_with(&file.catalogue);
            return self.plan_catalogue(was, pruned, shared, file);
        }
        let merged = was.catalogue.updated_with(&file.catalogue);
        let mut plan = self.plan_catalogue(was, merged, shared, file)?;
        plan.changes.extend(kept.entries().iter().map(|entry| DefinitionChange::of(Keep, entry)));
        Ok(plan)
    }

    /// An entry that the group has taken over is left out.
    fn plan_catalogue(
        &self,
        was: CatalogueVersion,
        catalogue: Catalogue,
        shared: &CatalogueVersion,
        file: &DefinitionFile,
    ) -> Result<CataloguePlan> {
        let catalogue = catalogue.without(&shared.catalogue);
        effective(&catalogue, &shared.catalogue).check().map_err(|fault| file.explain(&fault))?;
        let next = was.followed_by(catalogue, shared, self.now())?;
        let changes = next.as_ref().map(|next| changes::between(&was, next)).transpose()?.unwrap_or_default();
        Ok(CataloguePlan { was, next, changes })
    }

    /// `proposed` stands in for the group's catalogue, which is not stored yet.
    pub(super) async fn plan_tenant(
        &self,
        request: Request<'_>,
        proposed: Option<&CatalogueVersion>,
    ) -> Result<TenantPlan> {
        let Request { file, entry, prune } = request;
        let was = self.find_tenant(&entry.name).await?;
        let moves = |was: &&Stored<Tenant>| {
            entry.convention.as_ref().is_some_and(|new| new != was.calendar.current())
        };
        let planned = match was.as_ref().filter(moves) {
            Some(was) => Some(self.planned(&was.id).await?),
            None => None,
        };
        let (tenant, mut changes) = match &was {
            Some(was) => self.changed_tenant(was, request, planned.as_ref()).await?,
            None => self.new_tenant(request)?,
        };
        let owner = Owner::Tenant(tenant.id.clone());
        let own =
            if was.is_some() { self.latest_catalogue(owner).await? } else { CatalogueVersion::empty(owner) };
        if file.group.is_some() && own.catalogue.is_empty() {
            return Ok(TenantPlan { was, tenant, planned, next: None, shared: None, changes });
        }
        let shared = match proposed {
            Some(proposed) => proposed.clone(),
            None => self.group_catalogue(&tenant).await?,
        };
        let plan = if file.group.is_none() {
            let remedy = "rename it, or change the group's in a file that starts with its `group`";
            refuse_clashes(&file.catalogue, &shared, &tenant, remedy)?;
            self.plan_declared(own, &shared, file, prune)?
        } else {
            if !prune {
                let remedy =
                    "to replace the tenant's own, list the tenant in this file and apply with --prune";
                refuse_clashes(&own.catalogue, &shared, &tenant, remedy)?;
            }
            let rest = own.catalogue.clone();
            let in_the_way = |error| {
                format!("tenant `{}` has definitions of its own that would break: {error}", tenant.name)
            };
            self.plan_catalogue(own, rest, &shared, file)
                .map_err(|error| error.kind.because(in_the_way(error)))?
        };
        changes.extend(plan.changes);
        Ok(TenantPlan {
            was,
            shared: tenant.group.is_some().then_some(shared),
            tenant,
            planned,
            next: plan.next,
            changes,
        })
    }

    fn new_tenant(&self, Request { file, entry, .. }: Request) -> Result<(Tenant, Vec<DefinitionChange>)> {
        let Some(convention) = entry.convention.clone() else {
            return Err(Kind::Invalid
                .because(format!("tenant {} is new, so it needs a `timezone`", quoted(&entry.name))));
        };
        let details =
            [format!("created in {convention}")].into_iter().chain(file.group.as_deref().map(joins));
        let change = DefinitionChange::new(Add, EntryKind::Tenant, "", details.collect());
        let new = NewTenant { name: entry.name.clone(), convention, group: file.group.clone() };
        Ok((self.draft_tenant(new), vec![change]))
    }

    async fn changed_tenant(
        &self,
        was: &Tenant,
        request: Request<'_>,
        planned: Option<&Planned>,
    ) -> Result<(Tenant, Vec<DefinitionChange>)> {
        let (mut tenant, mut details) = (was.clone(), Vec::new());
        match (&was.group, &request.file.group) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                let problem =
                    format!("tenant `{}` is in group `{ours}`, and cannot move to `{theirs}`", was.name);
                return Err(Kind::Conflict.because(problem));
            }
            (None, Some(group)) => {
                (tenant.group, tenant.joined_at) = (Some(group.clone()), self.now());
                details.push(joins(group));
            }
            _ => {}
        }
        if let Some((convention, planned)) = request.entry.convention.as_ref().zip(planned) {
            tenant.calendar = self.calendar_with(was, convention, planned).await?;
            let when = tenant.calendar.last_changed_on().map_or_default(|day| format!(", as of {day}"));
            details.push(format!("{} → {convention}{when}", was.calendar.current()));
        }
        let changes = details
            .into_iter()
            .map(|detail| DefinitionChange::new(Change, EntryKind::Tenant, "", vec![detail]));
        Ok((tenant, changes.collect()))
    }

    /// Plans again and writes, until it wins. It returns the changes, if they were this call's.
    pub(super) async fn apply_to_tenant(
        &self,
        request: Request<'_>,
    ) -> Result<Option<Vec<DefinitionChange>>> {
        let mut attempts = self.host.attempts("applying definitions");
        loop {
            let plan = self.plan_tenant(request, None).await?;
            if !plan.writes() {
                return Ok(None);
            }
            match self.commit_tenant(&plan, self.transaction()).await? {
                Race::Won => return Ok(Some(plan.changes)),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    async fn commit_tenant(&self, plan: &TenantPlan, mut transaction: Transaction) -> Result<Race> {
        let TenantPlan { was, tenant, planned, next, shared, .. } = plan;
        planned.iter().for_each(|planned| planned.check(&mut transaction));
        next.iter().for_each(|next| transaction.put(next, None));
        match was {
            Some(was) if !plan.changes_tenant() => {
                transaction.check(was);
                self.reschedule(tenant, &mut transaction);
            }
            _ => self.put_tenant(tenant, was.as_ref(), &mut transaction),
        }
        if let Some(group) = &tenant.group {
            let has_own = shared.is_some() && !next.as_ref().is_some_and(|next| next.catalogue.is_empty());
            let joins = was.as_ref().is_none_or(|was| was.group.is_none());
            if joins || next.is_some() {
                transaction.put_if(&Member::new(group, tenant, has_own), Condition::Always);
            }
            if let Some(shared) = shared {
                transaction.check_absent(shared.next_key());
                transaction.put_if(&Roster::of(group), Condition::Always);
            }
        }
        self.commit(transaction).await
    }

    /// Puts `edit`'s entries in the tenant's own catalogue, and takes out those that it withdraws.
    /// It sees the whole catalogue, may add to the transaction, and may touch only what the API made.
    pub(crate) async fn edit_catalogue(
        &self,
        tenant: &TenantId,
        edit: impl Fn(&Catalogue, &mut Transaction) -> Result<Edit>,
    ) -> Result<Race> {
        let was = self.existing_tenant(tenant).await?;
        let both = self.catalogues(&was).await?;
        let (whole, mut transaction) = (both.effective(), self.transaction());
        let catalogue = edit(&whole, &mut transaction)?.applied_to(&both.own.catalogue, &whole)?;
        let next = self.plan_catalogue(both.own, catalogue, &both.shared, &DefinitionFile::default())?.next;
        let shared = was.group.is_some().then_some(both.shared);
        let plan = TenantPlan {
            tenant: was.record.clone(),
            was: Some(was),
            planned: None,
            next,
            shared,
            changes: Vec::new(),
        };
        self.commit_tenant(&plan, transaction).await
    }

    /// Brings a member's own definitions in line with its group's, after those have changed.
    pub(crate) async fn follow_group(&self, group: &str, member: &str) -> Result<()> {
        let file = DefinitionFile { group: Some(group.to_owned()), ..DefinitionFile::default() };
        let entry = TenantEntry { name: member.to_owned(), convention: None };
        self.apply_to_tenant(Request { file: &file, entry: &entry, prune: true }).await.map(drop)
    }
}

fn joins(group: &str) -> String {
    format!("joins group {group}")
}

fn refuse_clashes(own: &Catalogue, shared: &CatalogueVersion, tenant: &Tenant, remedy: &str) -> Result<()> {
    let clashes = own.without(&own.without(&shared.catalogue));
    let Some(clash) = clashes.entries().into_iter().next() else {
        return Ok(());
    };
    Err(Kind::Conflict.because(format!(
        "tenant `{}` and its group `{}` cannot both define {} `{}`; {remedy}",
        tenant.name,
        tenant.group.as_deref().unwrap_or_default(),
        clash.kind,
        clash.name
    )))
}
