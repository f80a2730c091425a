//! Descriptors. A program may keep one in a structure of its own and copy that, so its attributes are packed into it.

use device::{Code, Result, require};

use super::API;
use crate::foreign::Ptr;
use crate::libraries::refuse;

/// An attribute's number, its size and its first value.
type Attribute = (u32, usize, i64);

/// One type of descriptor. Its attributes fit the smallest structure that any release has for it.
pub trait Kind {
    const ATTRIBUTES: &[Attribute];
}

/// A pointer to a descriptor.
#[repr(transparent)]
pub struct Descriptor<K>(Ptr<K>);

/// `cublasLtMatrixLayout_t`.
pub enum Layout {}
/// `cublasLtMatmulDesc_t`.
pub enum Matmul {}
/// `cublasLtMatrixTransformDesc_t`.
pub enum Transform {}
/// `cublasLtMatmulPreference_t`.
pub enum Preference {}
/// `cublasLtMatmulAlgo_t`.
pub enum Algorithm {}

impl Layout {
    pub const TYPE: u32 = 0;
    pub const ORDER: u32 = 1;
    pub const ROWS: u32 = 2;
    pub const COLUMNS: u32 = 3;
    pub const LEADING: u32 = 4;
    pub const BATCH_COUNT: u32 = 5;
    pub const BATCH_STRIDE: u32 = 6;
    pub const PLANE_OFFSET: u32 = 7;
    pub const BATCH_MODE: u32 = 8;
}

impl Matmul {
    pub const COMPUTE_TYPE: u32 = 0;
    pub const SCALE_TYPE: u32 = 1;
    pub const POINTER_MODE: u32 = 2;
    pub const OPERATIONS: [u32; 3] = [3, 4, 5];
    pub const FILL_MODE: u32 = 6;
    pub const EPILOGUE: u32 = 7;
    pub const BIAS: u32 = 8;
    pub const BIAS_STRIDE: u32 = 10;
    pub const AUX: u32 = 11;
    pub const AUX_LEADING: u32 = 12;
    pub const AUX_STRIDE: u32 = 13;
    pub const AUX_TYPE: u32 = 22;
    pub const BIAS_TYPE: u32 = 26;
    /// Scaling factors, maxima, atomic counters, and strides of `alpha` and `beta`.
    pub const EXTRAS: [u32; 12] = [17, 18, 19, 20, 21, 23, 24, 29, 30, 36, 39, 40];
}

impl Transform {
    pub const SCALE_TYPE: u32 = 0;
    pub const POINTER_MODE: u32 = 1;
    pub const OPERATIONS: [u32; 2] = [2, 3];
}

#[rustfmt::skip]
impl Kind for Layout {
    const ATTRIBUTES: &[Attribute] =
        &[(0, 4, 0), (1, 4, 0), (2, 8, 0), (3, 8, 0), (4, 8, 0), (5, 4, 1), (6, 8, 0), (7, 8, 0), (8, 4, 0)];
}

#[rustfmt::skip]
impl Kind for Matmul {
    const ATTRIBUTES: &[Attribute] = &[
        (0, 4, 0), (1, 4, 0), (2, 4, 0), (3, 4, 0), (4, 4, 0), (5, 4, 0), (6, 4, 2), (7, 4, 1), (8, 8, 0), (10, 8, 0),
        (11, 8, 0), (12, 8, 0), (13, 8, 0), (14, 8, 0), (15, 4, 0), (17, 8, 0), (18, 8, 0), (19, 8, 0), (20, 8, 0),
        (21, 8, 0), (22, 4, -1), (23, 8, 0), (24, 8, 0), (25, 1, 0), (26, 4, -1), (27, 4, 0), (28, 4, 0), (29, 8, 0),
        (30, 8, 0), (31, 4, 0), (32, 4, 0), (33, 4, 0), (34, 4, 0), (35, 4, 0), (36, 8, 0), (37, 4, 0), (38, 8, 0),
        (39, 8, 0), (40, 8, 0),
    ];
}

impl Kind for Transform {
    const ATTRIBUTES: &[Attribute] = &[(0, 4, 0), (1, 4, 0), (2, 4, 0), (3, 4, 0)];
}

#[rustfmt::skip]
impl Kind for Preference {
    const ATTRIBUTES: &[Attribute] =
        &[(0, 4, 0), (1, 8, 0), (3, 4, 7), (5, 4, 256), (6, 4, 256), (7, 4, 256), (8, 4, 256), (9, 4, 0), (12, 8, -1)];
}

#[rustfmt::skip]
impl Kind for Algorithm {
    const ATTRIBUTES: &[Attribute] =
        &[(0, 4, 0), (1, 4, 0), (2, 4, 1), (3, 4, 0), (4, 4, 0), (5, 4, 0), (6, 4, 0), (7, 2, 0), (8, 2, 0)];
}

impl<K> Clone for Descriptor<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Descriptor<K> {}

impl<K: Kind> Descriptor<K> {
    pub fn at(structure: Ptr<u8>) -> Descriptor<K> {
        Descriptor(structure.cast())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Any attribute, as a signed number.
    pub fn get(self, attribute: u32) -> Result<i64> {
        let (place, size) = self.find(attribute);
        let mut bytes = [0; 8];
        bytes[8 - size..].copy_from_slice(place.bytes(size)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * size))
    }

