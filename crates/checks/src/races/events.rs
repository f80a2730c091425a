//! What each of the machine's events means to the race detector.

use ir::{Barrier, CollectiveKind, Copies, Fence, Op};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BlockId, CollectiveEvent, Group, MemoryObject, Observer, Position,
    Superblock, View, WarpId, first_lane, lanes,
};

use super::Detector;
use super::footprint::AccessFlags;

impl Observer for Detector<'_> {
    fn block_started(&mut self, block: BlockId) {
        self.clocks.start(block);
    }

    fn block_finished(&mut self, block: BlockId) {
        for guess in self.prereads.close_all(block) {
            self.conclude(guess);
        }
        self.clocks.finish(block);
        self.release_clocks.forget_shared(block);
        self.in_flight.forget(block);
        if self.has_isolated_blocks {
            self.histories.recycle_global();
        }
    }

    #[inline(always)]
    fn accepts_superblock(&mut self, warp: WarpId, start: Position, superblock: &Superblock) -> bool {
        superblock.accesses.is_empty() || self.defer_superblock(warp, start, superblock)
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: View) {
        if self.histories.covers(access.object) && !self.defer(active, access) {
            self.read(active, access, memory);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        if self.histories.cover(access.object) {
            self.write(active, access, memory);
        }
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        let Op::Atomic(atomic) = &self.kernel[active.position.pc].op else { unreachable!("only an atomic updates") };
        self.histories.cover(access.object);
        self.begin(active, access, atomic.expected);
        self.check_copies(active, access, AccessFlags::WRITES);
        let order = atomic.order;
        let observes = atomic.result.is_some();
        let block = self.clocks.block(active.warp.block);
        let is_blind = !observes && atomic.expected.is_none();
        let release_clocks = self.release_clocks.is_moved_by(block, order, true);
        let flags = AccessFlags::of(order, access.object, true, false);
        if let (MemoryObject::Shared(variable), true) = (access.object, is_blind && !release_clocks)
            && self.deferred.since(block.barrier, active.warp.block, variable).defer(
                active,
                access,
                flags,
                self.clocks.now(),
            )
        {
            return;
        }
        self.catch_up(active, access);
        if is_blind {
            self.check_and_record_all(active, access, flags, None);
            return lanes(if release_clocks { access.lanes } else { 0 })
                .for_each(|lane| self.release_clocks.write(&mut self.clocks, active.warp, lane, access, order, true));
        }
        // Each lane sees what those before it did, so each gets a moment of its own.
        for lane in lanes(access.lanes) {
            let writes = effect.wrote & 1 << lane != 0;
            self.clocks.tick();
            if observes {
                self.release_clocks.read(&mut self.clocks, active.warp, lane, access, order);
            }
            self.check_and_record_lane(
                active,
                access,
                lane,
                AccessFlags::of(order, access.object, writes, observes),
                None,
            );
            if writes && self.release_clocks.is_moved_by(self.clocks.block(active.warp.block), order, true) {
                self.release_clocks.write(&mut self.clocks, active.warp, lane, access, order, true);
            }
        }
    }

    fn freed(&mut self, allocation: AllocationId) {
        self.histories.forget(allocation);
    }

    fn fence(&mut self, active: &Active, fence: Fence) {
        self.clocks.fence(active.warp, active.lanes, fence);
    }

    /// A copy writes as late as it may: now, for those that are waited for.
    fn copies(&mut self, active: &Active, copies: Copies) {
        for copy in self.in_flight.step(active, copies) {
            let author = Active { position: copy.position, ..*active };
            self.catch_up(&author, &copy.access);
            // Whatever this races with has been found, when the copy began or when the other access did.
            let known = self.found.len();
            self.check_and_record_all(&author, &copy.access, AccessFlags::WRITES, None);
            self.found.truncate(known);
        }
        self.abreast = None;
    }

    fn collective(&mut self, event: &CollectiveEvent) {
        let mut rest = event.groups.iter().fold(0, |all, group| all | group.lanes);
        if matches!(event.kind, CollectiveKind::Shuffle(_)) {
            self.clocks.shuffled(event.warp, rest, event.sources);
        }
        while rest != 0 && event.kind == CollectiveKind::Sync {
            let lane = first_lane(rest);
            let exited = !event.live;
            let group = event.groups.iter().find(|group| group.lanes & 1 << lane != 0);
            let members = group.and_then(|group| machine::collective_at(self.kernel, group).members);
            // Waiting for a lane to exit orders what it did as surely as waiting for it to arrive.
            let named = members.map_or(0, |members| event.registers[members][lane]);
            self.clocks.sync_lanes(event.warp, event.peers[lane] | named & exited);
            rest &= !event.peers[lane];
        }
    }

    #[inline]
    fn barrier_reached(&mut self, warp: WarpId, id: usize, barrier: &Barrier, _: &[Group]) {
        if barrier.count.is_some() {
            self.clocks.arrive(warp, id);
        }
    }

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {
        self.clocks.complete_barrier(block, id, waiters, counted);
    }
}
