//! One warp's turn: runs its groups of lanes, and carries out branches, calls and exits.

use ir::{Function, Kernel, Op, Pc, StackEntryKind, Value};

use super::barrier::operands_at;
use super::collective::{self, Groups, by_value};
use super::divergence::Divergence;
use super::grid::poll;
use super::{Scheduler, Traced};
use crate::memory::Stack;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::step::{Flow, Grid, Pause, StopLevel, WarpContext, WarpState};
use crate::{ALL_LANES, Fault, Group, Observer, Position, Unsupported, Wait, Waiter, first_lane};

/// Far more than a GPU's stack holds.
const MAX_CALL_DEPTH: u32 = 4096;

/// A resident warp: its state, and where its lanes are.
#[derive(Clone)]
pub(super) struct Warp {
    pub state: WarpState,
    pub lanes: Divergence,
    /// All its live lanes are at a barrier, and the barrier has counted them.
    pub counted_at_barrier: bool,
}

/// How a warp's turn ended.
pub(super) enum Halt {
    /// All its live lanes have come to this plain barrier together, and are the block's to keep.
    Parked(Position),
    /// They have all exited together.
    Exited,
    /// `spun` says whether any lanes seemed to spin.
    Waiting { spun: bool },
}

impl Warp {
    /// Runs until every lane waits, rests or has exited. If the block has kept its lanes, they go on `from` there.
    #[inline(always)]
    pub fn take_turn<O: Observer>(
        &mut self,
        simd: impl Simd,
        grid: &mut Grid<O>,
        scheduler: &mut Scheduler,
        shared: &mut [u8],
        from: Option<Position>,
    ) -> Result<Halt, Stop> {
        let mut context = WarpContext { grid, shared, warp: &mut self.state, live: 0 };
        let lanes = &mut self.lanes;
        let mut spun = false;
        let mut first = from.map(|position| Group { lanes: lanes.live, position });
        loop {
            while let Some(mut group) = first.take().or_else(|| lanes.next()) {
                let stop = lanes.stop_for(&group);
                context.live = lanes.live;
                if context.grid.stop_level != StopLevel::None
                    && stop != Some(group.position.pc)
                    && !consult_scheduler(&mut context, scheduler, lanes, &mut group)
                {
                    continue;
                }
                let flow = context.advance(simd, &mut group, stop)?;
                let is_whole = group.lanes == lanes.live && !lanes.has_joins() && !spun;
                match flow {
                    Flow::PlainBarrier if is_whole && scheduler.delays.is_none() => {
                        return Ok(Halt::Parked(group.position));
                    }
                    Flow::Exit if is_whole => {
                        lanes.live = 0;
                        return Ok(Halt::Exited);
                    }
                    flow => spun |= follow(&mut context, scheduler, lanes, group, flow)?,
                }
            }
            if !lanes.has_joins() || lanes.is_stalled() || !collective::let_awaited_lanes_go(&context, lanes) {
                return Ok(Halt::Waiting { spun });
            }
        }
    }

    pub fn waiters(&self, kernel: &Kernel) -> Vec<Waiter> {
        let registers = &self.state.registers;
        let lanes = &self.lanes;
        let mut waits = Vec::new();
        for group in &lanes.at_collective {
            let unmet = collective::unmet(kernel, registers, lanes, *group);
            waits.extend(unmet.into_iter().map(|(part, mask, missing)| (part, Wait::Lanes { mask, missing })));
        }
        for group in &lanes.at_barrier {
            let (_, id, count) = operands_at(kernel, registers, group);
            waits.push((*group, Wait::Barrier { id, count }));
        }
        for group in &lanes.resting {
            let poll = self.state.spin.last_poll.filter(|_| lanes.resting.len() == 1);
            let poll = poll.or_else(|| pipeline_wait(kernel, group.position));
            waits.push((
                Group { position: poll.unwrap_or(group.position), ..*group },
                Wait::Spin { polls: poll.is_some() },
            ));
        }
        waits.extend(lanes.suspended().filter(|_| lanes.is_stalled()).map(|group| (group, Wait::Turn)));
        waits.into_iter().map(|(group, wait)| Waiter { warp: self.state.id, group, wait }).collect()
    }
}

