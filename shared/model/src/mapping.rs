//! How a file's columns become events: the flags of `import`, which `[mappings.NAME]` can hold.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};

use crate::Filter;

/// Every choice is optional. A column is named as in the file, in any letter case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_column: Option<String>,
    /// Every row's type. Beside `type_column`, the type of the rows that have none.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub type_column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    /// The columns that together identify a row.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub id_column: Vec<String>,
    /// One column, or a date and a time of day.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub time_column: Vec<String>,
    /// The currency of the rows that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency_column: Option<String>,
    /// The zone of the times that name none, if it is not the tenant's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone_column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The workbook's sheet to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// New fields: an expression over the file's columns, a column's name, or `'text'`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// The event type for each value of the type column. `"*"` stands for every other value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, String>,
    /// Only the rows that pass are imported.
    #[serde(rename = "where", skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
}

impl Mapping {
    /// These choices, and those of `base` where there are none: flags over a stored mapping.
    pub fn over(self, base: &Self) -> Self {
        fn or_base<T: Default + PartialEq + Clone>(own: T, base: &T) -> T {
            if own == T::default() { base.clone() } else { own }
        }
        Self {
            tenant_column: or_base(self.tenant_column, &base.tenant_column),
            event_type: or_base(self.event_type, &base.event_type),
            type_column: or_base(self.type_column, &base.type_column),
            feed: or_base(self.feed, &base.feed),
            id_column: or_base(self.id_column, &base.id_column),
            time_column: or_base(self.time_column, &base.time_column),
            currency: or_base(self.currency, &base.currency),
            currency_column: or_base(self.currency_column, &base.currency_column),
            timezone: or_base(self.timezone, &base.timezone),
            timezone_column: or_base(self.timezone_column, &base.timezone_column),
            date_order: or_base(self.date_order, &base.date_order),
            decimal_mark: or_base(self.decimal_mark, &base.decimal_mark),
            encoding: or_base(self.encoding, &base.encoding),
            sheet: or_base(self.sheet, &base.sheet),
            set: or_base(self.set, &base.set),
            types: or_base(self.types, &base.types),
            filter: or_base(self.filter, &base.filter),
        }
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a column's name, or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}

/// The order of day, month and year in a date such as `03/04/2026` or `26/04/03`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];
}

impl fmt::Display for DateOrder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Dmy => "dmy",
            Self::Mdy => "mdy",
            Self::Ymd => "ymd",
        })
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.into_iter().find(|order| text.eq_ignore_ascii_case(&order.to_string()));
        named.ok_or("a date order is dmy, mdy or ymd")
    }
}

/// What comes before a number's fraction. The other mark then groups thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".", alias = "point", alias = "dot")]
    Point,
    #[serde(rename = ",", alias = "comma")]
    Comma,
}

impl fmt::Display for DecimalMark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Point => ".",
            Self::Comma => ",",
        })
    }
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "." | "point" | "dot" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("a decimal mark is . or ,"),
        }
    }
}
