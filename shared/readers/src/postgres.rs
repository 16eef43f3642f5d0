//! [`Databases`] on PostgreSQL 13 or later: a primary, or a streaming replica.

mod address;
mod link;
mod probe;
mod relation;

use std::{pin::Pin, sync::Arc};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tokio_postgres::{Client, SimpleQueryMessage, SimpleQueryStream};

use crate::database::{
    Connection, Databases, Extract, Failure, Horizon, Page, PageBuilder, SecretName, Secrets, Selection,
    Snapshot,
};
use link::Link;
use relation::Relation;

/// Each fetch is a query of its own, so the timeout does not limit the size of a table.
const FETCH_ROWS: u64 = 20_000;

/// Values are read as text, which keeps `numeric` exact; these settings fix that text. With row
/// security off, a policy that would hide rows is an error. All are local, as poolers require.
const BEGIN: &str = "
    begin isolation level repeatable read read only;
    set local timezone = 'UTC';
    set local datestyle = 'ISO, YMD';
    set local intervalstyle = 'iso_8601';
    set local extra_float_digits = 1;
    set local row_security = off;
    set local cursor_tuple_fraction = 1";

/// A table that is truncated, rewritten or replaced after a snapshot looks empty from within it.
const IS_OUTDATED: &str = "
    select exists (
        select from pg_locks left join pg_class on pg_class.oid = relation
        where pid = pg_backend_pid() and locktype = 'relation'
          and (pg_class.oid is null or relfilenode not in (0, pg_relation_filenode(relation))))";

pub struct Postgres {
    secrets: Arc<dyn Secrets>,
}

impl Postgres {
    pub fn new(secrets: impl Secrets + 'static) -> Self {
        Self { secrets: Arc::new(secrets) }
    }

    async fn connect(&self, name: &SecretName, connection: &Connection) -> Result<Link, Failure> {
        let secret = self.secrets.reveal(name).await?;
        let address = address::parse(&secret, connection.authority.as_deref())
            .map_err(|Failure(cause)| Failure(format!("the secret {name}: {cause}")))?;
        Link::connect(address, connection.timeout())
            .await
            .map_err(|Failure(cause)| Failure(format!("cannot connect with {name}: {cause}")))
    }
}

#[async_trait]
impl Databases for Postgres {
    async fn open(
        &self,
        connection: &Connection,
        extract: &Extract,
        horizon: &mut Horizon,
    ) -> Result<Box<dyn Snapshot>, Failure> {
        let link = self.connect(&connection.secret, connection).await?;
        let server = probe::Server::of(&link).await?;
        let primary = match &connection.primary_secret {
            Some(name) if server.is_replica => Some(self.connect(name, connection).await?),
            _ => None,
        };
        probe::advance(horizon, &server, &link, primary).await?;

        link.run(&format!("{BEGIN}; {}", link.limits())).await?;
        horizon.position = probe::position(&link).await?;
        let (relation, pages) = Relation::describe(&link, extract).await?;
        Ok(Box::new(Cursor { link, relation, pages, state: State::Unused }))
    }
}

struct Cursor {
    link: Link,
    relation: Relation,
    pages: PageBuilder,
    state: State,
}

enum State {
    Unused,
    Open,
    /// A page may fill in the middle of a fetch.
    Fetching(Pin<Box<SimpleQueryStream>>),
    Exhausted,
}

#[async_trait]
impl Snapshot for Cursor {
    async fn select(&mut self, selection: &Selection) -> Result<(), Failure> {
        if !matches!(std::mem::replace(&mut self.state, State::Unused), State::Unused) {
            self.link.run("close selected").await?;
        }
        self.pages.restart();
        let query = self.relation.query(selection, &self.pages);
        // Unlike a simple query, this takes only one statement.
        let declaration = format!("declare selected no scroll cursor for {query}");
        self.link.within(self.link.client.execute_typed(&declaration, &[])).await?;
        self.state = State::Open;
        if self.link.row(IS_OUTDATED).await?.is_true(0) {
            return Err(Failure("a table was rewritten while it was being read".to_owned()));
        }
        Ok(())
    }

    async fn next_page(&mut self) -> Result<Option<Page>, Failure> {
        self.link.within(fill(&self.link.client, &mut self.state, &mut self.pages)).await?;
        Ok(self.pages.page())
    }
}

/// Takes rows until the page is full. Only the server's own count of them ends a reading.
async fn fill(
    client: &Client,
    state: &mut State,
    pages: &mut PageBuilder,
) -> Result<(), tokio_postgres::Error> {
    while !pages.is_full() {
        match state {
            State::Unused | State::Exhausted => break,
            State::Open => {
                let rows = client.simple_query_raw(&format!("fetch {FETCH_ROWS} from selected")).await?;
                *state = State::Fetching(Box::pin(rows));
            }
            State::Fetching(rows) => match rows.try_next().await? {
                Some(SimpleQueryMessage::Row(row)) => {
                    let values =
                        (0..row.len()).map(|place| row.try_get(place)).collect::<Result<Vec<_>, _>>()?;
                    pages.push(|place| values[place].unwrap_or_default());
                }
                Some(SimpleQueryMessage::CommandComplete(count)) if count < FETCH_ROWS => {
                    *state = State::Exhausted
                }
                Some(_) => {}
                None => *state = State::Open,
            },
        }
    }
    Ok(())
}
