//! Planning: fixing a run's inputs, and dividing them among shards.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use daybook_compute::{kernel::Question, segment::Segment};
use daybook_model::{Calendar, Definition, Period, Window, zone_rules_version};
use serde::{Deserialize, Serialize};

use super::{Inputs, Run, controls::Control, shard::Staged, start::Books};
use crate::{Engine, Ledger, Result, Settings, encoding, files::File};

/// A run's item is written twice, and past this size that costs more than an object does.
const INLINE_BYTES_MAX: usize = 4 * 1024;

/// A shard's id is its place in the list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(super) shards: Vec<Shard>,
    pub(super) controls: Vec<Control>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Shard {
    pub(super) segments: Vec<Segment>,
    /// The control total that it adds to, if it does not add to the report.
    pub(super) control: Option<usize>,
    /// The result of an earlier revision's shard with the same inputs.
    pub(super) reused: Option<Staged>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PlanPlace {
    Inline(Arc<Plan>),
    Object(File),
}

impl Shard {
    pub(super) fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.rows).sum()
    }
}

impl Plan {
    /// The segments that the report is computed from.
    pub(crate) fn segments(&self) -> Vec<Segment> {
        let shards = self.shards.iter().filter(|shard| shard.control.is_none());
        let mut segments: Vec<Segment> = shards.flat_map(|shard| shard.segments.clone()).collect();
        segments.sort_by(|left, right| (left.span, &left.key).cmp(&(right.span, &right.key)));
        segments
    }

    /// The shards that have no result to begin with.
    pub(super) fn fresh_shards(&self) -> impl DoubleEndedIterator<Item = u32> {
        let shards = self.shards.iter().enumerate();
        shards.filter(|(_, shard)| shard.reused.is_none()).map(|(id, _)| id as u32)
    }

    /// What was verified before the run could publish.
    pub(crate) fn checks(&self) -> Vec<String> {
        let rows: u64 = self.segments().iter().map(|segment| segment.rows).sum();
        let general = [
            format!("each of the {} planned shards has one result", self.shards.len()),
            "every input and every staged result matches its checksum".to_owned(),
            format!("the events inside and outside the window add up to the ledger's {rows}"),
        ];
        general.into_iter().chain(self.controls.iter().map(Control::describe_match)).collect()
    }
}

/// Cuts segments into few runs of neighbours with about equal rows, enough to use every processor.
pub(crate) fn divide(segments: Vec<Segment>, settings: &Settings, processors: usize) -> Vec<Vec<Segment>> {
    let rows: u64 = segments.iter().map(|segment| segment.rows).sum();
    let needed = rows.div_ceil(settings.shard_rows_max.max(1)).max(1);
    let worthwhile = rows / settings.shard_rows_large.max(1);
    let count = needed.next_multiple_of(processors as u64).min(worthwhile).max(needed);
    let mut shards: BTreeMap<u128, Vec<Segment>> = BTreeMap::new();
    let mut rows_before = 0;
    for segment in segments {
        let middle = u128::from(rows_before + segment.rows / 2);
        rows_before += segment.rows;
        shards.entry(middle * u128::from(count) / u128::from(rows.max(1))).or_default().push(segment);
    }
    shards.into_values().collect()
}

/// The windows that a run of this definition reads, by lag.
pub(super) fn windows_of(
    calendar: &Calendar,
    definition: &Definition,
    period: &Period,
    own: Window,
) -> BTreeMap<u32, Window> {
    let earlier =
        definition.lags().into_iter().map(|lag| (lag, calendar.window(&calendar.earlier(period, lag))));
    earlier.chain([(0, own)]).collect()
}

impl Ledger {
    /// Each segment once, though it may overlap several of the windows.
    pub(crate) async fn segments_of(&self, windows: &BTreeMap<u32, Window>) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        let mut seen = BTreeSet::new();
        for window in windows.values().rev() {
            let overlapping = self.segments(*window).await?;
            segments.extend(overlapping.into_iter().filter(|segment| seen.insert(segment.key.clone())));
        }
        Ok(segments)
    }
}

