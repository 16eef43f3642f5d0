use daybook_model::{Calendar, Catalogue, Convention, Zone};
use daybook_readers::Recipient;
use jiff::{Timestamp, civil, tz::Offset};
use proptest::prelude::*;

use crate::support::*;

fn file(heading: &str, times: &[&str]) -> String {
    format!("{heading},amount\n{}", times.iter().map(|time| format!("\"{time}\",1\n")).collect::<String>())
}

#[track_caller]
fn read_in(zone: &str, content: &str, mapping: &str) -> Read {
    try_read(content, request_for(vec![("acme", recipient(zone, GROSS))], mapping)).unwrap()
}

#[test]
fn times_are_read_as_people_write_them() {
    for (written, expected) in [
        ("2026-06-11T09:30:00.25+08:00", "2026-06-11T01:30:00.25Z"),
        ("2026-06-11T23:59:59.999999999Z", "2026-06-11T23:59:59.999999Z"),
        ("2026-06-11 09:30", "2026-06-11T01:30:00Z"),
        ("2026-06-11 09:30:00 -0500", "2026-06-11T14:30:00Z"),
        ("2026-06-11 09:30:00+00", "2026-06-11T09:30:00Z"),
        ("2026-06-11 09:30:00 +0000 UTC", "2026-06-11T09:30:00Z"),
        ("2026-06-11T09:30:00+02:00[Europe/Berlin]", "2026-06-11T07:30:00Z"),
        ("2026-06-11 09:30:00 Europe/Berlin", "2026-06-11T07:30:00Z"),
        ("2026-06-11 09:30:00 CST", "2026-06-11T01:30:00Z"),
        ("2025/01/01 0:21:14 JST", "2024-12-31T15:21:14Z"),
        ("31.01.2023", "2023-01-30T16:00:00Z"),
        ("03.04.2026 12:00", "2026-04-03T04:00:00Z"),
        ("12/27/2018 3:04 PM", "2018-12-27T07:04:00Z"),
        ("12/27/18 12:04 AM", "2018-12-26T16:04:00Z"),
        ("2026年6月11日", "2026-06-10T16:00:00Z"),
        ("2026年6月11日 下午3:04:05", "2026-06-11T07:04:05Z"),
        ("Thu, 11 Jun 2026 09:30:00 GMT", "2026-06-11T09:30:00Z"),
        ("June 11th, 2026 at 9:30am", "2026-06-11T01:30:00Z"),
        ("11-Jun-26", "2026-06-10T16:00:00Z"),
        ("20260611", "2026-06-10T16:00:00Z"),
        ("20260611093000", "2026-06-11T01:30:00Z"),
        ("1781141400", "2026-06-11T01:30:00Z"),
        ("1781141400.5", "2026-06-11T01:30:00.5Z"),
        ("1781141400250", "2026-06-11T01:30:00.25Z"),
        ("46184.395833", "2026-06-11T01:30:00Z"),
    ] {
        assert_eq!(
            read_in("Asia/Shanghai", &file("time", &[written]), "").column("time"),
            [expected],
            "{written}"
        );
    }
}

#[test]
fn what_is_no_time_is_refused() {
    for wrong in [
        "2026-02-30",
        "2026-06-11 25:00",
        "2026-06-11 13:00 AM",
        "2026-06-11 9",
        "2026-06",
        "0001-01-01",
        "17",
    ] {
        assert_refused(file("time", &[wrong]), "", "is not a time");
    }
    assert_refused(file("time", &["09:30:00"]), "", "has no date; pass --time-column twice");
    assert_refused(
        file("time", &["2026-06-11 09:30 CST"]),
        "",
        "`CST`, which is unknown or has several meanings",
    );
    assert_refused(file("time", &["2027-01-01T00:00:01Z"]), "", "is more than a day ahead");
    assert_eq!(read(file("time", &["2027-01-01T00:00:00Z"]), "").summary.events, 1);
}

#[test]
fn one_date_settles_the_order_for_the_column() {
    let days =
        |dates: &[&str], mapping| read(file("time", dates), mapping).column("time")[0][..10].to_owned();
    assert_eq!(days(&["03/04/2026", "13/04/2026"], ""), "2026-04-03");
    assert_eq!(days(&["03/04/2026", "03/14/2026"], ""), "2026-03-04");
    assert_eq!(days(&["03/04/2026"], "date_order = 'mdy'"), "2026-03-04");
    assert_eq!(days(&["04/04/2026"], ""), "2026-04-04");
    assert_eq!(days(&["26/06/11"], "date_order = 'ymd'"), "2026-06-11");
    assert_refused(file("time", &["03/04/2026"]), "", "pass --date-order dmy or --date-order mdy");
    assert_refused(file("time", &["26/06/11"]), "", "pass --date-order dmy or --date-order ymd");
    assert_refused(
        file("time", &["13/04/2026", "14/04/2026", "04/15/2026"]),
        "",
        "line 4, column `time`: `04/15/2026` is not a date in",
    );
}

