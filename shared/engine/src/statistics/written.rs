//! Values that are read as they were written, so that no float ever stands between.

use std::{collections::BTreeMap, str::FromStr};

use daybook_model::{Catalogue, Condition, Decimal, Filter, Invalid, quoted};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json, value::RawValue};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type, schema::SchemaType},
};

/// With these, a hundred million of the largest increments still add up exactly.
const WHOLE_DIGITS_MAX: u8 = 18;
const DECIMALS_MAX: u8 = 12;

/// A JSON string, number or boolean, as text. Null is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Label(pub String);

/// A JSON number or a string that holds one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Number(pub Decimal);

/// A `where` on dimensions: an object, or the JSON text of one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DimensionFilter(pub Filter);

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = String::from(Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?));
        match written.as_bytes() {
            [b'{' | b'[', ..] => Err(D::Error::custom("give one text or number, and no list or object")),
            [b'"', ..] => serde_json::from_str(&written).map(Self).map_err(D::Error::custom),
            b"null" => Ok(Self::default()),
            _ => Ok(Self(written)),
        }
    }
}

impl FromStr for Number {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number =
            Decimal::parse(text.trim()).map_err(|error| Invalid(format!("{}: {error}", quoted(text))))?;
        let limit = Decimal::power_of_ten(WHOLE_DIGITS_MAX.saturating_add(number.scale)).unwrap_or(i128::MAX);
        if number.scale > DECIMALS_MAX || number.units.unsigned_abs() >= limit.unsigned_abs() {
            return Err(Invalid(format!(
                "{}: a number has at most {WHOLE_DIGITS_MAX} digits before its point and {DECIMALS_MAX} after; round it",
                quoted(text)
            )));
        }
        Ok(Self(number))
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Label::deserialize(deserializer)?.0.parse().map_err(D::Error::custom)
    }
}

impl DimensionFilter {
    /// With each dimension spelt as the catalogue has it.
    pub(super) fn resolved(&self, catalogue: &Catalogue) -> Result<Filter, Invalid> {
        let mut conditions = BTreeMap::new();
        for (name, condition) in &self.0.0 {
            if conditions.insert(catalogue.dimension_in_use(name)?.to_owned(), condition.clone()).is_some() {
                return Err(Invalid(format!("the filter names dimension {} twice", quoted(name))));
            }
        }
        Ok(Filter(conditions))
    }
}

impl<'de> Deserialize<'de> for DimensionFilter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let filter = match Value::deserialize(deserializer)? {
            Value::String(text) if text.trim().is_empty() => Ok(None),
            Value::String(text) => serde_json::from_str(&text),
            value => serde_json::from_value(value),
        };
        let advice = |error| D::Error::custom(format!(r#"{error}; write a filter like {{"role": "agent"}}"#));
        filter.map(Option::unwrap_or_default).map(Self).map_err(advice)
    }
}

/// A single value goes without brackets, as people write it.
impl Serialize for DimensionFilter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.0.iter().map(|(name, condition)| match condition {
            Condition { values, negated: false } if values.len() == 1 => (name, json!(values.first())),
            _ => (name, json!(condition)),
        }))
    }
}

fn any_of(types: &[Type], meaning: &str) -> RefOr<Schema> {
    ObjectBuilder::new()
        .schema_type(SchemaType::from_iter(types.iter().cloned()))
        .description(Some(meaning))
        .into()
}

impl PartialSchema for Label {
    fn schema() -> RefOr<Schema> {
        any_of(
            &[Type::String, Type::Number, Type::Boolean, Type::Null],
            "It is kept as text, as it is written.",
        )
    }
}

impl PartialSchema for Number {
    fn schema() -> RefOr<Schema> {
        any_of(&[Type::String, Type::Number], "A decimal, which is read exactly either way.")
    }
}

impl PartialSchema for DimensionFilter {
    fn schema() -> RefOr<Schema> {
        let meaning = r#"For each dimension a value, a list of values, or {"not": [...]}. It may be given as JSON text."#;
        any_of(&[Type::Object, Type::String, Type::Null], meaning)
    }
}

impl ToSchema for Label {}
impl ToSchema for Number {}
impl ToSchema for DimensionFilter {}
