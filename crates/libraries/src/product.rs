//! Products and sums of matrices: `gemm`, `gemv`, `ger`, `geam` and cuBLASLt's `matmul`.

use device::Result;
use device::context::{Computation, Operands};
use num_complex::Complex64;

use crate::number::Number;
use crate::{Epilogue, Format, Matrix, Scalar};

/// `d = epilogue(alpha a b + beta c)`, for each member of a batch. What is multiplied by zero is not read.
pub struct Product {
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub beta: Scalar,
    pub c: Matrix,
    /// If there is none, the result replaces `c`.
    pub d: Option<Matrix>,
    pub batch: u64,
    pub epilogue: Epilogue,
}

/// `result = alpha a + beta b`, likewise.
pub struct Sum {
    pub terms: [(Scalar, Matrix); 2],
    pub result: Matrix,
    pub batch: u64,
}

impl Product {
    pub fn computation(self) -> Computation {
        Computation::new(move |memory| match self.a.format {
            _ if self.c.is_empty() || self.batch == 0 => Ok(()),
            Format::F16 | Format::Bf16 | Format::F32 => self.run::<f32>(memory),
            Format::F64 | Format::I8 | Format::I32 | Format::I64 => self.run::<f64>(memory),
            Format::C32 | Format::C64 => self.run::<Complex64>(memory),
        })
    }

    fn run<T: Number>(&self, memory: &mut Operands) -> Result {
        let alpha: T = self.alpha.read(memory)?;
        let beta: T = self.beta.read(memory)?;
        let has_product = !alpha.is_zero() && self.a.columns > 0;
        if !has_product && beta.is_one() && self.d.is_none() {
            return Ok(());
        }
        let sizes = [self.a.rows, self.a.columns, self.b.columns].map(|size| size as usize);
        for number in 0..self.batch {
            let result = self.d.unwrap_or(self.c).member(memory, number)?;
            let mut values = match beta.is_zero() {
                true => result.zeros(memory)?,
                false => self.c.member(memory, number)?.read(memory)?,
            };
            if !beta.is_zero() && !beta.is_one() {
                values.iter_mut().for_each(|value| *value *= beta);
            }
            if has_product {
                let a = self.a.member(memory, number)?.read(memory)?;
                let b = self.b.member(memory, number)?.read(memory)?;
                T::add_product(sizes, alpha, &a, &b, &mut values);
            }
            self.epilogue.apply(memory, number, [self.a, self.b], &mut values)?;
            result.write(memory, &values)?;
        }
        Ok(())
    }
}

impl Sum {
    pub fn computation(self) -> Computation {
        Computation::new(move |memory| match self.result.format {
            _ if self.result.is_empty() => Ok(()),
            Format::C32 | Format::C64 => self.run::<Complex64>(memory),
            _ => self.run::<f64>(memory),
        })
    }

    fn run<T: Number>(&self, memory: &mut Operands) -> Result {
        for number in 0..self.batch {
            let result = self.result.member(memory, number)?;
            let mut sums: Vec<T> = result.zeros(memory)?;
            for (factor, matrix) in &self.terms {
                let factor: T = factor.read(memory)?;
                if !factor.is_zero() {
                    let values: Vec<T> = matrix.member(memory, number)?.read(memory)?;
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
                }
            }
            result.write(memory, &sums)?;
        }
        Ok(())
    }
}
