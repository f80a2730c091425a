//! `lockstep-race` and `data-race`: two accesses to one byte, one a write, that nothing orders.
//!
//! **Method.** Happens-before with vector clocks, after FastTrack (Flanagan and Freund, 2009), with the PTX ISA's
//! scopes and fences. Lanes run together while order is tracked for each, so one run shows races that no run in
//! lockstep would. Every access leaves [`Footprint`]s in the history of the 64-byte lines it touches: one for each
//! broadcast or contiguous run of lanes. A new footprint is held against those it overlaps. `clocks` says what is
//! ordered, and `conflict` which unordered pairs are faults.
//!
//! **Shortcuts.** Memory that no store of the kernel can reach has no history. A footprint is dropped only when one
//! that is kept would show the same later races, so a race is never lost, although its first site may be a later one.
//! Shared accesses that cannot race with each other are `deferred`.
//! Where blocks are isolated, global memory remembers only the block that runs.
//!
//! Bulk copies and `wgmma` are judged in `bulk`, and what only a cluster has in `clusters`.
//!
//! A racing read is only a `suspect`, until a replay has shown that its value is used.
//!
//! **What it can miss.** Races in code that this schedule does not run, or that the order in which this schedule took a
//! lock or a ticket happens to hide; and strong accesses of different sizes, which it takes to be atomic towards each
//! other.

mod bulk;
mod clocks;
mod clusters;
mod conflict;
mod copies;
mod deferred;
mod events;
mod explain;
mod footprint;
mod histories;
mod history;
mod prereads;
mod release_clocks;
mod suspects;
mod tracker;
mod unfenced_flags;
mod vector_clock;

use bulk::Bulk;
use clocks::Clocks;
use clusters::Clusters;
use conflict::ConflictSearch;
pub(crate) use conflict::Race;
use conflict::RaceClass;
use copies::InFlight;
use deferred::Deferred;
pub(crate) use explain::report;
use footprint::{AccessFlags, Footprint};
use histories::Histories;
use std::cell::RefCell;
pub use suspects::{RacyReads, Suspects, Usage};
pub(crate) use suspects::{Suspect, time_of_read};

use ir::{Kernel, LoadStore, Op, Order, OwnValue, Pc};
use machine::{Access, Active, Launch, Mask, Memory, MemoryObject, Position, Shape, View, WarpId, first_lane, lanes};
use prereads::CasPrereads;
use release_clocks::ReleaseClocks;
use rustc_hash::FxHashMap;
use unfenced_flags::UnfencedFlags;

use crate::writable::Writable;

/// The race detector, for one run of one launch.
pub(crate) struct Detector<'a> {
    kernel: &'a Kernel,
    clocks: Clocks,
    release_clocks: ReleaseClocks,
    unfenced_flags: UnfencedFlags,
    histories: Histories,
    prereads: CasPrereads,
    deferred: Deferred,

    /// By instruction.
    is_deferrable: Vec<bool>,
    in_flight: InFlight,
    bulk: Bulk,
    has_bulk_work: bool,
    /// Which computations are part of a `mov`, as far as that has been asked.
    moves: FxHashMap<Pc, bool>,
    clusters: Clusters,
    /// Whether a block's barrier settles all that came before it in its shared memory. It does not for other blocks of a
    /// cluster, nor for another proxy.
    barriers_settle: bool,
    /// Under lockstep, the lanes that have been ordered with each other, and have not touched memory since.
    abreast: Option<(WarpId, Mask)>,
    /// Whether the owner sees to it that no two blocks touch the same bytes. Then global memory need remember no more
    /// than shared memory does.
    pub has_isolated_blocks: bool,
    /// Whether every racing read must be found, and not just one of each instruction.
    pub keeps_every_read: bool,
    /// Whether it has loads through the read-only cache, for which writes before a barrier still count.
    has_non_coherent_loads: bool,
    /// Whether it has accesses to less than a word.
    has_narrow_accesses: bool,
    own_values: RefCell<FxHashMap<Pc, OwnValue>>,
    /// Races that the owner has yet to take.
    pub found: Vec<Race>,
}

/// What a store writes, and what it overwrites.
#[derive(Clone, Copy)]
struct Stored<'s> {
    store: &'s LoadStore,
    memory: View<'s>,
}

