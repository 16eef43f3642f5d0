//! The options that every command takes, and the folder or deployment that they lead to.

use std::{env, ffi::OsString, fmt::Display, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    client::{Client, Folder, Place, Remote},
    failure::{Failure, Result},
    output,
};

const DEFAULT_FOLDER: &str = ".daybook";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The tenant; it may be left out when there is only one
    #[arg(long, global = true, value_name = "ID")]
    pub tenant: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder to work on [env: DAYBOOK_DATA] [default: .daybook]
    #[arg(long, global = true, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The deployment to work on, with a key in DAYBOOK_KEY [env: DAYBOOK_URL]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// Set the clock, on a folder only, as in 2026-06-12T08:00:00+08:00
    #[arg(long, global = true, value_name = "INSTANT")]
    pub now: Option<Timestamp>,
}

pub struct Session {
    pub client: Client,
    pub json: bool,
}

impl Options {
    /// A folder that does not exist reads as empty, so that a slip leaves nothing behind.
    pub fn open(self) -> Result<Session> {
        self.session(false)
    }

    /// For the commands with which a folder can begin.
    pub fn open_or_create(self) -> Result<Session> {
        self.session(true)
    }

    pub fn names_a_place(&self) -> bool {
        self.named_places() != (None, None)
    }

    /// The command line wins over the environment.
    fn named_places(&self) -> (Option<PathBuf>, Option<String>) {
        if self.data.is_some() || self.url.is_some() {
            return (self.data.clone(), self.url.clone());
        }
        (variable("DAYBOOK_DATA").map(PathBuf::from), text_variable("DAYBOOK_URL"))
    }

    fn session(self, may_create: bool) -> Result<Session> {
        let usage = |message: &str| Err(Failure::Usage(message.to_owned()));
        let place = match self.named_places() {
            (Some(_), Some(_)) => {
                return usage("both a folder and a deployment are named; choose with --data or --url");
            }
            (None, Some(_)) if self.now.is_some() => return usage("--now works on a folder only"),
            (None, Some(url)) => Place::Remote(Remote::new(&url, text_variable("DAYBOOK_KEY"))?),
            (data, None) => Place::Folder(Folder::open(
                &data.unwrap_or_else(|| DEFAULT_FOLDER.into()),
                self.now,
                may_create,
            )?),
        };
        Ok(Session { client: Client::new(place, self.tenant), json: self.json })
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

impl Session {
    /// Prints the result: as JSON if that was asked for, or else as `for_people` puts it.
    pub fn print<T: Serialize, Text: Display>(
        &self,
        result: &T,
        for_people: impl FnOnce(&T) -> Text,
    ) -> Result {
        if self.json { output::print_json(result) } else { output::print(for_people(result)) }
    }

    /// The same for a list. An empty one is only a message, to people.
    pub fn print_list<T: Serialize, Text: Display>(
        &self,
        items: &[T],
        if_none: &str,
        for_people: impl FnOnce(&[T]) -> Text,
    ) -> Result {
        if items.is_empty() && !self.json {
            output::tell(if_none);
            return Ok(());
        }
        self.print(&items, |items| for_people(items))
    }
}
