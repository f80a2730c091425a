//! cuBLAS, a file for each chapter of its manual.

pub(super) mod arguments;
mod handles;
mod products;
mod set_up;
mod status;
mod transfers;
mod triangular;
mod vectors;

pub(super) use status::API;