impl Stored<'_> {
    fn is_zero(&self, active: &Active, lane: usize) -> bool {
        self.store
            .registers
            .iter()
            .all(|register| active.registers[*register][lane] << (32 - self.store.part.bits()) == 0)
    }

    /// Whether `lane` stores what `rival` does, or else what is there already.
    #[inline(always)]
    fn repeats(&self, active: &Active, access: &Access, lane: usize, rival: Option<usize>) -> bool {
        let size = self.store.part.bytes();
        let mut differences = 0;
        for (index, register) in (0..).zip(&self.store.registers) {
            let row = &active.registers[*register];
            let at = (access.offsets[lane] + index * size) as usize;
            let there = rival.map_or_else(|| self.memory.load(at, size) as u32, |rival| row[rival]);
            differences |= row[lane] ^ there;
        }
        differences << (32 - 8 * size) == 0
    }
}

impl<'a> Detector<'a> {
    pub fn new(kernel: &'a Kernel, launch: &Launch, memory: &Memory) -> Detector<'a> {
        let any = |holds: fn(&LoadStore) -> bool| {
            kernel.code.iter().any(|it| matches!(&it.op, Op::Load(it) | Op::Store(it) if holds(it)))
        };
        let is_plain = |order: Order| !order.is_strong() && !order.may_be_guess;
        let has_bulk_work = kernel.has_bulk_work();
        let barriers_settle = !has_bulk_work && !kernel.cluster.reaches_peers;
        let is_deferrable =
            kernel.code.iter().map(|it| barriers_settle && it.op.order().is_none_or(is_plain)).collect();
        Detector {
            kernel,
            unfenced_flags: UnfencedFlags::new(kernel),
            clocks: Clocks::new(launch),
            release_clocks: ReleaseClocks::default(),
            histories: Histories::new(kernel, Writable::of(kernel, launch, memory)),
            prereads: CasPrereads::default(),
            deferred: Deferred::new(kernel.shared.len()),

            is_deferrable,
            in_flight: InFlight::default(),
            bulk: Bulk::default(),
            has_bulk_work,
            moves: FxHashMap::default(),
            clusters: Clusters::new(launch),
            barriers_settle,
            abreast: None,
            has_isolated_blocks: false,
            keeps_every_read: false,
            has_non_coherent_loads: any(|it| it.order.non_coherent),
            has_narrow_accesses: any(|it| it.bytes() < 4),
            own_values: RefCell::default(),
            found: Vec::new(),
        }
    }

    /// Before Volta, lanes that run an instruction together have all finished the one before.
    #[inline(never)]
    pub fn in_lockstep(&mut self, active: &Active) {
        if self.abreast.replace((active.warp, active.lanes)) != Some((active.warp, active.lanes)) {
            self.clocks.sync_lanes(active.warp, active.lanes);
        }
    }

    pub fn now(&self) -> u32 {
        self.clocks.now()
    }

    /// Why races may have been missed, if they may.
    pub fn unsupported(&self) -> Option<&'static str> {
        self.clocks.has_run_out().then_some("the launch is past the limit of 2^32 barriers and atomics")
    }

    #[inline(never)]
    fn read(&mut self, active: &Active, access: &Access, memory: View) {
        let op = &self.kernel[active.position.pc].op;
        let order = op.order().unwrap_or(Order::PLAIN);
        match (order.asynchronous, order.on_mbarrier) {
            (true, true) => self.in_flight.phase_seen(active.warp.block, access),
            (true, false) => self.in_flight.begin(active, access),
            (false, _) => {}
        }
        self.begin(active, access, None);

        self.catch_up(active, access);
        let flags = self.flags(order, access, false, true);
        if order.is_strong() {
            self.clocks.tick();
            self.unfenced_flags.hear(&mut self.clocks, active.warp, access, op);
            lanes(access.lanes)
                .for_each(|lane| self.release_clocks.read(&mut self.clocks, active.warp, lane, access, order));
        }
        self.check_copies(active, access, AccessFlags::empty());
        if !self.barriers_settle && order.on_mbarrier && order.asynchronous {
            self.see_phase(active, access);
        }
        self.check_beyond_history(active, access, order, flags);
        if order.may_be_guess && !flags.is_atomic() {
            for lane in lanes(access.lanes) {
                let value = memory.load(access.offsets[lane] as usize, access.size);
                self.prereads.open(active.warp, lane, access, value, self.clocks.tick());
                self.check_and_record(
                    active,
                    access,
                    1 << lane,
                    Shape::Broadcast,
                    flags | AccessFlags::OPEN_GUESS,
                    None,
                );
            }
        } else {
            self.check_and_record_all(active, access, flags, None);
        }
    }

