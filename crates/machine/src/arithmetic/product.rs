//! Matrix products, with the bits that an H100 gives.

use ir::{Arithmetic, Mode, Product, Rounding, Type};
use multiversion::multiversion;

use super::double::fused_multiply_add;
use super::format::Format;

/// Every shape's rows are a multiple of this long, and so many results are summed side by side.
const STRIP: usize = 8;
/// Every matrix has a multiple of this many elements.
const BATCH: usize = 32;
/// A tensor core lines its terms up with the largest, and keeps 25 bits of each after the binary point.
const KEPT: f64 = (1 << 25) as f64;

/// Each matrix is its elements' bits, row by row. Those of A and B are `bits` wide.
#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
pub(crate) fn multiply(product: &Product, bits: u32, a: &[u64], b: &[u64], c: &mut [u64]) {
    let Product { k, arithmetic, .. } = *product;
    match arithmetic {
        Arithmetic::Integer { signed, saturate } => {
            let [a, b] = [(a, signed[0]), (b, signed[1])].map(
                #[inline(always)]
                |(matrix, signed)| {
                    let sign = i32::from(signed) << (bits - 1);
                    map(matrix, |element| (element as i32 ^ sign) - sign)
                },
            );
            let mut sums = vec![0; c.len()];
            fold(product, 0..k, &a, &b, &mut sums, |sum, a, b, _| sum + a * b);
            for (c, sum) in c.iter_mut().zip(sums) {
                *c = if saturate { (*c as i32).saturating_add(sum) } else { (*c as i32).wrapping_add(sum) } as u32
                    as u64;
            }
        }
        Arithmetic::Bits { differing } => fold(product, 0..k, a, b, c, |sum, a, b, _| {
            (sum as u32).wrapping_add(if differing { a ^ b } else { a & b }.count_ones()).into()
        }),
        Arithmetic::Double(rounding) => {
            fold(product, 0..k, a, b, c, |sum, a, b, _| fused_multiply_add([a, b, sum], rounding))
        }
        Arithmetic::Widened { factors, result } => multiply_widened(product, factors, result, [a, b], c),
        Arithmetic::Single { addend, result } => {
            let a = values(a, Type::F16);
            let b = values(b, Type::F16);
            let mut totals = values(c, addend);
            // As ptxas writes it: for a result of halves, pair by pair.
            let (step, zero) = if result == Type::F16 { (2, -0.0) } else { (k, 0.0) };
            for first in (0..k).step_by(step) {
                let mut sums = vec![zero; c.len()];
                fold(product, first..first + step, &a, &b, &mut sums, |sum: f32, a, b, _| sum + (a * b) as f32);
                totals.iter_mut().zip(sums).for_each(|(total, sum)| *total = (*total as f32 + sum).into());
            }
            c.copy_from_slice(&rounded(&totals, result));
        }
        Arithmetic::Tensor { factors, addend, result, step } => {
            let accumulator = if addend == result { result } else { Type::F32 };
            let a = values(a, factors);
            let b = values(b, factors);
            let mut sums = values(c, addend);
            let a_units = units(&a, factors);
            let b_units = units(&b, factors);
            // Nothing finer is kept than what decides how the smallest result is rounded.
            let least = smallest_normal(accumulator) / 128.0;
            for terms in (0..k).step_by(step).map(|first| first..first + step) {
                let mut largest = map(&units(&sums, accumulator), |unit| max(unit, least));
                fold(product, terms.clone(), &a_units, &b_units, &mut largest, |most, a, b, _| max(a * b, most));
                let scales = map(&largest, |largest| KEPT / largest);
                sums.iter_mut().zip(&scales).for_each(|(sum, scale)| *sum = (*sum * scale).trunc());
                let strips = scales.as_chunks::<STRIP>().0;
                fold(product, terms, &a, &b, &mut sums, |sum, a, b, (strip, column)| {
                    sum + (a * b * strips[strip][column]).trunc()
                });
                sums.iter_mut().zip(&largest).for_each(|(sum, largest)| *sum *= largest / KEPT);
                if accumulator == Type::F16 {
                    sums = values(&rounded(&sums, Type::F16), Type::F16);
                } else {
                    sums = map(&sums, truncate_to_single);
                }
                // No zero is negative.
                sums.iter_mut().for_each(|sum| *sum += 0.0);
            }
            c.copy_from_slice(&rounded(&sums, result));
        }
    }
}

