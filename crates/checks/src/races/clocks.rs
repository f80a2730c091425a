//! Happens-before.
//!
//! One counter gives the time, and moves on at whatever orders accesses. An access is ordered before a thread if the
//! thread knows its author up to a later time. That knowledge costs only what a kernel uses: one time for a block's
//! barriers, one for a warp's full `__syncwarp`s, a matrix after partial ones, and sparse clocks after fences.
//!
//! A barrier hands on its threads' fences and flag reads. So one thread may fence and another, after a barrier, raise
//! the flag: every GPU orders that, although the PTX memory model asks one thread to do both. Likewise a shuffle straight
//! after an acquiring access hands on what that acquired, which is how cooperative groups' large tiles meet.

use std::rc::Rc;

use ir::{Fence, Scope};
use machine::{ALL_LANES, BlockId, Launch, Mask, Row, WARP_SIZE, WarpId, lanes};
use rustc_hash::FxHashSet;

use super::footprint::Footprint;
use super::vector_clock::VectorClock;
use crate::pages::grown;

/// A clock for each [`Scope`].
pub(super) type ByScope = [VectorClock; Scope::COUNT];

/// What threads have from fences and flags. The arrays are by [`Scope`].
#[derive(Clone, Default)]
pub(super) struct FenceClocks {
    pub known: VectorClock,
    /// What they knew at their last fence, which any strong write of theirs publishes.
    pub released: ByScope,
    /// What their strong reads have found published, which a fence makes known.
    pub pending: ByScope,
}

impl FenceClocks {
    fn join(&mut self, other: &FenceClocks) {
        self.known.join(&other.known);
        for scope in 0..Scope::COUNT {
            self.released[scope].join(&other.released[scope]);
            self.pending[scope].join(&other.pending[scope]);
        }
    }
}

/// What the lanes of a warp know. It is cheap to copy, so a fence keeps a copy in place of 32 clocks.
#[derive(Clone, Default)]
struct WarpClock {
    synced: u32,
    /// Row `a` has the time up to which lane `a` knows each other lane.
    pairs: Option<Rc<[Row; WARP_SIZE]>>,
    carried: Option<Rc<[FenceClocks; WARP_SIZE]>>,
}

/// What some lanes knew at one time.
#[derive(Clone)]
struct Moment {
    lanes: Mask,
    time: u32,
    barrier: u32,
    known_to_block: VectorClock,
    warp: WarpClock,
}

#[derive(Default)]
struct Warp {
    clock: WarpClock,
    /// Each lane's last releasing fence of each scope, unless a barrier has handed it on.
    fences: Vec<(Scope, Moment)>,
    /// The lanes that have not touched memory since a fence.
    just_fenced: Mask,
    /// The same since an access that acquires.
    just_acquired: Mask,
    /// The time and the lanes of its last shuffle.
    shuffle: (u32, Mask),
}

/// The clocks of one block's threads.
#[derive(Default)]
pub(super) struct Block {
    /// Its index in the grid, and the number of blocks there.
    index: u32,
    blocks: u32,
    /// Its cluster, by the index of its first block and a slot of its own.
    pub cluster: BlockId,
    /// The time of its last barrier, or of its start.
    pub barrier: u32,
    /// Whether any of its threads has read a flag or an atomic.
    pub has_observed: bool,
    /// Whether any has fenced, or been handed anything but a barrier's order.
    pub has_carried: bool,
    /// Other blocks' barriers, as far as flags alone have told of them.
    pub heard: VectorClock,
    /// All that threads had done before a signal that it has seen, fences or not.
    pub signalled: VectorClock,
    pub start: u32,
    has_ended: bool,
    carried: FenceClocks,
    warps: Vec<Warp>,
    /// What the warps that have arrived at each counted barrier brought.
    arrivals: Vec<FenceClocks>,
}

/// The clocks of all running threads.
pub(super) struct Clocks {
    now: u32,
    /// Without its arguments.
    launch: Launch,
    blocks: u32,
    warps_per_block: usize,
    slots: Vec<Block>,
    /// The blocks whose cluster runs, or has published something.
    audible: FxHashSet<u32>,
    /// The running clusters that have.
    publishers: FxHashSet<u32>,
    any_fence: bool,
}

impl Clocks {
    pub fn new(launch: &Launch) -> Clocks {
        Clocks {
            now: 0,
            launch: Launch { arguments: Vec::new(), ..*launch },
            blocks: launch.blocks() as u32,
            warps_per_block: launch.warps_per_block() as usize,
            slots: Vec::new(),
            audible: FxHashSet::default(),
            publishers: FxHashSet::default(),
            any_fence: false,
        }
    }

