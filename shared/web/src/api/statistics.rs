//! Live statistics: metrics, increments, queries, rankings, resets and retention.

use axum::http::{StatusCode, Uri};
use daybook_engine::{
    Receipt,
    statistics::{
        ConfigChange, ConfigView, Counter, DimensionView, Increment, Leader, MetricView, NewMetric, Purge,
        PurgeRequest, RankingRequest, Reset, ResetRequest, Selection, Snapshot, SnapshotState, Target,
    },
};
use daybook_model::EntryKind;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    extract::{Call, Json, List, Paging, Path, Query, RawBody},
    problem::Result,
    route::{Route, route},
};

const TOP_DEFAULT: u32 = 10;

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(list_metrics, ReadEvents),
        route!(define_metric, Administer),
        route!(withdraw_metric, Administer),
        route!(list_dimensions, ReadEvents),
        route!(define_dimension, Administer),
        route!(withdraw_dimension, Administer),
        route!(increment_one, Send).replaying_itself(),
        route!(increment_many, Send).replaying_itself(),
        route!(list_counters, ReadEvents),
        route!(list_leaders, ReadEvents),
        route!(get_snapshot, ReadEvents),
        route!(make_snapshot, Administer),
        route!(withdraw_ranking, Administer),
        route!(list_configs, ReadEvents),
        route!(configure_metric, Administer),
        route!(describe_target, Send),
        route!(list_resets, ReadEvents),
        route!(reset_counters, Administer),
        route!(purge_events, Administer),
    ]
}

fn whole<T>(items: Vec<T>) -> Json<List<T>> {
    Json(List { items, next: None })
}

/// List the metrics
///
/// Those that a `daybook.toml` declares are among them.
#[utoipa::path(get, path = "/api/stats/metric/", tag = "statistics",
    responses((status = OK, description = "All of them.", body = List<MetricView>)))]
async fn list_metrics(call: Call) -> Result<Json<List<MetricView>>> {
    Ok(whole(call.engine.metrics(&call.tenant).await?))
}

/// Define a metric
///
/// It replaces one that was made here under the same code.
#[utoipa::path(post, path = "/api/stats/metric/", tag = "statistics", request_body = NewMetric,
    responses((status = OK, description = "The metric.", body = MetricView)))]
async fn define_metric(call: Call, Json(new): Json<NewMetric>) -> Result<Json<MetricView>> {
    Ok(Json(call.audited("define metric", &new, call.engine.define_metric(&call.tenant, &new)).await?))
}

/// List the dimensions
#[utoipa::path(get, path = "/api/stats/dimension/", tag = "statistics",
    responses((status = OK, description = "All of them.", body = List<DimensionView>)))]
async fn list_dimensions(call: Call) -> Result<Json<List<DimensionView>>> {
    Ok(whole(call.engine.dimensions(&call.tenant).await?))
}

/// Define a dimension
#[utoipa::path(post, path = "/api/stats/dimension/", tag = "statistics", request_body = DimensionView,
    responses((status = OK, description = "The dimension.", body = DimensionView)))]
async fn define_dimension(call: Call, Json(new): Json<DimensionView>) -> Result<Json<DimensionView>> {
    Ok(Json(call.audited("define dimension", &new, call.engine.define_dimension(&call.tenant, &new)).await?))
}

#[derive(Serialize, ToSchema)]
struct Withdrawn {
    kind: EntryKind,
    code: String,
}

async fn withdraw(call: Call, kind: EntryKind, code: String) -> Result<Json<Withdrawn>> {
    let withdrawn = Withdrawn { kind, code };
    call.audited("withdraw", &withdrawn, call.engine.withdraw(&call.tenant, kind, &withdrawn.code)).await?;
    Ok(Json(withdrawn))
}

/// Remove a metric that was made here
///
/// Its increments stay, and count again if it is defined again.
#[utoipa::path(delete, path = "/api/stats/metric/{code}", tag = "statistics", params(("code" = String, Path)),
    responses((status = OK, description = "It is removed.", body = Withdrawn)))]
async fn withdraw_metric(call: Call, Path(code): Path<String>) -> Result<Json<Withdrawn>> {
    withdraw(call, EntryKind::Metric, code).await
}

