//! Memory of every state space. A kernel's address is only ever an index into one of these, checked for bounds.

mod access;
mod buffer;
mod global;
mod shared;
mod stack;
mod stack_flow;

pub use access::{Access, Half, Place, Shape, Span, bytes_of_words, read_le};
pub(crate) use access::{HALF, Region};
pub use global::{Allocation, AllocationId, Memory, is_device_address};
pub(crate) use shared::SharedLayout;
pub(crate) use stack::Stack;
pub(crate) use stack_flow::{Source, StackFlow};
