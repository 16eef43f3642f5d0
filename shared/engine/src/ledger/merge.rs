//! Merging a day's small segments, so that a day of many small batches is a few files.

use daybook_compute::segment::{Columns, Segment};
use daybook_model::TenantId;

use crate::{Engine, Result, objects::concurrently};

/// Segments this short are merged whatever their proportions: it costs less than reading them.
const TINY_ROWS: u64 = 1024;
const MERGED_BYTES_MAX: u64 = 24 << 20;

impl Engine {
    pub(super) async fn merge_small(
        &self,
        tenant: &TenantId,
        folder: &str,
        segments: &mut Vec<Segment>,
    ) -> Result<()> {
        for group in merges(segments, self.settings.segment_rows_max as u64) {
            let reads = group.iter().map(|segment| self.read_batches(segment, &Columns::All));
            let batches = concurrently(reads.collect()).await?.concat();
            segments.extend(self.write_segments(tenant, folder, batches).await?);
            segments.retain(|segment| !group.contains(segment));
        }
        Ok(())
    }
}

/// A segment is merged only with at least as many rows again, so each row is rewritten a
/// logarithmic number of times, and a logarithmic number of small segments remain.
fn merges(segments: &[Segment], rows_max: u64) -> Vec<Vec<Segment>> {
    let is_small = |segment: &&Segment| segment.rows <= rows_max / 4 && segment.size <= MERGED_BYTES_MAX / 4;
    let mut small: Vec<&Segment> = segments.iter().filter(is_small).collect();
    small.sort_by_key(|segment| segment.rows);
    let (mut due, mut smaller_rows) = (0, 0);
    for (place, segment) in small.iter().enumerate() {
        if segment.rows <= TINY_ROWS.max(smaller_rows) {
            due = place + 1;
        }
        smaller_rows += segment.rows;
    }
    small.truncate(due);
    small.sort_by_key(|segment| segment.span);

    let mut groups = Vec::<Vec<Segment>>::new();
    let (mut rows, mut bytes) = (0, 0);
    for segment in small {
        (rows, bytes) = (rows + segment.rows, bytes + segment.size);
        match groups.last_mut().filter(|_| rows <= rows_max && bytes <= MERGED_BYTES_MAX) {
            Some(group) => group.push(segment.clone()),
            None => {
                groups.push(vec![segment.clone()]);
                (rows, bytes) = (segment.rows, segment.size);
            }
        }
    }
    groups.retain(|group| group.len() > 1);
    groups
}
