use daybook_engine::{
    DefinitionChange,
    access::{AuditEntry, Outcome},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    failure::Result,
    session::Session,
    table::{Table, instant},
};

const DETAILS_CHARACTERS_MAX: usize = 100;

/// Show who changed definitions, keys or history, newest first
///
/// Long details are cut short, except with --json.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook audit --tenant acme --limit 20")]
pub struct Audit {
    /// The most entries to show
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// The operators' own log: their keys, and the tenants that they made and deleted
    #[arg(long)]
    operators: bool,
}

impl Audit {
    pub async fn run(self, session: &Session) -> Result {
        let tenant = if self.operators { None } else { session.client.tenant_unless_keyed().await? };
        let entries: Vec<AuditEntry> =
            session.client.get(&["audit"]).tenant(tenant).items(self.limit as usize).await?;
        session.print_list(&entries, "This audit log is empty.", |entries| {
            let mut table = Table::new(["at", "actor", "action", "details"]);
            for AuditEntry { at, actor, action, outcome, details } in entries {
                let doubt = if *outcome == Outcome::Unknown { " (outcome unknown)" } else { "" };
                table.row([
                    instant(*at),
                    actor.to_string(),
                    format!("{action}{doubt}"),
                    shortened(in_words(details)),
                ]);
            }
            table
        })
    }
}

fn in_words(details: &Value) -> String {
    if let Ok(changes) = Vec::<DefinitionChange>::deserialize(&details["changes"]) {
        return changes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    }
    let parts: Vec<String> = match details {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().map(in_words).collect(),
        Value::Object(fields) => {
            let given = fields
                .iter()
                .map(|(name, value)| (name, in_words(value)))
                .filter(|(_, text)| !text.is_empty());
            given.map(|(name, text)| format!("{name}: {text}")).collect()
        }
        other => vec![other.to_string()],
    };
    parts.join(", ")
}

fn shortened(text: String) -> String {
    match text.char_indices().nth(DETAILS_CHARACTERS_MAX) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
