//! What each of the machine's events means to the race detector.

use ir::{Barrier, CollectiveKind, Copies, Fence, Op};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BlockId, Group, Meeting, Observer, Place, Position, Stretch, WarpId,
    first_lane, lanes,
};

use super::Detector;
use super::footprint::Role;

impl Observer for Detector<'_> {
    fn block_started(&mut self, block: BlockId) {
        self.clocks.start(block);
    }

    fn block_finished(&mut self, block: BlockId) {
        for guess in self.guesses.close_all(block) {
            self.conclude(guess);
        }
        self.clocks.finish(block);
        self.signals.forget_shared(block);
        self.in_flight.forget(block);
        if self.is_apart {
            self.shadow.recycle_global();
        }
    }

    #[inline(always)]
    fn passes_over(&mut self, warp: WarpId, start: Position, stretch: &Stretch) -> bool {
        stretch.accesses.is_empty() || self.defer_stretch(warp, start, stretch)
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        if self.shadow.covers(access.place) && !self.defer(active, access) {
            self.read(active, access, memory);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        if self.shadow.cover(access.place) {
            self.write(active, access, memory);
        }
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        let Op::Atomic(atomic) = &self.kernel[active.position.pc].op else { unreachable!("only an atomic updates") };
        self.shadow.cover(access.place);
        self.begin(active, access, atomic.expected);
        self.check_copies(active, access, Role::WRITES);
        let (order, observes, block) = (atomic.order, atomic.result.is_some(), self.clocks.block(active.warp.block));
        let (is_blind, signals) =
            (!observes && atomic.expected.is_none(), self.signals.is_moved_by(block, order, true));
        let role = Role::of(order, access.place, true, false);
        if let (Place::Shared(variable), true) = (access.place, is_blind && !signals)
            && self.deferred.since(block.barrier, active.warp.block, variable).defer(
                active,
                access,
                role,
                self.clocks.now(),
            )
        {
            return;
        }
        self.catch_up(active, access);
        if is_blind {
            self.leave_all(active, access, role, None);
            return lanes(if signals { access.lanes } else { 0 })
                .for_each(|lane| self.signals.write(&mut self.clocks, active.warp, lane, access, order, true));
        }
        // Each lane sees what those before it did, so each gets a moment of its own.
        for lane in lanes(access.lanes) {
            let writes = effect.wrote & 1 << lane != 0;
            self.clocks.tick();
            if observes {
                self.signals.read(&mut self.clocks, active.warp, lane, access, order);
            }
            self.leave_alone(active, access, lane, Role::of(order, access.place, writes, observes), None);
            if writes && self.signals.is_moved_by(self.clocks.block(active.warp.block), order, true) {
                self.signals.write(&mut self.clocks, active.warp, lane, access, order, true);
            }
        }
    }

    fn freed(&mut self, allocation: AllocationId) {
        self.shadow.forget(allocation);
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
            self.leave_all(&author, &copy.access, Role::WRITES, None);
            self.found.truncate(known);
        }
        self.abreast = None;
    }

    fn meeting(&mut self, meeting: &Meeting) {
        let mut rest = meeting.groups.iter().fold(0, |all, group| all | group.lanes);
        if matches!(meeting.kind, CollectiveKind::Shuffle(_)) {
            self.clocks.shuffled(meeting.warp, rest, meeting.sources);
        }
        while rest != 0 && meeting.kind == CollectiveKind::Sync {
            let (lane, exited) = (first_lane(rest), !meeting.live);
            let group = meeting.groups.iter().find(|group| group.lanes & 1 << lane != 0);
            let members = group.and_then(|group| machine::collective_at(self.kernel, group).members);
            // Waiting for a lane to exit orders what it did as surely as waiting for it to arrive.
            let named = members.map_or(0, |members| meeting.registers[members][lane]);
            self.clocks.sync_lanes(meeting.warp, meeting.peers[lane] | named & exited);
            rest &= !meeting.peers[lane];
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
