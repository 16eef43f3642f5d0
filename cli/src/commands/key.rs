use axum::http::Method;
use clap::builder::PossibleValuesParser;
use daybook_engine::access::{KeyId, KeyInfo, NewKey, Role};
use daybook_web::api::tenants::TenantView;
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    output,
    session::{Options, Session},
    table::{Table, cell, instant},
};

/// Create, list or revoke keys to the API
///
/// An operator may do everything, for all tenants. An admin may do everything in one tenant.
/// A writer only sends events. A viewer only reads.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook key create --role writer --tenant acme --name checkout
  daybook key create --role viewer --tenant acme --report sales
  daybook key revoke operator-1a2b3c4d")]
pub struct Key {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a key, which is shown only this once
    Create {
        #[arg(long, value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name)))]
        role: String,
        /// Limit a viewer to this report, without live queries or events; repeatable
        #[arg(long = "report", value_name = "REPORT")]
        reports: Vec<String>,
        /// Says in lists whom the key is for
        #[arg(long)]
        name: Option<String>,
    },
    /// List keys, without their secrets
    List,
    /// Revoke a key, at once
    Revoke {
        /// As `daybook key list` shows it, or the key itself
        id: String,
    },
}

impl Key {
    pub async fn run(self, options: Options) -> Result {
        match self.action {
            Action::Create { role, reports, name } => {
                let session = options.open_or_create()?;
                let request = json!({ "role": role, "reports": reports, "name": name });
                let new: NewKey = session.client.post(&["keys"], &request).json().await?;
                output::tell(format!("Made the {role} key {}. It is not stored, so keep it now.", new.id));
                session.print(&new, |new| new.key.clone())
            }
            Action::List => {
                let session = options.open()?;
                session.print_list(
                    &all_keys(&session).await?,
                    "No keys yet. Make one with `daybook key create`.",
                    table,
                )
            }
            Action::Revoke { id } => {
                let session = options.open()?;
                // A secret must not end up in an address, where logs would keep it.
                let id = KeyId::of_key(&id).map_or(id, String::from);
                let key = session.client.request(Method::DELETE, &["keys", &id]).json().await?;
                session.print(&key, |key| table(std::slice::from_ref(key)))
            }
        }
    }
}

/// For an operator who names no tenant: the operators' keys, then every tenant's.
async fn all_keys(session: &Session) -> Result<Vec<KeyInfo>> {
    let client = &session.client;
    let mut keys = client.get(&["keys"]).items(usize::MAX).await?;
    if client.tenant.is_some() {
        return Ok(keys);
    }
    let tenants: Vec<TenantView> = match client.get(&["tenants"]).items(usize::MAX).await {
        Err(Failure::Refused(problem)) if problem.status == 403 => return Ok(keys),
        tenants => tenants?,
    };
    for tenant in tenants {
        keys.extend(client.get(&["keys"]).tenant(Some(&tenant.tenant)).items(usize::MAX).await?);
    }
    Ok(keys)
}

fn table(keys: &[KeyInfo]) -> Table {
    let mut table = Table::new(["id", "role", "tenant", "reports", "name", "created", "revoked"]);
    for key in keys {
        table.row([
            key.id.to_string(),
            key.role.name().to_owned(),
            cell(key.tenant.as_ref()),
            key.reports.join(", "),
            cell(key.name.as_ref()),
            instant(key.created_at),
            cell(key.revoked_at.map(instant)),
        ]);
    }
    table
}
