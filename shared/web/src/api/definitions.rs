use std::collections::BTreeMap;

use daybook_engine::{
    Applied, ApplyOptions, DefinitionChange, Scope,
    access::{Deed, Log},
};
use daybook_model::{DefinitionFile, PeriodKind, Subject};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::{
    extract::{AnyTenant, Call, Json, List, Query, RawBody},
    problem::{Problem, Result},
    route::{Route, route},
};

const APPLY: &str = "apply";
const ENTRIES_AT_ONCE: usize = 64;

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(apply_definitions, Administer),
        route!(get_definitions, ReadEvents),
        route!(list_reports, ReadReports),
    ]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct How {
    /// Shows the changes, and makes none.
    #[serde(default)]
    dry_run: bool,
    /// Removes the definitions that the file lacks.
    #[serde(default)]
    prune: bool,
}

/// Apply a `daybook.toml`
///
/// For one tenant, the file may change only that tenant, and need not name it.
#[utoipa::path(post, path = "/api/definitions", tag = "definitions", params(How),
    request_body(content = String, content_type = "text/plain",
        example = "[metrics]\norders = { aggregate = \"count\" }\n"),
    responses((status = OK, description = "What changed.", body = Applied)))]
async fn apply_definitions(
    call: Call<AnyTenant>,
    Query(how): Query<How>,
    RawBody(body): RawBody,
) -> Result<Json<Applied>> {
    let text = str::from_utf8(&body).map_err(|_| Problem::invalid("definitions must be saved as UTF-8"))?;
    let file = DefinitionFile::parse(text)?;
    if let Some(tenant) = &call.tenant {
        call.engine.check_destinations(tenant, &call.caller, &file.catalogue).await?;
    }
    let scope = call.tenant_id().cloned().map_or(Scope::Everything, Scope::Tenant);
    let mut options = ApplyOptions { dry_run: true, prune: how.prune, scope };
    let foreseen = call.engine.apply(&file, &options).await?;
    if how.dry_run {
        return Ok(Json(foreseen));
    }
    options.dry_run = false;
    let work = call.engine.apply(&file, &options);
    let home = (!foreseen.changes.is_empty()).then(|| Log::of(call.tenant_id()));
    let applied = match &home {
        Some(log) => {
            let deed = Deed::new(APPLY, &json!({ "changes": foreseen.changes }));
            call.engine.audited(log.clone(), &call.caller.actor, deed, work).await?
        }
        None => work.await?,
    };
    if !matches!(home, Some(Log::Tenant(_))) {
        tell_owners(&call, &applied.changes).await?;
    }
    Ok(Json(applied))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Owner<'a> {
    Group(&'a str),
    Tenant(&'a str),
}

/// Gives each group and tenant its own share of the changes, which names no other tenant.
async fn tell_owners(call: &Call<AnyTenant>, changes: &[DefinitionChange]) -> Result<()> {
    let mut shares = BTreeMap::<Owner, Vec<DefinitionChange>>::new();
    for change in changes {
        let anonymous = DefinitionChange { tenants: Vec::new(), ..change.clone() };
        let tenants = change.tenants.iter().map(|tenant| Owner::Tenant(tenant));
        for owner in tenants.chain(change.group.as_deref().map(Owner::Group)) {
            shares.entry(owner).or_default().push(anonymous.clone());
        }
    }
    let tell = async |(owner, changes): (Owner<'_>, Vec<DefinitionChange>)| {
        let log = match owner {
            Owner::Group(group) => Log::Group(group.to_owned()),
            Owner::Tenant(name) => Log::Tenant(call.engine.tenant(name).await?.record.id),
        };
        call.engine.audit(log, &call.caller.actor, Deed::new(APPLY, &json!({ "changes": changes }))).await
    };
    let entries: Vec<_> = shares.into_iter().map(tell).collect();
    Ok(stream::iter(entries).buffer_unordered(ENTRIES_AT_ONCE).try_collect().await?)
}

/// Read a tenant's definitions
#[utoipa::path(get, path = "/api/definitions", tag = "definitions",
    responses((status = OK, description = "Its metrics, reports, rankings and mappings, its group's included.", body = Object)))]
async fn get_definitions(call: Call) -> Result<Json<daybook_model::Catalogue>> {
    let mut catalogue = call.engine.catalogue(&call.tenant).await?;
    // Viewers read this, and an address can hold a token.
    catalogue.subscriptions.clear();
    catalogue.made_by_api.retain(|(kind, _)| *kind != daybook_model::EntryKind::Subscription);
    Ok(Json(catalogue))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportSummary {
    pub report: String,
    /// What people call it.
    pub name: String,
    /// `report` or `ranking`.
    pub kind: String,
    pub period: PeriodKind,
    pub metrics: Vec<String>,
    pub definition_version: u32,
}

/// List the reports and rankings that this key may read
#[utoipa::path(get, path = "/api/reports", tag = "reports",
    responses((status = OK, description = "All of them.", body = List<ReportSummary>)))]
async fn list_reports(call: Call) -> Result<Json<List<ReportSummary>>> {
    let definitions =
        call.engine.definitions(&call.tenant).await?.into_iter().map(|current| current.definition);
    let items = definitions.filter(|definition| call.caller.may_read(definition.name())).map(|definition| {
        ReportSummary {
            report: definition.name().to_owned(),
            name: definition.subject.label().to_owned(),
            kind: if matches!(definition.subject, Subject::Ranking(_)) { "ranking" } else { "report" }
                .to_owned(),
            period: definition.schedule().period,
            metrics: definition.subject.shown_metrics().to_vec(),
            definition_version: definition.version,
        }
    });
    Ok(Json(List { items: items.collect(), next: None }))
}
