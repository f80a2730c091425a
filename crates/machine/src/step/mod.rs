//! The step: runs lanes that are together until something happens that the schedule must decide.

mod atomic;
mod collective;
mod common;
mod locate;
mod matrix;
mod printf;
mod spin;
mod system;
mod transfer;

pub use collective::collective_at;
pub(crate) use collective::meet;
use std::collections::BTreeSet;

use common::Common;
use ir::{Guard, Instruction, Kernel, Op, Pc};
pub(crate) use spin::{Pause, SpinWatch};
use transfer::Word;

use crate::arithmetic::{self, Lanewise};
use crate::memory::{SharedLayout, Stack};
use crate::outcome::Stop;
use crate::simd::{Portable, Simd, Vectorized};
use crate::{Active, AllocationId, Executable, Group, Launch, Mask, Memory, Observer, Position, Registers, WarpId};

/// An instruction as the loop wants it.
pub(crate) struct Step {
    guard: Option<Guard>,
    /// The least care at which the step stops before it.
    pub care: Care,
    action: Action,
}

/// How often the step hands back to the schedule, beyond where it must.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Care {
    None,
    /// Before every instruction whose effect can depend on when it runs.
    Choices,
    Everything,
}

enum Action {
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
    Control,
}

impl Step {
    pub fn decode(instruction: &Instruction) -> Step {
        let action = match &instruction.op {
            Op::Compute(compute) => Common::decode(compute)
                .map(Action::Common)
                .or_else(|| arithmetic::decode(compute).map(Action::Lanewise))
                .unwrap_or(Action::Rare),
            Op::Load(load) => Word::decode(load).map_or(Action::Load, Action::LoadWord),
            Op::Store(store) => Word::decode(store).map_or(Action::Store, Action::StoreWord),
            Op::Branch(target) => Action::Branch(*target),
            Op::Collective(_) | Op::Barrier(_) | Op::BranchIndexed { .. } => Action::Control,
            Op::Call(_) | Op::CallIndirect(_) | Op::Return | Op::Exit => Action::Control,
            Op::Push { .. } | Op::Pop { .. } => Action::Control,
            _ => Action::Rare,
        };
        let care = if instruction.op.depends_on_order() { Care::Choices } else { Care::Everything };
        Step { guard: instruction.guard, care, action }
    }

    /// Carries it out if it only computes.
    pub fn compute(&self, registers: &mut Registers, lanes: Mask) {
        match &self.action {
            Action::Common(common) => common.execute(registers, lanes),
            Action::Lanewise(function) => function(registers, lanes),
            _ => {}
        }
    }
}

/// Why a group stopped. Its position is that of the instruction in question.
pub(crate) enum Flow {
    /// It came to the instruction at which it was to stop.
    Arrived,
    /// At a branch that only these lanes take.
    Diverged { taken: Mask, target: Pc },
    /// At an instruction that waits, calls or leaves, which is the schedule's to carry out.
    Control,
    /// At an instruction that the schedule's care asks to see first.
    Careful,
    /// At the top of a loop, where others should get a turn.
    Paused(Pause),
}

/// What all the blocks of a launch share.
pub(crate) struct Grid<'a, O> {
    pub executable: &'a Executable,
    pub launch: &'a Launch,
    pub memory: &'a mut Memory,
    pub observer: &'a mut O,
    pub shared_layout: SharedLayout,
    /// For each instruction, the shared variable that it last reached, or the complement of the allocation.
    pub hints: Vec<u32>,
    pub touched: BTreeSet<AllocationId>,
    /// The instructions at which a run of straight code began.
    pub visited: Vec<bool>,
    pub care: Care,
    /// Counts the stores and atomics that changed shared or global memory.
    pub changes: u64,
    /// Counts warp instructions.
    pub steps: u64,
    /// The clock counts steps, and this time that was skipped while every thread waited.
    pub idle_time: u64,
    pub output: Vec<u8>,
}

/// A warp's own state, apart from where its lanes are.
#[derive(Clone)]
pub(crate) struct WarpState {
    pub id: WarpId,
    pub registers: Registers,
    pub stack: Stack,
    pub spin: SpinWatch,
}

/// Everything that one warp's instructions can touch.
pub(crate) struct Core<'c, 'a, O> {
    pub grid: &'c mut Grid<'a, O>,
    pub shared: &'c mut [u8],
    pub warp: &'c mut WarpState,
}

struct Advance<'r, 'c, 'a, O> {
    core: &'r mut Core<'c, 'a, O>,
    group: &'r mut Group,
    stop: Option<Pc>,
}

