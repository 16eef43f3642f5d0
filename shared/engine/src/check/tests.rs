//! Damage of every kind, to objects and to items. Each is named, and none gives a wrong figure.

use std::sync::Mutex;

use bytes::Bytes;
use daybook_compute::artifact::Format;
use daybook_storage::{
    Action, Condition, Key, Lane, Storage,
    intercept::{Call, Interceptor, Verdict},
};

use super::*;
use crate::{
    Edition, LiveQuery, Settings,
    runs::tests::{DAY, World, sale, sale_on},
};

/// Places in each object at which a bit is flipped, evenly spread.
const FLIPS: usize = 24;
const FIRST: Edition = Edition { report: "sales", date: DAY, revision: Some(1) };

/// Forty days, so that the manifest has pages. One of them is published twice, and downloaded.
async fn shop() -> World {
    let world = World::new("").await;
    let days = (1..=40).map(|back| jiff::civil::date(2026, 6, 11) - jiff::Span::new().days(back));
    let history = days.map(|day| sale_on(&day.to_string(), &format!("on-{day}"), 1));
    world.post(&history.chain([sale("a", "19.90"), sale("b", 7)]).collect::<Vec<_>>()).await;
    world.close(DAY).await;
    world.post(&[sale("b", 70)]).await;
    world.close(DAY).await;
    world.engine.download(&*world.acme().await, FIRST, Format::Csv).await.unwrap();
    world
}

impl World {
    async fn findings(&self) -> Vec<Finding> {
        self.engine.check_whole(None).await.unwrap().findings
    }

    pub async fn found_keys(&self) -> Vec<String> {
        self.findings().await.into_iter().map(|finding| finding.key).collect()
    }

    pub async fn replace(&self, key: &str, bytes: Option<Bytes>) {
        self.engine.storage.objects.delete(&[key.to_owned()]).await.unwrap();
        if let Some(bytes) = bytes {
            self.engine.store(key, bytes).await.unwrap();
        }
    }

    pub async fn item(&self, partition: &str) -> Item {
        let keys = self.engine.keys_in(&format!("t/{}/{partition}", self.acme().await.id)).await.unwrap();
        self.engine.storage.table.get(&keys[0]).await.unwrap().unwrap()
    }

    pub async fn put(&self, item: Item) {
        _ = self.engine.storage.table.write(vec![Action::Put(item, Condition::Always)]).await.unwrap();
    }

    /// What a process that has just started answers to each way of reading the usual day.
    async fn answers(&self) -> Vec<Result<String>> {
        let Engine { storage, host, .. } = self.engine.clone();
        let engine = Engine::new(storage, host, Settings::default());
        let tenant = engine.tenant("acme").await.unwrap();
        let latest = Edition { revision: None, ..FIRST };
        let query = serde_json::json!({ "metrics": ["gross", "buyers"], "date": DAY, "by": ["channel"] });
        let query: LiveQuery = serde_json::from_value(query).unwrap();
        vec![
            engine.report(&tenant, latest).await.map(|report| encoding::plain(&report)),
            engine.verify(&tenant, FIRST).await.map(|verified| encoding::plain(&verified)),
            engine.diff(&tenant, latest, None).await.map(|diff| encoding::plain(&diff)),
            engine.query(&tenant, &query).await.map(|figures| encoding::plain(&figures)),
            engine.download(&tenant, FIRST, Format::Csv).await.map(|file| format!("{file:?}")),
        ]
    }

    /// The keys of the objects that a check reads.
    async fn checked_keys(&self) -> Vec<String> {
        let (noting, read) =
            self.noting(|call| if let Call::GetObject(key) = call { Some(key.to_owned()) } else { None });
        assert_eq!(noting.found_keys().await, [""; 0]);
        let keys: std::collections::BTreeSet<String> = read.lock().unwrap().drain(..).collect();
        keys.into_iter().collect()
    }
}

/// Flipped at `flips` places that include both ends, cut short, and emptied.
fn spoiled(whole: &Bytes, flips: usize) -> impl Iterator<Item = Bytes> {
    let flipped = (0..flips).map(move |number| {
        let mut bytes = whole.to_vec();
        bytes[number * (whole.len() - 1) / (flips - 1)] ^= 1 << (number % 8);
        bytes.into()
    });
    flipped.chain([whole.len() - 1, whole.len() / 2, 0].map(|length| whole.slice(..length)))
}

#[track_caller]
fn assert_right_or_named(answers: Vec<Result<String>>, right: &[Result<String>], key: &str) {
    for (answer, right) in answers.into_iter().zip(right) {
        match answer {
            Ok(answer) => assert_eq!(&answer, right.as_ref().unwrap(), "with {key} damaged"),
            Err(error) => assert!(error.kind == Kind::Damaged && error.message.contains(key), "{error}"),
        }
    }
}

