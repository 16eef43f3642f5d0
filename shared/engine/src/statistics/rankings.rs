//! Ranking snapshots. That of a finished period is a report like any other: a ranking in the catalogue,
//! which runs publish and revise. That of a period still going on is provisional, and only stored.

use daybook_compute::figures::{RANK, RANK_VALUE, TARGET_AVATAR, TARGET_ID, TARGET_NAME, Table};
use daybook_model::{
    Catalogue, Decimal, Filter, Invalid, Metric, Period, Ranking, Schedule, Subject, TenantId,
    check_plain_name, event,
};
use daybook_storage::Key;
use jiff::{SignedDuration, Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    CalendarPeriod, DimensionFilter, checked_top, config::Config, key_of, rollups::Reading,
    selection::target_dimension,
};
use crate::{
    Actor, Call, CloseRequest, Edition, Engine, Kind, Result, RunId, RunState, Stored, Tenant,
    definitions::Edit, encoding, records::Record,
};

const USUAL_DIMENSION: &str = "user_id";
/// Leaves room in a report's name for the period and a hash.
const STEM_CHARACTERS_MAX: usize = 46;
/// Well within one item of the table.
const SNAPSHOT_BYTES_MAX: usize = 350 * 1024;
/// How long a request works on its run before it leaves the rest to the workers.
const PATIENCE: SignedDuration = SignedDuration::from_secs(15);
const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);

/// What is left out is taken from the metric's config when a snapshot is made, and may be anything
/// when one is read.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RankingRequest {
    #[schema(example = "orders_taken")]
    #[param(example = "orders_taken")]
    pub metric_code: String,
    #[serde(default)]
    #[param(inline)]
    pub ranking_period: CalendarPeriod,
    /// Any date in the period. By default today.
    pub ranking_date: Option<String>,
    pub dimension_key: Option<String>,
    #[param(value_type = Option<String>)]
    pub dimension_filter: Option<DimensionFilter>,
    #[schema(minimum = 1, maximum = 1000)]
    #[param(minimum = 1, maximum = 1000)]
    pub top_n: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub metric_code: String,
    pub ranking_period: CalendarPeriod,
    pub period_key: Period,
    pub dimension_key: String,
    pub dimension_filter: DimensionFilter,
    pub top_n: u32,
    pub state: SnapshotState,
    /// Unless it is provisional. Its report can be downloaded, rerun and verified like any other.
    pub run: Option<RunId>,
    pub report: Option<String>,
    pub revision: Option<u32>,
    /// It is published, and newer facts exist.
    pub stale: bool,
    pub items: Vec<SnapshotRow>,
    /// Always null: a snapshot is one page.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SnapshotState {
    /// It was made before its period ended.
    Provisional,
    /// Its run is under way, so it has no items yet.
    Pending,
    Published,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SnapshotRow {
    pub rank: u64,
    pub target_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    pub rank_value: Decimal,
    pub target_name: Option<String>,
    pub target_avatar: Option<String>,
}

/// What is ranked, and how far.
pub(super) struct Contest {
    pub dimension_key: String,
    filter: Filter,
    top: u32,
}

/// The last snapshot that was asked for with one dimension and filter. A report's has no items here.
#[derive(Serialize, Deserialize)]
pub(super) struct Asked {
    tenant: TenantId,
    at: Timestamp,
    snapshot: Snapshot,
}

impl Record for Asked {
    fn key(&self) -> Key {
        let Snapshot { metric_code, period_key, dimension_key, dimension_filter, .. } = &self.snapshot;
        key_of(
            &self.tenant,
            format!("snapshot/{metric_code}/{period_key}/{:016x}", hash(&(dimension_key, dimension_filter))),
        )
    }
}

fn hash(value: &impl Serialize) -> u64 {
    xxh3_64(encoding::plain(value).as_bytes())
}

/// The report that `enable_ranking` schedules.
pub(super) fn scheduled_name(metric: &str, period: CalendarPeriod) -> String {
    match check_plain_name("report", metric).is_ok() && metric.chars().count() <= STEM_CHARACTERS_MAX {
        true => format!("{metric}.{}", period.name()),
        false => format!("metric-{:016x}.{}", hash(&metric), period.name()),
    }
}

impl Contest {
    pub fn usual(config: &Config, catalogue: &Catalogue) -> Result<Self> {
        Self::asked(&RankingRequest::default(), config, catalogue)
    }

