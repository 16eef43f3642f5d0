use super::table::{Problem, Setting, Table};
use crate::{Aggregate, Expression, Filter, Invalid, Measure, Metric, Rule, event, quoted, unknown};

const KEYS: [&str; 12] = [
    "event",
    "aggregate",
    "field",
    "expression",
    "where",
    "lag",
    "formula",
    "decimals",
    "name",
    "unit",
    "type",
    "default",
];
const MEASURE_KEYS: [&str; 6] = ["event", "aggregate", "field", "expression", "where", "lag"];
const AGGREGATES: [&str; 8] = ["count", "sum", "min", "max", "average", "latest", "distinct", "retained"];
/// With 20 whole digits, this is as many as a decimal can hold.
const DECIMALS_MAX: u32 = 18;
const EVENT_TYPES_MAX: usize = 100;
pub(super) const LAG_MAX: u32 = 10_000;

pub(super) fn read(entry: Setting) -> Result<Metric, Problem> {
    Metric::check_name(entry.key).map_err(|problem| entry.problem(problem))?;
    let table = entry.table()?.allowing(&KEYS)?;
    let metric = match (table.get("type"), table.optional("formula", Setting::parsed)?) {
        (Some(setting), formula) => {
            table.forbid(&MEASURE_KEYS, "`type`")?;
            Metric::of_type(entry.key, setting.parsed()?, formula)
                .map_err(|problem| setting.problem(problem))?
        }
        (None, Some(formula)) => {
            table.forbid(&MEASURE_KEYS, "`formula`")?;
            Metric::new(entry.key, Rule::Formula(formula))
        }
        (None, None) => Metric::new(entry.key, Rule::Measure(read_measure(table)?)),
    };
    let decimals = table.optional("decimals", |decimals| decimals.whole(0..=DECIMALS_MAX))?;
    Ok(Metric {
        display_name: table.optional("name", Setting::text)?,
        unit: table.optional("unit", Setting::text)?,
        decimals: decimals.map_or(Metric::DEFAULT_DECIMALS, |decimals| decimals as u8),
        default_value: table.optional("default", Setting::deserialized)?,
        ..metric
    })
}

fn read_measure(table: Table) -> Result<Measure, Problem> {
    let events = table.optional("event", |events| events.list(1..=EVENT_TYPES_MAX, Setting::text))?;
    Ok(Measure {
        events: events.unwrap_or_default(),
        filter: read_filter(table)?,
        aggregate: read_aggregate(table)?,
    })
}

fn read_aggregate(table: Table) -> Result<Aggregate, Problem> {
    let setting = table.get("aggregate").ok_or_else(|| table.lacks("`aggregate` or `formula`"))?;
    let name = setting.text()?.to_lowercase();
    let aggregate = match name.as_str() {
        "count" => Aggregate::Count(table.optional("field", read_field)?),
        "sum" => Aggregate::Sum(read_value(table)?),
        "min" => Aggregate::Min(read_value(table)?),
        "max" => Aggregate::Max(read_value(table)?),
        "average" => Aggregate::Average(read_value(table)?),
        "latest" => Aggregate::Latest(read_value(table)?),
        "distinct" => Aggregate::Distinct(read_field(table.required("field")?)?),
        "retained" => Aggregate::Retained {
            field: read_field(table.required("field")?)?,
            lag: table.required("lag")?.whole(1..=LAG_MAX)?,
        },
        "avg" | "mean" => {
            return Err(setting.problem(format!("unknown aggregate `{name}`; did you mean `average`?")));
        }
        _ => return Err(setting.problem(unknown("aggregate", &name, AGGREGATES))),
    };
    if aggregate.expression().is_none() {
        table.forbid(&["expression"], &format!("`{name}`"))?;
    }
    if name != "retained" {
        table.forbid(&["lag"], &format!("`{name}`"))?;
    }
    Ok(aggregate)
}

fn read_value(table: Table) -> Result<Expression, Problem> {
    let Some(setting) = table.get("expression") else {
        let field = table.get("field").ok_or_else(|| table.lacks("`field` or `expression`"))?;
        return read_field(field).map(Expression::Name);
    };
    table.forbid(&["field"], "`expression`")?;
    let expression: Expression = setting.parsed()?;
    expression.names().into_iter().try_for_each(check_field).map_err(|problem| setting.problem(problem))?;
    Ok(expression)
}

pub(super) fn read_filter(table: Table) -> Result<Filter, Problem> {
    let Some(setting) = table.get("where") else {
        return Ok(Filter::default());
    };
    for condition in setting.table()?.settings() {
        check_field(condition.key).map_err(|problem| condition.problem(problem))?;
    }
    setting.deserialized()
}

pub(super) fn read_field(setting: Setting) -> Result<String, Problem> {
    let field = setting.text()?;
    check_field(&field).map_err(|problem| setting.problem(problem))?;
    Ok(field)
}

/// Refuses the names that no event can have, which would quietly give an empty figure.
fn check_field(field: &str) -> Result<(), Invalid> {
    let stored = event::field_name(field);
    if stored == event::TIME || stored.starts_with("time.") {
        let advice = "a report's `by` takes \"time.hour\" and \"time.day\"";
        return Err(Invalid(format!("{} cannot be used as a field; {advice}", quoted(field))));
    }
    if stored.is_empty() || stored.starts_with(event::RESERVED_PREFIX) {
        return Err(Invalid(format!("no event has a field named {}", quoted(field))));
    }
    Ok(())
}
