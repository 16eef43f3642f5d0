//! Metrics and dimensions through the API. They join the catalogue that `daybook.toml` is applied to.

use daybook_model::{Catalogue, Decimal, Dimension, EntryKind, Metric, MetricType, Rule, quoted};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Number, checked_line};
use crate::{
    Engine, Kind, Result, Tenant,
    definitions::Edit,
    records::{Race, Transaction},
};

const NAME_CHARACTERS_MAX: usize = 256;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMetric {
    #[schema(example = "orders_taken")]
    pub metric_code: String,
    pub metric_name: Option<String>,
    /// By default `custom` if there is a formula, and else `count`.
    pub metric_type: Option<MetricType>,
    pub unit: Option<String>,
    /// Where each period's live counter starts.
    pub default_value: Option<Number>,
    /// Over other metrics' codes, with `+ - * /`, `abs` and `coalesce`.
    pub formula: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MetricView {
    pub metric_code: String,
    pub metric_name: String,
    pub metric_type: MetricType,
    pub unit: Option<String>,
    pub default_value: Decimal,
    pub formula: Option<String>,
    /// If not, it is worked out from other events or other metrics.
    pub takes_increments: bool,
    /// If not, a `daybook.toml` declares it.
    pub made_by_api: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DimensionView {
    #[schema(example = "user_id")]
    pub dimension_code: String,
    pub dimension_name: Option<String>,
}

impl NewMetric {
    fn metric(&self) -> Result<Metric> {
        Metric::check_name(&self.metric_code)?;
        let formula =
            self.formula.as_deref().filter(|text| !text.trim().is_empty()).map(str::parse).transpose()?;
        let usual = if formula.is_some() { MetricType::Custom } else { MetricType::Count };
        Ok(Metric {
            display_name: checked_line("metric_name", self.metric_name.as_deref(), NAME_CHARACTERS_MAX)?,
            unit: checked_line("unit", self.unit.as_deref(), NAME_CHARACTERS_MAX)?,
            default_value: self.default_value.map(|number| number.0).filter(|number| !number.is_zero()),
            ..Metric::of_type(&self.metric_code, self.metric_type.unwrap_or(usual), formula)?
        })
    }
}

impl MetricView {
    fn of(metric: &Metric, catalogue: &Catalogue) -> Self {
        Self {
            metric_code: metric.name.clone(),
            metric_name: metric.label().to_owned(),
            metric_type: metric.metric_type(),
            unit: metric.unit.clone(),
            default_value: metric.default_value.unwrap_or(Decimal::ZERO),
            formula: match &metric.rule {
                Rule::Formula(formula) if metric.parts.is_empty() => Some(formula.to_string()),
                _ => None,
            },
            takes_increments: !metric.increment_fields().is_empty(),
            made_by_api: catalogue.is_made_by_api((EntryKind::Metric, &metric.name)),
        }
    }
}

impl Engine {
    pub async fn metrics(&self, tenant: &Tenant) -> Result<Vec<MetricView>> {
        let catalogue = self.catalogue(tenant).await?;
        Ok(catalogue.metrics.iter().map(|metric| MetricView::of(metric, &catalogue)).collect())
    }

    pub async fn dimensions(&self, tenant: &Tenant) -> Result<Vec<DimensionView>> {
        let view = |Dimension { name, display_name }| DimensionView {
            dimension_code: name,
            dimension_name: display_name,
        };
        Ok(self.catalogue(tenant).await?.dimensions.into_iter().map(view).collect())
    }

    /// Creates the metric, or replaces the one that the API made under its code.
    pub async fn define_metric(&self, tenant: &Tenant, new: &NewMetric) -> Result<MetricView> {
        let metric = new.metric()?;
        self.edit_until_won(tenant, |whole, _| {
            let was = whole.metric(&metric.name).ok().filter(|was| !was.increment_fields().is_empty());
            if let Some(was) = was.filter(|was| was.increment_fields() != metric.increment_fields()) {
                return Err(Kind::Conflict.because(format!(
                    "`{}` is of type {}, and as {} it would ignore its increments so far; choose another code",
                    was.name,
                    was.metric_type(),
                    metric.metric_type()
                )));
            }
            Ok(Edit { put: Catalogue { metrics: vec![metric.clone()], ..Catalogue::default() }, ..Edit::default() })
        })
        .await?;
        Ok(MetricView::of(&metric, &self.catalogue(tenant).await?))
    }

    pub async fn define_dimension(&self, tenant: &Tenant, new: &DimensionView) -> Result<DimensionView> {
        let name = checked_line("dimension_name", new.dimension_name.as_deref(), NAME_CHARACTERS_MAX)?;
        let put = Catalogue {
            dimensions: vec![Dimension::new(&new.dimension_code, name.clone())?],
            ..Catalogue::default()
        };
        self.edit_until_won(tenant, |_, _| Ok(Edit { put: put.clone(), ..Edit::default() })).await?;
        Ok(DimensionView { dimension_name: name, ..new.clone() })
    }

    /// Takes something that the API made out of the catalogue. Its events and published reports stay.
    pub async fn withdraw(&self, tenant: &Tenant, kind: EntryKind, code: &str) -> Result<()> {
        if !self
            .catalogue(tenant)
            .await?
            .entries()
            .iter()
            .any(|entry| (entry.kind, entry.name) == (kind, code))
        {
            return Err(Kind::NotFound.because(format!("there is no {kind} {}", quoted(code))));
        }
        let key = (if kind == EntryKind::Ranking { EntryKind::Report } else { kind }, code.to_owned());
        self.edit_until_won(tenant, |_, _| Ok(Edit { withdrawn: vec![key.clone()], ..Edit::default() }))
            .await?;
        if kind == EntryKind::Metric {
            self.forget_config(&tenant.id, code).await?;
        }
        Ok(())
    }

    pub(super) async fn edit_until_won(
        &self,
        tenant: &Tenant,
        edit: impl Fn(&Catalogue, &mut Transaction) -> Result<Edit> + Sync,
    ) -> Result<()> {
        let mut attempts = self.host.attempts("changing definitions");
        while self.edit_catalogue(&tenant.id, &edit).await? == Race::Lost {
            attempts.lost().await?;
        }
        Ok(())
    }
}
