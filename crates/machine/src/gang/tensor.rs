//! A tensor core's product into `f32`, for numbers so tame that it can be computed in `f32` and `i32`.
//! `arithmetic::multiply` has the rule, for all numbers.
#![allow(unsafe_code, reason = "a vector primitive: a checked conversion is not vectorised")]

use ir::{Product, Type};

pub(super) const MAX_ELEMENTS: usize = 512;
/// More terms could overflow a word.
const MAX_STEP: usize = 16;
const EXPONENT: u32 = 0xff << 23;
/// Terms keep so many bits after the binary point of the largest.
const KEPT_BITS: i32 = 25;

pub(super) fn can_multiply(&Product { m, n, k, .. }: &Product, step: usize) -> bool {
    matches!(n, 8 | 16 | 32) && step <= MAX_STEP && [m * k, k * n, m * n].iter().all(|size| *size <= MAX_ELEMENTS)
}

/// Adds A × B to C, each row by row, and says whether all was tame. If not, C is spoilt.
#[inline(always)]
pub(super) fn multiply(product: &Product, factors: Type, step: usize, a: &[f32], b: &[f32], c: &mut [f32]) -> bool {
    let Product { m, n, k, .. } = *product;
    let least = if factors == Type::F16 { power(-14) } else { f32::MIN_POSITIVE };
    let (a, b, c) = (&a[..m * k], &b[..k * n], &mut c[..m * n]);
    if !(is_tame(a, 40) & is_tame(b, 40)) {
        return false;
    }
    let mut units = [[0.0; MAX_ELEMENTS]; 2];
    for (units, values) in units.iter_mut().zip([a, b]) {
        for (unit, value) in units.iter_mut().zip(values) {
            *unit = if *value == 0.0 { 0.0 } else { max(unit_of(*value), least) };
        }
    }
    for first in (0..k).step_by(step) {
        if !is_tame(c, 80) {
            return false;
        }
        for (row, sums) in c.chunks_exact_mut(n).enumerate() {
            let own = row * k + first..row * k + first + step;
            let a = (&a[own.clone()], &units[0][own]);
            for column in (0..n).step_by(16) {
                let b = (&b[first * n + column..], &units[1][first * n + column..]);
                match sums[column..].first_chunk_mut::<16>() {
                    Some(sums) => add_terms(a, b, n, sums),
                    None => add_terms::<8>(a, b, n, sums.first_chunk_mut().expect("a row has eight columns")),
                }
            }
        }
    }
    true
}

/// `a` and `b` each have values and their units. Rows of `b` are `stride` apart.
#[inline(always)]
fn add_terms<const N: usize>(a: (&[f32], &[f32]), b: (&[f32], &[f32]), stride: usize, sums: &mut [f32; N]) {
    let row = |matrix: &[f32], term: usize| *matrix[term * stride..].first_chunk::<N>().expect("B has this row");
    let mut largest = [0.0; N];
    for column in 0..N {
        largest[column] = max(unit_of(sums[column]), power(-100));
    }
    for (term, unit) in a.1.iter().enumerate() {
        let units = row(b.1, term);
        for column in 0..N {
            largest[column] = max(unit * units[column], largest[column]);
        }
    }
    let mut scales = [0.0; N];
    for column in 0..N {
        scales[column] = f32::from_bits((power(KEPT_BITS).to_bits() + power(0).to_bits()) - largest[column].to_bits());
    }
    let mut counts = [0i32; N];
    for (term, value) in a.0.iter().enumerate() {
        let values = row(b.0, term);
        for column in 0..N {
            // SAFETY: tame factors are finite, and a product is less than four times the largest unit.
            counts[column] =
                counts[column].wrapping_add(unsafe { (value * values[column] * scales[column]).to_int_unchecked() });
        }
    }
    for column in 0..N {
        let total = f64::from(counts[column]) + f64::from((sums[column] * scales[column]).trunc());
        let truncated = f64::from_bits(total.to_bits() >> 29 << 29) as f32;
        // No zero is negative.
        sums[column] = truncated * (largest[column] * power(-KEPT_BITS)) + 0.0;
    }
}

/// Whether each is zero, or has an exponent within `reach` of zero.
#[inline(always)]
fn is_tame(values: &[f32], reach: i32) -> bool {
    let least = power(-reach).to_bits();
    let span = power(reach).to_bits() - least;
    let is_wild = |bits: u32| (bits << 1 != 0) & ((bits & EXPONENT).wrapping_sub(least) > span);
    values.iter().fold(0, |any, value| any | u32::from(is_wild(value.to_bits()))) == 0
}

#[inline(always)]
fn unit_of(value: f32) -> f32 {
    f32::from_bits(value.to_bits() & EXPONENT)
}

#[inline(always)]
fn power(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// One instruction, where `f32::max` is several.
#[inline(always)]
fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}
