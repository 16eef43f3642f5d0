//! The model: what clients have asked of one tenant, and so what its ledger may hold.
//!
//! It knows nothing of journals, stamps or segments. A request that was acknowledged counts; one
//! that failed may count or not; and of two that overlap, either may be the later.

use std::collections::BTreeMap;

use daybook_model::Window;
use daybook_reference::Event;
use jiff::Timestamp;

use crate::{
    Promise, Violation,
    world::{CLOCK_SKEW_MAX, LATE_EFFECT_MAX},
};

/// The field that tells events apart, since some are sent without an id.
pub const NAME: &str = "name";

#[derive(Default)]
pub struct History {
    requests: Vec<Request>,
    /// By event, each with the number of its request.
    claims: BTreeMap<String, Vec<(usize, Claim)>>,
    seals: Vec<(usize, Seal)>,
    /// The latest instant before which a purge has been asked for.
    pub purged_before: Option<Timestamp>,
    pub has_been_disabled: bool,
    pub is_deleted: bool,
}

struct Request {
    began_at: Timestamp,
    /// From then on it takes no new effect.
    over_at: Option<Timestamp>,
    acknowledged_at: Option<Timestamp>,
    undone_by: Option<usize>,
}

#[derive(Debug, Clone)]
pub enum Claim {
    Content(Event),
    Void,
    Restore,
}

#[derive(Clone, Copy)]
pub struct Seal {
    pub window: Window,
    /// Its control totals are ones that no events meet.
    pub is_false: bool,
}

/// A reader must see what was acknowledged before it began, and may see what began before it ended.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub began_at: Timestamp,
    pub ended_at: Timestamp,
}

/// What a reader may find of one event.
#[derive(Debug)]
struct Possibilities<'a> {
    absent: bool,
    contents: Vec<&'a Event>,
}

fn holds(window: &Window, time: Timestamp) -> bool {
    (window.start..window.end).contains(&time)
}

fn version(event: &Event) -> u64 {
    event.get("event_version").parse().unwrap_or(0)
}

impl Claim {
    fn content(&self) -> Option<&Event> {
        if let Self::Content(event) = self { Some(event) } else { None }
    }
}

impl History {
    pub fn begin(&mut self, now: Timestamp) -> usize {
        self.requests.push(Request { began_at: now, over_at: None, acknowledged_at: None, undone_by: None });
        self.requests.len() - 1
    }

    pub fn end(&mut self, request: usize, now: Timestamp, is_acknowledged: bool, has_failed: bool) {
        let request = &mut self.requests[request];
        request.over_at = Some(if has_failed { now + LATE_EFFECT_MAX } else { now });
        request.acknowledged_at = is_acknowledged.then_some(now);
    }

    pub fn claim(&mut self, request: usize, name: &str, claim: Claim) {
        self.claims.entry(name.to_owned()).or_default().push((request, claim));
    }

    pub fn seal(&mut self, request: usize, seal: Seal) {
        self.seals.push((request, seal));
    }

    pub fn undo(&mut self, request: usize, import: usize) {
        self.requests[import].undone_by.get_or_insert(request);
    }

    fn must_count(&self, request: usize, reading: Reading) -> bool {
        let Request { acknowledged_at, undone_by, .. } = self.requests[request];
        acknowledged_at.is_some_and(|at| at < reading.began_at)
            && undone_by.is_none_or(|undo| !self.may_count(undo, reading))
    }

    fn may_count(&self, request: usize, reading: Reading) -> bool {
        let Request { began_at, undone_by, .. } = self.requests[request];
        began_at <= reading.ended_at && undone_by.is_none_or(|undo| !self.must_count(undo, reading))
    }

    /// By the clocks of whichever two processes took them.
    fn is_surely_before(&self, earlier: usize, later: usize) -> bool {
        self.requests[earlier]
            .over_at
            .is_some_and(|at| at + CLOCK_SKEW_MAX * 2 < self.requests[later].began_at)
    }

