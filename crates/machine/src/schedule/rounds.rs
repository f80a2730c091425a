//! Goes round a block's warps, in ascending order, for as long as any can run.
//!
//! The usual barrier needs no bookkeeping: whole warps come to one instruction until all have, and go on from it. So
//! the rounds keep such warps themselves, as a set and one position.

use ir::Pc;

use super::Scheduler;
use super::block::Block;
use super::warp::Halt;
use crate::outcome::Stop;
use crate::simd::{Simd, Vectorized};
use crate::step::{Grid, Reached, StopLevel, WarpContext};
use crate::{Group, Observer, Position, Row, lanes};

/// A block's turn, as work to compile for each instruction set.
pub(super) struct Rounds<'r, 'g, 'p, O> {
    pub block: &'r mut Block,
    pub grid: &'r mut Grid<'g, O>,
    pub scheduler: &'r mut Scheduler<'p>,
}

/// Warps whose live lanes are all at one instruction.
#[derive(Clone, Copy, Default)]
struct WarpSet {
    warps: u32,
    position: Position,
}

/// How far the rounds have come.
#[derive(Clone, Copy, Default)]
struct Round {
    /// At the start, or after the last barrier.
    ready: WarpSet,
    /// At the next one.
    parked: WarpSet,
    /// The warps that have yet to get their turn in this round.
    ahead: u32,
}

impl<O: Observer> Vectorized for Rounds<'_, '_, '_, O> {
    /// Whether any lanes seemed to spin.
    type Output = Result<bool, Stop>;

    #[inline(always)]
    fn run(mut self, simd: impl Simd) -> Self::Output {
        let mut any_spun = false;
        let mut ran = true;
        let mut round = Round::default();
        round.ready.warps = if std::mem::take(&mut self.block.is_new) { self.block.live_warps } else { 0 };
        let may_run_superblocks = self.scheduler.delays.is_none() && self.grid.stop_level == StopLevel::None;
        while std::mem::take(&mut ran) {
            round.ahead = u32::MAX;
            while let index @ ..32 = (round.ahead & self.block.live_warps & !round.parked.warps).trailing_zeros() {
                let (mut index, mut from) =
                    (index, (round.ready.warps & 1 << index != 0).then_some(round.ready.position));
                if from.is_some() && may_run_superblocks && self.is_orderly(&round) {
                    ran = true;
                    let straggler = simd.outlined(
                        #[inline(always)]
                        || run_superblocks(simd, self.block, self.grid, &mut round),
                    );
                    let Some((own, pc)) = straggler? else { continue };
                    (index, from) = (own, Some(round.ready.position.at(pc)));
                }
                round.pass(1 << index);
                let Rounds { block, grid, scheduler } = &mut self;
                let warp = &mut block.warps[index as usize];
                if from.is_some() || warp.lanes.can_run() {
                    let halt = warp.take_turn(simd, grid, scheduler, aligned(&mut block.shared), from)?;
                    (ran, any_spun) = (true, any_spun || matches!(halt, Halt::Waiting { spun: true }));
                    self.after_turn(index as usize, halt, &mut round)?;
                }
            }
        }
        self.unpark(&mut round.parked)?;
        Ok(any_spun)
    }
}

