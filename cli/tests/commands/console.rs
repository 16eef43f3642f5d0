//! The console in headless Chromium, on `daybook serve`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use crate::{
    browser::{Browser, ENTER, eventually},
    desk::{DEFINITIONS, Desk, Server},
};

const HOSTILE: &str = "<img src=x onerror=alert(1)>'><b id=planted>";

/// Two days of `acme`'s sales, published.
fn shop() -> Desk {
    let desk = Desk::over_url();
    desk.with_sales().out("close --date 2025-06-11 --to 2025-06-12");
    desk
}

/// Arrives by a link to the report, as from an e-mail, and signs in with the keyboard.
fn signed_in(desk: &Desk, role: &str) -> Browser {
    let key = desk.out(&format!("key create --role {role} --tenant acme"));
    let browser = Browser::open(&desk.path("downloads"));
    browser.visit(&format!(
        "{}/console/reports/sales/2025-06-11?tenant=acme",
        desk.server.as_ref().unwrap().url
    ));
    browser.fill("key", &format!("{}{ENTER}", key.trim()));
    browser.reads("main", &["Wednesday, 11 June 2025"]);
    browser
}

#[test]
fn an_admin_reads_downloads_uploads_reruns_and_compares() {
    let desk = shop();
    let browser = signed_in(&desk, "admin");
    browser.reads(".tiles", &["实收", "130.50", "125.50"]);
    assert_eq!(browser.evaluate("document.cookie").unwrap(), "");
    browser.click("Net");
    browser.reads("#rows tbody tr", &["门店", "100.00"]);

    browser.click("CSV");
    desk.out("download sales --date 2025-06-11 --format csv --output expected.csv");
    let expected = fs::read(desk.path("expected.csv")).unwrap();
    eventually(|| {
        let mut files = fs::read_dir(desk.path("downloads")).map_err(|error| error.to_string())?.flatten();
        let has_come = files.any(|file| fs::read(file.path()).is_ok_and(|bytes| bytes == expected));
        has_come.ok_or("the download has not come".to_owned())
    });
    browser.click("web");
    assert!(!browser.reads("table", &["p1", "p2", "r1"]).contains("p3"));

    desk.write("late.csv", "type,id,time,amount,channel\nrefund,r2,2025-06-11 20:00:00,20.00,web\n");
    browser.click("Imports");
    browser.fill("file", desk.path("late.csv").to_str().unwrap());
    browser.click("Preview");
    browser.reads("#outcome", &["nothing is imported yet", "refund"]);
    assert_eq!(desk.json("query --metric net --date 2025-06-11")["totals"][0]["net"], "125.50");
    browser.click("Import");
    browser.reads("#outcome", &["Imported"]);

    desk.out("close --date 2025-06-11");
    browser
        .visit(&format!("{}/console/reports/sales/2025-06-11/revisions", desk.server.as_ref().unwrap().url));
    browser.fill("reason", &format!("the auditor asked{ENTER}"));
    browser.reads("#revisions tbody tr", &["Unchanged", "the auditor asked"]);
    browser.click("Compare");
    browser.reads("#changes", &["125.50", "105.50", "−20.00"]);
    browser.reads("#moved", &["Added", "r2"]);
    assert_eq!(desk.json("audit --tenant acme")[0]["action"], "rerun");
    assert_eq!(browser.complaints(), json!([]));

    browser.click("Sign out");
    browser.reads("h1", &["Sign in"]);
}

#[test]
fn a_viewer_sees_hostile_labels_as_text_and_no_admin_action() {
    let desk = shop();
    desk.write("daybook.toml", DEFINITIONS.replace("实收", HOSTILE)).out("apply daybook.toml");
    let sale = format!("type,id,time,amount,channel\npayment,{HOSTILE},2025-06-11 20:00:00,1.00,{HOSTILE}\n");
    desk.write("odd.csv", sale).out("import odd.csv");
    desk.out("rerun sales --date 2025-06-11 --definition latest --reason <script>alert(2)</script>");

    let browser = signed_in(&desk, "viewer");
    let is_harmless = |words: &[&str]| {
        browser.reads("main", words);
        let unwanted = "#planted, main img, script, main form[method=post]";
        assert_eq!(browser.evaluate(&format!("document.querySelectorAll('{unwanted}').length")).unwrap(), 0);
        let menu = browser.reads(".rail nav", &["Sales"]);
        assert!(["Imports", "Metrics", "Keys", "Tenants"].iter().all(|page| !menu.contains(page)), "{menu}");
    };
    browser.reads(".tiles", &[HOSTILE]);
    is_harmless(&[HOSTILE, "131.50"]);
    browser.click("Revisions");
    is_harmless(&[HOSTILE, "<script>alert(2)</script>", "What changed"]);
    browser.click("Figures");
    browser.reads("#rows tbody", &[HOSTILE]);
    browser.evaluate("[...document.querySelectorAll('#rows td a')].find(link => link.text.includes('planted')).click()").unwrap();
    is_harmless(&["Back to the figures", HOSTILE, "1.00"]);
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn the_demo_ends_in_the_console() {
    let mut desk = Desk::on_a_folder();
    let process = desk.command("demo --console").stdout(Stdio::piped()).spawn().unwrap();
    let server = desk.server.insert(Server { process, url: String::new(), key: String::new() });
    let mut lines = BufReader::new(server.process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let offer = lines.find(|line| line.starts_with("Open http")).unwrap();
    let browser = Browser::open(&desk.path("downloads"));
    browser.visit(offer.split(' ').nth(1).unwrap());
    browser.fill("key", &format!("{}{ENTER}", lines.next().unwrap().trim()));
    browser.reads("main", &["Sales", "Revision 2", "门店"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('.chart rect').length").unwrap(), 14);
}
