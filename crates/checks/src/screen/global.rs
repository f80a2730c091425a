//! Screens global memory, one block at a time.
//!
//! A block's accesses are first held against the marks of earlier blocks, and then marked. If none then meets a mark
//! of the block's own, it touches nothing twice, and so has no race. Only otherwise is its log replayed.

use machine::{AllocationId, Doubt, GangAccess, Mask};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::footprints::Footprints;
use super::log::{Entry, Kind, Log, Logged, ShapeRows};
use super::marks::{Marks, Plane};
use super::stamps::Stamps;

/// The full checks need less than this for a block that goes over the same memory again and again.
const MAX_LOG_BYTES: usize = 256 << 20;
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

/// The global accesses of the block that runs, and the marks of those before it.
pub(super) struct GlobalScreen {
    pub log: Log,
    marks: Marks,
    footprints: Footprints,
    stamps: Stamps,
    are_atomics_deferred: bool,
    /// The allocations that asynchronous copies read in this block.
    copied_from: SmallVec<[u32; 2]>,
    /// The logs that have been found harmless, each with its offsets counted from the first in their allocation.
    harmless: FxHashSet<(Vec<Entry>, Vec<Mask>)>,
    key: (Vec<Entry>, Vec<Mask>),
    remembered_bytes: usize,
}

/// Picks out a block's first access to each allocation. Any mark that it meets is another block's, so it need not be
/// held against them beforehand.
#[derive(Default)]
struct Pioneers(SmallVec<[u32; 4]>);

impl Pioneers {
    /// Must be asked of each access, in their order.
    #[inline(always)]
    fn includes(&mut self, entry: &Entry) -> bool {
        let is_first = self.0.len() < self.0.inline_size() && !self.0.contains(&entry.object);
        self.0.extend(is_first.then_some(entry.object));
        // The lanes of such an atomic may meet each other's marks.
        is_first && entry.kind != Kind::BlockAtomic
    }
}

impl GlobalScreen {
    pub fn new(shift: u32, are_atomics_deferred: bool) -> GlobalScreen {
        GlobalScreen {
            log: Log::default(),
            marks: Marks::new(shift),
            footprints: Footprints::new(shift),
            stamps: Stamps::new(shift),
            are_atomics_deferred,
            copied_from: SmallVec::new(),
            harmless: FxHashSet::default(),
            key: Default::default(),
            remembered_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn access(&mut self, allocation: AllocationId, access: &GangAccess) -> Result<(), Doubt> {
        if access.order.asynchronous && !self.copied_from.contains(&allocation.0) {
            self.copied_from.push(allocation.0);
        }
        if self.log.bytes() > MAX_LOG_BYTES {
            return Err(Doubt::Other("a block makes very many accesses"));
        }
        self.log.add(allocation.0, access, self.footprints.shift)?;
        self.log.fold_last();
        Ok(())
    }

    pub fn end_block(&mut self, shapes: &ShapeRows) -> Result<(), Doubt> {
        let mut rivals = 0;
        let mut pioneers = Pioneers::default();
        for logged in self.log.iter(shapes).filter(|logged| logged.entry.is_access()) {
            let plane = plane_of(logged.entry.kind);
            let planes = self.marks.of(AllocationId(logged.entry.object));
            if !pioneers.includes(&logged.entry) && planes.may_have_rivals(plane) {
                self.footprints.visit(
                    &logged,
                    #[inline(always)]
                    |word, units| rivals |= planes.rivals(plane, word) & units,
                );
            }
            if plane != Plane::Read && self.copied_from.contains(&logged.entry.object) {
                return Err(Doubt::Other("a block writes where it copies from"));
            }
        }
        if rivals != 0 {
            return Err(Doubt::BlocksConflict);
        }
        let touched_twice = self.mark(shapes).ok_or(Doubt::BlocksConflict)?;
        if !touched_twice.is_empty() {
            self.recall_or_replay(&touched_twice, shapes)?;
        }
        self.log.clear();
        self.copied_from.clear();
        Ok(())
    }

    pub fn into_marks(mut self, shapes: &ShapeRows) -> Marks {
        self.mark(shapes);
        self.marks
    }

    /// Returns the allocations in which the block has met a mark that it must not race with; `None` if a pioneer has.
    fn mark(&mut self, shapes: &ShapeRows) -> Option<SmallVec<[u32; 4]>> {
        let mut touched_twice = SmallVec::new();
        let mut pioneers = Pioneers::default();
        let mut has_conflict = false;
        for logged in self.log.iter(shapes).filter(|logged| logged.entry.is_access()) {
            let plane = plane_of(logged.entry.kind);
            let planes = self.marks.of(AllocationId(logged.entry.object));
            let has_other_rivals = planes.has_other_than(plane);
            let mut repeated = 0;
            let mut rivals = 0;
            let overlaps = self.footprints.visit(
                &logged,
                #[inline(always)]
                |word, units| {
                    if has_other_rivals {
                        rivals |= planes.rivals(plane, word) & units;
                    }
                    repeated |= planes.add(plane, word, units);
                },
            );
            let has_met = rivals != 0 || plane == Plane::Written && repeated != 0;
            has_conflict |= pioneers.includes(&logged.entry) && has_met;
            if (has_met || plane == Plane::Written && overlaps) && !touched_twice.contains(&logged.entry.object) {
                touched_twice.push(logged.entry.object);
            }
        }
        (!has_conflict).then_some(touched_twice)
    }

    fn recall_or_replay(&mut self, allocations: &[u32], shapes: &ShapeRows) -> Result<(), Doubt> {
        let matters = |logged: &Logged| !logged.entry.is_access() || allocations.contains(&logged.entry.object);
        let (entries, masks) = &mut self.key;
        entries.clear();
        masks.clear();
        let mut origins: SmallVec<[Option<u32>; 4]> = smallvec::smallvec![None; allocations.len()];
        for Logged { mut entry, masks: own, .. } in self.log.iter(shapes).filter(matters) {
            if entry.kind.is_atomic() && self.are_atomics_deferred {
                return Err(Doubt::NeedsOneThread);
            }
            if let Some(index) = allocations.iter().position(|it| entry.is_access() && *it == entry.object) {
                let origin =
                    origins[index].get_or_insert(entry.start >> self.footprints.shift << self.footprints.shift);
                entry.start = entry.start.wrapping_sub(*origin);
            }
            entries.push(entry);
            masks.extend_from_slice(own);
        }
        let has_only_shapes = entries.iter().all(|entry| entry.shape().is_some());
        let bytes = size_of_val(&entries[..]) + size_of_val(&masks[..]);
        if has_only_shapes && self.harmless.contains(&self.key) {
            return Ok(());
        }
        self.stamps.begin();
        if !self.log.iter(shapes).filter(matters).all(|logged| self.stamps.apply(&logged)) {
            return Err(Doubt::Other("threads of a block may race in global memory"));
        }
        if has_only_shapes && self.remembered_bytes < MAX_REMEMBERED_BYTES {
            self.remembered_bytes += bytes;
            self.harmless.insert(self.key.clone());
        }
        Ok(())
    }
}

#[inline(always)]
fn plane_of(kind: Kind) -> Plane {
    match kind {
        Kind::Read | Kind::CachedRead => Plane::Read,
        Kind::Atomic => Plane::Updated,
        _ => Plane::Written,
    }
}
