//! Which column becomes which field.

use crate::support::*;

#[test]
fn no_column_is_lost_to_a_reserved_or_repeated_name() {
    let file =
        ",Paid,time,id,Order,type,_daybook_line,note,Note,note_2\n0,2026-06-11,late,7,o1,card,x,a,b,c\n";
    let read = read(file, "time_column = 'paid'\nid_column = 'order'\ntype = 'payment'");
    let expected = "column_1=0 id=o1 note=a note_2=c note_3=b order=o1 original__daybook_line=x original_id=7 \
                    original_time=late original_type=card time=2026-06-11T00:00:00Z type=payment";
    assert_eq!(read.events(), [expected]);
    assert!(
        read.summary.warnings.iter().any(|warning| warning.contains("more than one column is named `Note`"))
    );
}

#[test]
fn a_row_without_an_id_is_known_by_its_values() {
    let ids = read("time,amount,shop\n2026-06-11,19.90,a\n2026-06-11,19.9,a\n2026-06-11,19.90,b\n", "")
        .column("id");
    assert!(ids[0] == ids[1] && ids[0] != ids[2]);
    assert_eq!(read("Shop;Amount;Time;Note\na;19,90;2026-06-11;\n", "").column("id"), ids[..1]);
    let mixed = read("id,time,amount,shop\n,2026-06-11,19.90,a\np2,2026-06-11,1,a\n", "");
    assert_eq!(mixed.column("id"), [&ids[0], "p2"]);
    assert_eq!(mixed.summary.derived_ids, 1);
}

#[test]
fn different_parts_never_give_one_id() {
    let read =
        read("a,b,time\nx|,y,2026-06-11\nx,|y,2026-06-11\n007,,2026-06-11\n", "id_column = ['a', 'b']");
    assert_eq!(read.column("id"), [r"x\||y", r"x|\|y", "007|"]);
}

#[test]
fn an_id_that_a_spreadsheet_rounded_is_refused() {
    assert_refused("id,time\n1.10011E+15,2026-06-11\n", "", "is an id that has lost digits");
}

#[test]
fn a_rows_own_currency_wins_over_the_flag() {
    assert_eq!(
        read(file_with("currency", &["eur", "", "$"]), "currency = 'usd'").column("currency"),
        ["EUR", "USD", "USD"]
    );
    assert_refused(
        file_with("currency", &["dollars"]),
        "currency = 'usd'",
        "`dollars` is not a currency code",
    );
}

#[test]
fn versions_types_and_feeds_are_checked() {
    assert_eq!(
        read(file_with("event_version", &["2.0", "", "0"]), "").column("event_version"),
        ["2", "", "0"]
    );
    assert_refused(file_with("event_version", &["-1"]), "", "`-1` is not a version");
    assert_refused(file_with("type", &["payment", ""]), "", "line 3, column `type`: the type is missing");
    let fed = read(file_with("feed", &["till"]), "feed = 'web'");
    assert_eq!([fed.column("feed"), fed.column("original_feed")], [["web"], ["till"]]);
}

#[test]
fn a_mapping_selects_rows_names_types_and_sets_fields() {
    let file = "id,time,Kind,Gross,Fee,State\np1,2026-06-11,charge,10.00,-0.30,ok\np2,,charge,oops,,failed\n\
                p3,2026-06-11,payout,-5,,ok\n";
    let mapping = "type_column = 'kind'\ntypes = { charge = 'payment' }\nwhere = { state = 'ok' }\n\
                   set = { amount = 'abs(Gross)', fee = '-Fee', via = \"'card'\", status = 'State' }";
    let read = read(file, mapping);
    assert_eq!(read.column("type"), ["payment", "payout"]);
    assert_eq!([read.column("amount"), read.column("fee")], [["10.00", "5"], ["0.30", ""]]);
    assert_eq!(
        [read.column("original_fee"), read.column("via"), read.column("status")],
        [["-0.30", ""], ["card"; 2], ["ok"; 2]]
    );
    assert_eq!(read.summary.filtered_rows, 1);
    assert!(read.summary.warnings[0].contains("`types` does not list `payout`"));
    assert_refused(
        file,
        "set = { amount = 'Gross * 2' }",
        "`oops` is not a number, and the mapping's `set` reads it",
    );
    assert_refused(file, "set = { amount = 'Gros' }", "did you mean `Gross` in the mapping's `set`?");
}

#[test]
fn a_tenant_column_gives_each_tenant_its_rows_in_its_zone() {
    let tenants =
        || vec![("tokyo", recipient("Asia/Tokyo", GROSS)), ("london", recipient("Europe/London", GROSS))];
    let file = "shop,time\nlondon,2026-06-11 12:00\ntokyo,2026-06-11 12:00\n";
    let read = try_read(file, request_for(tenants(), "tenant_column = 'shop'")).unwrap();
    assert_eq!(read.batches.iter().map(|(recipient, _)| *recipient).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(read.column("time"), ["2026-06-11T03:00:00Z", "2026-06-11T11:00:00Z"]);
    let refusal = try_read(file.replace("tokyo", "tokio"), request_for(tenants(), "tenant_column = 'shop'"))
        .unwrap_err();
    assert!(refusal.to_string().contains("`tokio` is not an active tenant; did you mean `tokyo`?"));
}
