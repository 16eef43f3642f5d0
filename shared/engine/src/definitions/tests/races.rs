use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use daybook_storage::intercept::{Call, Interceptor, Verdict};
use futures_util::future::{join, join_all};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::*;
use crate::Message;

/// Lets other tasks overtake each call, and fails every write from a given one on.
struct Unsteady {
    seed: u64,
    calls: AtomicU64,
    writes: AtomicU64,
    first_failure: u64,
}

#[async_trait]
impl Interceptor for Unsteady {
    async fn before(&self, call: Call<'_>) -> Verdict {
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        for _ in 0..xxh3_64_with_seed(&number.to_le_bytes(), self.seed) % 8 {
            tokio::task::yield_now().await;
        }
        let fails = matches!(call, Call::Write(_))
            && self.writes.fetch_add(1, Ordering::Relaxed) >= self.first_failure;
        if fails { Verdict::Fail } else { Verdict::Proceed }
    }
}

impl World {
    /// The same data, seen by another process.
    fn unsteady(&self, seed: u64, first_failure: u64) -> Self {
        let unsteady = Unsteady { seed, calls: 0.into(), writes: 0.into(), first_failure };
        let engine =
            Engine { storage: self.engine.storage.intercepted(Arc::new(unsteady)), ..self.engine.clone() };
        Self { engine, clock: self.clock.clone() }
    }

    async fn is_spreading(&self) -> bool {
        let (due, _) = self.engine.survey().await.unwrap();
        due.iter().any(|(_, work)| matches!(work.message, Message::Spread { .. }))
    }
}

#[tokio::test]
async fn concurrent_applies_make_one_tenant_and_lose_no_version() {
    for (seed, top) in (0..20).zip(["", SHOPS].into_iter().cycle()) {
        let world = World::new().unsteady(seed, u64::MAX);
        let texts = ["a", "b", "c", "d"].map(summing);
        join_all(texts.iter().map(async |text| world.apply(&[top, ACME, text], PLAIN).await)).await;
        assert_eq!(world.engine.all_tenants(None).await.unwrap().len(), 1);
        let mut fields = world.fields_summed("sales").await;
        fields.sort();
        assert_eq!(fields, ["a", "b", "c", "d"]);
    }
}

#[tokio::test]
async fn a_member_and_its_group_cannot_take_one_name_at_once() {
    for seed in 0..50 {
        let world = World::new().unsteady(seed, u64::MAX);
        world.apply(&[SHOPS, ACME], PLAIN).await;
        let (own, shared) =
            join(world.try_apply(&[ACME, SALES], PLAIN), world.try_apply(&[SHOPS, SALES], PLAIN)).await;
        assert_ne!(own.is_ok(), shared.is_ok(), "seed {seed}");
    }
}

#[tokio::test]
async fn an_apply_that_fails_at_any_write_is_finished_by_applying_again() {
    let file = [SHOPS, ACME, &many_tenants(2), &summing("total")];
    for first_failure in 0..4 {
        let world = World::new();
        world.apply(&[ACME, SALES, TAKINGS], PLAIN).await;
        let error = world.unsteady(0, first_failure).try_apply(&file, PRUNE).await.unwrap_err();
        assert_eq!(error.kind, Kind::Unavailable);
        world.apply(&file, PRUNE).await;
        assert_eq!(
            [world.reports("acme").await, world.reports("shop0001").await],
            ["sales 2, takings 2", "sales 1"]
        );
    }
}

#[tokio::test]
async fn a_groups_change_stays_due_until_it_has_reached_every_member() {
    let world = World::new();
    world.apply(&[SHOPS, ACME, &many_tenants(100), SALES], PLAIN).await;
    world.apply(&[ACME, TAKINGS], PLAIN).await;
    world.take_nudge("shop0099").await;
    world.unsteady(0, 1).try_apply(&[SHOPS, &summing("total")], PLAIN).await.unwrap_err();
    assert_eq!(world.reports("acme").await, "sales 2, takings 1");

    for is_last_step in [false, true] {
        assert!(world.is_spreading().await);
        world.engine.spread("shops", world.engine.now()).await.unwrap();
        assert_eq!(world.take_nudge("shop0099").await, is_last_step);
    }
    assert!(!world.is_spreading().await);
    assert_eq!(world.reports("acme").await, "sales 2, takings 2");
}
