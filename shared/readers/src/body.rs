//! The events in a request's body.

use std::sync::Arc;

use daybook_compute::batch::Batch;
use daybook_model::Mapping;
use jiff::Timestamp;

use crate::{
    findings::Findings,
    formats::json,
    interpret::{self, Origin},
    plan::{Plan, Recipient, Request},
    problems::{Place, Refusal},
};

const NAME: &str = "the request";

/// Reads one event, an array, JSON Lines or CloudEvents. A missing id stays empty, and an event
/// without a time gets `now` and [`UNTIMED`](daybook_model::event::UNTIMED).
pub fn events(body: &[u8], recipient: &Recipient, now: Timestamp) -> Result<Batch, Refusal> {
    let refuse = |problem| Refusal::of(NAME, problem);
    let recipients = vec![(String::new(), recipient.clone())];
    let plan =
        Plan::new(Arc::new(Request { mapping: Mapping::default(), recipients, now })).map_err(refuse)?;
    let mut findings = Findings::default();
    let mut rows = json::read_body(body, &plan, &mut findings.problems).map_err(refuse)?;
    if !findings.problems.is_empty() {
        return Err(findings.problems.refuse(NAME));
    }
    (rows.place, rows.lines) = (Place::Event, (1..=rows.len() as i64).collect());
    let events = interpret::events(rows, Origin::Request, &plan, &mut findings);
    if !findings.problems.is_empty() {
        return Err(findings.problems.refuse(NAME));
    }
    Ok(events.batch)
}
