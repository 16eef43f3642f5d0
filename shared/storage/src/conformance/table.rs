use bytes::Bytes;
use jiff::Timestamp;

use super::{ROUNDS, Subject, assert_invalid, race};
use crate::{
    Action::{self, Check, Delete, Put},
    Condition::{Absent, Always, Tagged},
    Due, DuePlace, Item, Key, Query, Result, Storage, Table, Tag,
    Written::{Committed, Refused},
    limits,
};

fn item(partition: &str, sort: &str, tag: u64) -> Item {
    Item {
        key: Key::new(partition, sort),
        tag: Tag(tag),
        body: Bytes::from(vec![0, 0xff, tag as u8]),
        due: None,
    }
}

fn item_of_size(partition: &str, number: usize, bytes: usize) -> Item {
    let empty = Item { body: Bytes::new(), ..item(partition, &format!("{number:03}"), 1) };
    Item { body: vec![7; bytes - limits::item_bytes(&empty)].into(), ..empty }
}

fn puts(items: impl IntoIterator<Item = Item>) -> Vec<Action> {
    items.into_iter().map(|item| Put(item, Always)).collect()
}

/// The sort keys of each page that has any.
async fn pages(table: &dyn Table, mut query: Query) -> Result<Vec<Vec<String>>> {
    let mut pages = Vec::new();
    loop {
        let page = table.query(&query).await?;
        pages.push(page.items.into_iter().map(|item| item.key.sort).collect());
        query.after = page.next;
        if query.after.is_none() {
            pages.retain(|page: &Vec<_>| !page.is_empty());
            return Ok(pages);
        }
    }
}

pub async fn conditions_decide(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &storage.table;
    let first = item("conditions", "名", u64::MAX);
    let second = Item { body: Bytes::new(), ..item("conditions", "名", 2) };
    let key = || first.key.clone();
    let steps = [
        (Put(first.clone(), Tagged(first.tag)), Refused, None),
        (Check(key(), Absent), Committed, None),
        (Delete(key(), Always), Committed, None),
        (Put(first.clone(), Absent), Committed, Some(&first)),
        (Put(second.clone(), Absent), Refused, Some(&first)),
        (Put(second.clone(), Tagged(Tag(u64::MAX - 1))), Refused, Some(&first)),
        (Check(key(), Absent), Refused, Some(&first)),
        (Check(key(), Tagged(first.tag)), Committed, Some(&first)),
        (Put(second.clone(), Tagged(first.tag)), Committed, Some(&second)),
        (Delete(key(), Tagged(first.tag)), Refused, Some(&second)),
        (Put(first.clone(), Always), Committed, Some(&first)),
        (Delete(key(), Tagged(first.tag)), Committed, None),
    ];
    for (action, written, left) in steps {
        assert_eq!(table.write(vec![action.clone()]).await?, written, "{action:?}");
        assert_eq!(table.get(&key()).await?.as_ref(), left, "{action:?}");
    }
    Ok(())
}

pub async fn transactions_are_atomic(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &storage.table;
    let [old, new, guard] = ["old", "new", "guard"].map(|name| item(&format!("atomic/{name}"), name, 1));
    assert_eq!(table.write(puts([old.clone(), guard.clone()])).await?, Committed);
    for (tag, written, left) in
        [(Tag(9), Refused, [Some(&old), None]), (guard.tag, Committed, [None, Some(&new)])]
    {
        let guarded = Check(guard.key.clone(), Tagged(tag));
        let actions = vec![Put(new.clone(), Absent), Delete(old.key.clone(), Tagged(old.tag)), guarded];
        assert_eq!(table.write(actions).await?, written);
        assert_eq!([table.get(&old.key).await?.as_ref(), table.get(&new.key).await?.as_ref()], left);
    }
    Ok(())
}

