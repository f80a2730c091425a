//! What each of the machine's events means to the race detector.

use ir::{Barrier, CollectiveKind, Copies, Fence, Handshake, Op, Order, mbarrier};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BlockId, CollectiveEvent, Factor, Group, MemoryObject, Observer, Shape,
    Transfer, View, WarpId, first_lane, lanes,
};

use super::Detector;
use super::footprint::{AccessFlags, Footprint, LINE_BYTES};
use super::histories::aligned_offset;

impl Observer for Detector<'_> {
    fn block_started(&mut self, block: BlockId) {
        self.clocks.start(block);
        self.clusters.start(block);
        if !self.barriers_settle {
            self.bulk.start(block, self.clocks.block(block).cluster);
        }
        if self.clusters.have_several_blocks() {
            self.release_clocks.forget_shared(block);
        }
    }

    fn block_finished(&mut self, block: BlockId) {
        for guess in self.prereads.close_all(block) {
            self.conclude(guess);
        }
        if self.has_bulk_work {
            self.finish_bulk_work(block);
        }
        if self.clusters.have_several_blocks() {
            self.found.extend(self.clusters.finish(&self.clocks, block));
        }
        self.clocks.finish(block);
        self.release_clocks.forget_shared(block);
        self.in_flight.forget(block);
        if self.has_isolated_blocks {
            self.histories.recycle_global();
        }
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
        let op @ Op::Atomic(atomic) = &self.kernel[active.position.pc].op else {
            unreachable!("only an atomic updates")
        };
        self.histories.cover(access.object);
        self.begin(active, access, atomic.expected);
        self.check_copies(active, access, AccessFlags::WRITES);
        let order = atomic.order;
        let observes = atomic.result.is_some();

        let is_blind = !observes && atomic.expected.is_none();
        let publishes = self.release_clocks.is_moved_by(self.clocks.block(active.warp.block), order, true);
        let flags = self.flags(order, access, true, false);
        self.unfenced_flags.hear(&mut self.clocks, active.warp, access, op);
        self.unfenced_flags.tell(&mut self.clocks, active.warp, access, op);
        if let (MemoryObject::Shared(variable), true) =
            (access.object, is_blind && !publishes && !order.on_mbarrier && self.barriers_settle)
            && self.deferred.since(self.clocks.block(active.warp.block).barrier, active.warp.block, variable).defer(
                active,
                access,
                flags,
                self.clocks.now(),
            )
        {
            return;
        }
        self.catch_up(active, access);
        self.check_beyond_history(active, access, order, flags);
        if order.on_mbarrier {
            return self.arrive(active, access, order, effect);
        } else if is_blind {
            self.check_and_record_all(active, access, flags, None);
            return lanes(if publishes { access.lanes } else { 0 })
                .for_each(|lane| self.release_clocks.write(&mut self.clocks, active.warp, lane, access, order, true));
        }
        // Each lane sees what those before it did, so each gets a moment of its own.
        for lane in lanes(access.lanes) {
            let writes = effect.wrote & 1 << lane != 0;
            self.clocks.tick();
            if observes {
                self.release_clocks.read(&mut self.clocks, active.warp, lane, access, order);
            }
            let flags = self.flags(order, access, writes, observes);
            if self.has_narrow_accesses && atomic.expected.is_some() && access.size == 4 {
                self.swap_field(active, access, lane, flags, effect.found[lane] ^ effect.left[lane]);
            } else {
                self.check_and_record_lane(active, access, lane, flags, None);
            }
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
        if self.clusters.have_several_blocks() {
            self.clusters.fence(active.warp.block, fence, self.clocks.now());
        }
    }

    fn bulk_copy(&mut self, active: &Active, transfer: &Transfer, _: View) {
        self.begin_bulk_copy(active, transfer);
    }

    fn product(&mut self, active: &Active, a: Option<&Factor>, b: &Factor) {
        self.begin_product(active, [a, Some(b)]);
    }

    fn handshake(&mut self, active: &Active, handshake: Handshake) {
        match handshake {
            Handshake::ClusterArrive { release } => self.clusters.arrive(&mut self.clocks, active, release),
            Handshake::ClusterWait { .. } => self.clusters.wait(&mut self.clocks, active),
            Handshake::AwaitPredecessor | Handshake::ReleaseDependents | Handshake::ResizeRegisters { .. } => {}
            _ if self.has_bulk_work => self.order_bulk_work(active, handshake),
            _ => {}
        }
    }

    /// A copy writes as late as it may: now, for those that are waited for.
    fn copies(&mut self, active: &Active, copies: Copies) {
        for copy in self.in_flight.step(active, copies) {
            let author = Active { position: copy.position, ..*active };
            self.catch_up(&author, &copy.access);
            // Whatever this races with has been found, when the copy began or when the other access did.
            let known = self.found.len();
            self.check_and_record_all(&author, &copy.access, copy.flags(), None);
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

impl Detector<'_> {
    fn arrive(&mut self, active: &Active, access: &Access, order: Order, effect: &AtomicEffect) {
        let flags = self.flags(order, access, true, false);
        self.check_and_record_all(active, access, flags, None);
        for lane in lanes(access.lanes) {
            if !self.barriers_settle {
                let phase =
                    self.bulk.update_barrier(active.warp, access, lane, order, [effect.found[lane], effect.left[lane]]);
                let own = access.within(1 << lane);
                self.found.extend(self.clusters.visit(
                    &self.clocks,
                    active,
                    &own,
                    flags,
                    Some((phase, order.delivers)),
                ));
            }
            self.release_clocks.write(&mut self.clocks, active.warp, lane, access, order, true);
            if mbarrier::completes_phase(effect.found[lane], effect.left[lane]) {
                self.release_clocks.complete_phase(active.warp, lane, access);
                self.in_flight.complete_phase(access.owner(active.warp), access.address(lane));
            }
        }
    }

    /// A compare-and-swap that may be meant for only some bytes of its word. `changes` has the bits that it changed.
    fn swap_field(&mut self, active: &Active, access: &Access, lane: usize, flags: AccessFlags, changes: u64) {
        let offset = aligned_offset(access, lane);
        let author = (active.warp, active.position);
        let word = Footprint::new(author, 1 << lane, Shape::Broadcast, offset, 4, flags, self.clocks.now());
        let changed = (0..4).filter(|byte| changes >> (8 * byte) & 0xff != 0).fold(0, |all, byte| all | 1 << byte)
            << (offset % LINE_BYTES);
        for (bytes, flags) in [(changed, flags), (word.bytes & !changed, flags | AccessFlags::IDLE)] {
            if bytes != 0 {
                self.add_footprint(active, access, offset / LINE_BYTES, Footprint { bytes, flags, ..word }, None);
            }
        }
    }
}
