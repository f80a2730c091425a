//! Asynchronous copies that nobody has waited for yet. Any access to their destination races with them, and any write to
//! their source, even one by the thread that began them.

use ir::Copies;
use machine::{Access, Active, BlockId, Mask, MemoryObject, Position, Row, WarpId, first_lane, lanes};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Detector;
use super::bulk::Lapse;
use super::conflict::{Race, RaceClass, RacyBytes, Side, Signal};
use super::footprint::AccessFlags;
use crate::pages::grown;

/// What one instruction began to copy, from or to.
#[derive(Clone)]
pub(super) struct PendingCopy {
    pub warp: WarpId,
    pub position: Position,
    /// Its lanes are those that are still in flight.
    pub access: Access,
    /// For each lane, how many groups it had committed before.
    groups: Row,
    /// The phases that track it, each with the address of its `mbarrier`. Any of them lands it.
    trackers: SmallVec<[(u64, u32); 1]>,
}

#[derive(Default)]
struct Block {
    copies: Vec<PendingCopy>,
    /// By warp, how many groups each lane has committed.
    commits: Vec<Row>,
    /// By `mbarrier`, how many phases it has completed.
    phases: FxHashMap<u64, u32>,
    pending: Pending,
}

/// How many copies are on their way to each word of each shared variable, and from each global address.
#[derive(Default)]
struct Pending {
    shared: Vec<Vec<u32>>,
    global: FxHashMap<u64, u32>,
}

/// By slot; empty until the first copy.
#[derive(Default)]
pub(super) struct InFlight(Vec<Block>);

impl PendingCopy {
    pub fn flags(&self) -> AccessFlags {
        if matches!(self.access.object, MemoryObject::Shared(_)) { AccessFlags::WRITES } else { AccessFlags::empty() }
    }
}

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
        block.pending.count(access, 1);
        block.copies.push(PendingCopy {
            warp: active.warp,
            position: active.position,
            access: access.clone(),
            groups,
            trackers: SmallVec::new(),
        });
    }

    /// Returns the copies that whatever is ordered after this instruction may rely on, and could not before.
    pub fn step(&mut self, active: &Active, what: Copies) -> Vec<PendingCopy> {
        let block = grown(&mut self.0, active.warp.block.slot as usize);
        let commits = grown(&mut block.commits, active.warp.index as usize);
        let own = |copy: &PendingCopy| {
            if copy.warp == active.warp { copy.access.lanes & active.lanes } else { 0 }
        };
        match what {
            Copies::Commit => {
                lanes(active.lanes).for_each(|lane| commits.0[lane] += 1);
                Vec::new()
            }
            Copies::Wait(left) => {
                let commits = *commits;
                let is_done = |copy: &PendingCopy, lane: usize| commits[lane] - copy.groups[lane] > left;
                let mut landed = block.land(|copy| {
                    lanes(own(copy)).filter(|lane| is_done(copy, *lane)).fold(0, |all, lane| all | 1 << lane)
                });
                landed.retain(|copy| copy.trackers.is_empty());
                landed
            }
            Copies::Track(barrier) => {
                let mut first_tracked = Vec::new();
                for (address, tied) in by_address(active.lanes, |lane| active.registers.address(&barrier, lane)) {
                    let phase = block.phases.get(&address).copied().unwrap_or(0);
                    for mut copy in split_off(&mut block.copies, |copy| own(copy) & tied) {
                        first_tracked.extend(copy.trackers.is_empty().then(|| copy.clone()));
                        if copy.trackers.iter().all(|(known, _)| *known != address) {
                            copy.trackers.push((address, phase));
                        }
                        block.copies.push(copy);
                    }
                }
                first_tracked
            }
        }
    }

    pub fn complete_phase(&mut self, block: BlockId, address: u64) {
        if !self.is_unused() {
            *grown(&mut self.0, block.slot as usize).phases.entry(address).or_default() += 1;
        }
    }

    /// The lanes of `access` have each seen a phase of an `mbarrier` complete.
    pub fn phase_seen(&mut self, block: BlockId, access: &Access) {
        let Some(block) = self.0.get_mut(block.slot as usize) else { return };
        for (address, _) in by_address(access.lanes, |lane| access.address(lane)) {
            let complete = block.phases.get(&address).copied().unwrap_or(0);
            let is_tracked = |copy: &PendingCopy| copy.trackers.iter().any(|it| it.0 == address && it.1 < complete);
            block.land(|copy| if is_tracked(copy) { Mask::MAX } else { 0 });
        }
    }

    /// The lanes of `access` that touch bytes in flight.
    #[inline(never)]
    pub fn hit(&self, block: BlockId, access: &Access) -> Mask {
        let Some(block) = self.0.get(block.slot as usize).filter(|block| !block.copies.is_empty()) else { return 0 };
        let is_hit = |lane: &usize| words(access, *lane).any(|word| block.pending.has(access, word));
        lanes(access.lanes).filter(is_hit).fold(0, |all, lane| all | 1 << lane)
    }

    /// The copy that `lane` of `access` has hit, and its lane.
    fn rival(&self, block: BlockId, access: &Access, lane: usize) -> Option<(&PendingCopy, usize)> {
        let mut copies = self.0[block.slot as usize].copies.iter().filter(|copy| copy.access.object == access.object);
        copies.find_map(|copy| {
            let overlaps = |other: &usize| words(&copy.access, *other).any(|word| words(access, lane).contains(&word));
            Some((copy, lanes(copy.access.lanes).find(overlaps)?))
        })
    }
}

