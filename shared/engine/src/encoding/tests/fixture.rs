//! The stores in `tests/fixtures`, one for each format, which every later release must open whole.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use daybook_compute::artifact::Format;
use daybook_storage::{FORMAT, ManualClock, Storage, intercept::Call};
use serde_json::json;
use tempfile::TempDir;

use super::making::{self, FROZEN_AT, Quiet, request};
use crate::{
    Edition, Engine, Host, Kind, Processors, RunFilter, RunState, Settings, Tenant, encoding,
    ledger::tests::{Seeded, at},
    records::RecordType,
    runs::tests::{DAY, World, sale},
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");
const ANSWERS: &str = "answers.txt";

/// A copy of a store, at the moment when it was frozen.
pub(super) struct Opened {
    pub world: World,
    _folder: TempDir,
}

fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        match entry.path().is_dir() {
            true => fs::create_dir(&to).map(|()| copy(&entry.path(), &to)).unwrap(),
            false => _ = fs::copy(entry.path(), to).unwrap(),
        }
    }
}

fn fixture(format: u32) -> PathBuf {
    Path::new(FIXTURES).join(format!("format-{format}"))
}

pub(super) fn world_in(folder: &Path, now: &str, seed: u64, settings: Settings) -> World {
    let clock = ManualClock::new(at(now));
    let host = Host {
        clock: clock.clone(),
        random: Arc::new(Seeded(seed, 0.into())),
        processors: Processors::Inline,
    };
    let engine = Engine::new(Storage::embedded(folder, clock.clone()).unwrap(), host, settings);
    World { engine: engine.with_courier(Arc::new(Quiet)).with_databases(Arc::new(Quiet)), clock }
}

impl Opened {
    fn copy_of(store: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        copy(store, folder.path());
        Self { world: world_in(folder.path(), FROZEN_AT, 2, Settings::default()), _folder: folder }
    }

    pub fn newest() -> Self {
        Self::copy_of(&fixture(FORMAT))
    }

    /// Reads everything, finishes the pending work, writes more, and reads everything again.
    async fn answers(&self) -> String {
        let world = &self.world;
        let mut lines = vec!["# As it was frozen".to_owned()];
        lines.extend(world.read_whole().await);
        let frozen = world.engine.download(&*world.acme().await, making::DOWNLOADED, Format::Csv).await;
        lines.push(format!("download {}", frozen.unwrap().sha256));

        // The queue alone, before any tick.
        assert!(!world.journal_is_empty().await);
        world.clock.advance(std::time::Duration::from_secs(5));
        world.drain().await;
        assert!(world.journal_is_empty().await);
        world.work_for_an_hour().await;
        world.send(&[sale("a", 100), sale("new", "0.50")]).await;
        making::send_keyed(world).await;
        world.work_for_an_hour().await;
        assert_eq!(world.engine.status(None).await.unwrap().in_progress, 0);
        lines.push("\n# With its work done, two repeats and a new event".to_owned());
        lines.extend(world.read_whole().await.into_iter().filter(|line| !line.contains(" revision ")));
        lines.join("\n") + "\n"
    }
}

impl World {
    async fn journal_is_empty(&self) -> bool {
        let tenant = self.acme().await;
        self.engine.live_ledger(&tenant).await.unwrap().pin()
            == self.engine.ledger(&tenant.id).await.unwrap().pin()
    }

    pub(super) async fn work_for_an_hour(&self) {
        for _ in 0..3 {
            self.clock.advance(std::time::Duration::from_mins(20));
            self.engine.work_until_nothing_is_due().await.unwrap();
        }
    }

