//! Metrics that add up increments, and the dimensions that an increment may have.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Aggregate, Catalogue, Expression, Filter, Invalid, Measure, Metric, Operator, Rule, Subject, check_name,
    event, names::choose, quoted, unknown,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricType {
    Count,
    Amount,
    Duration,
    /// The sum of numerators over the sum of denominators.
    Ratio,
    /// A formula over other metrics.
    Custom,
}

const TYPES: [(&str, MetricType); 5] = [
    ("count", MetricType::Count),
    ("amount", MetricType::Amount),
    ("duration", MetricType::Duration),
    ("ratio", MetricType::Ratio),
    ("custom", MetricType::Custom),
];

impl FromStr for MetricType {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        choose("type", text, &TYPES)
    }
}

impl fmt::Display for MetricType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(TYPES[*self as usize].0)
    }
}

/// A field that statistics are split by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimension {
    pub name: String,
    pub display_name: Option<String>,
}

impl Dimension {
    pub fn new(name: &str, display_name: Option<String>) -> Result<Self, Invalid> {
        const TAKEN: [&str; 8] = [
            event::TYPE,
            event::ID,
            event::TIME,
            event::FEED,
            event::VERSION,
            event::DELTA,
            event::NUMERATOR,
            event::DENOMINATOR,
        ];
        check_name("dimension", name)?;
        let field = event::field_name(name);
        if TAKEN.contains(&&*field) || field.starts_with("time.") || field.starts_with(event::RESERVED_PREFIX)
        {
            return Err(Invalid(format!(
                "an increment uses {} for itself, so a dimension needs another name",
                quoted(name)
            )));
        }
        Ok(Self { name: name.to_owned(), display_name })
    }
}

impl Metric {
    /// Only a custom metric has a formula. The others add up the events that have their name as type.
    pub fn of_type(
        name: &str,
        metric_type: MetricType,
        formula: Option<Expression>,
    ) -> Result<Self, Invalid> {
        let sum = |field: &str| {
            let aggregate = Aggregate::Sum(Expression::Name(field.to_owned()));
            Rule::Measure(Measure { events: vec![name.to_owned()], filter: Filter::default(), aggregate })
        };
        let mut parts = Vec::new();
        let rule = match (metric_type, formula) {
            (MetricType::Custom, Some(formula)) => Rule::Formula(formula),
            (MetricType::Custom, None) => return Err(Invalid("a custom metric needs a `formula`".into())),
            (_, Some(_)) => return Err(Invalid("only a custom metric has a `formula`".into())),
            (MetricType::Ratio, None) => {
                // No name that users give has a slash, so these clash with none.
                let [numerator, denominator] = [event::NUMERATOR, event::DENOMINATOR].map(|field| {
                    parts.push(Self::new(format!("{name}/{field}"), sum(field)));
                    Box::new(Expression::Name(format!("{name}/{field}")))
                });
                Rule::Formula(Expression::Binary(Operator::Divide, numerator, denominator))
            }
            _ => sum(event::DELTA),
        };
        Ok(Self { declared_type: Some(metric_type), parts, ..Self::new(name, rule) })
    }

    /// The type that it was given, or else the one that its rule is most like.
    pub fn metric_type(&self) -> MetricType {
        self.declared_type.unwrap_or_else(|| match self.measure() {
            None => MetricType::Custom,
            Some(measure) if measure.aggregate.expression().is_some() => MetricType::Amount,
            Some(_) => MetricType::Count,
        })
    }

    /// The numbers that an increment to it holds. There are none if it takes no increments.
    pub fn increment_fields(&self) -> &'static [&'static str] {
        let sums_own_deltas = |measure: &Measure| {
            measure.events.contains(&self.name)
                && matches!(&measure.aggregate, Aggregate::Sum(Expression::Name(field)) if field == event::DELTA)
        };
        match self.declared_type {
            Some(MetricType::Ratio) => &[event::NUMERATOR, event::DENOMINATOR],
            _ if self.measure().is_some_and(sums_own_deltas) => &[event::DELTA],
            _ => &[],
        }
    }
}

impl Catalogue {
    /// The declared spelling of a dimension. Currencies are always kept apart, and need no declaring.
    pub fn dimension(&self, name: &str) -> Result<&str, Invalid> {
        spelled(name, self.declared_dimensions().chain([event::CURRENCY]))
    }

    /// Likewise, or of a field that a report or ranking splits its rows by.
    pub fn dimension_in_use(&self, name: &str) -> Result<&str, Invalid> {
        spelled(name, self.dimensions_in_use().chain([event::CURRENCY]))
    }

    pub fn declared_dimensions(&self) -> impl Iterator<Item = &str> + Clone {
        self.dimensions.iter().map(|dimension| dimension.name.as_str())
    }

    /// The declared dimensions, then the fields of reports and rankings. A name may come twice.
    pub fn dimensions_in_use(&self) -> impl Iterator<Item = &str> + Clone {
        let fields = self.subjects.iter().flat_map(|subject| match subject {
            Subject::Report(report) => &report.by,
            Subject::Ranking(ranking) => std::slice::from_ref(&ranking.target),
        });
        self.declared_dimensions()
            .chain(fields.map(String::as_str).filter(|field| !field.starts_with("time.")))
    }
}

fn spelled<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<&'a str, Invalid> {
    let field = event::field_name(name);
    let found = known.clone().find(|known| event::field_name(known) == field);
    found.ok_or_else(|| unknown("dimension", name, known.collect::<std::collections::BTreeSet<_>>()))
}
