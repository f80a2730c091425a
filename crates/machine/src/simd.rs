//! The one vector primitive that compilers do not find in a plain loop, for each instruction set.
//!
//! Everything else is written as loops over a [`Row`], inlined into a function compiled for that set.
#![allow(unsafe_code, reason = "vector primitives")]

use crate::{Mask, Row};

/// A value of such a type is proof that this processor has the instructions.
pub(crate) trait Simd: Copy {
    /// The lanes whose word has its top bit set.
    fn mask(self, row: &Row) -> Mask;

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
            InstructionSet::Portable => work.run(Portable),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the token proves the features that the function is compiled for.
            InstructionSet::Avx2(token) => unsafe { x86::with_avx2(work, token) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            InstructionSet::Avx512(token) => unsafe { x86::with_avx512(work, token) },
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
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256, __m512i, _mm256_movemask_ps, _mm512_movepi32_mask};
    use std::mem::transmute;

    use super::{Mask, Row, Simd, Vectorized};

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
            pub fn $with<W: Vectorized>(work: W, token: $token) -> W::Output {
                work.run(token)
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
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct TopBits(Row);

    impl Vectorized for TopBits {
        type Output = Mask;

        fn run(self, simd: impl Simd) -> Mask {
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
