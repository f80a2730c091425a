//! What blocks have heard of each other through flags alone, with no fence. By the memory model that orders nothing,
//! but it tells what the program meant.
//!
//! A read that was over at a barrier before its block raised a flag cannot see a write that waits for that flag, and
//! compaction in place relies on it. And volatile data that a flag, a lock or a ticket hands over was meant to be
//! ordered, so there a fence is missing.

use ir::{Kernel, Op, Order, Strength};
use machine::{Access, MemoryObject, WarpId, lanes};
use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::vector_clock::VectorClock;

/// What has been told at each address. A table is `None` where the kernel could make no use of it.
pub(super) struct UnfencedFlags {
    /// The barriers of the blocks that stored there.
    barriers: Option<FxHashMap<u64, VectorClock>>,
    /// All that the writers had done before. Shared addresses come with their block.
    signals: Option<FxHashMap<(u64, Option<u32>), VectorClock>>,
}

impl UnfencedFlags {
    pub fn new(kernel: &Kernel) -> UnfencedFlags {
        let any = |holds: fn(&Op, Order) -> bool| {
            kernel.code.iter().any(|it| it.op.order().is_some_and(|order| holds(&it.op, order)))
        };
        let has_volatile_data = any(|op, order| {
            matches!(op, Op::Store(_) | Op::Load(_)) && order.strength == Strength::Volatile && !order.reads_flag
        });
        UnfencedFlags {
            barriers: any(|_, order| order.reads_flag).then(FxHashMap::default),
            signals: (has_volatile_data && any(|op, _| takes_signal(op))).then(FxHashMap::default),
        }
    }

    /// A strong store or an atomic.
    #[inline]
    pub fn tell(&mut self, clocks: &mut Clocks, warp: WarpId, access: &Access, op: &Op) {
        if let (Some(told), MemoryObject::Global(_), Op::Store(_)) = (&mut self.barriers, access.object, op) {
            let news = clocks.block(warp.block).news();
            clocks.published_by(warp.block);
            lanes(access.lanes).for_each(|lane| _ = told.insert(access.address(lane), news.clone()));
        }
        if let Some(told) = &mut self.signals {
            let now = clocks.tick();
            let signal = clocks.block(warp.block).signal(warp.index as usize, now);
            lanes(access.lanes).for_each(|lane| told.entry(location(warp, access, lane)).or_default().join(&signal));
        }
    }

    /// A strong load or an atomic.
    #[inline]
    pub fn hear(&self, clocks: &mut Clocks, warp: WarpId, access: &Access, op: &Op) {
        let block = clocks.block_mut(warp.block);
        if let (Some(told), MemoryObject::Global(_), Op::Load(_)) = (&self.barriers, access.object, op) {
            lanes(access.lanes)
                .filter_map(|lane| told.get(&access.address(lane)))
                .for_each(|news| block.heard.join(news));
        }
        if let Some(told) = self.signals.as_ref().filter(|_| takes_signal(op)) {
            lanes(access.lanes)
                .filter_map(|lane| told.get(&location(warp, access, lane)))
                .for_each(|signal| block.signalled.join(signal));
        }
    }
}

/// Whether it reads a flag, a lock or a ticket.
fn takes_signal(op: &Op) -> bool {
    match op {
        Op::Load(load) => load.order.reads_flag || matches!(load.order.strength, Strength::Atomic(_)),
        Op::Atomic(atomic) => atomic.result.is_some(),
        _ => false,
    }
}

fn location(warp: WarpId, access: &Access, lane: usize) -> (u64, Option<u32>) {
    (access.address(lane), matches!(access.object, MemoryObject::Shared(_)).then_some(access.owner(warp).index))
}
