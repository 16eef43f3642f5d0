//! Which news becomes which notices.

use std::collections::BTreeSet;

use super::*;
use crate::runs::tests::{DUE, START};

fn mailboxes(count: usize) -> String {
    (0..count).map(|number| format!("[subscriptions.s{number}]\nemail = \"{number}@shop.test\"\n")).collect()
}

async fn revise(world: &World, id: &str, amount: u32) {
    world.send(&[sale(id, amount)]).await;
    world.close(DAY).await;
}

#[tokio::test]
async fn three_ticks_at_once_and_every_message_twice_give_one_notice_for_each_subscriber() {
    let (world, post) = subscribed(&mailboxes(3)).await;
    let world = world.through(|_: Call| Verdict::Proceed);
    world.set(START);
    tokio::join!(world.tick_only(), world.tick_only(), world.tick_only());
    for lane in [Lane::Runs, Lane::Today, Lane::Runs, Lane::Notices, Lane::Notices] {
        let messages = world.take(lane).await;
        tokio::join!(world.handle(&messages), world.handle(&messages));
    }
    world.pass_minutes(20).await;
    let letters = post.take();
    let ids: BTreeSet<_> = letters.iter().map(|letter| &letter.id).collect();
    let addresses: BTreeSet<_> = letters.iter().map(|letter| letter.to.to_string()).collect();
    assert_eq!((letters.len(), ids.len(), addresses.len(), deliveries(&world).await.len()), (3, 3, 3, 3));
}

#[tokio::test]
async fn more_subscribers_than_a_transaction_holds_all_hear_though_every_message_is_lost() {
    let hooks =
        (0..110).map(|number| format!("[subscriptions.s{number}]\nwebhook = \"https://{number}.test\"\n"));
    let (world, post) = subscribed(&hooks.collect::<String>()).await;
    let mute = world.through(|call: Call| match call {
        Call::Send(Lane::Notices, _) => Verdict::Fail,
        _ => Verdict::Proceed,
    });
    mute.close(DAY).await;
    assert!(post.take().is_empty());
    world.pass_minutes(1).await;
    assert_eq!(post.told(), vec!["published 1: 100"; 110]);
}

#[tokio::test]
async fn whichever_write_fails_or_loses_its_reply_each_subscriber_hears_under_one_id() {
    for verdict in [Verdict::Fail, Verdict::LoseReply] {
        for unlucky in 0..8 {
            let (world, post) = subscribed(&mailboxes(2)).await;
            world.plan(DAY).await;
            let writes = std::sync::atomic::AtomicUsize::new(0);
            let world = world.through(move |call: Call| match call {
                Call::Write(_) if writes.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == unlucky => {
                    verdict
                }
                _ => Verdict::Proceed,
            });
            world.drain().await;
            world.pass_minutes(6).await;
            let heard: BTreeSet<_> =
                post.take().into_iter().map(|letter| (letter.to.to_string(), letter.id)).collect();
            let states: Vec<_> = deliveries(&world).await.iter().map(|delivery| delivery.state).collect();
            assert_eq!(
                (heard.len(), states),
                (2, vec![DeliveryState::Delivered; 2]),
                "{verdict:?} {unlucky}"
            );
        }
    }
}

#[tokio::test]
async fn a_superseded_run_notifies_nobody() {
    let (world, post) = subscribed(&format!("{BOOKS}every_revision = true\n")).await;
    world.close(DAY).await;
    world.send(&[sale("b", 5)]).await;
    let slow = world.plan(DAY).await;
    let stalled = world.take(Lane::Runs).await;
    world.send(&[sale("c", 1)]).await;
    rerun(&world, true).await;
    world.handle(&stalled).await;
    world.pass_minutes(20).await;
    assert_eq!(world.run(&slow).await.state, crate::RunState::Superseded);
    assert_eq!(post.told(), ["published 1: 100", "revised 3: 106, was 100"]);
}

#[tokio::test]
async fn a_burst_of_revisions_gives_one_notice_with_the_figures_before_and_after() {
    let (world, post) = subscribed(BOOKS).await;
    world.close(DAY).await;
    for id in ["b", "c", "d"] {
        revise(&world, id, 5).await;
        world.pass_minutes(10).await;
    }
    assert_eq!(post.told(), ["published 1: 100"]);
    world.pass_minutes(30).await;
    assert_eq!(post.told(), ["revised 4: 115, was 100"]);
}

#[tokio::test]
async fn a_burst_that_goes_on_is_told_of_after_an_hour() {
    let (world, post) = subscribed(&format!("{BOOKS}on = \"revised\"\n")).await;
    world.close(DAY).await;
    for number in 0..7 {
        revise(&world, &format!("b{number}"), 1).await;
        world.pass_minutes(10).await;
    }
    assert_eq!(post.told(), ["revised 7: 106, was 100"]);
    world.pass_minutes(10).await;
    assert_eq!(post.told(), ["revised 8: 107, was 106"]);
}

#[tokio::test]
async fn figures_that_stay_or_come_back_are_news_only_to_those_who_want_every_revision() {
    let each = "[subscriptions.each]\nemail = \"a@shop.test\"\non = \"revised\"\nevery_revision = true\n";
    let (world, post) = subscribed(&format!("{BOOKS}on = \"revised\"\n{each}")).await;
    world.close(DAY).await;
    rerun(&world, true).await;
    revise(&world, "b", 5).await;
    world.void("b").await;
    world.close(DAY).await;
    world.pass_minutes(20).await;
    assert_eq!(
        post.told(),
        ["revised 2: 100, was 100", "revised 3: 105, was 100", "revised 4: 100, was 105"]
    );
    assert!(deliveries(&world).await.iter().all(|delivery| delivery.subscription.as_deref() == Some("each")));
}

#[tokio::test]
async fn a_silent_rerun_starts_no_notice_but_brings_a_waiting_one_up_to_date() {
    let (world, post) = subscribed(&format!("{BOOKS}on = \"revised\"\n")).await;
    world.close(DAY).await;
    world.send(&[sale("b", 1)]).await;
    rerun(&world, false).await;
    world.pass_minutes(20).await;
    revise(&world, "c", 1).await;
    world.send(&[sale("d", 1)]).await;
    rerun(&world, false).await;
    world.pass_minutes(20).await;
    assert_eq!(post.told(), ["revised 4: 103, was 101"]);
}

#[tokio::test]
async fn a_missed_deadline_is_told_once_and_then_the_report() {
    let (world, post) = subscribed(&format!("feeds = [\"orders\"]\n{BOOKS}")).await;
    for time in [START, DUE, "2026-06-12T20:00+08:00"] {
        world.set(time);
        world.pass_minutes(3).await;
    }
    world.seal("orders", DAY, &[]).await;
    world.pass_minutes(2).await;
    assert_eq!(post.told(), ["late 1", "published 1: 100"]);
}

#[tokio::test]
async fn a_failure_is_told_with_its_cause_and_only_to_that_reports_subscribers() {
    let other = "[reports.other]\nperiod = \"year\"\nmetrics = \"orders\"\n\
        [subscriptions.other]\nemail = \"a@shop.test\"\nreports = \"other\"\n";
    let (world, post) = subscribed(&format!("{BOOKS}{other}")).await;
    world.send(&[sale("odd", "ten")]).await;
    world.close(DAY).await;
    let [Letter { body: Body::Bulletin(bulletin), .. }] = &post.take()[..] else { panic!("not one notice") };
    assert_eq!((bulletin.news.name(), bulletin.reason.as_ref().unwrap().contains("odd")), ("failed", true));
}
