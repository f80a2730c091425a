//! One warp's turn: runs its groups of lanes, and carries out calls, exits and the meetings at collectives.

use ir::{Kernel, Op, Pc, Value};
use smallvec::SmallVec;

use super::barrier::operands_at;
use super::divergence::Divergence;
use crate::memory::Stack;
use crate::outcome::Stop;
use crate::simd::{Portable, Simd};
use crate::step::{Core, Flow, Grid, Pause, WarpState, collective_at, meet};
use crate::{ALL_LANES, Gap, Group, Mask, Observer, Position, Registers, Row, Wait, Waiter, first_lane};

/// Far more than a GPU's stack holds.
const MAX_CALL_DEPTH: u32 = 4096;

type Groups = SmallVec<[Group; 4]>;

#[derive(Clone)]
pub(super) struct Warp {
    pub state: WarpState,
    pub lanes: Divergence,
    /// All its live lanes are at a barrier, and the barrier has counted them.
    pub counted_at_barrier: bool,
}

impl Warp {
    /// Runs until every lane waits, rests or has exited. Says whether any seemed to spin.
    pub fn take_turn<O: Observer>(&mut self, grid: &mut Grid<O>, shared: &mut [u8]) -> Result<bool, Stop> {
        let (lanes, mut core) = (&mut self.lanes, Core { grid, shared, warp: &mut self.state });
        let mut spun = false;
        loop {
            while let Some(mut group) = lanes.next() {
                let stop = lanes.stop_for(&group);
                let pause = match core.advance(&mut group, stop)? {
                    Flow::Arrived => {
                        lanes.arrive(group);
                        continue;
                    }
                    Flow::Diverged { taken, target } => {
                        let rest = Group { lanes: group.lanes & !taken, ..group }.next();
                        let taken = Group { lanes: taken, position: group.position.at(target) };
                        branch(&mut core, lanes, group.position, &[taken, rest]);
                        continue;
                    }
                    Flow::Control => {
                        control(&mut core, lanes, group)?;
                        continue;
                    }
                    Flow::Paused(pause) => pause,
                };
                lanes.resting.push(group);
                if pause == Pause::Spinning {
                    spun = true;
                    while lanes.let_go(ALL_LANES, group.lanes) {}
                }
            }
            if !lanes.has_joins() || !let_awaited_lanes_go(&core, lanes) {
                return Ok(spun);
            }
        }
    }

