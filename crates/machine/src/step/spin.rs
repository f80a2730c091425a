//! Notices that lanes may be waiting in a loop. This only decides who runs next; it proves nothing.

use crate::Position;

/// Turns of loops that a warp may take before the others get theirs.
const SLICE: u32 = 4096;
/// After so many slices, even a loop that polls nothing is taken to be waiting.
const PATIENCE: u32 = 1024;
/// So many turns that find what an earlier one found, with nothing new between them, may be a wait.
const REPEATS: u32 = 32;

/// Why lanes in a loop let others have a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// It has run for long.
    Busy,
    /// It keeps finding the same values, although it changes memory itself, as one does that polls under a lock.
    Repeating,
    /// It seems to wait for another thread, so nobody should wait for it.
    Spinning,
}

/// What one warp's loops have seen lately.
#[derive(Clone, Debug, Default)]
pub(crate) struct SpinWatch {
    turns: u32,
    /// A digest of what strong reads have seen in this turn of a loop, and in the turn before.
    seen: u64,
    seen_before: u64,
    /// The last few different digests, whatever memory has done, and how often they have come again.
    recent: [u64; 4],
    repeats: u32,
    polled_in_slice: bool,
    pub last_poll: Option<Position>,
}

impl SpinWatch {
    pub fn polled(&mut self, position: Position, seen: [u32; 3]) {
        let mix =
            |digest: u64, word: u32| (digest.rotate_left(5) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.seen = seen.into_iter().fold(mix(self.seen, position.pc.0), mix) | 1;
        self.polled_in_slice = true;
        self.last_poll = Some(position);
    }

    /// A loop around the clock waits too, for time to pass.
    pub fn read_clock(&mut self) {
        self.seen |= 1;
    }

    /// Called at every backward branch, with the count of changes to memory.
    #[inline(always)]
    pub fn loop_turned(&mut self, changes: u64) -> Option<Pause> {
        self.turns = self.turns.wrapping_add(1);
        if self.seen != 0 {
            let seen = std::mem::take(&mut self.seen);
            let state = seen.wrapping_add(changes);
            if state == std::mem::replace(&mut self.seen_before, state) {
                return Some(Pause::Spinning);
            } else if !self.recent.contains(&seen) {
                self.recent = [seen, self.recent[0], self.recent[1], self.recent[2]];
                self.repeats = 0;
            } else {
                self.repeats += 1;
                if self.repeats.is_multiple_of(REPEATS) {
                    return Some(Pause::Repeating);
                }
            }
        }
        self.turns.is_multiple_of(SLICE).then(|| {
            let waits = std::mem::take(&mut self.polled_in_slice) || self.turns.is_multiple_of(SLICE * PATIENCE);
            if waits { Pause::Spinning } else { Pause::Busy }
        })
    }
}
