//! cuBLASLt. It has one algorithm, which does all that it can and needs no workspace.

mod algorithms;
mod descriptors;
mod matmul;

use super::blas::API;
