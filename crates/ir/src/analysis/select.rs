//! Branches whose arms only compute. Unoptimised code spells a select that way.

use rustc_hash::FxHashSet;

use crate::{Kernel, Op, Pc, Reg, Space};

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// Where the arms end.
    pub end: Pc,
    /// The registers that either arm writes.
    pub results: Vec<Reg>,
}

impl Kernel {
    pub fn select_at(&self, branch: Pc) -> Option<Select> {
        let end = self.rejoin[branch.index()]?;
        let (mut seen, mut results) = (FxHashSet::default(), Vec::new());
        let mut pending = self[branch].successors(branch).into_vec();
        while let Some(pc) = pending.pop() {
            if pc == end || !seen.insert(pc) {
                continue;
            }
            match &self[pc].op {
                // Coming back to the branch makes it a loop's test, not a select.
                Op::Compute(_) | Op::Branch(_) if pc != branch => {}
                Op::Load(load) if load.address.space == Space::Local => {}
                _ => return None,
            }
            results.extend(self[pc].op.outputs());
            pending.extend(self[pc].successors(pc));
        }
        Some(Select { end, results })
    }
}
