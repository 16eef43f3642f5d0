//! How far tonight's reports have got. Each tenant's agenda says in the index what it has started and
//! what comes next, so the count reads no tenant and costs no write of its own.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{Calendar, Period, Schedule, TenantId};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{RunId, Watch};

/// A report counts from the end of its period, but no earlier than this before its start.
const LEAD: SignedDuration = SignedDuration::from_hours(12);
/// And until the next one counts, or for the length of the longest day.
const LINGER: SignedDuration = SignedDuration::from_hours(25);

/// Each scheduled report's latest period, unless that was done over a day ago.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tonight {
    pub reports: u64,
    /// Published, or cancelled by a person.
    pub done: u64,
    /// Those that the scheduler has yet to start.
    pub not_started: u64,
    pub tenants: u64,
    /// The tenants with all of their reports done.
    pub tenants_done: u64,
}

/// Where one report stands on its tenant's agenda.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    report: String,
    /// The last period that has its run, and until when it counts.
    started: Option<(Period, Timestamp)>,
    /// From when the next one counts.
    next_from: Timestamp,
}

impl Slot {
    pub(super) fn new(
        report: &str,
        schedule: &Schedule,
        calendar: &Calendar,
        started: Option<Period>,
        next: Period,
    ) -> Self {
        let start_of = |period: &Period| calendar.times(period, schedule).start_at;
        let until = |period| start_of(&period).checked_add(LINGER).unwrap_or(Timestamp::MAX);
        Self {
            report: report.to_owned(),
            started: started.map(|period| (period, until(period))),
            next_from: calendar.window(&next).end.max(start_of(&next) - LEAD),
        }
    }
}

impl Tonight {
    /// `live` are the runs that are unfinished or failed.
    pub(super) fn of(
        agendas: &BTreeMap<TenantId, Vec<Slot>>,
        live: &[(Watch, RunId)],
        now: Timestamp,
    ) -> Self {
        // A period that is only being revised is done.
        let owed = live.iter().filter(|(watch, run)| watch.promised_by.is_some() || run.revision == 1);
        let owed: BTreeSet<_> = owed.map(|(_, run)| (&run.tenant, &run.report, run.period)).collect();
        let mut tonight = Self::default();
        for (tenant, slots) in agendas {
            let (mut reports, mut done) = (0, 0);
            for slot in slots {
                match slot.started {
                    _ if slot.next_from <= now => tonight.not_started += 1,
                    Some((period, _)) if owed.contains(&(tenant, &slot.report, period)) => {}
                    Some((_, until)) if now < until => done += 1,
                    _ => continue,
                }
                reports += 1;
            }
            tonight.reports += reports;
            tonight.done += done;
            tonight.tenants += u64::from(reports > 0);
            tonight.tenants_done += u64::from(reports > 0 && done == reports);
        }
        tonight
    }
}
