use daybook_model::{Mapping, Zone};
use daybook_readers::{Draft, draft};

use crate::{providers::example, support::*};

fn drafted(content: impl AsRef<[u8]>) -> Draft {
    draft(source(content), &Mapping::default(), "acme", &Zone::named("Europe/London").unwrap(), now())
        .unwrap()
}

fn has_note(draft: &Draft, expected: &str) -> bool {
    draft.notes.iter().any(|note| note.contains(expected))
}

#[test]
fn invoice_lines_get_quantity_times_price_and_no_id() {
    let draft = drafted(
        "No,Invoice No,Quantity,Invoice Date,Unit Price,CustomerID,Country\n\
         1,A1,2,2026-06-10 09:00,2.50,7,France\n2,A1,1,2026-06-11 09:00,4.00,8,Spain\n",
    );
    let expected = r#"[tenants.acme]
timezone = "Europe/London"

[metrics]
events = { aggregate = "count" }
gross  = { aggregate = "sum", expression = "Quantity * `Unit Price`" }
buyers = { aggregate = "distinct", field = "CustomerID" }

[reports.sales]
period = "day"
by = ["Country"]
metrics = ["events", "gross", "buyers"]
"#;
    assert_eq!(draft.definitions, expected);
    assert_eq!(draft.command, "daybook import sales.csv --time-column 'Invoice Date'");
    assert_eq!(draft.last_day.unwrap().to_string(), "2026-06-11");
}

#[test]
fn negative_fees_and_an_unsettled_date_order_are_pointed_out() {
    let draft = drafted(std::fs::read(example("paypal.csv")).unwrap());
    let flags =
        "--id-column 'Transaction ID' --time-column Date --time-column Time --timezone-column TimeZone";
    assert_eq!(draft.command, format!("daybook import sales.csv {flags}"));
    assert!(draft.definitions.contains(r#"fees    = { aggregate = "sum", expression = "-Fee" }"#));
    assert!(
        draft
            .definitions
            .contains(r#"event = "Payment Refund", aggregate = "sum", expression = "abs(Gross)""#)
    );
    assert!(
        has_note(&draft, "`Fee` is mostly negative") && has_note(&draft, "--date-order mdy"),
        "{:?}",
        draft.notes
    );
}

#[test]
fn a_second_currency_column_is_pointed_out() {
    let draft = drafted(
        "id,time,Amount,Currency,Converted Amount,Converted Currency\nc1,2026-06-11,5.00,eur,5.40,usd\n",
    );
    assert_eq!(draft.command, "daybook import sales.csv");
    assert!(has_note(&draft, "`Converted Currency` is a second currency column"));
}

#[test]
fn refunds_in_a_column_of_their_own_are_summed_from_it() {
    let bill = drafted(std::fs::read(example("wechat.csv")).unwrap());
    assert!(
        bill.definitions.contains(r#"event = "REFUND", aggregate = "sum", expression = "abs(退款金额)""#)
    );
    let charges = drafted("id,time,Amount Refunded,Amount\nc1,2026-06-11,2.00,5.00\n").definitions;
    assert!(charges.contains(r#"field = "Amount""#) && charges.contains("abs(`Amount Refunded`)"));
}

#[test]
fn an_order_number_is_no_id_where_there_are_refunds() {
    let file = "order_id,type,time,amount\no1,payment,2026-06-11,5\no2,refund,2026-06-11,2\n";
    assert!(drafted(file).mapping.id_column.is_empty());
    assert_eq!(drafted(file.replace("refund", "payment")).mapping.id_column, ["order_id"]);
}
