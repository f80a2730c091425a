//! A block's warps, barriers and shared memory, in storage that serves one block after another.

use ir::{InitialValue, Reg};

use super::Scheduler;
use super::barrier::Barriers;
use super::divergence::Divergence;
use super::initial_values;
use super::rounds::Rounds;
use super::warp::Warp;
use crate::outcome::Stop;
use crate::step::{Grid, SpinWatch, WarpState};
use crate::{ALL_LANES, BlockId, Group, Observer, Registers, Row, WARP_SIZE, WarpId};

/// How a block's turn ended.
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

/// A resident block.
#[derive(Clone)]
pub(super) struct Block {
    pub id: BlockId,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    /// A bit for each warp that has not exited.
    pub live_warps: u32,
    pub is_new: bool,
    is_held: bool,
    pub shared: Vec<u8>,
    /// The presets to write again when this storage serves another block.
    per_block_values: Vec<(Reg, InitialValue)>,
}

impl Block {
    /// Storage for one block after another.
    pub fn new<O>(grid: &Grid<O>, slot: u32) -> Block {
        let kernel = &grid.executable.kernel;
        let id = BlockId { index: 0, slot };
        let warp = |index| {
            let id = WarpId { block: id, index };
            let mut registers = Registers::new(kernel.register_count);
            for &(reg, initial) in &kernel.initial_values {
                registers[reg] = initial_values::row(initial, grid.launch, id);
            }
            grid.executable
                .invariants
                .order
                .iter()
                .for_each(|pc| grid.executable.compute(*pc, &mut registers, ALL_LANES));
            let threads = !ALL_LANES.unbounded_shl(grid.launch.threads_per_block() - index * WARP_SIZE as u32);
            let state = WarpState { id, threads, registers, stack: Default::default(), spin: SpinWatch::default() };
            Warp { state, lanes: Divergence::new(grid.model), counted_at_barrier: false }
        };
        Block {
            id,
            warps: (0..grid.launch.warps_per_block()).map(warp).collect(),
            barriers: Barriers::default(),
            live_warps: 0,
            is_new: false,
            is_held: false,
            shared: vec![0; grid.shared_layout.bytes + align_of::<Row>()],
            per_block_values: kernel
                .initial_values
                .iter()
                .copied()
                .filter(|(_, initial)| initial_values::differs_between_blocks(*initial))
                .collect(),
        }
    }

    pub fn start(&mut self, grid: &mut Grid<impl Observer>, id: BlockId) {
        (self.id, self.live_warps, self.is_new) = (id, u32::MAX >> (32 - self.warps.len()), true);
        if !self.barriers.are_idle() {
            self.barriers = Barriers::default();
        }
        self.shared.fill(0);
        grid.peers.start(grid.launch, id, self.shared.len());
        for warp in &mut self.warps {
            warp.lanes.live = warp.state.threads;
            warp.state.id.block = id;
            grid.executable.unset.iter().for_each(|reg| warp.state.registers[*reg] = Row::splat(0));
            warp.state.stack.clear();
            warp.state.spin = SpinWatch::default();
        }
        for &(reg, initial) in &self.per_block_values {
            let row = initial_values::row(initial, grid.launch, WarpId { block: id, index: 0 });
            self.warps.iter_mut().for_each(|warp| warp.state.registers[reg] = row);
        }
        grid.observer.block_started(id);
    }

    /// Goes round the warps until none can run, except for lanes that have paused in this turn.
    pub fn take_turn(&mut self, grid: &mut Grid<impl Observer>, scheduler: &mut Scheduler) -> Result<Turn, Stop> {
        if self.is_held {
            return Ok(Turn::Held);
        }
        if !self.is_new {
            self.warps.iter_mut().for_each(|warp| warp.lanes.wake_resting());
        }
        grid.peers.trade_shared(grid.launch, self.id, &mut self.shared);
        let spun = grid.executable.instruction_set.run_narrow(Rounds { block: self, grid, scheduler })?;
        grid.peers.trade_shared(grid.launch, self.id, &mut self.shared);
        grid.changes += u64::from(grid.peers.count_arrivals(self.id, self.warps.iter().map(|warp| warp.lanes.live)));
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
    pub fn settle(
        &mut self,
        grid: &mut Grid<impl Observer>,
        scheduler: &mut Scheduler,
        index: usize,
    ) -> Result<(), Stop> {
        let exited = self.warps[index].lanes.live == 0;
        self.live_warps &= !(u32::from(exited) << index);
        if self.barriers.arrive(grid, &mut self.warps[index])? || exited && !self.barriers.are_idle() {
            self.barriers.complete(grid, scheduler, self.id, &mut self.warps, self.live_warps.count_ones());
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