/// The wait for a phase, a cluster or a warpgroup, if the loop at `top` goes straight to one.
fn pipeline_wait(kernel: &Kernel, top: Position) -> Option<Position> {
    let (pc, instruction) =
        (top.pc.0..).map(Pc).map(|pc| (pc, &kernel[pc])).find(|(_, it)| !matches!(it.op, Op::Compute(_)))?;
    let waits = matches!(instruction.op, Op::Handshake(_)) || instruction.op.order().is_some_and(|it| it.on_mbarrier);
    waits.then(|| top.at(pc))
}

/// Does what `flow` calls for, and says whether the lanes seemed to spin.
#[inline(never)]
fn follow<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &mut Scheduler,
    lanes: &mut Divergence,
    group: Group,
    flow: Flow,
) -> Result<bool, Stop> {
    match flow {
        Flow::Stopped => lanes.proceed(group),
        Flow::Arrived => lanes.arrive(group),
        Flow::Diverged { taken, target } => {
            let rest = Group { lanes: group.lanes & !taken, ..group }.next();
            let taken = Group { lanes: taken, position: group.position.at(target) };
            branch(context, scheduler, lanes, group.position, &mut [taken, rest]);
        }
        Flow::Control | Flow::PlainBarrier | Flow::Exit => {
            control(context, scheduler, lanes, group)?;
            // `CONT` closes a loop as a backward branch does, for the lanes that it has woken.
            let turns =
                matches!(context.kernel()[group.position.pc].op, Op::Pop { entry: StackEntryKind::Continue, .. });
            let pause = if turns { context.warp.spin.loop_turned(context.grid.changes) } else { None };
            if let Some((pause, woken)) = pause.and_then(|pause| Some((pause, lanes.next()?))) {
                return follow(context, scheduler, lanes, woken, Flow::Paused(pause));
            }
        }
        Flow::Paused(Pause::Busy) => lanes.resting.push(group),
        Flow::Paused(Pause::Repeating) => {
            context.grid.repeats = true;
            lanes.resting.push(group);
        }
        Flow::Paused(Pause::Spinning) => {
            lanes.resting.push(group);
            while scheduler.model.is_independent() && lanes.let_go(ALL_LANES, group.lanes) {}
            return Ok(true);
        }
    }
    Ok(false)
}

/// Lets the delay scheduler hold lanes of `group`, and the tracer see the rest. Says whether any are left to run.
#[inline(never)]
fn consult_scheduler<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &mut Scheduler,
    lanes: &mut Divergence,
    group: &mut Group,
) -> bool {
    let warp = context.warp.id;
    let instruction = &context.kernel()[group.position.pc];
    if let Some(delays) = scheduler.delays.as_mut().filter(|delays| delays.can_hold_at(&instruction.op)) {
        let held = delays.ask(warp, *group, instruction, &context.warp.registers, context.grid.changes);
        lanes.hold(held);
        group.lanes &= !held;
        context.grid.stop_level = scheduler.stop_level();
    }
    if let Some(tracer) = scheduler.tracer.as_mut().filter(|_| group.lanes != 0) {
        tracer(&Traced {
            warp,
            group: *group,
            registers: &context.warp.registers,
            suspended: lanes.suspended().collect(),
            joins: lanes.joins().collect(),
            standing: lanes.standing(),
        });
    }
    group.lanes != 0
}

/// Sends the lanes at `from` their ways.
fn branch<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &Scheduler,
    lanes: &mut Divergence,
    from: Position,
    parts: &mut [Group],
) {
    if scheduler.fallthrough_first {
        parts.reverse();
    }
    let rejoin = match scheduler.model.rejoin(context.kernel(), from.pc) {
        Some(pc) => Some(from.at(pc)),
        None => context.grid.executable.call_stacks().caller(from).map(Position::next),
    };
    lanes.split(parts, rejoin);
}

