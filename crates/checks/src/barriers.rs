//! `barrier-divergence`: threads that meet at different aligned barriers, the call stack counted.
//!
//! **Method.** Each arrival is held against the first, as the PTX ISA's `.aligned` asks. Warps may meet at different
//! instructions if the barrier has a count, as producers and consumers do. Threads that exit instead of arriving are
//! excused, except from a matrix instruction, which needs all 32 lanes.
//!
//! **What it can miss.** Threads that meet at one instruction in different turns of a loop.

use ir::Op;
use machine::{ALL_LANES, BlockId, CollectiveEvent, Group, WarpId};
use report::{Kind, Severity, Site};

use crate::context::{LaunchContext, lane_list, lanes_that};
use crate::findings::{Cause, Draft, Findings};

const BARRIERS: usize = 16;

/// Remembers where each barrier's first threads wait.
#[derive(Default)]
pub(crate) struct BarrierCheck {
    /// For each block's slot and each of its barriers, who came first to an aligned one without a count.
    first: Vec<[Option<(WarpId, Group)>; BARRIERS]>,
}

impl BarrierCheck {
    #[inline]
    pub fn reached(
        &mut self,
        context: LaunchContext,
        findings: &mut Findings,
        warp: WarpId,
        id: usize,
        groups: &[Group],
    ) {
        let slot = warp.block.slot as usize;
        if slot >= self.first.len() {
            self.first.resize(slot + 1, Default::default());
        }
        for group in groups {
            let Op::Barrier(barrier) = &context.kernel()[group.position.pc].op else { continue };
            if !barrier.aligned {
                continue;
            }
            let first = match barrier.count {
                None => *self.first[slot][id].get_or_insert((warp, *group)),
                Some(_) => (warp, groups[0]),
            };
            if first.1.position != group.position {
                let cause = Cause::new(
                    context.executable,
                    Kind::BarrierDivergence,
                    Severity::Error,
                    [first.1.position, group.position],
                );
                findings.record(cause, || explain(context, [first, (warp, *group)]));
            }
        }
    }

    pub fn completed(&mut self, block: BlockId, id: usize) {
        self.first[block.slot as usize][id] = None;
    }
}

pub(crate) fn check_whole_warp(context: LaunchContext, findings: &mut Findings, event: &CollectiveEvent) {
    let first = event.groups[0];
    let stray = event.groups.iter().find(|group| group.position != first.position);
    if stray.is_none() && event.live == ALL_LANES {
        return;
    }
    let positions = [first.position, stray.unwrap_or(&first).position];
    findings.record(Cause::new(context.executable, Kind::BarrierDivergence, Severity::Error, positions), || {
        let site = |group: &Group| waiting(context, event.warp, *group);
        let message = match stray {
            Some(_) => "lanes of one warp meet at different matrix instructions".into(),
            None => format!("a matrix instruction runs without {}", lane_list(!event.live)),
        };
        explain_matrix(context, message, [&first].into_iter().chain(stray).map(site).collect())
    });
}

pub(crate) fn explain_matrix(context: LaunchContext, message: String, sites: Vec<Site>) -> Draft {
    Draft::new(Kind::BarrierDivergence, context.kernel_name(), message, sites)
        .note("each lane holds a part of every matrix, so all 32 must run the same instruction; otherwise a GPU may hang, or compute anything")
        .help("launch whole warps, and before this branch or return only on what is the same in every lane of a warp")
}

fn waiting(context: LaunchContext, warp: WarpId, group: Group) -> Site {
    let label = format!("in {}, {} here", context.warp(warp), lanes_that(group.lanes, "wait"));
    context.site(group.position, label).by(context.lanes(warp, group.lanes, "wait"))
}

fn explain(context: LaunchContext, sides: [(WarpId, Group); 2]) -> Draft {
    let sites = sides.map(|(warp, group)| waiting(context, warp, group));
    Draft::new(Kind::BarrierDivergence, context.kernel_name(), "threads of one block meet at different barriers", sites.into())
        .note("every thread that has not exited must reach the same `__syncthreads` call; otherwise a GPU may hang, or let threads through early")
        .help("move the barrier out of the branch, or give the loop the same number of turns in every thread")
}
