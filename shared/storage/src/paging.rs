//! Which keys a listing covers and where its pages end, for the back ends that decide this themselves.

use std::ops::Range;

use crate::{DueItem, Item, ObjectInfo, Page, Query, limits};

/// The keys that start with `prefix` and lie past `after`, as bytes.
pub(crate) fn key_range(prefix: &str, after: Option<&str>, descending: bool) -> Range<Vec<u8>> {
    // No UTF-8 text holds the byte 0xff.
    let (start, end) = (prefix.as_bytes().to_vec(), [prefix.as_bytes(), b"\xff"].concat());
    match after {
        None => start..end,
        Some(after) if descending => start..end.min(after.into()),
        Some(after) => start.max([after.as_bytes(), b"\0"].concat())..end,
    }
}

impl Query {
    pub(crate) fn key_range(&self) -> Range<Vec<u8>> {
        key_range(&self.prefix, self.after.as_deref(), self.descending)
    }
}

pub(crate) trait Listed {
    fn cursor(&self) -> String;

    /// What counts towards [`limits::PAGE_BYTES`].
    fn bytes(&self) -> usize {
        0
    }
}

impl Listed for ObjectInfo {
    fn cursor(&self) -> String {
        self.key.clone()
    }
}

impl Listed for DueItem {
    fn cursor(&self) -> String {
        self.place().to_cursor()
    }
}

impl Listed for Item {
    fn cursor(&self) -> String {
        self.key.sort.clone()
    }

    fn bytes(&self) -> usize {
        limits::item_bytes(self)
    }
}

/// As on DynamoDB, a full page has a `next` even when nothing follows it.
pub(crate) fn page<T: Listed, E>(
    candidates: impl Iterator<Item = Result<T, E>>,
    limit: Option<usize>,
) -> Result<Page<T>, E> {
    let mut page = Page { items: Vec::new(), next: None };
    let mut bytes = 0;
    for candidate in candidates {
        let candidate = candidate?;
        bytes += candidate.bytes();
        let is_last = bytes >= limits::PAGE_BYTES || limit == Some(page.items.len() + 1);
        page.next = is_last.then(|| candidate.cursor());
        page.items.push(candidate);
        if is_last {
            break;
        }
    }
    Ok(page)
}

/// The part of `range` that an object of `size` bytes has.
pub fn clamp(range: Range<u64>, size: usize) -> Range<usize> {
    let end = range.end.min(size as u64);
    range.start.min(end) as usize..end as usize
}
