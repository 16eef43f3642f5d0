//! Auditing a store: every item, and every object that one refers to, is read and verified.
//!
//! It takes no lock and writes nothing. Work goes on meanwhile, so a fault is reported only if a
//! second look, at the item as it then is, finds it too.

mod inspection;
mod mending;
mod reference;
mod scope;
#[cfg(test)]
mod tests;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use daybook_storage::{Item, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use reference::{Form, Object, Reference};
use scope::{Scope, Section};

use crate::{Engine, Kind, Result, encoding, objects::split_for_fetching};

/// Objects are read together up to about this many bytes.
const READ_BYTES_MAX: u64 = 64 << 20;
const PAGE_ITEMS: usize = 200;
/// A part ends once it has this many, so that its answer stays small.
const FINDINGS_MAX: usize = 500;

/// One part of a check.
#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Check {
    /// How many tenants were finished, and what was read.
    pub tenants: u64,
    pub items: u64,
    pub objects: u64,
    pub bytes: u64,
    pub findings: Vec<Finding>,
    /// Pass this as `after` to go on. The check is complete when it is null.
    pub next: Option<String>,
}

/// Something that is damaged or missing.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Finding {
    pub tenant: Option<String>,
    /// The key of the object or the item.
    pub key: String,
    pub problem: String,
    pub affects: String,
    pub remedy: Remedy,
    /// What the object should have been, for mending it in the process that found it.
    #[serde(skip)]
    object: Option<Object>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    /// Nothing is lost: the object is made again when it is next needed.
    Discard,
    /// The index of ids can be built again from the events.
    Rebuild,
    /// Objects never change, so any backup that has this one can give it back.
    CopyObject,
    /// The table is damaged, and has to be restored.
    RestoreTable,
}

/// How far a check has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Cursor {
    /// What no tenant owns comes first.
    tenant: Option<String>,
    section: Option<Section>,
    /// The section's last key that is done.
    after: Option<String>,
    /// The last object that is done, among those of the next item.
    object: Option<String>,
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        let cursor = URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        cursor.ok_or_else(|| Kind::Invalid.because("after: this is not the `next` of any check"))
    }
}

impl Check {
    /// Adds the part that follows. An object that several reports need is named once.
    pub fn absorb(&mut self, part: Self) {
        self.tenants += part.tenants;
        self.items += part.items;
        self.objects += part.objects;
        self.bytes += part.bytes;
        self.next = part.next;
        for finding in part.findings {
            self.note(finding);
        }
    }

    fn note(&mut self, finding: Finding) {
        if self.findings.iter().all(|known| known.key != finding.key) {
            self.findings.push(finding);
        }
    }
}

/// One part of a check, under way.
struct Checking<'a> {
    engine: &'a Engine,
    deadline: Timestamp,
    cursor: Cursor,
    check: Check,
}

/// Whether a step got to its end, or stopped at the cursor.
#[derive(PartialEq)]
enum Flow {
    Done,
    Paused,
}

impl Engine {
    /// Checks one tenant, or the whole store, from `after` until about the deadline.
    pub async fn check(&self, only: Option<&str>, after: Option<&str>, deadline: Timestamp) -> Result<Check> {
        let mut cursor = after.map(Cursor::parse).transpose()?.unwrap_or_default();
        cursor.tenant = only.map(str::to_owned).or(cursor.tenant);
        let mut checking = Checking { engine: self, deadline, cursor, check: Check::default() };
        loop {
            let mut scope = Scope::open(self, checking.cursor.tenant.clone(), only.is_some()).await?;
            if checking.scope(&mut scope).await? == Flow::Paused {
                break;
            }
            checking.check.tenants += u64::from(scope.id.is_some());
            let next = if only.is_some() { None } else { scope.next_tenant(self).await? };
            if next.is_none() {
                return Ok(checking.check);
            }
            checking.cursor = Cursor { tenant: next, ..Cursor::default() };
        }
        Ok(Check { next: Some(URL_SAFE_NO_PAD.encode(encoding::plain(&checking.cursor))), ..checking.check })
    }

    /// All of a check's parts at once.
    pub async fn check_whole(&self, only: Option<&str>) -> Result<Check> {
        let mut whole = self.check(only, None, Timestamp::MAX).await?;
        while let Some(after) = whole.next.take() {
            whole.absorb(self.check(only, Some(&after), Timestamp::MAX).await?);
        }
        Ok(whole)
    }
}

