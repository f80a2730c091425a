//! A kernel decoded for this machine.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ir::{Kernel, Pc, Reg};

use crate::gang::Program;
use crate::position::CallStacks;
use crate::simd::InstructionSet;
use crate::step::{Invariants, Step, decode, unset_registers};
use crate::{Mask, Position, Registers};

/// Tells a kernel from every other that this process has loaded, even once it is unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId(u32);

/// A kernel with its instructions decoded, and with what holds for all its launches.
pub struct Executable {
    pub id: KernelId,
    pub kernel: Kernel,
    pub(crate) steps: Vec<Step>,
    pub(crate) invariants: Invariants,

    pub(crate) unset: Vec<Reg>,
    /// Those of them that the text declares and that are surely in doubt, each with an instruction that may read it so.
    pub maybe_unset: Vec<(Reg, Pc)>,

    pub(crate) instruction_set: InstructionSet,
    /// Kept across launches, so that a position can be explained long after it was seen.
    call_stacks: Mutex<CallStacks>,
    /// Made for the first launch that is large enough.
    gang_program: OnceLock<Option<Program>>,
}

impl Executable {
    pub fn new(kernel: Kernel) -> Executable {
        let invariants = Invariants::of(&kernel);

        let is_joined = joins(&kernel);
        let steps = decode(&kernel, &invariants, &is_joined);
        let (unset, maybe_unset) = unset_registers(&kernel, &invariants);
        let instruction_set = InstructionSet::chosen();
        static LOADED: AtomicU32 = AtomicU32::new(0);
        let id = KernelId(LOADED.fetch_add(1, Ordering::Relaxed));
        Executable {
            id,
            kernel,
            steps,
            invariants,
            unset,
            maybe_unset,
            instruction_set,
            call_stacks: Mutex::default(),
            gang_program: OnceLock::new(),
        }
    }

    /// The instruction at `position`, then the calls that led there, innermost first.
    pub fn call_chain(&self, position: Position) -> Vec<Pc> {
        let call_stacks = self.call_stacks();
        std::iter::successors(Some(position), |inner| call_stacks.caller(*inner)).map(|position| position.pc).collect()
    }

    /// Carries out the computation at `pc` on registers of the caller's, with no regard to its guard.
    pub fn compute(&self, pc: Pc, registers: &mut Registers, lanes: Mask) {
        self.steps[pc.index()].compute(registers, lanes);
    }

    /// Whether `reg` has its one value from the start, so that observers may never see it written.
    pub fn is_invariant(&self, reg: Reg) -> bool {
        self.invariants.holds(reg)
    }

    pub(crate) fn gang_program(&self) -> Option<&Program> {
        self.gang_program.get_or_init(|| Program::of(self)).as_ref()
    }

    pub(crate) fn call_stacks(&self) -> MutexGuard<'_, CallStacks> {
        self.call_stacks.lock().unwrap_or_else(PoisonError::into_inner)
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
