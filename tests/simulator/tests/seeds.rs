use daybook_simulator::{Fault, simulate, survey};

const SEEDS: u64 = 300;

#[test]
fn every_promise_holds_through_every_fault() {
    let survey = survey(0..SEEDS, 1);
    assert!(survey.violations.is_empty() && survey.seeds == SEEDS, "{survey}");
    assert!(Fault::all().all(|fault| survey.total.faults.contains_key(&fault)), "{survey}");
    for what in [
        "runs published, revising",
        "runs unchanged",
        "runs superseded",
        "runs failed",
        "runs cancelled",
        "purges",
        "objects deleted",
        "calls that slept through a lease and a clean-up",
    ] {
        assert!(survey.total.reached.contains_key(what), "no {what}\n{survey}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(simulate(seed, false), simulate(seed, false));
    }
    assert_ne!(simulate(0, false), simulate(1, false));
}
