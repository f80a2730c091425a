//! Level 1. A length that is not positive means no elements, and so does such an increment for a lone vector.

use device::context::Handle;
use device::{Code, Result, require};
use libraries::rotations::{self, Maker};
use libraries::vectors::{self, Reduction};
use libraries::{Format, Matrix};

use super::API;
use super::arguments::{DataType, Stored, host_scalar, not_on_host};
use super::handles::Blas;
use crate::foreign::Ptr;

fn lone(n: impl Into<i64>, x: Stored) -> Matrix {
    x.vector("x", if x.leading > 0 { n.into().max(0) as u64 } else { 0 })
}

fn pair(n: impl Into<i64>, x: Stored, y: Stored) -> Result<[Matrix; 2]> {
    require(x.format == y.format, Code::NotSupported)?;
    let length = n.into().max(0) as u64;
    Ok([x.vector("x", length), y.vector("y", length)])
}

/// A result for the host makes the call wait, unless there are no elements.
fn reduce(handle: Handle, reduction: Reduction, x: Matrix, format: Format, result: Ptr<u8>) -> Result {
    let blas = Blas::of(handle)?;
    if blas.has_device_pointers {
        return blas.issue(vectors::reduce(reduction, x, format, Some(result.address())));
    }
    let answer = match x.rows {
        0 => vec![0; format.bytes() as usize],
        _ => blas.wait_for(vectors::reduce(reduction, x, format, None))?,
    };
    result.set_all(&answer).map_err(|_| not_on_host("the result"))
}

fn axpy(handle: Handle, (format, alpha): (Format, Ptr<u8>), [x, y]: [Matrix; 2]) -> Result {
    let blas = Blas::of(handle)?;
    blas.issue(vectors::add_multiple(blas.scalar("alpha", format, alpha)?, x, y))
}

fn scal(handle: Handle, (format, alpha): (Format, Ptr<u8>), x: Matrix) -> Result {
    let blas = Blas::of(handle)?;
    blas.issue(vectors::scale(blas.scalar("alpha", format, alpha)?, x))
}

fn rot(handle: Handle, [x, y]: [Matrix; 2], cosine: (Format, Ptr<u8>), sine: (Format, Ptr<u8>)) -> Result {
    let blas = Blas::of(handle)?;
    blas.issue(rotations::rotate(x, y, blas.scalar("c", cosine.0, cosine.1)?, blas.scalar("s", sine.0, sine.1)?))
}

/// The five elements of a modified rotation.
fn parameters(format: Format, first: Ptr<u8>) -> [Ptr<u8>; 5] {
    std::array::from_fn(|index| first.skip(index * format.bytes() as usize))
}

fn rotm(handle: Handle, [x, y]: [Matrix; 2], format: Format, first: Ptr<u8>) -> Result {
    let blas = Blas::of(handle)?;
    let [flag, h11, h21, h12, h22] = parameters(format, first).map(|pointer| blas.scalar("param", format, pointer));
    blas.issue(rotations::rotate_modified(x, y, [flag?, h11?, h21?, h12?, h22?]))
}

/// Of the `arguments`, so many are `inputs`. On the host it is no work for the device.
fn make_rotation(handle: Handle, maker: Maker, arguments: &[(Format, Ptr<u8>)], inputs: usize) -> Result {
    const NAME: &str = "an argument";
    let blas = Blas::of(handle)?;
    if blas.has_device_pointers {
        let scalars = arguments.iter().map(|(format, pointer)| Matrix::scalar(NAME, *format, pointer.address()));
        return blas.issue(rotations::make(maker, scalars.collect(), inputs));
    }
    let given = arguments[..inputs].iter().map(|&(format, pointer)| host_scalar(NAME, format, pointer));
    for ((format, pointer), result) in arguments.iter().zip(maker(&given.collect::<Result<Vec<_>>>()?)) {
        result.map_or(Ok(()), |result| pointer.set_all(&format.bytes_of(result)))?;
    }
    Ok(())
}

fn index_format<Int>() -> Format {
    if size_of::<Int>() == 4 { Format::I32 } else { Format::I64 }
}

