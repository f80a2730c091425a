//! Goes round a block's warps, in ascending order, for as long as any can run.
//!
//! The usual barrier needs no bookkeeping: whole warps come to one instruction until all have, and go on from it. So
//! the rounds keep such warps themselves, as a set and one position.

use super::Scheduler;
use super::block::Block;
use super::warp::Halt;
use crate::memory::aligned;
use crate::outcome::Stop;
use crate::simd::{Simd, Vectorized};
use crate::step::Grid;
use crate::{Group, Observer, Position, lanes};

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

        while std::mem::take(&mut ran) {
            round.ahead = u32::MAX;
            while let index @ ..32 = (round.ahead & self.block.live_warps & !round.parked.warps).trailing_zeros() {
                let from = (round.ready.warps & 1 << index != 0).then_some(round.ready.position);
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
