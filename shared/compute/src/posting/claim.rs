//! A claim is all that the identity rules need to know of one row, in a fixed size.

use std::collections::BTreeSet;

use bytemuck::{Pod, Zeroable};
use daybook_model::{Window, event};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Hashed, Origin, Stamp};
use crate::{
    batch::Batch,
    identity::{content_digests, family_hashes, split_derived_id},
};

/// Any seed but the family hash's, so that the two together are 128 independent bits.
const CHECK_SEED: u64 = 0x6461_7962_6f6f_6b21;

/// What a row says of its identity, if it is not an event's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// The event does not count, whatever is sent for it, until it is restored.
    Void = 1,
    Restore,
    /// An import that replaces the event's time span lacks it. A later claim brings it back.
    Removal,
}

impl Mark {
    const ALL: [Self; 3] = [Self::Void, Self::Restore, Self::Removal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Restore => "restore",
            Self::Removal => "removal",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Live,
    Retired,
    Incoming,
}

/// A row of one of the segments that a posting examines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Position {
    pub segment: u32,
    pub row: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Claim {
    family: u64,
    check: u64,
    pub(super) feed: u64,
    pub(super) version: i64,
    content: u64,
    pub time: i64,
    pub(super) stamp: Stamp,
    pub position: Position,
    /// Of a derived id; [`Claim::NOT_DERIVED`] otherwise.
    pub(super) ordinal: u32,
    mark: u8,
    place: u8,
    untimed: u8,
    scoped: u8,
}

impl Hashed for Claim {
    fn hash(&self) -> u64 {
        self.family
    }
}

impl Claim {
    const NOT_DERIVED: u32 = u32::MAX;

    /// Brings each identity's claims together, from the weakest to the strongest.
    pub fn order(&self) -> impl Ord + use<> {
        (
            self.check,
            self.feed,
            self.ordinal,
            self.version,
            self.stamp,
            self.statement(),
            self.place,
            self.position,
        )
    }

    pub(super) fn same_family(&self, other: &Self) -> bool {
        (self.family, self.check) == (other.family, other.check)
    }

    pub fn same_identity(&self, other: &Self) -> bool {
        self.same_family(other) && (self.feed, self.ordinal) == (other.feed, other.ordinal)
    }

    /// Equal for claims that say the same.
    pub fn statement(&self) -> (u8, u64, i64) {
        (self.mark, self.content, self.time)
    }

    /// An event that was sent without a time repeats the same content at any time.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        self.content == earlier.content && (self.time == earlier.time || self.untimed == 1)
    }

    pub(super) fn mark(&self) -> Option<Mark> {
        Mark::ALL.into_iter().find(|&mark| mark as u8 == self.mark)
    }

    pub fn is(&self, place: Place) -> bool {
        self.place == place as u8
    }

    pub(super) fn is_derived(&self) -> bool {
        self.ordinal != Self::NOT_DERIVED
    }

    pub(super) fn is_scoped(&self) -> bool {
        self.scoped == 1
    }
}

/// Stored rows that a posting must look at although no incoming row may name them.
#[derive(Debug, Clone)]
pub enum Scope {
    /// All that an import brought, to undo it.
    Import { origin: Origin, span: Window },
    /// These feeds' events, to replace them.
    Feeds { feeds: BTreeSet<String>, span: Window },
    /// Imported events that a file would double if it had them under other ids.
    Imported { feeds: BTreeSet<String>, span: Window, types: BTreeSet<String>, derived_only: bool },
}

impl Scope {
    pub fn may_reach(&self, place: Place, window: &Window) -> bool {
        let (Self::Import { span, .. } | Self::Feeds { span, .. } | Self::Imported { span, .. }) = self;
        let reaches_retired = matches!(self, Self::Import { .. });
        span.overlaps(window) && (place == Place::Live || place == Place::Retired && reaches_retired)
    }

    /// Whether each row is in scope.
    pub fn select(&self, batch: &Batch) -> Vec<bool> {
        let mut selected = vec![true; batch.rows()];
        let mut require =
            |holds: Vec<bool>| selected.iter_mut().zip(holds).for_each(|(row, holds)| *row &= holds);
        let stamps = |test: &dyn Fn(Stamp) -> bool| {
            batch.map(event::STAMP, |text| Stamp::parse(text).is_some_and(test))
        };
        if let Self::Feeds { feeds, span } | Self::Imported { feeds, span, .. } = self {
            let span = span.microseconds();
            require(batch.times().iter().map(|time| span.contains(time)).collect());
            require(batch.map(event::FEED, |text| feeds.contains(text)));
        }
        match self {
            Self::Import { origin, .. } => require(stamps(&|stamp| stamp.origin == *origin)),
            Self::Feeds { .. } => {}
            Self::Imported { types, derived_only, .. } => {
                require(stamps(&|stamp| stamp.is_import()));
                require(batch.map(event::TYPE, |text| types.contains(text)));
                require(batch.map(event::ID, |id| !derived_only || split_derived_id(id).is_some()));
            }
        }
        selected
    }
}

/// The claims of a batch's rows whose families are wanted. The batch starts at `first`.
pub fn claims(
    batch: &Batch,
    first: Position,
    place: Place,
    scope: Option<&Scope>,
    wanted: impl Fn(u64) -> bool,
) -> Vec<Claim> {
    let families = family_hashes(batch);
    // In a loop without branches, the looks in a large filter wait for memory together.
    let is_wanted: Vec<bool> = families.iter().map(|&family| wanted(family)).collect();
    let rows: Vec<u32> = (0..batch.rows() as u32).filter(|&row| is_wanted[row as usize]).collect();
    let batch = &if rows.len() == batch.rows() { batch.clone() } else { batch.take(rows.iter().copied()) };

    let is_content = |name: &str| {
        ![event::TYPE, event::ID, event::TIME, event::FEED].contains(&name)
            && !name.starts_with(event::RESERVED_PREFIX)
    };
    let contents = content_digests(batch.rows(), batch.columns().filter(|(name, _)| is_content(name)));
    let hash = |text: &str| xxh3_64_with_seed(text.as_bytes(), CHECK_SEED);
    let types = batch.map(event::TYPE, hash);
    let ids = batch.map(event::ID, |id| {
        let (stem, ordinal) = split_derived_id(id).unwrap_or((id, Claim::NOT_DERIVED));
        (hash(stem), ordinal)
    });
    let feeds = batch.map(event::FEED, hash);
    let versions = batch.map(event::VERSION, |text| text.parse().unwrap_or(0));
    let stamps = batch.map(event::STAMP, |text| Stamp::parse(text).unwrap_or_default());
    let marks = batch.map(event::MARK, |text| Mark::ALL.into_iter().find(|mark| mark.name() == text));
    let untimed = batch.map(event::UNTIMED, |text| !text.is_empty());
    let scoped = scope.map_or_else(|| vec![false; batch.rows()], |scope| scope.select(batch));
    let times = batch.times();

    let claim = |(at, &row): (usize, &u32)| Claim {
        family: families[row as usize],
        check: ids[at].0 ^ types[at].rotate_left(1),
        feed: feeds[at],
        version: versions[at],
        content: contents[at] as u64,
        time: times[at],
        stamp: stamps[at],
        position: Position { segment: first.segment, row: first.row + row },
        ordinal: ids[at].1,
        mark: marks[at].map_or(0, |mark| mark as u8),
        place: place as u8,
        untimed: untimed[at].into(),
        scoped: scoped[at].into(),
    };
    rows.iter().enumerate().map(claim).collect()
}