routines! {
    fn<data> cublasSaxpy_v2<F32> | cublasDaxpy_v2<F64> | cublasCaxpy_v2<C32> | cublasZaxpy_v2<C64>(
        handle: Handle, n: Int, alpha: Ptr<u8>, x: u64, incx: Int, y: u64, incy: Int
    ) {
        axpy(handle, (data, alpha), pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?)
    }

    fn cublasAxpyEx(
        handle: Handle, n: Int, alpha: Ptr<u8>, alpha_type: DataType,
        x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int
    ) {
        let both = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        axpy(handle, (alpha_type.format()?, alpha), both)
    }

    fn<data, scalar> cublasSscal_v2<F32, F32> | cublasDscal_v2<F64, F64> | cublasCscal_v2<C32, C32>
        | cublasZscal_v2<C64, C64> | cublasCsscal_v2<C32, F32> | cublasZdscal_v2<C64, F64>(
        handle: Handle, n: Int, alpha: Ptr<u8>, x: u64, incx: Int
    ) {
        scal(handle, (scalar, alpha), lone(n, Stored::at(data, x, incx)))
    }

    fn cublasScalEx(handle: Handle, n: Int, alpha: Ptr<u8>, alpha_type: DataType, x: u64, x_type: DataType, incx: Int) {
        scal(handle, (alpha_type.format()?, alpha), lone(n, Stored::at(x_type.format()?, x, incx)))
    }

    fn<data> cublasScopy_v2<F32> | cublasDcopy_v2<F64> | cublasCcopy_v2<C32> | cublasZcopy_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int
    ) {
        let [x, y] = pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?;
        Blas::of(handle)?.issue(vectors::copy(x, y))
    }

    fn cublasCopyEx(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int) {
        let [x, y] = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        Blas::of(handle)?.issue(vectors::copy(x, y))
    }

    fn<data> cublasSswap_v2<F32> | cublasDswap_v2<F64> | cublasCswap_v2<C32> | cublasZswap_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int
    ) {
        let [x, y] = pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?;
        Blas::of(handle)?.issue(vectors::swap(x, y))
    }

    fn cublasSwapEx(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int) {
        let [x, y] = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        Blas::of(handle)?.issue(vectors::swap(x, y))
    }

    fn<data> cublasSdot_v2<F32> | cublasDdot_v2<F64> | cublasCdotu_v2<C32> | cublasZdotu_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int, result: Ptr<u8>
    ) {
        let [x, y] = pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?;
        reduce(handle, Reduction::Dot(y), x, data, result)
    }

    fn<data> cublasCdotc_v2<C32> | cublasZdotc_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int, result: Ptr<u8>
    ) {
        let [x, y] = pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?;
        reduce(handle, Reduction::Dot(y), x.conjugated(), data, result)
    }

    fn cublasDotEx(
        handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int,
        result: Ptr<u8>, result_type: DataType
    ) {
        let [x, y] = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        reduce(handle, Reduction::Dot(y), x, result_type.format()?, result)
    }

    fn cublasDotcEx(
        handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int,
        result: Ptr<u8>, result_type: DataType
    ) {
        let [x, y] = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        reduce(handle, Reduction::Dot(y), x.conjugated(), result_type.format()?, result)
    }

    fn<data, real> cublasSnrm2_v2<F32, F32> | cublasDnrm2_v2<F64, F64> | cublasScnrm2_v2<C32, F32>
        | cublasDznrm2_v2<C64, F64>(handle: Handle, n: Int, x: u64, incx: Int, result: Ptr<u8>) {
        reduce(handle, Reduction::Norm, lone(n, Stored::at(data, x, incx)), real, result)
    }

    fn cublasNrm2Ex(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, result: Ptr<u8>, real: DataType) {
        reduce(handle, Reduction::Norm, lone(n, Stored::at(x_type.format()?, x, incx)), real.format()?, result)
    }

    fn<data, real> cublasSasum_v2<F32, F32> | cublasDasum_v2<F64, F64> | cublasScasum_v2<C32, F32>
        | cublasDzasum_v2<C64, F64>(handle: Handle, n: Int, x: u64, incx: Int, result: Ptr<u8>) {
        reduce(handle, Reduction::SumOfMagnitudes, lone(n, Stored::at(data, x, incx)), real, result)
    }

    fn cublasAsumEx(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, result: Ptr<u8>, real: DataType) {
        let x = lone(n, Stored::at(x_type.format()?, x, incx));
        reduce(handle, Reduction::SumOfMagnitudes, x, real.format()?, result)
    }

    fn<data> cublasIsamax_v2<F32> | cublasIdamax_v2<F64> | cublasIcamax_v2<C32> | cublasIzamax_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, result: Ptr<u8>
    ) {
        reduce(handle, Reduction::IndexOfLargest, lone(n, Stored::at(data, x, incx)), index_format::<Int>(), result)
    }

    fn cublasIamaxEx(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, result: Ptr<u8>) {
        let x = lone(n, Stored::at(x_type.format()?, x, incx));
        reduce(handle, Reduction::IndexOfLargest, x, index_format::<Int>(), result)
    }

    fn<data> cublasIsamin_v2<F32> | cublasIdamin_v2<F64> | cublasIcamin_v2<C32> | cublasIzamin_v2<C64>(
        handle: Handle, n: Int, x: u64, incx: Int, result: Ptr<u8>
    ) {
        reduce(handle, Reduction::IndexOfSmallest, lone(n, Stored::at(data, x, incx)), index_format::<Int>(), result)
    }

    fn cublasIaminEx(handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, result: Ptr<u8>) {
        let x = lone(n, Stored::at(x_type.format()?, x, incx));
        reduce(handle, Reduction::IndexOfSmallest, x, index_format::<Int>(), result)
    }

    fn<data, cosine, sine> cublasSrot_v2<F32, F32, F32> | cublasDrot_v2<F64, F64, F64> | cublasCrot_v2<C32, F32, C32>
        | cublasZrot_v2<C64, F64, C64> | cublasCsrot_v2<C32, F32, F32> | cublasZdrot_v2<C64, F64, F64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int, c: Ptr<u8>, s: Ptr<u8>
    ) {
        rot(handle, pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?, (cosine, c), (sine, s))
    }

    fn cublasRotEx(
        handle: Handle, n: Int, x: u64, x_type: DataType, incx: Int, y: u64, y_type: DataType, incy: Int,
        c: Ptr<u8>, s: Ptr<u8>, scalar: DataType
    ) {
        let both = pair(n, Stored::at(x_type.format()?, x, incx), Stored::at(y_type.format()?, y, incy))?;
        rot(handle, both, (scalar.format()?.real(), c), (scalar.format()?, s))
    }

    fn<data> cublasSrotm_v2<F32> | cublasDrotm_v2<F64>(
        handle: Handle, n: Int, x: u64, incx: Int, y: u64, incy: Int, param: Ptr<u8>
    ) {
        rotm(handle, pair(n, Stored::at(data, x, incx), Stored::at(data, y, incy))?, data, param)
    }
}

