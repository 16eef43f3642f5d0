use daybook_compute::artifact::Format;

use super::*;
use crate::{Caller, Grant, Kind, ShardStanding};

#[tokio::test]
async fn a_shard_that_keeps_failing_backs_off_and_fails_its_run_and_a_retry_resumes_it() {
    let world = World::with("", tiny_shards()).await;
    world.send(&sales(3)).await;
    let run = world.plan(DAY).await;
    let (clock, attempts) = (world.engine.clone(), Arc::new(Mutex::new(Vec::new())));
    let noted = attempts.clone();
    let broken = world.through(move |call: StorageCall| match call {
        StorageCall::CreateObject(key, _) if key.contains("=00002-") => {
            noted.lock().unwrap().push(clock.now().duration_since(at("2026-06-12T01:00+08:00")).as_mins());
            Verdict::Fail
        }
        _ => Verdict::Proceed,
    });
    broken.drain().await;
    broken.pass_minutes(40).await;
    assert_eq!(*attempts.lock().unwrap(), [0, 1, 2, 4, 8, 16]);
    let failed = world.run(&run).await;
    assert_eq!((failed.state, failed.shards.done, failed.shards.failed), (RunState::Failed, 2, 1));
    assert_mentions(failed.reason.as_deref(), "shard 2 failed: storage failed");
    let shards = failed.unfinished_shards.iter().map(|view| (view.shard, view.state, view.attempts));
    assert_eq!(shards.collect::<Vec<_>>(), [(2, ShardStanding::Failed, 6)]);
    assert_eq!((world.tick().await.failed_runs, world.engine.status(None).await.unwrap().failed), (1, 1));

    // Days later it is still the same window and the same watermark.
    world.set("2026-06-15T12:00+08:00");
    world.send(&[sale("late", 5)]).await;
    world.engine.retry(&run).await.unwrap();
    let resumed = world.take(Lane::Today).await;
    assert_eq!(resumed.len(), 1);
    world.handle(&resumed).await;
    world.work_lane(Lane::Runs).await;
    world.assert_official(DAY, 1, "3").await;
    assert_eq!(world.engine.retry(&run).await.unwrap_err().kind, Kind::Conflict);
}

#[tokio::test]
async fn a_shard_whose_worker_keeps_dying_fails_its_run() {
    let world = World::new("").await;
    let run = world.plan(DAY).await;
    let dying = world.through(|call: StorageCall| match call {
        StorageCall::CreateObject(..) => std::panic::resume_unwind(Box::new("out of memory")),
        _ => Verdict::Proceed,
    });
    dying.pass_minutes(7).await;
    assert_eq!(world.tick_only().await.oldest_unfinished_shard_seconds, 7 * 60);
    dying.pass_minutes(45).await;
    assert_mentions(world.run(&run).await.reason.as_deref(), "shard 0 failed: its worker stopped");
}

#[tokio::test]
async fn an_event_that_is_no_number_fails_the_run_by_name_and_voiding_it_publishes() {
    let world = World::new("").await;
    world.send(&[sale("a", 100), sale("odd", "ten")]).await;
    let failed = world.close(DAY).await;
    assert_eq!(failed.state, RunState::Failed);
    assert_mentions(failed.reason.as_deref(), "odd");
    world.pass_minutes(20).await;
    assert_eq!(world.states(DAY).await, [RunState::Failed]);

    world.void("odd").await;
    world.pass_minutes(15).await;
    world.assert_official(DAY, 2, "100").await;
    assert_eq!(world.engine.status(None).await.unwrap().failed, 0);
    assert_eq!(world.engine.retry(&failed.run).await.unwrap_err().kind, Kind::Conflict);
}

#[tokio::test]
async fn a_damaged_staged_result_is_computed_again_under_a_new_name() {
    for from_end in [1, usize::MAX] {
        let world = World::with("", tiny_shards()).await;
        world.send(&sales(3)).await;
        world.plan(DAY).await;
        world.work_lane(Lane::Today).await;
        world.damage(&world.objects("staged").await[1], from_end).await;
        world.drain().await;
        world.assert_official(DAY, 1, "3").await;
        assert!(world.objects("staged").await[2].ends_with("=00001-1.partial"));
    }
}

