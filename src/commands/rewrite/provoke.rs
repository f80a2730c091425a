//! `warpcheck provoke`: builds a program with the delays of a report's witnesses.

use std::path::PathBuf;

use clap::Args;
use device::demangle;
use report::{Finding, NoVerdict, Report, Severity, Site, counted, printable, short};
use rewrite::{Delay, Placed, SourceLine};
use serde::{Deserialize, Serialize};

use super::{Build, Order, Record, unreadable};
use crate::commands::scan::read_report;
use crate::error::{Context, Result};
use crate::output::{say, terminal};

/// The options of `provoke`.
#[derive(Args)]
pub struct Options {
    /// A report of `check --json`
    #[arg(value_name = "REPORT", requires = "command")]
    report: PathBuf,
    /// Provoke only the report's Nth finding [default: every error that has a witness]
    #[arg(long, value_name = "N")]
    finding: Option<usize>,
    #[command(flatten)]
    build: Build,
}

/// One switch of a witness.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    kernel: String,
    site: Site,
    delay: Delay,
}

pub fn perform(options: &Options) -> Result<()> {
    let holds = holds(&read_report(&options.report)?, options)?;
    let records: Vec<Record<Vec<Placed>>> = options.build.run(&Order::Provoke(holds.clone()), "provoke")?;
    let best = |hold: usize| records.iter().map(|record| record.result[hold]).max();
    let Some(placed) = (0..holds.len()).map(best).collect::<Option<Vec<Placed>>>() else { return Ok(()) };

    let terminal = terminal();
    let describe = |(Hold { kernel, site, .. }, placed): (&Hold, &Placed)| {
        let kernel = short(kernel);
        let place = format!("{}:{}", terminal.path(&site.frame.file), site.frame.line);
        printable(&match placed {
            Placed::AtItsLine => format!("delayed at {place} in `{kernel}`: {}", site.label),
            Placed::AtAllAlike => format!("delayed throughout `{kernel}`, since {place} is not in it: {}", site.label),
            Placed::Missing => format!("`{kernel}` has no instruction like `{}`", site.instruction),
            Placed::TooOld => format!("`{kernel}` is compiled only for GPUs before Volta"),
            Placed::Nowhere => format!("the build has no kernel `{kernel}`"),
        })
    };
    let mut lines = Vec::from_iter(holds.iter().zip(&placed).map(describe));
    lines.dedup();
    let count = placed.iter().filter(|&&placed| placed >= Placed::AtAllAlike).count();
    if count == 0 {
        let message = format!("`{}` is the report of another program: {}", options.report.display(), lines[0]);
        return Err(NoVerdict::new(message).with_help("check this program with `--json`, and clean its build"));
    }
    let delays = counted(count as u64, "delay", "delays");
    say(&format!(
        "{}\nprovoked: {delays}. This build is for showing the fault on a GPU, and not for shipping\n",
        lines.join("\n")
    ));
    Ok(())
}

/// The new text of one module, and where each delay went.
pub fn module(source: &str, text: &str, holds: &[Hold]) -> Result<(String, Vec<Placed>)> {
    let delays = Vec::from_iter(holds.iter().map(|hold| hold.delay.clone()));
    let provoked = rewrite::provoke(text, &delays, |hold, mangled| demangle(mangled) == holds[hold].kernel);
    provoked.map(|it| (it.text, it.placed)).context(|| unreadable(source))
}

fn holds(report: &Report, options: &Options) -> Result<Vec<Hold>> {
    let name = options.report.display();
    let count = counted(report.findings.len() as u64, "finding", "findings");
    let chosen: Vec<&Finding> = match options.finding {
        None => report.findings.iter().filter(|finding| finding.severity == Severity::Error).collect(),
        Some(number) => {
            let finding = report.findings.get(number.wrapping_sub(1));
            vec![finding.ok_or_else(|| NoVerdict::new(format!("`{name}` has {count}, and no finding {number}")))?]
        }
    };
    let holds = Vec::from_iter(chosen.into_iter().flat_map(holds_of));
    if holds.is_empty() {
        let which = if options.finding.is_some() { "that finding has no" } else { "no error has a" };
        return Err(NoVerdict::new(format!("`{name}` has nothing to provoke: {which} witness that holds lanes back"))
            .with_help("`warpcheck explore` searches further for one"));
    }
    Ok(holds)
}

fn holds_of(finding: &Finding) -> Vec<Hold> {
    let Some(witness) = &finding.witness else { return Vec::new() };
    let hold = |site: &Site| {
        let lanes = site.lanes.as_ref()?;
        let chain = site.chain.iter().map(|it| SourceLine { file: it.file.clone(), line: it.line, column: it.column });
        // A report lists only the first few switches. If there are more, those stand for the like in every warp.
        let is_whole = witness.switch_count <= witness.switches.len() || lanes.mask == u32::MAX;
        let warp = is_whole.then_some((lanes.block, lanes.warp));
        let delay = Delay { chain: chain.collect(), instruction: site.instruction.clone(), lanes: lanes.mask, warp };
        Some(Hold { kernel: finding.kernel.clone(), site: site.clone(), delay })
    };
    witness.switches.iter().filter_map(hold).collect()
}
