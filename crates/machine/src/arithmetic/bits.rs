//! Logic, shifts and bit fields.

use ir::{Compute, Operation};

use super::integer::Integer;
use super::lanewise::{Lanewise, one_by_one, wide, words};
use super::predicate;

pub(super) fn decode(compute: &Compute, ty: Integer) -> Option<Lanewise> {
    let unused = 64 - ty.bits;
    match compute.operation {
        Operation::And => wide(compute, |[a, b]| a & b),
        Operation::Or => wide(compute, |[a, b]| a | b),
        Operation::Xor => wide(compute, |[a, b]| a ^ b),
        Operation::Not => wide(compute, |[a]| !a),
        Operation::TruthTable(table) => words(compute, move |[a, b, c]| {
            let choose = |by: u32, set: u32, clear: u32| by & set | !by & clear;
            let entry = |index: u32| predicate(table >> index & 1 == 1) as u32;
            let by_c = |index: u32| choose(c, entry(index + 1), entry(index));
            choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
        }),
        Operation::ShiftLeft => wide(compute, |[a, amount]| a.unbounded_shl(amount as u32)),
        Operation::ShiftRight => wide(compute, move |[a, amount]| shift_right(ty, a, amount as u32)),
        Operation::FunnelShift { left, wrap } => words(compute, move |[low, high, amount]| {
            let amount = if wrap { amount % 32 } else { amount.min(32) };
            let down = if left { 32 - amount } else { amount };
            low.unbounded_shr(down) | high.unbounded_shl(32 - down)
        }),
        Operation::CountOnes => wide(compute, |[a]| a.count_ones().into()),
        Operation::LeadingZeros => wide(compute, move |[a]| (a.leading_zeros() - unused).into()),
        Operation::ReverseBits => wide(compute, move |[a]| a.reverse_bits() >> unused),
        Operation::NthSetBit => {
            one_by_one(compute, |[mask, base, rank]| nth_set_bit(mask as u32, base as u32, rank as i32))
        }
        Operation::ExtractField => wide(compute, move |[a, position, length]| {
            let shifted = shift_right(ty, a, count(ty, position));
            let length = count(ty, length);
            let is_negative = ty.is_signed() && shifted.unbounded_shr(length.wrapping_sub(1).min(63)) & 1 == 1;
            shifted & low_bits(length) | predicate(is_negative && length != 0) & !low_bits(length)
        }),
        Operation::InsertField => wide(compute, move |[field, rest, position, length]| {
            let position = count(ty, position);
            let object = low_bits(count(ty, length)).unbounded_shl(position);
            field.unbounded_shl(position) & object | rest & !object
        }),
        Operation::Permute => words(compute, |[low, high, selectors]| {
            let byte = |index: u32| {
                let selector = selectors >> (4 * index);
                let byte = (if selector & 4 == 0 { low } else { high }) >> (selector % 4 * 8) & 0xff;
                (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
            };
            byte(0) | byte(1) | byte(2) | byte(3)
        }),
        _ => None,
    }
}

#[inline(always)]
fn shift_right(ty: Integer, value: u64, amount: u32) -> u64 {
    let value = ty.extend(value);
    let sign = predicate(ty.is_signed() && (value as i64) < 0);
    (value ^ sign).unbounded_shr(amount) ^ sign
}

/// A field's position or length. The ISA takes the low byte for every type; a GPU does so only for words.
#[inline(always)]
fn count(ty: Integer, operand: u64) -> u32 {
    if ty.bits == 64 { operand as u32 } else { operand as u32 & 0xff }
}

#[inline(always)]
fn low_bits(length: u32) -> u64 {
    !u64::MAX.unbounded_shl(length)
}

fn nth_set_bit(mask: u32, base: u32, rank: i32) -> u64 {
    let is_set = |position: &u32| mask.unbounded_shr(*position) & 1 == 1;
    let skipped = rank.unsigned_abs().saturating_sub(1) as usize;
    let found = match rank {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base.min(31)).rev().filter(is_set).nth(skipped),
    };
    found.map_or(!0, u64::from)
}
