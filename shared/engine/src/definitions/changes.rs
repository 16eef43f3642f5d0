//! What applying a file changes, for people and for scripts.

use std::{collections::BTreeMap, fmt};

use daybook_model::{Entry, EntryKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::version::CatalogueVersion;
use crate::Result;

const TENANTS_NAMED_MAX: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub dry_run: bool,
    pub changes: Vec<DefinitionChange>,
    /// What the file lacks, and `--prune` would remove.
    pub kept: Vec<DefinitionChange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DefinitionAction {
    Add,
    Change,
    Remove,
    Keep,
}

/// One change, to a group or to each of some tenants.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct DefinitionChange {
    pub action: DefinitionAction,
    pub kind: EntryKind,
    /// Empty for the tenant itself.
    pub name: String,
    /// A report's or ranking's new definition version.
    pub version: Option<u32>,
    pub details: Vec<String>,
    pub group: Option<String>,
    pub tenants: Vec<String>,
}

impl DefinitionChange {
    pub(super) fn new(action: DefinitionAction, kind: EntryKind, name: &str, details: Vec<String>) -> Self {
        Self { action, kind, name: name.to_owned(), version: None, details, group: None, tenants: Vec::new() }
    }

    pub(super) fn of(action: DefinitionAction, entry: &Entry) -> Self {
        Self::new(action, entry.kind, entry.name, Vec::new())
    }

    fn owners(&self) -> String {
        match (&self.group, self.tenants.split_at_checked(TENANTS_NAMED_MAX)) {
            (Some(group), _) => format!("group {group}"),
            (_, Some((first, rest))) if !rest.is_empty() => {
                format!("tenants {} and {} more", first.join(", "), rest.len())
            }
            _ if self.tenants.len() == 1 => format!("tenant {}", self.tenants[0]),
            _ => format!("tenants {}", self.tenants.join(", ")),
        }
    }
}

/// How `next` differs from `was`, entry by entry.
pub(super) fn between(was: &CatalogueVersion, next: &CatalogueVersion) -> Result<Vec<DefinitionChange>> {
    let mut earlier: BTreeMap<_, _> =
        was.catalogue.entries().into_iter().map(|entry| (entry.key(), entry)).collect();
    let mut changes = Vec::new();
    for entry in next.catalogue.entries() {
        let mut change = match earlier.remove(&entry.key()) {
            None => DefinitionChange::of(DefinitionAction::Add, &entry),
            Some(earlier) => DefinitionChange::new(
                DefinitionAction::Change,
                entry.kind,
                entry.name,
                entry.changes_from(&earlier),
            ),
        };
        let version = next.history(entry.name).version;
        if entry.key().0 == EntryKind::Report && version != was.history(entry.name).version {
            change.version = Some(version);
            if change.action == DefinitionAction::Change {
                change.details.extend(changed_metrics(was, next, entry.name)?);
            }
        }
        if change.action == DefinitionAction::Add || !change.details.is_empty() {
            changes.push(change);
        }
    }
    changes.extend(earlier.values().map(|entry| DefinitionChange::of(DefinitionAction::Remove, entry)));
    let adopted = was.catalogue.made_by_api.difference(&next.catalogue.made_by_api);
    for (kind, name) in adopted.filter(|(kind, name)| next.catalogue.keys().any(|key| key == (*kind, name))) {
        let details = vec!["it was made through the API, and is the file's from now on".to_owned()];
        changes.push(DefinitionChange::new(DefinitionAction::Change, *kind, name, details));
    }
    if changes.is_empty() {
        let details = vec!["metrics and reports are listed in another order".to_owned()];
        changes.push(DefinitionChange::new(DefinitionAction::Change, EntryKind::Tenant, "", details));
    }
    Ok(changes)
}

fn changed_metrics(was: &CatalogueVersion, next: &CatalogueVersion, report: &str) -> Result<Vec<String>> {
    let (earlier, definition) = (was.definition(report)?, next.definition(report)?);
    let changed = (definition.metrics.iter()).filter(|metric| {
        earlier.metric(&metric.name).is_some_and(|earlier| earlier.entry() != metric.entry())
    });
    Ok(changed.map(|metric| format!("metric {} changed", metric.name)).collect())
}

/// Gathers changes, and lists one that many tenants share only once.
#[derive(Default)]
pub(super) struct ChangeList {
    changes: Vec<DefinitionChange>,
    places: BTreeMap<DefinitionChange, usize>,
}

impl ChangeList {
    pub(super) fn add_for_group(&mut self, group: &str, changes: Vec<DefinitionChange>) {
        let owned = |change| DefinitionChange { group: Some(group.to_owned()), ..change };
        self.changes.extend(changes.into_iter().map(owned));
    }

    pub(super) fn add_for_tenant(&mut self, tenant: &str, changes: Vec<DefinitionChange>) {
        for change in changes {
            let place = *self.places.entry(change).or_insert_with_key(|change| {
                self.changes.push(change.clone());
                self.changes.len() - 1
            });
            self.changes[place].tenants.push(tenant.to_owned());
        }
    }

    pub(super) fn finish(self, dry_run: bool) -> Applied {
        let (kept, changes) =
            self.changes.into_iter().partition(|change| change.action == DefinitionAction::Keep);
        Applied { dry_run, changes, kept }
    }
}

impl fmt::Display for DefinitionChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = match self.action {
            DefinitionAction::Add => '+',
            DefinitionAction::Change => '~',
            DefinitionAction::Remove => '-',
            DefinitionAction::Keep => '=',
        };
        let details = self.details.join("; ");
        if self.kind == EntryKind::Tenant {
            return write!(formatter, "{sign} {details}");
        }
        write!(formatter, "{sign} {} {}", self.kind, self.name)?;
        self.version.iter().try_for_each(|version| write!(formatter, ", version {version}"))?;
        if details.is_empty() { Ok(()) } else { write!(formatter, ": {details}") }
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for list in [&self.changes, &self.kept] {
            for run in list.chunk_by(|one, next| (&one.group, &one.tenants) == (&next.group, &next.tenants)) {
                let is_kept = run[0].action == DefinitionAction::Keep;
                let note = if is_kept { ": not in the file, and kept without --prune" } else { "" };
                writeln!(formatter, "{}{note}", run[0].owners())?;
                run.iter().try_for_each(|change| writeln!(formatter, "  {change}"))?;
            }
        }
        formatter.write_str(match (self.changes.is_empty(), self.dry_run) {
            (true, _) => "Nothing to change.",
            (false, true) => "Dry run: nothing was changed.",
            (false, false) => {
                "Applied. Reports that are already planned or published keep their definitions."
            }
        })
    }
}
