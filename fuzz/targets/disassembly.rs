//! nvdisasm's output, as `audit --sass` reads it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    audit::sass::functions(&String::from_utf8_lossy(bytes));
});
