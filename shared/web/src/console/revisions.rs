//! A period's revisions, what moved between two of them, and asking for another.

use askama::Template;
use axum::{http::Method, response::Response};
use daybook_engine::{Diff, Event, Moved, MovedCell, OfficialReport, RunState, RunView};
use futures_util::future::try_join;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Route, get, post,
    report::Subject,
    visit::{Form, Visit, internal, refreshing},
    words::{self, Badge},
};
use crate::{IDEMPOTENCY_HEADER, extract::Query, problem::Result};

/// Of cells, and of events.
const CHANGES_SHOWN_MAX: usize = 200;

pub(super) fn routes() -> Vec<Route> {
    vec![get("/reports/{report}/{period}/revisions", show), post("/reports/{report}/{period}/reruns", rerun)]
}

struct MovedFigure {
    row: String,
    is_total: bool,
    metric: String,
    /// Before, after, and the change.
    values: [String; 3],
}

struct MovedEvent {
    badge: Badge,
    event: Event,
    fields: String,
}

struct Comparison {
    revision: u32,
    against: u32,
    definitions: Option<[u32; 2]>,
    figures: Vec<MovedFigure>,
    events: Vec<MovedEvent>,
    is_cut_short: bool,
}

#[derive(Template)]
#[template(path = "revisions.html")]
struct RevisionsPage<'a> {
    subject: &'a Subject,
    visit: &'a Visit,
    /// Newest first.
    runs: &'a [RunView],
    published: Vec<u32>,
    comparison: Option<Comparison>,
    is_under_way: bool,
}

impl RevisionsPage<'_> {
    fn link(&self, run: &RunView) -> String {
        match run.state {
            RunState::Published => {
                self.subject.link_to(&run.period, "", &[("revision", &run.revision.to_string())])
            }
            _ => self.visit.link(&["runs", &run.run.to_string()], &[]),
        }
    }
}

#[derive(Deserialize)]
struct Against {
    against: Option<u32>,
}

async fn show(subject: Subject, Query(Against { against }): Query<Against>) -> Result<Response> {
    let mut runs = subject.runs(&subject.period).await?;
    runs.reverse();
    let published: Vec<u32> =
        runs.iter().filter(|run| run.state == RunState::Published).map(|run| run.revision).collect();
    let comparison = match published.len() {
        0 | 1 => None,
        _ => match compare(&subject, against).await {
            // A replaced revision's files may have expired, which must not hide the list.
            Err(problem) if problem.status == 404 && against.is_none() => None,
            comparison => Some(comparison?),
        },
    };
    let (visit, is_under_way) = (&subject.visit, runs.iter().any(|run| !run.is_finished()));
    let page = RevisionsPage { subject: &subject, visit, runs: &runs, published, comparison, is_under_way };
    Ok(refreshing(visit.page(&format!("Revisions of {}", subject.title()), &page)?, is_under_way))
}

async fn compare(subject: &Subject, against: Option<u32>) -> Result<Comparison> {
    let Subject { visit, report, period, revision, .. } = subject;
    let (label, against) = (period.to_string(), against.map_or_default(|number| number.to_string()));
    let path = ["reports", report, &label, "diff"];
    let (diff, headings): (Diff, OfficialReport) = try_join(
        visit.get(&path, &[("revision", revision), ("against", &against)]),
        visit.get(&path[..3], &[("revision", revision), ("limit", "0")]),
    )
    .await?;
    let figure = |cell: &MovedCell| {
        let heading = headings.document.columns.iter().find(|heading| heading.key == cell.metric);
        let values = cell.row.values().filter(|value| !cell.total || value.is_some());
        let values = values.map(|value| value.as_deref().unwrap_or("(none)"));
        let change = cell.change.map_or(words::NO_VALUE.to_owned(), words::signed);
        MovedFigure {
            row: cell.total.then_some("Total").into_iter().chain(values).collect::<Vec<_>>().join(" · "),
            is_total: cell.total,
            metric: words::title(heading.map_or(&cell.metric, |heading| heading.label())),
            values: [words::figure(cell.before), words::figure(cell.after), change],
        }
    };
    Ok(Comparison {
        revision: diff.revision,
        against: diff.against,
        definitions: diff.definitions,
        is_cut_short: diff.truncated || diff.cells.len().max(diff.events.len()) > CHANGES_SHOWN_MAX,
        figures: diff.cells.iter().take(CHANGES_SHOWN_MAX).map(figure).collect(),
        events: diff.events.into_iter().take(CHANGES_SHOWN_MAX).filter_map(moved_event).collect(),
    })
}

fn moved_event(Moved { before, after }: Moved) -> Option<MovedEvent> {
    let (label, tone, event, was) = match (before, after) {
        (Some(before), Some(after)) => ("Corrected", "revised", after, Some(before)),
        (None, after) => ("Added", "good", after?, None),
        (before, None) => ("Removed", "bad", before?, None),
    };
    let mut fields = event.fields.clone();
    for (name, old) in was.iter().flat_map(|was| &was.fields) {
        let new = fields.entry(name.clone()).or_insert_with(|| words::NO_VALUE.to_owned());
        if new != old {
            *new = format!("{old} → {new}");
        }
    }
    let fields: Vec<String> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    Some(MovedEvent { badge: Badge { label, tone }, event, fields: fields.join(" · ") })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rerun {
    reason: String,
    /// The newest run when the form was shown, so that sending it twice makes one revision.
    follows: String,
    latest: bool,
    notify: bool,
}

async fn rerun(Subject { visit, report, period, .. }: Subject, Form(form): Form<Rerun>) -> Result<Response> {
    let label = period.to_string();
    let body = json!({ "reason": form.reason, "definition": form.latest.then_some("latest"), "notify": form.notify });
    let key = hex::encode(Sha256::digest(format!("{report}/{label}/{}/{body}", form.follows)));
    let mut request =
        visit.request(Method::POST, &["reports", &report, &label, "reruns"], &[], body.to_string().into())?;
    request.headers_mut().insert(IDEMPOTENCY_HEADER, key.try_into().map_err(internal)?);
    visit.send(request).await?;
    Ok(visit.done(&["reports", &report, &label, "revisions"], "rerun"))
}
