//! What only a cluster has: its barrier, its scope, and shared memory that lasts only as long as another block.
//!
//! An `mbarrier` orders the blocks of a cluster whatever scope its operations name, and so does a fence that covers only
//! some accesses. CUTLASS frees its stages so, and it is sound for reads, and for writes to a block's own shared memory.
//! Any other write needs some release of cluster scope in its block, and some such acquire in the other.

use ir::{Fence, FenceCovers, Kernel, Order, Scope, Strength};
use machine::{ALL_LANES, Access, Active, BlockId, Launch, Mask, MemoryObject, Position, Row, first_lane, lanes};
use rustc_hash::FxHashMap;

use super::bulk::Lapse;
use super::clocks::{Clocks, FenceClocks};
use super::conflict::{Race, RaceClass, RacyBytes, Side, Signal};
use super::footprint::{AccessFlags, Footprint};
use super::tracker::{Due, Tracker, event};
use super::vector_clock::VectorClock;
use crate::pages::grown;

/// The clusters that run.
pub(super) struct Clusters {
    size: usize,
    warps_per_block: usize,
    /// By slot.
    members: Vec<Member>,
    /// By a member's slot, divided by the size.
    barriers: Vec<Barrier>,
}

#[derive(Default)]
struct Member {
    index: u32,
    has_exited: bool,
    /// By warp, how often each lane has arrived at the barrier.
    arrivals: Vec<Row>,
    /// The most phases of it that any thread has waited for.
    waits: u32,
    /// When it last released its own shared memory, last released everything, and last acquired with cluster scope.
    released_shared: u32,
    released_all: u32,
    acquired: u32,
    /// The last of each kind of access that other blocks have made to it.
    visits: FxHashMap<(u32, u32, Position, Mask, u64), Visit>,
}

#[derive(Default)]
struct Barrier {
    /// What arrivals have brought, by the parity of their phase.
    brought: [FenceClocks; 2],
    /// Whoever has waited there knows that all blocks have started.
    passed: Tracker,
}

struct Visit {
    race: Race,
    /// How often its threads had arrived at the barrier; `None` if it goes on by itself.
    arrivals: Option<u32>,
    /// For an update of an `mbarrier`, the phase that it counts towards.
    phase: Option<Due>,
}

