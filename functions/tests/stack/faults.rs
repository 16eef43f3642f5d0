//! Killed functions and purged queues delay reports. None is lost, and none is wrong.
//! A stack can also be restored.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use aws_sdk_sqs::types::QueueAttributeName::{
    self, ApproximateNumberOfMessages as WAITING, ApproximateNumberOfMessagesDelayed as DELAYED,
    ApproximateNumberOfMessagesNotVisible as TAKEN,
};
use daybook_engine::Settings;
use daybook_storage::{Action, Clock, Condition, FORMAT, Item, Key, Storage, SystemClock};
use jiff::{SignedDuration, civil::Date};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    deployment::{Stack, aws, daybook, items, root, run, text},
    sales::{day, events, report, tenants, write},
};

const SHOPS: usize = 8;
const WIDE_SHARDS: u32 = 12;
/// Longer than any lease or backoff.
const A_WHILE: SignedDuration = SignedDuration::from_hours(1);
const RECOVERY_ROUNDS_MAX: u32 = 4;

/// A stack of one test's own, whose workers can be made to die.
struct Trial {
    stack: Stack,
    folder: TempDir,
    day: Date,
    runtime: Runtime,
    storage: Storage,
    sqs: aws_sdk_sqs::Client,
    queues: [String; 3],
}

/// Kills its own process wherever that has got to after 60 to 300 ms of computing, so that a busy
/// machine changes nothing.
const DOOM: &str = r#"(
    exec {never}<> <(:)
    ticks=$((6 + RANDOM % 25))
    while [[ -e $plague ]] && read -r -a status </proc/$$/stat; do
        ((status[13] + status[14] < ticks)) || { kill -KILL $$; exit; }
        read -r -t 0.01 -u "$never"
    done
) >/dev/null 2>&1 &
"#;

/// Workers are doomed while this file exists.
fn plague(folder: &Path) -> PathBuf {
    folder.join("plague")
}

fn shops() -> Vec<String> {
    (0..SHOPS).map(|number| format!("shop{number}")).collect()
}

fn checksummed(mut record: Value) -> String {
    let checksum = xxh3_64_with_seed(record["value"].to_string().as_bytes(), FORMAT.into());
    record["checksum"] = format!("{checksum:016x}").into();
    record.to_string()
}

impl Trial {
    fn begin(name: &str, folder: TempDir) -> Self {
        let stack = Stack::deploy_with(name, |binary, bootstrap| {
            let mut script = "#!/bin/bash\n".to_owned();
            if ["poster", "shard", "aggregator"].iter().any(|worker| binary.ends_with(worker)) {
                script += &format!("plague={:?}\n{DOOM}", plague(folder.path()));
            }
            fs::write(bootstrap, format!("{script}exec {binary:?}\n")).unwrap();
            fs::set_permissions(bootstrap, fs::Permissions::from_mode(0o755)).unwrap();
        });
        let sqs = aws_sdk_sqs::Client::new(&daybook_aws::configuration_from_environment().unwrap());
        let queues = ["PostingQueue", "TodayQueue", "RunsQueue"].map(|queue| stack.resource(queue));
        Self {
            storage: stack.storage(),
            stack,
            folder,
            day: day(),
            runtime: Runtime::new().unwrap(),
            sqs,
            queues,
        }
    }

    fn on_a_folder(&self, arguments: &[&str]) -> Value {
        daybook(&[("DAYBOOK_DATA", self.folder.path().join("data").to_str().unwrap())], arguments)
    }

