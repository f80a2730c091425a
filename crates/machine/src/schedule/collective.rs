//! Lanes meet at collectives: since Volta by waiting for those that their mask names, before that only by being there.

use ir::{Kernel, Value};
use smallvec::SmallVec;

use super::Scheduler;
use super::divergence::Divergence;
use crate::outcome::Stop;
use crate::simd::{Portable, Simd};
use crate::step::{WarpContext, collective_at, meet};
use crate::{ALL_LANES, Fault, Group, Mask, Observer, Registers, Row, first_lane};

/// A few groups of one warp.
pub(super) type Groups = SmallVec<[Group; 4]>;

/// `group` has come to a collective.
pub(super) fn arrive<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &mut Scheduler,
    lanes: &mut Divergence,
    group: Group,
) -> Result<(), Stop> {
    let kernel = context.kernel();
    let registers = &context.warp.registers;
    let masks = collective_at(kernel, &group).members.map(|members| &registers[members]);
    let is_complete = |masks: &Row| masks[0] & lanes.live == group.lanes && *masks == Row::splat(masks[0]);
    // With no mask, or with one that cannot be right, whoever is here takes part.
    if masks
        .is_none_or(|masks| scheduler.delays.is_none() && is_complete(masks) || !names_every_caller(masks, group.lanes))
    {
        meet(
            kernel,
            context.grid.observer,
            (context.warp.id, &mut context.warp.registers),
            &[group],
            &Row::splat(group.lanes),
            lanes.live,
        );
        lanes.proceed(group.next());
        return Ok(());
    }
    lanes.at_collective.push(group);
    settle(context, scheduler, lanes, group);
    match lanes.at_collective.first() {
        Some(&waiting) if scheduler.model.has_stack() => {
            let (group, mask, missing) = unmet(kernel, &context.warp.registers, lanes, waiting).remove(0);
            Err(Fault::DivergentMask { warp: context.warp.id, group, mask, missing }.into())
        }
        _ => Ok(()),
    }
}

/// The lanes of `waiting` by their masks, each with the lanes that it lacks.
pub(super) fn unmet(
    kernel: &Kernel,
    registers: &Registers,
    lanes: &Divergence,
    waiting: Group,
) -> Vec<(Group, Mask, Mask)> {
    let missing = |part, mask| mask & lanes.live & !agreeing(kernel, registers, &lanes.at_collective, part, mask);
    by_mask(kernel, registers, waiting).map(|(part, mask)| (part, mask, missing(part, mask))).collect()
}

fn names_every_caller(masks: &Row, callers: Mask) -> bool {
    let own = Row::from_fn(|lane| 1 << lane);
    callers & Portable.lanes_where(|lane| masks[lane] & own[lane] == 0) == 0
}

/// Completes every meeting that the lanes of `group` wait for, and that lacks nobody.
pub(super) fn settle<O: Observer>(
    context: &mut WarpContext<O>,
    scheduler: &mut Scheduler,
    lanes: &mut Divergence,
    group: Group,
) {
    let kernel = context.kernel();
    let registers = &context.warp.registers;
    let mut peers = Row::default();
    let mut complete = 0;
    for (part, mask) in by_mask(kernel, registers, group) {
        let present = agreeing(kernel, registers, &lanes.at_collective, part, mask);
        if present == mask & lanes.live {
            peers.blend(present, &Row::splat(present));
            complete |= present;
            if let Some(delays) = &mut scheduler.delays {
                delays.strategy.met(context.warp.id.block, 1 << context.warp.id.index, present);
            }
        }
    }
    let mut met = Groups::new();
    lanes.at_collective.retain_mut(|waiting| {
        met.extend((waiting.lanes & complete != 0).then_some(Group { lanes: waiting.lanes & complete, ..*waiting }));
        waiting.lanes &= !complete;
        waiting.lanes != 0
    });
    if !met.is_empty() {
        meet(kernel, context.grid.observer, (context.warp.id, &mut context.warp.registers), &met, &peers, lanes.live);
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

pub(super) fn let_awaited_lanes_go<O: Observer>(context: &WarpContext<O>, lanes: &mut Divergence) -> bool {
    let masks = lanes.at_collective.iter().flat_map(|group| by_mask(context.kernel(), &context.warp.registers, *group));
    let awaited = masks.fold(if lanes.at_barrier.is_empty() { 0 } else { ALL_LANES }, |all, (_, mask)| all | mask);
    let stalled = lanes.at_collective.iter().chain(&lanes.at_barrier).fold(0, |all, group| all | group.lanes);
    lanes.let_go(awaited, stalled)
}

/// Splits a group at a collective by the mask that each lane names.
fn by_mask(kernel: &Kernel, registers: &Registers, group: Group) -> impl Iterator<Item = (Group, Mask)> + use<> {
    let members = collective_at(kernel, &group).members.expect("only lanes with a mask wait");
    by_value(registers, Value::word(members), group).into_iter().map(|(part, mask)| (part, mask as Mask))
}

pub(super) fn by_value(registers: &Registers, value: Value, group: Group) -> SmallVec<[(Group, u64); 4]> {
    let mut parts = SmallVec::new();
    let mut rest = group.lanes;
    while rest != 0 {
        let first = first_lane(rest);
        let equal = |row: &Row| Portable.lanes_where(|lane| row[lane] == row[first]);
        let lanes = value.regs().fold(rest, |lanes, reg| lanes & equal(&registers[reg]));
        parts.push((Group { lanes, ..group }, registers.get(value, first)));
        rest &= !lanes;
    }
    parts
}
