use std::{
    assert_matches,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures_util::{FutureExt, future::BoxFuture};

use super::*;

async fn generation(world: &World, run: &RunId) -> u64 {
    world.engine.publication_of(run).await.unwrap().generation
}

/// Revision 1 is published with 100, and revision 2 has ten shards of 1 in hand.
async fn ten_shards() -> (World, RunId, Vec<Message>) {
    let world = World::with("", tiny_shards()).await;
    world.send(&[sale("a", 100)]).await;
    world.close(DAY).await;
    world.void("a").await;
    world.send(&sales(10)).await;
    let run = world.plan(DAY).await;
    let shards = world.take(Lane::Today).await;
    assert_eq!(shards.len(), 10);
    (world, run, shards)
}

fn staging(world: &World, verdict: Verdict) -> World {
    world.through(
        move |call: StorageCall| {
            if matches!(call, StorageCall::CreateObject(..)) { verdict } else { Verdict::Proceed }
        },
    )
}

#[tokio::test]
async fn three_ticks_at_once_and_every_message_twice_give_one_run_and_one_publication() {
    let world = World::with("", tiny_shards()).await.through(|_: StorageCall| Verdict::Proceed);
    world.send(&sales(3)).await;
    world.set(START);
    tokio::join!(world.tick_only(), world.tick_only(), world.tick_only());
    for lane in [Lane::Runs, Lane::Today, Lane::Runs] {
        let messages = world.take(lane).await;
        tokio::join!(world.handle(&messages), world.handle(&messages));
    }
    let [run] = &world.runs(DAY).await[..] else { panic!("more than one run") };
    assert_eq!((run.shards.expected, generation(&world, &run.run).await), (3, 1));
    assert_eq!(world.objects("staged").await.len(), 3);
    world.assert_official(DAY, 1, "3").await;
}

#[tokio::test]
async fn scheduling_a_round_again_gives_the_same_run_and_no_more_shards() {
    let (world, run, _) = ten_shards().await;
    world.set(START);
    let schedule = Message::Schedule { tenant: run.tenant.clone() };
    world.handle(&[schedule.clone(), schedule]).await;
    assert_eq!(world.plan(DAY).await, run);
    assert_eq!((world.runs(DAY).await.len(), world.take(Lane::Today).await.len()), (2, 0));
}

#[tokio::test]
async fn while_the_tenth_shard_has_failed_readers_see_the_last_complete_revision() {
    let (world, run, shards) = ten_shards().await;
    world.handle(&shards[..9]).await;
    staging(&world, Verdict::Fail).handle(&shards[9..]).await;
    world.handle(&[Message::Advance { run: run.clone(), backfill: false, takeover: false }]).await;
    let view = world.run(&run).await;
    assert_eq!((view.state, view.shards.done, view.shards.failed), (RunState::Computing, 9, 1));
    world.assert_official(DAY, 1, "100").await;
    assert_mentions(world.report(DAY).await.unwrap().note.as_deref(), "revision 2 is being made");
    assert_eq!(world.engine.status(None).await.unwrap().oldest_unfinished_shard.unwrap().shard, 9);
}

#[tokio::test]
async fn a_shard_that_reports_twice_does_not_make_nine_into_ten() {
    let (world, run, shards) = ten_shards().await;
    world.handle(&shards[1..]).await;
    world.handle(&shards[2..3]).await;
    world.drain().await;
    assert_eq!(world.run(&run).await.shards.done, 9);
    world.assert_official(DAY, 1, "100").await;
}

#[tokio::test]
async fn only_the_failed_shard_is_retried_and_the_run_is_unseen_until_the_pointer_moves() {
    let (world, run, shards) = ten_shards().await;
    world.handle(&shards[..9]).await;
    staging(&world, Verdict::Fail).handle(&shards[9..]).await;
    world.clock.advance(Duration::from_mins(1));
    world.tick_only().await;
    let retried = world.take(Lane::Today).await;
    assert_matches!(retried[..], [Message::Shard { shard: 9, .. }]);
    world.handle(&retried).await;
    assert_eq!(world.run(&run).await.state, RunState::Validating);
    world.assert_official(DAY, 1, "100").await;
    world.drain().await;
    world.assert_official(DAY, 2, "10").await;
}

#[tokio::test]
async fn a_shard_whose_reply_is_lost_is_not_added_twice() {
    let (world, _, shards) = ten_shards().await;
    staging(&world, Verdict::LoseReply).handle(&shards).await;
    world.pass_minutes(1).await;
    world.assert_official(DAY, 2, "10").await;
    assert_eq!(world.objects("staged").await.len(), 1 + 10);
}

#[tokio::test]
async fn a_higher_revision_publishes_first_and_the_older_ends_as_superseded() {
    let (world, older, shards) = ten_shards().await;
    world.send(&[sale("late", 5)]).await;
    world.close(DAY).await;
    world.assert_official(DAY, 3, "15").await;
    world.handle(&shards).await;
    world.drain().await;
    assert_eq!(world.states(DAY).await, [RunState::Published, RunState::Superseded, RunState::Published]);
    assert_eq!(generation(&world, &older).await, 2);
    world.assert_official(DAY, 3, "15").await;
}

/// Holds the first write back until the other side has run.
struct Overtake(tokio::sync::Mutex<Option<BoxFuture<'static, ()>>>);

fn overtaken_by(world: &World, other_side: impl Future<Output = ()> + Send + 'static) -> World {
    world.through(Overtake(Some(other_side.boxed()).into()))
}

#[async_trait::async_trait]
impl Interceptor for Overtake {
    async fn before(&self, call: StorageCall<'_>) -> Verdict {
        if matches!(call, StorageCall::Write(actions) if actions.len() > 1)
            && let Some(other_side) = self.0.lock().await.take()
        {
            other_side.await;
        }
        Verdict::Proceed
    }
}

#[tokio::test]
async fn a_run_overtaken_between_its_reading_and_its_writing_of_the_pointer_reads_again_and_gives_way() {
    let (world, older, shards) = ten_shards().await;
    world.handle(&shards).await;
    let advance = world.take(Lane::Runs).await;
    let other = world.clone();
    let revision = async move {
        other.send(&[sale("late", 5)]).await;
        other.close(DAY).await;
    };
    overtaken_by(&world, revision).handle(&advance).await;
    assert_eq!(world.run(&older).await.state, RunState::Superseded);
    world.assert_official(DAY, 3, "15").await;
}

#[tokio::test]
async fn a_stalled_change_of_zone_moves_no_window_that_was_planned_meanwhile() {
    const LATER: &str = "2026-06-14";
    let world = World::new("").await;
    world.post(&[sale("a", 100)]).await;
    let other = world.clone();
    let close = async move {
        other.set("2026-06-15T01:00+08:00");
        other.close(LATER).await;
    };
    let mut convention = world.acme().await.calendar.current().clone();
    convention.timezone = "Europe/Berlin".parse().unwrap();
    let tenant = overtaken_by(&world, close).engine.change_calendar("acme", convention).await.unwrap();
    let window = tenant.calendar.window(&LATER.parse().unwrap());
    let published = world.report(LATER).await.unwrap().document.window;
    assert_eq!((window.start, window.end), (published.start, published.end));
}

#[tokio::test]
async fn a_period_stays_owed_when_its_scheduled_run_is_cancelled_after_the_rerun_that_followed_it() {
    let world = World::staging("").await;
    world.send(&[sale("a", 100)]).await;
    world.set(START);
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    let scheduled = world.take(Lane::Today).await;
    world.rerun(&because("impatience"), None).await.unwrap();
    world.engine.disable_tenant("acme", "unpaid").await.unwrap();
    world.work_lane(Lane::Today).await;
    world.handle(&scheduled).await;
    assert_eq!(world.states(DAY).await, [RunState::Cancelled; 2]);
    world.engine.enable_tenant("acme").await.unwrap();
    world.pass_minutes(5).await;
    world.assert_official(DAY, 3, "100").await;
}

#[tokio::test]
async fn a_stalled_revision_never_publishes_after_a_later_one_ended_as_unchanged() {
    let world = World::staging("").await;
    world.send(&[sale("a", 100)]).await;
    world.close(DAY).await;
    world.send(&[sale("late", 5)]).await;
    world.plan(DAY).await;
    let stalled = world.take(Lane::Today).await;
    world.void("late").await;
    assert_eq!(world.close(DAY).await.state, RunState::Unchanged);
    world.handle(&stalled).await;
    world.pass_minutes(20).await;
    assert_eq!(world.states(DAY).await, [RunState::Published, RunState::Superseded, RunState::Unchanged]);
    world.assert_official(DAY, 1, "100").await;
}

#[tokio::test]
async fn an_event_posted_between_planning_and_publication_is_left_out_and_a_revision_follows() {
    let world = World::new("").await;
    world.send(&[sale("a", 100)]).await;
    world.plan(DAY).await;
    world.post(&[sale("late", 5)]).await;
    world.drain().await;
    world.assert_official(DAY, 1, "100").await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "105").await;
}

#[tokio::test]
async fn an_event_whose_look_came_before_the_run_was_stored_still_gives_a_revision() {
    let world = World::new("").await;
    world.close("2026-06-10").await;
    // Clean-up is due, and its fence would make the planner read the ledger again.
    world.pass_minutes(2).await;
    world.send(&[sale("a", 100)]).await;
    let books = world.engine.open_books(world.acme().await).await.unwrap();
    world.post(&[sale("late", 5), sale_on("2026-06-10", "eve", 1)]).await;
    world.pass_minutes(15).await;

    let current = Arc::new(world.engine.definition(&books.tenant, "sales", None).await.unwrap());
    let origin = crate::runs::record::Origin::automatic(crate::Trigger::Schedule);
    world
        .engine
        .start(&books, &crate::runs::start::Order::new(&current, DAY.parse().unwrap(), origin))
        .await
        .unwrap();
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "105").await;
}

#[tokio::test]
async fn whichever_call_fails_or_loses_its_reply_the_report_is_published_once_and_right() {
    for verdict in [Verdict::Fail, Verdict::LoseReply] {
        for unlucky in 0.. {
            let world = World::with("", tiny_shards()).await;
            world.post(&sales(2)).await;
            world.set(START);
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = calls.clone();
            let faulty = world.through(move |call: StorageCall| {
                let is_counted = !matches!(call, StorageCall::Consume(_) | StorageCall::Due);
                if is_counted && counted.fetch_add(1, Ordering::Relaxed) == unlucky {
                    verdict
                } else {
                    Verdict::Proceed
                }
            });
            let _may_fail = faulty.engine.tick(world.deadline()).await;
            faulty.drain().await;
            world.pass_minutes(7).await;
            assert_eq!(world.states(DAY).await, [RunState::Published], "call {unlucky}: {verdict:?}");
            world.assert_official(DAY, 1, "2").await;
            if calls.load(Ordering::Relaxed) <= unlucky {
                break;
            }
        }
    }
}
