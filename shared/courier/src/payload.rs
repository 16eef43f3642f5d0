//! A notice for programs, in the shape that Standard Webhooks advises.

use daybook_engine::notices::{Body, Bulletin, Letter, Summary};
use daybook_model::News;
use serde_json::{Value, json};

use crate::links::Links;

pub(crate) fn kind(body: &Body) -> &'static str {
    match body {
        Body::Bulletin(bulletin) => match bulletin.news {
            News::Published => "report.published",
            News::Revised => "report.revised",
            News::Late => "report.late",
            News::Failed => "report.failed",
        },
        Body::Sample(_) => "subscription.test",
        Body::Code { .. } => "subscription.code",
    }
}

pub(crate) fn json(letter: &Letter, links: &Links) -> String {
    let mut payload = json!({ "id": letter.id, "type": kind(&letter.body) });
    if let Body::Bulletin(bulletin) | Body::Sample(bulletin) = &letter.body {
        payload["timestamp"] = json!(bulletin.at);
        payload["data"] = data(&letter.tenant, bulletin, links);
    }
    payload.to_string()
}

fn data(tenant: &str, bulletin: &Bulletin, links: &Links) -> Value {
    let Bulletin { run, figures, previous, .. } = bulletin;
    json!({
        "tenant": tenant,
        "report": run.report,
        "name": bulletin.name,
        "period": run.period,
        "revision": run.revision,
        "run": run,
        "window": bulletin.window,
        "due_at": bulletin.due_at,
        "reason": bulletin.reason,
        "figures": figures.as_ref().map(summary),
        "previous": previous.as_ref().map(summary),
        "url": links.api(run, figures.as_ref().map(|figures| figures.revision)),
        "link": links.console(tenant, Some(run)),
    })
}

fn summary(summary: &Summary) -> Value {
    json!({
        "revision": summary.revision,
        "digest": summary.digest,
        "events": summary.events,
        "completeness": summary.completeness,
        "totals": (!summary.totals.is_empty()).then_some(&summary.totals),
    })
}
