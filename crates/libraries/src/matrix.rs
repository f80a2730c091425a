//! Operands in device memory. A vector is a matrix of one column, and a scalar one of one element.

use std::ops::Range;

use device::Result;
use device::context::{Operands, Region};
use num_complex::Complex64;

use crate::Format;
use crate::number::Number;

const POINTER_BYTES: u64 = 8;

/// Where the matrices of a batch are.
#[derive(Clone, Copy)]
pub enum Place {
    /// So many elements apart.
    Strided { address: u64, stride: i64 },
    /// An array of pointers to them, itself on the device.
    Listed { address: u64 },
}

/// A matrix, or each matrix of a batch, as a routine sees it.
#[derive(Clone, Copy)]
pub struct Matrix {
    /// As cuBLAS's manual calls it.
    pub name: &'static str,
    pub format: Format,
    pub place: Place,
    pub rows: u64,
    pub columns: u64,
    /// The elements from one row to the next, from one column to the next, and from its place to the first.
    row_stride: i64,
    column_stride: i64,
    first: i64,
    is_conjugated: bool,
}

/// A factor, which the program gives by value or by a pointer to device memory.
#[derive(Clone, Copy)]
pub enum Scalar {
    Given(Complex64),
    OnDevice(Matrix),
}

impl From<u64> for Place {
    fn from(address: u64) -> Place {
        Place::Strided { address, stride: 0 }
    }
}

impl Matrix {
    /// One that is stored by columns, `leading` elements apart.
    pub fn new(name: &'static str, format: Format, place: Place, [rows, columns]: [u64; 2], leading: i64) -> Matrix {
        Matrix {
            name,
            format,
            place,
            rows,
            columns,
            row_stride: 1,
            column_stride: leading,
            first: 0,
            is_conjugated: false,
        }
    }

    /// With a negative `increment`, its place is that of its last element.
    pub fn vector(name: &'static str, format: Format, place: Place, length: u64, increment: i64) -> Matrix {
        let first = (length.saturating_sub(1) as i64).saturating_mul(increment.min(0).saturating_neg());
        Matrix { row_stride: increment, first, ..Matrix::new(name, format, place, [length, 1], 0) }
    }

    pub fn scalar(name: &'static str, format: Format, address: u64) -> Matrix {
        Matrix::vector(name, format, address.into(), 1, 1)
    }

    pub fn transposed(self) -> Matrix {
        let Matrix { rows, columns, row_stride, column_stride, .. } = self;
        Matrix { rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride, ..self }
    }

    pub fn conjugated(self) -> Matrix {
        Matrix { is_conjugated: self.format.is_complex() && !self.is_conjugated, ..self }
    }

    pub fn size(&self) -> [u64; 2] {
        [self.rows, self.columns]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0 || self.columns == 0
    }

    pub(crate) fn part_of_column(self, column: u64, rows: Range<u64>) -> Matrix {
        let offsets =
            [(rows.start as i64).saturating_mul(self.row_stride), (column as i64).saturating_mul(self.column_stride)];
        let first = offsets.into_iter().fold(self.first, i64::saturating_add);
        Matrix { rows: rows.end - rows.start, columns: 1, first, ..self }
    }

    /// The matrix with this number in the batch.
    pub(crate) fn member(self, memory: &mut Operands, number: u64) -> Result<Matrix> {
        let address = match self.place {
            Place::Strided { address, stride } => self.skip(address, stride.saturating_mul(number as i64)),
            Place::Listed { address } => {
                let pointer = Region::new(address.wrapping_add(number * POINTER_BYTES), POINTER_BYTES);
                let bytes = memory.read(&format!("the pointers to {}", self.name), &pointer)?;
                u64::from_le_bytes(bytes.try_into().expect("it is one pointer"))
            }
        };
        Ok(Matrix { place: address.into(), ..self })
    }

    /// Its elements, packed by columns.
    pub(crate) fn read<T: Number>(&self, memory: &mut Operands) -> Result<Vec<T>> {
        if self.is_stored_by_rows() {
            return Ok(transpose(&self.transposed().read(memory)?, self.columns));
        }
        let mut values = self.format.decode::<T>(&memory.read(self.name, &self.region())?);
        if self.is_conjugated {
            values.iter_mut().for_each(|value| *value = value.conjugate());
        }
        Ok(values)
    }

    pub(crate) fn write<T: Number>(&self, memory: &mut Operands, values: &[T]) -> Result {
        if self.is_stored_by_rows() {
            return self.transposed().write(memory, &transpose(values, self.rows));
        }
        memory.write(self.name, self.region(), self.format.encode(values))
    }

    /// Room for its elements. Sizes may be anything until they have been held against the memory.
    pub(crate) fn zeros<T: Number>(&self, memory: &mut Operands) -> Result<Vec<T>> {
        memory.check_for_writing(self.name, &self.region())?;
        Ok(vec![T::zero(); (self.rows * self.columns) as usize])
    }

    pub(crate) fn region(&self) -> Region {
        let Place::Strided { address, .. } = self.place else { unreachable!("a member has been taken") };
        let first = Region::new(self.skip(address, self.first), self.format.bytes());
        first.by(self.rows, self.row_stride).by(self.columns, self.column_stride)
    }

    fn skip(&self, address: u64, elements: i64) -> u64 {
        address.saturating_add_signed(elements.saturating_mul(self.format.bytes() as i64))
    }

    fn is_stored_by_rows(&self) -> bool {
        self.rows > 1 && self.columns > 1 && self.row_stride.unsigned_abs() > self.column_stride.unsigned_abs()
    }
}

impl Scalar {
    pub(crate) fn read<T: Number>(&self, memory: &mut Operands) -> Result<T> {
        match self {
            Scalar::Given(value) => Ok(T::new(*value)),
            Scalar::OnDevice(scalar) => Ok(scalar.read(memory)?[0]),
        }
    }
}

/// Of a matrix that is packed by columns. It goes by strips, which stay in the cache.
pub(crate) fn transpose<T: Number>(values: &[T], rows: u64) -> Vec<T> {
    const STRIP: usize = 16;
    let rows = rows as usize;
    let columns = values.len() / rows;
    let mut result = vec![T::zero(); values.len()];
    for first in (0..columns).step_by(STRIP) {
        for row in 0..rows {
            for column in first..columns.min(first + STRIP) {
                result[row * columns + column] = values[column * rows + row];
            }
        }
    }
    result
}
