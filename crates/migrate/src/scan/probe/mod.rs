//! Walks one warp through a kernel, on one sample.

mod arithmetic;
mod branches;
mod compute;
mod meetings;
mod memory;
mod paths;
mod registers;

use std::collections::BTreeMap;

use ir::{Kernel, Op, Pc};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::Accesses;
use super::barriers::Stop;
use super::flow::Flow;
use super::sample::Sample;
use super::sighting::{Calls, Doubt, Position, Sighting};
use super::taint::Taint;
use branches::Turns;
use paths::{Path, Wait};
use registers::Register;

/// One probe gives up after this many steps, or this many nested calls.
const MAX_STEPS: u64 = 100_000;
const MAX_DEPTH: usize = 32;

pub type Mask = u32;

pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % 32
}

#[inline(always)]
fn mask_where(holds: impl Fn(usize) -> bool) -> Mask {
    (0..32).fold(0, |mask, lane| mask | Mask::from(holds(lane)) << lane)
}

/// A comparison that depends on an input.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// Its own, or that of the branch which it holds back.
    pub pc: Pc,
    pub taint: Taint,
    /// Its left side less its right, in a lane in the middle.
    pub difference: i64,
    pub is_wide: bool,
    pub is_float: bool,
    /// Its sides differ from lane to lane.
    pub varies: bool,
}

/// How a comparison or a branch has come out, over all probes.
#[derive(Clone, Copy, Default)]
struct Outcomes {
    held: bool,
    failed: bool,
    split: bool,
    /// For a branch, how near a probe has come to its other side.
    fewest_obstacles: Option<usize>,
}

impl Outcomes {
    fn add(&mut self, held: Mask, active: Mask) {
        self.held |= held != 0;
        self.failed |= held != active;
        self.split |= held != 0 && held != active;
    }
}

/// What one probe saw.
#[derive(Default)]
pub struct Trace {
    pub sightings: Vec<Sighting>,
    pub stops: Vec<Stop>,
    /// Those for the search to turn.
    pub comparisons: Vec<Comparison>,
    /// A store that only thread indices decide went past a shared array.
    pub overflows: bool,
    /// The addresses at which such stores were first made, if they differ from lane to lane.
    stores: FxHashMap<Pc, Vec<u64>>,
}

impl Trace {
    /// Rows that overlap in part are too long for their array. Rows that coincide are just not told apart.
    pub fn shares_a_store_with(&self, other: &Trace) -> bool {
        self.stores.iter().any(|(pc, ours)| {
            other.stores.get(pc).is_some_and(|theirs| ours != theirs && ours.iter().any(|at| theirs.contains(at)))
        })
    }
}

/// What all the probes of one kernel share.
pub struct Study<'a> {
    pub kernel: &'a Kernel,
    pub calls: Calls,
    pub reached: Vec<bool>,
    /// Where a probe could not follow the code, and why.
    pub obstacles: BTreeMap<Pc, String>,
    pub steps: u64,
    flow: Flow<'a>,
    outcomes: FxHashMap<Pc, Outcomes>,
    /// Kept between probes only to spare the allocation.
    registers: Vec<Register>,
}

impl Study<'_> {
    pub fn new(kernel: &Kernel) -> Study<'_> {
        Study {
            kernel,
            calls: Calls::default(),
            reached: vec![false; kernel.code.len()],
            obstacles: BTreeMap::new(),
            steps: 0,
            flow: Flow::of(kernel),
            outcomes: FxHashMap::default(),
            registers: vec![Register::UNWRITTEN; kernel.register_count as usize],
        }
    }

    pub fn probe(&mut self, sample: &Sample, warp: u32) -> Trace {
        let live = mask_where(|lane| 32 * warp + (lane as u32) < sample.threads());
        self.registers.iter_mut().for_each(Register::forget);
        for &(reg, preset) in &self.kernel.presets {
            let at = |lane: usize| sample.preset(self.kernel, preset, 32 * warp + lane as u32);
            let (word, taint) = at(0);
            let words = if taint.has(Taint::THREAD) { std::array::from_fn(|lane| at(lane).0) } else { [word; 32] };
            self.registers[reg.index()].set(Mask::MAX, Mask::MAX, &words, taint);
        }
        let mut probe = Probe {
            kernel: self.kernel,
            turns: vec![Turns::default(); self.flow.loops.len()],
            last_step: self.steps + MAX_STEPS,
            study: self,
            sample,
            warp,
            live,
            paths: vec![Path::new(live)],
            stack: FxHashMap::default(),
            accesses: Accesses::default(),
            unsure: 0,
            reported: FxHashSet::default(),
            comparisons: FxHashMap::default(),
            trace: Trace::default(),
        };
        while let Some(path) = probe.next_path() {
            probe.follow(path);
        }
        probe.trace
    }

    /// A probe that leaves to others the comparisons that it is the first to meet.
    pub fn probe_again(&mut self, sample: &Sample, warp: u32) -> Trace {
        let outcomes = self.outcomes.clone();
        let trace = self.probe(sample, warp);
        self.outcomes = outcomes;
        trace
    }

    pub fn is_in_loop(&self, positions: [Position; 2]) -> bool {
        positions.into_iter().flat_map(|at| self.calls.chain(at)).any(|at| self.flow.repeated.contains(&at.pc))
    }

    pub fn forget_comparisons(&mut self) {
        self.outcomes.clear();
    }

    pub fn is_settled(&self, comparison: &Comparison) -> bool {
        let outcomes = self.outcomes.get(&comparison.pc);
        outcomes.is_some_and(|outcomes| outcomes.held && outcomes.failed && (outcomes.split || !comparison.varies))
    }
}

