//! Parts of batches. A file for a thousand tenants, or a year in no order, has only a few rows for
//! each in every block. As batches of their own those would cost several times what they hold.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use super::{Batch, Column, ColumnBuilder, Dictionaries, shared};

/// From this many rows a part is worth a batch of its own.
const OWN_BATCH_ROWS_MIN: usize = 1024;

pub(super) type Part<'a> = (&'a Batch, Range<usize>);

/// Neighbouring rows of a batch, all of which stays in memory as long as any excerpt of it does.
#[derive(Debug, Clone)]
pub struct Excerpt {
    batch: Arc<Batch>,
    rows: Range<usize>,
    memory_bytes: usize,
}

impl From<Batch> for Excerpt {
    fn from(batch: Batch) -> Self {
        Self { rows: 0..batch.rows, memory_bytes: batch.memory_bytes(), batch: Arc::new(batch) }
    }
}

impl Excerpt {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Its share of [`Batch::memory_bytes`].
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn is_whole_batch(&self) -> bool {
        self.rows.len() == self.batch.rows
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.batch.column(name).is_some()
    }

    /// The same rows in the same order, with those that shared their batches joined.
    pub fn into_batches(excerpts: Vec<Self>) -> Vec<Batch> {
        let runs = excerpts.chunk_by(|earlier, later| !earlier.is_whole_batch() && !later.is_whole_batch());
        runs.map(|run| match run {
            [only] if only.is_whole_batch() => Batch::clone(&only.batch),
            _ => join(&run.iter().map(|excerpt| (&*excerpt.batch, excerpt.rows.clone())).collect::<Vec<_>>()),
        })
        .collect()
    }
}

impl Batch {
    /// An excerpt for each part. The parts have every row once between them, and each is in order.
    pub fn divide<Key>(
        self,
        mut parts: Vec<(Key, Vec<u32>)>,
        dictionaries: &Dictionaries,
    ) -> Vec<(Key, Excerpt)> {
        if parts.len() == 1 {
            return vec![(parts.remove(0).0, self.into())];
        }
        let long = parts.extract_if(.., |(_, rows)| rows.len() >= OWN_BATCH_ROWS_MIN);
        let mut excerpts: Vec<_> = long.map(|(key, rows)| (key, self.take(rows).into())).collect();
        let mut short = self.take(parts.iter().flat_map(|(_, rows)| rows).copied());
        if !parts.is_empty() {
            dictionaries.recode(&mut short);
        }
        let short = Excerpt::from(short);
        let mut start = 0;
        for (key, rows) in parts {
            let memory_bytes = size_of::<Excerpt>() + short.memory_bytes * rows.len() / short.rows().max(1);
            let rows = start..start + rows.len();
            start = rows.end;
            excerpts.push((key, Excerpt { batch: short.batch.clone(), rows, memory_bytes }));
        }
        excerpts
    }

    /// The rows of all the batches, in order.
    pub fn concat(batches: &[Self]) -> Self {
        join(&batches.iter().map(|batch| (batch, 0..batch.rows)).collect::<Vec<_>>())
    }
}

