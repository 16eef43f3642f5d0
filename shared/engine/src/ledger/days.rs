//! The manifest's list of days: a copy-on-write tree, so that neither reading a window nor posting
//! a batch costs more as history grows, beyond a logarithm.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{posting::Origin, segment::Segment};
use daybook_model::Window;
use futures_util::{FutureExt, future::BoxFuture};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Change, Ledger, Remnant, Seal};
use crate::{Kind, Result, encoding, objects::concurrently};

const PAGE_ENTRIES_MAX: usize = 32;

pub(super) type Days = BTreeMap<Date, Day>;

/// The files that were cut for one business day. Readers go by their spans and never by the date,
/// so a change of calendar leaves them right.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Day {
    pub live: Vec<Segment>,
    /// Replaced and voided rows, and marks.
    pub retired: Vec<Segment>,
    /// The totals of purged events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remnants: Vec<Remnant>,
    pub changes: Vec<Change>,
    /// By feed.
    pub seals: BTreeMap<String, (Origin, Seal)>,
    pub has_derived_ids: bool,
    /// The last version to alter anything here.
    pub version: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Page {
    Days(Days),
    Pages(Vec<Child>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub(super) key: String,
    pub(super) summary: Summary,
}

/// What a day, or a page of them, holds: enough to pass it over unread.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub first: Date,
    pub last: Date,
    pub span: Window,
    pub version: u64,
}

/// What a page that cannot be read does to a walk.
#[derive(Clone, Copy)]
pub(super) enum Damage {
    Fails,
    IsPassedOver,
}

impl Summary {
    pub fn has_any(&self, dates: &BTreeSet<Date>) -> bool {
        dates.range(self.first..=self.last).next().is_some()
    }

    fn join(self, later: Self) -> Self {
        Self {
            first: self.first,
            last: later.last,
            span: self.span.union(&later.span),
            version: self.version.max(later.version),
        }
    }
}

impl Day {
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.live.iter().chain(&self.retired)
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        let remnants = self.remnants.iter().map(|remnant| remnant.file.key.clone());
        self.segments().map(|segment| segment.key.clone()).chain(remnants)
    }

    /// An empty day has none, and is not stored.
    pub fn summary(&self, date: Date) -> Option<Summary> {
        let spans =
            self.segments().map(|segment| segment.span).chain(self.changes.iter().map(|change| change.span));
        let span = spans
            .chain(self.remnants.iter().map(|remnant| remnant.span))
            .chain(self.seals.values().map(|(_, seal)| seal.window))
            .reduce(|all, span| all.union(&span))?;
        Some(Summary { first: date, last: date, span, version: self.version })
    }
}

impl Default for Page {
    fn default() -> Self {
        Self::Days(Days::new())
    }
}

impl Page {
    fn summary(&self) -> Option<Summary> {
        match self {
            Self::Days(days) => {
                days.iter().filter_map(|(date, day)| day.summary(*date)).reduce(Summary::join)
            }
            Self::Pages(children) => children.iter().map(|child| child.summary).reduce(Summary::join),
        }
    }
}

