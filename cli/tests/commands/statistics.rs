#[path = "../../../tests/guides/statistics.rs"]
mod guide;

use serde_json::json;

use crate::desk::{Desk, assert_has, each, pick};

in_both_places![counts_ranks_resets_and_purges];

#[test]
fn the_walk_through_is_true() {
    let desk = Desk::over_url();
    desk.out(&format!("tenant create acme --timezone {}", guide::zone_at_noon()));
    let key = desk.out("key create --role admin --tenant acme");
    guide::walk_through(&desk.server.as_ref().unwrap().url, key.trim());
}

fn counts_ranks_resets_and_purges(desk: &Desk) {
    desk.out("tenant create acme --timezone Asia/Shanghai");
    assert_has(&desk.out("stats metric income --type amount --unit 元"), &["income", "amount", "the API"]);
    desk.out("stats dimension user_id");
    desk.out("stats target user_id u1 --name 张三");
    for _again in 0..2 {
        desk.out("stats increment income user_id=u1 --delta 80.50 --date 2025-06-11 --key order-1");
    }
    desk.out("stats decrement income user_id=u1 --date 2025-06-11");
    let batch = json!({ "date": "2025-06-12", "increments": [{ "metric_code": "income", "dimension_values": { "user_id": "u2" } }] });
    desk.write("batch.json", batch.to_string()).out("stats batch batch.json");
    desk.refuses("stats increment incme", &["did you mean `income`?"]);

    desk.out("stats reset income --date 2025-06-12");
    let days = desk.json("stats query income --date 2025-06-11 --to 2025-06-12");
    assert_eq!(
        json!([each(&days, "value"), each(&days, "since_reset")]),
        json!([["79.50", "1"], ["79.50", "0"]])
    );
    assert_has(&desk.out("stats resets income --date 2025-06"), &["2025-06-12"]);
    assert_has(
        &desk.out("stats config income --enable-ranking --top 5 --where user_id=u1"),
        &["top 5 by user_id where"],
    );
    assert_eq!(
        pick(&desk.json("stats config income")[0], &["enable_ranking", "ranking_filter"]),
        json!([true, { "user_id": "u1" }])
    );
    desk.out("stats ranking income --make --period monthly --date 2025-06");

    assert_has(&desk.out("stats purge --before 2025-07-01 --dry-run"), &["Would purge 3 events"]);
    desk.out("stats purge --before 2025-07-01 --period monthly");
    desk.refuses("stats query income --date 2025-06-11", &["purged"]);
    assert_has(
        &desk.out("stats ranking income --period monthly --date 2025-06"),
        &["revision 1", "张三", "79.50"],
    );
    assert_eq!(
        each(&desk.json("stats aggregate income --period lifetime --by user_id"), "total"),
        json!(["79.50", "1"])
    );
    desk.out("stats remove ranking income.daily");
}
