mod flags;
mod upload;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use daybook_engine::{ImportCounts, ImportReceipt, ImportRequest};
use daybook_readers::{FileSource, Source};

pub use flags::Flags;

use crate::{
    client::{Client, Place},
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
    table::{Table, cell, instant},
};

/// Read events from files: CSV, TSV, JSON, JSON Lines, xlsx or Parquet, gzipped too
///
/// Columns named type, id, time and currency need no flag, and every other column is kept as a
/// field. The files are taken whole or not at all, and what is there already is not counted again.
/// An import that would probably double or destroy figures stops, and names the way on.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook import sales.csv --dry-run
  daybook import june/*.csv --type payment --id-column OrderNo --time-column PaidAt
  daybook import all-shops.jsonl.gz --tenant-column shop
  daybook import payouts.xlsx --mapping stripe")]
pub struct Import {
    /// One or more files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take the flags of [mappings.NAME] in the definitions; flags given here win
    #[arg(long, value_name = "NAME")]
    mapping: Option<String>,
    /// Show how the files are understood and what would change, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Add the rows beside the events that are there
    #[arg(long, conflicts_with = "replace")]
    append: bool,
    /// Replace the feed's events in the files' time span
    #[arg(long)]
    replace: bool,
    /// Go on past every stop
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Import {
    pub async fn run(self, session: &Session) -> Result {
        let Self { files, mapping, dry_run, append, replace, yes, flags } = self;
        let client = &session.client;
        let mut request =
            ImportRequest { tenant: None, flags: flags.into(), mapping, append, replace, yes, dry_run };
        request.tenant = recipient(client, &request).await?;
        let sources = files.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        let receipt = match &client.place {
            Place::Remote(remote) => upload::import(client, remote, request, &sources).await?,
            Place::Folder(folder) => {
                let bar =
                    output::byte_progress("importing", sources.iter().map(|source| source.size()).sum());
                let progress = |bytes| bar.set_position(bytes);
                let names: Vec<&str> = sources.iter().map(|source| source.name()).collect();
                let import = folder.engine.import(&request, &sources, &progress);
                folder.engine.audited_import(&daybook_engine::Actor::Owner, &request, &names, import).await?
            }
        };
        if !dry_run {
            receipt.files.iter().flat_map(remarks).for_each(output::tell);
        }
        session.print(&receipt, |receipt| if dry_run { preview(receipt) } else { summary(receipt) })
    }
}

pub fn open(path: &Path) -> Result<Arc<dyn Source>> {
    let source = if path.as_os_str() == "-" {
        FileSource::spool("standard input", io::stdin().lock())
    } else {
        FileSource::open(path)
    };
    Ok(Arc::new(source.map_err(|error| Failure::of_file(path, error))?))
}

/// None leaves it to a tenant column, or to the key.
async fn recipient(client: &Client, request: &ImportRequest) -> Result<Option<String>> {
    if request.flags.tenant_column.is_some() {
        return Ok(client.tenant.clone());
    }
    match client.tenant_unless_keyed().await {
        Ok(name) => Ok(name.map(str::to_owned)),
        Err(Failure::Usage(_)) if request.mapping.is_some() => Ok(None),
        Err(Failure::Usage(choices)) => Err(Failure::Usage(format!("{choices}; or name a --tenant-column"))),
        Err(failure) => Err(failure),
    }
}

fn remarks(file: &daybook_readers::Summary) -> Vec<String> {
    let notes = file.adjustments().into_iter().map(|note| format!("note: {}: {note}", file.file));
    notes.chain(file.warnings.iter().map(|warning| format!("warning: {}: {warning}", file.file))).collect()
}

fn in_words(counts: &ImportCounts) -> String {
    let ImportCounts { added, repeated, corrected, removed, outdated, void, .. } = counts;
    let rare = [(removed, "removed"), (outdated, "older than what is there"), (void, "still void")]
        .into_iter()
        .filter(|(number, _)| **number > 0);
    let rare: String = rare.map(|(number, fate)| format!(", {number} {fate}")).collect();
    format!("{added} added, {repeated} repeated, {corrected} corrected{rare}")
}

fn summary(receipt: &ImportReceipt) -> String {
    let whose = match receipt.tenants.as_slice() {
        [only] => only.clone(),
        tenants => count(tenants.len(), "tenant"),
    };
    let name = receipt.import.as_ref().map_or_default(|import| format!("\nImport {import}"));
    format!("Read {} for {whose}: {}.{name}", count(receipt.counts.read, "event"), in_words(&receipt.counts))
}

fn preview(receipt: &ImportReceipt) -> String {
    let files = receipt.files.iter().map(|file| format!("{}\n\n", file.to_string().trim_end()));
    let stops = receipt.stops.iter().map(|stop| format!("It would stop: {stop}\n"));
    format!("{}{}\nDry run: nothing was stored.", files.chain(stops).collect::<String>(), summary(receipt))
}

/// List a tenant's imports, newest first
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook imports --tenant acme")]
pub struct Imports {}

impl Imports {
    pub async fn run(self, session: &Session) -> Result {
        let imports: Vec<daybook_engine::Import> = session.client.get(&["imports"]).items(usize::MAX).await?;
        session.print_list(&imports, "No imports.", |imports| {
            let mut table = Table::new(["import", "at", "files", "events", "undone"]);
            for import in imports {
                let files = match import.files.as_slice() {
                    [first, _, _, ..] => format!("{first} and {} more", import.files.len() - 1),
                    few => few.join(", "),
                };
                let undone = cell(import.undone.as_ref().map(|undone| &undone.reason));
                table.row([
                    import.import.to_string(),
                    instant(import.at),
                    files,
                    in_words(&import.counts),
                    undone,
                ]);
            }
            table
        })
    }
}
