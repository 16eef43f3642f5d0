use daybook_compute::artifact::Completeness;

use super::*;
use crate::Kind;

const FEEDS: &str = "feeds = [\"orders\"]\n";

fn order(id: &str, amount: u32) -> Sent {
    sale(id, amount).with("feed", "orders")
}

async fn started(more: &str) -> World {
    let world = World::new(&format!("{FEEDS}{more}")).await;
    world.set(START);
    world.tick().await;
    world
}

#[tokio::test]
async fn a_true_zero_data_that_has_not_arrived_and_a_failure_are_told_apart() {
    let world = started("").await;
    assert_eq!(world.waiting_for(DAY).await, Some(WaitingFor::Data));
    assert_mentions(Some(&world.report(DAY).await.unwrap_err().message), "feed `orders` is not sealed");
    assert!(world.ask_to_close(None, DAY, None).await.unwrap()[0].refusal.is_some());
    assert_eq!(world.rerun(&because("impatience"), None).await.unwrap_err().kind, Kind::Conflict);

    world.seal("orders", DAY, &[]).await;
    world.pass_minutes(1).await;
    let zero = world.report(DAY).await.unwrap();
    assert_eq!((zero.document.revision, zero.document.completeness), (1, Completeness::Sealed));
    assert_mentions(zero.note.as_deref(), "a true zero");

    world.post(&[sale("bad", "ten")]).await;
    world.pass_minutes(15).await;
    assert_eq!(world.states(DAY).await, [RunState::Published, RunState::Failed]);
    assert_mentions(world.report(DAY).await.unwrap().note.as_deref(), "revision 2 is failed");
}

#[tokio::test]
async fn a_run_waits_for_every_feed_and_a_later_seal_covers_earlier_days() {
    let world = World::new("feeds = [\"orders\", \"refunds\"]").await;
    world.set("2026-06-13T01:00+08:00");
    world.tick().await;
    assert_mentions(world.runs(DAY).await[0].reason.as_deref(), "feeds `orders`, `refunds` are not sealed");
    world.seal("orders", "2026-06-12", &[]).await;
    world.seal("refunds", "2026-06-10", &[]).await;
    world.pass_minutes(2).await;
    assert_eq!(world.waiting_for(DAY).await, Some(WaitingFor::Data));
    assert_mentions(world.runs(DAY).await[0].reason.as_deref(), "feed `refunds` is not sealed");
    world.seal("refunds", "2026-06-12", &[]).await;
    world.pass_minutes(1).await;
    assert_eq!(world.states(DAY).await, [RunState::Published]);
}

#[tokio::test]
async fn a_feed_that_is_named_by_a_long_address_can_be_sealed() {
    let feed = format!("https://shop.example/{}", "orders/".repeat(30));
    let world = World::new(&format!("feeds = [\"{feed}\"]")).await;
    world.set("2026-06-13T01:00+08:00");
    world.seal(&feed, DAY, &[]).await;
    world.tick().await;
    assert_eq!(world.states(DAY).await, [RunState::Published]);
}

#[tokio::test]
async fn a_waiting_run_follows_edits_of_its_report() {
    let world = started("").await;
    world.apply(SALES).await;
    world.pass_minutes(1).await;
    let document = world.report(DAY).await.unwrap().document;
    assert_eq!((document.definition_version, document.completeness), (2, Completeness::Unvouched));

    let world = started("").await;
    world.apply(&SALES.replace("reports.sales", "reports.other")).await;
    world.pass_minutes(1).await;
    assert_eq!(world.states(DAY).await, [RunState::Cancelled]);
}

#[tokio::test]
async fn control_totals_that_disagree_block_publication_until_the_missing_events_arrive() {
    let world = started("").await;
    world.send(&[order("a", 60), sale("of another feed", 7)]).await;
    world.seal("orders", DAY, &[("gross", "100.00"), ("orders", "2")]).await;
    world.pass_minutes(20).await;
    let [blocked] = &world.runs(DAY).await[..] else { panic!("more than one run") };
    assert_eq!((blocked.waiting_for, blocked.mismatches.len()), (Some(WaitingFor::Repair), 2));
    assert_mentions(
        blocked.reason.as_deref(),
        "gross of feed `orders` on 2026-06-11: expected 100.00, actual 60",
    );
    assert!(world.report(DAY).await.is_err());

    world.post(&[order("b", 40)]).await;
    world.pass_minutes(1).await;
    assert_eq!(world.states(DAY).await, [RunState::Superseded, RunState::Published]);
    world.assert_official(DAY, 2, "107").await;
}

