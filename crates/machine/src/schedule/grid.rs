//! Blocks start in ascending order and run to their end, one at a time. More start only while those that run
//! seem to wait, and then all take turns. The blocks of a cluster start together.

use ir::Op;

use super::block::{Block, Turn};
use super::deadlock::LivelockWatch;
use super::{Scheduler, Switch};
use crate::outcome::Stop;
use crate::step::Grid;
use crate::{BlockId, Deadlock, Fault, Observer, Unsupported, Wait};

/// What the largest GPUs hold at once.
const MAX_RESIDENT_WARPS: u32 = 160 * 64;
/// Rounds after which another block starts, even if nobody seems to wait for it.
const ROUNDS_TO_ADMIT: u32 = 256;
/// Rounds in which no block ends, after which a launch that may wait lets others run.
const ROUNDS_TO_PAUSE: u32 = 64;
/// Later blocks may overtake held lanes until so many warps are resident.
const OVERTAKING_WARPS: u32 = 128;
pub(super) const STEPS_BETWEEN_POLLS: u64 = 1 << 14;

/// The blocks that run, and the storage of those that have ended.
#[derive(Default)]
pub(super) struct Residents {
    running: Vec<Block>,
    /// Those that have ended in a cluster that has not.
    lingering: Vec<Block>,
    spare: Vec<Block>,
    started: u32,
}

/// How a run without a fault ends.
pub(super) enum Ending {
    Finished,
    /// Its loops have polled for long, and others should get a turn.
    Paused,
}

/// What came of giving every running block a turn.
#[derive(Default)]
struct GridRound {
    finished: bool,
    spun: bool,
    busy: bool,
}

pub(super) fn run(
    grid: &mut Grid<impl Observer>,
    scheduler: &mut Scheduler,
    watch: &mut LivelockWatch,
    blocks: &mut Residents,
    only: Option<&mut dyn Iterator<Item = u32>>,
) -> Result<Ending, Stop> {
    if grid.launch.blocks().saturating_mul(grid.launch.warps_per_block().into()) > u32::MAX.into() {
        return Err(unsupported("the launch is past the limit of 2^32 warps".into()));
    } else if let Some(blocks) = only {
        return run_isolated(grid, scheduler, blocks).map(|()| Ending::Finished);
    }

    let mut rounds = 0u32;
    while !blocks.running.is_empty() || blocks.admit(grid, scheduler, 1) {
        poll(grid, scheduler, blocks.started - 1)?;
        let changes = grid.changes;
        let round = blocks.take_turns(grid, scheduler)?;
        let repeats = std::mem::take(&mut grid.repeats);
        if scheduler.delays.as_ref().is_some_and(|delays| delays.holds_any()) {
            if !round.busy || repeats {
                blocks.overtake_or_release(grid, scheduler)?;
            }
            watch.reset();
            continue;
        }
        rounds = if round.finished { 1 } else { rounds.wrapping_add(1) };
        // Doubling keeps the polling of a grid-wide barrier linear in the number of blocks.
        let is_quiet = changes == grid.changes && !round.finished;
        let as_many_again = blocks.running.len();
        let wanted = if is_quiet && round.spun || repeats && !round.finished {
            as_many_again
        } else {
            rounds.is_multiple_of(ROUNDS_TO_ADMIT).into()
        };
        if blocks.admit(grid, scheduler, wanted) || !is_quiet {
            watch.reset();
        } else if watch.proves_endless(grid, &mut blocks.running) {
            watch.reset();
            let let_go = scheduler.model.is_independent()
                && blocks.running.iter_mut().fold(false, |any, block| any | block.stop_waiting_to_rejoin());
            if !let_go && !blocks.admit(grid, scheduler, as_many_again) {
                return Err(deadlock(grid, &mut blocks.running, grid.launch.blocks() - u64::from(blocks.started)));
            }
        }
        if scheduler.may_wait && (round.spun || repeats) && rounds.is_multiple_of(ROUNDS_TO_PAUSE) {
            return Ok(Ending::Paused);
        }
    }
    Ok(Ending::Finished)
}

