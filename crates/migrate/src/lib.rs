//! Migration of code that relies on lockstep: [`scan`] finds the suspects in PTX, and [`fix`] edits the source.
//!
//! Nothing here starts a compiler or a program.

pub mod fix;
mod link;
pub mod scan;
