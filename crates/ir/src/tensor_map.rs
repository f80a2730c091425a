//! How we lay out a tensor map, whose 128 bytes CUDA leaves opaque.
//!
//! Each field is stored as `tensormap.replace` gives it, so that instruction is an ordinary store. Bytes 8 to 15 are not
//! used, because CuTe clears a bit there.

use crate::Type;

pub const MAX_TENSOR_RANK: usize = 5;

/// The fields, by their names in `tensormap.replace`, each with its offset and the type of its elements.
const FIELDS: [(&str, usize, Type); 10] = [
    ("global_address", 0, Type::U64),
    ("rank", 16, Type::U32),
    ("elemtype", 20, Type::U8),
    ("interleave_layout", 21, Type::U8),
    ("swizzle_mode", 22, Type::U8),
    ("fill_mode", 23, Type::U8),
    ("global_stride", 24, Type::U64),
    ("global_dim", 64, Type::U32),
    ("box_dim", 84, Type::U32),
    ("element_stride", 104, Type::U32),
];

/// The types of elements, by their numbers in the PTX ISA, each with whether it flushes subnormals.
const ELEMENTS: [(Type, bool); 13] = [
    (Type::U8, false),
    (Type::U16, false),
    (Type::U32, false),
    (Type::S32, false),
    (Type::U64, false),
    (Type::S64, false),
    (Type::F16, false),
    (Type::F32, false),
    (Type::F32, true),
    (Type::F64, false),
    (Type::Bf16, false),
    (Type::Tf32, false),
    (Type::Tf32, true),
];

/// A tensor in global memory, and the box of it that one copy moves. Dimensions come innermost first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub rank: usize,
    /// The number of the elements' type in the PTX ISA.
    pub element: u8,
    pub interleave: u8,
    /// Chunks of 16 bytes trade places within spans of `16 << swizzle` bytes.
    pub swizzle: u8,
    pub fills_with_nan: bool,
    /// In bytes, for all dimensions but the first.
    pub strides: [u64; MAX_TENSOR_RANK],
    pub sizes: [u64; MAX_TENSOR_RANK],
    pub box_sizes: [u32; MAX_TENSOR_RANK],
    /// A copy takes every so-manieth element of the box, except along the first dimension.
    pub steps: [u32; MAX_TENSOR_RANK],
}

impl TensorMap {
    pub const BYTES: usize = 128;
    pub const ALIGNMENT: u32 = 64;
    const MAX_BOX_SIZE: u32 = 256;
    const MAX_BOX_BYTES: u64 = 228 << 10;
    const MAX_STEP: u32 = 8;

    /// The offset and the type of a field.
    pub(crate) fn field(name: &str) -> Option<(usize, Type)> {
        FIELDS.iter().find(|field| field.0 == name).map(|field| (field.1, field.2))
    }

    pub fn encode(&self) -> [u8; TensorMap::BYTES] {
        let values: [&[u64]; FIELDS.len()] = [
            &[self.address],
            &[self.rank as u64 - 1],
            &[self.element.into()],
            &[self.interleave.into()],
            &[self.swizzle.into()],
            &[self.fills_with_nan.into()],
            &self.strides,
            &self.sizes,
            &self.box_sizes.map(u64::from),
            &self.steps.map(u64::from),
        ];
        let mut bytes = [0; TensorMap::BYTES];
        for ((_, offset, ty), values) in FIELDS.into_iter().zip(values) {
            for (place, value) in bytes[offset..].chunks_mut(ty.bytes() as usize).zip(values) {
                place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
            }
        }
        bytes
    }

    /// `None` unless the bytes are a map that the copy engine can use.
    pub fn decode(bytes: &[u8; TensorMap::BYTES]) -> Option<TensorMap> {
        let [address, rank, element, interleave, swizzle, fill, strides, sizes, box_sizes, steps] =
            FIELDS.map(|(_, offset, ty)| {
                let mut values = bytes[offset..].chunks(ty.bytes() as usize);
                let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, byte| high << 8 | u64::from(*byte));
                [(); MAX_TENSOR_RANK].map(|()| values.next().map_or(0, number))
            });
        let map = TensorMap {
            address: address[0],
            rank: rank[0] as usize + 1,
            element: element[0] as u8,
            interleave: interleave[0] as u8,
            swizzle: swizzle[0] as u8,
            fills_with_nan: fill[0] != 0,
            strides,
            sizes: sizes.map(|size| if size == 0 { 1 << 32 } else { size }),
            box_sizes: box_sizes.map(|size| size as u32),
            steps: steps.map(|step| step as u32),
        };
        map.is_valid().then_some(map)
    }

    /// The type of its elements, and whether they flush subnormals.
    pub fn element_type(&self) -> (Type, bool) {
        ELEMENTS[usize::from(self.element)]
    }

    /// How many elements a copy takes along an axis.
    pub fn count(&self, axis: usize) -> u32 {
        if axis == 0 { self.box_sizes[0] } else { self.box_sizes[axis].div_ceil(self.steps[axis]) }
    }

    pub fn box_bytes(&self) -> u64 {
        (0..self.rank).fold(self.element_type().0.bytes().into(), |bytes, axis| bytes * u64::from(self.count(axis)))
    }

    /// Whether it keeps the rules of `cuTensorMapEncodeTiled`.
    pub fn is_valid(&self) -> bool {
        if !(1..=MAX_TENSOR_RANK).contains(&self.rank) || usize::from(self.element) >= ELEMENTS.len() {
            return false;
        }
        let (ty, _) = self.element_type();
        let alignment = if self.interleave == 2 { 32 } else { 16 };
        let row_bytes = u64::from(self.box_sizes[0]) * u64::from(ty.bytes());
        let fits_layout = match (self.interleave, self.swizzle) {
            (0, 0) => row_bytes.is_multiple_of(16),
            (0, swizzle @ 1..=3) => row_bytes.is_multiple_of(16) && row_bytes <= 16 << swizzle,
            (1 | 2, 0..=3) => self.rank >= 3,
            _ => false,
        };
        fits_layout
            && (ty.is_float() || !self.fills_with_nan)
            && self.address.is_multiple_of(alignment)
            && self.strides[..self.rank - 1].iter().all(|stride| stride.is_multiple_of(alignment) && *stride < 1 << 40)
            && self.sizes[..self.rank].iter().all(|size| (1..=1 << 32).contains(size))
            && self.box_sizes[..self.rank].iter().all(|size| (1..=TensorMap::MAX_BOX_SIZE).contains(size))
            && self.steps[..self.rank].iter().all(|step| (1..=TensorMap::MAX_STEP).contains(step))
            && self.box_bytes() <= TensorMap::MAX_BOX_BYTES
    }
}
