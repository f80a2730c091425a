//! `barrier-divergence`: threads that meet at different aligned barriers, the call stack counted.
//!
//! Warps may meet at different instructions if the barrier has a count, as producers and consumers do.
//! Threads that exit instead of arriving are excused, except from a matrix instruction, which needs all 32 lanes.

use ir::Op;
use machine::{ALL_LANES, BlockId, Group, Meeting, WarpId};
use report::{Kind, Severity, Site};

use crate::describe::{Scene, lane_list, lanes_that};
use crate::findings::{Cause, Draft, Findings};

const BARRIERS: usize = 16;

#[derive(Default)]
pub(crate) struct Barriers {
    /// For each block's slot and each of its barriers, who came first to an aligned one without a count.
    first: Vec<[Option<(WarpId, Group)>; BARRIERS]>,
}

impl Barriers {
    #[inline]
    pub fn reached(&mut self, scene: Scene, findings: &mut Findings, warp: WarpId, id: usize, groups: &[Group]) {
        let slot = warp.block.slot as usize;
        if slot >= self.first.len() {
            self.first.resize(slot + 1, Default::default());
        }
        for group in groups {
            let Op::Barrier(barrier) = &scene.kernel()[group.position.pc].op else { continue };
            if !barrier.aligned {
                continue;
            }
            let first = match barrier.count {
                None => *self.first[slot][id].get_or_insert((warp, *group)),
                Some(_) => (warp, groups[0]),
            };
            if first.1.position != group.position {
                let cause = Cause::new(
                    scene.executable,
                    Kind::BarrierDivergence,
                    Severity::Error,
                    [first.1.position, group.position],
                );
                findings.record(cause, || explain(scene, [first, (warp, *group)]));
            }
        }
    }

    pub fn completed(&mut self, block: BlockId, id: usize) {
        self.first[block.slot as usize][id] = None;
    }
}

pub(crate) fn check_whole_warp(scene: Scene, findings: &mut Findings, meeting: &Meeting) {
    let first = meeting.groups[0];
    let stray = meeting.groups.iter().find(|group| group.position != first.position);
    if stray.is_none() && meeting.live == ALL_LANES {
        return;
    }
    let positions = [first.position, stray.unwrap_or(&first).position];
    findings.record(Cause::new(scene.executable, Kind::BarrierDivergence, Severity::Error, positions), || {
        let site = |group: &Group| waiting(scene, meeting.warp, *group);
        let message = match stray {
            Some(_) => "lanes of one warp meet at different matrix instructions".into(),
            None => format!("a matrix instruction runs without {}", lane_list(!meeting.live)),
        };
        explain_matrix(scene, message, [&first].into_iter().chain(stray).map(site).collect())
    });
}

pub(crate) fn explain_matrix(scene: Scene, message: String, sites: Vec<Site>) -> Draft {
    Draft::new(Kind::BarrierDivergence, scene.kernel_name(), message, sites)
        .note("each lane holds a part of every matrix, so all 32 must run the same instruction; otherwise a GPU may hang, or compute anything")
        .help("launch whole warps, and before this branch or return only on what is the same in every lane of a warp")
}

fn waiting(scene: Scene, warp: WarpId, group: Group) -> Site {
    let label = format!("in {}, {} here", scene.warp(warp), lanes_that(group.lanes, "wait"));
    scene.site(group.position, label).by(scene.lanes(warp, group.lanes, "wait"))
}

fn explain(scene: Scene, sides: [(WarpId, Group); 2]) -> Draft {
    let sites = sides.map(|(warp, group)| waiting(scene, warp, group));
    Draft::new(Kind::BarrierDivergence, scene.kernel_name(), "threads of one block meet at different barriers", sites.into())
        .note("every thread that has not exited must reach the same `__syncthreads` call; otherwise a GPU may hang, or let threads through early")
        .help("move the barrier out of the branch, or give the loop the same number of turns in every thread")
}
