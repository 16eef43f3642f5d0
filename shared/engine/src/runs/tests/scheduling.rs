use daybook_model::{Convention, Zone};

use super::*;
use crate::Kind;

async fn world_in(settings: &str, now: &str) -> World {
    let world = World::empty(now, Settings::default());
    world.apply(&SALES.replace(r#"timezone = "Asia/Shanghai""#, settings)).await;
    world.tick().await;
    world
}

/// Nothing is published a second before the instant, and one revision at it.
async fn assert_starts_at(world: &World, date: &str, instant: &str) {
    world.clock.set(at(instant) - SignedDuration::from_secs(1));
    world.tick().await;
    assert_eq!(world.waiting_for(date).await, Some(WaitingFor::Time));
    world.set(instant);
    world.tick().await;
    assert_eq!(world.states(date).await, [RunState::Published]);
}

#[tokio::test]
async fn a_report_waits_for_its_time_and_then_for_capacity() {
    let world = World::staging("").await;
    assert_eq!(world.waiting_for(DAY).await, Some(WaitingFor::Time));
    assert_mentions(Some(&world.report(DAY).await.unwrap_err().message), "waiting for time");
    world.set(START);
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    assert_eq!(world.waiting_for(DAY).await, Some(WaitingFor::Capacity));
    world.work_lane(Lane::Today).await;
    assert_eq!(world.states(DAY).await, [RunState::Validating]);
    world.drain().await;
    let run = world.runs(DAY).await.remove(0);
    assert_eq!(
        (run.state, run.start_at, run.due_at, run.late),
        (RunState::Published, at(START), at(DUE), false)
    );
}

#[tokio::test]
async fn a_start_time_that_the_clocks_skip_gives_one_run() {
    let world = world_in(r#"timezone = "America/New_York""#, "2025-03-08T12:00Z").await;
    assert_starts_at(&world, "2025-03-08", "2025-03-09T07:00Z").await;
    assert_eq!(world.runs("2025-03-08").await[0].due_at, at("2025-03-09T12:00Z"));
}

#[tokio::test]
async fn a_start_time_that_occurs_twice_gives_one_run_and_a_long_day_has_25_hours() {
    let world = World::empty("2025-11-01T12:00Z", Settings::default());
    let definitions =
        SALES.replace("Asia/Shanghai", "America/New_York").replace(r#"["channel"]"#, r#"["time.hour"]"#);
    world.apply(&format!("{definitions}start_at = \"01:30\"")).await;
    assert_starts_at(&world, "2025-11-01", "2025-11-02T05:30Z").await;
    world.set("2025-11-03T06:30Z");
    let hourly = (0..26).map(|hour| {
        Sent::new("payment", &hour.to_string(), at("2025-11-02T04:00Z") + SignedDuration::from_hours(hour))
    });
    world.send(&hourly.collect::<Vec<_>>()).await;
    world.tick().await;
    assert_eq!(world.states("2025-11-01").await, [RunState::Published]);
    assert_eq!(world.report("2025-11-02").await.unwrap().document.rows.len(), 25);
}

#[tokio::test]
async fn a_day_that_starts_at_four_is_not_published_before_it_ends() {
    let world = world_in("timezone = \"UTC\"\nday_starts = \"04:00\"", "2026-06-10T12:00Z").await;
    world.set("2026-06-11T03:59Z");
    world.send(&[payment_at("a", "2026-06-11T02:30Z", 50), payment_at("b", "2026-06-11T04:00Z", 70)]).await;
    assert!(world.ask_to_close(Some("sales"), "2026-06-10", None).await.unwrap()[0].refusal.is_some());
    assert_starts_at(&world, "2026-06-10", "2026-06-11T06:00Z").await;
    assert_starts_at(&world, DAY, "2026-06-12T06:00Z").await;
    world.assert_official("2026-06-10", 1, "50").await;
    world.assert_official(DAY, 1, "70").await;
}

#[tokio::test]
async fn a_change_of_zone_leaves_no_gap_and_no_overlap() {
    let world = world_in(r#"timezone = "Asia/Shanghai""#, "2025-06-10T00:00Z").await;
    assert_starts_at(&world, "2025-06-10", "2025-06-10T18:00Z").await;
    world
        .engine
        .change_calendar("acme", Convention::new(Zone::named("America/New_York").unwrap()))
        .await
        .unwrap();
    assert_starts_at(&world, "2025-06-11", "2025-06-12T06:00Z").await;
    let before = world.report("2025-06-10").await.unwrap().document.window;
    let after = world.report("2025-06-11").await.unwrap().document.window;
    assert_eq!(
        [before.end, after.start, after.end],
        ["2025-06-10T16:00Z", "2025-06-10T16:00Z", "2025-06-12T04:00Z"].map(at)
    );
    assert_eq!([before.timezone, after.timezone], ["Asia/Shanghai", "America/New_York"]);
}

#[tokio::test]
async fn after_three_days_down_each_missed_report_is_made_for_its_own_date_the_most_urgent_first() {
    let world = World::staging("").await;
    world.pass_minutes(55).await;
    world.set("2026-06-14T03:00+08:00");
    let days = ["2026-06-11", "2026-06-12", "2026-06-13"];
    world.post(&days.map(|day| sale_on(day, day, &day[8..]))).await;
    assert_eq!(world.engine.status(None).await.unwrap().unattended_since, Some(at(START)));
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    let shards = world.take(Lane::Today).await;
    assert_eq!(shards.iter().map(|shard| shard.run().unwrap().period.to_string()).collect::<Vec<_>>(), days);
    world.handle(&shards).await;
    world.drain().await;
    for (day, late) in days.into_iter().zip([true, true, false]) {
        world.assert_official(day, 1, &day[8..]).await;
        assert_eq!(world.runs(day).await[0].late, late, "{day}");
    }
}

#[tokio::test]
async fn a_viewer_who_asks_for_a_missing_report_joins_or_makes_its_one_run() {
    let world = World::new("").await;
    let tenant = world.acme().await;
    let ask = |date| world.engine.request_report(&tenant, "sales", date);
    assert_eq!(ask(DAY).await.unwrap_err().kind, Kind::Conflict);
    world.set(START);
    assert_mentions(Some(&ask("2026-06-10").await.unwrap_err().message), "begins with 2026-06-11");
    let (first, second) = tokio::join!(ask(DAY), ask(DAY));
    assert_eq!(first.unwrap().run, second.unwrap().run);
    world.tick().await;
    assert_eq!(ask(DAY).await.unwrap().state, RunState::Published);
    assert_eq!(world.states(DAY).await, [RunState::Published]);
}

#[tokio::test]
async fn since_makes_history_as_a_backfill_and_none_of_it_is_late() {
    let world = World::empty(START, Settings::default());
    world.apply(&format!("{SALES}since = \"2026-05-01\"")).await;
    assert_eq!(world.engine.work_until_nothing_is_due().await.unwrap().late_reports, 0);
    let runs = world.engine.runs(&*world.acme().await, &RunFilter::default(), None).await.unwrap().items;
    assert_eq!(runs.iter().filter(|run| run.state == RunState::Published && !run.late).count(), 31 + 11);
    assert_eq!((runs.len(), runs[0].backfill.is_some(), runs[41].backfill.is_some()), (42, true, false));
}

#[tokio::test]
async fn definitions_and_facts_written_under_a_later_clock_are_still_seen() {
    let world = World::empty("2027-01-01T00:00Z", Settings::default());
    world.apply(&format!("{SALES}since = \"{DAY}\"")).await;
    for (id, gross) in [(1, "5"), (2, "10")] {
        world.set("2027-01-01T00:00Z");
        world.post(&[sale(&id.to_string(), 5)]).await;
        world.set(START);
        world.engine.work_until_nothing_is_due().await.unwrap();
        world.assert_official(DAY, id, gross).await;
    }
}

fn many_tenants(count: usize) -> String {
    let tenants: String =
        (0..count).map(|number| format!("[tenants.t{number}]\ntimezone = \"Asia/Shanghai\"\n")).collect();
    format!("group = \"shops\"\n{tenants}{SALES}")
}

#[tokio::test]
async fn an_idle_tick_costs_the_same_for_any_number_of_tenants() {
    for count in [1, 40] {
        let world = World::empty(BEGINNING, Settings::default());
        world.apply(&many_tenants(count)).await;
        world.engine.work_until_nothing_is_due().await.unwrap();
        let (idle, calls) =
            world.noting(|call| Some(matches!(call, StorageCall::Due | StorageCall::GetItem(_))));
        assert_eq!(idle.tick_only().await, Tick { complete: true, ..Tick::default() });
        assert_eq!(*calls.lock().unwrap(), [true; 10]);
    }
}

#[tokio::test]
async fn a_backlog_does_not_fill_with_duplicates() {
    let world = World::with("", tiny_shards()).await;
    world.post(&sales(4)).await;
    world.set("2026-06-12T02:00:30+08:00");
    for minute in 0..120 {
        world.tick_only().await;
        if minute >= 30 {
            world.work_lane(Lane::Runs).await;
        }
        world.clock.advance(Duration::from_mins(1));
    }
    assert_eq!(
        world.take(Lane::Today).await.len(),
        4 * 5,
        "each shard at first, and after 5, 15, 35 and 75 minutes"
    );

    world.set("2026-06-13T02:00:30+08:00");
    for _ in 0..59 {
        world.tick_only().await;
        world.clock.advance(Duration::from_mins(1));
    }
    let schedules = world
        .take(Lane::Runs)
        .await
        .into_iter()
        .filter(|message| matches!(message, Message::Schedule { .. }));
    assert_eq!(schedules.count(), 5, "at first, and after 2, 6, 14 and 30 minutes");
}

#[tokio::test]
async fn a_tick_that_meets_its_deadline_goes_on_from_there_next_time() {
    let world = World::empty(START, Settings::default());
    let tenant = world.engine.draft_tenant(crate::NewTenant {
        name: "acme".into(),
        convention: Convention::new(Zone::utc()),
        group: None,
    });
    let tenants = 9 * daybook_storage::limits::PAGE_KEYS as u64;
    for first in (0..tenants).step_by(100) {
        let mut transaction = world.engine.transaction();
        for id in (first..first + 100).map(daybook_model::TenantId::from_random) {
            world.engine.reschedule(&Tenant { id, ..tenant.clone() }, &mut transaction);
        }
        let _won = world.engine.commit(transaction).await.unwrap();
    }
    world.clock.advance(Duration::from_secs(10));
    let first = world.engine.tick(world.engine.now()).await.unwrap();
    let second = world.tick_only().await;
    assert_eq!((first.complete, second.complete, first.woken + second.woken), (false, true, tenants));
    assert_eq!(world.tick_only().await.woken, 0);
}

#[tokio::test]
async fn losing_every_message_delays_a_report_and_loses_none() {
    let world = World::with("", tiny_shards()).await;
    world.post(&sales(3)).await;
    world.set(START);
    let deaf =
        world.through(
            |call: StorageCall| {
                if matches!(call, StorageCall::Send(..)) { Verdict::Fail } else { Verdict::Proceed }
            },
        );
    for _ in 0..20 {
        world.clock.advance(Duration::from_mins(1));
        world.tick_only().await;
        for lane in Lane::ALL {
            for message in world.take(lane).await {
                let _its_own_messages_are_lost = deaf.engine.handle(message, world.deadline()).await;
            }
        }
        world.take(Lane::Runs).await;
    }
    world.pass_minutes(45).await;
    world.assert_official(DAY, 1, "3").await;
}
