//! Many tenants in many zones live through a week with an outage, late events and a year's backfill.
//!
//! `DAYBOOK_TEST_TENANTS=1000` runs it at full size.

use daybook_model::{Period, PeriodKind};
use serde_json::json;

use super::*;
use crate::{BackfillState, Random, Trigger};

const ZONES: [&str; 20] = [
    "Pacific/Kiritimati",
    "Pacific/Chatham",
    "Australia/Lord_Howe",
    "Asia/Tokyo",
    "Asia/Shanghai",
    "Asia/Kathmandu",
    "Asia/Kolkata",
    "Asia/Tehran",
    "Europe/Moscow",
    "Africa/Cairo",
    "Europe/Berlin",
    "Europe/London",
    "Africa/Casablanca",
    "America/St_Johns",
    "America/Sao_Paulo",
    "America/New_York",
    "America/Havana",
    "America/Vancouver",
    "Pacific/Marquesas",
    "Pacific/Pago_Pago",
];
/// Clocks go back in Cairo and North America during this week.
const WEEK_BEGINS: &str = "2025-10-28T00:00Z";
const DAY_LENGTH: SignedDuration = SignedDuration::from_hours(24);
const TICK_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
const TICKS_A_DAY: u64 = 24 * 12;
const OUTAGE_TICKS: std::ops::Range<u64> = 3 * TICKS_A_DAY..5 * TICKS_A_DAY;
/// One tenant in this many has a year of history to backfill.
const TENANTS_A_BACKFILL: usize = 21;

struct Shop {
    tenant: Stored<Tenant>,
    books: daybook_reference::Ledger,
    sent: u64,
}

impl Shop {
    /// Some sales of the last `reach`, and now and then a correction of the first.
    async fn trade(&mut self, world: &World, random: &Seeded, count: u64, reach: SignedDuration) {
        let first = self.sent;
        self.sent += count;
        let corrected = (first > 0 && random.next_u64().is_multiple_of(4)).then_some(0);
        let event = |number: u64| {
            let time = world.engine.now()
                - SignedDuration::from_secs((random.next_u64() % reach.as_secs() as u64) as i64);
            Sent::new(if number % 7 == 6 { "refund" } else { "payment" }, &format!("e{number}"), time)
                .with("amount", format!("{}.{:02}", random.next_u64() % 500, random.next_u64() % 100))
                .with("channel", ["web", "shop"][(random.next_u64() % 2) as usize])
                .with("user_id", random.next_u64() % 5)
        };
        let events: Vec<Sent> = (first..self.sent).chain(corrected).map(event).collect();
        self.books.accept(&events).unwrap();
        world.engine.accept(&self.tenant, batch(&events), None).await.unwrap();
    }

    async fn assert_equals_the_reference(&self, world: &World, period: &Period) {
        let definition = world.engine.definition(&self.tenant, "sales", None).await.unwrap();
        let expected =
            daybook_reference::report(&definition, &self.tenant.calendar, period, &self.books.events())
                .unwrap();
        let report = world.engine.report(&self.tenant, edition(&period.to_string(), None)).await.unwrap();
        assert_eq!(
            (json!(report.document.rows), json!(report.document.totals), report.stale),
            (expected.rows, expected.totals, false),
            "{} {period}",
            self.tenant.name
        );
    }

