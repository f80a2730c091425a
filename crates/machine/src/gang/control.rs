//! A gang's step: runs it to its next barrier, or to its end.

use ir::{Barrier, Copies, Op, Pc};

use super::local::Local;
use super::paths::{NOWHERE, Paths};
use super::program::Program;
use super::runner::Common;
use super::slots::SlotSet;
use super::values::{Form, Values, Writers};
use super::{Doubt, GANG_WARPS, Masks, Monitor, NOBODY, active, warps_of, without};
use crate::memory::Stack;
use crate::simd::{Simd, Vectorized};
use crate::step::{Pause, SpinWatch};
use crate::{ALL_LANES, Launch, Position, Row, WARP_SIZE};

/// Only the plain step can prove that a loop never ends, so it gets a block that takes so many turns.
const MAX_TURNS: u32 = 1 << 23;
const TURNS_BETWEEN_POLLS: u32 = 1 << 12;
const MAX_CALL_DEPTH: u32 = 256;
const BARRIERS: u32 = 16;

/// Warps that run side by side.
pub(super) struct Gang {
    pub first_warp: u32,
    /// The lanes that exist.
    pub threads: Masks,
    /// The same if its last warp had all 32.
    pub whole_warps: Masks,
    pub values: Values,
    pub paths: Paths,
    pub local: Local,
    pub spins: [SpinWatch; GANG_WARPS],
    unset: Vec<Masks>,
}

/// Everything that one gang's instructions can touch.
pub(super) struct Context<'c, 'a> {
    pub gang: &'c mut Gang,
    pub common: &'c mut Common<'a>,
    pub monitor: &'c mut dyn Monitor,
}

impl Gang {
    pub fn new(program: &Program, launch: &Launch, first_warp: usize, warps: usize) -> Gang {
        let threads = |warp: usize| {
            let before = ((first_warp + warp) * WARP_SIZE) as u32;
            if warp < warps { !ALL_LANES.unbounded_shl(launch.threads_per_block() - before) } else { 0 }
        };
        Gang {
            first_warp: first_warp as u32,
            threads: std::array::from_fn(threads),
            whole_warps: std::array::from_fn(|warp| if warp < warps { ALL_LANES } else { 0 }),
            values: Values::new(warps, program.slots.variables as usize),
            paths: Paths::new(),
            local: Local::new(warps),
            spins: Default::default(),
            unset: Vec::new(),
        }
    }

    pub fn start(&mut self, program: &Program) {
        self.paths.start(self.threads);
        self.local.clear();
        program.unset.start(&mut self.unset);
        for reg in &program.slots.live_at_start {
            self.values.forms[program.slots.of_register(*reg).index()] = Form::ZERO;
        }
        if program.is_watched {
            self.spins = Default::default();
        }
    }

    pub fn is_live(&self) -> bool {
        self.paths.live != NOBODY
    }
}

impl Vectorized for Context<'_, '_> {
    type Output = Result<(), Doubt>;

    #[inline(always)]
    fn run(mut self, simd: impl Simd) -> Result<(), Doubt> {
        loop {
            match self.run_straight(simd)? {
                Flow::Moved => {}
                Flow::Left if self.gang.paths.resume() => {}
                Flow::Left | Flow::AtBarrier => return Ok(()),
            }
        }
    }
}

/// What has become of the running lanes.
enum Flow {
    Moved,
    /// They have exited, or wait for others.
    Left,
    AtBarrier,
}

