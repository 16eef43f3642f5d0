use super::*;

#[tokio::test]
async fn a_dry_run_shows_what_applying_does_and_applying_again_does_nothing() {
    let world = World::new();
    let shown = world.apply(&[ACME, SALES], DRY_RUN).await;
    assert!(world.engine.all_tenants(None).await.unwrap().is_empty());
    assert_eq!(world.apply(&[ACME, SALES], PLAIN).await.changes, shown.changes);
    assert!(world.take_nudge("acme").await);

    assert_eq!(world.apply(&[ACME, SALES], PRUNE).await.to_string(), "Nothing to change.");
    assert!(!world.take_nudge("acme").await);
    assert_eq!(world.reports("acme").await, "sales 1");
}

#[tokio::test]
async fn changes_read_as_a_list() {
    let world = World::new();
    world.apply(&[ACME, SALES, VISITS], PLAIN).await;
    let edited = summing("total").replace("'day',", "'day', due_at = '07:00',");
    let expected = r#"tenant acme
  ~ metric gross: field "amount" → "total"
  ~ report sales, version 2: due_at unset → "07:00"; metric gross changed
  + report takings, version 1
tenant acme: not in the file, and kept without --prune
  = metric visitors
  = report visits
Dry run: nothing was changed."#;
    assert_eq!(world.apply(&[ACME, &edited, TAKINGS], DRY_RUN).await.to_string(), expected);
}

#[tokio::test]
async fn only_reports_that_use_a_changed_metric_get_a_new_version_and_old_ones_stay() {
    let world = World::new();
    for field in ["a", "b", "c", "d", "e"] {
        world.apply(&[ACME, &summing(field), VISITS], PLAIN).await;
        world.apply(&[ACME, &format!("metrics.{field}.aggregate = 'count'")], PLAIN).await;
    }
    assert_eq!(world.reports("acme").await, "sales 5, visits 1");
    assert_eq!(world.fields_summed("sales").await, ["a", "b", "c", "d", "e"]);
}

#[tokio::test]
async fn more_places_in_a_number_are_a_change() {
    let world = World::new();
    for rate in ["1.0 * gross /", "1.00 * gross /"] {
        world.apply(&[ACME, &SALES.replace("gross /", rate)], PLAIN).await;
    }
    assert_eq!(world.reports("acme").await, "sales 2");
}

#[tokio::test]
async fn two_files_applied_in_turn_leave_each_other_alone() {
    let world = World::new();
    for round in 0..2 {
        for part in [SALES, VISITS] {
            assert_eq!(world.apply(&[ACME, part], PLAIN).await.changes.is_empty(), round == 1);
        }
    }
    world.apply(&[ACME, VISITS, SALES], PLAIN).await;
    assert_eq!(world.reports("acme").await, "visits 1, sales 1");
}

#[tokio::test]
async fn pruning_keeps_old_versions_and_their_numbers() {
    let world = World::new();
    world.apply(&[ACME, SALES, VISITS], PLAIN).await;
    world
        .assert_refused(
            &[ACME, TAKINGS],
            PRUNE,
            Kind::Invalid,
            "line 2: reports.takings: unknown metric `gross`",
        )
        .await;
    world.apply(&[ACME, VISITS], PRUNE).await;
    let tenant = world.engine.tenant("acme").await.unwrap();
    assert_eq!(world.engine.definition(&tenant, "sales", None).await.unwrap_err().kind, Kind::NotFound);
    assert!(
        world.engine.definition(&tenant, "vists", Some(1)).await.unwrap_err().message.contains("`visits`?")
    );
    assert_eq!(world.fields_summed("sales").await, ["amount"]);

    world.apply(&[ACME, &summing("total")], PLAIN).await;
    assert_eq!(world.fields_summed("sales").await, ["amount", "total"]);
}

#[tokio::test]
async fn a_report_is_new_to_a_tenant_only_when_its_period_changes() {
    let world = World::new();
    for (text, got_on) in
        [(summing("a"), "06-11"), (summing("b"), "06-11"), (SALES.replace("day", "hour"), "06-13")]
    {
        world.apply(&[ACME, &text], PLAIN).await;
        assert_eq!(world.got_on("acme").await, got_on);
        world.next_day();
    }
}

#[tokio::test]
async fn a_file_that_is_wrong_for_one_tenant_changes_none() {
    let world = World::new();
    world
        .assert_refused(&[ACME, "tenants.bolt = {}", SALES], PLAIN, Kind::Invalid, "needs a `timezone`")
        .await;
    world.assert_refused(&[SALES], PLAIN, Kind::Invalid, "applies to nobody").await;
    let values: String = (0..40_000).map(|value| format!("'sku{value}',")).collect();
    let huge = format!("metrics.n = {{ aggregate = 'count', where = {{ sku = [{values}] }} }}");
    world.assert_refused(&[ACME, &huge], PLAIN, Kind::Invalid, "bytes to store").await;
    assert!(world.engine.all_tenants(None).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_tenants_scope_reaches_no_other_tenant_and_no_group() {
    let world = World::new();
    let bolt = "tenants.bolt.timezone = 'UTC'\n";
    world.apply(&[SHOPS, ACME, bolt, SALES], PLAIN).await;
    let scoped =
        ApplyOptions { scope: Scope::Tenant(world.engine.tenant("acme").await.unwrap().id.clone()), ..PRUNE };
    for other in [SHOPS, bolt, "tenants.unheard_of.timezone = 'UTC'\n"] {
        world
            .assert_refused(&[other, ACME, VISITS], scoped.clone(), Kind::Forbidden, "only tenant `acme`")
            .await;
    }
    world.apply(&[VISITS], scoped).await;
    assert_eq!([world.reports("acme").await, world.reports("bolt").await], ["sales 1, visits 1", "sales 1"]);
}

#[tokio::test]
async fn a_thousand_tenants_share_each_line_of_the_list() {
    let world = World::new();
    let applied = world.apply(&[&many_tenants(1000), SALES], PLAIN).await;
    assert_eq!(applied.changes.len(), 5);
    assert!(
        applied
            .to_string()
            .starts_with("tenants shop0000, shop0001, shop0002 and 997 more\n  + created in UTC")
    );
    assert_eq!(world.reports("shop0999").await, "sales 1");
}
