//! Which units of global memory an access covers, as words with a bit for each unit.

use machine::{Mask, Row, ShapeId, first_lane, lanes};
use rustc_hash::FxHashMap;

use super::log::{Entry, Logged};

/// The units that shapes cover when all their lanes take part.
pub(super) struct Footprints {
    pub shift: u32,
    /// By shape, size and offset within a unit.
    known: FxHashMap<(u32, u8, u8), Footprint>,
}

/// Those of one shape.
struct Footprint {
    /// The index of each 64 units that has any, and a bit for each of those.
    words: Vec<(u32, u64)>,
    /// Whether two lanes have a unit in common.
    overlaps: bool,
}

impl Footprints {
    pub fn new(shift: u32) -> Footprints {
        Footprints { shift, known: FxHashMap::default() }
    }

    /// Gives `visit` the units of an access, 64 at a time. Says whether lanes overlap where `visit` could not tell.
    #[inline(always)]
    pub fn visit(&mut self, logged: &Logged, visit: impl FnMut(usize, u64)) -> bool {
        let Entry { size, start, .. } = logged.entry;
        let shift = self.shift;
        let is_whole = logged.masks.iter().all(|mask| *mask == Mask::MAX);
        let footprint = match logged.entry.shape() {
            Some(shape) if shape == ShapeId::FLAT.0 => {
                let lone = Logged { masks: &[1], ..*logged };
                visit_threads(&lone, shift, visit);
                return logged.masks.iter().map(|mask| mask.count_ones()).sum::<u32>() > 1;
            }
            Some(shape) if is_whole => {
                let phase = start % (1 << shift);
                self.known.entry((shape, size, phase as u8)).or_insert_with(|| Footprint::of(logged, phase, shift))
            }
            _ => return visit_threads(logged, shift, visit),
        };
        let mut batch = Batch::new(visit);
        for &(word, units) in &footprint.words {
            batch.add_from((start >> shift) + 64 * word, units);
        }
        batch.flush();
        footprint.overlaps
    }
}

impl Footprint {
    #[cold]
    fn of(logged: &Logged, phase: u32, shift: u32) -> Footprint {
        let mut entry = logged.entry;
        entry.start = phase;
        let mut words: Vec<(u32, u64)> = Vec::new();
        let mut overlaps =
            visit_threads(&Logged { entry, ..*logged }, shift, |word, units| words.push((word as u32, units)));
        words.sort_unstable();
        words.dedup_by(|next, last| {
            let are_one = next.0 == last.0;
            if are_one {
                overlaps |= last.1 & next.1 != 0;
                last.1 |= next.1;
            }
            are_one
        });
        Footprint { words, overlaps }
    }
}

/// The same as [`Footprints::visit`], for any access. Neighbours in one word go together.
#[inline(always)]
fn visit_threads(logged: &Logged, shift: u32, mut visit: impl FnMut(usize, u64)) -> bool {
    let size = u32::from(logged.entry.size);
    let is_one_unit = size == 1 << shift && !logged.entry.kind.reads();
    // With no branch between the lanes, their cache misses overlap.
    if is_one_unit && logged.entry.shape().is_none() && logged.rows.iter().zip(logged.masks).all(is_scattered) {
        logged.for_each_thread(
            #[inline(always)]
            |_, offset| visit((offset >> shift) as usize / 64, 1 << ((offset >> shift) % 64)),
        );
        return false;
    }
    let mut batch = Batch::new(visit);
    for (row, &mask) in logged.rows.iter().zip(logged.masks).filter(|(_, mask)| **mask != 0) {
        let offset = |lane: usize| row[lane].wrapping_add(logged.entry.start);
        let first = first_lane(mask);
        if size == 1 << shift && offset(first).is_multiple_of(size) && is_ramp(row, size) {
            batch.add_from(offset(first) >> shift, u64::from(mask >> first));
        } else if is_one_unit {
            for unit in lanes(mask).map(|lane| offset(lane) >> shift) {
                batch.add(unit / 64, 1 << (unit % 64));
            }
        } else {
            for offset in lanes(mask).map(offset) {
                let last = (offset + size - 1) >> shift;
                batch.add_from(offset >> shift, (2 << (last - (offset >> shift))) - 1);
            }
        }
    }
    batch.flush();
    batch.overlaps != 0
}

/// Units of one word that have yet to be visited.
struct Batch<V> {
    word: u32,
    units: u64,
    /// Not zero if any has been added twice.
    overlaps: u64,
    visit: V,
}

impl<V: FnMut(usize, u64)> Batch<V> {
    #[inline(always)]
    fn new(visit: V) -> Batch<V> {
        Batch { word: 0, units: 0, overlaps: 0, visit }
    }

    #[inline(always)]
    fn add(&mut self, word: u32, units: u64) {
        if word != self.word {
            self.flush();
            self.word = word;
        }
        self.overlaps |= self.units & units;
        self.units |= units;
    }

    /// The lowest bit of `units` stands for the unit `first`.
    #[inline(always)]
    fn add_from(&mut self, first: u32, units: u64) {
        self.add(first / 64, units << (first % 64));
        let carried = units.unbounded_shr(64 - first % 64);
        if carried != 0 {
            self.add(first / 64 + 1, carried);
        }
    }

    #[inline(always)]
    fn flush(&mut self) {
        if self.units != 0 {
            (self.visit)(self.word as usize, std::mem::take(&mut self.units));
        }
    }
}

/// A guess, from a warp's first two lanes.
fn is_scattered((row, mask): (&Row, &Mask)) -> bool {
    let mut offsets = lanes(*mask).map(|lane| row[lane]);
    offsets.next().zip(offsets.next()).is_none_or(|(first, second)| first.abs_diff(second) > 64)
}

/// Whether each lane's word is `step` above the one before.
#[inline(always)]
fn is_ramp(row: &Row, step: u32) -> bool {
    let misfit = |pair: &[u32]| pair[1].wrapping_sub(pair[0]) ^ step;
    misfit(&row.0) == 0 && row.0.windows(2).fold(0, |any, pair| any | misfit(pair)) == 0
}
