//! Every stored format has a version, and one from a newer release is refused.

mod fixture;
mod making;

use daybook_compute::{
    kernel::Rollup,
    segment::{Columns, Segment, SegmentData},
};
use daybook_storage::{Item, Tag};
use serde_json::{Value, json};

use super::*;
use crate::{
    Message,
    files::{File, sha256},
    ledger::Head,
    runs::tests::{DAY, World, sale},
};

#[track_caller]
fn assert_newer<T>(result: Result<T>) {
    let error = result.err().expect("it was read");
    assert!(error.kind == Kind::Damaged && error.message.contains("newer release of Daybook"), "{error}");
}

fn newer(stored: &[u8]) -> Bytes {
    let mut envelope: Value = serde_json::from_slice(stored).unwrap();
    envelope["format"] = json!(FORMAT + 1);
    envelope.to_string().into()
}

/// Sound JSON of this format, which lists a file of a later one at that place.
fn listing_newer(stored: &[u8], place: &str) -> Bytes {
    let mut value: Value = from_bytes("it", stored).unwrap();
    *value.pointer_mut(place).unwrap() = json!(2);
    to_bytes(&value)
}

async fn published() -> World {
    let world = World::new("").await;
    world.post(&[sale("a", 1)]).await;
    world.close(DAY).await;
    world
}

#[test]
fn json_is_stored_in_an_envelope_that_later_releases_keep() {
    assert_eq!(
        to_text(&[1, 2]),
        format!(r#"{{"format":1,"checksum":"{}","value":[1,2]}}"#, checksum(1, "[1,2]"))
    );
    assert_newer(from_bytes::<Value>("it", br#"{"format": 2, "quite": "different"}"#));
}

#[tokio::test]
async fn a_store_that_a_newer_release_has_marked_is_refused() {
    let world = published().await;
    world.engine.require_known_format().await.unwrap();
    world.put(Item { key: format_key(), tag: Tag(1), body: newer(&to_bytes(&())), due: None }).await;
    assert_newer(world.engine.require_known_format().await);
}

#[tokio::test]
async fn a_newer_item_or_message_is_refused_and_left_as_it_is() {
    let world = published().await;
    let (tenant, head) = (world.acme().await, world.item("ledger").await);
    let head = Item { body: newer(&head.body), ..head };
    world.put(head.clone()).await;
    assert_newer(world.engine.read::<Head>(&head.key).await);
    assert_newer(world.engine.post(&tenant).await);
    assert_eq!(world.item("ledger").await, head);

    let message = Message::Post { tenant: tenant.id.clone() }.encode();
    assert_newer(Message::decode(str::from_utf8(&newer(message.as_bytes())).unwrap()));
}

#[tokio::test]
async fn a_newer_manifest_index_or_artifact_is_refused() {
    let world = published().await;
    let run = world.item("runs").await;
    world.put(Item { body: listing_newer(&run.body, "/stage/published/format"), ..run }).await;
    assert_newer(world.report(DAY).await);

    let (tenant, key) = (world.acme().await, world.objects("ledger/manifests").await.pop().unwrap());
    let manifest = world.engine.fetch(&key).await.unwrap();
    for bytes in [newer(&manifest), listing_newer(&manifest, "/index/0/format")] {
        world.replace(&key, Some(bytes)).await;
        assert_newer(world.engine.ledger(&tenant.id).await);
    }
}

#[tokio::test]
async fn a_newer_segment_is_refused() {
    let world = published().await;
    let ledger = world.engine.ledger(&world.acme().await.id).await.unwrap();
    let segment = ledger.segments(daybook_model::Window::ALL_TIME).await.unwrap().remove(0);
    let mut bytes = world.engine.fetch(&segment.key).await.unwrap().to_vec();
    let note = b"daybook.format\x18\x011";
    let place = bytes.windows(note.len()).position(|bytes| bytes == note).unwrap();
    bytes[place + note.len() - 1] = b'2';
    let mut listed = json!(segment);
    listed["footer_checksum"] =
        json!(xxhash_rust::xxh3::xxh3_64(&bytes[segment.footer_range().start as usize..]));
    let segment: Segment = serde_json::from_value(listed).unwrap();
    assert_newer(SegmentData::from_file(&segment, &bytes.into(), &Columns::All).map_err(Into::into));
}

#[tokio::test]
async fn a_newer_staged_result_rollup_or_purged_total_is_never_read() {
    let opened = fixture::Opened::newest();
    let world = &opened.world;
    let with_first_byte_raised = async |area: &str| {
        let key = world.objects(area).await.remove(0);
        let mut bytes = world.engine.fetch(&key).await.unwrap().to_vec();
        bytes[0] += 1;
        world.replace(&key, Some(bytes.clone().into())).await;
        (key, bytes)
    };
    let (_, staged) = with_first_byte_raised("staged").await;
    let size = staged.len();
    let summary =
        json!({ "inside": 0, "outside": 0, "size": size, "head_size": size, "digest": sha256(&staged) });
    let summary: daybook_compute::kernel::Summary = serde_json::from_value(summary).unwrap();
    assert_eq!(summary.verify(&staged), Err("it was written by another release of Daybook"));

    let (_, mut rollup) = with_first_byte_raised("rollups").await;
    rollup.truncate(rollup.len() - size_of::<u64>());
    rollup.extend(xxhash_rust::xxh3::xxh3_64(&rollup).to_le_bytes());
    assert!(Rollup::decode(&rollup).is_none());

    let (key, totals) = with_first_byte_raised("ledger/remnants").await;
    let file = File { key, size: totals.len() as u64, sha256: sha256(&totals) };
    let (span, detail) = (daybook_model::Window::ALL_TIME, daybook_model::PeriodKind::Day);
    assert_newer(world.engine.totals_of(&crate::ledger::Remnant { span, detail, file }).await);
}

#[tokio::test]
async fn an_unfinished_import_whose_spill_is_newer_or_damaged_fails_and_stores_nothing() {
    for is_newer in [true, false] {
        let opened = fixture::Opened::newest();
        let World { engine, .. } = &opened.world;
        let upload = engine.keys_in("uploads").await.unwrap().remove(0).sort;
        let spill = opened.world.objects("ledger/spills").await.remove(0);
        if is_newer {
            let objects = engine.objects_under(&format!("uploads/{upload}/")).await.unwrap();
            let job = &objects.iter().rfind(|object| object.key.ends_with(".json")).unwrap().key;
            let value = plain(&from_bytes::<Value>(job, &engine.fetch(job).await.unwrap()).unwrap());
            let value = value.replace(&format!(r#"{spill}","format":1"#), &format!(r#"{spill}","format":2"#));
            opened.world.replace(job, Some(to_bytes(&serde_json::from_str::<Value>(&value).unwrap()))).await;
        } else {
            opened.world.damage(&spill, 5).await;
        }
        engine.advance_upload(&upload, jiff::Timestamp::MAX).await.unwrap();
        let error = engine.upload(&upload).await.unwrap().error.unwrap();
        assert!(error.message.contains(if is_newer { "newer release" } else { &spill }), "{error}");
    }
}
