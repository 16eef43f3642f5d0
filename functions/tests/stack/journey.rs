//! What a user does with a deployment, compared with the same on a folder.

use std::{assert_matches, time::Duration};

use daybook_engine::Message;
use daybook_storage::Envelope;
use jiff::{ToSpan, civil::Date};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{
    deployment::{STACK, Stack, daybook, items, text},
    sales::{day, events, report, tenants, write},
    template::{ALARM, Template},
};

fn tenant_of(run: &str) -> &str {
    run.split('.').next().unwrap()
}

#[test]
fn the_schedule_publishes_what_a_folder_does_and_repeats_change_nothing() {
    let (stack, folder, day) = (&*STACK, TempDir::new().unwrap(), day());
    let data = folder.path().join("data").display().to_string();
    let (deployed, embedded) = (stack.place(), [("DAYBOOK_DATA", data.as_str())]);
    let names: Vec<String> = (0..20).map(|number| format!("shop{number:02}")).collect();
    let apply = |definitions: &str| {
        let file = write(folder.path(), "daybook.toml", definitions);
        daybook(&deployed, &["apply", &file]);
        daybook(&embedded, &["apply", &file]);
    };

    apply(&tenants(&names));
    for (seed, name) in names.iter().enumerate() {
        // The first is too large for an item of the table.
        let lines = events(day, seed, if seed == 0 { 10_000 } else { 40 });
        stack.send_events(name, &lines);
        daybook(&embedded, &["import", &write(folder.path(), "events.jsonl", &lines), "--tenant", name]);
    }
    apply(&(tenants(&names) + &report(Some(day))));
    daybook(&embedded, &["close", "--date", &day.to_string()]);

    let path = format!("reports/sales/{day}");
    for name in &names {
        let published = stack.eventually("a scheduled report", || stack.find(name, &path));
        let expected = daybook(&embedded, &["show", "sales", "--date", &day.to_string(), "--tenant", name]);
        assert_eq!(items(&expected["rows"]).len(), 2);
        assert_eq!(
            (text(&published["digest"]), &published["revision"]),
            (text(&expected["digest"]), &json!(1))
        );
    }
    a_repeated_rerun_makes_one_revision(stack, &names[1], day);
    a_rerun_is_announced_on_the_stacks_topic(stack, &names[2], day);
    downloads_match_their_checksums(stack, &names[0], &path);

    let state = || {
        Vec::from_iter(
            names
                .iter()
                .map(|name| [&path, &format!("runs?date={day}")].map(|path| stack.find(name, path).unwrap())),
        )
    };
    let before = state();
    repeat_every_message(stack, &before.iter().map(|[report, _]| text(&report["run"])).collect::<Vec<_>>());
    assert_eq!(state(), before);
    the_tick_reports_what_the_alarms_watch(stack);
    stack.assert_no_complaints();
}

fn a_rerun_is_announced_on_the_stacks_topic(stack: &Stack, tenant: &str, day: Date) {
    let (topic, date) = (stack.resource("NoticesTopic"), day.to_string());
    let command = |arguments: &[&str]| daybook(&stack.place(), &[arguments, &["--tenant", tenant]].concat());
    command(&["subscription", "add", "topic", "--sns", &topic, "--every-revision"]);
    command(&["rerun", "sales", "--date", &date, "--reason", "to be sure", "--notify"]);
    let delivery = stack.eventually("a notice", || {
        let newest = stack.find(tenant, "deliveries")?["items"].get_mut(0)?.take();
        (newest["ended_at"].is_string() || newest["note"].is_string()).then_some(newest)
    });
    assert_eq!([text(&delivery["about"]), text(&delivery["state"])], ["revised", "delivered"], "{delivery}");
}

fn a_repeated_rerun_makes_one_revision(stack: &Stack, tenant: &str, day: Date) {
    let date = day.to_string();
    let late = json!({ "type": "payment", "id": "late", "time": format!("{day}T12:00"), "amount": 5 });
    stack.send_events(tenant, &late.to_string());
    let rerun = || {
        daybook(
            &stack.place(),
            &["rerun", "sales", "--date", &date, "--tenant", tenant, "--reason", "late", "--key", "once"],
        )
    };
    let (first, second) = (rerun(), rerun());
    assert_eq!(first["run"], second["run"]);
    let runs = stack.find(tenant, &format!("runs?date={day}")).unwrap();
    assert_eq!(
        items(&runs["items"]).iter().filter(|run| run["request_reason"] == "late").count(),
        1,
        "{runs}"
    );
    let official = stack.find(tenant, &format!("reports/sales/{day}")).unwrap();
    assert_eq!((&official["revision"], items(&official["rows"]).len()), (&json!(2), 3));
}

fn downloads_match_their_checksums(stack: &Stack, tenant: &str, report: &str) {
    for format in ["csv", "json", "xlsx", "parquet"] {
        let mut response = stack.get(tenant, &format!("{report}/download?format={format}"));
        let checksum = response.headers()[daybook_web::CHECKSUM_HEADER].clone();
        assert_eq!(response.status(), 302);
        response = ureq::get(response.headers()["location"].to_str().unwrap()).call().unwrap();
        assert_eq!(hex::encode(Sha256::digest(response.body_mut().read_to_vec().unwrap())), checksum);
    }
}