impl Checking<'_> {
    /// Asked only after a step, so that every part makes progress.
    fn must_pause(&self) -> bool {
        self.engine.now() >= self.deadline || self.check.findings.len() >= FINDINGS_MAX
    }

    async fn scope(&mut self, scope: &mut Scope) -> Result<Flow> {
        let start = self.cursor.section.clone();
        for section in scope.sections.clone().into_iter().filter(|section| Some(section) >= start.as_ref()) {
            if self.cursor.section.as_ref() != Some(&section) {
                let tenant = self.cursor.tenant.take();
                self.cursor = Cursor { tenant, section: Some(section.clone()), ..Cursor::default() };
            }
            let flow = match section {
                Section::Partition(partition) => self.partition(scope, partition).await?,
                Section::Rollups(folder) => self.rollups(scope, &folder).await?,
            };
            if flow == Flow::Paused {
                return Ok(flow);
            }
        }
        Ok(Flow::Done)
    }

    async fn partition(&mut self, scope: &mut Scope, partition: String) -> Result<Flow> {
        let after = self.cursor.after.clone();
        let mut query = Query { partition, after, limit: Some(PAGE_ITEMS), ..Query::default() };
        loop {
            let page = self.engine.storage.table.query(&query).await?;
            for item in page.items {
                if self.item(scope, &item).await? == Flow::Paused {
                    return Ok(Flow::Paused);
                }
                self.check.items += 1;
                (self.cursor.after, self.cursor.object) = (Some(item.key.sort), None);
                if self.must_pause() {
                    return Ok(Flow::Paused);
                }
            }
            query.after = page.next;
            if query.after.is_none() {
                return Ok(Flow::Done);
            }
        }
    }

    async fn item(&mut self, scope: &mut Scope, item: &Item) -> Result<Flow> {
        let inspection = scope.inspect(self.engine, item).await?;
        // The item's key goes with the cursor's object, as a new item may have come before it.
        let place = |object: &Object| format!("{} {}", item.key.sort, object.key);
        let resumed = self.cursor.object.clone().filter(|at| at.starts_with(&format!("{} ", item.key.sort)));
        let mut objects = inspection.objects;
        objects.retain(|object| Some(place(object)) > resumed && !scope.has_verified(object));
        let (mut found, mut rest) = (inspection.findings, &objects[..]);
        while !rest.is_empty() {
            let now;
            (now, rest) = split_for_fetching(rest, READ_BYTES_MAX, |object| object.form.size());
            found.extend(self.verify(scope, now).await?);
            self.cursor.object = now.last().map(place);
            if self.must_pause() || found.len() >= FINDINGS_MAX {
                break;
            }
        }
        for finding in scope.confirm(self.engine, &item.key, found).await? {
            self.check.note(finding);
        }
        Ok(if rest.is_empty() { Flow::Done } else { Flow::Paused })
    }

    async fn rollups(&mut self, scope: &mut Scope, folder: &str) -> Result<Flow> {
        let mut after = self.cursor.after.clone();
        loop {
            let page = self.engine.storage.objects.list(folder, after.as_deref()).await?;
            for listed in page.items {
                let object = Object::new(&listed.key, Form::Rollup, "nothing but the speed of statistics");
                for finding in self.verify(scope, &[object]).await? {
                    self.check.note(finding);
                }
                self.cursor.after = Some(listed.key);
                if self.must_pause() {
                    return Ok(Flow::Paused);
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(Flow::Done);
            }
        }
    }

    async fn verify(&mut self, scope: &mut Scope, objects: &[Object]) -> Result<Vec<Finding>> {
        let reads = objects.iter().map(|object| object.read_from(&self.engine.storage, &self.engine.host));
        let outcomes = futures_util::future::join_all(reads.collect::<Vec<_>>()).await;
        let mut found = Vec::new();
        for (object, outcome) in objects.iter().zip(outcomes) {
            match outcome {
                Ok(bytes) => {
                    self.check.objects += u64::from(bytes.is_some());
                    self.check.bytes += bytes.map_or(0, |bytes| bytes.len() as u64);
                    scope.note_verified(object);
                }
                Err(error) if error.kind == Kind::Damaged => found.push(Finding {
                    tenant: scope.name.clone(),
                    key: object.key.clone(),
                    problem: error.brief(),
                    affects: object.affects.clone(),
                    remedy: object.remedy(),
                    object: Some(object.clone()),
                }),
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}
