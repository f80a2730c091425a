//! What cuBLASLt does to a product before it stores it.

use device::Result;
use device::context::Operands;

use crate::Matrix;
use crate::number::Number;

/// The constants of GELU's approximation by `tanh` (Hendrycks and Gimpel, 2016), which cuBLASLt uses.
const GELU_SCALE: f64 = 0.797_884_560_802_865_4;
const GELU_CUBE: f64 = 0.044715;

/// The steps that follow a product. By default there are none.
#[derive(Clone, Copy, Default)]
pub struct Epilogue {
    pub bias: Option<(Bias, Matrix)>,
    pub activation: Option<Activation>,
}

/// What is done with the vector of biases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bias {
    /// It is added to each column, before the activation.
    Added,
    /// It gets the sums of the result's rows, after the activation.
    SumOfResult,
    /// It gets the sums of A's rows, or of B's columns.
    SumOfA,
    SumOfB,
}

/// A function of each element. A matrix here is what the forward pass keeps for the backward one: GELU's input, or a bit
/// for each element that ReLU let through, with eight rows to a byte.
#[derive(Clone, Copy)]
pub enum Activation {
    Relu(Option<Matrix>),
    Gelu(Option<Matrix>),
    ReluGradient(Matrix),
    GeluGradient(Matrix),
}

impl Epilogue {
    /// `values` are the product of the members of `a` and `b` that have this `number`.
    pub(crate) fn apply<T: Number>(
        &self,
        memory: &mut Operands,
        number: u64,
        [a, b]: [Matrix; 2],
        values: &mut [T],
    ) -> Result {
        let rows = a.rows as usize;
        if let Some((Bias::Added, vector)) = self.bias {
            let biases: Vec<T> = vector.member(memory, number)?.read(memory)?;
            values.chunks_mut(rows).for_each(|column| add(column, &biases));
        }
        if let Some(activation) = self.activation {
            activation.apply(memory, number, rows, values)?;
        }
        let Some((bias, vector)) = self.bias else { return Ok(()) };
        let terms: &[T] = match bias {
            Bias::Added => return Ok(()),
            Bias::SumOfResult => values,
            Bias::SumOfA => &a.member(memory, number)?.read(memory)?,
            Bias::SumOfB => &b.transposed().member(memory, number)?.read(memory)?,
        };
        let mut sums = vec![T::zero(); vector.rows as usize];
        terms.chunks(sums.len()).for_each(|column| add(&mut sums, column));
        vector.member(memory, number)?.write(memory, &sums)
    }
}

impl Activation {
    fn apply<T: Number>(self, memory: &mut Operands, number: u64, rows: usize, values: &mut [T]) -> Result {
        match self {
            Activation::Relu(kept) => {
                if let Some(mask) = kept {
                    let byte = |eight: &[T]| eight.iter().rfold(0, |byte, it| byte << 1 | u8::from(it.real() > 0.0));
                    let bytes = values.chunks(rows).flat_map(|column| column.chunks(8).map(byte)).collect();
                    let region = mask.member(memory, number)?.region();
                    memory.write(mask.name, region, bytes)?;
                }
                // Unlike `max`, this keeps the NaN that stands for an undefined value.
                values.iter_mut().filter(|value| value.real() < 0.0).for_each(|value| value.set_zero());
            }
            Activation::Gelu(kept) => {
                if let Some(inputs) = kept {
                    inputs.member(memory, number)?.write(memory, values)?;
                }
                values.iter_mut().for_each(|value| *value = T::of_real(gelu(value.real())));
            }
            Activation::ReluGradient(mask) => {
                let region = mask.member(memory, number)?.region();
                let bytes = memory.read(mask.name, &region)?;
                for (column, bytes) in values.chunks_mut(rows).zip(bytes.chunks(rows.div_ceil(8))) {
                    let blocked = column.iter_mut().enumerate().filter(|(row, _)| bytes[row / 8] >> (row % 8) & 1 == 0);
                    blocked.for_each(|(_, value)| value.set_zero());
                }
            }
            Activation::GeluGradient(inputs) => {
                let inputs: Vec<T> = inputs.member(memory, number)?.read(memory)?;
                values.iter_mut().zip(inputs).for_each(|(value, input)| *value *= T::of_real(gelu_slope(input.real())));
            }
        }
        Ok(())
    }
}

fn add<T: Number>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += *term);
}

fn gelu_tanh(x: f64) -> f64 {
    (GELU_SCALE * (x + GELU_CUBE * x * x * x)).tanh()
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + gelu_tanh(x))
}

fn gelu_slope(x: f64) -> f64 {
    let tanh = gelu_tanh(x);
    0.5 * (1.0 + tanh) + 0.5 * x * (1.0 - tanh * tanh) * GELU_SCALE * (1.0 + 3.0 * GELU_CUBE * x * x)
}
