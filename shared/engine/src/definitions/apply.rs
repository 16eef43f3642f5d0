//! Applying a file: it is checked whole, then committed for its group and tenant by tenant.

use std::collections::BTreeSet;

use daybook_model::{DefinitionFile, TenantEntry, TenantId};
use daybook_storage::Condition;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Applied, DefinitionChange,
    changes::ChangeList,
    plan::Request,
    version::{CatalogueVersion, Owner},
};
use crate::{
    Engine, Error, Kind, Result,
    groups::{Roster, Spread},
    objects::REQUESTS_AT_ONCE,
    records::{Race, Record},
};

const TENANTS_MAX: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApplyOptions {
    pub dry_run: bool,
    /// Removes the metrics, reports, rankings, mappings and subscriptions that the file lacks.
    /// Never a tenant, nor what was made through the API.
    pub prune: bool,
    pub scope: Scope,
}

/// What the caller may change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// This tenant's calendar and its own definitions. A file without tenants applies to it.
    Tenant(TenantId),
}

/// A tenant that the file bears on, as the check found it.
struct Checked {
    entry: TenantEntry,
    prune: bool,
    writes: bool,
    changes: Vec<DefinitionChange>,
}

impl Engine {
    /// If storage fails part of the way through, applying the file again does the rest.
    pub async fn apply(&self, file: &DefinitionFile, options: &ApplyOptions) -> Result<Applied> {
        let listed = self.listed_tenants(file, &options.scope).await?;
        let mut list = ChangeList::default();
        let tenants = match &file.group {
            Some(group) => self.apply_to_group(group, file, options, &mut list).await?,
            None => {
                self.check_tenants(
                    file,
                    listed.into_iter().map(|entry| (entry, options.prune)).collect(),
                    None,
                )
                .await?
            }
        };
        let commits: Vec<_> =
            tenants.into_iter().map(|tenant| self.commit_checked(file, tenant, options.dry_run)).collect();
        let mut commits = stream::iter(commits).buffered(REQUESTS_AT_ONCE);
        while let Some(tenant) = commits.try_next().await? {
            list.add_for_tenant(&tenant.entry.name, tenant.changes);
        }
        if let Some(group) = file.group.as_ref().filter(|_| !options.dry_run) {
            self.start_spreading(group).await;
        }
        Ok(list.finish(options.dry_run))
    }

    async fn listed_tenants(&self, file: &DefinitionFile, scope: &Scope) -> Result<Vec<TenantEntry>> {
        if file.tenants.len() > TENANTS_MAX {
            return Err(Kind::Invalid.because(format!("a file may list {TENANTS_MAX} tenants; split it")));
        }
        let Scope::Tenant(id) = scope else {
            if file.tenants.is_empty() && file.group.is_none() {
                return Err(Kind::Invalid.because(
                    "the file applies to nobody: add [tenants.NAME] with a `timezone`, or a `group` at its top",
                ));
            }
            return Ok(file.tenants.clone());
        };
        let tenant =
            self.tenant_by_id(id).await?.ok_or_else(|| Kind::NotFound.because("the tenant was deleted"))?;
        if file.group.is_some() || file.tenants.iter().any(|entry| entry.name != tenant.name) {
            let problem =
                format!("this key may change only tenant `{}`, and no other tenant or group", tenant.name);
            return Err(Kind::Forbidden.because(problem));
        }
        let convention = file.tenants.first().and_then(|entry| entry.convention.clone());
        Ok(vec![TenantEntry { name: tenant.record.name, convention }])
    }

    /// Changes the group's catalogue if every tenant concerned agrees with it, and returns those.
    async fn apply_to_group(
        &self,
        group: &str,
        file: &DefinitionFile,
        options: &ApplyOptions,
        list: &mut ChangeList,
    ) -> Result<Vec<Checked>> {
        let mut attempts = self.host.attempts("applying a group's definitions");
        loop {
            let roster = self.read::<Roster>(&Roster::of(group).key()).await?;
            let concerned = self.concerned_members(group, file, options.prune).await?;
            let owner = Owner::Group(group.to_owned());
            let was = self.latest_catalogue(owner.clone()).await?;
            let plan = self.plan_declared(was, &CatalogueVersion::empty(owner), file, options.prune)?;
            let tenants = self.check_tenants(file, concerned, Some(plan.outcome())).await?;
            if let Some(next) = plan.next.as_ref().filter(|_| !options.dry_run) {
                let mut transaction = self.transaction();
                transaction.put(next, None);
                transaction.put(&Roster::of(group), roster.as_ref());
                transaction.put_if(&Spread::from_the_start(group, self.now()), Condition::Always);
                if self.commit(transaction).await? == Race::Lost {
                    attempts.lost().await?;
                    continue;
                }
            }
            list.add_for_group(group, plan.changes);
            return Ok(tenants);
        }
    }

    /// The listed tenants and the members with definitions of their own, and whether each is pruned.
    async fn concerned_members(
        &self,
        group: &str,
        file: &DefinitionFile,
        prune: bool,
    ) -> Result<Vec<(TenantEntry, bool)>> {
        let listed: BTreeSet<&str> = file.tenants.iter().map(|entry| entry.name.as_str()).collect();
        let members = self.members(group).await?.into_iter().map(|member| member.record);
        let unlisted = members
            .filter(|member| member.has_own && !listed.contains(member.name.as_str()))
            .map(|member| (TenantEntry { name: member.name, convention: None }, false));
        Ok(file.tenants.iter().map(|entry| (entry.clone(), prune)).chain(unlisted).collect())
    }

    /// Plans are not kept, as ten thousand catalogues need not be in memory together.
    async fn check_tenants(
        &self,
        file: &DefinitionFile,
        tenants: Vec<(TenantEntry, bool)>,
        proposed: Option<&CatalogueVersion>,
    ) -> Result<Vec<Checked>> {
        let check = |(entry, prune)| async move {
            let plan = self.plan_tenant(Request { file, entry: &entry, prune }, proposed).await?;
            Ok::<_, Error>(Checked { entry, prune, writes: plan.writes(), changes: plan.changes })
        };
        let checks: Vec<_> = tenants.into_iter().map(check).collect();
        stream::iter(checks).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn commit_checked(
        &self,
        file: &DefinitionFile,
        mut tenant: Checked,
        dry_run: bool,
    ) -> Result<Checked> {
        let request = Request { file, entry: &tenant.entry, prune: tenant.prune };
        if tenant.writes
            && !dry_run
            && let Some(changes) = self.apply_to_tenant(request).await?
        {
            tenant.changes = changes;
        }
        Ok(tenant)
    }
}
