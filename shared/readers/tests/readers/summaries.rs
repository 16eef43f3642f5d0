use crate::support::*;

const FILE: &str = "Sales\nid;type;Paid;Amount;currency;status\np1;payment;13.06.2026 09:00;1.234,50;eur;paid\n\
                    p2;Refund;14.06.2026 09:00;-39,99;eur;paid\np3;payment;14.06.2026 10:00;5;usd;paid\n";

fn summary(metrics: &str) -> daybook_readers::Summary {
    let request = request_for(vec![("acme", recipient("Europe/Berlin", metrics))], "time_column = 'Paid'");
    try_read(FILE, request).unwrap().summary
}

#[test]
fn a_summary_says_how_the_file_was_understood() {
    let expected = "\
sales.csv: text separated by semicolons; 3 events from 2026-06-13 to 2026-06-14
  `id`: id
  `type`: type
  `Paid`: time, day first, in Europe/Berlin
  `Amount`: number with a decimal comma
  `currency`: currency
  `status`: text
  type `Refund` in EUR: 1 event; sum of `amount` -39.99
  type `payment` in EUR: 1 event; sum of `amount` 1234.50
  type `payment` in USD: 1 event; sum of `amount` 5
  skipped line 1 (title): `Sales`";
    assert_eq!(summary(GROSS).to_string(), expected);
    assert_eq!(summary("").totals, summary(GROSS).totals);
}

#[test]
fn a_misspelling_cannot_become_a_silent_zero() {
    let summary = summary(
        "gross = { event = 'payment', aggregate = 'sum', field = 'amont', where = { status = ['payed'] } }\n\
         refunds = { event = 'refund', aggregate = 'count' }\n\
         visits = { event = 'visit', aggregate = 'distinct', field = 'visitor' }",
    );
    let warnings = [
        "the file has no field `amont`, which is read by `gross`; did you mean `amount`?",
        "no event has the `status` `payed`; did you mean `paid`?",
        "no event has the type `refund`; did you mean `Refund`?",
        "no metric names the type `Refund`",
    ];
    assert_eq!(summary.warnings, warnings);
    assert_eq!(summary.notes, ["no event has the type `visit`"]);
    assert_eq!(summary.matched, Some(0));
}

#[test]
fn the_feed_is_not_offered_for_a_missing_fee() {
    let metrics = "fees = { aggregate = 'sum', field = 'fee' }";
    let request = request_for(vec![("acme", recipient("UTC", metrics))], "feed = 'orders'");
    let summary = try_read("time,amount\n2026-06-13,5\n", request).unwrap().summary;
    assert_eq!(summary.warnings, ["the file has no field `fee`, which is read by `fees`"]);
}

#[test]
fn a_value_that_is_typed_another_way_in_some_rows_is_named() {
    let metrics = "paid = { aggregate = 'count', where = { status = ['paid'] } }";
    let request = request_for(vec![("acme", recipient("UTC", metrics))], "");
    let summary = try_read(file_with("status", &["paid", "Paid.", "unpaid"]), request).unwrap().summary;
    assert_eq!(summary.warnings, ["some events have the `status` `Paid.`, which does not match `paid`"]);
}
