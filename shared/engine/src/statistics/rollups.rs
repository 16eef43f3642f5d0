//! Figures from rollups, so that a question costs what has changed and not what has ever happened.
//!
//! Each branch of a ledger has a rollup for a measure and some dimensions, whatever values are asked
//! for. A process remembers those that it has used. Those of past days, and of pages of them, are
//! also stored, since a function's process is short-lived. Any may be deleted at any time.

use std::{collections::BTreeSet, sync::Arc};

use daybook_compute::{
    figures::Figures,
    kernel::{self, Question, Rollup, Scan},
    posting::Origin,
    segment::Segment,
};
use daybook_model::{
    Calendar, Catalogue, Condition, Filter, Metric, Period, PeriodKind, TenantId, Window, event,
    zone_rules_version,
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::{
    Engine, Error, Kind, Ledger, Result, Tenant, encoding,
    ledger::{Branch, rollup_question},
    live::looks_back,
};

const BRANCHES_AT_ONCE: usize = 8;
/// A few hundred megabytes.
const GROUPS_MAX: usize = 4_000_000;
/// A damaged rollup is passed over for the next name, since those who read may not delete.
const NAMES_MAX: u32 = 4;

/// One metric of a tenant, with every event that has been acknowledged.
pub(super) struct Gauge<'a> {
    engine: &'a Engine,
    pub tenant: &'a Tenant,
    pub ledger: Ledger,
    pub metric: Metric,
    /// It and all that it is worked out from.
    pub metrics: Vec<Metric>,
}

#[derive(Clone)]
pub(super) struct Reading {
    pub window: Window,
    /// Set if the window is that of an hour, since all the hours of a day share their rollups.
    pub hour: Option<Period>,
    pub by: Vec<String>,
    pub filter: Filter,
    pub accepted_after: Option<Origin>,
}

/// How to roll a branch up.
struct Recipe {
    question: Arc<Question>,
    /// Of all that a whole branch's rollup depends on.
    digest: u128,
}

pub(crate) fn folder(tenant: &TenantId) -> String {
    format!("t/{tenant}/rollups/")
}

impl Engine {
    pub(super) async fn gauge<'a>(
        &'a self,
        tenant: &'a Tenant,
        catalogue: &Catalogue,
        code: &str,
    ) -> Result<Gauge<'a>> {
        let (metric, metrics) = (catalogue.metric(code)?.clone(), catalogue.metrics_for(&[code.to_owned()])?);
        if metrics.iter().any(looks_back) {
            return Err(Kind::Invalid.because(format!(
                "`{code}` looks back at an earlier period; ask for it with `daybook query`"
            )));
        }
        let is_taken =
            |name: &str| metrics.iter().filter_map(Metric::measure).any(|measure| measure.takes(name));
        let ledger = self.live_ledger_of(tenant, &is_taken).await?;
        Ok(Gauge { engine: self, tenant, ledger, metric, metrics })
    }

    /// Deletes the stored rollups of days and pages that the ledger no longer has.
    pub(crate) async fn sweep_rollups(&self, tenant: &TenantId) -> Result<()> {
        let (folder, mut keys) = (folder(tenant), Vec::new());
        keys.extend(self.objects_under(&folder).await?.into_iter().map(|object| object.key));
        if !keys.is_empty() {
            let names = self.ledger(tenant).await?.branch_names().await?;
            let name_in =
                |key: &str| u128::from_str_radix(key.strip_prefix(&folder)?.split_once('-')?.0, 16).ok();
            keys.retain(|key| name_in(key).is_none_or(|name| !names.contains(&name)));
            self.storage.objects.delete(&keys).await?;
        }
        Ok(())
    }
}

impl Recipe {
    fn new(
        calendar: &Calendar,
        window: Window,
        metric: &Metric,
        by: &BTreeSet<String>,
        accepted_after: Option<Origin>,
    ) -> Self {
        let hours = by.contains(event::TIME_HOUR).then(|| (calendar, zone_rules_version()));
        let digest = xxh3_128(encoding::plain(&(&metric.rule, by, accepted_after, hours)).as_bytes());
        let question = rollup_question(calendar, window, metric, by.iter().cloned().collect());
        Self { question: Arc::new(Question { accepted_after, ..question }), digest }
    }

