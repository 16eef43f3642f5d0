//! A ledger as nested parts that never change, so that a result for any part can be kept.

use std::collections::BTreeSet;

use daybook_compute::segment::Segment;
use daybook_model::Window;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Ledger, Remnant,
    days::{Child, Page},
};
use crate::{Result, objects::concurrently};

/// A day with fewer events is read about as quickly as a result for it would be.
const DAY_ROWS_MIN: u64 = 4096;
/// Few enough that their groups fit in memory, even if each event is one.
const LOT_SEGMENTS: usize = 4;

#[derive(Clone)]
pub(crate) enum Branch {
    /// Up to 32 days, or up to 32 pages.
    Page(Child),
    /// Mostly a day's segments and remnants.
    Several(Vec<Branch>),
    /// Mostly one. See [`scanned_together`].
    Segments(Vec<Segment>),
    Remnant(Remnant),
}

impl Branch {
    pub fn span(&self) -> Window {
        match self {
            Self::Page(child) => child.summary.span,
            Self::Several(parts) => union(parts.iter().map(Self::span)),
            Self::Segments(segments) => union(segments.iter().map(|segment| segment.span)),
            Self::Remnant(remnant) => remnant.span,
        }
    }

    /// The same in every version that has this branch, and never that of other events.
    pub fn name(&self) -> u128 {
        match self {
            Self::Page(child) => xxh3_128(child.key.as_bytes()),
            Self::Several(parts) => name_of_all(parts.iter().map(Self::name)),
            Self::Segments(segments) => {
                name_of_all(segments.iter().map(|segment| xxh3_128(segment.key.as_bytes())))
            }
            Self::Remnant(remnant) => xxh3_128(remnant.file.key.as_bytes()),
        }
    }

    pub fn has_branches(&self) -> bool {
        matches!(self, Self::Page(_) | Self::Several(_))
    }
}

fn union(spans: impl Iterator<Item = Window>) -> Window {
    spans.reduce(|all, span| all.union(&span)).unwrap_or(Window::ALL_TIME)
}

fn name_of_all(names: impl Iterator<Item = u128>) -> u128 {
    xxh3_128(bytemuck::cast_slice(&Vec::from_iter(names)))
}

/// A day's segments in lots that share a result. With a group for each user, joining a segment's
/// result costs about as much as scanning it, so the results must be few. Small segments stay apart,
/// since they are soon merged away.
fn scanned_together(segments: &[Segment], large_rows: u64) -> Vec<Vec<Segment>> {
    let (mut large, small): (Vec<_>, Vec<_>) =
        segments.iter().cloned().partition(|one| one.rows >= large_rows);
    // In order of time, a segment that is rewritten changes no lot but its own.
    large.sort_by_key(|segment| segment.span);
    let (lots, rest) = large.as_chunks::<LOT_SEGMENTS>();
    let apart = rest.iter().chain(&small).map(|segment| vec![segment.clone()]);
    lots.iter().map(|lot| lot.to_vec()).chain(apart).collect()
}

fn branches_of(page: &Page, large_rows: u64) -> Vec<Branch> {
    let days = match page {
        Page::Pages(children) => return children.iter().cloned().map(Branch::Page).collect(),
        Page::Days(days) => days,
    };
    let mut branches = Vec::new();
    for day in days.values() {
        let parts = scanned_together(&day.live, large_rows).into_iter().map(Branch::Segments);
        let parts = parts.chain(day.remnants.iter().cloned().map(Branch::Remnant));
        if day.live.iter().map(|segment| segment.rows).sum::<u64>() < DAY_ROWS_MIN {
            branches.extend(parts);
        } else {
            branches.push(Branch::Several(parts.collect()));
        }
    }
    branches
}

impl Ledger {
    pub(crate) fn root_branches(&self) -> Vec<Branch> {
        branches_of(&self.manifest.days, self.engine.settings.shard_rows_large)
    }

    pub(crate) async fn branches_in(&self, branch: &Branch) -> Result<Vec<Branch>> {
        Ok(match branch {
            Branch::Page(child) => {
                branches_of(&self.page(child).await?, self.engine.settings.shard_rows_large)
            }
            Branch::Several(parts) => parts.clone(),
            Branch::Segments(_) | Branch::Remnant(_) => Vec::new(),
        })
    }

    /// Divides `branches` until each that overlaps the window will do whole, or cannot be divided.
    pub(crate) async fn divide(
        &self,
        mut branches: Vec<Branch>,
        window: Window,
        will_do: impl Fn(&Window) -> bool,
    ) -> Result<Vec<Branch>> {
        let mut found = Vec::new();
        while !branches.is_empty() {
            branches.retain(|branch| branch.span().overlaps(&window));
            found.extend(branches.extract_if(.., |branch| !branch.has_branches() || will_do(&branch.span())));
            branches = concurrently(branches.iter().map(|branch| self.branches_in(branch)).collect())
                .await?
                .concat();
        }
        Ok(found)
    }

    /// The names of all of its pages and days.
    pub(crate) async fn branch_names(&self) -> Result<BTreeSet<u128>> {
        let (mut names, mut branches) = (BTreeSet::new(), self.root_branches());
        while !branches.is_empty() {
            branches.retain(Branch::has_branches);
            names.extend(branches.iter().map(Branch::name));
            branches = concurrently(branches.iter().map(|branch| self.branches_in(branch)).collect())
                .await?
                .concat();
        }
        Ok(names)
    }
}
