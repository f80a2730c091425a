//! The helpers that copy vectors and matrices.

use device::context::{Direction, Extent, Transfer, Work};
use device::{Code, Error, Refusal, Result};

use super::API;
use super::arguments::{invalid, sizes};
use super::status::BAD_COPY;
use crate::foreign::StreamHandle;
use crate::process::context;

/// Each side is an address and a leading dimension. With no stream it is synchronous.
fn copy(size: [i64; 3], from: (u64, i64), to: (u64, i64), stream: Option<StreamHandle>) -> Result {
    let [rows, columns, element] = sizes(size)?;
    if rows == 0 || columns == 0 {
        return Ok(());
    } else if element == 0 || from.1 <= 0 || to.1 <= 0 {
        return Err(invalid("an element's size, an increment or a leading dimension is not positive".into()));
    }
    let [from, to] = [from, to].map(|(address, leading)| (address, element.saturating_mul(leading as u64)));
    let width = rows.saturating_mul(element);
    let transfer = match from.1 == width && to.1 == width {
        true => Ok(Transfer::linear(to.0, from.0, width.saturating_mul(columns), Direction::Inferred)),
        false => Transfer::flat(to, from, Extent::flat(width, columns), Direction::Inferred),
    };
    let outcome = transfer.and_then(|transfer| match stream {
        Some(stream) => context()?.issue(stream.name(), Work::Transfer(transfer)),
        None => context()?.issue_synchronously(Work::Transfer(transfer)),
    });
    outcome.map_err(|error| match error {
        Error::Refused(refusal @ Refusal { code: Code::InvalidValue, .. }) => {
            Error::Refused(Refusal { code: BAD_COPY, ..refusal })
        }
        error => error,
    })
}

routines! {
    fn cublasSetVector | cublasGetVector(n: Int, element: Int, x: u64, incx: Int, y: u64, incy: Int) {
        copy([1, n, element].map(i64::from), (x, incx.into()), (y, incy.into()), None)
    }

    fn cublasSetVectorAsync | cublasGetVectorAsync(
        n: Int, element: Int, x: u64, incx: Int, y: u64, incy: Int, stream: StreamHandle
    ) {
        copy([1, n, element].map(i64::from), (x, incx.into()), (y, incy.into()), Some(stream))
    }

    fn cublasSetMatrix | cublasGetMatrix(rows: Int, columns: Int, element: Int, a: u64, lda: Int, b: u64, ldb: Int) {
        copy([rows, columns, element].map(i64::from), (a, lda.into()), (b, ldb.into()), None)
    }

    fn cublasSetMatrixAsync | cublasGetMatrixAsync(
        rows: Int, columns: Int, element: Int, a: u64, lda: Int, b: u64, ldb: Int, stream: StreamHandle
    ) {
        copy([rows, columns, element].map(i64::from), (a, lda.into()), (b, ldb.into()), Some(stream))
    }
}
