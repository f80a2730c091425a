//! The checks between launches.
//!
//! `ordering` gives each piece of work its clock and its accesses, and `guards` does the same for the host's own loads and
//! stores. `races` puts their conflicts into words, and `diagram` into a picture. `misuse` reports calls that fail.

mod diagram;
mod early;
mod findings;
mod guards;
mod misuse;
mod ordering;
mod party;
mod races;

pub(super) use early::releases_before_it_waits;
pub(super) use findings::Findings;
pub use misuse::Misuse;
pub(super) use misuse::Misuses;
pub(super) use ordering::Order;
