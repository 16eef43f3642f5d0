use super::*;

async fn planned() -> (World, RunId) {
    let world = World::new("").await;
    world.post(&sales(3)).await;
    let run = world.plan(DAY).await;
    world.take(Lane::Posting).await;
    (world, run)
}

#[tokio::test]
async fn a_small_run_takes_one_message_and_gives_the_figures_of_a_staged_one() {
    let (world, run) = planned().await;
    let messages = world.take(Lane::Runs).await;
    assert_eq!((messages.len(), world.take(Lane::Today).await.len()), (1, 0));
    world.handle(&[&messages[..], &messages].concat()).await;
    assert_eq!(world.states(DAY).await, [RunState::Published]);
    assert_eq!((world.run(&run).await.shards.done, world.objects("staged").await.len()), (1, 0));

    let staged = World::staging("").await;
    staged.post(&sales(3)).await;
    staged.close(DAY).await;
    assert_eq!(staged.objects("staged").await.len(), 1);
    let digest = async |world: &World| world.report(DAY).await.unwrap().document.digest;
    assert_eq!(digest(&world).await, digest(&staged).await);
}

#[tokio::test]
async fn a_small_run_that_meets_trouble_goes_the_usual_way() {
    let (world, _) = planned().await;
    let unreadable = world.through(|call: StorageCall| match call {
        StorageCall::GetObject(_) => Verdict::Fail,
        _ => Verdict::Proceed,
    });
    unreadable.work_lane(Lane::Runs).await;
    assert!(world.report(DAY).await.is_err());
    world.drain().await;
    world.assert_official(DAY, 1, "3").await;
    assert_eq!(world.objects("staged").await.len(), 1);
}

#[tokio::test]
async fn a_small_run_whose_message_is_lost_is_resumed() {
    let (world, _) = planned().await;
    world.take(Lane::Runs).await;
    world.pass_minutes(6).await;
    world.assert_official(DAY, 1, "3").await;
}
