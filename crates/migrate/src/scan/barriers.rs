//! Whether the warps of a block pass the same barriers in the same order.

use super::candidate::{Candidate, Position, Rule, doubt_of};
use super::provenance::Provenance;

/// One entry in the list of barriers that a warp came to.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// A `__syncthreads`, with what decided that the warp came here, and a thread that did.
    Barrier { at: Position, control: Provenance, thread: u32 },
    /// The probe left out barriers here, or met one that not every warp need take.
    Skipped(Position),
}

impl Stop {
    pub fn position(self) -> Position {
        match self {
            Stop::Barrier { at, .. } | Stop::Skipped(at) => at,
        }
    }
}

/// A list that is merely shorter is that of a warp that returned early, which is allowed.
pub fn compare(one: &[Stop], other: &[Stop]) -> Option<Candidate> {
    let (&one, &other) = one.iter().zip(other).find(|(one, other)| one.position() != other.position())?;
    let (Stop::Barrier { at, control, thread }, Stop::Barrier { at: far, control: more, thread: another }) =
        (one, other)
    else {
        return None;
    };
    let doubt = doubt_of(control | more, Provenance::SPLITS_BLOCK);
    Some(Candidate { who: [thread, another], ..Candidate::new(Rule::Barrier, [at, far], doubt) })
}
