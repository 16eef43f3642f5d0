use axum::http::Method;
use daybook_engine::notices::{SigningSecret, SubscriptionRequest, SubscriptionView};
use daybook_model::{Channel, News, quoted};
use daybook_web::api::subscriptions::Removal;
use serde_json::json;

use super::deliveries::send;
use crate::{
    failure::{Failure, Result},
    output,
    session::Session,
    table::{Table, cell},
};

/// Say who hears of published, revised, late and failed reports
///
/// Subscriptions can also be written in daybook.toml. The process that sends needs DAYBOOK_SMTP_URL
/// and DAYBOOK_MAIL_FROM for e-mail, and DAYBOOK_WEBHOOK_NETWORKS for a webhook that is not public.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook subscription add owner --email owner@example.com --report sales
  daybook subscription add books --webhook https://example.com/daybook --on published,revised
  daybook subscription secret books
  daybook subscription test books")]
pub struct Subscription {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a subscription, or replace the one of that name
    Add(Add),
    /// List subscriptions, without their secrets
    List,
    /// Remove a subscription, and cancel what is waiting for it
    Remove { name: String },
    /// Send a sample, and say whether it arrived
    Test { name: String },
    /// Print a webhook's signing secret
    Secret {
        name: String,
        /// Replace it first; the old one signs too for a day
        #[arg(long)]
        rotate: bool,
    },
    /// Mail an address the code with which an admin can subscribe it
    Code { email: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("to").required(true))]
struct Add {
    name: String,
    /// The address to post signed JSON to
    #[arg(long, group = "to", value_name = "URL")]
    webhook: Option<String>,
    /// The address to mail
    #[arg(long, group = "to", value_name = "ADDRESS")]
    email: Option<String>,
    /// The topic to publish to, on AWS
    #[arg(long, group = "to", value_name = "ARN")]
    sns: Option<String>,
    /// Any of published, revised, late and failed [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NEWS")]
    on: Option<Vec<News>>,
    /// Only this report; repeatable [default: all]
    #[arg(long = "report", value_name = "REPORT")]
    reports: Vec<String>,
    /// Tell of each revision at once, even one with the same figures
    #[arg(long)]
    every_revision: bool,
    /// What `daybook subscription code` mailed to a new address; an operator needs none
    #[arg(long)]
    code: Option<String>,
}

impl Subscription {
    pub async fn run(self, session: &Session) -> Result {
        let client = &session.client;
        match self.action {
            Action::Add(add) => add.run(session).await,
            Action::List => {
                let all: Vec<SubscriptionView> = client.get(&["subscriptions"]).items(usize::MAX).await?;
                session.print_list(
                    &all,
                    "No subscriptions yet. Make one with `daybook subscription add`.",
                    table,
                )
            }
            Action::Remove { name } => {
                let removal: Removal =
                    client.request(Method::DELETE, &["subscriptions", &name]).json().await?;
                if !removal.removed {
                    return Err(Failure::because(format!("there is no subscription {}", quoted(&name))));
                }
                session.print(&removal, |_| format!("Removed the subscription {name}."))
            }
            Action::Test { name } => {
                send(session, client.request(Method::POST, &["subscriptions", &name, "test"])).await
            }
            Action::Secret { name, rotate } => {
                let method = if rotate { Method::POST } else { Method::GET };
                let secret: SigningSecret =
                    client.request(method, &["subscriptions", &name, "secret"]).json().await?;
                session.print(&secret, |secret| secret.secret.clone())
            }
            Action::Code { email } => {
                send(session, client.post(&["email-codes"], &json!({ "email": email }))).await
            }
        }
    }
}

impl Add {
    async fn run(self, session: &Session) -> Result {
        let Self { name, webhook, email, sns, on, reports, every_revision, code } = self;
        let mut given = Channel::ALL.into_iter().zip([webhook, email, sns]);
        let (channel, to) = given.find_map(|(channel, to)| Some((channel, to?))).expect("clap requires one");
        let request = SubscriptionRequest { channel, to, on, reports, every_revision, code };
        let put = session.client.request(Method::PUT, &["subscriptions", &name]);
        let made: SubscriptionView = put.json_body(&request).json().await?;
        if channel == Channel::Webhook {
            output::tell(format!(
                "Its receiver can check signatures with `daybook subscription secret {name}`."
            ));
        }
        session.print(&made, |made| table(std::slice::from_ref(made)))
    }
}

fn table(subscriptions: &[SubscriptionView]) -> Table {
    let mut table = Table::new(["subscription", "channel", "to", "on", "reports", "group"]);
    for view in subscriptions {
        let name = |news: &News| match news {
            News::Revised if view.every_revision => "every revision",
            news => news.name(),
        };
        table.row([
            view.subscription.clone(),
            view.channel.to_string(),
            cell(view.to.as_ref()),
            view.on.iter().map(name).collect::<Vec<_>>().join(", "),
            if view.reports.is_empty() { "all".to_owned() } else { view.reports.join(", ") },
            cell(view.group.as_ref()),
        ]);
    }
    table
}
