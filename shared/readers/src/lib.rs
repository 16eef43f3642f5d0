//! Files, request bodies and databases to events. Only [`database`] waits, and none of it reads a clock.
//!
//! A [`Reader`] cuts a file into [`Block`]s, which any core can parse: `formats` turns a block into
//! columns of text, and `interpret` turns those into events. What only the whole file can tell,
//! such as the order of day and month, is weighed in `evidence`.

mod body;
mod columns;
pub mod database;
mod draft;
mod evidence;
mod findings;
mod formats;
mod interpret;
pub mod limits;
mod plan;
#[cfg(feature = "postgres")]
pub mod postgres;
mod problems;
mod reader;
mod rows;
mod source;
mod summary;
mod values;

pub use body::events;
pub use draft::{Draft, draft};
pub use findings::{Findings, SkippedLine};
pub use interpret::Events;
pub use plan::{Recipient, Request};
pub use problems::{Place, Problem, Refusal};
pub use reader::{Block, Checkpoint, Ending, Reader, read_all};
pub use source::{BytesSource, FileSource, Source};
pub use summary::{ColumnReading, Summary, TypeTotals};
