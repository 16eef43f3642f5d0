//! What a tenant's admin cannot do with the operator's mail server, topics and webhooks.

use daybook_model::{Channel, DefinitionFile};

use super::*;
use crate::{Result, access::Role, runs::tests::SALES};

const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:daybook-notices";

async fn admin(world: &World) -> Caller {
    Caller { actor: Actor::Owner, role: Role::Admin, tenant: Some(world.acme().await), reports: Vec::new() }
}

async fn subscribe(
    world: &World,
    by: &Caller,
    channel: Channel,
    to: &str,
    code: Option<&str>,
) -> Result<SubscriptionView> {
    let (to, code) = (to.to_owned(), code.map(str::to_owned));
    let request =
        SubscriptionRequest { channel, to, on: None, reports: Vec::new(), every_revision: false, code };
    world.engine.subscribe(&*world.acme().await, by, &channel.to_string(), &request).await
}

#[tokio::test]
async fn an_admin_can_mail_only_an_address_that_passed_on_its_code() {
    let (world, post) = subscribed("").await;
    let (admin, acme) = (admin(&world).await, world.acme().await);
    let mail = async |to, code| {
        subscribe(&world, &admin, Channel::Email, to, code).await.map_err(|error| error.kind)
    };
    assert_eq!(mail("li@shop.test", None).await, Err(Kind::Forbidden));
    world.engine.mail_code(&acme, "li@shop.test").await.unwrap();
    world.drain().await;
    let Body::Code { code, .. } = post.take().remove(0).body else { panic!("no code") };
    assert!(!format!("{:?}", deliveries(&world).await).contains(&code));
    assert_eq!(mail("stranger@shop.test", Some(&code)).await, Err(Kind::Invalid));
    mail("li@shop.test", Some(&code)).await.unwrap();
    mail("li@shop.test", None).await.unwrap();

    for _ in 1..10 {
        world.engine.mail_code(&acme, "stranger@shop.test").await.unwrap();
    }
    assert_eq!(world.engine.mail_code(&acme, "eleventh@shop.test").await.unwrap_err().kind, Kind::Conflict);
}

#[tokio::test]
async fn only_an_operator_chooses_a_topic() {
    let (world, _) = subscribed("").await;
    let admin = admin(&world).await;
    let refusal = subscribe(&world, &admin, Channel::Sns, TOPIC, Some("a code")).await.unwrap_err();
    assert_eq!(refusal.kind, Kind::Forbidden);
    subscribe(&world, &Caller::owner(), Channel::Sns, TOPIC, None).await.unwrap();
    subscribe(&world, &admin, Channel::Sns, TOPIC, None).await.unwrap();
}

#[tokio::test]
async fn a_groups_subscription_serves_its_members_whose_admins_can_neither_see_nor_use_it() {
    let (world, post) = subscribed("").await;
    let topic = format!("[subscriptions.topic]\nsns = \"{TOPIC}\"\non = \"late\"\n");
    world
        .apply(&format!(
            "group = \"shops\"\n{SALES}{BOOKS}{topic}[tenants.bolt]\ntimezone = \"Asia/Tokyo\"\n"
        ))
        .await;
    world.ask_to_close(Some("sales"), DAY, None).await.unwrap();
    world.drain().await;
    let letters = post.take();
    assert!(letters.len() == 2 && letters[0].secrets == letters[1].secrets && letters[0].id != letters[1].id);

    let (engine, admin, acme) = (&world.engine, admin(&world).await, world.acme().await);
    assert!(engine.subscriptions(&acme, &admin).await.unwrap().iter().all(|view| view.to.is_none()));
    let borrowed = DefinitionFile::parse(&topic.replace(".topic", ".mine")).unwrap().catalogue;
    let refusals = [
        engine.signing_secret(&acme, &admin, "books", false).await.err(),
        engine.test_subscription(&acme, &admin, "books").await.err(),
        engine.resend(&acme, &admin, &deliveries(&world).await[0].delivery).await.err(),
        engine.check_destinations(&acme, &admin, &borrowed).await.err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap().kind), [Kind::Forbidden; 4]);
    assert_eq!(engine.unsubscribe(&acme, "books").await.unwrap_err().kind, Kind::Conflict);
}

#[tokio::test]
async fn a_replaced_secret_signs_too_for_a_day() {
    let (world, post) = subscribed(&format!("since = \"2030-01-01\"\n{BOOKS}")).await;
    let (owner, acme) = (Caller::owner(), world.acme().await);
    let secret = async |rotate| world.engine.signing_secret(&acme, &owner, "books", rotate).await.unwrap();
    let (old, new) = (secret(false).await, secret(true).await);
    assert!(old != new && secret(false).await == new && new.key().unwrap().len() == 32);
    for signing in [vec![new.clone(), old], vec![new]] {
        world.engine.test_subscription(&acme, &owner, "books").await.unwrap();
        world.drain().await;
        assert!(post.take()[0].secrets == signing);
        world.clock.advance(Duration::from_hours(24));
    }
}
