//! A GPU on a CPU: registers, memory, one warp-wide step and the schedule.

mod registers;

pub use registers::*;
