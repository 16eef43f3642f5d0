//! Dictionaries that the blocks of a file share. Without them, joining a tenant's few rows from each
//! block would look every value up again, in memory that has long left the processor's cache.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use arrow_array::{Array, Int32Array, StringArray};
use arrow_buffer::NullBufferBuilder;

use super::{
    Batch, Coded, Column,
    builder::{Dictionary, plain_number},
    excerpt::Part,
};

/// For the dictionaries and their copies, of which each block that adds to one makes another.
const BYTES_MAX: usize = 32 << 20;
/// Writing a segment goes through its whole dictionary, which a very short one is not worth.
const ENTRIES_PER_ROW_MAX: usize = 8;
/// What an empty dictionary counts as, since a file may have ever new fields.
const FIELD_BYTES: usize = 1024;

#[derive(Default)]
pub struct Dictionaries(Mutex<Fields>);

#[derive(Default)]
struct Fields {
    by_name: BTreeMap<String, Shared>,
    bytes: usize,
}

#[derive(Default)]
struct Shared {
    dictionary: Dictionary,
    /// The dictionary as it was when a block last took it.
    entries: Option<Arc<StringArray>>,
    lineage: Lineage,
}

/// Of columns that have the same one, each dictionary is the start of any that is longer.
#[derive(Debug, Clone, Default)]
pub(super) struct Lineage(Arc<()>);

impl Dictionaries {
    /// Gives the batch's coded columns the shared dictionaries, as far as those have room.
    pub(super) fn recode(&self, batch: &mut Batch) {
        for (name, column) in &mut batch.columns {
            if let Column::Coded(coded) = column
                && let Some(shared) =
                    self.0.lock().unwrap_or_else(PoisonError::into_inner).recode(name, coded)
            {
                *coded = shared;
            }
        }
    }
}

impl Fields {
    fn recode(&mut self, name: &str, coded: &Coded) -> Option<Coded> {
        // One tenant's numbers may have one scale where the file's have not, and are then stored as numbers.
        let has_numbers =
            coded.entries().iter().flatten().any(|text| plain_number(text.as_bytes()).is_some());
        if has_numbers || self.bytes > BYTES_MAX {
            return None;
        }
        let Shared { dictionary, entries, lineage } =
            self.by_name.entry(name.to_owned()).or_insert_with(|| {
                self.bytes += FIELD_BYTES;
                Shared::default()
            });
        let before = dictionary.text_bytes();
        let codes: Option<Vec<i32>> =
            coded.entries().iter().map(|text| dictionary.code(text?, usize::MAX)).collect();
        self.bytes += dictionary.text_bytes() - before;
        let codes = Column::look_up(coded, &codes?, 0);

        entries.take_if(|entries| entries.value_data().len() < dictionary.text_bytes());
        let entries = entries.get_or_insert_with(|| {
            let copy = dictionary.entries();
            self.bytes += copy.get_array_memory_size();
            Arc::new(copy)
        });
        let codes = Int32Array::new(codes.into(), coded.codes().nulls().cloned());
        Some(Coded::new(codes, entries.clone()).of_lineage(lineage.clone()))
    }
}

/// One field of the parts, if all have a shared dictionary for it.
pub(super) fn join(columns: &[Option<&Column>], parts: &[Part], rows: usize) -> Option<Column> {
    let (mut codes, mut present, mut longest) = (Vec::new(), NullBufferBuilder::new(rows), None::<&Coded>);
    for (column, (_, range)) in columns.iter().zip(parts) {
        let Some(Column::Coded(coded)) = column else { return None };
        let known = longest.unwrap_or(coded);
        if !Arc::ptr_eq(&known.lineage()?.0, &coded.lineage()?.0) {
            return None;
        }
        longest = Some(std::cmp::max_by_key(known, coded, |coded| coded.entries().len()));
        codes.reserve_exact(rows - codes.len());
        codes.extend_from_slice(&coded.codes().values()[range.clone()]);
        match coded.codes().nulls() {
            None => present.append_n_non_nulls(range.len()),
            Some(nulls) => present.append_buffer(&nulls.slice(range.start, range.len())),
        }
    }
    let entries =
        longest.map(Coded::entries).filter(|entries| entries.len() <= ENTRIES_PER_ROW_MAX * rows)?;
    Some(Column::Coded(Coded::new(Int32Array::new(codes.into(), present.finish()), entries.clone())))
}
