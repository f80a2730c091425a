//! The few vector primitives that compilers do not find in a plain loop, for each instruction set.
//!
//! Everything else is written as loops over a [`Row`], inlined into a function compiled for that set.

mod x86;

pub(crate) use x86::{nonzero, prefetch};

use crate::memory::HALF;
use crate::{ALL_LANES, Mask, Row};

/// One word for each of 16 lanes.
pub(crate) type HalfRow = [u32; HALF];

/// A value of such a type is proof that this processor has the instructions. The bodies here are the portable ones.
pub(crate) trait Simd: Copy {
    /// The lanes whose word has its top bit set.
    #[inline(always)]
    fn mask(self, row: &Row) -> Mask {
        // The bits are constants, so this vectorises without variable shifts.
        let bits = Row::from_fn(|lane| 1 << lane);
        row.0.iter().zip(bits.0).fold(0, |mask, (word, bit)| mask | (*word as i32 >> 31) as u32 & bit)
    }

    /// A bit for each pair of words that are equal.
    #[inline(always)]
    fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
        (0..a.len()).fold(0, |mask, lane| mask | u32::from(a[lane] == b[lane]) << lane)
    }

    #[inline(always)]
    fn same(self, a: &Row, b: &Row) -> bool {
        a == b
    }

    /// The lanes of `mask` from `a`, and the others from `b`.
    #[inline(always)]
    fn select(self, mask: Mask, a: &Row, b: &Row) -> Row {
        let bits = Row::from_fn(|lane| 1 << lane);
        let chosen = Row::from_fn(|lane| if mask & bits[lane] == 0 { 0 } else { u32::MAX });
        Row::from_fn(|lane| a[lane] & chosen[lane] | b[lane] & !chosen[lane])
    }

    /// Each half of the warp counts up from its first word.
    #[inline(always)]
    fn ramp(self, firsts: [u32; 2], stride: u32) -> Row {
        Row::from_fn(|lane| firsts[lane / HALF].wrapping_add(stride.wrapping_mul((lane % HALF) as u32)))
    }

    #[inline(always)]
    fn shift_left(self, row: &Row, by: &Row) -> Row {
        Row::from_fn(|lane| row[lane].unbounded_shl(by[lane]))
    }

    #[inline(always)]
    fn shift_right(self, row: &Row, by: &Row) -> Row {
        Row::from_fn(|lane| row[lane].unbounded_shr(by[lane]))
    }

    #[inline(always)]
    fn shift_right_signed(self, row: &Row, by: &Row) -> Row {
        Row::from_fn(|lane| (row[lane] as i32).unbounded_shr(by[lane]) as u32)
    }

    /// Each lane gets the word of the lane that its source names.
    #[inline(always)]
    fn permute(self, row: &Row, sources: &Row) -> Row {
        Row::from_fn(|lane| row[sources[lane] as usize % 32])
    }

    #[inline(always)]
    fn is_uniform(self, row: &Row) -> bool {
        self.same(row, &self.ramp([row[0]; 2], 0))
    }

    /// Writes the lanes of `mask`, and leaves the others as they are.
    #[inline(always)]
    fn write(self, row: &mut Row, mask: Mask, new: &Row) {
        *row = if mask == ALL_LANES { *new } else { self.select(mask, new, row) };
    }

    /// Reads words that another thread may be writing; see [`crate::View`].
    ///
    /// # Safety
    /// The bytes must be readable.
    #[allow(unsafe_code, reason = "memory primitives")]
    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> HalfRow {
        // SAFETY: the caller's promise.
        unsafe { x86::load_sse(from) }
    }

    /// # Safety
    /// The bytes must be writable.
    #[allow(unsafe_code, reason = "memory primitives")]
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, words: &HalfRow) {
        // SAFETY: the caller's promise.
        unsafe { x86::store_sse(to, words) }
    }

    /// Keeps `work`, which must be `#[inline(always)]`, out of the caller's code and yet vectorised.
    fn outlined<R>(self, work: impl FnOnce() -> R) -> R;

    #[inline(always)]
    fn lanes_where(self, holds: impl Fn(usize) -> bool) -> Mask {
        self.mask(&Row::from_fn(|lane| if holds(lane) { u32::MAX } else { 0 }))
    }
}

