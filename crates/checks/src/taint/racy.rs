//! Follows the values of racing reads, in place of undefined ones, to learn whether they are used.

use ir::{Kernel, Op, Pc};
use machine::{Access, Active, Position, lanes};
use rustc_hash::FxHashMap;

use super::Taint;
use super::explain::Use;
use super::registers::{CHOSEN, DECIDED, FLAGS, Tainted};
use crate::races::{RacyReads, Usage, time_of_read};

/// The reads to follow in one replay, and what has become of their values.
pub struct Following<'a> {
    reads: &'a RacyReads,
    /// A taint's origin is an index into these. Each has the usage from which it is an error, and that seen so far.
    readers: Vec<(Position, Usage, Usage)>,
    /// See [`Kernel::guards_only_stores`].
    branches: FxHashMap<Pc, bool>,
}

impl<'a> Following<'a> {
    pub fn new(reads: &'a RacyReads, readers: &FxHashMap<Position, Usage>) -> Following<'a> {
        let mut readers: Vec<_> = readers.iter().map(|(read, least)| (*read, *least, Usage::Dropped)).collect();
        readers.sort();
        Following { reads, readers, branches: FxHashMap::default() }
    }

    pub fn has_error(&self) -> bool {
        self.readers.iter().any(|(_, least, seen)| seen >= least)
    }

    pub fn usages(&self) -> FxHashMap<Position, Usage> {
        self.readers.iter().map(|(read, _, seen)| (*read, *seen)).collect()
    }

    /// `at` is `None` for a value that is left in global memory.
    pub(super) fn note(&mut self, origin: u32, usage: Use, at: Option<(&Kernel, Pc)>) {
        let mut guards_only_stores =
            |(kernel, pc): (&Kernel, Pc)| *self.branches.entry(pc).or_insert_with(|| kernel.guards_only_stores(pc));
        let is_kept = match (usage, at.map(|(kernel, pc)| &kernel[pc].op)) {
            (Use::Branch, _) => at.is_some_and(&mut guards_only_stores),
            _ if origin & (DECIDED | CHOSEN) != 0 => false,
            (Use::Mask, _) | (Use::Address, Some(Op::Load(_) | Op::Atomic(_))) => false,
            (Use::Atomic, Some(Op::Atomic(atomic))) => !atomic.operation.can_be_skipped(),
            _ => true,
        };
        let (.., seen) = &mut self.readers[(origin & !FLAGS) as usize];
        *seen = (*seen).max(if is_kept { Usage::Kept } else { Usage::Steers });
    }
}

impl Taint<'_> {
    /// Taints what a load has read in a race. `time` is the race detector's.
    #[inline(never)]
    pub fn load_racy(&mut self, active: &Active, access: &Access, time: u32) {
        let kernel = self.context.kernel();
        let (Some(following), Op::Load(load)) = (&self.following, &kernel[active.position.pc].op) else { return };
        let Some(origin) = following.readers.iter().position(|(read, ..)| *read == active.position) else { return };
        let time = time_of_read(kernel, active.position.pc, time);
        let mut parts = vec![Tainted::default(); load.registers.len()];
        for lane in lanes(access.lanes) {
            let racy = following.reads.racy_bytes(active, time, lane, access.address(lane), access.size);
            for (first, part) in (0..).step_by(load.part.bytes() as usize).zip(&mut parts) {
                let bytes = (0..load.part.bytes()).filter(|byte| racy >> (first + byte) & 1 != 0);
                part.add(lane, origin as u32, bytes.fold(0, |all, byte| all | 0xff << (8 * byte)));
            }
        }
        for (reg, part) in load.registers.iter().zip(&parts).filter(|(_, part)| part.lanes != 0) {
            self.registers(active.warp).set(*reg, part.lanes, part);
        }
    }
}
