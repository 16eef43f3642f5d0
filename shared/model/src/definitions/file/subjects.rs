use super::{
    metrics::{LAG_MAX, read_field, read_filter},
    table::{Problem, Setting, Table},
};
use crate::{Ranking, Report, Revisions, Schedule, Subject, event};

const SHARED_KEYS: [&str; 10] = [
    "period",
    "name",
    "where",
    "start_at",
    "due_at",
    "since",
    "feeds",
    "revisions",
    "revise_within_days",
    "keep_replaced_days",
];
const DIMENSIONS_MAX: usize = 16;
const SHOWN_METRICS_MAX: usize = 200;
const FEEDS_MAX: usize = 32;
const DEFAULT_TOP: u32 = 100;
const TOP_MAX: u32 = 100_000;
const REVISION_DAYS_MAX: u32 = 36_600;

pub(super) fn read_report(entry: Setting) -> Result<Subject, Problem> {
    let table = entry.table()?.allowing(&[&["by", "metrics", "compare"], &SHARED_KEYS[..]].concat())?;
    let mut by = table.optional("by", |by| by.list(0..=DIMENSIONS_MAX, read_dimension))?.unwrap_or_default();
    by.retain(|dimension| event::field_name(dimension) != event::CURRENCY);
    Ok(Subject::Report(Report {
        name: entry.key.to_owned(),
        display_name: table.optional("name", Setting::text)?,
        schedule: read_schedule(table)?,
        by,
        metrics: table.required("metrics")?.list(1..=SHOWN_METRICS_MAX, Setting::text)?,
        filter: read_filter(table)?,
        compare: table.optional("compare", |lag| lag.whole(1..=LAG_MAX))?,
    }))
}

pub(super) fn read_ranking(entry: Setting) -> Result<Subject, Problem> {
    let table = entry.table()?.allowing(&[&["metric", "target", "top"], &SHARED_KEYS[..]].concat())?;
    let setting = table.required("target")?;
    let target = read_dimension(setting)?;
    if event::field_name(&target) == event::CURRENCY {
        return Err(setting.problem("currencies cannot be ranked against each other"));
    }
    Ok(Subject::Ranking(Ranking {
        name: entry.key.to_owned(),
        display_name: table.optional("name", Setting::text)?,
        schedule: read_schedule(table)?,
        metric: table.required("metric")?.text()?,
        target,
        top: table.optional("top", |top| top.whole(1..=TOP_MAX))?.unwrap_or(DEFAULT_TOP),
        filter: read_filter(table)?,
    }))
}

fn read_dimension(setting: Setting) -> Result<String, Problem> {
    let name = setting.text()?.to_lowercase();
    if [event::TIME_HOUR, event::TIME_DAY].contains(&name.as_str()) { Ok(name) } else { read_field(setting) }
}

fn read_schedule(table: Table) -> Result<Schedule, Problem> {
    Ok(Schedule {
        period: table.required("period")?.parsed()?,
        start_at: table.optional("start_at", Setting::parsed)?,
        due_at: table.optional("due_at", Setting::parsed)?,
        since: table.optional("since", Setting::parsed)?,
        feeds: table.optional("feeds", |feeds| feeds.list(0..=FEEDS_MAX, Setting::text))?.unwrap_or_default(),
        revisions: table.optional("revisions", Setting::parsed)?.unwrap_or(Revisions::Auto),
        keep_replaced_days: table.optional("keep_replaced_days", |days| days.whole(0..=REVISION_DAYS_MAX))?,
        revise_within_days: table.optional("revise_within_days", |days| days.whole(0..=REVISION_DAYS_MAX))?,
    })
}
