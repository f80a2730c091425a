//! Conversions between any two scalar types.

use ir::{Compute, Mode, Rounding, Type};

use super::double::redirect;
use super::format::{Format, clamp, round_to_integer, round_to_odd};
use super::integer::Integer;
use super::lanewise::{Lanewise, is_narrow, one_by_one, wide, words};
use super::{halves, single};

const TF32_PADDING: u32 = 13;

pub(super) fn decode(compute: &Compute, from: Type) -> Option<Lanewise> {
    match (from.is_float(), compute.ty.is_float()) {
        (false, false) => between_integers(compute, Integer::of(from)),
        (false, true) => from_integer(compute, from),
        (true, false) => to_integer(compute, from),
        (true, true) => between_floats(compute, from),
    }
}

/// In a conversion, `.ftz` concerns only the end that is an `f32`.
fn format(ty: Type, mode: Mode) -> Option<Format> {
    Format::of(ty, Mode { flush_subnormals: mode.flush_subnormals && ty == Type::F32, ..mode })
}

fn between_integers(compute: &Compute, from: Integer) -> Option<Lanewise> {
    let to = Integer::of(compute.ty);
    if compute.mode.saturate {
        one_by_one(compute, move |[a]| to.clamp(from.value(a)) as u64)
    } else if is_narrow(compute) && from.bits.max(to.bits) <= 32 {
        words(compute, move |[a]| to.extend_word(from.extend_word(a)))
    } else {
        wide(compute, move |[a]| to.extend(from.extend(a)))
    }
}

fn from_integer(compute: &Compute, from: Type) -> Option<Lanewise> {
    let mode = compute.mode;
    let source = Integer::of(from);
    let is_plain = mode.rounding == Rounding::NearestEven && !mode.saturate;
    // The nearest `f64`, and what it lacks.
    let split = move |bits| {
        let nearest = source.value(bits) as f64;
        (nearest, source.value(bits) - nearest as i128)
    };
    match (from, compute.ty) {
        (Type::S32, Type::F32) if is_plain => words(compute, |[a]| (a as i32 as f32).to_bits()),
        (Type::U32, Type::F32) if is_plain => words(compute, |[a]| (a as f32).to_bits()),
        (Type::S64, Type::F64) if is_plain => wide(compute, |[a]| (a as i64 as f64).to_bits()),
        (Type::U64, Type::F64) if is_plain => wide(compute, |[a]| (a as f64).to_bits()),
        (Type::S64 | Type::U64, Type::F64) => one_by_one(compute, move |[a]| {
            let (nearest, error) = split(a);
            clamp(redirect(nearest, error.cmp(&0), mode.rounding), mode).to_bits()
        }),
        (_, Type::F64) => wide(compute, move |[a]| clamp(source.extend(a) as i64 as f64, mode).to_bits()),
        (Type::S64 | Type::U64, to) => {
            let to = format(to, mode)?;
            one_by_one(compute, move |[a]| {
                let (nearest, error) = split(a);
                to.write(round_to_odd(nearest, error as f64))
            })
        }
        (_, to) => {
            let to = format(to, mode)?;
            wide(
                compute,
                #[inline(always)]
                move |[a]| to.write(source.extend(a) as i64 as f64),
            )
        }
    }
}

fn to_integer(compute: &Compute, from: Type) -> Option<Lanewise> {
    let mode = compute.mode;
    let to = Integer::of(compute.ty);
    let for_nan = if from.is_wide() || compute.ty.is_wide() { to.extend(1 << (to.bits - 1)) } else { 0 };
    let [least, most] = [i128::MIN, i128::MAX].map(|end| to.clamp(end));
    let convert = move |value: f64| match round_to_integer(value, mode.rounding) {
        whole if whole.is_nan() => for_nan,
        whole if to.is_signed() => (whole as i64).max(least as i64).min(most as i64) as u64,
        whole => (whole as u64).min(most as u64),
    };
    match (from, compute.ty, mode.rounding) {
        (Type::F32, Type::S32, Rounding::TowardZero) => words(compute, |[a]| f32::from_bits(a) as i32 as u32),
        (Type::F64, ..) => wide(compute, move |[a]| convert(f64::from_bits(a))),
        _ => {
            let from = format(from, mode)?;
            wide(
                compute,
                #[inline(always)]
                move |[a]| convert(from.read(a)),
            )
        }
    }
}

/// A NaN keeps its payload only where one end is an `f64`.
fn between_floats(compute: &Compute, from: Type) -> Option<Lanewise> {
    // Whatever the ISA says, a GPU does not flush on the way to `f16`.
    let mode = Mode { flush_subnormals: compute.mode.flush_subnormals && compute.ty != Type::F16, ..compute.mode };
    let is_plain = |source: Type, result: Type| (from, compute.ty, mode) == (source, result, Mode::default());
    match (format(from, mode), format(compute.ty, mode)) {
        _ if is_plain(Type::F32, Type::F16) => words(compute, |[a]| halves::half_of_single(a)),
        _ if is_plain(Type::F16, Type::F32) => words(compute, |[a]| halves::single_of_half(a)),
        _ if is_plain(Type::F32, Type::Bf16) => words(compute, |[a]| halves::bfloat_of_single(a)),
        _ if is_plain(Type::Bf16, Type::F32) => words(compute, |[a]| halves::single_of_bfloat(a)),
        _ if (from, compute.ty, mode) == (Type::F32, Type::F32, Mode { saturate: true, ..Mode::default() }) => {
            words(compute, |[a]| if f32::from_bits(a) > 0.0 { a.min(1f32.to_bits()) } else { 0 })
        }
        (None, None) => wide(compute, move |[a]| clamp(f64::from_bits(a), mode).to_bits()),
        (None, Some(to)) if compute.ty == Type::F32 && mode == Mode::default() => wide(compute, move |[a]| {
            let value = f64::from_bits(a);
            if value.is_nan() { to.nan_like(value) } else { (value as f32).to_bits().into() }
        }),
        (None, Some(to)) => wide(
            compute,
            #[inline(always)]
            move |[a]| {
                let value = f64::from_bits(a);
                if value.is_nan() & !mode.saturate { to.nan_like(value) } else { to.write(value) }
            },
        ),
        (Some(from), None) => wide(
            compute,
            #[inline(always)]
            move |[a]| {
                // Flushing is an `f32` operation of its own, and like all of them it replaces a NaN.
                let flushed = if mode.flush_subnormals && from.read(a).is_nan() { single::NAN.into() } else { a };
                clamp(from.read(flushed), mode).to_bits()
            },
        ),
        (Some(from), Some(to)) if compute.ty == Type::Tf32 => wide(
            compute,
            #[inline(always)]
            move |[a]| {
                // `.rna` is done in integer instructions, which treat a NaN as they do infinity.
                let is_cut = mode.rounding == Rounding::NearestAway && from.read(a).is_nan();
                (if is_cut { (a >> TF32_PADDING) - u64::from(mode.finite) } else { to.write(from.read(a)) })
                    << TF32_PADDING
            },
        ),
        (Some(from), Some(to)) => wide(
            compute,
            #[inline(always)]
            move |[a]| to.write(from.read(a)),
        ),
    }
}
