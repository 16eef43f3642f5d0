//! Databases and the feeds pulled from them. Only an operator may say what is connected to, or asked of it.

use axum::http::StatusCode;
use daybook_engine::{
    Database, FeedSettings, FeedView,
    access::{Deed, Log},
};
use daybook_readers::database::Connection;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path, Query},
    problem::Result,
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(set_database, Operate),
        route!(list_databases, Operate),
        route!(remove_database, Operate),
        route!(set_feed, Operate),
        route!(list_feeds, Operate),
        route!(get_feed, Operate),
        route!(remove_feed, Operate),
        route!(request_pull, Operate),
    ]
}

/// Does `work`, and puts it in the operators' audit log, as a tenant is not to learn of the database.
async fn audited<Output>(
    call: &Call<AnyTenant>,
    action: &'static str,
    details: serde_json::Value,
    work: impl Future<Output = daybook_engine::Result<Output>>,
) -> Result<Json<Output>> {
    Ok(Json(
        call.engine.audited(Log::Operators, &call.caller.actor, Deed::new(action, &details), work).await?,
    ))
}

fn tenant_name(call: &Call<AnyTenant>) -> Option<&str> {
    call.tenant.as_ref().map(|tenant| tenant.name.as_str())
}

/// Add or change a database
///
/// The connection string is named, and is never stored. It is first used by a pull.
#[utoipa::path(put, path = "/api/databases/{database}", tag = "feeds", params(("database" = String, Path)),
    request_body = Connection, responses((status = OK, description = "The database.", body = Database)))]
async fn set_database(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Json(connection): Json<Connection>,
) -> Result<Json<Database>> {
    connection.check()?;
    let details = json!({ "database": name, "connection": connection });
    audited(&call, "database.set", details, call.engine.set_database(&name, connection)).await
}

/// List databases
#[utoipa::path(get, path = "/api/databases", tag = "feeds", params(Paging),
    responses((status = OK, description = "A page of databases, by name.", body = List<Database>)))]
async fn list_databases(call: Call<AnyTenant>, paging: Paging) -> Result<Json<List<Database>>> {
    Ok(call.engine.databases(paging.after(), paging.limit()).await?.into())
}

/// Remove a database that no feed uses
#[utoipa::path(delete, path = "/api/databases/{database}", tag = "feeds", params(("database" = String, Path)),
    responses((status = OK, description = "The database that was removed.", body = Database)))]
async fn remove_database(call: Call<AnyTenant>, Path(name): Path<String>) -> Result<Json<Database>> {
    audited(&call, "database.remove", json!({ "database": name }), call.engine.remove_database(&name)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Consent {
    /// Allows another source for a feed that has been pulled. Events that the new source lacks are removed.
    #[serde(default)]
    replace: bool,
}

/// Add or change a feed
///
/// It is the chosen tenant's, unless it has a tenant column. What is left out takes its default.
#[utoipa::path(put, path = "/api/feeds/{feed}", tag = "feeds", params(("feed" = String, Path), Consent),
    request_body = FeedSettings, responses((status = OK, description = "The feed.", body = FeedView)))]
async fn set_feed(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Query(Consent { replace }): Query<Consent>,
    Json(settings): Json<FeedSettings>,
) -> Result<Json<FeedView>> {
    if settings.source.tenant_column.is_none() {
        call.clone().in_tenant()?;
    }
    let details =
        json!({ "feed": name, "tenant": tenant_name(&call), "replace": replace, "settings": settings });
    let work = call.engine.set_feed(&name, call.tenant.as_deref(), settings, replace);
    audited(&call, "feed.set", details, work).await
}

/// List feeds
///
/// All of them, or the chosen tenant's own.
#[utoipa::path(get, path = "/api/feeds", tag = "feeds", params(Paging),
    responses((status = OK, description = "A page of feeds, by name.", body = List<FeedView>)))]
async fn list_feeds(call: Call<AnyTenant>, paging: Paging) -> Result<Json<List<FeedView>>> {
    Ok(call.engine.feeds(call.tenant_id(), paging.after(), paging.limit()).await?.into())
}

/// Read a feed, and how far it is complete
///
/// The chosen tenant's own, or without a tenant the one that has a tenant column.
#[utoipa::path(get, path = "/api/feeds/{feed}", tag = "feeds", params(("feed" = String, Path)),
    responses((status = OK, description = "The feed.", body = FeedView)))]
async fn get_feed(call: Call<AnyTenant>, Path(name): Path<String>) -> Result<Json<FeedView>> {
    Ok(Json(call.engine.feed(&name, call.tenant_id()).await?))
}

/// Stop pulling a feed
///
/// Its events and seals stay.
#[utoipa::path(delete, path = "/api/feeds/{feed}", tag = "feeds", params(("feed" = String, Path)),
    responses((status = OK, description = "The feed that was removed.", body = FeedView)))]
async fn remove_feed(call: Call<AnyTenant>, Path(name): Path<String>) -> Result<Json<FeedView>> {
    let details = json!({ "feed": name, "tenant": tenant_name(&call) });
    audited(&call, "feed.remove", details, call.engine.remove_feed(&name, call.tenant_id())).await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PullRequest {
    /// Compares all of history and not only recent days, and removes every event whose row is gone.
    #[serde(default)]
    full: bool,
}

/// Pull a feed now
///
/// Read the feed until its state is no longer `pulling`.
#[utoipa::path(post, path = "/api/feeds/{feed}/pulls", tag = "feeds", params(("feed" = String, Path)),
    request_body = PullRequest, responses((status = ACCEPTED, description = "The feed.", body = FeedView)))]
async fn request_pull(
    call: Call<AnyTenant>,
    Path(name): Path<String>,
    Json(PullRequest { full }): Json<PullRequest>,
) -> Result<(StatusCode, Json<FeedView>)> {
    let details = json!({ "feed": name, "tenant": tenant_name(&call), "full": full });
    let work = call.engine.request_pull(&name, call.tenant_id(), full);
    Ok((StatusCode::ACCEPTED, audited(&call, "feed.pull", details, work).await?))
}