fn rotg(handle: Handle, data: Format, [a, b, c, s]: [Ptr<u8>; 4]) -> Result {
    let maker = if data.is_complex() { rotations::complex_givens } else { rotations::real_givens };
    make_rotation(handle, maker, &[(data, a), (data, b), (data.real(), c), (data, s)], 2)
}

fn rotmg(handle: Handle, data: Format, inputs: [Ptr<u8>; 4], param: Ptr<u8>) -> Result {
    let arguments = inputs.into_iter().chain(parameters(data, param)).map(|pointer| (data, pointer));
    make_rotation(handle, rotations::modified_givens, &Vec::from_iter(arguments), inputs.len())
}

functions! {
    fn cublasSrotg_v2(handle: Handle, a: Ptr<u8>, b: Ptr<u8>, c: Ptr<u8>, s: Ptr<u8>) {
        rotg(handle, Format::F32, [a, b, c, s])
    }

    fn cublasDrotg_v2(handle: Handle, a: Ptr<u8>, b: Ptr<u8>, c: Ptr<u8>, s: Ptr<u8>) {
        rotg(handle, Format::F64, [a, b, c, s])
    }

    fn cublasCrotg_v2(handle: Handle, a: Ptr<u8>, b: Ptr<u8>, c: Ptr<u8>, s: Ptr<u8>) {
        rotg(handle, Format::C32, [a, b, c, s])
    }

    fn cublasZrotg_v2(handle: Handle, a: Ptr<u8>, b: Ptr<u8>, c: Ptr<u8>, s: Ptr<u8>) {
        rotg(handle, Format::C64, [a, b, c, s])
    }

    fn cublasSrotmg_v2(handle: Handle, d1: Ptr<u8>, d2: Ptr<u8>, x1: Ptr<u8>, y1: Ptr<u8>, param: Ptr<u8>) {
        rotmg(handle, Format::F32, [d1, d2, x1, y1], param)
    }

    fn cublasDrotmg_v2(handle: Handle, d1: Ptr<u8>, d2: Ptr<u8>, x1: Ptr<u8>, y1: Ptr<u8>, param: Ptr<u8>) {
        rotmg(handle, Format::F64, [d1, d2, x1, y1], param)
    }
}
