//! Estimates time and cost on AWS. The real router and engine run on storage in memory, and every
//! call is counted and delayed. See "On AWS" in docs/performance.md.

mod bill;
mod delays;
mod meter;
mod shops;
mod stack;

use std::time::Duration;

use bill::{Bill, PRICES_OF};
use shops::Shops;
use stack::Invocation;

const TENANTS: usize = 1000;
const EVENTS_A_TENANT: i32 = 10_000;
/// How many times more tenants the largest ticks have.
const CROWD: usize = 100;
const CLOSE_DOLLARS_MAX: f64 = 0.05;
const IDLE_DOLLARS_MAX: f64 = 5.0;
/// A name, and then the requests, the events in each, and the pause after each.
const INGESTIONS: [(&str, u32, usize, Duration); 4] = [
    ("single events, one a minute", 240, 1, Duration::from_mins(1)),
    ("single events, 100 a second", 20_000, 1, Duration::from_millis(10)),
    ("batches of 100, one a second", 600, 100, Duration::from_secs(1)),
    ("batches of 10,000, one a second", 60, 10_000, Duration::from_secs(1)),
];

fn bill_of(invocations: &[Invocation]) -> Bill {
    invocations.iter().map(|invocation| invocation.usage.bill).sum()
}

/// Without the ticks' own cost, which an idle stack has too.
fn bill_beyond_idling(invocations: &[Invocation], idle_tick: Bill) -> Bill {
    let mut bill = idle_tick.times(-(invocations.iter().filter(|each| each.kind == "tick").count() as f64));
    bill += bill_of(invocations);
    bill
}

/// The mean of the invocations of one kind.
fn print_step(name: &str, invocations: &[Invocation], kind: &str) {
    let chosen: Vec<_> = invocations.iter().filter(|invocation| invocation.kind == kind).collect();
    let mean =
        |of: fn(&Invocation) -> f64| chosen.iter().map(|each| of(each)).sum::<f64>() / chosen.len() as f64;
    println!(
        "| {name} | {:.0} | {:.1} | {:.1} | {:.1} | {:.1} | {:.0} | {:.1} |",
        mean(|each| each.waiting.as_secs_f64() * 1e3),
        mean(|each| each.computing.as_secs_f64() * 1e3),
        mean(|each| each.usage.table_calls as f64),
        mean(|each| each.usage.object_calls as f64),
        mean(|each| each.usage.messages as f64),
        mean(|each| each.usage.bytes as f64 / 1e3),
        mean(|each| each.usage.bill.dollars() * 1e6),
    );
}

fn print_bill((name, bill): &(String, Bill)) {
    println!("\n{name}: ${:.4}", bill.dollars());
    for (charge, count, dollars) in bill.lines().filter(|(_, count, _)| *count > 1e-3) {
        println!("  {count:>12.1}  {charge:<30} ${dollars:.4}");
    }
}

/// Prints the steps, and gives the bill for a million events of each kind of ingestion.
fn ingestion(idle_tick: Bill) -> Vec<(String, Bill)> {
    let measure = |(name, requests, events, pause): (&str, u32, usize, Duration)| {
        let mut shops = Shops::open(1, true);
        shops.trade(EVENTS_A_TENANT);
        shops.close(EVENTS_A_TENANT);
        let invocations = shops.ingest(requests, events, pause);
        print_step(&format!("Accept {name}"), &invocations, "POST");
        print_step("and post them", &invocations, "post");
        if events == 1 && pause == Duration::from_mins(1) {
            print_step("and look for what that revises", &invocations, "look");
            shops.accept(1);
            print_step("Live query with an event yet to be posted", &shops.query(true), "GET");
        }
        let million =
            bill_beyond_idling(&invocations, idle_tick).times(1e6 / f64::from(requests) / events as f64);
        (format!("A million events, as {name}"), million)
    };
    INGESTIONS.into_iter().map(measure).collect()
}

fn main() {
    let tenants =
        std::env::args().nth(1).map_or(TENANTS, |count| count.parse().expect("a number of tenants"));
    println!(
        "| step | waiting, ms | computing, ms | table calls | object calls | messages | kB | $ a million |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut shops = Shops::open(tenants, true);
    shops.trade(EVENTS_A_TENANT);
    let idle = shops.tick();
    print_step(&format!("Idle tick, {tenants} tenants"), &idle, "tick");
    let close = shops.close(EVENTS_A_TENANT);
    print_step("Plan a tenant's report", &close, "schedule");
    print_step("Compute and publish it", &close, "advance");
    print_step("Show it", &shops.show(), "GET");
    print_step("Live query of that day", &shops.query(false), "GET");
    let thousand = |bill: Bill| bill.times(1000.0 / tenants as f64);
    let (close, month) = (thousand(bill_of(&close)), shops.stack.idle_month(bill_of(&idle)));
    let mut bills = vec![
        (format!("Closing 1000 tenants of {EVENTS_A_TENANT} events"), close),
        ("Their daily clean-up".to_owned(), thousand(bill_beyond_idling(&shops.clean_up(), bill_of(&idle)))),
        ("An idle stack for 30 days".to_owned(), month),
    ];
    bills.extend(ingestion(bill_of(&idle)));

    shops = Shops::open(tenants * CROWD, true);
    print_step(&format!("Idle tick, {} tenants", tenants * CROWD), &shops.tick(), "tick");
    print_step("The tick that starts all their reports", &shops.start_reports(), "tick");

    bills.iter().for_each(print_bill);
    println!("\nThese are estimates, at the prices of {PRICES_OF}.");
    assert!(
        close.dollars() <= CLOSE_DOLLARS_MAX && month.dollars() <= IDLE_DOLLARS_MAX,
        "that is over budget"
    );
}

/// Time spent computing is left out here, so a fifth of the budget is kept for it.
#[test]
fn the_calls_of_a_close_and_of_an_idle_month_are_within_budget() {
    const TENANTS: usize = 10;
    let mut shops = Shops::open(TENANTS, false);
    shops.trade(50);
    let idle_tick = bill_of(&shops.tick());
    let close = bill_beyond_idling(&shops.close(50), idle_tick).times(1000.0 / TENANTS as f64);
    assert!(close.dollars() < 0.8 * CLOSE_DOLLARS_MAX, "{close:?}");
    assert!(shops.stack.idle_month(idle_tick).dollars() < IDLE_DOLLARS_MAX);
}
