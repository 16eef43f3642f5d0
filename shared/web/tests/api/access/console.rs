//! Every route of the console against every role, a second tenant, and a forged form.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    FILE, Furnished,
    routes::Least::{self, *},
};

const REASON: &str = "reason=a+test";

/// The route, who may use it, a body, and the status that the first such caller gets.
#[rustfmt::skip]
const PAGES: &[(&str, Least, &str, u16)] = &[
    ("GET /console/reports/{report}", LimitedViewer, "", 303),
    ("GET /console/reports/{report}/{period}", LimitedViewer, "", 200),
    ("GET /console/reports/{report}/{period}/download", LimitedViewer, "", 200),
    ("GET /console/reports/{report}/{period}/calendar", LimitedViewer, "", 200),
    ("GET /console/reports/{report}/{period}/revisions", LimitedViewer, "", 200),
    ("GET /console/reports/{report}/{period}/events", Viewer, "", 200),
    ("POST /console/reports/{report}/{period}/runs", LimitedViewer, "", 303),
    ("POST /console/reports/{report}/{period}/reruns", Admin, REASON, 303),

    ("GET /console/operations", Viewer, "", 200),
    ("GET /console/tenants", Operator, "", 200),
    ("GET /console/runs/{run}", LimitedViewer, "", 200),
    ("POST /console/runs/{run}/retry", Admin, "", 303),
    ("POST /console/runs/{run}/cancel", Admin, REASON, 303),

    ("GET /console/imports", Writer, "", 200),
    ("POST /console/imports/{import}/void", Admin, REASON, 303),
    ("POST /console/uploads", Writer, r#"{"files": [{"name": "a.csv", "size": 9}]}"#, 201),
    ("GET /console/uploads/{upload}", Writer, "", 200),
    ("GET /console/uploads/{upload}/parts/{part}", Writer, "", 200),
    ("PUT /console/uploads/{upload}/parts/{part}", Writer, FILE, 204),
    ("POST /console/uploads/{upload}/submit", Writer, r#"{"sha256": ["{sha256}"]}"#, 202),

    ("GET /console/live", Viewer, "", 200),
    ("POST /console/metrics", Admin, "code=absent&name=&kind=&unit=&formula=", 303),
    ("POST /console/dimensions", Admin, "code=absent&name=", 303),
    ("GET /console/metrics", Admin, "", 200),
    ("POST /console/metrics/{code}/remove", Admin, "", 303),
    ("POST /console/dimensions/{code}/remove", Admin, "", 303),
    ("GET /console/settings", Admin, "", 200),
    ("POST /console/settings/metrics", Admin, "code=visits&top=5&by=&cron=&retention_days=", 303),
    ("POST /console/settings/calendar", Operator, "timezone=Asia/Tokyo&day_starts=00:00&week_starts=monday", 303),

    ("GET /console/subscriptions", Admin, "", 200),
    ("POST /console/subscriptions", Admin, "name=till&channel=webhook&to=https://till.test&on=late", 303),
    ("POST /console/subscriptions/{subscription}/test", Admin, "", 303),
    ("POST /console/subscriptions/{subscription}/secret", Admin, "", 200),
    ("POST /console/deliveries/{delivery}/resend", Admin, "", 303),
    ("POST /console/subscriptions/{subscription}/remove", Admin, "", 303),

    ("GET /console/keys", Admin, "", 200),
    ("POST /console/keys", Admin, "role=viewer&report=sales", 200),
    ("POST /console/keys/{id}/revoke", Admin, "", 303),
    ("GET /console/audit", Admin, "", 200),
];

/// They only lead elsewhere, and every role may use them.
const DOORS: [&str; 3] = ["GET /console", "GET /console/", "POST /console/sign-out"];

#[test]
fn every_route_is_listed() {
    let listed: BTreeSet<_> = PAGES.iter().map(|page| page.0).chain(DOORS).map(str::to_owned).collect();
    assert_eq!(daybook_web::console::targets().into_iter().collect::<BTreeSet<_>>(), listed);
}

#[tokio::test]
async fn each_role_may_do_just_what_is_listed() {
    let acme = Furnished::new().await;
    let world = &acme.world;
    let callers: [(String, &[Least]); 5] = [
        (world.key("writer").await, &[Writer]),
        (acme.limited_viewer("sales").await, &[LimitedViewer]),
        (world.key("viewer").await, &[LimitedViewer, Viewer]),
        (acme.admin.clone(), &[Writer, LimitedViewer, Viewer, Admin]),
        (world.operator.clone(), &[Writer, LimitedViewer, Viewer, Admin, Operator]),
    ];
    let mut visitors = Vec::new();
    for (key, may) in &callers {
        visitors.push((world.sign_in(key).await, may));
    }
    for &(target, least, body, success) in PAGES {
        let mut is_first = true;
        for (visitor, may) in &visitors {
            let answer = visitor.send(&format!("{}?tenant=acme", acme.fill(target)), &acme.fill(body)).await;
            let expected = if may.contains(&least) { success } else { 403 };
            // The first caller may have left nothing for the later ones to do.
            let is_too_late = may.contains(&least) && !is_first && [404, 409].contains(&answer.status);
            assert!(answer.status == expected || is_too_late, "{target} as {may:?}: {}", answer.page);
            is_first &= !may.contains(&least) || target.starts_with("GET");
        }
    }
    for (visitor, _) in &visitors {
        for door in DOORS {
            visitor.send(door, "").await.expect(303);
        }
    }
}

#[tokio::test]
async fn nothing_is_open_without_a_session_and_nothing_changes_without_its_token() {
    let acme = Furnished::new().await;
    let operator = acme.world.sign_in(&acme.world.operator).await;
    for (target, body) in PAGES.iter().map(|page| (page.0, page.2)).chain(DOORS.map(|door| (door, ""))) {
        let (target, body) = (format!("{}?tenant=acme", acme.fill(target)), acme.fill(body));
        let answer = acme.world.call(&acme.admin, &target, &body).await.expect(303);
        assert!(answer.headers["location"].as_bytes().starts_with(b"/console/sign-in"), "{target}");
        if !target.starts_with("GET") {
            operator.without_token(&target, &body).await.expect(403);
            operator.without_token(&target, &format!("csrf={}&{body}", "0".repeat(64))).await.expect(403);
        }
    }
}

#[tokio::test]
async fn a_second_tenant_never_reaches_the_firsts_data() {
    let acme = Furnished::new().await;
    let rival = acme.world.sign_in(&acme.world.key_for("rival", json!({ "role": "admin" })).await).await;
    let acmes_data = format!("t/{}/", acme.world.engine.tenant("acme").await.unwrap().id);
    acme.world.storage.lock().unwrap().calls.clear();
    for &(route, _, body, _) in PAGES {
        let (target, body) = (acme.fill(route), acme.fill(body));
        rival.send(&format!("{target}?tenant=acme"), &body).await.expect(403);
        let answer = rival.send(&target, &body).await;
        if ["{run}", "{upload}", "{import}", "{id}", "{delivery}"].iter().any(|name| route.contains(name)) {
            answer.expect(404);
        }
        let calls = std::mem::take(&mut acme.world.storage.lock().unwrap().calls);
        assert!(!calls.is_empty() && calls.iter().all(|call| !call.contains(&acmes_data)), "{route}");
    }
}

#[tokio::test]
async fn a_limited_viewer_gets_no_page_of_another_report() {
    let acme = Furnished::new().await;
    let viewer = acme.world.sign_in(&acme.limited_viewer("secrets").await).await;
    for &(target, _, body, _) in PAGES.iter().filter(|page| page.0.contains("{report}")) {
        viewer.send(&acme.fill(target), body).await.expect(403);
    }
}
