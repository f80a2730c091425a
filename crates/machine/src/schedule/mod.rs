//! Who runs next, among lanes, warps and blocks.
//!
//! A [`Model`] says what lanes that part may do. The default schedule keeps lanes together, and runs warps and blocks
//! in ascending order, each until it waits. Every other schedule is that one with some lanes held back: see `steering`.

mod barrier;
mod block;
mod deadlock;
mod divergence;
mod essentials;
mod grid;
mod meeting;
mod model;
mod presets;
mod rounds;
mod steering;
mod warp;

pub use divergence::Standing;
pub use model::Model;
use steering::Steering;
pub use steering::{Held, Point, Strategy, Switch};

use crate::memory::SharedLayout;
use crate::outcome::Stop;
use crate::step::{Care, Grid};
use crate::{Executable, Group, Launch, Memory, Observer, Outcome, Registers, WarpId};

/// How a launch is to be run.
#[derive(Default)]
pub struct Plan<'a> {
    pub model: Model,
    /// At a branch that parts lanes, those that do not take it go first.
    pub fallthrough_first: bool,
    pub strategy: Option<&'a mut dyn Strategy>,
    /// Past about so many warp instructions the launch ends with a gap.
    pub max_steps: Option<u64>,
    pub tracer: Option<&'a mut dyn FnMut(&Traced)>,
    /// Only these blocks run, each by itself. One that waits for anything ends the launch with a gap.
    pub blocks: Option<&'a mut dyn Iterator<Item = u32>>,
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
struct Policy<'a> {
    model: Model,
    fallthrough_first: bool,
    steering: Option<Steering<'a>>,
    max_steps: u64,
    tracer: Option<&'a mut dyn FnMut(&Traced)>,
    /// The count of steps at which the observer's pulse is next due.
    next_pulse: u64,
}

impl Policy<'_> {
    fn care(&self) -> Care {
        match &self.steering {
            _ if self.tracer.is_some() => Care::Everything,
            Some(steering) if !steering.is_spent() => Care::Choices,
            _ => Care::None,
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
    let Plan { model, fallthrough_first, strategy, max_steps, tracer, blocks } = plan;
    let (steering, max_steps) =
        (strategy.map(|strategy| Steering::new(strategy, model)), max_steps.unwrap_or(u64::MAX));
    let mut policy =
        Policy { model, fallthrough_first, steering, max_steps, tracer, next_pulse: grid::STEPS_IN_A_PULSE };
    let instructions = executable.steps.len();
    let mut grid = Grid {
        executable,
        launch,
        model,
        memory,
        observer,
        shared_layout: SharedLayout::new(&executable.kernel, launch.shared_bytes),
        hints: vec![Grid::<()>::NO_HINT; instructions],
        touched: Default::default(),
        visited: vec![false; instructions + 1],
        stretches: Default::default(),
        care: policy.care(),
        changes: 0,
        steps: 0,
        idle_time: 0,
        read_clock: false,
        output: Vec::new(),
    };
    let mut watch = deadlock::Watch::default();
    let end = match grid::run(&mut grid, &mut policy, &mut watch, blocks) {
        Ok(()) => Ok(None),
        Err(Stop::Fault(fault)) => Ok(Some(*fault)),
        Err(Stop::Gap(gap)) => Err(*gap),
    };
    Outcome {
        end,
        warp_instructions: grid.steps,
        reached: watch.ever_reached(&grid),
        output: grid.output,
        touched: grid.touched.into_iter().collect(),
        switches: policy.steering.map(Steering::into_switches).unwrap_or_default(),
    }
}
