//! One connection, on which nothing takes longer than the timeout.

use std::{error::Error as _, str::FromStr, time::Duration};

use tokio::{task::JoinHandle, time::timeout};
use tokio_postgres::{Client, Error, SimpleQueryMessage, SimpleQueryRow, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use crate::database::Failure;

/// By this name a pull knows the others' transactions, which write nothing.
pub(super) const APPLICATION: &str = "daybook";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The server gets this long to report a timeout itself.
const REPLY_TIME: Duration = Duration::from_secs(5);
/// A snapshot holds back vacuum, so the server ends one that a frozen process has left open.
const IDLE_SECONDS_MAX: u32 = 600;

pub(super) struct Link {
    pub client: Client,
    timeout: Duration,
    driver: JoinHandle<Result<(), Error>>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Link {
    pub async fn connect(Address { mut config, tls }: Address, timeout: Duration) -> Result<Self, Failure> {
        let connecting = config.application_name(APPLICATION).connect(MakeRustlsConnect::new(tls));
        let (client, driver) = answered(CONNECT_TIMEOUT.min(timeout + REPLY_TIME), connecting).await?;
        Ok(Self { client, timeout, driver: tokio::spawn(driver) })
    }

    pub async fn within<T>(&self, query: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        answered(self.timeout + REPLY_TIME, query).await
    }

    /// The statements that make the server keep to the timeouts until the transaction ends.
    pub fn limits(&self) -> String {
        format!(
            "set local statement_timeout = {}; set local idle_in_transaction_session_timeout = '{IDLE_SECONDS_MAX}s'",
            self.timeout.as_millis()
        )
    }

    /// The rows of some statements.
    pub async fn run(&self, statements: &str) -> Result<Vec<Row>, Failure> {
        let messages = self.within(self.client.simple_query(statements)).await?;
        let rows = messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(Row(row)),
            _ => None,
        });
        Ok(rows.collect())
    }

    pub async fn row(&self, query: &str) -> Result<Row, Failure> {
        self.run(query).await?.pop().ok_or_else(unexpected)
    }
}

pub(super) struct Row(SimpleQueryRow);

impl Row {
    pub fn optional<T: FromStr>(&self, place: usize) -> Result<Option<T>, Failure> {
        let text = self.0.try_get(place).map_err(|_| unexpected())?;
        text.map(|text| text.parse().map_err(|_| unexpected())).transpose()
    }

    pub fn get<T: FromStr>(&self, place: usize) -> Result<T, Failure> {
        self.optional(place)?.ok_or_else(unexpected)
    }

    pub fn is_true(&self, place: usize) -> bool {
        matches!(self.0.try_get(place), Ok(Some("t")))
    }
}

pub(super) fn unexpected() -> Failure {
    Failure("the server's answer is not PostgreSQL's".to_owned())
}

async fn answered<T>(limit: Duration, query: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    let silence = || Failure(format!("the database did not answer within {} seconds", limit.as_secs()));
    timeout(limit, query).await.map_err(|_| silence())?.map_err(|error| Failure(explain(&error)))
}

fn explain(error: &Error) -> String {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map_or_default(|cause| format!(": {cause}"));
        let is_untrusted = cause.contains("UnknownIssuer");
        let advice =
            if is_untrusted { "; give the certificate of its authority with --authority" } else { "" };
        return format!("{error}{cause}{advice}");
    };
    let advice = match *refusal.code() {
        SqlState::QUERY_CANCELED => Some("index the id, time and change columns, or raise --timeout"),
        SqlState::INSUFFICIENT_PRIVILEGE if refusal.message().contains("row-level security") => {
            Some("give the role BYPASSRLS, so that no row can be hidden from it")
        }
        _ => refusal.hint(),
    };
    advice.map_or_else(|| refusal.message().to_owned(), |advice| format!("{}; {advice}", refusal.message()))
}
