//! JSON objects to columns. A nested object's keys are joined with dots, and an array stays JSON.

use daybook_model::{Decimal, event};
use foldhash::HashMap;
use jiter::{Jiter, JiterError, Peek};

use super::malformed;
use crate::{
    columns,
    formats::{record_too_long, text::count_lines},
    limits::{NESTING_MAX, RECORD_BYTES_MAX},
    plan::Plan,
    problems::{Place, Problem, Problems},
    rows::{FieldBuilder, Rows, check_heading},
    values::trim,
};

pub(super) const CLOUD_EVENTS_KEY: &str = "specversion";
/// Every field has a cell in every row, so keys that vary from row to row could fill the memory.
const CELLS_MAX: usize = 16 << 20;

/// How objects are numbered, and how many lines or objects came before.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// Each object has a line to itself.
    OwnLines(u64),
    FirstLines(u64),
    Objects(u64),
}

/// The length of the spaces and commas at the start.
pub(super) fn separators(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count()
}

/// `lengths` are the objects', unless each has its own line.
pub(super) fn read(
    text: &str,
    lengths: &[usize],
    numbering: Numbering,
    plan: &Plan,
    problems: &mut Problems,
) -> Rows {
    let bytes = text.as_bytes();
    let (place, mut before): (fn(u64) -> Place, u64) = match numbering {
        Numbering::OwnLines(lines) | Numbering::FirstLines(lines) => (Place::Line, lines),
        Numbering::Objects(objects) => (Place::Event, objects),
    };
    let may_be_cloud_events = memchr::memmem::find(bytes, CLOUD_EVENTS_KEY.as_bytes()).is_some();
    let mut table = Table { plan, builders: Vec::new(), indexes: HashMap::default(), row: 0, expected: 0 };
    let (mut lines, mut is_sound, mut path) = (Vec::new(), Vec::new(), String::new());
    let (mut counted, mut start) = (0, separators(bytes));
    while start < bytes.len() {
        let line_end = || memchr::memchr2(b'\n', b'\r', &bytes[start..]).map_or(bytes.len(), |at| start + at);
        let end = lengths.get(table.row).map_or_else(line_end, |length| start + length);
        before += match numbering {
            Numbering::Objects(_) => u64::from(!lines.is_empty()),
            Numbering::OwnLines(_) if &bytes[counted..start] == b"\n" => 1,
            _ => count_lines(&bytes[counted..start]),
        };
        let outcome = table.record(&text[start..end], may_be_cloud_events, &mut path);
        is_sound.push(outcome.is_ok());
        lines.push(before as i64 + 1);
        if let Err(fault) = outcome {
            problems.add(place(before + 1), || fault.describe(&bytes[start..end]));
        }
        table.row += 1;
        if table.row * table.builders.len() > CELLS_MAX {
            let remedy = "give the events the same keys, and put what varies in the values";
            problems
                .add(place(before + 1), || Problem::new("the events have too many different keys", remedy));
            return Rows::empty();
        }
        counted = if matches!(numbering, Numbering::OwnLines(_)) { end } else { start };
        start = end + separators(&bytes[end..]);
    }
    let fields = table.builders.into_iter().map(|mut builder| {
        pad(&mut builder, lines.len());
        builder.finish()
    });
    let mut rows = Rows { place, fields: fields.collect(), lines, sheet: None };
    if is_sound.contains(&false) {
        rows.retain(&is_sound);
    }
    rows
}

enum Fault {
    Syntax(JiterError),
    Content(Box<Problem>),
}

impl Fault {
    fn describe(self, record: &[u8]) -> Problem {
        match self {
            Self::Syntax(error) => malformed(&error, record),
            Self::Content(problem) => *problem,
        }
    }
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Content(Box::new(problem))
    }
}

struct Table<'a> {
    plan: &'a Plan,
    builders: Vec<FieldBuilder>,
    /// By field name.
    indexes: HashMap<String, usize>,
    row: usize,
    /// The field that comes next if the keys keep their order.
    expected: usize,
}

/// The object that is being read.
struct Record<'a> {
    text: &'a str,
    jiter: Jiter<'a>,
    is_cloud_event: bool,
}

