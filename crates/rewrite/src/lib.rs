//! PTX text to PTX text, for a real GPU: [`harden()`] writes lockstep in, and [`provoke()`] a schedule's delays.
//!
//! Both edit the text at the positions of its syntax tree, so what they leave alone stays byte for byte the same. They
//! read the tree and not the IR, since they must also pass over instructions that the machine does not model.

mod code;
mod harden;
mod maskless;
mod provoke;
mod text;

pub use harden::{Additions, Hardened, HardenedKernel, Obstacle, Outcome, harden};
pub use provoke::{Delay, Placed, Provoked, SourceLine, provoke};