impl<O: Observer> Rounds<'_, '_, '_, O> {
    /// Whether all the live warps that have had their turn are parked, and all the others ready.
    #[inline(always)]
    fn is_orderly(&self, round: &Round) -> bool {
        let live = self.block.live_warps;
        (round.parked.warps, round.ready.warps) == (live & !round.ahead, live & round.ahead)
            && self.block.barriers.are_idle()
    }

    #[inline(always)]
    fn after_turn(&mut self, index: usize, halt: Halt, round: &mut Round) -> Result<(), Stop> {
        match halt {
            Halt::Parked(position) => {
                if round.parked.warps != 0 && round.parked.position != position {
                    self.unpark(&mut round.parked)?;
                }
                round.parked = WarpSet { warps: round.parked.warps | 1 << index, position };
            }
            Halt::Exited if self.block.barriers.are_idle() => self.block.live_warps &= !(1 << index),
            Halt::Exited | Halt::Waiting { .. } => {
                if round.parked.warps != 0 && !self.block.warps[index].lanes.at_barrier.is_empty() {
                    self.unpark(&mut round.parked)?;
                }
                self.block.settle(self.grid, self.scheduler, index)?;
            }
        }
        if round.parked.warps != 0 && !self.block.barriers.are_idle() {
            self.unpark(&mut round.parked)?;
        } else if round.parked.warps != 0 && round.parked.warps == self.block.live_warps {
            round.synchronise(self.block, self.grid);
        }
        Ok(())
    }

    /// Hands the parked warps over to the barriers.
    #[inline(always)]
    fn unpark(&mut self, parked: &mut WarpSet) -> Result<(), Stop> {
        for index in lanes(std::mem::take(&mut parked.warps)) {
            let lanes = &mut self.block.warps[index].lanes;
            lanes.at_barrier.push(Group { lanes: lanes.live, position: parked.position });
            self.block.settle(self.grid, self.scheduler, index)?;
        }
        Ok(())
    }
}

impl Round {
    /// The turn of `warps`, which are next, has come.
    #[inline(always)]
    fn pass(&mut self, warps: u32) {
        (self.ahead, self.ready.warps) = (!(u32::MAX >> warps.leading_zeros()), self.ready.warps & !warps);
    }

    #[inline(always)]
    fn synchronise(&mut self, block: &Block, grid: &mut Grid<impl Observer>) {
        grid.observer.block_synchronised(block.id, self.parked.warps);
        self.ready = WarpSet { warps: std::mem::take(&mut self.parked.warps), position: self.parked.position.next() };
    }
}

/// The same rounds in few instructions, while they are orderly and superblocks take every warp from one barrier to the next.
/// Returns the first warp for which they do not, and where it is; `None` once all have exited.
#[inline(always)]
fn run_superblocks<O: Observer>(
    simd: impl Simd,
    block: &mut Block,
    grid: &mut Grid<O>,
    state: &mut Round,
) -> Result<Option<(u32, Pc)>, Stop> {
    let mut round = *state;
    let straggler = 'laps: loop {
        let from = round.ready.position;
        let idle = grid.superblocks.idle_from(round.ready.position.pc);
        while round.ready.warps != 0 {
            let index = round.ready.warps.trailing_zeros();
            let alike = round.ready.warps & idle.warps;
            // Idle neighbours go together.
            let mut moved = alike & !alike.wrapping_add(1 << index);
            let barrier = if moved != 0 {
                grid.steps += u64::from(moved.count_ones() * idle.steps);
                idle.barrier
            } else {
                let warp = &mut block.warps[index as usize];
                let live = warp.lanes.live;
                let shared = aligned(&mut block.shared);
                if live != warp.state.threads {
                    break 'laps Some((index, from.pc));
                }
                moved = 1 << index;
                match (WarpContext { grid, shared, warp: &mut warp.state, live }).run_superblocks(simd, from)? {
                    Reached::Instruction(pc) => break 'laps Some((index, pc)),
                    Reached::Barrier(pc) => Some(pc),
                    Reached::Exit => None,
                }
            };
            match barrier.map(|pc| from.at(pc)) {
                Some(position) if round.parked.warps != 0 && round.parked.position != position => {
                    // Only the first of them is at that barrier yet, and has it still to run.
                    grid.steps -= 1 + u64::from((moved.count_ones() - 1) * idle.steps);
                    break 'laps Some((index, position.pc));
                }
                Some(position) => round.parked = WarpSet { warps: round.parked.warps | moved, position },
                None => {
                    block.live_warps &= !moved;
                    lanes(moved).for_each(|index| block.warps[index].lanes.live = 0);
                }
            }
            round.ready.warps &= !moved;
        }
        if round.parked.warps == 0 {
            break None;
        }
        round.synchronise(block, grid);
    };
    *state = round;
    Ok(straggler)
}

/// A row of words then lies in whole cache lines.
#[inline(always)]
fn aligned(shared: &mut [u8]) -> &mut [u8] {
    let skipped = shared.as_ptr().align_offset(align_of::<Row>());
    &mut shared[skipped..]
}
