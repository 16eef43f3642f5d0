//! What a file or a request body may hold. Anything past these is refused.

/// One row, or one JSON object.
pub const RECORD_BYTES_MAX: usize = 1 << 20;
/// One value.
pub const TEXT_BYTES_MAX: usize = 64 << 10;
/// An id, a type or a feed.
pub const IDENTITY_BYTES_MAX: usize = 512;
/// A column's name.
pub const NAME_BYTES_MAX: usize = 200;
/// The columns, or the different JSON keys, of one file.
pub const FIELDS_MAX: usize = 256;
/// JSON objects within one another.
pub const NESTING_MAX: usize = 16;
/// The rows above the header, and the header.
pub const HEADER_ROWS_MAX: usize = 100;
/// Compressed data may unpack to this many times its size, plus [`INFLATION_FREE_BYTES`].
pub const INFLATION_MAX: u64 = 400;
pub const INFLATION_FREE_BYTES: u64 = 16 << 20;
/// What has to be unpacked into memory: a workbook's shared texts, a Parquet page, or a gzipped file of either kind.
pub const UNPACKED_BYTES_MAX: u64 = 256 << 20;
