//! `warpcheck harden`: writes lockstep into a build or into one file of PTX, and says what became of each kernel.

mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use device::{Filter, KernelNames, demangle};
use migrate::scan::{self, Doubt, Rule, Scanned, Suspect};
use report::{NoVerdict, RaceScope, printable, short};
use rewrite::{HardenedKernel, Outcome, SourceLine};
use serde::{Deserialize, Serialize};

use super::{Build, Order, Record, unreadable};
use crate::error::{Context, Result};
use crate::output::replace::Replaceable;
use crate::output::{say, terminal};
use crate::{CLEAN, FAULTY, input};

/// What a scan calls a module, and so the file of each place in one that has no line tables.
const NO_LINES: &str = "the module";

/// The options of `harden`.
#[derive(Args)]
pub struct Options {
    /// A file of PTX to harden, in place of a build
    #[arg(value_name = "IN.ptx", requires = "output", conflicts_with = "command", required_unless_present = "command")]
    input: Option<PathBuf>,
    /// Where that file's hardened form goes
    #[arg(short, long, value_name = "OUT.ptx", conflicts_with = "command")]
    output: Option<PathBuf>,
    /// Harden only this kernel: its name, or kne=NAME, kns=SUBSTRING or regex=REGEX for the mangled name
    #[arg(long, value_name = "NAME")]
    kernel_name: Vec<KernelNames>,
    /// Leave this kernel as it is; the forms are the same
    #[arg(long, value_name = "NAME")]
    kernel_name_exclude: Vec<KernelNames>,
    #[command(flatten)]
    build: Build,
}

/// What became of one module.
#[derive(Serialize, Deserialize)]
pub struct Module {
    kernels: Vec<Kernel>,
    suspect_exports: Vec<String>,
}

/// What became of one kernel.
#[derive(Clone, Serialize, Deserialize)]
struct Kernel {
    hardened: HardenedKernel,
    /// If it is left alone, why it seems to rely on lockstep, and where.
    suspicion: Option<(String, Option<SourceLine>)>,
}

pub fn perform(options: &Options) -> Result<u8> {
    let kernels = options.kernel_name.clone();
    let filter = Filter { kernels, excluded: options.kernel_name_exclude.clone(), ..Filter::default() };
    let records = match options.input.as_ref().zip(options.output.as_ref()) {
        Some((input, output)) => vec![file(input, output, &filter)?],
        None => options.build.run(&Order::Harden(filter), "harden")?,
    };
    if records.is_empty() {
        return Ok(CLEAN);
    }
    let kernels = kernels_of(&records);
    if !options.kernel_name.is_empty() && kernels.iter().all(|(_, it)| it.hardened.outcome == Outcome::NotChosen) {
        return Err(NoVerdict::new("`--kernel-name` chose no kernel, so nothing was hardened"));
    }
    say(&printable(&summary::summary(&kernels, &terminal())));
    Ok(if kernels.iter().any(|(_, kernel)| kernel.suspicion.is_some()) { FAULTY } else { CLEAN })
}

fn file(input: &Path, output: &Path, filter: &Filter) -> Result<Record<Module>> {
    let source = input.display().to_string();
    let original = input::read_text(input).context(|| format!("cannot read `{source}`"))?;
    if output.canonicalize().is_ok_and(|output| input.canonicalize().is_ok_and(|input| input == output)) {
        return Err(NoVerdict::new(format!("the output would overwrite `{source}`")).with_help("name another file"));
    }
    let (text, result) = module(&source, &original, filter)?;
    // Reading drops a byte order mark, and mends what is not UTF-8.
    let as_it_was = (text == original && input.is_file()).then(|| fs::read(input).ok()).flatten();
    let written = Replaceable::open(output).and_then(|file| file.write(&as_it_was.unwrap_or(text.into())));
    written.context(|| format!("cannot write `{}`", output.display()))?;
    Ok(Record { source, result })
}

/// The new text of one module, and what became of it.
pub fn module(source: &str, text: &str, filter: &Filter) -> Result<(String, Module)> {
    let hardened = rewrite::harden(text, |name| filter.wants(name)).context(|| unreadable(source))?;
    let left_alone = BTreeSet::from_iter(hardened.kernels.iter().filter(|it| is_left_alone(it)).map(|it| &*it.name));
    let scanned = match left_alone.is_empty() {
        true => Vec::new(),
        false => scan::kernels(NO_LINES, text.into(), |name| left_alone.contains(name))?,
    };
    let kernel = |hardened: HardenedKernel| {
        let suspicion = is_left_alone(&hardened).then(|| suspicion(&demangle(&hardened.name), &scanned));
        Kernel { hardened, suspicion: suspicion.flatten() }
    };
    let kernels = hardened.kernels.into_iter().map(kernel).collect();
    Ok((hardened.text, Module { kernels, suspect_exports: hardened.suspect_exports }))
}

fn is_left_alone(kernel: &HardenedKernel) -> bool {
    matches!(kernel.outcome, Outcome::LeftAlone(..))
}

fn suspicion(kernel: &str, scanned: &[Scanned]) -> Option<(String, Option<SourceLine>)> {
    let suspects = scanned.iter().filter(|it| it.name == kernel).flat_map(|it| &it.suspects);
    let surest = suspects.filter(|suspect| relies_on_lockstep(suspect)).min_by_key(|suspect| suspect.doubt)?;
    let frame = &surest.sites[0].frame;
    let line = SourceLine { file: frame.file.clone(), line: frame.line, column: frame.column };
    Some((surest.finding(kernel).message, (frame.file != NO_LINES).then_some(line)))
}

/// To a scan, what a lock guards looks like a race on one address, or a doubtful one in global memory.
fn relies_on_lockstep(suspect: &Suspect) -> bool {
    let is_likely = suspect.doubt.is_none_or(|doubt| suspect.is_in_shared && doubt != Doubt::Uniform);
    match suspect.rule {
        Rule::Race => suspect.scope == RaceScope::Warp && is_likely,
        Rule::ActiveMask => suspect.doubt.is_none(),
        rule => rule == Rule::Maskless,
    }
}

/// Each after its file. A kernel is compiled once for each architecture, and its gravest outcome stands for all.
fn kernels_of(records: &[Record<Module>]) -> Vec<(&str, Kernel)> {
    let exports = BTreeSet::from_iter(records.iter().flat_map(|record| &record.result.suspect_exports));
    let with_imports = |kernel: &Kernel| {
        let mut imports = kernel.hardened.imports.iter().filter(|_| is_left_alone(&kernel.hardened));
        let import = imports.find(|name| exports.contains(name)).map(|name| short(&demangle(name)));
        let why = import
            .map(|name| (format!("`{name}` has volatile accesses with nothing between them, or takes no mask"), None));
        Kernel { suspicion: kernel.suspicion.clone().or(why), ..kernel.clone() }
    };
    let all =
        records.iter().flat_map(|record| record.result.kernels.iter().map(|it| (&*record.source, with_imports(it))));
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, kernel)| match kernel.hardened.outcome {
        Outcome::NeedsNothing | Outcome::NotChosen => (false, false, None),
        Outcome::Changed(additions) => (false, false, Some(additions)),
        Outcome::LeftAlone(..) => (kernel.suspicion.is_some(), true, None),
    });
    let gravest = BTreeMap::from_iter(all.into_iter().map(|it| ((it.0, it.1.hardened.name.clone()), it)));
    gravest.into_values().collect()
}
