use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::desk::{DEFINITIONS, Desk, assert_has, each, pick};

in_both_places![
    a_sales_file_becomes_an_official_report,
    a_day_without_events_is_a_zero_report_that_states_its_window,
    late_facts_make_a_new_revision_and_the_old_one_stays,
    an_unfinished_or_missing_period_is_refused,
    a_rerun_is_made_once_for_each_key,
    downloads_are_the_same_bytes_every_time,
    live_figures_need_no_report,
    a_long_report_is_shown_whole,
    every_tenant_is_closed_unless_one_is_named,
    a_report_waits_for_its_seal_and_its_control_totals,
];

const LATE_REFUND: &str = "type,id,time,amount,channel\nrefund,r2,2025-06-11 20:00:00,30.00,门店\n";

fn a_sales_file_becomes_an_official_report(desk: &Desk) {
    desk.with_sales();
    let closed = desk.json("close --date 2025-06-11");
    assert_eq!(
        pick(&closed[0], &["report", "period", "revision", "state"]),
        json!(["sales", "2025-06-11", 1, "published"])
    );
    let expected = "\
acme: sales for 2025-06-11, revision 1
2025-06-11 00:00 to 2025-06-12 00:00 Asia/Shanghai, 4 events

channel  orders    实收     net
-------  ------  ------  ------
web           2   30.50   25.50
门店          1  100.00  100.00
-------  ------  ------  ------
total         3  130.50  125.50

Completeness: unvouched (no feed has said that its data is complete)
Up to date
";
    assert_eq!(desk.out("show sales --date 2025-06-11"), expected);

    let report = desk.json("show sales --date 2025-06-11");
    assert_eq!(report["totals"], json!([{ "orders": "3", "gross": "130.50", "net": "125.50" }]));
    assert_eq!(pick(&report, &["completeness", "stale", "events"]), json!(["unvouched", false, 4]));
    assert_eq!(desk.run("show sales --date 2025-06-11 --format json").json(), report);
    assert_has(&desk.out("show sales --date 2025-06-11 --format csv"), &["web,2,30.50,25.50"]);

    assert_has(&desk.out("close sales --date 2025-06-11"), &["up to date"]);
    let runs = desk.json("runs sales --date 2025-06-11");
    assert_eq!((each(&runs, "run"), each(&runs, "state")), (json!([report["run"]]), json!(["published"])));
    assert_eq!(desk.json("verify sales --date 2025-06-11")["matches"], true);
}

fn a_day_without_events_is_a_zero_report_that_states_its_window(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-01");
    let shown = desk.out("show sales --date 2025-06-01");
    assert_has(
        &shown,
        &["2025-06-01 00:00 to 2025-06-02 00:00 Asia/Shanghai, 0 events", "no data was received"],
    );
    assert_eq!(
        desk.json("show sales --date 2025-06-01")["totals"],
        json!([{ "orders": "0", "gross": "0", "net": "0" }])
    );
}

fn late_facts_make_a_new_revision_and_the_old_one_stays(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-11");
    desk.write("late.csv", LATE_REFUND).out("import late.csv");
    assert_has(&desk.out("show sales --date 2025-06-11"), &["Stale"]);
    desk.out("close --date 2025-06-11");
    assert_eq!(desk.json("show sales --date 2025-06-11")["totals"][0]["net"], "95.50");
    assert_eq!(desk.json("show sales --date 2025-06-11 --revision 1")["totals"][0]["net"], "125.50");
    assert_eq!(desk.json("verify sales --date 2025-06-11 --revision 1")["matches"], true);

    assert_has(
        &desk.out("diff sales --date 2025-06-11"),
        &["from revision 1 to 2", "门店", "-30.00", "added", "r2"],
    );
    let behind = |revision| {
        desk.json(&format!("events sales --date 2025-06-11 --row channel=门店 --revision {revision}"))
    };
    assert_eq!(each(&behind(1), "id"), json!(["p3"]));
    assert_eq!(behind(2).as_array().unwrap().len(), 2);

    let manifest = desk.json("manifest sales --date 2025-06-11 --inputs inputs");
    let input = &manifest["inputs"][0];
    let saved = fs::read(desk.path("inputs").join(input["file"].as_str().unwrap())).unwrap();
    assert_eq!(input["sha256"], hex::encode(Sha256::digest(saved)));
}

fn an_unfinished_or_missing_period_is_refused(desk: &Desk) {
    desk.with_sales();
    desk.refuses("close --date 2999-01-01", &["2999-01-01"]);
    desk.refuses("show sales --date 2025-06-11", &["2025-06-11"]);
    desk.refuses("show slaes --date 2025-06-11", &["did you mean `sales`"]);
    desk.refuses("close slaes --date 2025-06-11", &["did you mean `sales`"]);
    desk.refuses("show sales --date yesteryear", &["yesteryear"]);
}

