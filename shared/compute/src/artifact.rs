//! The report document, and the files that are made from it. Each is a pure function of the
//! document, so it has the same bytes whenever it is made.

mod csv;
mod parquet;
mod workbook;

use std::{fmt, str::FromStr};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::figures::{Heading, Role, Table};

/// One revision of a report or ranking.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Document {
    pub tenant: String,
    pub report: String,
    /// What people call the report, if it has a name for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub period: String,
    pub revision: u32,
    pub run: String,
    pub window: ZonedWindow,
    pub definition_version: u32,
    /// The version of the ledger that was read.
    pub watermark: u64,
    /// How many events lie in the window.
    pub events: u64,
    /// Covers the window, rows and totals only.
    pub digest: String,
    pub completeness: Completeness,
    pub columns: Vec<Heading>,
    pub rows: Table,
    pub totals: Table,
}

/// The instants `[start, end)`, and the zone whose calendar gave them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ZonedWindow {
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub end: Timestamp,
    pub timezone: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Completeness {
    /// Every feed of the report has stated that it is complete through the window.
    Sealed,
    Unvouched,
}

impl fmt::Display for Completeness {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ArtifactFormat)]
pub enum Format {
    Csv,
    Xlsx,
    Json,
    Parquet,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Csv, Self::Xlsx, Self::Json, Self::Parquet];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Json => "application/json",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }
}

/// Writes the file name extension.
impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let format = Self::ALL.into_iter().find(|format| format.to_string() == text);
        format.ok_or_else(|| format!("unknown format `{text}`; choose csv, xlsx, json or parquet"))
    }
}

/// [`Document::file_name`], for one that has not been read.
pub fn file_name(tenant: &str, report: &str, period: &str, revision: u32, format: Format) -> String {
    let stem = format!("{tenant}-{report}-{period}-r{revision}");
    let stem = stem.replace(|letter: char| !letter.is_alphanumeric() && !"-_+".contains(letter), "_");
    format!("{stem}.{format}")
}

impl Document {
    /// JSON is the canonical format, from which the document can be read back.
    pub fn render(&self, format: Format) -> Result<Bytes, String> {
        let bytes = match format {
            Format::Csv => Ok(csv::render(self)),
            Format::Xlsx => workbook::render(self).map_err(|error| error.to_string()),
            Format::Json => self.json().map_err(|error| error.to_string()),
            Format::Parquet => parquet::render(self).map_err(|error| error.to_string()),
        };
        bytes.map(Bytes::from).map_err(|cause| format!("this report cannot be saved as {format}: {cause}"))
    }

    fn json(&self) -> serde_json::Result<Vec<u8>> {
        // Room that had to grow would be copied, with all of the rows.
        const OTHER_BYTES: usize = 16 << 10;
        let mut json = Vec::with_capacity(self.rows.json_bytes() + OTHER_BYTES);
        serde_json::to_writer(&mut json, self).map(|()| json)
    }

    /// A name that is safe in any file system and any header, such as `acme-sales-2026-06-11-r1.csv`.
    pub fn file_name(&self, format: Format) -> String {
        file_name(&self.tenant, &self.report, &self.period, self.revision, format)
    }

    /// A copy with other rows, which does not copy its own.
    pub fn with_rows(&self, rows: Table) -> Self {
        Self {
            tenant: self.tenant.clone(),
            report: self.report.clone(),
            name: self.name.clone(),
            period: self.period.clone(),
            run: self.run.clone(),
            window: self.window.clone(),
            digest: self.digest.clone(),
            columns: self.columns.clone(),
            rows,
            totals: self.totals.clone(),
            ..*self
        }
    }

    /// The lines of a file that is plain data, where a total would be taken for one more row. A
    /// report without dimensions has a line even if nothing happened.
    fn lines(&self) -> &Table {
        if self.has_dimensions() { &self.rows } else { &self.totals }
    }

    fn has_dimensions(&self) -> bool {
        self.columns.iter().any(|heading| heading.role == Role::Dimension)
    }

    /// The most decimals that any row or total has in this column.
    fn scale(&self, heading: &Heading) -> u8 {
        let numbers = self.rows.iter().chain(self.totals.iter()).filter_map(|row| row.number(&heading.key));
        numbers.map(|number| number.scale).max().unwrap_or(0)
    }
}
