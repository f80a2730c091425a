//! Typed, dense kernels: lowering from PTX and from old machine code, linking and control-flow analysis.
//!
//! A [`Program`] links parsed modules and lowers one [`Kernel`] at a time, with every function it can call.
//! Nothing here knows a lane's values.

mod analysis;
mod asynchronous;
mod cluster;
mod compute;
mod instruction;
mod kernel;
mod lower;
mod matrix;
pub mod mbarrier;
mod memory;
mod modifiers;
mod names;
mod program;
mod refusal;
mod register_file;
mod sass;
mod source;
mod sync;
mod tensor_map;
mod texture;
mod value;

pub use analysis::{Divergence, OwnValue, Pointer, Select, Uniformity};
pub use asynchronous::*;
pub use cluster::{ClusterUse, PEER_SHIFT, WITHIN_BLOCK};
pub use compute::*;
pub use instruction::{Guard, Instruction, Op, Pc, StackEntryKind};
pub use kernel::{Function, InitialValue, Kernel, Parameter, SharedVariable, Special};
pub use matrix::*;
pub use memory::*;
pub use names::{ParameterType, demangle, parameter_types};
pub use program::{Error, Global, Program};
pub use sass::{Listing, Setup};
pub use source::{NamedRegister, SourceFrame, Unit};
pub use sync::*;
pub use tensor_map::{MAX_TENSOR_RANK, TensorMap};
pub use texture::{Channel, TexelFormat, Texture};
pub use value::{Reg, Type, Value};
