use std::{fs, path::Path};

use serde_json::json;

use crate::desk::{Desk, pick};

in_both_places![four_providers_feed_one_report];

fn four_providers_feed_one_report(desk: &Desk) {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/providers");
    let copy = |name: &str| desk.write(name, fs::read(examples.join(name)).unwrap());
    copy("daybook.toml").out("apply");
    for provider in ["stripe", "paypal", "wechat", "alipay"] {
        copy(&format!("{provider}.csv")).out(&format!("import {provider}.csv --mapping {provider}"));
    }
    desk.out("close --date 2026-06-11");
    let report = desk.json("show sales --date 2026-06-11");
    let total =
        |index: usize| pick(&report["totals"][index], &["currency", "gross", "refunds", "fees", "net"]);
    assert_eq!(total(0), json!(["CNY", "473.00", "100.00", "2.24000", "370.76000"]));
    assert_eq!(total(1), json!(["USD", "1495.50", "100.00", "65.01", "1330.49"]));
}
