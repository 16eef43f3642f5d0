//! The commands, in the order that `--help` lists them.

mod apply;
mod audit;
mod backfill;
mod close;
mod completions;
mod database;
mod deliveries;
mod demo;
mod explain;
mod feed;
mod import;
mod init;
mod key;
mod operations;
mod pull;
mod query;
mod runs;
mod serve;
mod show;
mod stats;
mod subscription;
mod tenant;
mod upkeep;
mod void;

use crate::{failure::Result, session::Options};

const NO_REASON: &str = "no reason was given";

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Apply(apply::Apply),
    Reports(apply::Reports),
    Tenant(tenant::Tenant),
    Import(import::Import),
    Imports(import::Imports),
    Database(database::Database),
    Feed(feed::Feed),
    Pull(pull::Pull),
    Void(void::Void),
    Restore(void::Restore),
    Seal(void::Seal),
    Query(query::Query),
    Stats(stats::Stats),
    Close(close::Close),
    Show(show::Show),
    Download(show::Download),
    Rerun(runs::Rerun),
    Request(runs::RequestReport),
    Diff(explain::Diff),
    Events(explain::Events),
    Manifest(explain::Manifest),
    Verify(explain::Verify),
    Subscription(subscription::Subscription),
    Deliveries(deliveries::Deliveries),
    Resend(deliveries::Resend),
    Serve(serve::Serve),
    Tick(operations::Tick),
    Status(operations::Status),
    Runs(runs::Runs),
    Retry(runs::Retry),
    Cancel(runs::Cancel),
    Backfill(backfill::Backfill),
    Backfills(backfill::Backfills),
    CancelBackfill(backfill::CancelBackfill),
    Check(upkeep::Check),
    Backup(upkeep::Backup),
    Key(key::Key),
    Audit(audit::Audit),
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self, options: Options) -> Result {
        match self {
            Self::Demo(command) => command.run(options).await,
            Self::Init(command) => command.run(&options),
            Self::Apply(command) => command.run(options).await,
            Self::Reports(command) => command.run(&options.open()?).await,
            Self::Tenant(command) => command.run(options).await,
            Self::Import(command) => command.run(&options.open()?).await,
            Self::Imports(command) => command.run(&options.open()?).await,
            Self::Database(command) => command.run(options).await,
            Self::Feed(command) => command.run(&options.open()?).await,
            Self::Pull(command) => command.run(&options.open()?).await,
            Self::Void(command) => command.run(&options.open()?).await,
            Self::Restore(command) => command.run(&options.open()?).await,
            Self::Seal(command) => command.run(&options.open()?).await,
            Self::Query(command) => command.run(&options.open()?).await,
            Self::Stats(command) => command.run(&options.open()?).await,
            Self::Close(command) => command.run(&options.open()?).await,
            Self::Show(command) => command.run(&options.open()?).await,
            Self::Download(command) => command.run(&options.open()?).await,
            Self::Rerun(command) => command.run(&options.open()?).await,
            Self::Request(command) => command.run(&options.open()?).await,
            Self::Diff(command) => command.run(&options.open()?).await,
            Self::Events(command) => command.run(&options.open()?).await,
            Self::Manifest(command) => command.run(&options.open()?).await,
            Self::Verify(command) => command.run(&options.open()?).await,
            Self::Subscription(command) => command.run(&options.open()?).await,
            Self::Deliveries(command) => command.run(&options.open()?).await,
            Self::Resend(command) => command.run(&options.open()?).await,
            Self::Serve(command) => command.run(&options.open_or_create()?).await,
            Self::Tick(command) => command.run(&options.open()?).await,
            Self::Status(command) => command.run(&options.open()?).await,
            Self::Runs(command) => command.run(&options.open()?).await,
            Self::Retry(command) => command.run(&options.open()?).await,
            Self::Cancel(command) => command.run(&options.open()?).await,
            Self::Backfill(command) => command.run(&options.open()?).await,
            Self::Backfills(command) => command.run(&options.open()?).await,
            Self::CancelBackfill(command) => command.run(&options.open()?).await,
            Self::Check(command) => command.run(&options.open()?).await,
            Self::Backup(command) => command.run(&options.open()?).await,
            Self::Key(command) => command.run(options).await,
            Self::Audit(command) => command.run(&options.open()?).await,
            Self::Completions(command) => command.run(),
        }
    }
}

fn pair(text: &str) -> std::result::Result<String, &'static str> {
    if text.contains('=') { Ok(text.to_owned()) } else { Err("write it as FIELD=VALUE") }
}
