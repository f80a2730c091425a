//! Replays a launch under a tracer, and tells the statements of a few warps from the rest.

use ir::Kernel;
use machine::{BlockId, Group, Memory, Plan, Strategy, Traced, WarpId};

use super::action::MemoryMap;
use crate::search::{ReferenceRun, Replayer, Trial};
use crate::settings::Scheduling;
use checks::GlobalTaint;
use checks::LaunchContext;

/// A block's linear index, and a warp in it.
pub(super) type Warp = (u32, u32);

/// Parted lanes run an instruction each, so a replay may take so many times the steps of the reference run, and a few more.
const SLOWDOWN: u64 = 40;
const SPARE_STEPS: u64 = 2_000_000;

/// A launch that has been undone, to be replayed under a tracer.
pub(super) struct Session<'a> {
    pub replayer: Replayer<'a>,
    pub context: LaunchContext<'a>,
    pub places: MemoryMap<'a>,
}

impl<'a> Session<'a> {
    pub fn new(reference: ReferenceRun<'a>, memory: &'a mut Memory, taint: &'a mut GlobalTaint) -> Session<'a> {
        let context = reference.job.context;
        let places = MemoryMap::new(reference.job.context, memory);
        Session { replayer: Replayer::new(reference, memory, taint), context, places }
    }

    pub fn longest_run(&self) -> u64 {
        SLOWDOWN * self.replayer.reference.outcome.warp_instructions + SPARE_STEPS
    }

    /// About how many steps the launch takes before the last of `warps` starts.
    pub fn steps_before(&self, warps: &[Warp]) -> u64 {
        let block = warps.iter().map(|(block, _)| u64::from(*block)).max().unwrap_or(0);
        self.replayer.reference.outcome.warp_instructions.div_ceil(self.context.launch.blocks()) * block
    }
}

/// `None` if the run did not end within about `max_steps`.
pub(super) fn replay(
    replayer: &mut Replayer,
    scheduling: &Scheduling,
    max_steps: u64,
    tracer: &mut dyn FnMut(&Traced),
) -> Option<Trial> {
    let mut strategy = scheduling.token.as_ref().and_then(|token| token.strategy(replayer.reference.job.ticket.name));
    replayer.run(Plan {
        model: scheduling.model,
        fallthrough_first: scheduling.fallthrough_first,
        strategy: strategy.as_deref_mut().map(|strategy| strategy as &mut dyn Strategy),
        max_steps: Some(max_steps),
        tracer: Some(tracer),
        ..Plan::default()
    })
}

pub(super) fn warp_of(step: &Traced) -> Warp {
    (step.warp.block.index, step.warp.index)
}

pub(super) fn warp_id((block, index): Warp) -> WarpId {
    WarpId { block: BlockId { index: block, slot: 0 }, index }
}

/// Numbers the statements that some warps run. One statement may be several of the machine's instructions.
pub(super) struct StatementCounter<'a> {
    kernel: &'a Kernel,
    warps: &'a [Warp],
    last: Option<(usize, Group)>,
    pub statements: u64,
    /// Of all warps.
    pub instructions: u64,
}

/// A step of a watched warp.
#[derive(Clone, Copy)]
pub(super) struct Watched {
    /// Which of the warps it is.
    pub warp: usize,
    pub number: u64,
    pub begins_statement: bool,
}

impl<'a> StatementCounter<'a> {
    pub fn new(kernel: &'a Kernel, warps: &'a [Warp]) -> StatementCounter<'a> {
        StatementCounter { kernel, warps, last: None, statements: 0, instructions: 0 }
    }

    pub fn see(&mut self, step: &Traced) -> Option<Watched> {
        self.instructions += 1;
        let warp = self.warps.iter().position(|warp| *warp == warp_of(step))?;
        let Group { lanes, position } = step.group;
        let last = self.last.replace((warp, step.group));
        let begins_statement = last.is_none_or(|(last_warp, last)| {
            (last_warp, last.lanes, last.position.pc.next()) != (warp, lanes, position.pc)
                || !self.kernel.share_statement(last.position.pc, position.pc)
        });
        self.statements += u64::from(begins_statement);
        Some(Watched { warp, number: self.statements - 1, begins_statement })
    }
}
