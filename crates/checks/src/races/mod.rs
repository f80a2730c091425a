//! `lockstep-race` and `data-race`: two accesses to one byte, one a write, that nothing orders.
//!
//! **Method.** Lanes run together, and happens-before is tracked for each lane, so one run shows races that no run
//! in lockstep would. Every access leaves [`Footprint`]s in the history of the 64-byte lines it touches: one for
//! a broadcast or a contiguous half warp, otherwise one for each lane. A new footprint is held against those it
//! overlaps. `clocks` says what is ordered, and `footprint` which unordered pairs are faults.
//!
//! **Shortcuts.** Memory that no store of the kernel can reach has no history. A footprint is dropped only when one
//! that is kept would show the same later races, so a race is never lost, although its first site may be a later one.
//!
//! **What it can miss.** Races in code that this schedule does not run, or that the order in which this schedule
//! took a lock or a ticket happens to hide; races with the host or another stream; and strong accesses of
//! different sizes, which it takes to be atomic towards each other.

mod clocks;
mod conflict;
mod copies;
mod deferred;
mod explain;
mod footprint;
mod guesses;
mod hearsay;
mod history;
mod knowledge;
mod shadow;
mod signals;

use clocks::Clocks;
pub(crate) use conflict::Race;
use conflict::Search;
use conflict::{Harm, Side, Signal};
use copies::InFlight;
use deferred::Deferred;
pub(crate) use explain::report;
use footprint::{Footprint, Role};
use guesses::Guesses;
use hearsay::Hearsay;
use ir::{Barrier, CollectiveKind, Copies, Fence, Kernel, Op, Order, Transfer};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BlockId, Group, Half, Launch, Mask, Meeting, Memory, Observer, Place,
    Position, Shape, WarpId, first_lane, lanes, read_le,
};
use shadow::Shadow;
use signals::Signals;

pub(crate) struct Detector<'a> {
    kernel: &'a Kernel,
    clocks: Clocks,
    signals: Signals,
    hearsay: Hearsay,
    shadow: Shadow,
    guesses: Guesses,
    deferred: Deferred,
    /// By instruction.
    is_deferrable: Vec<bool>,
    in_flight: InFlight,
    /// Under lockstep, the lanes that have been ordered with each other, and have not touched memory since.
    abreast: Option<(WarpId, Mask)>,
    /// Races that the owner has yet to take.
    pub found: Vec<Race>,
}

/// What a store writes, and what it overwrites.
#[derive(Clone, Copy)]
struct Stored<'s> {
    store: &'s Transfer,
    memory: &'s [u8],
}

impl Stored<'_> {
    #[inline(always)]
    fn changes_nothing(&self, active: &Active, access: &Access, writers: Mask) -> bool {
        let size = self.store.part.bytes();
        (0..).zip(&self.store.registers).all(|(index, register)| {
            let there = |lane: usize| read_le(self.memory, (access.offsets[lane] + index * size) as usize, size) as u32;
            lanes(writers).all(|lane| (active.registers[*register][lane] ^ there(lane)) << (32 - 8 * size) == 0)
        })
    }
}

impl<'a> Detector<'a> {
    pub fn new(kernel: &'a Kernel, launch: &Launch, memory: &Memory) -> Detector<'a> {
        let (clocks, shadow) = (Clocks::new(launch), Shadow::new(kernel, launch, memory));
        let (deferred, (signals, guesses, in_flight, found)) = (Deferred::new(kernel.shared.len()), Default::default());
        let is_plain = |order: Order| !order.is_strong() && !order.may_be_guess;
        let is_deferrable = kernel.code.iter().map(|instruction| instruction.op.order().is_none_or(is_plain)).collect();
        Detector {
            kernel,
            hearsay: Hearsay::new(kernel),
            clocks,
            signals,
            shadow,
            guesses,
            deferred,
            is_deferrable,
            in_flight,
            abreast: None,
            found,
        }
    }

    /// Before Volta, lanes that run an instruction together have all finished the one before.
    #[inline(never)]
    pub fn in_lockstep(&mut self, active: &Active) {
        if self.abreast.replace((active.warp, active.lanes)) != Some((active.warp, active.lanes)) {
            self.clocks.sync_lanes(active.warp, active.lanes);
        }
    }

    /// Why races may have been missed, if they may.
    pub fn gap(&self) -> Option<&'static str> {
        self.clocks.has_run_out().then_some("the launch is past the limit of 2^32 barriers and atomics")
    }

