//! A tour on sample data, by the same requests that any client would make.

use std::env;

use axum::http::Method;
use daybook_engine::{CloseRequest, Diff, NewKey};
use daybook_model::{Calendar, Decimal};
use daybook_storage::{Clock, SystemClock};
use daybook_web::console::ROOT;
use jiff::{ToSpan, civil::Date};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{close, explain, serve::Serve, show};
use crate::{
    client::{Client, Place},
    failure::{Failure, Result},
    output::{self, count},
    session::{Options, Session},
};

const DEFINITIONS: &str = include_str!("demo.toml");
/// Apart from the default folder, where real tenants belong.
const FOLDER: &str = ".daybook-demo";
const REPORT: &str = "sales";
const DAYS: i64 = 14;

struct Shop {
    tenant: &'static str,
    zone: &'static str,
    currency: &'static str,
    channels: [&'static str; 3],
}

const SHOPS: [Shop; 2] = [
    Shop { tenant: "demo-london", zone: "Europe/London", currency: "GBP", channels: ["web", "app", "store"] },
    Shop {
        tenant: "demo-shanghai",
        zone: "Asia/Shanghai",
        currency: "CNY",
        channels: ["web", "app", "门店"],
    },
];

/// See it work: sample shops, their reports, and a revision after a late refund
///
/// Unless you name a folder or a deployment, it uses .daybook-demo.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  daybook demo
  daybook demo --console")]
pub struct Demo {
    /// End by serving the console on the sample data, without asking
    #[arg(long)]
    console: bool,
}

impl Demo {
    pub async fn run(self, mut options: Options) -> Result {
        if !options.names_a_place() {
            options.data = Some(FOLDER.into());
        }
        let place = options.data.as_ref().map_or_default(|data| format!(" --data {}", data.display()));
        let now = options.now.unwrap_or_else(|| SystemClock::default().now());
        let mut session = Options { tenant: None, ..options }.open_or_create()?;
        let narrate = |text: String| {
            if session.json { Ok(()) } else { output::print(text).and_then(|()| output::print("")) }
        };
        session.client.request(Method::POST, &["definitions"]).body("text/plain", DEFINITIONS).send().await?;

        let (mut yesterday, mut events) = (Date::ZERO, 0);
        for shop in &SHOPS {
            session.client.tenant = Some(shop.tenant.to_owned());
            yesterday = Calendar::in_zone(shop.zone)?.day_of(now).saturating_sub(1.day());
            let first = yesterday.saturating_sub((DAYS - 1).days());
            let sales: Vec<Value> =
                first.series(1.day()).take(DAYS as usize).flat_map(|day| shop.sales(day)).collect();
            events += sales.len();
            session.client.post(&["events"], &sales).send().await?;
            publish(&session.client, first, yesterday).await?;
        }
        let (client, [.., shop]) = (&session.client, &SHOPS);
        narrate(format!(
            "1. Two shops, in London and Shanghai, sent {} over {DAYS} days.\n   Each day was published in the shop's own zone. Here is yesterday in Shanghai:",
            count(events, "event")
        ))?;
        let edition =
            show::Edition { report: REPORT.to_owned(), date: yesterday.to_string(), revision: None };
        let before = edition.read(client).await?;
        narrate(show::for_people(&before))?;

        let id = format!("late-{yesterday}-{}", before.document.revision);
        let refund = json!({
            "type": "refund", "id": id, "time": format!("{yesterday}T21:40:00"),
            "amount": "88.00", "currency": shop.currency, "channel": shop.channels[0],
        });
        client.post(&["events"], &refund).send().await?;
        publish(client, yesterday, yesterday).await?;
        let (after, diff) =
            (edition.read(client).await?, edition.get(client, &["diff"]).json::<Diff>().await?);
        narrate(
            "2. A refund of 88.00 arrives late. The report is revised, and the old revision stays readable:"
                .to_owned(),
        )?;
        narrate(show::for_people(&after))?;
        narrate(format!("3. Every change can be explained:\n\n{}", explain::diff_for_people(&diff)))?;
        session.print(&json!({ "report": after, "diff": diff }), |_| {
            suggestions(&format!("--tenant {}{place}", shop.tenant), yesterday)
        })?;
        self.offer_console(&session, &place).await
    }

    async fn offer_console(&self, session: &Session, place: &str) -> Result {
        if !self.console {
            if session.json || matches!(session.client.place, Place::Remote(_)) {
                return Ok(());
            }
            let answer = output::ask("\nSee these reports in the web console? [Y/n]")?;
            if !answer.is_some_and(|answer| ["", "y", "yes"].contains(&answer.to_lowercase().as_str())) {
                return output::print(format!(
                    "\nTo see it in the web console:\n  {} demo --console{place}",
                    program()
                ));
            }
        }
        session.client.engine("demo --console")?;
        let grant = json!({ "role": "admin", "name": "demo" });
        let NewKey { key, .. } = session.client.post(&["keys"], &grant).json().await?;
        let greet = |url: &str| {
            session.print(&json!({ "url": format!("{url}{ROOT}"), "key": key }), |_| {
                format!("\nOpen {url}{ROOT} and sign in with this key. Stop with Ctrl-C.\n  {key}")
            })
        };
        Serve::on_a_free_port().run_greeting(session, greet).await
    }
}

async fn publish(client: &Client, first: Date, last: Date) -> Result {
    let request = CloseRequest { report: None, date: first.to_string(), to: Some(last.to_string()) };
    let problem = close::close(client, &request).await?.iter().find_map(close::Closed::problem);
    problem.map_or(Ok(()), |problem| Err(Failure::because(problem)))
}

fn program() -> String {
    env::args_os().next().map_or_else(|| "daybook".into(), |name| name.to_string_lossy().into_owned())
}

fn suggestions(whose: &str, day: Date) -> String {
    let program = program();
    let commands = [
        format!("show {REPORT} --date {day} --revision 1"),
        format!("show top_buyers --date {day}"),
        format!("query --metric net --date {} --to {day} --every day", day.saturating_sub(6.days())),
        format!("download {REPORT} --date {day} --format xlsx"),
    ];
    format!("Try next:{}", commands.map(|command| format!("\n  {program} {command} {whose}")).concat())
}

impl Shop {
    /// The same sales for the same day, so that running the demo again only repeats them.
    fn sales(&self, day: Date) -> impl Iterator<Item = Value> {
        let dice = move |number: u16| -> [u8; 32] {
            Sha256::digest(format!("{}/{day}/{number}", self.tenant)).into()
        };
        (1..=120 + u16::from(dice(0)[0] / 4)).map(move |number| {
            let [kind, hour, minute, channel, user, price, quantity, ..] = dice(number);
            let cents = (i128::from(price / 4) * 100 + 490) * i128::from(1 + quantity % 3);
            let is_refund = kind < 12;
            json!({
                "type": if is_refund { "refund" } else { "payment" },
                "id": format!("{day}-{number}"),
                "time": format!("{day}T{:02}:{:02}:00", 8 + hour % 15, minute % 60),
                "amount": Decimal::new(cents, 2),
                "fee": Decimal::new(if is_refund { 0 } else { cents * 6 / 1000 }, 2),
                "currency": self.currency,
                "channel": self.channels[usize::from(channel % 5) / 2],
                "user_id": format!("u{user:03}"),
            })
        })
    }
}
