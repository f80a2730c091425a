//! Who runs next, among lanes, warps and blocks.
//!
//! A [`Model`] says what lanes that part may do. The default schedule keeps lanes together, and runs warps and blocks
//! in ascending order, each until it waits. Every other schedule is that one with some lanes held back: see `delays`.

mod barrier;
mod block;
mod collective;
mod deadlock;
mod delays;
mod divergence;
mod grid;
pub(crate) mod initial_values;
mod loop_slice;
mod model;
mod rounds;
mod warp;

use delays::DelayScheduler;
pub use delays::{Held, Point, Strategy, Switch};
use std::collections::BTreeSet;

use deadlock::LivelockWatch;
pub use divergence::Standing;
use grid::{Ending, Residents};
pub use model::Model;

use crate::memory::{MemoryRef, SharedLayout};
use crate::outcome::Stop;
use crate::step::{Grid, Peers, StopLevel};
use crate::{AllocationId, Executable, Fault, Group, Launch, Memory, Observer, Outcome, Registers, WarpId};

/// How a launch is to be run.
#[derive(Default)]
pub struct Plan<'a> {
    pub model: Model,
    /// At a branch that parts lanes, those that do not take it go first.
    pub fallthrough_first: bool,
    pub strategy: Option<&'a mut dyn Strategy>,
    /// Past about so many warp instructions the launch ends as unsupported.
    pub max_steps: Option<u64>,
    pub tracer: Option<&'a mut dyn FnMut(&Traced)>,

    /// Runs only these blocks, in this order.
    pub blocks: Option<Vec<u32>>,
    /// What the clock reads at the start.
    pub start_time: u64,
    /// Whether something outside the launch may yet write what its loops poll. Then it pauses instead of waiting for ever.
    pub may_wait: bool,
    /// Goes on from such a pause, under the default schedule.
    pub resume: Option<Resumable>,
}

/// A launch that has paused to let others write what it polls.
pub struct Resumable(Box<Paused>);

struct Paused {
    is_stuck: bool,
    blocks: Residents,
    watch: LivelockWatch,
    visited: Vec<bool>,
    touched: BTreeSet<AllocationId>,
    peers: Peers,
    steps: u64,
    changes: u64,
}

impl Resumable {
    /// Whether it is proved that it cannot end by itself. Then its outcome is that deadlock.
    pub fn is_stuck(&self) -> bool {
        self.0.is_stuck
    }

    /// Others may have written what it polls, so the search for a state that it comes back to starts afresh.
    pub fn note_outside_change(&mut self) {
        self.0.watch.reset();
    }

    /// How often it has changed memory so far.
    pub fn changes(&self) -> u64 {
        self.0.changes
    }
}

/// A warp instruction that is about to run.
pub struct Traced<'a> {
    pub warp: WarpId,
    pub group: Group,
    pub registers: &'a Registers,
    /// The lanes that wait for their turn, and where; the next to go on comes first.
    pub suspended: Vec<Group>,
    /// The lanes that are to rejoin, and where; the innermost come first.
    pub joins: Vec<Group>,
    pub standing: Standing,
}

/// A plan at work.
struct Scheduler<'a> {
    model: Model,
    fallthrough_first: bool,
    delays: Option<DelayScheduler<'a>>,
    max_steps: u64,
    tracer: Option<&'a mut dyn FnMut(&Traced)>,
    /// The count of steps at which the observer's pulse is next due.
    next_poll: u64,
    sample: Option<Vec<u32>>,
    may_wait: bool,
}

impl Scheduler<'_> {
    fn stop_level(&self) -> StopLevel {
        match &self.delays {
            _ if self.tracer.is_some() => StopLevel::Everything,
            Some(delays) if !delays.is_spent() => StopLevel::Choices,
            _ => StopLevel::None,
        }
    }
}

/// Runs a kernel to its end. No size in `launch` may be 0, and a block has at most 1024 threads.
pub fn launch(
    executable: &Executable,
    launch: &Launch,
    plan: Plan,
    memory: &mut Memory,
    observer: &mut impl Observer,
) -> Outcome {
    run(executable, launch, plan, MemoryRef::Exclusive(memory), None, observer)
}

/// Runs only `blocks`, each by itself, while other threads may run others. One that waits for anything, or uses the
/// heap, ends it as unsupported.
pub fn launch_blocks(
    executable: &Executable,
    launch: &Launch,
    plan: Plan,
    memory: &Memory,
    blocks: &mut dyn Iterator<Item = u32>,
    observer: &mut impl Observer,
) -> Outcome {
    run(executable, launch, plan, MemoryRef::Shared(memory), Some(blocks), observer)
}

fn run<'a>(
    executable: &'a Executable,
    launch: &'a Launch,
    plan: Plan,
    memory: MemoryRef<'a>,
    blocks: Option<&mut dyn Iterator<Item = u32>>,
    observer: &'a mut impl Observer,
) -> Outcome {
    let Plan { model, fallthrough_first, strategy, max_steps, tracer, start_time, may_wait, resume, blocks: sample } =
        plan;
    let delays = strategy.map(|strategy| DelayScheduler::new(strategy, model));
    let max_steps = max_steps.unwrap_or(u64::MAX);
    let mut scheduler = Scheduler {
        model,
        fallthrough_first,
        delays,
        max_steps,
        tracer,
        may_wait,
        sample,
        next_poll: grid::STEPS_BETWEEN_POLLS,
    };
    let instructions = executable.steps.len();
    let mut grid = Grid {
        executable,
        launch,
        model,
        memory,
        arguments: launch.arguments.clone(),
        observer,
        peers: Peers::default(),
        shared_layout: SharedLayout::new(&executable.kernel, launch.shared_bytes),
        hints: vec![Grid::<()>::NO_HINT; instructions],
        touched: Default::default(),
        visited: vec![false; instructions + 1],

        stop_level: scheduler.stop_level(),
        changes: 0,
        steps: 0,
        idle_time: start_time,
        repeats: false,
        read_clock: false,
        output: Vec::new(),
    };
    let mut watch = LivelockWatch::default();
    let mut residents = Residents::default();
    if let Some(Resumable(paused)) = resume {
        (residents, watch) = (paused.blocks, paused.watch);
        (grid.visited, grid.touched) = (paused.visited, paused.touched);
        (grid.steps, grid.changes, grid.peers) = (paused.steps, paused.changes, paused.peers);
    }
    let ending = grid::run(&mut grid, &mut scheduler, &mut watch, &mut residents, blocks);
    let reached = watch.ever_reached(&grid);
    let is_stuck =
        matches!(&ending, Err(Stop::Fault(fault)) if matches!(&**fault, Fault::Deadlock(it) if !it.polled.is_empty()));
    let resumable = (may_wait && is_stuck || matches!(ending, Ok(Ending::Paused))).then(|| {
        Resumable(Box::new(Paused {
            is_stuck,
            blocks: residents,
            watch,
            visited: grid.visited,
            touched: grid.touched.clone(),
            peers: grid.peers,
            steps: grid.steps,
            changes: grid.changes,
        }))
    });
    let end = match ending {
        Ok(_) => Ok(None),
        Err(Stop::Fault(fault)) => Ok(Some(*fault)),
        Err(Stop::Unsupported(unsupported)) => Err(*unsupported),
    };
    Outcome {
        end,
        resumable,
        end_time: grid.steps + grid.idle_time,
        warp_instructions: grid.steps,

        reached,
        output: grid.output,
        touched: grid.touched.into_iter().collect(),
        switches: scheduler.delays.map(DelayScheduler::into_switches).unwrap_or_default(),
    }
}
