use super::*;
use crate::{BackfillRequest, BackfillState, BackfillView, DefinitionChoice, Kind};

pub(super) fn request(date: &str, to: &str, budget: &str) -> BackfillRequest {
    BackfillRequest {
        report: "sales".to_owned(),
        date: date.to_owned(),
        to: to.to_owned(),
        reason: "history".to_owned(),
        definition: None,
        notify: false,
        dry_run: false,
        budget: budget.parse().unwrap(),
    }
}

impl World {
    async fn backfill(&self, tenant: &str, request: &BackfillRequest) -> Result<BackfillView> {
        Ok(self
            .engine
            .backfill(&[self.engine.tenant(tenant).await?], request, &Actor::Owner)
            .await?
            .remove(0))
    }

    async fn backfills(&self) -> Vec<BackfillView> {
        self.engine.backfills(&*self.acme().await, None).await.unwrap().items
    }
}

#[tokio::test]
async fn a_dry_run_counts_what_a_backfill_then_does_in_silence() {
    let world = World::new("").await;
    world.send(&[sale_on("2026-06-02", "a", 7)]).await;
    world.close("2026-06-03").await;
    let june = request("2026-06-01", "2026-06-10", "4");
    let planned = world.backfill("acme", &BackfillRequest { dry_run: true, ..june.clone() }).await.unwrap();
    assert_eq!((planned.state, planned.periods, planned.up_to_date), (BackfillState::Planned, 10, 1));
    assert!(world.backfills().await.is_empty() && world.runs("2026-06-02").await.is_empty());

    world.backfill("acme", &june).await.unwrap();
    world.engine.work_until_nothing_is_due().await.unwrap();
    let done = world.backfills().await.remove(0);
    assert_eq!((done.state, done.done, done.up_to_date, done.open), (BackfillState::Finished, 9, 1, 0));
    world.assert_official("2026-06-02", 1, "7").await;
    let run = world.runs("2026-06-02").await.remove(0);
    assert_eq!((run.late, run.reason.as_deref()), (false, Some("history")));
    assert!(!world.engine.stored_run(&run.run).await.unwrap().origin.notify);
    assert_eq!(
        world.backfill("acme", &request(DAY, "2026-06-12", "4")).await.unwrap_err().kind,
        Kind::Conflict
    );
}

#[tokio::test]
async fn a_backfill_restates_history_only_under_a_definition_that_it_names() {
    let world = World::new("").await;
    world.send(&[sale("a", 7)]).await;
    world.close(DAY).await;
    world.apply(&SALES.replace(r#"field = "amount""#, r#"expression = "2 * amount""#)).await;
    for (definition, revision, gross) in [(None, 1, "7"), (Some(DefinitionChoice::Latest), 2, "14")] {
        world.backfill("acme", &BackfillRequest { definition, ..request(DAY, DAY, "4") }).await.unwrap();
        world.engine.work_until_nothing_is_due().await.unwrap();
        world.assert_official(DAY, revision, gross).await;
    }
}

#[tokio::test]
async fn a_backfill_keeps_to_its_budget_at_each_time_of_day_and_outlives_its_messages() {
    let world = World::new("").await;
    world
        .backfill("acme", &request("2026-05-01", "2026-05-12", "5,01:00-01:10=2,01:10-01:30=0"))
        .await
        .unwrap();
    world.take(Lane::Runs).await;
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    assert_eq!(world.backfills().await[0].open, 2);
    world.set("2026-06-12T01:10+08:00");
    world.pass_minutes(19).await;
    assert_eq!((world.backfills().await[0].done, world.backfills().await[0].open), (2, 0));
    world.pass_minutes(10).await;
    assert_eq!(world.backfills().await[0].done, 12);
}

#[tokio::test]
async fn cancelling_a_backfill_stops_its_open_runs_and_starts_no_more() {
    let world = World::new("").await;
    let id = world.backfill("acme", &request("2026-05-01", "2026-05-31", "3")).await.unwrap().backfill;
    world.drain().await;
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    world.engine.cancel_backfill(&*world.acme().await, &id, "wrong month").await.unwrap();
    world.pass_minutes(5).await;
    let cancelled = world.backfills().await.remove(0);
    assert_eq!(
        (cancelled.state, cancelled.done, cancelled.failed, cancelled.open),
        (BackfillState::Cancelled, 3, 3, 0)
    );
    assert_mentions(world.runs("2026-05-04").await[0].reason.as_deref(), "wrong month");
    assert!(world.runs("2026-05-07").await.is_empty());
}

#[tokio::test]
async fn todays_report_takes_the_next_slot_beside_a_year_of_backfill_which_still_advances() {
    let world = World::staging("").await;
    world.backfill("acme", &request("2025-06-11", "2026-06-10", "365")).await.unwrap();
    world.work_lane(Lane::Runs).await;
    let history = world.take(Lane::History).await;
    assert_eq!(history.len(), 365);
    world.handle(&history[..50]).await;

    world.set(START);
    world.engine.schedule(&world.acme().await.id, world.deadline()).await.unwrap();
    world.work_lane(Lane::Today).await;
    let next_slots = &world.take(Lane::Runs).await[..2];
    world.handle(next_slots).await;
    assert_eq!(world.states(DAY).await, [RunState::Published]);
    assert_eq!(world.states("2025-06-11").await, [RunState::Published]);
}

#[tokio::test]
async fn a_tenant_with_one_run_starts_within_a_round_of_one_with_a_thousand() {
    let world = World::staging("[tenants.small]\ntimezone = \"UTC\"").await;
    world.backfill("acme", &request("2023-09-15", "2026-06-10", "1000")).await.unwrap();
    world.work_lane(Lane::Runs).await;
    world.backfill("small", &request("2026-06-01", "2026-06-01", "1")).await.unwrap();
    world.work_lane(Lane::Runs).await;
    let small = world.engine.tenant("small").await.unwrap();
    let shards = world.take(Lane::History).await;
    assert_eq!(shards.len(), 1001);
    assert!(shards[..2].iter().any(|shard| shard.tenant() == Some(&small.id)));
}

#[tokio::test]
async fn cancelling_a_backfill_does_not_call_off_a_period_that_the_schedule_owes() {
    let world = World::new("feeds = [\"orders\"]").await;
    let id = world.backfill("acme", &request(DAY, DAY, "1")).await.unwrap().backfill;
    world.drain().await;
    world.set(START);
    world.tick().await;
    world.engine.cancel_backfill(&*world.acme().await, &id, "a mistake").await.unwrap();
    world.pass_minutes(2).await;
    world.seal("orders", DAY, &[]).await;
    world.pass_minutes(2).await;
    assert_eq!(world.states(DAY).await, [RunState::Cancelled, RunState::Published]);
}