fn control<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &mut Scheduler,
    lanes: &mut Divergence,
    mut group: Group,
) -> Result<(), Stop> {
    let kernel = context.kernel();
    let position = group.position;
    if let guard @ Some(_) = kernel[position.pc].guard {
        let passing = group.lanes & context.warp.registers.lanes_passing(guard);
        if passing != group.lanes {
            lanes.proceed(Group { lanes: group.lanes & !passing, ..group }.next());
        }
        if passing == 0 {
            return Ok(());
        }
        group.lanes = passing;
    }
    match &kernel[position.pc].op {
        Op::Push { entry, target } => {
            if lanes.push(*entry, group.lanes, position.at(*target)) > MAX_CALL_DEPTH as usize {
                let message = format!("the reconvergence stack grows past the limit of {MAX_CALL_DEPTH} entries");
                return Err(Unsupported { message, position: Some(position) }.into());
            }
            lanes.proceed(group.next());
        }
        Op::Pop { entry, .. } => pop(context, lanes, group, *entry)?,
        Op::Barrier(_) => lanes.at_barrier.push(group),
        Op::Collective(_) => collective::arrive(context, scheduler, lanes, group)?,
        Op::Exit => {
            lanes.exit(group.lanes);
            for waiting in lanes.at_collective.clone() {
                collective::settle(context, scheduler, lanes, waiting);
            }
        }
        Op::Call(function) => lanes.proceed(enter(context, group, &kernel.functions[*function])?),
        Op::Return => {
            // Recursion can go on for ever with no loop to pause in.
            poll(context.grid, scheduler, context.warp.id.block.index)?;
            let call = context.grid.executable.call_stacks().caller(position).expect("only a called function returns");
            lanes.proceed(Group { position: call.next(), ..group });
        }
        Op::CallIndirect(pointer) => {
            let mut parts = Groups::new();
            for (part, address) in by_value(&context.warp.registers, *pointer, group) {
                let Some(function) = kernel.functions[1..].iter().find(|function| function.address == address) else {
                    return Err(context.trap(part, format!("a call to {address:#x}, which is no function")));
                };
                parts.push(enter(context, part, function)?);
            }
            branch(context, scheduler, lanes, position, &mut parts);
        }
        Op::BranchIndexed { index, targets } => {
            let mut parts = Groups::new();
            for (part, index) in by_value(&context.warp.registers, Value::word(*index), group) {
                let Some(target) = targets.get(index as usize) else {
                    return Err(
                        context.trap(part, format!("a branch to entry {index} of a table of {}", targets.len()))
                    );
                };
                parts.push(Group { position: position.at(*target), ..part });
            }
            match parts[..] {
                // A loop can close with this branch too.
                [all]
                    if all.position.pc <= position.pc
                        && context.warp.spin.loop_turned(context.grid.changes).is_some() =>
                {
                    lanes.resting.push(all);
                }
                _ => branch(context, scheduler, lanes, position, &mut parts),
            }
        }
        _ => unreachable!("the step carries out everything else"),
    }
    Ok(())
}

fn pop<O: Observer>(
    context: &mut WarpContext<O>,
    lanes: &mut Divergence,
    group: Group,
    entry: StackEntryKind,
) -> Result<(), Stop> {
    let unmatched = match (lanes.pop(entry, group.lanes), entry) {
        (true, _) => return Ok(()),
        (false, StackEntryKind::Return) => {
            lanes.exit(group.lanes);
            return Ok(());
        }
        (false, StackEntryKind::Sync) => "`.S` with no `SSY`",
        (false, StackEntryKind::Break) => "`BRK` with no `PBK`",
        (false, StackEntryKind::Continue) => "`CONT` with no `PCNT`",
    };
    Err(context.trap(group, format!("{unmatched} on the reconvergence stack")))
}

fn enter<O: Observer>(context: &mut WarpContext<O>, group: Group, function: &Function) -> Result<Group, Stop> {
    let (position, call) = context.grid.executable.call_stacks().enter(group.position, function);
    if let Some(limit) = context.grid.launch.limits.stack_bytes.filter(|limit| call.recursion_bytes > *limit) {
        return Err(Fault::StackOverflow { warp: context.warp.id, group, depth: call.depth, limit }.into());
    }
    let stack_bytes = context.warp.registers[context.kernel().stack_pointer][first_lane(group.lanes)];
    if call.depth > MAX_CALL_DEPTH || stack_bytes > Stack::MAX_BYTES / 2 {
        let message =
            format!("calls nest past the limit of {MAX_CALL_DEPTH} levels or {} KiB of stack", Stack::MAX_BYTES >> 11);
        return Err(Unsupported { message, position: Some(group.position) }.into());
    }
    context.grid.observer.called(&context.warp.active(group), function);
    Ok(Group { position, ..group })
}
