//! What warps need to know of others: the shared memory of the rest of their cluster, and how far others have come.
//!
//! The blocks of a cluster have consecutive slots, in the order of their ranks. Each keeps its slot, and its shared
//! memory stays here, until the whole cluster has ended.

use ir::{Handshake, WARPGROUP_WARPS};
use rustc_hash::FxHashMap;

use super::WarpContext;
use crate::memory::{SharedLayout, aligned};
use crate::outcome::Stop;
use crate::{BlockId, Group, Launch, Mask, Observer, Row, View, WarpId, lanes};

/// By slot. Without clusters, a block is here only once it has needed to be.
#[derive(Default)]
pub(crate) struct Peers(Vec<Member>);

#[derive(Default)]
struct Member {
    id: BlockId,
    /// In a cluster of several blocks, its shared memory, except during its own turn.
    shared: Vec<u8>,
    warps: Vec<Counts>,
    /// How often all its live threads have arrived at the cluster's barrier.
    arrivals: u32,
    /// How many phases each of its `mbarrier`s has completed, by address.
    phases: FxHashMap<u64, u32>,
}

#[derive(Clone, Default)]
struct Counts {
    /// How often each lane has arrived at the cluster's barrier, and has waited there.
    arrivals: Row,
    waits: Row,
    /// How many groups of products the warp has come to, and has committed.
    reached: u32,
    commits: u32,
    /// How many registers more than at its start each of its threads has.
    surplus: i32,
}

impl Peers {
    #[inline]
    pub fn start(&mut self, launch: &Launch, id: BlockId, shared_bytes: usize) {
        let is_clustered = launch.blocks_per_cluster() > 1;
        if is_clustered || (id.slot as usize) < self.0.len() {
            let shared = if is_clustered { vec![0; shared_bytes] } else { Vec::new() };
            *self.member(id) = Member { id, shared, ..Member::default() };
        }
    }

    /// Comes before and after a block's turn, in which it holds its own shared memory.
    #[inline]
    pub fn trade_shared(&mut self, launch: &Launch, id: BlockId, shared: &mut Vec<u8>) {
        if launch.blocks_per_cluster() > 1 {
            std::mem::swap(&mut self.member(id).shared, shared);
        }
    }

    /// Comes after a block's turn, with each warp's live lanes. Says whether the block has come further.
    #[inline]
    pub fn count_arrivals(&mut self, id: BlockId, live: impl Iterator<Item = Mask>) -> bool {
        let Some(member) = self.0.get_mut(id.slot as usize) else { return false };
        let of_lane = |warp: usize, lane: usize| member.warps.get(warp).map_or(0, |counts| counts.arrivals[lane]);
        let all = live.enumerate().flat_map(|(warp, live)| lanes(live).map(move |lane| of_lane(warp, lane)));
        let least = all.min().unwrap_or(u32::MAX);
        std::mem::replace(&mut member.arrivals, least) != least
    }

    /// Another block of the cluster of `id`; `None` if it has no such rank.
    pub fn of_rank(&self, launch: &Launch, id: BlockId, rank: u32) -> Option<BlockId> {
        let size = launch.blocks_per_cluster();
        let slot = id.slot / size * size + rank;
        (rank < size).then(|| if slot == id.slot { id } else { self.0[slot as usize].id })
    }

