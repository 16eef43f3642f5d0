use std::{fs, path::Path, time::SystemTime};

use bytes::Bytes;
use tempfile::TempDir;

use super::database::{Database, Durability};
use crate::{
    Action, Condition, Creation, FORMAT, Item, Key, ManualClock, Storage, Tag, Written, conformance::Subject,
    conformance_tests,
};

fn open(folder: &Path) -> crate::Result<Subject> {
    let clock = ManualClock::new(jiff::Timestamp::UNIX_EPOCH);
    Ok(Subject { storage: Storage::embedded(folder, clock.clone())?, clock })
}

async fn subject() -> (Subject, TempDir) {
    let folder = TempDir::new().unwrap();
    (open(&folder.path().join("store")).unwrap(), folder)
}

fn large(seed: u8) -> Bytes {
    vec![seed; 100_000].into()
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn refusal(folder: &Path) -> String {
    open(folder).err().expect("the store opened").to_string()
}

conformance_tests!(subject());
conformance_tests!(subject(), queue: groups_take_turns, a_stale_receipt_does_nothing);

#[tokio::test]
async fn a_large_object_is_a_plain_file_that_outlives_the_process_and_leaves_no_trace() {
    let (Subject { storage, .. }, folder) = subject().await;
    let (store, key) = (folder.path().join("store"), "t/1/segments/a.parquet");
    assert_eq!(storage.objects.create(key, large(1)).await.unwrap(), Creation::Stored);
    assert_eq!(storage.objects.create(key, large(2)).await.unwrap(), Creation::Taken);
    drop(storage);
    assert!(fs::read(store.join("objects").join(key)).unwrap() == large(1));

    let objects = open(&store).unwrap().storage.objects;
    assert!(objects.get(key).await.unwrap() == Some(large(1)));
    objects.delete(&[key.into()]).await.unwrap();
    assert_eq!([names(&store.join("objects")), names(&store.join("incoming"))], [[""; 0]; 2]);
}

#[tokio::test]
async fn keys_that_look_like_paths_stay_apart_and_inside_the_folder() {
    let (Subject { storage, .. }, folder) = subject().await;
    let absolute = folder.path().join("out.bin").display().to_string();
    let keys = [
        "../../out.bin",
        &absolute,
        "a",
        "a/b.c",
        "a//b.c",
        "a/./b.c",
        "a/b.c/d.e",
        "a/",
        "..",
        "a\0.b",
        "a\\b.c",
    ];
    for (key, seed) in keys.iter().zip(0..) {
        assert_eq!(storage.objects.create(key, large(seed)).await.unwrap(), Creation::Stored, "{key}");
    }
    for (key, seed) in keys.iter().zip(0..) {
        assert!(storage.objects.get(key).await.unwrap() == Some(large(seed)), "{key}");
    }
    assert_eq!(names(folder.path()), ["store"]);
}

#[tokio::test]
async fn what_a_crash_left_behind_is_replaced_or_swept() {
    let (Subject { storage, .. }, folder) = subject().await;
    let store = folder.path().join("store");
    fs::write(store.join("objects/a.bin"), "never committed").unwrap();
    fs::File::create(store.join("incoming/abandoned")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::write(store.join("incoming/in-progress"), "").unwrap();

    assert_eq!(storage.objects.get("a.bin").await.unwrap(), None);
    assert_eq!(storage.objects.create("a.bin", large(1)).await.unwrap(), Creation::Stored);
    assert!(storage.objects.get("a.bin").await.unwrap() == Some(large(1)));
    assert_eq!(names(&store.join("incoming")), ["in-progress"]);
}

/// Each opening has its own connections and writer, as a process does.
#[test]
fn stores_opened_at_once_on_one_folder_lose_no_update() {
    let folder = TempDir::new().unwrap();
    let key = Key::new("counter", "counter");
    let count = async || {
        let table = open(folder.path()).unwrap().storage.table;
        let mut won = Vec::new();
        while won.len() < 20 {
            let was = table.get(&key).await.unwrap().map(|item| item.tag);
            let tag = Tag(was.map_or(0, |was| was.0 + 1));
            let item = Item { key: key.clone(), tag, body: Bytes::new(), due: None };
            let put = Action::Put(item, was.map_or(Condition::Absent, Condition::Tagged));
            if table.write(vec![put]).await.unwrap() == Written::Committed {
                won.push(tag.0);
            }
        }
        won
    };
    let mut won = std::thread::scope(|scope| {
        let run = || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(count());
        [(); 4].map(|()| scope.spawn(run)).map(|thread| thread.join().unwrap()).concat()
    });
    won.sort_unstable();
    assert_eq!(won, (0..80).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_store_that_a_newer_release_takes_over_is_refused_and_left_as_it_is() {
    for name in ["daybook.sqlite", "queue.sqlite"] {
        let (Subject { storage, .. }, folder) = subject().await;
        let store = folder.path().join("store");
        let newer = rusqlite::Connection::open(store.join(name)).unwrap();
        newer.pragma_update(None, "user_version", FORMAT + 1).unwrap();
        let refused = match name {
            "queue.sqlite" => storage.queue.acknowledge(crate::Lane::Runs, "1.1").await,
            _ => storage.objects.create("a", Bytes::new()).await.map(drop),
        };
        assert!(refused.unwrap_err().to_string().contains("newer release of Daybook"));
        drop((storage, newer));

        fs::remove_dir(store.join("incoming")).unwrap();
        let contents = || (names(&store).len(), fs::read(store.join(name)).unwrap());
        let before = contents();
        assert!(refusal(&store).contains("newer release of Daybook"));
        assert!(contents() == before);
    }
}

#[tokio::test]
async fn a_damaged_or_lost_database_is_refused_with_what_to_do() {
    let (Subject { storage, .. }, folder) = subject().await;
    let store = folder.path().join("store");
    assert_eq!(storage.objects.create("a.bin", large(1)).await.unwrap(), Creation::Stored);
    drop(storage);
    let garbage = "not a database".repeat(100);
    for (name, contents, advice) in [
        ("queue.sqlite", &*garbage, "delete queue.sqlite*"),
        ("daybook.sqlite", &*garbage, "restore it from a backup"),
        ("daybook.sqlite", "", "missing or empty"),
    ] {
        fs::write(store.join(name), contents).unwrap();
        assert!(refusal(&store).contains(advice), "{}", refusal(&store));
    }
}

/// The one item always names the one object, which is deleted as soon as it is replaced.
#[tokio::test(flavor = "multi_thread")]
async fn a_backup_has_every_file_that_its_items_name_however_fast_they_are_replaced() {
    let (Subject { storage, .. }, folder) = subject().await;
    let key = Key::new("head", "head");
    let replace = async |number: u64| {
        let _stored = storage.objects.create(&format!("{number}.bin"), large(number as u8)).await.unwrap();
        let item = Item { key: key.clone(), tag: Tag(number), body: Bytes::new(), due: None };
        let _committed = storage.table.write(vec![Action::Put(item, Condition::Always)]).await.unwrap();
        storage.objects.delete(&[format!("{}.bin", number - 1)]).await.unwrap();
    };
    let mut number = 1;
    replace(number).await;
    for round in 0..20 {
        let (store, target) = (folder.path().join("store"), folder.path().join(format!("copies/{round}")));
        let copying = std::thread::spawn(move || crate::folder::back_up(&store, &target).map(|()| target));
        while !copying.is_finished() {
            number += 1;
            replace(number).await;
        }
        let target = copying.join().unwrap().unwrap();
        let copy = open(&target).unwrap().storage;
        let Tag(named) = copy.table.get(&key).await.unwrap().unwrap().tag;
        assert!(copy.objects.get(&format!("{named}.bin")).await.unwrap() == Some(large(named as u8)));
        assert!(names(&target.join("objects")).len() <= 2);
    }
    assert_eq!(names(&folder.path().join("copies")).len(), 20);
}

#[tokio::test]
async fn a_full_disk_is_named_and_loses_nothing() {
    let folder = TempDir::new().unwrap();
    let schema = "CREATE TABLE rows (body); PRAGMA max_page_count = 10;";
    let database = Database::open(folder.path(), "small.sqlite", schema, Durability::Synced).unwrap();
    let insert = |bytes: u32| {
        database.write(move |connection| {
            Ok(connection.execute("INSERT INTO rows VALUES (zeroblob(?))", [bytes])?)
        })
    };
    insert(10).await.unwrap();
    assert!(insert(1_000_000).await.unwrap_err().to_string().contains("is full; free some space"));
    insert(10).await.unwrap();
    let count =
        database.read(|connection| connection.query_row("SELECT count(*) FROM rows", [], |row| row.get(0)));
    assert_eq!(count.ok(), Some(2));
}
