//! What a tenant's runs have covered so far, which bounds where late facts can matter.

use std::collections::BTreeSet;

use daybook_model::{Definition, Period, PeriodKind, TenantId, Window};
use daybook_storage::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Run, plan::windows_of, start::Order};
use crate::{
    Engine, Result, Stored, Tenant,
    records::{Record, Transaction},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Coverage {
    tenant: TenantId,
    /// Holds every window that any run reads.
    pub(super) span: Window,
    pub(super) readers: BTreeSet<Reader>,
}

/// Some run of this report reads the period that lies `lag` periods before its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Reader {
    pub(super) report: String,
    pub(super) kind: PeriodKind,
    pub(super) lag: u32,
}

impl Coverage {
    fn of(tenant: &Tenant, definition: &Definition, period: &Period, window: Window) -> Self {
        let windows = windows_of(&tenant.calendar, definition, period, window);
        let reader =
            |lag: &u32| Reader { report: definition.name().to_owned(), kind: period.kind(), lag: *lag };
        Self {
            tenant: tenant.id.clone(),
            span: windows.values().fold(window, |span, window| span.union(window)),
            readers: windows.keys().map(reader).collect(),
        }
    }

    fn with(mut self, other: Self) -> Self {
        self.span = self.span.union(&other.span);
        self.readers.extend(other.readers);
        self
    }

    /// What to write in place of the stored coverage, unless that holds this already.
    fn beyond(self, was: Option<&Stored<Self>>) -> Option<Self> {
        match was {
            Some(was) => Some(self.with(was.record.clone())).filter(|grown| *grown != was.record),
            None => Some(self),
        }
    }
}

impl Record for Coverage {
    fn key(&self) -> Key {
        key_of(&self.tenant)
    }
}

/// How far a tenant's runs had fixed its windows when it was read.
pub(crate) struct Planned {
    tenant: TenantId,
    coverage: Option<Stored<Coverage>>,
}

impl Planned {
    pub(crate) fn until(&self) -> Option<Timestamp> {
        self.coverage.as_ref().map(|coverage| coverage.span.end)
    }

    /// Requires that no run has fixed a later window since.
    pub(crate) fn check(&self, transaction: &mut Transaction) {
        transaction.check_at(key_of(&self.tenant), self.coverage.as_ref());
    }
}

fn key_of(tenant: &TenantId) -> Key {
    Key::new(format!("t/{tenant}/schedule"), "coverage")
}

impl Engine {
    pub(super) async fn coverage(&self, tenant: &TenantId) -> Result<Option<Stored<Coverage>>> {
        self.read(&key_of(tenant)).await
    }

    pub(crate) async fn planned(&self, tenant: &TenantId) -> Result<Planned> {
        Ok(Planned { tenant: tenant.clone(), coverage: self.coverage(tenant).await? })
    }

    pub(super) async fn cover(
        &self,
        tenant: &Tenant,
        run: &Run,
        definition: &Definition,
        transaction: &mut Transaction,
    ) -> Result<()> {
        let was = self.coverage(&tenant.id).await?;
        if let Some(grown) = Coverage::of(tenant, definition, &run.id.period, run.window).beyond(was.as_ref())
        {
            transaction.put(&grown, was.as_ref());
        }
        Ok(())
    }

    /// Covers many orders in one write, so that their runs need not contend for it.
    pub(super) async fn cover_all(&self, tenant: &Tenant, orders: &[Order]) -> Result<()> {
        let windows = orders.iter().map(|order| (order, tenant.calendar.window(&order.period)));
        let finished = windows.filter(|(_, window)| window.end <= self.now());
        let each =
            finished.map(|(order, window)| Coverage::of(tenant, &order.current, &order.period, window));
        let Some(all) = each.reduce(Coverage::with) else { return Ok(()) };
        let was = self.coverage(&tenant.id).await?;
        match all.beyond(was.as_ref()) {
            Some(grown) => self.save(grown, was.as_ref()).await.map(drop),
            None => Ok(()),
        }
    }
}
