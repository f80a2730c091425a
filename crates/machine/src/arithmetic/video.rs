//! The video instructions: exact arithmetic on words, halves or bytes, then saturation and a second operation.
//!
//! Recent GPUs have no scalar video instructions, and the code that ptxas puts in their place strays from the ISA at
//! the edges. We follow the GPU; each "In fact" below marks such a place.

use ir::{Combine, Compute, Type, Video, VideoOperation};

use super::holds;
use super::integer::Integer;
use super::lanewise::{Lanewise, one_by_one};

pub(super) fn decode(compute: &Compute, video: Video) -> Option<Lanewise> {
    let ty = Integer::of(compute.ty);
    let parts = video.parts.map(Integer::of);
    let saturate = compute.mode.saturate;
    let instruction = Instruction { video, ty, parts, saturate };
    match video.operation {
        VideoOperation::MulAdd { negate_product, negate_addend, plus_one, shift } => {
            let is_signed = parts[0].is_signed() || parts[1].is_signed() || negate_product || negate_addend;
            one_by_one(compute, move |inputs: [u64; 3]| {
                // In fact whole words are multiplied and added as signed, whatever their type.
                let [a, b, c] = inputs.map(|input| i64::from(input as i32));
                let product = if negate_product { -a * b } else { a * b };
                let addend = if negate_addend { -c } else { c };
                let sum = product + addend + i64::from(plus_one);
                let result = if is_signed { sum >> shift } else { (sum as u64 >> shift) as i64 };
                (if saturate { word(is_signed).clamp(result.into()) as i64 } else { result }) as u64
            })
        }
        _ if parts[0].bits == 32 => one_by_one(compute, move |[a, b, c]| instruction.scalar(a, b, c)),
        _ => one_by_one(compute, move |[a, b, c]| instruction.packed(a, b, c)),
    }
}

fn word(is_signed: bool) -> Integer {
    Integer::of(if is_signed { Type::S32 } else { Type::U32 })
}

#[derive(Clone, Copy)]
struct Instruction {
    video: Video,
    ty: Integer,
    parts: [Integer; 2],
    saturate: bool,
}

impl Instruction {
    fn exact(&self, a: u64, b: u64) -> i64 {
        let a = self.parts[0].extend(a) as i64;
        let b = self.parts[1].extend(b) as i64;
        match self.video.operation {
            VideoOperation::Add => a + b,
            VideoOperation::Sub => a - b,
            VideoOperation::Average => (a + b + i64::from(a + b >= 0)) >> 1,
            VideoOperation::Distance => (a - b).abs(),
            VideoOperation::Min => a.min(b),
            VideoOperation::Max => a.max(b),
            VideoOperation::ShiftLeft => a << b,
            VideoOperation::ShiftRight => a >> b,
            VideoOperation::Compare(how) => holds(how, a, b).into(),
            VideoOperation::MulAdd { .. } => a.wrapping_mul(b),
        }
    }

    fn merge(&self, into: u64, result: u64, position: u32) -> u64 {
        let object = ((1 << self.ty.bits) - 1) << position;
        into & !object | result << position & object
    }

    fn packed(&self, a: u64, b: u64, c: u64) -> u64 {
        let written = (0..32 / self.ty.bits).filter(|part| self.video.mask >> part & 1 == 1);
        written.map(|part| part * self.ty.bits).fold(c, |so_far, position| {
            let exact = self.exact(a >> position, b >> position).into();
            let result = if self.saturate { self.ty.clamp(exact) } else { exact } as u64;
            if self.video.combine == Combine::Add {
                so_far.wrapping_add(result)
            } else {
                self.merge(so_far, result, position)
            }
        })
    }

    fn scalar(&self, a: u64, b: u64, c: u64) -> u64 {
        use VideoOperation::{Add, Compare, ShiftLeft, ShiftRight, Sub};
        let Video { operation, mask, combine, .. } = self.video;
        let result = if self.saturate { self.saturated(self.exact(a, b)) } else { self.exact(a, b) } as u64;
        match combine {
            // In fact the upper half gets the result's own upper half.
            Combine::Merge if self.ty.bits == 16 && mask == 0b10 => self.merge(c, result >> 16, 16),
            Combine::Merge => self.merge(c, result, mask.trailing_zeros() * self.ty.bits),
            Combine::Add => result.wrapping_add(c),
            Combine::Min | Combine::Max => {
                // In fact some results are cut to a signed word first, and `vset` takes its sign from `a`.
                let is_cut =
                    matches!(operation, Add | Sub) || matches!(operation, ShiftLeft | ShiftRight) && self.saturate;
                let result = if is_cut { word(true).extend(result) } else { result };
                let is_signed =
                    if let Compare(_) = operation { self.parts[0].is_signed() } else { self.ty.is_signed() };
                let c = word(is_signed).extend(c);
                let is_less = if is_signed { (result as i64) < c as i64 } else { result < c };
                if is_less == (combine == Combine::Min) { result } else { c }
            }
        }
    }

    fn saturated(&self, exact: i64) -> i64 {
        use VideoOperation::{ShiftLeft, ShiftRight};
        // The ISA's intermediate result has 34 bits.
        let value = exact << 30 >> 30;
        match self.video.operation {
            // In fact shifts saturate to a word whatever they write,
            ShiftLeft | ShiftRight => word(self.ty.is_signed()).clamp(value.into()) as i64,
            // a byte or a half takes a negative result for a huge one,
            _ if self.ty.bits < 32 => self.ty.clamp((value as u64).into()) as i64,
            // and an unsigned word has no upper limit.
            _ if !self.ty.is_signed() => value.max(0),
            _ => self.ty.clamp(value.into()) as i64,
        }
    }
}
