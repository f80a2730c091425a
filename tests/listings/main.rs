//! `run` and `check` on listings of machine code. All were written for these tests, and expect what plain Rust computes.

#[path = "../common/mod.rs"]
mod common;

mod arithmetic;
mod control;
mod refusals;

use std::fs;

use common::Outcome;

const TESLA: u32 = 13;
const FERMI: u32 = 20;

/// A listing with the instructions that `code` separates by `;`, 8 bytes each from address 0.
fn listing(arch: u32, code: &str) -> String {
    let statements = code.split(';').map(str::trim).filter(|statement| !statement.is_empty());
    let lines: String =
        (0..).step_by(8).zip(statements).map(|(address, text)| format!("/*{address:04x}*/ {text};\n")).collect();
    format!("code for sm_{arch}\nFunction : k\n{lines}")
}

fn on_text(verb: &str, text: &str, options: &str) -> Outcome {
    let file = tempfile::Builder::new().prefix("é ").suffix(".sass").tempfile().unwrap();
    fs::write(&file, text).unwrap();
    common::warpcheck(
        verb,
        [file.path().to_str().unwrap(), "--print-buffers"].into_iter().chain(options.split_whitespace()),
    )
}

/// The first array, after a run that ended well.
#[track_caller]
fn buffer(outcome: &Outcome) -> Vec<i64> {
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    outcome.json["buffers"][0].as_array().unwrap().iter().map(|value| value.as_i64().unwrap()).collect()
}
