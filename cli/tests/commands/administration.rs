use serde_json::json;

use crate::desk::{DEFINITIONS, Desk, Ran, assert_has, each, pick};

in_both_places![
    applying_again_changes_nothing,
    a_disabled_tenant_neither_generates_nor_downloads,
    keys_are_listed_without_secrets,
    a_tenant_is_deleted_only_once_confirmed,
    the_demo_can_be_run_again,
];

fn applying_again_changes_nothing(desk: &Desk) {
    assert_has(
        &desk.write("daybook.toml", DEFINITIONS).out("apply --dry-run"),
        &["+ report sales", "Dry run"],
    );
    assert_eq!(desk.json("tenant list"), json!([]));
    desk.out("apply");
    assert_eq!(desk.out("apply"), "Nothing to change.\n");
    assert_eq!(each(&desk.json("reports"), "report"), json!(["sales"]));
    desk.write("typo.toml", DEFINITIONS.replace("period", "peroid"));
    desk.refuses("apply typo.toml", &["typo.toml", "line 12", "did you mean `period`"]);
}

fn a_disabled_tenant_neither_generates_nor_downloads(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-11");
    desk.out("tenant disable acme --reason unpaid");
    assert_eq!(
        pick(&desk.json("tenant list")[0], &["tenant", "state", "reason"]),
        json!(["acme", "disabled", "unpaid"])
    );
    for command in ["download sales", "show sales", "close --tenant acme", "rerun sales --reason x"] {
        desk.refuses(&format!("{command} --date 2025-06-11"), &["disabled", "unpaid"]);
    }
    desk.out("tenant enable acme");
    desk.out("download sales --date 2025-06-11");
    assert_eq!(desk.json("tenant update acme --day-starts 04:00")["day_starts"], "04:00");
}

fn keys_are_listed_without_secrets(desk: &Desk) {
    let new = desk.with_sales().json("key create --role viewer --report sales --name accountant");
    let (id, key) = (new["id"].as_str().unwrap(), new["key"].as_str().unwrap());
    let listed = desk.out("key list");
    assert_has(&listed, &[id, "viewer", "acme", "accountant"]);
    assert!(!listed.contains(key));
    assert!(desk.json(&format!("key revoke {key}"))["revoked_at"].is_string());
    desk.refuses("key create --role viewer --report slaes", &["did you mean `sales`"]);
    desk.refuses("key create --role operator --tenant acme", &["no tenant"]);
}

fn a_tenant_is_deleted_only_once_confirmed(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-11");
    assert_has(&desk.out("audit"), &["apply", "+ metric orders"]);
    desk.refuses("tenant delete acme", &["--yes"]);
    desk.out("show sales --date 2025-06-11");
    assert_eq!(desk.out("tenant delete acme --yes"), "Deleted acme.\n");
    assert_eq!(desk.json("audit --operators")[0]["action"], "tenant.delete");
    desk.out("apply");
    desk.refuses("show sales --date 2025-06-11", &["2025-06-11"]);
    assert_eq!(desk.json("import sales.csv")["added"], 5);
}

fn the_demo_can_be_run_again(desk: &Desk) {
    assert_has(&desk.out("demo"), &["revision 1", "revision 2", "门店", "-88.00", "Try next"]);
    assert_eq!(desk.json("demo")["report"]["revision"], 3);
    assert!(!desk.path(".daybook").exists());
}

#[test]
fn a_tenants_key_needs_no_tenant_and_stops_working_at_once() {
    let desk = Desk::over_url();
    desk.with_sales().out("tenant create other --timezone UTC");
    let new = desk.json("key create --role admin --tenant acme");
    let as_admin = |line| Ran::of(desk.command(line).env("DAYBOOK_KEY", new["key"].as_str().unwrap()));
    for line in
        ["import sales.csv", "close --date 2025-06-11", "show sales --date 2025-06-11", "key list", "apply"]
    {
        as_admin(line).ended_with(0);
    }
    as_admin("tenant list").ended_with(1).saying(&["needs operator"]);
    as_admin("runs --tenant other").ended_with(1).saying(&["`acme` only"]);
    // From another process than the server's, so no cache of its own could be told.
    desk.out(&format!("key revoke {} --data served", new["id"].as_str().unwrap()));
    as_admin("runs").ended_with(1).saying(&["revoked"]);
}
