//! The step: runs lanes that are together until something happens that the schedule must decide.

mod atomic;
mod bulk;
mod collective;
mod common;
mod decode;
mod invariants;
mod locate;
mod matrix;
mod peers;
mod printf;
mod spin;

mod system;
mod tensor_box;
mod transfer;
mod unset;
mod warpgroup;

use std::collections::BTreeSet;

pub(crate) use atomic::combine;
pub use collective::{collective_at, route};
pub(crate) use collective::{meet, vote};
pub(crate) use decode::{Action, Step, StopLevel, computation, decode};
pub(crate) use invariants::Invariants;
use ir::{Guard, Kernel, Op, Pc};
pub(crate) use locate::space_of;
pub(crate) use peers::Peers;
pub(crate) use spin::{Pause, SpinWatch};
pub(crate) use transfer::extend;
pub use warpgroup::result_index;

pub(crate) use unset::unset_registers;

use crate::memory::{MemoryRef, SharedLayout, Stack};
use crate::outcome::Stop;
use crate::simd::{Portable, Simd};
use crate::{
    Active, AllocationId, Executable, Group, Launch, Mask, MemoryObject, Model, Observer, Position, Registers, WarpId,
};

const NOWHERE: Pc = Pc(u32::MAX);

/// Why a group stopped. Its position is that of the instruction in question.
pub(crate) enum Flow {
    /// It came to the instruction at which it was to stop.
    Arrived,
    /// At a branch that only these lanes take.
    Diverged { taken: Mask, target: Pc },
    /// At an instruction that waits, calls or leaves, which is the schedule's to carry out.
    Control,
    /// The same, at a barrier that only waits, and for the whole block.
    PlainBarrier,
    /// The same, at the thread's end.
    Exit,
    /// At an instruction that the stop level asks to see first.
    Stopped,
    /// At the top of a loop, where others should get a turn.
    Paused(Pause),
}

/// What all the blocks of a launch share.
pub(crate) struct Grid<'a, O> {
    pub executable: &'a Executable,
    pub launch: &'a Launch,
    pub model: Model,
    pub memory: MemoryRef<'a>,
    /// A copy of the launch's, since a view needs bytes that could be written.
    pub arguments: Vec<u8>,
    pub observer: &'a mut O,
    pub shared_layout: SharedLayout,
    pub peers: Peers,
    /// For each instruction, the shared variable that it last reached, or the complement of the allocation.
    pub hints: Vec<u32>,
    pub touched: BTreeSet<AllocationId>,
    /// The instructions at which a run of straight code began.
    pub visited: Vec<bool>,

    pub stop_level: StopLevel,
    /// Counts the stores and atomics that changed shared or global memory.
    pub changes: u64,
    /// Counts warp instructions.
    pub steps: u64,
    /// The clock counts steps, and this time from before the launch, or that was skipped while every thread waited.
    pub idle_time: u64,
    pub read_clock: bool,
    /// Whether lanes have paused as [`Pause::Repeating`] since the schedule last looked.
    pub repeats: bool,
    pub output: Vec<u8>,
}

impl<O> Grid<'_, O> {
    pub const NO_HINT: u32 = u32::MAX / 2;

    /// The shared variable or the allocation that an instruction last reached.
    pub fn last_object(&self, pc: Pc) -> Option<MemoryObject> {
        let hint = Some(self.hints[pc.index()]).filter(|hint| *hint != Self::NO_HINT)?;
        Some(if hint < Self::NO_HINT { MemoryObject::Shared(hint) } else { MemoryObject::Global(AllocationId(!hint)) })
    }
}

/// A warp's own state, apart from where its lanes are.
#[derive(Clone)]
pub(crate) struct WarpState {
    pub id: WarpId,
    /// The lanes that exist.
    pub threads: Mask,
    pub registers: Registers,
    pub stack: Stack,
    pub spin: SpinWatch,
}

