//! The primitives in AVX2 and AVX-512.
#![allow(unsafe_code, reason = "vector primitives")]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{HalfRow, Mask, Row, Simd};

const LANE_BITS: Row = {
    let mut bits = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        (bits[lane], lane) = (1 << lane, lane + 1);
    }
    Row(bits)
};
const COUNTING: HalfRow = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

macro_rules! instruction_set {
    ($token:ident, $with:ident, $($feature:tt),*) => {
        /// Proof that this processor has these features.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $token(());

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
instruction_set!(
    Avx512,
    with_avx512,
    "avx512f",
    "avx512dq",
    "avx512bw",
    "avx512vl",
    "avx2",
    "fma",
    "bmi1",
    "bmi2",
    "popcnt"
);

/// A bit for each word that is not zero.
#[inline(always)]
pub(crate) fn nonzero(words: &[u32; 8]) -> u32 {
    // SAFETY: every x86-64 processor has SSE2, and any bits make a vector.
    unsafe {
        let [low, high] = transmute::<[u32; 8], [__m128i; 2]>(*words);
        let zero = _mm_setzero_si128();
        let halves = _mm_packs_epi32(_mm_cmpeq_epi32(low, zero), _mm_cmpeq_epi32(high, zero));
        !_mm_movemask_epi8(_mm_packs_epi16(halves, zero)) as u32 & 0xff
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

impl From<Avx512> for Avx2 {
    fn from(_: Avx512) -> Avx2 {
        Avx2(())
    }
}

/// Defines functions that move half a row in vectors of one width, out of the compiler's sight.
macro_rules! moves {
    ($load:ident, $store:ident, $feature:literal, $instruction:literal, $class:ident, [$vector:ty; $count:literal]) => {
        #[target_feature(enable = $feature)]
        #[inline]
        pub(super) unsafe fn $load(from: *const u8) -> HalfRow {
            // SAFETY: the caller has the feature and the bytes, and any bits make a vector or a row.
            unsafe {
                let mut vectors: [$vector; $count] = std::mem::zeroed();
                for (index, vector) in vectors.iter_mut().enumerate() {
                    let from = from.add(index * size_of::<$vector>());
                    asm!(concat!($instruction, " {}, [{}]"), out($class) *vector, in(reg) from, options(nostack, preserves_flags, readonly));
                }
                transmute::<[$vector; $count], HalfRow>(vectors)
            }
        }

        #[target_feature(enable = $feature)]
        #[inline]
        pub(super) unsafe fn $store(to: *mut u8, words: &HalfRow) {
            // SAFETY: as for the load.
            unsafe {
                for (index, vector) in transmute::<HalfRow, [$vector; $count]>(*words).into_iter().enumerate() {
                    let to = to.add(index * size_of::<$vector>());
                    asm!(concat!($instruction, " [{}], {}"), in(reg) to, in($class) vector, options(nostack, preserves_flags));
                }
            }
        }
    };
    ($load:ident, $store:ident) => {
        #[inline(always)]
        unsafe fn load(self, from: *const u8) -> HalfRow {
            // SAFETY: the token proves the feature, and the caller promises the bytes.
            unsafe { $load(from) }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut u8, words: &HalfRow) {
            // SAFETY: as for the load.
            unsafe { $store(to, words) }
        }
    };
}

moves!(load_sse, store_sse, "sse2", "movdqu", xmm_reg, [__m128i; 4]);
moves!(load_avx2, store_avx2, "avx2", "vmovdqu", ymm_reg, [__m256i; 2]);
moves!(load_avx512, store_avx512, "avx512f", "vmovdqu32", zmm_reg, [__m512i; 1]);

/// Applies an intrinsic to the vectors with these indices, or defines methods that do so to two rows.
macro_rules! pairwise {
    ($intrinsic:ident($a:ident, $b:ident) for [$($index:tt),*]) => {
        [$($intrinsic($a[$index], $b[$index])),*]
    };
    ($vectors:ty, $indices:tt, $($method:ident = $intrinsic:ident),*) => {$(
        #[inline(always)]
        fn $method(self, a: &Row, b: &Row) -> Row {
            // SAFETY: the token proves the features, and any bits make a vector or a row.
            unsafe {
                let a = transmute::<Row, $vectors>(*a);
                let b = transmute::<Row, $vectors>(*b);
                transmute::<$vectors, Row>(pairwise!($intrinsic(a, b) for $indices))
            }
        }
    )*};
}

impl Simd for Avx2 {
    moves!(load_avx2, store_avx2);
    pairwise!(
        [__m256i; 4],
        [0, 1, 2, 3],
        shift_left = _mm256_sllv_epi32,
        shift_right = _mm256_srlv_epi32,
        shift_right_signed = _mm256_srav_epi32
    );

    #[inline(always)]
    fn mask(self, row: &Row) -> Mask {
        // SAFETY: the token proves AVX2, and any bits make a vector or a row.
        unsafe {
            let [a, b, c, d] = transmute::<Row, [__m256; 4]>(*row);
            let low = _mm256_movemask_ps(a) | _mm256_movemask_ps(b) << 8;
            let high = _mm256_movemask_ps(c) | _mm256_movemask_ps(d) << 8;
            low as Mask | (high as Mask) << 16
        }
    }

    #[inline(always)]
    fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
        // SAFETY: as above.
        unsafe {
            let a = transmute::<HalfRow, [__m256i; 2]>(*a);
            let b = transmute::<HalfRow, [__m256i; 2]>(*b);
            let low = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a[0], b[0])));
            let high = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a[1], b[1])));
            (low | high << 8) as Mask
        }
    }

    #[inline(always)]
    fn same(self, a: &Row, b: &Row) -> bool {
        // SAFETY: as above.
        unsafe {
            let a = transmute::<Row, [__m256i; 4]>(*a);
            let b = transmute::<Row, [__m256i; 4]>(*b);
            let [a, b, c, d] = pairwise!(_mm256_xor_si256(a, b) for [0, 1, 2, 3]);
            let any = _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d));
            _mm256_testz_si256(any, any) != 0
        }
    }

    #[inline(always)]
    fn select(self, mask: Mask, a: &Row, b: &Row) -> Row {
        // SAFETY: as above.
        unsafe {
            let [a, b, bits] = transmute::<[Row; 3], [[__m256i; 4]; 3]>([*a, *b, LANE_BITS]);
            let mask = _mm256_set1_epi32(mask as i32);
            let mut row = b;
            for index in 0..4 {
                let chosen = _mm256_cmpeq_epi32(_mm256_and_si256(mask, bits[index]), bits[index]);
                row[index] = _mm256_blendv_epi8(b[index], a[index], chosen);
            }
            transmute::<[__m256i; 4], Row>(row)
        }
    }

    #[inline(always)]
    fn ramp(self, [low, high]: [u32; 2], stride: u32) -> Row {
        // SAFETY: as above.
        unsafe {
            let counts = transmute::<HalfRow, [__m256i; 2]>(COUNTING);
            let strides = [_mm256_set1_epi32(stride as i32); 2];
            let [a, b] = pairwise!(_mm256_mullo_epi32(counts, strides) for [0, 1]);
            let low = _mm256_set1_epi32(low as i32);
            let high = _mm256_set1_epi32(high as i32);
            let firsts = [low, low, high, high];
            let steps = [a, b, a, b];
            transmute::<[__m256i; 4], Row>(pairwise!(_mm256_add_epi32(firsts, steps) for [0, 1, 2, 3]))
        }
    }

    #[inline(always)]
    fn permute(self, row: &Row, sources: &Row) -> Row {
        // SAFETY: as above.
        unsafe {
            let [a, b, c, d] = transmute::<Row, [__m256; 4]>(*row);
            let mut results = [a; 4];
            for (result, sources) in results.iter_mut().zip(transmute::<Row, [__m256i; 4]>(*sources)) {
                let is_odd_quarter = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(sources));
                let low = _mm256_blendv_ps(
                    _mm256_permutevar8x32_ps(a, sources),
                    _mm256_permutevar8x32_ps(b, sources),
                    is_odd_quarter,
                );
                let high = _mm256_blendv_ps(
                    _mm256_permutevar8x32_ps(c, sources),
                    _mm256_permutevar8x32_ps(d, sources),
                    is_odd_quarter,
                );
                *result = _mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32::<27>(sources)));
            }
            transmute::<[__m256; 4], Row>(results)
        }
    }

    #[inline(always)]
    fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the token proves the features that the function is compiled for.
        unsafe { with_avx2(work) }
    }
}

