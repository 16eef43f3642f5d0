//! Reading `daybook.toml`. Each problem is shown with its line.

mod metrics;
mod subjects;
mod subscriptions;
mod table;

use toml::de::{DeTable, DeValue};

use crate::{
    Catalogue, Convention, Dimension, Fault, Invalid, Mapping, Zone, check_name, check_plain_name,
    parse_clock_time,
};
use table::{Problem, Setting, Table};

const PROBLEMS_SHOWN_MAX: usize = 20;
const LINE_CHARACTERS_SHOWN_MAX: usize = 160;
const SECTIONS: [&str; 8] =
    ["group", "tenants", "metrics", "dimensions", "reports", "rankings", "mappings", "subscriptions"];

/// What a file declares. Its reports may name metrics that were applied before, so the rules that
/// span entries are checked on the merged catalogue: see [`DefinitionFile::explain`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DefinitionFile {
    pub group: Option<String>,
    pub tenants: Vec<TenantEntry>,
    pub catalogue: Catalogue,
    /// Empty when the definitions did not come from a file.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TenantEntry {
    pub name: String,
    /// Without one, the tenant must exist and keeps its calendar.
    pub convention: Option<Convention>,
}

impl DefinitionFile {
    pub const BYTES_MAX: usize = 1024 * 1024;

    pub fn parse(text: &str) -> Result<Self, Invalid> {
        if text.len() > Self::BYTES_MAX {
            return Err(Invalid(format!(
                "a definitions file may have {} bytes, not {}; split it into several",
                Self::BYTES_MAX,
                text.len()
            )));
        }
        let mut file = Self { text: text.to_owned(), ..Self::default() };
        let problems = match DeTable::parse(text) {
            Ok(document) => file.read(document.get_ref()),
            Err(error) => vec![with_lookalikes(Problem::from_toml(&error, 0), text)],
        };
        if problems.is_empty() { Ok(file) } else { Err(describe(text, &problems)) }
    }

    /// Goes on after a bad entry, so that one attempt shows them all.
    fn read(&mut self, document: &DeTable) -> Vec<Problem> {
        let top = match Table::top(document).allowing(&SECTIONS) {
            Ok(top) => top,
            Err(problem) => return vec![problem],
        };
        let mut problems = Vec::new();
        for section in top.settings() {
            match (section.key, section.table()) {
                ("group", _) => problems.extend(self.read_group(section).err()),
                (_, Err(problem)) => problems.push(problem),
                (_, Ok(entries)) => {
                    problems.extend(
                        entries.settings().filter_map(|entry| self.read_entry(section.key, entry).err()),
                    );
                }
            }
        }
        problems.sort_by_key(|problem| problem.offset);
        problems
    }

    fn read_group(&mut self, group: Setting) -> Result<(), Problem> {
        self.group = Some(group.parsed_by(|name| check_plain_name("group", name).map(|()| name.to_owned()))?);
        Ok(())
    }

    fn read_entry(&mut self, section: &str, entry: Setting) -> Result<(), Problem> {
        let check = if matches!(section, "tenants" | "metrics" | "dimensions") {
            check_name
        } else {
            check_plain_name
        };
        check(section.trim_end_matches('s'), entry.key).map_err(|problem| entry.problem(problem))?;
        match section {
            "tenants" => self.tenants.push(read_tenant(entry)?),
            "metrics" => self.catalogue.metrics.push(metrics::read(entry)?),
            "dimensions" => self.catalogue.dimensions.push(read_dimension(entry)?),
            "mappings" => drop(self.catalogue.mappings.insert(entry.key.to_owned(), read_mapping(entry)?)),
            "subscriptions" => {
                self.catalogue.subscriptions.insert(entry.key.to_owned(), subscriptions::read(entry)?);
            }
            _ if self.catalogue.subjects.iter().any(|subject| subject.name() == entry.key) => {
                return Err(
                    entry.problem(format!("a report and a ranking cannot both be named `{}`", entry.key))
                );
            }
            "reports" => self.catalogue.subjects.push(subjects::read_report(entry)?),
            _ => self.catalogue.subjects.push(subjects::read_ranking(entry)?),
        }
        Ok(())
    }

