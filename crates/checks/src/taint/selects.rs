//! A branch on an undefined value whose arms only compute is no use of it. It taints what either arm writes.

use std::sync::Arc;

use ir::{Op, Pc, Select, Space};
use machine::{Active, Executable, MemoryObject, lanes};

use super::Taint;
use super::memory::stack_offset;
use super::registers::Tainted;

/// An arm that is not taken may name any address, and no stack is larger.
const MAX_STACK: u32 = 512 << 10;

impl Taint<'_> {
    /// Says whether the instruction, whose guard has this taint, is such a branch.
    pub(super) fn begin_select(&mut self, active: &Active, condition: Tainted) -> bool {
        let executable = self.context.executable;
        let pc = active.position.pc;
        let Some(select) = self.selects.entry(pc).or_insert_with(|| select_at(executable, pc)).clone() else {
            return false;
        };
        let is_on_stack = |lane| {
            let window = |address| Some((active.registers.address(address, lane) >> 32) as u32);
            select.slots.iter().all(|(address, _)| window(address) == Space::Local.window())
        };
        let is_select = lanes(condition.lanes).all(is_on_stack);
        if is_select {
            self.registers(active.warp).begin_select(active.position.at(select.end), select, condition);
        }
        is_select
    }

    pub(super) fn end_selects(&mut self, active: &Active) {
        while let Some((select, condition)) = self.registers(active.warp).end_select(active.position, active.lanes) {
            for (lane, (address, bytes)) in
                lanes(condition.lanes).flat_map(|lane| std::iter::repeat(lane).zip(&select.slots))
            {
                let start = active.registers.address(address, lane) as u32;
                for offset in (start..start.saturating_add(*bytes).min(MAX_STACK)).step_by(4) {
                    let first = stack_offset(offset as usize, lane);
                    let bytes = first..first + (*bytes).min(4 - offset % 4) as usize;
                    self.leave_taint(active, MemoryObject::Local, 0, bytes, &condition, lane);
                }
            }
        }
    }
}

fn select_at(executable: &Executable, branch: Pc) -> Option<Arc<Select>> {
    let kernel = &executable.kernel;
    let mut select = matches!(kernel[branch].op, Op::Branch(_)).then(|| kernel.select_at(branch))??;
    select.results.retain(|reg| !executable.is_invariant(*reg));
    // The machine may pass over what is the same in every block, so that the end would never be seen.
    while kernel[select.end].op.outputs().first().is_some_and(|reg| executable.is_invariant(*reg)) {
        select.end = select.end.next();
    }
    Some(select.into())
}
