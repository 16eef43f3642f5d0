//! The manual's examples work as they are written.

#[path = "../../../tests/guides/manual.rs"]
mod manual;

use std::fs;

use crate::{
    desk::{Desk, assert_has},
    receivers::mail_server,
};

/// Building, installing and deploying are tested by `tests/newcomer` and on the stack.
const RUN_ELSEWHERE: [&str; 7] =
    ["cargo ", "tests/", "cli/", "infra/", "aws ", "mkdir -p fuzz", "daybook serve"];

impl Desk {
    fn with_examples(self) -> Self {
        fs::create_dir(self.path("examples")).unwrap();
        for name in ["daybook.toml", "sales.csv", "late-refund.csv"].map(|name| format!("examples/{name}")) {
            self.write(&name, manual::read(&name));
        }
        self
    }

    /// Goes through docs/getting-started.md, whose commands must print what it says.
    fn started(self) -> Self {
        let desk = self.with_examples();
        let blocks = manual::blocks("docs/getting-started.md", "console");
        let steps: Vec<_> = blocks.iter().flat_map(|block| block.split("$ daybook ").skip(1)).collect();
        assert!(steps.len() > 5);
        for (line, told) in steps.into_iter().map(|step| step.split_once('\n').unwrap()) {
            let printed = desk.out(line);
            // An ellipsis stands for whatever is left.
            let is_true =
                told.split_once('…').map_or(printed == told, |(start, _)| printed.starts_with(start));
            assert!(is_true, "daybook {line} printed:\n{printed}");
        }
        desk
    }

    /// Runs the page's shell commands, with a value for each placeholder, and gives what they printed.
    #[track_caller]
    fn follow(&self, page: &str, values: &[(&str, &str)]) -> String {
        let script = manual::blocks(page, "sh").concat();
        let lines = script.lines().filter(|line| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)));
        let script = lines.collect::<Vec<_>>().join("\n");
        self.shell(
            &values.iter().fold(script, |script, (placeholder, value)| script.replace(placeholder, value)),
        )
    }

    /// The example's definitions, and after them those of a page.
    fn with_definitions_of(&self, page: &str) -> &Self {
        self.write(
            "daybook.toml",
            manual::read("examples/daybook.toml") + &manual::blocks(page, "toml").concat(),
        )
    }
}

#[test]
fn the_readme_goes_from_a_file_to_its_report() {
    let desk = Desk::on_a_folder();
    desk.write("sales.csv", manual::read("examples/sales.csv"));
    assert_has(&desk.follow("README.md", &[]), &["7 added", "published", "Up to date"]);
}

#[test]
fn getting_started_and_the_api_page_are_true() {
    let desk = Desk::on_a_folder().started();
    let server = desk.serve(desk.command("serve --listen 127.0.0.1:0"), "");
    let address = [("localhost:8080", server.url.as_str())];
    assert_has(&desk.follow("docs/getting-started.md", &address), &["app", "42.00"]);
    assert_has(&desk.follow("docs/api.md", &address), &[r#""gross":"525.40""#]);
}

#[test]
fn the_pages_on_reports_downloads_the_ledger_and_operations_can_be_followed() {
    let desk = Desk::on_a_folder().started();
    desk.follow("docs/reports.md", &[]);
    desk.follow("docs/downloads.md", &[]);
    assert!(desk.path("manifest.json").exists() && desk.path("sales.xlsx").exists());
    let refund = desk.json("imports")[0]["import"].clone();
    desk.follow("docs/ledger.md", &[("IMPORT", refund.as_str().unwrap())]);
    desk.follow("docs/operations.md", &[("/mnt/backups/", "backup-")]);
    assert_has(&desk.out("query --metric refunds --date 2026-06-11"), &["19.90"]);
}

#[test]
fn the_page_on_importing_can_be_followed() {
    let desk = Desk::on_a_folder();
    desk.write("sales.csv", manual::read("examples/sales.csv").replacen("time", "InvoiceDate", 1));
    assert_has(&desk.follow("docs/importing.md", &[]), &["7 added"]);

    let desk = Desk::on_a_folder();
    desk.with_definitions_of("docs/importing.md").out("apply");
    desk.write("paypal.csv", manual::read("examples/providers/paypal.csv"));
    assert_ne!(desk.json("import paypal.csv --mapping paypal")["added"], 0);
}

#[test]
fn the_page_on_notices_can_be_followed() {
    let mail = mail_server();
    let url = format!("smtp://{}", mail.address);
    let desk = Desk::on_a_folder()
        .with_variables(&[("DAYBOOK_SMTP_URL", &url), ("DAYBOOK_MAIL_FROM", "reports@shop.test")]);
    let [subscribing, asking] = &manual::blocks("docs/notices.md", "sh")[..] else { panic!("a new example") };
    desk.with_definitions_of("docs/notices.md").shell(subscribing);
    assert_has(&mail.next().commands.concat(), &["TO:<li@example.com>"]);

    desk.with_definitions().out("apply --prune");
    let (asking, adding) = asking.split_once('\n').unwrap();
    desk.shell(asking);
    let message = mail.next().message;
    let is_code = |word: &&str| word.len() == 12 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    desk.shell(&adding.replace("3f9c41d07be2", message.split_whitespace().find(is_code).unwrap()));
    assert_has(&desk.out("subscription list"), &["owner"]);
}

#[test]
fn the_metrics_on_the_statistics_page_can_be_applied() {
    let desk = Desk::on_a_folder();
    let metrics = manual::blocks("docs/statistics.md", "toml").concat();
    desk.write("daybook.toml", format!("tenants.acme.timezone = \"UTC\"\n{metrics}"));
    assert_has(&desk.out("apply"), &["+ metric orders_taken"]);
}
