//! Stored reports and baselines, as `merge` and `--baseline` read them, and the names in them.
#![no_main]

use report::{Baseline, Report, Terminal};

libfuzzer_sys::fuzz_target!(|text: &str| {
    report::short(text);
    _ = Baseline::from_json(text);
    if let Ok(report) = Report::from_json(text) {
        Terminal::plain("/nonexistent".as_ref()).render(&report);
    }
});