impl<O: Observer> Vectorized for Advance<'_, '_, '_, O> {
    type Output = Result<Flow, Stop>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Self::Output {
        let Advance { core, group, stop } = self;
        let (mut pc, mut steps) = (group.position.pc, core.grid.steps);
        let flow = core.run(simd, *group, stop.unwrap_or(Pc(u32::MAX)), &mut pc, &mut steps);
        (group.position.pc, core.grid.steps) = (pc, steps);
        flow
    }
}

impl<'a, O: Observer> Core<'_, 'a, O> {
    /// Runs `group` on, at most as far as `stop`.
    pub fn advance(&mut self, group: &mut Group, stop: Option<Pc>) -> Result<Flow, Stop> {
        self.grid.executable.instruction_set.run(Advance { core: self, group, stop })
    }

    #[inline(always)]
    pub fn kernel(&self) -> &'a Kernel {
        &self.grid.executable.kernel
    }

    #[inline(always)]
    fn run(&mut self, simd: impl Simd, group: Group, stop: Pc, pc: &mut Pc, steps: &mut u64) -> Result<Flow, Stop> {
        let (code, care, first) = (&self.grid.executable.steps[..], self.grid.care, *steps);
        self.grid.visited[pc.index()] = true;
        while *pc != stop {
            let (step, position) = (&code[pc.index()], group.position.at(*pc));
            if step.care <= care && *steps != first {
                return Ok(Flow::Careful);
            }
            *steps += 1;
            self.grid.observer.instruction(&self.warp.active(Group { position, ..group }));
            let lanes = group.lanes & step.guard.map_or(Mask::MAX, |guard| self.warp.registers.passing(simd, guard));
            match &step.action {
                Action::Common(common) => common.execute(&mut self.warp.registers, lanes),
                Action::Lanewise(function) => function(&mut self.warp.registers, lanes),
                Action::LoadWord(word) => self.load_word(simd, Group { lanes, position }, word)?,
                Action::StoreWord(word) => self.store_word(simd, Group { lanes, position }, word)?,
                Action::Load => self.load(simd, Group { lanes, position })?,
                Action::Store => self.store(simd, Group { lanes, position })?,
                Action::Branch(target) if lanes == group.lanes => {
                    let backward = target <= pc;
                    *pc = *target;
                    self.grid.visited[pc.index()] = true;
                    match if backward { self.warp.spin.loop_turned(self.grid.changes) } else { None } {
                        Some(pause) => return Ok(Flow::Paused(pause)),
                        None => continue,
                    }
                }
                Action::Branch(_) | Action::Rare if lanes == 0 => self.grid.visited[pc.next().index()] = true,
                Action::Branch(target) => return Ok(Flow::Diverged { taken: lanes, target: *target }),
                Action::Rare => self.rare(Group { lanes, position }, *steps)?,
                Action::Control => return Ok(Flow::Control),
            }
            *pc = pc.next();
        }
        Ok(Flow::Arrived)
    }

    #[inline(never)]
    fn rare(&mut self, group: Group, steps: u64) -> Result<(), Stop> {
        match &self.kernel()[group.position.pc].op {
            Op::Atomic(atomic) => self.atomic(Portable, group, atomic)?,
            Op::Fence(fence) => self.grid.observer.fence(&self.warp.active(group), *fence),
            Op::ActiveMask(result) => self.warp.registers.write(*result, group.lanes, &crate::Row::splat(group.lanes)),
            Op::Copies(copies) => self.grid.observer.copies(&self.warp.active(group), *copies),
            Op::Clock(result) => {
                let clock = steps + self.grid.idle_time;
                self.warp.spin.read_clock();
                crate::lanes(group.lanes).for_each(|lane| self.warp.registers.set(*result, lane, clock))
            }
            op => self.system(group, op)?,
        }
        Ok(())
    }
}

impl WarpState {
    #[inline(always)]
    pub fn active(&self, Group { lanes, position }: Group) -> Active<'_> {
        Active { warp: self.id, position, lanes, registers: &self.registers }
    }
}

impl Registers {
    #[inline(always)]
    fn passing(&self, simd: impl Simd, guard: Guard) -> Mask {
        simd.mask(&self[guard.predicate]) ^ if guard.negated { Mask::MAX } else { 0 }
    }

    /// The lanes for which `guard` holds.
    pub fn lanes_passing(&self, guard: Option<Guard>) -> Mask {
        guard.map_or(Mask::MAX, |guard| self.passing(Portable, guard))
    }
}

pub(crate) fn unsupported(position: Position, what: &str) -> Stop {
    crate::Gap { message: format!("{what} is not modelled"), position: Some(position) }.into()
}
