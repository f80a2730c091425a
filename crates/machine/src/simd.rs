//! The few vector primitives that compilers do not find in a plain loop, for each instruction set.
//!
//! Everything else is written as loops over a [`Row`], inlined into a function compiled for that set.
#![allow(unsafe_code, reason = "vector primitives")]

use crate::{Mask, Row};

pub(crate) type HalfRow = [u32; 16];

/// A value of such a type is proof that this processor has the instructions.
pub(crate) trait Simd: Copy {
    /// The lanes whose word has its top bit set.
    fn mask(self, row: &Row) -> Mask;

    /// A bit for each pair of words that are equal.
    fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
}

impl InstructionSet {
    /// Those that this processor has, the best last.
    pub fn available() -> Vec<InstructionSet> {
        let portable = [InstructionSet::Portable].into_iter();
        #[cfg(target_arch = "x86_64")]
        let portable =
            portable.chain(x86::Avx2::detect().map(Self::Avx2)).chain(x86::Avx512::detect().map(Self::Avx512));
        portable.collect()
    }

    #[inline]
    pub fn run<W: Vectorized>(self, work: W) -> W::Output {
        match self {
            InstructionSet::Portable => Portable.outlined(
                #[inline(always)]
                || work.run(Portable),
            ),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(simd) => simd.outlined(
                #[inline(always)]
                || work.run(simd),
            ),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(simd) => simd.outlined(
                #[inline(always)]
                || work.run(simd),
            ),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Simd for Portable {
    #[inline(always)]
    fn mask(self, row: &Row) -> Mask {
        // The bits are constants, so this vectorises without variable shifts.
        let bits = Row::from_fn(|lane| 1 << lane);
        row.0.iter().zip(bits.0).fold(0, |mask, (word, bit)| mask | (*word as i32 >> 31) as u32 & bit)
    }

    #[inline(always)]
    fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
        (0..a.len()).fold(0, |mask, lane| mask | u32::from(a[lane] == b[lane]) << lane)
    }

    #[inline(never)]
    fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{HalfRow, Mask, Row, Simd};

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Avx2(());

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Avx512(());

    macro_rules! instruction_set {
        ($token:ident, $with:ident, $($feature:tt),*) => {
            impl $token {
                pub fn detect() -> Option<$token> {
                    ($(is_x86_feature_detected!($feature))&&*).then_some($token(()))
                }
            }

            $(#[target_feature(enable = $feature)])*
            #[inline(never)]
            fn $with<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
        };
    }

    instruction_set!(Avx2, with_avx2, "avx2", "fma", "bmi1", "bmi2", "popcnt");
    instruction_set!(Avx512, with_avx512, "avx512f", "avx512dq", "avx512bw", "avx512vl", "bmi1", "bmi2", "popcnt");

    impl Simd for Avx2 {
        #[inline(always)]
        fn mask(self, row: &Row) -> Mask {
            // SAFETY: the token proves AVX2, and any bits make a vector.
            unsafe {
                let [a, b, c, d] = transmute::<Row, [__m256; 4]>(*row);
                let (low, high) = (
                    _mm256_movemask_ps(a) | _mm256_movemask_ps(b) << 8,
                    _mm256_movemask_ps(c) | _mm256_movemask_ps(d) << 8,
                );
                low as Mask | (high as Mask) << 16
            }
        }

        #[inline(always)]
        fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
            // SAFETY: as above.
            unsafe {
                let (a, b) = (transmute::<HalfRow, [__m256i; 2]>(*a), transmute::<HalfRow, [__m256i; 2]>(*b));
                let low = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a[0], b[0])));
                let high = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a[1], b[1])));
                (low | high << 8) as Mask
            }
        }

        #[inline(always)]
        fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
            // SAFETY: the token proves the features that the function is compiled for.
            unsafe { with_avx2(work) }
        }
    }

    impl Simd for Avx512 {
        #[inline(always)]
        fn mask(self, row: &Row) -> Mask {
            // SAFETY: the token proves AVX-512, and any bits make a vector.
            unsafe {
                let [low, high] = transmute::<Row, [__m512i; 2]>(*row);
                Mask::from(_mm512_movepi32_mask(low)) | Mask::from(_mm512_movepi32_mask(high)) << 16
            }
        }

        #[inline(always)]
        fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
            // SAFETY: as above.
            unsafe {
                _mm512_cmpeq_epi32_mask(transmute::<HalfRow, __m512i>(*a), transmute::<HalfRow, __m512i>(*b)).into()
            }
        }

        #[inline(always)]
        fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
            // SAFETY: the token proves the features that the function is compiled for.
            unsafe { with_avx512(work) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct TopBits(Row);

    impl Vectorized for TopBits {
        type Output = Mask;

        fn run(self, simd: impl Simd) -> Mask {
            let (halves, lows) = (self.0.0.as_chunks().0, Row::from_fn(|lane| self.0[lane] << 1 >> 1));
            let equal = |half: usize| simd.equal(&halves[half], &lows.0.as_chunks().0[half]);
            assert_eq!(equal(0) | equal(1) << 16, !simd.mask(&self.0));
            simd.mask(&self.0)
        }
    }

    #[test]
    fn every_instruction_set_gathers_top_bits() {
        for set in InstructionSet::available() {
            for mask in (0..32).map(|lane| 1 << lane).chain([0, u32::MAX, 0x8421_f00d]) {
                let row = Row::from_fn(|lane| (mask >> lane) << 31 | 0x7fff_ffff >> lane);
                assert_eq!(set.run(TopBits(row)), mask, "{set:?}");
            }
        }
    }
}
