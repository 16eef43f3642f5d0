use daybook_compute::artifact::Format;

use super::*;
use crate::{Content, DefinitionChoice, Kind, Trigger};

const LONGER: &str = r#"
[reports.weekly]
period = "week"
metrics = ["gross"]
[reports.monthly]
period = "month"
metrics = ["gross"]
[rankings.top]
period = "day"
metric = "gross"
target = "user_id"
top = 3
"#;

async fn published(more: &str) -> World {
    let world = World::new(more).await;
    world.send(&[sale("a", 100)]).await;
    world.set(START);
    world.tick().await;
    world
}

async fn bytes_of(world: &World, revision: u32, format: Format) -> bytes::Bytes {
    let download =
        world.engine.download(&*world.acme().await, edition(DAY, Some(revision)), format).await.unwrap();
    let Content::Bytes(bytes) = download.content else { panic!("memory has no links") };
    assert_eq!(crate::files::sha256(&bytes), download.sha256);
    bytes
}

#[tokio::test]
async fn an_event_150_days_late_revises_its_day_week_month_and_ranking_and_the_old_files_stay() {
    let world = World::new(LONGER).await;
    world.set("2026-07-01T02:00+08:00");
    world.send(&[sale("a", 100), sale_on("2026-06-25", "b", 900)]).await;
    world.tick().await;
    let before = [bytes_of(&world, 1, Format::Json).await, bytes_of(&world, 1, Format::Csv).await];
    // Without the 150 days' own reports, which are no part of this.
    world
        .apply(&format!("{SALES}since = \"2030\"{}", LONGER.replace("period", "since = \"2030\"\nperiod")))
        .await;

    world.set("2026-11-08T12:00+08:00");
    world.send(&[sale("late", 5)]).await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "105").await;
    world.assert_official("2026-06-25", 1, "900").await;
    assert_eq!(world.gross_of("weekly", DAY).await, (2, "105".to_owned()));
    assert_eq!(world.gross_of("monthly", DAY).await, (2, "1005".to_owned()));
    assert_eq!(world.gross_of("top", DAY).await.0, 2);
    assert_eq!([bytes_of(&world, 1, Format::Json).await, bytes_of(&world, 1, Format::Csv).await], before);
    assert_eq!(world.runs(DAY).await[1].trigger, Trigger::Changes);
}

#[tokio::test]
async fn a_refund_belongs_to_its_own_day() {
    let world = published("").await;
    world.set("2026-06-16T02:00+08:00");
    world.post(&[sale_on("2026-06-15", "r", 30).with("type", "refund")]).await;
    world.pass_minutes(15).await;
    assert_eq!(world.states(DAY).await, [RunState::Published]);
    assert_eq!(total(&world.report("2026-06-15").await.unwrap(), "net"), "-30");
}

#[tokio::test]
async fn a_correction_across_days_revises_both_and_so_does_a_void() {
    let world = published("").await;
    world.close("2026-06-10").await;
    world.post(&[sale_on("2026-06-10", "a", 80)]).await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "0").await;
    world.assert_official("2026-06-10", 2, "80").await;
    world.void("a").await;
    world.pass_minutes(15).await;
    world.assert_official("2026-06-10", 3, "0").await;
}

#[tokio::test]
async fn a_burst_gives_one_revision_and_an_endless_stream_one_within_15_minutes() {
    let world = published("").await;
    for number in 0..5 {
        world.post(&[sale(&format!("burst {number}"), 1)]).await;
        world.pass_minutes(1).await;
    }
    world.pass_minutes(10).await;
    world.assert_official(DAY, 2, "105").await;

    for number in 0..14 {
        world.post(&[sale(&format!("stream {number}"), 1)]).await;
        world.pass_minutes(1).await;
    }
    assert_eq!(world.states(DAY).await, [RunState::Published; 3]);
    world.pass_minutes(15).await;
    world.assert_official(DAY, 4, "119").await;
}

#[tokio::test]
async fn facts_that_move_no_figure_end_as_unchanged() {
    let world = published("").await;
    world.post(&[sale("visit", 1).with("type", "visit")]).await;
    world.pass_minutes(30).await;
    assert_eq!(world.states(DAY).await, [RunState::Published, RunState::Unchanged]);
    let report = world.report(DAY).await.unwrap();
    assert_eq!((report.document.revision, report.stale, report.note), (1, false, None));
    assert_eq!(bytes_of(&world, 2, Format::Json).await, bytes_of(&world, 1, Format::Json).await);
}

