//! Typed, dense kernels: lowering from PTX, linking and control-flow analysis.

mod compute;
mod value;

pub use compute::*;
pub use value::{Reg, Type, Value};
