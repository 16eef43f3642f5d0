use std::{io, io::Write, ops::Range, sync::Arc};

use daybook_readers::{Source, limits::*, read_all};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn input_past_a_limit_is_refused() {
    let long = "x".repeat(TEXT_BYTES_MAX + 1);
    assert_refused(file_with("note", &[&long]), "", "is longer than 65536 bytes");
    assert_refused(file_with("type", &[&long[..IDENTITY_BYTES_MAX + 1]]), "", "is longer than 512 bytes");
    assert_refused(file_with(&long[..NAME_BYTES_MAX + 1], &["a"]), "", "too long for a column's name");
    assert_refused("x".repeat(RECORD_BYTES_MAX + 1), "", "line 1: the record is longer than 1 MB");
    let names: Vec<String> = (0..FIELDS_MAX).map(|number| format!("\"c{number}\"")).collect();
    assert_refused(format!("time,{}\n", names.join(",")), "", "more than 256 fields");
    assert_refused(format!("{{\"time\": 1, {}: 1}}", names.join(": 1, ")), "", "more than 256 fields");
    let nested = |depth: usize| {
        format!("{{\"time\": 1781141400, \"a\": {}1{}}}", "{\"a\": ".repeat(depth), "}".repeat(depth))
    };
    assert_eq!(read(nested(NESTING_MAX - 1), "").summary.events, 1);
    assert_refused(nested(NESTING_MAX), "", "nested more than 16 deep");
    assert_refused("[".repeat(100_000), "", "nested more than 16 deep");
}

#[test]
fn a_gzip_bomb_is_refused_before_its_end() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(b"PAR1").and_then(|()| member.write_all(&vec![0; 1 << 20])).unwrap();
    assert_refused(member.finish().unwrap().repeat(10_000), "", "unpacks to over 400 times its size");
}

#[test]
fn a_failing_source_is_not_blamed_on_the_file() {
    struct Failing;
    impl Source for Failing {
        fn name(&self) -> &str {
            "upload"
        }
        fn size(&self) -> u64 {
            100
        }
        fn read_at(&self, _: Range<u64>) -> io::Result<bytes::Bytes> {
            Err(io::Error::other("timed out"))
        }
    }
    let refusal = read_all(Arc::new(Failing), request("")).unwrap_err();
    assert_eq!(refusal.unreadable.as_deref(), Some("timed out"));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_text_is_read_or_refused_with_a_reason(
        start in prop::sample::select(vec!["", "id,time,amount\n", "time;amount\n", "{\"time\":", "[{\"time\":1781141400,\"amount\":"]),
        pieces in prop::collection::vec(prop::sample::select(vec![
            ",", ";", "\n", "\r", "\"", "'", "`", "=", " ", "-", ".", ":", "/", "{", "}", "[", "]", "(", ")", "0", "1", "12",
            "999", "E", "2026-06-11", "T", "Z", "+", "Total", "€", "年", "Jun", "PM", "\u{a0}", "\\",
        ]), 0..24),
    ) {
        match try_read(format!("{start}{}", pieces.concat()), request("")) {
            Ok(read) => prop_assert_eq!(read.events().len() as u64, read.summary.events),
            Err(refusal) => prop_assert!(refusal.problems.iter().all(|problem| !problem.remedy.is_empty()) && refusal.count > 0),
        }
    }
}
