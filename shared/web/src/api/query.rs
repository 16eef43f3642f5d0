use std::collections::BTreeMap;

use daybook_engine::{LiveFigures, LiveQuery};
use daybook_model::{Filter, PeriodKind, quoted};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use crate::{
    extract::{Call, Json, Query},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![route!(query_live, ReadEvents)]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Question {
    #[param(min_items = 1, example = json!(["gross"]))]
    metric: Vec<String>,
    /// A date, or any period's label.
    #[param(example = "2026-06-11")]
    date: String,
    /// The last date, inclusive.
    to: Option<String>,
    /// The fields to group by.
    #[serde(default)]
    by: Vec<String>,
    /// Gives a row for each such period.
    #[param(inline)]
    every: Option<PeriodKind>,
    /// `FIELD=VALUE` or `FIELD!=VALUE`. A field that is named again may have any of those values.
    #[serde(default, rename = "where")]
    conditions: Vec<String>,
}

/// Ask for live figures
///
/// They include every event that has been acknowledged.
#[utoipa::path(get, path = "/api/query", tag = "reports", params(Question),
    responses((status = OK, description = "Rows and totals.", body = LiveFigures)))]
async fn query_live(call: Call, Query(question): Query<Question>) -> Result<Json<LiveFigures>> {
    let Question { metric: metrics, date, to, by, every, conditions } = question;
    let query = LiveQuery { metrics, date, to, by, every, filter: filter(&conditions)? };
    Ok(Json(call.engine.query(&call.tenant, &query).await?))
}

/// It goes by way of a definition's `where`, so that both mean the same.
fn filter(conditions: &[String]) -> Result<Filter> {
    let mut fields = BTreeMap::<&str, (bool, Vec<&str>)>::new();
    for condition in conditions {
        let (field, value) = split_pair("where", condition)?;
        let (field, is_negated) = field.strip_suffix('!').map_or((field, false), |field| (field, true));
        let (were_negated, values) = fields.entry(field).or_insert((is_negated, Vec::new()));
        if *were_negated != is_negated {
            return Err(Problem::invalid(format!("where: {} has both = and !=; keep one", quoted(field))));
        }
        values.push(value);
    }
    let written = fields.into_iter().map(|(field, (is_negated, values))| {
        (field, if is_negated { json!({ "not": values }) } else { json!(values) })
    });
    serde_json::from_value(written.collect()).map_err(|error| Problem::invalid(format!("where: {error}")))
}

pub(super) fn split_pair<'a>(parameter: &str, pair: &'a str) -> Result<(&'a str, &'a str)> {
    let halves = pair.split_once('=').filter(|(field, _)| !field.is_empty());
    halves.ok_or_else(|| Problem::invalid(format!("{parameter}: write {} as FIELD=VALUE", quoted(pair))))
}
