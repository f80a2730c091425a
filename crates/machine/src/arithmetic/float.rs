//! Arithmetic on `f32`, `f16` and `bf16`: computed in `f64`, closely enough that one rounding gives the exact answer.

use ir::{Compute, Operation, Rounding};

use super::format::{Format, round_to_integer, round_to_odd};
use super::lanewise::{Lanewise, one_by_one, wide};
use super::single::transcendental;
use super::{holds, predicate};

pub(super) fn decode(compute: &Compute) -> Option<Lanewise> {
    let mode = compute.mode;
    let format = Format::of(compute.ty, compute.mode)?;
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
        Operation::Approximate(function) => {
            let function = transcendental(function)?;
            one_by_one(compute, move |[a]| format.write(function(format.read(a))))
        }
        _ => None,
    }
}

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
