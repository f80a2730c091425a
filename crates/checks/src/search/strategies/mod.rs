//! Ways to choose which lanes are held back, and in what order they go on. Tokens name these, so none may change.

mod pattern;
mod priorities;
mod queue;
mod replay;

pub(super) use pattern::{Habit, Pattern, Places, is_site};
pub(super) use priorities::Priorities;
pub(super) use replay::{Delay, Replay};

/// After so many holds, the rest of a launch runs under the default schedule.
const MOST_HOLDS: u32 = 8192;
