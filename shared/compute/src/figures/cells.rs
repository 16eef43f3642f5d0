use std::fmt::Display;

use crate::texts::Texts;

const PAGE_CELLS: usize = 1 << 14;

/// A table's texts. They are held in pages, since one list would be copied each time it grew, and a
/// report of a million rows would then take three times its memory.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Cells {
    full: Vec<Texts>,
    last: Texts,
}

impl Cells {
    pub fn len(&self) -> usize {
        self.full.len() * PAGE_CELLS + self.last.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.full.iter().chain([&self.last]).map(Texts::memory_bytes).sum()
    }

    pub fn text_bytes(&self) -> usize {
        self.full.iter().chain([&self.last]).map(Texts::text_bytes).sum()
    }

    #[inline]
    pub fn get(&self, place: usize) -> &str {
        self.full.get(place / PAGE_CELLS).unwrap_or(&self.last).get(place % PAGE_CELLS)
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.page_with_room().push(text);
    }

    pub fn push_written(&mut self, value: impl Display) {
        self.page_with_room().push_written(value);
    }

    #[inline]
    fn page_with_room(&mut self) -> &mut Texts {
        if self.last.len() == PAGE_CELLS {
            // The copy has no room to spare.
            self.full.push(self.last.clone());
            self.last.clear();
        }
        &mut self.last
    }
}

#[test]
fn cells_come_back_from_every_page() {
    let (mut cells, count) = (Cells::default(), 2 * PAGE_CELLS + 1);
    (0..count).for_each(|number| cells.push_written(number));
    assert_eq!(cells.len(), count);
    assert!((0..count).all(|number| cells.get(number) == number.to_string()));
}
