use std::path::PathBuf;

use axum::http::Method;
use daybook_engine::Database as View;
use daybook_readers::database::{Connection, SecretName};

use super::feed::seconds;
use crate::{
    failure::{Failure, Result},
    session::Options,
    table::{Table, cell},
};

/// Add, list or remove the PostgreSQL databases that feeds are pulled from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook database set shop --secret env:DATABASE_URL
  daybook database set shop --secret secretsmanager:daybook/shop --authority us-east-1-bundle.pem
  daybook database list")]
pub struct Database {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a database, or replace its settings
    Set(Set),
    /// List databases
    List,
    /// Remove a database that no feed uses
    Remove { name: String },
}

#[derive(clap::Args)]
struct Set {
    name: String,
    /// Where the connection string is kept: env:NAME or file:PATH, or on AWS secretsmanager:NAME
    #[arg(long, value_name = "WHERE")]
    secret: String,
    /// The same for a replica's primary, which is asked only what transactions are open
    #[arg(long, value_name = "WHERE")]
    primary_secret: Option<String>,
    /// The certificates (PEM) of the authorities to trust, in place of the public ones
    #[arg(long, value_name = "FILE")]
    authority: Option<PathBuf>,
    /// The most queries at once, over all feeds [default: 4]
    #[arg(long, value_name = "N")]
    queries_max: Option<u32>,
    /// How long one query may take [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<u32>,
}

impl Database {
    pub async fn run(self, options: Options) -> Result {
        let one = |database: &View| table(std::slice::from_ref(database));
        match self.action {
            Action::Set(set) => {
                let connection = set.connection()?;
                let session = options.open_or_create()?;
                let request = session.client.request(Method::PUT, &["databases", &set.name]);
                session.print(&request.json_body(&connection).json().await?, one)
            }
            Action::List => {
                let session = options.open()?;
                let databases = session.client.get(&["databases"]).items(usize::MAX).await?;
                session.print_list(
                    &databases,
                    "No databases yet. Add one with `daybook database set`.",
                    table,
                )
            }
            Action::Remove { name } => {
                let session = options.open()?;
                session
                    .print(&session.client.request(Method::DELETE, &["databases", &name]).json().await?, one)
            }
        }
    }
}

impl Set {
    fn connection(&self) -> Result<Connection> {
        let usual = Connection::new(secret_name(&self.secret)?);
        let read =
            |file: &PathBuf| std::fs::read_to_string(file).map_err(|error| Failure::of_file(file, error));
        Ok(Connection {
            primary_secret: self.primary_secret.as_deref().map(secret_name).transpose()?,
            authority: self.authority.as_ref().map(read).transpose()?,
            queries_max: self.queries_max.unwrap_or(usual.queries_max),
            timeout_seconds: self.timeout.unwrap_or(usual.timeout_seconds),
            ..usual
        })
    }
}

/// Clap would print a secret that was given by mistake, so this is no value parser.
fn secret_name(text: &str) -> Result<SecretName> {
    let text = match text.strip_prefix("file:").filter(|path| !path.is_empty()) {
        Some(path) => format!("file:{}", std::path::absolute(path)?.display()),
        None => text.to_owned(),
    };
    text.parse().map_err(|invalid: daybook_model::Invalid| Failure::Usage(invalid.0))
}

fn table(databases: &[View]) -> Table {
    let mut table = Table::new(["database", "secret", "primary secret", "queries at once", "timeout"]);
    for View { database, connection } in databases {
        table.row([
            database.clone(),
            connection.secret.to_string(),
            cell(connection.primary_secret.as_ref()),
            connection.queries_max.to_string(),
            format!("{}s", connection.timeout_seconds),
        ]);
    }
    table
}