pub async fn queries_are_ordered_and_bounded(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &*storage.table;
    // The last two are in the other order in UTF-16.
    let sorts = ["B", "a", "a/1", "a/10", "a/2", "a0", "\u{ff21}", "🧾"];
    let items = sorts.iter().rev().map(|sort| item("queries", sort, 1)).chain([item("queries2", "a/3", 1)]);
    assert_eq!(table.write(puts(items)).await?, Committed);
    let query = |prefix: &str, after: Option<&str>, descending| Query {
        partition: "queries".into(),
        prefix: prefix.into(),
        after: after.map(Into::into),
        descending,
        limit: None,
    };
    let cases: [(Query, &[&str]); 9] = [
        (query("", None, false), &sorts),
        (query("a/", None, false), &["a/1", "a/10", "a/2"]),
        (query("a/", None, true), &["a/2", "a/10", "a/1"]),
        (query("a/", Some("a/1"), false), &["a/10", "a/2"]),
        (query("a/", Some("a/15"), true), &["a/10", "a/1"]),
        (query("a/", Some("B"), false), &["a/1", "a/10", "a/2"]),
        (query("a/", Some("z"), true), &["a/2", "a/10", "a/1"]),
        (query("a/", Some("z"), false), &[]),
        (query("none", None, false), &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(pages(table, query.clone()).await?.concat(), expected, "{query:?}");
        let limited = pages(table, Query { limit: Some(2), ..query.clone() }).await?;
        assert_eq!(limited, expected.chunks(2).collect::<Vec<_>>(), "{query:?}");
    }
    Ok(())
}

pub async fn large_results_are_paged(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &*storage.table;
    let items: Vec<Item> = (0..30).map(|number| item_of_size("paged", number, 40_000)).collect();
    assert_eq!(table.write(puts(items.clone())).await?, Committed);
    let query = Query { partition: "paged".into(), ..Query::default() };
    let found = pages(table, query.clone()).await?;
    assert!(found.len() > 1, "1.2 MB came in one page");
    assert!(found.concat().iter().eq(items.iter().map(|item| &item.key.sort)));
    let keys: Vec<Key> = items.iter().chain(&items[..1]).map(|item| item.key.clone()).collect();
    table.delete(&keys).await?;
    assert_eq!(pages(table, query).await?.len(), 0);
    Ok(())
}

pub async fn the_index_lists_what_is_due(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &storage.table;
    let at = |microsecond: i64| Timestamp::constant(1_800_000_000, microsecond as i32 * 1000);
    let due = |sort: &str, partition, microsecond| Item {
        due: Some(Due { partition, at: at(microsecond), work: format!("do {sort}") }),
        ..item("due 1", sort, 1)
    };
    let work = async |until, after: Option<String>| -> Result<Vec<String>> {
        let page = table.due(200, at(until), after.as_deref()).await?;
        Ok(page.items.into_iter().map(|item| item.due.work).collect())
    };
    let items =
        [due("a", 200, 30), due("b", 200, 9), due("c", 200, 10), due("d", 201, 1), item("due 1", "e", 1)];
    assert_eq!(table.write(puts(items.clone())).await?, Committed);
    assert_eq!(table.get(&items[0].key).await?.as_ref(), Some(&items[0]));
    assert_eq!(work(8, None).await?, [""; 0]);
    assert_eq!(work(29, None).await?, ["do b", "do c"]);
    let after_b = DuePlace { microsecond: at(9).as_microsecond(), key: items[1].key.clone() };
    assert_eq!(work(30, Some(after_b.to_cursor())).await?, ["do c", "do a"]);

    let finished = Put(item("due 1", "b", 2), Always);
    let actions = vec![Put(due("a", 200, 2), Always), finished, Delete(items[2].key.clone(), Always)];
    assert_eq!(table.write(actions).await?, Committed);
    assert_eq!(work(99, None).await?, ["do a"]);
    Ok(())
}

pub async fn one_racing_transaction_wins(Subject { storage, .. }: &Subject) -> Result<()> {
    let mut condition = Absent;
    for round in 0..ROUNDS {
        let claim = |storage: Storage, racer: u8| async move {
            let tag = u64::from(round) << 8 | u64::from(racer);
            let trace = item(&format!("race/{round}"), &tag.to_string(), tag);
            let written = storage
                .table
                .write(vec![Put(trace, Absent), Put(item("race", "head", tag), condition)])
                .await?;
            Ok((written == Committed).then_some(tag))
        };
        let winners: Vec<u64> = race(storage, claim).await?.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1, "winners: {winners:?}");
        assert_eq!(
            storage.table.get(&Key::new("race", "head")).await?,
            Some(item("race", "head", winners[0]))
        );
        let traces = Query { partition: format!("race/{round}"), ..Query::default() };
        assert_eq!(pages(&*storage.table, traces).await?, [[winners[0].to_string()]]);
        condition = Tagged(Tag(winners[0]));
    }
    Ok(())
}

pub async fn table_limits_hold(Subject { storage, .. }: &Subject) -> Result<()> {
    let table = &storage.table;
    let many = |count, bytes| puts((0..count).map(|number| item_of_size("limits", number, bytes)));
    let (partition, sort) = ("p".repeat(limits::PARTITION_KEY_BYTES), "s".repeat(limits::SORT_KEY_BYTES));
    let twice = item("limits", "twice", 1);
    for actions in [
        many(1, limits::ITEM_BYTES + 1),
        many(limits::TRANSACTION_ACTIONS + 1, 200),
        many(11, limits::ITEM_BYTES),
        puts([item(&format!("{partition}p"), "s", 1)]),
        puts([item("p", &format!("{sort}s"), 1)]),
        puts([item("limits", "", 1)]),
        vec![Check(twice.key.clone(), Absent), Put(twice, Always)],
        Vec::new(),
    ] {
        assert_invalid(table.write(actions).await);
    }
    assert_eq!(table.get(&Key::new("limits", "000")).await?, None);
    for actions in [
        many(1, limits::ITEM_BYTES),
        many(limits::TRANSACTION_ACTIONS, 200),
        puts([item(&partition, &sort, 1)]),
    ] {
        assert_eq!(table.write(actions).await?, Committed);
    }
    Ok(())
}
