//! Arithmetic on `f32`, `f16` and `bf16`: computed in `f64`, closely enough that one rounding gives the exact answer.

use ir::{Approximation, Compute, Mode, Operation, Rounding};

use super::format::{Format, round_to_integer, round_to_odd};
use super::lanewise::{Lanewise, one_by_one, wide, words};
use super::{holds, predicate};

const NAN: u32 = 0x7fff_ffff;

pub(super) fn decode(compute: &Compute) -> Option<Lanewise> {
    let is_native = compute.ty == ir::Type::F32 && compute.mode == Mode::default();
    is_native.then(|| native(compute)).flatten().or_else(|| rounded(compute))
}

/// Short cuts for the common forms that the host has too.
fn native(compute: &Compute) -> Option<Lanewise> {
    fn single<const N: usize>(
        compute: &Compute,
        function: impl Fn([f32; N]) -> f32 + Copy + Send + Sync + 'static,
    ) -> Option<Lanewise> {
        words(compute, move |inputs: [u32; N]| {
            let result = function(std::array::from_fn(|input| f32::from_bits(inputs[input])));
            if result.is_nan() { NAN } else { result.to_bits() }
        })
    }
    match compute.operation {
        Operation::Div => single(compute, |[a, b]| a / b),
        Operation::Sqrt => single(compute, |[a]| a.sqrt()),
        Operation::Abs => single(compute, |[a]| a.abs()),
        Operation::Neg => single(compute, |[a]| -a),
        _ => None,
    }
}

fn rounded(compute: &Compute) -> Option<Lanewise> {
    fn narrow<const N: usize>(
        compute: &Compute,
        function: impl Fn([f64; N]) -> f64 + Copy + Send + Sync + 'static,
    ) -> Option<Lanewise> {
        let format = Format::of(compute.ty, compute.mode)?;
        wide(
            compute,
            #[inline(always)]
            move |inputs: [u64; N]| {
                let mut values = [0.0; N];
                for (value, bits) in values.iter_mut().zip(inputs) {
                    *value = format.read(bits);
                }
                format.write(function(values))
            },
        )
    }
    let (mode, format) = (compute.mode, Format::of(compute.ty, compute.mode)?);
    match compute.operation {
        Operation::Add => narrow(compute, move |[a, b]| sum(a, b, mode.rounding)),
        Operation::Sub => narrow(compute, move |[a, b]| sum(a, -b, mode.rounding)),
        Operation::Mul => narrow(compute, |[a, b]| a * b),
        Operation::MulAdd => narrow(compute, move |[a, b, c]| sum(a * b, c, mode.rounding)),
        // An inexact quotient or root is never so near a narrow value, or a tie, that an `f64` takes it for one.
        Operation::Div => narrow(compute, |[a, b]| a / b),
        Operation::Sqrt => narrow(compute, |[a]| a.sqrt()),
        Operation::Abs => narrow(compute, |[a]| a.abs()),
        Operation::Neg => narrow(compute, |[a]| -a),
        Operation::Min | Operation::Max => {
            let greatest = compute.operation == Operation::Max;
            narrow(compute, move |[a, b]| {
                let of_magnitudes =
                    extreme(a.abs(), b.abs(), greatest).copysign(f64::from_bits(a.to_bits() ^ b.to_bits()));
                let result = if mode.xor_sign { of_magnitudes } else { extreme(a, b, greatest) };
                if mode.keep_nan & (a.is_nan() | b.is_nan()) { f64::NAN } else { result }
            })
        }
        Operation::RoundToInteger => narrow(compute, move |[a]| round_to_integer(a, mode.rounding)),
        Operation::Compare(how) => wide(
            compute,
            #[inline(always)]
            move |[a, b]| predicate(holds(how, format.read(a), format.read(b))),
        ),
        Operation::Approximate(Approximation::Quotient) => narrow(compute, |[a, b]| {
            // The reciprocal of a huge divisor would be subnormal, and the hardware makes it zero.
            let reciprocal = 1.0 / b;
            a * if reciprocal.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(b) } else { reciprocal }
        }),
        Operation::Approximate(Approximation::Reciprocal) => narrow(compute, |[a]| 1.0 / a),
        Operation::Approximate(Approximation::ReciprocalSqrt) => narrow(compute, |[a]| 1.0 / a.sqrt()),
        Operation::Approximate(Approximation::Sin) => from_library(compute, format, f64::sin),
        Operation::Approximate(Approximation::Cos) => from_library(compute, format, f64::cos),
        Operation::Approximate(Approximation::Log2) => from_library(compute, format, f64::log2),
        Operation::Approximate(Approximation::Exp2) => from_library(compute, format, f64::exp2),
        Operation::Approximate(Approximation::Tanh) => from_library(compute, format, f64::tanh),
        _ => None,
    }
}

fn from_library(compute: &Compute, format: Format, function: fn(f64) -> f64) -> Option<Lanewise> {
    one_by_one(compute, move |[a]| format.write(function(format.read(a))))
}

/// The sum, ready to be rounded once more.
#[inline(always)]
pub(super) fn sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    // Terms that cancel give -0 when rounding down, and +0 otherwise.
    let flip = if rounding == Rounding::Down { -1.0 } else { 1.0 };
    let nearest = (a * flip + b * flip) * flip;
    let share_of_b = nearest - a;
    round_to_odd(nearest, (a - (nearest - share_of_b)) + (b - share_of_b))
}

/// The greater or the lesser, where a NaN loses to any number and -0 is less than +0.
#[inline(always)]
pub(super) fn extreme(a: f64, b: f64, greatest: bool) -> f64 {
    let a_is_less = (a < b) | (a == b) & a.is_sign_negative();
    if !a.is_nan() & (b.is_nan() | (a_is_less != greatest)) { a } else { b }
}
