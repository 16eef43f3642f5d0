use daybook_model::{Convention, Zone};
use daybook_storage::Query;

use super::*;
use crate::NewTenant;

#[tokio::test]
async fn a_groups_definitions_are_stored_once_for_present_and_future_members() {
    let world = World::new();
    world.apply(&[SHOPS, ACME, SALES], PLAIN).await;
    world.next_day();
    let new = NewTenant {
        name: "bolt".into(),
        convention: Convention::new(Zone::utc()),
        group: Some("shops".into()),
    };
    let bolt = world.engine.create_tenant(new).await.unwrap();
    assert_eq!([world.got_on("acme").await, world.got_on("bolt").await], ["06-11", "06-12"]);

    world.apply(&[SHOPS, &summing("total")], PLAIN).await;
    assert_eq!([world.reports("acme").await, world.reports("bolt").await], ["sales 2", "sales 2"]);
    let own = Query { partition: format!("t/{}/definitions", bolt.id), ..Query::default() };
    assert!(world.engine.storage.table.query(&own).await.unwrap().items.is_empty());
    assert_eq!(world.engine.all_tenants(Some("shops")).await.unwrap().len(), 2);
    world.assert_refused(&["group = 'cafes'\n", ACME], PLAIN, Kind::Conflict, "cannot move").await;
}

#[tokio::test]
async fn a_name_cannot_be_both_a_members_and_its_groups() {
    let world = World::new();
    world.apply(&[SHOPS, ACME, SALES], PLAIN).await;
    world.assert_refused(&[ACME, SALES], PRUNE, Kind::Conflict, "cannot both define metric `orders`").await;
    world.apply(&[ACME, VISITS], PLAIN).await;
    world
        .assert_refused(&[SHOPS, VISITS], PLAIN, Kind::Conflict, "cannot both define metric `visitors`")
        .await;
    // Pruning takes over only from the tenants that the file lists.
    world
        .assert_refused(&[SHOPS, SALES, VISITS], PRUNE, Kind::Conflict, "list the tenant in this file")
        .await;
}

#[tokio::test]
async fn a_members_own_report_follows_the_groups_metric() {
    let world = World::new();
    world.apply(&[SHOPS, ACME, SALES], PLAIN).await;
    world.apply(&[ACME, TAKINGS], PLAIN).await;
    let applied = world.apply(&[SHOPS, &summing("total")], PLAIN).await.to_string();
    assert!(
        applied.contains("tenant acme\n  ~ report takings, version 2: metric gross changed"),
        "{applied}"
    );
    assert_eq!(world.fields_summed("takings").await, ["amount", "total"]);
    world
        .assert_refused(
            &[SHOPS, VISITS],
            PRUNE,
            Kind::Invalid,
            "`acme` has definitions of its own that would break",
        )
        .await;
}

#[tokio::test]
async fn versions_carry_on_as_a_report_passes_between_a_tenant_and_its_group() {
    let world = World::new();
    world.apply(&[ACME, &summing("a")], PLAIN).await;
    world.apply(&[ACME, &summing("b")], PLAIN).await;
    world.next_day();
    world.assert_refused(&[SHOPS, ACME, &summing("c")], PLAIN, Kind::Conflict, "--prune").await;
    world.apply(&[SHOPS, ACME, &summing("c")], PRUNE).await;
    assert_eq!([world.reports("acme").await, world.got_on("acme").await], ["sales 3", "06-11"]);

    world.apply(&[SHOPS, &summing("d")], PLAIN).await;
    world.apply(&[SHOPS], PRUNE).await;
    world.apply(&[ACME, &summing("e")], PLAIN).await;
    world.apply(&[SHOPS, ACME, &summing("f")], PRUNE).await;
    assert_eq!(world.reports("acme").await, "sales 6");
    assert_eq!(world.fields_summed("sales").await, ["a", "b", "c", "d", "e", "f"]);
}

#[tokio::test]
async fn a_groups_change_makes_the_scheduler_look_at_every_member() {
    let world = World::new();
    world.apply(&[SHOPS, &many_tenants(200), SALES], PLAIN).await;
    let members = world.engine.all_tenants(Some("shops")).await.unwrap();
    for (text, nudged) in [(SALES, true), (SALES, false), (VISITS, true)] {
        world.apply(&[SHOPS, text], PLAIN).await;
        for member in &members {
            assert_eq!(world.take_nudge(&member.name).await, nudged);
        }
    }
}
