//! Finds races between pieces of work, and between work and the host, from their order alone.
//!
//! The method is happens-before with vector clocks (Lamport; Mattern), where an access is remembered by one epoch and not
//! by a whole clock (Flanagan and Freund, FastTrack). A clock's components are `chains` of ordered work, which are used
//! again once they are done, so that it grows with the work in flight and not with the streams ever made.
//!
//! A launch is one step here, or one for each time that it waits. So a flag orders all that its kernels did in those
//! steps, and an access on the wrong side of the flag within one is missed.

mod access;
mod bytes;
mod chains;
mod history;

pub(crate) use access::{Access, Fences, Hazard, Manner, Strength};
pub(crate) use bytes::Bytes;
pub(crate) use chains::{Chains, Clock, Stamp};
pub(crate) use history::{Actor, Conflict, History, Side};
