//! Memory of every state space. A kernel's address is only ever an index into one of these, checked for bounds.

mod access;
mod buffer;
mod global;
mod shared;
mod stack;
mod stack_flow;

pub(crate) use access::Region;
pub use access::{Access, Half, Place, Shape, read_le};
pub use global::{Allocation, AllocationId, Memory, is_device_address};
pub(crate) use shared::SharedLayout;
pub(crate) use stack::Stack;
pub(crate) use stack_flow::{Source, StackFlow};
