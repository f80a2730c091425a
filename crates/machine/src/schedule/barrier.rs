//! A block's barriers. A thread first waits for the live lanes of its own warp; then the warp counts as arrived.
//! Before Volta the first lanes to come stand for the warp.

use ir::{Barrier, Kernel, Op, Tally};

use super::Scheduler;
use super::warp::Warp;
use crate::outcome::Stop;
use crate::step::Grid;
use crate::{ALL_LANES, BlockId, Fault, Group, Observer, Registers, Row, WARP_SIZE, first_lane, lanes};

const BARRIERS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Phase {
    arrived_warps: u32,
    /// One bit for each warp that waits.
    waiters: u32,
    /// The threads it needs; all that are live if `None`.
    count: Option<u32>,
    ayes: u32,
    noes: u32,
}

/// The state of a block's sixteen barriers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Barriers {
    phases: [Phase; BARRIERS],
    /// One bit for each barrier at which a warp has arrived.
    in_use: u32,
}

/// The barrier at which `group` stands, with its number and its count.
#[inline]
pub(super) fn operands_at<'k>(
    kernel: &'k Kernel,
    registers: &Registers,
    group: &Group,
) -> (&'k Barrier, usize, Option<u32>) {
    let Op::Barrier(barrier) = &kernel[group.position.pc].op else { unreachable!("the group stands at a barrier") };
    let lane = first_lane(group.lanes);
    (barrier, registers[barrier.id][lane] as usize, barrier.count.map(|count| registers[count][lane]))
}

impl Barriers {
    #[inline(always)]
    pub fn are_idle(&self) -> bool {
        self.in_use == 0
    }

    /// Counts `warp` in, if all its live lanes stand at one barrier. Says whether they did.
    pub fn arrive(&mut self, grid: &mut Grid<impl Observer>, warp: &mut Warp) -> Result<bool, Stop> {
        let kernel = &grid.executable.kernel;
        let registers = &warp.state.registers;
        let groups = &warp.lanes.at_barrier;
        let Some(first) = groups.first().filter(|_| !warp.counted_at_barrier) else { return Ok(false) };
        let (barrier, id, count) = operands_at(kernel, registers, first);
        let at_this_one = groups[1..].iter().filter(|group| operands_at(kernel, registers, group).1 == id);
        let present = at_this_one.fold(first.lanes, |all, group| all | group.lanes);
        if present != warp.lanes.live && !warp.lanes.model.has_stack() {
            return Ok(false);
        }
        let trap = |reason| Err(Fault::Trap { warp: warp.state.id, group: *first, reason }.into());
        let Some(phase) = self.phases.get_mut(id) else {
            return trap(format!("barrier {id}, of which there are {BARRIERS}"));
        };
        if let Some(count) = count.filter(|count| *count == 0 || !count.is_multiple_of(WARP_SIZE as u32)) {
            return trap(format!("a barrier for {count} threads, which is not a number of whole warps"));
        }
        let threads = |count: Option<u32>| count.unwrap_or(grid.launch.warps_per_block() * WARP_SIZE as u32);
        if phase.arrived_warps > 0 && threads(phase.count) != threads(count) {
            return trap(format!("barrier {id} with two counts, {} and {}", threads(phase.count), threads(count)));
        }

        phase.count = phase.count.or(count);
        phase.arrived_warps += 1;
        self.in_use |= 1 << id;
        for group in groups {
            if let Some(reduction) = operands_at(kernel, registers, group).0.reduction {
                let ayes = lanes(group.lanes).filter(|lane| registers[reduction.predicate][*lane] != 0).count() as u32;
                phase.ayes += ayes;
                phase.noes += group.lanes.count_ones() - ayes;
            }
        }
        grid.observer.barrier_reached(warp.state.id, id, barrier, groups);
        if barrier.waits {
            phase.waiters |= 1 << warp.state.id.index;
            warp.counted_at_barrier = true;
        } else {
            release(kernel, warp, phase);
        }
        Ok(true)
    }

    /// Releases every barrier that lacks nobody. `live_warps` have not exited.
    #[inline]
    pub fn complete(
        &mut self,
        grid: &mut Grid<impl Observer>,
        scheduler: &mut Scheduler,
        block: BlockId,
        warps: &mut [Warp],
        live_warps: u32,
    ) {
        for id in lanes(self.in_use) {
            let phase = self.phases[id];
            // As on hardware, a count is not lowered for warps that have exited.
            if phase.arrived_warps >= phase.count.map_or(live_warps, |count| count / WARP_SIZE as u32) {
                grid.observer.barrier_completed(block, id, phase.waiters, phase.count.is_some());
                if let (Some(delays), None) = (&mut scheduler.delays, phase.count) {
                    delays.strategy.met(block, phase.waiters, ALL_LANES);
                }
                lanes(phase.waiters).for_each(|index| release(&grid.executable.kernel, &mut warps[index], &phase));
                self.phases[id] = Phase::default();
                self.in_use &= !(1 << id);
            }
        }
    }
}

#[inline]
fn release(kernel: &Kernel, warp: &mut Warp, phase: &Phase) {
    warp.counted_at_barrier = false;
    while let Some(group) = warp.lanes.at_barrier.pop() {
        if let Op::Barrier(Barrier { reduction: Some(reduction), .. }) = &kernel[group.position.pc].op {
            let result = match reduction.tally {
                Tally::Count => phase.ayes,
                Tally::All => u32::from(phase.noes == 0).wrapping_neg(),
                Tally::Any => u32::from(phase.ayes > 0).wrapping_neg(),
            };
            warp.state.registers.write(reduction.result, group.lanes, &Row::splat(result));
        }
        warp.lanes.resume(group.next());
    }
}
