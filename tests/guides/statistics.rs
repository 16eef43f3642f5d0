//! The walk-through of docs/statistics.md, as the tests of both modes run it.

use std::{process::Command, time::SystemTime};

use serde_json::Value;

const PAGE: &str = include_str!("../../docs/statistics.md");
const SEPARATOR: &str = "\n--- next step ---\n";

/// A zone in which it is about noon, so that today does not end during the walk-through.
#[expect(clippy::disallowed_methods, reason = "the server under test goes by the real clock")]
pub fn zone_at_noon() -> String {
    let hour = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() / 3600 % 24;
    format!("Etc/GMT{:+}", hour as i64 - 12)
}

/// Runs the page's commands in one shell. `key` is an admin's, of a tenant with nothing in it.
pub fn walk_through(url: &str, key: &str) {
    let blocks = PAGE.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<(&str, &str)> = blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .map(|step| step.split_at(step.find("\n{").unwrap_or(step.len())))
        .collect();
    let script: String =
        steps.iter().map(|(command, _)| format!("{command}\nprintf '{SEPARATOR}'\n")).collect();
    let output =
        Command::new("bash").args(["-ec", &script]).env("URL", url).env("KEY", key).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed.matches(SEPARATOR).count(), steps.len());
    assert!(steps.len() > 20);

    for ((command, told), printed) in steps.into_iter().zip(printed.split(SEPARATOR)) {
        let mut answers =
            serde_json::Deserializer::from_str(printed).into_iter::<Value>().map(Result::unwrap);
        let is_true = match told.trim() {
            "" => answers.all(|answer| answer.get("status").is_none()),
            told => answers.next().is_some_and(|answer| holds(&answer, &serde_json::from_str(told).unwrap())),
        };
        assert!(is_true, "{command}\nanswered {printed}");
    }
}

/// The page leaves keys out of its answers, and never an item.
fn holds(answer: &Value, told: &Value) -> bool {
    match (answer, told) {
        (Value::Object(answer), Value::Object(told)) => {
            told.iter().all(|(key, told)| answer.get(key).is_some_and(|answer| holds(answer, told)))
        }
        (Value::Array(answer), Value::Array(told)) => {
            answer.len() == told.len() && answer.iter().zip(told).all(|(answer, told)| holds(answer, told))
        }
        _ => answer == told,
    }
}
