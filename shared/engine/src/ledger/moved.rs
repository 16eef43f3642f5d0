//! The events that differ between two versions of a ledger.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::{
    batch::Batch,
    posting::{Claim, Place, Position, Stamp},
    segment::{Columns, Segment},
};
use daybook_model::{Window, event, instant};
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::{
    Ledger,
    claims::{Subject, Wanted},
    examine::keep_first,
};
use crate::{Engine, Result};

/// An event as the ledger has it, with where it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Event {
    #[serde(rename = "type")]
    pub event_type: String,
    pub id: String,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Every other field that has a value, as it was written.
    pub fields: BTreeMap<String, String>,
    #[schema(value_type = String, format = DateTime)]
    pub accepted_at: Timestamp,
    /// The import that brought it, unless it was sent.
    pub import: Option<String>,
    /// Its line in its file, or its place in its batch.
    pub line: Option<u64>,
}

/// An event that came, went or was corrected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Moved {
    pub before: Option<Event>,
    pub after: Option<Event>,
}

impl Event {
    /// One row of a batch that was read with all of its columns.
    pub fn of(batch: &Batch, row: usize) -> Self {
        let is_field = |name: &&str| {
            ![event::TYPE, event::ID, event::TIME].contains(name) && !name.starts_with(event::RESERVED_PREFIX)
        };
        let fields = batch
            .columns()
            .map(|(name, _)| name)
            .filter(is_field)
            .map(|name| (name.to_owned(), batch.text(name, row)));
        let stamp = Stamp::parse(&batch.text(event::STAMP, row)).unwrap_or_default();
        Self {
            event_type: batch.text(event::TYPE, row),
            id: batch.text(event::ID, row),
            time: instant(batch.times()[row]),
            fields: fields.filter(|(_, value)| !value.is_empty()).collect(),
            accepted_at: stamp.origin.accepted_at(),
            import: stamp.is_import().then(|| stamp.origin.to_string()),
            line: batch.text(event::LINE, row).parse().ok(),
        }
    }
}

/// When an event moved, and its rows before and after.
type Move = (i64, [Option<Position>; 2]);

impl Ledger {
    /// The first `limit` events of the window that differ from an earlier version, and how many do.
    pub async fn moved_since(
        &self,
        earlier: &Self,
        window: Window,
        limit: usize,
    ) -> Result<(Vec<Moved>, u64)> {
        let (before, after) = (earlier.segments(window).await?, self.segments(window).await?);
        let only_in = |these: &[Segment], others: &[Segment], place| {
            let shared: BTreeSet<&str> = others.iter().map(|segment| segment.key.as_str()).collect();
            let own = these.iter().filter(|segment| !shared.contains(segment.key.as_str()));
            own.map(|segment| Subject { date: Date::MIN, place, segment: segment.clone() })
                .collect::<Vec<_>>()
        };
        let subjects =
            [only_in(&before, &after, Place::Retired), only_in(&after, &before, Place::Live)].concat();

        let workspace = super::Workspace::new(&self.engine);
        let (mut moves, mut count) = (Vec::new(), 0);
        let absorb = |more: Vec<Move>| {
            count += more.len() as u64;
            keep_first(&mut moves, more, limit);
        };
        let work = move |claims: &mut [Claim]| moves_in(claims, window);
        workspace.engine.work_on_claims(&self.tenant, &subjects, Wanted::default(), work, absorb).await?;
        workspace.discard().await;

        let positions = moves.iter().flat_map(|(_, rows)| rows).flatten().copied().collect();
        let mut events =
            self.engine.events_at(positions, |position| &subjects[position.segment as usize].segment).await?;
        let moved = |(_, rows): Move| {
            let [before, after] = rows.map(|row| events.remove(&row?));
            Moved { before, after }
        };
        Ok((moves.into_iter().map(moved).collect(), count))
    }
}

fn moves_in(claims: &[Claim], window: Window) -> Vec<Move> {
    let window = window.microseconds();
    let moved = |claims: &[Claim]| {
        let side = |place| claims.iter().find(|claim| claim.is(place) && window.contains(&claim.time));
        let sides = [side(Place::Retired), side(Place::Live)];
        let differs = sides[0].map(Claim::statement) != sides[1].map(Claim::statement);
        Some((
            sides[1].or(sides[0]).filter(|_| differs)?.time,
            sides.map(|side| side.map(|claim| claim.position)),
        ))
    };
    claims.chunk_by(Claim::same_identity).filter_map(moved).collect()
}

impl Engine {
    pub(crate) async fn events_at<'a>(
        &self,
        mut positions: Vec<Position>,
        segment_at: impl Fn(Position) -> &'a Segment,
    ) -> Result<BTreeMap<Position, Event>> {
        positions.sort_unstable();
        let by_segment: Vec<_> = positions.chunk_by(|a, b| a.segment == b.segment).collect();
        let mut events = BTreeMap::new();
        for positions in by_segment {
            let mut first = 0;
            for batch in self.read_batches(segment_at(positions[0]), &Columns::All).await? {
                let rows = first..first + batch.rows() as u32;
                let inside = positions.iter().filter(|position| rows.contains(&position.row));
                events.extend(
                    inside.map(|position| (*position, Event::of(&batch, (position.row - first) as usize))),
                );
                first = rows.end;
            }
        }
        Ok(events)
    }
}