impl Ledger {
    /// The days that `wanted` accepts. It must also accept any page that holds one of them.
    pub(super) async fn days(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Days> {
        let mut found = Days::new();
        self.walk(
            Damage::Fails,
            |child| wanted(&child.summary),
            |days| {
                let is_wanted =
                    |(date, day): &(&Date, &Day)| day.summary(**date).is_some_and(|summary| wanted(&summary));
                found.extend(days.iter().filter(is_wanted).map(|(date, day)| (*date, day.clone())));
            },
        )
        .await?;
        Ok(found)
    }

    /// The key of every file of this version.
    pub(crate) async fn keys(&self) -> Result<Vec<String>> {
        let mut keys = self.keys_where(|_| true, |day| day.keys().collect()).await?;
        keys.extend(self.manifest.index.iter().map(|run| run.key.clone()));
        Ok(keys)
    }

    /// The keys of the files that it takes to read these windows.
    pub(crate) async fn keys_to_read(&self, windows: &[Window]) -> Result<Vec<String>> {
        let overlaps = |span: Window| windows.iter().any(|window| window.overlaps(&span));
        self.keys_where(overlaps, |day| {
            day.live
                .iter()
                .filter(|segment| overlaps(segment.span))
                .map(|segment| segment.key.clone())
                .collect()
        })
        .await
    }

    async fn keys_where(
        &self,
        enter: impl Fn(Window) -> bool,
        keys: impl Fn(&Day) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let (mut pages, mut files) = (Vec::new(), Vec::from_iter(self.pin.manifest.clone()));
        let enter =
            |child: &Child| enter(child.summary.span).then(|| pages.push(child.key.clone())).is_some();
        self.walk(Damage::Fails, enter, |days| files.extend(days.values().flat_map(&keys))).await?;
        Ok([pages, files].concat())
    }

    pub(super) async fn walk(
        &self,
        damage: Damage,
        mut enter: impl FnMut(&Child) -> bool,
        mut visit: impl FnMut(&Days),
    ) -> Result<()> {
        let mut below = |page: &Page| match page {
            Page::Days(days) => {
                visit(days);
                Vec::new()
            }
            Page::Pages(children) => children.iter().filter(|child| enter(child)).cloned().collect(),
        };
        let mut level = below(&self.manifest.days);
        while !level.is_empty() {
            let reads = level.iter().map(async |child| match (self.page(child).await, damage) {
                (Err(error), Damage::IsPassedOver) => error.unless(Kind::Damaged),
                (page, _) => page.map(Some),
            });
            level = concurrently(reads.collect()).await?.iter().flatten().flat_map(&mut below).collect();
        }
        Ok(())
    }

    pub(super) async fn page(&self, child: &Child) -> Result<Page> {
        encoding::from_bytes(&child.key, &self.engine.fetch(&child.key).await?)
    }

    /// The root of a tree with these days replaced. Adds the keys of new pages to `written`.
    pub(super) async fn root_with(&self, edits: Days, written: &mut Vec<String>) -> Result<Page> {
        let mut pages = self.edit(self.manifest.days.clone(), edits, written).await?;
        while pages.len() > 1 {
            pages = split(self.store_pages(pages, written).await?, Page::Pages);
        }
        Ok(pages.pop().unwrap_or_default())
    }

    /// The pages that take the place of `page`.
    fn edit<'a>(
        &'a self,
        page: Page,
        mut edits: Days,
        written: &'a mut Vec<String>,
    ) -> BoxFuture<'a, Result<Vec<Page>>> {
        async move {
            let children = match page {
                Page::Days(mut days) => {
                    days.extend(edits);
                    days.retain(|date, day| day.summary(*date).is_some());
                    return Ok(split(days.into_iter().collect(), |days| {
                        Page::Days(days.into_iter().collect())
                    }));
                }
                Page::Pages(children) => children,
            };
            let mut replaced = Vec::new();
            for (place, child) in children.into_iter().enumerate().rev() {
                let own = edits.split_off(if place == 0 { &Date::MIN } else { &child.summary.first });
                if own.is_empty() {
                    replaced.push(child);
                } else {
                    let pages = self.edit(self.page(&child).await?, own, written).await?;
                    replaced.extend(self.store_pages(pages, written).await?.into_iter().rev());
                }
            }
            replaced.reverse();
            Ok(split(replaced, Page::Pages))
        }
        .boxed()
    }

    async fn store_pages(&self, pages: Vec<Page>, written: &mut Vec<String>) -> Result<Vec<Child>> {
        let mut children = Vec::new();
        for (page, summary) in
            pages.iter().filter_map(|page| Some((page, page.summary()?))).collect::<Vec<_>>()
        {
            let key = self.engine.new_key(&self.tenant, "pages", "json");
            self.engine.store(&key, encoding::to_bytes(page)).await?;
            written.push(key.clone());
            children.push(Child { key, summary });
        }
        Ok(children)
    }
}

/// As few pages as will hold the entries, evenly filled.
fn split<T: Clone>(entries: Vec<T>, page: impl Fn(Vec<T>) -> Page) -> Vec<Page> {
    let pages = entries.len().div_ceil(PAGE_ENTRIES_MAX).max(1);
    entries.chunks(entries.len().div_ceil(pages).max(1)).map(|entries| page(entries.to_vec())).collect()
}
