//! One block's turn: its warps run in ascending order, each until it waits.

use ir::{Preset, Reg};

use super::barrier::Barriers;
use super::divergence::Divergence;
use super::presets;
use super::warp::{Halt, Warp};
use super::{Model, Policy};
use crate::outcome::Stop;
use crate::simd::{Simd, Vectorized};
use crate::step::{Grid, SpinWatch, WarpState};
use crate::{ALL_LANES, BlockId, Group, Observer, Position, Registers, Row, WARP_SIZE, WarpId, lanes};

pub(super) enum Turn {
    Finished,
    /// Some lanes are in loops, and can go on.
    Paused {
        spun: bool,
    },
    /// Nothing can run until held lanes are released.
    Held,
    /// Every live lane waits for another.
    Stuck,
}

#[derive(Clone)]
pub(super) struct Block {
    pub id: BlockId,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    live_warps: u32,
    is_held: bool,
    shared: Vec<u8>,
    /// The presets to write again when this storage serves another block.
    own_presets: Vec<(Reg, Preset)>,
}

impl Block {
    /// Storage for one block after another.
    pub fn new<O>(grid: &Grid<O>, model: Model, slot: u32) -> Block {
        let (kernel, id) = (&grid.executable.kernel, BlockId { index: 0, slot });
        let warp = |index| {
            let (id, mut registers) = (WarpId { block: id, index }, Registers::new(kernel.register_count));
            for &(reg, preset) in &kernel.presets {
                registers[reg] = presets::row(preset, grid.launch, id);
            }
            grid.executable
                .invariants
                .order
                .iter()
                .for_each(|pc| grid.executable.compute(*pc, &mut registers, ALL_LANES));
            let state = WarpState { id, registers, stack: Default::default(), spin: SpinWatch::default() };
            Warp {
                state,
                lanes: Divergence::new(model),
                counted_at_barrier: false,
                kept: vec![None; grid.executable.kept_accesses],
            }
        };
        Block {
            id,
            warps: (0..grid.launch.warps_per_block()).map(warp).collect(),
            barriers: Barriers::default(),
            live_warps: 0,
            is_held: false,
            shared: vec![0; grid.shared_layout.bytes + align_of::<Row>()],
            own_presets: kernel
                .presets
                .iter()
                .copied()
                .filter(|(_, preset)| presets::differs_between_blocks(*preset))
                .collect(),
        }
    }

    pub fn start(&mut self, grid: &mut Grid<impl Observer>, id: BlockId) {
        (self.id, self.live_warps) = (id, self.warps.len() as u32);
        if !self.barriers.are_idle() {
            self.barriers = Barriers::default();
        }
        self.shared.fill(0);
        for warp in &mut self.warps {
            let threads_from_here = grid.launch.threads_per_block() - warp.state.id.index * WARP_SIZE as u32;
            warp.lanes.start(!ALL_LANES.unbounded_shl(threads_from_here));
            warp.state.id.block = id;
            warp.state.stack.clear();
            warp.state.spin = SpinWatch::default();
        }
        for &(reg, preset) in &self.own_presets {
            let row = presets::row(preset, grid.launch, WarpId { block: id, index: 0 });
            self.warps.iter_mut().for_each(|warp| warp.state.registers[reg] = row);
        }
        grid.observer.block_started(id);
    }

    /// Goes round the warps until none can run, except for lanes that have paused in this turn.
    pub fn take_turn(&mut self, grid: &mut Grid<impl Observer>, policy: &mut Policy) -> Result<Turn, Stop> {
        if self.is_held {
            return Ok(Turn::Held);
        }
        self.warps.iter_mut().for_each(|warp| warp.lanes.wake_resting());
        let spun = grid.executable.instruction_set.run(Rounds { block: self, grid, policy })?;
        Ok(match self.live_warps {
            0 => Turn::Finished,
            _ if self.warps.iter().any(|warp| !warp.lanes.resting.is_empty()) => Turn::Paused { spun },
            _ if self.warps.iter().any(|warp| warp.lanes.held != 0) => {
                self.is_held = true;
                Turn::Held
            }
            _ => Turn::Stuck,
        })
    }

    /// Counts warp `index` in if it stands at a barrier, and releases what then lacks nobody.
    #[inline(never)]
    fn settle(&mut self, grid: &mut Grid<impl Observer>, policy: &mut Policy, index: usize) -> Result<(), Stop> {
        let exited = self.warps[index].lanes.live == 0;
        self.live_warps -= u32::from(exited);
        if self.barriers.arrive(grid, &mut self.warps[index])? || exited && !self.barriers.are_idle() {
            self.barriers.complete(grid, policy, self.id, &mut self.warps, self.live_warps);
        }
        Ok(())
    }

    /// Hands the parked warps over to the barriers.
    #[inline(never)]
    fn unpark(
        &mut self,
        grid: &mut Grid<impl Observer>,
        policy: &mut Policy,
        parking: &mut Parking,
    ) -> Result<(), Stop> {
        for index in lanes(std::mem::take(&mut parking.warps)) {
            self.warps[index].unpark(parking.position);
            self.settle(grid, policy, index)?;
        }
        Ok(())
    }

    pub fn release(&mut self, warp: u32, group: Group) {
        self.is_held = false;
        self.warps[warp as usize].lanes.release(group);
    }

    /// Says whether any lanes were waiting to rejoin.
    pub fn stop_waiting_to_rejoin(&mut self) -> bool {
        self.warps.iter_mut().fold(false, |any, warp| any | warp.lanes.let_go(ALL_LANES, ALL_LANES))
    }
}

/// The usual barrier needs no bookkeeping: whole warps come to one instruction, until all have.
#[derive(Default)]
struct Parking {
    warps: u32,
    position: Position,
}

/// Goes round a block's warps for as long as any can run, and says whether any lanes seemed to spin.
struct Rounds<'r, 'g, 'p, O> {
    block: &'r mut Block,
    grid: &'r mut Grid<'g, O>,
    policy: &'r mut Policy<'p>,
}

impl<O: Observer> Vectorized for Rounds<'_, '_, '_, O> {
    type Output = Result<bool, Stop>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Self::Output {
        let Rounds { block, grid, policy } = self;
        let (mut any_spun, mut ran, mut parking) = (false, true, Parking::default());
        // A row of words then lies in whole cache lines.
        let aligned = block.shared.as_ptr().align_offset(align_of::<Row>());
        while std::mem::take(&mut ran) {
            for index in 0..block.warps.len() {
                let warp = &mut block.warps[index];
                if parking.warps & 1 << index != 0 || !warp.lanes.can_run() {
                    continue;
                }
                ran = true;
                match warp.take_turn(simd, grid, policy, &mut block.shared[aligned..])? {
                    Halt::Parked(position) => {
                        if parking.warps != 0 && parking.position != position {
                            block.unpark(grid, policy, &mut parking)?;
                        }
                        parking = Parking { warps: parking.warps | 1 << index, position };
                    }
                    Halt::Waiting { spun } => {
                        any_spun |= spun;
                        if parking.warps != 0 && !warp.lanes.at_barrier.is_empty() {
                            block.unpark(grid, policy, &mut parking)?;
                        }
                        block.settle(grid, policy, index)?;
                    }
                }
                if parking.warps != 0 && !block.barriers.are_idle() {
                    block.unpark(grid, policy, &mut parking)?;
                } else if parking.warps != 0 && parking.warps.count_ones() == block.live_warps {
                    grid.observer.block_synchronised(block.id, std::mem::take(&mut parking.warps));
                }
            }
        }
        block.unpark(grid, policy, &mut parking)?;
        Ok(any_spun)
    }
}
