//! `out-of-bounds` in a cluster: another block's shared memory, where an instruction can only mean its own block's.
//!
//! **Method.** The machine follows an address to whichever block it names, so this looks at the accesses that have left
//! their block. It also holds the block that a copy goes to against that of the `mbarrier` that it reports to. The
//! rules are the PTX ISA's, for `.shared::cta` and `.shared::cluster`.
//!
//! **What it can miss.** An address that names another block only for other inputs, or in a larger cluster.

use ir::{Kernel, Op, Pc};
use machine::{Access, Active, BlockId, Mask, Transfer, WarpId, first_lane, lanes};
use report::Kind;
use rustc_hash::FxHashMap;

use crate::context::LaunchContext;
use crate::findings::{Cause, Draft, Findings};

/// The check, for one run of one launch.
#[derive(Default)]
pub(crate) struct PeerCheck {
    /// Which instructions can reach another block, as far as that has been asked.
    can_reach: FxHashMap<Pc, bool>,
    /// By slot, warp and lane, the block that a copy has gone to, until it has reported.
    destinations: FxHashMap<(u32, u32, usize), BlockId>,
}

#[derive(Clone, Copy)]
enum Misuse {
    OutOfReach,
    ReportsElsewhere,
}

impl PeerCheck {
    #[inline(never)]
    pub fn access(&mut self, context: LaunchContext, findings: &mut Findings, active: &Active, access: &Access) {
        let kernel = context.kernel();
        let pc = active.position.pc;
        let owner = access.owner(active.warp);
        if access.peer.is_some() && !*self.can_reach.entry(pc).or_insert_with(|| can_reach_peers(kernel, pc)) {
            report(context, findings, active, access.lanes, owner, Misuse::OutOfReach);
        }
        let Some(order) = kernel[pc].op.order().filter(|order| order.delivers) else { return };
        for lane in lanes(access.lanes) {
            let thread = thread(active.warp, lane);
            if !order.on_mbarrier {
                self.destinations.insert(thread, owner);
            } else if let Some(destination) = self.destinations.remove(&thread).filter(|block| *block != owner) {
                report(context, findings, active, 1 << lane, destination, Misuse::ReportsElsewhere);
            }
        }
    }

    pub fn bulk_copy(&mut self, context: LaunchContext, findings: &mut Findings, active: &Active, transfer: &Transfer) {
        if let Some(source) = transfer.from.and_then(|place| place.peer) {
            report(context, findings, active, active.lanes, source, Misuse::OutOfReach);
        }
        let reports = matches!(&context.kernel()[active.position.pc].op, Op::Bulk(copy) if !copy.writes_global());
        if let Some(place) = transfer.to.filter(|_| reports) {
            let destination = place.peer.unwrap_or(active.warp.block);
            self.destinations.insert(thread(active.warp, first_lane(active.lanes)), destination);
        }
    }
}

fn thread(warp: WarpId, lane: usize) -> (u32, u32, usize) {
    (warp.block.slot, warp.index, lane)
}

/// Loads, stores, atomics and arrivals can, with a generic address or in the state space `.shared::cluster`.
fn can_reach_peers(kernel: &Kernel, pc: Pc) -> bool {
    let op = &kernel[pc].op;
    let is_at_home = op.order().is_some_and(|order| {
        !matches!(op, Op::Atomic(_)) && (order.on_mbarrier || order.asynchronous || order.by_warp)
    });
    let text = kernel.text(pc);
    !is_at_home && (text.contains(".shared::cluster") || !text.contains(".shared"))
}

fn report(context: LaunchContext, findings: &mut Findings, active: &Active, by: Mask, other: BlockId, misuse: Misuse) {
    findings.record(Cause::error(context, Kind::OutOfBounds, active.position), || {
        let (message, verb, help) = match misuse {
            Misuse::OutOfReach => (
                "another block's shared memory is out of this instruction's reach",
                "has an address in",
                "name `.shared::cluster` in a load, a store, an atomic or an arrival; a wait, a matrix move and the source of a copy must be in the thread's own block",
            ),
            Misuse::ReportsElsewhere => (
                "a copy reports to an `mbarrier` that is not in the block that it goes to",
                "copies to",
                "map the address of the `mbarrier` to the same rank as that of the destination",
            ),
        };
        let label = format!("{} {verb} {}", context.thread(active.warp, first_lane(by)), context.block(other.index));
        let site = context.site(active.position, label).by(context.lanes(active.warp, by, "have a bad address"));
        Draft::new(Kind::OutOfBounds, context.kernel_name(), message, vec![site]).help(help)
    });
}
