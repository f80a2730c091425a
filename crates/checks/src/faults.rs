//! Hands a fault that stopped a launch to the check that can explain it.

use machine::Fault;

use crate::context::LaunchContext;
use crate::findings::Draft;
use crate::{bounds, deadlock, masks, traps};

pub fn explain_fault(context: LaunchContext, fault: &Fault) -> Draft {
    match *fault {
        Fault::BadAccess(ref access) => bounds::explain(context, access),
        Fault::Deadlock(ref deadlock) => deadlock::explain(context, deadlock),
        Fault::DivergentMask { warp, group, mask, missing } => {
            masks::explain_divergent_mask(context, warp, group, mask, missing)
        }
        Fault::StackOverflow { warp, group, depth, limit } => {
            bounds::explain_overflow(context, warp, group, depth, limit)
        }
        Fault::Assertion { .. } | Fault::Trap { .. } => traps::explain(context, fault),
    }
}