fn join(parts: &[Part]) -> Batch {
    let mut joined = Batch::new(parts.iter().map(|(_, rows)| rows.len()).sum());
    let mut names = BTreeSet::<&String>::new();
    for alike in parts.chunk_by(|(earlier, _), (later, _)| earlier.columns.keys().eq(later.columns.keys())) {
        names.extend(alike[0].0.columns.keys());
    }
    for name in names {
        let columns: Vec<_> = parts.iter().map(|(batch, _)| batch.columns.get(name)).collect();
        if let Some(column) = shared::join(&columns, parts, joined.rows) {
            joined.set(name, column);
            continue;
        }
        let mut builder = match columns.iter().any(|column| matches!(column, Some(Column::Text(_)))) {
            true => ColumnBuilder::for_unique_values(joined.rows),
            false => ColumnBuilder::with_capacity(joined.rows),
        };
        for (column, (_, rows)) in columns.into_iter().zip(parts) {
            match column {
                Some(column) => builder.append(column, rows.clone()),
                None => builder.extend(std::iter::repeat_n("", rows.len())),
            }
        }
        joined.set(name, builder.finish());
    }
    joined
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const NAMES: [&str; 7] = ["id", "amount", "channel", "sku", "user", "fee", "only_later"];

    /// Its columns take every form, with gaps, and `fee` has another scale in each block. Each block
    /// brings new SKUs, and the users outgrow a shared dictionary.
    fn block(number: usize) -> Batch {
        let mut batch = Batch::new(3000);
        let rows = || number * 3000..(number + 1) * 3000;
        let unless_seventh =
            |row: usize, text: String| if row.is_multiple_of(7) { String::new() } else { text };
        batch.set("id", rows().map(|row| unless_seventh(row, format!("e{row}"))).collect());
        batch.set("amount", rows().map(|row| unless_seventh(row, format!("-{}.50", row + 1))).collect());
        batch.set("channel", rows().map(|row| ["web", "", "app"][row % 3]).collect());
        batch.set("sku", rows().map(|row| format!("s{}", row % (10 + 7 * number))).collect());
        batch.set("user", rows().map(|row| format!("u{}", row / 2)).collect());
        batch.set("fee", rows().map(|row| format!("{:.1$}", row as f64, number)).collect());
        if number > 0 {
            batch.set("only_later", rows().map(|row| row.to_string()).collect());
        }
        batch
    }

    fn texts(batch: &Batch, rows: impl Iterator<Item = usize>) -> Vec<[String; 7]> {
        rows.map(|row| NAMES.map(|name| batch.text(name, row))).collect()
    }

    #[test]
    fn divided_blocks_join_into_each_part_as_it_was_written() {
        let (mut excerpts, mut expected) = (vec![Vec::new(); 5], vec![Vec::new(); 5]);
        let dictionaries = Dictionaries::default();
        for number in 0..7 {
            // One part is long enough for a batch of its own, and it is another in each block.
            let part_of = |row: u32| if row.is_multiple_of(2) { number } else { row as usize % 5 };
            let rows_of = |part| (0..3000).filter(|row| part_of(*row) == part).collect::<Vec<u32>>();
            for (part, excerpt) in
                block(number).divide((0..5).map(|part| (part, rows_of(part))).collect(), &dictionaries)
            {
                assert_eq!(excerpt.is_whole_batch(), part == number);
                excerpts[part].push(excerpt);
                expected[part]
                    .extend(texts(&block(number), rows_of(part).into_iter().map(|row| row as usize)));
            }
        }
        for (excerpts, expected) in excerpts.into_iter().zip(expected) {
            let batches = Excerpt::into_batches(excerpts);
            let found: Vec<_> = batches.iter().flat_map(|batch| texts(batch, 0..batch.rows())).collect();
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_part_whose_numbers_have_one_scale_holds_them_as_numbers() {
        let mut batch = Batch::new(2);
        batch.set("amount", ["12.50", "1200"].into_iter().collect());
        for (scale, excerpt) in batch.divide(vec![(2, vec![0]), (0, vec![1])], &Dictionaries::default()) {
            let joined = Excerpt::into_batches(vec![excerpt]).remove(0);
            assert_matches!(joined.column("amount"), Some(Column::Number { scale: own, .. }) if *own == scale);
        }
    }

    #[test]
    fn the_codes_of_two_files_are_not_taken_for_each_other() {
        let first_row = |channels: [&str; 2]| {
            let mut batch = Batch::new(2);
            batch.set("channel", channels.into_iter().collect());
            batch.divide(vec![((), vec![0]), ((), vec![1])], &Dictionaries::default()).remove(0).1
        };
        let joined = Excerpt::into_batches(vec![first_row(["web", "app"]), first_row(["app", "web"])]);
        assert_eq!(joined[0].map("channel", str::to_owned), ["web", "app"]);
    }

    #[test]
    fn long_texts_in_a_dictionary_count_towards_memory() {
        let mut batch = Batch::new(100);
        batch.set("note", (0..100).map(|row| format!("n{row:9999}")).collect());
        assert_matches!(batch.column("note"), Some(Column::Coded(_)));
        assert!(batch.memory_bytes() >= 1_000_000);
        assert!((100_000..200_000).contains(&batch.take(0..10).memory_bytes()));
    }
}
