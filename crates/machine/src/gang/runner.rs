//! Runs one block after another, each as a few gangs that take turns between barriers.

use std::ops::Range;

use ir::{InitialValue, Op, Pc, Tally};

use super::atomic::{Sequence, Updates};
use super::compute::Calculator;
use super::control::{Context, Gang};
use super::locate::Storage;
use super::matrix::Workspace;
use super::program::Program;
use super::shapes::Shaped;
use super::values::Form;
use super::{Doubt, Monitor};

use crate::schedule::initial_values;
use crate::{Executable, Launch, Memory, Position, Registers, WarpId};

/// Runs the blocks of one launch that one thread gets.
pub struct Runner<'a> {
    gangs: Vec<Gang>,
    common: Common<'a>,
}

/// Who else may be at the memory that a runner's atomics update.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Nobody: it gets all the blocks, in their order.
    Alone,
    /// Other runners. So it only lists its updates of global memory, and doubts one whose result is read.
    Parallel,
}

/// What a runner's blocks have done.
pub struct Totals {
    pub warp_instructions: u64,
    /// For each instruction, the lowest block that came to it; `u32::MAX` if none did.
    pub first_blocks: Vec<u32>,
}

/// What all the gangs of a runner share.
pub(super) struct Common<'a> {
    pub executable: &'a Executable,
    pub program: &'a Program,
    pub launch: &'a Launch,
    pub storage: Storage<'a>,
    pub calculator: Calculator,

    /// One warp's registers, for what only the plain step can compute.
    pub scratch: Option<Registers>,
    pub workspace: Option<Box<Workspace>>,
    pub sequence: Sequence,
    pub updates: Option<Updates>,
    pub block: u32,
    /// How many threads at the barrier have a true and a false predicate for it.
    pub ayes: u32,
    pub noes: u32,
    /// Of loops, in this block.
    pub turns: u32,
    /// Whether a gang has more than one warp.
    pub is_wide: bool,
    pub totals: Totals,
}

impl Common<'_> {
    /// For instructions that so many warps have run, of which only the last can lead elsewhere.
    #[inline(always)]
    pub fn count(&mut self, instructions: Range<Pc>, warps: u64) {
        let instructions = instructions.start.index()..instructions.end.index();
        self.totals.warp_instructions += warps * instructions.len() as u64;
        if self.totals.first_blocks.get(instructions.start).is_some_and(|first| self.block < *first) {
            self.totals.first_blocks[instructions].iter_mut().for_each(|first| *first = self.block.min(*first));
        }
    }
}

impl<'a> Runner<'a> {
    /// `None` if gangs do not run this kernel. `width` is the most warps in one.
    pub fn new(
        executable: &'a Executable,
        launch: &'a Launch,
        memory: &'a Memory,
        width: usize,
        sharing: Sharing,
    ) -> Option<Runner<'a>> {
        let program = executable.gang_program()?;
        let warps = launch.warps_per_block() as usize;
        let instructions = program.code.len();
        let mut calculator = Calculator::new(instructions, warps.div_ceil(width));
        let mut gangs = Vec::new();
        for first_warp in (0..warps).step_by(width) {
            let mut gang = Gang::new(program, launch, first_warp, width.min(warps - first_warp));
            for &(_, initial) in &executable.kernel.initial_values {
                let row = |warp: usize| {
                    initial_values::row(
                        initial,
                        launch,
                        WarpId { index: (first_warp + warp) as u32, ..WarpId::default() },
                    )
                };
                let value = match initial {
                    InitialValue::Special(_) => {
                        calculator.shapes.intern(&Vec::from_iter((0..gang.values.warps).map(row)))?
                    }
                    _ => Shaped::uniform(row(0)[0]),
                };
                gang.values.forms.push(Form::shaped(value));
            }
            gang.values.forms.push(Form::ZERO);
            gangs.push(gang);
        }

        let common = Common {
            executable,
            program,
            launch,
            storage: Storage::new(&executable.kernel, launch, memory),
            calculator,
            scratch: None,
            workspace: None,
            sequence: Sequence::default(),
            updates: (sharing == Sharing::Parallel).then(Updates::default),
            block: 0,
            ayes: 0,
            noes: 0,
            turns: 0,
            is_wide: width.min(warps) > 1,
            totals: Totals { warp_instructions: 0, first_blocks: vec![u32::MAX; instructions] },
        };
        Some(Runner { gangs, common })
    }

    /// Shared memory is not cleared for the block, so the monitor must doubt a read of what it has not written.
    pub fn run_block(&mut self, block: u32, monitor: &mut dyn Monitor) -> Result<(), Doubt> {
        let Runner { gangs, common } = self;
        let kernel = &common.executable.kernel;
        (common.block, common.turns) = (block, 0);
        let index = common.launch.block_index(block);
        for gang in gangs.iter_mut() {
            gang.start(common.program);
            for &(slot, axis) in &common.program.block_indices {
                gang.values.forms[slot.index()] = Form::shaped(Shaped::uniform(index[axis]));
            }
        }
        loop {
            common.sequence.clear();
            (common.ayes, common.noes) = (0, 0);
            let mut after: Option<Position> = None;
            for gang in gangs.iter_mut().filter(|gang| gang.is_live()) {
                let instruction_set = common.executable.instruction_set;
                instruction_set.run(Context { gang, common, monitor })?;
                let position = gang.paths.running.position;
                if gang.is_live() && *after.get_or_insert(position) != position {
                    return Err(Doubt::Other("warps meet at different barriers"));
                }
            }
            let Some(after) = after else { return Ok(()) };
            monitor.block_synchronised()?;
            if let Op::Barrier(ir::Barrier { reduction: Some(reduction), .. }) = &kernel.code[after.pc.index() - 1].op {
                let result = match reduction.tally {
                    Tally::Count => common.ayes,
                    Tally::All => u32::from(common.noes == 0).wrapping_neg(),
                    Tally::Any => u32::from(common.ayes > 0).wrapping_neg(),
                };
                let slot = common.program.slots.of_register(reduction.result);
                gangs
                    .iter_mut()
                    .for_each(|gang| gang.values.forms[slot.index()] = Form::shaped(Shaped::uniform(result)));
            }
        }
    }

    pub fn listed_updates(&self) -> usize {
        self.common.updates.as_ref().map_or(0, Updates::len)
    }

    /// The updates that it has listed since the last call.
    pub fn take_updates(&mut self) -> Updates {
        self.common.updates.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn warp_instructions(&self) -> u64 {
        self.common.totals.warp_instructions
    }

    pub fn finish(self) -> Totals {
        self.common.totals
    }
}
