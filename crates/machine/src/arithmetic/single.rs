//! Short cuts for `f32` rounded to nearest, which the host computes itself.

use ir::{Approximation, Compute, Mode, Operation, Rounding, Type};

use super::lanewise::{Lanewise, one_by_one, words};
use super::{float, holds, predicate, transcendental};

pub(super) const NAN: u32 = 0x7fff_ffff;

pub(super) fn decode(compute: &Compute) -> Option<Lanewise> {
    let Compute { ty, mode, operation, .. } = *compute;
    let Mode { flush_subnormals, saturate, .. } = mode;
    // `expf` is built on this.
    if (ty, operation, mode) == (Type::F32, Operation::MulAdd, Mode { rounding: Rounding::Down, ..Mode::default() }) {
        return native(
            compute,
            #[inline(always)]
            |[a, b, c]| round_down(float::sum(f64::from(a) * f64::from(b), c.into(), Rounding::Down)),
        );
    } else if ty != Type::F32 || mode != (Mode { flush_subnormals, saturate, ..Mode::default() }) {
        return None;
    }
    // A GPU flushes what would be subnormal if the exponent had no limit. Twice the result has the room to tell.
    let unless_tiny = move |result: f32, twice: f32| {
        if flush_subnormals & (twice.abs() < 2.0 * f32::MIN_POSITIVE) { 0f32.copysign(result) } else { result }
    };
    match operation {
        Operation::Add => native(compute, |[a, b]| a + b),
        Operation::Sub => native(compute, |[a, b]| a - b),
        Operation::Mul => native(compute, move |[a, b]| unless_tiny(a * b, 2.0 * a * b)),
        Operation::MulAdd => {
            native(compute, move |[a, b, c]| unless_tiny(a.mul_add(b, c), (2.0 * a).mul_add(b, 2.0 * c)))
        }
        Operation::Div => native(compute, move |[a, b]| unless_tiny(a / b, 2.0 * a / b)),
        Operation::Sqrt => native(compute, |[a]| a.sqrt()),
        Operation::Abs => native(compute, |[a]| a.abs()),
        Operation::Neg => native(compute, |[a]| -a),
        Operation::Min => native(compute, |[a, b]| if a.is_nan() | is_below(b, a) { b } else { a }),
        Operation::Max => native(compute, |[a, b]| if a.is_nan() | is_below(a, b) { b } else { a }),
        Operation::Compare(how) => {
            words(compute, move |[a, b]| predicate(holds(how, read(a, mode), read(b, mode))) as u32)
        }
        Operation::Approximate(Approximation::Quotient) => native(compute, |[a, b]| {
            // The reciprocal of a huge divisor would be subnormal, and a GPU makes it zero.
            if b.abs() > 1.0 / f32::MIN_POSITIVE { a * 0f32.copysign(b) } else { a / b }
        }),
        Operation::Approximate(Approximation::Reciprocal) => native(compute, |[a]| 1.0 / a),
        Operation::Approximate(Approximation::ReciprocalSqrt) => native(compute, |[a]| 1.0 / a.sqrt()),
        Operation::Approximate(Approximation::Exp2) => native(
            compute,
            #[inline(always)]
            |[a]| transcendental::exp2(a),
        ),
        Operation::Approximate(Approximation::Log2) => native(
            compute,
            #[inline(always)]
            |[a]| transcendental::log2(a),
        ),
        Operation::Approximate(Approximation::Sin) => native(
            compute,
            #[inline(always)]
            |[a]| transcendental::sin(a),
        ),
        Operation::Approximate(Approximation::Cos) => native(
            compute,
            #[inline(always)]
            |[a]| transcendental::cos(a),
        ),
        Operation::Approximate(function) => {
            let function = transcendental(function)?;
            one_by_one(compute, move |[a]| write(function(read(a as u32, mode).into()) as f32, mode).into())
        }
        _ => None,
    }
}

/// Computed in `f64` and rounded, these do not depend on the last digit of the host's library.
pub(super) fn transcendental(function: Approximation) -> Option<fn(f64) -> f64> {
    match function {
        Approximation::Exp2 => Some(f64::exp2),
        Approximation::Tanh => Some(f64::tanh),
        _ => None,
    }
}

fn native<const N: usize>(
    compute: &Compute,
    function: impl Fn([f32; N]) -> f32 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    let mode = compute.mode;
    if !mode.flush_subnormals && !mode.saturate {
        return words(
            compute,
            #[inline(always)]
            move |inputs: [u32; N]| {
                write(function(std::array::from_fn(|i| f32::from_bits(inputs[i]))), Mode::default())
            },
        );
    }
    words(
        compute,
        #[inline(always)]
        move |inputs: [u32; N]| write(function(std::array::from_fn(|i| read(inputs[i], mode))), mode),
    )
}

#[inline(always)]
fn round_down(value: f64) -> f32 {
    let nearest = value as f32;
    let step = if nearest.is_sign_negative() { 1 } else { -1 };
    f32::from_bits(nearest.to_bits().wrapping_add_signed(if f64::from(nearest) > value { step } else { 0 }))
}

#[inline(always)]
fn is_below(a: f32, b: f32) -> bool {
    (a < b) | (a == b) & a.is_sign_negative()
}

#[inline(always)]
fn read(bits: u32, mode: Mode) -> f32 {
    let value = f32::from_bits(bits);
    if mode.flush_subnormals & (value.abs() < f32::MIN_POSITIVE) { 0f32.copysign(value) } else { value }
}

#[inline(always)]
fn write(value: f32, mode: Mode) -> u32 {
    let value = read(value.to_bits(), mode);
    let saturated = if value > 0.0 { value.min(1.0) } else { 0.0 };
    let unsaturated = if value.is_nan() { NAN } else { value.to_bits() };
    if mode.saturate { saturated.to_bits() } else { unsaturated }
}
