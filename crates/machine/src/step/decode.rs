//! From the IR's instructions to steps, which say at once how each is carried out.

use ir::{Barrier, Guard, InitialValue, Instruction, Kernel, Op, Pc};

use super::common::Common;
use super::invariants::Invariants;

use super::transfer::Word;
use crate::arithmetic::{self, Lanewise, Places};
use crate::simd::Portable;
use crate::{Mask, Registers};

/// An instruction, decoded for the step.
pub(crate) struct Step {
    pub(super) guard: Option<Guard>,
    /// The lowest level at which the step stops before it.
    pub(super) stop_level: StopLevel,
    /// How many instructions from this one on need not run, because their results are in place.
    pub(super) invariant: u32,

    pub action: Action,
}

/// How often the step hands back to the schedule, beyond where it must.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StopLevel {
    None,
    /// Before every instruction whose effect can depend on when it runs.
    Choices,
    Everything,
}

/// How the step carries an instruction out.
pub(crate) enum Action {
    /// Arithmetic frequent enough to be inlined into the loop.
    Common(Common, Places),
    Lanewise(Lanewise, Places),
    LoadWord(Word),
    StoreWord(Word),
    Load,
    Store,
    Branch(Pc),
    /// Needs no other lane, and is too rare or too long to inline.
    Rare,
    Collective,
    /// One that only waits, and for the whole block.
    PlainBarrier,
    Exit,
    Control,
}

pub(crate) fn decode(kernel: &Kernel, invariants: &Invariants, is_joined: &[bool]) -> Vec<Step> {
    let is_plain = |barrier: &Barrier| {
        let has_first_id = kernel.initial_values.contains(&(barrier.id, InitialValue::Word(0)));
        has_first_id && barrier.waits && barrier.count.is_none() && barrier.reduction.is_none()
    };
    let step = |(Instruction { op, guard, .. }, invariant): (&Instruction, u32)| {
        let action = match op {
            Op::Compute(compute) => computation(compute).unwrap_or(Action::Rare),
            Op::Load(load) => Word::decode(load).map_or(Action::Load, Action::LoadWord),
            Op::Store(store) => Word::decode(store).map_or(Action::Store, Action::StoreWord),
            Op::Branch(target) => Action::Branch(*target),
            Op::Barrier(barrier) if is_plain(barrier) => Action::PlainBarrier,
            Op::Collective(_) if guard.is_none() => Action::Collective,
            Op::Exit if guard.is_none() => Action::Exit,
            Op::Collective(_) | Op::Barrier(_) | Op::BranchIndexed { .. } => Action::Control,
            Op::Call(_) | Op::CallIndirect(_) | Op::Return | Op::Exit => Action::Control,
            Op::Push { .. } | Op::Pop { .. } => Action::Control,
            _ => Action::Rare,
        };
        Step {
            guard: *guard,
            stop_level: if op.depends_on_order() || op.is_counted_barrier() {
                StopLevel::Choices
            } else {
                StopLevel::Everything
            },
            invariant,
            action,
        }
    };
    kernel.code.iter().zip(invariants.runs(is_joined)).map(step).collect()
}

pub(crate) fn computation(compute: &ir::Compute) -> Option<Action> {
    let places = Places::of(compute)?;
    match Common::decode(compute) {
        Some(common) => Some(Action::Common(common, places)),
        None => Some(Action::Lanewise(arithmetic::decode(compute)?, places)),
    }
}

impl Step {
    /// Carries it out if it only computes.
    pub fn compute(&self, registers: &mut Registers, lanes: Mask) {
        match &self.action {
            Action::Common(common, places) => common.execute(Portable, registers.rows(), places, (0..1, |_| lanes)),
            Action::Lanewise(function, places) => function(registers.rows(), places, &[lanes]),
            _ => {}
        }
    }
}
