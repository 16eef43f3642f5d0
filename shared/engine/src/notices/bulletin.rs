//! What a notice says. It is fixed with its cause, so every attempt says the same.

use daybook_compute::{
    artifact::{Completeness, Document, ZonedWindow},
    figures::{Heading, Role, Table},
};
use daybook_model::{News, PeriodKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{RunId, Tenant, encoding, runs::Run};

/// Two summaries must fit in an item, and in a message of SNS.
const SUMMARY_BYTES_MAX: usize = 32 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bulletin {
    pub news: News,
    pub at: Timestamp,
    pub run: RunId,
    /// What people call the report.
    pub name: String,
    pub window: ZonedWindow,
    pub due_at: Timestamp,
    /// Why it is late, failed, or was run again.
    pub reason: Option<String>,
    pub figures: Option<Summary>,
    /// What a revision replaced or confirmed. After a burst, what stood before it.
    pub previous: Option<Summary>,
}

/// A revision without its rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub revision: u32,
    pub digest: String,
    pub events: u64,
    pub completeness: Completeness,
    pub columns: Vec<Heading>,
    /// Empty if they are too large to send.
    pub totals: Table,
}

impl Summary {
    pub(super) fn of(document: &Document) -> Self {
        let summary = Self {
            revision: document.revision,
            digest: document.digest.clone(),
            events: document.events,
            completeness: document.completeness,
            columns: document.columns.clone(),
            totals: document.totals.clone(),
        };
        if encoding::to_text(&summary).len() <= SUMMARY_BYTES_MAX {
            return summary;
        }
        Self { columns: Vec::new(), totals: Table::default(), ..summary }
    }
}

impl Bulletin {
    pub(super) fn of(run: &Run, news: News, name: &str, at: Timestamp) -> Self {
        Self {
            news,
            at,
            run: run.id.clone(),
            name: name.to_owned(),
            window: run.zoned_window(),
            due_at: run.due_at,
            reason: run.note.clone().or_else(|| run.origin.reason.clone()),
            figures: None,
            previous: None,
        }
    }

    pub(super) fn sample(tenant: &Tenant, at: Timestamp) -> Self {
        let calendar = &tenant.calendar;
        let period = calendar.previous(&calendar.period_of(PeriodKind::Day, at));
        let (window, timezone) = (calendar.window(&period), calendar.zone_at(at).name().to_owned());
        let columns = ["orders", "gross"].map(|metric| Heading::new(metric, Role::Metric)).to_vec();
        let mut totals = Table::new(columns.iter().map(|heading| heading.key.clone()).collect());
        totals.push([Some("3"), Some("123.45")]);
        let (digest, completeness) = ("0".repeat(64), Completeness::Unvouched);
        Self {
            news: News::Published,
            at,
            run: RunId { tenant: tenant.id.clone(), report: "sample".to_owned(), period, revision: 1 },
            name: "Sample report".to_owned(),
            window: ZonedWindow { start: window.start, end: window.end, timezone },
            due_at: at,
            reason: None,
            figures: Some(Summary { revision: 1, digest, events: 3, completeness, columns, totals }),
            previous: None,
        }
    }

    pub fn has_same_figures(&self) -> bool {
        matches!((&self.figures, &self.previous), (Some(now), Some(before)) if now.digest == before.digest)
    }
}