#[tokio::test]
async fn a_revision_computes_only_the_shards_whose_inputs_changed() {
    let world = World::with("", tiny_shards()).await;
    world.send(&sales(6)).await;
    world.close(DAY).await;
    world.send(&[sale("late", 5), sale("p0", 2)]).await;
    let shards = world.close(DAY).await.shards;
    assert_eq!((shards.expected, shards.reused, world.objects("staged").await.len()), (7, 5, 8));
    world.assert_official(DAY, 2, "12").await;
}

#[tokio::test]
async fn a_revision_whose_earlier_results_were_cleaned_up_computes_them_again() {
    let world = World::with("", tiny_shards()).await;
    world.send(&sales(6)).await;
    world.close(DAY).await;
    world.engine.storage.objects.delete(&world.objects("staged").await).await.unwrap();
    world.send(&[sale("late", 5)]).await;
    world.plan(DAY).await;
    world.drain().await;
    world.assert_official(DAY, 2, "11").await;
}

#[tokio::test]
async fn editing_a_report_rewrites_no_history_until_a_rerun_names_the_new_definition() {
    let world = published("").await;
    world.apply(&SALES.replace(r#"field = "amount""#, r#"expression = "2 * amount""#)).await;
    world.post(&[sale("late", 5)]).await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "105").await;
    assert_eq!(
        world.finish(&world.rerun(&because("a check"), None).await.unwrap().run).await.state,
        RunState::Unchanged
    );

    let latest = RerunRequest { definition: Some(DefinitionChoice::Latest), ..because("the new rule") };
    world.rerun(&latest, None).await.unwrap();
    world.post(&[sale("later", 1)]).await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 5, "212").await;
    let unknown = RerunRequest { definition: Some(DefinitionChoice::Version(9)), ..latest };
    assert_eq!(world.rerun(&unknown, None).await.unwrap_err().kind, Kind::NotFound);
}

#[tokio::test]
async fn a_rerun_records_who_and_why_and_is_made_once_for_each_key() {
    let world = published("").await;
    world.send(&[sale("late", 5)]).await;
    let (audit, racing) = (because("audit"), world.through(|_: StorageCall| Verdict::Proceed));
    let (first, second) = tokio::join!(racing.rerun(&audit, Some("k")), racing.rerun(&audit, Some("k")));
    let run = world.finish(&first.unwrap().run).await;
    assert_eq!(second.unwrap().run, run.run);
    assert_eq!(world.rerun(&audit, Some("k")).await.unwrap().run, run.run);
    assert_eq!(
        (run.requester, run.reason.as_deref(), run.definition_version),
        (Some(Actor::Owner), Some("audit"), 1)
    );
    assert_eq!(world.rerun(&because("something else"), Some("k")).await.unwrap_err().kind, Kind::Conflict);
    assert_eq!(world.rerun(&because(" "), None).await.unwrap_err().kind, Kind::Invalid);
    assert_eq!(world.states(DAY).await, [RunState::Published; 2]);
}

#[tokio::test]
async fn manual_revisions_wait_for_a_close_and_old_periods_for_a_rerun() {
    let manual = published("revisions = \"manual\"").await;
    manual.post(&[sale("late", 5)]).await;
    manual.pass_minutes(20).await;
    assert!(manual.report(DAY).await.unwrap().stale);
    assert_eq!(manual.close(DAY).await.revision, 2);

    let old = published("revise_within_days = 2").await;
    old.set("2026-06-14T00:01+08:00");
    old.post(&[sale("late", 5)]).await;
    old.pass_minutes(20).await;
    assert_mentions(
        old.ask_to_close(Some("sales"), DAY, None).await.unwrap()[0].refusal.as_deref(),
        "`daybook rerun`",
    );
    old.assert_official(DAY, 1, "100").await;
    old.finish(&old.rerun(&because("found"), None).await.unwrap().run).await;
    old.assert_official(DAY, 2, "105").await;
}

#[tokio::test]
async fn a_report_that_looks_back_is_revised_when_either_window_changes() {
    let world = World::empty(BEGINNING, Settings::default());
    world.apply(&format!("{}compare = 7", SALES.replace(r#""buyers", "net"]"#, r#""back"]"#))).await;
    world.set(START);
    world.send(&[sale("a", 100), sale_on("2026-06-04", "old", 30)]).await;
    world.tick().await;
    let figures = async || {
        let report = world.report(DAY).await.unwrap();
        (report.document.revision, total(&report, "back"), total(&report, "gross_change"))
    };
    assert_eq!(figures().await, (1, "0".into(), "70".into()));

    world.post(&[sale_on("2026-06-10", "eve", 1).with("user_id", "a")]).await;
    assert!(world.report(DAY).await.unwrap().stale);
    world.pass_minutes(15).await;
    assert_eq!(figures().await, (2, "1".into(), "70".into()));
    world.void("old").await;
    world.pass_minutes(15).await;
    assert_eq!(figures().await, (3, "1".into(), "100".into()));
}
