use std::{assert_matches, sync::Arc, time::Duration};

use daybook_model::{Convention, Zone};
use daybook_storage::{ManualClock, Query, Storage};

use super::*;
use crate::{Engine, Host, NewTenant, Settings};

async fn engine_with_tenant() -> (Engine, Arc<ManualClock>, Tenant) {
    let clock = ManualClock::new("2026-06-11T12:00:00Z".parse().unwrap());
    let engine =
        Engine::new(Storage::memory(clock.clone()), Host::system(clock.clone()), Settings::default());
    let new = NewTenant {
        name: "acme".into(),
        convention: Convention::new(Zone::utc()),
        group: Some("shops".into()),
    };
    let tenant = engine.create_tenant(new).await.unwrap().record;
    (engine, clock, tenant)
}

async fn stored_text(engine: &Engine, partition: String) -> Vec<String> {
    let page = engine.storage.table.query(&Query { partition, ..Query::default() }).await.unwrap();
    page.items.iter().map(|item| String::from_utf8_lossy(&item.body).into_owned()).collect()
}

#[tokio::test]
async fn a_key_is_never_stored_and_stops_working_when_revoked() {
    let (engine, _, _) = engine_with_tenant().await;
    let new = engine.create_first_operator_key().await.unwrap().unwrap();
    assert!(engine.create_first_operator_key().await.unwrap().is_none());
    let secret = new.key.rsplit('_').next().unwrap();
    for subject in [KEYS, AUDIT] {
        let items = stored_text(&engine, partition(None, subject)).await;
        assert!(items.len() == 1 && !items[0].contains(secret));
    }

    let caller = engine.authenticate(&new.key).await.unwrap().unwrap();
    assert!(engine.authenticate(&new.key[..new.key.len() - 1]).await.unwrap().is_none());
    assert!(engine.is_still_authorised(&caller.actor).await.unwrap());
    engine.revoke_key(&Caller::owner(), &new.id).await.unwrap();
    assert!(engine.authenticate(&new.key).await.unwrap().is_none());
    assert!(!engine.is_still_authorised(&caller.actor).await.unwrap());
}

#[tokio::test]
async fn interrupted_work_stays_in_the_audit_log_and_refused_work_does_not() {
    let (engine, _, _) = engine_with_tenant().await;
    for (action, failure) in
        [("done", None), ("refused", Some(Kind::Invalid)), ("cut", Some(Kind::Unavailable))]
    {
        let work = async { failure.map_or(Ok(()), |kind| Err(kind.because("no"))) };
        let result = engine.audited(Log::Operators, &Actor::Owner, Deed::new(action, &()), work).await;
        assert_eq!(result.is_ok(), failure.is_none());
    }
    let entries = engine.audit_log(None, None, 10).await.unwrap().items;
    let outcomes: Vec<_> = entries.iter().map(|entry| (entry.action.as_str(), entry.outcome)).collect();
    assert_eq!(outcomes, [("cut", Outcome::Unknown), ("done", Outcome::Done)]);
}

#[tokio::test]
async fn a_tenant_pages_through_its_own_log_and_its_groups_in_order() {
    let (engine, _, tenant) = engine_with_tenant().await;
    for number in 0..12 {
        let log = if number % 5 < 2 { Log::Group("shops".into()) } else { Log::of(Some(&tenant.id)) };
        engine.audit(log, &Actor::Owner, Deed::new("apply", &number)).await.unwrap();
        engine.audit(Log::Group("others".into()), &Actor::Owner, Deed::new("apply", &-1)).await.unwrap();
    }
    for limit in 1..=13 {
        let mut page = engine.audit_log(Some(&tenant), None, limit).await.unwrap();
        let mut entries = page.items;
        while let Some(after) = page.next {
            page = engine.audit_log(Some(&tenant), Some(&after), limit).await.unwrap();
            assert!(page.items.len() <= limit);
            entries.append(&mut page.items);
        }
        assert!(entries.iter().map(|entry| entry.details.as_i64().unwrap()).eq((0..12).rev()));
    }
}

fn write(idempotency_key: &str) -> WriteRequest<'_> {
    WriteRequest {
        actor: &Actor::Owner,
        tenant: None,
        idempotency_key,
        target: "POST /api/keys",
        body: b"{}",
    }
}

#[tokio::test]
async fn a_request_that_died_can_be_made_again_after_its_lease() {
    let (engine, clock, _) = engine_with_tenant().await;
    assert_matches!(engine.take_turn(write("a")).await, Ok(Turn::First(_)));
    assert_matches!(engine.take_turn(write("a")).await, Err(error) if error.kind == Kind::Conflict);
    clock.advance(Duration::from_secs(3 * 60));
    assert_matches!(engine.take_turn(write("a")).await, Ok(Turn::First(_)));
}

#[tokio::test]
async fn old_answers_are_forgotten() {
    let (engine, clock, _) = engine_with_tenant().await;
    for day in 0..300 {
        let Ok(Turn::First(claim)) = engine.take_turn(write(&day.to_string())).await else {
            panic!("a repeat")
        };
        engine.settle(claim, Some(Answer { status: 200, body: String::new() })).await.unwrap();
        clock.advance(Duration::from_secs(24 * 3600));
    }
    assert!(stored_text(&engine, partition(None, REQUESTS)).await.len() < 30);
}

#[tokio::test]
async fn processes_share_a_tenants_allowance_for_the_minute() {
    let (engine, clock, tenant) = engine_with_tenant().await;
    let (limit, slice) = (2500, 3);
    for processes in [1, 4] {
        let meters: Vec<_> = (0..processes).map(|_| RequestMeter::new(limit)).collect();
        let mut admitted = 0;
        for meter in meters.iter().cycle().take(3000) {
            admitted += u64::from(meter.admit(&engine, &tenant.id).await.unwrap() == Admission::Admitted);
        }
        assert!((limit..=limit + (processes - 1) * slice).contains(&admitted), "{admitted}");
        assert_eq!(meters[0].admit(&engine, &TenantId::from_random(7)).await.unwrap(), Admission::Admitted);
        clock.advance(Duration::from_secs(60));
    }
}
