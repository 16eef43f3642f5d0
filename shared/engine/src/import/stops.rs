//! An import that would probably double or destroy figures stops, explains, and names the way on.

use daybook_compute::posting::Tally;
use daybook_readers::Summary;

use super::ImportRequest;
use crate::{Engine, Kind, Result, ledger::Examined};

/// Fewer than this may well be real corrections.
const MOVED_IDS_MIN: u64 = 10;

pub(super) fn suspicions(file: &str, rows: u64, tally: &Tally, request: &ImportRequest) -> Vec<String> {
    let Tally { moved, matched, lacking, reverted, elsewhere, elsewhere_by_id, .. } = *tally;
    let mut stops = Vec::new();
    if moved >= MOVED_IDS_MIN && moved * 2 > matched {
        stops.push(format!(
            "{moved} of the {matched} ids that are already known would move to another day, as happens when the ids \
             are row numbers. Name columns that are unique across files with --id-column (the date's too, if need \
             be), or pass --yes if those events really moved."
        ));
    }
    if lacking > 0 && !request.replace {
        stops.push(format!(
            "it covers the time of an earlier import but lacks {} of those imported there, and without ids an \
             edited or reshaped row cannot be told from a new one. Pass --replace if this file supersedes all \
             of its feed's events in its time span, or --append to keep both. If it is from another source, give it \
             its own --feed.",
            rows_of(lacking)
        ));
    }
    if reverted > 0 && !request.replace {
        stops.push(format!(
            "{} would bring back content that has been corrected since, as an older export does. Pass --yes \
             if this file is right.",
            rows_of(reverted)
        ));
    }
    if (elsewhere_by_id > 0 || elsewhere * 2 >= rows) && !request.append {
        stops.push(format!(
            "{elsewhere} of its {rows} rows are already there under another feed, and would count twice. Import it \
             with the same --feed as before, or pass --append if they are different events."
        ));
    }
    stops.into_iter().filter(|_| !request.yes).map(|stop| format!("{file}: {stop}")).collect()
}

pub(super) fn unmatched(summary: &Summary, request: &ImportRequest) -> Option<String> {
    (summary.matched == Some(0) && summary.events > 0 && !request.yes).then(|| {
        let hints: String = summary.warnings.iter().map(|warning| format!("\n  {warning}")).collect();
        format!(
            "{}: no metric matches any row, so no figure would count them. Give the rows the type that the metrics \
             expect, with --type or --type-column, or pass --yes to store them as they are.{hints}",
            summary.file
        )
    })
}

fn rows_of(count: u64) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}

/// A file that gives one identity two contents has no right reading, so no flag goes past this.
pub(super) async fn refuse_clashes(engine: &Engine, file: &str, examined: &Examined) -> Result<()> {
    if examined.clashes.is_empty() {
        return Ok(());
    }
    let events =
        engine.events_at(examined.clashes.concat(), |position| examined.segment_at(position)).await?;
    let mut problems = Vec::new();
    for clash in &examined.clashes {
        let mut pair = clash.map(|position| &events[&position]);
        pair.sort_by_key(|event| event.line);
        let [first, second] = pair;
        let mut names = first.fields.keys().chain(second.fields.keys());
        let difference = match names.find(|name| first.fields.get(*name) != second.fields.get(*name)) {
            Some(name) => {
                let [was, is] = pair.map(|event| event.fields.get(name).map_or("", String::as_str));
                format!("column `{name}` is `{is}` here and `{was}` there")
            }
            None => format!("its time is {} here and {} there", second.time, first.time),
        };
        let [there, here] = pair.map(|event| event.line.unwrap_or_default());
        problems.push((
            here,
            format!("\n  line {here}: id `{}` is also on line {there}, but {difference}", second.id),
        ));
    }
    problems.sort();
    Err(Kind::Invalid.because(format!(
        "{file}: {} an id with different content, and nothing was stored:{}\nIf they are different events, add a \
         column that tells them apart with --id-column. If one corrects the other, number them in a column named \
         `event_version`.",
        if examined.clash_count == 1 { "1 row repeats".to_owned() } else { format!("{} rows repeat", examined.clash_count) },
        problems.into_iter().map(|(_, problem)| problem).collect::<String>(),
    )))
}
