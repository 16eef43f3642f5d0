//! JSON: objects one to a line, one after another, in an array, or in an array under a key such as `data`.

mod objects;

use bytes::Bytes;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{
    Chunk, Format, Opened, Position, record_too_long,
    text::{self, Text},
};
use crate::{
    columns,
    limits::NESTING_MAX,
    plan::Plan,
    problems::{Place, Problem, Problems},
    rows::Rows,
    source::Input,
};
use objects::Numbering;

/// The keys under which services put a list of records.
const LIST_KEYS: [&str; 7] = ["data", "events", "items", "records", "results", "rows", "value"];

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    Sequence,
    Array,
    WrappedArray,
}

struct Json {
    text: Text,
    layout: Layout,
    /// Line numbers would not tell the objects apart.
    is_minified: bool,
}

pub(super) fn begins(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'{', ..] => true,
        // JSON under a comment or a code fence is refused as JSON, which names the cause.
        content @ ([b'/', b'/', ..] | [b'`', b'`', ..]) => {
            let second_line = memchr::memchr(b'\n', content).map(|end| content[end..].trim_ascii_start());
            matches!(second_line, Some([b'{' | b'[', ..]))
        }
        // Otherwise it is a title such as `[Sales]`.
        [b'[', rest @ ..] => {
            matches!(rest.trim_ascii_start(), [] | [b'{' | b'[' | b']' | b'"' | b'0'..=b'9', ..])
        }
        _ => false,
    }
}

pub(super) fn open(text: Text, head: &[u8], plan: &Plan) -> Result<Opened, Problem> {
    let (layout, start) = match wrapped_array(head, plan) {
        Some(start) => (Layout::WrappedArray, start),
        None => bare_layout(head),
    };
    let (json, position) = Json::new(text, head, layout, start);
    Ok((Box::new(json), position))
}

pub(crate) fn read_body(body: &[u8], plan: &Plan, problems: &mut Problems) -> Result<Rows, Problem> {
    let body = body.trim_prefix("\u{feff}".as_bytes());
    if simdutf8::basic::from_utf8(body).is_err() {
        return Err(Problem::new("the body is not UTF-8 text", "send JSON in UTF-8"));
    }
    let (layout, start) = bare_layout(body);
    let text = Text::Stored(Input::of_bytes(Bytes::copy_from_slice(body)), 0);
    let (mut json, mut position) = Json::new(text, body, layout, start);
    Ok(json.next(&mut position, body.len() + 1)?(plan, problems))
}

/// The layout, and where its first object may begin.
fn bare_layout(head: &[u8]) -> (Layout, usize) {
    let content = head.trim_ascii_start();
    let first_line = &content[..memchr::memchr2(b'\n', b'\r', content).unwrap_or(content.len())];
    let mut jiter = Jiter::new(first_line).with_allow_inf_nan();
    match content.first() {
        Some(b'[') => (Layout::Array, head.len() - content.len() + 1),
        _ if jiter.next_skip().is_ok() && jiter.finish().is_ok() => (Layout::Lines, 0),
        _ => (Layout::Sequence, 0),
    }
}

/// Where the list begins, if the file is one object that holds a list and is no event itself.
fn wrapped_array(head: &[u8], plan: &Plan) -> Option<usize> {
    let mut jiter = Jiter::new(head);
    let mut key = jiter.next_object().ok()?.map(columns::field_name);
    let mut start = None;
    while let Some(name) = key {
        if name == plan.time[0] || name == objects::CLOUD_EVENTS_KEY {
            return None;
        }
        if start.is_none() && LIST_KEYS.contains(&name.as_str()) && jiter.peek().ok()? == Peek::Array {
            start = Some(jiter.current_index() + 1);
        }
        match jiter.next_skip().and_then(|()| jiter.next_key()) {
            Ok(next) => key = next.map(columns::field_name),
            Err(_) => return start,
        }
    }
    start.filter(|_| jiter.finish().is_ok())
}

impl Json {
    fn new(text: Text, head: &[u8], layout: Layout, start: usize) -> (Self, Position) {
        let first = start + objects::separators(&head[start..]);
        let mut jiter = Jiter::new(&head[first..]).with_allow_inf_nan();
        let end = first + jiter.next_skip().map_or(0, |()| jiter.current_index());
        let second = end + objects::separators(&head[end..]);
        let is_minified = layout != Layout::Lines && text::count_lines(&head[first..second]) == 0;
        let lines = text::count_lines(&head[..start]);
        (Self { text, layout, is_minified }, Position { offset: start as u64, lines, ..Position::default() })
    }

