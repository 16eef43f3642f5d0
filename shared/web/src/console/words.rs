//! Names, numbers, periods and states, as people read them.

use askama::{Template, filters::HtmlSafe};
use daybook_engine::{RunState, RunView, ShardStanding, ShardView, Trigger, WaitingFor};
use daybook_model::{Calendar, Decimal, Period, PeriodKind};

pub(super) const NO_VALUE: &str = "–";

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// A code such as `top_buyers` becomes "Top buyers". A display name stays as it was written.
pub(super) fn title(name: &str) -> String {
    let is_code = name
        .chars()
        .all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "_.".contains(letter));
    if is_code { capitalised(name.replace(['_', '.'], " ").trim()) } else { name.to_owned() }
}

/// A message, with what it has in backticks set as code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in text.split('`') %}\
        {% if loop.index % 2 == 0 %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %}"
)]
pub(super) struct Sentence {
    text: String,
}

/// Its template escapes each part.
impl HtmlSafe for Sentence {}

pub(super) fn sentence(message: &str) -> Sentence {
    Sentence { text: capitalised(message) + if message.ends_with(['.', '?']) { "" } else { "." } }
}

/// Every digit is kept.
pub(super) fn number(value: impl ToString) -> String {
    let mut text = value.to_string();
    let first = usize::from(text.starts_with('-'));
    let point = text.find('.').unwrap_or(text.len());
    for place in (first + 1..point).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text.replace('-', "−")
}

pub(super) fn figure(value: Option<Decimal>) -> String {
    value.map_or(NO_VALUE.to_owned(), number)
}

pub(super) fn signed(value: Decimal) -> String {
    format!("{}{}", if value > Decimal::ZERO { "+" } else { "" }, number(value))
}

/// In per cent, or from zero as an amount.
pub(super) fn change(before: Decimal, after: Decimal) -> Option<String> {
    let difference = after.checked_sub(before).ok()?;
    if difference.is_zero() {
        return Some("no change".to_owned());
    }
    let hundredfold = difference.checked_mul(Decimal::new(100, 0)).ok()?;
    let share = hundredfold.div_rounded(before.checked_abs().ok()?, 1).ok()?;
    let amount = share.map_or_else(|| signed(difference), |share| format!("{}%", signed(share)));
    Some(format!("{} {amount}", if difference.is_negative() { '▼' } else { '▲' }))
}

pub(super) fn period(calendar: &Calendar, period: &Period) -> String {
    let days = calendar.days(period);
    match period.kind() {
        PeriodKind::Hour => {
            format!("{}, {}", days.start().strftime("%-d %B %Y"), short_period(calendar, period))
        }
        PeriodKind::Day => days.start().strftime("%A, %-d %B %Y").to_string(),
        PeriodKind::Week => {
            format!("{} to {}", days.start().strftime("%-d %B"), days.end().strftime("%-d %B %Y"))
        }
        PeriodKind::Month => days.start().strftime("%B %Y").to_string(),
        PeriodKind::Quarter | PeriodKind::Year => period.to_string().replace('-', " "),
    }
}

pub(super) fn short_period(calendar: &Calendar, period: &Period) -> String {
    let start = calendar.window(period).start;
    match period.kind() {
        PeriodKind::Hour => calendar.zone_at(start).rules().to_datetime(start).strftime("%H:%M").to_string(),
        PeriodKind::Day => calendar.days(period).start().strftime("%-d %b").to_string(),
        PeriodKind::Month => calendar.days(period).start().strftime("%b %Y").to_string(),
        _ => period.to_string(),
    }
}

/// A state in a word or two, and the class that colours it.
#[derive(Clone, Copy)]
pub(super) struct Badge {
    pub label: &'static str,
    pub tone: &'static str,
}

pub(super) fn badge(run: &RunView) -> Badge {
    let (label, tone) = match (run.state, run.waiting_for) {
        (RunState::Published, _) => ("Published", "good"),
        (RunState::Unchanged, _) => ("Unchanged", "good"),
        (RunState::Failed, _) => ("Failed", "bad"),
        (RunState::Superseded, _) => ("Superseded", "quiet"),
        (RunState::Cancelled, _) => ("Cancelled", "quiet"),
        (RunState::Computing, _) => ("Computing", "busy"),
        (RunState::Validating, _) => ("Validating", "busy"),
        (_, Some(WaitingFor::Data)) => ("Waiting for data", "warn"),
        (_, Some(WaitingFor::Repair)) => ("Needs repair", "warn"),
        (_, Some(WaitingFor::Time)) => ("Scheduled", "quiet"),
        (RunState::Waiting, _) => ("Queued", "busy"),
    };
    Badge { label, tone }
}

pub(super) fn shard_badge(shard: &ShardView) -> Badge {
    match shard.state {
        ShardStanding::Failed => Badge { label: "Failed", tone: "bad" },
        ShardStanding::Computing => Badge { label: "Computing", tone: "busy" },
        ShardStanding::Waiting => Badge { label: "Waiting", tone: "quiet" },
    }
}

/// A tone and a title for each of a run's shards, or for the worst if it has many.
pub(super) fn shard_marks(run: &RunView) -> Vec<(&'static str, String)> {
    const MARKS_MAX: usize = 30;
    let unfinished = run.unfinished_shards.iter().map(|shard| {
        let Badge { label, tone } = shard_badge(shard);
        (tone, format!("Shard {}: {label}", shard.shard))
    });
    let done = (0..run.shards.done).map(|_| ("good", "Done".to_owned()));
    unfinished.chain(done).take(MARKS_MAX).collect()
}

pub(super) fn cause(run: &RunView) -> &'static str {
    match run.trigger {
        Trigger::Schedule => "On schedule",
        Trigger::Request => "Asked for by a reader",
        Trigger::Changes => "Late or corrected events",
        Trigger::Close => "Closed on demand",
        Trigger::Rerun => "Rerun",
        Trigger::Backfill => "Backfill",
    }
}

pub(super) fn confirmation(done: &str) -> Option<&'static str> {
    Some(match done {
        "rerun" => "The rerun has been asked for.",
        "requested" => "The report has been asked for.",
        "retried" => "The run is being tried again.",
        "cancelled" => "The run is cancelled.",
        "undone" => "The import is undone. Reports that it touched will be revised.",
        "revoked" => "The key is revoked.",
        "saved" => "Saved.",
        "removed" => "Removed.",
        "queued" => "It is on its way. Deliveries are listed below.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_every_digit() {
        let shown = ["0", "999.1234", "-100", "1000", "-1234567.80", "123456"].map(number);
        assert_eq!(shown, ["0", "999.1234", "−100", "1,000", "−1,234,567.80", "123,456"]);
    }

    #[test]
    fn a_change_has_its_direction_whatever_the_signs() {
        let between =
            |before: &str, after: &str| change(before.parse().unwrap(), after.parse().unwrap()).unwrap();
        assert_eq!(between("80", "100"), "▲ +25.0%");
        assert_eq!(between("-10", "-15"), "▼ −50.0%");
        assert_eq!(between("0", "12.50"), "▲ +12.50");
        assert_eq!(between("1.0", "1"), "no change");
    }
}
