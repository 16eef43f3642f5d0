//! Changes to a catalogue that come through the API, an entry or two at a time.
//!
//! A file owns what it declares, and the API what it made, so neither undoes the other's work.

use daybook_model::{Catalogue, EntryKey, EntryKind};

use crate::{Kind, Result};

#[derive(Default)]
pub(crate) struct Edit {
    /// Added, or put in the places of those with their names.
    pub put: Catalogue,
    /// Those that are not there are passed over.
    pub withdrawn: Vec<(EntryKind, String)>,
}

impl Edit {
    /// `whole` is `own` together with the group's entries.
    pub(super) fn applied_to(self, own: &Catalogue, whole: &Catalogue) -> Result<Catalogue> {
        let existing = whole.entries();
        let entries = self.put.entries();
        let is_as_it_was =
            |key: EntryKey| entries.iter().any(|entry| entry.key() == key && existing.contains(entry));
        let is_withdrawn = |(kind, name): EntryKey| self.withdrawn.contains(&(kind, name.to_owned()));
        let mut put = self.put.only(|key| !is_as_it_was(key));
        put.made_by_api = put.keys().map(|(kind, name)| (kind, name.to_owned())).collect();

        let is_touched = |key: EntryKey| is_withdrawn(key) || put.is_made_by_api(key);
        if let Some((kind, name)) = whole.keys().find(|key| is_touched(*key) && !own.is_made_by_api(*key)) {
            return Err(Kind::Conflict.because(format!(
                "{kind} `{name}` is declared in a daybook.toml; change it there, and apply that"
            )));
        }
        Ok(own.only(|key| !is_withdrawn(key)).updated_with(&put))
    }
}