    /// Steps over whole values. Gives where they end, and the length of each.
    fn cut(
        &self,
        bytes: &[u8],
        is_last: bool,
        length: usize,
        position: &mut Position,
    ) -> Result<(usize, Vec<usize>), Problem> {
        let lines = position.lines;
        let place = |at: usize| Place::Line(lines + text::count_lines(&bytes[..at.min(bytes.len())]) + 1);
        let (mut end, mut lengths) = (0, Vec::new());
        while is_last || end < length {
            let start = end + objects::separators(&bytes[end..]);
            let rest = &bytes[start..];
            if rest.is_empty() && !is_last {
                return Ok((start - usize::from(bytes.ends_with(b"\r")), lengths));
            }
            if rest.is_empty() || rest[0] == b']' && self.layout != Layout::Sequence {
                if !is_last && end > 0 {
                    break;
                }
                self.check_ending(rest).map_err(|problem| problem.at(place(start)))?;
                position.is_end = true;
                break;
            }
            let mut jiter = Jiter::new(rest).with_allow_inf_nan();
            match jiter.next_skip() {
                Ok(()) => end = start + jiter.current_index(),
                Err(_) if !is_last && end > 0 => break,
                Err(error) if !is_last && is_cut_short(&error) => {
                    return Err(record_too_long().at(place(start)));
                }
                Err(error) => return Err(malformed(&error, rest).at(place(start + error.index))),
            }
            lengths.push(end - start);
        }
        Ok((end, lengths))
    }

    /// Checks what follows the last object.
    fn check_ending(&self, rest: &[u8]) -> Result<(), Problem> {
        let is_sound = match self.layout {
            Layout::Lines | Layout::Sequence => true,
            _ if rest.is_empty() => {
                return Err(Problem::new(
                    "the array is never closed, so its end is missing",
                    "export it again",
                ));
            }
            Layout::Array => rest.trim_ascii_end() == b"]",
            Layout::WrappedArray => {
                let wrapper = [b"{\"\":[", rest].concat();
                let mut jiter = Jiter::new(&wrapper);
                jiter.next_skip().is_ok() && jiter.finish().is_ok()
            }
        };
        let remedy = "put all the events in one array, or one on each line";
        if is_sound { Ok(()) } else { Err(Problem::new("there is more after the array's end", remedy)) }
    }
}

impl Format for Json {
    fn describe(&self) -> String {
        if self.layout == Layout::Lines { "JSON Lines" } else { "JSON" }.into()
    }

    fn headings(&self) -> Option<&[String]> {
        None
    }

    fn next(&mut self, position: &mut Position, block_bytes: usize) -> Result<Chunk, Problem> {
        let mut bytes = self.text.window(position.offset, block_bytes + 1)?;
        let (before, is_last) = (*position, bytes.len() <= block_bytes);
        let (end, lengths) = match self.layout {
            Layout::Lines if is_last => {
                position.is_end = true;
                (bytes.len(), Vec::new())
            }
            Layout::Lines => text::last_line_end(&bytes, block_bytes)
                .map(|end| (end, Vec::new()))
                .ok_or_else(|| record_too_long().at(Place::Line(before.lines + 1)))?,
            _ => self.cut(&bytes, is_last, block_bytes, position)?,
        };
        bytes.truncate(end);
        position.offset += end as u64;
        position.objects += lengths.len() as u64;
        position.lines += text::count_lines(&bytes);
        let numbering = match self.layout {
            Layout::Lines => Numbering::OwnLines(before.lines),
            _ if self.is_minified => Numbering::Objects(before.objects),
            _ => Numbering::FirstLines(before.lines),
        };
        Ok(Box::new(move |plan, problems| match text::validate(&bytes, before.lines, plan) {
            Ok(text) => objects::read(text, &lengths, numbering, plan, problems),
            Err(problem) => {
                problems.merge(Problems::from_iter([problem]));
                Rows::empty()
            }
        }))
    }
}

fn is_cut_short(error: &JiterError) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
        )
    )
}

fn too_deep() -> Problem {
    Problem::new(format!("objects are nested more than {NESTING_MAX} deep"), "flatten the event")
}

/// Shows the text around the fault.
fn malformed(error: &JiterError, value: &[u8]) -> Problem {
    const CONTEXT_BYTES: usize = 20;
    let end = (error.index + CONTEXT_BYTES).min(value.len());
    let context = String::from_utf8_lossy(&value[end.saturating_sub(2 * CONTEXT_BYTES)..end]);
    let (cause, remedy) = match error.error_type {
        _ if is_cut_short(error) => ("it is cut short".to_owned(), "complete it"),
        JiterErrorType::JsonError(JsonErrorType::InvalidUnicodeCodePoint) => {
            ("it is not UTF-8".to_owned(), "name the file's encoding with --encoding")
        }
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => return too_deep(),
        ref cause => (cause.to_string(), "correct it"),
    };
    Problem::new(format!("is not valid JSON ({cause})"), remedy)
        .with_value(&context.split_whitespace().collect::<Vec<_>>().join(" "))
}
