//! Listing a tenant's runs.

use daybook_model::{Period, check_plain_name};
use daybook_storage::{Page, Query};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Run, RunView, close::periods_within};
use crate::{
    Current, Engine, Result, Stored, Tenant,
    objects::{REQUESTS_AT_ONCE, concurrently},
};

const PAGE_RUNS_MAX: usize = 500;
const PERIODS_OF_A_DATE_MAX: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RunFilter {
    pub report: Option<String>,
    /// Only the periods that overlap this date or label.
    pub date: Option<String>,
    pub newest_first: bool,
}

pub(super) fn is_scheduled(tenant: &Tenant, current: &Current, period: Period) -> bool {
    let first = tenant.calendar.first_period(current.definition.schedule(), current.got_at);
    period.kind() == first.kind() && first <= period
}

fn partition_of(tenant: &Tenant) -> String {
    format!("t/{}/runs", tenant.id)
}

impl Engine {
    /// By report, period and revision. A scheduled period that has no run yet shows as waiting.
    pub async fn runs(
        &self,
        tenant: &Tenant,
        filter: &RunFilter,
        after: Option<&str>,
    ) -> Result<Page<RunView>> {
        let mut definitions = self.definitions(tenant).await?;
        if let Some(report) = &filter.report {
            check_plain_name("report", report)?;
            definitions.retain(|current| current.definition.name() == report);
            if definitions.is_empty() {
                // One that was removed is still listed, under its first definition.
                let definition = self.definition(tenant, report, Some(1)).await?;
                definitions.push(Current { definition, got_at: jiff::Timestamp::MAX });
            }
        }
        let Some(date) = &filter.date else {
            return self.page_of_runs(tenant, &definitions, filter, after).await;
        };
        let window = tenant.calendar.parse_window(date)?;
        let mut lists = Vec::new();
        for current in &definitions {
            let periods = periods_within(
                &tenant.calendar,
                current.definition.schedule().period,
                window,
                PERIODS_OF_A_DATE_MAX,
            )?;
            lists.extend(periods.into_iter().map(|period| self.runs_of_period(tenant, current, period)));
        }
        let mut items = stream::iter(lists).buffered(REQUESTS_AT_ONCE).try_concat().await?;
        if filter.newest_first {
            items.reverse();
        }
        Ok(Page { items, next: None })
    }

    async fn runs_of_period(
        &self,
        tenant: &Tenant,
        current: &Current,
        period: Period,
    ) -> Result<Vec<RunView>> {
        let runs =
            self.read_all(&partition_of(tenant), &format!("{}/{period}/", current.definition.name())).await?;
        if runs.is_empty() && tenant.is_active() && is_scheduled(tenant, current, period) {
            return Ok(vec![RunView::upcoming(tenant, &current.definition, period, self.now())]);
        }
        self.views(tenant, &runs).await
    }

    async fn page_of_runs(
        &self,
        tenant: &Tenant,
        definitions: &[Current],
        filter: &RunFilter,
        after: Option<&str>,
    ) -> Result<Page<RunView>> {
        let query = Query {
            partition: partition_of(tenant),
            prefix: filter.report.as_ref().map_or_default(|report| format!("{report}/")),
            after: after.map(str::to_owned),
            descending: filter.newest_first,
            limit: Some(PAGE_RUNS_MAX),
        };
        let page = self.read_page(&query).await?;
        let mut items = self.views(tenant, &page.items).await?;
        let holds_the_newest = if filter.newest_first { after.is_none() } else { page.next.is_none() };
        if holds_the_newest {
            let place = if filter.newest_first { 0 } else { items.len() };
            items.splice(place..place, self.just_ended(tenant, definitions).await?);
        }
        Ok(Page { items, next: page.next })
    }

    /// Each report's last finished period, while that has no run yet.
    async fn just_ended(&self, tenant: &Tenant, definitions: &[Current]) -> Result<Vec<RunView>> {
        let mut waiting = Vec::new();
        for current in definitions {
            let present = tenant.calendar.period_of(current.definition.schedule().period, self.now());
            let runs = self.runs_of_period(tenant, current, tenant.calendar.previous(&present)).await?;
            waiting.extend(runs.into_iter().filter(|run| run.created_at.is_none()));
        }
        Ok(waiting)
    }

    async fn views(&self, tenant: &Tenant, runs: &[Stored<Run>]) -> Result<Vec<RunView>> {
        let views: Vec<_> = runs.iter().map(|run| self.view(&tenant.name, run)).collect();
        concurrently(views).await
    }
}
