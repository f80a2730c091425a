//! Whether the warps of a block pass the same barriers in the same order.

use super::sighting::{Habit, Position, Sighting, doubt_of};
use super::taint::Taint;

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// A `__syncthreads`, with what decided that the warp came here, and a thread that did.
    Barrier { at: Position, control: Taint, thread: u32 },
    /// The probe left out barriers here, or met one that not every warp need take.
    Skipped(Position),
}

impl Stop {
    fn position(self) -> Position {
        match self {
            Stop::Barrier { at, .. } | Stop::Skipped(at) => at,
        }
    }
}

/// A list that is merely shorter is that of a warp that returned early, which is allowed.
pub fn compare(one: &[Stop], other: &[Stop]) -> Option<Sighting> {
    let (&one, &other) = one.iter().zip(other).find(|(one, other)| one.position() != other.position())?;
    let (Stop::Barrier { at, control, thread }, Stop::Barrier { at: far, control: more, thread: another }) =
        (one, other)
    else {
        return None;
    };
    let doubt = doubt_of(control | more, Taint::SPLITS_BLOCK);
    Some(Sighting { who: [thread, another], ..Sighting::new(Habit::Barrier, [at, far], doubt) })
}
