use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::{Content, Kind};

/// Revision 1 has a, b and c. Then a is corrected, b voided, and d and a visit come late.
async fn revised() -> World {
    let world = World::with("", Settings { segment_rows_max: 2, ..Settings::default() }).await;
    world.send(&[sale("a", "100.00"), sale("b", 20).with("channel", "shop"), sale("c", "3.5")]).await;
    world.close(DAY).await;
    world.void("b").await;
    let late = [sale("a", "80.00"), sale("d", "007").with("channel", ""), sale("v", 1).with("type", "visit")];
    world.send(&late).await;
    world.close(DAY).await;
    world
}

#[tokio::test]
async fn a_diff_shows_the_cells_that_moved_and_the_events_that_moved_them() {
    let world = revised().await;
    let tenant = world.acme().await;
    let diff = world.engine.diff(&tenant, edition(DAY, None), None).await.unwrap();
    let gross = diff.cells.iter().filter(|cell| cell.metric == "gross");
    assert_eq!(
        json!(gross.map(|cell| json!([cell.row, cell.before, cell.after, cell.change])).collect::<Vec<_>>()),
        json!([
            [{}, "123.50", "90.50", "-33.00"],
            [{"channel": null}, null, "7", "7"],
            [{"channel": "shop"}, "20", null, "-20"],
            [{"channel": "web"}, "103.50", "83.50", "-20.00"],
        ])
    );
    let amounts = |diff: &crate::Diff| {
        let amount = |event: &Option<crate::Event>| {
            event.as_ref().map_or("-".to_owned(), |event| event.fields["amount"].clone())
        };
        let mut moves: Vec<_> = diff
            .events
            .iter()
            .map(|moved| format!("{}>{}", amount(&moved.before), amount(&moved.after)))
            .collect();
        moves.sort();
        moves
    };
    assert_eq!(amounts(&diff), ["->007", "100.00>80.00", "20>-"]);
    let backwards = world.engine.diff(&tenant, edition(DAY, Some(1)), Some(2)).await.unwrap();
    assert_eq!(amounts(&backwards), ["->20", "007>-", "80.00>100.00"]);
    assert_eq!(
        world.engine.diff(&tenant, edition(DAY, Some(1)), None).await.unwrap_err().kind,
        Kind::NotFound
    );
}

#[tokio::test]
async fn a_drill_down_lists_the_events_behind_a_row_at_that_revisions_watermark() {
    let world = revised().await;
    let tenant = world.acme().await;
    let behind = async |revision, key: &str, value: Option<&str>| {
        let row = BTreeMap::from([(key.to_owned(), value.map(str::to_owned))]);
        let events =
            world.engine.events_behind(&tenant, edition(DAY, Some(revision)), &row, None).await?.items;
        let mut amounts: Vec<_> = events.iter().map(|event| event.fields["amount"].clone()).collect();
        amounts.sort();
        Ok::<_, crate::Error>(amounts)
    };
    assert_eq!(behind(1, "channel", Some("web")).await.unwrap(), ["100.00", "3.5"]);
    assert_eq!(behind(2, "channel", Some("web")).await.unwrap(), ["3.5", "80.00"]);
    assert_eq!(behind(2, "channel", None).await.unwrap(), ["007"]);
    assert_mentions(Some(&behind(2, "chanel", None).await.unwrap_err().message), "did you mean `channel`");
}

#[tokio::test]
async fn the_pages_of_a_drill_down_hold_each_event_once() {
    let world = World::with("", Settings { segment_rows_max: 700, ..Settings::default() }).await;
    world.send(&sales(2100)).await;
    world.close(DAY).await;
    let (tenant, mut ids, mut after) = (world.acme().await, Vec::new(), None);
    for _ in 0..3 {
        let page = world
            .engine
            .events_behind(&tenant, edition(DAY, None), &BTreeMap::new(), after.as_deref())
            .await
            .unwrap();
        ids.extend(page.items.into_iter().map(|event| event.id));
        after = page.next;
    }
    assert_eq!(
        (ids.len(), ids.iter().collect::<std::collections::BTreeSet<_>>().len(), after),
        (2100, 2100, None)
    );
}

#[tokio::test]
async fn every_revision_verifies_from_its_pinned_inputs() {
    let world = revised().await;
    world.engine.storage.objects.delete(&world.objects("staged").await).await.unwrap();
    for revision in [1, 2] {
        let verification =
            world.engine.verify(&*world.acme().await, edition(DAY, Some(revision))).await.unwrap();
        assert!(verification.matches, "{verification:?}");
    }
}

#[tokio::test]
async fn the_documented_duckdb_query_recomputes_a_report_from_its_manifest() {
    let python = std::env::var("DAYBOOK_TEST_DUCKDB_PYTHON").expect("DuckDB is needed: run tests/run");
    let world = revised().await;
    let (tenant, folder) = (world.acme().await, tempfile::tempdir().unwrap());
    let manifest = world.engine.manifest(&tenant, edition(DAY, None)).await.unwrap();
    std::fs::write(folder.path().join("manifest.json"), json!(manifest).to_string()).unwrap();
    std::fs::create_dir(folder.path().join("inputs")).unwrap();
    for input in &manifest.inputs {
        let download = world.engine.download_input(&tenant, edition(DAY, None), &input.file).await.unwrap();
        let Content::Bytes(bytes) = download.content else { panic!("memory has no links") };
        assert_eq!(crate::files::sha256(&bytes), input.sha256);
        std::fs::write(folder.path().join("inputs").join(&input.file), bytes).unwrap();
    }

    let page = include_str!("../../../../../docs/reports.md");
    let query = page.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let script =
        "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall(), default=str))";
    let output =
        std::process::Command::new(python).args(["-c", script, query]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let plain = |cell: Option<&str>| {
        cell.map(|cell| {
            cell.parse::<daybook_model::Decimal>()
                .map_or(cell.to_owned(), |number| number.normalized().to_string())
        })
    };
    let text =
        |cell: &Value| if cell.is_number() { plain(Some(&cell.to_string())) } else { plain(cell.as_str()) };
    let recomputed: Vec<Vec<Value>> = serde_json::from_slice(&output.stdout).unwrap();
    let recomputed: Vec<Vec<_>> = recomputed.iter().map(|row| row.iter().map(text).collect()).collect();
    let rows = world.report(DAY).await.unwrap().document.rows;
    assert_eq!(recomputed, rows.iter().map(|row| row.cells().map(plain).collect()).collect::<Vec<Vec<_>>>());
}