/// Remove a dimension that was made here
#[utoipa::path(delete, path = "/api/stats/dimension/{code}", tag = "statistics", params(("code" = String, Path)),
    responses((status = OK, description = "It is removed.", body = Withdrawn)))]
async fn withdraw_dimension(call: Call, Path(code): Path<String>) -> Result<Json<Withdrawn>> {
    withdraw(call, EntryKind::Dimension, code).await
}

/// Remove a ranking that was made here
///
/// `code` is a snapshot's `report`. What it has published stays, and is no longer revised.
#[utoipa::path(delete, path = "/api/stats/ranking/{code}", tag = "statistics", params(("code" = String, Path)),
    responses((status = OK, description = "It is removed.", body = Withdrawn)))]
async fn withdraw_ranking(call: Call, Path(code): Path<String>) -> Result<Json<Withdrawn>> {
    withdraw(call, EntryKind::Ranking, code).await
}

/// Increment or decrement a metric
#[utoipa::path(post, path = "/api/stats/increment/", tag = "statistics", request_body = Increment,
    responses((status = OK, description = "It is durable, and in every query from now on.", body = Receipt)))]
async fn increment_one(call: Call, RawBody(body): RawBody) -> Result<Json<Receipt>> {
    let (increments, key) = ([Json::parse(&body)?.0], call.key_for(&body));
    Ok(Json(call.engine.increment(&call.tenant, &increments, None, key.as_ref()).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Increments {
    #[schema(max_items = 10_000)]
    increments: Vec<Increment>,
    /// For those that have none of their own.
    date: Option<String>,
}

/// Make several increments, all or none
#[utoipa::path(post, path = "/api/stats/increment/multi/", tag = "statistics", request_body = Increments,
    responses((status = OK, description = "They are durable, and in every query from now on.", body = Receipt)))]
async fn increment_many(call: Call, RawBody(body): RawBody) -> Result<Json<Receipt>> {
    let (Json(Increments { increments, date }), key) = (Json::parse(&body)?, call.key_for(&body));
    Ok(Json(call.engine.increment(&call.tenant, &increments, date.as_deref(), key.as_ref()).await?))
}

/// Read live counters
///
/// There is one item for each period and each set of dimension values that has increments in it.
#[utoipa::path(get, path = "/api/stats/query/", tag = "statistics", params(Selection, Paging),
    responses((status = OK, description = "A page of them.", body = List<Counter>)))]
async fn list_counters(call: Call, paging: Paging, uri: Uri) -> Result<Json<List<Counter>>> {
    let Query(selection) = Query::besides(&uri, &["after", "limit"])?;
    Ok(call.engine.counters(&call.tenant, &selection, paging.after(), paging.limit()).await?.into())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Contest {
    /// Without it, the answer is the total itself.
    dimension_key: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 10)]
    top_n: Option<u32>,
}

/// Read the live top list of a dimension
///
/// Totals are over all the selected periods. Increments without the dimension are left out.
#[utoipa::path(get, path = "/api/stats/aggregate/", tag = "statistics", params(Selection, Contest),
    responses((status = OK, description = "The largest first.", body = List<Leader>)))]
async fn list_leaders(call: Call, Query(contest): Query<Contest>, uri: Uri) -> Result<Json<List<Leader>>> {
    let Query(selection) = Query::besides(&uri, &["dimension_key", "top_n"])?;
    let (key, top) = (contest.dimension_key.as_deref(), contest.top_n.unwrap_or(TOP_DEFAULT));
    Ok(whole(call.engine.leaders(&call.tenant, &selection, key, top).await?))
}

/// Read a ranking snapshot
///
/// Where several fit, a published one comes first, then one with the config's filter, then the latest.
#[utoipa::path(get, path = "/api/stats/ranking/", tag = "statistics", params(RankingRequest),
    responses((status = OK, description = "The snapshot.", body = Snapshot)))]
async fn get_snapshot(call: Call, Query(request): Query<RankingRequest>) -> Result<Json<Snapshot>> {
    Ok(Json(call.engine.snapshot(&call.tenant, &request).await?))
}

