//! `lockstep-race` and `data-race`: two accesses to one byte, one a write, that nothing orders.
//!
//! **Method.** Lanes run together, and happens-before is tracked for each lane, so one run shows races that no run
//! in lockstep would. Every access leaves [`Footprint`]s in the history of the 64-byte lines it touches: one for
//! each broadcast or contiguous run of lanes. A new footprint is held against those it
//! overlaps. `clocks` says what is ordered, and `footprint` which unordered pairs are faults.
//!
//! **Shortcuts.** Memory that no store of the kernel can reach has no history. A footprint is dropped only when one
//! that is kept would show the same later races, so a race is never lost, although its first site may be a later one.
//! Shared accesses that cannot race with each other are `deferred`, and those of stretches are judged in `batches`.
//! Where blocks run apart, global memory remembers only the block that runs.
//!
//! **What it can miss.** Races in code that this schedule does not run, or that the order in which this schedule
//! took a lock or a ticket happens to hide; races with the host or another stream; and strong accesses of
//! different sizes, which it takes to be atomic towards each other.

mod batches;
mod clocks;
mod conflict;
mod copies;
mod deferred;
mod events;
mod explain;
mod footprint;
mod guesses;
mod hearsay;
mod history;
mod knowledge;
mod shadow;
mod signals;

use batches::Batches;
use clocks::Clocks;
use conflict::Harm;
pub(crate) use conflict::Race;
use conflict::Search;
use copies::InFlight;
use deferred::Deferred;
pub(crate) use explain::report;
use footprint::{Footprint, Role};
use guesses::Guesses;
use hearsay::Hearsay;
use ir::{Kernel, Op, Order, Transfer};
use machine::{Access, Active, Launch, Mask, Memory, Place, Position, Shape, WarpId, first_lane, lanes, read_le};
use shadow::Shadow;
use signals::Signals;

use crate::writable::Writable;

pub(crate) struct Detector<'a> {
    kernel: &'a Kernel,
    clocks: Clocks,
    signals: Signals,
    hearsay: Hearsay,
    shadow: Shadow,
    guesses: Guesses,
    deferred: Deferred,
    batches: Batches,
    /// By instruction.
    is_deferrable: Vec<bool>,
    in_flight: InFlight,
    /// Under lockstep, the lanes that have been ordered with each other, and have not touched memory since.
    abreast: Option<(WarpId, Mask)>,
    /// Whether the owner sees to it that no two blocks touch the same bytes. Then global memory need remember no more
    /// than shared memory does.
    pub is_apart: bool,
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
    /// Whether `lane` stores what `rival` does, or else what is there already.
    #[inline(always)]
    fn repeats(&self, active: &Active, access: &Access, lane: usize, rival: Option<usize>) -> bool {
        let size = self.store.part.bytes();
        let mut differences = 0;
        for (index, register) in (0..).zip(&self.store.registers) {
            let (row, at) = (&active.registers[*register], (access.offsets[lane] + index * size) as usize);
            let there = rival.map_or_else(|| read_le(self.memory, at, size) as u32, |rival| row[rival]);
            differences |= row[lane] ^ there;
        }
        differences << (32 - 8 * size) == 0
    }
}

impl<'a> Detector<'a> {
    pub fn new(kernel: &'a Kernel, launch: &Launch, memory: &Memory) -> Detector<'a> {
        let (clocks, shadow) = (Clocks::new(launch), Shadow::new(kernel, Writable::of(kernel, launch, memory)));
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
            batches: Batches::default(),
            is_deferrable,
            in_flight,
            abreast: None,
            is_apart: false,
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
        access.for_each_group(
            #[inline(always)]
            |group, shape| {
                // Scattered lanes are idle or not each by itself.
                let is_run = shape == Shape::Contiguous && access.halves[first_lane(group) / 16].shape != shape;
                if is_run && lanes(group).any(|lane| self.is_idle(active, access, 1 << lane, role, stored)) {
                    lanes(group).for_each(|lane| self.leave_alone(active, access, lane, role, stored));
                } else {
                    self.leave(active, access, group, shape, role, stored);
                }
            },
        );
    }

    /// Whether `writers` store what is there already. That matters only between blocks.
    #[inline(always)]
    fn is_idle(&self, active: &Active, access: &Access, writers: Mask, role: Role, stored: Option<Stored>) -> bool {
        (role == Role::WRITES && !self.is_apart && matches!(access.place, Place::Global(_)))
            && stored.is_some_and(|stored| lanes(writers).all(|lane| stored.repeats(active, access, lane, None)))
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
            if self.is_idle(active, access, new.lanes, role, stored) {
                new.role |= Role::IDLE;
            }
            let line = self.shadow.line(active.warp.block, access.place, offset / footprint::LINE_BYTES);
            if self.is_apart || matches!(access.place, Place::Shared(_)) {
                line.forget_before(block.barrier);
            }
            let mut same_values = false;
            // Made twice, so that the first need not be put in memory.
            let search = || Search { block, active, access, new, stored };
            if search().is_needed(line) {
                for race in search().races(line).into_iter().filter(|race| !is_one_warps_work(self.kernel, race)) {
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
