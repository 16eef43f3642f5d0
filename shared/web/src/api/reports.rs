//! Official reports: reading them, and explaining them.

use std::collections::BTreeMap;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use daybook_compute::artifact::Format;
use daybook_engine::{
    Content, Diff, Download, Edition, Event, Manifest, OfficialReport, PublishedPeriod, RowChoice,
    Verification, access::Permission,
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    CHECKSUM_HEADER,
    extract::{Call, Json, List, Paging, Path, Query},
    problem::{Problem, Result},
    route::{Route, route},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        route!(list_periods, ReadReports),
        route!(get_report, ReadReports),
        route!(download_report, ReadReports),
        route!(verify_report, ReadReports),
        route!(diff_revisions, ReadReports),
        route!(get_manifest, ReadReports),
        route!(download_input, ReadEvents),
        route!(list_events_behind, ReadEvents),
    ]
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ReportPath {
    /// A report or a ranking.
    #[param(example = "sales")]
    pub report: String,
    /// The period's label, or any date in it.
    #[param(example = "2026-06-11")]
    pub period: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Revision {
    /// By default, the official one.
    revision: Option<u32>,
}

/// A published revision, of a tenant that is not disabled.
struct Reading {
    call: Call,
    path: ReportPath,
    revision: Option<u32>,
}

impl Reading {
    fn edition(&self) -> Edition<'_> {
        Edition { report: &self.path.report, date: &self.path.period, revision: self.revision }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Reading {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let call = <Call>::from_request_parts(parts, state).await?;
        call.tenant.require_active().map_err(Problem::forbidden)?;
        let Path(path) = Path::from_request_parts(parts, state).await?;
        let Query(Revision { revision }) = Query::from_request_parts(parts, state).await?;
        Ok(Self { call, path, revision })
    }
}

/// List a report's published periods, with their totals
///
/// The newest comes first. `after` may be any period's label.
#[utoipa::path(get, path = "/api/reports/{report}", tag = "reports", params(("report" = String, Path), Paging),
    responses((status = OK, description = "A page of periods.", body = List<PublishedPeriod>)))]
async fn list_periods(
    call: Call,
    Path(report): Path<String>,
    paging: Paging,
) -> Result<Json<List<PublishedPeriod>>> {
    call.tenant.require_active().map_err(Problem::forbidden)?;
    Ok(call.engine.published_periods(&call.tenant, &report, paging.after(), paging.limit()).await?.into())
}

/// Read an official report
///
/// Without one, the 404 states what its run is waiting for.
#[utoipa::path(get, path = "/api/reports/{report}/{period}", tag = "reports", params(ReportPath, Revision, RowChoice),
    responses((status = OK, description = "The report.", body = OfficialReport)))]
async fn get_report(reading: Reading, Query(rows): Query<RowChoice>) -> Result<Json<OfficialReport>> {
    Ok(Json(reading.call.engine.report_with(&reading.call.tenant, reading.edition(), rows).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// By default, `csv`.
    #[param(inline)]
    format: Option<Format>,
}

/// Download a report
///
/// Either answer has the file's SHA-256 in `X-Checksum-SHA256`.
#[utoipa::path(get, path = "/api/reports/{report}/{period}/download", tag = "reports",
    params(ReportPath, Revision, Wanted),
    responses((status = OK, description = "The file.", content_type = "*/*"),
        (status = FOUND, description = "A link to the file, which lasts minutes.")))]
async fn download_report(reading: Reading, Query(wanted): Query<Wanted>) -> Result<Response> {
    let format = wanted.format.unwrap_or(Format::Csv);
    Ok(send(reading.call.engine.download(&reading.call.tenant, reading.edition(), format).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InputPath {
    /// As the manifest names it.
    file: String,
}

/// Download an input of a report
#[utoipa::path(get, path = "/api/reports/{report}/{period}/inputs/{file}", tag = "explanation",
    params(ReportPath, InputPath, Revision),
    responses((status = OK, description = "The Parquet file.", content_type = "*/*"),
        (status = FOUND, description = "A link to the file, which lasts minutes.")))]
async fn download_input(reading: Reading, Path(input): Path<InputPath>) -> Result<Response> {
    Ok(send(reading.call.engine.download_input(&reading.call.tenant, reading.edition(), &input.file).await?))
}

fn send(download: Download) -> Response {
    let disposition = Download::disposition(&download.file_name);
    let about = [(header::CONTENT_DISPOSITION.as_str(), disposition), (CHECKSUM_HEADER, download.sha256)];
    match download.content {
        Content::Bytes(bytes) => {
            (about, [(header::CONTENT_TYPE, download.media_type)], bytes).into_response()
        }
        Content::Link(url) => (StatusCode::FOUND, about, [(header::LOCATION, url)]).into_response(),
    }
}

/// Recompute a report from its pinned inputs
#[utoipa::path(get, path = "/api/reports/{report}/{period}/verification", tag = "explanation",
    params(ReportPath, Revision),
    responses((status = OK, description = "Whether the checksums match.", body = Verification)))]
async fn verify_report(reading: Reading) -> Result<Json<Verification>> {
    Ok(Json(reading.call.engine.verify(&reading.call.tenant, reading.edition()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Against {
    /// By default, the revision published before.
    against: Option<u32>,
}

/// Compare two revisions
///
/// A viewer who is limited to named reports gets the cells without the events.
#[utoipa::path(get, path = "/api/reports/{report}/{period}/diff", tag = "explanation",
    params(ReportPath, Revision, Against),
    responses((status = OK, description = "The cells that moved, and the events that moved them.", body = Diff)))]
async fn diff_revisions(reading: Reading, Query(Against { against }): Query<Against>) -> Result<Json<Diff>> {
    let mut diff = reading.call.engine.diff(&reading.call.tenant, reading.edition(), against).await?;
    if reading.call.caller.require(Permission::ReadEvents).is_err() {
        diff.events.clear();
    }
    Ok(Json(diff))
}

/// Read a run's manifest
#[utoipa::path(get, path = "/api/reports/{report}/{period}/manifest", tag = "explanation",
    params(ReportPath, Revision),
    responses((status = OK, description = "All that it takes to recompute the report.", body = Manifest)))]
async fn get_manifest(reading: Reading) -> Result<Json<Manifest>> {
    Ok(Json(reading.call.engine.manifest(&reading.call.tenant, reading.edition()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Row {
    /// `FIELD=VALUE`, for any of the row's dimensions. `FIELD=` is the missing value.
    #[serde(default)]
    row: Vec<String>,
}

/// List the events behind a row
///
/// They are as they stood at the revision's watermark.
#[utoipa::path(get, path = "/api/reports/{report}/{period}/events", tag = "explanation",
    params(ReportPath, Revision, Row, Paging),
    responses((status = OK, description = "A page of events.", body = List<Event>)))]
async fn list_events_behind(
    reading: Reading,
    Query(Row { row }): Query<Row>,
    paging: Paging,
) -> Result<Json<List<Event>>> {
    let mut dimensions = BTreeMap::new();
    for pair in &row {
        let (field, value) = super::query::split_pair("row", pair)?;
        dimensions.insert(field.to_owned(), (!value.is_empty()).then(|| value.to_owned()));
    }
    let Call { engine, tenant, .. } = &reading.call;
    Ok(engine.events_behind(tenant, reading.edition(), &dimensions, paging.after()).await?.into())
}