    pub fn waiters(&self, kernel: &Kernel) -> Vec<Waiter> {
        let (registers, lanes) = (&self.state.registers, &self.lanes);
        let mut waits = Vec::new();
        for group in &lanes.at_collective {
            for (part, mask) in by_mask(kernel, registers, *group) {
                let missing = mask & lanes.live & !agreeing(kernel, registers, &lanes.at_collective, part, mask);
                waits.push((part, Wait::Lanes { mask, missing }));
            }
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
        waits.into_iter().map(|(group, wait)| Waiter { warp: self.state.id, group, wait }).collect()
    }
}

/// Sends the lanes at `from` their ways.
fn branch<O: Observer>(core: &mut Core<O>, lanes: &mut Divergence, from: Position, parts: &[Group]) {
    let rejoin = match core.kernel().rejoin[from.pc.index()] {
        Some(pc) => Some(from.at(pc)),
        None => core.grid.executable.paths().caller(from).map(Position::next),
    };
    lanes.split(parts, rejoin);
}

fn control<O: Observer>(core: &mut Core<O>, lanes: &mut Divergence, group: Group) -> Result<(), Stop> {
    let (kernel, position) = (core.kernel(), group.position);
    match &kernel[position.pc].op {
        Op::Barrier(_) => lanes.at_barrier.push(group),
        Op::Collective(collective) => match collective.members {
            Some(members) if names_every_caller(&core.warp.registers[members], group.lanes) => {
                lanes.at_collective.push(group);
                settle(core, lanes, group);
            }
            // With no mask, or with one that cannot be right, whoever is here takes part.
            _ => {
                meet(kernel, core.grid.observer, core.warp, &[group], &Row::splat(group.lanes), lanes.live);
                lanes.proceed(group.next());
            }
        },
        Op::Exit => {
            lanes.exit(group.lanes);
            for waiting in lanes.at_collective.clone() {
                settle(core, lanes, waiting);
            }
        }
        Op::Call(function) => lanes.proceed(enter(core, group, kernel.functions[*function].code.start)?),
        Op::Return => {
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
            branch(core, lanes, position, &parts);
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
                _ => branch(core, lanes, position, &parts),
            }
        }
        _ => unreachable!("the step carries out everything else"),
    }
    Ok(())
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

fn names_every_caller(masks: &Row, callers: Mask) -> bool {
    let own = Row::from_fn(|lane| 1 << lane);
    callers & Portable.lanes_where(|lane| masks[lane] & own[lane] == 0) == 0
}

/// Completes every meeting that the lanes of `group` wait for, and that lacks nobody.
fn settle<O: Observer>(core: &mut Core<O>, lanes: &mut Divergence, group: Group) {
    let (kernel, registers) = (core.kernel(), &core.warp.registers);
    let (mut peers, mut complete) = (Row::default(), 0);
    for (part, mask) in by_mask(kernel, registers, group) {
        let present = agreeing(kernel, registers, &lanes.at_collective, part, mask);
        if present == mask & lanes.live {
            peers.blend(present, &Row::splat(present));
            complete |= present;
        }
    }
    let mut met = Groups::new();
    lanes.at_collective.retain_mut(|waiting| {
        met.extend((waiting.lanes & complete != 0).then_some(Group { lanes: waiting.lanes & complete, ..*waiting }));
        waiting.lanes &= !complete;
        waiting.lanes != 0
    });
    if !met.is_empty() {
        meet(kernel, core.grid.observer, core.warp, &met, &peers, lanes.live);
        met.iter().rev().for_each(|group| lanes.resume(group.next()));
    }
}

/// The waiting lanes that are at the same kind of collective as `part`, and with the same mask.
fn agreeing(kernel: &Kernel, registers: &Registers, waiting: &[Group], part: Group, mask: Mask) -> Mask {
    let kind = collective_at(kernel, &part).kind;
    waiting.iter().fold(0, |all, other| match collective_at(kernel, other) {
        ir::Collective { kind: theirs, members: Some(members), .. } if *theirs == kind => {
            let masks = &registers[*members];
            all | other.lanes & Portable.lanes_where(|lane| masks[lane] == mask)
        }
        _ => all,
    })
}

fn let_awaited_lanes_go<O: Observer>(core: &Core<O>, lanes: &mut Divergence) -> bool {
    let masks = lanes.at_collective.iter().flat_map(|group| by_mask(core.kernel(), &core.warp.registers, *group));
    let awaited = masks.fold(if lanes.at_barrier.is_empty() { 0 } else { ALL_LANES }, |all, (_, mask)| all | mask);
    let stalled = lanes.at_collective.iter().chain(&lanes.at_barrier).fold(0, |all, group| all | group.lanes);
    lanes.let_go(awaited, stalled)
}

/// Splits a group at a collective by the mask that each lane names.
fn by_mask(kernel: &Kernel, registers: &Registers, group: Group) -> impl Iterator<Item = (Group, Mask)> + use<> {
    let members = collective_at(kernel, &group).members.expect("only lanes with a mask wait");
    by_value(registers, Value::word(members), group).into_iter().map(|(part, mask)| (part, mask as Mask))
}

fn by_value(registers: &Registers, value: Value, group: Group) -> SmallVec<[(Group, u64); 4]> {
    let (mut parts, mut rest) = (SmallVec::new(), group.lanes);
    while rest != 0 {
        let first = first_lane(rest);
        let equal = |row: &Row| Portable.lanes_where(|lane| row[lane] == row[first]);
        let lanes = value.regs().fold(rest, |lanes, reg| lanes & equal(&registers[reg]));
        parts.push((Group { lanes, ..group }, registers.get(value, first)));
        rest &= !lanes;
    }
    parts
}
