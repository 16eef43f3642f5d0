use axum::http::Method;
use daybook_engine::notices::{Delivery, DeliveryState};

use crate::{
    client::{Place, Request},
    failure::{Failure, Result},
    session::Session,
    table::{Table, cell, instant},
    waiting,
};

/// List notices and what became of them, newest first
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook deliveries --tenant acme --limit 20")]
pub struct Deliveries {
    /// The most deliveries to show
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

impl Deliveries {
    pub async fn run(self, session: &Session) -> Result {
        let deliveries: Vec<Delivery> =
            session.client.get(&["deliveries"]).items(self.limit as usize).await?;
        session.print_list(&deliveries, "No notice has been sent in the last 30 days.", table)
    }
}

/// Send a notice again, under the same id
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  daybook resend msg_0653f1c2a4e8009d41c07be2a35f1600")]
pub struct Resend {
    /// As `daybook deliveries` shows it
    delivery: String,
}

impl Resend {
    pub async fn run(self, session: &Session) -> Result {
        send(session, session.client.request(Method::POST, &["deliveries", &self.delivery, "resend"])).await
    }
}

/// Makes a request that queues a notice, and waits for its attempt.
pub(super) async fn send(session: &Session, request: Request<'_>) -> Result {
    let queued: Delivery = request.json().await?;
    if let Place::Folder(folder) = &session.client.place {
        folder.engine.send_notices().await;
    }
    let delivery =
        waiting::until(&session.client, &["deliveries", &queued.delivery], Delivery::is_settled).await?;
    session.print(&delivery, |delivery| table(std::slice::from_ref(delivery)))?;
    match delivery.state {
        DeliveryState::Delivered => Ok(()),
        _ => Err(Failure::because(format!("it was not delivered: {}", cell(delivery.note)))),
    }
}

fn table(deliveries: &[Delivery]) -> Table {
    let mut table =
        Table::new(["delivery", "created", "subscription", "about", "state", "attempts", "next", "note"]);
    for delivery in deliveries {
        let about = match &delivery.run {
            Some(run) => format!("{} {} {}", run.report, run.period, delivery.about),
            None => delivery.about.clone(),
        };
        table.row([
            delivery.delivery.clone(),
            instant(delivery.created_at),
            cell(delivery.subscription.as_ref()),
            about,
            delivery.state.to_string(),
            delivery.attempts.to_string(),
            cell(delivery.next_attempt_at.map(instant)),
            cell(delivery.note.as_ref()),
        ]);
    }
    table
}