    fn asked(request: &RankingRequest, config: &Config, catalogue: &Catalogue) -> Result<Self> {
        let only = catalogue.declared_dimensions().next().filter(|_| catalogue.dimensions.len() == 1);
        let named = request.dimension_key.as_deref().or(config.ranking_dimension_key.as_deref());
        let key = named.or(catalogue.dimension_in_use(USUAL_DIMENSION).ok()).or(only);
        let key = key.ok_or_else(|| Invalid("name the dimension whose values are to be ranked".into()))?;
        Ok(Self {
            dimension_key: target_dimension(catalogue, &config.metric, key)?.to_owned(),
            filter: request
                .dimension_filter
                .as_ref()
                .unwrap_or(&config.ranking_filter)
                .resolved(catalogue)?,
            top: checked_top("top_n", request.top_n.unwrap_or(config.ranking_top_n))?,
        })
    }

    fn of(ranking: &Ranking) -> Self {
        Self { dimension_key: ranking.target.clone(), filter: ranking.filter.clone(), top: ranking.top }
    }

    pub fn ranking(&self, name: String, metric: &Metric, period: CalendarPeriod) -> Ranking {
        Ranking {
            name,
            display_name: Some(format!("{}: {} ranking", metric.label(), period.name())),
            schedule: Schedule::every(period.kind()),
            metric: metric.name.clone(),
            target: self.dimension_key.clone(),
            top: self.top,
            filter: self.filter.clone(),
        }
    }

    fn is(&self, ranking: &Ranking) -> bool {
        (&ranking.target, &ranking.filter, ranking.top) == (&self.dimension_key, &self.filter, self.top)
    }

    fn snapshot(self, request: &RankingRequest, period_key: Period, state: SnapshotState) -> Snapshot {
        Snapshot {
            metric_code: request.metric_code.clone(),
            ranking_period: request.ranking_period,
            period_key,
            dimension_key: self.dimension_key,
            dimension_filter: DimensionFilter(self.filter),
            top_n: self.top,
            state,
            run: None,
            report: None,
            revision: None,
            stale: false,
            items: Vec::new(),
            next: None,
        }
    }
}

fn rows_of(table: &Table) -> Vec<SnapshotRow> {
    let rows = table.iter().filter_map(|row| {
        let text = |key| row.get(key).map(str::to_owned);
        Some(SnapshotRow {
            rank: row.get(RANK)?.parse().ok()?,
            target_id: text(TARGET_ID)?,
            currency: text(event::CURRENCY),
            rank_value: row.number(RANK_VALUE)?,
            target_name: text(TARGET_NAME),
            target_avatar: text(TARGET_AVATAR),
        })
    });
    rows.collect()
}

/// The catalogue's rankings of the request's metric and kind of period.
fn rankings_for<'a>(
    catalogue: &'a Catalogue,
    request: &'a RankingRequest,
) -> impl Iterator<Item = &'a Ranking> {
    catalogue.subjects.iter().filter_map(|subject| match subject {
        Subject::Ranking(ranking)
            if ranking.metric == request.metric_code
                && ranking.schedule.period == request.ranking_period.kind() =>
        {
            Some(ranking)
        }
        _ => None,
    })
}

impl Engine {
    /// Makes a snapshot. Asking again replaces a provisional one, and revises a published one if need be.
    pub async fn make_snapshot(
        &self,
        tenant: &Stored<Tenant>,
        request: &RankingRequest,
        by: &Actor,
    ) -> Result<Snapshot> {
        let (catalogue, now) = (self.catalogue(tenant).await?, self.now());
        let metric = catalogue.metric(&request.metric_code)?;
        let period = request.ranking_period.on(request.ranking_date.as_deref(), &tenant.calendar, now)?;
        let contest = Contest::asked(request, &self.config(&tenant.id, &metric.name).await?.0, &catalogue)?;
        let window = tenant.calendar.window(&period);
        if window.start > now {
            return Err(Kind::Conflict.because(format!("{period} has not begun, so it has nothing to rank")));
        }
        let snapshot = if window.end > now {
            let gauge = self.gauge(tenant, &catalogue, &metric.name).await?;
            let by = vec![contest.dimension_key.clone()];
            let reading =
                Reading { window, hour: None, by, filter: contest.filter.clone(), accepted_after: None };
            gauge.require(window, Some(period.kind()), reading.by.iter().chain(reading.filter.0.keys()))?;
            let mut ranked = gauge.ranked(&reading, contest.top).await?;
            self.describe_targets(&tenant.id, &contest.dimension_key, &mut ranked).await?;
            Snapshot {
                items: rows_of(&ranked.rows),
                ..contest.snapshot(request, period, SnapshotState::Provisional)
            }
        } else {
            let report = self.ranking_for(tenant, &catalogue, request, &contest, period).await?;
            let run = Some(self.publish_ranking(tenant, &report, period, by).await?);
            Snapshot {
                run,
                report: Some(report),
                ..contest.snapshot(request, period, SnapshotState::Pending)
            }
        };
        self.keep_snapshot(Asked {
            tenant: tenant.id.clone(),
            at: self.host.clock.true_now(),
            snapshot: snapshot.clone(),
        })
        .await?;
        let Some(report) = &snapshot.report else { return Ok(snapshot) };
        Ok(self.published_snapshot(tenant, request, report, period).await?.unwrap_or(snapshot))
    }

