//! Givens rotations, and Gentleman's modified ones, as BLAS defines them (Lawson, Hanson, Kincaid and Krogh, 1979).

use device::Result;
use device::context::{Computation, Operands};
use num_complex::Complex64;

use crate::{Matrix, Scalar};

/// A modified rotation keeps its weights within this factor's square of 1.
const RESCALING: f64 = 4096.0;

/// Makes a rotation from its first arguments. It gives a value for each argument that is to be written.
pub type Maker = fn(&[Complex64]) -> Vec<Option<Complex64>>;

/// `rot`.
pub fn rotate(x: Matrix, y: Matrix, cosine: Scalar, sine: Scalar) -> Computation {
    Computation::new(move |memory| {
        let cosine: Complex64 = cosine.read(memory)?;
        let sine: Complex64 = sine.read(memory)?;
        transform(memory, x, y, [cosine, -sine.conj(), sine, cosine])
    })
}

/// `rotm`. The first parameter says which of the others are implied.
pub fn rotate_modified(x: Matrix, y: Matrix, [flag, entries @ ..]: [Scalar; 5]) -> Computation {
    Computation::new(move |memory| {
        let Some(implied) = implied_entries(flag.read(memory)?) else { return Ok(()) };
        let mut matrix = [Complex64::ZERO; 4];
        for index in 0..4 {
            matrix[index] = implied[index].map_or_else(|| entries[index].read(memory), |entry| Ok(entry.into()))?;
        }
        transform(memory, x, y, matrix)
    })
}

/// For `arguments` on the device, of which so many are `inputs`.
pub fn make(maker: Maker, arguments: Vec<Matrix>, inputs: usize) -> Computation {
    Computation::new(move |memory| {
        let given = arguments[..inputs].iter().map(|argument| Scalar::OnDevice(*argument).read(memory));
        let results = maker(&given.collect::<Result<Vec<_>>>()?);
        let mut written = arguments.iter().zip(results).filter_map(|(argument, result)| Some((argument, result?)));
        written.try_for_each(|(argument, result)| argument.write(memory, &[result]))
    })
}

/// `rotg`, for the real `a`, `b`, `c` and `s`.
pub fn real_givens(given: &[Complex64]) -> Vec<Option<Complex64>> {
    let [a, b] = [given[0].re, given[1].re];
    let r = a.hypot(b).copysign(if a.abs() > b.abs() { a } else { b });
    let [cosine, sine] = if r == 0.0 { [1.0, 0.0] } else { [a / r, b / r] };
    let z = match cosine {
        _ if a.abs() > b.abs() || r == 0.0 => sine,
        0.0 => 1.0,
        _ => cosine.recip(),
    };
    [r, z, cosine, sine].map(|value| Some(value.into())).into()
}

/// The same for complex ones.
pub fn complex_givens(given: &[Complex64]) -> Vec<Option<Complex64>> {
    let [a, b] = [given[0], given[1]];
    if a == Complex64::ZERO {
        return vec![Some(b), None, Some(Complex64::ZERO), Some(Complex64::ONE)];
    }
    let length = a.norm().hypot(b.norm());
    let phase = a / a.norm();
    vec![Some(phase * length), None, Some((a.norm() / length).into()), Some(phase * b.conj() / length)]
}

/// `rotmg`, for `d1`, `d2`, `x1`, `y1` and the five parameters.
pub fn modified_givens(given: &[Complex64]) -> Vec<Option<Complex64>> {
    let [d1, d2, x1, y1] = [0, 1, 2, 3].map(|index| given[index].re);
    let [first, second] = [d1 * x1 * x1, d2 * y1 * y1];
    let (mut flag, mut weights, mut x, mut matrix) = if d1 >= 0.0 && d2 * y1 == 0.0 {
        return vec![None, None, None, None, Some((-2.0).into())];
    } else if d1 >= 0.0 && first.abs() > second.abs() {
        let growth = 1.0 + second / first;
        (0.0, [d1 / growth, d2 / growth], x1 * growth, [1.0, -y1 / x1, d2 * y1 / (d1 * x1), 1.0])
    } else if d1 >= 0.0 && second >= 0.0 {
        let growth = 1.0 + first / second;
        (1.0, [d2 / growth, d1 / growth], y1 * growth, [d1 * x1 / (d2 * y1), -1.0, 1.0, x1 / y1])
    } else {
        (-1.0, [0.0; 2], 0.0, [0.0; 4])
    };
    for (row, weight) in weights.iter_mut().enumerate() {
        while weight.is_normal() && weight.abs().max(weight.abs().recip()) >= RESCALING * RESCALING {
            let factor = if weight.abs() > 1.0 { RESCALING } else { RESCALING.recip() };
            flag = -1.0;
            *weight /= factor * factor;
            matrix[row] *= factor;
            matrix[row + 2] *= factor;
            x *= if row == 0 { factor } else { 1.0 };
        }
    }
    let implied = implied_entries(flag).unwrap_or_default();
    let entries = matrix.into_iter().zip(implied).map(|(entry, implied)| implied.is_none().then_some(entry));
    let results = [Some(weights[0]), Some(weights[1]), Some(x), None, Some(flag)].into_iter().chain(entries);
    results.map(|result| result.map(Complex64::from)).collect()
}

/// By columns; `None` for the identity.
fn implied_entries(flag: f64) -> Option<[Option<f64>; 4]> {
    match flag {
        -2.0 => None,
        0.0 => Some([Some(1.0), None, None, Some(1.0)]),
        0.0.. => Some([None, Some(-1.0), Some(1.0), None]),
        _ => Some([None; 4]),
    }
}

/// Multiplies each pair of elements by a matrix that is given by columns.
fn transform(memory: &mut Operands, x: Matrix, y: Matrix, [h11, h21, h12, h22]: [Complex64; 4]) -> Result {
    let pairs = x.read::<Complex64>(memory)?.into_iter().zip(y.read::<Complex64>(memory)?);
    let (xs, ys): (Vec<_>, Vec<_>) = pairs.map(|(x, y)| (h11 * x + h12 * y, h21 * x + h22 * y)).unzip();
    x.write(memory, &xs)?;
    y.write(memory, &ys)
}
