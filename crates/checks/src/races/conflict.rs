//! Holds a new footprint against a line's history, and judges each pair that nothing orders.

use ir::{Collective, CollectiveKind, Kernel, Op, Order, OwnValue, Pc, Scope, Strength};
use machine::{Access, Active, Mask, MemoryObject, Position, WARP_SIZE, first_lane, lanes};

use super::Stored;
use super::bulk::Lapse;
use super::clocks::Block;
use super::clusters::Clusters;
use super::footprint::{AccessFlags, Footprint, LINE_BYTES};
use super::histories::aligned_offset;
use super::history::Line;

/// How many instructions may lie between a load and the shuffle of its value.
const SHUFFLE_HORIZON: usize = 32;

/// From the worst to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RaceClass {
    Race,
    /// It breaks a rule for asynchronous work that libraries are known to break with no harm.
    KnownIdiom,
    /// Volatile data that is read after a flag with no fence between, as NVIDIA's own example of the last block does.
    VolatileNotAcquired,
    /// Legal by the memory model, and up to the schedule.
    VolatileBetweenWarps,
    /// A write after a read that only a flag with no fence says is over.
    OnlyHeardOf,
    /// A lane overwrites what its warp had read before they met in a shuffle.
    ReadBeforeShuffle,
    /// Blocks each store a value of their own, and with this input those are equal.
    EqualByLuck,
    SameValue,
    /// A read, and a write that puts back what its thread has read there, as algorithms make that work in place.
    Unchanged,
    OnlyAGuess,
}

/// One of the two accesses of a race.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub position: Position,
    pub block: u32,
    pub warp: u32,
    /// All the lanes that race, and the one of them that touches [`Race::offset`].
    pub lanes: Mask,
    pub lane: usize,
    pub flags: AccessFlags,
    pub time: u32,
}

impl Side {
    pub(super) fn of(footprint: Footprint) -> Side {
        let Footprint { position, block, warp, lanes, flags, time, .. } = footprint;
        Side { position, block, warp: warp.into(), lanes, lane: first_lane(lanes), flags, time }
    }
}

/// How near the later thread came to being ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    None,
    /// Its block has read some flag or atomic, which brought no news of the earlier access.
    NotReleased,
    /// It has read a flag that did, and has no fence after that.
    NotAcquired,
    /// The earlier access is an asynchronous copy, and nobody has waited for it.
    NotAwaited,
    /// The later access reads through a cache that the earlier does not reach.
    NotCoherent,
    /// One side is a bulk copy or a `wgmma`, or the race is one that only a cluster can have.
    Lapse(Lapse),
}

/// Two accesses to one byte, one a write, that nothing orders.
#[derive(Clone, Debug)]
pub(crate) struct Race {
    /// In the order they ran.
    pub sides: [Side; 2],
    pub class: RaceClass,
    pub signal: Signal,
    pub object: MemoryObject,
    pub base: u64,
    /// One byte that both sides touch.
    pub offset: u64,
    pub bytes: RacyBytes,
}

/// All the bytes of one line that both sides of a race touch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RacyBytes {
    /// The line's address, divided by its size.
    pub line: u64,
    pub bits: u64,
}

impl RacyBytes {
    pub fn at(address: u64, count: u32) -> RacyBytes {
        RacyBytes { line: address / LINE_BYTES, bits: u64::MAX >> (64 - count) << (address % LINE_BYTES) }
    }
}

/// A new footprint, with what it takes to find its races.
pub(super) struct ConflictSearch<'s> {
    pub kernel: &'s Kernel,
    pub block: &'s Block,
    pub clusters: &'s Clusters,
    pub active: &'s Active<'s>,
    pub access: &'s Access,
    pub new: Footprint,
    pub stored: Option<Stored<'s>>,
    /// See [`Kernel::stores_own_value_to_common_address`].
    pub own_value: &'s dyn Fn(Pc) -> OwnValue,
}

/// For each lane, a byte and the last strong read of it that is ordered before the lane.
type Observations<'l> = [Option<(u32, Option<&'l Footprint>)>; WARP_SIZE];

