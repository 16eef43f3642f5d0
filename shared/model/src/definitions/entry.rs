//! Catalogues as named entries, for merging them and for saying how they differ.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Aggregate, Catalogue, Channel, Expression, Filter, Metric, Rule, Subject};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    Tenant,
    Metric,
    Dimension,
    Report,
    Ranking,
    Mapping,
    Subscription,
}

impl fmt::Display for EntryKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One named thing, with its settings under the keys that a file uses.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub name: &'a str,
    settings: Value,
}

/// Entries with the same key cannot both be in a catalogue.
pub type EntryKey<'a> = (EntryKind, &'a str);

impl<'a> Entry<'a> {
    pub fn key(&self) -> EntryKey<'a> {
        (if self.kind == EntryKind::Ranking { EntryKind::Report } else { self.kind }, self.name)
    }

    /// Each setting that differs, as `key old → new`.
    pub fn changes_from(&self, earlier: &Self) -> Vec<String> {
        let keys = |entry: &Self| {
            entry.settings.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect()
        };
        let (mut keys, earlier_keys): (Vec<_>, Vec<_>) = (keys(self), keys(earlier));
        keys.extend(earlier_keys.into_iter().filter(|key| self.settings.get(key).is_none()));
        let shown = |value: &Value| if value.is_null() { "unset".to_owned() } else { value.to_string() };
        let changed = keys.iter().filter(|key| self.settings[key] != earlier.settings[key]);
        // Changes go into logs, which must not give away where notices go.
        let is_private = |key: &str| Channel::ALL.iter().any(|channel| channel.to_string() == key);
        let describe = |key: &String| match is_private(key) {
            true => format!("{key} changed"),
            false => format!("{key} {} → {}", shown(&earlier.settings[key]), shown(&self.settings[key])),
        };
        changed.map(describe).collect()
    }
}

impl Catalogue {
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty()
            && self.subjects.is_empty()
            && self.mappings.is_empty()
            && self.dimensions.is_empty()
            && self.subscriptions.is_empty()
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        let metrics = self.metrics.iter().map(Metric::entry);
        let mappings = (self.mappings.iter()).map(|(name, mapping)| Entry {
            kind: EntryKind::Mapping,
            name,
            settings: json!(mapping),
        });
        let subscriptions = (self.subscriptions.iter()).map(|(name, subscription)| Entry {
            kind: EntryKind::Subscription,
            name,
            settings: json!(subscription),
        });
        let dimensions = self.dimensions.iter().map(|dimension| Entry {
            kind: EntryKind::Dimension,
            name: &dimension.name,
            settings: json!({ "name": dimension.display_name }),
        });
        metrics
            .chain(dimensions)
            .chain(self.subjects.iter().map(Subject::entry))
            .chain(mappings)
            .chain(subscriptions)
            .collect()
    }

    /// These entries, with those of `newer` added or put in their places.
    pub fn updated_with(&self, newer: &Self) -> Self {
        Self {
            metrics: merged(&self.metrics, &newer.metrics, |metric| &metric.name),
            subjects: merged(&self.subjects, &newer.subjects, Subject::name),
            mappings: self.mappings.clone().into_iter().chain(newer.mappings.clone()).collect(),
            dimensions: merged(&self.dimensions, &newer.dimensions, |dimension| &dimension.name),
            made_by_api: &self.without(newer).made_by_api | &newer.made_by_api,
            subscriptions: self
                .subscriptions
                .clone()
                .into_iter()
                .chain(newer.subscriptions.clone())
                .collect(),
        }
    }

    /// The entries whose names `other` does not have.
    pub fn without(&self, other: &Self) -> Self {
        let taken: BTreeSet<EntryKey> = other.keys().collect();
        self.only(|key| !taken.contains(&key))
    }

    /// The entries whose keys are wanted.
    pub fn only(&self, is_wanted: impl Fn(EntryKey) -> bool) -> Self {
        let mut rest = self.clone();
        rest.subscriptions.retain(|name, _| is_wanted((EntryKind::Subscription, name)));
        rest.metrics.retain(|metric| is_wanted((EntryKind::Metric, &metric.name)));
        rest.dimensions.retain(|dimension| is_wanted((EntryKind::Dimension, &dimension.name)));
        rest.subjects.retain(|subject| is_wanted((EntryKind::Report, subject.name())));
        rest.mappings.retain(|name, _| is_wanted((EntryKind::Mapping, name)));
        rest.made_by_api.retain(|(kind, name)| is_wanted((*kind, name)));
        rest
    }

    pub fn keys(&self) -> impl Iterator<Item = EntryKey<'_>> {
        let metrics = self.metrics.iter().map(|metric| (EntryKind::Metric, metric.name.as_str()));
        metrics
            .chain(self.declared_dimensions().map(|name| (EntryKind::Dimension, name)))
            .chain(self.subjects.iter().map(|subject| (EntryKind::Report, subject.name())))
            .chain(self.mappings.keys().map(|name| (EntryKind::Mapping, name.as_str())))
            .chain(self.subscriptions.keys().map(|name| (EntryKind::Subscription, name.as_str())))
    }

    pub fn is_made_by_api(&self, (kind, name): EntryKey) -> bool {
        self.made_by_api.contains(&(kind, name.to_owned()))
    }
}