    /// Says whether the read could be put off.
    #[inline(always)]
    fn defer(&mut self, active: &Active, access: &Access) -> bool {
        let Place::Shared(variable) = access.place else { return false };
        if !self.is_deferrable[active.position.pc.index()] {
            return false;
        }
        self.begin(active, access, None);
        let (barrier, now) = (self.clocks.block(active.warp.block).barrier, self.clocks.now());
        (self.in_flight.is_unused() || self.in_flight.rival(active.warp.block, access).is_none())
            && self.deferred.since(barrier, active.warp.block, variable).defer(active, access, Role::empty(), now)
    }

    #[inline(never)]
    fn read(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        let order = if let Op::Load(load) = &self.kernel[active.position.pc].op { load.order } else { Order::PLAIN };
        if order.asynchronous {
            self.in_flight.phase_completed(active.warp.block, access.address(first_lane(access.lanes)));
        }
        self.begin(active, access, None);
        self.check_copies(active, access, Role::empty());
        self.catch_up(active, access);
        let role = Role::of(order, access.place, false, true);
        if order.is_strong() {
            self.clocks.tick();
            self.hearsay.hear(&mut self.clocks, active.warp.block, access);
            lanes(access.lanes).for_each(|lane| self.signals.read(&mut self.clocks, active.warp, lane, access, order));
        }
        if order.may_be_guess && !role.is_atomic() {
            for lane in lanes(access.lanes) {
                let value = read_le(memory, access.offsets[lane] as usize, access.size);
                self.guesses.open(active.warp, lane, access, value, self.clocks.tick());
                self.leave(active, access, 1 << lane, Shape::Broadcast, role | Role::OPEN_GUESS, None);
            }
        } else {
            self.leave_all(active, access, role, None);
        }
    }

    #[inline(never)]
    fn write(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        let Op::Store(store) = &self.kernel[active.position.pc].op else { unreachable!("only a store stores") };
        let mut role = Role::of(store.order, access.place, true, false);
        if self.begin(active, access, None) {
            role -= Role::VOLATILE;
        }
        if store.order.asynchronous {
            self.in_flight.begin(active, access);
        } else {
            self.check_copies(active, access, role);
        }
        self.catch_up(active, access);
        self.leave_all(active, access, role, Some(Stored { store, memory }));
        if store.order.is_strong() {
            self.hearsay.tell(&mut self.clocks, active.warp.block, access);
        }
        if store.order.is_strong() && self.signals.is_moved_by(self.clocks.block(active.warp.block), store.order, false)
        {
            lanes(access.lanes)
                .for_each(|lane| self.signals.write(&mut self.clocks, active.warp, lane, access, store.order, false));
        }
    }

    /// What every access does first. Says whether, for all its lanes, it comes straight after a fence.
    #[inline(always)]
    fn begin(&mut self, active: &Active, access: &Access, expected: Option<ir::Value>) -> bool {
        self.abreast = None;
        if self.guesses.any_open() {
            self.close_guesses(active, access, expected);
        }
        self.clocks.follows_fence(active.warp, access.lanes)
    }

    /// Comes before any footprint in the place of `access`.
    #[inline(always)]
    fn catch_up(&mut self, active: &Active, access: &Access) {
        let (block, Place::Shared(variable)) = (active.warp.block, access.place) else { return };
        if self.deferred.since(self.clocks.block(block).barrier, block, variable).close() {
            self.leave_deferred(block, variable);
        }
    }

    /// Shared variables start at the start of a line, so their offsets need no aligning.
    #[inline(never)]
    fn leave_deferred(&mut self, block: BlockId, variable: u32) {
        let barrier = self.clocks.block(block).barrier;
        let list = self.deferred.since(barrier, block, variable);
        let (role, mut rows) = (list.role, list.offsets.drain(..));
        for read in list.listed.drain(..) {
            let (author, offsets) = (
                (WarpId { block, index: read.warp }, read.position),
                read.is_scattered().then(|| rows.next()).flatten(),
            );
            for Half { lanes: all, shape, offset } in read.halves {
                let mut rest = all;
                while rest != 0 {
                    let first = first_lane(rest);
                    let (lanes, offset) = match (shape, &offsets) {
                        (Shape::Scattered, Some(offsets)) => (1 << first, offsets[first]),
                        _ => (rest, offset + (first - first_lane(all)) as u32 * read.size),
                    };
                    let old = Footprint::new(author, lanes, shape, offset.into(), read.size, role, read.time);
                    rest &= !old.lanes;
                    let line =
                        self.shadow.line(block, Place::Shared(variable), u64::from(offset) / footprint::LINE_BYTES);
                    line.forget_before(barrier);
                    line.record(old, false, &self.clocks);
                }
            }
        }
    }