/// As ptxas writes it: a product of halves for the first two of every four terms, one for the others, and then C is added.
fn multiply_widened(product: &Product, factors: [Type; 2], result: Type, [a, b]: [&[u64]; 2], c: &mut [u64]) {
    let Product { n, k, .. } = *product;
    let original = |term: usize| term % (k / 2) / 2 * 4 + term / (k / 2) * 2 + term % 2;
    let widened = |matrix: &[u64], ty: Type, stride: usize| -> Vec<u64> {
        let narrow = Format::of(ty, Mode::default()).expect("it is an 8-bit float");
        let source = |index: usize| index + original(index / stride % k) * stride - index / stride % k * stride;
        (0..matrix.len()).map(|index| half().write(narrow.read(matrix[source(index)]))).collect()
    };
    let arithmetic = Arithmetic::Tensor { factors: Type::F16, addend: result, result, step: k / 2 };
    let mut products = vec![0; c.len()];
    multiply(
        &Product { arithmetic, ..*product },
        16,
        &widened(a, factors[0], 1),
        &widened(b, factors[1], n),
        &mut products,
    );
    let mut sums = values(c, result);
    sums.iter_mut().zip(values(&products, result)).for_each(|(sum, product)| *sum += product);
    c.copy_from_slice(&rounded(&sums, result));
}

/// Folds the given `terms` of each dot product into its sum. `add` is told the sum's strip, and its place there.
#[inline(always)]
fn fold<Factor: Copy, Sum: Copy>(
    &Product { m, n, k, .. }: &Product,
    terms: std::ops::Range<usize>,
    a: &[Factor],
    b: &[Factor],
    sums: &mut [Sum],
    add: impl Fn(Sum, Factor, Factor, (usize, usize)) -> Sum,
) {
    let b = b.as_chunks::<STRIP>().0;
    let width = n / STRIP;
    for (strip, sums) in sums.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
        // Every size is a power of two.
        let row = strip >> width.ilog2();
        let first = (row >> m.ilog2()) * k * width + (strip & (width - 1));
        let mut running = *sums;
        for term in terms.clone() {
            let a = a[row * k + term];
            let b = &b[first + term * width];
            for column in 0..STRIP {
                running[column] = add(running[column], a, b[column], (strip, column));
            }
        }
        *sums = running;
    }
}

/// Unlike `collect`, this is sure to be inlined, and so compiled for the caller's vector instructions.
#[inline(always)]
fn map<From: Copy, To: Copy + Default>(items: &[From], function: impl Fn(From) -> To) -> Vec<To> {
    let mut results = Vec::with_capacity(items.len());
    for items in items.as_chunks::<BATCH>().0 {
        let mut batch = [To::default(); BATCH];
        for (result, item) in batch.iter_mut().zip(items) {
            *result = function(*item);
        }
        results.extend_from_slice(&batch);
    }
    results
}

#[inline(always)]
fn values(matrix: &[u64], ty: Type) -> Vec<f64> {
    let single = |bits: u64| f64::from(f32::from_bits(bits as u32));
    match ty {
        Type::F16 => {
            let half = half();
            map(
                matrix,
                #[inline(always)]
                |bits| half.read(bits),
            )
        }
        Type::Bf16 => map(matrix, |bits| single(bits << 16)),
        Type::Tf32 => map(matrix, |bits| single(bits >> 13 << 13)),
        _ => map(matrix, single),
    }
}

#[inline(always)]
fn rounded(values: &[f64], ty: Type) -> Vec<u64> {
    if ty == Type::F16 {
        let half = half();
        map(
            values,
            #[inline(always)]
            |value| half.write(value),
        )
    } else {
        map(values, |value| if value.is_nan() { u32::MAX >> 1 } else { (value as f32).to_bits() }.into())
    }
}

fn half() -> Format {
    Format::of(Type::F16, Mode { rounding: Rounding::NearestEven, ..Mode::default() }).expect("a half is a float")
}

/// Rounds toward zero, except that an overflow is infinite.
#[inline(always)]
pub(super) fn truncate_to_single(value: f64) -> f64 {
    let nearest = value as f32;
    let overshot = (f64::from(nearest).abs() > value.abs()) & (value.abs() < 2f64.powi(128));
    f32::from_bits(nearest.to_bits().wrapping_sub(overshot.into())).into()
}

/// The power of two that each value's exponent stands for in `ty`. A zero has none, and an infinity's is finite.
#[inline(always)]
fn units(values: &[f64], ty: Type) -> Vec<f64> {
    let least = smallest_normal(ty);
    let most = 2f64.powi(128);
    map(values, |value| {
        let unit = max(f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()), least);
        if value == 0.0 {
            0.0
        } else if unit < most {
            unit
        } else {
            most
        }
    })
}

pub(super) fn smallest_normal(ty: Type) -> f64 {
    match ty {
        Type::E4m3 => 2f64.powi(-6),
        Type::F16 | Type::E5m2 => 2f64.powi(-14),
        _ => f32::MIN_POSITIVE.into(),
    }
}

/// One instruction, where `f64::max` is several.
#[inline(always)]
pub(super) fn max<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
