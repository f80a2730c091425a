//! The groups of a warpgroup's products, and the registers that they hold until they are waited for.
//!
//! One warp's wait covers the whole warpgroup's products, and all that its warps did before they committed those.
//! CUTLASS relies on that: one thread frees a stage for all four warps.
//!
//! Compilers copy registers freely, and ptxas takes the copies out again. So a move is no access, and passes the hold on.

use std::collections::BTreeMap;

use ir::{Handshake, Kernel, Op, Pc, Reg, Space, WARPGROUP_WARPS};
use machine::{ALL_LANES, Active, MemoryObject, WarpId, first_lane};
use rustc_hash::FxHashMap;

use super::{Bulk, Lapse, Spot};
use crate::pages::grown;
use crate::races::Detector;
use crate::races::conflict::{RaceClass, RacyBytes, Side};
use crate::races::footprint::{AccessFlags, Footprint};
use crate::races::tracker::{Due, Tracker, event};
use crate::races::vector_clock::VectorClock;

/// The products that four warps have in flight together.
#[derive(Default)]
pub(super) struct Warpgroup {
    tracker: Tracker,
    /// By group, what its warps knew when they committed it.
    committed: BTreeMap<u32, VectorClock>,
    warps: [Warp; WARPGROUP_WARPS as usize],
}

#[derive(Default)]
struct Warp {
    commits: u32,
    /// How many groups it has waited for.
    complete: u32,
    has_fenced: bool,
    holds: FxHashMap<Reg, Hold>,
}

/// A product's use of a register: it writes an accumulator, and only reads A.
#[derive(Clone, Copy)]
struct Hold {
    product: Footprint,
    group: u32,
}

impl Hold {
    fn writes(&self) -> bool {
        self.product.flags.contains(AccessFlags::WRITES)
    }
}

impl Bulk {
    fn warpgroup(&mut self, warp: WarpId) -> (&mut Warpgroup, usize) {
        let group = grown(&mut self.block(warp.block).warpgroups, (warp.index / WARPGROUP_WARPS) as usize);
        (group, (warp.index % WARPGROUP_WARPS) as usize)
    }
}

impl Detector<'_> {
    pub(super) fn order_products(&mut self, active: &Active, handshake: Handshake) {
        let now = self.clocks.now();
        let index = active.warp.index as usize;
        let (group, own) = self.bulk.warpgroup(active.warp);
        let warp = &mut group.warps[own];
        match handshake {
            Handshake::FenceProducts => warp.has_fenced = true,
            Handshake::CommitProducts => {
                let known = self.clocks.block(active.warp.block).clock_now(index, ALL_LANES, now);
                group.committed.entry(warp.commits).or_default().join(&known);
                warp.commits += 1;
            }
            Handshake::WaitProducts { left, .. } if warp.commits.saturating_sub(left) > warp.complete => {
                let complete = warp.commits - left;
                warp.complete = complete;
                warp.holds.retain(|_, hold| hold.group >= complete);
                group.tracker.seen(complete, event(active, active.lanes, now));
                if let Some(known) = group.committed.get(&(complete - 1)) {
                    self.clocks.block_mut(active.warp.block).join_into(index, active.lanes, known);
                }
                let least = group.warps.iter().map(|warp| warp.complete).min().unwrap_or(0);
                group.committed = group.committed.split_off(&least);
            }
            _ => {}
        }
    }

    /// Returns the group that the product is in.
    pub(super) fn claim_registers(&mut self, active: &Active) -> Due {
        let Op::Product(product) = &self.kernel[active.position.pc].op else { unreachable!("only these multiply") };
        let begun = event(active, active.lanes, self.clocks.now());
        let (group, own) = self.bulk.warpgroup(active.warp);
        let warp = &mut group.warps[own];
        let uses = [(product.factor_registers(), AccessFlags::empty()), (&product.accumulators, AccessFlags::WRITES)];
        let mut conflict = None;
        for (registers, flags) in uses {
            let new = Hold { product: Footprint { flags, ..begun }, group: warp.commits };
            for reg in registers {
                let old = warp.holds.insert(*reg, new).filter(|old| old.writes() != new.writes());
                conflict = conflict.or(old.map(|old| [old.product, new.product]));
            }
        }
        self.found.extend(conflict.map(|sides| REGISTERS.race(sides, Lapse::Registers, RaceClass::Race)));
        if !std::mem::replace(&mut warp.has_fenced, true) {
            self.found.push(REGISTERS.race([begun; 2], Lapse::NoProductFence, RaceClass::KnownIdiom));
        }
        group.tracker.due(warp.commits)
    }

    /// Comes before every instruction of a kernel that has products.
    #[inline(never)]
    pub fn check_registers(&mut self, active: &Active) {
        let (group, own) = self.bulk.warpgroup(active.warp);
        let holds = &mut group.warps[own].holds;
        let instruction = &self.kernel[active.position.pc];
        if holds.is_empty() || matches!(instruction.op, Op::Product(_)) {
            return;
        }
        let lanes = active.lanes & active.registers.lanes_passing(instruction.guard);
        let read = instruction.op.inputs().iter().find_map(|reg| holds.get(reg).copied());
        let outputs = instruction.op.outputs();
        let written = outputs.iter().find_map(|reg| holds.get(reg).copied());
        if lanes == 0 || read.is_none() && written.is_none() {
            return;
        }
        // Unoptimised code keeps every variable on the stack.
        let is_on_stack = |address| {
            Some((active.registers.address(address, first_lane(lanes)) >> 32) as u32) == Space::Local.window()
        };
        if is_move(self.kernel, &mut self.moves, active.position.pc)
            || instruction.op.address().is_some_and(is_on_stack)
        {
            for reg in outputs {
                holds.remove(&reg);
                holds.extend(read.map(|hold| (reg, hold)));
            }
            return;
        }
        let conflict = match (read.filter(Hold::writes), written) {
            (Some(hold), _) => (hold, AccessFlags::empty()),
            (_, Some(hold)) => (hold, AccessFlags::WRITES),
            _ => return,
        };
        let access = Footprint { flags: conflict.1, ..event(active, lanes, self.clocks.now()) };
        self.found.push(REGISTERS.race([conflict.0.product, access], Lapse::Registers, RaceClass::Race));
    }
}

/// Registers are private to a thread, as its local memory is.
const REGISTERS: Spot = Spot { object: MemoryObject::Local, base: 0, bytes: RacyBytes { line: 0, bits: 1 } };

/// Whether `pc` is part of a `mov`, which may pack or unpack.
fn is_move(kernel: &ir::Kernel, known: &mut FxHashMap<Pc, bool>, pc: Pc) -> bool {
    match &kernel[pc].op {
        Op::Compute(compute) if compute.operation == ir::Operation::Move => true,
        Op::Compute(_) => {
            *known.entry(pc).or_insert_with(|| kernel.text(pc).split(' ').take(2).any(|word| word.starts_with("mov.")))
        }
        _ => false,
    }
}

/// Whether `active` is at a product, and the warp of `other` takes part in it.
pub(super) fn is_of_same_product(kernel: &Kernel, other: &Footprint, active: &Active) -> bool {
    let other = Side::of(*other);
    matches!(kernel[active.position.pc].op, Op::Product(_))
        && (other.block, other.warp / WARPGROUP_WARPS) == (active.warp.block.index, active.warp.index / WARPGROUP_WARPS)
}
