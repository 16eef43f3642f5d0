//! A first `daybook.toml` and import command, drafted from a file's columns.

mod guesses;

use std::{collections::BTreeMap, sync::Arc};

use daybook_model::{
    Calendar, Catalogue, Convention, DefinitionFile, Expression, Mapping, Operator, Zone, quoted,
};
use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use crate::{
    findings::Findings,
    formats,
    plan::{Plan, Recipient, Request},
    problems::{Problem, Refusal},
    reader::{BLOCK_BYTES, read_keeping, refuse},
    rows::Rows,
    source::{Input, Source},
};
use guesses::{Profile, Sample};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Draft {
    /// The text of `daybook.toml`.
    pub definitions: String,
    /// What the command's flags say.
    pub mapping: Mapping,
    pub command: String,
    /// The file's last business day, unless the command would be refused.
    pub last_day: Option<Date>,
    /// What to check before trusting the figures.
    pub notes: Vec<String>,
}

/// Drafts from the file's first rows, and then tries the draft on all of it. What `given` chooses is kept.
pub fn draft(
    source: Arc<dyn Source>,
    given: &Mapping,
    tenant: &str,
    zone: &Zone,
    now: Timestamp,
) -> Result<Draft, Refusal> {
    let calendar = Calendar::new(Convention::new(zone.clone()));
    let request = |mapping: &Mapping, catalogue: Catalogue| {
        let recipients = vec![(tenant.to_owned(), Recipient::new(calendar.clone(), catalogue))];
        Arc::new(Request { mapping: mapping.clone(), recipients, now })
    };
    let input = Input::new(source.clone());
    let sample = |mapping: &Mapping| first_rows(&input, request(mapping, Catalogue::default()));
    let guessed = sample(given).and_then(|(rows, _)| {
        let mapping = Mapping { time_column: guesses::time_columns(&rows, given)?, ..given.clone() };
        sample(&mapping).map(|(rows, plan)| (Sample::new(rows, &plan), mapping))
    });
    let (sample, mapping) = guessed.map_err(|problem| refuse(&input, [problem]))?;

    let mut notes = Vec::new();
    let mapping = sample.complete(mapping, &mut notes);
    let definitions = definitions(&sample, &mapping, tenant, zone, &mut notes);
    let invalid = |cause: daybook_model::Invalid| {
        refuse(&input, [Problem::new(cause.to_string(), "choose another name")])
    };
    let catalogue = DefinitionFile::parse(&definitions).map_err(invalid)?.catalogue;
    let last_day = match read_keeping(source, request(&mapping, catalogue), |_| false) {
        Ok((_, summary)) => {
            notes.extend(summary.warnings);
            summary.days.map(|(_, last)| last)
        }
        Err(refusal) => {
            notes.push(format!("the import would be refused. {refusal}"));
            None
        }
    };
    Ok(Draft { definitions, command: command(input.name(), &mapping), mapping, last_day, notes })
}

fn first_rows(input: &Input, request: Arc<Request>) -> Result<(Rows, Plan), Problem> {
    let (plan, mut findings) = (Plan::new(request)?, Findings::default());
    let (mut format, mut position) = formats::open(input, &plan, &mut findings)?;
    let rows = format.next(&mut position, BLOCK_BYTES)?(&plan, &mut findings.problems);
    match findings.problems.refuse("").problems.into_iter().next() {
        Some(problem) if rows.len() == 0 => Err(problem),
        _ => Ok((rows, plan)),
    }
}

/// A JSON string or list of strings is TOML too.
fn toml(value: impl Serialize) -> String {
    serde_json::json!(value).to_string().replace("\",\"", "\", \"")
}

