use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ROUNDS, Subject, assert_invalid, race};
use crate::{Creation, Objects, Result, limits};

/// A back end may keep small and large objects in different ways.
const SIZES: [usize; 2] = [10, 100_000];

fn filled(size: usize, seed: u8) -> Bytes {
    (0..size).map(|index| (index % 251) as u8 ^ seed).collect()
}

async fn list_all(objects: &dyn Objects, prefix: &str, after: Option<&str>) -> Result<Vec<String>> {
    let (mut keys, mut after) = (Vec::new(), after.map(str::to_owned));
    loop {
        let page = objects.list(prefix, after.as_deref()).await?;
        assert!(page.items.len() <= limits::PAGE_KEYS);
        keys.extend(page.items.into_iter().map(|object| object.key));
        after = page.next;
        if after.is_none() {
            return Ok(keys);
        }
    }
}

pub async fn objects_are_created_once(Subject { storage, .. }: &Subject) -> Result<()> {
    let objects = &storage.objects;
    for size in [0].into_iter().chain(SIZES) {
        let (key, bytes) = (format!("once/{size}.bin"), filled(size, 0));
        assert_eq!(objects.get(&key).await?, None);
        assert_eq!(objects.create(&key, bytes.clone()).await?, Creation::Stored);
        assert_eq!(objects.create(&key, bytes.clone()).await?, Creation::Stored);
        for other in SIZES {
            assert_eq!(objects.create(&key, filled(other, 1)).await?, Creation::Taken);
        }
        assert_eq!(objects.get(&key).await?, Some(bytes));
        assert_eq!(objects.list(&key, None).await?.items[0].size, size as u64);
        objects.delete(&[key.clone(), "once/absent".into()]).await?;
        assert_eq!(objects.get(&key).await?, None);
    }
    assert_eq!(list_all(&**objects, "once/", None).await?, [""; 0]);
    Ok(())
}

pub async fn ranges_are_clamped(Subject { storage, .. }: &Subject) -> Result<()> {
    for size in SIZES {
        let (key, bytes, end) = (format!("ranges/{size}.bin"), filled(size, 0), size as u64);
        for range in [0..1, 0..0] {
            assert_eq!(storage.objects.get_range(&key, range).await?, None);
        }
        assert_eq!(storage.objects.create(&key, bytes.clone()).await?, Creation::Stored);
        let cases =
            [(2..5, 2..5), (0..end, 0..size), (7..u64::MAX, 7..size), (3..3, 0..0), (end..end + 9, 0..0)];
        for (asked, given) in cases {
            assert_eq!(storage.objects.get_range(&key, asked).await?, Some(bytes.slice(given)));
        }
    }
    Ok(())
}

pub async fn any_text_is_a_key(Subject { storage, .. }: &Subject) -> Result<()> {
    let long = "é".repeat(100);
    let names = ["a.csv", "A.csv", "a b+c%20&<d>.csv", "日报/六月.csv", "🧾", "a?b#c", &long];
    for size in SIZES {
        let prefix = format!("text/{size}/");
        let mut keys = names.map(|name| format!("{prefix}{name}"));
        for (key, seed) in keys.iter().zip(0..) {
            assert_eq!(storage.objects.create(key, filled(size, seed)).await?, Creation::Stored, "{key}");
        }
        for (key, seed) in keys.iter().zip(0..) {
            assert!(storage.objects.get(key).await? == Some(filled(size, seed)), "{key}");
        }
        keys.sort();
        assert_eq!(list_all(&*storage.objects, &prefix, None).await?, keys);
        storage.objects.delete(&keys).await?;
        assert_eq!(list_all(&*storage.objects, &prefix, None).await?, [""; 0]);
    }
    Ok(())
}

pub async fn listings_are_ordered_and_paged(Subject { storage, .. }: &Subject) -> Result<()> {
    let objects = &*storage.objects;
    let keys: Vec<String> = (0..=limits::PAGE_KEYS).map(|number| format!("list/{number:04}")).collect();
    let neighbours = ["list.".to_owned(), "list0".to_owned()];
    let creates: Vec<_> =
        keys.iter().chain(&neighbours).rev().map(|key| objects.create(key, filled(1, 0))).collect();
    stream::iter(creates).buffered(32).try_collect::<Vec<_>>().await?;
    assert_eq!(list_all(objects, "list/", None).await?, keys);
    assert_eq!(list_all(objects, "list/", Some("list/0997")).await?, keys[998..]);
    assert_eq!(list_all(objects, "list/000", Some("a")).await?, keys[..10]);
    assert_eq!(list_all(objects, "list/", Some("z")).await?, [""; 0]);
    objects.delete(&keys).await?;
    assert_eq!(list_all(objects, "list", None).await?, neighbours);
    Ok(())
}

pub async fn one_racing_create_wins(Subject { storage, .. }: &Subject) -> Result<()> {
    let entry = |racer: u8| filled(SIZES[usize::from(racer) % SIZES.len()], racer);
    for round in 0..ROUNDS {
        let key = move || format!("race/{round}.bin");
        let create = |storage: crate::Storage, racer| async move {
            Ok((storage.objects.create(&key(), entry(racer)).await? == Creation::Stored).then_some(racer))
        };
        let winners: Vec<u8> = race(storage, create).await?.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1, "winners: {winners:?}");
        assert!(storage.objects.get(&key()).await? == Some(entry(winners[0])));
    }
    Ok(())
}

pub async fn object_limits_hold(Subject { storage, .. }: &Subject) -> Result<()> {
    let longest = "limits7/".repeat(limits::OBJECT_KEY_BYTES / 8 - 1) + "last.bin";
    assert_eq!(storage.objects.create(&longest, filled(SIZES[1], 0)).await?, Creation::Stored);
    assert_invalid(storage.objects.create(&format!("{longest}x"), Bytes::new()).await);
    assert_invalid(storage.objects.get("").await);
    Ok(())
}
