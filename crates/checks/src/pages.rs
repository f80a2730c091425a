//! Memory as pages of 64-byte lines, so that a word holds a bit for each byte of a line.

use std::ops::Range;

use machine::{AllocationId, Span};
use rustc_hash::FxHashMap;

pub const PAGE_BYTES: usize = 4096;
pub const PAGE_LINES: usize = PAGE_BYTES / 64;

/// Gives `visit` the index of each 64 bytes that a span reaches, and a bit for each byte of them that it has.
#[inline(always)]
pub fn for_each_line(Span { bytes, pattern }: &Span, mut visit: impl FnMut(usize, u64)) {
    let mut line = bytes.start / 64;
    let mut rest = u64::MAX << (bytes.start % 64);
    loop {
        let is_last = bytes.end <= (line + 1) * 64;
        visit(line, pattern & if is_last { rest & u64::MAX >> (bytes.end.wrapping_neg() % 64) } else { rest });
        if is_last {
            break;
        }
        (line, rest) = (line + 1, u64::MAX);
    }
}

#[inline(always)]
pub fn bits(bytes: Range<usize>) -> u64 {
    u64::MAX >> (64 - bytes.len()) << bytes.start
}

/// The runs of set bits.
pub fn runs(mut line: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (line != 0).then(|| line.trailing_zeros())?;
        let run = start as usize..(start + (line >> start).trailing_ones()) as usize;
        line &= !bits(run.clone());
        Some(run)
    })
}

/// Something for each allocation that a launch uses, which may be a few of very many.
#[derive(Clone, Default)]
pub struct ByAllocation<T> {
    items: Vec<(AllocationId, T)>,
    /// Of all but the first few, which are found faster by looking.
    indices: FxHashMap<AllocationId, usize>,
}

impl<T: Default> ByAllocation<T> {
    const FEW: usize = 4;

    #[inline(always)]
    pub fn get(&self, allocation: AllocationId) -> Option<&T> {
        Some(&self.items[self.index(allocation)?].1)
    }

    /// Adds the default if there is nothing yet.
    #[inline(always)]
    pub fn of(&mut self, allocation: AllocationId) -> &mut T {
        let index = self.index(allocation).unwrap_or_else(|| self.add(allocation));
        &mut self.items[index].1
    }

    pub fn into_items(self) -> Vec<(AllocationId, T)> {
        self.items
    }

    #[inline(always)]
    fn index(&self, allocation: AllocationId) -> Option<usize> {
        let among_few = self.items.iter().take(Self::FEW).position(|(id, _)| *id == allocation);
        among_few.or_else(|| self.indices.get(&allocation).copied())
    }

    #[cold]
    fn add(&mut self, allocation: AllocationId) -> usize {
        let index = self.items.len();
        self.items.push((allocation, T::default()));
        self.indices.extend((index >= Self::FEW).then_some((allocation, index)));
        index
    }
}

/// A set of pages of global memory: a bit for each.
#[derive(Clone, Default)]
pub struct PageSet(ByAllocation<Vec<u64>>);

impl PageSet {
    /// Whether it has all the pages that hold `bytes`, of which there must be some.
    pub fn has_all(&self, allocation: AllocationId, bytes: Range<usize>) -> bool {
        let Some(words) = self.0.get(allocation) else { return false };
        let mut has_all = true;
        let pages = Span::solid(bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES));
        for_each_line(&pages, |word, pages| has_all &= words.get(word).is_some_and(|word| word & pages == pages));
        has_all
    }

    /// Adds the pages that hold `bytes`, and gives `visit` the index of each that is new.
    #[inline(always)]
    pub fn add(&mut self, allocation: AllocationId, bytes: Range<usize>, mut visit: impl FnMut(usize)) {
        let pages = self.0.of(allocation);
        for index in bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) {
            let word = grown(pages, index / 64);
            let bit = 1 << (index % 64);
            if std::mem::replace(word, *word | bit) & bit == 0 {
                visit(index);
            }
        }
    }
}

/// The item at `index`, with defaults added as far as that.
#[inline(always)]
pub fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, len: usize) {
        // Most lists stay at one item, and there may be millions of them.
        items.reserve_exact(usize::from(len == 1));
        items.resize_with(len, T::default);
    }
    if index >= items.len() {
        grow(items, index + 1);
    }
    &mut items[index]
}
