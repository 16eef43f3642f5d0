//! The story of one seed: tenants are set up, clients come in bursts, and then all is left to settle.

mod client;
mod definitions;
mod events;
mod operations;

use std::{pin::pin, sync::Arc};

use daybook_engine::{Engine, NewTenant, RunState};
use daybook_model::{PeriodKind, Schedule};
use futures_util::future::{Either, join_all, select};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Shared, Violation,
    time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND},
    world::{Errand, LATE_EFFECT_MAX, World, at_once},
};
use client::{Client, Shop};
use definitions::Definitions;
use operations::Operation;

/// How long all work may take once faults have stopped. It follows from the longest pauses between
/// attempts, of which a notice's, at up to six hours and a fifth, is by far the longest.
const FINISH_WITHIN: SignedDuration = SignedDuration::from_hours(8);
const LOOK_EVERY: SignedDuration = SignedDuration::from_mins(20);

pub async fn live(world: Arc<World>) {
    let story = async {
        let (shops, operations) = (open_shops(&world).await?, Operation::some(&world.dice));
        world.start_faults();
        let (began_at, dice) = (world.now(), &world.dice);
        let length = HOUR * dice.pick(&[2, 2, 2, 2, 25, 25, 25, 25, 50, 100]);
        let bursts = (0..2 + dice.below(4)).map(|number| {
            let shop = dice.pick(&shops);
            let at = if number == 0 { began_at } else { moment(&world, &shop, began_at, length) };
            burst(&world, shop, &operations, at)
        });
        join_all(bursts.collect::<Vec<_>>()).await;
        world.time.sleep(dice.up_to_one_of(&[MINUTE * 20, length / 2])).await;
        settle(&world, &shops).await?;
        world.check_store()
    };
    world.judge(story.await);
    world.time.stop();
}

async fn open_shops(world: &Arc<World>) -> Result<Vec<Arc<Shop>>, Violation> {
    let (definitions, mut shops) = (Definitions::some(&world.dice), Vec::new());
    for number in 0..world.dice.pick(&[1, 1, 1, 1, 1, 2, 2, 3]) {
        let convention = definitions::convention(&world.dice);
        let new = NewTenant { name: format!("shop{number}"), convention, group: definitions.group() };
        let open = |engine: Engine| async move {
            let tenant = engine.create_tenant(new).await?.record;
            definitions.apply(&engine, &tenant.id, 0).await.map(|()| tenant)
        };
        let tenant = world.run(&"a new tenant", Errand::default(), open).await?;
        world.records.lock().history(&tenant.id);
        shops.push(Arc::new(Shop { tenant, definitions, memory: Shared::default() }));
    }
    Ok(shops)
}

/// Mostly a time at which the workers are busy too: with reports, with clean-up, or as a day ends.
fn moment(world: &World, shop: &Shop, began_at: Timestamp, length: SignedDuration) -> Timestamp {
    let (dice, calendar) = (&world.dice, &shop.tenant.calendar);
    let any = began_at + dice.up_to(length);
    let day = calendar.period_of(PeriodKind::Day, any);
    let start_at = calendar.times(&day, &Schedule::every(PeriodKind::Day)).start_at;
    let cleaning_at = began_at + DAY + dice.pick(&[SignedDuration::ZERO, MINUTE * 31]);
    let busy = dice.pick(&[any, start_at, start_at, calendar.window(&day).end, cleaning_at]);
    let busy = if busy < began_at + length.max(HOUR * 12) { busy } else { any };
    Timestamp::from_second((busy.as_second() as u64).next_multiple_of(60) as i64).expect("it is in range")
        - dice.up_to_one_of(&[MILLISECOND, SECOND, MINUTE * 5])
}

/// A few clients of one tenant, at about the same time and mostly concerned with the same day.
async fn burst(world: &Arc<World>, shop: Arc<Shop>, operations: &[Operation], at: Timestamp) {
    world.time.sleep_until(at).await;
    let dice = &world.dice;
    let mut client = Client { world, shop: &shop, days_ago: dice.pick(&[1, 1, 1, 2, 3]) };
    if dice.one_in(2) {
        client = ambush(client).await;
    }
    let mut at = world.now();
    let clients = (0..2 + dice.below(6)).map(|_| {
        at += dice.up_to_one_of(&[MILLISECOND * 30, MILLISECOND * 300, SECOND * 2, MINUTE * 4]);
        let days_ago = if dice.one_in(4) { dice.below(4) as u32 } else { client.days_ago };
        let operation = dice.pick(operations);
        async move {
            world.time.sleep_until(at).await;
            world.judge(Client { days_ago, ..client }.perform(operation).await);
        }
    });
    join_all(clients.collect::<Vec<_>>()).await;
}

/// Waits for a run of the tenant's to be planned, and turns the client to that run's day.
async fn ambush(client: Client<'_>) -> Client<'_> {
    let Client { world, shop, .. } = client;
    let mut plans = world.last_planned.subscribe();
    let planned = async {
        loop {
            _ = plans.changed().await;
            if let Some((_, window)) = plans.borrow().clone().filter(|(tenant, _)| *tenant == shop.tenant.id)
            {
                return window;
            }
        }
    };
    match select(pin!(planned), pin!(world.time.sleep(HOUR))).await {
        Either::Left((window, _)) => client.on_day_of(window),
        Either::Right(_) => client,
    }
}

/// Stops the faults, does what only a person can, and waits for all work to be done.
async fn settle(world: &Arc<World>, shops: &[Arc<Shop>]) -> Result<(), Violation> {
    world.stop_faults();
    world.time.sleep(LATE_EFFECT_MAX).await;
    world.wait_until_idle().await;
    let calm_since = world.now();
    let is_living = |shop: &&Arc<Shop>| !world.records.lock().history(&shop.tenant.id).is_deleted;
    let clients: Vec<_> =
        shops.iter().filter(is_living).map(|shop| Client { world, shop, days_ago: 1 }).collect();
    for client in &clients {
        client.put_right().await;
    }
    loop {
        world.time.sleep(LOOK_EVERY).await;
        for run in
            at_once(world.observer.status(None))?.runs.iter().filter(|run| run.state == RunState::Failed)
        {
            let client = clients.iter().find(|client| client.shop.tenant.id == run.run.tenant);
            join_all(client.map(|client| client.retry(&run.run))).await;
        }
        world.wait_until_idle().await;
        let taken = world.now().duration_since(calm_since);
        match world.check_work_is_done(calm_since) {
            Err(_) if taken < FINISH_WITHIN => {}
            verdict => {
                world.outcome.lock().minutes_to_finish = taken.as_mins() as u64;
                return verdict;
            }
        }
    }
}
