//! A file as UTF-8 text, whatever its encoding and compression.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use crate::{
    limits::{INFLATION_FREE_BYTES, INFLATION_MAX},
    plan::Plan,
    problems::{Place, Problem},
    source::{Cursor, Input},
};

/// Stands in the text for what could not be decoded, so that [`validate`] finds the line.
const NEVER_IN_UTF_8: u8 = 0xff;
const PIECE_BYTES: usize = 256 << 10;

pub(super) enum Text {
    /// Read in place, after this many bytes of a byte-order mark.
    Stored(Input, u64),
    /// Behind a closure, so that a function which reads only requests links no encoding's tables.
    Streamed(Box<dyn FnMut(u64, usize) -> io::Result<Bytes> + Send>),
}

struct Stream {
    raw: Box<dyn Read + Send>,
    decoder: Decoder,
    is_drained: bool,
    /// The text from `offset` on that has been decoded.
    ahead: Bytes,
    offset: u64,
}

impl Text {
    /// A byte-order mark at the start of `magic` wins over the declared encoding.
    pub fn new(input: &Input, is_gzip: bool, magic: &[u8], declared: &'static Encoding) -> Self {
        let (encoding, mark_bytes) = Encoding::for_bom(magic).unwrap_or((declared, 0));
        if encoding == UTF_8 && !is_gzip {
            return Self::Stored(input.clone(), mark_bytes as u64);
        }
        let mut stream = Stream {
            raw: if is_gzip { Box::new(Inflater::new(input)) } else { Box::new(input.cursor(0)) },
            decoder: encoding.new_decoder(),
            is_drained: false,
            ahead: Bytes::new(),
            offset: 0,
        };
        Self::Streamed(Box::new(move |offset, length| stream.window(offset, length)))
    }

    /// That many bytes, or fewer at the end. Offsets never go back.
    pub fn window(&mut self, offset: u64, length: usize) -> Result<Bytes, Problem> {
        match self {
            Self::Stored(input, mark_bytes) => input.read(offset + *mark_bytes, length),
            Self::Streamed(window) => window(offset, length),
        }
        .map_err(unreadable)
    }
}

impl Stream {
    fn window(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        while self.offset < offset {
            self.fill(1)?;
            let passed = (offset - self.offset).min(self.ahead.len() as u64);
            if passed == 0 {
                break;
            }
            self.ahead.advance(passed as usize);
            self.offset += passed;
        }
        self.fill(length)?;
        Ok(self.ahead.slice(..length.min(self.ahead.len())))
    }

    fn fill(&mut self, length: usize) -> io::Result<()> {
        if self.ahead.len() >= length || self.is_drained {
            return Ok(());
        }
        let (mut text, mut piece) = (self.ahead.to_vec(), Vec::with_capacity(PIECE_BYTES));
        while text.len() < length && !self.is_drained {
            piece.clear();
            self.is_drained =
                self.raw.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)? < PIECE_BYTES;
            self.decode(&piece, &mut text);
        }
        self.ahead = text.into();
        Ok(())
    }

    fn decode(&mut self, piece: &[u8], text: &mut Vec<u8>) {
        let start = text.len();
        let room = self.decoder.max_utf8_buffer_length_without_replacement(piece.len());
        text.resize(start + room.unwrap_or_default(), 0);
        let (result, _, written) =
            self.decoder.decode_to_utf8_without_replacement(piece, &mut text[start..], self.is_drained);
        text.truncate(start + written);
        if result != DecoderResult::InputEmpty {
            text.push(NEVER_IN_UTF_8);
            self.is_drained = true;
        }
    }
}

/// Gzip that stops where it unpacks to far more than any real file does.
pub(super) struct Inflater {
    gzip: MultiGzDecoder<Cursor>,
    input: Input,
    inflated: u64,
}

impl Inflater {
    pub fn new(input: &Input) -> Self {
        Self { gzip: MultiGzDecoder::new(input.cursor(0)), input: input.clone(), inflated: 0 }
    }
}

impl Read for Inflater {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.gzip.read(buffer)?;
        self.inflated += length as u64;
        if self.inflated > inflated_bytes_max(self.input.reached()) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(length)
    }
}

pub(super) fn inflated_bytes_max(packed_bytes: u64) -> u64 {
    packed_bytes.saturating_mul(INFLATION_MAX).saturating_add(INFLATION_FREE_BYTES)
}

pub(super) fn too_inflated() -> Problem {
    Problem::new(format!("it unpacks to over {INFLATION_MAX} times its size"), "import it as plain CSV")
}

pub(super) fn unreadable(error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::FileTooLarge => too_inflated(),
        _ => Problem::damaged("gzip file", error),
    }
}

/// The bytes, which follow so many lines, as text.
pub(super) fn validate<'a>(bytes: &'a [u8], lines: u64, plan: &Plan) -> Result<&'a str, Problem> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let encoding = plan.encoding_label().to_uppercase();
        let remedy = "name the file's encoding with --encoding, such as gbk, shift_jis or windows-1252";
        Problem::new(format!("the text is not in the encoding {encoding}"), remedy)
            .at(Place::Line(lines + count_lines(&bytes[..error.valid_up_to()]) + 1))
    })
}

/// The line ends in the bytes: LF, CR, or both as one.
pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Where the last line that ends within the first `length` bytes ends.
pub(super) fn last_line_end(bytes: &[u8], length: usize) -> Option<usize> {
    let at = memchr::memrchr2(b'\n', b'\r', &bytes[..length])?;
    Some(if bytes[at..].starts_with(b"\r\n") { at + 2 } else { at + 1 })
}
