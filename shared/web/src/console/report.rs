//! A report: its figures, its files, and the events behind a row.

use askama::Template;
use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{Method, StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use daybook_compute::{
    artifact::{Completeness, Document},
    figures::{Role, Row},
};
use daybook_engine::{Event, OfficialReport, PublishedPeriod, RunState, RunView, access::Permission};
use daybook_model::{Calendar, Period};
use futures_util::future::try_join3;
use serde::Deserialize;
use serde_json::json;

use super::{
    Route,
    chart::{Chart, Focus, Headline, Point},
    get,
    grid::{Arrangement, Grid},
    layout::Choice,
    post,
    visit::{Parameters, Visit, refreshing},
    words,
};
use crate::{
    List,
    extract::{Path, Query},
    problem::{Problem, Result},
};

const TREND_PERIODS: u32 = 30;
/// The latest published period is looked for among this many.
const PERIODS_SEARCHED_MAX: &str = "100";

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("", home),
        get("/", home),
        get("/reports/{report}", latest),
        get("/reports/{report}/{period}", show),
        get("/reports/{report}/{period}/download", download),
        get("/reports/{report}/{period}/events", events),
        post("/reports/{report}/{period}/runs", request),
    ]
}

/// The report and the period that an address names.
pub(super) struct Subject {
    pub visit: Visit,
    pub calendar: Calendar,
    pub report: String,
    pub name: String,
    pub period: Period,
    /// Empty for the official one.
    pub revision: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Subject {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        #[derive(Deserialize)]
        struct Wanted {
            revision: Option<u32>,
        }
        let visit = Visit::from_request_parts(parts, state).await?;
        let Path((report, date)) = Path::<(String, String)>::from_request_parts(parts, state).await?;
        let Query(Wanted { revision }) = Query::from_request_parts(parts, state).await?;
        let calendar = visit.tenant()?.calendar.clone();
        let summary = visit.reports.iter().find(|summary| summary.report == report);
        // A report keeps the periods that it published under another kind, or before it was removed.
        let period = match summary.map(|summary| calendar.parse_period(summary.period, &date)) {
            Some(Ok(period)) => period,
            _ => date.parse()?,
        };
        let name = words::title(summary.map_or(&report, |summary| &summary.name));
        let revision = revision.map_or_default(|number| number.to_string());
        Ok(Self { visit, calendar, report, name, period, revision })
    }
}

impl Subject {
    pub fn link_to(&self, period: &Period, page: &str, parameters: Parameters) -> String {
        let label = period.to_string();
        let path = ["reports", &self.report, &label, page];
        self.visit.link(&path[..if page.is_empty() { 3 } else { 4 }], parameters)
    }

    pub fn link(&self, page: &str) -> String {
        self.link_to(&self.period, page, &[])
    }

    pub fn when(&self) -> String {
        words::period(&self.calendar, &self.period)
    }

    pub fn title(&self) -> String {
        format!("{}, {}", self.name, self.period)
    }

    pub fn earlier(&self, page: &str) -> String {
        self.link_to(&self.calendar.previous(&self.period), page, &[])
    }

    pub fn later(&self, page: &str) -> Option<String> {
        let next = self.calendar.next(&self.period);
        (self.calendar.window(&next).start <= self.visit.now()).then(|| self.link_to(&next, page, &[]))
    }

    pub fn tabs(&self, current: &str) -> [Choice; 3] {
        [("", "Figures"), ("calendar", "Calendar"), ("revisions", "Revisions")].map(|(page, label)| Choice {
            label: label.to_owned(),
            link: self.link(page),
            is_current: page == current,
        })
    }

    /// Those of the periods within `date`, oldest first.
    pub async fn runs(&self, date: &Period) -> Result<Vec<RunView>> {
        self.visit.list(&["runs"], &[("report", &self.report), ("date", &date.to_string())]).await
    }

