//! `assertion`: a failed `assert`, and whatever else makes hardware abort a kernel.

use machine::{Fault, first_lane};
use report::Kind;

use crate::describe::Scene;
use crate::findings::Draft;

pub(crate) fn explain(scene: Scene, fault: &Fault) -> Draft {
    let (warp, group, message, label) = match fault {
        Fault::Assertion { warp, group, condition, .. } => {
            (warp, group, format!("assertion `{condition}` failed"), "fails")
        }
        Fault::Trap { warp, group, reason } => (warp, group, format!("the kernel aborts at {reason}"), "aborts"),
        Fault::BadAccess(_) | Fault::Deadlock(_) | Fault::Apart { .. } => {
            unreachable!("these have checks of their own")
        }
    };
    let site = scene.site(group.position, format!("{} {label} here", scene.thread(*warp, first_lane(group.lanes))));
    let site = site.by(scene.lanes(*warp, group.lanes, label.trim_end_matches('s')));
    Draft::new(Kind::Assertion, scene.kernel_name(), message, vec![site])
}
