//! Stretches: code that a whole warp runs in the same way in every block.
//!
//! Once a launch is under way, what a warp's place in its block decides is worked out once: which way it branches on its
//! thread's index, and where it reaches shared memory. What is left are plain operations on rows, with nothing to test.
//! A stretch ends before anything else, which the step carries out as always.

mod fuse;
mod operations;
mod path;
mod scratch;

use ir::{Guard, Pc};
use operations::Operation;
pub(super) use path::starts;
pub(crate) use scratch::{Readers, SCRATCH_ROWS};

use super::Core;
use super::decode::{Action, Step};
use super::transfer::Word;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{Access, Group, Observer, Position, WarpId};

/// A shorter launch is over before working stretches out would pay.
const STEPS_TO_WARM_UP: u64 = 4096;
/// The same for an instruction that each warp comes to less often.
const VISITS_TO_WARM_UP: u32 = 3;

pub struct Stretch {
    /// A small number that no other stretch of the launch has.
    pub id: u32,
    /// In the order that they are made.
    pub accesses: Vec<FixedAccess>,
    operations: Vec<Operation>,
    /// How many instructions it stands for, and the one after them.
    steps: u32,
    end: Pc,
    then: Then,
}

/// What the instruction at a stretch's end is, if it is one that whole warps pass without the step.
#[derive(Clone, Copy)]
enum Then {
    Load(Word),
    Store(Word),
    Branch(Option<Guard>, Pc),
    Barrier,
    Exit,
    Other,
}

/// How far a whole warp came by stretches alone: to this instruction, which it has yet to run, or past a barrier or its exit.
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

#[derive(Default)]
pub(crate) struct Stretches {
    /// By instruction; empty while the launch is young.
    starts: Vec<Start>,
    /// For each start that has been visited, one for each warp.
    all: Vec<Option<Stretch>>,
    made: u32,
}

/// The stretches that start at one instruction.
#[derive(Clone, Copy)]
struct Start {
    first: u32,
    visits: u32,
    idle: Idle,
}

/// Warps whose stretch does nothing but lead to one plain barrier, or to the exit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Idle {
    pub warps: u32,
    /// Each warp's, the last instruction included.
    pub steps: u32,
    pub barrier: Option<Pc>,
}

impl Stretches {
    #[inline(always)]
    pub fn idle_from(&self, pc: Pc) -> Idle {
        self.starts.get(pc.index()).map_or(Idle::default(), |start| start.idle)
    }

    /// A stretch marks its code as visited only when it is made, so they must go when those marks do.
    pub fn forget(&mut self) {
        *self = Stretches { made: self.made, ..Stretches::default() };
    }

    #[inline(always)]
    fn get(&self, pc: Pc, warp: WarpId) -> Option<&Stretch> {
        self.all.get(self.starts.get(pc.index())?.first as usize + warp.index as usize)?.as_ref()
    }
}

impl<O: Observer> Core<'_, '_, O> {
    /// Runs the whole warp through its stretch from `position`, if it has one and the observer can do without its
    /// events. Returns where it ends, and how many instructions it stands for.
    #[inline(always)]
    pub(super) fn run_stretch(&mut self, simd: impl Simd, position: Position, steps: u64) -> Option<(Pc, u32)> {
        let Some(stretch) = self.grid.stretches.get(position.pc, self.warp.id) else {
            self.visit(position.pc, steps);
            return None;
        };
        if !self.grid.observer.passes_over(self.warp.id, position, stretch) {
            return None;
        }
        self.grid.changes += u64::from(simd.outlined(
            #[inline(always)]
            || operations::execute(simd, &stretch.operations, &mut self.warp.registers, self.shared),
        ));
        Some((stretch.end, stretch.steps))
    }

    /// Runs the whole warp from one stretch to the next, for as long as the instructions between are of the simplest.
    #[inline(always)]
    pub fn cruise(&mut self, simd: impl Simd, mut position: Position) -> Result<Reached, Stop> {
        loop {
            let Some(stretch) = self.grid.stretches.get(position.pc, self.warp.id) else {
                self.visit(position.pc, self.grid.steps);
                return Ok(Reached::Instruction(position.pc));
            };
            if !self.grid.observer.passes_over(self.warp.id, position, stretch) {
                return Ok(Reached::Instruction(position.pc));
            }
            let changed = operations::execute(simd, &stretch.operations, &mut self.warp.registers, self.shared);
            self.grid.changes += u64::from(changed);
            self.grid.steps += u64::from(stretch.steps) + 1;
            let (end, lanes) = (stretch.end, self.warp.threads);
            let (group, mut next) = (Group { lanes, position: position.at(end) }, Some(end.next()));
            match stretch.then {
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
        if steps >= STEPS_TO_WARM_UP {
            self.warm_up(pc);
        }
    }

    #[cold]
    fn warm_up(&mut self, pc: Pc) {
        let (code, warps) = (&self.grid.executable.steps, self.grid.launch.warps_per_block());
        let Stretches { starts, all, made } = &mut self.grid.stretches;
        starts.resize(code.len(), Start { first: u32::MAX / 2, visits: 0, idle: Idle::default() });
        let start = &mut starts[pc.index()];
        start.visits = start.visits.saturating_add(1);
        if start.visits <= VISITS_TO_WARM_UP * warps || self.grid.executable.kernel.is_machine_code() {
            return;
        } else if start.first as usize >= all.len() {
            start.first = all.len() as u32;
            all.resize_with(all.len() + warps as usize, || None);
        }
        let id = std::mem::replace(made, *made + 1);
        let mut path = self.path_from(pc);
        path.leaders.iter().chain([&pc]).for_each(|leader| self.grid.visited[leader.index()] = true);
        fuse::addresses(&mut path.items, self.grid.executable, &self.warp.registers);
        scratch::rename(&mut path.items, self.grid.executable);
        let (operations, accesses) = operations::lower(path.items, &self.grid.shared_layout);
        let Step { action, guard, .. } = &code[path.end.index()];
        let then = match (action, guard) {
            (Action::Branch(target), _) => Then::Branch(*guard, *target),
            (Action::LoadWord(word), None) => Then::Load(*word),
            (Action::StoreWord(word), None) => Then::Store(*word),
            (Action::PlainBarrier, None) => Then::Barrier,
            (Action::Exit, None) => Then::Exit,
            _ => Then::Other,
        };

        let (start, warp) = (&mut self.grid.stretches.starts[pc.index()], self.warp.id.index);
        if operations.is_empty() && !path.parts && matches!(then, Then::Barrier | Then::Exit) {
            let (steps, barrier) = (path.steps + 1, matches!(then, Then::Barrier).then_some(path.end));
            if start.idle.warps == 0 || (start.idle.steps, start.idle.barrier) == (steps, barrier) {
                start.idle = Idle { warps: start.idle.warps | 1 << warp, steps, barrier };
            }
        }
        self.grid.stretches.all[(start.first + warp) as usize] =
            Some(Stretch { id, accesses, operations, steps: path.steps, end: path.end, then });
    }
}