fn definitions(
    sample: &Sample,
    mapping: &Mapping,
    tenant: &str,
    zone: &Zone,
    notes: &mut Vec<String>,
) -> String {
    let metrics = metrics(sample, mapping, notes);
    let width = metrics.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let is_bare = tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let key = if is_bare { tenant.to_owned() } else { toml(tenant) };
    let mut lines =
        vec![format!("[tenants.{key}]"), format!("timezone = {}\n\n[metrics]", toml(zone.name()))];
    lines.extend(metrics.iter().map(|(name, rule)| format!("{name:width$} = {{ {rule} }}")));
    lines.push("\n[reports.sales]\nperiod = \"day\"".to_owned());
    let is_free = |field: &&str| !metrics.iter().any(|(name, _)| name.eq_ignore_ascii_case(field));
    let dimensions: Vec<&str> =
        sample.dimensions(mapping).map(|profile| &*profile.field).filter(is_free).take(2).collect();
    lines.extend((!dimensions.is_empty()).then(|| format!("by = {}", toml(&dimensions))));
    lines.push(format!("metrics = {}\n", toml(metrics.iter().map(|(name, _)| name).collect::<Vec<_>>())));
    lines.join("\n")
}

fn metrics(sample: &Sample, mapping: &Mapping, notes: &mut Vec<String>) -> Vec<(&'static str, String)> {
    let name = |profile: &Profile| Expression::Name(profile.field.clone());
    let of = |types: &[String]| match types {
        [] => String::new(),
        [only] => format!("event = {}, ", toml(only)),
        _ => format!("event = {}, ", toml(types)),
    };
    let sum = |types: &[String], value: Expression| match value {
        Expression::Name(field) => format!("{}aggregate = \"sum\", field = {}", of(types), toml(field)),
        value => format!("{}aggregate = \"sum\", expression = {}", of(types), toml(value.to_string())),
    };
    let (sales, refunds) = sample.sale_and_refund_types(mapping);
    let mut metrics = vec![("events", format!("{}aggregate = \"count\"", of(&sales)))];
    if sales.len() > 1 {
        notes.push(format!("the types {} are all taken to be sales", toml(&sales)));
    }
    let mut net = Vec::new();
    let amount = sample
        .amount()
        .iter()
        .map(|profile| name(profile))
        .reduce(|quantity, price| Expression::Binary(Operator::Multiply, quantity.into(), price.into()));
    match amount {
        None => notes.push("no column looks like an amount; add a metric that sums one".to_owned()),
        Some(amount) => {
            notes.push(format!("the amount is taken to be {}", quoted(&amount.to_string().replace('`', ""))));
            metrics.push(("gross", sum(&sales, amount.clone())));
            net.push("gross");
            let refunded = sample.refunded(mapping).map(name).or((!refunds.is_empty()).then_some(amount));
            if let Some(refunded) = refunded {
                metrics.push(("refunds", sum(&refunds, Expression::Abs(refunded.into()))));
                net.push("refunds");
            }
        }
    }
    if let Some(fee) = sample.fee() {
        let mut value = name(fee);
        if fee.is_mostly_negative() {
            notes.push(format!("{} is mostly negative, so `fees` turns its sign", quoted(&fee.heading)));
            value = Expression::Negate(value.into());
        }
        metrics.push(("fees", sum(&[], value)));
        net.extend((!net.is_empty()).then_some("fees"));
    }
    metrics.extend((net.len() > 1).then(|| ("net", format!("formula = {}", toml(net.join(" - "))))));
    if let Some(buyer) = sample.buyer(mapping) {
        metrics.push((
            "buyers",
            format!("{}aggregate = \"distinct\", field = {}", of(&sales), toml(&buyer.field)),
        ));
    }
    metrics
}

fn command(file: &str, mapping: &Mapping) -> String {
    let path = if file.starts_with('-') { format!("./{file}") } else { file.to_owned() };
    let mut words = vec!["daybook".to_owned(), "import".to_owned(), shell_word(&path)];
    let options: BTreeMap<String, serde_json::Value> =
        serde_json::from_value(serde_json::json!(mapping)).unwrap_or_default();
    for (key, value) in options {
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        for value in values.iter().filter_map(serde_json::Value::as_str) {
            let joint = if value.starts_with('-') { '=' } else { ' ' };
            words.push(format!("--{}{joint}{}", key.replace('_', "-"), shell_word(value)));
        }
    }
    words.join(" ")
}

fn shell_word(text: &str) -> String {
    let is_safe = |letter: char| letter.is_alphanumeric() || "_-./,:+".contains(letter);
    if !text.is_empty() && text.chars().all(is_safe) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}