/// Work that can be compiled once for each instruction set.
pub(crate) trait Vectorized {
    type Output;

    /// Must be `#[inline(always)]`, with all that it wants vectorised.
    fn run(self, simd: impl Simd) -> Self::Output;
}

/// The vector instructions to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    Portable,
    Avx2(x86::Avx2),
    Avx512(x86::Avx512),
}

impl InstructionSet {
    /// Those that this processor has, the best last.
    pub fn available() -> Vec<InstructionSet> {
        let wide = [x86::Avx2::detect().map(Self::Avx2), x86::Avx512::detect().map(Self::Avx512)];
        [InstructionSet::Portable].into_iter().chain(wide.into_iter().flatten()).collect()
    }

    /// The best, unless `WARPCHECK_SIMD` names a lesser one.
    pub fn chosen() -> InstructionSet {
        let most = std::env::var("WARPCHECK_SIMD").ok();
        let most = ["portable", "avx2"].iter().position(|name| most.as_deref() == Some(name));
        let mut sets = InstructionSet::available().into_iter().take(most.map_or(usize::MAX, |most| most + 1));
        sets.next_back().unwrap_or(InstructionSet::Portable)
    }

    /// For work that is compiled many times over, and gains next to nothing from AVX-512.
    #[inline]
    pub fn run_narrow<W: Vectorized>(self, work: W) -> W::Output {
        let simd = match self {
            InstructionSet::Portable => {
                return Portable.outlined(
                    #[inline(always)]
                    || work.run(Portable),
                );
            }
            InstructionSet::Avx2(simd) => simd,
            InstructionSet::Avx512(simd) => simd.into(),
        };
        simd.outlined(
            #[inline(always)]
            || work.run(simd),
        )
    }

    #[inline]
    pub fn run<W: Vectorized>(self, work: W) -> W::Output {
        match self {
            InstructionSet::Portable => Portable.outlined(
                #[inline(always)]
                || work.run(Portable),
            ),
            InstructionSet::Avx2(simd) => simd.outlined(
                #[inline(always)]
                || work.run(simd),
            ),
            InstructionSet::Avx512(simd) => simd.outlined(
                #[inline(always)]
                || work.run(simd),
            ),
        }
    }
}

/// The instructions that every x86-64 processor has.
#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Simd for Portable {
    #[inline(never)]
    fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Everything(Row, Row, Mask);

    impl Vectorized for Everything {
        type Output = (Mask, [Mask; 2], [bool; 3], [Row; 6]);

        fn run(self, simd: impl Simd) -> Self::Output {
            let Everything(a, b, mask) = &self;
            let mixed = simd.select(*mask, a, b);
            let ramp = simd.ramp([a[0], b[0]], *mask);
            (
                simd.mask(a),
                [0, 1].map(|half| simd.equal(a.half(half), mixed.half(half))),
                [a, b, &mixed].map(|other| simd.same(a, other)),
                [
                    mixed,
                    ramp,
                    simd.permute(a, b),
                    simd.shift_left(a, b),
                    simd.shift_right(a, b),
                    simd.shift_right_signed(a, b),
                ],
            )
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_plain_loops() {
        for set in InstructionSet::available() {
            for mask in (0..32).flat_map(|lane| [1 << lane, !(1 << lane)]).chain([0, u32::MAX, 0x8421_f00d]) {
                let a = Row::from_fn(|lane| (mask >> lane) << 31 | 0x7fff_ffff >> lane);
                let b = Row::from_fn(|lane| (mask % 7 + 2 * lane as u32) << (lane / 30 * 24));
                let results = set.run(Everything(a, b, mask));
                assert_eq!((results.0, results.1), (mask, [mask & 0xffff, mask >> 16]), "{set:?}");
                assert_eq!(results, Everything(a, b, mask).run(Portable), "{set:?}");
            }
        }
    }
}