    #[inline(always)]
    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub fn has_clusters(&self) -> bool {
        self.launch.blocks_per_cluster() > 1
    }

    pub fn has_run_out(&self) -> bool {
        self.now == u32::MAX
    }

    #[inline(always)]
    pub fn block(&self, block: BlockId) -> &Block {
        &self.slots[block.slot as usize]
    }

    pub fn block_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.slots[block.slot as usize]
    }

    pub fn start(&mut self, id: BlockId) {
        let barrier = self.tick();
        let block = grown(&mut self.slots, id.slot as usize);
        let mut warps = std::mem::take(&mut block.warps);
        // What else they have is times from before this block, which order nothing in it.
        if block.has_carried || self.any_fence {
            warps.clear();
        }
        warps.resize_with(self.warps_per_block, Warp::default);
        let cluster =
            BlockId { index: self.launch.cluster_of(id.index), slot: id.slot / self.launch.blocks_per_cluster() };
        *block =
            Block { index: id.index, cluster, blocks: self.blocks, barrier, start: barrier, warps, ..Block::default() };
        self.audible.insert(id.index);
    }

    pub fn finish(&mut self, block: BlockId) {
        self.block_mut(block).has_ended = true;
        let cluster = self.block(block).cluster;
        let size = self.launch.blocks_per_cluster() as usize;
        let members = &self.slots[cluster.slot as usize * size..][..size];
        if members.iter().all(|member| member.has_ended) && !self.publishers.remove(&cluster.index) {
            members.iter().for_each(|member| _ = self.audible.remove(&member.index));
        }
    }

    /// Comes when it has published something beyond its cluster.
    pub fn published_by(&mut self, block: BlockId) {
        self.publishers.insert(self.block(block).cluster.index);
    }

    /// Nothing that such a block did can ever be ordered before anything else.
    pub fn ended_silently(&self, block: u32) -> bool {
        !self.audible.contains(&block)
    }

    pub fn sync_lanes(&mut self, warp: WarpId, met: Mask) {
        let now = self.tick();
        let index = warp.index as usize;
        let block = self.block_mut(warp.block);
        if let Some(pooled) = block.pool(index, met) {
            block.carried_mut(index, met).for_each(|carried| *carried = pooled.clone());
        }
        let clock = &mut block.warps[index].clock;
        if met == ALL_LANES {
            (clock.synced, clock.pairs) = (now, None);
        } else {
            let times = clock.times(met, now);
            let pairs = Rc::make_mut(clock.pairs.get_or_insert_default());
            lanes(met).for_each(|lane| pairs[lane] = times);
        }
    }

    /// A warp arrives at a counted barrier.
    pub fn arrive(&mut self, warp: WarpId, id: usize) {
        self.sync_lanes(warp, ALL_LANES);
        let now = self.now;
        let index = warp.index as usize;
        let block = self.block_mut(warp.block);
        let mut brought = block.pool(index, ALL_LANES).unwrap_or_default();
        brought.known = block.clock_now(index, ALL_LANES, now);
        block.has_carried = true;
        grown(&mut block.arrivals, id).join(&brought);
    }

    pub fn complete_barrier(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {
        let now = self.tick();
        let is_for_all = !counted || waiters.count_ones() as usize == self.warps_per_block;
        let block = self.block_mut(block);
        if is_for_all && !block.has_carried {
            return block.barrier = now;
        }
        let brought = block.arrivals.get_mut(id).map(std::mem::take).unwrap_or_default();
        if !is_for_all {
            return lanes(waiters)
                .for_each(|warp| block.carried_mut(warp, ALL_LANES).for_each(|carried| carried.join(&brought)));
        }
        block.barrier = now;
        for index in 0..block.warps.len() {
            if let Some(pooled) = block.pool(index, ALL_LANES) {
                block.carried.join(&pooled);
                block.warps[index].clock.carried = None;
            }
        }
    }

    pub fn fence(&mut self, warp: WarpId, fenced: Mask, fence: Fence) {
        self.any_fence = true;
        let now = self.tick();
        let index = warp.index as usize;
        let block = self.block_mut(warp.block);
        block.has_carried = true;
        let scopes = ..=fence.scope as usize;
        if fence.acquire
            && (block.warps[index].clock.carried.is_some()
                || block.carried.pending.iter().any(|pending| !pending.is_empty()))
        {
            let mut of_block = VectorClock::default();
            block.carried.pending[scopes].iter().for_each(|pending| of_block.join(pending));
            for FenceClocks { known, pending, .. } in block.carried_mut(index, fenced) {
                known.join(&of_block);
                pending[scopes].iter_mut().for_each(|pending| known.join(&std::mem::take(pending)));
            }
        }
        if fence.release {
            let moment = block.moment(index, fenced, now);
            let warp = &mut block.warps[index];
            warp.fences.retain_mut(|(scope, earlier)| {
                earlier.lanes &= if *scope <= fence.scope { !fenced } else { ALL_LANES };
                earlier.lanes != 0
            });
            warp.fences.push((fence.scope, moment));
            warp.just_fenced |= fenced;
        }
    }

    pub fn acquired(&mut self, warp: WarpId, lanes: Mask) {
        self.any_fence = true;
        self.block_mut(warp.block).warps[warp.index as usize].just_acquired |= lanes;
    }

    /// Lanes that are shuffled a value straight after their source's acquire get what it acquired, and no more.
    #[inline]
    pub fn shuffled(&mut self, warp: WarpId, readers: Mask, sources: &Row) {
        let index = warp.index as usize;
        let now = self.tick();
        let block = self.block_mut(warp.block);
        block.warps[index].shuffle = (now, readers);
        let acquirers = block.warps[index].just_acquired;
        let Some(all) = block.warps[index].clock.carried.as_mut().filter(|_| acquirers != 0) else { return };
        for lane in lanes(readers).filter(|lane| acquirers >> sources[*lane] & 1 != 0) {
            let known = all[sources[lane] as usize].known.clone();
            Rc::make_mut(all)[lane].known.join(&known);
        }
    }

    /// Notes an access by `lanes`, and says whether it is the first since a fence for all of them.
    #[inline(always)]
    pub fn follows_fence(&mut self, warp: WarpId, lanes: Mask) -> bool {
        self.any_fence && {
            let Warp { just_fenced, just_acquired, .. } = &mut self.block_mut(warp.block).warps[warp.index as usize];
            *just_acquired &= !lanes;
            std::mem::replace(just_fenced, *just_fenced & !lanes) & lanes == lanes
        }
    }
}

