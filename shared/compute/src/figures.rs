//! The answer to a question: rows and totals, and rankings made from them.

mod cells;
mod table;

use std::{cmp::Reverse, collections::BTreeMap};

use daybook_model::{Window, event};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use table::{Row, Table};

pub const RANK: &str = "rank";
pub const TARGET_ID: &str = "target_id";
pub const RANK_VALUE: &str = "rank_value";
pub const TARGET_NAME: &str = "target_name";
pub const TARGET_AVATAR: &str = "target_avatar";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Figures {
    /// The columns of `rows`. Those of `totals` are among them.
    pub columns: Vec<Heading>,
    pub rows: Table,
    /// One for each currency, or exactly one if no event has a currency.
    pub totals: Table,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Heading {
    pub key: String,
    pub role: Role,
    /// What people call it, if that is not its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ColumnRole)]
pub enum Role {
    Rank,
    Dimension,
    Currency,
    Metric,
    /// A metric's change from an earlier period.
    Change,
    /// Text that describes a ranking's target.
    Detail,
}

impl Role {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Rank | Self::Metric | Self::Change)
    }
}

impl Heading {
    pub fn new(key: &str, role: Role) -> Self {
        Self { key: key.to_owned(), role, name: None, unit: None }
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.key)
    }
}

impl Figures {
    /// The SHA-256 of the compact JSON `[{"start", "end"}, rows, totals]`.
    pub fn digest(&self, window: &Window) -> String {
        let mut hashing = std::io::BufWriter::new(Hashing(Sha256::new()));
        serde_json::to_writer(&mut hashing, &(window, &self.rows, &self.totals))
            .expect("hashing cannot fail");
        let (Hashing(hasher), rest) = hashing.into_parts();
        hex::encode(hasher.chain_update(rest.unwrap_or_default()).finalize())
    }

    /// The first `top` rows of each currency, by the first metric, with the first dimension as their
    /// target. Equal values share a rank and are listed by target. A row without a target or a value
    /// has no rank. The totals are those of all events, ranked or not.
    pub fn ranked(&self, top: usize) -> Self {
        let first = |role| self.columns.iter().find(|heading| heading.role == role);
        let (currency, metric) = (first(Role::Currency), first(Role::Metric));
        // Only a ranking of currencies has no other dimension.
        let target = first(Role::Dimension).or(currency);
        let (target_key, metric_key) =
            (target.map_or("", |heading| &heading.key), metric.map_or("", |heading| &heading.key));

        let mut contests = BTreeMap::<_, Vec<_>>::new();
        for (place, row) in self.rows.iter().enumerate() {
            if let (Some(_), Some(value)) = (row.get(target_key), row.number(metric_key)) {
                let currency = row.get(event::CURRENCY);
                contests.entry((currency.is_none(), currency)).or_default().push((Reverse(value), place));
            }
        }

        let renamed = |key: &str, role, from: Option<&Heading>| Heading {
            name: from.map(|heading| heading.label().to_owned()),
            unit: from.and_then(|heading| heading.unit.clone()),
            ..Heading::new(key, role)
        };
        let mut columns = vec![Heading::new(RANK, Role::Rank), renamed(TARGET_ID, Role::Dimension, target)];
        columns.extend(currency.cloned());
        columns.push(renamed(RANK_VALUE, Role::Metric, metric));
        columns.extend([TARGET_NAME, TARGET_AVATAR].map(|key| Heading::new(key, Role::Detail)));
        let carried: Vec<&str> = currency.map(|_| event::CURRENCY).into_iter().chain([metric_key]).collect();

        let mut rows =
            Table::new(columns.iter().map(|heading| heading.key.clone()).collect()).with_integers(RANK);
        for mut contest in contests.into_values() {
            if top < contest.len() {
                contest.select_nth_unstable(top);
                contest.truncate(top);
            }
            contest.sort_unstable();
            for (value, place) in &contest {
                let rank = (1 + contest.partition_point(|(better, _)| better < value)).to_string();
                let row = self.rows.row(*place);
                let cells = [Some(&*rank), row.get(target_key)].into_iter();
                rows.push(cells.chain(carried.iter().map(|key| row.get(key))).chain([None, None]));
            }
        }
        let mut totals = Table::new(rows.keys()[2..][..carried.len()].to_vec());
        self.totals.iter().for_each(|total| totals.push(carried.iter().map(|key| total.get(key))));
        Self { columns, rows, totals }
    }

    /// Fills in the name and avatar of each target of a [ranking](Self::ranked).
    pub fn describe_targets(&mut self, describe: impl Fn(&str) -> (Option<String>, Option<String>)) {
        let mut described = self.rows.select([]);
        for row in self.rows.iter() {
            let (name, avatar) = describe(row.get(TARGET_ID).unwrap_or_default());
            described.push(self.rows.keys().iter().zip(row.cells()).map(|(key, cell)| match key.as_str() {
                TARGET_NAME => name.as_deref(),
                TARGET_AVATAR => avatar.as_deref(),
                _ => cell,
            }));
        }
        self.rows = described;
    }

    /// Gives each target the name and avatar that it has in another ranking's rows.
    pub fn describe_targets_as(&mut self, rows: &Table) {
        let rows: BTreeMap<_, _> = rows.iter().map(|row| (row.get(TARGET_ID), row)).collect();
        self.describe_targets(|id| {
            [TARGET_NAME, TARGET_AVATAR].map(|key| Some(rows.get(&Some(id))?.get(key)?.to_owned())).into()
        });
    }
}

struct Hashing(Sha256);

impl std::io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
