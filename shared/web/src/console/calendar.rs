//! A report's periods, coloured by state: a day of hours, a month of days, or a year of the others.

use askama::Template;
use axum::response::Response;
use daybook_engine::{RunState, RunView};
use daybook_model::{Period, PeriodKind};

use super::{
    Route, get,
    report::Subject,
    words::{self, Badge},
};
use crate::problem::Result;

pub(super) fn routes() -> Vec<Route> {
    vec![get("/reports/{report}/{period}/calendar", show)]
}

struct Square {
    label: String,
    name: String,
    link: String,
    badge: Badge,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "calendar.html")]
struct CalendarPage<'a> {
    subject: &'a Subject,
    sheet: String,
    earlier: String,
    later: String,
    /// Only a month has these, and blanks before its first day.
    weekdays: Vec<String>,
    blanks: usize,
    squares: Vec<Square>,
}

/// `runs` are one period's, oldest first.
fn state_of(runs: &[&RunView]) -> Badge {
    let Some(last) = runs.last() else { return Badge { label: "", tone: "blank" } };
    let published = runs.iter().filter(|run| run.state == RunState::Published).count();
    let badge = words::badge(last);
    match (published, last.state) {
        (0, RunState::Failed | RunState::Cancelled) | (_, RunState::Failed) => badge,
        (0, _) if last.late => Badge { label: "Late", tone: "bad" },
        (0, _) => badge,
        (_, RunState::Waiting | RunState::Computing | RunState::Validating) => {
            Badge { label: "Revising", ..badge }
        }
        (1, _) => Badge { label: "Published", tone: "good" },
        _ => Badge { label: "Revised", tone: "revised" },
    }
}

async fn show(subject: Subject) -> Result<Response> {
    let Subject { visit, calendar, period, .. } = &subject;
    let (kind, is_month) = (period.kind(), period.kind() == PeriodKind::Day);
    let sheet_kind = match kind {
        PeriodKind::Hour => PeriodKind::Day,
        PeriodKind::Day => PeriodKind::Month,
        _ => PeriodKind::Year,
    };
    let sheet = calendar.period_of(sheet_kind, calendar.window(period).start);
    let runs = subject.runs(&sheet).await?;
    let periods: Vec<Period> = calendar.periods(kind, calendar.window(&sheet)).collect();
    let square = |of: &Period| Square {
        label: if is_month {
            calendar.days(of).start().day().to_string()
        } else {
            words::short_period(calendar, of)
        },
        name: words::period(calendar, of),
        link: subject.link_to(of, "", &[]),
        badge: state_of(&runs.iter().filter(|run| run.period == *of).collect::<Vec<_>>()),
        is_current: of == period,
    };
    let first_day = *calendar.days(&sheet).start();
    let week = calendar.days(&calendar.period_on(PeriodKind::Week, first_day));
    let week: Vec<_> =
        week.start().series(jiff::Span::new().days(1)).take(if is_month { 7 } else { 0 }).collect();
    let beyond = |edge: Option<&Period>, step: &dyn Fn(&Period) -> Period| {
        subject.link_to(&step(edge.unwrap_or(period)), "calendar", &[])
    };
    let page = CalendarPage {
        subject: &subject,
        sheet: words::period(calendar, &sheet),
        earlier: beyond(periods.first(), &|first| calendar.previous(first)),
        later: beyond(periods.last(), &|last| calendar.next(last)),
        weekdays: week.iter().map(|day| day.strftime("%a").to_string()).collect(),
        blanks: week.iter().take_while(|day| **day < first_day).count(),
        squares: periods.iter().map(square).collect(),
    };
    visit.page(&format!("Calendar of {}", subject.name), &page)
}
