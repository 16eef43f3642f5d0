//! Reading an official report: on the screen, or as a file.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use daybook_compute::artifact::{Completeness, Document, Format};
use daybook_engine::OfficialReport;
use serde_json::json;

use crate::{
    client::{Client, Place, Request},
    failure::{Failure, Result},
    figures,
    output::{self, count},
    session::Session,
};

/// A function's answer has a size limit, so the rows of a longer report come as a download.
const ROWS_IN_ANSWER_MAX: usize = 2000;

/// Which revision of which report.
#[derive(clap::Args)]
pub struct Edition {
    /// A report or ranking, as `daybook reports` lists them
    pub report: String,
    /// Any date in the period, or its label
    #[arg(long)]
    pub date: String,
    /// An earlier revision, in place of the official one
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
}

impl Edition {
    /// `part` is what follows the period in the address.
    pub fn get<'a>(&self, client: &'a Client, part: &[&str]) -> Request<'a> {
        client
            .get(&[&["reports", &self.report, &self.date], part].concat())
            .query(&[("revision", self.revision)])
    }

    async fn download(&self, client: &Client, format: Format) -> Result<crate::client::File> {
        self.get(client, &["download"]).query(&[("format", format)]).file().await
    }

    pub async fn read(&self, client: &Client) -> Result<OfficialReport> {
        let limit = matches!(client.place, Place::Remote(_)).then_some(ROWS_IN_ANSWER_MAX);
        let mut report: OfficialReport = self.get(client, &[]).query(&[("limit", limit)]).json().await?;
        if Some(report.document.rows.len()) == limit {
            let same = Self {
                report: self.report.clone(),
                date: self.date.clone(),
                revision: Some(report.document.revision),
            };
            let whole = same.download(client, Format::Json).await?.bytes;
            report.document = serde_json::from_slice(&whole).map_err(Failure::because)?;
        }
        Ok(report)
    }
}

/// Print an official report
///
/// If there is none, it says what the period's run is waiting for, and exits with 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook show sales --date 2026-06-11
  daybook show sales --date 2026-06-11 --revision 1 --format csv")]
pub struct Show {
    #[command(flatten)]
    edition: Edition,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Style,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Style {
    #[default]
    Table,
    Csv,
    Json,
}

impl Show {
    pub async fn run(self, session: &Session) -> Result {
        let report = self.edition.read(&session.client).await?;
        match self.format {
            Style::Table => session.print(&report, for_people),
            Style::Csv if !session.json => {
                output::tell(standing(&report));
                let csv = report.document.render(Format::Csv).map_err(Failure::because)?;
                // The mark is for Excel, and would stick to the first heading in a pipe.
                output::print_file(csv.trim_prefix("\u{feff}".as_bytes()))
            }
            _ => output::print_json(&report),
        }
    }
}

pub fn for_people(report: &OfficialReport) -> String {
    let Document { tenant, report: name, period, revision, window, events, columns, rows, totals, .. } =
        &report.document;
    format!(
        "{tenant}: {name} for {period}, revision {revision}\n{}, {}\n\n{}\n{}",
        figures::window(window),
        count(*events, "event"),
        figures::table(columns, rows, totals),
        standing(report)
    )
}

/// How far the figures can be relied on.
fn standing(report: &OfficialReport) -> String {
    let completeness = match report.document.completeness {
        Completeness::Sealed => "sealed (its feeds are complete)",
        Completeness::Unvouched => "unvouched (no feed has said that its data is complete)",
    };
    let freshness = if report.stale { "Stale: newer facts exist" } else { "Up to date" };
    let note = report.note.as_ref().map_or_default(|note| format!("\nNote: {note}"));
    format!("Completeness: {completeness}\n{freshness}{note}")
}

/// Save a report as a file, and check its checksum
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook download sales --date 2026-06-11 --format xlsx
  daybook download sales --date 2026-06-11 --format csv -o sales.csv")]
pub struct Download {
    #[command(flatten)]
    edition: Edition,
    /// csv, xlsx, json or parquet; by default the extension of FILE, or else csv
    #[arg(long)]
    format: Option<Format>,
    /// Where to save it, or - for standard output; by default, here under the report's name
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Download {
    pub async fn run(self, session: &Session) -> Result {
        let implied = self.output.as_ref().and_then(|path| path.extension()?.to_str()?.parse().ok());
        let file =
            self.edition.download(&session.client, self.format.or(implied).unwrap_or(Format::Csv)).await?;
        let path = self.output.unwrap_or(file.name);
        if path.as_os_str() == "-" {
            return output::print_file(&file.bytes);
        }
        save(&path, &file.bytes)?;
        let saved =
            json!({ "file": path.to_string_lossy(), "size": file.bytes.len(), "sha256": file.sha256 });
        session.print(&saved, |_| {
            format!("Saved {} ({}, SHA-256 {})", path.display(), count(file.bytes.len(), "byte"), file.sha256)
        })
    }
}

pub fn save(path: &Path, bytes: &Bytes) -> Result {
    std::fs::File::create(path)
        .and_then(|mut file| file.write_all(bytes))
        .map_err(|error| Failure::of_file(path, error))
}
