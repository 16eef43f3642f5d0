#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    daybook_fuzz::read_file(&[b"PAR1", content.trim_prefix(b"PAR1")].concat());
});
