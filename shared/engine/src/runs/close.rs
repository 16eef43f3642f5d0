//! Publishing periods now, without waiting for their start time.

use std::sync::Arc;

use daybook_model::{Calendar, Definition, Period, PeriodKind, Window};
use daybook_storage::Page;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    RunId, Trigger,
    record::Origin,
    start::{Order, Started},
};
use crate::{Actor, Engine, Error, Kind, Result, Stored, Tenant, tenants::Found};

/// Enough that their writes share commits.
pub(super) const TENANTS_AT_ONCE: usize = 128;
const PERIODS_MAX: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CloseRequest {
    /// Without it, every report and ranking.
    pub report: Option<String>,
    pub date: String,
    /// The last date, included.
    pub to: Option<String>,
}

/// What became of one period.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Closing {
    pub tenant: String,
    /// Null, like the period, for a tenant that is too damaged to tell what it should close.
    pub report: Option<String>,
    pub period: Option<Period>,
    pub run: Option<RunId>,
    /// Whether that run is now under way. One that had published and is up to date is not.
    pub started: bool,
    pub refusal: Option<String>,
}

/// The instants from the start of one date or label to the end of another.
pub(crate) fn window_of_dates(calendar: &Calendar, date: &str, to: Option<&str>) -> Result<Window> {
    let first = calendar.parse_window(date)?;
    let last = to.map_or(Ok(first), |to| calendar.parse_window(to))?;
    if last.end <= first.start && last != first {
        return Err(Kind::Invalid
            .because(format!("the last date, {}, is before the first, {date}", to.unwrap_or(date))));
    }
    Ok(Window { start: first.start, end: last.end })
}

pub(super) fn periods_within(
    calendar: &Calendar,
    kind: PeriodKind,
    window: Window,
    limit: usize,
) -> Result<Vec<Period>> {
    let periods: Vec<Period> = calendar.periods(kind, window).take(limit + 1).collect();
    if periods.len() > limit {
        return Err(Kind::Invalid
            .because(format!("those dates span over {limit} periods of one {kind}; choose fewer")));
    }
    Ok(periods)
}

/// Joins each tenant's results. Of several tenants, one that lacks the report is passed over.
pub(super) fn from_those_that_have_it<T>(results: Vec<Result<Vec<T>>>) -> Result<Vec<T>> {
    let is_lacking =
        |result: &Result<Vec<T>>| result.as_ref().is_err_and(|error| error.kind == Kind::NotFound);
    let all_lack_it = results.iter().all(is_lacking);
    let kept: Result<Vec<_>> =
        results.into_iter().filter(|result| all_lack_it || !is_lacking(result)).collect();
    Ok(kept?.into_iter().flatten().collect())
}

impl Engine {
    /// [Closes](Self::close) a page of tenants. Those that are disabled or lack the report are passed over.
    pub async fn close_all(
        &self,
        after: Option<&str>,
        limit: usize,
        request: &CloseRequest,
        by: &Actor,
    ) -> Result<Page<Closing>> {
        let Page { items: mut tenants, next } = self.page_of_tenants(after, limit).await?;
        let is_only_page = after.is_none() && next.is_none();
        if !is_only_page || tenants.len() > 1 {
            tenants.retain(|(_, tenant)| tenant.as_ref().map_or(true, |tenant| tenant.is_active()));
        }
        let close = |(name, tenant): Found| async move {
            (name, async { self.close(&tenant?, request, by).await }.await)
        };
        let closes: Vec<_> = tenants.into_iter().map(close).collect();
        let (mut items, mut results) = (Vec::new(), Vec::new());
        for (name, result) in stream::iter(closes).buffered(TENANTS_AT_ONCE).collect::<Vec<_>>().await {
            match result {
                Err(error) if error.kind == Kind::Damaged => items.push(Closing::of_damaged(name, error)),
                result => results.push(result),
            }
        }
        match from_those_that_have_it(results) {
            // Another page may have something to close.
            Err(error) if error.kind == Kind::NotFound && !is_only_page => {}
            closings => items.extend(closings?),
        }
        Ok(Page { items, next })
    }

    /// Plans and queues a run for each period that is unpublished or has new facts. It does not wait.
    pub async fn close(
        &self,
        tenant: &Stored<Tenant>,
        request: &CloseRequest,
        by: &Actor,
    ) -> Result<Vec<Closing>> {
        tenant.require_active()?;
        let calendar = &tenant.calendar;
        let dates = window_of_dates(calendar, &request.date, request.to.as_deref())?;
        let origin = Origin { requester: Some(by.clone()), ..Origin::automatic(Trigger::Close) };
        let mut orders = Vec::new();
        for definition in self.named_or_all(tenant, request.report.as_deref()).await? {
            // Closing a day is no request to close the month that is still going on around it.
            let is_meant = |period: &Period| {
                let window = calendar.window(period);
                request.report.is_some() || dates.covers(&window) || window.end <= self.now()
            };
            let periods = periods_within(calendar, definition.schedule().period, dates, PERIODS_MAX)?;
            orders.extend(
                periods
                    .into_iter()
                    .filter(is_meant)
                    .map(|period| Order::new(&definition, period, origin.clone())),
            );
        }
        let started = match self.open_books(tenant.clone()).await {
            Ok(books) => self.start_all(&books, &orders).await?,
            Err(error) => orders.iter().map(|_| Err(error.clone())).collect(),
        };
        orders.iter().zip(started).map(|(order, started)| Closing::of(tenant, order, started)).collect()
    }

    pub(super) async fn named_or_all(
        &self,
        tenant: &Tenant,
        report: Option<&str>,
    ) -> Result<Vec<Arc<Definition>>> {
        Ok(match report {
            Some(report) => vec![Arc::new(self.definition(tenant, report, None).await?)],
            None => self
                .definitions(tenant)
                .await?
                .into_iter()
                .map(|current| Arc::new(current.definition))
                .collect(),
        })
    }
}

impl Closing {
    /// One tenant's trouble is a refusal that stops no other, but failing storage stops them all.
    fn of(tenant: &Tenant, order: &Order, started: Result<Started>) -> Result<Self> {
        let (run, started, refusal) = match started {
            Ok(Started { run }) => {
                let is_underway = run.as_ref().is_some_and(|run| run.is_underway());
                (run.map(|run| run.id), is_underway, None)
            }
            Err(error @ Error { kind: Kind::Unavailable, .. }) => return Err(error),
            Err(error) => (None, false, Some(error.message)),
        };
        let (report, period) = (Some(order.current.name().to_owned()), Some(order.period));
        Ok(Self { tenant: tenant.name.clone(), report, period, run, started, refusal })
    }

    fn of_damaged(tenant: String, error: Error) -> Self {
        Self { tenant, report: None, period: None, run: None, started: false, refusal: Some(error.message) }
    }
}