    async fn keep_snapshot(&self, asked: Asked) -> Result<()> {
        if encoding::to_bytes(&asked).len() > SNAPSHOT_BYTES_MAX {
            return Err(Kind::Invalid.because(format!(
                "a provisional snapshot holds at most {SNAPSHOT_BYTES_MAX} bytes; lower top_n"
            )));
        }
        self.overwrite(&asked).await
    }

    /// The name of a ranking that holds this contest. One is added, unscheduled, if there is none.
    async fn ranking_for(
        &self,
        tenant: &Tenant,
        catalogue: &Catalogue,
        request: &RankingRequest,
        contest: &Contest,
        period: Period,
    ) -> Result<String> {
        for ranking in
            rankings_for(catalogue, request).filter(|ranking| contest.is(ranking)).collect::<Vec<_>>()
        {
            // A revision keeps the definition that its period was published under.
            let published = self.published_snapshot(tenant, request, &ranking.name, period).await?;
            if published.is_none_or(|was| {
                (&was.dimension_key, &was.dimension_filter.0, was.top_n)
                    == (&ranking.target, &ranking.filter, ranking.top)
            }) {
                return Ok(ranking.name.clone());
            }
        }
        let metrics = catalogue.metrics_for(std::slice::from_ref(&request.metric_code))?;
        self.ledger(&tenant.id).await?.require_events(&metrics, tenant.calendar.window(&period))?;
        let stem = scheduled_name(&request.metric_code, request.ranking_period);
        let name =
            format!("{stem}.{:08x}", hash(&(&contest.dimension_key, &contest.filter, contest.top)) as u32);
        let mut ranking =
            contest.ranking(name.clone(), catalogue.metric(&request.metric_code)?, request.ranking_period);
        ranking.schedule.since = Some(Period::day(Date::MAX));
        let put = Catalogue { subjects: vec![Subject::Ranking(ranking)], ..Catalogue::default() };
        self.edit_until_won(tenant, |_, _| Ok(Edit { put: put.clone(), ..Edit::default() })).await?;
        Ok(name)
    }

    /// Closes the period, and lends a hand with its run: any step may be taken twice.
    async fn publish_ranking(
        &self,
        tenant: &Stored<Tenant>,
        report: &str,
        period: Period,
        by: &Actor,
    ) -> Result<RunId> {
        let deadline = self.host.clock.true_now() + PATIENCE;
        let request = CloseRequest { report: Some(report.to_owned()), date: period.to_string(), to: None };
        let closing = self.close(tenant, &request, by).await?.pop();
        let (run, refusal) = closing.map_or_default(|closing| (closing.run, closing.refusal));
        let id = run.ok_or_else(|| Kind::Conflict.because(refusal.unwrap_or_default()))?;
        let mut view = self.run(&id).await?;
        let mut shards = 0..view.shards.expected;
        while !view.is_finished() && self.host.clock.true_now() < deadline {
            match shards.next() {
                Some(shard) => Box::pin(self.work_on_shard(&id, shard, Call::First)).await?,
                None => self.host.clock.sleep(POLL_INTERVAL).await,
            }
            Box::pin(self.advance(&id, false)).await?;
            view = self.run(&id).await?;
        }
        match view.state {
            RunState::Failed | RunState::Cancelled => {
                Err(Kind::Conflict.because(format!("run {id} is {}", view.describe())))
            }
            _ => Ok(id),
        }
    }

