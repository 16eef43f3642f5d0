#![no_main]

libfuzzer_sys::fuzz_target!(
    // The reader turns the Parquet library's panics into refusals, which the fuzzer's own hook
    // would forestall. A panic that escapes the reader still aborts.
    init: std::panic::set_hook(Box::new(|_| {})),
    |content: &[u8]| {
        daybook_fuzz::read_file(&[b"PAR1", content.strip_prefix(b"PAR1").unwrap_or(content)].concat())
    }
);
