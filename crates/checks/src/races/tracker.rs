//! Who has seen how much of a sequence of asynchronous work complete.
//!
//! The phases of an `mbarrier`, a thread's bulk groups and a warpgroup's groups of products each complete in order. A
//! piece of work is over *for a thread* only if a wait that covers it happens before that thread.

use std::cell::RefCell;
use std::rc::Rc;

use machine::{Active, Mask, Shape, WarpId, lanes};

use super::clocks::Clocks;
use super::footprint::{AccessFlags, Footprint};

/// The waits for one such sequence.
#[derive(Clone, Default)]
pub(super) struct Tracker(Rc<RefCell<Waits>>);

#[derive(Default)]
struct Waits {
    /// Each with how many members of the sequence it has seen complete, in the order of that.
    all: Vec<(u32, Footprint)>,
    /// The members that a wait may take for complete before they are.
    premature: Vec<u32>,
}

/// A member of a sequence.
#[derive(Clone)]
pub(super) struct Due {
    pub tracker: Tracker,
    pub number: u32,
}

/// Stands for an instruction in the order of events, whether or not it touches memory.
pub(super) fn event(active: &Active, lanes: Mask, time: u32) -> Footprint {
    Footprint::new((active.warp, active.position), lanes, Shape::Broadcast, 0, 1, AccessFlags::empty(), time)
}

/// The lanes of `wanted` before which no lane of `event` is ordered.
pub(super) fn unaware_of(event: &Footprint, clocks: &Clocks, warp: WarpId, wanted: Mask) -> Mask {
    let block = clocks.block(warp.block);
    let is_unaware = |lane: &usize| block.unordered(event, event.lanes, warp.index as usize, *lane) == event.lanes;
    lanes(wanted).filter(is_unaware).fold(0, |all, lane| all | 1 << lane)
}

impl Tracker {
    pub fn due(&self, number: u32) -> Due {
        Due { tracker: self.clone(), number }
    }

    pub fn is(&self, other: &Tracker) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// `wait` has seen the first `count` members complete.
    pub fn seen(&self, count: u32, mut wait: Footprint) {
        let all = &mut self.0.borrow_mut().all;
        let end = all.partition_point(|(known, _)| *known <= count);
        let alike = all[..end].iter().rev().take_while(|(known, _)| *known == count);
        wait.lanes &= !alike.filter(|(_, other)| other.same_warp(&wait)).fold(0, |all, (_, other)| all | other.lanes);
        if count > 0 && wait.lanes != 0 {
            all.insert(end, (count, wait));
        }
    }

    /// Only a wait for a later member shows that this one is complete.
    pub fn distrust(&self, number: u32) {
        let premature = &mut self.0.borrow_mut().premature;
        if premature.last() != Some(&number) {
            premature.push(number);
        }
    }
}

impl Due {
    /// Whether anybody has waited for it yet.
    pub fn is_awaited(&self) -> bool {
        self.with_waits(|waits| !waits.is_empty())
    }

    /// The lanes of `wanted` for which it may not be complete.
    pub fn pending_for(&self, clocks: &Clocks, warp: WarpId, mut wanted: Mask) -> Mask {
        self.with_waits(|waits| {
            // Most threads have waited themselves, and about as soon as any other.
            let is_own = |wait: &Footprint| (wait.block, u32::from(wait.warp)) == (warp.block.index, warp.index);
            waits.iter().take(64).filter(|(_, wait)| is_own(wait)).for_each(|(_, wait)| wanted &= !wait.lanes);
            for (_, wait) in waits {
                if wanted == 0 {
                    break;
                }
                wanted = unaware_of(wait, clocks, warp, wanted);
            }
            wanted
        })
    }

    fn with_waits<T>(&self, judge: impl FnOnce(&[(u32, Footprint)]) -> T) -> T {
        let Waits { all, premature } = &*self.tracker.0.borrow();
        let number = self.number + u32::from(premature.binary_search(&self.number).is_ok());
        judge(&all[all.partition_point(|(count, _)| *count <= number)..])
    }
}
