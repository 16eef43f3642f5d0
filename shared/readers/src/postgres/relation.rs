//! A feed's table or query: its columns, and the SQL that selects from it.

use daybook_model::{Window, Zone, quoted};
use jiff::{SignedDuration, Timestamp};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio_postgres::types::Type;

use super::link::Link;
use crate::database::{Extract, Failure, PageBuilder, Selection};

/// Further than any business day's start is from midnight in UTC.
const DATE_SLACK: SignedDuration = SignedDuration::from_hours(48);
/// Every change of the clocks that bears on an instant is nearer to it than this.
const CLOCK_CHANGE_REACH: SignedDuration = SignedDuration::from_hours(24);

pub(super) struct Relation {
    /// What follows `from`.
    source: String,
    columns: Vec<Column>,
    time: Clock,
    change: Clock,
}

struct Column {
    /// Quoted, and with the source's alias.
    sql: String,
    kind: Type,
}

/// What a column of times means: local times in a zone, or else dates.
struct Clock {
    sql: String,
    zone: Option<Zone>,
}

impl Relation {
    pub async fn describe(link: &Link, extract: &Extract) -> Result<(Self, PageBuilder), Failure> {
        let source = format!("{} as source", source(link, extract).await?);
        let statement = link.within(link.client.prepare(&format!("select * from {source}"))).await?;
        // Bytes are no use to a report, and are often large.
        let described: Vec<_> =
            statement.columns().iter().filter(|column| *column.type_() != Type::BYTEA).collect();
        let headings: Vec<String> = described.iter().map(|column| column.name().to_owned()).collect();
        let column = |column: &&tokio_postgres::Column| Column {
            sql: format!("source.{}", escape_identifier(column.name())),
            kind: column.type_().clone(),
        };
        let columns: Vec<Column> = described.iter().map(column).collect();
        let mut pages = PageBuilder::new(extract, headings.clone())?;
        let clock = |place: usize| Clock::of(&columns[place], &headings[place], extract);
        let (time, change) = (clock(pages.time_column())?, clock(pages.change_column())?);
        pages.read_times_in(time.zone.clone());
        Ok((Self { source, columns, time, change }, pages))
    }

    pub fn query(&self, selection: &Selection, pages: &PageBuilder) -> String {
        let list =
            |places: &[usize]| joined(places.iter().map(|place| self.columns[*place].sql.clone()), ", ");
        let of_tenants = |tenants: &[String]| match pages.tenant_column() {
            _ if tenants.is_empty() => "false".to_owned(),
            Some(place) => self.columns[place].is_one_of(tenants),
            None => "true".to_owned(),
        };
        let condition = match selection {
            Selection::Changed { since, newcomers, from_id } => {
                let changed = since.map_or("true".to_owned(), |since| self.changed_since(since));
                let onward = from_id.as_ref().map_or("true".to_owned(), |from| {
                    let from = joined(from.iter().map(|part| escape_literal(part)), ", ");
                    let nulls =
                        pages.id_columns().iter().map(|id| format!("{} is null", self.columns[*id].sql));
                    format!("({}) >= ({from}) or {}", list(pages.id_columns()), joined(nulls, " or "))
                });
                format!("({changed} or {}) and ({onward})", of_tenants(newcomers))
            }
            Selection::Within { window, tenants } => {
                format!("{} and {}", self.time.within(*window), of_tenants(tenants))
            }
        };
        let values = joined(self.columns.iter().map(Column::value), ", ");
        format!(
            "select {values} from {} where {condition} order by {}",
            self.source,
            list(pages.identity_columns())
        )
    }

    /// Some tables leave the change time empty until a row's first update.
    fn changed_since(&self, start: Timestamp) -> String {
        let since = Window { start, end: Timestamp::MAX };
        format!(
            "{} or {} is null and {}",
            self.change.within(since),
            self.change.sql,
            self.time.within(since)
        )
    }
}

async fn source(link: &Link, extract: &Extract) -> Result<String, Failure> {
    let Some(table) = &extract.table else {
        let query = extract.query.as_deref().unwrap_or_default();
        return Ok(format!(
            "(\n{}\n)",
            query.trim_end_matches(|letter: char| letter == ';' || letter.is_whitespace())
        ));
    };
    // As it is spelt, or else as SQL would read it. The server gives the name back quoted.
    let name = escape_literal(table);
    let found =
        link.row(&format!("select coalesce(to_regclass(quote_ident({name})), to_regclass({name}))")).await?;
    found.optional(0)?.ok_or_else(|| Failure(format!("the role sees no table or view {}", quoted(table))))
}

impl Column {
    /// As text that says `true` for `t`, and has no padding or currency sign.
    fn value(&self) -> String {
        match self.kind {
            Type::BOOL | Type::BPCHAR => format!("{}::text", self.sql),
            Type::MONEY => format!("{}::numeric", self.sql),
            _ => self.sql.clone(),
        }
    }

    /// In the column's own type where that is simple, so that its index can serve.
    fn is_one_of(&self, names: &[String]) -> String {
        let is_uuid = |name: &str| {
            name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && name.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
        };
        let (cast, kind, may_equal): (_, _, &dyn Fn(&str) -> bool) = match self.kind {
            Type::INT2 | Type::INT4 | Type::INT8 => ("", "int8", &|name| name.parse::<i64>().is_ok()),
            Type::UUID => ("", "uuid", &is_uuid),
            _ => ("::text", "text", &|_| true),
        };
        let names =
            joined(names.iter().filter(|name| may_equal(name)).map(|name| escape_literal(name)), ", ");
        format!("{}{cast} = any (array[{names}]::{kind}[])", self.sql)
    }
}

impl Clock {
    fn of(column: &Column, heading: &str, extract: &Extract) -> Result<Self, Failure> {
        let refuse = |fault: &str| Failure(format!("column {} {fault}", quoted(heading)));
        let zone = match column.kind {
            Type::TIMESTAMPTZ => Some(Zone::utc()),
            Type::TIMESTAMP => Some(extract.zone().ok().flatten().ok_or_else(|| {
                refuse("has no time zone; say which it is in with --timezone, such as --timezone UTC")
            })?),
            Type::DATE => None,
            _ => return Err(refuse("is no timestamp or date; convert it with --query")),
        };
        Ok(Self { sql: column.sql.clone(), zone })
    }

    /// Holds for every row in the window, and around a change of the clocks for a few more.
    fn within(&self, window: Window) -> String {
        let bound = |instant: Timestamp, comparison: &str, outward: i32| {
            let shift = match &self.zone {
                Some(zone) => {
                    let near =
                        [-1, 1].map(|side| instant.checked_add(CLOCK_CHANGE_REACH * side).unwrap_or(instant));
                    let offsets = near.map(|near| zone.rules().to_offset(near).seconds() * outward);
                    SignedDuration::from_secs((offsets[0].max(offsets[1]) * outward).into())
                }
                None => DATE_SLACK * outward,
            };
            // The session is in UTC, so this reads as the same clock time in each of the three types.
            let local = instant.checked_add(shift).ok().map(|local| jiff::tz::Offset::UTC.to_datetime(local));
            match local.filter(|local| local.year() > 0 && instant != Timestamp::MAX) {
                Some(local) => format!("{} {comparison} '{local}'", self.sql),
                None => "true".to_owned(),
            }
        };
        format!("{} and {}", bound(window.start, ">=", -1), bound(window.end, "<=", 1))
    }
}

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
