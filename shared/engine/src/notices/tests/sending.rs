//! Backing off, rate limits, sending again, and forgetting.

use super::*;

/// Goes to the newest delivery's next attempt, and returns how many minutes that took.
async fn next_attempt(world: &World) -> Option<i64> {
    let (now, next) = (world.engine.now(), deliveries(world).await[0].next_attempt_at?);
    world.clock.set(next);
    world.tick().await;
    Some(next.duration_since(now).as_mins())
}

/// Only the usual day is ever published.
async fn published_to_a_refusing_receiver(setback: Setback) -> (World, Arc<Post>) {
    let (world, post) = subscribed(&format!("since = \"2030-01-01\"\n{BOOKS}")).await;
    post.refuse_books(setback);
    world.close(DAY).await;
    (world, post)
}

#[tokio::test]
async fn attempts_back_off_for_three_days_under_one_id_and_then_it_can_be_sent_again() {
    let (world, post) = published_to_a_refusing_receiver(Setback::passing("503")).await;
    let (start, mut pauses) = (world.engine.now(), Vec::new());
    while let Some(pause) = next_attempt(&world).await {
        pauses.push(pause);
    }
    assert_eq!(world.engine.now().duration_since(start).as_hours(), 72);
    assert!(pauses[..10].is_sorted() && pauses[0] == 0 && (360..432).contains(&pauses[10]), "{pauses:?}");
    let failed = deliveries(&world).await.remove(0);
    assert_eq!((failed.state, failed.note.as_deref()), (DeliveryState::Failed, Some("503")));
    assert_eq!(failed.attempts as usize, pauses.len() + 1);

    post.refusals.lock().unwrap().clear();
    world.engine.resend(&*world.acme().await, &Caller::owner(), &failed.delivery).await.unwrap();
    world.drain().await;
    assert_eq!(deliveries(&world).await[0].state, DeliveryState::Delivered);
    assert!(post.take().iter().all(|letter| letter.id == failed.delivery));
}

#[tokio::test]
async fn a_receiver_can_ask_for_a_longer_pause_or_for_no_more() {
    let asking = |pause| Setback { cause: "429".to_owned(), retry: Retry::After(pause) };
    for (setback, minutes) in [
        (asking(Duration::from_hours(2)), Some(120)),
        (asking(Duration::MAX), Some(72 * 60)),
        (Setback::lasting("410"), None),
    ] {
        let (world, _) = published_to_a_refusing_receiver(setback).await;
        assert_eq!(next_attempt(&world).await, minutes);
    }
}

#[tokio::test]
async fn a_waiting_notice_follows_its_subscription_to_a_new_address_and_ends_with_it() {
    let (world, post) = published_to_a_refusing_receiver(Setback::passing("404")).await;
    world.apply(&format!("{}{}", crate::runs::tests::SALES, BOOKS.replace("books.test", "new.test"))).await;
    next_attempt(&world).await;
    assert_eq!(post.take()[1].to.to_string(), "https://new.test/…");

    let (world, post) = published_to_a_refusing_receiver(Setback::passing("404")).await;
    world.apply(crate::runs::tests::SALES).await;
    next_attempt(&world).await;
    assert_eq!((deliveries(&world).await[0].state, post.take().len()), (DeliveryState::Cancelled, 1));
}

#[tokio::test]
async fn mail_past_the_rate_limit_waits_its_turn_and_a_sample_is_refused_meanwhile() {
    let boxes = (0..106).map(|number| format!("[subscriptions.s{number}]\nemail = \"{number}@shop.test\"\n"));
    let (world, post) = subscribed(&format!("{}{BOOKS}", boxes.collect::<String>())).await;
    world.close(DAY).await;
    assert_eq!(post.take().len(), 100 + 1);
    let refusal =
        world.engine.test_subscription(&*world.acme().await, &Caller::owner(), "s0").await.unwrap_err();
    assert!(refusal.message.contains("rate limit"), "{refusal}");
    world.pass_minutes(1).await;
    assert_eq!(post.take().len(), 2);
    world.pass_minutes(3).await;
    assert_eq!(post.take().len(), 4);
}

#[tokio::test]
async fn a_sample_is_tried_once() {
    let (world, post) = subscribed(BOOKS).await;
    post.refuse_books(Setback::passing("503"));
    world.engine.test_subscription(&*world.acme().await, &Caller::owner(), "books").await.unwrap();
    world.pass_minutes(3).await;
    assert_eq!(post.told(), ["published 1: 123.45"]);
    assert_eq!(deliveries(&world).await[0].state, DeliveryState::Failed);
}

#[tokio::test]
async fn deliveries_are_forgotten_after_thirty_days() {
    let (world, _) = published_to_a_refusing_receiver(Setback::lasting("410")).await;
    for (days, left) in [(29, 1), (9, 0)] {
        world.clock.advance(Duration::from_hours(24 * days));
        world.pass_minutes(35).await;
        assert_eq!(deliveries(&world).await.len(), left);
    }
}
