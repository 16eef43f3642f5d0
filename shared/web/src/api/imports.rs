//! Imports: a file is uploaded in parts, then submitted, and workers read it.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use daybook_engine::{Import, ImportRequest, Upload, UploadFile, access::Permission};
use daybook_model::quoted;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::{
    extract::{AnyTenant, Call, Json, List, Paging, Path, RawBody, Reason, Reasoned},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(crate) const PART_BYTES_MAX: usize = 16 << 20;

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(begin_upload, Send),
        route!(get_part_link, Send),
        route!(put_part, Send).taking_bytes(PART_BYTES_MAX).replaying_itself(),
        route!(submit_upload, Send),
        route!(get_upload, Send),
        route!(list_imports, ReadEvents),
        route!(undo_import, Administer),
    ]
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadRequest {
    pub files: Vec<UploadFile>,
    #[serde(default)]
    pub import: ImportRequest,
}

/// Begin an import
///
/// Cut each file into parts of `part_bytes`, numbered from 0 through all the files in order. Only an operator
/// may name no tenant, for a file with a tenant column. `replace` withdraws events, so it needs an admin.
#[utoipa::path(post, path = "/api/uploads", tag = "imports", request_body = UploadRequest,
    responses((status = CREATED, description = "The upload, which awaits its parts.", body = Upload)))]
async fn begin_upload(
    call: Call<AnyTenant>,
    Json(request): Json<UploadRequest>,
) -> Result<(StatusCode, Json<Upload>)> {
    let UploadRequest { files, mut import } = request;
    if import.replace {
        call.caller.require(Permission::Administer)?;
    }
    if let Some(tenant) = &call.tenant {
        if import.tenant.as_ref().is_some_and(|named| *named != tenant.name) {
            return Err(Problem::forbidden(format!("this request is for the tenant `{}` only", tenant.name)));
        }
        import.tenant = Some(tenant.name.clone());
    }
    Ok((StatusCode::CREATED, Json(call.engine.begin_upload(import, files).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PartPath {
    upload: String,
    part: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PartLink {
    /// Where to `PUT` the part, without a key. If null, `PUT` it to this same address.
    pub url: Option<String>,
    /// Send these with it, verbatim.
    pub headers: BTreeMap<String, String>,
}

/// Ask where to send a part
#[utoipa::path(get, path = "/api/uploads/{upload}/parts/{part}", tag = "imports", params(PartPath),
    responses((status = OK, description = "A link that lasts minutes, if storage has such links.", body = PartLink)))]
async fn get_part_link(call: Call<AnyTenant>, Path(path): Path<PartPath>) -> Result<Json<PartLink>> {
    let link = call.engine.upload_link(&visible_upload(&call, &path.upload).await?, path.part).await?;
    let (url, headers) = link.map(|link| (link.url, link.headers)).unzip();
    Ok(Json(PartLink { url, headers: headers.into_iter().flatten().collect() }))
}

/// Send a part
///
/// Sending the same bytes again changes nothing.
#[utoipa::path(put, path = "/api/uploads/{upload}/parts/{part}", tag = "imports", params(PartPath),
    request_body(content_type = "application/octet-stream"),
    responses((status = NO_CONTENT, description = "The part is stored.")))]
async fn put_part(
    call: Call<AnyTenant>,
    Path(path): Path<PartPath>,
    RawBody(bytes): RawBody,
) -> Result<StatusCode> {
    call.engine.upload_part(&visible_upload(&call, &path.upload).await?, path.part, bytes).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Submission {
    /// Each part's SHA-256, in hexadecimal.
    sha256: Vec<String>,
}

/// Submit an upload for import
#[utoipa::path(post, path = "/api/uploads/{upload}/submit", tag = "imports", params(("upload" = String, Path)),
    request_body = Submission,
    responses((status = ACCEPTED, description = "The upload. Read it until it is done or has failed.", body = Upload)))]
async fn submit_upload(
    call: Call<AnyTenant>,
    Path(id): Path<String>,
    Json(submission): Json<Submission>,
) -> Result<(StatusCode, Json<Upload>)> {
    let upload = visible_upload(&call, &id).await?;
    let names: Vec<&str> = upload.files.iter().map(|file| file.name.as_str()).collect();
    let submit = call.engine.submit_upload(&id, submission.sha256);
    let upload = call.engine.audited_import(&call.caller.actor, &upload.request, &names, submit).await?;
    Ok((StatusCode::ACCEPTED, Json(upload)))
}

/// Read an upload
#[utoipa::path(get, path = "/api/uploads/{upload}", tag = "imports", params(("upload" = String, Path)),
    responses((status = OK, description = "Its progress, and at last its receipt or its error.", body = Upload)))]
async fn get_upload(call: Call<AnyTenant>, Path(id): Path<String>) -> Result<Json<Upload>> {
    Ok(Json(visible_upload(&call, &id).await?))
}

/// Another tenant's upload does not exist.
async fn visible_upload(call: &Call<AnyTenant>, id: &str) -> Result<Upload> {
    let upload = call.engine.upload(id).await?;
    if call.tenant_id().is_some_and(|own| upload.tenant_id.as_ref() != Some(own)) {
        return Err(Problem::not_found(format!("there is no upload {}", quoted(id))));
    }
    Ok(upload)
}

/// List imports
#[utoipa::path(get, path = "/api/imports", tag = "imports", params(Paging),
    responses((status = OK, description = "A page of imports, newest first.", body = List<Import>)))]
async fn list_imports(call: Call, paging: Paging) -> Result<Json<List<Import>>> {
    Ok(call.engine.imports(&call.tenant, paging.after()).await?.into())
}

/// Undo an import
///
/// What it added goes, what it replaced returns, and the file can be imported again.
#[utoipa::path(post, path = "/api/imports/{import}/void", tag = "imports", params(("import" = String, Path)),
    request_body = Reasoned, responses((status = OK, description = "The import.", body = Import)))]
async fn undo_import(
    call: Call,
    Path(import): Path<String>,
    Json(request): Json<Reasoned>,
) -> Result<Json<Import>> {
    let Reason(reason) = &request.reason;
    let undo = call.engine.undo_import(&call.tenant, &import, reason);
    Ok(Json(call.audited("void", &json!({ "import": import, "reason": reason }), undo).await?))
}
