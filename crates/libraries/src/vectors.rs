//! Level 1 of BLAS, but for rotations.

use device::Result;
use device::context::{Computation, Operands};
use num_complex::Complex64;

use crate::number::Number;
use crate::{Format, Matrix, Scalar};

/// One number that sums up a vector.
#[derive(Clone, Copy)]
pub enum Reduction {
    /// With this other one.
    Dot(Matrix),
    Norm,
    /// In these three, a magnitude is `|re| + |im|`. Indices count from 1.
    SumOfMagnitudes,
    IndexOfLargest,
    IndexOfSmallest,
}

/// `y = alpha x + y`.
pub fn add_multiple(alpha: Scalar, x: Matrix, y: Matrix) -> Computation {
    fn run<T: Number>(memory: &mut Operands, alpha: Scalar, x: Matrix, y: Matrix) -> Result {
        let alpha: T = alpha.read(memory)?;
        if alpha.is_zero() {
            return Ok(());
        }
        let terms: Vec<T> = x.read(memory)?;
        let mut sums: Vec<T> = y.read(memory)?;
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += alpha * term);
        y.write(memory, &sums)
    }
    let run = if y.format.is_complex() { run::<Complex64> } else { run::<f64> };
    Computation::new(move |memory| if y.is_empty() { Ok(()) } else { run(memory, alpha, x, y) })
}

/// `x = alpha x`. A factor of zero does not clear it: a NaN stays.
pub fn scale(alpha: Scalar, x: Matrix) -> Computation {
    fn run<T: Number>(memory: &mut Operands, alpha: Scalar, x: Matrix) -> Result {
        let alpha: T = alpha.read(memory)?;
        let mut values: Vec<T> = x.read(memory)?;
        values.iter_mut().for_each(|value| *value *= alpha);
        x.write(memory, &values)
    }
    let run = if x.format.is_complex() { run::<Complex64> } else { run::<f64> };
    Computation::new(move |memory| if x.is_empty() { Ok(()) } else { run(memory, alpha, x) })
}

pub fn copy(x: Matrix, y: Matrix) -> Computation {
    Computation::new(move |memory| transfer(memory, x, y))
}

pub fn swap(x: Matrix, y: Matrix) -> Computation {
    Computation::new(move |memory| transfer(memory, x, y).and_then(|()| transfer(memory, y, x)))
}

/// The result goes to `address` on the device, or else is the computation's answer.
pub fn reduce(reduction: Reduction, x: Matrix, format: Format, address: Option<u64>) -> Computation {
    Computation::new(move |memory| {
        let result = match x.format.is_complex() {
            true => reduction.of::<Complex64>(memory, x)?,
            false => reduction.of::<f64>(memory, x)?,
        };
        match address {
            Some(address) => Matrix::scalar("the result", format, address).write(memory, &[result]),
            None => {
                memory.answer(&format.bytes_of(result));
                Ok(())
            }
        }
    })
}

fn transfer(memory: &mut Operands, from: Matrix, to: Matrix) -> Result {
    let bytes = memory.read(from.name, &from.region())?;
    memory.write(to.name, to.region(), bytes)
}

impl Reduction {
    fn of<T: Number>(self, memory: &mut Operands, x: Matrix) -> Result<Complex64> {
        let values: Vec<T> = x.read(memory)?;
        let magnitudes = values.iter().map(|value| value.complex().l1_norm());
        // The first of equals wins. So does a NaN, which may stand for an undefined value.
        let index_of_least = |sign: f64| {
            let keys = magnitudes.clone().map(|it| if it.is_nan() { f64::NEG_INFINITY } else { sign * it });
            keys.zip(1u64..).min_by(|one, other| one.0.total_cmp(&other.0)).map_or(0.0, |(_, index)| index as f64)
        };
        let real = match self {
            Reduction::Dot(y) => {
                let products = values.iter().zip(y.read::<T>(memory)?).map(|(x, y)| *x * y);
                return Ok(products.fold(T::zero(), |sum, product| sum + product).complex());
            }
            Reduction::Norm => {
                // Scaled, so that the squares neither overflow nor vanish.
                let scale = magnitudes.fold(f64::MIN_POSITIVE, f64::max).min(f64::MAX);
                scale * values.iter().fold(0.0, |sum, value| sum + (value.complex() / scale).norm_sqr()).sqrt()
            }
            Reduction::SumOfMagnitudes => magnitudes.fold(0.0, |sum, magnitude| sum + magnitude),
            Reduction::IndexOfLargest => index_of_least(-1.0),
            Reduction::IndexOfSmallest => index_of_least(1.0),
        };
        Ok(real.into())
    }
}