impl Context<'_, '_> {
    /// Runs on for as long as the same lanes go from one instruction to the next.
    #[inline(always)]
    fn run_straight(&mut self, simd: impl Simd) -> Result<Flow, Doubt> {
        let Common { executable, program, .. } = *self.common;
        let running = &self.gang.paths.running;
        let masks = running.masks;
        let kept = running.kept;
        let start = running.position;
        let stop = if running.stop.stack == start.stack { running.stop.pc } else { NOWHERE.pc };
        let warps = u64::from(warps_of(&masks).count_ones());
        let mut pc = start.pc;
        let mut uncounted = pc;
        while pc != stop {
            let decoded = &program.code[pc.index()];
            if decoded.may_leave {
                self.common.count(uncounted..pc.next(), warps);
                uncounted = pc.next();
            }
            let passing;
            let mut is_guarded = false;
            let mut writers = Writers { masks: &masks, kept: &kept };
            if let Some(guard) = decoded.guard {
                passing = self.gang.values.passing(simd, &self.common.calculator.shapes, guard, &masks);
                is_guarded = passing != masks;
                if is_guarded {
                    writers = Writers { masks: &passing, kept: &SlotSet::ALL };
                }
            }
            if decoded.touches_unset {
                program.unset.step(&executable.kernel[pc], &masks, writers.masks, &mut self.gang.unset)?;
            }
            let position = start.at(pc);
            pc = pc.next();
            if decoded.is_needless || is_guarded && *writers.masks == NOBODY {
                continue;
            }
            if let Some(computation) = &decoded.computation {
                self.common.calculator.compute(simd, &mut self.gang.values, (position.pc, computation), writers);
                continue;
            }
            match &executable.kernel[position.pc].op {
                Op::Load(load) => self.load(simd, position, load, writers)?,
                Op::Store(store) => self.store(simd, position, store, writers)?,
                Op::Branch(target) if !is_guarded => {
                    if *target <= position.pc {
                        self.turn(&masks)?;
                    }
                    pc = *target;
                    uncounted = pc;
                }
                Op::Branch(target) => return self.diverge(position, *target, writers.masks).map(|()| Flow::Moved),
                Op::Barrier(barrier) if !is_guarded => {
                    return self.barrier(simd, position, barrier).map(|()| Flow::AtBarrier);
                }
                Op::Exit if !is_guarded => {
                    self.gang.paths.exit();
                    return Ok(Flow::Left);
                }
                op => {
                    let context = &mut *self;
                    let flow = simd.outlined(
                        #[inline(always)]
                        move || context.rare(simd, position, op, writers),
                    );
                    if let Some(flow) = flow? {
                        return Ok(flow);
                    }
                }
            }
        }
        self.common.count(uncounted..pc, warps);
        Ok(Flow::Left)
    }

    /// `None` if the lanes go on to the next instruction.
    #[inline(always)]
    fn rare(&mut self, simd: impl Simd, position: Position, op: &Op, writers: Writers) -> Result<Option<Flow>, Doubt> {
        let is_guarded = *writers.masks != self.gang.paths.running.masks;
        match op {
            Op::Atomic(atomic) => self.atomic(simd, position, atomic, writers)?,
            // Without a race, what a fence orders cannot show.
            Op::Fence(_) => {}
            Op::ActiveMask(result) => {
                let slot = self.common.program.slots.of_register(*result);
                let values = &mut self.gang.values;
                let first = values.open(simd, &self.common.calculator.shapes, slot, writers);
                for (warp, mask) in active(writers.masks) {
                    simd.write(&mut values.rows[first + warp], mask, &Row::splat(mask));
                }
            }
            _ if is_guarded => return Err(Doubt::Other("a guard parts lanes at an instruction that waits")),
            Op::Collective(collective) => self.collective(simd, position, collective, writers)?,
            Op::Copies(copies @ (Copies::Commit | Copies::Wait(_))) => {
                self.require_all_lanes()?;
                self.monitor.copies(self.gang.first_warp, *copies)?;
            }

            Op::Call(function) => return self.call(position, *function).map(|()| Some(Flow::Moved)),
            Op::Return => {
                let call = self.common.executable.call_stacks().caller(position);
                self.gang.paths.running.position = call.expect("only a called function returns").next();
                return self.count_turn().map(|()| Some(Flow::Moved));
            }
            _ => return Err(Doubt::Other("an instruction that only the plain step runs")),
        }
        Ok(None)
    }

    #[inline(always)]
    fn diverge(&mut self, position: Position, target: Pc, taken: &Masks) -> Result<(), Doubt> {
        let executable = self.common.executable;
        let kernel = &executable.kernel;
        let rest = without(&self.gang.paths.running.masks, taken);
        if target <= position.pc {
            // The plain step counts a turn for a warp whose running lanes all go round.
            self.turn(&std::array::from_fn(|warp| if rest[warp] == 0 { taken[warp] } else { 0 }))?;
        }
        let rejoin = match kernel.rejoin[position.pc.index()] {
            Some(pc) => position.at(pc),
            None if position.stack == NOWHERE.stack => NOWHERE,
            None => executable.call_stacks().caller(position).map_or(NOWHERE, Position::next),
        };
        // Lanes that only exit go first, so that no barrier waits for them.
        let (first, second) = match self.common.program.code[position.pc.index()].is_followed_by_exit {
            true => ((position.next(), rest), position.at(target)),
            false => ((position.at(target), *taken), position.next()),
        };
        self.gang.paths.split(&self.common.program.slots, first, second, rejoin);
        Ok(())
    }

