//! One warp's turn: runs its groups of lanes, and carries out branches, calls and exits.

use ir::{Kernel, Op, Pc, Token, Value};

use super::barrier::operands_at;
use super::divergence::Divergence;
use super::grid::pulse;
use super::meeting::{self, Groups, by_value};
use super::{Policy, Traced};
use crate::memory::Stack;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::step::{Care, Core, Flow, Grid, Pause, WarpState};
use crate::{ALL_LANES, Gap, Group, Observer, Position, Wait, Waiter, first_lane};

/// Far more than a GPU's stack holds.
const MAX_CALL_DEPTH: u32 = 4096;

#[derive(Clone)]
pub(super) struct Warp {
    pub state: WarpState,
    pub lanes: Divergence,
    /// All its live lanes are at a barrier, and the barrier has counted them.
    pub counted_at_barrier: bool,
}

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
        policy: &mut Policy,
        shared: &mut [u8],
        from: Option<Position>,
    ) -> Result<Halt, Stop> {
        let (mut core, lanes) = (Core { grid, shared, warp: &mut self.state, live: 0 }, &mut self.lanes);
        let (mut spun, mut first) = (false, from.map(|position| Group { lanes: lanes.live, position }));
        loop {
            while let Some(mut group) = first.take().or_else(|| lanes.next()) {
                let stop = lanes.stop_for(&group);
                core.live = lanes.live;
                if core.grid.care != Care::None
                    && stop != Some(group.position.pc)
                    && !take_care(&mut core, policy, lanes, &mut group)
                {
                    continue;
                }
                let flow = core.advance(simd, &mut group, stop)?;
                let is_whole = group.lanes == lanes.live && !lanes.has_joins() && !spun;
                match flow {
                    Flow::PlainBarrier if is_whole && policy.steering.is_none() => {
                        return Ok(Halt::Parked(group.position));
                    }
                    Flow::Exit if is_whole => {
                        lanes.live = 0;
                        return Ok(Halt::Exited);
                    }
                    flow => spun |= follow(&mut core, policy, lanes, group, flow)?,
                }
            }
            if !lanes.has_joins() || lanes.is_stalled() || !meeting::let_awaited_lanes_go(&core, lanes) {
                return Ok(Halt::Waiting { spun });
            }
        }
    }

    pub fn waiters(&self, kernel: &Kernel) -> Vec<Waiter> {
        let (registers, lanes) = (&self.state.registers, &self.lanes);
        let mut waits = Vec::new();
        for group in &lanes.at_collective {
            let unmet = meeting::unmet(kernel, registers, lanes, *group);
            waits.extend(unmet.into_iter().map(|(part, mask, missing)| (part, Wait::Lanes { mask, missing })));
        }
        for group in &lanes.at_barrier {
            let (_, id, count) = operands_at(kernel, registers, group);
            waits.push((*group, Wait::Barrier { id, count }));
        }
        for group in &lanes.resting {
            let poll = self.state.spin.last_poll.filter(|_| lanes.resting.len() == 1);
            waits.push((
                Group { position: poll.unwrap_or(group.position), ..*group },
                Wait::Spin { polls: poll.is_some() },
            ));
        }
        waits.extend(lanes.suspended().filter(|_| lanes.is_stalled()).map(|group| (group, Wait::Turn)));
        waits.into_iter().map(|(group, wait)| Waiter { warp: self.state.id, group, wait }).collect()
    }
}

/// Does what `flow` calls for, and says whether the lanes seemed to spin.
#[inline(never)]
fn follow<O: Observer>(
    core: &mut Core<O>,
    policy: &mut Policy,
    lanes: &mut Divergence,
    group: Group,
    flow: Flow,
) -> Result<bool, Stop> {
    match flow {
        Flow::Careful => lanes.proceed(group),
        Flow::Arrived => lanes.arrive(group),
        Flow::Diverged { taken, target } => {
            let rest = Group { lanes: group.lanes & !taken, ..group }.next();
            let taken = Group { lanes: taken, position: group.position.at(target) };
            branch(core, policy, lanes, group.position, &mut [taken, rest]);
        }
        Flow::Control | Flow::PlainBarrier | Flow::Exit => {
            control(core, policy, lanes, group)?;
            // `CONT` closes a loop as a backward branch does, for the lanes that it has woken.
            let turns = matches!(core.kernel()[group.position.pc].op, Op::Pop { token: Token::Continue, .. });
            let pause = if turns { core.warp.spin.loop_turned(core.grid.changes) } else { None };
            if let Some((pause, woken)) = pause.and_then(|pause| Some((pause, lanes.next()?))) {
                return follow(core, policy, lanes, woken, Flow::Paused(pause));
            }
        }
        Flow::Paused(Pause::Busy) => lanes.resting.push(group),
        Flow::Paused(Pause::Spinning) => {
            lanes.resting.push(group);
            while policy.model.is_independent() && lanes.let_go(ALL_LANES, group.lanes) {}
            return Ok(true);
        }
    }
    Ok(false)
}

