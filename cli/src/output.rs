//! Results go to standard output; messages and progress go to standard error.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::failure::{Failure, Result};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Prints a result, in which no user's text can act on the terminal.
pub fn print(text: impl Display) -> Result {
    let text = text.to_string();
    print_verbatim(format!("{}\n", harmless_lines(text.trim_end_matches('\n'))).as_bytes())
}

pub fn print_json(value: &impl Serialize) -> Result {
    print(serde_json::to_string_pretty(value).map_err(Failure::because)?)
}

/// Prints a file's content: byte for byte, unless a terminal would receive it.
pub fn print_file(bytes: &[u8]) -> Result {
    if io::stdout().is_terminal() {
        return print(String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
    }
    print_verbatim(bytes)
}

fn print_verbatim(bytes: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}

/// A message that cannot be written has nowhere else to go.
pub fn tell(message: impl Display) {
    writeln!(io::stderr(), "{}", harmless_lines(&message.to_string())).ok();
}

/// Asks on the terminal. Without one there is no answer.
pub fn ask(question: &str) -> Result<Option<String>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} ", harmless_lines(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(answer.trim().to_owned()))
}

/// Control characters, and those that reorder what follows them.
fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn harmless(text: &str) -> Cow<'_, str> {
    escape(text, acts_on_terminal)
}

fn harmless_lines(text: &str) -> Cow<'_, str> {
    escape(text, |character| character != '\n' && acts_on_terminal(character))
}

/// The escapes are JSON's, so printed JSON keeps its meaning.
fn escape(text: &str, needs_escape: fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if !needs_escape(character) => escaped.push(character),
            '\n' => escaped.push_str("\\n"),
            '\t' => escaped.push_str("\\t"),
            _ => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
        }
    }
    escaped.into()
}

/// "1 event", "2 events".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn byte_progress(doing: &'static str, bytes: u64) -> ProgressBar {
    progress(doing, bytes, "[{bar:30}] {bytes}/{total_bytes}  {bytes_per_sec}")
}

pub fn step_progress(doing: &'static str, steps: u64) -> ProgressBar {
    progress(doing, steps, "[{bar:30}] {pos}/{len}")
}

pub fn spinner(doing: &'static str) -> ProgressBar {
    progress(doing, 0, "")
}

/// It shows only on a terminal, and clears itself when dropped.
fn progress(doing: &'static str, length: u64, figures: &str) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let template = format!("{{spinner}} {doing} {figures}  {{elapsed}}");
    let style = ProgressStyle::with_template(&template).expect("the template is well formed");
    let bar = ProgressBar::new(length)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_act_on_the_terminal() {
        assert_eq!(harmless("a\x1b[2Jb\u{9b}c\u{202e}d\ne\r"), r"a\u001b[2Jb\u009bc\u202ed\ne\u000d");
        assert_eq!(harmless_lines("张三\n\x07"), "张三\n\\u0007");
    }

    #[test]
    fn escaping_keeps_the_meaning_of_json() {
        let value = serde_json::json!({ "label": "\u{9b}2J\u{7f}\u{202e}\n" });
        let printed = harmless_lines(&format!("{value:#}")).into_owned();
        assert!(printed.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), value);
    }
}