impl WarpClock {
    /// For each lane, the time up to which one of `knowers` knows it, if they know themselves up to `now`.
    fn times(&self, knowers: Mask, now: u32) -> Row {
        let mut times = Row::splat(self.synced);
        for row in self.pairs.iter().flat_map(|pairs| lanes(knowers).map(|lane| &pairs[lane])) {
            times = Row::from_fn(|lane| times[lane].max(row[lane]));
        }
        times.blend(knowers, &Row::splat(now));
        times
    }
}

impl Block {
    /// Whether `old` comes before every lane of `warp` by a barrier: the test that nearly always settles it.
    #[inline(always)]
    pub fn barrier_orders(&self, old: &Footprint, warp: usize) -> bool {
        old.block == self.index
            && (old.time < self.barrier || old.warp as usize == warp && old.time < self.warps[warp].clock.synced)
    }

    /// Those of `authors`, lanes of `old`, whose access is not ordered before `lane` of `warp`.
    pub fn unordered(&self, old: &Footprint, mut authors: Mask, warp: usize, lane: usize) -> Mask {
        if self.barrier_orders(old, warp) {
            return 0;
        }
        let clock = &self.warps[warp].clock;
        if (old.block, old.warp as usize) == (self.index, warp) {
            authors &= !(1 << lane);
            if let Some(pairs) = &clock.pairs {
                authors = lanes(authors)
                    .filter(|author| old.time >= pairs[lane][*author])
                    .fold(0, |all, author| all | 1 << author);
            }
        }
        self.carried_by(warp, lane).fold(authors, |authors, carried| {
            authors & !carried.known.known(old.block, old.warp.into(), authors, old.time)
        })
    }

    /// Whether `lanes` of `warp` have met in a shuffle since `time`.
    pub fn have_shuffled(&self, warp: usize, lanes: Mask, time: u32) -> bool {
        let (last, met) = self.warps[warp].shuffle;
        time < last && lanes & !met == 0
    }

    /// Whether a fence in `lane` of `warp` would have ordered `old`.
    pub fn lacks_only_acquire(&self, old: &Footprint, warp: usize, lane: usize) -> bool {
        let mut pending = self.carried_by(warp, lane).flat_map(|carried| &carried.pending);
        pending.any(|pending| pending.known(old.block, old.warp.into(), old.lanes, old.time) != 0)
    }

