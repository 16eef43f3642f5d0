//! Where a figure came from: what moved it, the events behind it, and whether it still adds up.

use std::{fs, path::PathBuf};

use daybook_engine::{Event, Moved, Verification};

use super::show::{Edition, save};
use crate::{
    client::plain_file_name,
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
    table::{Table, cell, instant},
};

/// Show the cells that moved between two revisions, and the events that moved them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook diff sales --date 2026-06-11
  daybook diff sales --date 2026-06-11 --revision 3 --against 1")]
pub struct Diff {
    #[command(flatten)]
    edition: Edition,
    /// The revision to compare with; by default, the one published before
    #[arg(long, value_name = "M")]
    against: Option<u32>,
}

impl Diff {
    pub async fn run(self, session: &Session) -> Result {
        let request = self.edition.get(&session.client, &["diff"]).query(&[("against", self.against)]);
        session.print(&request.json().await?, diff_for_people)
    }
}

pub fn diff_for_people(diff: &daybook_engine::Diff) -> String {
    let mut parts = vec![format!(
        "{} for {}, from revision {} to {}\n",
        diff.report, diff.period, diff.against, diff.revision
    )];
    parts.extend(
        diff.definitions
            .map(|[before, after]| format!("The definition changed, from version {before} to {after}.\n")),
    );
    let mut cells =
        Table::new(["row", "metric"]).column("before", true).column("after", true).column("change", true);
    for moved in &diff.cells {
        let values = moved.row.values().map(|value| value.as_deref().unwrap_or("null"));
        let row: Vec<&str> = moved.total.then_some("total").into_iter().chain(values).collect();
        cells.row([
            row.join(" / "),
            moved.metric.clone(),
            cell(moved.before),
            cell(moved.after),
            cell(moved.change),
        ]);
    }
    parts.push(if diff.cells.is_empty() { "No figure moved.\n".to_owned() } else { cells.to_string() });
    let mut events = Table::new(["event", "type", "id", "time", "fields"]);
    diff.events.iter().filter_map(moved_row).for_each(|row| events.row(row));
    parts.extend((!diff.events.is_empty()).then(|| events.to_string()));
    parts.extend(diff.truncated.then(|| "More moved than is listed here.".to_owned()));
    parts.join("\n")
}

fn moved_row(moved: &Moved) -> Option<[String; 5]> {
    let (fate, event, time, fields) = match (&moved.before, &moved.after) {
        (Some(before), Some(after)) => (
            "corrected",
            after,
            change(instant(before.time), instant(after.time)),
            changed_fields(before, after),
        ),
        (None, Some(event)) => ("added", event, instant(event.time), fields(event)),
        (event, None) => {
            event.as_ref().map(|event| ("removed", event, instant(event.time), fields(event)))?
        }
    };
    Some([fate.to_owned(), event.event_type.clone(), event.id.clone(), time, fields])
}

fn change(before: String, after: String) -> String {
    if before == after { after } else { format!("{before} -> {after}") }
}

fn fields(event: &Event) -> String {
    event.fields.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn changed_fields(before: &Event, after: &Event) -> String {
    let names: std::collections::BTreeSet<&String> =
        before.fields.keys().chain(after.fields.keys()).collect();
    let value = |event: &Event, name| event.fields.get(name).map_or("null", String::as_str).to_owned();
    let changed = names.into_iter().filter(|name| before.fields.get(*name) != after.fields.get(*name));
    changed
        .map(|name| format!("{name}={}", change(value(before, name), value(after, name))))
        .collect::<Vec<_>>()
        .join(", ")
}

/// List the events behind a report or one of its rows, as they stood for that revision
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook events sales --date 2026-06-11 --row channel=web --row region=north")]
pub struct Events {
    #[command(flatten)]
    edition: Edition,
    /// A dimension of the row; repeatable. FIELD= is the missing value
    #[arg(long, value_name = "FIELD=VALUE", value_parser = super::pair)]
    row: Vec<String>,
    /// The most events to list
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: u32,
}

impl Events {
    pub async fn run(self, session: &Session) -> Result {
        let row: Vec<_> = self.row.iter().map(|pair| ("row", pair)).collect();
        let limit = self.limit as usize;
        let mut events: Vec<Event> =
            self.edition.get(&session.client, &["events"]).query(&row).items(limit + 1).await?;
        let has_more = events.len() > limit;
        events.truncate(limit);
        session.print_list(&events, "No events.", |events| {
            let mut table = Table::new(["type", "id", "time", "fields"]);
            for event in events {
                table.row([&event.event_type, &event.id, &instant(event.time), &fields(event)]);
            }
            table
        })?;
        if has_more {
            output::tell(format!("These are the first {limit}; raise --limit for more."));
        }
        Ok(())
    }
}

/// Print all that it takes to recompute a report without Daybook, as JSON
///
/// That is its window, zone rules, definition, input files with their hashes, and checks passed.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook manifest sales --date 2026-06-11 --inputs inputs > manifest.json")]
pub struct Manifest {
    #[command(flatten)]
    edition: Edition,
    /// Also save the input Parquet files in this folder
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
}

impl Manifest {
    pub async fn run(mut self, session: &Session) -> Result {
        let manifest: daybook_engine::Manifest =
            self.edition.get(&session.client, &["manifest"]).json().await?;
        self.edition.revision = Some(manifest.revision);
        if let Some(folder) = &self.inputs {
            fs::create_dir_all(folder).map_err(|error| Failure::of_file(folder, error))?;
            let bar = output::step_progress("saving", manifest.inputs.len() as u64);
            for input in bar.wrap_iter(manifest.inputs.iter()) {
                let file = self.edition.get(&session.client, &["inputs", &input.file]).file().await?;
                save(&folder.join(plain_file_name(&input.file)?), &file.bytes)?;
            }
            output::tell(format!("Saved {} in {}.", count(manifest.inputs.len(), "file"), folder.display()));
        }
        output::print_json(&manifest)
    }
}

/// Recompute a report from its pinned inputs, and compare checksums
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook verify sales --date 2026-06-11 --revision 1")]
pub struct Verify {
    #[command(flatten)]
    edition: Edition,
}

impl Verify {
    pub async fn run(self, session: &Session) -> Result {
        let working = output::spinner("recomputing");
        let verification: Verification = self.edition.get(&session.client, &["verification"]).json().await?;
        drop(working);
        let Verification {
            run,
            matches,
            published_digest,
            recomputed_digest,
            published_sha256,
            recomputed_sha256,
        } = &verification;
        session.print(&verification, |_| {
            let verdict = if *matches { "matches" } else { "DOES NOT MATCH" };
            let figures = change(published_digest.clone(), recomputed_digest.clone());
            let file = change(published_sha256.clone(), recomputed_sha256.clone());
            format!("{} for {}, revision {}, {verdict} its inputs.\nFigures digest: {figures}\nFile SHA-256:   {file}", run.report, run.period, run.revision)
        })?;
        if *matches {
            Ok(())
        } else {
            Err(Failure::because("the recomputed report differs from the published one"))
        }
    }
}
