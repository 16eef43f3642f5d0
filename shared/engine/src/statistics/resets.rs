//! Resets of live counters. A reset is a fact about an instant, and deletes nothing.
//!
//! One by hand is an item. Those of a cron schedule follow from the schedule's stored history, so
//! they take effect on the instant, whether or not any worker is running.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use daybook_compute::posting::Origin;
use daybook_model::{Calendar, Invalid, Period, PeriodKind, TenantId, Window, instant, quoted};
use daybook_storage::{Key, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CalendarPeriod, Selection, config::Config, key_of};
use crate::{Actor, Engine, Kind, Result, Tenant, records::Record};

const CRON_BYTES_MAX: usize = 128;
const LISTED_MAX: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetRequest {
    #[schema(example = "orders_taken")]
    pub metric_code: String,
    #[serde(default)]
    pub period_type: CalendarPeriod,
    /// Any date in the period. By default today.
    pub target_date: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reset {
    pub metric_code: String,
    #[schema(value_type = String, format = DateTime)]
    pub reset_at: Timestamp,
    /// The period whose counters were zeroed by hand, and who asked.
    pub period_key: Option<Period>,
    pub requester: Option<Actor>,
    /// The schedule that zeroed them all.
    pub reset_cron: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ManualReset {
    tenant: TenantId,
    period: Period,
    origin: Origin,
    reset: Reset,
}

/// The last reset of a period.
#[derive(Clone, Copy)]
pub(super) struct Zeroing {
    pub at: Timestamp,
    /// After one by hand, what is accepted later counts, whatever its date. After a scheduled one,
    /// what happens later does.
    pub origin: Option<Origin>,
}

/// The cron pattern that a metric has had since an instant, if any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ResetSchedule {
    pub since: Timestamp,
    pub pattern: Option<String>,
}

impl Record for ManualReset {
    fn key(&self) -> Key {
        key_of(&self.tenant, format!("reset/{}/{}/{}", self.reset.metric_code, self.period, self.origin))
    }
}

pub(super) fn parse_cron(pattern: &str) -> Result<Cron, Invalid> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let refusal = |cause: &dyn std::fmt::Display| {
        Invalid(format!("reset_cron {}: {cause}; it has five fields, as in `0 4 * * *`", quoted(pattern)))
    };
    if pattern.len() > CRON_BYTES_MAX || !pattern.is_ascii() {
        return Err(refusal(&"this is no cron pattern"));
    }
    let cron = parser.parse(pattern).map_err(|error| refusal(&error))?;
    cron.find_next_occurrence(&jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0), true)
        .map_err(|_| refusal(&"it never comes"))?;
    Ok(cron)
}

/// When the schedules fired within the window, the latest first.
fn firings<'a>(
    schedules: &'a [ResetSchedule],
    calendar: &'a Calendar,
    window: Window,
) -> impl Iterator<Item = (Timestamp, &'a str)> {
    let ends = schedules.iter().skip(1).map(|later| later.since).chain([Timestamp::MAX]);
    let in_force: Vec<_> = schedules.iter().zip(ends).collect();
    in_force.into_iter().rev().flat_map(move |(schedule, end)| {
        let (start, end) = (schedule.since.max(window.start), end.min(window.end));
        let pattern = schedule.pattern.as_deref().filter(|_| start < end);
        let cron = pattern.and_then(|pattern| parse_cron(pattern).ok());
        let before = move |at: &Timestamp| {
            let last = instant(at.as_microsecond() - 1);
            let second = Timestamp::from_second(last.as_second()).ok()?;
            let local = second.to_zoned_datetime(calendar.zone_at(last).rules().clone());
            Some(cron.as_ref()?.find_previous_occurrence(&local, true).ok()?.timestamp())
                .filter(|fired| (start..*at).contains(fired))
        };
        std::iter::successors(before(&end), before).map(move |at| (at, pattern.unwrap_or_default()))
    })
}

