//! `--html`: the pages that warpcheck writes, as a browser shows them.

#[path = "../common/mod.rs"]
mod common;

mod browser;
mod layout;
mod lessons;
mod links;
mod text;
mod timelines;
mod types;

use std::fs;
use std::path::Path;

use browser::Browser;
use common::Outcome;

/// Runs `warpcheck VERB --html FILE ARGUMENTS` in `folder`, and opens the page.
#[track_caller]
fn open_in(folder: &Path, browser: &mut Browser, verb: &str, arguments: &[&str], status: i32) -> Outcome {
    let page = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let mut command = common::command();
    command.current_dir(folder);
    let outcome = common::outcome(command, verb, ["--html", page.path().to_str().unwrap()].iter().chain(arguments));
    assert_eq!(outcome.status, status, "{}", outcome.stderr);
    let size = fs::metadata(&page).unwrap().len();
    assert!(size < 5_000_000, "the page has {size} bytes");
    browser.open(page);
    outcome
}

/// The same in the repository's root, for a command line whose words have no spaces.
#[track_caller]
fn open(browser: &mut Browser, line: &str, status: i32) -> Outcome {
    let words: Vec<&str> = line.split(' ').collect();
    open_in(Path::new("."), browser, words[0], &words[1..], status)
}

fn numbers(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|number| number.to_string()).collect()
}
