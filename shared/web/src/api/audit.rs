use daybook_engine::access::AuditEntry;

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging},
    problem::Result,
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![route!(list_audit_log, Administer)]
}

/// Read the audit log
///
/// The newest entry comes first. An operator who names no tenant reads the operators' own log.
#[utoipa::path(get, path = "/api/audit", tag = "access", params(Paging),
    responses((status = OK, description = "A page of entries.", body = List<AuditEntry>)))]
async fn list_audit_log(call: Call<AnyTenant>, paging: Paging) -> Result<Json<List<AuditEntry>>> {
    Ok(call.engine.audit_log(call.tenant.as_deref(), paging.after(), paging.limit()).await?.into())
}
