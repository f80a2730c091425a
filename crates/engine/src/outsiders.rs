//! A kernel that waits for ever here may only be waiting for something that would run beside it on a GPU.

use ir::{Kernel, Op};
use machine::{Deadlock, Fault, Memory, Outcome, Unsupported, Wait};

/// Why the deadlock that ended a run is no proof of one, if it is none.
pub(crate) fn excuse(
    kernel: &Kernel,
    outcome: &Outcome,
    memory: &Memory,
    has_other_streams: bool,
) -> Option<Unsupported> {
    let Ok(Some(Fault::Deadlock(Deadlock { waiters, polled, .. }))) = &outcome.end else { return None };
    let position = waiters.iter().find(|waiter| matches!(waiter.wait, Wait::Spin { .. }))?.group.position;
    // Lanes that try a lock while the rest of their warp gets no turn are waiting for that rest.
    if matches!(kernel[position.pc].op, Op::Atomic(_)) && waiters.iter().any(|waiter| waiter.wait == Wait::Turn) {
        return None;
    }
    let writer = if polled.iter().filter_map(|id| memory.get(*id)).any(|allocation| allocation.host_visible) {
        "mapped or managed memory, which the host could write"
    } else if has_other_streams && !polled.is_empty() {
        "global memory, which work in another stream could write"
    } else {
        return None;
    };
    let message = format!(
        "a loop waits for {writer}; if nothing does, it is a deadlock, but this launch could not be paused to find out"
    );
    Some(Unsupported { message, position: Some(position) })
}
