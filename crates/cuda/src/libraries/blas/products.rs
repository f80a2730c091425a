//! `gemm`, `gemv`, `ger` and `geam`, in all their forms.

use device::Result;
use device::context::Handle;
use libraries::{Complex64, Epilogue, Format, Matrix, Product, Scalar, Sum};

use super::API;
use super::arguments::{ComputeType, DataType, Operation, Stored, sizes};
use super::handles::Blas;
use crate::foreign::Ptr;

/// The format of `alpha` and `beta`, and the pointers to them.
type Factors = (Format, [Ptr<u8>; 2]);

fn multiply(handle: Handle, (format, [alpha, beta]): Factors, [a, b, c]: [Matrix; 3], batch: u64) -> Result {
    let blas = Blas::of(handle)?;
    if c.size().contains(&0) || batch == 0 {
        return Ok(());
    }
    let alpha = blas.scalar("alpha", format, alpha)?;
    let beta = blas.scalar("beta", format, beta)?;
    blas.issue(Product { alpha, a, b, beta, c, d: None, batch, epilogue: Epilogue::default() }.computation())
}

fn gemm(
    handle: Handle,
    operations: [Operation; 2],
    [m, n, k, batch]: [u64; 4],
    factors: Factors,
    [a, b, c]: [Stored; 3],
) -> Result {
    let a = a.matrix("A", operations[0], [m, k])?;
    let b = b.matrix("B", operations[1], [k, n])?;
    multiply(handle, factors, [a, b, c.matrix("C", Operation::NONE, [m, n])?], batch)
}

/// For the forms whose formats are arguments.
fn gemm_ex(
    handle: Handle,
    operations: [Operation; 2],
    sizes: [u64; 4],
    (compute, pointers): (ComputeType, [Ptr<u8>; 2]),
    matrices: [Stored; 3],
) -> Result {
    let format = compute.scalars_for(matrices.map(|matrix| matrix.format))?;
    gemm(handle, operations, sizes, (format, pointers), matrices)
}

fn gemv(
    handle: Handle,
    operation: Operation,
    [m, n, batch]: [u64; 3],
    factors: Factors,
    [a, x, y]: [Stored; 3],
) -> Result {
    let a = a.matrix("A", operation, if operation.transposes() { [n, m] } else { [m, n] })?;
    let vectors = [x.vector("x", a.columns), y.proper_vector("y", a.rows)?];
    // Unlike `gemm`, it does not scale its result if there is nothing to sum.
    multiply(handle, factors, [a, vectors[0], vectors[1]], if a.columns == 0 { 0 } else { batch })
}

/// `a = alpha x y' + a`, where `operation` makes a row of `y`.
fn ger(handle: Handle, operation: Operation, [m, n]: [u64; 2], alpha: Ptr<u8>, [x, y, a]: [Stored; 3]) -> Result {
    let blas = Blas::of(handle)?;
    let product = Product {
        alpha: blas.scalar("alpha", a.format, alpha)?,
        a: x.proper_vector("x", m)?,
        b: operation.apply(y.proper_vector("y", n)?)?,
        beta: Scalar::Given(Complex64::ONE),
        c: a.matrix("A", Operation::NONE, [m, n])?,
        d: None,
        batch: 1,
        epilogue: Epilogue::default(),
    };
    blas.issue(product.computation())
}

