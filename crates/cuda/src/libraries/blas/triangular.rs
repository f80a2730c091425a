//! `trsm` and `trsv`.

use device::Result;
use device::context::Handle;
use libraries::{Complex64, Matrix, Scalar, Solve};

use super::API;
use super::arguments::{Operation, Stored, invalid, sizes};
use super::handles::Blas;
use crate::foreign::Ptr;

/// A `cublasFillMode_t`, a `cublasOperation_t` and a `cublasDiagType_t`.
type Triangle = (u32, Operation, u32);

/// For an argument that has two values.
fn switch(name: &str, value: u32) -> Result<bool> {
    if value <= 1 { Ok(value == 1) } else { Err(invalid(format!("{value} is no value for `{name}`"))) }
}

fn solve(
    alpha: Scalar,
    (a, order): (Stored, u64),
    (uplo, trans, diag): Triangle,
    b: Matrix,
    batch: u64,
) -> Result<Solve> {
    let is_lower = switch("uplo", uplo)? == trans.transposes();
    let a = a.matrix("A", trans, [order, order])?;
    Ok(Solve { alpha, a, is_lower, has_unit_diagonal: switch("diag", diag)?, b, batch })
}

fn trsm(
    handle: Handle,
    side: u32,
    triangle: Triangle,
    [m, n, batch]: [u64; 3],
    alpha: Ptr<u8>,
    [a, b]: [Stored; 2],
) -> Result {
    let blas = Blas::of(handle)?;
    let is_right = switch("side", side)?;
    let alpha = blas.scalar("alpha", a.format, alpha)?;
    let b = b.matrix("B", Operation::NONE, [m, n])?;
    let solve = solve(alpha, (a, if is_right { n } else { m }), triangle, b, batch)?;
    blas.issue(if is_right { solve.on_the_right() } else { solve }.computation())
}

routines! {
    fn<data> cublasStrsm_v2<F32> | cublasDtrsm_v2<F64> | cublasCtrsm_v2<C32> | cublasZtrsm_v2<C64>(
        handle: Handle, side: u32, uplo: u32, trans: Operation, diag: u32, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, b: u64, ldb: Int
    ) {
        let matrices = [Stored::at(data, a, lda), Stored::at(data, b, ldb)];
        trsm(handle, side, (uplo, trans, diag), sizes([m, n, 1])?, alpha, matrices)
    }

    fn<data> cublasStrsmBatched<F32> | cublasDtrsmBatched<F64> | cublasCtrsmBatched<C32> | cublasZtrsmBatched<C64>(
        handle: Handle, side: u32, uplo: u32, trans: Operation, diag: u32, m: Int, n: Int,
        alpha: Ptr<u8>, a: u64, lda: Int, b: u64, ldb: Int, batch: Int
    ) {
        let matrices = [Stored::listed(data, a, lda), Stored::listed(data, b, ldb)];
        trsm(handle, side, (uplo, trans, diag), sizes([m, n, batch])?, alpha, matrices)
    }

    fn<data> cublasStrsv_v2<F32> | cublasDtrsv_v2<F64> | cublasCtrsv_v2<C32> | cublasZtrsv_v2<C64>(
        handle: Handle, uplo: u32, trans: Operation, diag: u32, n: Int, a: u64, lda: Int, x: u64, incx: Int
    ) {
        let [n] = sizes([n])?;
        let x = Stored::at(data, x, incx).proper_vector("x", n)?;
        let solve = solve(Scalar::Given(Complex64::ONE), (Stored::at(data, a, lda), n), (uplo, trans, diag), x, 1)?;
        Blas::of(handle)?.issue(solve.computation())
    }
}
