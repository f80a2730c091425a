//! Finds races between pieces of work, and between work and the host, from their order alone.
//!
//! The method is happens-before with vector clocks (Lamport; Mattern), where an access is remembered by one epoch and not
//! by a whole clock (Flanagan and Freund, FastTrack). A clock's components are `chains` of ordered work, which are used
//! again once they are done, so that it grows with the work in flight and not with the streams ever made.
//!
//! A launch is one step here, or one for each time that it waits. What its `code` puts before every wait or after every
//! signal is a step of its own. Where only the run decides on which side of a flag an access is, the flag orders it.
//!
//! **What it can miss.** An access on the wrong side of a flag, if some path puts it on the right one; and races
//! between the host's own threads, which count as one.

mod access;
mod bytes;
mod chains;
mod code;
mod history;

pub(crate) use access::{Access, Hazard, Manner, Strength};
pub(crate) use bytes::Bytes;
pub(crate) use chains::{Chains, Clock, Stamp};
pub(crate) use code::Code;
pub(crate) use history::{Actor, Conflict, History, Side};