    /// Gives each attribute its first value, or the one that is `given`.
    pub fn initialize(self, given: &[(u32, i64)]) -> Result {
        let usual = K::ATTRIBUTES.iter().map(|&(attribute, _, value)| (attribute, value));
        usual.chain(given.iter().copied()).try_for_each(|(attribute, value)| {
            let (place, size) = self.find(attribute);
            place.set_all(&value.to_le_bytes()[..size])
        })
    }

    fn create(result: Ptr<Descriptor<K>>, given: &[(u32, i64)]) -> Result {
        /// The largest structure of any descriptor, which a program may copy whole.
        const BYTES: usize = 256;
        require(!result.is_null(), Code::InvalidValue)?;
        let descriptor = Descriptor::at(Ptr::allocate(BYTES)?);
        descriptor.initialize(given)?;
        result.set(descriptor)
    }

    fn set_attribute(self, attribute: u32, value: Ptr<u8>, given_size: usize) -> Result {
        let (place, size) = self.find(attribute);
        if given_size != size {
            return Err(Code::InvalidValue.because(format!("attribute {attribute} has {size} bytes, not {given_size}")));
        }
        place.set_all(value.bytes(size)?)
    }

    /// With no room, it only tells the size.
    fn get_attribute(self, attribute: u32, value: Ptr<u8>, room: usize, written: Ptr<usize>) -> Result {
        let (place, size) = self.find(attribute);
        if room == 0 {
            return written.set(size);
        }
        require(room == size, Code::InvalidValue)?;
        value.set_all(place.bytes(size)?)?;
        written.offer(size)
    }

    fn find(self, attribute: u32) -> (Ptr<u8>, usize) {
        let index = K::ATTRIBUTES.iter().position(|(number, ..)| *number == attribute);
        let index = index.unwrap_or_else(|| refuse(&format!("its attribute {attribute}")));
        let offset = K::ATTRIBUTES[..index].iter().map(|(_, size, _)| size).sum();
        (self.0.cast().skip(offset), K::ATTRIBUTES[index].1)
    }
}

fn of_layout(data: i32, rows: i64, columns: i64, leading: i64) -> [(u32, i64); 4] {
    [(Layout::TYPE, data.into()), (Layout::ROWS, rows), (Layout::COLUMNS, columns), (Layout::LEADING, leading)]
}

fn of_matmul(compute: i32, scale: i32) -> [(u32, i64); 2] {
    [(Matmul::COMPUTE_TYPE, compute.into()), (Matmul::SCALE_TYPE, scale.into())]
}

/// Exports the two functions by which a program reaches each kind's attributes.
macro_rules! attributes {
    ($($kind:ident: $set:ident $get:ident;)*) => {$(
        functions! {
            fn $set(descriptor: Descriptor<$kind>, attribute: u32, value: Ptr<u8>, size: usize) {
                descriptor.set_attribute(attribute, value, size)
            }

            fn $get(descriptor: Descriptor<$kind>, attribute: u32, value: Ptr<u8>, room: usize, written: Ptr<usize>) {
                descriptor.get_attribute(attribute, value, room, written)
            }
        }
    )*};
}

attributes! {
    Layout: cublasLtMatrixLayoutSetAttribute cublasLtMatrixLayoutGetAttribute;
    Matmul: cublasLtMatmulDescSetAttribute cublasLtMatmulDescGetAttribute;
    Transform: cublasLtMatrixTransformDescSetAttribute cublasLtMatrixTransformDescGetAttribute;
    Preference: cublasLtMatmulPreferenceSetAttribute cublasLtMatmulPreferenceGetAttribute;
    Algorithm: cublasLtMatmulAlgoConfigSetAttribute cublasLtMatmulAlgoConfigGetAttribute;
}

functions! {
    fn cublasLtMatrixLayoutCreate(result: Ptr<Descriptor<Layout>>, data: i32, rows: i64, columns: i64, leading: i64) {
        Descriptor::create(result, &of_layout(data, rows, columns, leading))
    }

    fn cublasLtMatrixLayoutInit_internal(
        layout: Descriptor<Layout>, _size: usize, data: i32, rows: i64, columns: i64, leading: i64
    ) {
        layout.initialize(&of_layout(data, rows, columns, leading))
    }

    fn cublasLtMatmulDescCreate(result: Ptr<Descriptor<Matmul>>, compute: i32, scale: i32) {
        Descriptor::create(result, &of_matmul(compute, scale))
    }

    fn cublasLtMatmulDescInit_internal(matmul: Descriptor<Matmul>, _size: usize, compute: i32, scale: i32) {
        matmul.initialize(&of_matmul(compute, scale))
    }

    fn cublasLtMatrixTransformDescCreate(result: Ptr<Descriptor<Transform>>, scale: i32) {
        Descriptor::create(result, &[(Transform::SCALE_TYPE, scale.into())])
    }

    fn cublasLtMatrixTransformDescInit_internal(transform: Descriptor<Transform>, _size: usize, scale: i32) {
        transform.initialize(&[(Transform::SCALE_TYPE, scale.into())])
    }

    fn cublasLtMatmulPreferenceCreate(result: Ptr<Descriptor<Preference>>) {
        Descriptor::create(result, &[])
    }

    fn cublasLtMatmulPreferenceInit_internal(preference: Descriptor<Preference>) {
        preference.initialize(&[])
    }

    fn cublasLtMatrixLayoutDestroy | cublasLtMatmulDescDestroy | cublasLtMatrixTransformDescDestroy
        | cublasLtMatmulPreferenceDestroy(descriptor: Ptr<u8>) {
        descriptor.free();
        Ok(())
    }
}
