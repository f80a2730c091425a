//! Blocks start in ascending order and run to their end, one at a time. More start only while those that run
//! seem to wait, and then all take turns.

use ir::Op;

use super::block::{Block, Turn};
use super::deadlock::Watch;
use super::{Policy, Switch};
use crate::outcome::Stop;
use crate::step::Grid;
use crate::{BlockId, Deadlock, Fault, Gap, Observer, Wait};

/// What the largest GPUs hold at once. Blocks that wait for more than these wait for ever there too.
const MAX_RESIDENT_WARPS: u32 = 160 * 64;
/// Rounds after which another block starts, even if nobody seems to wait for it.
const ROUNDS_TO_ADMIT: u32 = 256;
/// Later blocks may overtake held lanes until so many warps are resident.
const OVERTAKING_WARPS: u32 = 128;
pub(super) const STEPS_IN_A_PULSE: u64 = 1 << 14;

/// The blocks that run, and the storage of those that have ended.
#[derive(Default)]
struct Residents {
    running: Vec<Block>,
    spare: Vec<Block>,
    started: u32,
}

/// What came of giving every running block a turn.
#[derive(Default)]
struct Round {
    finished: bool,
    spun: bool,
    busy: bool,
}

pub(super) fn run(
    grid: &mut Grid<impl Observer>,
    policy: &mut Policy,
    watch: &mut Watch,
    only: Option<&mut dyn Iterator<Item = u32>>,
) -> Result<(), Stop> {
    if grid.launch.blocks().saturating_mul(grid.launch.warps_per_block().into()) > u32::MAX.into() {
        return Err(gap("the launch is past the limit of 2^32 warps".into()));
    } else if let Some(blocks) = only {
        return run_apart(grid, policy, blocks);
    }
    let (mut blocks, mut rounds) = (Residents::default(), 0u32);
    while !blocks.running.is_empty() || blocks.admit(grid, policy, 1) {
        pulse(grid, policy, blocks.started - 1)?;
        let changes = grid.changes;
        let round = blocks.take_turns(grid, policy)?;
        if policy.steering.as_ref().is_some_and(|steering| steering.holds_any()) {
            if !round.busy {
                blocks.overtake_or_release(grid, policy)?;
            }
            watch.reset();
            continue;
        }
        rounds = if round.finished { 1 } else { rounds.wrapping_add(1) };
        // Doubling keeps the polling of a grid-wide barrier linear in the number of blocks.
        let (is_quiet, as_many_again) = (changes == grid.changes && !round.finished, blocks.running.len());
        let wanted = if is_quiet && round.spun { as_many_again } else { rounds.is_multiple_of(ROUNDS_TO_ADMIT).into() };
        if blocks.admit(grid, policy, wanted) || !is_quiet {
            watch.reset();
        } else if watch.proves_endless(grid, &mut blocks.running) {
            watch.reset();
            let let_go = policy.model.is_independent()
                && blocks.running.iter_mut().fold(false, |any, block| any | block.stop_waiting_to_rejoin());
            if !let_go && !blocks.admit(grid, policy, as_many_again) {
                return Err(deadlock(grid, &blocks.running, grid.launch.blocks() - u64::from(blocks.started)));
            }
        }
    }
    Ok(())
}

fn run_apart(
    grid: &mut Grid<impl Observer>,
    policy: &mut Policy,
    blocks: &mut dyn Iterator<Item = u32>,
) -> Result<(), Stop> {
    let (mut block, code) = (Block::new(grid, 0), &grid.executable.kernel.code);
    let has_atomics = || code.iter().any(|instruction| matches!(instruction.op, Op::Atomic(_)));
    for index in blocks {
        block.start(grid, BlockId { index, slot: 0 });
        for turn in 2.. {
            pulse(grid, policy, index)?;
            match block.take_turn(grid, policy)? {
                Turn::Finished => break,
                // By then the serial schedule has started another block, which may take this one's tickets.
                Turn::Paused { spun: false } if turn == ROUNDS_TO_ADMIT && has_atomics() => {
                    return Err(gap("a block is overtaken".into()));
                }
                Turn::Paused { spun: false } => {}
                _ => return Err(gap("a block waits".into())),
            }
        }
        grid.observer.block_finished(block.id);
    }
    Ok(())
}

