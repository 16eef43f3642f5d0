//! The commands, in the order that `--help` lists them.

mod apply;
mod audit;
mod completions;
mod key;
mod tenant;

use crate::{failure::Result, session::Options};

#[derive(clap::Subcommand)]
pub enum Command {
    Apply(apply::Apply),
    Reports(apply::Reports),
    Tenant(tenant::Tenant),
    Key(key::Key),
    Audit(audit::Audit),
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self, options: Options) -> Result {
        match self {
            Self::Apply(command) => command.run(&options.open_or_create()?).await,
            Self::Reports(command) => command.run(&options.open()?).await,
            Self::Tenant(command) => command.run(options).await,
            Self::Key(command) => command.run(options).await,
            Self::Audit(command) => command.run(&options.open()?).await,
            Self::Completions(command) => command.run(),
        }
    }
}
