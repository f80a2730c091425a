//! The floats narrower than `f64`, each of which an `f64` holds exactly.
//!
//! The code has no branch on a value, so that a warp's lanes go through it side by side.

use ir::{Mode, Rounding, Type};

const FRACTION_BITS: u64 = 52;
const BIAS: u64 = 1023;
/// Added to a smaller whole number, this leaves it in the low bits of the sum.
pub(super) const WHOLE: f64 = (1u64 << FRACTION_BITS) as f64;

/// A float type, with the mode in which an instruction reads and writes it.
#[derive(Clone, Copy)]
pub(super) struct Format {
    fraction_bits: u64,
    sign: u64,
    /// The exponent field that the smallest normal value has as an `f64`.
    least_exponent: u64,
    largest: u64,
    /// Out of any value's reach in a format that has none.
    infinity: u64,
    mode: Mode,
    /// For each sign, the share of the last place above which a magnitude rounds up.
    thresholds: [f64; 2],
}

impl Format {
    /// A `tf32` takes 19 bits here; in a register, 13 zeros follow them.
    pub fn of(ty: Type, mode: Mode) -> Option<Format> {
        let (exponent_bits, fraction_bits) = match ty {
            Type::F32 => (8, 23),
            Type::Tf32 => (8, 10),
            Type::Bf16 => (8, 7),
            Type::F16 => (5, 10),
            Type::E5m2 => (5, 2),
            Type::E4m3 => (4, 3),
            _ => return None,
        };
        let sign = 1 << (exponent_bits + fraction_bits);
        let infinity = sign - (1 << fraction_bits);
        let (largest, infinity) = if ty == Type::E4m3 { (sign - 2, sign) } else { (infinity - 1, infinity) };
        let thresholds = match mode.rounding {
            Rounding::NearestEven | Rounding::NearestAway => [0.5, 0.5],
            Rounding::TowardZero => [1.0, 1.0],
            Rounding::Down => [1.0, 0.0],
            Rounding::Up => [0.0, 1.0],
        };
        let least_exponent = BIAS + 2 - (1 << (exponent_bits - 1));
        Some(Format { fraction_bits, sign, least_exponent, largest, infinity, mode, thresholds })
    }

    /// A NaN keeps its sign and payload, and becomes quiet.
    #[inline(always)]
    pub fn read(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign - 1);
        let widening = FRACTION_BITS - self.fraction_bits;
        let normal = (magnitude << widening) + ((self.least_exponent - 1) << FRACTION_BITS);
        let subnormal = f64::from_bits(normal + (1 << FRACTION_BITS)) - power_of_two(self.least_exponent);
        let subnormal = if self.mode.flush_subnormals { 0 } else { subnormal.to_bits() };
        let special =
            if magnitude == self.infinity { f64::INFINITY.to_bits() } else { QUIET_NAN | magnitude << widening };
        let finite = if magnitude >> self.fraction_bits == 0 { subnormal } else { normal };
        let sign = if bits & self.sign == 0 { 0 } else { 1 << 63 };
        f64::from_bits(sign | if magnitude > self.largest { special } else { finite })
    }

    /// Rounds and clamps as the mode says. Every NaN becomes the one that a GPU makes: all ones but the sign.
    #[inline(always)]
    pub fn write(self, value: f64) -> u64 {
        let value = clamp(value, self.mode);
        let negative = value.is_sign_negative();
        let magnitude = value.abs();
        let threshold = if negative { self.thresholds[1] } else { self.thresholds[0] };
        // A GPU flushes what is still subnormal after rounding as if the exponent had no limit.
        let lowest = self.least_exponent - u64::from(self.mode.flush_subnormals);
        let exponent = (magnitude.to_bits() >> FRACTION_BITS).max(lowest);
        let in_last_places = magnitude * power_of_two(2 * BIAS + 1 + self.fraction_bits - exponent) * 0.5;
        let kept = in_last_places.floor();
        let truncated = (exponent.wrapping_sub(self.least_exponent) << self.fraction_bits)
            .wrapping_add((kept + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits()));
        let dropped = in_last_places - kept;
        let tie_goes_up = (self.mode.rounding == Rounding::NearestAway) | (truncated & 1 == 1);
        let goes_up = (dropped > threshold) | (dropped == 0.5) & (threshold == 0.5) & tie_goes_up;
        let rounded = truncated.wrapping_add(goes_up.into());

        let stays_finite = self.mode.finite | (threshold == 1.0) & (magnitude != f64::INFINITY);
        let limit = if stays_finite { self.largest } else { self.infinity };
        let is_flushed = self.mode.flush_subnormals & ((rounded as i64) < 1 << self.fraction_bits);
        let finite = if is_flushed { 0 } else { rounded.min(limit) };
        let bits = if magnitude == f64::INFINITY { limit } else { finite } | if negative { self.sign } else { 0 };
        if value.is_nan() { self.sign - 1 } else { bits }
    }

    /// The quiet NaN that has the sign of `value` and the top of its payload.
    #[inline(always)]
    pub fn nan_like(self, value: f64) -> u64 {
        let payload = (value.to_bits() | QUIET_NAN) >> (FRACTION_BITS - self.fraction_bits) & (self.sign - 1);
        payload | if value.is_sign_negative() { self.sign } else { 0 }
    }
}

pub(super) const QUIET_NAN: u64 = 0x7ff8 << 48;

#[inline(always)]
fn power_of_two(exponent_field: u64) -> f64 {
    f64::from_bits(exponent_field << FRACTION_BITS)
}

/// Applies `.sat` and `.relu`.
#[inline(always)]
pub(super) fn clamp(value: f64, mode: Mode) -> f64 {
    let is_zero = (mode.saturate | mode.relu) & (value <= 0.0) | mode.saturate & value.is_nan();
    let capped = if mode.saturate & (value > 1.0) { 1.0 } else { value };
    if is_zero { 0.0 } else { capped }
}

#[inline(always)]
pub(super) fn round_to_integer(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::NearestAway => value.round(),
        Rounding::TowardZero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// Of the two `f64` around an inexact result, the one with an odd last bit: rounding that again to a narrower format
/// gives what rounding the exact result would. `error` has the sign of the exact result minus `nearest`.
#[inline(always)]
pub(super) fn round_to_odd(nearest: f64, error: f64) -> f64 {
    let overshot = (error < 0.0) != (nearest < 0.0);
    let odd = nearest.to_bits().wrapping_sub(overshot.into()) | 1;
    if error.abs() > 0.0 { f64::from_bits(odd) } else { nearest }
}
