//! How numbers are stored.

use half::{bf16, f16};
use num_complex::Complex64;

use crate::number::Number;

/// The type of an operand's elements. A complex one is named for the size of each part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    I64,
}

impl Format {
    pub fn bytes(self) -> u64 {
        match self {
            Format::I8 => 1,
            Format::F16 | Format::Bf16 => 2,
            Format::F32 | Format::I32 => 4,
            Format::F64 | Format::C32 | Format::I64 => 8,
            Format::C64 => 16,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Format::C32 | Format::C64)
    }

    /// The format of its real part.
    pub fn real(self) -> Format {
        match self {
            Format::C32 => Format::F32,
            Format::C64 => Format::F64,
            real => real,
        }
    }

    pub fn value(self, bytes: &[u8]) -> Complex64 {
        self.decode(bytes)[0]
    }

    pub fn bytes_of(self, value: Complex64) -> Vec<u8> {
        self.encode(&[value])
    }

    pub(crate) fn decode<T: Number>(self, bytes: &[u8]) -> Vec<T> {
        let complex = |part: Format| {
            let parts = part.decode::<f64>(bytes);
            parts.as_chunks().0.iter().map(|&[re, im]| T::new(Complex64 { re, im })).collect()
        };
        match self {
            Format::F16 => decode(bytes, |bytes| f16::from_le_bytes(bytes).to_f32().into()),
            Format::Bf16 => decode(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32().into()),
            Format::F32 => decode(bytes, |bytes| f32::from_le_bytes(bytes).into()),
            Format::F64 => decode(bytes, f64::from_le_bytes),
            Format::C32 => complex(Format::F32),
            Format::C64 => complex(Format::F64),
            Format::I8 => decode(bytes, |bytes| i8::from_le_bytes(bytes).into()),
            Format::I32 => decode(bytes, |bytes| i32::from_le_bytes(bytes).into()),
            Format::I64 => decode(bytes, |bytes| i64::from_le_bytes(bytes) as f64),
        }
    }

    /// Rounds to the nearest. Bytes saturate, and words wrap, as integer products do on a GPU.
    pub(crate) fn encode<T: Number>(self, values: &[T]) -> Vec<u8> {
        let parts = || Vec::from_iter(values.iter().flat_map(|value| [value.complex().re, value.complex().im]));
        match self {
            Format::F16 => encode(values, |value| f16::from_f32(value as f32).to_le_bytes()),
            Format::Bf16 => encode(values, |value| bf16::from_f32(value as f32).to_le_bytes()),
            Format::F32 => encode(values, |value| (value as f32).to_le_bytes()),
            Format::F64 => encode(values, f64::to_le_bytes),
            Format::C32 => Format::F32.encode(&parts()),
            Format::C64 => Format::F64.encode(&parts()),
            Format::I8 => encode(values, |value| (value.round_ties_even() as i8).to_le_bytes()),
            Format::I32 => encode(values, |value| (value.round_ties_even() as i64 as i32).to_le_bytes()),
            Format::I64 => encode(values, |value| (value as i64).to_le_bytes()),
        }
    }
}

fn decode<T: Number, const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|bytes| T::of_real(value(*bytes))).collect()
}

fn encode<T: Number, const N: usize>(values: &[T], bytes: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
    Vec::from_iter(values.iter().map(|value| bytes(value.real()))).into_flattened()
}
