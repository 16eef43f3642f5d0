//! The events behind a published row.

use std::{collections::BTreeMap, sync::Arc};

use daybook_compute::{
    figures::TARGET_ID,
    kernel::Question,
    segment::{Columns, SegmentData},
};
use daybook_model::{Definition, Subject, event, quoted, unknown};
use daybook_storage::Page;

use super::Edition;
use crate::{Engine, Event, Kind, Result, Tenant};

const PAGE_EVENTS_MAX: usize = 1000;
/// A page ends after searching this many rows, however few it found.
const PAGE_ROWS_SEARCHED_MAX: u64 = 2_000_000;

/// Values of some of a row's dimensions.
type Values = BTreeMap<String, Option<String>>;

impl Engine {
    /// The events behind the rows that have these values, as they were at the revision's watermark.
    pub async fn events_behind(
        &self,
        tenant: &Tenant,
        edition: Edition<'_>,
        row: &Values,
        after: Option<&str>,
    ) -> Result<Page<Event>> {
        let run = self.published_with_inputs(tenant, edition).await?.run;
        let definition = self.definition_of(&run, tenant).await?;
        let question = run.question(&tenant.calendar, &definition)?;
        let row = Arc::new(dimensions_of(row, &definition, &question)?);
        let (first, mut skip) = after.map_or(Ok((0, 0)), parse_cursor)?;
        let mut segments = self.plan_of(&run).await?.segments();
        segments.retain(|segment| segment.span.overlaps(&run.window));
        let (mut items, mut searched) = (Vec::new(), 0);
        for (place, segment) in segments.iter().enumerate().skip(first) {
            if searched >= PAGE_ROWS_SEARCHED_MAX {
                return Ok(Page { items, next: Some(format!("{place}-0")) });
            }
            let data = self.fetch_segment(segment, &Columns::All).await?;
            let (question, row, room) = (question.clone(), row.clone(), PAGE_EVENTS_MAX - items.len());
            let mut found = self.host.compute(move || search(&data, &question, &row, skip, room + 1)).await?;
            let is_full = found.len() > room;
            found.truncate(room);
            items.extend(found);
            if is_full {
                return Ok(Page { items, next: Some(format!("{place}-{}", skip + room)) });
            }
            (searched, skip) = (searched + segment.rows, 0);
        }
        Ok(Page { items, next: None })
    }
}

/// A segment's place, and how many of its matches earlier pages have listed.
fn parse_cursor(cursor: &str) -> Result<(usize, usize)> {
    let number = |text: &str| text.parse::<u32>().ok().map(|number| number as usize);
    let numbers = cursor.split_once('-').and_then(|(place, skip)| number(place).zip(number(skip)));
    numbers.ok_or_else(|| Kind::Invalid.because(format!("{} is not a cursor of this list", quoted(cursor))))
}

/// The row, with its keys as the question names them.
fn dimensions_of(row: &Values, definition: &Definition, question: &Question) -> Result<Values> {
    let known = || question.by.iter().map(String::as_str).chain([event::CURRENCY]);
    let rename = |(key, value): (&String, &Option<String>)| match &definition.subject {
        Subject::Ranking(ranking) if key == TARGET_ID => Ok((ranking.target.clone(), value.clone())),
        _ if known().any(|name| name == key) => Ok((key.clone(), value.clone())),
        _ => Err(unknown("dimension", key, known()).into()),
    };
    row.iter().map(rename).collect()
}

fn search(
    data: &SegmentData,
    question: &Question,
    row: &Values,
    mut skip: usize,
    limit: usize,
) -> Result<Vec<Event>> {
    let mut found = Vec::new();
    for batch in data.batches()? {
        let batch = batch?;
        let rows = question.rows_behind(&batch, row);
        found.extend(
            rows.iter().skip(skip).take(limit - found.len()).map(|row| Event::of(&batch, *row as usize)),
        );
        skip = skip.saturating_sub(rows.len());
        if found.len() == limit {
            break;
        }
    }
    Ok(found)
}