#[tokio::test]
async fn any_damage_to_any_object_is_named_and_never_gives_a_wrong_figure() {
    let world = shop().await;
    let right = world.answers().await;
    let ledger = world.engine.ledger(&world.acme().await.id).await.unwrap();
    let earlier = daybook_model::Window { start: Timestamp::MIN, end: "2026-06-10T00:00Z".parse().unwrap() };
    let elsewhere = ledger.segments(earlier).await.unwrap();
    let mut keys = world.checked_keys().await;
    keys.retain(|key| elsewhere.iter().all(|segment| segment.key != *key));
    for area in ["manifests", "pages", "segments", "retired", "index", "artifacts"] {
        assert!(keys.iter().any(|key| key.contains(area)), "{area} are not checked");
    }
    for key in keys {
        let whole = world.engine.fetch(&key).await.unwrap();
        let object = world.object_at(&key).await;
        for bytes in spoiled(&whole, FLIPS) {
            world.replace(&key, Some(bytes)).await;
            let read = object.read_from(&world.engine.storage, &world.engine.host).await;
            assert!(read.unwrap_err().message.contains(&key));
            assert_right_or_named(world.answers().await, &right, &key);
        }
        world.replace(&key, None).await;
        assert_right_or_named(world.answers().await, &right, &key);
        assert_eq!(world.found_keys().await.contains(&key), object.remedy() != Remedy::Discard);
        world.replace(&key, Some(whole)).await;
    }
}

impl World {
    /// Damages the object, and gives what a check, which must find just that, expects of it.
    async fn object_at(&self, key: &str) -> Object {
        self.damage(key, 1).await;
        let mut findings = self.findings().await;
        assert_eq!(findings.iter().map(|finding| &finding.key).collect::<Vec<_>>(), [key]);
        findings.remove(0).object.unwrap()
    }
}

#[tokio::test]
async fn a_bit_flipped_in_any_byte_of_a_segment_never_gives_a_wrong_figure() {
    let world = World::new("").await;
    world.post(&[sale("a", "19.90"), sale("b", 7)]).await;
    let (tenant, key) = (world.acme().await, world.objects("ledger/segments").await.remove(0));
    let query = serde_json::json!({ "metrics": ["gross", "buyers"], "date": DAY, "by": ["channel"] });
    let query: LiveQuery = serde_json::from_value(query).unwrap();
    let ask = async || vec![world.engine.query(&tenant, &query).await.map(|live| encoding::plain(&live))];
    let (right, whole) = (ask().await, world.engine.fetch(&key).await.unwrap());
    for bytes in spoiled(&whole, whole.len()) {
        world.replace(&key, Some(bytes)).await;
        assert_right_or_named(ask().await, &right, &key);
    }
}

