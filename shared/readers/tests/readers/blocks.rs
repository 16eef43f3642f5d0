//! However a file is cut, stopped and resumed, it gives the same events.

use daybook_readers::{Checkpoint, Ending, Reader};
use proptest::prelude::*;

use crate::support::*;

/// Resumes from a stored checkpoint after every two blocks. Also says how often the file was read.
pub fn read_in_steps(content: &[u8], block_bytes: usize) -> (Read, usize) {
    let (source, request) = (source(content), request(""));
    let (mut from, mut batches, mut readings) = (Checkpoint::default(), Vec::new(), 1);
    loop {
        let stored = serde_json::from_str(&serde_json::to_string(&from).unwrap()).unwrap();
        let mut reader =
            Reader::open(source.clone(), request.clone(), stored).unwrap().with_block_bytes(block_bytes);
        let blocks: Vec<_> = std::iter::from_fn(|| reader.next_block().unwrap()).take(2).collect();
        let is_end = blocks.is_empty();
        for (events, findings) in blocks.into_iter().map(|block| block.parse()) {
            batches.extend(events);
            reader.absorb(findings);
        }
        from = reader.checkpoint();
        match is_end.then(|| reader.finish().unwrap()) {
            None => {}
            Some(Ending::Complete(summary)) => return (Read { batches, summary }, readings),
            Some(Ending::ReadAgain(again)) => (from, batches, readings) = (again, Vec::new(), readings + 1),
        }
    }
}

#[track_caller]
fn assert_same_in_steps(content: &str, block_bytes: usize) -> usize {
    let (whole, (stepped, readings)) = (read(content, ""), read_in_steps(content.as_bytes(), block_bytes));
    assert_eq!(stepped.events(), whole.events());
    assert_eq!(stepped.column("_daybook_line"), whole.column("_daybook_line"));
    assert_eq!(stepped.summary, whole.summary);
    readings
}

#[test]
fn a_last_row_that_overturns_a_convention_has_the_file_read_again() {
    for (usual, last, readings) in [
        ("03/04/2026;1;a", "03/14/2026;1;a", 2),
        ("03/04/2026;1;a", "14/03/2026;1;a", 1),
        ("2026-06-11;1.234;a", "2026-06-11;1,5;a", 2),
        ("2026-06-11;1,234;a", "2026-06-11;1.5;a", 1),
        ("2026-06-11;1;'t Hoekje", "2026-06-11;1;Delft", 2),
        ("46184;1;a", "46184.5;1;a", 2),
    ] {
        let file = format!("Sales\ntime;amount;shop\n{}{last}\nTotal;1;\n", format!("{usual}\n").repeat(200));
        assert_eq!(assert_same_in_steps(&file, 512), readings, "{usual} and {last}");
    }
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    let piece = prop::sample::select(vec![
        "a", "b c", "é", ",", ";", "\"", "\"\"", "\n", "\r\n", "\r", "\\", "}", "]",
    ]);
    prop::collection::vec(prop::collection::vec(piece, 0..5).prop_map(|pieces| pieces.concat()), 80..160)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        texts in texts(),
        delimiter in prop::sample::select(b",;\t".to_vec()),
        quotes_all: bool,
        crlf: bool,
        block_bytes in 200usize..900,
    ) {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .quote_style(if quotes_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary })
            .terminator(if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') })
            .from_writer(Vec::new());
        writer.write_record(["first", "id", "time", "last"]).unwrap();
        for (row, text) in texts.iter().enumerate() {
            writer.write_record([text, &format!("p{row}"), "2026-06-11", text]).unwrap();
        }
        let file = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let (read, expected) = (read(&file, ""), texts.iter().map(|text| text.trim()).collect::<Vec<_>>());
        prop_assert_eq!(&read.column("first"), &expected);
        prop_assert_eq!(&read.column("last"), &expected);
        assert_same_in_steps(&file, block_bytes);
    }

    #[test]
    fn stray_quotes_never_change_where_rows_end(
        notes in prop::collection::vec(prop::sample::select(vec!["a", "\"a", "a\"b", "\"a\" b", "\"a,\"", "\"a\nb\"", "\"\""]), 100),
        block_bytes in 200usize..600,
    ) {
        let rows = notes.iter().enumerate().map(|(row, note)| format!("p{row},{note},2026-06-11\n"));
        let file = format!("id,note,time\n{}", rows.collect::<String>());
        prop_assert_eq!(read(&file, "").summary.events, 100);
        assert_same_in_steps(&file, block_bytes);
    }

    #[test]
    fn what_serde_json_writes_is_read_back(texts in texts(), layout in 0..4, block_bytes in 200usize..900) {
        let events: Vec<_> = texts.iter().map(|text| serde_json::json!({"time": "2026-06-11", "note": text})).collect();
        let file = match layout {
            0 => events.iter().map(|event| format!("{event}\r\n")).collect(),
            1 => serde_json::to_string(&events).unwrap(),
            2 => serde_json::to_string_pretty(&events).unwrap(),
            _ => format!("{:#}", serde_json::json!({"data": events, "next": null})),
        };
        prop_assert_eq!(read(&file, "").column("note"), texts.iter().map(|text| text.trim()).collect::<Vec<_>>());
        assert_same_in_steps(&file, block_bytes);
    }
}
