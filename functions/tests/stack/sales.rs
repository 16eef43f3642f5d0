//! The tenants, the report and the events that the tests share.

use std::{fmt::Write, fs, path::Path, sync::Arc};

use daybook_engine::{Actor, CloseRequest, Engine, Host, ImportRequest, RunId, Settings};
use daybook_readers::{BytesSource, Source};
use daybook_storage::SystemClock;
use jiff::{Timestamp, ToSpan, civil::Date};
use serde_json::json;

use crate::deployment::Stack;

const ZONES: [&str; 3] = ["Asia/Shanghai", "Europe/Berlin", "America/Los_Angeles"];
const METRICS: &str = r#"
[metrics]
orders = { event = "payment", aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount" }
buyers = { event = "payment", aggregate = "distinct", field = "user" }
"#;

/// A day whose report is due in every zone.
pub fn day() -> Date {
    let now = daybook_storage::Clock::now(&SystemClock::default());
    now.to_string()[..10].parse::<Date>().unwrap() - 2.days()
}

pub fn tenants(names: &[String]) -> String {
    let tenant = |(name, zone)| format!("[tenants.{name}]\ntimezone = \"{zone}\"\n");
    names.iter().zip(ZONES.iter().cycle()).map(tenant).collect::<String>() + METRICS
}

pub fn report(since: Option<Date>) -> String {
    let since = since.map_or_default(|since| format!("since = \"{since}\"\n"));
    format!(
        "[reports.sales]\nperiod = \"day\"\nby = [\"channel\"]\nmetrics = [\"orders\", \"gross\", \"buyers\"]\n\
         revisions = \"manual\"\n{since}"
    )
}

/// From the noon before `day` to the noon after it in UTC, so that each zone takes other ones.
pub fn events(day: Date, seed: usize, count: usize) -> String {
    let start: Timestamp = format!("{}T12:00Z", day - 1.day()).parse().unwrap();
    (0..count).fold(String::new(), |mut lines, number| {
        let event = json!({
            "type": "payment",
            "id": format!("p{number}"),
            "time": start + ((number * 48 * 3600 / count) as i64).seconds(),
            "amount": format!("{}.{:02}", number + seed, number * 7 % 100),
            "channel": (["web", "门店"][number % 2]),
            "user": number % (seed + 2),
        });
        writeln!(lines, "{event}").unwrap();
        lines
    })
}

pub fn write(folder: &Path, name: &str, content: &str) -> String {
    fs::write(folder.join(name), content).unwrap();
    folder.join(name).display().to_string()
}

impl Stack {
    /// A real run of many shards needs billions of events, so this plans one with tiny sizes, in
    /// process. The deployed functions then compute, validate and publish it. Each event is 1.01.
    pub fn plan_a_shard_for_each(&self, tenant: &str, day: Date, events: u32) -> RunId {
        // Each file becomes a segment, and each segment a shard.
        let file = |number: u32| -> Arc<dyn Source> {
            let row = format!(
                "payment,{number},{day}T10:{:02}:{:02},1.01,web,{}",
                number / 60,
                number % 60,
                number % 7
            );
            Arc::new(BytesSource::new(
                format!("{number}.csv"),
                format!("type,id,time,amount,channel,user\n{row}\n"),
            ))
        };
        let files: Vec<_> = (0..events).map(file).collect();

        let settings = Settings { segment_rows_max: 1, shard_rows_max: 1, ..Settings::default() };
        let engine = Engine::new(self.storage(), Host::system(Arc::new(SystemClock::default())), settings);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let request = ImportRequest { tenant: Some(tenant.into()), ..Default::default() };
            engine.import(&request, &files, &|_| ()).await.unwrap();
            let request = CloseRequest { report: None, date: day.to_string(), to: None };
            let closed =
                engine.close(&engine.tenant(tenant).await.unwrap(), &request, &Actor::Owner).await.unwrap();
            closed[0].run.clone().unwrap()
        })
    }
}
