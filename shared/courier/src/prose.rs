//! A notice for people. It is plain text, in which nothing that a user wrote can become markup.

use daybook_compute::{artifact::Completeness, figures::Role};
use daybook_engine::notices::{Body, Bulletin, Letter, Summary};
use daybook_model::{News, Zone, event::CURRENCY};
use jiff::Timestamp;

use crate::links::Links;

pub(crate) struct Prose {
    pub(crate) subject: String,
    pub(crate) text: String,
}

pub(crate) fn of(Letter { tenant, body, .. }: &Letter, links: &Links) -> Prose {
    let footer =
        || vec![format!("You are subscribed to the reports of {tenant}. Its admin can change that.")];
    let (subject, paragraphs) = match body {
        Body::Bulletin(bulletin) => {
            let link = vec![links.console(tenant, Some(&bulletin.run))];
            (headline(bulletin), [story(bulletin), vec![link, footer()]].concat())
        }
        Body::Sample(bulletin) => {
            let warning = vec!["This is a test. Its figures are made up.".to_owned()];
            let link = vec![links.console(tenant, None)];
            (
                "a test of your subscription".to_owned(),
                [vec![warning], story(bulletin), vec![link, footer()]].concat(),
            )
        }
        Body::Code { code, .. } => {
            let paragraphs = [
                format!("An admin of {tenant} would like to send its reports to this address."),
                format!("If you agree, give them this code: {code}"),
                "Otherwise do nothing, and no report will come.".to_owned(),
            ];
            ("do you want its reports?".to_owned(), paragraphs.map(|line| vec![line]).to_vec())
        }
    };
    let paragraph =
        |lines: &Vec<String>| lines.iter().map(|line| one_line(line) + "\r\n").collect::<String>();
    let paragraphs: Vec<String> =
        paragraphs.iter().filter(|lines| !lines.is_empty()).map(paragraph).collect();
    Prose { subject: one_line(&format!("{tenant}: {subject}")), text: paragraphs.join("\r\n") }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn headline(bulletin: &Bulletin) -> String {
    let what = match bulletin.news {
        News::Published => "is ready",
        News::Revised if bulletin.has_same_figures() => "was confirmed",
        News::Revised => "was revised",
        News::Late => "is late",
        News::Failed => "failed",
    };
    format!("{} for {} {what}", bulletin.name, bulletin.run.period)
}

/// Paragraphs of lines.
fn story(bulletin: &Bulletin) -> Vec<Vec<String>> {
    let Bulletin { window, figures, previous, .. } = bulletin;
    let zone = Zone::named(&window.timezone).unwrap_or_else(|_| Zone::utc());
    let local = |instant: Timestamp| zone.rules().to_datetime(instant).strftime("%Y-%m-%d %H:%M").to_string();
    let mut opening = vec![format!("{}.", headline(bulletin))];
    if bulletin.news == News::Late {
        opening.push(format!(
            "It was due at {}, and will be published as soon as it can be.",
            local(bulletin.due_at)
        ));
    }
    opening.extend(bulletin.reason.as_ref().map(|reason| format!("Reason: {reason}")));
    let mut details =
        vec![format!("Covers {} to {}, {}.", local(window.start), local(window.end), zone.name())];
    let mut paragraphs = vec![opening];
    if let Some(figures) = figures {
        paragraphs.extend(totals(figures, previous.as_ref()));
        let earlier = previous.as_ref().map(|previous| format!(", after revision {}", previous.revision));
        details.push(format!("Revision {}{}.", figures.revision, earlier.unwrap_or_default()));
        details.push(completeness(figures).to_owned());
    }
    paragraphs.push(details);
    paragraphs
}

fn completeness(figures: &Summary) -> &'static str {
    match (figures.completeness, figures.events) {
        (Completeness::Sealed, _) => "Sealed: every feed has stated that it is complete.",
        (Completeness::Unvouched, 0) => "Unvouched: no data was received for this period.",
        (Completeness::Unvouched, _) => "Unvouched: late events may still revise it.",
    }
}

/// A paragraph for each currency.
fn totals(figures: &Summary, previous: Option<&Summary>) -> Vec<Vec<String>> {
    let paragraphs = figures.totals.iter().map(|total| {
        let currency = total.get(CURRENCY);
        let earlier =
            previous.and_then(|previous| previous.totals.iter().find(|row| row.get(CURRENCY) == currency));
        let shown =
            figures.columns.iter().filter(|heading| matches!(heading.role, Role::Metric | Role::Change));
        let lines = shown.map(|heading| {
            let value = total.get(&heading.key);
            let unit = heading.unit.as_ref().map_or_default(|unit| format!(" {unit}"));
            let was = earlier.map(|earlier| earlier.get(&heading.key)).filter(|was| *was != value);
            let was = was.map_or_default(|was| format!(" (was {})", was.unwrap_or("none")));
            format!("  {}: {}{unit}{was}", heading.label(), value.unwrap_or("none"))
        });
        let title = currency.map_or_else(|| "Totals".to_owned(), |currency| format!("Totals in {currency}"));
        [title].into_iter().chain(lines).collect()
    });
    paragraphs.collect()
}