    #[inline(never)]
    fn write(&mut self, active: &Active, access: &Access, memory: View) {
        let op @ Op::Store(store) = &self.kernel[active.position.pc].op else { unreachable!("only a store stores") };
        let mut flags = self.flags(store.order, access, true, false);
        if self.begin(active, access, None) && flags.contains(AccessFlags::VOLATILE) {
            flags |= AccessFlags::FLAG;
        }
        if store.order.asynchronous {
            self.begin_copy(active, access, Stored { store, memory });
        } else {
            self.check_copies(active, access, flags);
        }
        self.catch_up(active, access);
        self.check_and_record_all(active, access, flags, Some(Stored { store, memory }));
        if !self.barriers_settle && store.order.on_mbarrier {
            self.bulk.initialise_barrier(active.warp, access);
        }
        self.check_beyond_history(active, access, store.order, flags);
        if store.order.is_strong() {
            self.unfenced_flags.tell(&mut self.clocks, active.warp, access, op);
        }
        if store.order.is_strong()
            && self.release_clocks.is_moved_by(self.clocks.block(active.warp.block), store.order, false)
        {
            lanes(access.lanes).for_each(|lane| {
                self.release_clocks.write(&mut self.clocks, active.warp, lane, access, store.order, false)
            });
        }
    }

    #[inline(always)]
    fn flags(&self, order: Order, access: &Access, writes: bool, returns_value: bool) -> AccessFlags {
        let is_shared_by_blocks = matches!(access.object, MemoryObject::Global(_)) || self.kernel.cluster.reaches_peers;
        AccessFlags::of(order, is_shared_by_blocks, writes, returns_value)
    }

    /// Holds an access against asynchronous work, and against the life of the block whose memory it is in.
    #[inline(always)]
    fn check_beyond_history(&mut self, active: &Active, access: &Access, order: Order, flags: AccessFlags) {
        if self.has_bulk_work {
            self.check_claims(active, access, flags);
            if order.delivers && !order.on_mbarrier {
                self.begin_reported_store(active, access, flags);
            }
        }
        if self.clusters.have_several_blocks() {
            self.clusters.note_order(active.warp.block, order, self.clocks.now() + u32::from(order.release));
            if !(order.on_mbarrier && order.is_strong()) {
                self.found.extend(self.clusters.visit(&self.clocks, active, access, flags, None));
            }
        }
    }

    /// Two copies of the same values to one place can land in either order.
    fn begin_copy(&mut self, active: &Active, access: &Access, stored: Stored) {
        let hit = self.in_flight.hit(active.warp.block, access);
        let others =
            lanes(hit).filter(|lane| !stored.repeats(active, access, *lane, None)).fold(0, |all, lane| all | 1 << lane);
        if others != 0 {
            self.check_copies(active, &access.within(others), AccessFlags::WRITES);
        }
        self.in_flight.begin(active, access);
    }

    /// What every access does first. Says whether, for all its lanes, it comes straight after a fence.
    #[inline(always)]
    fn begin(&mut self, active: &Active, access: &Access, expected: Option<ir::Value>) -> bool {
        self.abreast = None;
        if self.prereads.any_open() {
            self.close_guesses(active, access, expected);
        }
        self.clocks.follows_fence(active.warp, access.lanes)
    }

    #[inline(never)]
    fn close_guesses(&mut self, active: &Active, access: &Access, expected: Option<ir::Value>) {
        for guess in self.prereads.close(active, access, expected) {
            self.conclude(guess);
        }
    }

    fn conclude(&mut self, guess: prereads::Closed) {
        self.histories.line(guess.owner, guess.object, guess.line).close_guess(guess.time, guess.confirmed);
        let class = |race: &Race| if guess.confirmed { RaceClass::OnlyAGuess } else { race.class };
        self.found.extend(guess.race.map(|race| Race { class: class(&race), ..race }));
    }

