use axum::http::Method;
use daybook_engine::{FeedSettings, FeedState, FeedView};
use daybook_readers::database::Extract;
use jiff::SignedDuration;

use crate::{
    client::Client,
    failure::{Failure, Result},
    output,
    session::Session,
    table::{Table, cell, instant},
};

/// Add, list or remove feeds that are pulled from PostgreSQL
///
/// A feed is a table or a query. It is one tenant's, or serves many through a tenant column.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook feed set orders --table orders
  daybook feed set orders --table orders --tenant-column shop_id --time-column paid_at --type payment
  daybook feed set refunds --query \"select * from refunds where state = 'done'\" --type refund
  daybook feed list")]
pub struct Feed {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a feed, or replace its settings
    Set(Box<Set>),
    /// List feeds, and how far each is complete
    List,
    /// Stop pulling a feed; its events stay
    Remove { name: String },
}

#[derive(clap::Args)]
struct Set {
    /// As reports name it in `feeds`
    name: String,
    /// It may be left out when there is only one
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// A table or view
    #[arg(long, required_unless_present = "query", conflicts_with = "query")]
    table: Option<String>,
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// What identifies a row; repeatable [default: id]
    #[arg(long, value_name = "COLUMN")]
    id_column: Vec<String>,
    /// When the event happened [default: time, or else created_at]
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// When the row was last written [default: updated_at]
    #[arg(long, value_name = "COLUMN")]
    change_column: Option<String>,
    /// What holds each row's tenant, in place of --tenant
    #[arg(long, value_name = "COLUMN")]
    tenant_column: Option<String>,
    /// Serve only this group's members
    #[arg(long, requires = "tenant_column")]
    group: Option<String>,
    /// Every row's type [default: the column `type`, or else event]
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    #[arg(long, value_name = "COLUMN")]
    type_column: Option<String>,
    /// The currency of the rows that name none
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// [default: currency, if there is one]
    #[arg(long, value_name = "COLUMN")]
    currency_column: Option<String>,
    /// The zone that `timestamp without time zone` columns are in
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The longest time between pulls [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    every: Option<u32>,
    /// How much earlier than the start of its transaction a row's times may be [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    grace: Option<u32>,
    /// How many recent days are searched for deleted rows [default: 7]
    #[arg(long, value_name = "N")]
    compare_days: Option<u32>,
    /// The longest time between those searches [default: 6h]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    compare_every: Option<u32>,
    /// Change the source of a feed that has been pulled, and remove the events that the new one lacks
    #[arg(long)]
    replace: bool,
}

pub(super) fn seconds(text: &str) -> std::result::Result<u32, &'static str> {
    let duration =
        text.parse::<SignedDuration>().ok().and_then(|duration| duration.as_secs().try_into().ok());
    duration.or(text.parse().ok()).ok_or("write a length of time such as 30s, 5m or 2h")
}

impl Feed {
    pub async fn run(self, session: &Session) -> Result {
        let client = &session.client;
        let one = |feed: &FeedView| table(std::slice::from_ref(feed));
        match self.action {
            Action::Set(set) => {
                let request =
                    client.request(Method::PUT, &["feeds", &set.name]).query(&[("replace", set.replace)]);
                let feed: FeedView = request.json_body(&set.settings()).json().await?;
                output::tell(format!("It is pulled on schedule. To pull it now: daybook pull {}", feed.feed));
                session.print(&feed, one)
            }
            Action::List => {
                let feeds = client.get(&["feeds"]).items(usize::MAX).await?;
                session.print_list(&feeds, "No feeds yet. Add one with `daybook feed set`.", table)
            }
            Action::Remove { name } => {
                let tenant = match find(client, Some(&name)).await?.as_slice() {
                    [only] if client.tenant.is_none() => only.tenant.clone(),
                    _ => client.tenant.clone(),
                };
                let request = client.request(Method::DELETE, &["feeds", &name]).tenant(tenant.as_deref());
                session.print(&request.json().await?, one)
            }
        }
    }
}

impl Set {
    fn settings(self) -> FeedSettings {
        let usual = FeedSettings::default();
        FeedSettings {
            database: self.database,
            source: Extract {
                table: self.table,
                query: self.query,
                id_column: self.id_column,
                time_column: self.time_column,
                change_column: self.change_column,
                tenant_column: self.tenant_column,
                event_type: self.event_type,
                type_column: self.type_column,
                currency: self.currency,
                currency_column: self.currency_column,
                timezone: self.timezone,
            },
            group: self.group,
            every_seconds: self.every.unwrap_or(usual.every_seconds),
            grace_seconds: self.grace.unwrap_or(usual.grace_seconds),
            compare_days: self.compare_days.unwrap_or(usual.compare_days),
            compare_every_seconds: self.compare_every.unwrap_or(usual.compare_every_seconds),
        }
    }
}

/// The feeds of that name, or all. With `--tenant`, only its own and the shared ones.
pub(super) async fn find(client: &Client, name: Option<&str>) -> Result<Vec<FeedView>> {
    let mut feeds: Vec<FeedView> = client.get(&["feeds"]).tenant(None).items(usize::MAX).await?;
    feeds.retain(|feed| client.tenant.is_none() || feed.tenant.is_none() || feed.tenant == client.tenant);
    if feeds.is_empty() {
        return Err(Failure::because(
            "there is no feed to pull from a database; add one with `daybook feed set`",
        ));
    }
    if let Some(name) = name.filter(|name| feeds.iter().all(|feed| feed.feed != *name)) {
        return Err(daybook_model::unknown("feed", name, feeds.iter().map(|feed| &feed.feed)).into());
    }
    feeds.retain(|feed| name.is_none_or(|name| feed.feed == name));
    Ok(feeds)
}

fn table(feeds: &[FeedView]) -> Table {
    let mut table = Table::new(["feed", "tenant", "database", "state", "complete through", "lag", "reason"]);
    for feed in feeds {
        let problem = feed.pull.as_ref().and_then(|pull| pull.problems.first());
        let state = match feed.state {
            FeedState::Idle => "idle",
            FeedState::Pulling => "pulling",
            FeedState::Failed => "failed",
        };
        table.row([
            feed.feed.clone(),
            cell(
                feed.tenant.clone().or(feed
                    .settings
                    .source
                    .tenant_column
                    .as_ref()
                    .map(|column| format!("by {column}"))),
            ),
            cell(feed.settings.database.as_ref()),
            state.to_owned(),
            cell(feed.complete_through.map(instant)),
            cell(feed.lag_seconds.map(|lag| format!("{lag}s"))),
            cell(feed.failure.as_ref().or(problem).or(feed.waiting_for.as_ref())),
        ]);
    }
    table
}
