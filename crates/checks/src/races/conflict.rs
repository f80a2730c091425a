//! Holds a new footprint against a line's history, and judges each pair that nothing orders.

use machine::{Access, Active, Mask, Place, Position, WARP_SIZE, first_lane, lanes};

use super::Stored;
use super::clocks::Block;
use super::footprint::{Footprint, LINE_BYTES, Role};
use super::history::Line;
use super::shadow::aligned_offset;

/// From the worst to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    Race,
    /// Legal by the memory model, and nearly always a missing barrier.
    VolatileBetweenWarps,
    /// A write after a read that only a flag with no fence says is over.
    OnlyHeardOf,
    SameValue,
    /// A read, and a write of what was there already, as algorithms make that work in place.
    Unchanged,
    OnlyAGuess,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub position: Position,
    pub block: u32,
    pub warp: u32,
    /// All the lanes that race, and the one of them that touches [`Race::offset`].
    pub lanes: Mask,
    pub lane: usize,
    pub role: Role,
    pub time: u32,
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
}

#[derive(Clone, Debug)]
pub(crate) struct Race {
    /// In the order they ran.
    pub sides: [Side; 2],
    pub harm: Harm,
    pub signal: Signal,
    pub place: Place,
    pub base: u64,
    /// One byte that both sides touch.
    pub offset: u64,
}

pub(super) struct Search<'s> {
    pub block: &'s Block,
    pub active: &'s Active<'s>,
    pub access: &'s Access,
    pub new: Footprint,
    pub stored: Option<Stored<'s>>,
}

/// For each lane, a byte and the last strong read of it that is ordered before the lane.
type Observations<'l> = [Option<(u32, Option<&'l Footprint>)>; WARP_SIZE];

