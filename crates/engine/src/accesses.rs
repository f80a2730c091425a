//! Exactly which bytes of global memory a launch touched, for whoever orders launches against each other.

use std::ops::Range;

use checks::LaunchContext;
use checks::pages::{grown, runs};
use ir::{Barrier, Handshake, Kernel};
use machine::{
    Access, Active, AllocationId, BlockId, CollectiveEvent, GangAccess, Group, MemoryObject, Observer, Place, Position,
    Span, Transfer, Usage, View, WarpId,
};
use smallvec::SmallVec;

use crate::early::Awaiters;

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
    /// The launch may start early, and this comes before its wait for the one before.
    pub is_early: bool,
    /// Offsets in the allocation: ascending, and apart from each other.
    pub bytes: Vec<Range<u32>>,
}

impl Accessed {
    fn key(&self) -> (Position, AllocationId, bool, bool) {
        (self.position, self.allocation, self.writes, self.is_early)
    }
}

/// An observer that lists global accesses, if it is asked to.
pub(crate) struct AccessLog<'a> {
    kernel: &'a Kernel,
    /// By instruction; `None` if nobody wants them.
    lists: Option<Vec<SmallVec<[Accessed; 1]>>>,
    /// Only for a launch that may start early.
    awaiters: Option<Awaiters<'a>>,
}

impl<'a> AccessLog<'a> {
    pub fn new(context: LaunchContext<'a>, is_wanted: bool) -> AccessLog<'a> {
        let kernel = context.kernel();
        let awaiters = (is_wanted && context.launch.starts_early).then(|| Awaiters::new(kernel, context.launch));
        AccessLog { kernel, lists: is_wanted.then(Vec::new), awaiters }
    }

    pub fn is_wanted(&self) -> bool {
        self.lists.is_some()
    }

    pub fn finish(self) -> Vec<Accessed> {
        merged(self.lists.into_iter().flatten().flatten().collect())
    }

    /// What has been listed since the last call.
    pub fn take(&mut self) -> Vec<Accessed> {
        AccessLog { kernel: self.kernel, lists: self.lists.as_mut().map(std::mem::take), awaiters: None }.finish()
    }

    #[inline(always)]
    fn note(&mut self, active: &Active, access: &Access, writes: bool) {
        if let (Some(_), MemoryObject::Global(allocation)) = (&self.lists, access.object) {
            match self.awaiters.as_mut().map(|awaiters| *awaiters.among(active.warp)) {
                None => self.add(active.position, allocation, access, [writes, false]),
                Some(late) => {
                    self.add(active.position, allocation, &access.within(late), [writes, false]);
                    self.add(active.position, allocation, &access.within(!late), [writes, true]);
                }
            }
        }
    }

    fn note_in_bulk(
        &mut self,
        active: &Active,
        place: Option<Place>,
        runs: impl FnOnce() -> Vec<Range<u32>>,
        writes: bool,
    ) {
        if let (Some(_), Some(place @ Place { object: MemoryObject::Global(allocation), .. })) = (&self.lists, place) {
            let is_early =
                self.awaiters.as_mut().is_some_and(|awaiters| *awaiters.among(active.warp) & active.lanes == 0);
            place
                .accesses(runs())
                .for_each(|access| self.add(active.position, allocation, &access, [writes, is_early]));
        }
    }

    #[inline(always)]
    pub fn note_gang(&mut self, allocation: AllocationId, access: &GangAccess) {
        if !self.is_wanted() {
            return;
        }
        let all = self.list(access.position, allocation, [access.usage != Usage::Load, false]);
        if access.is_dense {
            return push(all, access.reach.start as usize..access.reach.end as usize);
        }
        access.offsets().for_each(|offset| push(all, offset as usize..(offset + access.size) as usize));
    }

    fn list(
        &mut self,
        position: Position,
        allocation: AllocationId,
        [writes, is_early]: [bool; 2],
    ) -> &mut Vec<Range<u32>> {
        let list = grown(self.lists.get_or_insert_default(), position.pc.index());
        let index = list.iter().rposition(|known| known.key() == (position, allocation, writes, is_early));
        let index = index.unwrap_or_else(|| {
            let order = self.kernel[position.pc].op.order().unwrap_or(ir::Order::PLAIN);
            list.push(Accessed {
                position,
                allocation,
                writes,
                is_strong: order.is_strong(),
                reads_flag: order.reads_flag,
                is_early,
                bytes: Vec::new(),
            });
            list.len() - 1
        });
        &mut list[index].bytes
    }

    #[inline(never)]
    fn add(&mut self, position: Position, allocation: AllocationId, access: &Access, manner: [bool; 2]) {
        if access.lanes == 0 {
            return;
        }
        let all = self.list(position, allocation, manner);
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

/// Defines events that only the awaiters need.
macro_rules! to_awaiters {
    ($($event:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[inline(always)]
        fn $event(&mut self, $($argument: $ty),*) {
            self.awaiters.iter_mut().for_each(|awaiters| awaiters.$event($($argument),*));
        }
    )*};
}

impl Observer for AccessLog<'_> {
    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: View) {
        self.note(active, access, false);
        self.awaiters.iter_mut().for_each(|awaiters| awaiters.load(active, access, memory));
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        self.note(active, access, true);
        self.awaiters.iter_mut().for_each(|awaiters| awaiters.store(active, access, memory));
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        self.note(active, access, true);
        self.awaiters.iter_mut().for_each(|awaiters| awaiters.before_atomic(active, access, memory));
    }

    fn bulk_copy(&mut self, active: &Active, transfer: &Transfer, _: View) {
        self.note_in_bulk(active, transfer.map.map(|(place, _)| place), || transfer.read_of_map(), false);
        self.note_in_bulk(active, transfer.from, || transfer.read(), false);
        self.note_in_bulk(active, transfer.to, || transfer.written(), true);
    }

    to_awaiters! {
        block_started(block: BlockId);
        handshake(active: &Active, handshake: Handshake);
        collective(event: &CollectiveEvent);
        barrier_reached(warp: WarpId, id: usize, barrier: &Barrier, groups: &[Group]);
        block_synchronised(block: BlockId, warps: u32);
        barrier_completed(block: BlockId, id: usize, waiters: u32, counted: bool);
    }
}

/// One entry for each instruction and allocation, in their order.
pub(crate) fn merged(mut all: Vec<Accessed>) -> Vec<Accessed> {
    all.sort_by_key(Accessed::key);
    all.dedup_by(|next, last| {
        let are_one = next.key() == last.key();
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
