//! A kernel decoded for this machine.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ir::{Kernel, Pc, Reg};

use crate::position::Paths;
use crate::simd::InstructionSet;
use crate::step::{Invariants, Readers, Step, decode, unset_registers};
use crate::{Mask, Position, Registers};

pub struct Executable {
    pub kernel: Kernel,
    pub(crate) steps: Vec<Step>,
    pub(crate) invariants: Invariants,
    pub(crate) readers: Readers,
    pub(crate) unset: Vec<Reg>,
    /// For each instruction, whether a branch leads there.
    pub(crate) is_joined: Vec<bool>,
    pub(crate) instruction_set: InstructionSet,
    /// Kept across launches, so that a position can be explained long after it was seen.
    paths: Mutex<Paths>,
}

impl Executable {
    pub fn new(kernel: Kernel) -> Executable {
        let (invariants, readers, is_joined) = (Invariants::of(&kernel), Readers::of(&kernel), joins(&kernel));
        let steps = decode(&kernel, &invariants, &is_joined);
        let (unset, instruction_set) = (unset_registers(&kernel, &invariants), InstructionSet::chosen());
        Executable { kernel, steps, invariants, readers, unset, is_joined, instruction_set, paths: Mutex::default() }
    }

    /// The instruction at `position`, then the calls that led there, innermost first.
    pub fn call_chain(&self, position: Position) -> Vec<Pc> {
        let paths = self.paths();
        std::iter::successors(Some(position), |inner| paths.caller(*inner)).map(|position| position.pc).collect()
    }

    /// Carries out the computation at `pc` on registers of the caller's, with no regard to its guard.
    pub fn compute(&self, pc: Pc, registers: &mut Registers, lanes: Mask) {
        self.steps[pc.index()].compute(registers, lanes);
    }

    /// Whether `reg` has its one value from the start, so that observers may never see it written.
    pub fn is_invariant(&self, reg: Reg) -> bool {
        self.invariants.holds(reg)
    }

    pub(crate) fn paths(&self) -> MutexGuard<'_, Paths> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn joins(kernel: &Kernel) -> Vec<bool> {
    let mut is_joined = vec![false; kernel.code.len() + 1];
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        let targets = instruction.successors(pc).into_iter().filter(|next| *next != pc.next());
        targets.for_each(|target| is_joined[target.index()] = true);
    }
    is_joined
}
