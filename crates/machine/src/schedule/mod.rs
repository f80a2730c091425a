//! The `volta` model under its default schedule: who runs next, among lanes, warps and blocks.
//!
//! Blocks start in ascending order and run to their end, one at a time. More start only while those that run
//! seem to wait, and then all take turns.

mod barrier;
mod block;
mod deadlock;
mod divergence;
mod presets;
mod warp;

use block::{Block, Turn};
use deadlock::Watch;

use crate::memory::SharedLayout;
use crate::outcome::Stop;
use crate::step::Grid;
use crate::{BlockId, Deadlock, Executable, Fault, Gap, Memory, Observer, Outcome, WARP_SIZE};

/// What the largest GPUs hold at once. Blocks that wait for more than these wait for ever there too.
const MAX_RESIDENT_WARPS: u32 = 160 * 64;
/// Rounds after which another block starts, even if nobody seems to wait for it.
const ROUNDS_TO_ADMIT: u32 = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of the dynamic shared array.
    pub shared_bytes: u32,
    /// The kernel's parameters, each at its offset.
    pub arguments: Vec<u8>,
    /// The address of the workspace for `grid.sync()`; 0 unless the launch is cooperative.
    pub grid_workspace: u64,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().fold(1, |all: u64, size| all.saturating_mul((*size).into()))
    }

    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().fold(1, |all: u32, size| all.saturating_mul(*size))
    }

    pub fn warps_per_block(&self) -> u32 {
        self.threads_per_block().div_ceil(WARP_SIZE as u32)
    }

    pub fn block_index(&self, linear: u32) -> [u32; 3] {
        coordinates(linear, self.grid)
    }

    pub fn thread_index(&self, linear: u32) -> [u32; 3] {
        coordinates(linear, self.block)
    }
}

fn coordinates(linear: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [linear % width, linear / width % height, linear / width / height]
}

/// Runs a kernel to its end. No size in `launch` may be 0, and a block has at most 1024 threads.
pub fn launch(executable: &Executable, launch: &Launch, memory: &mut Memory, observer: &mut impl Observer) -> Outcome {
    let instructions = executable.steps.len();
    let mut grid = Grid {
        executable,
        launch,
        memory,
        observer,
        shared_layout: SharedLayout::new(&executable.kernel, launch.shared_bytes),
        hints: vec![0; instructions],
        visited: vec![false; instructions + 1],
        changes: 0,
        steps: 0,
        output: Vec::new(),
    };
    let end = match run_blocks(&mut grid) {
        Ok(()) => Ok(None),
        Err(Stop::Fault(fault)) => Ok(Some(*fault)),
        Err(Stop::Gap(gap)) => Err(*gap),
    };
    Outcome { end, warp_instructions: grid.steps, output: grid.output }
}

/// The blocks that run, and the storage of those that have ended.
#[derive(Default)]
struct Residents {
    running: Vec<Block>,
    spare: Vec<Block>,
    started: u32,
}

impl Residents {
    /// Starts up to `count` more blocks, and says whether it started any.
    fn admit(&mut self, grid: &mut Grid<impl Observer>, count: usize) -> bool {
        let room = (MAX_RESIDENT_WARPS / grid.launch.warps_per_block()) as usize - self.running.len();
        let count = count.min(room).min(grid.launch.blocks() as usize - self.started as usize);
        for _ in 0..count {
            let mut block = self.spare.pop().unwrap_or_else(|| Block::new(grid, self.running.len() as u32));
            block.start(grid, BlockId { index: self.started, ..block.id });
            self.running.push(block);
            self.started += 1;
        }
        count > 0
    }
}

fn run_blocks(grid: &mut Grid<impl Observer>) -> Result<(), Stop> {
    if grid.launch.blocks().saturating_mul(grid.launch.warps_per_block().into()) > u32::MAX.into() {
        return Err(Gap { message: "the launch is past the limit of 2^32 warps".into(), position: None }.into());
    }
    let (mut blocks, mut watch, mut rounds) = (Residents::default(), Watch::default(), 0u32);
    while !blocks.running.is_empty() || blocks.admit(grid, 1) {
        let (changes, mut any_finished, mut any_spun) = (grid.changes, false, false);
        let mut index = 0;
        while let Some(block) = blocks.running.get_mut(index) {
            match block.take_turn(grid)? {
                Turn::Finished => {
                    grid.observer.block_finished(block.id);
                    blocks.spare.push(blocks.running.remove(index));
                    (any_finished, rounds) = (true, 0);
                    continue;
                }
                Turn::Paused { spun } => any_spun |= spun,
                Turn::Stuck => return Err(deadlock(grid, std::slice::from_ref(block), 0)),
            }
            index += 1;
        }
        rounds += 1;
        // Doubling keeps the polling of a grid-wide barrier linear in the number of blocks.
        let (is_quiet, as_many_again) = (changes == grid.changes && !any_finished, blocks.running.len());
        let wanted = if is_quiet && any_spun { as_many_again } else { rounds.is_multiple_of(ROUNDS_TO_ADMIT).into() };
        if blocks.admit(grid, wanted) || !is_quiet {
            watch.reset();
        } else if watch.proves_endless(grid, &blocks.running) {
            watch.reset();
            let let_go = blocks.running.iter_mut().fold(false, |any, block| any | block.stop_waiting_to_rejoin());
            if !let_go && !blocks.admit(grid, as_many_again) {
                return Err(deadlock(grid, &blocks.running, grid.launch.blocks() - u64::from(blocks.started)));
            }
        }
    }
    Ok(())
}

fn deadlock<O>(grid: &Grid<O>, blocks: &[Block], unstarted_blocks: u64) -> Stop {
    let waiters =
        blocks.iter().flat_map(|block| &block.warps).flat_map(|warp| warp.waiters(&grid.executable.kernel)).collect();
    Fault::Deadlock(Deadlock { waiters, unstarted_blocks }).into()
}
