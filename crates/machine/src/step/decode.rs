//! From the IR's instructions to steps, which say at once how each is carried out.

use ir::{Barrier, Guard, Instruction, Kernel, Op, Pc, Preset};

use super::common::Common;
use super::invariants::Invariants;
use super::stretch;
use super::transfer::Word;
use crate::arithmetic::{self, Lanewise};
use crate::simd::Portable;
use crate::{Mask, Registers};

pub(crate) struct Step {
    pub(super) guard: Option<Guard>,
    /// The least care at which the step stops before it.
    pub(super) care: Care,
    /// How many instructions from this one on need not run, because their results are in place.
    pub(super) invariant: u32,
    pub(super) starts_stretch: bool,
    pub(super) action: Action,
}

/// How often the step hands back to the schedule, beyond where it must.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Care {
    None,
    /// Before every instruction whose effect can depend on when it runs.
    Choices,
    Everything,
}

pub(super) enum Action {
    /// Arithmetic frequent enough to be inlined into the loop.
    Common(Common),
    Lanewise(Lanewise),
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
        let has_first_id = kernel.presets.contains(&(barrier.id, Preset::Word(0)));
        has_first_id && barrier.waits && barrier.count.is_none() && barrier.reduction.is_none()
    };
    let step = |((Instruction { op, guard, .. }, invariant), starts_stretch): ((&Instruction, u32), bool)| {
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
            care: if op.depends_on_order() { Care::Choices } else { Care::Everything },
            invariant,
            starts_stretch,
            action,
        }
    };
    kernel
        .code
        .iter()
        .zip(invariants.runs(is_joined))
        .zip(stretch::starts(kernel, invariants, is_joined))
        .map(step)
        .collect()
}

pub(super) fn computation(compute: &ir::Compute) -> Option<Action> {
    Common::decode(compute).map(Action::Common).or_else(|| arithmetic::decode(compute).map(Action::Lanewise))
}

impl Step {
    /// Carries it out if it only computes.
    pub fn compute(&self, registers: &mut Registers, lanes: Mask) {
        match &self.action {
            Action::Common(common) => common.execute(Portable, registers, lanes),
            Action::Lanewise(function) => function(registers, lanes),
            _ => {}
        }
    }
}