    async fn official(&self, arrangement: &Arrangement) -> Result<Option<OfficialReport>> {
        let (label, rows) = (self.period.to_string(), arrangement.parameters());
        let mut parameters = vec![("revision", self.revision.as_str())];
        parameters.extend(rows.iter().map(|(name, value)| (*name, value.as_str())));
        match self.visit.get(&["reports", &self.report, &label], &parameters).await {
            Err(problem) if problem.status == StatusCode::NOT_FOUND && self.revision.is_empty() => Ok(None),
            report => report.map(Some),
        }
    }

    /// This period and those before it.
    async fn history(&self) -> Result<Vec<PublishedPeriod>> {
        let (after, limit) = (format!("{}~", self.period), TREND_PERIODS.to_string());
        self.visit.list(&["reports", &self.report], &[("after", &after), ("limit", &limit)]).await
    }
}

#[derive(Template)]
#[template(path = "no_reports.html")]
struct NoReports<'a> {
    visit: &'a Visit,
}

async fn home(visit: Visit) -> Result<Response> {
    let page = match visit.reports.first() {
        Some(first) => visit.link(&["reports", &first.report], &[]),
        None if visit.tenant.is_none() => visit.to("operations"),
        None if !visit.may(Permission::ReadReports) => visit.to("imports"),
        None => return visit.page("No reports yet", &NoReports { visit: &visit }),
    };
    Ok(Redirect::to(&page).into_response())
}

async fn latest(visit: Visit, Path(report): Path<String>) -> Result<Redirect> {
    let calendar = &visit.tenant()?.calendar;
    let published: Vec<PublishedPeriod> =
        visit.list(&["reports", &report], &[("limit", PERIODS_SEARCHED_MAX)]).await?;
    let kind = visit.reports.iter().find(|summary| summary.report == report).map(|summary| summary.period);
    let mut periods = published.iter().map(|published| published.period);
    let just_ended = kind.map(|kind| calendar.previous(&calendar.period_of(kind, visit.now())));
    let period = periods.find(|period| kind.is_none_or(|kind| period.kind() == kind)).or(just_ended);
    let period =
        period.ok_or_else(|| Problem::not_found("this report was removed before it published anything"))?;
    Ok(Redirect::to(&visit.link(&["reports", &report, &period.to_string()], &[])))
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    subject: &'a Subject,
    visit: &'a Visit,
    report: &'a OfficialReport,
    /// The official revision, if another is on screen.
    replaced_by: Option<u32>,
    headline: Headline,
    chart: Chart,
    grid: Grid,
}

impl ReportPage<'_> {
    fn file(&self, format: &str) -> String {
        let revision = self.report.document.revision.to_string();
        self.subject.link_to(&self.subject.period, "download", &[("format", format), ("revision", &revision)])
    }

    fn is_sealed(&self) -> bool {
        self.report.document.completeness == Completeness::Sealed
    }
}

#[derive(Template)]
#[template(path = "unpublished.html")]
struct Unpublished<'a> {
    subject: &'a Subject,
    visit: &'a Visit,
    run: Option<&'a RunView>,
    has_ended: bool,
}

async fn show(
    subject: Subject,
    Query(mut focus): Query<Focus>,
    Query(arrangement): Query<Arrangement>,
) -> Result<Response> {
    let Subject { visit, calendar, period, .. } = &subject;
    let (report, history, runs) =
        try_join3(subject.official(&arrangement), subject.history(), subject.runs(period)).await?;
    let published = |period: &Period| history.iter().find(|published| published.period == *period);
    let Some(report) = report else {
        let (run, has_ended) = (runs.last(), calendar.window(period).end <= visit.now());
        let page = visit.page(&subject.title(), &Unpublished { subject: &subject, visit, run, has_ended })?;
        return Ok(refreshing(page, run.is_some_and(|run| !run.is_finished())));
    };
    let document = &report.document;
    focus.settle(&document.columns, &document.totals);
    let previous = calendar.previous(period);
    let before = published(&previous).and_then(|published| published.totals.as_ref());
    let before = before.map(|totals| (words::short_period(calendar, &previous), totals));
    let page = ReportPage {
        subject: &subject,
        visit,
        report: &report,
        replaced_by: published(period)
            .map(|official| official.revision)
            .filter(|number| *number > document.revision),
        headline: Headline::new(visit, &focus, &document.columns, &document.totals, before),
        chart: Chart::new(
            &focus,
            &document.columns,
            period.kind(),
            trend(&subject, &focus, document, &history),
        ),
        grid: Grid::new(visit, &report, &arrangement, |row| drill_down(&subject, document, row)),
    };
    visit.page(&subject.title(), &page)
}