    /// A shared variable of the block whose turn it is, or else of `peer`.
    #[inline(always)]
    pub fn view<'v>(
        &'v mut self,
        own: &'v mut [u8],
        layout: &SharedLayout,
        peer: Option<BlockId>,
        variable: u32,
    ) -> View<'v> {
        let all = match peer {
            None => own,
            Some(peer) => aligned(&mut self.0[peer.slot as usize].shared),
        };
        View::from(&mut all[layout.storage(variable)])
    }

    pub fn complete_phase(&mut self, owner: BlockId, address: u64) {
        *self.member(owner).phases.entry(address).or_default() += 1;
    }

    pub fn phases(&mut self, owner: BlockId, address: u64) -> u32 {
        self.member(owner).phases.get(&address).copied().unwrap_or(0)
    }

    fn member(&mut self, id: BlockId) -> &mut Member {
        self.0.resize_with(self.0.len().max(id.slot as usize + 1), Member::default);
        &mut self.0[id.slot as usize]
    }

    fn counts(&mut self, block: BlockId, warp: u32) -> &mut Counts {
        let warps = &mut self.member(block).warps;
        warps.resize(warps.len().max(warp as usize + 1), Counts::default());
        &mut warps[warp as usize]
    }

    /// The lanes of `waiting` whose wait at the cluster's barrier is over.
    fn pass_barrier(&mut self, launch: &Launch, warp: WarpId, waiting: Mask) -> Mask {
        self.member(warp.block);
        let size = launch.blocks_per_cluster() as usize;
        let cluster = &self.0[warp.block.slot as usize / size * size..][..size];
        let complete = cluster.iter().map(|member| member.arrivals).min().unwrap_or(0);
        let waits = &mut self.counts(warp.block, warp.index).waits;
        let passing = lanes(waiting).filter(|lane| waits[*lane] < complete).fold(0, |all, lane| all | 1 << lane);
        lanes(passing).for_each(|lane| waits.0[lane] += 1);
        passing
    }

    /// Says whether the block's other warps have left enough. One that exits leaves no more than before.
    fn resize_registers(&mut self, warp: WarpId, surplus: i32) -> bool {
        let growth = surplus - self.counts(warp.block, warp.index).surplus;
        let taken: i32 = self.member(warp.block).warps.iter().map(|counts| counts.surplus).sum();
        let fits = taken + growth <= 0;
        if fits {
            self.counts(warp.block, warp.index).surplus = surplus;
        }
        fits
    }

    /// Whether the whole warpgroup has begun all the products that `warp` waits for.
    fn have_products_begun(&mut self, warp: WarpId, left: u32) -> bool {
        let awaited = self.counts(warp.block, warp.index).commits.saturating_sub(left);
        warpgroup_of(warp).all(|index| self.counts(warp.block, index).commits >= awaited)
    }
}

fn warpgroup_of(warp: WarpId) -> std::ops::Range<u32> {
    let first = warp.index / WARPGROUP_WARPS * WARPGROUP_WARPS;
    first..first + WARPGROUP_WARPS
}

impl<O: Observer> WarpContext<'_, '_, O> {
    /// The observer sees a wait only once it is over.
    #[inline(never)]
    pub(super) fn handshake(&mut self, group: Group, handshake: Handshake) -> Result<(), Stop> {
        let warp = self.warp.id;
        let peers = &mut self.grid.peers;
        let passing = match handshake {
            Handshake::ClusterArrive { .. } => {
                let Counts { arrivals, waits, .. } = peers.counts(warp.block, warp.index);
                if lanes(group.lanes).any(|lane| arrivals[lane] > waits[lane]) {
                    return Err(
                        self.trap(group, "a second arrival at the cluster's barrier, with no wait between".into())
                    );
                }
                lanes(group.lanes).for_each(|lane| arrivals.0[lane] += 1);
                self.grid.changes += 1;
                group.lanes
            }
            Handshake::ClusterWait { .. } => peers.pass_barrier(self.grid.launch, warp, group.lanes),
            Handshake::MeetWarpgroup { .. } => {
                let counts = peers.counts(warp.block, warp.index);
                let reached = counts.commits + 1;
                if std::mem::replace(&mut counts.reached, reached) != reached {
                    self.grid.changes += 1;
                }
                let have_met = warpgroup_of(warp).all(|index| peers.counts(warp.block, index).reached >= reached);
                if have_met { group.lanes } else { 0 }
            }
            Handshake::CommitProducts => {
                peers.counts(warp.block, warp.index).commits += 1;
                self.grid.changes += 1;
                group.lanes
            }
            Handshake::WaitProducts { left, .. } if !peers.have_products_begun(warp, left) => 0,
            Handshake::ResizeRegisters { surplus, .. } => {
                let fits = peers.resize_registers(warp, surplus);
                self.grid.changes += u64::from(fits);
                if fits { group.lanes } else { 0 }
            }
            _ => group.lanes,
        };
        if passing != 0 {
            self.grid.observer.handshake(&self.warp.active(Group { lanes: passing, ..group }), handshake);
        }
        if passing != group.lanes {
            self.warp.spin.polled(group.position, [group.lanes, 0, 0]);
        }
        if let Some(done) = handshake.outcome() {
            self.warp.registers.write(done, group.lanes, &Row::from_fn(|lane| (passing >> lane & 1).wrapping_neg()));
        }
        Ok(())
    }
}
