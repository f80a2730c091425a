//! What one probe saw, and what all the probes of a kernel share.

use std::collections::BTreeMap;
use std::rc::Rc;

use ir::{InitialValue, Kernel, Pc, Special};
use machine::{Executable, Mask, Registers, Row};
use rustc_hash::{FxHashMap, FxHashSet};

use super::registers::History;
use super::{Probe, mask_where};
use crate::scan::barriers::Stop;
use crate::scan::candidate::{Calls, Candidate, Position};
use crate::scan::conflict::Access;
use crate::scan::flow::Flow;
use crate::scan::provenance::Provenance;
use crate::scan::sample::Sample;
use crate::scan::slice::Slice;

/// A comparison that depends on an input.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// Its own, or that of the branch which it holds back.
    pub pc: Pc,
    pub provenance: Provenance,
    /// Its left side less its right, in a lane in the middle.
    pub difference: i64,
    pub is_wide: bool,
    pub is_float: bool,
    /// Its sides differ from lane to lane.
    pub varies: bool,
}

/// How a comparison or a branch has come out, over all probes.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcomes {
    pub held: bool,
    pub failed: bool,
    split: bool,
    /// For a branch, how near a probe has come to its other side.
    pub fewest_obstacles: Option<usize>,
}

impl Outcomes {
    pub fn add(&mut self, held: Mask, active: Mask) {
        self.held |= held != 0;
        self.failed |= held != active;
        self.split |= held != 0 && held != active;
    }
}

/// What one probe saw.
#[derive(Default)]
pub struct Trace {
    pub candidates: Vec<Candidate>,
    pub stops: Vec<Stop>,
    /// The accesses before each stop, and after the last.
    pub intervals: Vec<Vec<Rc<Access>>>,
    pub slice: Slice,
    /// The collectives that some lane came to.
    pub collectives: FxHashSet<Position>,
    /// Those for the search to turn.
    pub comparisons: Vec<Comparison>,
    /// A store that only thread indices decide went past a shared array.
    pub overflows: bool,
    /// For each store, the addresses that each row of threads in the warp first gave it.
    pub stores: FxHashMap<Pc, Vec<Vec<u64>>>,
}

impl Trace {
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.intervals.iter().flatten().map(Rc::as_ref)
    }
}

/// What all the probes of one kernel share.
pub struct Analysis<'a> {
    pub kernel: &'a Kernel,
    pub(super) executable: &'a Executable,
    pub calls: Calls,
    pub reached: Vec<bool>,
    /// Where a probe could not follow the code, and why.
    pub obstacles: BTreeMap<Pc, String>,
    pub steps: u64,
    pub(super) flow: Flow<'a>,
    pub(super) outcomes: FxHashMap<Pc, Outcomes>,
    /// A digest of the place in the source that each access came from.
    pub(super) sources: FxHashMap<Pc, u64>,
    /// These two are kept between probes only to spare the allocation.
    pub(super) registers: Registers,
    pub(super) histories: Vec<History>,
}

impl Analysis<'_> {
    pub fn new(executable: &Executable) -> Analysis<'_> {
        let kernel = &executable.kernel;
        Analysis {
            kernel,
            executable,
            calls: Calls::default(),
            reached: vec![false; kernel.code.len()],
            obstacles: BTreeMap::new(),
            steps: 0,
            flow: Flow::of(kernel),
            outcomes: FxHashMap::default(),
            sources: FxHashMap::default(),
            registers: Registers::new(kernel.register_count),
            histories: vec![History::UNWRITTEN; kernel.register_count as usize],
        }
    }

    pub fn probe(&mut self, sample: &Sample, warp: u32) -> Trace {
        let live = mask_where(|lane| 32 * warp + (lane as u32) < sample.threads());
        self.histories.fill(History::UNWRITTEN);
        for &(reg, initial_value) in &self.kernel.initial_values {
            let at = |lane: usize| sample.initial_value(self.kernel, initial_value, 32 * warp + lane as u32);
            let (word, provenance) = at(0);
            self.registers[reg] =
                if provenance.has(Provenance::THREAD) { Row::from_fn(|lane| at(lane).0) } else { Row::splat(word) };
            self.histories[reg.index()].write(Mask::MAX, Mask::MAX, provenance);
        }
        Probe::walk(self, sample, warp, live)
    }

    /// A probe that leaves to others the comparisons that it is the first to meet.
    pub fn probe_again(&mut self, sample: &Sample, warp: u32) -> Trace {
        let outcomes = self.outcomes.clone();
        let trace = self.probe(sample, warp);
        self.outcomes = outcomes;
        trace
    }

    pub fn reads(&self, special: Special) -> bool {
        self.kernel.initial_values.iter().any(|(_, initial)| *initial == InitialValue::Special(special))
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
