//! Counts the copies and products that have begun and have not been waited for, as a tracer sees a launch.

use std::collections::VecDeque;

use ir::{Address, Copies, Handshake, Kernel, Op};
use machine::{Traced, first_lane, lanes};
use report::recording::InFlight;
use rustc_hash::FxHashMap;

use super::action::performers;

/// The asynchronous work of the running blocks. A warp's `cp.async` counts as one copy.
#[derive(Default)]
pub(super) struct Flights {
    /// By slot.
    blocks: FxHashMap<u32, Block>,
}

#[derive(Default)]
struct Block {
    index: u32,
    warps: FxHashMap<u32, Warp>,
    /// The copies that report to each `mbarrier`, by its address.
    reporting: FxHashMap<u32, usize>,
}

#[derive(Default)]
struct Warp {
    copies: Groups,
    bulk_copies: Groups,
    products: Groups,
}

/// How much work each committed group has, oldest first, and how much is in none.
#[derive(Default)]
struct Groups {
    committed: VecDeque<usize>,
    loose: usize,
}

impl Groups {
    fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.loose));
    }

    fn wait(&mut self, left: u32) {
        self.committed.drain(..self.committed.len().saturating_sub(left as usize));
    }

    fn take(&mut self) -> usize {
        std::mem::take(self).count()
    }

    fn count(&self) -> usize {
        self.loose + self.committed.iter().sum::<usize>()
    }
}

impl Flights {
    /// Takes in a step of any warp.
    pub fn see(&mut self, kernel: &Kernel, step: &Traced) {
        let op = &kernel[step.group.position.pc].op;
        let doers = if matches!(op, Op::Compute(_)) { 0 } else { performers(kernel, step) };
        if doers == 0 {
            return;
        }
        let block = self.blocks.entry(step.warp.block.slot).or_default();
        if block.index != step.warp.block.index {
            *block = Block { index: step.warp.block.index, ..Block::default() };
        }
        let warp = block.warps.entry(step.warp.index).or_default();
        // A copy to another block is taken to land with the phase of the same barrier in its own.
        let barrier = |address: &Address, lane| step.registers.address(address, lane) as u32 & ir::WITHIN_BLOCK;
        match op {
            Op::Store(store) if store.order.asynchronous => warp.copies.loose += 1,
            Op::Copies(Copies::Commit) => warp.copies.commit(),
            Op::Copies(Copies::Wait(left)) => warp.copies.wait(*left),
            Op::Copies(Copies::Track(address)) => {
                *block.reporting.entry(barrier(address, first_lane(doers))).or_default() += warp.copies.take();
            }
            Op::Atomic(report) if report.order.delivers && report.order.on_mbarrier => {
                lanes(doers).for_each(|lane| *block.reporting.entry(barrier(&report.address, lane)).or_default() += 1);
            }
            Op::Load(wait) if wait.order.asynchronous && wait.order.on_mbarrier => {
                lanes(doers).for_each(|lane| _ = block.reporting.remove(&barrier(&wait.address, lane)));
            }
            Op::Bulk(copy) if copy.writes_global() => warp.bulk_copies.loose += doers.count_ones() as usize,
            Op::Handshake(Handshake::CommitBulk) => warp.bulk_copies.commit(),
            Op::Handshake(Handshake::WaitBulk { left, .. }) => warp.bulk_copies.wait(*left),
            Op::Product(_) => warp.products.loose += 1,
            Op::Handshake(Handshake::CommitProducts) => warp.products.commit(),
            Op::Handshake(Handshake::WaitProducts { left, .. }) => warp.products.wait(*left),
            _ => {}
        }
    }

    /// What is in flight after `step`, which has been seen.
    pub fn after(&self, step: &Traced) -> InFlight {
        let block = self.blocks.get(&step.warp.block.slot).filter(|block| block.index == step.warp.block.index);
        let Some(block) = block else { return InFlight::default() };
        let grouped = block.warps.values().map(|warp| warp.copies.count() + warp.bulk_copies.count());
        InFlight {
            copies: grouped.chain(block.reporting.values().copied()).sum(),
            products: block.warps.get(&step.warp.index).map_or(0, |warp| warp.products.count()),
        }
    }
}
