//! What a command line must keep in order to run the same target in the same way.

use std::ffi::OsString;

use clap::{Args, Command};
use report::CommandLine;

use super::{Job, filter, options};
use crate::output::{Output, accept};

/// A token holds these itself.
const IN_A_TOKEN: [&str; 2] = ["schedule", "branch-order"];

/// `given` is our own options with their values, and `definition` that of the whole command line.
pub fn command_line(definition: &Command, given: &[OsString], job: &Job) -> CommandLine {
    let about_reports = [
        Output::augment_args,
        accept::Options::augment_args,
        filter::Options::augment_args,
        options::Judging::augment_args,
    ];
    let about_reports = about_reports.map(|augment| augment(Command::new("")));
    let has = |command: &Command, name: &str| command.get_arguments().any(|option| option.get_long() == Some(name));
    let takes_value = |name: &str| {
        let mut all = definition.get_subcommands().flat_map(Command::get_arguments);
        all.any(|option| option.get_long() == Some(name) && option.get_action().takes_values())
    };
    let run = definition.find_subcommand("run").expect("it is a command");

    let mut target = Vec::from_iter(&job.words);
    let mut scheduling = Vec::new();
    let mut words = given.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let name = text.trim_start_matches('-').split('=').next().unwrap_or_default();
        let value = (takes_value(name) && !text.contains('=')).then(|| words.next()).flatten();
        if has(run, name) && !about_reports.iter().any(|group| has(group, name)) {
            let part = if IN_A_TOKEN.contains(&name) { &mut scheduling } else { &mut target };
            part.extend([word].into_iter().chain(value));
        }
    }
    let arguments = quoted(&job.program_arguments);
    let arguments = if arguments.is_empty() { arguments } else { format!("-- {arguments}") };
    CommandLine { target: quoted(target), scheduling: quoted(scheduling), arguments }
}

fn quoted<'w>(words: impl IntoIterator<Item = &'w OsString>) -> String {
    let words = Vec::from_iter(words.into_iter().map(|word| word.to_string_lossy()));
    shlex::try_join(words.iter().map(AsRef::as_ref)).expect("a command line holds no NUL")
}
