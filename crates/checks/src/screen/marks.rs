//! Which units of global memory the blocks so far have read, written and updated: a bit for each.

use std::ops::Range;

use machine::AllocationId;

use crate::pages::{ByAllocation, PAGE_BYTES, PAGE_LINES, bits, grown, runs};

const PAGE_WORDS: usize = 64;

/// What a block did to a unit, as far as other blocks care.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plane {
    Read,
    Written,
    /// By an atomic of the whole device.
    Updated,
}

type Page = Box<[u64; PAGE_WORDS]>;

/// The marks of one allocation: for each plane, its pages. A plane that nobody has used has none.
#[derive(Default)]
pub struct Planes([Vec<Option<Page>>; 3]);

/// The marks of some blocks of a launch.
pub struct Marks {
    /// A unit has 2 to the power of this many bytes.
    shift: u32,
    allocations: ByAllocation<Planes>,
}

impl Plane {
    const ALL: [Plane; 3] = [Plane::Read, Plane::Written, Plane::Updated];

    /// Whether two blocks must not do this and that to one unit.
    #[inline(always)]
    fn clashes_with(self, other: Plane) -> bool {
        self != other || self == Plane::Written
    }
}

impl Planes {
    /// Those of the 64 units at `word` that `plane` must not be added to.
    #[inline(always)]
    pub fn rivals(&self, plane: Plane, word: usize) -> u64 {
        let mut rivals = 0;
        for other in Plane::ALL {
            rivals |= if plane.clashes_with(other) { self.get(other, word) } else { 0 };
        }
        rivals
    }

    /// Whether any plane but this one has marks.
    #[inline(always)]
    pub(super) fn has_other_than(&self, plane: Plane) -> bool {
        Plane::ALL.into_iter().any(|other| other != plane && !self.0[other as usize].is_empty())
    }

    #[inline(always)]
    pub(super) fn may_have_rivals(&self, plane: Plane) -> bool {
        plane == Plane::Written || self.has_other_than(plane)
    }

    /// Returns those of the units that were marked already.
    #[inline(always)]
    pub fn add(&mut self, plane: Plane, word: usize, units: u64) -> u64 {
        let marks =
            &mut grown(&mut self.0[plane as usize], word / PAGE_WORDS).get_or_insert_with(new_page)[word % PAGE_WORDS];
        std::mem::replace(marks, *marks | units) & units
    }

    #[inline(always)]
    fn get(&self, plane: Plane, word: usize) -> u64 {
        match self.0[plane as usize].get(word / PAGE_WORDS) {
            Some(Some(page)) => page[word % PAGE_WORDS],
            _ => 0,
        }
    }

    fn pages(&self, plane: Plane) -> impl Iterator<Item = (usize, &Page)> {
        self.0[plane as usize].iter().enumerate().filter_map(|(index, page)| Some((index, page.as_ref()?)))
    }

    fn clashes_with(&self, other: &Planes) -> bool {
        let pairs = Plane::ALL.into_iter().flat_map(|ours| Plane::ALL.map(|theirs| (ours, theirs)));
        pairs.filter(|(ours, theirs)| ours.clashes_with(*theirs)).any(|(ours, theirs)| {
            self.pages(ours).any(|(index, page)| match other.0[theirs as usize].get(index) {
                Some(Some(other)) => page.iter().zip(other.iter()).fold(0, |all, (a, b)| all | a & b) != 0,
                _ => false,
            })
        })
    }

    fn absorb(&mut self, other: Planes) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            for (index, page) in theirs.into_iter().enumerate().filter_map(|(index, page)| Some((index, page?))) {
                match grown(ours, index) {
                    Some(own) => own.iter_mut().zip(*page).for_each(|(own, units)| *own |= units),
                    none => *none = Some(page),
                }
            }
        }
    }
}

#[cold]
fn new_page() -> Page {
    Box::new([0; _])
}

impl Marks {
    pub fn new(shift: u32) -> Marks {
        Marks { shift, allocations: ByAllocation::default() }
    }

    #[inline(always)]
    pub fn of(&mut self, allocation: AllocationId) -> &mut Planes {
        self.allocations.of(allocation)
    }

    /// Takes the marks of other blocks in, and says whether they clash with these.
    pub fn absorb(&mut self, other: Marks) -> bool {
        let mut clashes = false;
        for (allocation, planes) in other.allocations.into_items() {
            let own = self.of(allocation);
            clashes |= own.clashes_with(&planes);
            own.absorb(planes);
        }
        clashes
    }

    /// Gives `visit` the bytes that have been written, in runs.
    pub fn for_each_written(&mut self, allocation: AllocationId, mut visit: impl FnMut(Range<usize>)) {
        let shift = self.shift;
        let planes = self.of(allocation);
        for plane in [Plane::Written, Plane::Updated] {
            let mut run = 0..0;
            for (index, page) in planes.pages(plane) {
                for (first, word) in (index * PAGE_WORDS * 64..).step_by(64).zip(page.iter()) {
                    for units in runs(*word) {
                        if run.end != (first + units.start) << shift {
                            visit(std::mem::replace(&mut run, (first + units.start) << shift..0));
                        }
                        run.end = (first + units.end) << shift;
                    }
                }
            }
            visit(run);
        }
    }

    /// A bit for each byte of a page of memory that has been changed.
    pub fn changed_bytes(&mut self, allocation: AllocationId, page: usize) -> [u64; PAGE_LINES] {
        let shift = self.shift;
        let planes = self.of(allocation);
        std::array::from_fn(|line| {
            let first = (page * PAGE_BYTES + line * 64) >> shift;
            let word = planes.get(Plane::Written, first / 64) | planes.get(Plane::Updated, first / 64);
            let units = word >> (first % 64) & bits(0..64 >> shift);
            runs(units).fold(0, |all, run| all | bits(run.start << shift..run.end << shift))
        })
    }
}