#[tokio::test]
async fn a_damaged_segment_or_artifact_is_named_and_gives_no_figure() {
    let world = World::new("").await;
    world.send(&sales(3)).await;
    world.close(DAY).await;
    let tenant = world.acme().await;
    let segment = world.engine.manifest(&tenant, edition(DAY, None)).await.unwrap().inputs.remove(0).key;
    world.damage(&segment, 20).await;
    assert_mentions(
        Some(&world.engine.verify(&tenant, edition(DAY, None)).await.unwrap_err().message),
        &segment,
    );
    world.apply(&SALES.replace(r#", "net"]"#, "]")).await;
    let latest = RerunRequest { definition: Some(crate::DefinitionChoice::Latest), ..because("new columns") };
    let failed = world.finish(&world.rerun(&latest, None).await.unwrap().run).await;
    assert_eq!(failed.state, RunState::Failed);
    assert_mentions(failed.reason.as_deref(), &segment);

    world.damage(&world.objects("artifacts").await[0], 5).await;
    assert_eq!(world.report(DAY).await.unwrap_err().kind, Kind::Damaged);
}

#[tokio::test]
async fn a_cancelled_run_stops_with_its_reason_and_stays_cancelled() {
    let world = World::staging("").await;
    world.set(START);
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    world.work_lane(Lane::Today).await;
    let run = world.runs(DAY).await.remove(0).run;
    let cancelled = world.engine.cancel(&run, "wrong prices", &Actor::Owner).await.unwrap();
    assert_eq!(cancelled.reason.as_deref(), Some("cancelled by owner: wrong prices"));
    world.post(&[sale("a", 1)]).await;
    world.pass_minutes(20).await;
    world.engine.request_report(&world.acme().await, "sales", DAY).await.unwrap();
    assert_eq!(world.states(DAY).await, [RunState::Cancelled]);

    let published = world.close(DAY).await.run;
    assert_eq!(world.engine.cancel(&published, "no", &Actor::Owner).await.unwrap_err().kind, Kind::Conflict);
}

#[tokio::test]
async fn a_disabled_tenant_neither_generates_nor_downloads_and_catches_up_when_enabled() {
    let world = World::staging("").await;
    world.close("2026-06-10").await;
    world.set(START);
    world.tick_only().await;
    world.work_lane(Lane::Runs).await;
    world.work_lane(Lane::Today).await;
    world.post(&[sale_on("2026-06-10", "late", 5)]).await;
    let tenant = world.engine.disable_tenant("acme", "unpaid").await.unwrap();
    world.set("2026-06-13T03:00+08:00");
    world.pass_minutes(5).await;
    assert_mentions(world.runs(DAY).await[0].reason.as_deref(), "disabled: unpaid");
    assert_eq!(
        (world.states(DAY).await, world.states("2026-06-12").await),
        (vec![RunState::Cancelled], vec![])
    );
    let download = world.engine.download(&tenant, edition("2026-06-10", None), Format::Csv).await;
    assert_mentions(Some(&download.unwrap_err().message), "unpaid");
    assert_eq!(world.ask_to_close(None, DAY, None).await.unwrap_err().kind, Kind::Conflict);
    assert_eq!(world.tick().await, Tick { complete: true, ..Tick::default() });

    world.engine.enable_tenant("acme").await.unwrap();
    world.pass_minutes(15).await;
    world.assert_official("2026-06-10", 2, "5").await;
    world.assert_official(DAY, 2, "0").await;
    world.assert_official("2026-06-12", 1, "0").await;
}

#[tokio::test]
async fn a_rerun_stops_when_its_key_is_revoked_and_the_facts_that_it_held_are_not_lost() {
    let world = World::staging("").await;
    world.close(DAY).await;
    let key = world.engine.create_key(&Actor::Owner, Grant::operator()).await.unwrap();
    world.send(&[sale("late", 5)]).await;
    let by = Actor::Key(key.id.clone());
    let run = world
        .engine
        .rerun(&world.acme().await, "sales", DAY, &because("why not"), None, &by)
        .await
        .unwrap()
        .run;
    world.work_lane(Lane::Today).await;
    world.engine.revoke_key(&Caller::owner(), &key.id).await.unwrap();
    let stopped = world.finish(&run).await;
    assert_eq!(stopped.state, RunState::Cancelled);
    assert_mentions(stopped.reason.as_deref(), "was revoked");
    world.pass_minutes(15).await;
    world.assert_official(DAY, 3, "5").await;
}
