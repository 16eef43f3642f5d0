//! Checking a store, mending it, and backing a folder up.

use std::path::{Path, PathBuf};

use daybook_engine::{Finding, Remedy};
use daybook_storage::folder;
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::{
    client::{Client, Folder, Place},
    failure::{Failure, Result},
    output::{self, count},
    session::Session,
};

/// Mending a manifest or a page brings what lies beneath it into view. No tree is this deep.
const MENDING_ROUNDS_MAX: usize = 16;

/// Read and verify everything that is stored
///
/// It names whatever is damaged or missing, and then exits with 1. Work may go on meanwhile.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook check
  daybook check --tenant acme
  daybook check --mend --from backups/monday")]
pub struct Check {
    /// On a folder, mend what can be made again from the events
    #[arg(long)]
    mend: bool,
    /// Also take damaged or missing objects from this backup
    #[arg(long, value_name = "DIR", requires = "mend")]
    from: Option<PathBuf>,
}

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    check: daybook_engine::Check,
    /// What SQLite finds wrong with a folder's database.
    database_faults: Vec<String>,
    /// The keys of the objects that were mended.
    mended: Vec<String>,
}

impl Check {
    pub async fn run(self, session: &Session) -> Result {
        let working = output::spinner("checking");
        let mended = if self.mend { self.mend(&session.client).await? } else { Vec::new() };
        let checked = Checked { mended, ..check(&session.client).await? };
        drop(working);
        session.print(&checked, Checked::for_people)?;
        checked.require_sound("the store")
    }

    async fn mend(&self, client: &Client) -> Result<Vec<String>> {
        let engine = &client.folder("check --mend")?.engine;
        let backup = self.from.as_deref().map(open_store).transpose()?;
        let mut mended = Vec::new();
        for _ in 0..MENDING_ROUNDS_MAX {
            let before = mended.len();
            for finding in engine.check_whole(client.tenant.as_deref()).await?.findings {
                if !mended.contains(&finding.key)
                    && engine.mend(&finding, backup.as_ref().map(|backup| &backup.storage)).await?
                {
                    mended.push(finding.key);
                }
            }
            if mended.len() == before {
                break;
            }
        }
        Ok(mended)
    }
}

fn open_store(path: &Path) -> Result<Folder> {
    folder::require_store(path).map_err(Failure::because)?;
    Folder::open(path, None, false)
}

async fn check(client: &Client) -> Result<Checked> {
    let database_faults = match &client.place {
        Place::Folder(place) => folder::database_faults(&place.path).map_err(Failure::because)?,
        Place::Remote(_) => Vec::new(),
    };
    let mut check = daybook_engine::Check::default();
    loop {
        let part = client.get(&["check"]).query(&[("after", &check.next)]).json().await?;
        check.absorb(part);
        if check.next.is_none() {
            return Ok(Checked { check, database_faults, mended: Vec::new() });
        }
    }
}

impl Checked {
    fn require_sound(&self, what: &str) -> Result {
        match self.check.findings.len() + self.database_faults.len() {
            0 => Ok(()),
            faults => Err(Failure::because(format!("{what} has {}", count(faults, "fault")))),
        }
    }

    fn for_people(&self) -> String {
        let Self { check, database_faults, mended } = self;
        let mut parts: Vec<String> = mended.iter().map(|key| format!("Mended {key}")).collect();
        parts.extend(database_faults.iter().map(|fault| {
            format!("daybook.sqlite is damaged: {fault}\n  to do:   {}\n", advice(Remedy::RestoreTable))
        }));
        parts.extend(check.findings.iter().map(describe));
        let is_sound = check.findings.is_empty() && database_faults.is_empty();
        parts.push(format!(
            "Checked {}, {} and {} ({}){}",
            count(check.tenants, "tenant"),
            count(check.items, "item"),
            count(check.objects, "object"),
            DecimalBytes(check.bytes),
            if is_sound { ": all is sound." } else { "." }
        ));
        parts.join("\n")
    }
}

fn describe(Finding { tenant, problem, affects, remedy, .. }: &Finding) -> String {
    let whose = tenant.as_ref().map_or_default(|tenant| format!("{tenant}: "));
    format!("{whose}{problem}\n  affects: {affects}\n  to do:   {}\n", advice(*remedy))
}

fn advice(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::Discard => "nothing is lost; delete it, as `daybook check --mend` does on a folder",
        Remedy::Rebuild => "put it back from a backup; on a folder, `daybook check --mend` builds it again",
        Remedy::CopyObject => "put it back from a backup; on a folder, `daybook check --mend --from BACKUP`",
        Remedy::RestoreTable => "restore the latest backup, and send again what came after it",
    }
}

/// Copy a folder as it is at one moment, and check the copy
///
/// Commands and a server may go on working. The copy is a folder like any other, and appears only
/// when it is whole. To restore one, back it up to the place where it is wanted.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook backup backups/monday
  daybook backup .daybook --data backups/monday")]
pub struct Backup {
    /// Where to put the copy; it must not exist
    #[arg(value_name = "DIR")]
    target: PathBuf,
}

impl Backup {
    pub async fn run(self, session: &Session) -> Result {
        if session.client.tenant.is_some() {
            return Err(Failure::Usage("a backup holds every tenant; leave out --tenant".to_owned()));
        }
        let working = output::spinner("copying");
        folder::back_up(&session.client.folder("backup")?.path, &self.target).map_err(Failure::because)?;
        let checked = check(&Client::new(Place::Folder(open_store(&self.target)?), None)).await?;
        drop(working);
        let target = self.target.display();
        session.print(&checked, |checked| format!("Copied to {target}.\n{}", checked.for_people()))?;
        checked.require_sound("the copy is kept, but it")
    }
}
