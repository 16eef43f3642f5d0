use daybook_model::{Calendar, Convention, Zone};

use super::*;
use crate::{
    NewTenant,
    ledger::tests::{batch, payment_at},
};

fn new_tenant(name: &str, zone: &str) -> NewTenant {
    NewTenant { name: name.into(), convention: Convention::new(Zone::named(zone).unwrap()), group: None }
}

#[tokio::test]
async fn a_name_is_created_once() {
    let World { engine, .. } = World::new();
    let first = engine.create_tenant(new_tenant("上海 店", "UTC")).await.unwrap();
    assert_eq!(engine.create_tenant(new_tenant("上海 店", "UTC")).await.unwrap().id, first.id);
    assert_eq!(
        engine.create_tenant(new_tenant("上海 店", "Asia/Tokyo")).await.unwrap_err().kind,
        Kind::Conflict
    );
    for name in ["", "a/b", "..", " a", "a\n", &"a".repeat(5000)] {
        assert_eq!(engine.create_tenant(new_tenant(name, "UTC")).await.unwrap_err().kind, Kind::Invalid);
        assert_eq!(engine.tenant(name).await.unwrap_err().kind, Kind::NotFound);
    }
}

#[tokio::test]
async fn tenants_are_listed_by_name_in_pages() {
    let world = World::new();
    world.apply(&[&many_tenants(3), ACME], PLAIN).await;
    let first = world.engine.tenants(None, 3).await.unwrap();
    let second = world.engine.tenants(first.next.as_deref(), 3).await.unwrap();
    let names: Vec<&str> =
        first.items.iter().chain(&second.items).map(|tenant| tenant.name.as_str()).collect();
    assert_eq!((names, second.next.as_ref()), (vec!["acme", "shop0000", "shop0001", "shop0002"], None));
    assert_eq!(world.engine.nearest_tenant("amce").await.unwrap().unwrap(), "acme");
}

#[tokio::test]
async fn a_disabled_tenant_keeps_its_reason_until_it_is_enabled() {
    let world = World::new();
    world.apply(&[ACME], PLAIN).await;
    world.take_nudge("acme").await;
    world.engine.disable_tenant("acme", "unpaid").await.unwrap();
    assert!(world.take_nudge("acme").await);

    world.apply(&[SHOPS, ACME, SALES], PLAIN).await;
    let refusal = world.engine.tenant("acme").await.unwrap().require_active().unwrap_err();
    assert_eq!(refusal.message, "tenant `acme` is disabled: unpaid");

    world.take_nudge("acme").await;
    assert!(world.engine.enable_tenant("acme").await.unwrap().is_active());
    assert!(world.take_nudge("acme").await);
}

#[tokio::test]
async fn a_tenant_without_a_past_takes_a_new_zone_for_all_dates() {
    let world = World::new();
    world.apply(&[ACME], PLAIN).await;
    let tenant = world.engine.change_calendar("acme", Convention::new(Zone::utc())).await.unwrap();
    assert_eq!(tenant.calendar, Calendar::in_zone("UTC").unwrap());
}

#[tokio::test]
async fn a_tenant_with_events_moves_zone_today_even_if_they_are_not_posted() {
    let world = World::new();
    world.apply(&[ACME], PLAIN).await;
    let tenant = world.engine.tenant("acme").await.unwrap();
    world.engine.accept(&tenant, batch(&[payment_at("a", "2025-06-10T12:00:00Z", 5)]), None).await.unwrap();
    world.take_nudge("acme").await;

    let applied = world.apply(&[&ACME.replace("Asia/Shanghai", "America/New_York")], PLAIN).await;
    assert!(applied.to_string().contains("as of 2025-06-11") && world.take_nudge("acme").await);
    let calendar = world.engine.tenant("acme").await.unwrap().record.calendar;
    assert_eq!(calendar.parse_window("2025-06-10"), tenant.calendar.parse_window("2025-06-10"));
    assert_eq!(calendar.parse_window("2025-06-11").unwrap().end.to_string(), "2025-06-12T04:00:00Z");
}
