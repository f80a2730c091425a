//! From the IR's instructions to steps, which say at once how each is carried out.

use ir::{Barrier, Collective, CollectiveKind, Guard, Instruction, Kernel, Op, Pc, Preset, Space};

use super::common::Common;
use super::invariants::Invariants;
use super::transfer::Word;
use crate::arithmetic::{self, Lanewise};
use crate::{Mask, Registers};

pub(crate) struct Step {
    pub(super) guard: Option<Guard>,
    /// The least care at which the step stops before it.
    pub(super) care: Care,
    /// How many instructions from this one on need not run, because their results are in place.
    pub(super) invariant: u32,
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
    Shuffle,
    /// One that only waits, and for the whole block.
    PlainBarrier,
    Control,
}

/// Returns the steps, and how many accesses a warp may keep for them.
pub(crate) fn decode(kernel: &Kernel, invariants: &Invariants) -> (Vec<Step>, usize) {
    let mut kept = 0;
    let mut word = |transfer: &ir::Transfer| {
        let mut word = Word::decode(transfer)?;
        if transfer.address.space == Space::Shared && invariants.holds(transfer.address.base.reg) {
            word.kept = Some(kept);
            kept += 1;
        }
        Some(word)
    };
    let is_plain = |barrier: &Barrier| {
        let has_first_id = kernel.presets.contains(&(barrier.id, Preset::Word(0)));
        has_first_id && barrier.waits && barrier.count.is_none() && barrier.reduction.is_none()
    };
    let step = |(Instruction { op, guard, .. }, invariant): (&Instruction, u32)| {
        let action = match op {
            Op::Compute(compute) => computation(compute).unwrap_or(Action::Rare),
            Op::Load(load) => word(load).map_or(Action::Load, Action::LoadWord),
            Op::Store(store) => word(store).map_or(Action::Store, Action::StoreWord),
            Op::Branch(target) => Action::Branch(*target),
            Op::Barrier(barrier) if is_plain(barrier) => Action::PlainBarrier,
            Op::Collective(Collective { kind: CollectiveKind::Shuffle(_), .. }) => Action::Shuffle,
            Op::Collective(_) | Op::Barrier(_) | Op::BranchIndexed { .. } => Action::Control,
            Op::Call(_) | Op::CallIndirect(_) | Op::Return | Op::Exit => Action::Control,
            Op::Push { .. } | Op::Pop { .. } => Action::Control,
            _ => Action::Rare,
        };
        Step {
            guard: *guard,
            care: if op.depends_on_order() { Care::Choices } else { Care::Everything },
            invariant,
            action,
        }
    };
    (kernel.code.iter().zip(invariants.runs(kernel)).map(step).collect(), kept as usize)
}

pub(super) fn computation(compute: &ir::Compute) -> Option<Action> {
    Common::decode(compute).map(Action::Common).or_else(|| arithmetic::decode(compute).map(Action::Lanewise))
}

impl Step {
    /// Carries it out if it only computes.
    pub fn compute(&self, registers: &mut Registers, lanes: Mask) {
        match &self.action {
            Action::Common(common) => common.execute(registers, lanes),
            Action::Lanewise(function) => function(registers, lanes),
            _ => {}
        }
    }
}