/// The newer items take their own order, in the places of those that they replace. So two files that
/// are applied in turn leave each other's order alone.
fn merged<T: Clone>(older: &[T], newer: &[T], name: fn(&T) -> &str) -> Vec<T> {
    let replaced: BTreeSet<&str> = newer.iter().map(name).collect();
    let mut newer = newer.iter();
    let in_place = |item| if replaced.contains(name(item)) { newer.next() } else { Some(item) };
    let kept: Vec<&T> = older.iter().filter_map(in_place).collect();
    kept.into_iter().chain(newer).cloned().collect()
}

fn written(filter: &Filter) -> Option<&Filter> {
    Some(filter).filter(|filter| !filter.is_empty())
}

impl Metric {
    pub fn entry(&self) -> Entry<'_> {
        let mut settings = json!({ "name": self.display_name, "unit": self.unit, "decimals": self.decimals });
        settings["type"] = json!(self.declared_type);
        settings["default"] = json!(self.default_value);
        match &self.rule {
            Rule::Formula(formula) => settings["formula"] = json!(formula),
            Rule::Measure(measure) => {
                settings["event"] = json!(Some(&measure.events).filter(|events| !events.is_empty()));
                settings["where"] = json!(written(&measure.filter));
                settings["aggregate"] = json!(measure.aggregate.name());
                match measure.aggregate.expression() {
                    None => settings["field"] = json!(measure.aggregate.counted_field()),
                    Some(Expression::Name(field)) => settings["field"] = json!(field),
                    Some(expression) => settings["expression"] = json!(expression),
                }
                if let Aggregate::Retained { lag, .. } = measure.aggregate {
                    settings["lag"] = json!(lag);
                }
            }
        }
        Entry { kind: EntryKind::Metric, name: &self.name, settings }
    }
}

impl Subject {
    pub fn entry(&self) -> Entry<'_> {
        let mut settings = json!(self.schedule());
        settings["where"] = json!(written(self.filter()));
        let kind = match self {
            Self::Report(report) => {
                settings["name"] = json!(report.display_name);
                settings["by"] = json!(report.by);
                settings["metrics"] = json!(report.metrics);
                settings["compare"] = json!(report.compare);
                EntryKind::Report
            }
            Self::Ranking(ranking) => {
                settings["name"] = json!(ranking.display_name);
                settings["metric"] = json!(ranking.metric);
                settings["target"] = json!(ranking.target);
                settings["top"] = json!(ranking.top);
                EntryKind::Ranking
            }
        };
        Entry { kind, name: self.name(), settings }
    }
}
