//! The identity rules: of all the claims on an identity, which one is live.

use std::collections::BTreeSet;

use daybook_model::{Calendar, instant};

use super::{Claim, Mark, Origin, Place, Position, Stamp};

/// What happens to a row. A row without a fate stays where it is, and an incoming one goes live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// An incoming row that adds nothing to what is known.
    Drop,
    /// It moves to a retired file, from where a restore or an undo can bring it back.
    Retire,
    /// It retires, with a [`Mark::Removal`].
    Remove,
    /// A retired row is copied back.
    Revive,
}

pub struct Rules {
    /// Imports whose claims no longer count.
    pub undone: BTreeSet<Origin>,
    /// Set when the incoming rows are one file of an import.
    pub file: Option<Stamp>,
    /// Live rows in scope that the file lacks are removed.
    pub replacing: bool,
    pub calendar: Calendar,
}

/// Two rows of one batch or file that say different things with the same authority.
pub type Clash = [Position; 2];

#[derive(Debug, Default)]
pub struct Settlement {
    pub fates: Vec<(Position, Fate)>,
    /// Derived ids whose rows follow equal ones in earlier segments, with their right ordinals.
    pub ordinals: Vec<(Position, u32)>,
    pub clashes: Vec<Clash>,
    /// Incoming voids and restores that name no event, or would change nothing.
    pub unknown_marks: Vec<Position>,
    pub idle_marks: Vec<Position>,
    pub tally: Tally,
}

/// How incoming rows compared with what was there. Any row not counted here was added.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub repeated: u64,
    pub corrected: u64,
    /// Of the repeated: those that lost to a higher `event_version`.
    pub outdated: u64,
    /// Events that stay void although they were sent again.
    pub void: u64,
    /// Live rows in scope that no incoming row names.
    pub lacking: u64,
    /// Known ids that were sent again, and those of them that moved to another day.
    pub matched: u64,
    pub moved: u64,
    /// Events whose earlier, since corrected, content came back.
    pub reverted: u64,
    /// New events that are already live under another feed.
    pub elsewhere: u64,
    /// Of those, the ones that have ids of their own, and so are no coincidence.
    pub elsewhere_by_id: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.repeated += other.repeated;
        self.corrected += other.corrected;
        self.outdated += other.outdated;
        self.void += other.void;
        self.lacking += other.lacking;
        self.matched += other.matched;
        self.moved += other.moved;
        self.reverted += other.reverted;
        self.elsewhere += other.elsewhere;
        self.elsewhere_by_id += other.elsewhere_by_id;
    }
}

/// Takes claims sorted by hash and [`Claim::order`].
pub fn settle(claims: &mut [Claim], rules: &Rules) -> Settlement {
    let mut judge =
        Judge { rules, settlement: Settlement::default(), stored: Vec::new(), live_in_family: Vec::new() };
    for family in claims.chunk_by_mut(Claim::same_family) {
        if rules.file.is_some() {
            judge.prepare_import(family);
        }
        // Any other identity was suspected by chance, and may have claims that were not fetched.
        let is_concerned =
            |claims: &&[Claim]| claims.iter().any(|claim| claim.is(Place::Incoming) || claim.is_scoped());
        family.chunk_by(Claim::same_identity).filter(is_concerned).for_each(|claims| judge.identity(claims));
    }
    judge.settlement
}

/// What a set of claims comes to.
#[derive(Clone, Copy)]
struct Standing<'a> {
    content: Option<&'a Claim>,
    void: bool,
}

type Statement = (u8, u64, i64);

struct Judge<'a> {
    rules: &'a Rules,
    settlement: Settlement,
    /// What the present identity's stored claims say, sorted.
    stored: Vec<Statement>,
    /// The ordinal and statement of each live row of the present family, sorted.
    live_in_family: Vec<(u32, Statement)>,
}