/// Lets the steering hold lanes of `group`, and the tracer see the rest. Says whether any are left to run.
#[inline(never)]
fn take_care<O: Observer>(core: &mut Core<O>, policy: &mut Policy, lanes: &mut Divergence, group: &mut Group) -> bool {
    let (warp, instruction) = (core.warp.id, &core.kernel()[group.position.pc]);
    if let Some(steering) = policy.steering.as_mut().filter(|_| instruction.op.depends_on_order()) {
        let held = steering.ask(warp, *group, instruction, &core.warp.registers, core.grid.changes);
        lanes.hold(held);
        group.lanes &= !held;
        core.grid.care = policy.care();
    }
    if let Some(tracer) = policy.tracer.as_mut().filter(|_| group.lanes != 0) {
        tracer(&Traced {
            warp,
            group: *group,
            registers: &core.warp.registers,
            suspended: lanes.suspended().collect(),
            joins: lanes.joins().collect(),
            standing: lanes.standing(),
        });
    }
    group.lanes != 0
}

/// Sends the lanes at `from` their ways.
fn branch<O: Observer>(
    core: &mut Core<O>,
    policy: &Policy,
    lanes: &mut Divergence,
    from: Position,
    parts: &mut [Group],
) {
    if policy.fallthrough_first {
        parts.reverse();
    }
    let rejoin = match policy.model.rejoin(core.kernel(), from.pc) {
        Some(pc) => Some(from.at(pc)),
        None => core.grid.executable.paths().caller(from).map(Position::next),
    };
    lanes.split(parts, rejoin);
}

fn control<O: Observer>(
    core: &mut Core<O>,
    policy: &mut Policy,
    lanes: &mut Divergence,
    mut group: Group,
) -> Result<(), Stop> {
    let (kernel, position) = (core.kernel(), group.position);
    if let guard @ Some(_) = kernel[position.pc].guard {
        let passing = group.lanes & core.warp.registers.lanes_passing(guard);
        if passing != group.lanes {
            lanes.proceed(Group { lanes: group.lanes & !passing, ..group }.next());
        }
        if passing == 0 {
            return Ok(());
        }
        group.lanes = passing;
    }
    match &kernel[position.pc].op {
        Op::Push { token, target } => {
            if lanes.push(*token, group.lanes, position.at(*target)) > MAX_CALL_DEPTH as usize {
                let message = format!("the reconvergence stack grows past the limit of {MAX_CALL_DEPTH} entries");
                return Err(Gap { message, position: Some(position) }.into());
            }
            lanes.proceed(group.next());
        }
        Op::Pop { token, .. } => pop(core, lanes, group, *token)?,
        Op::Barrier(_) => lanes.at_barrier.push(group),
        Op::Collective(_) => meeting::arrive(core, policy, lanes, group)?,
        Op::Exit => {
            lanes.exit(group.lanes);
            for waiting in lanes.at_collective.clone() {
                meeting::settle(core, policy, lanes, waiting);
            }
        }
        Op::Call(function) => lanes.proceed(enter(core, group, kernel.functions[*function].code.start)?),
        Op::Return => {
            // Recursion can go on for ever with no loop to pause in.
            pulse(core.grid, policy, core.warp.id.block.index)?;
            let call = core.grid.executable.paths().caller(position).expect("only a called function returns");
            lanes.proceed(Group { position: call.next(), ..group });
        }
        Op::CallIndirect(pointer) => {
            let mut parts = Groups::new();
            for (part, address) in by_value(&core.warp.registers, *pointer, group) {
                let Some(function) = kernel.functions[1..].iter().find(|function| function.address == address) else {
                    return Err(core.trap(part, format!("a call to {address:#x}, which is no function")));
                };
                parts.push(enter(core, part, function.code.start)?);
            }
            branch(core, policy, lanes, position, &mut parts);
        }
        Op::BranchIndexed { index, targets } => {
            let mut parts = Groups::new();
            for (part, index) in by_value(&core.warp.registers, Value::word(*index), group) {
                let Some(target) = targets.get(index as usize) else {
                    return Err(core.trap(part, format!("a branch to entry {index} of a table of {}", targets.len())));
                };
                parts.push(Group { position: position.at(*target), ..part });
            }
            match parts[..] {
                // A loop can close with this branch too.
                [all] if all.position.pc <= position.pc && core.warp.spin.loop_turned(core.grid.changes).is_some() => {
                    lanes.resting.push(all);
                }
                _ => branch(core, policy, lanes, position, &mut parts),
            }
        }
        _ => unreachable!("the step carries out everything else"),
    }
    Ok(())
}

fn pop<O: Observer>(core: &mut Core<O>, lanes: &mut Divergence, group: Group, token: Token) -> Result<(), Stop> {
    let unmatched = match (lanes.pop(token, group.lanes), token) {
        (true, _) => return Ok(()),
        (false, Token::Return) => {
            lanes.exit(group.lanes);
            return Ok(());
        }
        (false, Token::Sync) => "`.S` with no `SSY`",
        (false, Token::Break) => "`BRK` with no `PBK`",
        (false, Token::Continue) => "`CONT` with no `PCNT`",
    };
    Err(core.trap(group, format!("{unmatched} on the reconvergence stack")))
}

fn enter<O: Observer>(core: &Core<O>, group: Group, entry: Pc) -> Result<Group, Stop> {
    let (position, depth) = core.grid.executable.paths().enter(group.position, entry);
    let stack_bytes = core.warp.registers[core.kernel().stack_pointer][first_lane(group.lanes)];
    if depth > MAX_CALL_DEPTH || stack_bytes > Stack::MAX_BYTES / 2 {
        let message =
            format!("calls nest past the limit of {MAX_CALL_DEPTH} levels or {} KiB of stack", Stack::MAX_BYTES >> 11);
        return Err(Gap { message, position: Some(group.position) }.into());
    }
    Ok(Group { position, ..group })
}