    /// Leaves work of every kind: events to post, reports to start, and shards to compute.
    fn give_work(&self) {
        let file = |name, content: &str| write(self.folder.path(), name, content);
        let apply = |definitions: String| {
            let file = file("daybook.toml", &definitions);
            daybook(&self.stack.place(), &["apply", &file]);
            self.on_a_folder(&["apply", &file]);
        };
        apply(tenants(&shops()));
        for (seed, shop) in shops().iter().enumerate() {
            let lines = events(self.day, seed, 400);
            self.stack.send_events(shop, &lines);
            self.on_a_folder(&["import", &file("events.jsonl", &lines), "--tenant", shop]);
        }
        apply(tenants(&shops()) + &report(Some(self.day)));
        self.on_a_folder(&["close", "--date", &self.day.to_string()]);
        apply(tenants(&["wide".to_owned()]) + &report(None));
        self.stack.plan_a_shard_for_each("wide", self.day, WIDE_SHARDS);
    }

    /// How many reports are published. Each must be right.
    fn published(&self) -> usize {
        let (date, path) = (self.day.to_string(), format!("reports/sales/{}", self.day));
        let mut count = 0;
        for shop in shops() {
            if let Some(published) = self.stack.find(&shop, &path) {
                let expected = self.on_a_folder(&["show", "sales", "--date", &date, "--tenant", &shop]);
                assert_eq!(
                    (text(&published["digest"]), &published["revision"]),
                    (text(&expected["digest"]), &json!(1))
                );
                count += 1;
            }
        }
        if let Some(wide) = self.stack.find("wide", &path) {
            assert_eq!(wide["totals"], json!([{ "orders": "12", "gross": "12.12", "buyers": "7" }]));
            count += 1;
        }
        count
    }

    /// For each queue, how many of its messages are in these states.
    fn messages(&self, states: &[QueueAttributeName]) -> [u32; 3] {
        self.queues.each_ref().map(|queue| {
            let request =
                self.sqs.get_queue_attributes().queue_url(queue).set_attribute_names(Some(states.to_vec()));
            let counts = self.runtime.block_on(request.send()).unwrap().attributes.unwrap();
            states.iter().map(|state| counts[state].parse::<u32>().unwrap()).sum()
        })
    }

    fn wait_until_none_is(&self, states: &[QueueAttributeName]) {
        self.stack.eventually("the queues", || (self.messages(states) == [0; 3]).then_some(()));
    }

    fn purge(&self) {
        for queue in &self.queues {
            self.runtime.block_on(self.sqs.purge_queue().queue_url(queue).send()).unwrap();
        }
    }

    fn set_workers(&self, flag: &str) {
        let ours = format!("EventSourceMappings[?contains(EventSourceArn, '{}')].UUID", self.stack.name);
        for mapping in items(&aws(&["lambda", "list-event-source-mappings", "--query", &ours])) {
            aws(&["lambda", "update-event-source-mapping", "--uuid", text(mapping), flag]);
        }
    }

    fn tick(&self) {
        assert_eq!(self.stack.invoke("Scheduler", &json!({ "do": "tick" }))["complete"], true);
    }

    /// Leases last minutes, and the functions keep the machine's time. So their ends are brought
    /// forward in the table, and the tick forgets that it has just sent this work.
    fn tick_after_a_while(&self) {
        let (table, now) = (&self.storage.table, SystemClock::default().now());
        self.runtime.block_on(async {
            for partition in 0..=Settings::metered().index_partitions {
                for entry in table.due(partition, now + A_WHILE, None).await.unwrap().items {
                    let Some(mut item) = table.get(&entry.key).await.unwrap() else { continue };
                    let mut record: Value = serde_json::from_slice(&item.body).unwrap();
                    for end in ["wake_at", "retry_at"] {
                        if record["value"][end].is_string() {
                            record["value"][end] = json!(now);
                        }
                    }
                    item.due.iter_mut().for_each(|due| due.at = now);
                    let (unchanged, item) =
                        (Condition::Tagged(item.tag), Item { body: checksummed(record).into(), ..item });
                    let _or_a_worker_moved_it =
                        table.write(vec![Action::Put(item, unchanged)]).await.unwrap();
                }
            }
            table.delete(&[Key::new("tick", "sweep")]).await.unwrap();
        });
        self.tick();
    }