    /// Where the plain step would let other warps run, the order of their atomics would not be ours.
    #[inline(always)]
    fn turn(&mut self, masks: &Masks) -> Result<(), Doubt> {
        let program = self.common.program;
        if program.is_watched {
            for (warp, _) in active(masks) {
                match self.gang.spins[warp].loop_turned(0) {
                    None => {}
                    Some(Pause::Busy) if !program.is_ordered => {}
                    Some(_) => return Err(Doubt::Other("a loop may be waiting")),
                }
            }
        }
        self.count_turn()
    }

    #[inline(always)]
    fn count_turn(&mut self) -> Result<(), Doubt> {
        self.common.turns += 1;
        match self.common.turns {
            MAX_TURNS.. => Err(Doubt::Other("a loop may never end")),
            turns if turns.is_multiple_of(TURNS_BETWEEN_POLLS) => {
                self.monitor.poll(self.common.totals.warp_instructions)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn barrier(&mut self, simd: impl Simd, position: Position, barrier: &Barrier) -> Result<(), Doubt> {
        let Context { gang, common, .. } = self;
        let slots = &common.program.slots;
        let has_good_id = gang.values.form(slots.of_register(barrier.id)).as_uniform().is_some_and(|id| id < BARRIERS);
        if !has_good_id || !barrier.waits || barrier.count.is_some() {
            return Err(Doubt::Other("a barrier for some of the block"));
        }
        let masks = gang.paths.running.masks;
        let count = |masks: Masks| masks.iter().map(|mask| mask.count_ones()).sum::<u32>();

        if let Some(reduction) = barrier.reduction {
            let predicate = (slots.of_register(reduction.predicate), false);
            let ayes = count(gang.values.passing(simd, &common.calculator.shapes, predicate, &masks));
            common.ayes += ayes;
            common.noes += count(masks) - ayes;
        }
        gang.paths.running.position = position.next();
        self.require_all_lanes()
    }

    #[inline(always)]
    fn require_all_lanes(&self) -> Result<(), Doubt> {
        match self.gang.paths.running.masks == self.gang.paths.live {
            true => Ok(()),
            false if self.common.is_wide => Err(Doubt::TooWide),
            false => Err(Doubt::Other("lanes that have parted wait for each other")),
        }
    }

    fn call(&mut self, position: Position, function: usize) -> Result<(), Doubt> {
        let executable = self.common.executable;
        let function = &executable.kernel.functions[function];
        let (entry, call) = executable.call_stacks().enter(position, function);
        let start = self.stack_pointer()?;
        let is_past_limit = self.common.launch.limits.stack_bytes.is_some_and(|limit| call.recursion_bytes > limit);
        if is_past_limit || call.depth > MAX_CALL_DEPTH || start > Stack::MAX_BYTES / 2 {
            return Err(Doubt::Other("calls nest deeply"));
        }
        if function.local_bytes > 0 {
            self.gang.local.forget(start..start + function.frame_bytes, &self.gang.paths.running.masks);
        }
        self.gang.paths.running.position = entry;
        Ok(())
    }

    /// The running lanes have come by the same calls, so they all have the same.
    pub fn stack_pointer(&self) -> Result<u32, Doubt> {
        let slot = self.common.program.slots.of_register(self.common.executable.kernel.stack_pointer);
        let values = &self.gang.values;
        if let Some(word) = values.form(slot).as_uniform() {
            return Ok(word);
        }
        let word = |thread| values.word(&self.common.calculator.shapes, slot, thread);
        let mut words = crate::arithmetic::threads(&self.gang.paths.running.masks).map(word);
        let first = words.next().unwrap_or(0);
        if words.all(|word| word == first) {
            Ok(first)
        } else {
            Err(Doubt::Other("lanes have stacks of different sizes"))
        }
    }
}
