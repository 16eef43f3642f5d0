//! A report's totals, period by period, from the publications alone.

use daybook_compute::figures::Table;
use daybook_model::{Period, check_plain_name};
use daybook_storage::{Page, Query};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Engine, Result, Stored, Tenant, runs::Publication};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PublishedPeriod {
    pub period: Period,
    /// The official one.
    pub revision: u32,
    /// Null if they have over 400 cells. The report itself has them all.
    pub totals: Option<Table>,
}

impl Engine {
    /// Newest first, from the period before the label `after`.
    pub async fn published_periods(
        &self,
        tenant: &Tenant,
        report: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<PublishedPeriod>> {
        check_plain_name("report", report)?;
        let prefix = format!("{report}/");
        let query = Query {
            partition: Publication::partition_of(&tenant.id),
            after: after.map(|label| format!("{prefix}{label}")),
            prefix: prefix.clone(),
            descending: true,
            limit: Some(limit),
        };
        let page = self.read_page(&query).await?;
        if page.items.is_empty() {
            // A misspelt name must not pass for a report without periods.
            self.definition(tenant, report, Some(1)).await?;
        }
        let published = |Stored { record, .. }: Stored<Publication>| {
            let official = record.official?;
            Some(PublishedPeriod {
                period: record.latest.period,
                revision: official.revision,
                totals: official.totals,
            })
        };
        let next = page.next.and_then(|key| key.strip_prefix(&prefix).map(str::to_owned));
        Ok(Page { items: page.items.into_iter().filter_map(published).collect(), next })
    }
}
