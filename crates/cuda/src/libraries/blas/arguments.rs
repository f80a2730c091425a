//! The arguments that routines share, and the rules for them.

use device::{Code, Error, Result};
use libraries::{Complex64, Format, Matrix, Place};

use crate::foreign::Ptr;
use crate::libraries::refuse;

/// A `cudaDataType`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct DataType(pub i32);

/// A `cublasComputeType_t`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct ComputeType(pub i32);

/// A `cublasOperation_t`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Operation(pub i32);

/// A matrix as a call gives it, before its size is known.
#[derive(Clone, Copy)]
pub struct Stored {
    pub format: Format,
    pub place: Place,
    /// For a vector, its increment.
    pub leading: i64,
}

impl DataType {
    pub fn format(self) -> Result<Format> {
        Ok(match self.0 {
            0 => Format::F32,
            1 => Format::F64,
            2 => Format::F16,
            3 => Format::I8,
            4 => Format::C32,
            5 => Format::C64,
            10 => Format::I32,
            14 => Format::Bf16,
            6 | 7 | 15 => refuse("complex numbers of 8 or 16 bits"),
            28..=33 => refuse("floats of 8 bits or fewer"),
            _ => return Err(Code::NotSupported.into()),
        })
    }
}

impl ComputeType {
    pub const SINGLE: ComputeType = ComputeType(68);

    /// The format of `alpha` and `beta`, if cuBLAS has a product of these formats.
    pub fn scalars_for(self, [a, b, c]: [Format; 3]) -> Result<Format> {
        use Format::*;
        // Before CUDA 11 it was a `cudaDataType`, and that still works.
        let compute = match self.0 {
            2 => 64,
            0 | 4 => 68,
            1 | 5 => 70,
            10 => 72,
            compute => compute,
        };
        Ok(match (compute, a, c) {
            _ if a != b => return Err(Code::NotSupported.into()),
            (64 | 65, F16, F16) => F16,
            (68 | 69 | 74..=78, F16, F16) | (68 | 69 | 74..=78, Bf16, Bf16) => F32,
            (68 | 69 | 74..=78, F16 | Bf16 | F32 | I8, F32) => F32,
            (68 | 69 | 74..=78, C32, C32) => C32,
            (70 | 71 | 79, F64, F64) | (70 | 71 | 79, C64, C64) => c,
            (72 | 73, I8, I32) => I32,
            _ => return Err(Code::NotSupported.into()),
        })
    }
}

impl Operation {
    pub const NONE: Operation = Operation(0);
    pub const TRANSPOSE: Operation = Operation(1);
    pub const ADJOINT: Operation = Operation(2);

    pub fn transposes(self) -> bool {
        self.0 != 0
    }

    pub fn apply(self, matrix: Matrix) -> Result<Matrix> {
        match self.0 {
            0 => Ok(matrix),
            1 => Ok(matrix.transposed()),
            2 => Ok(matrix.transposed().conjugated()),
            other => Err(invalid(format!("{other} is no operation for {}", matrix.name))),
        }
    }
}

impl Stored {
    pub fn at(format: Format, address: u64, leading: impl Into<i64>) -> Stored {
        Stored::strided(format, address, leading, 0)
    }

    pub fn strided(format: Format, address: u64, leading: impl Into<i64>, stride: i64) -> Stored {
        Stored { format, place: Place::Strided { address, stride }, leading: leading.into() }
    }

    pub fn listed(format: Format, address: u64, leading: impl Into<i64>) -> Stored {
        Stored { format, place: Place::Listed { address }, leading: leading.into() }
    }

    /// `size` is what it has after the operation.
    pub fn matrix(self, name: &'static str, operation: Operation, mut size: [u64; 2]) -> Result<Matrix> {
        if operation.transposes() {
            size.reverse();
        }
        let Stored { format, place, leading } = self;
        if leading < size[0].max(1) as i64 {
            return Err(invalid(format!("{name} has {} rows, and a leading dimension of {leading}", size[0])));
        }
        operation.apply(Matrix::new(name, format, place, size, leading))
    }

    pub fn vector(self, name: &'static str, length: u64) -> Matrix {
        Matrix::vector(name, self.format, self.place, length, self.leading)
    }

    /// One whose elements must differ.
    pub fn proper_vector(self, name: &'static str, length: u64) -> Result<Matrix> {
        match self.leading {
            0 => Err(invalid(format!("{name} has an increment of 0"))),
            _ => Ok(self.vector(name, length)),
        }
    }
}

pub fn invalid(reason: String) -> Error {
    Code::InvalidValue.because(reason)
}

pub fn sizes<const N: usize>(given: [impl Into<i64>; N]) -> Result<[u64; N]> {
    let given = given.map(Into::into);
    match given.iter().find(|size| **size < 0) {
        Some(size) => Err(invalid(format!("a size or a count is {size}"))),
        None => Ok(given.map(i64::cast_unsigned)),
    }
}

pub fn host_scalar(name: &str, format: Format, pointer: Ptr<u8>) -> Result<Complex64> {
    let bytes = pointer.get_all(format.bytes() as usize).map_err(|_| not_on_host(name))?;
    Ok(format.value(&bytes))
}

pub fn not_on_host(name: &str) -> Error {
    invalid(format!("the pointer mode says that {name} is on the host, and it is null or on the device"))
}
