//! Typed reading of TOML values that remember where they were written.

use std::{borrow::Cow, collections::BTreeSet, ops::RangeInclusive, str::FromStr};

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

use crate::{Invalid, quoted, unknown};

const TEXT_CHARACTERS_MAX: usize = 256;

pub(super) struct Problem {
    pub(super) offset: usize,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn from_toml(error: &toml::de::Error, otherwise_at: usize) -> Self {
        // Serde lists the right names in backticks, after the wrong one.
        let mut names = error.message().split('`').skip(1).step_by(2);
        let message = match names.next() {
            Some(name) if error.message().starts_with("unknown field") => unknown("key", name, names).0,
            Some(name) if error.message().starts_with("unknown variant") => unknown("choice", name, names).0,
            _ => error.message().to_owned(),
        };
        Self { offset: error.span().map_or(otherwise_at, |span| span.start), message }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    name: &'a str,
    offset: usize,
    entries: &'a DeTable<'a>,
}

impl<'a> Table<'a> {
    pub(super) fn top(entries: &'a DeTable<'a>) -> Self {
        Self { name: "", offset: 0, entries }
    }

    pub(super) fn settings(self) -> impl Iterator<Item = Setting<'a>> {
        self.entries.iter().map(|(key, value)| Setting {
            key: key.get_ref(),
            offset: key.span().start,
            value,
        })
    }

    /// Refuses any other key.
    pub(super) fn allowing(self, keys: &[&str]) -> Result<Self, Problem> {
        match self.settings().find(|setting| !keys.contains(&setting.key)) {
            None => Ok(self),
            Some(stray) if stray.key == "group" => {
                Err(stray.problem("`group` goes at the top, before any [section]"))
            }
            Some(stray) => Err(stray.problem(unknown("key", stray.key, keys))),
        }
    }

    pub(super) fn get(self, key: &str) -> Option<Setting<'a>> {
        self.settings().find(|setting| setting.key == key)
    }

    pub(super) fn required(self, key: &str) -> Result<Setting<'a>, Problem> {
        self.get(key).ok_or_else(|| self.lacks(&format!("`{key}`")))
    }

    pub(super) fn lacks(self, what: &str) -> Problem {
        Problem { offset: self.offset, message: format!("{} needs {what}", quoted(self.name)) }
    }

    pub(super) fn optional<T>(
        self,
        key: &str,
        read: impl FnOnce(Setting<'a>) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(key).map(read).transpose()
    }

    /// Refuses keys that are known but would be ignored here.
    pub(super) fn forbid(self, keys: &[&str], with: &str) -> Result<(), Problem> {
        let stray = keys.iter().find_map(|key| self.get(key));
        stray.map_or(Ok(()), |stray| Err(stray.problem(format!("`{}` does not go with {with}", stray.key))))
    }
}

/// A key and its value.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) key: &'a str,
    offset: usize,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Setting<'a> {
    pub(super) fn problem(self, message: impl ToString) -> Problem {
        Problem { offset: self.offset, message: message.to_string() }
    }

    fn must_be(self, what: &str) -> Problem {
        self.problem(format!("{} must be {what}", quoted(self.key)))
    }

    pub(super) fn table(self) -> Result<Table<'a>, Problem> {
        let entries = self.value.get_ref().as_table();
        let entries =
            entries.ok_or_else(|| self.must_be("a table: a [section] of its own, or { key = value }"))?;
        Ok(Table { name: self.key, offset: self.offset, entries })
    }

    /// People leave the quotes off dates, times and whole numbers, which lose nothing by it.
    fn as_written(self) -> Result<Cow<'a, str>, Problem> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(Cow::Borrowed(text)),
            DeValue::Datetime(time) => Ok(time.to_string().into()),
            DeValue::Integer(whole) => Ok(whole.to_string().into()),
            _ => Err(self.must_be("text in quotes")),
        }
    }

    pub(super) fn parsed_by<T>(self, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Result<T, Problem> {
        parse(&self.as_written()?).map_err(|problem| self.problem(problem))
    }

    pub(super) fn parsed<T: FromStr<Err = Invalid>>(self) -> Result<T, Problem> {
        self.parsed_by(str::parse)
    }

    /// A name or a label.
    pub(super) fn text(self) -> Result<String, Problem> {
        let written = self.as_written()?;
        let text = written.trim();
        if !(1..=TEXT_CHARACTERS_MAX).contains(&text.chars().count()) || text.contains(char::is_control) {
            return Err(self.must_be(&format!("one line of 1 to {TEXT_CHARACTERS_MAX} characters")));
        }
        Ok(text.to_owned())
    }

    pub(super) fn whole(self, range: RangeInclusive<u32>) -> Result<u32, Problem> {
        let whole =
            self.as_written().ok().and_then(|text| text.parse().ok()).filter(|whole| range.contains(whole));
        whole
            .ok_or_else(|| self.must_be(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    /// A list without repeats. A single value needs no brackets.
    pub(super) fn list(
        self,
        length: RangeInclusive<usize>,
        read: impl Fn(Self) -> Result<String, Problem>,
    ) -> Result<Vec<String>, Problem> {
        let items = self.value.get_ref().as_array().map_or(std::slice::from_ref(self.value), |items| items);
        if !length.contains(&items.len()) {
            return Err(self.must_be(&format!("a list of {} to {} names", length.start(), length.end())));
        }
        let mut seen = BTreeSet::new();
        let read_once = |value: &'a Spanned<DeValue<'a>>| {
            let item = Self { key: self.key, offset: value.span().start, value };
            let name = read(item)?;
            if seen.insert(name.clone()) {
                Ok(name)
            } else {
                Err(item.problem(format!("`{name}` is listed twice")))
            }
        };
        items.iter().map(read_once).collect()
    }

    pub(super) fn deserialized<T: DeserializeOwned>(self) -> Result<T, Problem> {
        T::deserialize(ValueDeserializer::from(self.value.clone()))
            .map_err(|error| Problem::from_toml(&error, self.offset))
    }
}
