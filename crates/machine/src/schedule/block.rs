//! One block's turn: its warps run in ascending order, each until it waits.

use ir::{Preset, Reg};

use super::barrier::Barriers;
use super::divergence::Divergence;
use super::presets;
use super::warp::Warp;
use super::{Model, Policy};
use crate::outcome::Stop;
use crate::step::{Grid, SpinWatch, WarpState};
use crate::{ALL_LANES, BlockId, Group, Observer, Registers, WARP_SIZE, WarpId};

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
            let state = WarpState { id, registers, stack: Default::default(), spin: SpinWatch::default() };
            Warp { state, lanes: Divergence::new(model), counted_at_barrier: false }
        };
        Block {
            id,
            warps: (0..grid.launch.warps_per_block()).map(warp).collect(),
            barriers: Barriers::default(),
            live_warps: 0,
            is_held: false,
            shared: vec![0; grid.shared_layout.bytes],
            own_presets: kernel
                .presets
                .iter()
                .copied()
                .filter(|(_, preset)| presets::differs_between_blocks(*preset))
                .collect(),
        }
    }

    pub fn start(&mut self, grid: &mut Grid<impl Observer>, id: BlockId) {
        (self.id, self.barriers, self.live_warps) = (id, Barriers::default(), self.warps.len() as u32);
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
        let (mut spun, mut ran) = (false, true);
        while std::mem::take(&mut ran) {
            for index in 0..self.warps.len() {
                let warp = &mut self.warps[index];
                if !warp.lanes.can_run() {
                    continue;
                }
                ran = true;
                spun |= warp.take_turn(grid, policy, &mut self.shared)?;
                let exited = warp.lanes.live == 0;
                self.live_warps -= u32::from(exited);
                if self.barriers.arrive(grid, warp)? || exited {
                    self.barriers.complete(grid, policy, self.id, &mut self.warps, self.live_warps);
                }
            }
        }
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

    pub fn release(&mut self, warp: u32, group: Group) {
        self.is_held = false;
        self.warps[warp as usize].lanes.release(group);
    }

    /// Says whether any lanes were waiting to rejoin.
    pub fn stop_waiting_to_rejoin(&mut self) -> bool {
        self.warps.iter_mut().fold(false, |any, warp| any | warp.lanes.let_go(ALL_LANES, ALL_LANES))
    }
}