routines! {
    fn<data> cublasHgemm<F16> | cublasSgemm_v2<F32> | cublasDgemm_v2<F64> | cublasCgemm_v2<C32> | cublasZgemm_v2<C64>
        | cublasCgemm3m<C32> | cublasZgemm3m<C64>(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, b: u64, ldb: Int, beta: Ptr<u8>, c: u64, ldc: Int
    ) {
        let matrices = [Stored::at(data, a, lda), Stored::at(data, b, ldb), Stored::at(data, c, ldc)];
        gemm(handle, [transa, transb], sizes([m, n, k, 1])?, (data, [alpha, beta]), matrices)
    }

    fn<data> cublasHgemmBatched<F16> | cublasSgemmBatched<F32> | cublasDgemmBatched<F64> | cublasCgemmBatched<C32>
        | cublasZgemmBatched<C64> | cublasCgemm3mBatched<C32>(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, b: u64, ldb: Int, beta: Ptr<u8>, c: u64, ldc: Int, batch: Int
    ) {
        let matrices = [Stored::listed(data, a, lda), Stored::listed(data, b, ldb), Stored::listed(data, c, ldc)];
        gemm(handle, [transa, transb], sizes([m, n, k, batch])?, (data, [alpha, beta]), matrices)
    }

    fn<data> cublasHgemmStridedBatched<F16> | cublasSgemmStridedBatched<F32> | cublasDgemmStridedBatched<F64>
        | cublasCgemmStridedBatched<C32> | cublasZgemmStridedBatched<C64> | cublasCgemm3mStridedBatched<C32>(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, stride_a: i64, b: u64, ldb: Int, stride_b: i64,
        beta: Ptr<u8>, c: u64, ldc: Int, stride_c: i64, batch: Int
    ) {
        let a = Stored::strided(data, a, lda, stride_a);
        let b = Stored::strided(data, b, ldb, stride_b);
        let c = Stored::strided(data, c, ldc, stride_c);
        gemm(handle, [transa, transb], sizes([m, n, k, batch])?, (data, [alpha, beta]), [a, b, c])
    }

    fn cublasSgemmEx | cublasCgemmEx | cublasCgemm3mEx(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, a_type: DataType, lda: Int, b: u64, b_type: DataType, ldb: Int,
        beta: Ptr<u8>, c: u64, c_type: DataType, ldc: Int
    ) {
        let a = Stored::at(a_type.format()?, a, lda);
        let b = Stored::at(b_type.format()?, b, ldb);
        let c = Stored::at(c_type.format()?, c, ldc);
        gemm_ex(handle, [transa, transb], sizes([m, n, k, 1])?, (ComputeType::SINGLE, [alpha, beta]), [a, b, c])
    }

    fn cublasGemmEx(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, a_type: DataType, lda: Int, b: u64, b_type: DataType, ldb: Int,
        beta: Ptr<u8>, c: u64, c_type: DataType, ldc: Int, compute: ComputeType
    ) {
        let a = Stored::at(a_type.format()?, a, lda);
        let b = Stored::at(b_type.format()?, b, ldb);
        let c = Stored::at(c_type.format()?, c, ldc);
        gemm_ex(handle, [transa, transb], sizes([m, n, k, 1])?, (compute, [alpha, beta]), [a, b, c])
    }

    fn cublasGemmBatchedEx(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int,
        alpha: Ptr<u8>, a: u64, a_type: DataType, lda: Int, b: u64, b_type: DataType, ldb: Int,
        beta: Ptr<u8>, c: u64, c_type: DataType, ldc: Int, batch: Int, compute: ComputeType
    ) {
        let a = Stored::listed(a_type.format()?, a, lda);
        let b = Stored::listed(b_type.format()?, b, ldb);
        let c = Stored::listed(c_type.format()?, c, ldc);
        gemm_ex(handle, [transa, transb], sizes([m, n, k, batch])?, (compute, [alpha, beta]), [a, b, c])
    }

    fn cublasGemmStridedBatchedEx(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int, k: Int, alpha: Ptr<u8>,
        a: u64, a_type: DataType, lda: Int, stride_a: i64, b: u64, b_type: DataType, ldb: Int, stride_b: i64,
        beta: Ptr<u8>, c: u64, c_type: DataType, ldc: Int, stride_c: i64, batch: Int, compute: ComputeType
    ) {
        let a = Stored::strided(a_type.format()?, a, lda, stride_a);
        let b = Stored::strided(b_type.format()?, b, ldb, stride_b);
        let c = Stored::strided(c_type.format()?, c, ldc, stride_c);
        gemm_ex(handle, [transa, transb], sizes([m, n, k, batch])?, (compute, [alpha, beta]), [a, b, c])
    }

    fn<data> cublasSgemv_v2<F32> | cublasDgemv_v2<F64> | cublasCgemv_v2<C32> | cublasZgemv_v2<C64>(
        handle: Handle, trans: Operation, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, x: u64, incx: Int, beta: Ptr<u8>, y: u64, incy: Int
    ) {
        let operands = [Stored::at(data, a, lda), Stored::at(data, x, incx), Stored::at(data, y, incy)];
        gemv(handle, trans, sizes([m, n, 1])?, (data, [alpha, beta]), operands)
    }

    fn<input, scalar, output> cublasSgemvBatched<F32, F32, F32> | cublasDgemvBatched<F64, F64, F64>
        | cublasCgemvBatched<C32, C32, C32> | cublasZgemvBatched<C64, C64, C64>
        | cublasHSHgemvBatched<F16, F32, F16> | cublasHSSgemvBatched<F16, F32, F32>
        | cublasTSTgemvBatched<Bf16, F32, Bf16> | cublasTSSgemvBatched<Bf16, F32, F32>(
        handle: Handle, trans: Operation, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, x: u64, incx: Int, beta: Ptr<u8>, y: u64, incy: Int, batch: Int
    ) {
        let operands = [Stored::listed(input, a, lda), Stored::listed(input, x, incx), Stored::listed(output, y, incy)];
        gemv(handle, trans, sizes([m, n, batch])?, (scalar, [alpha, beta]), operands)
    }

    fn<input, scalar, output> cublasSgemvStridedBatched<F32, F32, F32> | cublasDgemvStridedBatched<F64, F64, F64>
        | cublasCgemvStridedBatched<C32, C32, C32> | cublasZgemvStridedBatched<C64, C64, C64>
        | cublasHSHgemvStridedBatched<F16, F32, F16> | cublasHSSgemvStridedBatched<F16, F32, F32>
        | cublasTSTgemvStridedBatched<Bf16, F32, Bf16> | cublasTSSgemvStridedBatched<Bf16, F32, F32>(
        handle: Handle, trans: Operation, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, stride_a: i64, x: u64, incx: Int, stride_x: i64,
        beta: Ptr<u8>, y: u64, incy: Int, stride_y: i64, batch: Int
    ) {
        let a = Stored::strided(input, a, lda, stride_a);
        let x = Stored::strided(input, x, incx, stride_x);
        let y = Stored::strided(output, y, incy, stride_y);
        gemv(handle, trans, sizes([m, n, batch])?, (scalar, [alpha, beta]), [a, x, y])
    }

    fn<data> cublasSger_v2<F32> | cublasDger_v2<F64> | cublasCgerc_v2<C32> | cublasZgerc_v2<C64>(
        handle: Handle, m: Int, n: Int, alpha: Ptr<u8>, x: u64, incx: Int, y: u64, incy: Int, a: u64, lda: Int
    ) {
        let operands = [Stored::at(data, x, incx), Stored::at(data, y, incy), Stored::at(data, a, lda)];
        ger(handle, Operation::ADJOINT, sizes([m, n])?, alpha, operands)
    }

    fn<data> cublasCgeru_v2<C32> | cublasZgeru_v2<C64>(
        handle: Handle, m: Int, n: Int, alpha: Ptr<u8>, x: u64, incx: Int, y: u64, incy: Int, a: u64, lda: Int
    ) {
        let operands = [Stored::at(data, x, incx), Stored::at(data, y, incy), Stored::at(data, a, lda)];
        ger(handle, Operation::TRANSPOSE, sizes([m, n])?, alpha, operands)
    }

    fn<data> cublasSgeam<F32> | cublasDgeam<F64> | cublasCgeam<C32> | cublasZgeam<C64>(
        handle: Handle, transa: Operation, transb: Operation, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, beta: Ptr<u8>, b: u64, ldb: Int, c: u64, ldc: Int
    ) {
        let matrices = [Stored::at(data, a, lda), Stored::at(data, b, ldb), Stored::at(data, c, ldc)];
        geam(handle, [transa, transb], sizes([m, n])?, [alpha, beta], matrices)
    }
}

fn geam(
    handle: Handle,
    operations: [Operation; 2],
    size: [u64; 2],
    factors: [Ptr<u8>; 2],
    [a, b, c]: [Stored; 3],
) -> Result {
    let blas = Blas::of(handle)?;
    let terms = [
        (blas.scalar("alpha", c.format, factors[0])?, a.matrix("A", operations[0], size)?),
        (blas.scalar("beta", c.format, factors[1])?, b.matrix("B", operations[1], size)?),
    ];
    blas.issue(Sum { terms, result: c.matrix("C", Operation::NONE, size)?, batch: 1 }.computation())
}
