use daybook_model::EntryKind;

use super::*;
use crate::{Edition, ledger::tests::payment_at};

const FILE: &str = r#"
[metrics]
everything = { aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount" }
visits = { type = "count" }
[reports.daily]
period = "day"
by = ["channel"]
metrics = ["everything", "gross", "orders"]
"#;

async fn codes(books: &Books) -> Vec<String> {
    books.engine.metrics(&books.tenant).await.unwrap().into_iter().map(|metric| metric.metric_code).collect()
}

#[tokio::test]
async fn increments_go_into_reports_but_not_into_metrics_without_event() {
    let books = shop().await;
    books.apply_file(FILE, false).await.unwrap();
    books.send(&[payment_at("p1", "2026-07-14T08:00:00Z", "19.90").with("channel", "web")]).await;
    books.order("u1", 3, "2026-07-14").await;
    books.close_report("daily", "2026-07-14").await;
    let report = books
        .engine
        .report(&books.tenant, Edition { report: "daily", date: "2026-07-14", revision: None })
        .await;
    assert_eq!(
        json!(report.unwrap().document.totals),
        json!([{ "everything": "1", "gross": "19.90", "orders": "3" }])
    );
    let gross = json!({ "metric_code": "gross", "date": "2026-07-14" });
    assert_eq!(books.top(gross, Some("channel")).await.unwrap(), ["web=19.90"]);
}

#[tokio::test]
async fn a_file_prunes_only_what_a_file_declared() {
    let books = shop().await;
    books.configure(json!({ "enable_ranking": true })).await.unwrap();
    books.apply_file(FILE, false).await.unwrap();
    let applied = books.apply_file("[metrics]\nvisits = { type = \"count\" }", true).await.unwrap();
    assert_eq!(
        applied.changes.iter().map(|change| &change.name).collect::<Vec<_>>(),
        ["everything", "gross", "daily"]
    );
    assert_eq!(codes(&books).await, ["orders", "visits"]);
    assert_eq!(books.engine.definitions(&books.tenant).await.unwrap().len(), 2);
    assert!(
        books.apply_file("[metrics]\nvisits = { type = \"count\" }", true).await.unwrap().changes.is_empty()
    );

    refused(
        books.define(json!({ "metric_code": "visits", "unit": "x" })).await,
        Kind::Conflict,
        "daybook.toml",
    );
    assert!(!books.define(json!({ "metric_code": "visits" })).await.unwrap().made_by_api);

    books.configure(json!({ "enable_ranking": false })).await.unwrap();
    books
        .apply_file("[metrics]\norders = { type = \"count\" }\n[dimensions]\nrole = {}", false)
        .await
        .unwrap();
    books.apply_file("", true).await.unwrap();
    assert!(codes(&books).await.is_empty());
    assert_eq!(books.engine.dimensions(&books.tenant).await.unwrap()[0].dimension_code, "user_id");
}

#[tokio::test]
async fn a_member_of_a_group_ranks_the_groups_counter() {
    let books = shop().await;
    let file = "group = \"shops\"\n[tenants.acme]\n[metrics]\nrate = { type = \"ratio\" }";
    let options = ApplyOptions { dry_run: false, prune: true, scope: Scope::Everything };
    books.engine.apply(&DefinitionFile::parse(file).unwrap(), &options).await.unwrap();
    let books = Books { tenant: books.stored_tenant().await.record, ..books };
    assert_eq!(codes(&books).await, ["rate", "orders"]);
    books.configure(json!({ "metric_code": "rate", "enable_ranking": true })).await.unwrap();
    assert_eq!(books.engine.definition(&books.tenant, "rate.daily", None).await.unwrap().metrics.len(), 3);
    refused(
        books.engine.withdraw(&books.tenant, EntryKind::Metric, "rate").await,
        Kind::Conflict,
        "daybook.toml",
    );
}

#[tokio::test]
async fn mistakes_are_refused_by_name_and_count_nothing() {
    let books = shop().await;
    books.apply_file(FILE, false).await.unwrap();
    books.define(json!({ "metric_code": "twice", "formula": "orders * 2" })).await.unwrap();
    for (mistake, words) in [
        (json!({ "metric_code": "ordres" }), "increment 2: unknown metric `ordres`; did you mean `orders`?"),
        (json!({ "dimension_values": { "userid": 1 } }), "did you mean `user_id`?"),
        (json!({ "dimension_values": { "role": "a", "Role": "b" } }), "given twice"),
        (json!({ "metric_code": "twice" }), "is a formula"),
        (json!({ "metric_code": "gross" }), "takes no increments"),
        (json!({ "numerator": 1, "denominator": 2 }), "is no ratio"),
        (json!({ "date": "2026-07-17" }), "more than a day ahead"),
        (json!({ "date": "2026-07" }), "not one day"),
    ] {
        refused(
            books.increment(json!([of_orders(json!({})), of_orders(mistake)])).await,
            Kind::Invalid,
            words,
        );
    }
    assert!(books.shown(json!({})).await.is_empty());

    refused(
        books.define(json!({ "metric_code": "x", "formula": "order" })).await,
        Kind::Invalid,
        "did you mean `orders`?",
    );
    refused(
        books.define(json!({ "metric_code": "x", "metric_type": "custom" })).await,
        Kind::Invalid,
        "needs a `formula`",
    );
    refused(
        books.define(of_orders(json!({ "metric_type": "ratio" }))).await,
        Kind::Conflict,
        "ignore its increments",
    );
    refused(books.engine.withdraw(&books.tenant, EntryKind::Metric, "orders").await, Kind::Invalid, "orders");
    for (code, words) in [("delta", "for itself"), ("Role", "same field as `role`")] {
        let dimension = request(json!({ "dimension_code": code }));
        refused(books.engine.define_dimension(&books.tenant, &dimension).await, Kind::Invalid, words);
    }
    for delta in ["1e18", "0.0000000000001", "true", "\"\"", "[1]"] {
        assert!(serde_json::from_str::<Number>(delta).is_err(), "{delta}");
    }
}