fn trend(subject: &Subject, focus: &Focus, document: &Document, history: &[PublishedPeriod]) -> Vec<Point> {
    /// A new report's few bars would otherwise be as wide as the page.
    const POINTS_MIN: u32 = 7;
    let point = |lag| {
        let period = subject.calendar.earlier(&subject.period, lag);
        let published = history.iter().find(|published| published.period == period);
        let totals = if lag == 0 {
            Some(&document.totals)
        } else {
            published.and_then(|published| published.totals.as_ref())
        };
        let kept = [("metric", focus.metric.as_str()), ("currency", focus.code().unwrap_or_default())];
        let point = Point {
            label: words::short_period(&subject.calendar, &period),
            value: totals.and_then(|totals| focus.total(totals)?.number(&focus.metric)),
            link: Some(subject.link_to(&period, "", &kept)),
            is_current: lag == 0,
        };
        (lag, point)
    };
    let points = (0..TREND_PERIODS).rev().map(point);
    points
        .skip_while(|(lag, point)| point.value.is_none() && *lag >= POINTS_MIN)
        .map(|(_, point)| point)
        .collect()
}

fn drill_down(subject: &Subject, document: &Document, row: Row) -> Option<String> {
    let dimensions =
        document.columns.iter().filter(|heading| matches!(heading.role, Role::Dimension | Role::Currency));
    let pairs: Vec<String> = dimensions
        .map(|heading| format!("{}={}", heading.key, row.get(&heading.key).unwrap_or_default()))
        .collect();
    let revision = document.revision.to_string();
    let mut parameters: Vec<_> = pairs.iter().map(|pair| ("row", pair.as_str())).collect();
    parameters.push(("revision", &revision));
    subject.visit.may(Permission::ReadEvents).then(|| subject.link_to(&subject.period, "events", &parameters))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    format: String,
    row: Vec<String>,
}

async fn download(subject: Subject, Query(Part { format, .. }): Query<Part>) -> Result<Response> {
    let Subject { visit, report, period, revision, .. } = &subject;
    let (label, parameters) = (period.to_string(), [("format", format.as_str()), ("revision", revision)]);
    let request =
        visit.request(Method::GET, &["reports", report, &label, "download"], &parameters, Body::empty())?;
    visit.send(request).await
}

#[derive(Template)]
#[template(path = "events.html")]
struct EventsPage<'a> {
    subject: &'a Subject,
    visit: &'a Visit,
    row: &'a [String],
    fields: Vec<&'a String>,
    events: &'a List<Event>,
}

impl EventsPage<'_> {
    fn values<'a>(&self, event: &'a Event) -> Vec<&'a str> {
        self.fields.iter().map(|field| event.fields.get(*field).map_or("", String::as_str)).collect()
    }
}

async fn events(subject: Subject, Query(Part { row, .. }): Query<Part>) -> Result<Response> {
    let Subject { visit, report, period, revision, .. } = &subject;
    let mut parameters = vec![("revision", revision.as_str()), ("after", &visit.common.after)];
    parameters.extend(row.iter().map(|pair| ("row", pair.as_str())));
    let events: List<Event> =
        visit.get(&["reports", report, &period.to_string(), "events"], &parameters).await?;
    let fields: std::collections::BTreeSet<_> =
        events.items.iter().flat_map(|event| event.fields.keys()).collect();
    let page = EventsPage {
        subject: &subject,
        visit,
        row: &row,
        fields: fields.into_iter().collect(),
        events: &events,
    };
    visit.page(&format!("Events of {}", subject.title()), &page)
}

async fn request(Subject { visit, report, period, .. }: Subject) -> Result<Response> {
    let label = period.to_string();
    visit.change(Method::POST, &["reports", &report, &label, "runs"], json!({})).await?;
    Ok(visit.done(&["reports", &report, &label], "requested"))
}
