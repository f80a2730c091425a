//! Superblocks: code that a whole warp runs in the same way in every block.
//!
//! Once a launch is under way, what a warp's place in its block decides is worked out once: which way it branches on its
//! thread's index, and where it reaches shared memory. What is left are plain operations on rows, with nothing to test.
//! A superblock ends before anything else, which the step carries out as always.

mod fuse;
mod operations;
mod scratch;
mod trace;

use ir::{Guard, Pc};
use operations::Operation;
pub(crate) use scratch::{Readers, SCRATCH_ROWS};
pub(super) use trace::starts;

use super::WarpContext;
use super::decode::{Action, Step};
use super::transfer::Word;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{Access, Group, Observer, Position, WarpId};

/// A shorter launch is over before working superblocks out would pay.
const STEPS_TO_WARM_UP: u64 = 4096;
/// The same for an instruction that each warp comes to less often.
const VISITS_TO_WARM_UP: u32 = 3;

/// When the engine leaves the plain step, which defines every result, for a faster way to the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FastPaths {
    Never,
    #[default]
    WhenWorthwhile,
    /// However small the launch is, so that tests reach them.
    Always,
}

/// Code that one warp runs in the same way in every block, as operations on whole rows.
pub struct Superblock {
    /// A small number that no other superblock of the launch has.
    pub id: u32,
    /// In the order that they are made.
    pub accesses: Vec<FixedAccess>,
    operations: Vec<Operation>,
    /// How many instructions it stands for, and the one after them.
    steps: u32,
    end: Pc,
    then: Then,
}

/// What the instruction at a superblock's end is, if it is one that whole warps pass without the step.
#[derive(Clone, Copy)]
enum Then {
    Load(Word),
    Store(Word),
    Branch(Option<Guard>, Pc),
    Barrier,
    Exit,
    Other,
}

/// How far a whole warp came by superblocks alone: to this instruction, which it has yet to run, or past a barrier or its exit.
pub(crate) enum Reached {
    Instruction(Pc),
    Barrier(Pc),
    Exit,
}

/// A plain load or store in shared memory, whose addresses are the same in every block.
pub struct FixedAccess {
    pub pc: Pc,
    pub writes: bool,
    pub access: Access,
}

/// The superblocks that a launch has made so far.
#[derive(Default)]
pub(crate) struct Superblocks {
    /// By instruction; empty while the launch is young.
    starts: Vec<Start>,
    /// For each start that has been visited, one for each warp.
    all: Vec<Option<Superblock>>,
    made: u32,
}

/// The superblocks that start at one instruction.
#[derive(Clone, Copy)]
struct Start {
    first: u32,
    visits: u32,
    idle: Idle,
}

/// Warps whose superblock does nothing but lead to one plain barrier, or to the exit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Idle {
    pub warps: u32,
    /// Each warp's, the last instruction included.
    pub steps: u32,
    pub barrier: Option<Pc>,
}

impl Superblocks {
    #[inline(always)]
    pub fn idle_from(&self, pc: Pc) -> Idle {
        self.starts.get(pc.index()).map_or(Idle::default(), |start| start.idle)
    }

    /// A superblock marks its code as visited only when it is made, so they must go when those marks do.
    pub fn forget(&mut self) {
        *self = Superblocks { made: self.made, ..Superblocks::default() };
    }

    #[inline(always)]
    fn get(&self, pc: Pc, warp: WarpId) -> Option<&Superblock> {
        self.all.get(self.starts.get(pc.index())?.first as usize + warp.index as usize)?.as_ref()
    }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    /// Runs the whole warp through its superblock from `position`, if it has one and the observer can do without its
    /// events. Returns where it ends, and how many instructions it stands for.
    #[inline(always)]
    pub(super) fn run_superblock(&mut self, simd: impl Simd, position: Position, steps: u64) -> Option<(Pc, u32)> {
        let Some(superblock) = self.grid.superblocks.get(position.pc, self.warp.id) else {
            self.visit(position.pc, steps);
            return None;
        };
        if !self.grid.observer.accepts_superblock(self.warp.id, position, superblock) {
            return None;
        }
        self.grid.changes += u64::from(simd.outlined(
            #[inline(always)]
            || operations::execute(simd, &superblock.operations, &mut self.warp.registers, self.shared),
        ));
        self.grid.superblock_steps += u64::from(superblock.steps);
        Some((superblock.end, superblock.steps))
    }