impl Table<'_> {
    fn record(&mut self, text: &str, may_be_cloud_event: bool, path: &mut String) -> Result<(), Fault> {
        if text.len() > RECORD_BYTES_MAX {
            return Err(record_too_long().into());
        }
        if !text.starts_with('{') {
            return Err(Problem::new("is not an event", "write each event as a JSON object")
                .with_value(text)
                .into());
        }
        let is_cloud_event = may_be_cloud_event && has_key(text, CLOUD_EVENTS_KEY).unwrap_or(false);
        let mut record =
            Record { text, jiter: Jiter::new(text.as_bytes()).with_allow_inf_nan(), is_cloud_event };
        self.expected = 0;
        path.clear();
        self.object(&mut record, path, 1)?;
        let rest = &text.as_bytes()[record.jiter.current_index()..];
        if separators(rest) < rest.len() {
            record.jiter.finish()?;
        }
        Ok(())
    }

    fn object(&mut self, record: &mut Record, path: &mut String, depth: usize) -> Result<(), Fault> {
        if depth > NESTING_MAX {
            return Err(super::too_deep().in_column(path).into());
        }
        let prefix = path.len();
        let mut has_key = record.jiter.next_object()?.map(|key| path.push_str(key)).is_some();
        while has_key {
            match record.jiter.peek()? {
                Peek::Object => {
                    path.push('.');
                    self.object(record, path, depth + 1)?;
                }
                peek => self.value(record, peek, path)?,
            }
            path.truncate(prefix);
            has_key = record.jiter.next_key()?.map(|key| path.push_str(key)).is_some();
        }
        Ok(())
    }

    fn value(&mut self, record: &mut Record, peek: Peek, path: &str) -> Result<(), Fault> {
        let heading = if record.is_cloud_event { cloud_event_field(path) } else { Some(path) };
        let Some(heading) = heading else { return Ok(record.jiter.known_skip(peek)?) };
        let builder = self.builder(heading)?;
        if peek == Peek::String {
            builder.values.push(trim(record.jiter.known_str()?));
            return Ok(());
        }
        let start = record.jiter.current_index();
        let is_number = peek.is_num();
        if is_number {
            record.jiter.known_number_bytes(peek)?;
        } else {
            record.jiter.known_skip(peek)?;
        }
        let written = &record.text[start..record.jiter.current_index()];
        builder.is_typed |= is_number && written.bytes().any(|byte| byte == b'.');
        let has_exponent = is_number && written.bytes().any(|byte| byte == b'e' || byte == b'E');
        match has_exponent.then(|| Decimal::parse(written)) {
            Some(Ok(number)) => {
                builder.is_typed = true;
                builder.values.push(&number.to_string());
            }
            _ if peek == Peek::Null => builder.values.push(""),
            _ if peek == Peek::Array => builder.values.push(&minified(written)),
            _ => builder.values.push(written),
        }
        Ok(())
    }

    /// The field's builder, ready for this row's value.
    #[inline]
    fn builder(&mut self, heading: &str) -> Result<&mut FieldBuilder, Fault> {
        let is_expected = self.builders.get(self.expected).is_some_and(|builder| builder.heading == heading);
        let index = if is_expected { self.expected } else { self.find(heading)? };
        self.expected = index + 1;
        let builder = &mut self.builders[index];
        if builder.values.len() > self.row {
            let remedy = "keep one; letter case does not tell keys apart";
            return Err(Problem::new("the event has this key twice", remedy).in_column(heading).into());
        }
        pad(builder, self.row);
        Ok(builder)
    }

    fn find(&mut self, heading: &str) -> Result<usize, Problem> {
        if let Some(index) = self.indexes.get(&*event::field_name(heading)) {
            return Ok(*index);
        }
        check_heading(0, heading)?;
        let name = Some(columns::field_name(heading)).filter(|name| !name.is_empty()).unwrap_or("_".into());
        if let Some(index) = self.indexes.get(&name) {
            return Ok(*index);
        }
        let index = self.builders.len();
        check_heading(index, heading)?;
        self.builders.push(FieldBuilder::new(heading, &name, 0, self.plan));
        self.indexes.insert(name, index);
        Ok(index)
    }
}

#[inline]
fn pad(builder: &mut FieldBuilder, rows: usize) {
    for _ in builder.values.len()..rows {
        builder.values.push("");
    }
}

fn has_key(object: &str, wanted: &str) -> Result<bool, JiterError> {
    let mut jiter = Jiter::new(object.as_bytes());
    let mut is_wanted = jiter.next_object()?.map(|key| key == wanted);
    while is_wanted == Some(false) {
        jiter.next_skip()?;
        is_wanted = jiter.next_key()?.map(|key| key == wanted);
    }
    Ok(is_wanted.is_some())
}

/// The field for a key of a CloudEvent, or none for a key that only describes the envelope.
fn cloud_event_field(path: &str) -> Option<&str> {
    const ENVELOPE: [&str; 5] = [event::TYPE, event::ID, event::TIME, event::FEED, "subject"];
    match (path, path.strip_prefix("data.")) {
        (CLOUD_EVENTS_KEY | "datacontenttype" | "dataschema", _) => None,
        ("source", _) => Some(event::FEED),
        (_, Some(field)) if !ENVELOPE.iter().any(|name| name.eq_ignore_ascii_case(field)) => Some(field),
        _ => Some(path),
    }
}

/// Valid JSON without the spaces between its tokens, so that indenting a file changes no value.
fn minified(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |letter: &char| {
        in_string ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        in_string || !letter.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
