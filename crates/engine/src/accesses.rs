//! Exactly which bytes of global memory a launch touched, for whoever orders launches against each other.

use std::ops::Range;

use checks::pages::{grown, runs};
use ir::{Kernel, Op};
use machine::{Access, Active, AllocationId, MemoryObject, Observer, Position, Span, View};
use smallvec::SmallVec;

/// A shorter list of runs is not worth merging.
const MIN_TO_MERGE: usize = 1024;

/// What one instruction did to one allocation, in all of a launch's threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Accessed {
    /// [`crate::site`] says where that is in the source.
    pub position: Position,
    pub allocation: AllocationId,
    /// A store or an atomic.
    pub writes: bool,
    /// Atomic, relaxed or volatile.
    pub is_strong: bool,
    /// It polls a flag, or is a fence's partner.
    pub reads_flag: bool,
    /// Offsets in the allocation: ascending, and apart from each other.
    pub bytes: Vec<Range<u32>>,
}

/// An observer that lists global accesses, if it is asked to.
pub(crate) struct AccessLog<'a> {
    kernel: &'a Kernel,
    /// By instruction; `None` if nobody wants them.
    lists: Option<Vec<SmallVec<[Accessed; 1]>>>,
}

impl<'a> AccessLog<'a> {
    pub fn new(kernel: &'a Kernel, is_wanted: bool) -> AccessLog<'a> {
        AccessLog { kernel, lists: is_wanted.then(Vec::new) }
    }

    pub fn finish(self) -> Vec<Accessed> {
        merged(self.lists.into_iter().flatten().flatten().collect())
    }

    /// What has been listed since the last call.
    pub fn take(&mut self) -> Vec<Accessed> {
        AccessLog { kernel: self.kernel, lists: self.lists.as_mut().map(std::mem::take) }.finish()
    }

    #[inline(always)]
    fn note(&mut self, active: &Active, access: &Access) {
        if let (Some(_), MemoryObject::Global(allocation)) = (&self.lists, access.object) {
            self.add(active.position, allocation, access);
        }
    }

    #[inline(never)]
    fn add(&mut self, position: Position, allocation: AllocationId, access: &Access) {
        let list = grown(self.lists.get_or_insert_default(), position.pc.index());
        let index = list.iter().rposition(|known| (known.position, known.allocation) == (position, allocation));
        let index = index.unwrap_or_else(|| {
            let op = &self.kernel[position.pc].op;
            let order = op.order().unwrap_or(ir::Order::PLAIN);
            let writes = matches!(op, Op::Store(_) | Op::Atomic(_));
            list.push(Accessed {
                position,
                allocation,
                writes,
                is_strong: order.is_strong(),
                reads_flag: order.reads_flag,
                bytes: Vec::new(),
            });
            list.len() - 1
        });
        let all = &mut list[index].bytes;
        access.for_each_span(|Span { bytes, pattern }| {
            if pattern == u64::MAX {
                return push(all, bytes);
            }
            for run in runs(pattern.rotate_right(bytes.start as u32)) {
                push(all, bytes.start + run.start..bytes.start + run.end);
            }
        });
    }
}

impl Observer for AccessLog<'_> {
    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, _: View) {
        self.note(active, access);
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, _: View) {
        self.note(active, access);
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, _: View) {
        self.note(active, access);
    }
}

/// One entry for each instruction and allocation, in their order.
pub(crate) fn merged(mut all: Vec<Accessed>) -> Vec<Accessed> {
    all.sort_by_key(|it| (it.position, it.allocation));
    all.dedup_by(|next, last| {
        let are_one = (next.position, next.allocation) == (last.position, last.allocation);
        if are_one {
            last.bytes.append(&mut next.bytes);
        }
        are_one
    });
    all.iter_mut().for_each(|it| merge(&mut it.bytes));
    all
}

#[inline(always)]
fn push(all: &mut Vec<Range<u32>>, bytes: Range<usize>) {
    let new = bytes.start as u32..bytes.end as u32;
    if let Some(last) = all.last_mut().filter(|last| (last.start..=last.end).contains(&new.start)) {
        return last.end = last.end.max(new.end);
    } else if all.len() >= MIN_TO_MERGE && all.len() == all.capacity() {
        merge(all);
        all.reserve(all.len());
    }
    all.push(new);
}

fn merge(all: &mut Vec<Range<u32>>) {
    all.sort_unstable_by_key(|run| run.start);
    all.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
}
