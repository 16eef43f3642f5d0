use chrono::{Datelike, TimeZone};
use daybook_model::{
    Calendar, Convention, Period,
    PeriodKind::{self, Day, Hour, Month, Quarter, Week, Year},
    WeekStart, Window, Zone, parse_clock_time, zone_rules_version,
};
use jiff::{
    SignedDuration, Timestamp,
    civil::{Weekday, date, time},
};
use proptest::prelude::*;

use crate::at;

const KINDS: [PeriodKind; 6] = [Hour, Day, Week, Month, Quarter, Year];
/// Far apart, with odd offsets, or with clock changes at midnight or of half an hour.
const ZONES: [&str; 12] = [
    "UTC",
    "Asia/Shanghai",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Europe/London",
    "America/New_York",
    "America/Sao_Paulo",
    "America/Havana",
    "Australia/Lord_Howe",
    "Pacific/Apia",
    "Pacific/Kiritimati",
    "Pacific/Pago_Pago",
];

fn calendar(zone: &str) -> Calendar {
    Calendar::in_zone(zone).unwrap()
}

fn convention(zone: &str) -> Convention {
    Convention::new(Zone::named(zone).unwrap())
}

fn window(start: &str, end: &str) -> Window {
    Window { start: at(start), end: at(end) }
}

fn labels(calendar: &Calendar, kind: PeriodKind, window: Window) -> Vec<String> {
    calendar.periods(kind, window).map(|period| period.to_string()).collect()
}

#[test]
fn new_york_has_a_day_of_25_distinct_hours() {
    let calendar = calendar("America/New_York");
    let day = calendar.day_window(date(2025, 11, 2));
    assert_eq!(day, window("2025-11-02T04:00Z", "2025-11-03T05:00Z"));
    let hours = labels(&calendar, Hour, day);
    assert_eq!(hours.len(), 25);
    assert_eq!(hours[1..3], ["2025-11-02T01-04:00", "2025-11-02T01-05:00"]);
}

#[test]
fn sao_paulo_has_a_day_without_midnight() {
    let calendar = calendar("America/Sao_Paulo");
    let day = calendar.day_window(date(2017, 10, 15));
    assert_eq!(day, window("2017-10-15T03:00Z", "2017-10-16T02:00Z"));
    assert_eq!(calendar.periods(Hour, day).count(), 23);
}

#[test]
fn vancouver_follows_current_zone_rules() {
    assert_eq!(calendar("America/Vancouver").day_start(date(2027, 1, 15)), at("2027-01-15T07:00Z"));
    assert!(zone_rules_version() >= "2026f");
}

#[test]
fn kolkata_turns_on_the_half_hour() {
    let calendar = calendar("Asia/Kolkata");
    assert_eq!(calendar.day_of(at("2025-06-01T18:29:59.999Z")), date(2025, 6, 1));
    assert_eq!(calendar.day_of(at("2025-06-01T18:30:00Z")), date(2025, 6, 2));
    assert_eq!(calendar.period_of(Hour, at("2025-06-01T19:29:00Z")).to_string(), "2025-06-02T00+05:30");
}

#[test]
fn a_night_shops_day_runs_from_four_to_four() {
    let calendar = Calendar::new(Convention {
        day_starts: parse_clock_time("4:00").unwrap(),
        ..convention("Asia/Shanghai")
    });
    assert_eq!(calendar.day_of(at("2026-06-11T02:30+08:00")), date(2026, 6, 10));
    assert_eq!(calendar.day_of(at("2026-06-11T04:00+08:00")), date(2026, 6, 11));
    assert_eq!(calendar.parse_window("2026-06").unwrap().end, at("2026-07-01T04:00+08:00"));
}

#[test]
fn a_move_from_shanghai_to_new_york_stretches_one_day() {
    let before = calendar("Asia/Shanghai");
    for fixed_until in ["2025-06-10T16:00Z", "2025-06-11T03:20Z", "2025-06-11T15:59Z"] {
        let after = before.changed(convention("America/New_York"), at(fixed_until)).unwrap();
        assert_eq!(after.day_window(date(2025, 6, 10)), before.day_window(date(2025, 6, 10)));
        assert_eq!(after.day_window(date(2025, 6, 11)), window("2025-06-10T16:00Z", "2025-06-12T04:00Z"));
        assert_eq!(after.zone_of(date(2025, 6, 10).at(23, 59, 0, 0)).name(), "Asia/Shanghai");
        assert_eq!(after.zone_of(date(2025, 6, 12).at(0, 0, 0, 0)).name(), "America/New_York");
    }
}

#[test]
fn a_change_of_zone_does_not_move_the_local_times_before_it() {
    let after =
        calendar("America/New_York").changed(convention("Asia/Shanghai"), at("2026-06-02T08:00Z")).unwrap();
    for (hour, zone) in [(1, "America/New_York"), (16, "Asia/Shanghai")] {
        assert_eq!(after.zone_of(date(2026, 6, 2).at(hour, 0, 0, 0)).name(), zone);
    }
}

