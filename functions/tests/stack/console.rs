//! The console behind API Gateway: its cookie, and a file that goes straight to the bucket.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use ureq::http::{Request, Response, StatusCode, request};

use crate::{
    deployment::{STACK, Stack, daybook, items, text},
    sales::{day, events, tenants, write},
};

fn send(request: request::Builder, body: &str) -> Response<String> {
    let agent =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).build().new_agent();
    let (parts, mut body) = agent.run(request.body(body).unwrap()).unwrap().into_parts();
    Response::from_parts(parts, body.read_to_string().unwrap())
}

fn admin_of(stack: &Stack, tenant: &str) -> String {
    let folder = TempDir::new().unwrap();
    daybook(
        &stack.place(),
        &["apply", &write(folder.path(), "daybook.toml", &tenants(&[tenant.to_owned()]))],
    );
    text(&daybook(&stack.place(), &["key", "create", "--role", "admin", "--tenant", tenant])["key"])
        .to_owned()
}

/// Makes the requests of `upload.js`.
#[test]
fn a_visitor_signs_in_and_sends_a_file_straight_to_the_bucket() {
    let stack = &*STACK;
    let to = |method: &str, path: &str| {
        Request::builder().method(method).uri(format!("{}/console/{path}", stack.url))
    };
    assert_eq!(send(to("GET", "imports"), "").status(), StatusCode::SEE_OTHER);
    let form = to("POST", "sign-in").header("content-type", "application/x-www-form-urlencoded");
    let signed_in = send(form, &format!("key={}", admin_of(stack, "visited")));
    let (cookie, attributes) = signed_in.headers()["set-cookie"].to_str().unwrap().split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/console; HttpOnly; SameSite=Lax; Secure");

    let page = send(to("GET", "imports").header("cookie", cookie), "").into_body();
    let token = page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap();
    let call = |method, path: &str, body: &str| {
        let response = send(to(method, path).header("cookie", cookie).header("x-csrf-token", token), body);
        assert!(response.status().is_success(), "{response:?}");
        response.into_body()
    };
    let parse = |body: String| serde_json::from_str::<Value>(&body).unwrap();
    let file = events(day(), 0, 48);
    let files = json!({ "files": [{ "name": "events.jsonl", "size": file.len() }] });
    let upload = format!("uploads/{}", text(&parse(call("POST", "uploads", &files.to_string()))["upload"]));

    let link = parse(call("GET", &format!("{upload}/parts/0"), ""));
    let (url, headers) = (text(&link["url"]), link["headers"].as_object().unwrap());
    assert!(url.contains(&stack.resource("Bucket")), "{url}");
    let preflight = Request::options(url)
        .header("origin", &stack.origin)
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", Vec::from_iter(headers.keys().cloned()).join(","));
    assert_eq!(send(preflight, "").headers()["access-control-allow-origin"], stack.origin);
    let put = || headers.iter().fold(Request::put(url), |put, (name, value)| put.header(name, text(value)));
    assert_eq!(send(put(), &file).status(), StatusCode::OK);
    assert_eq!(send(put(), "other bytes").status(), StatusCode::PRECONDITION_FAILED);

    call(
        "POST",
        &format!("{upload}/submit"),
        &json!({ "sha256": [hex::encode(Sha256::digest(&file))] }).to_string(),
    );
    stack.eventually("the import", || call("GET", &upload, "").contains("data-ended").then_some(()));
    assert_eq!(stack.find("visited", &upload).unwrap()["receipt"]["added"], 48);

    send(to("POST", "sign-out").header("cookie", cookie).header("x-csrf-token", token), "");
    assert_eq!(send(to("GET", "imports").header("cookie", cookie), "").status(), StatusCode::SEE_OTHER);
}

/// AWS moves cookies out of the headers, in both directions. The emulator's gateway leaves them in.
#[test]
fn cookies_travel_in_the_fields_where_aws_puts_them() {
    let stack = &*STACK;
    let invoke = |method: &str, path: &str, cookies: &[&str], body: &str| {
        let event = json!({
            "version": "2.0",
            "routeKey": "$default",
            "rawPath": path,
            "rawQueryString": "",
            "cookies": cookies,
            "headers": { "host": "api.example.com", "origin": "https://api.example.com", "x-forwarded-proto": "https" },
            "requestContext": { "http": { "method": method, "path": path }, "stage": "$default", "timeEpoch": 0 },
            "body": body,
            "isBase64Encoded": false,
        });
        stack.invoke("Api", &event)
    };
    let signed_in = invoke("POST", "/console/sign-in", &[], &format!("key={}", admin_of(stack, "cookies")));
    let [cookie] = items(&signed_in["cookies"]) else { panic!("{signed_in}") };
    let cookie = text(cookie).split(';').next().unwrap();
    assert_eq!(invoke("GET", "/console/imports", &["theme=dark", cookie], "")["statusCode"], 200);
    assert_eq!(invoke("GET", "/console/imports", &["theme=dark"], "")["statusCode"], 303);
}