#[test]
fn repeated_and_skipped_local_times_are_settled_and_counted() {
    let times =
        ["2025-11-02 01:30:00", "2025-03-09 02:30:00", "2025-11-02 01:30:00 EST", "2025-11-02 12:00:00"];
    let read = read_in("America/New_York", &file("time", &times), "");
    let expected =
        ["2025-11-02T05:30:00Z", "2025-03-09T07:30:00Z", "2025-11-02T06:30:00Z", "2025-11-02T17:00:00Z"];
    assert_eq!(read.column("time"), expected);
    assert_eq!((read.summary.repeated_times, read.summary.skipped_times), (1, 1));
}

#[test]
fn a_zone_comes_from_the_value_its_row_the_flag_or_the_heading() {
    let hour = |content: &str, mapping| {
        read_in("Asia/Shanghai", content, mapping).column("time")[0][11..13].to_owned()
    };
    assert_eq!(hour(&file("time", &["2026-06-11 12:00"]), "timezone = 'Europe/Berlin'"), "10");
    assert_eq!(hour(&file("time", &["2026-06-11 12:00Z"]), "timezone = 'Europe/Berlin'"), "12");
    assert_eq!(hour(&file("Created (UTC)", &["2026-06-11 12:00"]), "time_column = 'Created (UTC)'"), "12");
    assert_eq!(hour(&file("Paid (GMT+9)", &["2026-06-11 12:00"]), "time_column = 'Paid (GMT+9)'"), "03");
    assert_eq!(hour(&file("outcome_at", &["2026-06-11 12:00"]), "time_column = 'outcome_at'"), "04");
    let mapping = "time_column = ['Date', 'Time']\ntimezone_column = 'Zone'";
    assert_eq!(hour("Date,Time,Zone\n06/13/2026,12:00:00,PDT\n", mapping), "19");
}

#[test]
fn a_date_alone_belongs_to_that_business_day() {
    let convention = Convention { day_starts: civil::time(4, 0, 0, 0), ..Convention::new(Zone::utc()) };
    let night_shop = Recipient::new(Calendar::new(convention), Catalogue::default());
    let times = |times: &[&str]| {
        let request = request_for(vec![("bar", night_shop.clone())], "timezone = 'Asia/Tokyo'");
        try_read(file("time", times), request).unwrap().column("time").remove(0)
    };
    assert_eq!(times(&["2026-06-11", "2026-06-11 12:00"]), "2026-06-11T04:00:00Z");
    assert_eq!(times(&["46184", "46185"]), "2026-06-11T04:00:00Z");
    assert_eq!(
        times(&["46184", "46184.5"]),
        "2026-06-10T15:00:00Z",
        "among times, a whole serial is midnight"
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_instant_in_any_form_comes_back(
        second in 400_000_000i64..1_790_000_000,
        quarters in -48i32..56,
        form in prop::sample::select(vec![
            "%Y-%m-%dT%H:%M:%S%:z", "%Y-%m-%d %H:%M:%S.000%:z", "%Y/%-m/%-d %-H:%M:%S %z", "%d %b %Y %I:%M:%S %p %:z",
            "%Y%m%dT%H%M%S%z", "%s",
        ]),
    ) {
        let instant = Timestamp::from_second(second).unwrap();
        let zoned = jiff::ZonedDateTime::new(instant, Offset::from_seconds(quarters * 900).unwrap().to_time_zone());
        let written = zoned.strftime(form).to_string();
        prop_assert_eq!(read(file("time", &[&written]), "").column("time"), [instant.to_string()]);
    }

    #[test]
    fn local_times_agree_with_the_zone_rules(
        zone in prop::sample::select(vec!["America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe"]),
        month in prop::sample::select(vec![2i8, 3, 4, 10, 11]),
        minutes in prop::collection::vec(0i64..28 * 24 * 60, 40),
    ) {
        let local = |minute: &i64| civil::date(2017, month, 1).at(0, 0, 0, 0) + jiff::SignedDuration::from_mins(*minute);
        let written: Vec<String> = minutes.iter().map(|minute| local(minute).to_string()).collect();
        let rules = Zone::named(zone).unwrap();
        let expected: Vec<String> = minutes.iter().map(|minute| rules.rules().to_timestamp(local(minute)).unwrap().to_string()).collect();
        let content = file("time", &written.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(read_in(zone, &content, "").column("time"), expected);
    }
}