#[test]
fn a_change_waits_a_day_if_today_would_already_have_ended() {
    let after =
        calendar("America/New_York").changed(convention("Asia/Shanghai"), at("2025-06-11T20:00Z")).unwrap();
    assert_eq!(after.last_changed_on(), Some(date(2025, 6, 12)));
    assert_eq!(after.day_window(date(2025, 6, 12)), window("2025-06-12T04:00Z", "2025-06-12T16:00Z"));
}

#[test]
fn a_change_that_has_not_begun_can_be_taken_back() {
    let (before, now) = (calendar("Asia/Shanghai"), at("2025-06-11T03:20Z"));
    let after = before.changed(convention("UTC"), now).unwrap();
    assert_eq!(after.changed(convention("Asia/Shanghai"), now).unwrap(), before);
}

#[test]
fn weeks_are_numbered_as_in_iso_8601_whichever_day_they_start_on() {
    let monday = calendar("UTC");
    assert_eq!(
        monday.days(&monday.period_on(Week, date(2022, 9, 12))),
        date(2022, 9, 12)..=date(2022, 9, 18)
    );
    assert_eq!(monday.period_on(Week, date(2022, 9, 11)).to_string(), "2022-W36");
    assert_eq!(monday.period_on(Week, date(2025, 12, 29)).to_string(), "2026-W01");
    let sunday = Calendar::new(Convention { week_starts: "Sunday".parse().unwrap(), ..convention("UTC") });
    assert_eq!(sunday.days(&"2022-W37".parse().unwrap()), date(2022, 9, 11)..=date(2022, 9, 17));
}

#[test]
fn samoas_missing_day_is_empty() {
    let calendar = calendar("Pacific/Apia");
    assert!(calendar.day_window(date(2011, 12, 30)).is_empty());
    assert_eq!(calendar.day_of(at("2011-12-30T10:00Z")), date(2011, 12, 31));
}

#[test]
fn lord_howe_has_an_hour_of_thirty_minutes() {
    let hour = calendar("Australia/Lord_Howe").parse_window("2025-04-06T01+10:30");
    assert_eq!(hour, Ok(window("2025-04-05T15:00Z", "2025-04-05T15:30Z")));
}

#[test]
fn a_period_is_named_by_its_label_or_any_date_in_it() {
    let calendar = calendar("America/New_York");
    for (kind, written, label) in [
        (Hour, "2025-11-02T01-05:00", "2025-11-02T01-05:00"),
        (Hour, "2025-11-02T05:30Z", "2025-11-02T01-04:00"),
        (Hour, "2025-11-02T05Z", "2025-11-02T01-04:00"),
        (Hour, "2026-06-11T09", "2026-06-11T09-04:00"),
        (Day, " 2026-6-1 ", "2026-06-01"),
        (Day, "2026-06-11T02:00Z", "2026-06-10"),
        (Week, "2026-06-11", "2026-W24"),
        (Week, "2026-w53", "2026-W53"),
        (Month, "2026-06-30", "2026-06"),
        (Quarter, "2026-06-11", "2026-Q2"),
        (Year, "2026", "2026"),
    ] {
        assert_eq!(calendar.parse_period(kind, written).unwrap().to_string(), label);
    }
    for (kind, written, advice) in [
        (Hour, "2025-11-02T01", "add the offset, as in 2025-11-02T01-04:00"),
        (Hour, "2026-06-11", "such as 2026-06-11T00-04:00"),
        (Day, "2026-06", "such as 2026-06-01"),
        (Day, "2026-02-30", "not a date"),
        (Day, "11/06/2026", "not a date"),
        (Week, "2025-W53", "not a date"),
        (Quarter, "2026-Q5", "not a date"),
    ] {
        let problem = calendar.parse_period(kind, written).unwrap_err().0;
        assert!(problem.contains(advice), "{problem}");
    }
}

#[test]
fn earlier_periods_count_back_by_label() {
    let calendar = calendar("America/New_York");
    for (from, lag, label) in [
        ("2025-11-02T02-05:00", 2, "2025-11-02T01-04:00"),
        ("2024-03-07", 7, "2024-02-29"),
        ("2027-W01", 1, "2026-W53"),
        ("2026-03", 12, "2025-03"),
        ("2026-Q1", 1, "2025-Q4"),
        ("2026", 3, "2023"),
    ] {
        assert_eq!(calendar.earlier(&from.parse().unwrap(), lag).to_string(), label);
    }
}

#[test]
fn the_ends_of_time_give_the_first_and_last_period() {
    let calendar = calendar("Pacific/Kiritimati");
    for kind in KINDS {
        let [first, last] = [Timestamp::MIN, Timestamp::MAX].map(|instant| calendar.period_of(kind, instant));
        assert_eq!(calendar.earlier(&last, u32::MAX), first);
        assert_eq!((calendar.previous(&first), calendar.next(&last)), (first, last));
        assert_eq!(
            calendar
                .periods(kind, Window { start: calendar.window(&last).start, end: Timestamp::MAX })
                .count(),
            1
        );
    }
}

