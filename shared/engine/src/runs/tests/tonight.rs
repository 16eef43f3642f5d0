use super::*;

const MORE: &str = r#"
feeds = ["orders"]

[reports.takings]
period = "day"
metrics = ["gross"]

[reports.monthly]
period = "month"
metrics = ["gross"]

[tenants.west]
timezone = "Europe/London"
"#;

/// Reports done, not started and in all; then tenants done and in all.
async fn progress(world: &World, tenant: Option<&Tenant>) -> [u64; 5] {
    let tonight = world.engine.status(tenant.map(|tenant| &tenant.id)).await.unwrap().tonight;
    [tonight.done, tonight.not_started, tonight.reports, tonight.tenants_done, tonight.tenants]
}

#[tokio::test]
async fn a_report_counts_from_the_end_of_its_period_and_is_done_once_it_is_published() {
    let world = World::new(MORE).await;
    world.engine.disable_tenant("west", "later").await.unwrap();
    world.send(&[sale("a", 1)]).await;
    world.set("2026-06-12T00:30+08:00");
    world.tick().await;
    assert_eq!(progress(&world, None).await, [0, 2, 2, 0, 1]);
    world.set(START);
    world.tick().await;
    assert_eq!(progress(&world, None).await, [1, 0, 2, 0, 1]);
    world.seal("orders", DAY, &[]).await;
    world.pass_minutes(2).await;
    world.rerun(&because("a revision leaves it done"), None).await.unwrap();
    assert_eq!(progress(&world, None).await, [2, 0, 2, 1, 1]);

    world.engine.enable_tenant("west").await.unwrap();
    world.set("2026-06-12T03:00+01:00");
    world.tick().await;
    let all = progress(&world, None).await;
    assert_eq!((all[2] - all[0], all[3], all[4]), (1, 1, 2));
    assert_eq!(progress(&world, Some(&world.acme().await.record)).await, [2, 0, 2, 1, 1]);
}

#[tokio::test]
async fn a_monthly_report_counts_only_on_its_night() {
    let world = World::new("[reports.monthly]\nperiod = 'month'\nmetrics = ['gross']").await;
    for (now, reports) in [("2026-06-30", 1), ("2026-07-01", 2), ("2026-07-03", 1)] {
        world.set(&format!("{now}T12:00+08:00"));
        world.tick().await;
        assert_eq!(progress(&world, None).await, [reports, 0, reports, 1, 1], "{now}");
    }
}