#[inline(always)]
pub(super) fn pulse(grid: &mut Grid<impl Observer>, policy: &mut Policy, block: u32) -> Result<(), Stop> {
    if grid.steps > policy.max_steps {
        return Err(Gap::past_steps(policy.max_steps).into());
    } else if grid.steps >= policy.next_pulse {
        policy.next_pulse = grid.steps + STEPS_IN_A_PULSE;
        grid.observer.pulse(block).map_err(gap)?;
    }
    Ok(())
}

impl Residents {
    /// Starts up to `count` more blocks, and says whether it started any.
    fn admit(&mut self, grid: &mut Grid<impl Observer>, policy: &mut Policy, count: usize) -> bool {
        let room = (MAX_RESIDENT_WARPS / grid.launch.warps_per_block()) as usize - self.running.len();
        let count = count.min(room).min(grid.launch.blocks() as usize - self.started as usize);
        for _ in 0..count {
            let slot = self.running.len() as u32;
            let mut block = self.spare.pop().unwrap_or_else(|| Block::new(grid, slot));
            block.start(grid, BlockId { index: self.started, ..block.id });
            if let Some(steering) = &mut policy.steering {
                steering.start(block.id, block.warps.len());
            }
            self.running.push(block);
            self.started += 1;
        }
        count > 0
    }

    fn take_turns(&mut self, grid: &mut Grid<impl Observer>, policy: &mut Policy) -> Result<Round, Stop> {
        let (mut round, mut index) = (Round::default(), 0);
        while let Some(block) = self.running.get_mut(index) {
            match block.take_turn(grid, policy)? {
                Turn::Finished => {
                    grid.observer.block_finished(block.id);
                    self.spare.push(self.running.remove(index));
                    round.finished = true;
                    continue;
                }
                Turn::Paused { spun } => (round.spun, round.busy) = (round.spun | spun, round.busy | !spun),
                Turn::Held => {}
                Turn::Stuck => return Err(deadlock(grid, std::slice::from_ref(block), 0)),
            }
            index += 1;
        }
        Ok(round)
    }

    /// Nobody can get further while the held lanes wait, except in blocks that have yet to start.
    fn overtake_or_release(&mut self, grid: &mut Grid<impl Observer>, policy: &mut Policy) -> Result<(), Stop> {
        let has_room = self.running.len() < (OVERTAKING_WARPS / grid.launch.warps_per_block()) as usize;
        if has_room && self.admit(grid, policy, 1) {
            return Ok(());
        }
        let steering = policy.steering.as_mut().expect("lanes are held");
        for Switch { warp, group, .. } in
            steering.release(grid.changes).ok_or_else(|| gap("the run was given up".into()))?
        {
            let block = self.running.iter_mut().find(|block| block.id == warp.block);
            block.expect("a block with held lanes runs").release(warp.index, *group);
        }
        grid.care = policy.care();
        Ok(())
    }
}

fn gap(message: String) -> Stop {
    Gap { message, position: None }.into()
}

fn deadlock<O>(grid: &Grid<O>, blocks: &[Block], unstarted_blocks: u64) -> Stop {
    let waiters: Vec<_> =
        blocks.iter().flat_map(|block| &block.warps).flat_map(|warp| warp.waiters(&grid.executable.kernel)).collect();
    let spins = waiters.iter().any(|waiter| matches!(waiter.wait, Wait::Spin { .. }));
    let polled = if spins { super::deadlock::polled(grid) } else { Vec::new() };
    Fault::Deadlock(Deadlock { waiters, unstarted_blocks, polled }).into()
}
