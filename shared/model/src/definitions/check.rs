//! The rules that span a catalogue: names lead somewhere, and no two columns share one.

use std::collections::BTreeSet;

use super::catalogue::Walk;
use crate::{Catalogue, Invalid, Metric, Subject, change_column, event};

const METRICS_MAX: usize = 500;
const DIMENSIONS_MAX: usize = 32;
pub(super) const SUBJECTS_MAX: usize = 100;
const MAPPINGS_MAX: usize = 50;
const SUBSCRIPTIONS_MAX: usize = 200;

/// A broken rule, and where in a file it would be written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", path[..path.len().min(2)].join("."))]
pub struct Fault {
    /// Keys from the top, then perhaps a value in a list.
    pub(super) path: Vec<String>,
    pub(super) problem: Invalid,
}

fn fault(path: &[&str], problem: Invalid) -> Fault {
    Fault { path: path.iter().map(|key| key.to_string()).collect(), problem }
}

impl Catalogue {
    pub fn check(&self) -> Result<(), Fault> {
        for (section, count, count_max) in [
            ("metrics", self.metrics.len(), METRICS_MAX),
            ("dimensions", self.dimensions.len(), DIMENSIONS_MAX),
            ("reports", self.subjects.len(), SUBJECTS_MAX),
            ("mappings", self.mappings.len(), MAPPINGS_MAX),
            ("subscriptions", self.subscriptions.len(), SUBSCRIPTIONS_MAX),
        ] {
            if count > count_max {
                return Err(fault(
                    &[section],
                    Invalid(format!("a tenant may have {count_max}, not {count}")),
                ));
            }
        }
        self.declared_dimensions().try_for_each(|name| self.check_spelling(name))?;
        self.metrics.iter().try_for_each(|metric| self.check_needs(metric))?;
        let mut walk = Walk::new(self);
        for Metric { name, .. } in &self.metrics {
            walk.visit(name).map_err(|problem| fault(&["metrics", name, "formula"], problem))?;
        }
        for (name, subscription) in &self.subscriptions {
            for report in &subscription.reports {
                self.subject(report)
                    .map_err(|problem| fault(&["subscriptions", name, "reports", report], problem))?;
            }
        }
        self.subjects.iter().try_for_each(|subject| self.check_subject(subject))
    }

    fn check_spelling(&self, dimension: &str) -> Result<(), Fault> {
        match self.dimension(dimension) {
            Ok(first) if first != dimension => Err(fault(
                &["dimensions", dimension],
                Invalid(format!("this is the same field as `{first}`")),
            )),
            _ => Ok(()),
        }
    }

    fn check_needs(&self, metric: &Metric) -> Result<(), Fault> {
        let missing = metric.needs().into_iter().find_map(|needed| self.metric(needed).err());
        missing.map_or(Ok(()), |problem| Err(fault(&["metrics", &metric.name, "formula"], problem)))
    }

    fn check_subject(&self, subject: &Subject) -> Result<(), Fault> {
        let (section, key) = match subject {
            Subject::Report(_) => ("reports", "metrics"),
            Subject::Ranking(_) => ("rankings", "metric"),
        };
        for name in subject.shown_metrics() {
            self.metric(name).map_err(|problem| fault(&[section, subject.name(), key, name], problem))?;
        }
        let Subject::Report(report) = subject else {
            return Ok(());
        };
        let mut columns: BTreeSet<String> =
            report.by.iter().cloned().chain([event::CURRENCY.into()]).collect();
        for name in &report.metrics {
            let change = report.compare.map(|_| change_column(name));
            if let Some(column) =
                [name.clone()].into_iter().chain(change).find(|column| !columns.insert(column.clone()))
            {
                let problem = format!("two of its columns would be named `{column}`; rename the metric");
                return Err(fault(&[section, &report.name, key, name], Invalid(problem)));
            }
        }
        Ok(())
    }
}
