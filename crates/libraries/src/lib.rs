//! What cuBLAS and cuRAND compute, with no C types.
//!
//! Each routine gives a [`device::context::Computation`], which reads and writes the elements that BLAS says it does, and
//! no others. The context checks those. Sums have at least the precision that the program asks for, but their own order.

mod epilogue;
mod format;
mod matrix;
mod number;
mod product;
pub mod random;
pub mod rotations;
mod triangular;
pub mod vectors;

pub use epilogue::{Activation, Bias, Epilogue};
pub use format::Format;
pub use matrix::{Matrix, Place, Scalar};
pub use num_complex::Complex64;
pub use product::{Product, Sum};
pub use triangular::Solve;
