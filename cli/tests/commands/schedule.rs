//! What needs a set clock, and so a folder.

use serde_json::json;

use crate::desk::{DEFINITIONS, Desk, SALES, assert_has, each, pick};

fn since_june_11(more: &str) -> Desk {
    let desk = Desk::on_a_folder();
    desk.write("daybook.toml", format!("{DEFINITIONS}{more}")).out("apply --now 2025-06-11T00:30:00+08:00");
    desk.write("sales.csv", SALES).out("import sales.csv --now 2025-06-12T00:30:00+08:00");
    desk
}

#[test]
fn ticks_publish_each_period_at_its_local_time() {
    let desk = since_june_11("");
    desk.out("tick --now 2025-06-12T01:50:00+08:00");
    desk.refuses("show sales --date 2025-06-11 --now 2025-06-12T01:50:00+08:00", &["2025-06-11"]);
    desk.out("tick --now 2025-06-14T02:00:00+08:00");
    let runs = desk.json("runs sales --now 2025-06-14T02:01:00+08:00");
    let published =
        runs.as_array().unwrap().iter().filter(|run| run["state"] == "published").cloned().collect();
    assert_eq!(each(&published, "period"), json!(["2025-06-11", "2025-06-12", "2025-06-13"]));
}

#[test]
fn status_shows_a_late_report_and_what_it_waits_for() {
    let desk = since_june_11("feeds = [\"till\"]\n");
    let now = "--now 2025-06-12T09:00:00+08:00";
    desk.out(&format!("tick {now}"));
    assert_has(&desk.out(&format!("status {now}")), &["1 late", "waiting for data", "till"]);
    desk.refuses(&format!("show sales --date 2025-06-11 {now}"), &["waiting", "till"]);

    let run = desk.json(&format!("runs --date 2025-06-11 {now}"))[0]["run"].as_str().unwrap().to_owned();
    let cancelled = desk.json(&format!("cancel {run} --reason holiday {now}"));
    assert_eq!(cancelled["state"], "cancelled");
    desk.refuses(&format!("retry {run} {now}"), &["cancelled"]);
}

#[test]
fn a_due_period_can_be_asked_for() {
    let desk = since_june_11("");
    let ask = "request sales --date 2025-06-11 --now 2025-06-12T09:00:00+08:00";
    let (first, second) = (desk.json(ask), desk.json(ask));
    assert_eq!(pick(&first, &["state", "run"]), json!(["published", second["run"]]));
}

#[test]
fn a_backfill_is_previewed_queued_and_then_worked_off() {
    let desk = since_june_11("");
    let now = "--now 2025-06-12T01:00:00+08:00";
    let backfill = format!("backfill sales --date 2025-06-01 --to 2025-06-10 --reason history {now}");
    assert_eq!(desk.json(&format!("{backfill} --dry-run"))[0]["periods"], 10);
    assert_eq!(desk.json("backfills"), json!([]));
    desk.out(&backfill);
    desk.out(&format!("tick {now}"));
    assert_eq!(pick(&desk.json("backfills")[0], &["state", "done"]), json!(["finished", 10]));

    let other = desk.json(&format!("backfill sales --date 2025-01-01 --to 2025-01-31 --reason slip {now}"));
    let cancel = format!("cancel-backfill {} {now}", other[0]["backfill"].as_str().unwrap());
    assert_eq!(desk.json(&cancel)[0]["state"], "cancelled");
}
