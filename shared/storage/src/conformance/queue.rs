//! Each check has a lane to itself.

use std::time::Duration;

use super::{Subject, assert_invalid, race};
use crate::{Delivery, Envelope, Lane, Result, Storage, limits};

const LONG: Duration = Duration::from_mins(10);
const SHORT: Duration = Duration::from_secs(1);
const POLL_PAUSE: Duration = Duration::from_millis(100);
const POLLS_MAX: u32 = 300;

fn envelope(group: &str, body: &str) -> Envelope {
    Envelope { body: body.into(), group: group.into(), delay: Duration::ZERO }
}

async fn wait_for_one(
    Subject { storage, clock }: &Subject,
    lane: Lane,
    visibility: Duration,
) -> Result<Delivery> {
    for _ in 0..POLLS_MAX {
        if let Some(delivery) = storage.queue.receive(lane, 1, visibility).await?.pop() {
            return Ok(delivery);
        }
        clock.sleep(POLL_PAUSE).await;
    }
    panic!("no message arrived in {lane:?}");
}

pub async fn messages_return_until_acknowledged(subject: &Subject) -> Result<()> {
    let (queue, lane, body) = (&subject.storage.queue, Lane::Posting, "{\"日\":\"🧾 <&>\"}");
    queue.send(lane, vec![envelope("a", body)]).await?;
    let first = wait_for_one(subject, lane, SHORT).await?;
    let timed_out = wait_for_one(subject, lane, LONG).await?;
    assert_eq!(queue.receive(lane, 10, LONG).await?, []);
    queue.release(lane, &timed_out.receipt, Duration::ZERO).await?;
    let released = wait_for_one(subject, lane, SHORT).await?;
    queue.acknowledge(lane, &released.receipt).await?;
    let seen =
        [&first, &timed_out, &released].map(|delivery| (delivery.body.as_str(), delivery.receive_count));
    assert_eq!(seen, [(body, 1), (body, 2), (body, 3)]);
    subject.clock.sleep(SHORT + POLL_PAUSE).await;
    assert_eq!(queue.receive(lane, 10, LONG).await?, []);
    Ok(())
}

pub async fn delays_hide_messages(subject: &Subject) -> Result<()> {
    let (queue, lane) = (&subject.storage.queue, Lane::Today);
    let delayed = |body, delay| Envelope { delay, ..envelope("a", body) };
    queue.send(lane, vec![delayed("later", limits::DELAY), delayed("soon", SHORT)]).await?;
    let soon = wait_for_one(subject, lane, LONG).await?;
    assert_eq!(soon.body, "soon");
    queue.release(lane, &soon.receipt, LONG).await?;
    assert_eq!(queue.receive(lane, 10, LONG).await?, []);
    Ok(())
}

pub async fn racing_receivers_share_messages(Subject { storage, .. }: &Subject) -> Result<()> {
    let bodies: Vec<String> = (0..95).map(|number| format!("{number:02}")).collect();
    storage.queue.send(Lane::History, bodies.iter().map(|body| envelope(&body[1..], body)).collect()).await?;
    let drain = |storage: Storage, _| async move {
        let mut bodies = Vec::new();
        loop {
            let deliveries = storage.queue.receive(Lane::History, 3, LONG).await?;
            assert!(deliveries.len() <= 3);
            if deliveries.is_empty() {
                return Ok(bodies);
            }
            bodies.extend(deliveries.into_iter().map(|delivery| delivery.body));
        }
    };
    let mut received = race(storage, drain).await?.concat();
    received.sort();
    assert_eq!(received, bodies);
    Ok(())
}

pub async fn queue_limits_hold(subject: &Subject) -> Result<()> {
    let (queue, lane) = (&subject.storage.queue, Lane::Runs);
    for bad in [
        envelope("a", &"x".repeat(limits::MESSAGE_BYTES + 1)),
        envelope("a", ""),
        envelope("a", "\u{1}"),
        envelope("a b", "x"),
        Envelope { delay: limits::DELAY + SHORT, ..envelope("a", "x") },
        Envelope { delay: POLL_PAUSE, ..envelope("a", "x") },
    ] {
        assert_invalid(queue.send(lane, vec![envelope("a", "good"), bad]).await);
    }
    assert_invalid(queue.receive(lane, limits::MESSAGE_BATCH + 1, LONG).await);
    assert_invalid(queue.receive(lane, 1, limits::VISIBILITY + SHORT).await);

    // Together they are more than one request can hold.
    let large = envelope("a", &"x".repeat(limits::MESSAGE_BYTES / 2 + 1));
    queue.send(lane, vec![large.clone(); 2]).await?;
    for _ in 0..2 {
        assert!(wait_for_one(subject, lane, LONG).await?.body == large.body);
    }
    Ok(())
}

/// Not for SQS, which is fair only under load and promises no order.
pub async fn groups_take_turns(subject: &Subject) -> Result<()> {
    let (queue, lane) = (&subject.storage.queue, Lane::Notices);
    queue.send(lane, ["a1", "a2", "a3", "a4"].map(|body| envelope("a", body)).into()).await?;
    let mut order = vec![wait_for_one(subject, lane, LONG).await?.body];
    queue.send(lane, vec![envelope("b", "b1"), envelope("b", "b2"), envelope("c", "c1")]).await?;
    order.push(wait_for_one(subject, lane, LONG).await?.body);
    order.extend(queue.receive(lane, 10, LONG).await?.into_iter().map(|delivery| delivery.body));
    assert_eq!(order, ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]);
    Ok(())
}

/// Not for SQS, where a stale receipt may or may not remove the message.
pub async fn a_stale_receipt_does_nothing(subject: &Subject) -> Result<()> {
    let (queue, lane) = (&subject.storage.queue, Lane::Notices);
    queue.send(lane, vec![envelope("a", "x")]).await?;
    let stale = wait_for_one(subject, lane, SHORT).await?;
    wait_for_one(subject, lane, SHORT).await?;
    queue.acknowledge(lane, &stale.receipt).await?;
    queue.release(lane, &stale.receipt, LONG).await?;
    assert_eq!(wait_for_one(subject, lane, LONG).await?.receive_count, 3);
    Ok(())
}