fn run_isolated(
    grid: &mut Grid<impl Observer>,
    scheduler: &mut Scheduler,
    blocks: &mut dyn Iterator<Item = u32>,
) -> Result<(), Stop> {
    let mut block = Block::new(grid, 0);
    let code = &grid.executable.kernel.code;
    let has_atomics = || code.iter().any(|instruction| matches!(instruction.op, Op::Atomic(_)));
    for index in blocks {
        block.start(grid, BlockId { index, slot: 0 });
        for turn in 2.. {
            poll(grid, scheduler, index)?;
            match block.take_turn(grid, scheduler)? {
                Turn::Finished => break,
                // By then the serial schedule has started another block, which may take this one's tickets.
                Turn::Paused { spun: false } if (turn == ROUNDS_TO_ADMIT || grid.repeats) && has_atomics() => {
                    return Err(unsupported("a block is overtaken".into()));
                }
                Turn::Paused { spun: false } => {}
                _ => return Err(unsupported("a block waits".into())),
            }
        }
        grid.observer.block_finished(block.id);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn poll(grid: &mut Grid<impl Observer>, scheduler: &mut Scheduler, block: u32) -> Result<(), Stop> {
    if grid.steps > scheduler.max_steps {
        return Err(Unsupported::past_steps(scheduler.max_steps).into());
    } else if grid.steps >= scheduler.next_poll {
        scheduler.next_poll = grid.steps + STEPS_BETWEEN_POLLS;
        grid.observer.poll(block).map_err(unsupported)?;
    }
    Ok(())
}

impl Residents {
    /// Starts up to `count` more blocks, and says whether it started any.
    fn admit(&mut self, grid: &mut Grid<impl Observer>, scheduler: &mut Scheduler, count: usize) -> bool {
        let capacity = grid.launch.limits.resident_blocks.unwrap_or(MAX_RESIDENT_WARPS / grid.launch.warps_per_block());
        let size = grid.launch.blocks_per_cluster() as usize;
        let room = (capacity as usize / size).max(1) * size - self.running.len() - self.lingering.len();
        let all = scheduler.sample.as_ref().map_or(grid.launch.blocks() as usize, Vec::len);
        let count = count.next_multiple_of(size).min(room).min(all - self.started as usize);
        for _ in 0..count {
            let slot = (self.running.len() + self.lingering.len()) as u32;
            let mut block = self.spare.pop().unwrap_or_else(|| Block::new(grid, slot));
            let in_turn = grid.launch.block_in_turn(self.started);
            let index = scheduler.sample.as_ref().map_or(in_turn, |sample| sample[self.started as usize]);
            block.start(grid, BlockId { index, ..block.id });
            if let Some(delays) = &mut scheduler.delays {
                delays.start(block.id, block.warps.len());
            }
            self.running.push(block);
            self.started += 1;
        }
        count > 0
    }

    fn take_turns(&mut self, grid: &mut Grid<impl Observer>, scheduler: &mut Scheduler) -> Result<GridRound, Stop> {
        let mut round = GridRound::default();
        let mut index = 0;
        while let Some(block) = self.running.get_mut(index) {
            match block.take_turn(grid, scheduler)? {
                Turn::Finished => {
                    grid.observer.block_finished(block.id);
                    self.retire(index, grid.launch.blocks_per_cluster());
                    round.finished = true;
                    continue;
                }
                Turn::Paused { spun } => (round.spun, round.busy) = (round.spun | spun, round.busy | !spun),
                Turn::Held => {}
                Turn::Stuck => return Err(deadlock(grid, std::slice::from_mut(block), 0)),
            }
            index += 1;
        }
        Ok(round)
    }

    /// The next cluster takes the slots of a whole one, in the same order.
    fn retire(&mut self, index: usize, cluster_size: u32) {
        let block = self.running.remove(index);
        let cluster = block.id.slot / cluster_size;
        let is_member = |other: &Block| other.id.slot / cluster_size == cluster;
        if cluster_size == 1 {
            return self.spare.push(block);
        }
        self.lingering.push(block);
        if !self.running.iter().any(is_member) {
            self.lingering.sort_by_key(|other| std::cmp::Reverse(other.id.slot));
            self.spare.extend(self.lingering.extract_if(.., |other| is_member(other)));
        }
    }

    /// Nobody can get further while the held lanes wait, except in blocks that have yet to start.
    fn overtake_or_release(&mut self, grid: &mut Grid<impl Observer>, scheduler: &mut Scheduler) -> Result<(), Stop> {
        let has_room = self.running.len() < (OVERTAKING_WARPS / grid.launch.warps_per_block()) as usize;
        if has_room && self.admit(grid, scheduler, 1) {
            return Ok(());
        }
        let delays = scheduler.delays.as_mut().expect("lanes are held");
        for Switch { warp, group, .. } in
            delays.release(grid.changes).ok_or_else(|| unsupported("the run was given up".into()))?
        {
            let block = self.running.iter_mut().find(|block| block.id == warp.block);
            block.expect("a block with held lanes runs").release(warp.index, *group);
        }
        grid.stop_level = scheduler.stop_level();
        Ok(())
    }
}

fn unsupported(message: String) -> Stop {
    Unsupported { message, position: None }.into()
}

fn deadlock<O>(grid: &mut Grid<O>, blocks: &mut [Block], unstarted_blocks: u64) -> Stop {
    let waiters: Vec<_> =
        blocks.iter().flat_map(|block| &block.warps).flat_map(|warp| warp.waiters(&grid.executable.kernel)).collect();
    let spins = waiters.iter().any(|waiter| matches!(waiter.wait, Wait::Spin { .. }));
    let polled = if spins { super::deadlock::polled(grid) } else { Vec::new() };
    let phases = waiters.iter().filter_map(|waiter| super::deadlock::stalled_phase(grid, blocks, *waiter)).collect();
    Fault::Deadlock(Deadlock { waiters, unstarted_blocks, polled, phases }).into()
}
