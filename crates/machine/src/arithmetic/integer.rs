//! Integer arithmetic. Any width can be computed in 64 bits, and the commonest have short cuts.

use ir::{Compute, Operation, Type};

use super::format::WHOLE;
use super::lanewise::{Lanewise, is_narrow, one_by_one, wide, words};
use super::{bits, holds, predicate, threads};

/// An integer type, as its arithmetic needs it.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub bits: u32,
    /// The sign bit; 0 for an unsigned type.
    sign: u64,
    mask: u64,
}

impl Integer {
    pub fn of(ty: Type) -> Integer {
        let bits = ty.bits();
        Integer { bits, sign: u64::from(ty.is_signed()) << (bits - 1), mask: u64::MAX >> (64 - bits) }
    }

    #[inline(always)]
    pub fn is_signed(self) -> bool {
        self.sign != 0
    }

    /// Replaces whatever lies above the value with its sign, or with zeros.
    #[inline(always)]
    pub fn extend(self, value: u64) -> u64 {
        self.rank(value).wrapping_sub(self.sign)
    }

    /// The same for a type of one word.
    #[inline(always)]
    pub fn extend_word(self, word: u32) -> u32 {
        self.rank_word(word).wrapping_sub(self.sign as u32)
    }

    #[inline(always)]
    fn rank_word(self, word: u32) -> u32 {
        word & self.mask as u32 ^ self.sign as u32
    }

    /// How many values of the type are smaller.
    #[inline(always)]
    fn rank(self, value: u64) -> u64 {
        value & self.mask ^ self.sign
    }

    #[inline(always)]
    pub fn value(self, bits: u64) -> i128 {
        if self.is_signed() { (self.extend(bits) as i64).into() } else { self.extend(bits).into() }
    }

    #[inline(always)]
    pub fn clamp(self, value: i128) -> i128 {
        value.max(-i128::from(self.sign)).min((self.mask - self.sign).into())
    }
}

pub(super) fn decode(compute: &Compute) -> Option<Lanewise> {
    let ty = Integer::of(compute.ty);
    match compute.operation {
        Operation::Add if compute.mode.saturate => words(compute, |[a, b]| (a as i32).saturating_add(b as i32) as u32),
        Operation::Sub if compute.mode.saturate => words(compute, |[a, b]| (a as i32).saturating_sub(b as i32) as u32),
        Operation::Add => wide(compute, |[a, b]| a.wrapping_add(b)),
        Operation::Sub => wide(compute, |[a, b]| a.wrapping_sub(b)),
        Operation::Mul | Operation::MulWide => wide(compute, move |[a, b]| ty.extend(a).wrapping_mul(ty.extend(b))),
        Operation::MulAdd => wide(compute, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        Operation::MulHigh if ty.bits == 64 => {
            one_by_one(compute, move |[a, b]| (ty.value(a).wrapping_mul(ty.value(b)) >> 64) as u64)
        }
        Operation::MulHigh if compute.ty == Type::U32 => {
            words(compute, |[a, b]| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        Operation::MulHigh if compute.ty == Type::S32 => {
            words(compute, |[a, b]| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32)
        }
        Operation::MulHigh => wide(compute, move |[a, b]| ty.extend(a).wrapping_mul(ty.extend(b)) >> ty.bits),
        Operation::Div if ty.bits == 32 => words(compute, move |[a, b]| divide_words(ty, a, b).0),
        Operation::Rem if ty.bits == 32 => words(compute, move |[a, b]| divide_words(ty, a, b).1),
        Operation::Div => one_by_one(compute, move |[a, b]| divide(ty, a, b).0),
        Operation::Rem => one_by_one(compute, move |[a, b]| divide(ty, a, b).1),
        Operation::Min => wide(compute, move |[a, b]| if ty.rank(a) < ty.rank(b) { a } else { b }),
        Operation::Max => wide(compute, move |[a, b]| if ty.rank(a) > ty.rank(b) { a } else { b }),
        Operation::Compare(how) if is_narrow(compute) => {
            words(compute, move |[a, b]| predicate(holds(how, ty.rank_word(a), ty.rank_word(b))) as u32)
        }
        Operation::Compare(how) => wide(compute, move |[a, b]| predicate(holds(how, ty.rank(a), ty.rank(b)))),
        Operation::AddWithCarry => add_with_carry(compute, ty),
        Operation::DotProduct { part, byte } => {
            let part = Integer::of(part);
            let byte = Integer::of(byte);
            wide(compute, move |[a, b, c]| {
                // Past the last half the first input is zero, so four terms serve for two as well.
                let term = |i: u32| part.extend(a >> (i * part.bits)).wrapping_mul(byte.extend(b >> (i * 8)));
                (0..4).map(term).fold(c, u64::wrapping_add)
            })
        }
        _ => bits::decode(compute, ty),
    }
}

/// The quotient and the remainder. The ISA leaves division by zero open; a GPU gives all ones for both.
#[inline(always)]
fn divide(ty: Integer, a: u64, b: u64) -> (u64, u64) {
    match (ty.extend(a), ty.extend(b)) {
        (_, 0) => (!0, !0),
        (a, b) if ty.is_signed() => {
            ((a as i64).wrapping_div(b as i64) as u64, (a as i64).wrapping_rem(b as i64) as u64)
        }
        (a, b) => (a / b, a % b),
    }
}

/// The same in vector instructions, which divide only floats. An `f64` is precise enough for any two words.
#[inline(always)]
fn divide_words(ty: Integer, a: u32, b: u32) -> (u32, u32) {
    let value = |word: u32| if ty.is_signed() { f64::from(word as i32) } else { f64::from(word) };
    let quotient = ((value(a) / value(b)).trunc() + 1.5 * WHOLE).to_bits() as u32;
    if b == 0 { (!0, !0) } else { (quotient, a.wrapping_sub(quotient.wrapping_mul(b))) }
}

fn add_with_carry(compute: &Compute, ty: Integer) -> Option<Lanewise> {
    let (&[sum, carry_out], &[a, b, carry_in]) = (&compute.outputs[..], &compute.inputs[..]) else { return None };
    Some(Box::new(move |rows, places, masks| {
        for thread in threads(masks) {
            let term = |(input, value): (usize, ir::Value)| places.get(rows, input, value.wide, thread) & ty.mask;
            let total: u128 = [a, b, carry_in].into_iter().enumerate().map(term).map(u128::from).sum();
            places.set(rows, 0, sum.wide, thread, total as u64);
            places.set(rows, 1, carry_out.wide, thread, (total >> ty.bits) as u64);
        }
    }))
}
