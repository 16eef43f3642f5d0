//! Input past each stated limit is refused by name, by a process that rlimits hold to little memory
//! and CPU time. One that tried to take the input in would be killed.

use std::{assert_matches, fs::File};

use serde_json::json;

use crate::{
    bombs::{self, MEGABYTE, gzip},
    desk::{Desk, assert_has},
    shop::DAY,
};

const MEGABYTES_MAX: u32 = 400;
/// Of a build that is not optimised, on a slow machine.
const SECONDS_MAX: u32 = 60;
const INFLATED: &str = "unpacks to over 400 times its size";

fn capped() -> Desk {
    Desk::on_a_folder().capped(MEGABYTES_MAX, SECONDS_MAX)
}

/// `each` for every number below `count`, joined.
fn many(count: usize, separator: &str, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect::<Vec<_>>().join(separator)
}

fn nested(opening: &str, closing: &str, depth: usize) -> String {
    format!("{}1{}", opening.repeat(depth), closing.repeat(depth))
}

impl Desk {
    #[track_caller]
    fn refuses_file(&self, bytes: impl AsRef<[u8]>, words: &str) {
        self.write("file", bytes).refuses("import file --tenant acme --yes", &[words]);
    }
}

#[test]
fn the_caps_do_kill() {
    let desk = Desk::on_a_folder().capped(1, SECONDS_MAX);
    assert_ne!(desk.run("tenant create acme --timezone UTC").status, Some(0));
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let desk = capped();
    desk.with_definitions();
    let long = |bytes| "x".repeat(bytes);
    let with = |column: &str, value: &str| format!("time,{column}\n{DAY},{value}\n");
    let object = |value: &str| format!(r#"{{"time": "{DAY}", "a": {value}}}"#);
    for (file, words) in [
        (with("note", &long(MEGABYTE + 1)), "longer than 1 MB"),
        (object(&format!("\"{}\"", long(MEGABYTE))), "longer than 1 MB"),
        (with("note", &long(65_537)), "longer than 65536 bytes"),
        (with("type", &long(513)), "longer than 512 bytes"),
        (with("feed", &long(513)), "longer than 512 bytes"),
        (with("id", &long(513)), "longer than 512 bytes"),
        (with(&long(201), "a"), "at most 200 bytes"),
        (with(&many(256, ",", |n| format!("c{n}")), &",".repeat(255)), "more than 256 fields"),
        (many(50_000, "\n", |n| format!(r#"{{"time": "{DAY}", "key{n}": 1}}"#)), "more than 256 fields"),
        (object(&nested(r#"{"a":"#, "}", 16)), "nested more than 16 deep"),
        (object(&nested(r#"{"a":"#, "}", 100_000)), "nested more than 16 deep"),
        (object(&nested("[", "]", 100_000)), "nested more than 16 deep"),
        ("a title\n".repeat(100) + &with("note", "a"), "first 100 rows"),
        ("time\n2999-01-01\n".to_owned(), "more than a day ahead"),
    ] {
        desk.refuses_file(file, words);
    }
    // A line of ten gigabytes, most of which is a hole in the file.
    for start in [with("note", "a") + &long(100), r#"{"time": ""#.to_owned() + &long(100)] {
        File::options()
            .write(true)
            .open(desk.write("file", start).path("file"))
            .unwrap()
            .set_len(10 << 30)
            .unwrap();
        desk.refuses("import file", &["file"]);
    }
    assert_eq!(desk.json("imports"), json!([]));
}

#[test]
fn a_bomb_is_refused() {
    let desk = capped();
    desk.with_definitions();
    desk.refuses_file(bombs::gzipped_rows(), INFLATED);
    desk.refuses_file(gzip(&[b'x'; MEGABYTE]).repeat(4000), "longer than 1 MB");
    desk.refuses_file(bombs::swollen_workbook(100, false), INFLATED);
    desk.refuses_file(bombs::workbook_of_one_text(), INFLATED);
    desk.refuses_file(bombs::parquet_of_one_value(20 * MEGABYTE), INFLATED);
    desk.refuses_file(bombs::parquet_of_one_value(9 * MEGABYTE), "longer than 1 MB");
    desk.refuses_file(bombs::parquet_of_one_text(100_000), INFLATED);
    desk.refuses_file(bombs::parquet_of_shared_prefixes(10_000), INFLATED);
    desk.refuses_file(bombs::nested_parquet(1000), "nest over 16 deep");
    desk.refuses_file(bombs::nested_parquet(5000), "more than 256 fields");
    assert_eq!(desk.json("imports"), json!([]));
    assert_eq!(desk.write("file", bombs::parquet_of_one_text(300)).json("import file --yes")["added"], 300);
    assert_eq!(
        desk.write("file", bombs::parquet_of_shared_prefixes(300)).json("import file --yes")["read"],
        300
    );
}

#[test]
fn what_has_to_be_unpacked_into_memory_is_limited() {
    let desk = Desk::on_a_folder().capped(MEGABYTES_MAX + 300, SECONDS_MAX);
    desk.with_definitions().refuses_file(bombs::swollen_workbook(2000, true), "take over 256 MB");
    desk.refuses_file([gzip(b"PAR1"), gzip(&bombs::megabyte(true)).repeat(2000)].concat(), "over 256 MB");
    desk.refuses_file(bombs::parquet_of_an_understated_page(), "a page to over 256 MB");
}

#[test]
fn definitions_past_a_limit_are_refused() {
    let desk = capped();
    let names = |count| format!("[{}]", many(count, ",", |n| format!("\"m{n}\"")));
    let counts = |count| many(count, "\n", |n| format!("metrics.m{n} = {{ aggregate = \"count\" }}"));
    let report = |name: &str, more: &str| format!("reports.{name} = {{ period = \"day\", {more} }}");
    let with_metric = |more: &str| report("r", &format!("metrics = \"m0\", {more}")) + "\n" + &counts(1);
    let formula = |text: String| format!("metrics.f.formula = \"{text}\"\n{}", counts(1));
    let chain = many(400, "\n", |n| format!("metrics.m{}.formula = \"m{n} + m{n}\"", n + 1));
    let values = many(2000, ",", |n| format!("\"{n:0200}\""));
    for (text, words) in [
        ("#".repeat(MEGABYTE), "1048576 bytes"),
        (many(10_000, "\n", |n| format!("tenants.t{n}.timezone = \"UTC\"")), "10000 tenants"),
        (counts(501), "may have 500"),
        (
            many(101, "\n", |n| report(&format!("r{n}"), "metrics = \"m0\"")) + "\n" + &counts(1),
            "may have 100",
        ),
        (many(51, "\n", |n| format!("mappings.m{n}.type = \"a\"")), "may have 50"),
        (many(201, "\n", |n| format!("subscriptions.s{n}.webhook = \"https://books.test\"")), "may have 200"),
        (format!("metrics.m = {{ aggregate = \"count\", where.a = [{values}] }}"), "307200"),
        (with_metric(&format!("by = {}", names(17))), "to 16 names"),
        (report("r", &format!("metrics = {}", names(201))), "to 200 names"),
        (with_metric(&format!("feeds = {}", names(33))), "to 32 names"),
        (with_metric("compare = 10001"), "to 10000"),
        (r#"metrics.m = { aggregate = "retained", field = "a", lag = 10001 }"#.to_owned(), "to 10000"),
        (
            r#"rankings.r = { period = "day", metric = "m", target = "a", top = 100001 }"#.to_owned(),
            "to 100000",
        ),
        (formula(["m0"; 201].join("+")), "at most 200 parts"),
        (formula(nested("(", ")", 100_000)), "at most 32 deep"),
        (chain + "\n" + &counts(1), "more than 32 deep"),
        (report(&"r".repeat(65), "metrics = \"m0\"") + "\n" + &counts(1), "64 characters"),
        (format!("a = {}", nested("[", "]", 100_000)), "recurs"),
    ] {
        desk.write("daybook.toml", format!("tenants.acme.timezone = \"UTC\"\n{text}"))
            .refuses("apply", &[words]);
    }
    assert_eq!(desk.json("tenant list"), json!([]));
}

#[test]
fn a_request_past_a_limit_is_refused_and_other_tenants_go_on() {
    let desk = capped().served();
    desk.with_definitions().out("tenant create rogue --timezone UTC");
    let server = desk.server.as_ref().unwrap();
    let refuses = |route: &str, headers: &[(&str, &str)], body: &[u8], status: u16, words: &str| {
        let (answered, problem) = server.post("rogue", route, headers, body).unwrap();
        assert_eq!(answered, status, "{problem}");
        assert_has(&problem, &[words]);
    };
    let long = |bytes| "x".repeat(bytes);
    let event = |name: &str, value: String| format!(r#"{{"type": "visit", "{name}": {value}}}"#);
    let text = |bytes| format!("\"{}\"", long(bytes));
    for (body, words) in [
        (event("note", text(MEGABYTE)), "longer than 1 MB"),
        (many(50_000, "\n", |n| event(&format!("key{n}"), 1.to_string())), "more than 256 fields"),
        (event("note", text(65_537)), "longer than 65536 bytes"),
        (event(&long(201), text(1)), "at most 200 bytes"),
        (event("id", text(513)), "longer than 512 bytes"),
        (event("a", nested(r#"{"a":"#, "}", 100_000)), "nested more than 16 deep"),
        (event("time", "\"2999-01-01\"".to_owned()), "more than a day ahead"),
    ] {
        refuses("events", &[], body.as_bytes(), 422, words);
    }
    refuses("events", &[("expect", "100-continue")], long(4 * MEGABYTE + 1).as_bytes(), 413, "4 MiB");
    let bomb = gzip(&[b' '; MEGABYTE]).repeat(3000);
    refuses("events", &[("content-encoding", "gzip")], &bomb, 413, "16 MiB once inflated");
    refuses("events", &[("idempotency-key", &long(256))], b"", 422, "255");
    refuses("definitions", &[], "#".repeat(MEGABYTE + 1).as_bytes(), 422, "1048576 bytes");
    refuses(
        "events/void",
        &[],
        json!({ "events": [], "reason": long(1001) }).to_string().as_bytes(),
        422,
        "1000",
    );
    refuses("close?limit=1001", &[], b"{}", 422, "1000");
    let part = long(16 * MEGABYTE + 1);
    let sent =
        server.send("PUT", "rogue", "uploads/a/parts/0", &[("expect", "100-continue")], part.as_bytes());
    assert_matches!(&sent, Some((413, problem)) if problem.contains("16 MiB"));

    for bomb in [bombs::gzipped_rows(), bombs::parquet_of_one_text(100_000)] {
        desk.write("bomb", bomb).refuses("import bomb --tenant rogue", &[INFLATED]);
    }
    assert_eq!(server.pay("a").unwrap().0, 202);
    assert_eq!(desk.closed_gross(""), 1);
}

#[test]
fn a_tenant_past_its_rate_is_refused_and_other_tenants_go_on() {
    let desk = capped();
    desk.with_definitions().out("tenant create rogue --timezone UTC");
    let serve = desk.command("serve --listen 127.0.0.1:0 --requests-per-minute 10");
    let server = desk.serve(serve, &desk.out("key create --role operator"));
    // Enough to pass the limit even if a new minute begins.
    let mut answers = (0..100).map(|_| server.post("rogue", "events", &[], br#"{"type": "visit"}"#).unwrap());
    let (status, problem) = answers.find(|(status, _)| *status != 202).unwrap();
    assert_eq!(status, 429);
    assert_has(&problem, &["10 requests a minute"]);
    assert_eq!(server.pay("a").unwrap().0, 202);
}

/// `tests/benchmarks/limits` does the same at full size.
#[test]
fn many_groups_and_distinct_values_are_published_verified_and_compared_under_the_caps() {
    const GROUPS: usize = 10_000;
    const USERS: usize = 50_000;
    let desk = capped();
    let definitions = r#"
        tenants.acme.timezone = "UTC"
        metrics.buyers = { aggregate = "distinct", field = "id" }
        reports.skus = { period = "month", by = "sku", metrics = "buyers" }"#;
    desk.write("daybook.toml", definitions).out("apply");
    for users in [0..USERS, USERS..USERS + 1] {
        let row = |user| format!("customer-number-{user},2025-06-{:02},{}\n", user % 30 + 1, user % GROUPS);
        desk.write("sales.csv", "id,time,sku\n".to_owned() + &users.map(row).collect::<String>());
        desk.out("import sales.csv");
        desk.out("close skus --date 2025-06");
    }
    let report = desk.json("show skus --date 2025-06");
    assert_eq!(report["totals"], json!([{ "buyers": (USERS + 1).to_string() }]));
    assert_eq!(
        (report["rows"].as_array().unwrap().len(), &report["rows"][1]["buyers"]),
        (GROUPS, &json!("5"))
    );
    assert_eq!(desk.json("verify skus --date 2025-06")["matches"], true);
    assert_eq!(desk.json("diff skus --date 2025-06")["cells"].as_array().unwrap().len(), 2);
}
