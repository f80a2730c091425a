//! The options that say how kernels are scheduled and judged, and the device's settings that follow from them.

use std::num::NonZero;
use std::time::Duration;

use clap::{Args, ValueEnum};
use device::{Budget, Exploring, Model, Scheduling, Settings, Token};
use regex_lite::Regex;
use report::{Finding, Kind, Mode, NoVerdict};

use super::subject::{Reruns, Subject};
use crate::error::Result;
use crate::process::program::Isolates;

/// The options that say how kernels are run.
#[derive(Args, Default)]
pub struct Schedule {
    /// tesla, fermi, pascal, opt-in (compute_60 code on a new GPU) or volta (to Blackwell, and the default).
    /// With KERNEL=, for that kernel only
    #[arg(long = "model", value_name = "[KERNEL=]MODEL", value_parser = kernel_model)]
    models: Vec<(Option<String>, Model)>,
    /// Which side of a branch that parts a warp goes first [default: taken-first]
    #[arg(long, value_name = "ORDER")]
    branch_order: Option<BranchOrder>,
    /// Replay a token from a report, or run every launch under turns, reverse, split, split-down or seed-N
    #[arg(long, value_name = "TOKEN")]
    schedule: Option<Token>,
    /// Print each step with its active mask and the stack
    #[arg(long)]
    trace: bool,
    /// Give no verdict if a launch takes more warp instructions than this
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,
    /// Give no verdict if a process that launches kernels comes to use more memory than this, such as 500M or 8G
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    /// The most threads that a launch may use; the report is the same with any number [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BranchOrder {
    #[value(alias = "taken")]
    TakenFirst,
    #[value(alias = "fallthrough")]
    FallthroughFirst,
}

/// The options that say what counts against the program.
#[derive(Args, Default)]
pub struct Judging {
    /// Report only these kinds of finding; `migration` stands for what Volta changes
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = selection)]
    only: Vec<Selection>,
    /// The program has also failed if a line of its output matches [default: words such as FAILED]
    #[arg(long, value_name = "REGEX")]
    pub fail_regex: Option<Regex>,
    /// Run the program again to judge other schedules, even on a system that cannot isolate those runs
    #[arg(long, overrides_with = "no_rerun")]
    rerun: bool,
    /// Never run the program twice
    #[arg(long)]
    no_rerun: bool,
    /// Let those runs change files and reach the network
    #[arg(long)]
    no_isolation: bool,
    /// For `fix`, which runs `check`: the first run is hidden too
    #[arg(long, hide = true)]
    isolate_all: bool,
}

#[derive(Clone, Copy)]
enum Selection {
    Kind(Kind),
    Migration,
}

/// The options that only `explore` has.
#[derive(Args)]
pub struct Exploration {
    /// Try every inequivalent schedule, in place of random ones
    #[arg(long)]
    exhaustive: bool,
    /// So many runs for each launch, or a time such as 30s or 5m [default: 1000, or 100000 if exhaustive]
    #[arg(long, value_parser = budget)]
    budget: Option<Budget>,
    /// Picks other random schedules
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Do only part I of N, counted from 1; `warpcheck merge` joins the parts' reports
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: (u32, u32),
}

impl Schedule {
    pub fn is_default(&self) -> bool {
        self.models.is_empty() && self.branch_order.is_none() && self.schedule.is_none() && !self.trace
    }

    pub fn replays_w1_token(&self) -> bool {
        self.schedule.as_ref().is_some_and(|token| token.launch.is_some() && token.is_w1())
    }