    /// Checks the store, verifies each revision, and tells its figures.
    async fn read_whole(&self) -> Vec<String> {
        assert_eq!(self.found_keys().await, [""; 0]);
        let mut lines = Vec::new();
        for tenant in self.engine.all_tenants(None).await.unwrap() {
            lines.extend(self.read_reports(&tenant).await);
        }
        let acme = self.acme().await;
        for metric in ["gross", "buyers", "visits"] {
            let lifetime = request(json!({ "metric_code": metric, "period_type": "lifetime" }));
            let leaders = self.engine.leaders(&acme, &lifetime, None, 1).await.unwrap();
            lines.push(format!("acme lifetime {metric} {}", leaders[0].total.unwrap()));
        }
        lines
    }

    async fn read_reports(&self, tenant: &Tenant) -> Vec<String> {
        let filter = RunFilter { report: None, date: None, newest_first: false };
        let runs = self.engine.runs(tenant, &filter, None).await.unwrap();
        assert_eq!(runs.next, None);
        let (mut lines, mut periods) = (Vec::new(), BTreeSet::new());
        for run in runs.items.iter().filter(|run| run.state == RunState::Published) {
            let (report, date, revision) = (&run.run.report, run.run.period.to_string(), run.run.revision);
            let edition = Edition { report, date: &date, revision: Some(revision) };
            let document = self.engine.report(tenant, edition).await.unwrap().document;
            let verdict = match self.engine.verify(tenant, edition).await {
                Err(error) if error.kind == Kind::Conflict => "purged",
                verified => verified.unwrap().matches.then_some("verified").unwrap(),
            };
            lines.push(format!(
                "{} {report} {date} revision {revision} {verdict} {}",
                tenant.name, document.digest
            ));
            periods.insert((report, date));
        }
        for (report, date) in periods {
            let official = self.engine.report(tenant, Edition { report, date: &date, revision: None }).await;
            let totals = encoding::plain(&official.unwrap().document.totals);
            lines.push(format!("{} {report} {date} {totals}", tenant.name));
        }
        lines
    }
}

#[tokio::test]
async fn the_store_of_every_release_opens_whole_and_goes_on() {
    for format in 1..=FORMAT {
        let expected = fs::read_to_string(fixture(format).join(ANSWERS)).unwrap();
        let answers = Opened::copy_of(&fixture(format)).answers().await;
        assert!(answers == expected, "format {format} now answers:\n{answers}");
    }
}

/// `tests/fixtures/make` names a folder in `DAYBOOK_FIXTURE`, to keep what this makes.
#[tokio::test]
async fn a_new_fixture_has_every_kind_of_item_and_object() {
    let scratch = TempDir::new().unwrap();
    let store = std::env::var_os("DAYBOOK_FIXTURE").map_or(scratch.path().join("fixture"), PathBuf::from);
    let written = making::make(&store).await;
    let opened = Opened::copy_of(&store);

    let (noting, checked) = opened
        .world
        .noting(|call| if let Call::Query(query) = call { Some(query.partition.clone()) } else { None });
    assert_eq!(noting.found_keys().await, [""; 0]);
    let checked: BTreeSet<String> = checked.lock().unwrap().drain(..).collect();
    assert_eq!(Vec::from_iter(written.difference(&checked)), [""; 0], "a check passes over these");
    let mut lacking: BTreeSet<&str> = RecordType::all().map(RecordType::name).collect();
    for partition in &checked {
        for key in opened.world.engine.keys_in(partition).await.unwrap() {
            lacking.remove(RecordType::at(&key).unwrap().0.name());
        }
    }
    let objects = opened.world.engine.objects_under("").await.unwrap();
    let is_lacking = |kind: &&&str| objects.iter().all(|object| !object.key.contains(**kind));
    lacking.extend(making::OBJECT_KINDS.iter().filter(is_lacking));

    let answers = opened.answers().await;
    let day = format!(r#"acme sales {DAY} [{{"orders":"#);
    assert!(
        answers.lines().rfind(|line| line.starts_with(&day)).unwrap().contains(making::FINAL_GROSS),
        "{answers}"
    );
    fs::write(store.join(ANSWERS), answers).unwrap();
    assert_eq!(Vec::from_iter(lacking), [""; 0], "add these in making.rs");
}
