use std::{fs, path::Path, time::SystemTime};

use bytes::Bytes;
use tempfile::TempDir;

use super::database::{Database, Durability, FORMAT};
use crate::{
    Action, Condition, Creation, Item, Key, ManualClock, Storage, Tag, Written, conformance::Subject,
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

#[test]
fn a_newer_or_damaged_store_is_refused() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("daybook.sqlite");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    assert!(refusal(folder.path()).contains("newer release of Daybook"));
    fs::write(&path, "not a database".repeat(100)).unwrap();
    assert!(refusal(folder.path()).contains("is damaged"));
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
