//! How each metric is reset, ranked and retained.

use daybook_model::{Catalogue, EntryKind, Subject, TenantId};
use daybook_storage::Key;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{
    CalendarPeriod, DimensionFilter, checked_top, key_of,
    rankings::{Contest, scheduled_name},
    resets::{ResetSchedule, parse_cron},
    retention::{check_retainable, holding_back},
};
use crate::{
    Engine, Kind, Result, Stored, Tenant,
    definitions::Edit,
    records::{Race, Record},
};

pub(super) const TOP_DEFAULT: u32 = 100;
const RETENTION_DAYS_MAX: u32 = 36_600;
/// Resets by schedules older than the last so many are forgotten.
const SCHEDULES_MAX: usize = 1000;

/// A key that is left out keeps its value, and null clears it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigChange {
    #[schema(example = "orders_taken")]
    pub metric_code: String,
    /// Zeroes the live counter by `reset_cron`, or else as each business day starts.
    pub auto_reset: Option<bool>,
    /// Five fields, in the tenant's zone.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub reset_cron: Option<Option<String>>,
    /// Publishes a ranking of each finished day and month.
    pub enable_ranking: Option<bool>,
    #[schema(minimum = 1, maximum = 1000)]
    pub ranking_top_n: Option<u32>,
    /// By default `user_id`, or the only dimension.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub ranking_dimension_key: Option<Option<String>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub ranking_filter: Option<DimensionFilter>,
    /// Keeps today's events and those of this many days before. Null or 0 keeps everything.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 36_600)]
    pub retention_days: Option<Option<u32>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConfigView {
    pub metric_code: String,
    pub auto_reset: bool,
    pub reset_cron: Option<String>,
    pub enable_ranking: bool,
    pub ranking_top_n: u32,
    pub ranking_dimension_key: Option<String>,
    pub ranking_filter: DimensionFilter,
    pub retention_days: Option<u32>,
    /// Other metrics of the same events that keep everything, so that nothing is purged.
    pub retention_held_by: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Config {
    tenant: TenantId,
    pub metric: String,
    auto_reset: bool,
    reset_cron: Option<String>,
    /// Oldest first.
    pub schedules: Vec<ResetSchedule>,
    pub ranking_top_n: u32,
    pub ranking_dimension_key: Option<String>,
    pub ranking_filter: DimensionFilter,
    pub retention_days: Option<u32>,
}

impl Record for Config {
    fn key(&self) -> Key {
        key_of(&self.tenant, format!("config/{}", self.metric))
    }
}

/// Tells a null from a key that is left out.
fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn is_ranked(catalogue: &Catalogue, metric: &str) -> bool {
    CalendarPeriod::ALL
        .iter()
        .any(|period| catalogue.is_made_by_api((EntryKind::Report, &scheduled_name(metric, *period))))
}

impl Config {
    fn usual(tenant: &TenantId, metric: &str) -> Self {
        Self {
            tenant: tenant.clone(),
            metric: metric.to_owned(),
            auto_reset: false,
            reset_cron: None,
            schedules: Vec::new(),
            ranking_top_n: TOP_DEFAULT,
            ranking_dimension_key: None,
            ranking_filter: DimensionFilter::default(),
            retention_days: None,
        }
    }

    fn changed(mut self, change: &ConfigChange, tenant: &Tenant, now: jiff::Timestamp) -> Result<Self> {
        let ConfigChange {
            auto_reset,
            reset_cron,
            ranking_top_n,
            ranking_dimension_key,
            ranking_filter,
            retention_days,
            ..
        } = change.clone();
        let unless_blank = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        self.auto_reset = auto_reset.unwrap_or(self.auto_reset);
        self.reset_cron = unless_blank(reset_cron.unwrap_or(self.reset_cron));
        self.ranking_top_n = checked_top("ranking_top_n", ranking_top_n.unwrap_or(self.ranking_top_n))?;
        self.ranking_dimension_key =
            unless_blank(ranking_dimension_key.unwrap_or(self.ranking_dimension_key));
        self.ranking_filter = ranking_filter.unwrap_or(self.ranking_filter);
        self.retention_days = retention_days.unwrap_or(self.retention_days).filter(|days| *days > 0);
        if self.retention_days > Some(RETENTION_DAYS_MAX) {
            return Err(Kind::Invalid.because(format!("retention_days is at most {RETENTION_DAYS_MAX}")));
        }
        self.reset_cron.as_deref().map(parse_cron).transpose()?;

        let day_starts = tenant.calendar.current().day_starts;
        let daily = || format!("{} {} * * *", day_starts.minute(), day_starts.hour());
        let pattern = self.auto_reset.then(|| self.reset_cron.clone().unwrap_or_else(daily));
        if self.schedules.last().and_then(|last| last.pattern.as_ref()) != pattern.as_ref() {
            self.schedules.retain(|schedule| schedule.since < now);
            self.schedules.push(ResetSchedule { since: now, pattern });
            self.schedules.drain(..self.schedules.len().saturating_sub(SCHEDULES_MAX));
        }
        Ok(self)
    }

    /// The rankings that the scheduler is to publish, or no longer to.
    fn edit(&self, catalogue: &Catalogue, enable_ranking: Option<bool>) -> Result<Edit> {
        let metric = catalogue.metric(&self.metric)?;
        if self.retention_days.is_some() {
            check_retainable(metric)?;
        }
        let names = CalendarPeriod::ALL.map(|period| scheduled_name(&self.metric, period));
        if !enable_ranking.unwrap_or_else(|| is_ranked(catalogue, &self.metric)) {
            self.ranking_filter.resolved(catalogue)?;
            self.ranking_dimension_key.as_deref().map(|key| catalogue.dimension_in_use(key)).transpose()?;
            let keys = names.map(|name| (EntryKind::Report, name));
            return Ok(Edit {
                withdrawn: keys.into_iter().filter(|key| catalogue.made_by_api.contains(key)).collect(),
                ..Edit::default()
            });
        }
        let contest = Contest::usual(self, catalogue)?;
        let rankings = names
            .into_iter()
            .zip(CalendarPeriod::ALL)
            .map(|(name, period)| Subject::Ranking(contest.ranking(name, metric, period)));
        Ok(Edit {
            put: Catalogue { subjects: rankings.collect(), ..Catalogue::default() },
            ..Edit::default()
        })
    }

    fn view(&self, catalogue: &Catalogue, all: &[Self]) -> ConfigView {
        let enable_ranking = is_ranked(catalogue, &self.metric);
        let usual_key = Contest::usual(self, catalogue)
            .ok()
            .filter(|_| enable_ranking)
            .map(|contest| contest.dimension_key);
        ConfigView {
            metric_code: self.metric.clone(),
            auto_reset: self.auto_reset,
            reset_cron: self.reset_cron.clone(),
            enable_ranking,
            ranking_top_n: self.ranking_top_n,
            ranking_dimension_key: self.ranking_dimension_key.clone().or(usual_key),
            ranking_filter: self.ranking_filter.clone(),
            retention_days: self.retention_days,
            retention_held_by: holding_back(self, catalogue, all),
        }
    }
}

impl Engine {
    /// One for each metric, configured or not.
    pub async fn configs(&self, tenant: &Tenant) -> Result<Vec<ConfigView>> {
        let (catalogue, all) = (self.catalogue(tenant).await?, self.stored_configs(&tenant.id).await?);
        let view = |name: &str| match all.iter().find(|config| config.metric == name) {
            Some(config) => config.view(&catalogue, &all),
            None => Config::usual(&tenant.id, name).view(&catalogue, &all),
        };
        Ok(catalogue.metrics.iter().map(|metric| view(&metric.name)).collect())
    }

    pub async fn configure(&self, tenant: &Tenant, change: &ConfigChange) -> Result<ConfigView> {
        self.catalogue(tenant).await?.metric(&change.metric_code)?;
        let mut attempts = self.host.attempts("changing a config");
        loop {
            let (config, was) = self.config(&tenant.id, &change.metric_code).await?;
            let config = config.changed(change, tenant, self.now())?;
            let race = self.edit_catalogue(&tenant.id, |catalogue, transaction| {
                transaction.put(&config, was.as_ref());
                if config.retention_days.is_some() {
                    self.schedule_retention(&tenant.id, crate::records::AT_ONCE, transaction);
                }
                config.edit(catalogue, change.enable_ranking)
            });
            if race.await? == Race::Won {
                return Ok(
                    config.view(&self.catalogue(tenant).await?, &self.stored_configs(&tenant.id).await?)
                );
            }
            attempts.lost().await?;
        }
    }

    /// The metric's config, and its item if it has one.
    pub(super) async fn config(
        &self,
        tenant: &TenantId,
        metric: &str,
    ) -> Result<(Config, Option<Stored<Config>>)> {
        let usual = Config::usual(tenant, metric);
        let stored = self.read::<Config>(&usual.key()).await?;
        Ok((stored.as_ref().map_or(usual, |stored| stored.record.clone()), stored))
    }

    pub(super) async fn stored_configs(&self, tenant: &TenantId) -> Result<Vec<Config>> {
        let Key { partition, sort } = key_of(tenant, "config/");
        Ok(self.read_all(&partition, &sort).await?.into_iter().map(|stored| stored.record).collect())
    }

    /// So that a later metric of that code does not inherit a retention.
    pub(super) async fn forget_config(&self, tenant: &TenantId, metric: &str) -> Result<()> {
        Ok(self.storage.table.delete(&[Config::usual(tenant, metric).key()]).await?)
    }
}
