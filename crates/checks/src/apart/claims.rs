//! What one thread's blocks have touched in global memory, on its way to the ledger.

use ir::{Order, Scope, Strength};
use machine::{Access, Active, AllocationId, Place, Span};

use super::ledger::{Claim, Ledger, Use};
use crate::grown;
use crate::journal::{Saved, WrittenPages};
use crate::taint::GlobalTaint;

/// They are entered in batches that grow to this, so that a clash shows early and the lock is taken seldom.
const MOST_TO_HOLD: usize = 256;
/// A block's list is not worth merging until it is this long.
const LEAST_TO_MERGE: usize = 1 << 16;

pub(crate) struct Claims<'a> {
    ledger: &'a Ledger,
    list: Vec<Claim>,
    /// By instruction, where its last claim may be in the list. The next warp's tends to continue it.
    last: Vec<usize>,
    to_hold: usize,
    written: WrittenPages,
}

impl<'a> Claims<'a> {
    pub(super) fn new(ledger: &'a Ledger) -> Claims<'a> {
        Claims { ledger, list: Vec::new(), last: Vec::new(), to_hold: 1, written: WrittenPages::default() }
    }

    #[inline(always)]
    pub fn read(&mut self, active: &Active, access: &Access) {
        if let Place::Global(allocation) = access.place
            && self.ledger.writable.contains(allocation)
        {
            self.claim(active, allocation, access, Use::Read, None);
        }
    }

    /// `memory` is the place as it was before.
    #[inline(always)]
    pub fn write(&mut self, active: &Active, access: &Access, memory: &[u8], taint: &mut GlobalTaint) {
        if let Place::Global(allocation) = access.place {
            self.claim(active, allocation, access, Use::Write, Some((memory, taint)));
        }
    }

    /// The same for an atomic.
    pub fn update(&mut self, active: &Active, access: &Access, order: Order, memory: &[u8], taint: &mut GlobalTaint) {
        if let Place::Global(allocation) = access.place {
            let is_counter = self.ledger.shares_counters && order.strength == Strength::Atomic(Scope::Device);
            let usage = if is_counter { Use::Update } else { Use::Write };
            self.claim(active, allocation, access, usage, Some((memory, taint)));
        }
    }

    pub fn block_finished(&mut self) {
        if self.list.len() >= self.to_hold {
            self.to_hold = MOST_TO_HOLD.min(self.to_hold + self.to_hold.div_ceil(4));
            self.enter();
        }
    }

    /// An error once the attempt has been given up.
    pub fn pulse(&self) -> Result<(), String> {
        if self.ledger.is_spoiled() { Err("the blocks cannot run apart".into()) } else { Ok(()) }
    }

    pub fn spoil(&self) {
        self.ledger.spoil();
    }

    fn enter(&mut self) {
        self.ledger.enter(&self.list);
        self.list.clear();
    }

    #[inline(never)]
    fn claim(
        &mut self,
        active: &Active,
        allocation: AllocationId,
        access: &Access,
        usage: Use,
        mut old: Option<(&[u8], &mut GlobalTaint)>,
    ) {
        let (block, pc) = (active.warp.block.index, active.position.pc);
        if !self.ledger.writable.contains(allocation) {
            self.spoil();
        } else if self.list.len() >= LEAST_TO_MERGE && self.list.len() + machine::WARP_SIZE > self.list.capacity() {
            self.merge();
        }
        let last = grown(&mut self.last, pc.index());
        access.for_each_span(
            #[inline(always)]
            |Span { bytes, pattern }| {
                let new = Claim { block, allocation, usage, start: bytes.start as u32, end: bytes.end as u32, pattern };
                if !self.list.get_mut(*last).is_some_and(|last| absorbs(last, &new)) {
                    *last = self.list.len();
                    self.list.push(new);
                }
                if let Some((memory, taint)) = &mut old {
                    self.written.add(allocation, bytes, |index| {
                        self.ledger
                            .save((allocation, index), block, pc, || Saved::new(pc, allocation, index, memory, taint))
                    });
                }
            },
        );
    }

    #[cold]
    fn merge(&mut self) {
        self.list.sort_unstable_by_key(|claim| (claim.block, claim.allocation, claim.usage, claim.start, claim.end));
        self.list.dedup_by(|next, last| absorbs(last, next));
        self.list.reserve(self.list.len());
    }
}

impl Drop for Claims<'_> {
    fn drop(&mut self) {
        self.enter();
    }
}

/// Makes one claim of the two if they have one extent, or are solid and the second starts within the first or at its end.
#[inline(always)]
fn absorbs(first: &mut Claim, second: &Claim) -> bool {
    let joins = if first.pattern & second.pattern == u64::MAX {
        (first.start..=first.end).contains(&second.start)
    } else {
        (first.start, first.end) == (second.start, second.end)
    };
    joins && (first.block, first.allocation, first.usage) == (second.block, second.allocation, second.usage) && {
        (first.end, first.pattern) = (first.end.max(second.end), first.pattern | second.pattern);
        true
    }
}
