//! The functions that a GPU approximates, as series with no branch, so that a warp's lanes go through them side by side.
//!
//! They are right to the last place but one, and do not depend on the host's library.

use std::f64::consts::{LN_2, SQRT_2, TAU};

use super::format::WHOLE;

/// The first coefficients of the Taylor series of `exp`.
const INVERSE_FACTORIALS: [f64; 16] = {
    let mut all = [1.0; 16];
    let mut index = 1;
    while index < all.len() {
        all[index] = all[index - 1] / index as f64;
        index += 1;
    }
    all
};

#[inline(always)]
pub(super) fn exp2(x: f32) -> f32 {
    const COEFFICIENTS: [f32; 8] = {
        let mut all = [1.0; 8];
        let mut power = 1.0;
        let mut index = 1;
        while index < all.len() {
            power *= LN_2;
            all[index] = (power * INVERSE_FACTORIALS[index]) as f32;
            index += 1;
        }
        all
    };
    let x = x.clamp(-200.0, 200.0);
    let whole = x.round_ties_even();
    let mut sum = 0f32;
    for coefficient in COEFFICIENTS.into_iter().rev() {
        sum = sum.mul_add(x - whole, coefficient);
    }
    // The power of two comes in two halves, since it may be beyond an `f32`.
    let exponent = (whole + 1.5 * (1 << 23) as f32).to_bits() as i16;
    let power = |exponent: i16| f32::from_bits(((i32::from(exponent) + 127) as u32) << 23);
    sum * power(exponent >> 1) * power(exponent - (exponent >> 1))
}

#[inline(always)]
pub(super) fn log2(x: f32) -> f32 {
    // Splits it so that the fraction is within a factor of √2 of 1.
    let exponent_field = (f64::from(x) * SQRT_2).to_bits() >> 52 & 0x7ff;
    let exponent = f64::from_bits(WHOLE.to_bits() | exponent_field) - (WHOLE + 1023.0);
    let fraction = f64::from(x) * f64::from_bits(2046u64.wrapping_sub(exponent_field) << 52);
    let ratio = (fraction - 1.0) / (fraction + 1.0);
    let result = exponent + 2.0 / LN_2 * ratio * series::<8>(ratio * ratio, |index| 1.0 / (2 * index + 1) as f64);
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f32::NAN
    };
    if (x > 0.0) & (x < f32::INFINITY) { result as f32 } else { special }
}

#[inline(always)]
pub(super) fn sin(x: f32) -> f32 {
    if x == 0.0 { x } else { sin_of_turns(f64::from(x) * (1.0 / TAU)) }
}

#[inline(always)]
pub(super) fn cos(x: f32) -> f32 {
    sin_of_turns(f64::from(x) * (1.0 / TAU) + 0.25)
}

#[inline(always)]
fn sin_of_turns(turns: f64) -> f32 {
    let turns = turns - turns.round_ties_even();
    let angle = TAU * if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns };
    (angle * series::<8>(-angle * angle, |index| INVERSE_FACTORIALS[2 * index + 1])) as f32
}

/// By Horner's rule.
#[inline(always)]
fn series<const TERMS: usize>(x: f64, coefficient: impl Fn(usize) -> f64) -> f64 {
    let mut sum = coefficient(TERMS - 1);
    for index in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, coefficient(index));
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_within_a_last_place_of_the_hosts() {
        let specials = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY];
        for x in (0..=u32::MAX).step_by(40_009).map(f32::from_bits).chain(specials) {
            let wide = f64::from(x);
            let mut pairs = vec![(exp2(x), wide.exp2()), (log2(x), wide.log2())];
            if x.abs() < 1e4 || !x.is_finite() {
                pairs.extend([(sin(x), wide.sin()), (cos(x), wide.cos())]);
            }
            for (ours, exact) in pairs {
                let is_close = ours.to_bits().abs_diff((exact as f32).to_bits()) <= 1;
                assert!(is_close || ours.is_nan() && exact.is_nan(), "{x:e}: {ours:e}, not {exact:e}");
            }
        }
    }
}