impl Block {
    fn land(&mut self, done: impl Fn(&PendingCopy) -> Mask) -> Vec<PendingCopy> {
        let landed = split_off(&mut self.copies, done);
        landed.iter().for_each(|copy| self.pending.count(&copy.access, -1));
        landed
    }
}

impl Pending {
    fn count(&mut self, access: &Access, change: i32) {
        for word in lanes(access.lanes).flat_map(|lane| words(access, lane)) {
            let count = match access.object {
                MemoryObject::Shared(variable) => grown(grown(&mut self.shared, variable as usize), word),
                _ => self.global.entry(access.base + 4 * word as u64).or_default(),
            };
            *count = count.wrapping_add_signed(change);
        }
    }

    fn has(&self, access: &Access, word: usize) -> bool {
        let count = match access.object {
            MemoryObject::Shared(variable) => self.shared.get(variable as usize).and_then(|words| words.get(word)),
            _ => self.global.get(&(access.base + 4 * word as u64)),
        };
        count.is_some_and(|count| *count > 0)
    }
}

/// Each address that some of `wanted` have, with those lanes.
pub(super) fn by_address(mut wanted: Mask, address: impl Fn(usize) -> u64) -> impl Iterator<Item = (u64, Mask)> {
    std::iter::from_fn(move || {
        let first = (wanted != 0).then(|| address(first_lane(wanted)))?;
        let alike = lanes(wanted).filter(|lane| address(*lane) == first).fold(0, |all, lane| all | 1 << lane);
        wanted &= !alike;
        Some((first, alike))
    })
}

/// Takes the lanes that `wanted` gives out of each copy.
fn split_off(copies: &mut Vec<PendingCopy>, wanted: impl Fn(&PendingCopy) -> Mask) -> Vec<PendingCopy> {
    let mut taken = Vec::new();
    copies.retain_mut(|copy| {
        let lanes = wanted(copy) & copy.access.lanes;
        if lanes != 0 {
            taken.push(PendingCopy { access: copy.access.within(lanes), ..copy.clone() });
            copy.access = copy.access.within(!lanes);
        }
        copy.access.lanes != 0
    });
    taken
}

fn words(access: &Access, lane: usize) -> std::ops::Range<usize> {
    access.offsets[lane] as usize / 4..(access.offsets[lane] + access.size).div_ceil(4) as usize
}

impl Detector<'_> {
    #[inline(always)]
    pub(super) fn check_copies(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        let can_race = flags.contains(AccessFlags::WRITES) || matches!(access.object, MemoryObject::Shared(_));
        if !self.in_flight.is_unused() && can_race {
            self.find_copies(active, access, flags);
        }
    }

    /// The lanes of `access` only stand for bytes: the work is that of the first active lane.
    pub(super) fn check_copies_in_bulk(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        let known = self.found.len();
        self.check_copies(active, access, flags);
        self.found.truncate(known + 1);
        for Race { sides: [_, own], signal, .. } in &mut self.found[known..] {
            *signal = Signal::Lapse(Lapse::NotAwaited);
            (own.lanes, own.lane) = (active.lanes, first_lane(active.lanes));
        }
    }

    #[inline(never)]
    fn find_copies(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        let owner = access.owner(active.warp);
        for lane in lanes(self.in_flight.hit(owner, access)) {
            let Some((copy, other)) = self.in_flight.rival(owner, access, lane) else { continue };
            let time = self.clocks.now();
            let side = |warp: WarpId, position, lane: usize, flags| Side {
                position,
                block: warp.block.index,
                warp: warp.index,
                lanes: 1 << lane,
                lane,
                flags,
                time,
            };
            let first = access.offsets[lane].max(copy.access.offsets[other]);
            let end = (access.offsets[lane] + access.size).min(copy.access.offsets[other] + copy.access.size);
            self.found.push(Race {
                sides: [
                    side(copy.warp, copy.position, other, copy.flags()),
                    side(active.warp, active.position, lane, flags),
                ],
                class: RaceClass::Race,
                signal: Signal::NotAwaited,
                object: access.object,
                base: access.base,
                offset: first.into(),
                bytes: RacyBytes::at(access.base + u64::from(first), end.saturating_sub(first).max(1)),
            });
        }
    }
}