    /// What a strong write by `lane` publishes by virtue of earlier fences, to each scope.
    pub fn released(&self, warp: usize, lane: usize) -> ByScope {
        let mut all = FenceClocks::default();
        for carried in self.carried_by(warp, lane) {
            (0..Scope::COUNT).for_each(|scope| all.released[scope].join(&carried.released[scope]));
        }
        self.release_fences(warp, 1 << lane, &mut all);
        all.released
    }

    /// What it has heard, and its own last barrier.
    pub fn news(&self) -> VectorClock {
        let mut news = VectorClock::of_warp(self.blocks, self.index, self.barrier, 0, &Row::default());
        news.join(&self.heard);
        news
    }

    /// What it has been signalled, and all that `warp` has done before `now`.
    pub fn signal(&self, warp: usize, now: u32) -> VectorClock {
        let mut signal = VectorClock::of_warp(self.blocks, self.index, self.barrier, warp, &Row::splat(now));
        signal.join(&self.signalled);
        signal
    }

    pub fn clock_now(&self, warp: usize, lanes: Mask, now: u32) -> VectorClock {
        self.clock(warp, &self.moment(warp, lanes, now), lanes)
    }

    /// Makes `news` known to `lanes` of `warp`.
    pub fn join_into(&mut self, warp: usize, lanes: Mask, news: &VectorClock) {
        // Lanes mostly know the same, and then go on sharing one clock.
        let mut last: Option<[VectorClock; 2]> = None;
        for FenceClocks { known, .. } in self.carried_mut(warp, lanes) {
            last.take_if(|[before, _]| !before.is(known));
            *known = last.get_or_insert_with(|| [known.clone(), known.joined(news)])[1].clone();
        }
    }

    pub fn carried_mut(&mut self, warp: usize, wanted: Mask) -> impl Iterator<Item = &mut FenceClocks> {
        self.has_carried = true;
        let all = Rc::make_mut(self.warps[warp].clock.carried.get_or_insert_default());
        let first = wanted.trailing_zeros() as usize;
        let end = WARP_SIZE - wanted.leading_zeros() as usize;
        all[..end]
            .iter_mut()
            .enumerate()
            .skip(first)
            .filter_map(move |(lane, carried)| (wanted & 1 << lane != 0).then_some(carried))
    }

    fn carried_by(&self, warp: usize, lane: usize) -> impl Iterator<Item = &FenceClocks> {
        std::iter::once(&self.carried).chain(self.warps[warp].clock.carried.as_ref().map(|all| &all[lane]))
    }

    /// All that `givers` carry, their fences included; `None` if the warp carries nothing.
    #[inline]
    fn pool(&mut self, warp: usize, givers: Mask) -> Option<FenceClocks> {
        let Warp { clock, fences, .. } = &self.warps[warp];
        if clock.carried.is_none() && fences.is_empty() {
            return None;
        }
        let mut pooled = FenceClocks::default();
        clock
            .carried
            .iter()
            .flat_map(|all| lanes(givers).map(|lane| &all[lane]))
            .for_each(|carried| pooled.join(carried));
        self.release_fences(warp, givers, &mut pooled);
        self.warps[warp].fences.retain_mut(|(_, moment)| {
            moment.lanes &= !givers;
            moment.lanes != 0
        });
        Some(pooled)
    }

    fn release_fences(&self, warp: usize, lanes: Mask, into: &mut FenceClocks) {
        for (scope, moment) in self.warps[warp].fences.iter().filter(|(_, moment)| moment.lanes & lanes != 0) {
            let clock = self.clock(warp, moment, moment.lanes & lanes);
            into.released[..=*scope as usize].iter_mut().for_each(|released| released.join(&clock));
        }
    }

    fn moment(&self, warp: usize, lanes: Mask, time: u32) -> Moment {
        Moment {
            lanes,
            time,
            barrier: self.barrier,
            known_to_block: self.carried.known.clone(),
            warp: self.warps[warp].clock.clone(),
        }
    }

    fn clock(&self, warp: usize, moment: &Moment, knowers: Mask) -> VectorClock {
        let mut clock = VectorClock::of_warp(
            self.blocks,
            self.index,
            moment.barrier,
            warp,
            &moment.warp.times(knowers, moment.time),
        );
        clock.join(&moment.known_to_block);
        if let Some(all) = &moment.warp.carried {
            lanes(knowers).for_each(|lane| clock.join(&all[lane].known));
        }
        clock
    }
}