#[tokio::test]
async fn a_staged_result_that_is_damaged_anywhere_is_computed_again() {
    for number in 0..FLIPS + 3 {
        let settings = Settings { segment_rows_max: 1, shard_rows_max: 1, ..Settings::default() };
        let world = World::with("", settings).await;
        world.send(&[sale("a", "19.90"), sale("b", 7)]).await;
        world.plan(DAY).await;
        world.work_lane(Lane::Today).await;
        let key = world.objects("staged").await.remove(0);
        let whole = world.engine.fetch(&key).await.unwrap();
        world.replace(&key, spoiled(&whole, FLIPS).nth(number)).await;
        assert_eq!(world.found_keys().await, [key]);
        world.drain().await;
        world.assert_official(DAY, 1, "26.90").await;
        assert_eq!(world.found_keys().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_damaged_index_lets_no_repeat_in_and_is_built_again() {
    let world = World::new("").await;
    world.post(&[sale("a", 1), sale("b", 2)]).await;
    let (tenant, key) = (world.acme().await, world.objects("ledger/index").await.remove(0));
    let whole = world.engine.fetch(&key).await.unwrap();
    world.send(&[sale("a", 1), sale("c", 4)]).await;
    for bytes in spoiled(&whole, whole.len()) {
        world.replace(&key, Some(bytes)).await;
        assert!(world.engine.post(&tenant).await.err().unwrap().message.contains(&key));
    }
    let findings = world.findings().await;
    assert_eq!(findings[0].remedy, Remedy::Rebuild);
    assert!(world.engine.mend(&findings[0], None).await.unwrap());
    world.close(DAY).await;
    world.assert_official(DAY, 1, "7").await;
    assert_eq!(world.found_keys().await, [""; 0]);
}

#[tokio::test]
async fn a_damaged_batch_in_the_journal_is_named_and_is_mended_only_with_its_own_bytes() {
    let world = World::new("").await;
    world.send(&(0..2000).map(|number| sale(&format!("p{number}"), 1)).collect::<Vec<_>>()).await;
    let key = world.objects("ledger").await.remove(0);
    let whole = world.engine.fetch(&key).await.unwrap();
    world.damage(&key, whole.len() / 2).await;
    assert!(world.engine.post(&*world.acme().await).await.err().unwrap().message.contains(&key));
    let finding = world.findings().await.remove(0);
    assert_eq!(finding.affects, "acknowledged events (2000), and posting any others");

    for (bytes, is_mended) in [(whole.slice(1..), false), (whole, true)] {
        let backup = Storage::memory(world.clock.clone());
        _ = backup.objects.create(&key, bytes).await.unwrap();
        assert_eq!(world.engine.mend(&finding, Some(&backup)).await.unwrap(), is_mended);
    }
    world.close(DAY).await;
    world.assert_official(DAY, 1, "2000").await;
}

#[tokio::test]
async fn a_damaged_or_missing_item_is_named() {
    let world = shop().await;
    let right = world.answers().await;
    for partition in ["ledger", "runs", "publications"] {
        let item = world.item(partition).await;
        let key = format!("{}/{}", item.key.partition, item.key.sort);
        for body in spoiled(&item.body, FLIPS) {
            world.put(Item { body, ..item.clone() }).await;
            assert_right_or_named(world.answers().await, &right, &key);
        }
        assert_eq!(world.found_keys().await, [&*key]);
        world.engine.storage.table.delete(std::slice::from_ref(&item.key)).await.unwrap();
        assert_eq!(world.found_keys().await, [key]);
        world.put(item).await;
    }
}

#[tokio::test]
async fn items_that_disagree_are_named() {
    let world = World::new("").await;
    world.post(&[sale("a", 1)]).await;
    let first_head = world.item("ledger").await;
    world.send(&[sale("b", 1)]).await;
    world.plan(DAY).await;
    let problem = async || world.findings().await.remove(0).problem;

    let run = world.item("runs").await;
    world.put(Item { due: None, ..run.clone() }).await;
    assert!(problem().await.ends_with("its work is unfinished, and it has no due time"));
    world.put(Item { due: world.item("cleaning").await.due, ..run.clone() }).await;
    assert!(problem().await.ends_with("its due time is not that of its work"));
    world.put(run.clone()).await;
    let stray = Key::new(&run.key.partition, "stray");
    world.put(Item { key: stray.clone(), ..run }).await;
    assert!(problem().await.ends_with("it holds the record of another key"));
    world.engine.storage.table.delete(&[stray]).await.unwrap();
    world.put(first_head).await;
    assert!(problem().await.ends_with("has read version 2 of a ledger that is at 1"));
}

#[tokio::test]
async fn a_check_with_no_time_still_gets_through_everything_in_parts() {
    let world = shop().await;
    world.apply("[tenants.other]\ntimezone = \"UTC\"").await;
    let segments = world.objects("ledger/segments").await;
    for key in [&segments[0], &segments[20], &segments[39]] {
        world.replace(key, None).await;
    }
    let (mut parts, mut check) = (0, Check::default());
    while parts == 0 || check.next.is_some() {
        check.absorb(world.engine.check(None, check.next.as_deref(), Timestamp::MIN).await.unwrap());
        parts += 1;
    }
    let whole = world.engine.check_whole(None).await.unwrap();
    assert!(parts > whole.items, "the ledger's objects took no parts of their own");
    assert_eq!((check.tenants, check.items, check.findings.len()), (2, whole.items, 3));
    assert_eq!(world.engine.check_whole(Some("other")).await.unwrap().findings.len(), 0);
    assert_eq!(world.engine.check(None, Some("?"), Timestamp::MIN).await.unwrap_err().kind, Kind::Invalid);
}

/// Does some work just before the first segment is read.
struct Meanwhile<Work>(Mutex<Option<Work>>);

#[async_trait::async_trait]
impl<Work: Future<Output = ()> + Send> Interceptor for Meanwhile<Work> {
    async fn before(&self, call: Call<'_>) -> Verdict {
        if matches!(call, Call::GetObject(key) if key.contains("/segments/")) {
            let work = self.0.lock().unwrap().take();
            if let Some(work) = work {
                work.await;
            }
        }
        Verdict::Proceed
    }
}

#[tokio::test]
async fn what_is_rightly_deleted_during_a_check_is_no_fault() {
    for deletes_the_tenant in [false, true] {
        let world = World::new("").await;
        world.post(&[sale_on("2026-06-01", "a", 1)]).await;
        let (other, key) = (world.clone(), world.objects("ledger/segments").await.remove(0));
        let work = async move {
            match deletes_the_tenant {
                true => other.engine.delete_tenant("acme").await.unwrap(),
                false => other.post(&[sale_on("2026-06-01", "a", 2)]).await,
            }
            for _ in 0..3 {
                other.clock.advance(std::time::Duration::from_hours(25));
                other.tick().await;
            }
        };
        assert_eq!(world.through(Meanwhile(Mutex::new(Some(work)))).found_keys().await, [""; 0]);
        assert!(world.engine.fetch(&key).await.is_err(), "nothing was deleted");
    }
}
