//! Short cuts between `f32` and the 16-bit floats, rounded to nearest. `format` defines the results.

use super::single::NAN;

const HALF_NAN: u32 = 0x7fff;
const INFINITY: u32 = 0xff << 23;
/// What the exponent of an `f32` has more than that of an `f16`, in its place.
const EXTRA_BIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL: u32 = EXTRA_BIAS + (1 << 23);

#[inline(always)]
pub(crate) fn single_of_half(bits: u32) -> u32 {
    let magnitude = bits & 0x7fff;
    let normal = (magnitude << 13) + EXTRA_BIAS;
    let subnormal = (f32::from_bits(normal + (1 << 23)) - f32::from_bits(LEAST_NORMAL)).to_bits();
    let finite = if magnitude < 0x400 { subnormal } else { normal };
    let result = if magnitude == 0x7c00 { INFINITY } else { finite } | bits << 16 & 1 << 31;
    if magnitude > 0x7c00 { NAN } else { result }
}

#[inline(always)]
pub(super) fn half_of_single(bits: u32) -> u32 {
    let magnitude = bits & NAN;
    // Adding a half makes the host round at the last place of a subnormal.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(EXTRA_BIAS) >> 13;
    let result = if magnitude < LEAST_NORMAL { subnormal } else { normal.min(0x7c00) } | bits >> 16 & 0x8000;
    if magnitude > INFINITY { HALF_NAN } else { result }
}

#[inline(always)]
pub(super) fn single_of_bfloat(bits: u32) -> u32 {
    if bits << 16 & NAN > INFINITY { NAN } else { bits << 16 }
}

#[inline(always)]
pub(super) fn bfloat_of_single(bits: u32) -> u32 {
    if bits & NAN > INFINITY { HALF_NAN } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

#[cfg(test)]
mod tests {
    use ir::{Mode, Type};

    use super::super::format::Format;
    use super::*;

    #[test]
    fn they_agree_with_the_general_formats() {
        let [single, half, bfloat] =
            [Type::F32, Type::F16, Type::Bf16].map(|ty| Format::of(ty, Mode::default()).unwrap());
        let convert = |from: Format, to: Format, bits: u32| to.write(from.read(bits.into())) as u32;
        for bits in 0..=0xffff {
            assert_eq!(single_of_half(bits), convert(half, single, bits), "{bits:#x}");
            assert_eq!(single_of_bfloat(bits), convert(bfloat, single, bits), "{bits:#x}");
            for bits in [0, 1, 0xfff, 0x1000, 0x3000, 0x8000, 0xf000].map(|low| bits << 16 | low) {
                assert_eq!(half_of_single(bits), convert(single, half, bits), "{bits:#x}");
                assert_eq!(bfloat_of_single(bits), convert(single, bfloat, bits), "{bits:#x}");
            }
        }
    }
}
