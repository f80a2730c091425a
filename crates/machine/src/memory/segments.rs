//! Device memory that is too large for offsets of 32 bits. It is several allocations side by side, its *segments*.
//!
//! No access of a kernel's straddles two, since each is aligned to its size.

use std::ops::Range;

use super::{Allocation, Memory};

const SEGMENT_BYTES: u64 = 1 << 31;

impl Allocation {
    /// The address and the size of each segment of so many bytes. There is always one.
    pub fn segments(base: u64, size: u64) -> impl Iterator<Item = (u64, u64)> {
        let most = if size <= Allocation::MAX_SIZE { Allocation::MAX_SIZE } else { SEGMENT_BYTES };
        (0..size.max(1)).step_by(most as usize).map(move |offset| (base + offset, most.min(size - offset)))
    }
}

impl Memory {
    /// Returns its address, which has a segment's worth of nothing on each side.
    pub fn allocate_segments(&mut self, size: u64) -> Option<u64> {
        let base = self.reserve(size.checked_next_multiple_of(SEGMENT_BYTES)?.checked_add(2 * SEGMENT_BYTES)?)?
            + SEGMENT_BYTES;
        self.allocate_segments_at(base, size).map(|()| base)
    }

    /// Allocates all of it or nothing.
    pub fn allocate_segments_at(&mut self, base: u64, size: u64) -> Option<()> {
        for (index, (start, bytes)) in Allocation::segments(base, size).enumerate() {
            if self.allocate_at(start, bytes).is_none() {
                Allocation::segments(base, size).take(index).for_each(|(start, _)| _ = self.free(start));
                return None;
            }
        }
        self.segmented.insert(base, size);
        Some(())
    }

    /// The addresses of all that was allocated together with `allocation`.
    pub fn extent_of(&self, allocation: Allocation) -> Range<u64> {
        let before = self.segmented.range(..=allocation.base).next_back().map(|(base, size)| *base..base + size);
        before
            .filter(|extent| extent.contains(&allocation.base))
            .unwrap_or(allocation.base..allocation.base + allocation.size)
    }

    /// The allocations that hold `addresses`, each with its offsets, up to the first byte that none holds.
    pub fn pieces(&self, mut addresses: Range<u64>) -> impl Iterator<Item = (Allocation, Range<usize>)> {
        std::iter::from_fn(move || {
            let allocation = self.containing(addresses.start).filter(|_| !addresses.is_empty())?;
            let start = addresses.start - allocation.base;
            let end = allocation.size.min(addresses.end - allocation.base);
            addresses.start = allocation.base + end;
            Some((allocation, start as usize..end as usize))
        })
    }
}