    fn possibilities<'a>(&self, claims: &'a [(usize, Claim)], reading: Reading) -> Possibilities<'a> {
        let sure = || claims.iter().filter(|(request, _)| self.must_count(*request, reading));
        let may_stand = |(request, claim): &&(usize, Claim)| {
            let beats_it = |(other, rival): &(usize, Claim)| match (claim.content(), rival.content()) {
                (Some(event), Some(rival)) if version(event) != version(rival) => {
                    version(event) < version(rival)
                }
                (Some(_), Some(_)) | (None, None) => self.is_surely_before(*request, *other),
                _ => false,
            };
            self.may_count(*request, reading) && !sure().any(beats_it)
        };
        let standing: Vec<&Claim> = claims.iter().filter(may_stand).map(|(_, claim)| claim).collect();
        let may_be_live = sure().all(|(_, claim)| claim.content().is_some())
            || standing.iter().any(|claim| matches!(claim, Claim::Restore));
        Possibilities {
            absent: sure().all(|(_, claim)| claim.content().is_none())
                || standing.iter().any(|claim| matches!(claim, Claim::Void)),
            contents: standing.iter().filter_map(|claim| claim.content()).filter(|_| may_be_live).collect(),
        }
    }

    pub fn may_be_purged(&self, time: Timestamp) -> bool {
        self.purged_before.is_some_and(|horizon| time < horizon)
    }

    /// The times behind a horizon that the event has had. A purge there forgets the event's identity.
    fn purged_times<'a>(&'a self, claims: &'a [(usize, Claim)]) -> impl Iterator<Item = Timestamp> + 'a {
        let times = claims.iter().filter_map(|(_, claim)| Some(claim.content()?.time));
        times.filter(|time| self.may_be_purged(*time))
    }

    /// Checks the events of a ledger. Those of `windows` must be there, whatever has been purged.
    pub fn explain(&self, events: &[Event], windows: &[Window], reading: Reading) -> Result<(), Violation> {
        let promise = Promise::AnAcknowledgedEventCountsOnce;
        let mut found = BTreeMap::new();
        for event in events {
            promise
                .require(found.insert(event.get(NAME), event).is_none(), format_args!("twice: {event:?}"))?;
            promise
                .require(self.claims.contains_key(event.get(NAME)), format_args!("never sent: {event:?}"))?;
        }
        let mut parts_taken = BTreeMap::new();
        for (name, claims) in &self.claims {
            if self.purged_times(claims).any(|time| !windows.iter().any(|window| holds(window, time))) {
                continue;
            }
            let (found, possible) = (found.get(name.as_str()), self.possibilities(claims, reading));
            let is_sent = |event: &Event| {
                let without_id = event.clone().with("id", "");
                possible.contents.iter().any(|sent| *sent == event || **sent == without_id)
            };
            let is_possible = found.map_or(possible.absent, |event| is_sent(event));
            promise.require(is_possible, format_args!("{name} is {found:?}, not one of {possible:?}"))?;
            if let [(request, _)] = claims[..] {
                let is_like_the_rest =
                    *parts_taken.entry(request).or_insert(found.is_some()) == found.is_some();
                promise.require(is_like_the_rest, format_args!("only part of the batch of {name} counts"))?;
            }
        }
        Ok(())
    }

    /// Checks a count of the events in a window, purged ones included.
    pub fn explain_count(&self, count: u64, window: Window, reading: Reading) -> Result<(), Violation> {
        // A reader that began before its tenant was deleted may find it half erased.
        if self.is_deleted {
            return Ok(());
        }
        let (mut least, mut most) = (0, 0);
        for claims in self.claims.values() {
            let mut times: Vec<_> =
                claims.iter().filter_map(|(_, claim)| Some(claim.content()?.time)).collect();
            times.sort_unstable();
            times.dedup();
            let Possibilities { absent, contents } = self.possibilities(claims, reading);
            let inside = contents.iter().filter(|event| holds(&window, event.time)).count();
            if self.purged_times(claims).next().is_none() {
                least += u64::from(!absent && inside == contents.len());
                most += u64::from(inside > 0);
            } else {
                // Sent again with another time after a purge, it is another event.
                let inside = times.iter().filter(|time| holds(&window, **time)).count();
                // A purge also takes replaced and void rows, which nothing then brings back.
                let is_plain = |(request, claim): &(usize, Claim)| {
                    claim.content().is_some() && self.requests[*request].undone_by.is_none()
                };
                least += u64::from(!absent && inside == times.len() && claims.iter().all(is_plain));
                most += inside as u64;
            }
        }
        let detail = format_args!("{count} events in {window:?}, not {least} to {most}");
        Promise::AnAcknowledgedEventCountsOnce.require((least..=most).contains(&count), detail)
    }

    /// When the first seal through the window's end began, if a reader may have seen one.
    pub fn sealed_at(&self, window: Window, reading: Reading) -> Option<Timestamp> {
        let seals = self.seals.iter().filter(|(_, seal)| seal.window.end >= window.end);
        let seen = seals.filter(|(request, _)| self.may_count(*request, reading));
        seen.map(|(request, _)| self.requests[*request].began_at).min()
    }

    pub fn falsely_sealed(&self) -> Vec<Window> {
        self.seals.iter().filter(|(_, seal)| seal.is_false).map(|(_, seal)| seal.window).collect()
    }

    pub fn has_false_seal(&self, window: Window, reading: Reading) -> bool {
        let seals = || self.seals.iter().filter(|(_, seal)| seal.window.overlaps(&window));
        let stands = |(request, _): &(usize, Seal)| {
            let may_mend = |(other, seal): &(usize, Seal)| {
                !seal.is_false && self.may_count(*other, reading) && !self.is_surely_before(*other, *request)
            };
            self.must_count(*request, reading) && !seals().any(may_mend)
        };
        seals().filter(|(_, seal)| seal.is_false && seal.window == window).any(stands)
    }
}
