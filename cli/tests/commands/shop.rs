//! Sales in bulk, and a till that sends them over HTTP, for tests of faults and limits.

use std::{collections::BTreeSet, ops::Range, process::Command, time::Duration};

use serde_json::{Value, json};

use crate::desk::{DEFINITIONS, Desk, Ran, Server};

pub const DAY: &str = "2025-06-11";
/// So many make a segment that is a file of its own.
pub const MANY: usize = 1200;

/// Payments of 1, each with a note that no other has.
pub fn payments(numbers: Range<usize>) -> String {
    let row = |number| format!("payment,p{number},{DAY} 12:00:00,1,web,{number:x>64}\n");
    "type,id,time,amount,channel,note\n".to_owned() + &numbers.map(row).collect::<String>()
}

impl Desk {
    pub fn with_definitions(&self) -> &Self {
        self.write("daybook.toml", DEFINITIONS).out("apply daybook.toml");
        self
    }

    /// The day's live total, in the store that `place` names.
    #[track_caller]
    pub fn gross(&self, place: &str) -> usize {
        gross_of(&self.json(&format!("query --metric gross --date {DAY} --tenant acme {place}")))
    }

    /// Closes the day, and gives its official total.
    #[track_caller]
    pub fn closed_gross(&self, place: &str) -> usize {
        self.out(&format!("close --date {DAY} --tenant acme {place}"));
        gross_of(&self.json(&format!("show sales --date {DAY} --tenant acme {place}")))
    }

    /// The ids of the day's events, each of which must count once.
    #[track_caller]
    pub fn ids(&self, place: &str) -> BTreeSet<String> {
        let figures = self.json(&format!("query --metric orders --by id --date {DAY} --tenant acme {place}"));
        let rows = figures["rows"].as_array().unwrap();
        assert!(rows.iter().all(|row| row["orders"] == "1"), "{figures}");
        rows.iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
    }

    /// Copies a folder on which nothing is working.
    pub fn copy(&self, from: impl AsRef<std::path::Path>, to: &str) {
        Ran::of(Command::new("cp").current_dir(self.path("")).arg("-R").arg(from.as_ref()).arg(to))
            .ended_with(0);
    }
}

pub fn gross_of(figures: &Value) -> usize {
    figures["totals"][0]["gross"].as_str().unwrap().parse().unwrap()
}

impl Server {
    /// The status and the body, or nothing if no answer came.
    pub fn post(
        &self,
        tenant: &str,
        route: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<(u16, String)> {
        self.send("POST", tenant, route, headers, body)
    }

    pub fn send(
        &self,
        method: &str,
        tenant: &str,
        route: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<(u16, String)> {
        let settings = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = settings.timeout_await_100(Some(Duration::from_secs(600))).build().new_agent();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}/api/{route}", self.url))
            .header("authorization", format!("Bearer {}", self.key))
            .header("x-tenant-uuid", tenant);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = agent.run(request.body(body).unwrap()).ok()?;
        Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
    }

    /// Sends `acme` a payment of 1.
    pub fn pay(&self, id: &str) -> Option<(u16, String)> {
        let event = json!({ "type": "payment", "id": id, "time": DAY, "amount": 1 });
        self.post("acme", "events", &[], event.to_string().as_bytes())
    }
}
