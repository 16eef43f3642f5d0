//! Who may use each route. A route that is not listed here fails the tests.

/// The least that a key must be. An admin may do all that a writer or a viewer may.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Least {
    Writer,
    /// A viewer, even one who is limited to the report `sales`.
    LimitedViewer,
    Viewer,
    Admin,
    Operator,
}

use Least::*;

const REASON: &str = r#"{"reason": "a test"}"#;
const EVENTS: &str = r#"{"reason": "a test", "events": [{"type": "payment", "id": "p1"}]}"#;
const VISITS: &str = r#"{"metric_code": "visits"}"#;
const BACKFILL: &str = r#"{"report": "sales", "date": "2026-05-01", "to": "2026-05-02", "reason": "a test"}"#;

/// The route with any query, who may use it, a body, and the status that the first such caller gets.
#[rustfmt::skip]
pub const ROUTES: &[(&str, Least, &str, u16)] = &[
    ("POST /api/events", Writer, r#"{"type": "payment", "amount": 1}"#, 202),
    ("POST /api/seals", Writer, r#"{"feed": "till", "date": "2026-06-11"}"#, 200),
    ("POST /api/events/void", Admin, EVENTS, 200),
    ("POST /api/events/restore", Admin, EVENTS, 200),

    ("POST /api/uploads", Writer, r#"{"files": [{"name": "a.csv", "size": 9}]}"#, 201),
    ("GET /api/uploads/{upload}", Writer, "", 200),
    ("GET /api/uploads/{upload}/parts/{part}", Writer, "", 200),
    ("PUT /api/uploads/{upload}/parts/{part}", Writer, super::FILE, 204),
    ("POST /api/uploads/{upload}/submit", Writer, r#"{"sha256": ["{sha256}"]}"#, 202),
    ("GET /api/imports", Viewer, "", 200),
    ("POST /api/imports/{import}/void", Admin, REASON, 200),

    ("GET /api/reports", LimitedViewer, "", 200),
    ("GET /api/reports/{report}", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}/download", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}/verification", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}/diff", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}/manifest", LimitedViewer, "", 200),
    ("GET /api/reports/{report}/{period}/inputs/{file}", Viewer, "", 200),
    ("GET /api/reports/{report}/{period}/events", Viewer, "", 200),
    ("GET /api/query?metric=gross&date=2026-06-11", Viewer, "", 200),

    ("POST /api/close", Admin, r#"{"date": "2026-06-10"}"#, 202),
    ("POST /api/reports/{report}/{period}/reruns", Admin, REASON, 202),
    ("POST /api/reports/{report}/{period}/runs", LimitedViewer, "", 202),
    ("GET /api/runs", LimitedViewer, "", 200),
    ("GET /api/runs/{run}", LimitedViewer, "", 200),
    ("POST /api/runs/{run}/retry", Admin, "", 202),
    ("POST /api/runs/{run}/cancel", Admin, REASON, 200),
    ("POST /api/backfills", Admin, BACKFILL, 202),
    ("GET /api/backfills", Viewer, "", 200),
    ("POST /api/backfills/{backfill}/cancel", Admin, REASON, 200),
    ("GET /api/status", Viewer, "", 200),
    ("POST /api/tick", Operator, "", 200),
    ("GET /api/check", Operator, "", 200),

    ("GET /api/stats/metric/", Viewer, "", 200),
    ("POST /api/stats/metric/", Admin, VISITS, 200),
    ("DELETE /api/stats/metric/{code}", Admin, "", 404),
    ("GET /api/stats/dimension/", Viewer, "", 200),
    ("POST /api/stats/dimension/", Admin, r#"{"dimension_code": "role"}"#, 200),
    ("DELETE /api/stats/dimension/{code}", Admin, "", 404),
    ("POST /api/stats/increment/", Writer, VISITS, 200),
    ("POST /api/stats/increment/multi/", Writer, r#"{"increments": [{"metric_code": "visits"}]}"#, 200),
    ("GET /api/stats/query/?metric_code=visits", Viewer, "", 200),
    ("GET /api/stats/aggregate/?metric_code=gross&dimension_key=channel", Viewer, "", 200),
    ("GET /api/stats/ranking/?metric_code=visits", Viewer, "", 404),
    ("POST /api/stats/ranking/", Admin, r#"{"metric_code": "gross", "dimension_key": "channel"}"#, 200),
    ("DELETE /api/stats/ranking/{code}", Admin, "", 404),
    ("GET /api/stats/config/", Viewer, "", 200),
    ("POST /api/stats/config/", Admin, VISITS, 200),
    ("POST /api/stats/target/", Writer, r#"{"dimension_key": "channel", "target_id": "web"}"#, 200),
    ("GET /api/stats/reset/?metric_code=visits", Viewer, "", 200),
    ("POST /api/stats/reset/", Admin, VISITS, 200),
    ("POST /api/stats/purge/", Admin, r#"{"before_date": "2020-01-01"}"#, 200),

    ("POST /api/definitions", Admin, "[metrics]\norders = { aggregate = \"count\" }", 200),
    ("GET /api/definitions", Viewer, "", 200),
    ("POST /api/keys", Admin, r#"{"role": "viewer"}"#, 201),
    ("GET /api/keys", Admin, "", 200),
    ("DELETE /api/keys/{id}", Admin, "", 200),
    ("GET /api/audit", Admin, "", 200),

    ("PUT /api/databases/{database}", Operator, r#"{"secret": "env:OTHER"}"#, 200),
    ("GET /api/databases", Operator, "", 200),
    ("DELETE /api/databases/{database}", Operator, "", 200),
    ("PUT /api/feeds/{feed}", Operator, r#"{"source": {"table": "other"}}"#, 200),
    ("GET /api/feeds", Operator, "", 200),
    ("GET /api/feeds/{feed}", Operator, "", 200),
    ("POST /api/feeds/{feed}/pulls", Operator, "", 202),
    ("DELETE /api/feeds/{feed}", Operator, "", 200),

    ("GET /api/subscriptions", Admin, "", 200),
    ("PUT /api/subscriptions/{subscription}", Admin, super::WEBHOOK, 200),
    ("POST /api/subscriptions/{subscription}/test", Admin, "", 202),
    ("GET /api/subscriptions/{subscription}/secret", Admin, "", 200),
    ("POST /api/subscriptions/{subscription}/secret", Admin, "", 200),
    ("DELETE /api/subscriptions/{subscription}", Admin, "", 200),
    ("POST /api/email-codes", Admin, r#"{"email": "li@shop.test"}"#, 202),
    ("GET /api/deliveries", Admin, "", 200),
    ("GET /api/deliveries/{delivery}", Admin, "", 200),
    ("POST /api/deliveries/{delivery}/resend", Admin, "", 202),

    ("POST /api/tenants", Operator, r#"{"tenant": "third", "timezone": "UTC"}"#, 201),
    ("GET /api/tenants", Operator, "", 200),
    ("GET /api/tenants/{tenant}", Operator, "", 200),
    ("PATCH /api/tenants/{tenant}", Operator, r#"{"timezone": "Asia/Tokyo"}"#, 200),
    ("POST /api/tenants/{tenant}/disable", Operator, REASON, 200),
    ("POST /api/tenants/{tenant}/enable", Operator, "", 200),
    ("DELETE /api/tenants/{tenant}?confirm=acme", Operator, "", 200),
];
