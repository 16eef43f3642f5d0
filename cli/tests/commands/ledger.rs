use std::fs::File;

use serde_json::{Value, json};

use crate::desk::{DEFINITIONS, Desk, Ran, SALES, assert_has, each, pick};

in_both_places![
    importing_again_adds_only_what_is_new,
    a_bad_file_names_its_fault_and_stores_nothing,
    a_dry_run_stores_nothing,
    voided_events_stay_void_until_restored,
    an_import_can_be_undone_and_made_again,
    a_suspicious_import_stops_and_names_the_way_on,
    flags_name_the_columns_and_a_dash_is_standard_input,
    a_draft_from_a_file_works_as_it_is,
];

fn gross(desk: &Desk) -> Value {
    desk.json("query --metric gross --date 2025-06-11")["totals"][0]["gross"].clone()
}

fn counts(receipt: &Value) -> Value {
    pick(receipt, &["read", "added", "repeated", "corrected"])
}

fn importing_again_adds_only_what_is_new(desk: &Desk) {
    assert_eq!(counts(&desk.with_sales().json("import sales.csv")), json!([5, 0, 5, 0]));
    let more = r#"{"type": "payment", "id": "p1", "time": "2025-06-11T09:30:00+08:00", "amount": 20, "channel": "web"}
{"type": "payment", "id": "p9", "time": "2025-06-11T09:31:00+08:00", "amount": 0.10, "channel": "web"}"#;
    assert_eq!(counts(&desk.write("more.jsonl", more).json("import more.jsonl")), json!([2, 1, 0, 1]));
    assert_eq!(gross(desk), "130.70");
}

fn a_bad_file_names_its_fault_and_stores_nothing(desk: &Desk) {
    desk.write("daybook.toml", DEFINITIONS).out("apply");
    desk.write("good.csv", SALES).write("bad.csv", SALES.replace(",p", ",q").replace("10.60", "ten"));
    desk.refuses("import good.csv bad.csv", &["bad.csv", "line 3", "amount", "ten"]);
    desk.refuses("import good.csv absent.csv", &["absent.csv"]);
    assert_eq!(gross(desk), "0");
}

fn a_dry_run_stores_nothing(desk: &Desk) {
    desk.write("daybook.toml", DEFINITIONS).out("apply");
    assert_has(
        &desk.write("sales.csv", SALES).out("import sales.csv --dry-run"),
        &["amount", "5 added", "nothing was stored"],
    );
    assert_eq!((gross(desk), desk.json("imports")), (json!("0"), json!([])));
}

fn voided_events_stay_void_until_restored(desk: &Desk) {
    assert_eq!(desk.with_sales().out("void --type payment --id p3 --reason test-order"), "Voided 1 event.\n");
    desk.out("import sales.csv");
    assert_eq!(gross(desk), "30.50");
    desk.refuses("void --type payment --id p99 --reason slip", &["p99"]);
    assert_eq!(desk.json("restore --type payment --id p3 --id p1 --reason real")["changed"], 1);
    assert_eq!(gross(desk), "130.50");
    assert_eq!(each(&desk.json("audit --tenant acme"), "action"), json!(["restore", "void", "apply"]));
}

fn an_import_can_be_undone_and_made_again(desk: &Desk) {
    let wrong =
        "type,id,time,amount,channel\npayment,p1,2025-06-11 09:30:00,1990,web\npayment,p8,2025-06-11,1,web\n";
    let import = desk.with_sales().write("wrong.csv", wrong).json("import wrong.csv")["import"].clone();
    assert_eq!(desk.json("imports")[0]["import"], import);
    desk.out(&format!("void --import {}", import.as_str().unwrap()));
    assert_eq!(gross(desk), "130.50");
    assert_eq!(counts(&desk.json("import wrong.csv")), json!([2, 1, 0, 1]));
}

fn a_suspicious_import_stops_and_names_the_way_on(desk: &Desk) {
    desk.write("daybook.toml", DEFINITIONS).out("apply");
    let export =
        |amount| format!("time,amount\n2025-06-11 09:00,1\n2025-06-11 10:00,{amount}\n2025-06-11 11:00,4\n");
    desk.write("export.csv", export(2)).refuses("import export.csv", &["--yes"]);
    desk.out("import export.csv --type payment");
    desk.write("export.csv", export(20)).refuses("import export.csv --type payment", &["--replace"]);
    desk.out("import export.csv --type payment --replace");
    assert_eq!(gross(desk), "25");
    assert_eq!(desk.json("audit --tenant acme")[0]["action"], "import.replace");
}

fn flags_name_the_columns_and_a_dash_is_standard_input(desk: &Desk) {
    desk.write("daybook.toml", DEFINITIONS).out("apply");
    desk.write("odd.csv", "No;Day;Clock;amount\n7;10/06/2025;23:30;1,250\n");
    let flags = "--type payment --id-column No --time-column Day --time-column Clock --date-order dmy --decimal-mark , --timezone UTC --currency eur";
    Ran::of(desk.command(&format!("import - {flags}")).stdin(File::open(desk.path("odd.csv")).unwrap()))
        .ended_with(0);
    assert_eq!(
        desk.json("query --metric gross --date 2025-06-11")["totals"],
        json!([{ "currency": "EUR", "gross": "1.250" }])
    );
}

fn a_draft_from_a_file_works_as_it_is(desk: &Desk) {
    let draft = desk.write("sales.csv", SALES).json("init sales.csv --timezone Asia/Shanghai");
    desk.out("apply daybook.toml");
    desk.out(draft["command"].as_str().unwrap().strip_prefix("daybook ").unwrap());
    let report = desk.json("close --date 2025-06-11")[0]["report"].clone();
    assert_eq!(desk.json(&format!("show {} --date 2025-06-11", report.as_str().unwrap()))["events"], 4);

    desk.write("daybook.toml", "# mine").run("init sales.csv").ended_with(0).saying(&["left alone"]);
    assert_eq!(std::fs::read_to_string(desk.path("daybook.toml")).unwrap(), "# mine");
}
