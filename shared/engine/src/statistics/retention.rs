//! Retention and purges: deciding where a tenant's horizons lie. The ledger carries them out.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{Catalogue, Invalid, Metric, PeriodKind, TenantId, Window};
use daybook_storage::{Condition, Key};
use jiff::{SignedDuration, Span, Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PeriodType, config::Config, key_of};
use crate::{
    Current, Engine, Kind, Message, Result, Tenant,
    ledger::{Horizon, Horizons},
    records::{Race, Record, Transaction},
};

/// How long a request purges before it leaves the rest to the workers.
const PATIENCE: SignedDuration = SignedDuration::from_secs(20);
/// How many unpublished periods of a report are looked for.
const OWED_PERIODS_MAX: u32 = 400;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PurgeRequest {
    /// The first day to keep. It is today at the latest.
    #[schema(example = "2020-01-01")]
    pub before_date: String,
    /// The detail that goes: after `hourly`, days and months still have totals; after `daily`, the
    /// default, months do; after `monthly`, only lifetimes.
    #[serde(default)]
    pub period_type: PeriodType,
    /// Only the events that this metric reads. By default, all of the tenant's.
    pub metric_code: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Purge {
    pub dry_run: bool,
    #[schema(value_type = String)]
    pub before_date: Date,
    pub period_type: PeriodType,
    /// How many events go.
    pub events: u64,
    /// Scheduled reports with a period that is not published yet, and after this never can be.
    pub unpublished_reports: Vec<String>,
    /// If not, the workers finish it.
    pub complete: bool,
}

/// When to look at the tenant's retention and horizons next.
#[derive(Serialize, Deserialize)]
pub(super) struct Upkeep {
    tenant: TenantId,
    at: Option<Timestamp>,
}

const UPKEEP: &str = "retention";

impl Record for Upkeep {
    fn key(&self) -> Key {
        key_of(&self.tenant, UPKEEP)
    }

    fn due(&self) -> Option<(Timestamp, Message)> {
        Some((self.at?, Message::Retain { tenant: self.tenant.clone() }))
    }
}

/// The types of event that a metric has for its own, or names.
fn types_of(metric: &Metric) -> Vec<&str> {
    let measures = metric.parts.iter().chain([metric]).filter_map(Metric::measure);
    measures.flat_map(|measure| &measure.events).map(String::as_str).collect()
}

pub(super) fn check_retainable(metric: &Metric) -> Result<(), Invalid> {
    match metric.measure().is_some() || !metric.parts.is_empty() {
        true => Ok(()),
        false => Err(Invalid(format!(
            "`{}` is a formula, and has no events; set retention on the metrics that it names",
            metric.name
        ))),
    }
}

/// The metrics that have a say in how long a type's events are kept. Increments are their metric's.
fn keepers<'a>(catalogue: &'a Catalogue, event_type: &'a str) -> Vec<&'a Metric> {
    match catalogue
        .metrics
        .iter()
        .find(|metric| metric.name == event_type && !metric.increment_fields().is_empty())
    {
        Some(own) => vec![own],
        None => catalogue
            .measures()
            .filter(|(_, measure)| measure.takes(event_type))
            .map(|(metric, _)| metric)
            .collect(),
    }
}

fn retention_of(metric: &Metric, configs: &[Config]) -> Option<u32> {
    configs.iter().find(|config| config.metric == metric.name)?.retention_days
}

/// The metrics that keep for ever some events that this config would let go.
pub(super) fn holding_back(config: &Config, catalogue: &Catalogue, configs: &[Config]) -> Vec<String> {
    let types =
        catalogue.metric(&config.metric).ok().filter(|_| config.retention_days.is_some()).map(types_of);
    let keepers = types.into_iter().flatten().flat_map(|event_type| keepers(catalogue, event_type));
    let holding: BTreeSet<&String> =
        keepers.filter(|metric| retention_of(metric, configs).is_none()).map(|metric| &metric.name).collect();
    holding.into_iter().cloned().collect()
}

/// A scheduled report that has yet to read the events from an instant on.
struct Owed {
    current: Current,
    from: Timestamp,
}

impl Owed {
    fn reads(&self, event_type: Option<&str>, catalogue: &Catalogue) -> bool {
        let is_counter =
            |name| catalogue.metric(name).is_ok_and(|metric| !metric.increment_fields().is_empty());
        let mut measures = self.current.definition.metrics.iter().filter_map(Metric::measure);
        event_type.is_none_or(|name| {
            measures.any(|measure| measure.takes(name) && !(measure.events.is_empty() && is_counter(name)))
        })
    }
}

impl Engine {
    pub async fn purge(&self, tenant: &Tenant, request: &PurgeRequest) -> Result<Purge> {
        let (calendar, catalogue) = (&tenant.calendar, self.catalogue(tenant).await?);
        let detail = request
            .period_type
            .kind()
            .ok_or_else(|| Kind::Invalid.because("lifetime totals are never purged"))?;
        let date = *calendar.days(&calendar.parse_period(PeriodKind::Day, &request.before_date)?).start();
        let start = calendar.day_start(date);
        if start > self.now() {
            return Err(Kind::Invalid.because("before_date is today at the latest"));
        }
        let mut horizons = Horizons::default();
        for event_type in types_to_purge(&catalogue, request.metric_code.as_deref())? {
            horizons.add(Horizon { event_type, date, start, detail });
        }
        let events = self.live_ledger(tenant).await?.count_behind(&horizons).await?;
        let owed = self.owed(tenant).await?.into_iter().filter(|owed| {
            horizons
                .iter()
                .any(|horizon| owed.from < start && owed.reads(horizon.event_type.as_deref(), &catalogue))
        });
        let unpublished_reports = owed.map(|owed| owed.current.definition.name().to_owned()).collect();
        if !request.dry_run {
            self.raise_horizons(&tenant.id, &horizons).await?;
        }
        let complete =
            request.dry_run || Box::pin(self.purge_ledger(&tenant.id, self.now() + PATIENCE)).await?;
        Ok(Purge {
            dry_run: request.dry_run,
            before_date: date,
            period_type: request.period_type,
            events,
            unpublished_reports,
            complete,
        })
    }

    pub(super) fn schedule_retention(&self, tenant: &TenantId, at: Timestamp, transaction: &mut Transaction) {
        transaction.put_if(&Upkeep { tenant: tenant.clone(), at: Some(at) }, Condition::Always);
    }

    /// From here on late events are refused, and the tick sees to it that the ledger follows.
    async fn raise_horizons(&self, tenant: &TenantId, more: &Horizons) -> Result<()> {
        let mut attempts = self.host.attempts("purging");
        loop {
            let was = self.existing_tenant(tenant).await?;
            let mut raised = was.record.clone();
            more.iter().for_each(|horizon| raised.horizons.add(horizon.clone()));
            if raised == was.record {
                return Ok(());
            }
            let mut transaction = self.transaction();
            transaction.put(&raised, Some(&was));
            self.schedule_retention(tenant, self.now() + PATIENCE, &mut transaction);
            match self.commit(transaction).await? {
                Race::Won => return Ok(()),
                Race::Lost => attempts.lost().await?,
            }
        }
    }

    /// Moves the horizons on as the configs say, purges, and comes back when the next day starts.
    pub(crate) async fn retain(&self, id: &TenantId, deadline: Timestamp) -> Result<()> {
        let key = key_of(id, UPKEEP);
        let Some(tenant) = self.tenant_by_id(id).await? else {
            return Ok(self.storage.table.delete(&[key]).await?);
        };
        let mut was = self.read::<Upkeep>(&key).await?;
        let configs = self.stored_configs(id).await?;
        let is_retaining = configs.iter().any(|config| config.retention_days.is_some());
        // A disabled tenant publishes nothing, and so loses nothing by itself.
        if is_retaining && tenant.is_active() {
            self.raise_horizons(id, &self.retention_horizons(&tenant, &configs).await?).await?;
            was = self.read(&key).await?;
        }
        if self.purge_ledger(id, deadline).await? {
            let tomorrow = tenant.calendar.day_window(tenant.calendar.day_of(self.now())).end;
            self.save(Upkeep { tenant: id.clone(), at: is_retaining.then_some(tomorrow) }, was.as_ref())
                .await?;
        }
        Ok(())
    }

    async fn retention_horizons(&self, tenant: &Tenant, configs: &[Config]) -> Result<Horizons> {
        let (calendar, catalogue, owed) =
            (&tenant.calendar, self.catalogue(tenant).await?, self.owed(tenant).await?);
        let today = calendar.day_of(self.now());
        let longest = |event_type| {
            let days =
                keepers(&catalogue, event_type).into_iter().map(|metric| retention_of(metric, configs));
            Some((event_type, days.collect::<Option<Vec<_>>>()?.into_iter().max()?))
        };
        let mut horizons = Horizons::default();
        for (event_type, days) in
            catalogue.metrics.iter().flat_map(types_of).filter_map(longest).collect::<BTreeMap<_, _>>()
        {
            let needed = owed.iter().filter(|owed| owed.reads(Some(event_type), &catalogue));
            let date = needed
                .map(|owed| calendar.day_of(owed.from))
                .fold(today.saturating_sub(Span::new().days(days)), Date::min);
            let (event_type, start) = (Some(event_type.to_owned()), calendar.day_start(date));
            horizons.add(Horizon { event_type, date, start, detail: PeriodKind::Day });
        }
        Ok(horizons)
    }

    /// For each scheduled report, the earliest window that its unpublished periods read.
    async fn owed(&self, tenant: &Tenant) -> Result<Vec<Owed>> {
        let (calendar, mut all) = (&tenant.calendar, Vec::new());
        for current in self.definitions(tenant).await? {
            let (definition, schedule) = (&current.definition, current.definition.schedule());
            let (first, mut period) = (
                calendar.first_period(schedule, current.got_at),
                calendar.period_of(schedule.period, self.now()),
            );
            for _ in
                (0..OWED_PERIODS_MAX).take_while(|_| first <= calendar.period_of(schedule.period, self.now()))
            {
                let earlier = calendar.previous(&period);
                if earlier < first
                    || self
                        .publication(&tenant.id, definition.name(), &earlier)
                        .await?
                        .is_some_and(|publication| publication.official.is_some())
                {
                    break;
                }
                period = earlier;
            }
            let Window { start: from, .. } = calendar.window(
                &calendar.earlier(&period.max(first), definition.lags().last().copied().unwrap_or(0)),
            );
            all.push(Owed { current, from });
        }
        Ok(all)
    }
}

/// `None` stands for every type.
fn types_to_purge(catalogue: &Catalogue, code: Option<&str>) -> Result<Vec<Option<String>>> {
    let Some(code) = code else { return Ok(vec![None]) };
    match types_of(catalogue.metric(code)?).as_slice() {
        [] => Err(Kind::Invalid.because(format!(
            "`{code}` names no type of event; purge the metrics that do, or leave metric_code out"
        ))),
        types => Ok(types.iter().map(|name| Some((*name).to_owned())).collect()),
    }
}
