#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    daybook_fuzz::read_body(body);
    daybook_fuzz::read_body(&[br#"{"specversion":"1.0","type":"payment","data":"#, body].concat());
});