#[tokio::test]
async fn a_corrected_seal_publishes_by_itself_and_matched_totals_block_no_later_run() {
    let world =
        started("[reports.monthly]\nperiod = \"month\"\nmetrics = [\"gross\"]\nfeeds = [\"orders\"]").await;
    world.send(&[order("a", 60)]).await;
    world.seal("orders", DAY, &[("gross", "600")]).await;
    world.pass_minutes(1).await;
    world.seal("orders", DAY, &[("gross", "60")]).await;
    world.pass_minutes(1).await;
    world.assert_official(DAY, 2, "60").await;

    world.post(&[order("late", 5)]).await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 3, "65").await;
    world.set("2026-07-01T02:00+08:00");
    world.seal("orders", "2026-06-30", &[]).await;
    world.tick().await;
    assert_eq!(world.gross_of("monthly", "2026-06").await, (1, "65".to_owned()));
}

#[tokio::test]
async fn a_control_total_never_adds_currencies_together() {
    let world = started("").await;
    world.send(&[order("a", 60).with("currency", "USD"), order("b", 40).with("currency", "EUR")]).await;
    world.seal("orders", DAY, &[("gross", "100"), ("orders", "2")]).await;
    let blocked = world.close(DAY).await;
    assert_eq!(blocked.mismatches.len(), 1);
    assert_mentions(blocked.reason.as_deref(), "several currencies");
    world.seal("orders", DAY, &[("gross.usd", "60"), ("gross.EUR", "40"), ("orders", "2")]).await;
    assert_eq!(world.close(DAY).await.state, RunState::Published);
}

#[tokio::test]
async fn a_delayed_report_shows_its_state_is_marked_late_and_keeps_going() {
    let world = started("").await;
    assert_eq!(world.tick().await.late_reports, 0);
    world.set(DUE);
    world.tick().await;
    assert_eq!(world.tick().await.late_reports, 1);
    let status = world.engine.status(None).await.unwrap();
    assert_eq!((status.late, status.waiting, status.failed, status.runs[0].late), (1, 1, 0, true));
    let other = daybook_model::TenantId::from_random(1);
    assert!(world.engine.status(Some(&other)).await.unwrap().runs.is_empty());

    world.seal("orders", DAY, &[]).await;
    world.pass_minutes(1).await;
    let run = world.runs(DAY).await.remove(0);
    assert_eq!((run.state, run.late, world.tick().await.late_reports), (RunState::Published, true, 0));
}

#[tokio::test]
async fn control_totals_given_after_publication_are_checked_and_then_block_nothing() {
    let world = started("").await;
    world.send(&[order("a", 100)]).await;
    for (expected, waiting) in
        [(vec![], None), (vec![("gross", "999")], Some(WaitingFor::Repair)), (vec![("gross", "100")], None)]
    {
        world.seal("orders", DAY, &expected).await;
        world.pass_minutes(20).await;
        assert_eq!(world.runs(DAY).await.last().unwrap().waiting_for, waiting);
        world.assert_official(DAY, 1, "100").await;
    }
    world.post(&[order("b", 5)]).await;
    world.pass_minutes(20).await;
    world.assert_official(DAY, 4, "105").await;
}

#[tokio::test]
async fn a_repair_that_comes_after_a_purge_fails_the_run_and_does_not_leave_it_waiting() {
    let world = started("").await;
    world.send(&[order("a", 60)]).await;
    world.seal("orders", DAY, &[("gross", "100")]).await;
    world.pass_minutes(1).await;
    assert_eq!(world.waiting_for(DAY).await, Some(WaitingFor::Repair));
    let purge = serde_json::from_str(r#"{"before_date": "2026-06-12"}"#).unwrap();
    world.engine.purge(&*world.acme().await, &purge).await.unwrap();
    world.seal("orders", DAY, &[("gross", "60")]).await;
    world.pass_minutes(20).await;
    assert_eq!(world.states(DAY).await, [RunState::Superseded, RunState::Failed]);
}
