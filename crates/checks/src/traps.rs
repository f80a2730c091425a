//! `assertion`: a failed `assert`, and whatever else makes hardware abort a kernel.
//!
//! **Method.** The machine stops at the first, as the PTX ISA's `trap` does; this explains it.
//!
//! **What it can miss.** Whatever the launch would have done next.

use machine::{Fault, first_lane};
use report::Kind;

use crate::context::LaunchContext;
use crate::findings::Draft;

pub(crate) fn explain(context: LaunchContext, fault: &Fault) -> Draft {
    let (warp, group, message, label) = match fault {
        Fault::Assertion { warp, group, condition, .. } => {
            (warp, group, format!("assertion `{condition}` failed"), "fails")
        }
        Fault::Trap { warp, group, reason } => (warp, group, format!("the kernel aborts at {reason}"), "aborts"),
        Fault::StackOverflow { .. } | Fault::BadAccess(_) | Fault::Deadlock(_) | Fault::DivergentMask { .. } => {
            unreachable!("these have checks of their own")
        }
    };
    let site = context.site(group.position, format!("{} {label} here", context.thread(*warp, first_lane(group.lanes))));
    let site = site.by(context.lanes(*warp, group.lanes, label.trim_end_matches('s')));
    let lacks_workspace = context.kernel().syncs_grid() && context.launch.grid_workspace == 0;
    let draft = Draft::new(Kind::Assertion, context.kernel_name(), message, vec![site]);
    match fault {
        Fault::Trap { .. } if lacks_workspace => draft
            .note("`grid.sync()` aborts a kernel whose launch is not cooperative, and this one is not")
            .help("launch it with `cudaLaunchCooperativeKernel`"),
        _ => draft,
    }
}
