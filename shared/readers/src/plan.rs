//! What the caller asks for, checked once before any row is read.

use std::sync::Arc;

use daybook_model::{Calendar, Catalogue, Expression, Mapping, event, quoted};
use encoding_rs::Encoding;
use foldhash::HashMap;
use jiff::Timestamp;

use crate::{
    limits::IDENTITY_BYTES_MAX,
    problems::Problem,
    values::{currency, zone::WrittenZone},
};

/// A tenant that events are read for.
#[derive(Debug, Clone)]
pub struct Recipient {
    pub calendar: Calendar,
    /// It decides what is refused and what is pointed out, never what is stored.
    pub catalogue: Arc<Catalogue>,
}

impl Recipient {
    pub fn new(calendar: Calendar, catalogue: impl Into<Arc<Catalogue>>) -> Self {
        Self { calendar, catalogue: catalogue.into() }
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub mapping: Mapping,
    /// Tenants by name: one, unless the mapping has a tenant column.
    pub recipients: Vec<(String, Recipient)>,
    pub now: Timestamp,
}

/// A field that a mapping sets.
pub(crate) enum Setting {
    Text(String),
    Copy(String),
    Number(Expression),
}

/// A request with its columns as field names, and its texts parsed.
pub(crate) struct Plan {
    pub request: Arc<Request>,
    /// One or two.
    pub time: Vec<String>,
    pub id: Vec<String>,
    pub event_type: Option<String>,
    pub currency: String,
    pub tenant: Option<String>,
    pub timezone: Option<String>,
    /// The zone of the times that name none, if it is not the tenant's.
    pub zone: Option<WrittenZone>,
    pub default_currency: Option<String>,
    pub settings: Vec<(String, Setting)>,
    pub recipient_named: HashMap<String, u32>,
    /// For each recipient, so that a group's definitions are looked at once.
    pub first_with_same_catalogue: Vec<u32>,
}

impl Plan {
    pub fn new(request: Arc<Request>) -> Result<Self, Problem> {
        let mapping = &request.mapping;
        check(&request)?;
        let name = |column: &String| event::field_name(column).into_owned();
        let names_or = |columns: &[String], usual: &str| match columns {
            [] => vec![usual.to_owned()],
            _ => columns.iter().map(name).collect(),
        };
        let time = names_or(&mapping.time_column, event::TIME);
        let zone = match &mapping.timezone {
            Some(zone) => Some(
                WrittenZone::parse(zone)
                    .map_err(|invalid| Problem::new(invalid.to_string(), "correct --timezone"))?,
            ),
            None => time.iter().find_map(|name| WrittenZone::in_heading(name)),
        };
        let usual_type = mapping.event_type.is_none().then(|| event::TYPE.to_owned());
        let names = request.recipients.iter().map(|(name, _)| name.clone());
        Ok(Self {
            time,
            id: names_or(&mapping.id_column, event::ID),
            event_type: mapping.type_column.as_ref().map(name).or(usual_type),
            currency: mapping.currency_column.as_ref().map_or(event::CURRENCY.to_owned(), name),
            tenant: mapping.tenant_column.as_ref().map(name),
            timezone: mapping.timezone_column.as_ref().map(name),
            zone,
            default_currency: mapping.currency.as_deref().map(default_currency).transpose()?,
            settings: mapping.set.iter().map(setting).collect::<Result<_, _>>()?,
            recipient_named: names.zip(0..).collect(),
            first_with_same_catalogue: first_with_same_catalogue(&request.recipients),
            request,
        })
    }

    pub fn encoding_label(&self) -> &str {
        self.mapping().encoding.as_deref().unwrap_or("UTF-8")
    }

