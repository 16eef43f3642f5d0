use super::table::{Problem, Setting, Table};
use crate::{Channel, Destination, News, Subscription, definitions::check::SUBJECTS_MAX};

pub(super) fn read(entry: Setting) -> Result<Subscription, Problem> {
    let table = entry.table()?.allowing(&["webhook", "email", "sns", "on", "reports", "every_revision"])?;
    let reports = table.optional("reports", |reports| reports.list(1..=SUBJECTS_MAX, Setting::text))?;
    let on = table.optional("on", |on| on.list(1..=News::ALL.len(), read_news))?;
    let is_wanted = |news: &News| on.as_ref().is_none_or(|on| on.iter().any(|name| name == news.name()));
    Ok(Subscription {
        to: read_destination(table)?,
        on: News::ALL.into_iter().filter(is_wanted).collect(),
        reports: reports.unwrap_or_default(),
        every_revision: table.optional("every_revision", Setting::deserialized)?.unwrap_or_default(),
    })
}

fn read_news(setting: Setting) -> Result<String, Problem> {
    Ok(setting.parsed::<News>()?.name().to_owned())
}

fn read_destination(table: Table) -> Result<Destination, Problem> {
    let mut given =
        Channel::ALL.into_iter().filter_map(|channel| Some((channel, table.get(&channel.to_string())?)));
    match (given.next(), given.next()) {
        (Some((channel, setting)), None) => setting.parsed_by(|text| Destination::parse(channel, text)),
        _ => Err(table.lacks("exactly one of `webhook`, `email` and `sns`")),
    }
}