/// Make a ranking snapshot
///
/// That of a finished period is published, and revised like a report. Any other is provisional.
#[utoipa::path(post, path = "/api/stats/ranking/", tag = "statistics", request_body = RankingRequest,
    responses((status = OK, description = "The snapshot.", body = Snapshot),
        (status = ACCEPTED, description = "Its run is still under way.", body = Snapshot)))]
async fn make_snapshot(
    call: Call,
    Json(request): Json<RankingRequest>,
) -> Result<(StatusCode, Json<Snapshot>)> {
    let make = Box::pin(call.engine.make_snapshot(&call.tenant, &request, &call.caller.actor));
    let snapshot = call.audited("snapshot", &request, make).await?;
    Ok((
        if snapshot.state == SnapshotState::Pending { StatusCode::ACCEPTED } else { StatusCode::OK },
        Json(snapshot),
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OfMetric {
    /// Only this metric's.
    metric_code: Option<String>,
}

/// List how each metric is reset, ranked and retained
#[utoipa::path(get, path = "/api/stats/config/", tag = "statistics", params(OfMetric),
    responses((status = OK, description = "One for each metric.", body = List<ConfigView>)))]
async fn list_configs(call: Call, Query(of): Query<OfMetric>) -> Result<Json<List<ConfigView>>> {
    let mut configs = call.engine.configs(&call.tenant).await?;
    if let Some(code) = of.metric_code {
        call.engine.catalogue(&call.tenant).await?.metric(&code)?;
        configs.retain(|config| config.metric_code == code);
    }
    Ok(whole(configs))
}

/// Set how a metric is reset, ranked and retained
#[utoipa::path(post, path = "/api/stats/config/", tag = "statistics", request_body = ConfigChange,
    responses((status = OK, description = "Its whole config.", body = ConfigView)))]
async fn configure_metric(call: Call, Json(change): Json<ConfigChange>) -> Result<Json<ConfigView>> {
    Ok(Json(call.audited("configure", &change, call.engine.configure(&call.tenant, &change)).await?))
}

/// Give a ranked target a name and an avatar
///
/// A snapshot keeps those that its targets had when it was made.
#[utoipa::path(post, path = "/api/stats/target/", tag = "statistics", request_body = Target,
    responses((status = OK, description = "The target.", body = Target)))]
async fn describe_target(call: Call, Json(target): Json<Target>) -> Result<Json<Target>> {
    Ok(Json(call.engine.describe_target(&call.tenant, &target).await?))
}

/// List the resets of some periods
#[utoipa::path(get, path = "/api/stats/reset/", tag = "statistics", params(Selection),
    responses((status = OK, description = "The latest thousand, by hand and by schedule.", body = List<Reset>)))]
async fn list_resets(call: Call, Query(selection): Query<Selection>) -> Result<Json<List<Reset>>> {
    Ok(whole(call.engine.resets(&call.tenant, &selection).await?))
}

/// Zero the live counters of a day or a month
///
/// Only `since_reset` changes: values, rankings and reports are as before.
#[utoipa::path(post, path = "/api/stats/reset/", tag = "statistics", request_body = ResetRequest,
    responses((status = OK, description = "The reset.", body = Reset)))]
async fn reset_counters(call: Call, Json(request): Json<ResetRequest>) -> Result<Json<Reset>> {
    let reset = Box::pin(call.engine.reset(&call.tenant, &request, &call.caller.actor));
    Ok(Json(call.audited("reset", &request, reset).await?))
}

/// Purge old events
///
/// This cannot be undone. Published reports and lifetime totals remain. Queries, reruns and late
/// events for the purged periods are refused from then on.
#[utoipa::path(post, path = "/api/stats/purge/", tag = "statistics", request_body = PurgeRequest,
    responses((status = OK, description = "What goes.", body = Purge)))]
async fn purge_events(call: Call, Json(request): Json<PurgeRequest>) -> Result<Json<Purge>> {
    let purge = Box::pin(call.engine.purge(&call.tenant, &request));
    Ok(Json(if request.dry_run { purge.await? } else { call.audited("purge", &request, purge).await? }))
}