    fn window(&self) -> Window {
        self.question.windows[&0]
    }

    /// Under which a process remembers the branch's rollup. The window counts only where it cuts.
    fn name_for(&self, branch: &Branch) -> u128 {
        let (window, span) = (self.window().microseconds(), branch.span().microseconds());
        let cuts = [window.start.max(span.start), window.end.min(span.end)].map(|cut| cut as u128);
        xxh3_128_with_seed(bytemuck::cast_slice(&[branch.name(), self.digest, cuts[0], cuts[1]]), 0)
    }
}

impl Gauge<'_> {
    /// Refuses figures that a purge would leave too small. `kind` is that of the window's periods.
    pub fn require<'a>(
        &self,
        window: Window,
        kind: Option<PeriodKind>,
        fields: impl IntoIterator<Item = &'a String>,
    ) -> Result<()> {
        kind.map_or(Ok(()), |kind| self.ledger.require_detail(&self.metrics, window, kind))?;
        fields.into_iter().try_for_each(|field| self.ledger.require_field(&self.metrics, window, field))
    }

    /// The metric's column comes first, then those of its parts.
    pub fn question(&self, reading: &Reading) -> Question {
        let shown =
            [&self.metric].into_iter().chain(&self.metric.parts).map(|metric| metric.name.clone()).collect();
        let calendar = self.tenant.calendar.clone();
        let question =
            Question::new(calendar, reading.window, reading.by.clone(), shown, self.metrics.clone());
        Question { filter: reading.filter.clone(), ..question }
    }

    /// With `top`, the figures may lack rows that could not be ranked. `finish` runs on a processor.
    pub async fn read<T: Send + 'static>(
        &self,
        reading: &Reading,
        top: Option<usize>,
        finish: impl FnOnce(Scan) -> kernel::Result<T> + Send + 'static,
    ) -> Result<T> {
        let calendar = &self.tenant.calendar;
        let (mut question, mut window) = (Question { top, ..self.question(reading) }, reading.window);
        if let Some(hour) = reading.hour {
            let days = calendar.days(&hour);
            window = calendar.day_window(*days.start()).union(&calendar.day_window(*days.end()));
            question.filter.0.insert(event::TIME_HOUR.to_owned(), Condition::one_of([hour.to_string()]));
        }
        let by = question
            .by
            .iter()
            .chain(question.filter.0.keys())
            .map(|name| event::field_name(name).into())
            .collect();
        // Today's files change with every posting, so nothing that holds them is worth storing.
        let today = calendar.day_start(calendar.day_of(self.engine.now()));
        let will_do = |span: &Window| window.covers(span) && span.end <= today;
        let mut branches = self.ledger.divide(self.ledger.root_branches(), window, will_do).await?;
        if window == Window::ALL_TIME {
            // Every lifetime asks for the same past, so that is joined once a day and not each time.
            let past: Vec<Branch> = branches.extract_if(.., |branch| will_do(&branch.span())).collect();
            branches.extend(if past.len() > BRANCHES_AT_ONCE { vec![Branch::Several(past)] } else { past });
        }

        let mut scan = Scan::new(Arc::new(question));
        let measures: Vec<&Metric> =
            self.metrics.iter().filter(|metric| metric.measure().is_some()).collect();
        for (place, metric) in measures.into_iter().enumerate() {
            let recipe = Recipe::new(calendar, window, metric, &by, reading.accepted_after);
            scan = self.add_branches(scan, place, &recipe, &branches).await?;
        }
        Ok(self.engine.host.compute(move || finish(scan)).await?)
    }

    pub async fn figures(&self, reading: &Reading) -> Result<Figures> {
        self.read(reading, None, Scan::figures).await
    }

    async fn add_branches(
        &self,
        mut scan: Scan,
        measure: usize,
        recipe: &Recipe,
        branches: &[Branch],
    ) -> Result<Scan> {
        let rollups: Vec<_> = branches.iter().map(|branch| self.rollup(recipe, branch)).collect();
        let mut rollups =
            stream::iter(rollups).buffered(BRANCHES_AT_ONCE).try_ready_chunks(4 * BRANCHES_AT_ONCE);
        while let Some(ready) = rollups.try_next().await.map_err(|error| error.1)? {
            let add = move || {
                for rollup in ready {
                    scan.add_rollup(measure, &rollup)?;
                    if scan.group_count() > GROUPS_MAX {
                        return Err(Kind::Invalid.because(format!(
                            "this has over {GROUPS_MAX} sets of dimension values; choose fewer dates, or aggregate by one dimension"
                        )));
                    }
                }
                Ok::<_, Error>(scan)
            };
            scan = self.engine.host.compute(add).await?;
        }
        Ok(scan)
    }

    fn rollup<'a>(&'a self, recipe: &'a Recipe, branch: &'a Branch) -> BoxFuture<'a, Result<Arc<Rollup>>> {
        async move {
            let name = recipe.name_for(branch);
            if let Some(rollup) = self.engine.rollups.get(name) {
                return Ok(rollup);
            }
            let rollup = match branch {
                Branch::Segments(segments) => Arc::new(self.scan_segments(recipe, segments).await?),
                Branch::Remnant(_) => Arc::new(self.read_remnant(recipe, branch).await?),
                Branch::Page(_) | Branch::Several(_) => self.stored_or_joined(recipe, branch).await?,
            };
            self.engine.rollups.put(name, rollup.clone(), rollup.memory_bytes());
            Ok(rollup)
        }
        .boxed()
    }

    async fn scan_segments(&self, recipe: &Recipe, segments: &[Segment]) -> Result<Rollup> {
        let _room = self.engine.room_for(segments.iter().map(|segment| segment.rows).sum()).await;
        let scan = self.engine.scan(&recipe.question, segments, Some(&self.ledger)).await?;
        Ok(self.engine.host.compute(move || scan.into_rollup()).await)
    }

    /// One that the window cuts is another metric's, or [`Self::require`] would have refused.
    async fn read_remnant(&self, recipe: &Recipe, branch: &Branch) -> Result<Rollup> {
        let mut scan = Scan::new(recipe.question.clone());
        let (Branch::Remnant(remnant), true) = (branch, recipe.window().covers(&branch.span())) else {
            return Ok(scan.into_rollup());
        };
        let mut totals = self.engine.totals_of(remnant).await?;
        let is_before_reset = recipe.question.accepted_after.is_some_and(|origin| totals.latest <= origin);
        match totals.take_rollup(&recipe.question.metrics[0])?.filter(|_| !is_before_reset) {
            None => Ok(scan.into_rollup()),
            Some(_) if recipe.question.accepted_after.is_some() => {
                Err(Kind::Conflict.because("events since the reset have been purged"))
            }
            Some(rollup) => Ok(self
                .engine
                .host
                .compute(move || scan.add_rollup(0, &rollup).map(|()| scan.into_rollup()))
                .await?),
        }
    }

    async fn stored_or_joined(&self, recipe: &Recipe, branch: &Branch) -> Result<Arc<Rollup>> {
        let (objects, host) = (&self.engine.storage.objects, &self.engine.host);
        let stem = format!("{}{:032x}-{:032x}", folder(&self.tenant.id), branch.name(), recipe.digest);
        let mut free_key = None;
        for key in (0..NAMES_MAX).map(|name| format!("{stem}-{name}.bin")) {
            let Some(bytes) = objects.get(&key).await? else {
                free_key = Some(key);
                break;
            };
            if let Some(rollup) = host.compute(move || Rollup::decode(&bytes)).await {
                return Ok(Arc::new(rollup));
            }
        }
        let branches = self.ledger.branches_in(branch).await?;
        let scan = self.add_branches(Scan::new(recipe.question.clone()), 0, recipe, &branches).await?;
        let finish = move || {
            let rollup = scan.into_rollup();
            (rollup.encode(), Arc::new(rollup))
        };
        let (bytes, rollup) = host.compute(finish).await;
        if let Some(key) = free_key
            && let Err(error) = objects.create(&key, bytes).await
        {
            tracing::warn!(%error, key, "could not store a rollup");
        }
        Ok(rollup)
    }
}
