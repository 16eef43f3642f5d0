use daybook_model::{
    Calendar, Convention, Moment, Period, PeriodKind, Schedule, Times, Zone, parse_clock_time,
};

use crate::at;

/// An empty `start_at` or `due_at` is left to its default.
fn check(zone: &str, day_starts: &str, label: &str, [start_at, due_at]: [&str; 2], [start, due]: [&str; 2]) {
    let day_starts = parse_clock_time(day_starts).unwrap();
    let calendar = Calendar::new(Convention { day_starts, ..Convention::new(Zone::named(zone).unwrap()) });
    let period: Period = label.parse().unwrap();
    let moment = |text: &str| (!text.is_empty()).then(|| text.parse().unwrap());
    let schedule =
        Schedule { start_at: moment(start_at), due_at: moment(due_at), ..Schedule::every(period.kind()) };
    assert_eq!(calendar.times(&period, &schedule), Times { start_at: at(start), due_at: at(due) });
}

#[test]
fn a_start_that_clocks_skip_moves_forward() {
    for written in [["02:00", "08:00"], ["", ""]] {
        check("America/New_York", "00:00", "2025-03-08", written, ["2025-03-09T07:00Z", "2025-03-09T12:00Z"]);
    }
}

#[test]
fn a_start_that_occurs_twice_takes_the_first() {
    check(
        "America/New_York",
        "00:00",
        "2025-11-01",
        ["01:30", ""],
        ["2025-11-02T05:30Z", "2025-11-02T13:00Z"],
    );
}

#[test]
fn nothing_starts_before_its_window_has_ended() {
    check("UTC", "04:00", "2026-06-10", ["", ""], ["2026-06-11T06:00Z", "2026-06-11T12:00Z"]);
    check("UTC", "04:00", "2026-06-10", ["04:00", "08:00"], ["2026-06-11T04:00Z", "2026-06-11T08:00Z"]);
    check("UTC", "04:00", "2026-06-10", ["02:00", "08:00"], ["2026-06-12T02:00Z", "2026-06-12T08:00Z"]);
}

#[test]
fn offsets_count_from_the_windows_end() {
    check("UTC", "00:00", "2026-06", ["+1h30m", "+3d"], ["2026-07-01T01:30Z", "2026-07-04T00:00Z"]);
    check("UTC", "00:00", "2026-06-10T09Z", ["", ""], ["2026-06-10T10:05Z", "2026-06-10T10:30Z"]);
}

#[test]
fn a_default_gives_way_to_what_was_written() {
    check("UTC", "00:00", "2026-06-10", ["10:00", ""], ["2026-06-11T10:00Z", "2026-06-11T16:00Z"]);
    check("UTC", "00:00", "2026-06-10", ["", "01:00"], ["2026-06-11T00:00Z", "2026-06-11T01:00Z"]);
}

#[test]
fn moments_read_back_as_they_print() {
    for written in ["02:00", "+0m", "+2h", "+90m", "+3d"] {
        let moment: Moment = written.parse().unwrap();
        assert_eq!(moment.to_string().parse(), Ok(moment));
    }
    for written in ["2h", "24:00", "02:00:30", "+1mo", "+400d", "+2h ago", ""] {
        assert!(written.parse::<Moment>().is_err(), "{written}");
    }
}

#[test]
fn the_first_period_is_since_or_when_the_report_came() {
    let calendar = Calendar::in_zone("Asia/Shanghai").unwrap();
    for (kind, since, first) in [
        (PeriodKind::Day, None, "2026-06-12"),
        (PeriodKind::Day, Some("2026-05"), "2026-05-01"),
        (PeriodKind::Week, Some("2026-06-03"), "2026-W23"),
        (PeriodKind::Hour, Some("2026-06-03"), "2026-06-03T00+08:00"),
    ] {
        let schedule = Schedule { since: since.map(|since| since.parse().unwrap()), ..Schedule::every(kind) };
        assert_eq!(calendar.first_period(&schedule, at("2026-06-11T17:00Z")).to_string(), first);
    }
}