    #[inline(always)]
    fn check_copies(&mut self, active: &Active, access: &Access, role: Role) {
        if self.in_flight.is_unused() {
            return;
        }
        if let Some((copy, lanes)) = self.in_flight.rival(active.warp.block, access) {
            let side = |warp: WarpId, position, lane: usize, role| Side {
                position,
                block: warp.block.index,
                warp: warp.index,
                lanes: 1 << lane,
                lane,
                role,
                time: 0,
            };
            let sides = [
                side(copy.warp, copy.position, lanes[0], Role::WRITES),
                side(active.warp, active.position, lanes[1], role),
            ];
            let offset = access.offsets[lanes[1]].max(copy.access.offsets[lanes[0]]).into();
            self.found.push(Race {
                sides,
                harm: Harm::Race,
                signal: Signal::NotAwaited,
                place: access.place,
                base: access.base,
                offset,
            });
        }
    }

    #[inline(never)]
    fn close_guesses(&mut self, active: &Active, access: &Access, expected: Option<ir::Value>) {
        for guess in self.guesses.close(active, access, expected) {
            self.conclude(guess);
        }
    }

    fn conclude(&mut self, guess: guesses::Closed) {
        self.shadow.line(guess.warp.block, guess.place, guess.line).close_guess(guess.time, guess.confirmed);
        let harm = |race: &Race| if guess.confirmed { Harm::OnlyAGuess } else { race.harm };
        self.found.extend(guess.race.map(|race| Race { harm: harm(&race), ..race }));
    }

    #[inline(always)]
    fn leave_all(&mut self, active: &Active, access: &Access, role: Role, stored: Option<Stored>) {
        if access.uniform_offset().is_some() {
            return self.leave(active, access, access.lanes, Shape::Broadcast, role, stored);
        }
        for Half { lanes: half, shape, .. } in access.halves {
            match shape {
                Shape::Scattered => lanes(half).for_each(|lane| self.leave_alone(active, access, lane, role, stored)),
                _ => self.leave(active, access, half, shape, role, stored),
            }
        }
    }

    #[inline(never)]
    fn leave_alone(&mut self, active: &Active, access: &Access, lane: usize, role: Role, stored: Option<Stored>) {
        self.leave(active, access, 1 << lane, Shape::Broadcast, role, stored);
    }

    /// Checks and records the footprints of `lanes`, which are a broadcast or contiguous.
    #[inline(always)]
    fn leave(
        &mut self,
        active: &Active,
        access: &Access,
        mut lanes: Mask,
        shape: Shape,
        role: Role,
        stored: Option<Stored>,
    ) {
        let block = self.clocks.block(active.warp.block);
        while lanes != 0 {
            let offset = shadow::aligned_offset(access, first_lane(lanes));
            let mut new = Footprint::new(
                (active.warp, active.position),
                lanes,
                shape,
                offset,
                access.size,
                role,
                self.clocks.now(),
            );
            lanes &= !new.lanes;
            if role == Role::WRITES
                && matches!(access.place, Place::Global(_))
                && stored.is_some_and(|stored| stored.changes_nothing(active, access, new.lanes))
            {
                new.role |= Role::IDLE;
            }
            let line = self.shadow.line(active.warp.block, access.place, offset / footprint::LINE_BYTES);
            if matches!(access.place, Place::Shared(_)) {
                line.forget_before(block.barrier);
            }
            let mut same_values = false;
            let search = Search { block, active, access, new: &new, stored };
            if search.is_needed(line) {
                for race in search.races(line).into_iter().filter(|race| !is_one_warps_work(self.kernel, race)) {
                    same_values |= race.harm == Harm::SameValue;
                    self.guesses.hold_or_pass(race, &mut self.found);
                }
            }
            line.record(new, same_values, &self.clocks);
        }
    }
}

/// Whether both sides are moves of matrices by one warp. Which of its lanes moves which bytes is our choice.
fn is_one_warps_work(kernel: &Kernel, Race { sides: [first, second], .. }: &Race) -> bool {
    let by_warp = |position: Position| matches!(&kernel[position.pc].op, Op::Load(t) | Op::Store(t) if t.order.by_warp);
    (first.block, first.warp) == (second.block, second.warp) && by_warp(first.position) && by_warp(second.position)
}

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