impl Judge<'_> {
    fn prepare_import(&mut self, family: &mut [Claim]) {
        self.live_in_family.clear();
        let live = family.iter().filter(|claim| claim.is(Place::Live));
        self.live_in_family.extend(live.map(|claim| (claim.ordinal, claim.statement())));
        self.live_in_family.sort_unstable();

        // Each segment numbered its equal rows from 0, so count on across segments.
        let is_numbered = |claim: &Claim| claim.is(Place::Incoming) && claim.is_derived();
        if family.iter().filter(|claim| is_numbered(claim)).count() > 1 {
            family.sort_unstable_by_key(|claim| (claim.feed, claim.position));
            for feed in family.chunk_by_mut(|a, b| a.feed == b.feed) {
                for (claim, ordinal) in feed.iter_mut().filter(|claim| is_numbered(claim)).zip(0..) {
                    if std::mem::replace(&mut claim.ordinal, ordinal) != ordinal {
                        self.settlement.ordinals.push((claim.position, ordinal));
                    }
                }
            }
            family.sort_unstable_by_key(Claim::order);
        }
    }

    fn counts(&self, claim: &Claim) -> bool {
        !self.rules.undone.contains(&claim.stamp.origin)
    }

    fn standing<'a>(&self, claims: impl Iterator<Item = &'a Claim> + Clone) -> Standing<'a> {
        let claims = claims.filter(|claim| self.counts(claim));
        // A removal cancels all that was accepted before it, of whatever version.
        let removals = claims.clone().filter(|claim| claim.mark() == Some(Mark::Removal));
        let removed_at = removals.map(|removal| removal.stamp).max();
        let mut standing = Standing { content: None, void: false };
        for claim in claims {
            match claim.mark() {
                Some(Mark::Void) => standing.void = true,
                Some(Mark::Restore) => standing.void = false,
                Some(Mark::Removal) => {}
                None if Some(claim.stamp) < removed_at => {}
                None if standing.content.is_some_and(|earlier| claim.repeats(earlier)) => {}
                None => standing.content = Some(claim),
            }
        }
        standing
    }

    fn identity(&mut self, claims: &[Claim]) {
        let live = claims.iter().find(|claim| claim.is(Place::Live));
        let has_incoming = claims.iter().any(|claim| claim.is(Place::Incoming));
        if let Some(file) = self.rules.file.filter(|_| !has_incoming) {
            // The file has no say over what was accepted after it, nor over its import's other files.
            let is_sibling = |claim: &Claim| self.rules.replacing && claim.stamp.origin == file.origin;
            if claims.iter().any(|claim| claim.stamp > file || is_sibling(claim)) {
                return;
            }
            self.settlement.tally.lacking += 1;
            let removed = live.filter(|_| self.rules.replacing);
            return self.settlement.fates.extend(removed.map(|live| (live.position, Fate::Remove)));
        }

        let after = self.standing(claims.iter());
        // A live row that says the same stays, so that its segment is not rewritten.
        let winner = after.content.filter(|_| !after.void).map(|winner| {
            live.filter(|live| live.statement() == winner.statement() && self.counts(live)).unwrap_or(winner)
        });
        let wins = |claim: &Claim| winner.is_some_and(|winner| winner.position == claim.position);
        self.settlement
            .fates
            .extend(live.filter(|live| !wins(live)).map(|live| (live.position, Fate::Retire)));
        let revived = winner.filter(|winner| winner.is(Place::Retired));
        self.settlement.fates.extend(revived.map(|winner| (winner.position, Fate::Revive)));
        if has_incoming {
            self.incoming(claims, after, wins);
        }
    }

    fn incoming(&mut self, claims: &[Claim], after: Standing, wins: impl Fn(&Claim) -> bool) {
        let stored = || claims.iter().filter(|claim| !claim.is(Place::Incoming));
        let before = self.standing(stored());
        let mut statements = std::mem::take(&mut self.stored);
        statements.clear();
        statements.extend(stored().filter(|claim| self.counts(claim)).map(Claim::statement));
        statements.sort_unstable();
        self.stored = statements;

        for (at, claim) in claims.iter().enumerate().filter(|(_, claim)| claim.is(Place::Incoming)) {
            let peer =
                claims[..at].last().filter(|peer| (peer.version, peer.stamp) == (claim.version, claim.stamp));
            let is_copy = peer.is_some_and(|peer| peer.statement() == claim.statement());
            let rival = peer.filter(|peer| !is_copy && peer.is(Place::Incoming));
            self.settlement.clashes.extend(rival.map(|rival| [rival.position, claim.position]));

            let stands = after.content.is_some_and(|content| content.position == claim.position);
            let is_known = is_copy || self.stored.binary_search(&claim.statement()).is_ok();
            match claim.mark() {
                None => self.count(claim, before, after, stands, is_known),
                Some(_) if before.content.is_none() => self.settlement.unknown_marks.push(claim.position),
                Some(_) if before.void == after.void || is_copy => {
                    self.settlement.idle_marks.push(claim.position)
                }
                Some(_) => {}
            }
            // A batch's repeat is kept: an entry accepted before it may be posted after it, and
            // must still lose. An import posts the journal first, so its repeats can go, unless it
            // replaces: then they must outlast the undoing of what it replaced.
            if !wins(claim) {
                let adds_nothing =
                    is_copy || self.rules.file.is_some() && !self.rules.replacing && is_known && !stands;
                self.settlement
                    .fates
                    .push((claim.position, if adds_nothing { Fate::Drop } else { Fate::Retire }));
            }
        }

        let tally = &mut self.settlement.tally;
        tally.void += u64::from(after.void);
        if let (Some(before), Some(after)) = (before.content, after.content)
            && !after.is_derived()
        {
            let day = |claim: &Claim| self.rules.calendar.day_of(instant(claim.time));
            tally.matched += 1;
            tally.moved += u64::from(before.time != after.time && day(before) != day(after));
        }
    }

    fn count(&mut self, claim: &Claim, before: Standing, after: Standing, stands: bool, is_known: bool) {
        let tally = &mut self.settlement.tally;
        // Of equal rows the first accepted stands, even if a later import was the first to commit.
        let is_overtaken =
            before.content.is_some_and(|content| content.stamp > claim.stamp && content.repeats(claim));
        if stands && !is_overtaken {
            tally.corrected += u64::from(before.content.is_some());
            tally.reverted += u64::from(is_known);
            let is_live_elsewhere =
                self.live_in_family.binary_search(&(claim.ordinal, claim.statement())).is_ok();
            let is_doubled = before.content.is_none() && is_live_elsewhere;
            tally.elsewhere += u64::from(is_doubled);
            tally.elsewhere_by_id += u64::from(is_doubled && !claim.is_derived());
        } else if !is_known && after.content.is_some_and(|content| content.is(Place::Incoming)) {
            // An earlier version of an event that the same file goes on to correct.
            tally.corrected += 1;
        } else {
            tally.repeated += 1;
            tally.outdated += u64::from(after.content.is_none_or(|content| !claim.repeats(content)));
        }
    }
}
