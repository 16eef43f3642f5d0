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

#[derive(Clone)]
pub(crate) enum Branch {
    /// Up to 32 days, or up to 32 pages.
    Page(Child),
    /// Mostly a day's segments and remnants.
    Several(Vec<Branch>),
    Segment(Segment),
    Remnant(Remnant),
}

impl Branch {
    pub fn span(&self) -> Window {
        match self {
            Self::Page(child) => child.summary.span,
            Self::Several(parts) => {
                parts.iter().map(Self::span).reduce(|all, span| all.union(&span)).unwrap_or(Window::ALL_TIME)
            }
            Self::Segment(segment) => segment.span,
            Self::Remnant(remnant) => remnant.span,
        }
    }

    /// The same in every version that has this branch, and never that of other events.
    pub fn name(&self) -> u128 {
        match self {
            Self::Page(child) => xxh3_128(child.key.as_bytes()),
            Self::Several(parts) => {
                xxh3_128(bytemuck::cast_slice(&parts.iter().map(Self::name).collect::<Vec<_>>()))
            }
            Self::Segment(segment) => xxh3_128(segment.key.as_bytes()),
            Self::Remnant(remnant) => xxh3_128(remnant.file.key.as_bytes()),
        }
    }

    pub fn has_branches(&self) -> bool {
        matches!(self, Self::Page(_) | Self::Several(_))
    }
}

fn branches_of(page: &Page) -> Vec<Branch> {
    let days = match page {
        Page::Pages(children) => return children.iter().cloned().map(Branch::Page).collect(),
        Page::Days(days) => days,
    };
    let mut branches = Vec::new();
    for day in days.values() {
        let parts = day.live.iter().cloned().map(Branch::Segment);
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
        branches_of(&self.manifest.days)
    }

    pub(crate) async fn branches_in(&self, branch: &Branch) -> Result<Vec<Branch>> {
        Ok(match branch {
            Branch::Page(child) => branches_of(&self.page(child).await?),
            Branch::Several(parts) => parts.clone(),
            Branch::Segment(_) | Branch::Remnant(_) => Vec::new(),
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
