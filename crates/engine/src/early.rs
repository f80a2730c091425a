//! Which threads of a launch that starts early come after a `griddepcontrol.wait`.
//!
//! A thread need not run it itself. In a pipeline often only the producer does, and the others wait for the producer. So
//! the mark is handed on at barriers and collectives, and through `mbarrier`s and flags.

use checks::pages::grown;
use ir::{Barrier, Handshake, Kernel, Order};
use machine::{
    ALL_LANES, Access, Active, BlockId, CollectiveEvent, Group, Launch, Mask, MemoryObject, Observer, View, WarpId,
    lanes,
};
use rustc_hash::FxHashSet;

/// The threads that know the launch before theirs to be complete.
pub(crate) struct Awaiters<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    /// By slot.
    blocks: Vec<Block>,
    /// The clusters at whose barrier one of them has arrived.
    clusters: FxHashSet<u32>,
    /// The addresses that they have written with a strong access. A shared one comes with its block.
    flags: FxHashSet<(u64, Option<u32>)>,
}

#[derive(Default)]
struct Block {
    warps: [Mask; 32],
    /// A bit for each barrier at which one of them has arrived.
    barriers: u32,
}

impl<'a> Awaiters<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch) -> Awaiters<'a> {
        Awaiters { kernel, launch, blocks: Vec::new(), clusters: FxHashSet::default(), flags: FxHashSet::default() }
    }

    pub fn among(&mut self, warp: WarpId) -> &mut Mask {
        &mut self.block(warp.block).warps[warp.index as usize]
    }

    fn block(&mut self, block: BlockId) -> &mut Block {
        grown(&mut self.blocks, block.slot as usize)
    }

    fn strong_order(&self, active: &Active) -> Option<Order> {
        self.kernel[active.position.pc].op.order().filter(|order| order.is_strong())
    }
}

fn flag(warp: WarpId, access: &Access, lane: usize) -> (u64, Option<u32>) {
    (access.address(lane), matches!(access.object, MemoryObject::Shared(_)).then_some(access.owner(warp).index))
}

impl Observer for Awaiters<'_> {
    fn block_started(&mut self, block: BlockId) {
        *self.block(block) = Block::default();
    }

    fn load(&mut self, active: &Active, access: &Access, _: View) {
        // Only a wait that ends, and no arrival, learns anything from an `mbarrier`.
        if self.strong_order(active).is_some_and(|order| order.asynchronous || !order.on_mbarrier) {
            let told = lanes(access.lanes).filter(|lane| self.flags.contains(&flag(active.warp, access, *lane)));
            let told = told.fold(0, |all, lane| all | 1 << lane);
            *self.among(active.warp) |= told;
        }
    }

    fn store(&mut self, active: &Active, access: &Access, _: View) {
        if self.strong_order(active).is_some() {
            let tellers = access.lanes & *self.among(active.warp);
            self.flags.extend(lanes(tellers).map(|lane| flag(active.warp, access, lane)));
        }
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        if !self.kernel[active.position.pc].op.outputs().is_empty() {
            self.load(active, access, memory);
        }
        self.store(active, access, memory);
    }

    fn handshake(&mut self, active: &Active, handshake: Handshake) {
        let cluster = self.launch.cluster_of(active.warp.block.index);
        match handshake {
            Handshake::AwaitPredecessor => *self.among(active.warp) |= active.lanes,
            Handshake::ClusterArrive { .. } if *self.among(active.warp) & active.lanes != 0 => {
                self.clusters.insert(cluster);
            }
            Handshake::ClusterWait { .. } if self.clusters.contains(&cluster) => {
                *self.among(active.warp) |= active.lanes
            }
            _ => {}
        }
    }

    fn collective(&mut self, event: &CollectiveEvent) {
        let present = event.groups.iter().fold(0, |all, group| all | group.lanes);
        let awaiters = self.among(event.warp);
        *awaiters = lanes(present & *awaiters).fold(*awaiters, |all, lane| all | event.peers[lane]);
    }

    fn barrier_reached(&mut self, warp: WarpId, id: usize, _: &Barrier, _: &[Group]) {
        self.block(warp.block).barriers |= u32::from(*self.among(warp) != 0) << id;
    }

    fn block_synchronised(&mut self, block: BlockId, warps: u32) {
        let block = self.block(block);
        if lanes(warps).any(|warp| block.warps[warp] != 0) {
            block.warps.fill(ALL_LANES);
        }
    }

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, _: bool) {
        let block = self.block(block);
        if block.barriers >> id & 1 != 0 {
            lanes(waiters).for_each(|warp| block.warps[warp] = ALL_LANES);
        }
    }
}