impl Clusters {
    pub fn new(launch: &Launch) -> Clusters {
        Clusters {
            size: launch.blocks_per_cluster() as usize,
            warps_per_block: launch.warps_per_block() as usize,
            members: Vec::new(),
            barriers: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn have_several_blocks(&self) -> bool {
        self.size > 1
    }

    #[inline]
    pub fn start(&mut self, block: BlockId) {
        if self.have_several_blocks() || !self.members.is_empty() {
            *self.member(block) = Member { index: block.index, ..Member::default() };
            *self.barrier(block) = Barrier::default();
        }
    }

    pub fn arrive(&mut self, clocks: &mut Clocks, active: &Active, release: bool) {
        let now = clocks.tick();
        let index = active.warp.index as usize;
        let member = self.member(active.warp.block);
        let arrivals = grown(&mut member.arrivals, index);
        lanes(active.lanes).for_each(|lane| arrivals.0[lane] += 1);
        let arrivals = *arrivals;
        if release {
            (member.released_shared, member.released_all) = (now, now);
        }
        let block = clocks.block(active.warp.block);
        let all = if release { block.clock_now(index, active.lanes, now) } else { VectorClock::default() };
        for lane in lanes(active.lanes) {
            let brought = &mut self.barrier(active.warp.block).brought[arrivals[lane] as usize % 2];
            let released = block.released(index, lane);
            brought.known.join(&all);
            brought.known.join(&released[Scope::Cluster as usize]);
            brought.released.iter_mut().zip(&released).for_each(|(all, own)| all.join(own));
        }
    }

    pub fn wait(&mut self, clocks: &mut Clocks, active: &Active) {
        let now = clocks.tick();
        let index = active.warp.index as usize;
        let member = self.member(active.warp.block);
        let phase = grown(&mut member.arrivals, index)[first_lane(active.lanes)];
        (member.waits, member.acquired) = (member.waits.max(phase), now);
        let barrier = self.barrier(active.warp.block);
        barrier.passed.seen(1, event(active, active.lanes, now));
        let brought = &barrier.brought[phase as usize % 2];
        let block = clocks.block_mut(active.warp.block);
        block.join_into(index, active.lanes, &brought.known);
        for carried in block.carried_mut(index, active.lanes) {
            carried.released.iter_mut().zip(&brought.released).for_each(|(own, all)| own.join(all));
        }
    }

    pub fn fence(&mut self, block: BlockId, fence: Fence, now: u32) {
        let member = self.member(block);
        let is_wide = fence.scope >= Scope::Cluster && fence.covers == FenceCovers::Everything;
        if fence.release && fence.covers >= FenceCovers::SharedMemory {
            member.released_shared = now;
        }
        if fence.release && is_wide {
            member.released_all = now;
        }
        if fence.acquire && is_wide {
            member.acquired = now;
        }
    }

    /// Comes for every access of a block that has others in its cluster. `now` is after the access.
    pub fn note_order(&mut self, block: BlockId, order: Order, now: u32) {
        if let (Strength::Atomic(scope), false) = (order.strength, order.delivers) {
            let Order { acquire, release, is_system, .. } = order;
            self.fence(block, Fence { scope, is_system, acquire, release, covers: FenceCovers::Everything }, now);
        }
    }

    /// Whether the block with this index is in the cluster of `block`.
    pub fn holds_both(&self, index: u32, block: BlockId) -> bool {
        self.mate(index, block).is_some()
    }

    /// Whether `write` is by another block of the cluster, and has not been handed to `block` with enough scope.
    pub fn lacks_scope(
        &self,
        kernel: &Kernel,
        write: &Footprint,
        block: BlockId,
        object: MemoryObject,
        owner: BlockId,
    ) -> bool {
        let Some(writer) = self.mate(write.block, block).filter(|_| write.block != block.index) else { return false };
        let order = kernel[write.position.pc].op.order().unwrap_or(Order::PLAIN);
        match object {
            _ if order.on_mbarrier || order.delivers || !write.flags.contains(AccessFlags::WRITES) => false,
            MemoryObject::Shared(_) if owner.index == write.block => writer.released_shared <= write.time,
            MemoryObject::Shared(_) => writer.released_all <= write.time,
            _ => writer.released_all <= write.time || self.members[block.slot as usize].acquired <= write.time,
        }
    }

    /// An access to another block's shared memory. Returns its race with that block's start or end, if it has one yet.
    pub fn visit(
        &mut self,
        clocks: &Clocks,
        active: &Active,
        access: &Access,
        flags: AccessFlags,
        phase: Option<(Due, bool)>,
    ) -> Option<Race> {
        let owner = access.peer?;
        let index = active.warp.index as usize;
        let race = |lanes: Mask, lapse| Race {
            sides: [Side::of(Footprint { flags, ..event(active, lanes, clocks.now()) }); 2],
            class: RaceClass::Race,
            signal: Signal::Lapse(lapse),
            object: access.object,
            base: access.base,
            offset: access.offsets[first_lane(lanes)].into(),
            bytes: RacyBytes::at(access.address(first_lane(lanes)), access.size),
        };
        let start =
            Footprint { block: owner.index, warp: 0, ..event(active, ALL_LANES, clocks.block(owner).start - 1) };
        let early = self.barrier(owner).passed.due(0).pending_for(clocks, active.warp, access.lanes);
        let early = super::tracker::unaware_of(&start, clocks, active.warp, early);
        if early != 0 {
            return Some(race(early, Lapse::OwnerMayNotHaveStarted));
        }
        let race = race(access.lanes, Lapse::OwnerMayHaveExited);
        let own = grown(&mut self.member(active.warp.block).arrivals, index);
        let arrivals = lanes(access.lanes).map(|lane| own[lane]).max();
        let owner = self.member(owner);
        if owner.has_exited {
            return Some(race);
        }
        let place = if phase.is_some() { race.offset } else { 0 };
        let goes_on = phase.as_ref().is_some_and(|(_, delivers)| *delivers);
        let visit = Visit { race, arrivals: arrivals.filter(|_| !goes_on), phase: phase.map(|(due, _)| due) };
        owner.visits.insert((active.warp.block.index, active.warp.index, active.position, access.lanes, place), visit);
        None
    }

    /// The accesses of other blocks that none of its threads has waited for.
    pub fn finish(&mut self, clocks: &Clocks, block: BlockId) -> Vec<Race> {
        let mut known = VectorClock::default();
        (0..self.warps_per_block).for_each(|warp| known.join(&clocks.block(block).clock_now(warp, ALL_LANES, 0)));
        let member = self.member(block);
        member.has_exited = true;
        let is_over = |Visit { race: Race { sides: [side, _], .. }, arrivals, phase }: &Visit| {
            let is_known = known.known(side.block, side.warp as usize, side.lanes, side.time) == side.lanes;
            arrivals.is_some_and(|arrivals| member.waits > arrivals || is_known)
                || phase.as_ref().is_some_and(Due::is_awaited)
        };
        let mut races: Vec<Race> = member.visits.values().filter(|it| !is_over(it)).map(|it| it.race.clone()).collect();
        races.sort_by_key(|race| (race.sides[0].time, race.sides[0].block, race.sides[0].warp, race.sides[0].position));
        races
    }

    fn mate(&self, index: u32, block: BlockId) -> Option<&Member> {
        let first = block.slot as usize / self.size * self.size;
        self.members.get(first..first + self.size)?.iter().find(|member| self.size > 1 && member.index == index)
    }

    fn member(&mut self, block: BlockId) -> &mut Member {
        grown(&mut self.members, block.slot as usize)
    }

    fn barrier(&mut self, block: BlockId) -> &mut Barrier {
        grown(&mut self.barriers, block.slot as usize / self.size)
    }
}