impl Engine {
    /// `earlier` are runs of the same period whose results may serve again, the likeliest first.
    pub(super) async fn plan(
        &self,
        books: &Books,
        run: &Run,
        definition: &Definition,
        earlier: &[&Run],
    ) -> Result<(Inputs, Plan)> {
        let windows = windows_of(&books.tenant.calendar, definition, &run.id.period, run.window);
        let mut segments = books.ledger.segments_of(&windows).await?;
        let asks_the_same = |earlier: &&&Run| {
            let same =
                |inputs: &Inputs| inputs.windows == windows && inputs.zone_rules == zone_rules_version();
            earlier.definition_version == definition.version && earlier.inputs.as_ref().is_some_and(same)
        };
        let mut shards = match earlier.iter().find(asks_the_same) {
            Some(earlier) => self.reuse(earlier, &mut segments).await?,
            None => Vec::new(),
        };
        if !segments.is_empty() || shards.is_empty() {
            shards.extend(self.fresh_shards(segments, None));
        }
        let controls = self.unmatched_controls(books, definition, &windows).await?;
        for (place, control) in controls.iter().enumerate() {
            shards.extend(self.fresh_shards(books.ledger.segments(control.window).await?, Some(place)));
        }
        let plan = Plan { shards, controls };
        let inputs = Inputs {
            watermark: books.ledger.version(),
            pin: books.ledger.pin(),
            windows,
            zone_rules: zone_rules_version().to_owned(),
            planned_at: self.now(),
            shards: plan.shards.len() as u32,
            reused: (plan.shards.len() - plan.fresh_shards().count()) as u32,
            plan: self.place(run, &plan).await?,
        };
        Ok((inputs, plan))
    }

    /// No events still make one shard, so that a true zero is computed and checked like any figure.
    fn fresh_shards(&self, segments: Vec<Segment>, control: Option<usize>) -> Vec<Shard> {
        let mut parts = divide(segments, &self.settings, self.host.processor_count());
        parts.resize(parts.len().max(1), Vec::new());
        parts.into_iter().map(|segments| Shard { segments, control, reused: None }).collect()
    }

    /// The finished shards whose segments are all still inputs. Those segments leave the list.
    async fn reuse(&self, earlier: &Run, segments: &mut Vec<Segment>) -> Result<Vec<Shard>> {
        let progress = self.progress(earlier).await?;
        let mut unassigned: BTreeSet<String> = segments.iter().map(|segment| segment.key.clone()).collect();
        let mut reused = Vec::new();
        for (id, shard) in (0..).zip(&progress.plan.shards) {
            let is_intact = shard.segments.iter().all(|segment| unassigned.contains(&segment.key));
            if let (Some(result), None, true, 1..) =
                (progress.result(id), shard.control, is_intact, shard.rows())
            {
                for segment in &shard.segments {
                    unassigned.remove(&segment.key);
                }
                reused.push(Shard { reused: Some(result.clone()), ..shard.clone() });
            }
        }
        segments.retain(|segment| unassigned.contains(&segment.key));
        Ok(reused)
    }

    async fn place(&self, run: &Run, plan: &Plan) -> Result<PlanPlace> {
        let bytes = encoding::to_bytes(plan);
        if bytes.len() <= INLINE_BYTES_MAX {
            return Ok(PlanPlace::Inline(Arc::new(plan.clone())));
        }
        Ok(PlanPlace::Object(self.store_file(&run.id.prefix_in("plans"), "json", bytes).await?))
    }

    /// The keys of the results that a run takes from earlier ones.
    pub(crate) async fn reused_keys(&self, run: &Run) -> Result<Vec<String>> {
        Ok(self
            .plan_of(run)
            .await?
            .shards
            .iter()
            .filter_map(|shard| Some(shard.reused.as_ref()?.key.clone()))
            .collect())
    }

    pub(crate) async fn plan_of(&self, run: &Run) -> Result<Arc<Plan>> {
        let file = match &run.inputs()?.plan {
            PlanPlace::Inline(plan) => return Ok(plan.clone()),
            PlanPlace::Object(file) => file,
        };
        let last = self.local.last_plan.lock().await.clone();
        if let Some((_, plan)) = last.filter(|(key, _)| *key == file.key) {
            return Ok(plan);
        }
        let plan: Arc<Plan> = encoding::from_bytes(&file.key, &self.fetch_file(file).await?)?;
        *self.local.last_plan.lock().await = Some((file.key.clone(), plan.clone()));
        Ok(plan)
    }
}

impl Run {
    pub(crate) fn plan_key(&self) -> Option<String> {
        match &self.inputs.as_ref()?.plan {
            PlanPlace::Inline(_) => None,
            PlanPlace::Object(file) => Some(file.key.clone()),
        }
    }

    pub(crate) fn question(&self, calendar: &Calendar, definition: &Definition) -> Result<Arc<Question>> {
        Ok(Arc::new(Question::of(definition, calendar.clone(), self.inputs()?.windows.clone())))
    }
}
