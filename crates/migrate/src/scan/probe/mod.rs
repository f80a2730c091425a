//! Walks one warp through a kernel, on one sample.

mod branches;
mod compute;

mod analysis;
mod collectives;
mod log;
mod memory;
mod paths;
mod registers;

use std::collections::VecDeque;
use std::rc::Rc;

use ir::{Handshake, Kernel, Op, Pc};
use machine::{Mask, Row};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::Accesses;
use super::candidate::{Doubt, Position};
use super::conflict::Access;
use super::provenance::Provenance;
use super::sample::Sample;
use super::slice::Use;
use branches::Turns;

pub use analysis::{Analysis, Comparison, Trace};
use paths::{Path, Wait};
use registers::{History, mask_where};

/// One probe gives up after this many steps, or this many nested calls.
const MAX_STEPS: u64 = 100_000;
const MAX_DEPTH: usize = 32;

struct Probe<'p, 'a> {
    kernel: &'a Kernel,
    analysis: &'p mut Analysis<'a>,
    sample: &'p Sample,
    warp: u32,
    last_step: u64,
    /// The lanes that have not exited.
    live: Mask,
    /// All but the one being followed.
    paths: Vec<Path>,
    turns: Vec<Turns>,
    /// Local memory, by word.
    stack: FxHashMap<u32, (Row, History)>,
    accesses: Accesses,
    /// The latest loads, one of which a store may be an update of.
    loads: VecDeque<Rc<Access>>,
    /// The places in the source that have made an access, and the last of them.
    places: FxHashSet<(u64, usize)>,
    last_place: (u64, usize),
    /// Whether the warp may have waited for other warps since its last barrier.
    has_waited: bool,
    /// The lanes that may have waited for others, in some way that we cannot follow, since the warp last met.
    unsure: Mask,
    /// The shuffles whose undefined results have been seen in use.
    reported: FxHashSet<Position>,
    /// The last of each that depends on an input.
    comparisons: FxHashMap<Pc, Comparison>,
    trace: Trace,
}

impl Probe<'_, '_> {
    /// The registers of `analysis` hold the initial values of `sample`.
    fn walk(analysis: &mut Analysis, sample: &Sample, warp: u32, live: Mask) -> Trace {
        let mut probe = Probe {
            kernel: analysis.kernel,
            turns: vec![Turns::default(); analysis.flow.loops.len()],
            last_step: analysis.steps + MAX_STEPS,
            analysis,
            sample,
            warp,
            live,
            paths: vec![Path::new(live)],
            stack: FxHashMap::default(),
            accesses: Accesses::default(),
            loads: VecDeque::new(),
            places: FxHashSet::default(),
            last_place: (0, 0),
            has_waited: false,
            unsure: 0,
            reported: FxHashSet::default(),
            comparisons: FxHashMap::default(),
            trace: Trace::default(),
        };
        while let Some(path) = probe.next_path() {
            probe.follow(path);
        }
        let Probe { mut trace, accesses, .. } = probe;
        trace.slice.finish();
        trace.candidates.extend(accesses.conflicts.into_iter().filter_map(|conflict| conflict.resolve(&trace.slice)));
        trace
    }

    /// Runs a path until it waits or ends.
    fn follow(&mut self, mut path: Path) {
        while path.wait.is_none() && path.lanes != 0 {
            if path.is_at_join() {
                path.wait = Some(Wait::Join);
            } else if self.analysis.steps >= self.last_step {
                return self.give_up(path.at.pc, "the rest of the kernel, which is too long to follow");
            } else {
                self.step(&mut path);
            }
        }
        if path.lanes != 0 {
            self.paths.push(path);
        }
    }

    fn step(&mut self, path: &mut Path) {
        let at = path.at;
        let instruction = &self.kernel[path.at.pc];
        self.analysis.steps += 1;
        let (active, guard) = instruction.guard.map_or((path.lanes, Provenance::NONE), |guard| {
            let holds = self.holds(guard.predicate);
            (path.lanes & if guard.negated { !holds } else { holds }, self.history(guard.predicate).provenance)
        });
        self.analysis.reached[at.pc.index()] |= active != 0;
        self.record_use(instruction.guard.map(|guard| guard.predicate), path.lanes, Use::Surely);
        match &instruction.op {
            // These pass values on, or use only some of them.
            Op::Compute(_) | Op::Load(_) | Op::Store(_) | Op::Collective(_) => {}
            op => self.record_use(op.inputs(), active, Use::Surely),
        }
        path.at.pc = at.pc.next();
        match &instruction.op {
            Op::Branch(target) => match instruction.guard {
                Some(test) => {
                    if guard.has_inputs() {
                        self.aim_at(at.pc, test.predicate, path.lanes);
                    }
                    self.branch(path, at, *target, active, guard);
                }
                None => path.at.pc = *target,
            },
            _ if active == 0 => self.add_provenance(&instruction.op.outputs(), guard),
            Op::BranchIndexed { index, targets } => self.switch(path, at, *index, targets),
            Op::Compute(compute) => self.compute(at.pc, compute, active, guard),
            Op::Load(_) | Op::Store(_) | Op::Atomic(_) => self.access(at, active, path.control() | guard, guard),
            Op::Collective(_) | Op::Barrier(_) => self.arrive(path, at),
            Op::ActiveMask(result) => {
                self.write(*result, active, &Row::splat(active), Provenance::LOADED | Provenance::VOTED)
            }
            Op::Call(_) if self.analysis.calls.chain(at).count() > MAX_DEPTH => {
                self.give_up(at.pc, "calls that are nested too deeply");
                path.lanes = 0;
            }
            Op::Call(function) => {
                path.at =
                    Position { pc: self.kernel.functions[*function].code.start, context: self.analysis.calls.enter(at) }
            }
            Op::Return => path.leave(self.analysis.calls.caller(at.context).unwrap_or(at)),
            op if op.leaves() => self.live &= !std::mem::take(&mut path.lanes),
            Op::Fence(_)
            | Op::Handshake(Handshake::ProxyFence(_) | Handshake::AwaitPredecessor | Handshake::ReleaseDependents) => {}
            Op::Copies(copies) => {
                let landed = self.accesses.step_copies(*copies, active);
                landed.into_iter().for_each(|copy| self.publish(copy));
            }
            op @ (Op::Clock(_) | Op::Print { .. } | Op::Malloc { .. } | Op::Free(_)) => self.invent(at, op, active),
            op => {
                self.analysis.obstacles.entry(at.pc).or_insert_with(|| match op {
                    Op::Unsupported(what) => what.clone(),
                    Op::CallIndirect(_) => "a call through a pointer".into(),
                    _ => format!("`{}`", self.kernel.text(at.pc).split(' ').next().unwrap_or_default()),
                });
                self.invent(at, op, active);
                // A texture fetch is common in old code, and orders nothing.
                if !self.kernel.text(at.pc).split(' ').take(2).any(|word| word.starts_with("tex.")) {
                    self.may_have_waited(active);
                }
            }
        }
    }

    fn may_have_waited(&mut self, lanes: Mask) {
        self.accesses.doubt(Doubt::Order);
        self.unsure |= lanes;
        self.has_waited = true;
    }

    fn give_up(&mut self, pc: Pc, what: &str) {
        self.analysis.obstacles.entry(pc).or_insert_with(|| what.into());
        self.paths.clear();
    }
}
