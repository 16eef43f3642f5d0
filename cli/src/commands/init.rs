use std::{fs, path::PathBuf};

use daybook_model::{Mapping, Zone};
use daybook_storage::{Clock, SystemClock};
use serde_json::json;

use super::import::{self, Flags};
use crate::{
    failure::{Failure, Result},
    output,
    session::Options,
};

const DEFAULT_TENANT: &str = "main";

/// Draft a daybook.toml and the import command from a data file
///
/// It prints the draft, and saves it unless that would overwrite something. The tenant's zone
/// is that of --timezone, or else UTC.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook init sales.csv --tenant acme --timezone Europe/London")]
pub struct Init {
    file: PathBuf,
    /// Where to save the draft
    #[arg(short, long, value_name = "FILE", default_value = "daybook.toml")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

impl Init {
    pub fn run(self, options: &Options) -> Result {
        let mut mapping = Mapping::from(self.flags);
        let zone = mapping.timezone.take().map(|name| Zone::named(&name)).transpose()?;
        let tenant = options.tenant.as_deref().unwrap_or(DEFAULT_TENANT);
        let now = options.now.unwrap_or_else(|| SystemClock::default().now());
        let draft = daybook_readers::draft(
            import::open(&self.file)?,
            &mapping,
            tenant,
            zone.as_ref().unwrap_or(&Zone::utc()),
            now,
        );
        let daybook_readers::Draft { definitions, command, last_day, mut notes, .. } =
            draft.map_err(Failure::because)?;
        if zone.is_none() {
            notes.push(
                "days are cut in UTC; set the tenant's `timezone` before you apply the draft".to_owned(),
            );
        }
        let is_free = !fs::metadata(&self.output).is_ok_and(|there| there.len() > 0);
        if is_free {
            fs::write(&self.output, &definitions).map_err(|error| Failure::of_file(&self.output, error))?;
        }
        if options.json {
            let saved = is_free.then(|| self.output.to_string_lossy());
            return output::print_json(
                &json!({ "definitions": definitions, "command": command, "notes": notes, "saved": saved }),
            );
        }
        output::print_file(definitions.as_bytes())?;
        notes.iter().for_each(|note| output::tell(format!("note: {note}")));
        let path = self.output.display();
        output::tell(if is_free {
            format!("\nSaved as {path}. Read it, then:")
        } else {
            format!("\n{path} exists, and was left alone. Merge the draft into it, then:")
        });
        output::tell(format!("  daybook apply {path}\n  {command}"));
        if let Some(day) = last_day {
            output::tell(format!("  daybook close --date {day}"));
        }
        Ok(())
    }
}
