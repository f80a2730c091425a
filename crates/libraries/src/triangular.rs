//! Triangular systems: `trsm` and `trsv`.

use device::Result;
use device::context::{Computation, Operands};
use num_complex::Complex64;

use crate::number::Number;
use crate::{Matrix, Scalar};

/// Replaces `b` with the `x` for which `a x = alpha b`, in each member of a batch. Only one triangle of `a` is read.
pub struct Solve {
    pub alpha: Scalar,
    pub a: Matrix,
    pub is_lower: bool,
    /// The diagonal is taken to be ones, and is not read.
    pub has_unit_diagonal: bool,
    pub b: Matrix,
    pub batch: u64,
}

impl Solve {
    /// The same for `x a = alpha b`.
    pub fn on_the_right(self) -> Solve {
        Solve { a: self.a.transposed(), is_lower: !self.is_lower, b: self.b.transposed(), ..self }
    }

    pub fn computation(self) -> Computation {
        Computation::new(move |memory| match self.b.format.is_complex() {
            _ if self.b.is_empty() => Ok(()),
            true => self.run::<Complex64>(memory),
            false => self.run::<f64>(memory),
        })
    }

    fn run<T: Number>(&self, memory: &mut Operands) -> Result {
        let alpha: T = self.alpha.read(memory)?;
        for number in 0..self.batch {
            let b = self.b.member(memory, number)?;
            let mut x: Vec<T> = if alpha.is_zero() { b.zeros(memory)? } else { b.read(memory)? };
            if !alpha.is_zero() {
                x.iter_mut().for_each(|value| *value *= alpha);
                let a = self.a.member(memory, number)?;
                self.substitute(memory, a, &mut x)?;
            }
            b.write(memory, &x)?;
        }
        Ok(())
    }

    /// A column of `a` at a time, from the corner that has only one unknown.
    fn substitute<T: Number>(&self, memory: &mut Operands, a: Matrix, x: &mut [T]) -> Result {
        for step in 0..a.rows {
            let index = if self.is_lower { step } else { a.rows - 1 - step };
            let others = if self.is_lower { index + 1..a.rows } else { 0..index };
            let factors: Vec<T> = a.part_of_column(index, others.clone()).read(memory)?;
            let diagonal = match self.has_unit_diagonal {
                true => T::one(),
                false => a.part_of_column(index, index..index + 1).read(memory)?[0],
            };
            for column in x.chunks_mut(a.rows as usize) {
                column[index as usize] /= diagonal;
                let known = column[index as usize];
                let unknown = column[others.start as usize..].iter_mut();
                unknown.zip(&factors).for_each(|(value, factor)| *value -= *factor * known);
            }
        }
        Ok(())
    }
}
