//! A GPU on a CPU: registers, memory, one warp-wide step and the schedule.
//!
//! [`launch`] runs an [`Executable`] on a [`Memory`]. The code in `step` executes lanes that are together and says
//! what happened; the code in `schedule` decides who runs next; an [`Observer`] sees it all and changes nothing.

mod arithmetic;
mod executable;
mod launch;
mod memory;
mod observer;
mod outcome;
mod position;
mod registers;
mod schedule;
mod simd;
mod step;

pub use executable::Executable;
pub use launch::Launch;
pub use memory::{
    Access, Allocation, AllocationId, Half, Memory, Place, Shape, Span, bytes_of_words, is_device_address, read_le,
};
pub use observer::{Active, AtomicEffect, BlockId, Meeting, Observer, Unobserved, WarpId};
pub use outcome::{BadAccess, Deadlock, Fault, Gap, Nearest, Outcome, Wait, Waiter};
pub use position::{Group, Position};
pub use registers::*;
pub use schedule::{Held, Model, Plan, Point, Standing, Strategy, Switch, Traced, launch};
pub use step::{FixedAccess, Stretch, collective_at, route};