struct Probe<'p, 'a> {
    kernel: &'a Kernel,
    study: &'p mut Study<'a>,
    sample: &'p Sample,
    warp: u32,
    last_step: u64,
    /// The lanes that have not exited.
    live: Mask,
    /// All but the one being followed.
    paths: Vec<Path>,
    turns: Vec<Turns>,
    /// Local memory, by word.
    stack: FxHashMap<u32, Register>,
    accesses: Accesses,
    /// The lanes that may have waited for others, in some way that we cannot follow, since the warp last met.
    unsure: Mask,
    /// The shuffles whose undefined results have been seen in use.
    reported: FxHashSet<Position>,
    /// The last of each that depends on an input.
    comparisons: FxHashMap<Pc, Comparison>,
    trace: Trace,
}

impl Probe<'_, '_> {
    /// Runs a path until it waits or ends.
    fn follow(&mut self, mut path: Path) {
        while path.wait.is_none() && path.lanes != 0 {
            if path.is_at_join() {
                path.wait = Some(Wait::Join);
            } else if self.study.steps >= self.last_step {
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
        let (at, instruction) = (path.at, &self.kernel[path.at.pc]);
        self.study.steps += 1;
        let (active, guard) = instruction.guard.map_or((path.lanes, Taint::NONE), |guard| {
            let predicate = self.register(guard.predicate);
            (path.lanes & mask_where(|lane| (predicate.words[lane] != 0) != guard.negated), predicate.taint)
        });
        self.study.reached[at.pc.index()] |= active != 0;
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
            _ if active == 0 => self.taint_all(&instruction.op.outputs(), guard),
            Op::BranchIndexed { index, targets } => self.switch(path, at, *index, targets),
            Op::Compute(compute) => self.compute(at.pc, compute, active, guard),
            Op::Load(_) | Op::Store(_) | Op::Atomic(_) => self.access(at, active, path.control() | guard, guard),
            Op::Collective(_) | Op::Barrier(_) => self.arrive(path, at),
            Op::ActiveMask(result) => self.write(*result, active, &[active; 32], Taint::LOADED | Taint::VOTED),
            Op::Call(_) if self.study.calls.chain(at).count() > MAX_DEPTH => {
                self.give_up(at.pc, "calls that are nested too deeply");
                path.lanes = 0;
            }
            Op::Call(function) => {
                path.at =
                    Position { pc: self.kernel.functions[*function].code.start, context: self.study.calls.enter(at) }
            }
            Op::Return => path.leave(self.study.calls.caller(at.context).unwrap_or(at)),
            op if op.leaves() => self.live &= !std::mem::take(&mut path.lanes),
            Op::Fence(_) | Op::Copies(_) => {}
            op @ (Op::Clock(_) | Op::Print { .. } | Op::Malloc { .. } | Op::Free(_)) => self.invent(at, op, active),
            op => {
                self.study.obstacles.entry(at.pc).or_insert_with(|| match op {
                    Op::Unsupported(what) => what.clone(),
                    Op::CallIndirect(_) => "a call through a pointer".into(),
                    _ => format!("`{}`", self.kernel.text(at.pc).split(' ').next().unwrap_or_default()),
                });
                self.invent(at, op, active);
                // A texture fetch is common in old code, and orders nothing.
                if !matches!(op, Op::Unsupported(what) if what.contains("`tex.")) {
                    self.may_have_waited(active);
                }
            }
        }
    }

    fn may_have_waited(&mut self, lanes: Mask) {
        self.accesses.doubt(Doubt::Order);
        self.unsure |= lanes;
    }

    fn give_up(&mut self, pc: Pc, what: &str) {
        self.study.obstacles.entry(pc).or_insert_with(|| what.into());
        self.paths.clear();
    }
}