fn a_rerun_is_made_once_for_each_key(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-11");
    desk.write("daybook.toml", DEFINITIONS.replace("gross - refunds", "gross - 2 * refunds")).out("apply");
    let same = desk.json("rerun sales --date 2025-06-11 --reason check");
    assert_eq!(pick(&same, &["revision", "state"]), json!([2, "unchanged"]));

    let rerun = "rerun sales --date 2025-06-11 --reason redefined --definition latest --key k1";
    let (first, again) = (desk.json(rerun), desk.json(rerun));
    assert_eq!(pick(&first, &["revision", "state", "definition_version"]), json!([3, "published", 2]));
    assert_eq!(first["run"], again["run"]);
    assert_eq!(desk.json("show sales --date 2025-06-11")["totals"][0]["net"], "120.50");
    assert_has(&desk.out("audit --tenant acme"), &["rerun", "redefined"]);
}

fn downloads_are_the_same_bytes_every_time(desk: &Desk) {
    desk.with_sales().out("close --date 2025-06-11");
    for (format, start) in [("csv", "\u{feff}"), ("xlsx", "PK"), ("json", "{"), ("parquet", "PAR1")] {
        let saved = desk.json(&format!("download sales --date 2025-06-11 --format {format}"));
        let bytes = fs::read(desk.path(&format!("acme-sales-2025-06-11-r1.{format}"))).unwrap();
        assert!(bytes.starts_with(start.as_bytes()));
        assert_eq!(saved["sha256"], hex::encode(Sha256::digest(&bytes)));
        desk.out(&format!("download sales --date 2025-06-11 -o again.{format}"));
        assert_eq!(fs::read(desk.path(&format!("again.{format}"))).unwrap(), bytes);
    }
}

fn live_figures_need_no_report(desk: &Desk) {
    desk.with_sales();
    let live = desk.json("query --metric orders --metric gross --date 2025-06-11 --to 2025-06-12 --every day --where channel=web");
    assert_eq!(each(&live["rows"], "gross"), json!(["30.50", "7.00"]));
    assert_eq!(live["totals"], json!([{ "orders": "3", "gross": "37.50" }]));
    assert_eq!(
        each(
            &desk.json("query --metric net --date 2025-06 --by channel --where channel!=web")["rows"],
            "channel"
        ),
        json!(["门店"])
    );
    desk.refuses("query --metric gros --date 2025-06-11", &["did you mean `gross`"]);
}

fn a_long_report_is_shown_whole(desk: &Desk) {
    let rows: String =
        (0..2500).map(|number| format!("payment,m{number},2025-05-01,1,c{number}\n")).collect();
    desk.with_sales()
        .write("many.csv", format!("type,id,time,amount,channel\n{rows}"))
        .out("import many.csv");
    desk.out("close --date 2025-05-01");
    assert_eq!(desk.json("show sales --date 2025-05-01")["rows"].as_array().unwrap().len(), 2500);
}

fn every_tenant_is_closed_unless_one_is_named(desk: &Desk) {
    desk.write("daybook.toml", format!("group = \"shops\"\n{DEFINITIONS}")).out("apply");
    desk.out("tenant create 小店 --timezone America/New_York --group shops");
    let sales = "shop,type,id,time,amount,channel\nacme,payment,a,2025-06-11,1,web\n小店,payment,a,2025-06-11,2,web\n";
    desk.write("all.csv", sales).run("import all.csv").ended_with(2).saying(&["--tenant", "acme, 小店"]);
    assert_eq!(desk.json("import all.csv --tenant-column shop")["added"], 2);

    assert_eq!(each(&desk.json("close --date 2025-06-10 --tenant acme"), "tenant"), json!(["acme"]));
    assert_eq!(each(&desk.json("close --date 2025-06-11"), "tenant"), json!(["acme", "小店"]));
    assert_eq!(each(&desk.json("runs --date 2025-06-11"), "tenant"), json!(["acme", "小店"]));
    assert_eq!(desk.json("show sales --date 2025-06-11 --tenant 小店")["totals"][0]["gross"], "2");
    desk.run("show sales --date 2025-06-11").ended_with(2).saying(&["--tenant"]);
    desk.refuses("show sales --date 2025-06-11 --tenant acne", &["did you mean `acme`"]);
}

fn a_report_waits_for_its_seal_and_its_control_totals(desk: &Desk) {
    desk.write("daybook.toml", format!("{DEFINITIONS}feeds = [\"till\"]\n")).out("apply");
    desk.write("sales.csv", crate::desk::SALES).out("import sales.csv --feed till");
    desk.refuses("close --date 2025-06-11", &["till"]);
    desk.out("seal till --date 2025-06-11 --expect gross=131.00");
    desk.refuses("close --date 2025-06-11", &["131.00", "130.50"]);
    desk.out("seal till --date 2025-06-11 --expect gross=130.50 --expect orders=3");
    desk.out("close --date 2025-06-11");
    assert_eq!(desk.json("show sales --date 2025-06-11")["completeness"], "sealed");
}