    #[inline(always)]
    fn check_and_record_all(&mut self, active: &Active, access: &Access, flags: AccessFlags, stored: Option<Stored>) {
        if access.uniform_offset().is_some() {
            return self.check_and_record(active, access, access.lanes, Shape::Broadcast, flags, stored);
        }
        access.for_each_group(
            #[inline(always)]
            |group, shape| {
                // Scattered lanes are idle or not each by itself.
                let is_run = shape == Shape::Contiguous && access.halves[first_lane(group) / 16].shape != shape;
                if is_run && lanes(group).any(|lane| self.is_idle(active, access, 1 << lane, flags, stored)) {
                    lanes(group).for_each(|lane| self.check_and_record_lane(active, access, lane, flags, stored));
                } else {
                    self.check_and_record(active, access, group, shape, flags, stored);
                }
            },
        );
    }

    /// Whether `writers` store, uncomputed, what is there already. That matters only between blocks.
    #[inline(always)]
    fn is_idle(
        &self,
        active: &Active,
        access: &Access,
        writers: Mask,
        flags: AccessFlags,
        stored: Option<Stored>,
    ) -> bool {
        (flags == AccessFlags::WRITES && !self.has_isolated_blocks && matches!(access.object, MemoryObject::Global(_)))
            && stored.is_some_and(|stored| {
                stored.store.order.copies_load && lanes(writers).all(|lane| stored.repeats(active, access, lane, None))
            })
    }

    #[inline(never)]
    fn check_and_record_lane(
        &mut self,
        active: &Active,
        access: &Access,
        lane: usize,
        flags: AccessFlags,
        stored: Option<Stored>,
    ) {
        self.check_and_record(active, access, 1 << lane, Shape::Broadcast, flags, stored);
    }

    /// Checks and records the footprints of `lanes`, which are a broadcast or contiguous.
    #[inline(always)]
    fn check_and_record(
        &mut self,
        active: &Active,
        access: &Access,
        mut lanes: Mask,
        shape: Shape,
        flags: AccessFlags,
        stored: Option<Stored>,
    ) {
        while lanes != 0 {
            let offset = histories::aligned_offset(access, first_lane(lanes));
            let new = Footprint::new(
                (active.warp, active.position),
                lanes,
                shape,
                offset,
                access.size,
                flags,
                self.clocks.now(),
            );
            lanes &= !new.lanes;
            self.add_footprint(active, access, offset / footprint::LINE_BYTES, new, stored);
        }
    }

    #[inline(always)]
    fn add_footprint(
        &mut self,
        active: &Active,
        access: &Access,
        line: u64,
        mut new: Footprint,
        stored: Option<Stored>,
    ) {
        let is_idle = self.is_idle(active, access, new.lanes, new.flags, stored);
        let block = self.clocks.block(active.warp.block);
        let line = self.histories.line(access.owner(active.warp), access.object, line);
        match access.object {
            MemoryObject::Global(_) if !self.has_isolated_blocks => {}
            MemoryObject::Global(_) if self.has_non_coherent_loads => line.forget_before(block.start),
            _ if !self.barriers_settle => line.forget_before(block.start),
            _ => line.forget_before(block.barrier),
        }
        if is_idle && line.was_read_by(&new, stored.and_then(|stored| stored.store.order.copied_load)) {
            new.flags |= AccessFlags::IDLE;
        }
        let kernel = self.kernel;
        let clusters = &self.clusters;
        let own_value = &|pc| {
            *self.own_values.borrow_mut().entry(pc).or_insert_with(|| kernel.stores_own_value_to_common_address(pc))
        };
        let mut same_values = false;
        // Made more than once, so that the first need not be put in memory.
        let search = || ConflictSearch { kernel, block, clusters, active, access, new, stored, own_value };
        if search().is_needed(line) {
            for race in search().races(line).into_iter().filter(|race| !is_one_warps_work(kernel, race)) {
                same_values |= matches!(race.class, RaceClass::SameValue | RaceClass::EqualByLuck);
                self.prereads.hold_or_pass(race, &mut self.found);
            }
        }
        if self.has_non_coherent_loads
            && stored.is_none()
            && kernel[active.position.pc].op.order().is_some_and(|it| it.non_coherent)
        {
            self.found.extend(search().stale(line));
        }
        line.record(new, same_values, &self.clocks, self.keeps_every_read);
    }
}

/// Whether both sides are moves of matrices by one warp. Which of its lanes moves which bytes is our choice.
fn is_one_warps_work(kernel: &Kernel, Race { sides: [first, second], .. }: &Race) -> bool {
    let by_warp = |position: Position| matches!(&kernel[position.pc].op, Op::Load(t) | Op::Store(t) if t.order.by_warp);
    (first.block, first.warp) == (second.block, second.warp) && by_warp(first.position) && by_warp(second.position)
}
