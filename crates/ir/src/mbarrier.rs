//! How we lay out an `mbarrier` object, whose 64 bits the ISA leaves opaque. Its operations are atomics on them.

/// The arrivals that the current phase lacks are in the lowest field, and those that each phase needs in the next.
pub const COUNT_BITS: u32 = 20;
pub const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
/// The bytes that copies have yet to deliver, modulo the size of the field.
const BYTES_SHIFT: u32 = 2 * COUNT_BITS;
const BYTES_MASK: u64 = (1 << (PHASE_SHIFT - BYTES_SHIFT)) - 1;
/// The parity of the current phase is the top bit.
const PHASE_SHIFT: u32 = 63;

/// The low word of `operand` counts arrivals, and its high word is added to the bytes awaited.
/// Threads that leave are not expected in later phases.
pub fn arrive(state: u64, operand: u64, leaves: bool) -> u64 {
    let lacking = state.wrapping_sub(operand) & COUNT_MASK;
    let expected = (state >> COUNT_BITS).wrapping_sub(if leaves { operand } else { 0 }) & COUNT_MASK;
    let bytes = (state >> BYTES_SHIFT).wrapping_add(operand >> 32) & BYTES_MASK;
    let is_complete = lacking == 0 && bytes == 0;
    let phase = state >> PHASE_SHIFT ^ u64::from(is_complete);
    phase << PHASE_SHIFT | bytes << BYTES_SHIFT | expected << COUNT_BITS | if is_complete { expected } else { lacking }
}

/// Whether `operand` has more arrivals than the phase lacks. Of a barrier that was never set up, nothing can be said.
pub fn is_overrun(state: u64, operand: u64) -> bool {
    state >> COUNT_BITS & COUNT_MASK != 0 && u64::from(operand as u32) > state & COUNT_MASK
}

pub fn completes_phase(before: u64, after: u64) -> bool {
    (before ^ after) >> PHASE_SHIFT != 0
}

/// What the current phase of an `mbarrier` waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outstanding {
    pub parity: u32,
    pub arrivals: u32,
    /// How many arrivals each phase needs; 0 if it was never set up.
    pub expected: u32,
    /// Negative if more have been delivered than were announced.
    pub bytes: i32,
}

pub fn outstanding(state: u64) -> Outstanding {
    let spare = BYTES_MASK.leading_zeros();
    Outstanding {
        parity: (state >> PHASE_SHIFT) as u32,
        arrivals: (state & COUNT_MASK) as u32,
        expected: (state >> COUNT_BITS & COUNT_MASK) as u32,
        bytes: ((state >> BYTES_SHIFT << spare) as i64 >> spare) as i32,
    }
}
