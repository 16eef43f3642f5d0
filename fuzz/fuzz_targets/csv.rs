#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    daybook_fuzz::read_file(content);
    // Under a header that is known to work, every input reaches the values.
    daybook_fuzz::read_file(&[b"id,time,amount\n", content].concat());
    daybook_fuzz::read_file(&[b"id;shop;date;time;zone;gross\n1;a;2026-06-11;", content].concat());
});
