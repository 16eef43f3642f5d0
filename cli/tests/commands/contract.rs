//! The running API against its own OpenAPI document, by requests that schemathesis makes up.

use std::{env, process::Command};

use crate::desk::{Desk, Ran};

#[test]
fn the_api_keeps_to_its_openapi_document() {
    let schemathesis = env::var_os("DAYBOOK_SCHEMATHESIS").expect("tests/run installs schemathesis");
    let desk = Desk::over_url();
    desk.with_sales().out("close --date 2025-06-11");
    desk.out("subscription add books --webhook https://books.test");
    let server = desk.server.as_ref().unwrap();
    let mut command = Command::new(schemathesis);
    command.current_dir(desk.path("")).env("DAYBOOK_KEY", &server.key);
    command.args(["--config-file", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/schemathesis.toml")]);
    Ran::of(command.args(["run", &format!("{}/openapi.json", server.url)])).ended_with(0);
}
