//! Proves from the state that blocks in loops will never end.
//!
//! While nothing changes memory, blocks cannot affect each other. If each then comes back to a state that it was
//! in before, it will do so for ever. Only the `loop_slice` of the code run in between is compared,
//! so a loop that counts its own turns is caught too. Copies are taken at doubling intervals (Brent's method).
//!
//! A state with the time in it never comes back. So while all is quiet the clock runs ever faster, which also cuts
//! delay loops short, and threads that still poll memory after an hour of it are taken to poll for ever.

use ir::{Instruction, Kernel, Op, Pc, WITHIN_BLOCK, mbarrier};

use super::block::Block;
use super::loop_slice::LoopSlice;
use crate::memory::aligned;
use crate::step::Grid;
use crate::{AllocationId, MemoryObject, StalledPhase, Waiter, first_lane};

/// In ticks, which are nanoseconds. It is odd, so that the low bits keep moving, and a 32-bit clock does not lap.
const MAX_SKIP: u64 = 500_000_001;
const ROUNDS_TO_DOUBLE_SKIP: u64 = 8;
const ROUNDS_IN_AN_HOUR: u64 = 3600 * 1_000_000_000 / MAX_SKIP;
/// Following values through the stack is slow. So it begins after so many quiet rounds, and lasts for so many accesses
/// for each of them, which is a small part of what a busy loop makes.
const ROUNDS_TO_FOLLOW_STACK: u64 = 64;
const FOLLOWED_ACCESSES: u64 = 256;

/// Looks for a state that quiet blocks come back to.
#[derive(Default)]
pub(super) struct LivelockWatch {
    /// What the grid's `visited` held before it was last cleared.
    visited_earlier: Vec<bool>,
    quiet_rounds: u64,
    /// Those of them in which the clock was read.
    timed_rounds: u64,
    /// An earlier state of each block that has not come back to it yet.
    earlier: Vec<Option<Block>>,
}

impl LivelockWatch {
    pub fn reset(&mut self) {
        (self.quiet_rounds, self.timed_rounds) = (0, 0);
        self.earlier.clear();
    }

    /// To be called after each of an unbroken run of rounds that changed no memory.
    pub fn proves_endless<O>(&mut self, grid: &mut Grid<O>, blocks: &mut [Block]) -> bool {
        self.quiet_rounds += 1;
        if std::mem::take(&mut grid.read_clock) {
            self.timed_rounds += 1;
            grid.idle_time += (1 << (self.timed_rounds / ROUNDS_TO_DOUBLE_SKIP).min(32)).min(MAX_SKIP);
        }
        if !self.earlier.is_empty() {
            let code = recent(grid);
            let polls =
                |(_, instruction): &(Pc, &Instruction)| instruction.op.order().is_some_and(|order| order.reads_flag);
            if self.timed_rounds > ROUNDS_IN_AN_HOUR && code.iter().any(polls) {
                return true;
            }
            let loop_slice = LoopSlice::of(&code, blocks, |pc| grid.last_object(pc).is_none());
            for (earlier, block) in self.earlier.iter_mut().zip(&*blocks) {
                earlier.take_if(|earlier| loop_slice.are_same(earlier, block));
            }
            if self.earlier.iter().all(Option::is_none) {
                return true;
            }
        }
        if self.quiet_rounds.is_power_of_two() && self.quiet_rounds > 1 {
            let budget =
                if self.quiet_rounds < ROUNDS_TO_FOLLOW_STACK { 0 } else { self.quiet_rounds * FOLLOWED_ACCESSES };
            blocks.iter_mut().flat_map(|block| &mut block.warps).for_each(|warp| warp.state.stack.follow(budget));
            self.earlier = blocks.iter().cloned().map(Some).collect();
            self.visited_earlier = self.ever_visited(grid);
            grid.visited.fill(false);
        }
        false
    }

    /// For each instruction, whether any lane has come to it.
    pub fn ever_reached<O>(&self, grid: &Grid<O>) -> Vec<bool> {
        reached(&grid.executable.kernel, &self.ever_visited(grid)).map(|instruction| instruction.is_some()).collect()
    }

    fn ever_visited<O>(&self, grid: &Grid<O>) -> Vec<bool> {
        let mut visited = grid.visited.clone();
        visited.iter_mut().zip(&self.visited_earlier).for_each(|(now, earlier)| *now |= earlier);
        visited
    }
}

/// The instructions that have run since the last copy was taken.
fn recent<'k, O>(grid: &Grid<'k, O>) -> Vec<(Pc, &'k Instruction)> {
    let all = (0..).map(Pc).zip(reached(&grid.executable.kernel, &grid.visited));
    all.filter_map(|(pc, instruction)| Some((pc, instruction?))).collect()
}

/// The global memory that the loops of a proven deadlock poll.
pub(super) fn polled<O>(grid: &Grid<O>) -> Vec<AllocationId> {
    let polls = |op: &Op| !matches!(op, Op::Store(_)) && op.order().is_some_and(|order| order.is_strong());
    let allocation = |(pc, instruction): (Pc, &Instruction)| match grid.last_object(pc) {
        Some(MemoryObject::Global(id)) if polls(&instruction.op) => Some(id),
        _ => None,
    };
    recent(grid).into_iter().filter_map(allocation).collect()
}

/// The state of the `mbarrier` that `waiter` polls, if it polls one.
pub(super) fn stalled_phase<O>(grid: &mut Grid<O>, blocks: &mut [Block], waiter: Waiter) -> Option<StalledPhase> {
    let Op::Load(load) = &grid.executable.kernel[waiter.group.position.pc].op else { return None };
    let block = blocks.iter_mut().find(|block| block.id == waiter.warp.block).filter(|_| load.order.on_mbarrier)?;
    let registers = &block.warps[waiter.warp.index as usize].state.registers;
    let address = registers.address(&load.address, first_lane(waiter.group.lanes)) & !u64::from(!WITHIN_BLOCK);
    let (variable, region) = (0..).zip(grid.shared_layout.regions()).find(|(_, region)| region.holds(address, 8))?;
    let offset = (address - region.base) as u32;
    // Between turns, a cluster keeps its blocks' memory.
    let keeper = (grid.launch.blocks_per_cluster() > 1).then_some(block.id);
    let state =
        grid.peers.view(aligned(&mut block.shared), &grid.shared_layout, keeper, variable).load(offset as usize, 8);
    let completed = grid.peers.phases(block.id, address);
    Some(StalledPhase { waiter, variable, offset, completed, outstanding: mbarrier::outstanding(state) })
}

/// Each instruction, if it is in the straight code that starts at a `visited` one.
fn reached<'k>(kernel: &'k Kernel, visited: &[bool]) -> impl Iterator<Item = Option<&'k Instruction>> {
    (0..).map(Pc).zip(&kernel.code).scan(false, |falls_through, (pc, instruction)| {
        let has_run = *falls_through || visited[pc.index()];
        *falls_through = has_run && instruction.successors(pc)[..] == [pc.next()];
        Some(has_run.then_some(instruction))
    })
}