impl Search<'_> {
    /// The quick test, which nearly every access passes.
    #[inline(always)]
    pub fn is_needed(&self, line: &Line) -> bool {
        let [writes, reads, atomics] = line.rivals(self.new.bytes, self.new.role);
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
        let (mut races, mut observations) = (Vec::<Race>::new(), [None; WARP_SIZE]);
        for old in line
            .rivals(self.new.bytes, self.new.role)
            .into_iter()
            .flatten()
            .filter(|old| !self.is_plainly_harmless(old))
        {
            let Some(harm) = self.harm(old) else { continue };
            let mut shared_bytes = old.bytes & self.new.bytes;
            while shared_bytes != 0 {
                let byte = shared_bytes.trailing_zeros();
                shared_bytes &= !(old.element_at(byte) & self.new.element_at(byte));
                for lane in lanes(self.new.lanes_at(byte)) {
                    let authors = self.block.unordered(old, old.lanes_at(byte), self.new.warp.into(), lane);
                    if authors != 0 && !self.has_observed(line, old, byte, lane, &mut observations) {
                        self.add(&mut races, old, authors, lane, byte, harm);
                    }
                }
            }
        }
        if let Some(harm) = self.harm(&self.new).filter(|_| self.collides_with_itself()) {
            let (new, first) = (&self.new, first_lane(self.new.lanes));
            lanes(new.lanes)
                .skip(1)
                .for_each(|lane| self.add(&mut races, new, 1 << first, lane, new.bytes.trailing_zeros(), harm));
        }
        races
    }

    /// What it would mean if nothing ordered `old` and the new access.
    fn harm(&self, old: &Footprint) -> Option<Harm> {
        let (new, either) = (&self.new, old.role | self.new.role);
        if !either.contains(Role::WRITES) {
            return None;
        }
        let mut harm = Harm::Race;
        if are_morally_strong(old, new) {
            let raises_flag =
                |a: Role, b: Role| a.contains(Role::WRITES | Role::VOLATILE) && b.contains(Role::READS_FLAG);
            if !either.contains(Role::VOLATILE) || raises_flag(old.role, new.role) || raises_flag(new.role, old.role) {
                return None;
            }
            if !old.same_warp(new) {
                harm = matches!(self.access.place, Place::Shared(_)).then_some(Harm::VolatileBetweenWarps)?;
            }
        }
        let (write, other) = if old.role.contains(Role::WRITES) { (old, new) } else { (new, old) };
        Some(match other.role.contains(Role::WRITES) {
            false if other.role.contains(Role::IDLE) => Harm::OnlyAGuess,
            // Within a block, tiles of equal test data would hide a missing barrier so.
            false if write.role.contains(Role::IDLE) && old.block != new.block => Harm::Unchanged,
            _ => harm,
        })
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
        if !old.role.contains(Role::STRONG | Role::WRITES) {
            return false;
        }
        if known[lane].is_none_or(|(known_byte, _)| known_byte != byte) {
            let is_ours = |read: &Footprint| {
                read.role.contains(Role::OBSERVES)
                    && self.block.unordered(read, read.lanes_at(byte), self.new.warp.into(), lane)
                        != read.lanes_at(byte)
            };
            known[lane] = Some((byte, line.last_of_each_log(1 << byte, is_ours).max_by_key(|read| read.time)));
        }
        known[lane].and_then(|(_, read)| read).is_some_and(|read| old.time < read.time && are_morally_strong(old, read))
    }

    fn add(&self, races: &mut Vec<Race>, old: &Footprint, authors: Mask, lane: usize, byte: u32, mut harm: Harm) {
        let is_plain_store = |role: Role| role.contains(Role::WRITES) && !role.contains(Role::OBSERVES);
        if is_plain_store(old.role) && self.repeats_value(lane) {
            harm = Harm::SameValue;
        }
        let is_others_read = !old.role.contains(Role::WRITES) && old.block != self.new.block;
        if is_others_read && self.block.heard.known(old.block, old.warp.into(), authors, old.time) != 0 {
            harm = harm.max(Harm::OnlyHeardOf);
        }
        let side = |of: &Footprint, lanes| Side {
            position: of.position,
            block: of.block,
            warp: of.warp.into(),
            lanes,
            lane: first_lane(lanes),
            role: of.role,
            time: of.time,
        };
        let sides = [side(old, authors), side(&self.new, 1 << lane)];
        // An open guess is held by its own time, so it must not be folded into another read's race.
        let is_like = |race: &&mut Race| {
            (race.harm, race.sides[0].position, race.sides[0].role) == (harm, old.position, old.role)
                && (race.sides[0].block, race.sides[0].warp) == (old.block, old.warp.into())
                && (race.sides[0].time == old.time || !old.role.contains(Role::OPEN_GUESS))
        };
        if let Some(race) = races.last_mut().filter(is_like) {
            return race.sides.iter_mut().zip(sides).for_each(|(known, side)| known.lanes |= side.lanes);
        }
        let signal = match self.block.has_observed {
            true if self.block.lacks_only_acquire(old, self.new.warp.into(), lane) => Signal::NotAcquired,
            true => Signal::NotReleased,
            false => Signal::None,
        };
        let into_element = u64::from(byte) - aligned_offset(self.access, lane) % LINE_BYTES;
        let (place, base, offset) =
            (self.access.place, self.access.base, u64::from(self.access.offsets[lane]) + into_element);
        races.push(Race { sides, harm, signal, place, base, offset });
    }

    /// Whether `lane` stores what is there already, or what a lower lane of the same instruction is putting there.
    fn repeats_value(&self, lane: usize) -> bool {
        let offsets = &self.access.offsets;
        let rival =
            lanes(self.access.lanes).take_while(|other| *other < lane).find(|other| offsets[*other] == offsets[lane]);
        self.stored.is_some_and(|stored| stored.repeats(self.active, self.access, lane, rival))
    }
}

/// Both are strong, and each one's scope holds the other's thread.
fn are_morally_strong(a: &Footprint, b: &Footprint) -> bool {
    (a.role & b.role).contains(Role::STRONG) && (a.block == b.block || !(a.role | b.role).contains(Role::BLOCK_SCOPE))
}