    /// Runs the whole warp from one superblock to the next, for as long as the instructions between are of the simplest.
    #[inline(always)]
    pub fn run_superblocks(&mut self, simd: impl Simd, mut position: Position) -> Result<Reached, Stop> {
        loop {
            let Some(superblock) = self.grid.superblocks.get(position.pc, self.warp.id) else {
                self.visit(position.pc, self.grid.steps);
                return Ok(Reached::Instruction(position.pc));
            };
            if !self.grid.observer.accepts_superblock(self.warp.id, position, superblock) {
                return Ok(Reached::Instruction(position.pc));
            }
            let changed = operations::execute(simd, &superblock.operations, &mut self.warp.registers, self.shared);
            self.grid.changes += u64::from(changed);
            self.grid.steps += u64::from(superblock.steps) + 1;
            self.grid.superblock_steps += u64::from(superblock.steps);
            let end = superblock.end;
            let lanes = self.warp.threads;
            let group = Group { lanes, position: position.at(end) };
            let mut next = Some(end.next());
            match superblock.then {
                Then::Barrier => return Ok(Reached::Barrier(end)),
                Then::Exit => return Ok(Reached::Exit),
                Then::Load(word) => self.load_word(simd, group, &word)?,
                Then::Store(word) => self.store_word(simd, group, &word)?,
                Then::Branch(guard, target) => {
                    match guard.map_or(lanes, |guard| lanes & self.warp.registers.passing(simd, guard)) {
                        0 => {}
                        taken if taken == lanes && (target > end || self.warp.spin.turn_quietly()) => {
                            next = Some(target)
                        }
                        _ => next = None,
                    }
                }
                Then::Other => next = None,
            }
            let Some(next) = next else {
                self.grid.steps -= 1;
                return Ok(Reached::Instruction(end));
            };
            position.pc = next;
        }
    }

    #[inline(always)]
    fn visit(&mut self, pc: Pc, steps: u64) {
        match self.grid.fast_paths {
            FastPaths::WhenWorthwhile if steps >= STEPS_TO_WARM_UP => self.warm_up(pc, VISITS_TO_WARM_UP),
            FastPaths::Always => self.warm_up(pc, 0),
            _ => {}
        }
    }

    #[cold]
    fn warm_up(&mut self, pc: Pc, visits_per_warp: u32) {
        let code = &self.grid.executable.steps;
        let warps = self.grid.launch.warps_per_block();
        let Superblocks { starts, all, made } = &mut self.grid.superblocks;
        starts.resize(code.len(), Start { first: u32::MAX / 2, visits: 0, idle: Idle::default() });
        let start = &mut starts[pc.index()];
        start.visits = start.visits.saturating_add(1);
        if start.visits <= visits_per_warp * warps || self.grid.executable.kernel.is_machine_code() {
            return;
        } else if start.first as usize >= all.len() {
            start.first = all.len() as u32;
            all.resize_with(all.len() + warps as usize, || None);
        }
        let id = std::mem::replace(made, *made + 1);
        let mut trace = self.trace_from(pc);
        trace.leaders.iter().chain([&pc]).for_each(|leader| self.grid.visited[leader.index()] = true);
        fuse::addresses(&mut trace.items, self.grid.executable, &self.warp.registers);
        scratch::rename(&mut trace.items, self.grid.executable);
        let (operations, accesses) = operations::lower(trace.items, &self.grid.shared_layout);
        let Step { action, guard, .. } = &code[trace.end.index()];
        let then = match (action, guard) {
            (Action::Branch(target), _) => Then::Branch(*guard, *target),
            (Action::LoadWord(word), None) => Then::Load(*word),
            (Action::StoreWord(word), None) => Then::Store(*word),
            (Action::PlainBarrier, None) => Then::Barrier,
            (Action::Exit, None) => Then::Exit,
            _ => Then::Other,
        };

        let start = &mut self.grid.superblocks.starts[pc.index()];
        let warp = self.warp.id.index;
        if operations.is_empty() && !trace.parts && matches!(then, Then::Barrier | Then::Exit) {
            let steps = trace.steps + 1;
            let barrier = matches!(then, Then::Barrier).then_some(trace.end);
            if start.idle.warps == 0 || (start.idle.steps, start.idle.barrier) == (steps, barrier) {
                start.idle = Idle { warps: start.idle.warps | 1 << warp, steps, barrier };
            }
        }
        self.grid.superblocks.all[(start.first + warp) as usize] =
            Some(Superblock { id, accesses, operations, steps: trace.steps, end: trace.end, then });
    }
}
