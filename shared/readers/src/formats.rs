//! Each format cuts its file into chunks, and turns a chunk into columns of text.

mod csv;
mod header;
pub(crate) mod json;
mod parquet;
mod text;
mod workbook;

use std::{
    cell::Cell,
    fmt::Display,
    io::Read,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use serde::{Deserialize, Serialize};

use crate::{
    findings::Findings,
    limits::{RECORD_BYTES_MAX, UNPACKED_BYTES_MAX},
    plan::Plan,
    problems::{Problem, Problems},
    rows::Rows,
    source::Input,
};
use text::{Inflater, Text};

/// Where the next chunk begins.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In bytes of UTF-8 text, if the format is text.
    offset: u64,
    /// The lines or rows before it.
    lines: u64,
    /// The JSON objects before it, where they are not one to a line.
    objects: u64,
    pub is_end: bool,
}

/// The heavy part of reading some whole records.
pub(crate) type Chunk = Box<dyn FnOnce(&Plan, &mut Problems) -> Rows + Send>;

pub(crate) trait Format: Send {
    /// For people, such as `CSV separated by semicolons`.
    fn describe(&self) -> String;

    /// The columns, if the format names them in advance.
    fn headings(&self) -> Option<&[String]>;

    /// Takes the chunk at the position, and moves the position past it. Positions never go back.
    fn next(&mut self, position: &mut Position, block_bytes: usize) -> Result<Chunk, Problem>;
}

/// A format, and the position of its first record.
type Opened = (Box<dyn Format>, Position);

/// Tells the format by the content, as a name may be missing or wrong.
pub(crate) fn open(input: &Input, plan: &Plan, findings: &mut Findings) -> Result<Opened, Problem> {
    const MAGIC_BYTES: u64 = 8;
    let stored = input.read(0, 2).map_err(|error| Problem::damaged("file", error))?;
    let is_gzip = stored[..] == [0x1f, 0x8b];
    let content = |length: u64| {
        let stream: Box<dyn Read> =
            if is_gzip { Box::new(Inflater::new(input)) } else { Box::new(input.cursor(0)) };
        // Growing it would take twice as much, and what is never filled costs nothing.
        let mut bytes = Vec::with_capacity(length as usize);
        stream.take(length).read_to_end(&mut bytes).map(|_| bytes).map_err(text::unreadable)
    };
    let seekable = || match is_gzip.then(|| content(UNPACKED_BYTES_MAX + 1)).transpose()? {
        Some(bytes) if bytes.len() as u64 > UNPACKED_BYTES_MAX => Err(Problem::new(
            format!("it unpacks to over {} MB", UNPACKED_BYTES_MAX >> 20),
            "unpack it first",
        )),
        Some(bytes) => Ok(Input::of_bytes(bytes)),
        None => Ok(input.clone()),
    };
    match content(MAGIC_BYTES)?.as_slice() {
        [] => Err(Problem::new("the file is empty", "export it again")),
        [b'P', b'K', 3, 4, ..] => workbook::open(&seekable()?, plan, findings),
        [b'P', b'A', b'R', b'1', ..] => parquet::open(seekable()?),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Err(Problem::new(
            "this is an old Excel workbook, or one with a password",
            "save it as xlsx or CSV, without a password",
        )),
        magic => {
            let mut text = Text::new(input, is_gzip, magic, plan.encoding()?);
            let head = text.window(0, RECORD_BYTES_MAX)?;
            if json::begins(&head) {
                json::open(text, &head, plan)
            } else {
                csv::open(text, &head, plan, findings)
            }
        }
    }
}

/// A library may panic on a damaged file, which must neither stop the work of others nor be printed.
fn without_panics<T>(
    read: impl FnOnce() -> Result<T, Problem>,
    damaged: impl FnOnce(&dyn Display) -> Problem,
) -> Result<T, Problem> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(was_guarded);
    outcome.unwrap_or_else(|_| Err(damaged(&"its structure is broken")))
}

fn record_too_long() -> Problem {
    Problem::new(
        format!("the record is longer than {} MB", RECORD_BYTES_MAX >> 20),
        "shorten it, and check that the file is CSV or JSON",
    )
}
