//! `cublasLtMatmul` and `cublasLtMatrixTransform`.

use device::context::Handle;
use device::{Code, Result, require};
use libraries::{Activation, Bias, Complex64, Epilogue, Format, Matrix, Place, Product, Scalar, Sum};

use super::API;
use super::descriptors::{Descriptor, Layout, Matmul, Transform};
use crate::foreign::{Ptr, StreamHandle};
use crate::libraries::blas::arguments::{ComputeType, DataType, Operation, Stored, host_scalar, invalid, sizes};
use crate::libraries::{issue, refuse};

/// The bits of a `cublasLtEpilogue_t`.
const NO_EPILOGUE: i64 = 1;
const RELU: i64 = 2;
const BIAS: i64 = 4;
const RELU_GRADIENT: i64 = 8;
const BIAS_GRADIENT: i64 = 16;
const GELU: i64 = 32;
const GELU_GRADIENT: i64 = 64;
const AUX: i64 = 128;
const BIAS_GRADIENT_OF_A: i64 = 256;
const BIAS_GRADIENT_OF_B: i64 = 512;

const FILL_MODE_FULL: i64 = 2;

/// A product whose descriptors agree with each other.
pub struct Problem {
    /// A, B, C and D, after their operations.
    matrices: [Matrix; 4],
    batch: u64,
    scalars: Format,
}

impl Descriptor<Layout> {
    fn matrix(self, name: &'static str, address: u64, operation: i64) -> Result<Matrix> {
        let format = format(self.get(Layout::TYPE)?)?;
        let leading = self.get(Layout::LEADING)?;
        let stored = match self.get(Layout::BATCH_MODE)? {
            0 => Stored::strided(format, address, leading, self.get(Layout::BATCH_STRIDE)?),
            _ => Stored::listed(format, address, leading),
        };
        let order = match (self.get(Layout::ORDER)?, self.get(Layout::PLANE_OFFSET)?) {
            (0, 0) => Operation::NONE,
            (1, 0) => Operation::TRANSPOSE,
            _ => refuse("tiled or planar layouts"),
        };
        let size = sizes([self.get(Layout::ROWS)?, self.get(Layout::COLUMNS)?])?;
        Operation(operation as i32).apply(stored.matrix(name, order, size)?)
    }
}

impl Problem {
    pub fn new(matmul: Descriptor<Matmul>, layouts: [Descriptor<Layout>; 4], addresses: [u64; 4]) -> Result<Problem> {
        let input =
            |index: usize, name| layouts[index].matrix(name, addresses[index], matmul.get(Matmul::OPERATIONS[index])?);
        let [a, b, c] = [input(0, "A")?, input(1, "B")?, input(2, "C")?];
        let d = layouts[3].matrix("D", addresses[3], 0)?;
        if a.columns != b.rows || [c.size(), d.size()] != [[a.rows, b.columns]; 2] {
            let [a, b, c, d] = [a, b, c, d].map(|matrix| format!("{} by {}", matrix.rows, matrix.columns));
            return Err(invalid(format!("the sizes do not agree: A is {a}, B is {b}, C is {c} and D is {d}")));
        }
        // Unlike cuBLAS, it can scale a product of bytes down to bytes.
        let result = if d.format == Format::I8 { Format::I32 } else { d.format };
        ComputeType(matmul.get(Matmul::COMPUTE_TYPE)? as i32).scalars_for([a.format, b.format, result])?;
        let scalars = format(matmul.get(Matmul::SCALE_TYPE)?)?;
        Ok(Problem { matrices: [a, b, c, d], batch: batch(&layouts)?, scalars })
    }

    fn epilogue(&self, matmul: Descriptor<Matmul>) -> Result<Epilogue> {
        let [.., d] = self.matrices;
        let bits = matmul.get(Matmul::EPILOGUE)?;
        let format_or =
            |attribute, usual| matmul.get(attribute).and_then(|it| if it < 0 { Ok(usual) } else { format(it) });
        let bias = match bits & (BIAS | BIAS_GRADIENT | BIAS_GRADIENT_OF_A | BIAS_GRADIENT_OF_B) {
            0 => None,
            BIAS => Some(Bias::Added),
            BIAS_GRADIENT => Some(Bias::SumOfResult),
            BIAS_GRADIENT_OF_A => Some(Bias::SumOfA),
            BIAS_GRADIENT_OF_B => Some(Bias::SumOfB),
            _ => return Err(Code::NotSupported.into()),
        };
        let place =
            Place::Strided { address: matmul.get(Matmul::BIAS)? as u64, stride: matmul.get(Matmul::BIAS_STRIDE)? };
        let bias_format = format_or(Matmul::BIAS_TYPE, if d.format == Format::I8 { self.scalars } else { d.format })?;
        let length = if bias == Some(Bias::SumOfB) { d.columns } else { d.rows };
        let biases = Matrix::vector("the bias", bias_format, place, length, 1);

        // A mask's sizes count bits.
        let aux = |format, per_element: i64| {
            let leading = matmul.get(Matmul::AUX_LEADING)? / per_element;
            let stride = matmul.get(Matmul::AUX_STRIDE)? / per_element;
            let stored = Stored::strided(format, matmul.get(Matmul::AUX)? as u64, leading, stride);
            stored.matrix("the auxiliary matrix", Operation::NONE, [d.rows.div_ceil(per_element as u64), d.columns])
        };
        let mask = || aux(Format::I8, 8);
        let inputs = || aux(format_or(Matmul::AUX_TYPE, d.format)?, 1);
        let keeps = bits & AUX != 0;
        let activation =
            match bits & !(NO_EPILOGUE | AUX | BIAS | BIAS_GRADIENT | BIAS_GRADIENT_OF_A | BIAS_GRADIENT_OF_B) {
                0 => None,
                RELU => Some(Activation::Relu(keeps.then(mask).transpose()?)),
                GELU => Some(Activation::Gelu(keeps.then(inputs).transpose()?)),
                RELU_GRADIENT => Some(Activation::ReluGradient(mask()?)),
                GELU_GRADIENT => Some(Activation::GeluGradient(inputs()?)),
                _ => refuse(&format!("epilogue {bits}")),
            };
        Ok(Epilogue { bias: bias.map(|bias| (bias, biases)), activation })
    }
}