/// Everything that one warp's instructions can touch.
pub(crate) struct WarpContext<'c, 'a, O> {
    pub grid: &'c mut Grid<'a, O>,
    pub shared: &'c mut [u8],
    pub warp: &'c mut WarpState,
    /// The lanes that exist and have not exited.
    pub live: Mask,
}

impl<'a, O: Observer> WarpContext<'_, 'a, O> {
    /// Runs `group` on, at most as far as `stop`.
    #[inline(always)]
    pub fn advance(&mut self, simd: impl Simd, group: &mut Group, stop: Option<Pc>) -> Result<Flow, Stop> {
        let mut pc = group.position.pc;
        let mut steps = self.grid.steps;
        let flow = self.run(simd, *group, stop.unwrap_or(NOWHERE), &mut pc, &mut steps);
        (group.position.pc, self.grid.steps) = (pc, steps);
        flow
    }

    #[inline(always)]
    pub fn kernel(&self) -> &'a Kernel {
        &self.grid.executable.kernel
    }

    #[inline(always)]
    fn run(&mut self, simd: impl Simd, group: Group, stop: Pc, pc: &mut Pc, steps: &mut u64) -> Result<Flow, Stop> {
        let code = &self.grid.executable.steps[..];
        let stop_level = self.grid.stop_level;
        let first = *steps;
        self.grid.visited[pc.index()] = true;

        while *pc != stop {
            let mut step = &code[pc.index()];
            if step.invariant != 0 && stop_level != StopLevel::Everything {
                (pc.0, *steps) = (pc.0 + step.invariant, *steps + u64::from(step.invariant));
                step = &code[pc.index()];
            }
            let position = group.position.at(*pc);
            if step.stop_level <= stop_level && *steps != first {
                return Ok(Flow::Stopped);
            }
            *steps += 1;
            self.grid.observer.instruction(&self.warp.active(Group { position, ..group }));
            let lanes = group.lanes & step.guard.map_or(Mask::MAX, |guard| self.warp.registers.passing(simd, guard));
            match &step.action {
                Action::Common(common, places) => {
                    common.execute(simd, self.warp.registers.rows(), places, (0..1, |_| lanes))
                }
                Action::Lanewise(function, places) => function(self.warp.registers.rows(), places, &[lanes]),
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
                Action::Rare => simd.outlined(
                    #[inline(always)]
                    || self.rare(simd, Group { lanes, position }, *steps),
                )?,
                Action::PlainBarrier => return Ok(Flow::PlainBarrier),
                Action::Exit => return Ok(Flow::Exit),
                Action::Collective
                    if stop_level == StopLevel::None
                        && simd.outlined(
                            #[inline(always)]
                            || self.meet_at_once(simd, Group { lanes, position }),
                        ) => {}
                Action::Collective | Action::Control => return Ok(Flow::Control),
            }
            *pc = pc.next();
        }
        Ok(Flow::Arrived)
    }

    #[inline(always)]
    fn rare(&mut self, simd: impl Simd, group: Group, steps: u64) -> Result<(), Stop> {
        match &self.kernel()[group.position.pc].op {
            Op::Atomic(atomic) => self.atomic(simd, group, atomic)?,
            Op::Fence(fence) => self.grid.observer.fence(&self.warp.active(group), *fence),
            Op::ActiveMask(result) => self.warp.registers.write(*result, group.lanes, &crate::Row::splat(group.lanes)),
            Op::Copies(copies) => self.grid.observer.copies(&self.warp.active(group), *copies),
            Op::Bulk(copy) => self.bulk(group, copy)?,
            Op::Product(product) => self.product(group, product)?,
            Op::Handshake(handshake) => self.handshake(group, *handshake)?,
            Op::Clock(result) => {
                let clock = steps + self.grid.idle_time;
                self.warp.spin.read_clock();
                self.grid.read_clock = true;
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
    crate::Unsupported { message: format!("{what} is not modelled"), position: Some(position) }.into()
}