    /// Of the snapshots that fit: a published one, then one with the usual filter, then the latest.
    pub async fn snapshot(&self, tenant: &Tenant, request: &RankingRequest) -> Result<Snapshot> {
        let (catalogue, code) = (self.catalogue(tenant).await?, &request.metric_code);
        catalogue.metric(code)?;
        let period =
            request.ranking_period.on(request.ranking_date.as_deref(), &tenant.calendar, self.now())?;
        let key = request.dimension_key.as_deref().map(|key| catalogue.dimension_in_use(key)).transpose()?;
        let filter =
            request.dimension_filter.as_ref().map(|filter| filter.resolved(&catalogue)).transpose()?;
        let top = request.top_n.map(|top| checked_top("top_n", top)).transpose()?;
        let usual =
            self.config(&tenant.id, code).await?.0.ranking_filter.resolved(&catalogue).unwrap_or_default();

        let fits = |snapshot: &Snapshot| {
            key.is_none_or(|key| event::field_name(key) == event::field_name(&snapshot.dimension_key))
                && filter.as_ref().is_none_or(|filter| *filter == snapshot.dimension_filter.0)
        };
        let snapshots = self.snapshots(tenant, &catalogue, request, period, &fits).await?;
        let best = snapshots.into_iter().min_by_key(|snapshot| {
            (snapshot.state != SnapshotState::Published, snapshot.dimension_filter.0 != usual)
        });
        let mut snapshot = best.ok_or_else(|| {
            Kind::NotFound.because(format!("`{code}` has no such snapshot for {period}; make one with a POST here, or with `daybook stats ranking --make`"))
        })?;
        if let Some(top) = top.filter(|top| *top < snapshot.top_n) {
            let contests = snapshot.items.chunk_by(|one, next| one.currency == next.currency);
            (snapshot.items, snapshot.top_n) =
                (contests.flat_map(|rows| rows.iter().take(top as usize)).cloned().collect(), top);
        }
        Ok(snapshot)
    }

    /// Those that were asked for, the latest first, and then the scheduled ones.
    async fn snapshots(
        &self,
        tenant: &Tenant,
        catalogue: &Catalogue,
        request: &RankingRequest,
        period: Period,
        fits: &(dyn Fn(&Snapshot) -> bool + Sync),
    ) -> Result<Vec<Snapshot>> {
        let Key { partition, sort } =
            key_of(&tenant.id, format!("snapshot/{}/{period}/", request.metric_code));
        let mut asked = self.read_all::<Asked>(&partition, &sort).await?;
        asked.sort_by_key(|asked| std::cmp::Reverse(asked.at));
        let mut snapshots: Vec<Snapshot> =
            asked.into_iter().map(|asked| asked.record.snapshot).filter(fits).collect();
        let mut reports: Vec<String> =
            snapshots.iter().filter_map(|snapshot| snapshot.report.clone()).collect();
        let scheduled = scheduled_name(&request.metric_code, request.ranking_period);
        for name in [scheduled]
            .into_iter()
            .chain(rankings_for(catalogue, request).map(|ranking| ranking.name.clone()))
        {
            if !reports.contains(&name) {
                reports.push(name);
            }
        }
        for report in reports {
            snapshots.extend(self.published_snapshot(tenant, request, &report, period).await?.filter(fits));
        }
        Ok(snapshots)
    }

    async fn published_snapshot(
        &self,
        tenant: &Tenant,
        request: &RankingRequest,
        report: &str,
        period: Period,
    ) -> Result<Option<Snapshot>> {
        if self
            .publication(&tenant.id, report, &period)
            .await?
            .is_none_or(|publication| publication.official.is_none())
        {
            return Ok(None);
        }
        let official =
            self.report(tenant, Edition { report, date: &period.to_string(), revision: None }).await?;
        let document = official.document;
        Ok(match self.definition(tenant, report, Some(document.definition_version)).await?.subject {
            Subject::Ranking(ranking) if ranking.metric == request.metric_code => Some(Snapshot {
                run: document.run.parse().ok(),
                report: Some(document.report),
                revision: Some(document.revision),
                stale: official.stale,
                items: rows_of(&document.rows),
                ..Contest::of(&ranking).snapshot(request, period, SnapshotState::Published)
            }),
            _ => None,
        })
    }
}
