//! The accesses that a superblock makes to a shared variable, which are the same in every block.
//!
//! Whether such a batch may race with those before it, since the last barrier, is worked out once for each order in which
//! batches come. If none touches another thread's writes, they are only listed, like the accesses in `deferred`.

use std::ops::Range;

use machine::{BlockId, FixedAccess, Mask, MemoryObject, Position, Superblock, WarpId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Detector;
use super::deferred::{Listed, MAX_LISTED, Variable};
use super::footprint::{AccessFlags, Footprint};
use crate::pages::grown;

/// A batch that comes after more different lists than this is checked access by access.
const MAX_ORDERS: usize = 8;

/// A superblock's accesses to one shared variable.
pub(super) struct Batch {
    variable: u32,
    writes: bool,
    lanes: Mask,
    /// Each with its line; their block, calls and time are yet to be filled in.
    footprints: Vec<(u64, Footprint)>,
    /// For each list that it has come after, the number of the longer list; `None` if they may race.
    after: SmallVec<[(u32, Option<u32>); 2]>,
    /// The time of the barrier after which it was last listed, and that of the listing.
    listed_at: (u32, u32),
}

/// A batch that has run.
#[derive(Clone, Copy)]
pub(super) struct Run {
    batch: u32,
    start: Position,
    time: u32,
}

/// The batches of a launch.
#[derive(Default)]
pub(super) struct Batches {
    all: Vec<Batch>,
    by_superblock: Vec<Range<u32>>,
    /// How many lists have a number. That of the empty one is 0.
    lists: u32,
}

impl Batches {
    #[cold]
    fn add(&mut self, warp: WarpId, superblock: &Superblock) -> Range<u32> {
        let first = self.all.len();
        for FixedAccess { pc, writes, access } in &superblock.accesses {
            let MemoryObject::Shared(variable) = access.object else { unreachable!("only these are fixed") };
            let index =
                (first..self.all.len()).find(|index| self.all[*index].variable == variable).unwrap_or_else(|| {
                    self.all.push(Batch {
                        variable,
                        writes: false,
                        lanes: 0,
                        footprints: Vec::new(),
                        after: SmallVec::new(),
                        listed_at: (0, 0),
                    });
                    self.all.len() - 1
                });
            let batch = &mut self.all[index];
            let flags = if *writes { AccessFlags::WRITES } else { AccessFlags::empty() };
            (batch.writes, batch.lanes) = (batch.writes | writes, batch.lanes | access.lanes);
            let listed = Listed::new(warp, Position::default().at(*pc), access, 0);
            listed.footprints(warp.block, Some(access.offsets), flags, |line, new| batch.footprints.push((line, new)));
        }
        let added = first as u32..self.all.len() as u32;
        *grown(&mut self.by_superblock, superblock.id as usize) = added.clone();
        added
    }

    /// The number of the list that `variable` has, with batch `index` added.
    #[cold]
    fn extend(&mut self, variable: &Variable, index: usize) -> Option<u32> {
        let new = Some(&self.all[index]).filter(|batch| batch.after.len() < MAX_ORDERS)?;
        let mut by_line = FxHashMap::<u64, Vec<&Footprint>>::default();
        new.footprints.iter().for_each(|(line, footprint)| by_line.entry(*line).or_default().push(footprint));
        let may_race = |(line, old): &(u64, Footprint)| {
            by_line.get(line).into_iter().flatten().any(|new| {
                let new = Footprint { block: old.block, ..**new };
                old.bytes & new.bytes != 0
                    && (old.flags | new.flags).contains(AccessFlags::WRITES)
                    && !old.same_threads(&new)
            })
        };
        let others = variable.runs.iter().map(|run| &self.all[run.batch as usize]).chain([new]);
        let is_safe = !others.filter(|old| old.writes || new.writes).any(|old| old.footprints.iter().any(may_race));
        self.lists += 1;
        let longer = is_safe.then_some(self.lists);
        self.all[index].after.push((variable.list, longer));
        longer
    }

    pub fn footprints(&self, run: Run, block: BlockId) -> impl Iterator<Item = (u64, Footprint)> {
        self.all[run.batch as usize].footprints.iter().map(move |&(line, old)| {
            (line, Footprint { block: block.index, position: run.start.at(old.position.pc), time: run.time, ..old })
        })
    }
}

impl Detector<'_> {
    /// Says whether all the accesses of `superblock` could be put off. If not, it does no harm that some are listed:
    /// they are sure to be made next, and a thread does not race with itself.
    #[inline(always)]
    pub(super) fn defer_superblock(&mut self, warp: WarpId, start: Position, superblock: &Superblock) -> bool {
        if self.prereads.any_open() || !self.in_flight.is_unused() {
            return false;
        }
        let known = self.batches.by_superblock.get(superblock.id as usize).filter(|known| !known.is_empty()).cloned();
        let barrier = self.clocks.block(warp.block).barrier;
        let time = self.clocks.now();
        let mut lanes = 0;
        for index in known.unwrap_or_else(|| self.batches.add(warp, superblock)) {
            let batch = &mut self.batches.all[index as usize];
            let variable = self.deferred.since(barrier, warp.block, batch.variable);
            let suits_listed = variable.listed.is_empty() || variable.flags.is_empty() && !batch.writes;
            if variable.is_closed || !suits_listed || variable.runs.len() == MAX_LISTED {
                return false;
            }
            lanes |= batch.lanes;
            if batch.listed_at == (barrier, time) {
                continue;
            } else if batch.listed_at.0 != barrier {
                let known = batch.after.iter().find(|(list, _)| *list == variable.list).map(|(_, longer)| *longer);
                let Some(longer) = known.unwrap_or_else(|| self.batches.extend(variable, index as usize)) else {
                    return false;
                };
                variable.list = longer;
            }
            let batch = &mut self.batches.all[index as usize];
            (batch.listed_at, variable.runs_write) = ((barrier, time), variable.runs_write | batch.writes);
            variable.runs.push(Run { batch: index, start, time });
        }
        self.clocks.follows_fence(warp, lanes);
        true
    }
}