    /// Returns how many revisions it has had.
    async fn assert_well_served(&self, world: &World, has_history: bool) -> usize {
        let (calendar, begins) = (&self.tenant.calendar, at(WEEK_BEGINS));
        let page = world.engine.runs(&self.tenant, &RunFilter::default(), None).await.unwrap();
        let (revisions, firsts): (Vec<_>, Vec<_>) =
            page.items.iter().filter(|run| run.created_at.is_some()).partition(|run| run.revision > 1);
        let first_day =
            calendar.earlier(&calendar.period_of(PeriodKind::Day, begins), if has_history { 365 } else { 0 });
        let schedule = daybook_model::Schedule::every(PeriodKind::Day);
        let owed = std::iter::successors(Some(first_day), |day| Some(calendar.next(day)));
        let owed: Vec<Period> =
            owed.take_while(|day| calendar.times(day, &schedule).start_at <= world.engine.now()).collect();
        assert_eq!(firsts.iter().map(|run| run.period).collect::<Vec<_>>(), owed, "{}", self.tenant.name);

        let [down, up] =
            [OUTAGE_TICKS.start - 1, OUTAGE_TICKS.end].map(|tick| begins + TICK_INTERVAL * tick as i32);
        for run in firsts {
            assert_eq!(run.state, RunState::Published, "{run:?}");
            if run.trigger == Trigger::Schedule {
                let expected_at = if (down..up).contains(&run.start_at) { up } else { run.start_at };
                assert!(run.ended_at.unwrap() <= expected_at + TICK_INTERVAL, "{run:?}");
                assert_eq!(run.late, run.due_at <= run.ended_at.unwrap(), "{run:?}");
                assert!(!run.late || (down..=up).contains(&run.due_at), "{run:?}");
            }
            self.assert_equals_the_reference(world, &run.period).await;
        }
        assert!(revisions.iter().all(|run| run.trigger == Trigger::Changes && run.is_finished()));
        revisions.len()
    }
}

#[tokio::test]
async fn a_week_with_an_outage_gives_each_report_once_equal_to_the_reference_and_on_time() {
    let count: usize =
        std::env::var("DAYBOOK_TEST_TENANTS").map_or(ZONES.len(), |count| count.parse().unwrap());
    let (world, random) = (World::empty(WEEK_BEGINS, Settings::default()), Seeded(11, 0.into()));
    let tenant =
        |number: usize| format!("[tenants.t{number:04}]\ntimezone = \"{}\"\n", ZONES[number % ZONES.len()]);
    let definitions = &SALES[SALES.find("[metrics]").unwrap()..];
    world
        .apply(&format!("group = \"shops\"\n{}{definitions}", (0..count).map(tenant).collect::<String>()))
        .await;
    let tenants = world.engine.all_tenants(None).await.unwrap();
    let mut shops: Vec<Shop> =
        tenants.into_iter().map(|tenant| Shop { tenant, books: Default::default(), sent: 0 }).collect();

    for shop in shops.iter_mut().step_by(TENANTS_A_BACKFILL) {
        shop.trade(&world, &random, 40, DAY_LENGTH * 365).await;
    }
    for tick in 0..7 * TICKS_A_DAY + 4 {
        world.clock.set(at(WEEK_BEGINS) + TICK_INTERVAL * tick as i32);
        // Events are still accepted while the scheduler and the workers are down.
        let trading =
            shops.iter_mut().zip(0..).filter(|(_, number)| (number * 13) % TICKS_A_DAY == tick % TICKS_A_DAY);
        for (shop, number) in trading.filter(|_| tick < 7 * TICKS_A_DAY) {
            let has_late_events = (number + tick / TICKS_A_DAY).is_multiple_of(3);
            shop.trade(&world, &random, 4, if has_late_events { DAY_LENGTH * 3 } else { DAY_LENGTH / 12 })
                .await;
        }
        // Two ticks before the outage, so that it is cut off and must resume.
        for shop in shops.iter().step_by(TENANTS_A_BACKFILL).filter(|_| tick == OUTAGE_TICKS.start - 2) {
            let (calendar, tenants) = (&shop.tenant.calendar, std::slice::from_ref(&shop.tenant));
            let [first, last] = [365, 1].map(|lag| {
                calendar.earlier(&calendar.period_of(PeriodKind::Day, at(WEEK_BEGINS)), lag).to_string()
            });
            world
                .engine
                .backfill(tenants, &backfill::request(&first, &last, "30"), &Actor::Owner)
                .await
                .unwrap();
        }
        if !OUTAGE_TICKS.contains(&tick) {
            world.tick().await;
        }
    }

    let mut revisions = 0;
    for (number, shop) in shops.iter().enumerate() {
        revisions += shop.assert_well_served(&world, number % TENANTS_A_BACKFILL == 0).await;
        let backfills = world.engine.backfills(&shop.tenant, None).await.unwrap().items;
        assert!(
            backfills
                .iter()
                .all(|backfill| backfill.state == BackfillState::Finished && backfill.done == 365)
        );
    }
    assert!(revisions >= count, "only {revisions} revisions");
    assert!(world.engine.status(None).await.unwrap().runs.is_empty());
}
