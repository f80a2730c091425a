//! Memory of every state space. A kernel's address is only ever an index into one of these, checked for bounds.

mod access;
mod buffer;
mod bulk;
mod global;
mod segments;
mod shared;
mod stack;
mod stack_flow;
mod view;

pub use access::{Access, Half, MemoryObject, Shape, Span, bytes_of_words};
pub(crate) use access::{HALF, Region};
pub(crate) use bulk::swizzled;
pub use bulk::{Factor, Piece, Place, Transfer};
pub(crate) use global::MemoryRef;
pub use global::{Allocation, AllocationId, Detached, Memory, is_device_address};
pub(crate) use shared::{SharedLayout, aligned};
pub(crate) use stack::Stack;
pub(crate) use stack_flow::{StackFlow, StackSource};
pub use view::View;
