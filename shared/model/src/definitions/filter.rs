use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Invalid, event, unknown};

/// A `where`: conditions on fields, which must all hold. It is stored as users write it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Condition>")]
pub struct Filter(pub BTreeMap<String, Condition>);

/// A field's text is one of these values, or none of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Condition {
    pub values: BTreeSet<String>,
    pub negated: bool,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(field, condition)| condition.matches(value_of(field)))
    }
}

impl From<BTreeMap<String, Condition>> for Filter {
    fn from(mut conditions: BTreeMap<String, Condition>) -> Self {
        let on_currency =
            conditions.iter_mut().filter(|(field, _)| event::field_name(field) == event::CURRENCY);
        for (_, Condition { values, .. }) in on_currency {
            *values = values.iter().map(|code| code.to_uppercase()).collect();
        }
        Self(conditions)
    }
}

impl Condition {
    pub fn one_of(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { values: values.into_iter().map(Into::into).collect(), negated: false }
    }

    /// A missing value is the empty text.
    pub fn matches(&self, value: Option<&str>) -> bool {
        self.values.contains(value.unwrap_or_default()) != self.negated
    }
}

impl TryFrom<Value> for Condition {
    type Error = Invalid;

    fn try_from(written: Value) -> Result<Self, Invalid> {
        let (values, negated) = match written {
            Value::Object(mut table) => match table.keys().find(|key| *key != "not") {
                Some(key) => return Err(unknown("key", key, ["not"])),
                None => (table.remove("not").unwrap_or_default(), true),
            },
            values => (values, false),
        };
        let values = match values {
            Value::Array(values) if values.is_empty() => {
                return Err(Invalid("list at least one value".into()));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        Ok(Self { values: values.into_iter().map(as_text).collect::<Result<_, _>>()?, negated })
    }
}

/// A fraction is refused, since by now `1.50` has become `1.5` and would not match.
fn as_text(value: Value) -> Result<String, Invalid> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) => Ok(value.to_string()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(Invalid("values are matched as text; put each in quotes, as it is in the data".into())),
    }
}

impl From<Condition> for Value {
    fn from(Condition { values, negated }: Condition) -> Self {
        if negated { json!({ "not": values }) } else { json!(values) }
    }
}
