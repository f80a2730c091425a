//! A kernel decoded for this machine.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ir::{Kernel, Pc, Reg};

use crate::position::Paths;
use crate::simd::InstructionSet;
use crate::step::{Invariants, Step, decode};
use crate::{Mask, Position, Registers};

pub struct Executable {
    pub kernel: Kernel,
    pub(crate) steps: Vec<Step>,
    pub(crate) invariants: Invariants,
    /// How many accesses each warp keeps.
    pub(crate) kept_accesses: usize,
    pub(crate) instruction_set: InstructionSet,
    /// Kept across launches, so that a position can be explained long after it was seen.
    paths: Mutex<Paths>,
}

impl Executable {
    pub fn new(kernel: Kernel) -> Executable {
        let invariants = Invariants::of(&kernel);
        let (steps, kept_accesses) = decode(&kernel, &invariants);
        let instruction_set = InstructionSet::available().pop().unwrap_or(InstructionSet::Portable);
        Executable { kernel, steps, invariants, kept_accesses, instruction_set, paths: Mutex::default() }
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
