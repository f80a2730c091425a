//! What one thread's blocks have touched in global memory, on its way to the conflict table.

use checks::pages::{PageSet, grown};
use ir::{Kernel, Scope, Strength};
use machine::{Access, Active, AllocationId, BlockId, MemoryObject, Observer, Span, View};

use super::conflict_table::{Claim, ClaimKind, ConflictTable};
use crate::journal::SavedPage;

/// They are entered in batches that grow to this, so that a clash shows early and the lock is taken seldom.
const MAX_TO_HOLD: usize = 256;
/// A block's list is not worth merging until it is this long.
const MIN_TO_MERGE: usize = 1 << 16;

/// An observer that lists the global accesses of one thread's blocks.
pub(super) struct AccessSet<'a> {
    kernel: &'a Kernel,
    table: &'a ConflictTable,
    list: Vec<Claim>,
    /// By instruction, where its last claim may be in the list. The next warp's tends to continue it.
    last: Vec<usize>,
    to_hold: usize,
    written: PageSet,
}

impl Observer for AccessSet<'_> {
    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, _: View) {
        if let MemoryObject::Global(allocation) = access.object
            && self.table.writable.contains(allocation)
        {
            self.claim(active, allocation, access, ClaimKind::Read, None);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            self.claim(active, allocation, access, ClaimKind::Write, Some(memory));
        }
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            let strength = self.kernel[active.position.pc].op.order().map(|order| order.strength);
            let is_counter = self.table.shares_counters && strength == Some(Strength::Atomic(Scope::Device));
            let usage = if is_counter { ClaimKind::Update } else { ClaimKind::Write };
            self.claim(active, allocation, access, usage, Some(memory));
        }
    }

    fn block_finished(&mut self, _: BlockId) {
        if self.list.len() >= self.to_hold {
            self.to_hold = MAX_TO_HOLD.min(self.to_hold + self.to_hold.div_ceil(4));
            self.enter();
        }
    }

    fn poll(&mut self, _: u32) -> Result<(), String> {
        if self.table.is_aborted() { Err("the blocks cannot run in parallel".into()) } else { Ok(()) }
    }
}

impl<'a> AccessSet<'a> {
    pub fn new(kernel: &'a Kernel, table: &'a ConflictTable) -> AccessSet<'a> {
        AccessSet { kernel, table, list: Vec::new(), last: Vec::new(), to_hold: 1, written: PageSet::default() }
    }

    fn enter(&mut self) {
        self.table.enter(&self.list);
        self.list.clear();
    }

    #[inline(never)]
    fn claim(
        &mut self,
        active: &Active,
        allocation: AllocationId,
        access: &Access,
        usage: ClaimKind,
        old: Option<View>,
    ) {
        let block = active.warp.block.index;
        let pc = active.position.pc;
        if !self.table.writable.contains(allocation) {
            self.table.abort();
        } else if self.list.len() >= MIN_TO_MERGE && self.list.len() + machine::WARP_SIZE > self.list.capacity() {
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
                if let Some(memory) = old {
                    self.written.add(allocation, bytes, |index| {
                        self.table
                            .save((allocation, index), block, pc, || SavedPage::new(pc, allocation, index, memory))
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

impl Drop for AccessSet<'_> {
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
