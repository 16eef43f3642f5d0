#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    for start in ["{", "[{", r#"{"data":[{"#] {
        daybook_fuzz::read_file(&[start.as_bytes(), br#""type":"payment","time":"#, content].concat());
    }
});