#[test]
fn an_unknown_zone_gets_the_nearest_name() {
    assert_eq!(Zone::named("asia/shanghai").unwrap().name(), "Asia/Shanghai");
    for (written, advice) in [
        ("Asia/Shangai", "`Asia/Shanghai`"),
        ("New York", "`America/New_York`"),
        ("GMT+8", "IANA"),
        ("Etc/Unknown", "unknown"),
    ] {
        let problem = Zone::named(written).unwrap_err().0;
        assert!(problem.contains(advice), "{problem}");
    }
}

#[test]
fn days_of_earlier_years_agree_with_chrono_tz() {
    for zone in ZONES {
        let (ours, theirs) = (calendar(zone), zone.parse::<chrono_tz::Tz>().unwrap());
        let their_day = |second| {
            let local = theirs.timestamp_opt(second, 0).unwrap();
            date(local.year() as i16, local.month() as i8, local.day() as i8)
        };
        for day in date(2010, 1, 1).series(jiff::Span::new().days(1)).take_while(|day| day.year() < 2025) {
            let start = ours.day_start(day).as_second();
            assert!(their_day(start - 1) < day && day <= their_day(start), "{zone} on {day}");
        }
    }
}

fn any_convention() -> impl Strategy<Value = Convention> {
    (prop::sample::select(&ZONES[..]), 0..24i8, prop::sample::select(&[0, 10, 30][..]), 0..7i8).prop_map(
        |(zone, hour, minute, weekday)| Convention {
            day_starts: time(hour, minute, 0, 0),
            week_starts: WeekStart(Weekday::Monday.wrapping_add(weekday)),
            ..convention(zone)
        },
    )
}

fn assert_tiles(calendar: &Calendar, kind: PeriodKind, span: Window) {
    let periods: Vec<Period> = calendar.periods(kind, span).collect();
    for pair in periods.windows(2) {
        let [earlier, later] = [pair[0], pair[1]].map(|period| calendar.window(&period));
        assert!(pair[0] < pair[1] && earlier.start <= earlier.end && earlier.end == later.start, "{pair:?}");
        assert_eq!(calendar.previous(&pair[1]), pair[0]);
        assert_eq!(calendar.parse_period(kind, &pair[1].to_string()), Ok(pair[1]));
        let ends = [earlier.start, earlier.end - SignedDuration::from_nanos(1)];
        assert!(
            earlier.is_empty() || ends.iter().all(|instant| calendar.period_of(kind, *instant) == pair[0])
        );
    }
    assert!(calendar.window(&periods[0]).union(&calendar.window(&periods[periods.len() - 1])).covers(&span));
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn periods_tile_time_and_the_past_stays_through_any_changes(
        first in any_convention(),
        changes in prop::collection::vec((any_convention(), 0..2500i64), 1..5),
        // Just before clocks change in one of the zones.
        start in prop::sample::select(&["2011-12-28T00:00Z", "2017-10-13T00:00Z", "2018-02-16T00:00Z", "2025-03-07T00:00Z", "2025-04-04T00:00Z", "2025-10-03T00:00Z", "2025-10-31T00:00Z"][..]),
    ) {
        let (mut calendar, mut now) = (Calendar::new(first), at(start));
        let from = at(start) - SignedDuration::from_hours(24);
        for (convention, minutes_later) in changes {
            now += SignedDuration::from_mins(minutes_later);
            let changed = calendar.changed(convention, now).unwrap();
            for period in KINDS.into_iter().flat_map(|kind| calendar.periods(kind, Window { start: from, end: now })) {
                let window = calendar.window(&period);
                prop_assert_eq!(changed.window(&period).start, window.start, "{}", period);
                prop_assert!(window.end > now || changed.window(&period) == window, "{}", period);
            }
            calendar = changed;
        }
        for (kind, days) in [(Hour, 3), (Day, 10), (Week, 30), (Month, 70), (Quarter, 200), (Year, 400)] {
            assert_tiles(&calendar, kind, Window { start: from, end: now + SignedDuration::from_hours(24 * days) });
        }
        prop_assert_eq!(serde_json::from_str::<Calendar>(&serde_json::to_string(&calendar).unwrap()).unwrap(), calendar);
    }

    #[test]
    fn any_text_is_a_period_or_an_error(text in "[0-9]{4}(-[WQé0-9]{1,3}){0,2}([T ][0-9:]{1,5}[Z+-]?[0-9:]{0,5})?") {
        let calendar = calendar("Australia/Lord_Howe");
        for period in KINDS.into_iter().filter_map(|kind| calendar.parse_period(kind, &text).ok()) {
            prop_assert!(!calendar.window(&period).is_empty());
        }
    }
}
