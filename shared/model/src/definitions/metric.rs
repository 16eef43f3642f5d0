use serde::{Deserialize, Serialize};

use crate::{Decimal, Expression, Filter, Invalid, MetricType, check_name, event};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub display_name: Option<String>,
    pub unit: Option<String>,
    /// The places to which each division, and an average, is rounded.
    pub decimals: u8,
    pub rule: Rule,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared_type: Option<MetricType>,
    /// Where each period's live counter starts, if not at zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_value: Option<Decimal>,
    /// The metrics that come with it: a ratio's numerator and denominator.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Self>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Measure(Measure),
    /// Over other metrics. It is worked out on each row and each total, and never summed.
    Formula(Expression),
}

/// An aggregate over some of the events.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measure {
    /// Event types. An empty list takes every event but increments.
    pub events: Vec<String>,
    pub filter: Filter,
    pub aggregate: Aggregate,
}

/// Each skips the events whose value is empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregate {
    /// Every event, or those that have a value in this field.
    Count(Option<String>),
    Sum(Expression),
    Min(Expression),
    Max(Expression),
    Average(Expression),
    /// The value of the last event in time, and among those by id.
    Latest(Expression),
    Distinct(String),
    /// The distinct values that were also seen `lag` periods earlier.
    Retained {
        field: String,
        lag: u32,
    },
}

impl Metric {
    pub const DEFAULT_DECIMALS: u8 = 6;

    pub fn new(name: impl Into<String>, rule: Rule) -> Self {
        Self {
            name: name.into(),
            display_name: None,
            unit: None,
            decimals: Self::DEFAULT_DECIMALS,
            rule,
            declared_type: None,
            default_value: None,
            parts: Vec::new(),
        }
    }

    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if name == event::CURRENCY {
            return Err(Invalid(
                "a metric cannot be named `currency`: rows have a column of that name".into(),
            ));
        }
        check_name("metric", name)
    }

    /// What people see.
    pub fn label(&self) -> &str {
        self.display_name.as_deref().unwrap_or(&self.name)
    }

    pub fn measure(&self) -> Option<&Measure> {
        match &self.rule {
            Rule::Measure(measure) => Some(measure),
            Rule::Formula(_) => None,
        }
    }

    /// The metrics that its formula names.
    pub fn needs(&self) -> Vec<&str> {
        match &self.rule {
            Rule::Measure(_) => Vec::new(),
            Rule::Formula(formula) => formula.names(),
        }
    }
}

impl Measure {
    pub fn takes(&self, event_type: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|taken| taken == event_type)
    }

    /// The fields that it adds or compares.
    pub fn numeric_fields(&self) -> Vec<&str> {
        self.aggregate.expression().map_or_default(Expression::names)
    }

    /// Every field that it reads, each once.
    pub fn fields(&self) -> Vec<&str> {
        let mut fields = self.numeric_fields();
        fields.extend(self.aggregate.counted_field());
        fields.extend(self.filter.0.keys().map(String::as_str));
        fields.extend((!self.events.is_empty()).then_some(event::TYPE));
        fields.sort_unstable();
        fields.dedup();
        fields
    }
}

impl Aggregate {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Count(_) => "count",
            Self::Sum(_) => "sum",
            Self::Min(_) => "min",
            Self::Max(_) => "max",
            Self::Average(_) => "average",
            Self::Latest(_) => "latest",
            Self::Distinct(_) => "distinct",
            Self::Retained { .. } => "retained",
        }
    }

    /// The number that it takes from each event, unless it only counts.
    pub fn expression(&self) -> Option<&Expression> {
        match self {
            Self::Sum(value)
            | Self::Min(value)
            | Self::Max(value)
            | Self::Average(value)
            | Self::Latest(value) => Some(value),
            Self::Count(_) | Self::Distinct(_) | Self::Retained { .. } => None,
        }
    }

    /// The field whose values it counts, as text.
    pub fn counted_field(&self) -> Option<&str> {
        match self {
            Self::Count(Some(field)) | Self::Distinct(field) | Self::Retained { field, .. } => Some(field),
            _ => None,
        }
    }
}
