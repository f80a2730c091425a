//! From positions and addresses to source lines and names.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ir::{Global, Kernel, Op, Pc, Space};
use report::{AccessKind, Frame, RaceScope, Site};
use rustc_hash::FxHashMap;

use super::candidate::{Candidate, Position, Rule, access_kind};
use super::search::Search;
use super::{Scanned, Suspect, warps};

pub fn scanned(kernel: &Kernel, globals: &[Global], search: Search) -> Scanned {
    // Unrolled code shows one pair of lines many times, and naming a place is costly.
    let mut candidates: Vec<&Candidate> = search.candidates.values().collect();
    candidates.sort_by_key(|candidate| (candidate.doubt, candidate.takes_turns));
    let mut seen = BTreeSet::new();
    candidates.retain(|candidate| {
        let place = |at: Position| {
            let frames = search.analysis.calls.chain(at).flat_map(|at| kernel.frames(at.pc));
            (
                frames.map(|frame| (frame.file, frame.line, frame.column)).collect::<Vec<_>>(),
                access_kind(&kernel[at.pc].op) as u8,
            )
        };
        seen.insert((candidate.rule, candidate.scope, candidate.at.map(place)))
    });

    let names = RefCell::new(FxHashMap::default());
    let site = |at: Position, label: String| {
        let frames = search.analysis.calls.chain(at).flat_map(|at| kernel.frames(at.pc)).map(|frame| {
            let function =
                names.borrow_mut().entry(frame.function).or_insert_with(|| ir::demangle(frame.function)).clone();
            Frame { file: frame.file.into(), line: frame.line, column: frame.column, function }
        });
        Site::new(frames.collect(), String::new(), label)
    };
    let suspect = |candidate: &Candidate| Suspect {
        rule: candidate.rule,
        scope: candidate.scope,
        takes_turns: if candidate.rule.is_race() {
            candidate.takes_turns
        } else {
            search.analysis.is_in_loop(candidate.at)
        },
        doubt: candidate.doubt,
        sites: candidate.at.into_iter().zip(labels(kernel, candidate)).map(|(at, label)| site(at, label)).collect(),
        accesses: candidate.at.map(|at| access_kind(&kernel[at.pc].op)),
        is_in_shared: candidate.rule.is_race() && is_shared(candidate.value),
        subject: match candidate.rule {
            rule if rule.is_race() => memory_name(kernel, globals, candidate.value),
            _ => format!("{:#x}", candidate.value),
        },
    };
    let obstacles = search.analysis.obstacles.iter().map(|(&pc, what)| (pc, what.clone()));
    let unreached = unreached(kernel, &search.analysis.reached).map(|pc| (pc, "no sample launch came here".into()));
    let first_line = (0..kernel.functions[0].code.end.0).rev().find_map(|pc| kernel.frames(Pc(pc)).pop());
    Scanned {
        name: ir::demangle(&kernel.name),
        file: first_line.map(|frame| frame.file.into()).unwrap_or_default(),
        depends_on_order: kernel.code.iter().any(|instruction| match &instruction.op {
            Op::Atomic(atomic) => atomic.result.is_some() || atomic.ty.is_float(),
            op => matches!(op, Op::Clock(_) | Op::Malloc { .. }),
        }),
        expects_warps: warps::are_expected(kernel),
        suspects: candidates.into_iter().map(suspect).collect(),
        skipped: obstacles.chain(unreached).map(|(pc, why)| site(Position { pc, context: 0 }, why)).collect(),
    }
}

pub fn malformed(file: &str, kernel: &str, error: &ir::Error) -> Scanned {
    let frame = Frame { file: file.into(), line: error.position.line, column: 0, function: ir::demangle(kernel) };
    let skipped = vec![Site::new(vec![frame], String::new(), format!("the whole kernel: {error}"))];
    Scanned {
        name: ir::demangle(kernel),
        file: file.into(),
        suspects: Vec::new(),
        depends_on_order: false,
        expects_warps: false,
        skipped,
    }
}

/// One instruction for each line that could hold a suspect, and that no probe came to.
fn unreached(kernel: &Kernel, reached: &[bool]) -> impl Iterator<Item = Pc> {
    let matters = |pc: &Pc| match &kernel[*pc].op {
        Op::Store(store) => !matches!(store.address.space, Space::Local | Space::Param),
        op => matches!(op, Op::Collective(_) | Op::Barrier(_)),
    };
    let line = |pc: Pc| Vec::from_iter(kernel.frames(pc).into_iter().map(|frame| (frame.file, frame.line)));
    let pcs = (0..kernel.code.len() as u32).map(Pc).filter(matters);
    let (visited, missed): (Vec<Pc>, Vec<Pc>) = pcs.partition(|pc| reached[pc.index()]);
    let mut lines: BTreeSet<_> = visited.into_iter().filter(|_| !missed.is_empty()).map(line).collect();
    missed.into_iter().filter(move |&pc| lines.insert(line(pc)))
}

fn verb(access: AccessKind) -> &'static str {
    match access {
        AccessKind::Atomic => "atomically updates",
        AccessKind::Write => "writes",
        AccessKind::Read => "reads",
    }
}

fn labels(kernel: &Kernel, candidate: &Candidate) -> Vec<String> {
    let [one, other] = candidate.who;
    let [first, second] = candidate.at.map(|at| verb(access_kind(&kernel[at.pc].op)));
    let [a, b] = match candidate.scope {
        RaceScope::Warp => [format!("lane {one}"), format!("lane {other}")],
        RaceScope::Block => [format!("thread {one}"), format!("thread {other}")],
        RaceScope::Grid => [format!("thread {one}"), format!("thread {other} of the neighbouring block")],
    };
    match candidate.rule {
        Rule::Race => vec![format!("{a} {first} here"), format!("{b} {second} the same bytes")],
        Rule::Overwrite => vec![format!("{a} and {b} write the same bytes")],
        Rule::LostUpdate => vec![format!("{a} and {b} each write back what they read here, changed")],
        Rule::CopyInFlight => {
            vec![format!("{a} begins a copy here"), format!("{b} reads its bytes before it is waited for")]
        }
        Rule::Maskless => vec!["takes whichever lanes happen to be here".into()],
        Rule::ActiveMask => vec!["the lanes that happen to be here".into(), "are taken for all that will come".into()],
        Rule::OutsideMask => vec![format!("lane {one} comes here")],
        Rule::HeldBack => vec![format!("lane {one} waits here for lane {other}"), "which waits here".into()],
        Rule::AbsentLane => vec!["reads a lane that takes no part".into(), format!("lane {one} stores the result")],
        Rule::Barrier => vec![format!("thread {one} waits here"), format!("while thread {other} waits here")],
    }
}

fn is_shared(address: u64) -> bool {
    Some((address >> 32) as u32) == Space::Shared.window()
}

fn memory_name(kernel: &Kernel, globals: &[Global], address: u64) -> String {
    let variable = |mangled: &str| ir::demangle(mangled).rsplit("::").next().unwrap_or_default().to_owned();
    if is_shared(address) {
        let below = kernel.shared.iter().filter(|shared| shared.address <= address as u32);
        let name = below.max_by_key(|shared| shared.address).map(|shared| variable(&shared.name));
        return format!("shared `{}`", name.unwrap_or_default());
    }
    let global = globals.iter().find(|global| global.address >> 32 == address >> 32);
    global.map_or("global memory".into(), |global| format!("`{}`", variable(&global.name)))
}
