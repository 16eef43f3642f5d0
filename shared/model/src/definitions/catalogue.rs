use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Definition, Dimension, EntryKind, Invalid, Mapping, Measure, Metric, Subject, Subscription, event,
    unknown,
};

/// How many formulas may be built one on another.
const FORMULA_DEPTH_MAX: usize = 32;

/// Metrics, dimensions, reports and rankings in the order in which they were declared,
/// with mappings and subscriptions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    pub metrics: Vec<Metric>,
    pub subjects: Vec<Subject>,
    pub mappings: BTreeMap<String, Mapping>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub subscriptions: BTreeMap<String, Subscription>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dimensions: Vec<Dimension>,
    /// The [keys](crate::Entry::key) of the entries that no file has declared, and so none prunes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub made_by_api: BTreeSet<(EntryKind, String)>,
}

impl Catalogue {
    pub fn metric(&self, name: &str) -> Result<&Metric, Invalid> {
        let found = self.metrics_and_parts().find(|metric| metric.name == name);
        found.ok_or_else(|| unknown("metric", name, self.metrics.iter().map(|metric| &metric.name)))
    }

    fn metrics_and_parts(&self) -> impl Iterator<Item = &Metric> {
        self.metrics.iter().flat_map(|metric| metric.parts.iter().chain([metric]))
    }

    pub fn subject(&self, name: &str) -> Result<&Subject, Invalid> {
        let found = self.subjects.iter().find(|subject| subject.name() == name);
        found.ok_or_else(|| unknown("report", name, self.subjects.iter().map(Subject::name)))
    }

    pub fn mapping(&self, name: &str) -> Result<&Mapping, Invalid> {
        self.mappings.get(name).ok_or_else(|| unknown("mapping", name, self.mappings.keys()))
    }

    /// These metrics and all that their formulas need, each after those that it names.
    pub fn metrics_for(&self, names: &[String]) -> Result<Vec<Metric>, Invalid> {
        let mut walk = Walk::new(self);
        names.iter().try_for_each(|name| walk.visit(name).map(drop))?;
        Ok(walk.ordered.into_iter().cloned().collect())
    }

    pub fn definition(&self, name: &str, version: u32) -> Result<Definition, Invalid> {
        let subject = self.subject(name)?;
        Ok(Definition {
            version,
            metrics: self.metrics_for(subject.shown_metrics())?,
            subject: subject.clone(),
        })
    }

    pub fn measures(&self) -> impl Iterator<Item = (&Metric, &Measure)> {
        self.metrics_and_parts().filter_map(|metric| Some((metric, metric.measure()?)))
    }

    pub fn numeric_fields(&self) -> NumericFields {
        let mut fields = BTreeMap::<String, Vec<Measure>>::new();
        for (_, measure) in self.measures() {
            for field in measure.numeric_fields() {
                fields.entry(event::field_name(field).into()).or_default().push(measure.clone());
            }
        }
        NumericFields(fields)
    }
}

/// Follows formulas depth first, visiting each metric once.
pub(super) struct Walk<'a> {
    catalogue: &'a Catalogue,
    path: Vec<&'a str>,
    depths: BTreeMap<&'a str, usize>,
    ordered: Vec<&'a Metric>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(catalogue: &'a Catalogue) -> Self {
        Self { catalogue, path: Vec::new(), depths: BTreeMap::new(), ordered: Vec::new() }
    }

    /// Returns how many formulas deep the metric is.
    pub(super) fn visit(&mut self, name: &str) -> Result<usize, Invalid> {
        let known_depth = self.depths.get(name).copied();
        if self.path.len() + known_depth.unwrap_or(0) > FORMULA_DEPTH_MAX {
            return Err(Invalid(format!("formulas are built more than {FORMULA_DEPTH_MAX} deep")));
        }
        if let Some(depth) = known_depth {
            return Ok(depth);
        }
        if let Some(start) = self.path.iter().position(|visited| *visited == name) {
            let circle = self.path[start..].join(" → ");
            return Err(Invalid(format!("a formula cannot depend on itself: {circle} → {name}")));
        }
        let metric = self.catalogue.metric(name)?;
        self.path.push(&metric.name);
        let mut depth = 0;
        for needed in metric.needs() {
            depth = depth.max(self.visit(needed)? + 1);
        }
        self.path.pop();
        self.depths.insert(&metric.name, depth);
        self.ordered.push(metric);
        Ok(depth)
    }
}

/// The fields that must hold numbers, in the events that some measure takes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NumericFields(BTreeMap<String, Vec<Measure>>);

impl NumericFields {
    pub fn contains(&self, field: &str) -> bool {
        self.0.contains_key(&*event::field_name(field))
    }

    /// Their names as they are stored.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The measures that add or compare the field.
    pub fn measures(&self, field: &str) -> &[Measure] {
        self.0.get(&*event::field_name(field)).map_or(&[], Vec::as_slice)
    }
}