impl Simd for Avx512 {
    moves!(load_avx512, store_avx512);
    pairwise!(
        [__m512i; 2],
        [0, 1],
        shift_left = _mm512_sllv_epi32,
        shift_right = _mm512_srlv_epi32,
        shift_right_signed = _mm512_srav_epi32
    );

    #[inline(always)]
    fn mask(self, row: &Row) -> Mask {
        // SAFETY: the token proves AVX-512, and any bits make a vector or a row.
        unsafe {
            let [low, high] = transmute::<Row, [__m512i; 2]>(*row);
            Mask::from(_mm512_movepi32_mask(low)) | Mask::from(_mm512_movepi32_mask(high)) << 16
        }
    }

    #[inline(always)]
    fn equal(self, a: &HalfRow, b: &HalfRow) -> Mask {
        // SAFETY: as above.
        unsafe { _mm512_cmpeq_epi32_mask(transmute::<HalfRow, __m512i>(*a), transmute::<HalfRow, __m512i>(*b)).into() }
    }

    #[inline(always)]
    fn same(self, a: &Row, b: &Row) -> bool {
        self.equal(a.half(0), b.half(0)) & self.equal(a.half(1), b.half(1)) == 0xffff
    }

    #[inline(always)]
    fn select(self, mask: Mask, a: &Row, b: &Row) -> Row {
        // SAFETY: as above.
        unsafe {
            let a = transmute::<Row, [__m512i; 2]>(*a);
            let b = transmute::<Row, [__m512i; 2]>(*b);
            let low = _mm512_mask_blend_epi32(mask as u16, b[0], a[0]);
            transmute::<[__m512i; 2], Row>([low, _mm512_mask_blend_epi32((mask >> 16) as u16, b[1], a[1])])
        }
    }

    #[inline(always)]
    fn ramp(self, [low, high]: [u32; 2], stride: u32) -> Row {
        // SAFETY: as above.
        unsafe {
            let steps =
                [_mm512_mullo_epi32(transmute::<HalfRow, __m512i>(COUNTING), _mm512_set1_epi32(stride as i32)); 2];
            let firsts = [_mm512_set1_epi32(low as i32), _mm512_set1_epi32(high as i32)];
            transmute::<[__m512i; 2], Row>(pairwise!(_mm512_add_epi32(firsts, steps) for [0, 1]))
        }
    }

    #[inline(always)]
    fn permute(self, row: &Row, sources: &Row) -> Row {
        // SAFETY: as above.
        unsafe {
            let [low, high] = transmute::<Row, [__m512i; 2]>(*row);
            let [first, second] = transmute::<Row, [__m512i; 2]>(*sources);
            transmute::<[__m512i; 2], Row>([
                _mm512_permutex2var_epi32(low, first, high),
                _mm512_permutex2var_epi32(low, second, high),
            ])
        }
    }

    #[inline(always)]
    fn outlined<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the token proves the features that the function is compiled for.
        unsafe { with_avx512(work) }
    }
}
