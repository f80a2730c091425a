//! Asynchronous copies into shared memory that nobody has waited for yet. Any access to their bytes races with them,
//! even one by the thread that began them.
//!
//! The source of a copy counts as read at once, so a write to it before the wait is missed.

use ir::Copies;
use machine::{Access, Active, BlockId, Mask, MemoryObject, Position, Row, WarpId, first_lane, lanes};

use super::Detector;
use super::conflict::{Race, RaceClass, Side, Signal};
use super::footprint::AccessFlags;
use crate::pages::grown;

/// What one instruction began to copy.
#[derive(Clone)]
pub(super) struct PendingCopy {
    pub warp: WarpId,
    pub position: Position,
    /// Its lanes are those that are still in flight.
    pub access: Access,
    /// For each lane, how many groups it had committed before.
    groups: Row,
    /// The address of the `mbarrier` that tracks it.
    tracker: Option<u64>,
}

#[derive(Default)]
struct Block {
    copies: Vec<PendingCopy>,
    /// By warp, how many groups each lane has committed.
    commits: Vec<Row>,
    /// By variable and word, how many copies are on their way there.
    pending: Vec<Vec<u32>>,
}

/// By slot; empty until the first copy.
#[derive(Default)]
pub(super) struct InFlight(Vec<Block>);

impl InFlight {
    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, block: BlockId) {
        if let Some(block) = self.0.get_mut(block.slot as usize) {
            *block = Block::default();
        }
    }

    pub fn begin(&mut self, active: &Active, access: &Access) {
        let block = grown(&mut self.0, active.warp.block.slot as usize);
        let groups = *grown(&mut block.commits, active.warp.index as usize);
        count(&mut block.pending, access, 1);
        block.copies.push(PendingCopy {
            warp: active.warp,
            position: active.position,
            access: access.clone(),
            groups,
            tracker: None,
        });
    }

    /// Returns the copies that whatever is ordered after this instruction may rely on.
    pub fn step(&mut self, active: &Active, what: Copies) -> Vec<PendingCopy> {
        let block = grown(&mut self.0, active.warp.block.slot as usize);
        let commits = grown(&mut block.commits, active.warp.index as usize);
        let own = |copy: &PendingCopy| if copy.warp == active.warp { copy.access.lanes & active.lanes } else { 0 };
        match what {
            Copies::Commit => {
                lanes(active.lanes).for_each(|lane| commits.0[lane] += 1);
                Vec::new()
            }
            Copies::Wait(left) => {
                let commits = *commits;
                let done = |copy: &PendingCopy| {
                    lanes(own(copy))
                        .filter(|lane| commits[*lane] - copy.groups[*lane] > left)
                        .fold(0, |all, lane| all | 1 << lane)
                };
                block.land(done)
            }
            Copies::Track(barrier) => {
                let tracker = Some(active.registers.address(&barrier, first_lane(active.lanes)));
                let mut tracked =
                    split_off(&mut block.copies, |copy| if copy.tracker.is_none() { own(copy) } else { 0 });
                tracked.iter_mut().for_each(|copy| copy.tracker = tracker);
                block.copies.extend(tracked.iter().cloned());
                tracked
            }
        }
    }

    /// A thread has seen a phase of the `mbarrier` at `address` complete.
    pub fn phase_completed(&mut self, block: BlockId, address: u64) {
        grown(&mut self.0, block.slot as usize).land(|copy| if copy.tracker == Some(address) { Mask::MAX } else { 0 });
    }

    /// A copy that is on its way to bytes of `access`, with its lane and the lane of the access.
    #[inline(never)]
    pub fn rival(&self, block: BlockId, access: &Access) -> Option<(&PendingCopy, [usize; 2])> {
        let (MemoryObject::Shared(variable), Some(block)) = (access.object, self.0.get(block.slot as usize)) else {
            return None;
        };
        let pending = block.pending.get(variable as usize).filter(|_| !block.copies.is_empty())?;
        let is_hit = |lane: &usize| words(access, *lane).any(|word| pending.get(word).is_some_and(|count| *count > 0));
        let lane = lanes(access.lanes).find(is_hit)?;
        block.copies.iter().filter(|copy| copy.access.object == access.object).find_map(|copy| {
            let overlaps = |other: &usize| words(&copy.access, *other).any(|word| words(access, lane).contains(&word));
            Some((copy, [lanes(copy.access.lanes).find(overlaps)?, lane]))
        })
    }
}

impl Block {
    fn land(&mut self, done: impl Fn(&PendingCopy) -> Mask) -> Vec<PendingCopy> {
        let landed = split_off(&mut self.copies, done);
        landed.iter().for_each(|copy| count(&mut self.pending, &copy.access, -1));
        landed
    }
}

/// Takes the lanes that `wanted` gives out of each copy.
fn split_off(copies: &mut Vec<PendingCopy>, wanted: impl Fn(&PendingCopy) -> Mask) -> Vec<PendingCopy> {
    let mut taken = Vec::new();
    copies.retain_mut(|copy| {
        let lanes = wanted(copy) & copy.access.lanes;
        if lanes != 0 {
            taken.push(PendingCopy { access: copy.access.within(lanes), ..*copy });
            copy.access = copy.access.within(!lanes);
        }
        copy.access.lanes != 0
    });
    taken
}

fn count(pending: &mut Vec<Vec<u32>>, access: &Access, change: i32) {
    let MemoryObject::Shared(variable) = access.object else { return };
    let pending = grown(pending, variable as usize);
    for word in lanes(access.lanes).flat_map(|lane| words(access, lane)) {
        let count = grown(pending, word);
        *count = count.wrapping_add_signed(change);
    }
}

fn words(access: &Access, lane: usize) -> std::ops::Range<usize> {
    access.offsets[lane] as usize / 4..(access.offsets[lane] + access.size).div_ceil(4) as usize
}

impl Detector<'_> {
    #[inline(always)]
    pub(super) fn check_copies(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        if self.in_flight.is_unused() {
            return;
        }
        if let Some((copy, lanes)) = self.in_flight.rival(active.warp.block, access) {
            let side = |warp: WarpId, position, lane: usize, flags| Side {
                position,
                block: warp.block.index,
                warp: warp.index,
                lanes: 1 << lane,
                lane,
                flags,
                time: 0,
            };
            let sides = [
                side(copy.warp, copy.position, lanes[0], AccessFlags::WRITES),
                side(active.warp, active.position, lanes[1], flags),
            ];
            let offset = access.offsets[lanes[1]].max(copy.access.offsets[lanes[0]]).into();
            self.found.push(Race {
                sides,
                class: RaceClass::Race,
                signal: Signal::NotAwaited,
                object: access.object,
                base: access.base,
                offset,
            });
        }
    }
}