    pub fn encoding(&self) -> Result<&'static Encoding, Problem> {
        let label = self.encoding_label();
        let remedy = "use one such as gbk, shift_jis, windows-1252 or utf-16le";
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| Problem::new("is not a known encoding", remedy).with_value(label))
    }

    pub fn mapping(&self) -> &Mapping {
        &self.request.mapping
    }

    pub fn recipient(&self, index: u32) -> &Recipient {
        &self.request.recipients[index as usize].1
    }

    /// Whether the column says which event a row is, so that `1,000` in it is no number.
    pub fn is_label(&self, name: &str) -> bool {
        let optional = [&self.event_type, &self.tenant, &self.timezone].into_iter().flatten();
        name == event::FEED || self.id.iter().chain(optional).any(|label| label == name)
    }

    /// Whether the column's values seldom repeat, so that a dictionary would be wasted on them.
    pub fn is_unique(&self, name: &str) -> bool {
        self.id.iter().chain(&self.time).any(|unique| unique == name)
    }

    /// The columns that a file must have, each with the option that says so.
    pub fn required_columns(&self) -> Vec<(&'static str, &str)> {
        let mapping = self.mapping();
        let times = if mapping.time_column.is_empty() { &self.time } else { &mapping.time_column };
        let options: [(_, &[String]); 6] = [
            ("--time-column", times),
            ("--id-column", &mapping.id_column),
            ("--type-column", mapping.type_column.as_slice()),
            ("--currency-column", mapping.currency_column.as_slice()),
            ("--tenant-column", mapping.tenant_column.as_slice()),
            ("--timezone-column", mapping.timezone_column.as_slice()),
        ];
        let mut required = Vec::new();
        for (option, columns) in options {
            required.extend(columns.iter().map(|column| (option, column.as_str())));
        }
        required.extend(mapping.filter.0.keys().map(|column| ("the mapping's `where`", column.as_str())));
        let read = self.settings.iter().flat_map(|(_, setting)| match setting {
            Setting::Text(_) => Vec::new(),
            Setting::Copy(column) => vec![column.as_str()],
            Setting::Number(expression) => expression.names(),
        });
        required.extend(read.map(|column| ("the mapping's `set`", column)));
        required
    }
}

fn check(Request { mapping, recipients, .. }: &Request) -> Result<(), Problem> {
    if mapping.time_column.len() > 2 {
        return Err(Problem::new("a time has at most two columns", "name a date and a time of day"));
    }
    if mapping.tenant_column.is_none() && recipients.len() != 1 || recipients.is_empty() {
        return Err(Problem::new("the rows have no tenant", "pass --tenant or --tenant-column"));
    }
    let mut labels = mapping.event_type.iter().chain(&mapping.feed).chain(mapping.types.values());
    match labels.find(|label| label.trim().is_empty() || label.len() > IDENTITY_BYTES_MAX) {
        Some(label) => Err(Problem::new(
            format!("{} cannot be a type or a feed", quoted(label)),
            format!("use a name of 1 to {IDENTITY_BYTES_MAX} bytes"),
        )),
        None => Ok(()),
    }
}

fn first_with_same_catalogue(recipients: &[(String, Recipient)]) -> Vec<u32> {
    if recipients.len() == 1 {
        return vec![0];
    }
    let mut first_with = HashMap::default();
    let catalogues = recipients.iter().map(|(_, recipient)| serde_json::to_string(&recipient.catalogue).ok());
    catalogues.zip(0..).map(|(catalogue, index)| *first_with.entry(catalogue).or_insert(index)).collect()
}

fn default_currency(written: &str) -> Result<String, Problem> {
    currency::code(written).ok_or_else(|| {
        Problem::new("is not a currency code", "give --currency three letters, such as USD")
            .with_value(written)
    })
}

fn setting((field, written): (&String, &String)) -> Result<(String, Setting), Problem> {
    let name = event::field_name(field).into_owned();
    let refuse = |cause: String| {
        Problem::new(format!("cannot set {}: {cause}", quoted(field)), "correct the mapping's `set`")
    };
    if name.is_empty() || is_reserved(&name) && name != event::VERSION {
        return Err(refuse("that name is reserved, and has an option of its own".into()));
    }
    if let Some(text) = written.trim().strip_circumfix('\'', '\'') {
        return Ok((name, Setting::Text(text.to_owned())));
    }
    match written.parse::<Expression>().map_err(|invalid| refuse(invalid.to_string()))? {
        Expression::Name(column) => Ok((name, Setting::Copy(column))),
        expression => Ok((name, Setting::Number(expression))),
    }
}

/// Whether a field of this name means something to the ledger or the kernel.
pub(crate) fn is_reserved(name: &str) -> bool {
    use event::{CURRENCY, FEED, ID, TIME, TIME_DAY, TIME_HOUR, TYPE, VERSION};
    [TYPE, ID, TIME, FEED, VERSION, CURRENCY, TIME_HOUR, TIME_DAY].contains(&name)
        || name.starts_with(event::RESERVED_PREFIX)
}