    /// Shows a fault of a catalogue at its line, if this file is where that entry is written.
    pub fn explain(&self, fault: &Fault) -> Invalid {
        match self.offset_of(&fault.path) {
            Some(offset) => describe(&self.text, &[Problem { offset, message: fault.to_string() }]),
            None => Invalid(fault.to_string()),
        }
    }

    fn offset_of(&self, path: &[String]) -> Option<usize> {
        let document = DeTable::parse(&self.text).ok()?.into_inner();
        let mut value = document.get(path.first()?.as_str())?;
        for step in &path[1..] {
            value = match value.get_ref() {
                DeValue::Table(table) => table.get(step.as_str())?,
                DeValue::Array(items) => {
                    items.iter().find(|item| item.get_ref().as_str() == Some(step)).unwrap_or(value)
                }
                _ => value,
            };
        }
        Some(value.span().start)
    }
}

impl Catalogue {
    /// The definitions of a file that needs no others.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let file = DefinitionFile::parse(text)?;
        file.catalogue.check().map_err(|fault| file.explain(&fault))?;
        Ok(file.catalogue)
    }
}

fn read_tenant(entry: Setting) -> Result<TenantEntry, Problem> {
    let table = entry.table()?.allowing(&["timezone", "day_starts", "week_starts"])?;
    let name = entry.key.to_owned();
    if table.settings().next().is_none() {
        return Ok(TenantEntry { name, convention: None });
    }
    let day_starts = table.optional("day_starts", |time| time.parsed_by(parse_clock_time))?;
    let convention = Convention {
        timezone: table.required("timezone")?.parsed()?,
        day_starts: day_starts.unwrap_or_default(),
        week_starts: table.optional("week_starts", Setting::parsed)?.unwrap_or_default(),
    };
    Ok(TenantEntry { name, convention: Some(convention) })
}

fn read_dimension(entry: Setting) -> Result<Dimension, Problem> {
    let display_name = entry.table()?.allowing(&["name"])?.optional("name", Setting::text)?;
    Dimension::new(entry.key, display_name).map_err(|problem| entry.problem(problem))
}

fn read_mapping(entry: Setting) -> Result<Mapping, Problem> {
    entry.table()?.optional("timezone", Setting::parsed::<Zone>)?;
    entry.deserialized()
}

/// Text that was pasted from a page, or typed in another script, can look right and not be TOML.
fn with_lookalikes(mut problem: Problem, text: &str) -> Problem {
    let mut line = line_at(text, problem.offset).1.chars();
    if let Some(found) = line.find(|character| "\u{a0}\u{200b}\u{3000}“”‘’，＝".contains(*character))
    {
        problem.message += &format!("; retype `{found}` (U+{:04X}) in plain ASCII", u32::from(found));
    }
    problem
}

/// The number and text of the line that holds a byte.
fn line_at(text: &str, offset: usize) -> (usize, &str) {
    let before = text[..text.floor_char_boundary(offset)].matches('\n').count();
    (before + 1, text.lines().nth(before).unwrap_or_default().trim_start_matches('\u{feff}'))
}

fn describe(text: &str, problems: &[Problem]) -> Invalid {
    let with_line = |Problem { offset, message }: &Problem| {
        let (number, line) = line_at(text, *offset);
        let printable =
            line.trim().chars().map(|character| if character.is_control() { ' ' } else { character });
        let line: String = printable.take(LINE_CHARACTERS_SHOWN_MAX).collect();
        format!("line {number}: {message}\n    {line}")
    };
    let mut lines: Vec<String> = problems.iter().take(PROBLEMS_SHOWN_MAX).map(with_line).collect();
    if problems.len() > PROBLEMS_SHOWN_MAX {
        lines.push(format!("and {} more problems", problems.len() - PROBLEMS_SHOWN_MAX));
    }
    Invalid(lines.join("\n").trim_end().to_owned())
}
