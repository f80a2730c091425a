//! Arithmetic on `f64`, where a GPU hands a NaN's payload on instead of making its own.

use std::cmp::Ordering;

use ir::{Approximation, Compute, Operation, Rounding};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, StatusAnd};

use super::float::extreme;
use super::format::{QUIET_NAN, clamp, round_to_integer};
use super::lanewise::{Lanewise, one_by_one, wide};
use super::{holds, predicate};

const HIGH_WORD: u64 = !0 << 32;

pub(super) fn decode(compute: &Compute) -> Option<Lanewise> {
    let mode = compute.mode;
    match compute.operation {
        Operation::RoundToInteger => wide(compute, move |[a]| {
            let result = clamp(round_to_integer(f64::from_bits(a), mode.rounding), mode);
            with_nan_of([a], result)
        }),
        _ if mode.rounding != Rounding::NearestEven => directed(compute),
        Operation::Add => native(compute, |[a, b]| a + b),
        Operation::Sub => native(compute, |[a, b]| a - b),
        Operation::Mul => native(compute, |[a, b]| a * b),
        Operation::MulAdd => wide(compute, |inputs| fused_multiply_add(inputs, Rounding::NearestEven)),
        Operation::Div => wide(compute, |[a, b]| with_nan_of([b, a], f64::from_bits(a) / f64::from_bits(b))),
        Operation::Sqrt => native(compute, |[a]| a.sqrt()),
        Operation::Abs => native(compute, |[a]| a.abs()),
        Operation::Neg => native(compute, |[a]| -a),
        Operation::Min => native(compute, |[a, b]| extreme(a, b, false)),
        Operation::Max => native(compute, |[a, b]| extreme(a, b, true)),
        Operation::Compare(how) => {
            wide(compute, move |[a, b]| predicate(holds(how, f64::from_bits(a), f64::from_bits(b))))
        }
        Operation::Approximate(Approximation::Reciprocal) => of_high_word(compute, |a| 1.0 / a),
        Operation::Approximate(Approximation::ReciprocalSqrt) if mode.flush_subnormals => {
            of_high_word(compute, |a| 1.0 / a.sqrt())
        }
        Operation::Approximate(Approximation::ReciprocalSqrt) => native(compute, |[a]| 1.0 / a.sqrt()),
        _ => None,
    }
}

/// A result that is NaN becomes the last NaN among `inputs`, made quiet.
#[inline(always)]
pub(super) fn with_nan_of<const N: usize>(inputs: [u64; N], result: f64) -> u64 {
    let mut nan = 1 << 63;
    for input in inputs {
        nan = if f64::from_bits(input).is_nan() { input } else { nan };
    }
    if result.is_nan() { nan | QUIET_NAN } else { result.to_bits() }
}

fn native<const N: usize>(
    compute: &Compute,
    function: impl Fn([f64; N]) -> f64 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    wide(compute, move |inputs: [u64; N]| {
        with_nan_of(inputs, function(std::array::from_fn(|i| f64::from_bits(inputs[i]))))
    })
}

/// The coarse approximations, which read and write only the upper 32 bits.
fn of_high_word(compute: &Compute, function: impl Fn(f64) -> f64 + Copy + Send + Sync + 'static) -> Option<Lanewise> {
    let flush = |value: f64| if value.abs() < f64::MIN_POSITIVE { 0f64.copysign(value) } else { value };
    wide(compute, move |[a]| {
        let result = flush(function(flush(f64::from_bits(a & HIGH_WORD))));
        HIGH_WORD & if result.is_nan() { u64::MAX >> 1 } else { result.to_bits() }
    })
}

/// Rust has no way to set the host's rounding, so these run in software.
fn directed(compute: &Compute) -> Option<Lanewise> {
    let rounding = compute.mode.rounding;
    let round = direction(rounding);
    match compute.operation {
        Operation::Add => one_by_one(compute, move |[a, b]| with_nan_of([a, b], hard(soft(a).add_r(soft(b), round)))),
        Operation::Sub => one_by_one(compute, move |[a, b]| with_nan_of([a, b], hard(soft(a).sub_r(soft(b), round)))),
        Operation::Mul => one_by_one(compute, move |[a, b]| with_nan_of([a, b], hard(soft(a).mul_r(soft(b), round)))),
        Operation::Div => one_by_one(compute, move |[a, b]| with_nan_of([b, a], hard(soft(a).div_r(soft(b), round)))),
        Operation::MulAdd => one_by_one(compute, move |inputs| fused_multiply_add(inputs, rounding)),
        Operation::Sqrt => one_by_one(compute, move |[a]| with_nan_of([a], sqrt(f64::from_bits(a), rounding))),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn fused_multiply_add([a, b, c]: [u64; 3], rounding: Rounding) -> u64 {
    let result = match rounding {
        Rounding::NearestEven => f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)),
        _ => hard(soft(a).mul_add_r(soft(b), soft(c), direction(rounding))),
    };
    with_nan_of([a, c, b], result)
}

fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        _ => Round::TowardZero,
    }
}

fn soft(bits: u64) -> Double {
    Double::from_bits(bits.into())
}

fn hard(result: StatusAnd<Double>) -> f64 {
    f64::from_bits(result.value.to_bits() as u64)
}

fn sqrt(value: f64, rounding: Rounding) -> f64 {
    // Scaled up, a tiny value's residual cannot underflow.
    let scale = if value < 1.0 { (1u128 << 100) as f64 } else { 1.0 };
    let root = value.sqrt();
    let scaled = value.sqrt() * scale;
    let residual = scaled.mul_add(-scaled, value * scale * scale);
    redirect(root, residual.partial_cmp(&0.0).unwrap_or(Ordering::Equal), rounding)
}

/// From the nearest `f64` to the one that `rounding` picks, given on which side of it the exact value lies.
pub(super) fn redirect(nearest: f64, exact: Ordering, rounding: Rounding) -> f64 {
    match (rounding, exact) {
        (Rounding::Up, Ordering::Greater) => nearest.next_up(),
        (Rounding::Down, Ordering::Less) => nearest.next_down(),
        (Rounding::TowardZero, Ordering::Greater) if nearest < 0.0 => nearest.next_up(),
        (Rounding::TowardZero, Ordering::Less) if nearest > 0.0 => nearest.next_down(),
        _ => nearest,
    }
}
