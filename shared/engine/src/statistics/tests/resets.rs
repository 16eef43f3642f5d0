use super::*;

async fn reset(books: &Books, more: Value) -> Result<Reset> {
    books.engine.reset(&books.tenant, &request(of_orders(more)), &Actor::Owner).await
}

#[tokio::test]
async fn a_reset_zeroes_its_own_live_counter_and_nothing_else() {
    let books = shop().await;
    books.order("u1", 4, "2026-07-14").await;
    books.order("u1", 5, TODAY).await;
    books.order("u2", 1, TODAY).await;
    reset(&books, json!({})).await.unwrap();
    books.order("u1", 2, TODAY).await;
    let days = ["2026-07-14 agent,u1 4/4", "2026-07-15 agent,u1 7/2", "2026-07-15 agent,u2 1/0"];
    assert_eq!(books.shown(json!({ "start_date": "2026-07-01" })).await, days);
    assert_eq!(books.shown(json!({ "period_type": "hourly" })).await[0], "2026-07-15T10+00:00 agent,u1 7/2");
    assert_eq!(books.shown(json!({ "period_type": "monthly" })).await[0], "2026-07 agent,u1 11/11");

    reset(&books, json!({ "period_type": "monthly" })).await.unwrap();
    books.order("u1", 3, "2026-07-02").await;
    assert_eq!(books.shown(json!({ "period_type": "monthly" })).await[0], "2026-07 agent,u1 14/3");
    assert_eq!(books.shown(json!({ "period_type": "lifetime" })).await[0], "lifetime agent,u1 14/14");
    assert_eq!(books.top(json!({}), Some("user_id")).await.unwrap(), ["u1=7", "u2=1"]);

    let recorded = books.engine.resets(&books.tenant, &request(of_orders(json!({})))).await.unwrap();
    assert_eq!(recorded.len(), 2);
    refused(reset(&books, json!({ "target_date": "2026-07-16" })).await, Kind::Conflict, "has not begun");
}

#[tokio::test]
async fn each_days_counter_starts_at_the_default() {
    let books = shop().await;
    books.define(of_orders(json!({ "default_value": 100 }))).await.unwrap();
    books.configure(json!({ "auto_reset": true })).await.unwrap();
    books.order("u1", -5, TODAY).await;
    assert_eq!(books.shown(json!({})).await, ["2026-07-15 agent,u1 -5/95"]);
    books.clock.set(at("2026-07-16T00:00:00Z"));
    assert_eq!(
        books.shown(json!({ "dimension_filter": { "user_id": "u1" } })).await,
        ["2026-07-16 u1 0/100"]
    );
}

#[tokio::test]
async fn a_cron_resets_in_the_tenants_zone_and_only_while_it_is_set() {
    let books = shop().await;
    let convention = daybook_model::Convention::new(daybook_model::Zone::named("America/New_York").unwrap());
    let books = Books {
        tenant: Tenant { calendar: daybook_model::Calendar::new(convention), ..books.tenant },
        ..books
    };
    books.clock.set(at("2027-03-13T12:00:00Z"));
    books.configure(json!({ "auto_reset": true, "reset_cron": "30 2 * * *" })).await.unwrap();
    books.order("u1", 1, "2027-03-13T06:00:00Z").await;

    // The next day has no 02:30, so the reset comes as the clocks jump.
    books.clock.set(at("2027-03-14T06:59:59Z"));
    books.order("u1", 2, "2027-03-14").await;
    assert_eq!(books.shown(json!({})).await, ["2027-03-14 agent,u1 2/2"]);
    books.clock.set(at("2027-03-14T07:00:00Z"));
    assert_eq!(books.shown(json!({})).await, ["2027-03-14 agent,u1 2/0"]);
    books.order("u1", 4, "2027-03-14").await;

    books.clock.set(at("2027-03-14T12:00:00Z"));
    books.configure(json!({ "auto_reset": false })).await.unwrap();
    books.order("u1", 8, "2027-03-15T05:00:00Z").await;
    books.clock.set(at("2027-03-15T12:00:00Z"));
    let days = ["2027-03-13 agent,u1 1/1", "2027-03-14 agent,u1 6/4", "2027-03-15 agent,u1 8/8"];
    assert_eq!(books.shown(json!({ "date": "2027-03" })).await, days);
    assert_eq!(books.shown(json!({ "period_type": "lifetime" })).await, ["lifetime agent,u1 15/12"]);
    let recorded =
        books.engine.resets(&books.tenant, &request(of_orders(json!({ "date": "2027" })))).await.unwrap();
    assert_eq!(recorded.iter().map(|reset| reset.reset_at).collect::<Vec<_>>(), [at("2027-03-14T07:00:00Z")]);

    for pattern in ["daily", "* * * * * *", "0 0 31 2 *", "０ 0 * * *"] {
        refused(books.configure(json!({ "reset_cron": pattern })).await, Kind::Invalid, "five fields");
    }
}
