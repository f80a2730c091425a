//! PTX as `harden` rewrites it. What it writes must be PTX again.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(hardened) = rewrite::harden(text, |_| true) {
        ptx::parse(&hardened.text).unwrap();
    }
});
