//! Whatever goes wrong for one tenant, another's reports come.

use daybook_storage::{Item, Key};

use super::*;

/// `acme`, and after it by name `zenith`, each with a sale of 100.
async fn neighbours(settings: Settings) -> (World, Stored<Tenant>) {
    let world = World::with("[tenants.zenith]\ntimezone = \"Asia/Shanghai\"", settings).await;
    let zenith = world.engine.tenant("zenith").await.unwrap();
    world.engine.accept(&zenith, batch(&[sale("a", 100)]), None).await.unwrap();
    world.post(&[sale("a", 100)]).await;
    (world, zenith)
}

async fn gross_of(world: &World, tenant: &Tenant) -> Option<String> {
    Some(total(&world.engine.report(tenant, edition(DAY, None)).await.ok()?, "gross"))
}

/// The same store, once `acme` has that trouble.
async fn troubled(world: &World, trouble: &str) -> World {
    let prefix = format!("t/{}/ledger/", world.acme().await.id);
    match trouble {
        "no number" => world.send(&[sale("odd", "ten")]).await,
        "overflow" => world.send(&["b", "c"].map(|id| sale(id, "9".repeat(38)))).await,
        "segments" | "manifests" => {
            world.damage(&world.objects(&format!("ledger/{trouble}")).await[0], 20).await
        }
        "panic" => {
            return world.through(move |call: StorageCall| match call {
                StorageCall::GetObject(key) if key.starts_with(&prefix) => {
                    std::panic::resume_unwind(Box::new("a bug"))
                }
                _ => Verdict::Proceed,
            });
        }
        "listing" => {
            let listing = world.engine.storage.table.get(&Key::new(crate::tenants::DIRECTORY, "acme")).await;
            world.put(Item { body: "{".into(), ..listing.unwrap().unwrap() }).await
        }
        partition => world.put(Item { body: "{".into(), ..world.item(partition).await }).await,
    }
    world.clone()
}

const TROUBLES: [&str; 9] =
    ["no number", "overflow", "segments", "manifests", "ledger", "definitions", "tenant", "listing", "panic"];

#[tokio::test]
async fn bad_data_damage_or_a_panic_in_one_tenant_delays_no_other_tenants_report() {
    for trouble in TROUBLES {
        let (world, zenith) = neighbours(Settings::default()).await;
        let acme = world.acme().await;
        let world = troubled(&world, trouble).await;
        world.set(START);
        world.tick().await;
        assert_eq!(gross_of(&world, &zenith).await.as_deref(), Some("100"), "{trouble}");
        if !["definitions", "listing"].contains(&trouble) {
            assert!(world.engine.published_document(&acme, edition(DAY, None)).await.is_err(), "{trouble}");
        }
    }
}

#[tokio::test]
async fn closing_every_tenant_goes_past_one_that_has_bad_data_or_damage() {
    for trouble in &TROUBLES[..8] {
        let (world, zenith) = neighbours(Settings::default()).await;
        let world = troubled(&world, trouble).await;
        assert_mentions(
            Some(&world.ask_to_close(Some("slaes"), DAY, None).await.unwrap_err().message),
            "`sales`",
        );
        let closings = world.ask_to_close(None, DAY, None).await.unwrap();
        assert_eq!(closings[0].tenant, "acme");
        assert!(closings[0].run.is_some() || closings[0].refusal.is_some(), "{trouble}");
        let runs: Vec<RunId> = closings.into_iter().filter_map(|closing| closing.run).collect();
        world.engine.finish(&runs, |_| ()).await.unwrap();
        assert_eq!(gross_of(&world, &zenith).await.as_deref(), Some("100"), "{trouble}");
    }
}

#[tokio::test]
async fn a_small_report_does_not_wait_behind_another_tenants_huge_one() {
    const SHARDS: usize = 24;
    let (world, zenith) = neighbours(tiny_shards()).await;
    world.post(&sales(SHARDS - 1)).await;
    let huge = world.plan(DAY).await;
    // One worker for each lane.
    let queue = &world.engine.storage.queue;
    for _ in 0..4 {
        for lane in Lane::ALL {
            for delivery in queue.receive(lane, 1, Duration::from_mins(1)).await.unwrap() {
                world.handle(&[Message::decode(&delivery.body).unwrap()]).await;
            }
        }
    }
    assert_eq!(gross_of(&world, &zenith).await.as_deref(), Some("100"));
    let shards = world.run(&huge).await.shards;
    assert!(shards.expected as usize == SHARDS && shards.done <= 4, "{shards:?}");
}

#[tokio::test]
async fn a_report_too_large_for_memory_is_verified_and_a_live_query_as_large_is_refused() {
    let world = World::with("", Settings { partial_bytes_max: 0, ..tiny_shards() }).await;
    world.post(&sales(3)).await;
    world.close(DAY).await;
    let (acme, staged) = (world.acme().await, world.objects("staged").await);
    assert!(world.engine.verify(&acme, edition(DAY, None)).await.unwrap().matches);
    assert_eq!(world.objects("staged").await, staged);
    let query =
        crate::LiveQuery { metrics: vec!["buyers".to_owned()], date: DAY.to_owned(), ..Default::default() };
    assert_mentions(
        Some(&world.engine.query(&acme, &query).await.unwrap_err().message),
        "choose fewer dates",
    );
}
