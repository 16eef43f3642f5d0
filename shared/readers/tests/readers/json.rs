//! JSON files and request bodies.

use crate::support::*;

const FIRST: &str =
    r#"{"id": "p1", "time": "2026-06-11T09:00:00Z", "amount": 90071992547409.93, "buyer": {"id": 7}}"#;
const SECOND: &str =
    r#"{"tags": [1, "a b"], "Amount": 1.50e1, "paid": true, "note": null, "id": 2, "time": 1781168400}"#;

fn post(body: &str) -> Result<Vec<String>, String> {
    let batch = daybook_readers::events(body.as_bytes(), &recipient("Asia/Shanghai", GROSS), now());
    batch.map(|batch| events(&batch)).map_err(|refusal| refusal.to_string())
}

#[test]
fn every_layout_gives_the_same_events_with_their_own_digits() {
    let expected = [
        "amount=90071992547409.93 buyer.id=7 id=p1 time=2026-06-11T09:00:00Z type=event",
        r#"amount=15.0 id=2 paid=true tags=[1,"a b"] time=2026-06-11T09:00:00Z type=event"#,
    ];
    for file in [
        format!("{FIRST}\n{SECOND}"),
        format!("\u{feff}{FIRST}\r\n \r\n{SECOND}\r\n"),
        format!("[{FIRST},{SECOND}]"),
        format!("[\n{FIRST},\n{SECOND}\n]\n").replace(", ", ",\n  "),
        format!("{FIRST}\n{SECOND}").replace(", ", ",\n  "),
        format!(r#"{{"object": "list", "data": [{FIRST}, {SECOND}], "has_more": false}}"#),
    ] {
        assert_eq!(read(&file, "").events(), expected, "{file}");
    }
}

#[test]
fn padding_is_no_part_of_a_value() {
    let padded =
        r#"{"type": " payment ", "id": "p1 ", "time": " 2026-06-11T09:00:00Z", "shop": "Nord\u00a0"}"#;
    let expected = ["id=p1 shop=Nord time=2026-06-11T09:00:00Z type=payment"];
    assert_eq!(read(padded, "").events(), expected);
    assert_eq!(post(padded).unwrap(), expected);
}

#[test]
fn an_event_with_a_list_is_not_taken_for_a_list_of_events() {
    assert_eq!(
        read(r#"{"items": [{"time": "2026-06-01"}], "time": "2026-06-11"}"#, "").column("time"),
        ["2026-06-11T00:00:00Z"]
    );
}

#[test]
fn a_json_number_keeps_its_decimal_point() {
    let file = r#"{"time": "2026-06-11", "amount": 1.234, "fee": "0,50"}"#;
    assert_eq!(
        [read(file, "decimal_mark = ','").column("amount"), read(file, "").column("fee")],
        [["1.234"], ["0.50"]]
    );
}

#[test]
fn broken_json_is_refused_by_its_place() {
    assert_refused(format!("```json\n{FIRST}\n```"), "", "is not valid JSON");
    assert_refused(
        format!("{FIRST}\n{{\"id\": \n{SECOND}\n"),
        "",
        "sales.csv: line 2: `{\"id\":` is not valid JSON",
    );
    assert_refused(format!("[{FIRST},\n{SECOND}"), "", "line 2: the array is never closed");
    assert_refused(format!("[{FIRST}] {SECOND}"), "", "there is more after the array's end");
    assert_refused(format!("[{FIRST}, 5]"), "", "event 2: `5` is not an event");
    assert_refused(
        FIRST.replace("buyer", "amount\": 1, \"b"),
        "",
        "column `amount`: the event has this key twice",
    );
    assert_refused(FIRST.replace("time", "at"), "", "there is no column `time`");
}

#[test]
fn a_request_may_leave_out_the_id_and_the_time_but_not_the_type() {
    let untimed = "_daybook_untimed=1 currency=CNY time=2026-12-31T00:00:00Z type=visit";
    assert_eq!(post(r#"{"type": "visit", "currency": "cny"}"#).unwrap(), [untimed]);
    assert_eq!(
        post(r#"[{"type": "a", "time": "2026-06-11 08:00"}]"#).unwrap(),
        ["time=2026-06-11T00:00:00Z type=a"]
    );
    assert!(post("[]").unwrap().is_empty() && post("").unwrap().is_empty());
    assert!(
        post(r#"[{"type": "a"}, {"id": "b"}]"#)
            .unwrap_err()
            .contains("event 2, column `type`: the type is missing")
    );
}

#[test]
fn a_request_has_no_conventions() {
    assert!(post(r#"{"type": "a", "amount": "1,234.50"}"#).unwrap_err().contains("is not a plain number"));
    assert!(post(r#"{"type": "a", "time": "13/04/2026"}"#).unwrap_err().contains("is not a time"));
    assert!(
        post(r#"{"type": "a", "code": "'007", "_daybook_mark": "x"}"#).unwrap()[0]
            .contains("code='007 original__daybook_mark=x")
    );
}

#[test]
fn a_cloud_events_source_is_its_feed() {
    let event = r#"{"id": "e1", "source": "/till", "type": "payment", "time": "2026-06-11T09:00:00Z", "subject": "u1",
        "datacontenttype": "application/json", "data": {"amount": 19.90, "id": 5}, "specversion": "1.0"}"#;
    let expected =
        "amount=19.90 data.id=5 feed=/till id=e1 subject=u1 time=2026-06-11T09:00:00Z type=payment";
    assert_eq!(post(event).unwrap(), [expected]);
    assert!(post(r#"{"type": "a", "source": "specversion"}"#).unwrap()[0].contains("source=specversion"));
}
