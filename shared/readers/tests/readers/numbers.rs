use proptest::prelude::*;

use crate::support::*;

#[track_caller]
fn assert_stored(written: &[&str], stored: &[&str]) {
    assert_eq!(read(file_with("amount", written), "").column("amount"), stored);
    assert_eq!(read(file_with("unused", written), "").column("unused"), stored, "with no metric on it");
}

#[test]
fn dressed_numbers_are_stored_plain_whether_or_not_a_metric_reads_them() {
    assert_stored(&["1,234.50", "2,691", "7"], &["1234.50", "2691", "7"]);
    assert_stored(&["1.234,50", "-39,99", "2.691"], &["1234.50", "-39.99", "2691"]);
    assert_stored(&["¥28.16", "￥1,200"], &["28.16", "1200"]);
    assert_stored(&["$1,149.00 ", "($33.62)", "-$4", "$-5"], &["1149.00", "-33.62", "-4", "-5"]);
    assert_stored(&["1\u{a0}234,5 €", "12,00- €", "−3 €"], &["1234.5", "-12.00", "-3"]);
    assert_stored(&["CHF 1'234.50", "１２．５"], &["1234.50", "12.5"]);
    assert_stored(&["1.5E3", "2E-2", "1,23,456.00"], &["1500", "0.02", "123456.00"]);
}

#[test]
fn plain_numbers_and_codes_stay_as_written() {
    let written =
        ["007", "+4915112345", "12E3", "1.234", "90071992547409.93", "12345678901234567890.12345678"];
    assert_stored(&written, &written);
    let words = ["$5", "small", "SKU 123"];
    assert_eq!(read(file_with("note", &words), "").column("note"), words);
    assert_eq!(read("id,time\n\"1,000\",2026-06-11\n", "").column("id"), ["1,000"]);
}

#[test]
fn what_the_file_cannot_settle_takes_the_flag() {
    let file = file_with("amount", &["12", "2,691"]);
    assert_refused(&file, "", "line 3, column `amount`: `2,691` may have a decimal mark or a thousands mark");
    assert_refused(&file, "", "--decimal-mark");
    assert_eq!(read(&file, "decimal_mark = '.'").column("amount"), ["12", "2691"]);
    assert_eq!(read(&file, "decimal_mark = ','").column("amount"), ["12", "2.691"]);
    assert_refused("time;amount\n2026-06-11;2.691\n", "", "--decimal-mark");
    assert_refused(file_with("amount", &["1.234", "19.90"]), "decimal_mark = ','", "correct --decimal-mark");
}

#[test]
fn another_column_can_settle_the_mark() {
    assert_eq!(read("time;amount;fee\n2026-06-11;2.691;0,30\n", "").column("amount"), ["2691"]);
    assert_eq!(read("time;amount;fee\n2026-06-11;2.691;0.30\n", "").column("amount"), ["2.691"]);
}

#[test]
fn a_field_that_a_metric_adds_must_be_a_number() {
    let message = "sales.csv: line 3, column `Amount`: `n/a` is not a number, and the metric `gross` reads it; \
                   correct it, or leave it empty";
    assert_refused(file_with("Amount", &["1.234,50", "n/a", ""]), "", message);
    for wrong in ["NaN", "1,2,3", "12 %", "--5", "1.5.0"] {
        assert_refused(file_with("amount", &["1", wrong]), "", "is not a number");
    }
    assert_refused(file_with("amount", &["1.5", "2,5"]), "", "one decimal mark");
    assert_eq!(read(file_with("other", &["1.234,50", "n/a"]), "").column("other"), ["1234.50", "n/a"]);
}

#[test]
fn a_row_that_no_metric_takes_may_hold_anything() {
    let metrics = "gross = { event = 'payment', aggregate = 'sum', field = 'amount' }";
    let file = "type,time,amount\npayment,2026-06-11,5\nvisit,2026-06-11,none\n";
    assert_eq!(
        try_read(file, request_for(vec![("a", recipient("UTC", metrics))], "")).unwrap().summary.matched,
        Some(1)
    );
}

#[test]
fn two_currency_signs_need_a_currency_column() {
    assert_refused(
        file_with("amount", &["$5", "€5"]),
        "",
        "amounts in `$` and in `€`, which must not be added",
    );
    assert_eq!(
        read("time,amount,currency\n2026-06-11,$5,usd\n2026-06-11,€5,EUR\n", "").column("currency"),
        ["USD", "EUR"]
    );
}

#[test]
fn the_first_twenty_problems_come_in_order_with_the_count() {
    let rows = (0..30).map(|row| if row % 2 == 0 { "2026-06-11,x\n" } else { "soon,5\n" });
    let refusal = try_read(format!("time,amount\n{}", rows.collect::<String>()), request("")).unwrap_err();
    let places: Vec<String> =
        refusal.problems.iter().map(|problem| problem.place.unwrap().to_string()).collect();
    assert_eq!(places, (2..22).map(|line| format!("line {line}")).collect::<Vec<_>>());
    assert!(refusal.to_string().starts_with("sales.csv has 30 problems; the first 20:\n"));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_amounts_in_any_dress_come_back_exactly(
        cents in prop::collection::vec(-10i64.pow(15)..10i64.pow(15), 1..8),
        (decimal, grouping) in prop::sample::select(vec![(".", ","), (",", "."), (",", " "), (".", "'"), (",", "")]),
        dress in prop::sample::select(vec!["-#", "(#)", "#-", "-$#", "($#)", "-# €", "EUR -#"]),
    ) {
        let dressed = |cents: &i64| {
            let whole = (cents.abs() / 100).to_string();
            let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            let dress = if *cents < 0 { dress.to_owned() } else { dress.replace(['-', '(', ')'], "") };
            dress.replace('#', &format!("{}{decimal}{:02}", groups.join(grouping), cents.abs() % 100))
        };
        let written: Vec<String> = cents.iter().map(dressed).collect();
        let expected: Vec<String> = cents.iter().map(|cents| daybook_model::Decimal::new((*cents).into(), 2).to_string()).collect();
        let file = file_with("amount", &written.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(read(file, "").column("amount"), expected);
    }
}