fn format(data_type: i64) -> Result<Format> {
    DataType(data_type as i32).format()
}

fn batch(layouts: &[Descriptor<Layout>]) -> Result<u64> {
    let counts = layouts.iter().map(|layout| layout.get(Layout::BATCH_COUNT)).collect::<Result<Vec<_>>>()?;
    if counts.iter().any(|count| *count != counts[0]) {
        return Err(invalid("the matrices have different batch counts".into()));
    }
    Ok(sizes([counts[0]])?[0])
}

fn scalar(name: &'static str, format: Format, pointer: Ptr<u8>, pointer_mode: i64) -> Result<Scalar> {
    match pointer_mode {
        0 => host_scalar(name, format, pointer).map(Scalar::Given),
        1 => Ok(Scalar::OnDevice(Matrix::scalar(name, format, pointer.address()))),
        _ => refuse("vectors for `alpha` or `beta`"),
    }
}

functions! {
    fn cublasLtMatmul(
        _handle: Handle, matmul: Descriptor<Matmul>,
        alpha: Ptr<u8>, a: u64, a_layout: Descriptor<Layout>, b: u64, b_layout: Descriptor<Layout>,
        beta: Ptr<u8>, c: u64, c_layout: Descriptor<Layout>, d: u64, d_layout: Descriptor<Layout>,
        _algorithm: u64, _workspace: u64, _workspace_bytes: usize, stream: StreamHandle
    ) {
        let c_layout = if c_layout.is_null() { d_layout } else { c_layout };
        let problem = Problem::new(matmul, [a_layout, b_layout, c_layout, d_layout], [a, b, c, d])?;
        if Matmul::EXTRAS.iter().any(|extra| matmul.get(*extra).is_ok_and(|value| value != 0)) {
            refuse("scaling factors, maxima or atomic counters");
        } else if matmul.get(Matmul::FILL_MODE)? != FILL_MODE_FULL {
            refuse("triangular results");
        }
        let Problem { matrices: [a, b, c, d], batch, scalars } = problem;
        let mode = matmul.get(Matmul::POINTER_MODE)?;
        let alpha = scalar("alpha", scalars, alpha, mode)?;
        let beta = scalar("beta", scalars, beta, mode)?;
        let epilogue = problem.epilogue(matmul)?;
        issue(stream, Product { alpha, a, b, beta, c, d: Some(d), batch, epilogue }.computation())
    }

    /// A matrix that is left out counts as zeros.
    fn cublasLtMatrixTransform(
        _handle: Handle, transform: Descriptor<Transform>,
        alpha: Ptr<u8>, a: u64, a_layout: Descriptor<Layout>, beta: Ptr<u8>, b: u64, b_layout: Descriptor<Layout>,
        c: u64, c_layout: Descriptor<Layout>, stream: StreamHandle
    ) {
        let result = c_layout.matrix("C", c, 0)?;
        let scalars = format(transform.get(Transform::SCALE_TYPE)?)?;
        let mode = transform.get(Transform::POINTER_MODE)?;
        let term = |[factor, name]: [&'static str; 2], pointer, address, layout: Descriptor<Layout>, operation| {
            if layout.is_null() {
                return Ok((Scalar::Given(Complex64::ZERO), result));
            }
            let matrix = layout.matrix(name, address, transform.get(operation)?)?;
            require(matrix.size() == result.size(), Code::InvalidValue)
                .map_err(|_| invalid(format!("{name} and C have different sizes")))?;
            scalar(factor, scalars, pointer, mode).map(|factor| (factor, matrix))
        };
        let terms = [
            term(["alpha", "A"], alpha, a, a_layout, Transform::OPERATIONS[0])?,
            term(["beta", "B"], beta, b, b_layout, Transform::OPERATIONS[1])?,
        ];
        issue(stream, Sum { terms, result, batch: batch(&[c_layout])? }.computation())
    }
}
