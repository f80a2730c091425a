//! The events of a launch. There is one for a whole warp's instruction, and dispatch is static,
//! so a launch that nobody observes pays nothing.

use std::ops::ControlFlow;

use ir::{Barrier, CollectiveKind, Copies, Fence, Function, Handshake};

use crate::{
    Access, AllocationId, BadAccess, Factor, Group, Mask, Position, Registers, Row, Transfer, View, WARP_SIZE,
};

/// A block that is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockId {
    /// Its linear index in the grid.
    pub index: u32,
    /// A small number that no other running block has, to index state by.
    pub slot: u32,
}

/// A warp of a running block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct WarpId {
    pub block: BlockId,
    /// Its index in the block.
    pub index: u32,
}

/// The lanes that execute an instruction, and their registers before it.
#[derive(Clone, Copy)]
pub struct Active<'a> {
    pub warp: WarpId,
    pub position: Position,
    pub lanes: Mask,
    pub registers: &'a Registers,
}

/// What an atomic did. Lanes take their turns in ascending order.
pub struct AtomicEffect {
    pub found: [u64; WARP_SIZE],
    /// All the lanes but those whose compare-and-swap failed.
    pub wrote: Mask,
    /// What each lane left there.
    pub left: [u64; WARP_SIZE],
}

/// Lanes that complete one kind of collective together, perhaps at several instructions and under several masks.
pub struct CollectiveEvent<'a> {
    pub warp: WarpId,
    pub kind: CollectiveKind,
    pub groups: &'a [Group],
    /// For each lane that takes part, the lanes that it meets, itself included.
    pub peers: &'a Row,
    /// For a shuffle, the lane that each reads; it need not be a peer.
    pub sources: &'a Row,
    /// The lanes that exist and have not exited.
    pub live: Mask,
    /// As they were before the results.
    pub registers: &'a Registers,
}

/// Sees the events of a launch, and changes nothing in it.
#[allow(unused_variables)]
pub trait Observer {
    fn block_started(&mut self, block: BlockId) {}

    fn block_finished(&mut self, block: BlockId) {}

    /// Comes now and then, between turns or at a return, with a block that runs. An error ends the launch as unsupported.
    fn poll(&mut self, block: u32) -> Result<(), String> {
        Ok(())
    }

    /// Comes before every instruction, with all the lanes that reach it, whatever its guard says. Only those
    /// are left out that compute invariants.
    #[inline(always)]
    fn instruction(&mut self, active: &Active) {}

    /// A load, or what `printf` reads. An instruction that reaches several places gives an event for each.
    /// `memory` is the whole place; it is empty for local memory.
    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: View) {}

    /// `memory` is the place as it was before.
    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {}

    /// `memory` is the place as it was before.
    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {}

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {}

    /// To go on is to drop the access; a load gives 0 then.
    fn bad_access(&mut self, access: &BadAccess) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    /// The lanes are about to enter `function`, whose frame starts at their stack pointer.
    fn called(&mut self, active: &Active, function: &Function) {}

    fn allocated(&mut self, allocation: AllocationId) {}

    /// The kernel freed an allocation, whose id may now be given to another.
    fn freed(&mut self, allocation: AllocationId) {}

    fn fence(&mut self, active: &Active, fence: Fence) {}

    /// Copies are done at once, so only an observer can tell what waiting for them is good for.
    fn copies(&mut self, active: &Active, copies: Copies) {}

    /// One lane's bulk copy. `memory` is its destination as it was before.
    fn bulk_copy(&mut self, active: &Active, transfer: &Transfer, memory: View) {}

    /// A warp's part of a `wgmma`, with A if that is in shared memory.
    fn product(&mut self, active: &Active, a: Option<&Factor>, b: &Factor) {}

    /// A wait comes only once it is over.
    fn handshake(&mut self, active: &Active, handshake: Handshake) {}

    fn collective(&mut self, event: &CollectiveEvent) {}

    /// All live lanes of `warp` have reached barrier `id`, as `groups`.
    #[inline(always)]
    fn barrier_reached(&mut self, warp: WarpId, id: usize, barrier: &Barrier, groups: &[Group]) {}

    /// Stands for the events around it where `warps`, all that are live, come whole to one `__syncthreads`.
    fn block_synchronised(&mut self, block: BlockId, warps: u32) {}

    /// `waiters` has a bit for each warp that waited. The barrier was for the whole block unless `counted`.
    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {}
}

/// Defines events that both of a pair get, the first before the second.
macro_rules! to_both {
    ($($event:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[inline(always)]
        fn $event(&mut self, $($argument: $ty),*) {
            self.0.$event($($argument),*);
            self.1.$event($($argument),*);
        }
    )*};
}

/// Defines all the events of a pair but [`Observer::instruction`].
macro_rules! events_of_pair {
    () => {
        to_both! {
            block_started(block: BlockId);
            block_finished(block: BlockId);
            load(active: &Active, access: &Access, memory: View);
            store(active: &Active, access: &Access, memory: View);
            before_atomic(active: &Active, access: &Access, memory: View);
            atomic(active: &Active, access: &Access, effect: &AtomicEffect);
            called(active: &Active, function: &Function);
            allocated(allocation: AllocationId);
            freed(allocation: AllocationId);
            fence(active: &Active, fence: Fence);
            copies(active: &Active, copies: Copies);
            bulk_copy(active: &Active, transfer: &Transfer, memory: View);
            product(active: &Active, a: Option<&Factor>, b: &Factor);
            handshake(active: &Active, handshake: Handshake);
            collective(event: &CollectiveEvent);
            barrier_reached(warp: WarpId, id: usize, barrier: &Barrier, groups: &[Group]);
            block_synchronised(block: BlockId, warps: u32);
            barrier_completed(block: BlockId, id: usize, waiters: u32, counted: bool);
        }

        fn poll(&mut self, block: u32) -> Result<(), String> {
            self.0.poll(block).and_then(|()| self.1.poll(block))
        }

        /// The launch goes on if either wants it to.
        fn bad_access(&mut self, access: &BadAccess) -> ControlFlow<()> {
            let first = self.0.bad_access(access);
            let second = self.1.bad_access(access);
            if first.is_continue() { first } else { second }
        }
    };
}

impl Observer for () {}

impl<A: Observer, B: Observer> Observer for (A, B) {
    events_of_pair!();

    #[inline(always)]
    fn instruction(&mut self, active: &Active) {
        self.0.instruction(active);
        self.1.instruction(active);
    }
}

/// Bystanders, who get no single instructions, and the main observer. The step is compiled anew for every type of
/// observer, which takes long, and this keeps the types few.
pub struct Audience<'a, O>(pub &'a mut dyn Observer, pub &'a mut O);

impl<O: Observer> Observer for Audience<'_, O> {
    events_of_pair!();

    #[inline(always)]
    fn instruction(&mut self, active: &Active) {
        self.1.instruction(active);
    }
}
