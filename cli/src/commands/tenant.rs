use axum::http::Method;
use daybook_web::api::tenants::TenantView;
use serde_json::json;

use crate::{
    client::Place,
    failure::{Failure, Result},
    output,
    session::{Options, Session},
    table::{Table, cell},
};

/// Create, list, change, disable or delete tenants
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook tenant create acme --timezone Asia/Shanghai --group shops
  daybook tenant update acme --day-starts 04:00
  daybook tenant disable acme --reason \"unpaid since May\"")]
pub struct Tenant {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a tenant
    Create {
        id: String,
        /// An IANA zone, such as Europe/London
        #[arg(long, value_name = "ZONE")]
        timezone: String,
        /// Give it every present and future definition of this group
        #[arg(long)]
        group: Option<String>,
        #[command(flatten)]
        starts: Starts,
    },
    /// List all tenants
    List,
    /// Change a tenant's calendar, from a day boundary that is still to come
    Update {
        id: String,
        /// An IANA zone, such as Europe/London
        #[arg(long, value_name = "ZONE")]
        timezone: Option<String>,
        #[command(flatten)]
        starts: Starts,
    },
    /// Stop a tenant's keys, runs and downloads, and keep its data
    Disable {
        id: String,
        /// Told to whoever is refused, and kept in the audit log
        #[arg(long, default_value = super::NO_REASON)]
        reason: String,
    },
    /// Undo `disable`; the periods that it missed are then made
    Enable { id: String },
    /// Delete a tenant with all of its events, reports and keys, for good
    Delete {
        id: String,
        /// Do not ask for confirmation
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Starts {
    /// When its business day starts; 00:00 for a new tenant
    #[arg(long, value_name = "HH:MM")]
    day_starts: Option<String>,
    /// The first day of its week; monday for a new tenant
    #[arg(long, value_name = "DAY")]
    week_starts: Option<String>,
}

impl Tenant {
    pub async fn run(self, options: Options) -> Result {
        let session = if matches!(self.action, Action::Create { .. }) {
            options.open_or_create()
        } else {
            options.open()
        }?;
        let client = &session.client;
        let request = match self.action {
            Action::List => return list(&session).await,
            Action::Delete { id, yes } => return delete(&session, &id, yes).await,
            Action::Create { id, timezone, group, starts: Starts { day_starts, week_starts } } => {
                let tenant = json!({
                    "tenant": id, "timezone": timezone, "group": group,
                    "day_starts": day_starts, "week_starts": week_starts,
                });
                client.post(&["tenants"], &tenant)
            }
            Action::Update { id, timezone, starts: Starts { day_starts, week_starts } } => {
                let change =
                    json!({ "timezone": timezone, "day_starts": day_starts, "week_starts": week_starts });
                client.request(Method::PATCH, &["tenants", &id]).json_body(&change)
            }
            Action::Disable { id, reason } => {
                client.post(&["tenants", &id, "disable"], &json!({ "reason": reason }))
            }
            Action::Enable { id } => client.request(Method::POST, &["tenants", &id, "enable"]),
        };
        session.print(&request.tenant(None).json().await?, |tenant| table(std::slice::from_ref(tenant)))
    }
}

async fn delete(session: &Session, id: &str, is_confirmed: bool) -> Result {
    let client = &session.client;
    client.get(&["tenants", id]).send().await?;
    let warning = format!("This deletes every event, report and key of {id}, for good.");
    if !is_confirmed && output::ask(&format!("{warning} Type its name to go on:"))?.as_deref() != Some(id) {
        return Err(Failure::because(format!(
            "not confirmed, so {id} was not deleted; --yes confirms it without a terminal"
        )));
    }
    let deleted: TenantView =
        client.request(Method::DELETE, &["tenants", id]).query(&[("confirm", id)]).json().await?;
    if let Place::Folder(folder) = &client.place {
        folder.engine.drain().await?;
    }
    session.print(&deleted, |deleted| format!("Deleted {}.", deleted.tenant))
}

async fn list(session: &Session) -> Result {
    let tenants = session.client.get(&["tenants"]).items(usize::MAX).await?;
    session.print_list(
        &tenants,
        "No tenants yet. Make one with `daybook apply` or `daybook tenant create`.",
        table,
    )
}

fn table(tenants: &[TenantView]) -> Table {
    let mut table = Table::new(["tenant", "timezone", "day starts", "week starts", "group", "state"]);
    for TenantView { tenant, timezone, day_starts, week_starts, group, state, reason, .. } in tenants {
        let state = reason.as_ref().map_or_else(|| state.clone(), |reason| format!("{state}: {reason}"));
        table.row([tenant, timezone, day_starts, week_starts, &cell(group.as_ref()), &state]);
    }
    table
}
