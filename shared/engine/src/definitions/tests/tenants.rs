use daybook_model::{Convention, Zone};

use super::*;
use crate::NewTenant;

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
