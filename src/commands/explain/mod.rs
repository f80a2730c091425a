//! `explain`: the rule behind a kind of finding, a small program that breaks it, and that program's repair.
//!
//! Each kind has a file here: a headline, the rule, and after `---` the program. A line of it that starts with `-` is
//! only in the example, and one that starts with `+` only in the repair.

use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::error::Result;
use crate::output;

macro_rules! lessons {
    ($($kind:literal),*) => { &[$(($kind, include_str!(concat!($kind, ".txt")))),*] };
}

const LESSONS: &[(&str, &str)] = lessons![
    "lockstep-race",
    "data-race",
    "invalid-mask",
    "inactive-lane-read",
    "uninitialized-read",
    "convergence-assumed",
    "barrier-divergence",
    "deadlock",
    "schedule-dependent",
    "out-of-bounds",
    "misaligned",
    "assertion",
    "stream-race",
    "api-error",
    "program-failed"
];

/// The options of `explain`.
#[derive(Args)]
pub struct Options {
    /// A kind of finding; with none, they are listed
    #[arg(value_parser = PossibleValuesParser::new(LESSONS.iter().map(|(kind, _)| *kind)))]
    kind: Option<String>,
    /// Print only the faulty program, ready to be saved and checked
    #[arg(long, requires = "kind", conflicts_with = "repair")]
    example: bool,
    /// Print only the repaired program
    #[arg(long, requires = "kind")]
    repair: bool,
}

pub fn perform(options: &Options) -> Result<()> {
    let lesson = LESSONS.iter().find(|(kind, _)| Some(*kind) == options.kind.as_deref());
    let text = lesson.map_or_else(list, |(kind, lesson)| {
        let (rule, program) = lesson.split_once("---\n").expect("a lesson has a program");
        let [example, repair] = ['+', '-'].map(|dropped| without(program, dropped));
        match options {
            Options { example: true, .. } => example,
            Options { repair: true, .. } => repair,
            _ => format!(
                "{kind}: {rule}\nAn example:\n\n{}\nIts repair:\n\n{}\nTo see it happen:\n\n    \
                 warpcheck explain {kind} --example > example.cu\n    warpcheck check example.cu --html example.html\n",
                indented(&example),
                indented(&repair)
            ),
        }
    });
    output::print(text.as_bytes())
}

/// A kind's headline, and after an empty line its rule.
pub fn rule(kind: report::Kind) -> &'static str {
    let (_, lesson) = LESSONS.iter().find(|(name, _)| *name == kind.name()).expect("every kind has a lesson");
    lesson.split_once("---\n").expect("a lesson has a program").0
}

fn list() -> String {
    let line = |(kind, lesson): &(&str, &str)| format!("{kind:21}{}\n", lesson.lines().next().unwrap_or_default());
    LESSONS.iter().map(line).collect::<String>()
        + "\n`warpcheck explain KIND` gives the rule, an example and its repair.\n"
}

fn without(program: &str, dropped: char) -> String {
    let kept = program.lines().filter(|line| !line.starts_with(dropped));
    kept.map(|line| line.get(1..).unwrap_or_default().to_owned() + "\n").collect()
}

fn indented(code: &str) -> String {
    code.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect()
}
