//! Programmatic dependent launch. A kernel that may start early runs after the one before it, like any other. But what its
//! threads touch before `griddepcontrol.wait` is judged as if that one still ran.

use std::sync::Arc;

use ir::Handshake;
use report::Finding;

use super::party::{Party, Subject};
use crate::context::Context;
use crate::context::task::Task;
use crate::order::{Access, Chains, Hazard, Side, Stamp};

/// Whether a kernel lets the next start while it may itself still be waiting for the one before.
pub(in crate::context) fn releases_before_it_waits(kernel: &ir::Kernel) -> bool {
    let waits = || kernel.places_of(Handshake::AwaitPredecessor);
    let comes_first = |release| {
        waits().any(|wait| kernel.leads_to(release, wait)) && !waits().any(|wait| kernel.leads_to(wait, release))
    };
    waits().next().is_none() || kernel.places_of(Handshake::ReleaseDependents).any(comes_first)
}

/// A kernel's writes are visible only once it has been waited for, but its reads are over when it lets the next start.
fn is_over(Side { actor, manner, position, .. }: &Side<Party>) -> bool {
    let (Subject::Kernel(kernel), Some(position), false) = (&actor.subject, position, manner.writes) else {
        return false;
    };
    let code = &kernel.0.kernel;
    let may_precede = |release| {
        code.function_at(release).code != code.function_at(position.pc).code || code.leads_to(release, position.pc)
    };
    !code.places_of(Handshake::ReleaseDependents).any(may_precede)
}

impl Context {
    /// Comes before the step's accesses are in the history.
    pub(super) fn judge_early_accesses(&mut self, task: &Task, accesses: &[Access]) {
        let Some(start) = &task.early_clock else { return };
        // The step has no place in the order yet, and nothing that is reported of it needs one.
        let stamp = Stamp { chain: task.chain.unwrap_or(Chains::HOST), epoch: 0 };
        let party = Arc::new(Party::of(task));
        for access in accesses {
            for conflict in self.order.history.check(&party, stamp, &mut start.clone(), std::slice::from_ref(access)) {
                // What its stream does not order either is reported as any other race.
                let is_early = task.clock.covers(conflict.sides[0].stamp) && !is_over(&conflict.sides[0]);
                if is_early && conflict.hazard != Hazard::SameValue {
                    self.report_conflict(conflict, explain);
                }
            }
        }
    }
}

fn explain(mut finding: Finding) -> Finding {
    finding.notes.push("the launch allows programmatic stream serialization, so it may start before the kernel before it has ended, and this access comes before its wait".into());
    finding.help = Some(
        "call `cudaGridDependencySynchronize()` before the first access to memory that the kernel before it uses"
            .into(),
    );
    // No schedule of ours runs the two side by side.
    finding.witness = None;
    finding
}