impl ConflictSearch<'_> {
    /// The quick test, which nearly every access passes.
    #[inline(always)]
    pub fn is_needed(&self, line: &Line) -> bool {
        let [writes, reads, atomics] = line.rivals(self.new.bytes, self.new.flags);
        self.collides_with_itself() || self.is_doubtful(writes) || self.is_doubtful(reads) || self.is_doubtful(atomics)
    }

    /// A plain loop, so that the new footprint can stay in registers.
    #[inline(always)]
    fn is_doubtful(&self, log: &[Footprint]) -> bool {
        for old in log {
            if !self.is_plainly_harmless(old) {
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn collides_with_itself(&self) -> bool {
        self.stored.is_some() && self.new.is_together() && !self.new.lanes.is_power_of_two()
    }

    #[inline(always)]
    fn is_plainly_harmless(&self, old: &Footprint) -> bool {
        old.bytes & self.new.bytes == 0
            || old.same_threads(&self.new)
            || self.block.barrier_orders(old, self.new.warp.into())
    }

    #[inline(never)]
    pub fn races(&self, line: &Line) -> Vec<Race> {
        let mut races = Vec::<Race>::new();
        let mut observations = [None; WARP_SIZE];
        for old in line
            .rivals(self.new.bytes, self.new.flags)
            .into_iter()
            .flatten()
            .filter(|old| !self.is_plainly_harmless(old))
        {
            let Some(class) = self.class(old) else { continue };
            let mut shared_bytes = old.bytes & self.new.bytes;
            while shared_bytes != 0 {
                let byte = shared_bytes.trailing_zeros();
                let element = old.element_at(byte) & self.new.element_at(byte);
                shared_bytes &= !element;
                for lane in lanes(self.new.lanes_at(byte)) {
                    let authors = match self.block.unordered(old, old.lanes_at(byte), self.new.warp.into(), lane) {
                        0 if self.lacks_scope(old) => old.lanes_at(byte),
                        authors => authors,
                    };
                    if authors != 0 && !self.has_observed(line, old, byte, lane, &mut observations) {
                        let is_over = self.is_read_before_shuffle(line, old, lane);
                        let class = if is_over { class.max(RaceClass::ReadBeforeShuffle) } else { class };
                        self.add(&mut races, old, authors, lane, element, class);
                    }
                }
            }
        }
        if let Some(class) = self.class(&self.new).filter(|_| self.collides_with_itself()) {
            let new = &self.new;
            let first = first_lane(self.new.lanes);
            lanes(new.lanes).skip(1).for_each(|lane| self.add(&mut races, new, 1 << first, lane, new.bytes, class));
        }
        races
    }

    /// What it would mean if nothing ordered `old` and the new access.
    fn class(&self, old: &Footprint) -> Option<RaceClass> {
        let new = &self.new;
        let either = old.flags | self.new.flags;
        if !either.contains(AccessFlags::WRITES) {
            return None;
        }
        if self.is_beside_field(old, new) || self.is_beside_field(new, old) {
            return None;
        }
        if self.are_morally_strong(old, new) {
            let raises_flag = |a: AccessFlags, b: AccessFlags| {
                a.contains(AccessFlags::WRITES | AccessFlags::VOLATILE) && b.reads_flag()
            };
            let is_bare = old.flags.is_bare_volatile() || new.flags.is_bare_volatile();
            if !either.contains(AccessFlags::VOLATILE)
                || raises_flag(old.flags, new.flags)
                || raises_flag(new.flags, old.flags)
                || !is_bare && old.same_warp(new)
            {
                return None;
            }
        }
        let (write, other) = if old.flags.contains(AccessFlags::WRITES) { (old, new) } else { (new, old) };
        Some(match other.flags.contains(AccessFlags::WRITES) {
            false
                if other.flags.contains(AccessFlags::IDLE)
                    && matches!(self.kernel[other.position.pc].op, Op::Load(_)) =>
            {
                RaceClass::OnlyAGuess
            }
            // Within a block, tiles of equal test data would hide a missing barrier so.
            false if write.flags == AccessFlags::WRITES | AccessFlags::IDLE && old.block != new.block => {
                RaceClass::Unchanged
            }
            _ => RaceClass::Race,
        })
    }

    /// Whether `word` only covers the bytes of the narrower `field` on its way to updating a neighbour by compare-and-swap.
    fn is_beside_field(&self, word: &Footprint, field: &Footprint) -> bool {
        let leaves_alone = match &self.kernel[word.position.pc].op {
            Op::Atomic(_) => word.flags.contains(AccessFlags::IDLE),
            Op::Load(load) => load.order.may_be_guess && load.order.is_strong() && load.bytes() == 4,
            _ => false,
        };
        leaves_alone && matches!(&self.kernel[field.position.pc].op, Op::Load(it) | Op::Store(it) if it.bytes() < 4)
    }

    fn order(&self, footprint: &Footprint) -> Order {
        self.kernel[footprint.position.pc].op.order().unwrap_or(Order::PLAIN)
    }

    /// Whether one thread's store may overwrite what the other has put there since the first read it.
    fn loses_update(&self, old: &Footprint) -> bool {
        let updates = |it: &Footprint| self.order(it).update.is_some();
        let changes = |it: &Footprint| updates(it) || it.flags.contains(AccessFlags::WRITES);
        updates(old) && changes(&self.new) || updates(&self.new) && changes(old)
    }

    /// The memory model allows any order of volatile accesses between warps. What the program does around them says
    /// whether it can bear that.
    fn class_of_volatile(&self, old: &Footprint, authors: Mask, lane: usize) -> Option<RaceClass> {
        let new = &self.new;
        if self.block.signalled.known(old.block, old.warp.into(), authors, old.time) != 0 {
            let only_reads = !new.flags.contains(AccessFlags::WRITES);
            let is_idiom = only_reads && self.block.lacks_only_acquire(old, new.warp.into(), lane);
            return Some(if is_idiom { RaceClass::VolatileNotAcquired } else { RaceClass::Race });
        }
        if self.loses_update(old) {
            return Some(RaceClass::Race);
        }
        if !old.flags.is_bare_volatile() && !new.flags.is_bare_volatile() {
            return None;
        }
        // One of two writes is an atomic or comes after a fence, so the other has been left out of a protocol.
        let is_guarded =
            |it: &Footprint| it.flags.contains(AccessFlags::FLAG) || self.order(it).strength != Strength::Volatile;
        let both_write = (old.flags & new.flags).contains(AccessFlags::WRITES);
        Some(if both_write && (is_guarded(old) || is_guarded(new)) {
            RaceClass::Race
        } else {
            RaceClass::VolatileBetweenWarps
        })
    }

    /// What it means that `lane` stores the value that `old` did.
    fn class_of_equal_values(&self, old: &Footprint, lane: usize, class: RaceClass) -> RaceClass {
        let is_zero = || self.stored.is_some_and(|stored| stored.is_zero(self.active, lane));
        if self.loses_update(old) {
            return class;
        }
        match if old.block == self.new.block { OwnValue::No } else { (self.own_value)(self.new.position.pc) } {
            OwnValue::No => RaceClass::SameValue,
            // Zeros are the input on which every such fault looks harmless.
            OwnValue::Perhaps if !is_zero() => class.max(RaceClass::EqualByLuck),
            OwnValue::Perhaps | OwnValue::Surely => class,
        }
    }

    /// Whether `lane` has met the lanes of the read `old` in a shuffle since, and either has made that read too, or the
    /// shuffle needed its value.
    fn is_read_before_shuffle(&self, line: &Line, old: &Footprint, lane: usize) -> bool {
        let is_own = |read: &Footprint| {
            read.same_warp(old) && read.position == old.position && read.is_together() && read.lanes >> lane & 1 != 0
        };
        old.flags.is_empty()
            && old.same_warp(&self.new)
            && self.order(old).update.is_none_or(|update| update.store != self.new.position.pc)
            && self.block.have_shuffled(old.warp.into(), old.lanes | 1 << lane, old.time)
            && (old.is_together() && line.last_of_each_log(old.bytes, is_own).next().is_some()
                || self.is_shuffled_at_once(old.position.pc))
    }

    /// Whether the next collective after this load, and before the new access, shuffles what it has read.
    fn is_shuffled_at_once(&self, load: Pc) -> bool {
        let Some([first, between @ ..]) = self.kernel.code.get(load.index()..self.new.position.pc.index()) else {
            return false;
        };
        let mut holders = first.op.outputs();
        for instruction in between.iter().take(SHUFFLE_HORIZON) {
            match &instruction.op {
                Op::Collective(Collective { kind: CollectiveKind::Shuffle(_), value: Some(value), .. }) => {
                    return value.regs().any(|reg| holders.contains(&reg));
                }
                Op::Collective(_) => return false,
                op if instruction.reads().any(|reg| holders.contains(&reg)) => holders.extend(op.outputs()),
                _ => {}
            }
        }
        false
    }

    /// A strong write comes before whatever follows a strong read that saw it, or saw a later one, with no fence.
    /// That is how the last block may reset its ticket counter with a plain store.
    fn has_observed<'l>(
        &self,
        line: &'l Line,
        old: &Footprint,
        byte: u32,
        lane: usize,
        known: &mut Observations<'l>,
    ) -> bool {
        if !old.flags.contains(AccessFlags::STRONG | AccessFlags::WRITES) {
            return false;
        }
        if known[lane].is_none_or(|(known_byte, _)| known_byte != byte) {
            let is_ours = |read: &Footprint| {
                read.flags.contains(AccessFlags::OBSERVES)
                    && self.block.unordered(read, read.lanes_at(byte), self.new.warp.into(), lane)
                        != read.lanes_at(byte)
            };
            known[lane] = Some((byte, line.last_of_each_log(1 << byte, is_ours).max_by_key(|read| read.time)));
        }
        known[lane]
            .and_then(|(_, read)| read)
            .is_some_and(|read| old.time < read.time && self.are_morally_strong(old, read))
    }

    fn add(
        &self,
        races: &mut Vec<Race>,
        old: &Footprint,
        authors: Mask,
        lane: usize,
        bytes: u64,
        mut class: RaceClass,
    ) {
        if class == RaceClass::Race && self.are_morally_strong(old, &self.new) && !old.same_warp(&self.new) {
            let Some(own) = self.class_of_volatile(old, authors, lane) else { return };
            class = own;
        }
        let is_plain_store =
            |flags: AccessFlags| flags.contains(AccessFlags::WRITES) && !flags.contains(AccessFlags::OBSERVES);
        if is_plain_store(old.flags) && self.repeats_value(lane) {
            class = self.class_of_equal_values(old, lane, class);
        }
        let is_others_read = !old.flags.contains(AccessFlags::WRITES) && old.block != self.new.block;
        if is_others_read && self.block.heard.known(old.block, old.warp.into(), authors, old.time) != 0 {
            class = class.max(RaceClass::OnlyHeardOf);
        }
        let sides = [Footprint { lanes: authors, ..*old }, Footprint { lanes: 1 << lane, ..self.new }].map(Side::of);
        // A read is known by its time, so it must not be folded into another's race.
        let is_like = |race: &&mut Race| {
            (race.class, race.sides[0].position, race.sides[0].flags) == (class, old.position, old.flags)
                && (race.sides[0].block, race.sides[0].warp) == (old.block, old.warp.into())
                && (race.sides[0].time == old.time || old.flags.contains(AccessFlags::WRITES))
        };
        if let Some(race) = races.last_mut().filter(is_like) {
            race.bytes.bits |= bytes;
            return race.sides.iter_mut().zip(sides).for_each(|(known, side)| known.lanes |= side.lanes);
        }
        let signal = match self.block.has_observed {
            _ if self.lacks_scope(old) && self.block.unordered(old, authors, self.new.warp.into(), lane) == 0 => {
                Signal::Lapse(Lapse::NarrowScope)
            }
            true if self.block.lacks_only_acquire(old, self.new.warp.into(), lane) => Signal::NotAcquired,
            true => Signal::NotReleased,
            false => Signal::None,
        };
        let into_element = u64::from(bytes.trailing_zeros()) - aligned_offset(self.access, lane) % LINE_BYTES;
        let object = self.access.object;
        let base = self.access.base;
        let offset = u64::from(self.access.offsets[lane]) + into_element;
        let bytes = RacyBytes { line: self.access.address(lane) / LINE_BYTES, bits: bytes };
        races.push(Race { sides, class, signal, object, base, offset, bytes });
    }

    /// The race of a read through the read-only cache with any earlier write of the launch, however well ordered.
    pub fn stale(&self, line: &Line) -> Vec<Race> {
        let mut races = Vec::new();
        let logs = line.rivals(self.new.bytes, self.new.flags);
        for old in logs
            .into_iter()
            .flatten()
            .filter(|old| old.flags.contains(AccessFlags::WRITES) && !old.flags.contains(AccessFlags::IDLE))
        {
            let mut shared_bytes = old.bytes & self.new.bytes;
            while shared_bytes != 0 {
                let byte = shared_bytes.trailing_zeros();
                let element = old.element_at(byte) & self.new.element_at(byte);
                shared_bytes &= !element;
                for lane in lanes(self.new.lanes_at(byte))
                    .filter(|lane| self.block.unordered(old, old.lanes_at(byte), self.new.warp.into(), *lane) == 0)
                {
                    self.add(&mut races, old, old.lanes_at(byte), lane, element, RaceClass::Race);
                }
            }
        }
        races.iter_mut().for_each(|race| race.signal = Signal::NotCoherent);
        races
    }

    /// Whether `lane` stores what is there already, or what a lower lane of the same instruction is putting there.
    fn repeats_value(&self, lane: usize) -> bool {
        let offsets = &self.access.offsets;
        let rival =
            lanes(self.access.lanes).take_while(|other| *other < lane).find(|other| offsets[*other] == offsets[lane]);
        self.stored.is_some_and(|stored| stored.repeats(self.active, self.access, lane, rival))
    }

    /// Both are strong, and each one's scope holds the other's thread.
    fn are_morally_strong(&self, a: &Footprint, b: &Footprint) -> bool {
        let reaches_cluster = |it: &Footprint| {
            self.order(it).strength != Strength::Atomic(Scope::Block)
                && self.clusters.holds_both(it.block, self.active.warp.block)
        };
        (a.flags & b.flags).contains(AccessFlags::STRONG)
            && (a.block == b.block
                || !(a.flags | b.flags).contains(AccessFlags::BLOCK_SCOPE)
                || reaches_cluster(a) && reaches_cluster(b))
    }

    fn lacks_scope(&self, old: &Footprint) -> bool {
        let warp = self.active.warp;
        self.clusters.have_several_blocks()
            && !self.are_morally_strong(old, &self.new)
            && self.clusters.lacks_scope(self.kernel, old, warp.block, self.access.object, self.access.owner(warp))
    }
}
