//! Uploading a file, its preview, and the imports so far. `upload.js` cuts the file into parts.

use askama::Template;
use axum::{Extension, http::Method, response::Response};
use daybook_engine::{Import, Upload, UploadState, access::Permission};
use daybook_model::Catalogue;
use serde_json::json;

use super::{
    ROOT, Route, assets, get, post,
    visit::{Form, ReasonForm, Visit},
    words,
};
use crate::{
    List,
    extract::{Path, RawBody},
    problem::Result,
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/imports", list),
        post("/imports/{import}/void", undo),
        get("/uploads/{upload}", outcome),
        post("/uploads", relay),
        get("/uploads/{upload}/parts/{part}", relay),
        Route::new(Method::PUT, "/uploads/{upload}/parts/{part}", relay),
        post("/uploads/{upload}/submit", relay),
    ]
}

#[derive(Template)]
#[template(path = "imports.html")]
struct ImportsPage<'a> {
    visit: &'a Visit,
    /// A writer may not read them.
    imports: Option<List<Import>>,
    mappings: Vec<String>,
}

async fn list(visit: Visit) -> Result<Response> {
    visit.caller.require(Permission::Send)?;
    let mut page = ImportsPage { visit: &visit, imports: None, mappings: Vec::new() };
    if visit.may(Permission::ReadEvents) {
        page.imports = Some(visit.page_of(&["imports"]).await?);
        page.mappings = visit.get::<Catalogue>(&["definitions"], &[]).await?.mappings.into_keys().collect();
    }
    visit.page("Imports", &page)
}

async fn undo(visit: Visit, Path(import): Path<String>, Form(form): Form<ReasonForm>) -> Result<Response> {
    visit.change(Method::POST, &["imports", &import, "void"], json!({ "reason": form.reason })).await?;
    Ok(visit.done(&["imports"], "undone"))
}

#[derive(Template)]
#[template(path = "upload.html")]
struct UploadPage<'a> {
    visit: &'a Visit,
    upload: Upload,
    has_ended: bool,
}

async fn outcome(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    let upload: Upload = visit.get(&["uploads", &id], &[]).await?;
    let has_ended = matches!(upload.state, UploadState::Done | UploadState::Failed);
    visit.page("Upload", &UploadPage { visit: &visit, upload, has_ended })
}

/// Passes the script's request to the API's route of the same name.
async fn relay(visit: Visit, method: Method, body: Option<Extension<RawBody>>) -> Result<Response> {
    let path: Vec<&str> = visit.uri.path()[ROOT.len()..].split('/').skip(1).collect();
    let body = body.map_or_default(|Extension(RawBody(bytes))| bytes);
    let request = visit.request(method, &path, &[], body.into())?;
    visit.send(request).await
}