/// Sends again, twice, each message that was handled for the tenants of these runs.
fn repeat_every_message(stack: &Stack, runs: &[&str]) {
    let is_ours = |work: &&str| runs.iter().any(|run| work.contains(tenant_of(run)));
    let handled = || {
        Vec::from_iter(
            stack.logs().iter().filter_map(|line| line["work"].as_str()).filter(is_ours).map(str::to_owned),
        )
    };
    let (bodies, queue) = (handled(), stack.storage().queue);
    assert!(bodies.len() >= 2 * runs.len(), "each run is at least planned and published");
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for body in &bodies {
            let envelope = Envelope { body: body.clone(), group: "repeats".into(), delay: Duration::ZERO };
            queue.send(Message::decode(body).unwrap().lane(), vec![envelope; 2]).await.unwrap();
        }
    });
    stack.eventually("the repeated messages", || (handled().len() >= 3 * bodies.len()).then_some(()));

    let logs = stack.logs();
    let line = logs.iter().find(|line| line["span"]["run"] == runs[0]).expect("no line names the run");
    assert!(runs[0].starts_with(text(&line["span"]["tenant"])));
}

fn the_tick_reports_what_the_alarms_watch(stack: &Stack) {
    let line = stack.eventually("a tick", || stack.logs().into_iter().find(|line| line["_aws"].is_object()));
    let directive = &line["_aws"]["CloudWatchMetrics"][0];
    let template = Template::load();
    let alarms = template.all(ALARM).into_iter();
    let watching = alarms.filter(|alarm| alarm["Namespace"].as_str() == directive["Namespace"].as_str());
    let watched: Vec<_> = watching.map(|alarm| alarm["MetricName"].as_str().unwrap()).collect();
    let reported: Vec<_> = items(&directive["Metrics"]).iter().map(|metric| text(&metric["Name"])).collect();
    assert!(reported.iter().all(|name| line[name].is_u64() && watched.contains(name)), "{line}");
    assert_eq!(reported.len(), watched.len());
    assert_eq!(
        (&directive["Dimensions"], text(&line["Function"])),
        (&json!([["Function"]]), &*stack.resource("Scheduler"))
    );
}

#[test]
fn a_run_of_500_shards_publishes() {
    let (stack, folder, day) = (&*STACK, TempDir::new().unwrap(), day());
    let definitions = tenants(&["wide".to_owned()]) + &report(None);
    daybook(&stack.place(), &["apply", &write(folder.path(), "daybook.toml", &definitions)]);
    let run = stack.plan_a_shard_for_each("wide", day, 500);

    let report = stack.eventually("500 shards", || stack.find("wide", &format!("reports/sales/{day}")));
    assert_eq!(report["totals"], json!([{ "orders": "500", "gross": "505.00", "buyers": "7" }]));
    let shards = &stack.find("wide", &format!("runs/{run}")).unwrap()["shards"];
    assert_eq!([&shards["expected"], &shards["done"]], [500, 500]);
}

/// The wider the range of commands, the more kinds of call meet each function's role.
#[test]
fn the_commands_work_against_a_deployment() {
    let (stack, folder, day) = (&*STACK, TempDir::new().unwrap(), day());
    let command =
        |line: &str| daybook(&stack.place(), &Vec::from_iter(line.split(' ').chain(["--tenant", "books"])));
    let definitions = tenants(&["books".to_owned()]) + &report(None);
    daybook(&stack.place(), &["apply", &write(folder.path(), "daybook.toml", &definitions)]);

    let imported = command(&format!("import {}", write(folder.path(), "events.jsonl", &events(day, 0, 48))));
    assert_eq!(imported["added"], 48);
    command(&format!("close --date {day}"));
    command("void --type payment --id p20 --reason mistake");
    command(&format!("close --date {day}"));
    assert_eq!(command(&format!("show sales --date {day}"))["totals"][0]["orders"], "23");
    assert_eq!(command(&format!("query --metric orders --date {day}"))["totals"][0]["orders"], "23");
    assert_eq!(command(&format!("verify sales --date {day}"))["matches"], true);
    assert_eq!(items(&command(&format!("diff sales --date {day}"))["events"]).len(), 1);

    let earlier = day - 1.day();
    command(&format!("backfill sales --date {earlier} --to {earlier} --reason history"));
    let backfilled =
        stack.eventually("a backfill", || stack.find("books", &format!("reports/sales/{earlier}")));
    assert_eq!(backfilled["totals"][0]["orders"], "4");
    assert_eq!(command("status")["failed"], 0);
    command(&format!("void --import {} --reason again", text(&imported["import"])));

    let prefix = format!("t/{}/", tenant_of(text(&backfilled["run"])));
    let (objects, runtime) = (stack.storage().objects, tokio::runtime::Runtime::new().unwrap());
    let is_empty = || runtime.block_on(objects.list(&prefix, None)).unwrap().items.is_empty();
    assert!(!is_empty());
    daybook(&stack.place(), &["tenant", "delete", "books", "--yes"]);
    stack.eventually("the tenant's objects to go", || is_empty().then_some(()));
    stack.assert_no_complaints();
}

#[test]
fn a_bad_message_fails_alone_and_the_first_key_is_made_once() {
    let stack = &*STACK;
    let harmless = daybook_engine::Message::Import { upload: "none".to_owned() };
    let records = [("good", harmless.encode()), ("bad", "not a message".to_owned())];
    let batch = json!({ "Records": records.map(|(id, body)| json!({ "messageId": id, "body": body })) });
    assert_eq!(stack.invoke("Poster", &batch), json!({ "batchItemFailures": [{ "itemIdentifier": "bad" }] }));

    assert_eq!(stack.invoke("Scheduler", &json!({ "do": "create_first_operator_key" })), Value::Null);
    assert!(stack.invoke("Scheduler", &json!({ "do": "create_operator_key" }))["key"].is_string());
    assert_matches!(ureq::get(format!("{}/api/runs", stack.url)).call(), Err(ureq::Error::StatusCode(401)));
}