impl Engine {
    /// Zeroes the live counters of one day or month.
    pub async fn reset(&self, tenant: &Tenant, request: &ResetRequest, by: &Actor) -> Result<Reset> {
        self.catalogue(tenant).await?.metric(&request.metric_code)?;
        let now = self.now();
        let period = request.period_type.on(request.target_date.as_deref(), &tenant.calendar, now)?;
        if tenant.calendar.window(&period).start > now {
            return Err(Kind::Conflict.because(format!("{period} has not begun, so it has nothing to reset")));
        }
        // Later than all that has been acknowledged, even by a process whose clock is ahead.
        let origin = self.new_origin(self.post(tenant).await?.latest_origin());
        let reset = Reset {
            metric_code: request.metric_code.clone(),
            reset_at: now,
            period_key: Some(period),
            requester: Some(by.clone()),
            reset_cron: None,
        };
        self.overwrite(&ManualReset { tenant: tenant.id.clone(), period, origin, reset: reset.clone() })
            .await?;
        Ok(reset)
    }

    /// The latest resets of the selected periods, by hand and by schedule.
    pub async fn resets(&self, tenant: &Tenant, selection: &Selection) -> Result<Vec<Reset>> {
        let (code, calendar, now) = (&selection.metric_code, &tenant.calendar, self.now());
        self.catalogue(tenant).await?.metric(code)?;
        let (window, config) = (selection.window(calendar, now)?, self.config(&tenant.id, code).await?.0);
        let scheduled = firings(&config.schedules, calendar, so_far(window, now)).take(LISTED_MAX).map(
            |(reset_at, pattern)| Reset {
                metric_code: code.clone(),
                reset_at,
                period_key: None,
                requester: None,
                reset_cron: Some(pattern.to_owned()),
            },
        );
        let mut resets: Vec<Reset> = scheduled.collect();
        let Key { partition, sort } = key_of(&tenant.id, format!("reset/{code}/"));
        let mut manual = self.read_all::<ManualReset>(&partition, &sort).await?;
        manual.retain(|manual| {
            manual.reset.metric_code == *code && calendar.window(&manual.period).overlaps(&window)
        });
        resets.extend(manual.into_iter().rev().map(|manual| manual.record.reset));
        resets.sort_by_key(|reset| std::cmp::Reverse(reset.reset_at));
        resets.truncate(LISTED_MAX);
        Ok(resets)
    }

    /// A lifetime has no period. An hour is reset with its day.
    pub(super) async fn last_zeroing(
        &self,
        tenant: &Tenant,
        config: &Config,
        period: Option<Period>,
    ) -> Result<Option<Zeroing>> {
        let calendar = &tenant.calendar;
        let window = period.map_or(Window::ALL_TIME, |period| calendar.window(&period));
        // One at the period's very start leaves its counters at their default.
        let fired = firings(&config.schedules, calendar, so_far(window, self.now()))
            .next()
            .filter(|(at, _)| *at > window.start);
        let scheduled = fired.map(|(at, _)| Zeroing { at, origin: None });
        let Some(period) = period else { return Ok(scheduled) };
        let period = calendar.period_of(period.kind().max(PeriodKind::Day), window.start);
        let Key { partition, sort } = key_of(&tenant.id, format!("reset/{}/{period}/", config.metric));
        let query = Query { partition, prefix: sort, descending: true, limit: Some(1), ..Query::default() };
        let manual = self.read_page::<ManualReset>(&query).await?.items.pop();
        let manual = manual.map(|manual| Zeroing { at: manual.reset.reset_at, origin: Some(manual.origin) });
        Ok(scheduled.into_iter().chain(manual).max_by_key(|zeroing| zeroing.at))
    }
}

/// The part of the window that has come, this instant included.
fn so_far(window: Window, now: Timestamp) -> Window {
    Window { end: window.end.min(instant(now.as_microsecond() + 1)), ..window }
}
