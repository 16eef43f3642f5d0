use std::{future::IntoFuture, io::IsTerminal, time::Duration};

use axum::serve::ListenerExt;
use daybook_web::console::ROOT;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use crate::{
    failure::{Failure, Result},
    output,
    session::Session,
};

/// Whatever is cut off after this is resumed from the table.
const SHUTDOWN_TIME_MAX: Duration = Duration::from_secs(10);

/// Run the API, the console, the scheduler and the workers in one process
///
/// Every request needs a key; `daybook key create` makes one. Other commands can use the folder
/// meanwhile. It speaks plain HTTP, so put a TLS proxy in front before it listens beyond loopback.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook serve
  daybook serve --listen 127.0.0.1:9000 --data /var/lib/daybook")]
pub struct Serve {
    /// The address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The most requests that one tenant may make in a minute
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..),
        default_value_t = daybook_web::Options::default().requests_per_minute_max)]
    requests_per_minute: u64,
}

impl Serve {
    pub async fn run(self, session: &Session) -> Result {
        let advice = "Make a key with `daybook key create --role operator`";
        self.run_greeting(session, |url| {
            session.print(&json!({ "url": url }), |_| format!("Listening on {url}"))?;
            if std::io::stderr().is_terminal() {
                output::tell(format!("The console is at {url}{ROOT}. {advice}. Stop with Ctrl-C."));
            }
            Ok(())
        })
        .await
    }

    pub fn on_a_free_port() -> Self {
        let requests_per_minute = daybook_web::Options::default().requests_per_minute_max;
        Self { listen: "127.0.0.1:0".to_owned(), requests_per_minute }
    }

    /// `greet` is given the server's address, once that takes requests.
    pub async fn run_greeting(self, session: &Session, greet: impl FnOnce(&str) -> Result) -> Result {
        let engine = session.client.engine("serve")?.clone();
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener
            .map_err(|error| Failure::because(format!("cannot listen on {}: {error}", self.listen)))?;
        let url = format!("http://{}", listener.local_addr()?);
        let (stop, stopping) = watch::channel(());
        let stopped = || {
            let mut stopping = stopping.clone();
            async move { stopping.changed().await.unwrap_or_default() }
        };
        let interrupted = interruption()?;
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();

        let options = daybook_web::Options { requests_per_minute_max: self.requests_per_minute };
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap_or_default());
        let api = axum::serve(listener, daybook_web::router(engine.clone(), options).into_make_service());
        let api = tokio::spawn(api.with_graceful_shutdown(stopped()).into_future());
        let until_stopped = stopped();
        let mut workers = tokio::spawn(async move { engine.serve(until_stopped).await });
        greet(&url)?;

        tokio::select! {
            () = interrupted => stop.send_replace(()),
            ended = &mut workers => return Err(Failure::because(format!("the workers stopped: {ended:?}"))),
        }
        tokio::time::timeout(SHUTDOWN_TIME_MAX, async { tokio::join!(api, workers) }).await.ok();
        Ok(())
    }
}

/// Ctrl-C, or a service manager's request to stop.
fn interruption() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut termination = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut termination = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = termination.recv() => {}
        }
    })
}
