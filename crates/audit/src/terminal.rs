//! The audit for people to read.

use std::fmt::Write;

use ir::demangle;
use report::{printable, short};

use crate::sass::{Function, SourceLine};
use crate::{Audit, Audited, Code, Load, Scheduling};

const WIDTH: usize = 100;
const NAMED_MODULES: usize = 3;

const LEGACY_BARRIER: &str = "--legacy-bar-warp-wide-behavior";
/// The first architecture on which that option does nothing.
const HOPPER: u32 = 90;

const OPT_IN_NOTE: &str = "The opt-in is a migration aid, not Pascal hardware. All that ptxas is seen to change is \
    that polling loops get no YIELD, so a lock contended within a warp hangs as it did on Pascal. NVIDIA promises no \
    lockstep: lanes can still part and meet across instructions, and barriers still count threads. CUDA 13 cannot \
    compile for compute_6x, so building it takes CUDA 12.9 or older.";

const BARRIER_NOTE: &str = "ptxas's deprecated `--legacy-bar-warp-wide-behavior` lets one lane's arrival at a barrier \
    count for its whole warp, as before Volta. It is ignored unless the PTX is compute_6x or older. It changes the \
    code for sm_70 to sm_89; for sm_90 and later the lanes still wait for each other before the barrier.";

const POLLING_NOTE: &str = "A polling loop with no YIELD never lets the other lanes of its warp run. It hangs if it \
    waits for one of them, as a lock does; waiting for another warp is safe. To mend it, let one lane of each warp \
    take the lock, or build for compute_70 or later.";

impl Audit {
    /// `source_line` gives the text at a place, if the file is still there.
    pub fn render(&self, file: &str, source_line: &dyn Fn(&SourceLine) -> Option<String>) -> String {
        let kernels = self.modules.iter().map(|audited| audited.module.kernels.len()).sum();
        let mut text = format!("{file}: {} in {}\n", count(kernels, "kernel"), count(self.modules.len(), "module"));

        // A library has hundreds of modules, built with a few sets of flags.
        let mut groups: Vec<(String, Vec<&Audited>)> = Vec::new();
        for module in &self.modules {
            let body = describe(module);
            match groups.iter_mut().find(|(other, _)| *other == body) {
                Some((_, members)) => members.push(module),
                None => groups.push((body, vec![module])),
            }
        }
        for (body, members) in groups {
            text += "\n";
            text.extend(members.iter().take(NAMED_MODULES).map(|module| title(module) + "\n"));
            if members.len() > NAMED_MODULES {
                _ = writeln!(text, "and {} built alike", count(members.len() - NAMED_MODULES, "more module"));
            }
            text += &body;
        }

        let loads = || self.modules.iter().flat_map(|module| &module.loads);
        for load in loads() {
            text.extend(load.sass.iter().flatten().map(|function| disassembly(function, load, source_line)));
        }
        let opt_in = loads().any(|load| load.scheduling == Scheduling::PascalOptIn)
            || self.modules.iter().any(|module| module.repair.is_some());
        let starves = loads().flat_map(|load| load.sass.iter().flatten()).any(Function::starves);
        for (note, applies) in [(OPT_IN_NOTE, opt_in), (BARRIER_NOTE, opt_in), (POLLING_NOTE, starves)] {
            if applies {
                text += &format!("\n{}", paragraph("note: ", note));
            }
        }
        // Names and paths come from the audited file.
        printable(&text)
    }
}

fn title(Audited { module, .. }: &Audited) -> String {
    let mut title: String =
        [&module.member, &module.source].into_iter().flatten().map(|name| name.clone() + ": ").collect();
    title += &short(&demangle(&module.kernels[0]));
    if module.kernels.len() > 1 {
        _ = write!(title, " and {}", count(module.kernels.len() - 1, "more kernel"));
    }
    title
}

fn describe(Audited { module, loads, repair }: &Audited) -> String {
    let entries = &module.entries;
    let row = |label: &str, words: &str| paragraph(&format!("  {label:8}"), words);
    let mut text = row("holds", &entries.iter().map(Code::to_string).collect::<Vec<_>>().join(", "));
    for load in loads {
        let loaded = load.entry.map(|index| &entries[index]);
        let scheduling = match load.scheduling {
            Scheduling::Lockstep => "lockstep",
            Scheduling::PascalOptIn => "Pascal opt-in",
            Scheduling::Independent => "independent",
            Scheduling::NoCode => "no loadable code",
        };
        let loads = loaded.map_or("every launch fails".into(), |code| format!("loads {code}"));
        _ = writeln!(text, "  {:8}{scheduling:18}{loads}", load.gpu);
        if let Some(intended) = load.defeated.map(|index| &entries[index]) {
            let mut why = match loaded {
                None => format!("the opt-in is lost: {intended} does not run on {}", load.gpu),
                Some(code) if !load.gpu.runs(intended) => {
                    format!("{code} defeats the opt-in: {intended} does not run on {}", load.gpu)
                }
                Some(code) => format!("{code} defeats the opt-in: the driver prefers it to {intended}"),
            };
            if load.forced_jit.is_some_and(|index| entries[index].opts_in()) {
                why += ". With no rebuild, CUDA_FORCE_PTX_JIT=1 restores it, if every library in the process has PTX";
            }
            text += &row("", &why);
        }
        if loaded.is_some_and(|code| code.stored.options.as_ref().is_some_and(|all| all.contains(LEGACY_BARRIER))) {
            let effective = load.scheduling == Scheduling::PascalOptIn && load.gpu.0 < HOPPER;
            let effect = if effective { "barriers count warps" } else { "it has no effect here" };
            text += &row("", &format!("compiled with {LEGACY_BARRIER}: {effect}"));
        }
    }
    if let Some(flags) = repair {
        text += &row("repair", "for the opt-in, replace nvcc's -arch, -code and -gencode flags with");
        _ = writeln!(text, "{:10}{}", "", flags.join(" "));
    }
    text
}

fn disassembly(function: &Function, load: &Load, source_line: &dyn Fn(&SourceLine) -> Option<String>) -> String {
    let mut text = format!("\n{} on {}\n", demangle(&function.name), load.gpu);
    if function.marks.is_empty() {
        text += "  no instruction parts or rejoins lanes\n";
    }
    let mut last = None;
    for mark in &function.marks {
        if let Some(place) = mark.place.as_ref().filter(|&place| last.replace(place) != Some(place)) {
            let line = format!("  {}:{}  {}", place.file, place.line, source_line(place).unwrap_or_default().trim());
            _ = writeln!(text, "{}", line.trim_end());
        }
        let remark = match mark.poll {
            Some(poll) if poll.yields => "  <- polls, and its loop yields",
            Some(_) => "  <- warning: polls in a loop with no YIELD",
            None => "",
        };
        _ = writeln!(text, "      {:04x}  {}{remark}", mark.address, mark.instruction);
    }
    if !function.marks.is_empty() && last.is_none() {
        text += "  build with -lineinfo to see the source lines\n";
    }
    text
}

fn paragraph(first: &str, words: &str) -> String {
    let rest = " ".repeat(first.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&rest);
    textwrap::fill(words, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

fn count(number: usize, noun: &str) -> String {
    report::counted(number as u64, noun, &format!("{noun}s"))
}