    pub fn settings(&self, mode: Mode, subject: &Subject) -> Result<Settings> {
        let named = self.models.iter().rfind(|(kernel, _)| kernel.is_none()).map(|(_, model)| *model);
        let flipped = self.branch_order.map(|order| order == BranchOrder::FallthroughFirst);
        let mut scheduling = Scheduling {
            model: named.unwrap_or(subject.usual_model()),
            fallthrough_first: flipped == Some(true),
            token: self.schedule.clone(),
        };
        if let Some(token) = self.schedule.as_ref().filter(|token| token.launch.is_some()) {
            if named.is_some_and(|model| model != token.model)
                || flipped.is_some_and(|flipped| flipped != token.fallthrough_first)
            {
                return Err(NoVerdict::new("the schedule is for another model or branch order")
                    .with_help("leave out `--model` and `--branch-order`: the token holds both"));
            }
            (scheduling.model, scheduling.fallthrough_first) = (token.model, token.fallthrough_first);
        }
        let kernel_models = self.models.iter().filter_map(|(kernel, model)| Some((kernel.clone()?, *model))).collect();
        let Schedule { max_steps, max_memory, threads, trace, .. } = *self;
        let gpu = subject.gpu;
        Ok(Settings { gpu, scheduling, kernel_models, max_steps, max_memory, threads, trace, ..Settings::new(mode) })
    }
}

impl Judging {
    pub fn isolates(&self) -> Isolates {
        match self {
            Judging { no_isolation: true, .. } => Isolates::Nothing,
            Judging { isolate_all: true, .. } => Isolates::AllRuns,
            _ => Isolates::HiddenRuns,
        }
    }

    pub fn reruns(&self) -> Reruns {
        match self {
            Judging { no_rerun: true, .. } => Reruns::Never,
            Judging { rerun: true, .. } | Judging { no_isolation: true, .. } => Reruns::Always,
            _ => Reruns::IfIsolated,
        }
    }

    pub fn filter(&self) -> impl Fn(&Finding) -> bool + use<> {
        let only = self.only.clone();
        let selects = |selection: &Selection, finding: &Finding| match selection {
            Selection::Kind(kind) => finding.kind == *kind,
            Selection::Migration => finding.is_about_migration(),
        };
        move |finding| only.is_empty() || only.iter().any(|selection| selects(selection, finding))
    }
}

impl Exploration {
    pub fn exploring(&self) -> Exploring {
        let budget = self.budget.unwrap_or(Budget::Schedules(if self.exhaustive { 100_000 } else { 1000 }));
        Exploring { exhaustive: self.exhaustive, budget, seed: self.seed.into(), shard: self.shard }
    }
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn kernel_model(text: &str) -> Parsed<(Option<String>, Model)> {
    let (kernel, model) = text.rsplit_once('=').map_or((None, text), |(kernel, model)| (Some(kernel.into()), model));
    Ok((kernel, Model::named(model).ok_or("expected tesla, fermi, pascal, opt-in or volta")?))
}

fn selection(text: &str) -> Parsed<Selection> {
    let kind = Kind::named(text).map(Selection::Kind);
    kind.or((text == "migration").then_some(Selection::Migration))
        .ok_or("expected `migration`, or a kind such as `data-race`")
}

fn budget(text: &str) -> Parsed<Budget> {
    match text.parse() {
        Ok(number @ 1..) => Ok(Budget::Schedules(number)),
        _ => duration(text).map(Budget::Time).or(Err("expected a number of runs, or a time such as 30s, 5m or 1h")),
    }
}

/// A bare number counts seconds.
pub fn duration(text: &str) -> Parsed<Duration> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let time = |number: u64, unit: u64| Ok(Duration::from_secs(number.saturating_mul(unit)));
    match (digits.parse(), &text[digits.len()..]) {
        (Ok(number @ 1..), "" | "s") => time(number, 1),
        (Ok(number @ 1..), "m") => time(number, 60),
        (Ok(number @ 1..), "h") => time(number, 3600),
        _ => Err("expected a time such as 30s, 5m or 1h"),
    }
}

pub fn size(text: &str) -> Parsed<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[digits.len()..].to_uppercase().as_str() {
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let bytes = digits.parse::<NonZero<u32>>().ok().zip(shift).map(|(number, shift)| u64::from(number.get()) << shift);
    bytes.ok_or("expected a whole number of mebibytes or gibibytes, such as 500M or 8G")
}

fn shard(text: &str) -> Parsed<(u32, u32)> {
    let numbers = text.split_once('/').and_then(|(part, parts)| Some((part.parse().ok()?, parts.parse().ok()?)));
    numbers.filter(|(part, parts)| (1..=*parts).contains(part)).ok_or("expected I/N with I from 1 to N, such as 2/4")
}
