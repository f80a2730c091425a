//! The arithmetic that addresses, masks and branches are made of.

use std::cmp::Ordering;

use ir::{Comparison, Compute, Operation, Type};

pub type Lanes = [u64; 32];

#[inline(always)]
fn each(value: impl Fn(usize) -> u64) -> Option<Lanes> {
    let mut lanes = [0; 32];
    for (lane, result) in lanes.iter_mut().enumerate() {
        *result = value(lane);
    }
    Some(lanes)
}

/// What replaces whatever lies above a value of type `ty` with its sign, or with zeros.
pub fn extender(ty: Type) -> impl Fn(u64) -> u64 + Copy {
    let mask = u64::MAX >> (64 - ty.bits());
    let sign = u64::from(ty.is_signed()) << (ty.bits() - 1);
    move |value| (value & mask ^ sign).wrapping_sub(sign)
}

/// `None` for what is not worth computing. Floats are compared, and little else.
pub fn evaluate(compute: &Compute, [a, b, c, d]: &[Lanes; 4]) -> Option<Lanes> {
    let ty = compute.ty;
    let bits = ty.bits();
    let sign = u64::from(ty.is_signed()) << 63;
    let extend = extender(ty);
    let x = |lane: usize| extend(a[lane]);
    let y = |lane: usize| extend(b[lane]);
    let order = |lane: usize| (x(lane) ^ sign).cmp(&(y(lane) ^ sign));
    let number = |value: u64| if sign != 0 { i128::from(value as i64) } else { i128::from(value) };
    let shift_right = |value: u64, amount: u64| (number(value) >> amount.min(64)) as u64;
    let low_bits = |count: u64| !u64::MAX.unbounded_shl(count as u32 & 0xff);
    match compute.operation {
        Operation::Move => Some(*a),
        Operation::Select => each(|lane| if c[lane] != 0 { a[lane] } else { b[lane] }),
        // Invented bits may spell a NaN, which is taken for a large number.
        Operation::Compare(how) if ty.is_float() => {
            let rank = |value: u64| {
                i128::from(value & low_bits(u64::from(bits) - 1)) * (1 - 2 * i128::from(value >> (bits - 1) & 1))
            };
            each(|lane| holds(how, rank(a[lane]).cmp(&rank(b[lane]))))
        }
        _ if ty.is_float() || compute.mode.saturate => None,
        Operation::Convert { from } if !from.is_float() => {
            let widen = extender(from);
            each(|lane| extend(widen(a[lane])))
        }
        Operation::Compare(how) => each(|lane| holds(how, order(lane))),
        Operation::Add => each(|lane| a[lane].wrapping_add(b[lane])),
        Operation::Sub => each(|lane| a[lane].wrapping_sub(b[lane])),
        Operation::Mul | Operation::MulWide => each(|lane| x(lane).wrapping_mul(y(lane))),
        Operation::MulAdd => each(|lane| a[lane].wrapping_mul(b[lane]).wrapping_add(c[lane])),
        Operation::MulHigh => each(|lane| (number(x(lane)).wrapping_mul(number(y(lane))) >> bits) as u64),
        Operation::Div => each(|lane| number(x(lane)).checked_div(number(y(lane))).unwrap_or(-1) as u64),
        Operation::Rem => each(|lane| number(x(lane)).checked_rem(number(y(lane))).unwrap_or(-1) as u64),
        Operation::Min => each(|lane| if order(lane).is_lt() { a[lane] } else { b[lane] }),
        Operation::Max => each(|lane| if order(lane).is_gt() { a[lane] } else { b[lane] }),
        Operation::And => each(|lane| a[lane] & b[lane]),
        Operation::Or => each(|lane| a[lane] | b[lane]),
        Operation::Xor => each(|lane| a[lane] ^ b[lane]),
        Operation::Not => each(|lane| !a[lane]),
        Operation::ShiftLeft => each(|lane| a[lane].unbounded_shl(b[lane] as u32)),
        Operation::ShiftRight => each(|lane| shift_right(x(lane), b[lane])),
        Operation::CountOnes => each(|lane| (a[lane] & low_bits(bits.into())).count_ones().into()),
        Operation::LeadingZeros => each(|lane| (a[lane] << (64 - bits)).leading_zeros().min(bits).into()),
        Operation::ReverseBits => each(|lane| a[lane].reverse_bits() >> (64 - bits)),
        Operation::ExtractField => each(|lane| {
            let field = shift_right(x(lane), b[lane] & 0xff);
            let kept = low_bits(c[lane]);
            if sign != 0 && field & kept & !(kept >> 1) != 0 { field | !kept } else { field & kept }
        }),
        Operation::InsertField => each(|lane| {
            let place = low_bits(d[lane]).unbounded_shl(c[lane] as u32 & 0xff);
            a[lane].unbounded_shl(c[lane] as u32 & 0xff) & place | b[lane] & !place
        }),
        _ => None,
    }
}

fn holds(how: Comparison, order: Ordering) -> u64 {
    let holds = match order {
        Ordering::Less => how.less,
        Ordering::Equal => how.equal,
        Ordering::Greater => how.greater,
    };
    u64::from(holds).wrapping_neg()
}
