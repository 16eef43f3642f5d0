//! A part of a report's rows, in any order, without sorting them all.

use daybook_compute::artifact::Document;
use daybook_model::unknown;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::Result;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RowChoice {
    /// The key of a column to sort by. Rows without a value in it come last.
    pub sort: Option<String>,
    #[serde(default)]
    #[param(inline)]
    pub order: RowOrder,
    /// Leaves out this many rows at the start.
    #[serde(default)]
    pub offset: usize,
    /// Gives at most this many rows. By default, all.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowOrder {
    #[default]
    Ascending,
    Descending,
}

impl RowChoice {
    pub(super) fn is_all(&self) -> bool {
        self.sort.is_none() && self.offset == 0 && self.limit.is_none()
    }

    /// The document with only these rows.
    pub(super) fn apply(&self, document: &Document) -> Result<Document> {
        let rows = document.rows.iter();
        let places = match &self.sort {
            None => (self.offset..self.end(rows.len())).collect(),
            Some(key) => match document.columns.iter().find(|heading| heading.key == *key) {
                Some(heading) if heading.role.is_number() => self.places(rows.map(|row| row.number(key))),
                Some(_) => self.places(rows.map(|row| row.get(key))),
                None => {
                    return Err(
                        unknown("column", key, document.columns.iter().map(|heading| &heading.key)).into()
                    );
                }
            },
        };
        Ok(document.with_rows(document.rows.select(places)))
    }

    fn end(&self, count: usize) -> usize {
        self.limit.map_or(count, |limit| self.offset.saturating_add(limit).min(count))
    }

    /// Equal values keep the report's order.
    fn places<T: Ord>(&self, values: impl Iterator<Item = Option<T>>) -> Vec<usize> {
        let mut rows: Vec<(Option<T>, usize)> = values.zip(0..).collect();
        let compare = |first: &(Option<T>, usize), second: &(Option<T>, usize)| {
            let order = match (&first.0, &second.0, self.order) {
                (Some(first), Some(second), RowOrder::Ascending) => first.cmp(second),
                (first, second, _) => second.cmp(first),
            };
            order.then(first.1.cmp(&second.1))
        };
        let end = self.end(rows.len());
        if self.offset >= end {
            return Vec::new();
        }
        rows.select_nth_unstable_by(end - 1, compare);
        rows[..end].select_nth_unstable_by(self.offset, compare);
        let chosen = &mut rows[self.offset..end];
        chosen.sort_unstable_by(compare);
        chosen.iter().map(|(_, place)| *place).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_join_up_to_the_whole_order_with_gaps_last() {
        let values = [Some(5), None, Some(1), Some(5), Some(9), None, Some(0)];
        for (order, expected) in
            [(RowOrder::Ascending, [6, 2, 0, 3, 4, 1, 5]), (RowOrder::Descending, [4, 0, 3, 2, 6, 1, 5])]
        {
            let page =
                |offset| RowChoice { sort: None, order, offset, limit: Some(3) }.places(values.into_iter());
            assert_eq!([0, 3, 6, 9].map(page).concat(), expected);
        }
    }
}
