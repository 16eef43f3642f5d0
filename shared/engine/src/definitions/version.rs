//! The stored versions of a catalogue, and the version numbers of the reports in it.

use std::{borrow::Cow, collections::BTreeMap};

use daybook_model::{Catalogue, Definition, Metric, Subject, TenantId};
use daybook_storage::{Key, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::effective;
use crate::{Engine, Kind, Result, check::Reference, encoding, records::Record};

/// Well within one item of the table.
const STORED_BYTES_MAX: usize = 300 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Owner {
    Tenant(TenantId),
    Group(String),
}

impl Owner {
    fn partition(&self) -> String {
        match self {
            Self::Tenant(id) => format!("t/{id}/definitions"),
            Self::Group(name) => format!("g/{name}/definitions"),
        }
    }

    fn key(&self, number: u32) -> Key {
        Key::new(self.partition(), format!("{number:010}"))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CatalogueVersion {
    owner: Owner,
    /// From 1, without gaps. Number 0 is empty, and is not stored.
    number: u32,
    pub(super) catalogue: Catalogue,
    /// The group's metrics that these reports use, copied so that their definitions cannot change.
    borrowed: Vec<Metric>,
    /// Removed reports stay here, so that a number is never used twice.
    histories: BTreeMap<String, History>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// How many versions of the report this owner has made.
    pub(super) count: u32,
    /// The number of the last of them.
    pub(super) version: u32,
    pub(super) got_at: Timestamp,
    /// When a tenant gave the report up for its group's of the same name and period.
    pub(super) handed_over_at: Option<Timestamp>,
}

impl Record for CatalogueVersion {
    fn key(&self) -> Key {
        self.owner.key(self.number)
    }

    fn references(&self) -> Vec<Reference> {
        Vec::from_iter((self.number > 1).then(|| Reference::Item(self.owner.key(self.number - 1))))
    }
}

impl CatalogueVersion {
    pub(super) fn empty(owner: Owner) -> Self {
        Self {
            owner,
            number: 0,
            catalogue: Catalogue::default(),
            borrowed: Vec::new(),
            histories: BTreeMap::new(),
        }
    }

    /// This version is the latest for as long as nothing has that key.
    pub(super) fn next_key(&self) -> Key {
        self.owner.key(self.number + 1)
    }

    pub(super) fn history(&self, report: &str) -> History {
        self.histories.get(report).copied().unwrap_or_default()
    }

    pub(super) fn has(&self, report: &str) -> bool {
        self.subject(report).is_some()
    }

    fn subject(&self, report: &str) -> Option<&Subject> {
        self.catalogue.subjects.iter().find(|subject| subject.name() == report)
    }

    fn with_borrowed(&self) -> Cow<'_, Catalogue> {
        let mut whole = Cow::Borrowed(&self.catalogue);
        if !self.borrowed.is_empty() {
            whole.to_mut().metrics.extend(self.borrowed.iter().cloned());
        }
        whole
    }

    pub(super) fn definition(&self, report: &str) -> Result<Definition> {
        Ok(self.with_borrowed().definition(report, self.history(report).version)?)
    }

    pub(super) fn definitions(&self) -> Result<Vec<Definition>> {
        let whole = self.with_borrowed();
        let definition =
            |subject: &Subject| Ok(whole.definition(subject.name(), self.history(subject.name()).version)?);
        whole.subjects.iter().map(definition).collect()
    }

    /// The version that holds `catalogue`, unless that changes nothing. The caller has checked it
    /// together with `shared`, the group's.
    pub(super) fn followed_by(
        &self,
        catalogue: Catalogue,
        shared: &Self,
        now: Timestamp,
    ) -> Result<Option<Self>> {
        let shown: Vec<String> =
            catalogue.subjects.iter().flat_map(Subject::shown_metrics).cloned().collect();
        let mut borrowed = effective(&catalogue, &shared.catalogue).metrics_for(&shown)?;
        borrowed.retain(|metric| shared.catalogue.metrics.contains(metric));
        if is_same(&(&catalogue, &borrowed), &(&self.catalogue, &self.borrowed)) {
            return Ok(None);
        }
        let (owner, histories) = (self.owner.clone(), self.histories.clone());
        let mut next = Self { owner, number: self.number + 1, catalogue, borrowed, histories };
        next.number_reports(self, shared, now)?;
        let size = encoding::to_bytes(&next).len();
        if size > STORED_BYTES_MAX {
            let problem = format!(
                "the definitions would take {size} bytes to store, and {STORED_BYTES_MAX} is the most"
            );
            return Err(Kind::Invalid.because(problem));
        }
        Ok(Some(next))
    }

    fn number_reports(&mut self, was: &Self, shared: &Self, now: Timestamp) -> Result<()> {
        let earlier = was.definitions()?;
        for definition in self.definitions()? {
            let name = definition.name();
            let earlier = earlier.iter().find(|earlier| earlier.name() == name);
            if earlier.is_some_and(|earlier| is_same(earlier, &definition)) {
                continue;
            }
            let History { count, got_at, .. } = was.history(name);
            let goes_on =
                earlier.is_some_and(|earlier| earlier.schedule().period == definition.schedule().period);
            let history = History {
                count: count + 1,
                version: count + 1 + shared.history(name).count,
                got_at: if goes_on { got_at } else { now },
                handed_over_at: None,
            };
            self.histories.insert(name.to_owned(), history);
        }
        for given_up in earlier {
            let heir = shared.subject(given_up.name());
            if heir.is_some_and(|heir| heir.schedule().period == given_up.schedule().period) {
                self.histories.entry(given_up.name().to_owned()).or_default().handed_over_at = Some(now);
            }
        }
        Ok(())
    }
}

/// Stricter than `==`, to which `1.0` and `1.00` are the same, though they give different figures.
fn is_same<T: Serialize>(one: &T, other: &T) -> bool {
    encoding::plain(one) == encoding::plain(other)
}

impl Engine {
    pub(super) async fn latest_catalogue(&self, owner: Owner) -> Result<CatalogueVersion> {
        let mut query =
            Query { partition: owner.partition(), descending: true, limit: Some(1), ..Query::default() };
        loop {
            let mut page = self.read_page::<CatalogueVersion>(&query).await?;
            if page.items.is_empty() && page.next.is_some() {
                query.after = page.next;
                continue;
            }
            return Ok(page
                .items
                .pop()
                .map_or_else(|| CatalogueVersion::empty(owner), |latest| latest.record));
        }
    }

    /// A catalogue in which the report has this version, or else the first with a higher one.
    pub(super) async fn catalogue_reaching(
        &self,
        latest: CatalogueVersion,
        report: &str,
        version: u32,
    ) -> Result<CatalogueVersion> {
        let (mut too_early, mut found) = (0, latest);
        while too_early + 1 < found.number && !(found.has(report) && found.history(report).version == version)
        {
            let key = found.owner.key(too_early.midpoint(found.number));
            let missing = || Kind::Damaged.because(format!("item {}/{} is missing", key.partition, key.sort));
            let middle = self.read::<CatalogueVersion>(&key).await?.ok_or_else(missing)?.record;
            if middle.history(report).version < version {
                too_early = middle.number;
            } else {
                found = middle;
            }
        }
        Ok(found)
    }
}