    fn assert_recovers(&self) {
        for _ in 0..RECOVERY_ROUNDS_MAX {
            self.tick_after_a_while();
            self.wait_until_none_is(&[WAITING, DELAYED, TAKEN]);
            if self.published() == SHOPS + 1 {
                assert_eq!(daybook(&self.stack.place(), &["status"])["failed"], 0);
                return self.stack.assert_no_complaints();
            }
        }
        panic!("reports are missing: {:#}", daybook(&self.stack.place(), &["status"]));
    }
}

#[test]
fn purged_queues_only_delay_reports() {
    let trial = Trial::begin("purged", TempDir::new().unwrap());
    trial.set_workers("--no-enabled");
    trial.give_work();
    trial.tick();
    assert!(trial.messages(&[WAITING, DELAYED]).iter().all(|count| *count >= SHOPS as u32));
    trial.purge();
    assert_eq!((trial.messages(&[WAITING, DELAYED, TAKEN]), trial.published()), ([0; 3], 0));
    trial.set_workers("--enabled");
    trial.assert_recovers();
}

#[test]
fn killed_functions_only_delay_reports() {
    const TIME_TO_FINISH: Duration = Duration::from_secs(2);
    let folder = TempDir::new().unwrap();
    fs::write(plague(folder.path()), "").unwrap();
    let trial = Trial::begin("killed", folder);
    trial.give_work();
    for _ in 0..2 {
        trial.tick_after_a_while();
        trial.wait_until_none_is(&[WAITING, DELAYED]);
        trial.published();
    }
    fs::remove_file(plague(trial.folder.path())).unwrap();
    std::thread::sleep(TIME_TO_FINISH);
    // The dead leave their messages hidden for half an hour or more, and recovery does without them.
    assert_ne!(trial.messages(&[TAKEN]), [0; 3], "no function died at work");
    trial.purge();
    trial.assert_recovers();
}

#[test]
fn a_restore_brings_objects_back_and_undoes_what_came_after_its_instant() {
    let Trial { stack, folder, day, runtime, storage, .. } =
        Trial::begin("restored", TempDir::new().unwrap());
    // The template asks for this, and the emulator's CloudFormation passes over it.
    let (table, recovery) =
        (stack.resource("Table"), "--point-in-time-recovery-specification=PointInTimeRecoveryEnabled=true");
    aws(&["dynamodb", "update-continuous-backups", "--table-name", &table, recovery]);
    let command = |line: &str| daybook(&stack.place(), &Vec::from_iter(line.split(' ')));
    let definitions = tenants(&["acme".to_owned()]) + &report(None);
    command(&format!("apply {}", write(folder.path(), "daybook.toml", &definitions)));
    stack.send_events("acme", &events(day, 0, 48));
    command(&format!("close --date {day} --tenant acme"));

    // An instant is cut to its second, which must lie after the close.
    std::thread::sleep(Duration::from_secs(1));
    let instant = format!("{:.0}", SystemClock::default().now());
    command("void --type payment --id p21 --reason undone --tenant acme");
    let objects = runtime.block_on(storage.objects.list("t/", None)).unwrap().items;
    runtime
        .block_on(storage.objects.delete(&Vec::from_iter(objects.into_iter().map(|object| object.key))))
        .unwrap();
    assert_eq!(stack.get("acme", &format!("reports/sales/{day}")).status(), 500);
    for _again in [false, true] {
        run(Command::new(root().join("infra/restore")).args(["--stack", &stack.name, &instant]));
    }

    aws(&["dynamodb", "delete-table", "--table-name", &table]);
    assert_eq!(command(&format!("verify sales --date {day} --tenant acme"))["matches"], true);
    command("void --type payment --id p20 --reason mistake --tenant acme");
    command(&format!("close --date {day} --tenant acme"));
    assert_eq!(command(&format!("show sales --date {day} --tenant acme"))["totals"][0]["orders"], "23");
}
