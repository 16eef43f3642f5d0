use std::slice::from_ref;

use axum::http::Method;
use daybook_engine::statistics::{self, ConfigView, DimensionView, MetricView};
use serde::Serialize;
use serde_json::{Value, json};

use super::as_filter;
use crate::{
    commands::pair,
    failure::Result,
    session::Session,
    table::{Table, cell},
};

#[derive(clap::Args, Serialize)]
pub struct Metric {
    /// Without it, the metrics are listed
    #[arg(value_name = "CODE")]
    metric_code: Option<String>,
    /// [default: count, or custom with a formula]
    #[arg(long = "type", value_name = "TYPE", requires = "metric_code")]
    metric_type: Option<daybook_model::MetricType>,
    /// What people call it
    #[arg(long = "name", value_name = "NAME", requires = "metric_code")]
    metric_name: Option<String>,
    #[arg(long, requires = "metric_code")]
    unit: Option<String>,
    /// Where each period's live counter starts
    #[arg(long = "default", value_name = "NUMBER", requires = "metric_code", allow_negative_numbers = true)]
    default_value: Option<statistics::Number>,
    /// Over other metrics, as in "income / orders_taken"
    #[arg(long, requires = "metric_code")]
    formula: Option<String>,
}

impl Metric {
    pub async fn run(self, session: &Session) -> Result {
        let (client, path) = (&session.client, &["stats", "metric"]);
        match self.metric_code {
            Some(_) => {
                session.print(&client.post(path, &self).json().await?, |metric| metrics(from_ref(metric)))
            }
            None => session.print_list(&client.get(path).whole_list().await?, "No metrics yet.", metrics),
        }
    }
}

fn metrics(metrics: &[MetricView]) -> Table {
    let mut table = Table::new(["code", "name", "type", "unit", "default", "formula", "from"]);
    for metric in metrics {
        table.row([
            metric.metric_code.clone(),
            metric.metric_name.clone(),
            metric.metric_type.to_string(),
            cell(metric.unit.as_ref()),
            metric.default_value.to_string(),
            cell(metric.formula.as_ref()),
            if metric.made_by_api { "the API" } else { "a file" }.to_owned(),
        ]);
    }
    table
}

#[derive(clap::Args, Serialize)]
pub struct Dimension {
    /// Without it, the dimensions are listed
    #[arg(value_name = "CODE")]
    dimension_code: Option<String>,
    /// What people call it
    #[arg(long = "name", value_name = "NAME", requires = "dimension_code")]
    dimension_name: Option<String>,
}

impl Dimension {
    pub async fn run(self, session: &Session) -> Result {
        let (client, path) = (&session.client, &["stats", "dimension"]);
        match self.dimension_code {
            Some(_) => session
                .print(&client.post(path, &self).json().await?, |dimension| dimensions(from_ref(dimension))),
            None => {
                session.print_list(&client.get(path).whole_list().await?, "No dimensions yet.", dimensions)
            }
        }
    }
}

fn dimensions(dimensions: &[DimensionView]) -> Table {
    let mut table = Table::new(["code", "name"]);
    for DimensionView { dimension_code, dimension_name } in dimensions {
        table.row([dimension_code, &cell(dimension_name.as_ref())]);
    }
    table
}

#[derive(clap::Args, Serialize)]
pub struct Config {
    /// Without it, every metric's config is listed. What is not given stays as it is
    #[arg(value_name = "METRIC")]
    metric_code: Option<String>,
    /// Zero the live counter by --reset-cron, or else as each day starts
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", requires = "metric_code")]
    auto_reset: Option<bool>,
    /// Five fields, in the tenant's zone, as in "0 4 * * *"
    #[arg(long, value_name = "CRON", requires = "metric_code")]
    reset_cron: Option<String>,
    /// Publish a ranking of each finished day and month
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", requires = "metric_code")]
    enable_ranking: Option<bool>,
    /// How many targets that ranking has
    #[arg(long = "top", value_name = "N", requires = "metric_code")]
    ranking_top_n: Option<u32>,
    /// The dimension whose values it ranks
    #[arg(long = "by", value_name = "DIMENSION", requires = "metric_code")]
    ranking_dimension_key: Option<String>,
    /// It ranks only increments with this value; repeatable
    #[arg(long = "where", value_name = "DIMENSION=VALUE", value_parser = pair, requires = "metric_code")]
    #[serde(serialize_with = "as_filter", skip_serializing_if = "Vec::is_empty")]
    ranking_filter: Vec<String>,
    /// Purge its events after this many days; 0 keeps everything
    #[arg(long, value_name = "DAYS", requires = "metric_code")]
    retention_days: Option<u32>,
}

impl Config {
    pub async fn run(self, session: &Session) -> Result {
        let (client, path) = (&session.client, &["stats", "config"]);
        let mut change: serde_json::Map<String, Value> =
            serde_json::from_value(json!(self)).unwrap_or_default();
        change.retain(|_, value| !value.is_null());
        if change.len() > 1 {
            return session
                .print(&client.post(path, &change).json().await?, |config| configs(from_ref(config)));
        }
        let listed = client.get(path).query(&[("metric_code", self.metric_code)]).whole_list().await?;
        session.print_list(&listed, "No metrics yet.", configs)
    }
}

fn configs(configs: &[ConfigView]) -> Table {
    let mut table = Table::new(["metric", "reset", "ranking", "retention"]);
    for config in configs {
        let reset = config.auto_reset.then(|| config.reset_cron.as_deref().unwrap_or("as each day starts"));
        let ranking = config.enable_ranking.then(|| {
            let filter = Some(&config.ranking_filter).filter(|filter| !filter.0.is_empty());
            let condition = cell(filter.map(|filter| format!(" where {}", json!(filter))));
            format!(
                "top {} by {}{condition}",
                config.ranking_top_n,
                cell(config.ranking_dimension_key.as_ref())
            )
        });
        let retention = config.retention_days.map(|days| match config.retention_held_by.join(", ") {
            none if none.is_empty() => format!("{days} days"),
            others => format!("{days} days, once these have a retention too: {others}"),
        });
        table.row([config.metric_code.clone(), cell(reset), cell(ranking), cell(retention)]);
    }
    table
}

#[derive(clap::Args, Serialize)]
pub struct Target {
    #[arg(value_name = "DIMENSION")]
    dimension_key: String,
    #[arg(value_name = "VALUE")]
    target_id: String,
    #[arg(long = "name", value_name = "NAME")]
    target_name: Option<String>,
    #[arg(long = "avatar", value_name = "URL")]
    target_avatar: Option<String>,
}

impl Target {
    pub async fn run(self, session: &Session) -> Result {
        let target: statistics::Target = session.client.post(&["stats", "target"], &self).json().await?;
        session.print(&target, |target| format!("Snapshots from now on describe {} so.", target.target_id.0))
    }
}

#[derive(clap::Args)]
pub struct Remove {
    #[arg(value_parser = ["metric", "dimension", "ranking"])]
    kind: String,
    code: String,
}

impl Remove {
    pub async fn run(self, session: &Session) -> Result {
        let removed: Value =
            session.client.request(Method::DELETE, &["stats", &self.kind, &self.code]).json().await?;
        session.print(&removed, |_| {
            format!("Removed {} {}. Events and published reports stay.", self.kind, self.code)
        })
    }
}
