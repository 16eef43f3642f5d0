use super::*;

const TODAY: &str = "2026-06-12";

async fn world() -> World {
    let world = World::with("", Settings::metered()).await;
    world.set("2026-06-12T13:00+08:00");
    world.tick().await;
    world
}

async fn is_posted(world: &World) -> bool {
    let tenant = world.acme().await;
    let live = world.engine.live_ledger(&tenant).await.unwrap();
    live.version() == world.engine.ledger(&tenant.id).await.unwrap().version()
}

#[tokio::test]
async fn a_trickle_of_todays_events_waits_for_the_tick_and_a_late_one_does_not() {
    let world = world().await;
    world.send(&[sale_on(TODAY, "today", 1)]).await;
    world.pass_minutes(4).await;
    assert!(!is_posted(&world).await);
    world.pass_minutes(1).await;
    assert!(is_posted(&world).await);

    world.send(&[sale("late", 1)]).await;
    world.clock.advance(Duration::from_secs(1));
    world.drain().await;
    assert!(is_posted(&world).await);
}

#[tokio::test]
async fn a_stream_of_events_wakes_the_poster_now_and_then() {
    let (world, mut wakings) = (world().await, 0);
    for number in 0..2560 {
        world.send(&[sale_on(TODAY, &number.to_string(), 1)]).await;
        world.clock.advance(Duration::from_secs(1));
        wakings += world.take(Lane::Posting).await.len();
    }
    assert!((3..25).contains(&wakings), "{wakings}");
    // The entries lie in several partitions of the index, which are not all read together.
    world.tick_only().await;
    let messages = world.take(Lane::Posting).await;
    assert_eq!(messages.iter().filter(|message| matches!(message, Message::Post { .. })).count(), 1);
}
