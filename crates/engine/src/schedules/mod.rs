//! Ways to choose which lanes are held back, and in what order they go on. Tokens name these, so none may change.

mod fixed_delays;
mod pattern;
mod priorities;
mod queue;
mod token;

pub(crate) use fixed_delays::{Delay, FixedDelays};
pub(crate) use pattern::{HoldPoints, Pattern, Policy, is_site};
pub(crate) use priorities::Priorities;

pub(crate) use token::{Choices, Version};
pub use token::{LaunchName, Token};

/// After so many holds, the rest of a launch runs under the default schedule.
const MAX_HOLDS: u32 = 8192;
