//! A GPU on a CPU: registers, memory, one warp-wide step and the schedule.
//!
//! [`launch`] runs an [`Executable`] on a [`Memory`]. The code in `step` executes lanes that are together and says
//! what happened; the code in `schedule` decides who runs next; an [`Observer`] sees it all and changes nothing.

mod arithmetic;
mod executable;
mod gang;
mod launch;
mod memory;
mod observer;
mod outcome;
mod position;
mod registers;
mod schedule;
mod simd;
mod step;

pub use executable::{Executable, KernelId};
pub use gang::{Doubt, GANG_WARPS, GangAccess, Interest, Monitor, Runner, ShapeId, Sharing, Totals, Updates, Usage};
pub use launch::{Launch, Limits};
pub use memory::{
    Access, Allocation, AllocationId, Detached, Factor, Half, Memory, MemoryObject, Piece, Place, Shape, Span,
    Transfer, View, bytes_of_words, is_device_address,
};
pub use observer::{Active, AtomicEffect, Audience, BlockId, CollectiveEvent, Observer, WarpId};
pub use outcome::{BadAccess, Deadlock, Fault, Nearest, Outcome, StalledPhase, Unsupported, Wait, Waiter};
pub use position::{Group, Position};
pub use registers::*;
pub use schedule::{Held, Model, Plan, Point, Resumable, Standing, Strategy, Switch, Traced, launch, launch_blocks};
pub use step::{collective_at, result_index, route};
