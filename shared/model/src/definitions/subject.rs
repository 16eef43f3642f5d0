use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Aggregate, Filter, Metric, Schedule};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub display_name: Option<String>,
    pub schedule: Schedule,
    /// Dimensions. `currency` is never one of them, as currencies are always kept apart.
    pub by: Vec<String>,
    pub metrics: Vec<String>,
    /// Applies to every metric.
    pub filter: Filter,
    /// Also shows each figure's change from this many periods earlier.
    pub compare: Option<u32>,
}

/// The column in which a report with `compare` shows a metric's change.
pub fn change_column(metric: &str) -> String {
    format!("{metric}_change")
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranking {
    pub name: String,
    pub display_name: Option<String>,
    pub schedule: Schedule,
    pub metric: String,
    pub target: String,
    pub top: u32,
    pub filter: Filter,
}

/// What a run computes. Reports and rankings share one set of names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Report(Report),
    Ranking(Ranking),
}

impl Subject {
    pub fn name(&self) -> &str {
        let (Self::Report(Report { name, .. }) | Self::Ranking(Ranking { name, .. })) = self;
        name
    }

    /// What people see.
    pub fn label(&self) -> &str {
        let (Self::Report(Report { display_name, .. }) | Self::Ranking(Ranking { display_name, .. })) = self;
        display_name.as_deref().unwrap_or(self.name())
    }

    pub fn schedule(&self) -> &Schedule {
        let (Self::Report(Report { schedule, .. }) | Self::Ranking(Ranking { schedule, .. })) = self;
        schedule
    }

    pub fn filter(&self) -> &Filter {
        let (Self::Report(Report { filter, .. }) | Self::Ranking(Ranking { filter, .. })) = self;
        filter
    }

    pub fn shown_metrics(&self) -> &[String] {
        match self {
            Self::Report(report) => &report.metrics,
            Self::Ranking(ranking) => std::slice::from_ref(&ranking.metric),
        }
    }
}

/// An immutable, numbered version of a report or ranking, with the metrics that it uses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub version: u32,
    pub subject: Subject,
    /// Each comes after those that its formula names.
    pub metrics: Vec<Metric>,
}

impl Definition {
    pub fn name(&self) -> &str {
        self.subject.name()
    }

    pub fn schedule(&self) -> &Schedule {
        self.subject.schedule()
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    /// How many periods back lie the other windows that a run reads.
    pub fn lags(&self) -> BTreeSet<u32> {
        let retained = self.metrics.iter().filter_map(|metric| match metric.measure()?.aggregate {
            Aggregate::Retained { lag, .. } => Some(lag),
            _ => None,
        });
        let mut lags: BTreeSet<u32> = retained.collect();
        if let Subject::Report(Report { compare: Some(compare), .. }) = self.subject {
            // The earlier figure of a `retained` metric looks back from its own period.
            let further: Vec<u32> = lags.iter().map(|lag| lag.saturating_add(compare)).collect();
            lags.extend(further.into_iter().chain([compare]));
        }
        lags
    }
}
