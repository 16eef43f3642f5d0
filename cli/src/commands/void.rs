//! Withdrawing events, bringing them back, and sealing a feed.

use std::collections::BTreeMap;

use daybook_engine::{EventName, Import};
use daybook_model::Decimal;
use daybook_web::api::events::Changed;
use serde_json::json;

use crate::{failure::Result, output::count, session::Session, table::instant};

/// Withdraw events, or undo a whole import
///
/// A voided event counts no more, even if it is sent again. Undoing an import removes what it
/// added and brings back what it replaced, and the file can then be imported again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook void --type payment --id p1 --id p2 --reason \"test orders\"
  daybook void --import 0664128cedefcaee872724 --reason \"wrong file\"")]
pub struct Void {
    /// The events' type
    #[arg(long = "type", value_name = "TYPE", required_unless_present = "import")]
    event_type: Option<String>,
    /// An event's id; repeatable
    #[arg(long = "id", value_name = "ID", required_unless_present = "import")]
    ids: Vec<String>,
    /// The events' feed, if they have one
    #[arg(long)]
    feed: Option<String>,
    /// Undo this import, as `daybook imports` lists it
    #[arg(long, value_name = "ID", conflicts_with_all = ["event_type", "ids", "feed"])]
    import: Option<String>,
    /// Why; it is kept in the audit log
    #[arg(long, required_unless_present = "import")]
    reason: Option<String>,
}

impl Void {
    pub async fn run(self, session: &Session) -> Result {
        let reason = self.reason.unwrap_or_else(|| super::NO_REASON.to_owned());
        let Some(import) = self.import else {
            let events = Restore {
                event_type: self.event_type.unwrap_or_default(),
                ids: self.ids,
                feed: self.feed,
                reason,
            };
            return events.change(session, "void", "Voided").await;
        };
        let undone: Import =
            session.client.post(&["imports", &import, "void"], &json!({ "reason": reason })).json().await?;
        session.print(&undone, |import| {
            let repeaters = import.undone.iter().flat_map(|undone| &undone.repeated_by);
            let advice = repeaters.map(|later| format!("\nImport {later} repeated rows of that time. If any went with this one, import its files again."));
            format!("Undid the import of {}.{}", import.files.join(", "), advice.collect::<String>())
        })
    }
}

/// Bring voided events back
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook restore --type payment --id p1 --reason \"it was a real order\"")]
pub struct Restore {
    /// The events' type
    #[arg(long = "type", value_name = "TYPE")]
    event_type: String,
    /// An event's id; repeatable
    #[arg(long = "id", value_name = "ID", required = true)]
    ids: Vec<String>,
    /// The events' feed, if they have one
    #[arg(long)]
    feed: Option<String>,
    /// Why; it is kept in the audit log
    #[arg(long, default_value = super::NO_REASON)]
    reason: String,
}

impl Restore {
    pub async fn run(self, session: &Session) -> Result {
        self.change(session, "restore", "Restored").await
    }

    async fn change(self, session: &Session, action: &str, done: &str) -> Result {
        let name = |id| EventName { feed: self.feed.clone(), event_type: self.event_type.clone(), id };
        let events: Vec<_> = self.ids.iter().cloned().map(name).collect();
        let request =
            session.client.post(&["events", action], &json!({ "events": events, "reason": self.reason }));
        session.print(&request.json().await?, |Changed { changed }: &Changed| {
            match events.len() as u64 - changed {
                0 => format!("{done} {}.", count(*changed, "event")),
                others => format!("{done} {}; {others} needed no change.", count(*changed, "event")),
            }
        })
    }
}

/// State that a feed is complete through a day
///
/// Reports that list the feed wait for this. Control totals that disagree with the day's events
/// block publication, until the missing events or a corrected seal arrive.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook seal orders --date 2026-06-11 --expect orders=1520 --expect gross=30417.50")]
pub struct Seal {
    feed: String,
    /// The last day that is complete
    #[arg(long)]
    date: String,
    /// What a metric must come to over the feed's events of that day; repeatable
    #[arg(long, value_name = "METRIC=VALUE", value_parser = control_total)]
    expect: Vec<(String, Decimal)>,
}

fn control_total(text: &str) -> std::result::Result<(String, Decimal), String> {
    let (metric, value) = text.rsplit_once('=').ok_or("write it as METRIC=VALUE")?;
    Ok((metric.to_owned(), Decimal::parse(value).map_err(|error| error.to_string())?))
}

impl Seal {
    pub async fn run(self, session: &Session) -> Result {
        let expect: BTreeMap<_, _> = self.expect.into_iter().collect();
        let request = json!({ "feed": self.feed, "date": self.date, "expect": expect });
        let seal: daybook_engine::Seal = session.client.post(&["seals"], &request).json().await?;
        session.print(&seal, |seal| {
            let end = instant(seal.window.end);
            let totals = if expect.is_empty() {
                ""
            } else {
                "\nOnly reports that list it in `feeds` check its totals."
            };
            format!("Sealed {} through {}, which ends at {end}.{totals}", seal.feed, self.date)
        })
    }
}
