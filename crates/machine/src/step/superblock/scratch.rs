//! Values that live and die within a superblock share a few scratch rows, so that a block's warps fit in the first cache.

use ir::{Kernel, Op, Reg, Value};
use rustc_hash::FxHashMap;

use super::trace::Item;
use crate::Executable;

/// They follow the kernel's own registers, and are handed out in pairs.
pub(crate) const SCRATCH_ROWS: u32 = 32;

/// By register: how often the kernel reads it, if one instruction with no guard writes it.
pub(crate) struct Readers(Vec<Option<u32>>);

impl Readers {
    pub fn of(kernel: &Kernel) -> Readers {
        let mut counts = vec![(0u32, 0u32); kernel.register_count as usize];
        for instruction in &kernel.code {
            instruction.reads().for_each(|reg| counts[reg.index()].0 += 1);
            instruction
                .op
                .outputs()
                .iter()
                .for_each(|reg| counts[reg.index()].1 += 1 + u32::from(instruction.guard.is_some()));
        }
        // The machine itself reads this one.
        counts[kernel.stack_pointer.index()].1 = 0;
        Readers(counts.into_iter().map(|(reads, writes)| (writes == 1).then_some(reads)).collect())
    }

    pub(super) fn are(&self, value: Value, reads: u32) -> bool {
        value.regs().all(|reg| self.0[reg.index()] == Some(reads))
    }
}

pub(super) fn rename(items: &mut [Item], executable: &Executable) {
    let mut reads_left = short_lived(items, &executable.readers);
    let first = executable.kernel.register_count;
    let mut free: Vec<Reg> = (first..first + SCRATCH_ROWS).step_by(2).rev().map(Reg).collect();
    let mut rows = FxHashMap::default();
    for Item { op, keeps_other_lanes, .. } in items {
        let mut all_are_scratch =
            !matches!(op, Op::Store(_)) && !matches!(op, Op::Compute(it) if it.outputs.len() != 1);
        for_each_value(op, false, |value| {
            let (Some(&row), Some(left)) = (rows.get(value), reads_left.get_mut(value)) else { return };
            *left -= 1;
            free.extend((*left == 0).then_some(row));
            value.reg = row;
        });
        for_each_value(op, true, |value| {
            let Some(row) = reads_left.contains_key(value).then(|| free.pop()).flatten() else {
                return all_are_scratch = false;
            };
            rows.insert(*value, row);
            value.reg = row;
        });
        *keeps_other_lanes = !all_are_scratch;
    }
}

/// The values whose every read follows their write with no join between, and how many reads each has.
fn short_lived(items: &mut [Item], readers: &Readers) -> FxHashMap<Value, u32> {
    let mut found = FxHashMap::default();
    let mut later_reads = FxHashMap::default();
    for Item { op, joins, .. } in items.iter_mut().rev() {
        for_each_value(op, true, |value| {
            let reads = later_reads.get(&(*value, *joins)).copied();
            found.extend(reads.filter(|reads| readers.are(*value, *reads)).map(|reads| (*value, reads)));
        });
        for_each_value(op, false, |value| *later_reads.entry((*value, *joins)).or_insert(0) += 1);
    }
    found
}

/// Visits what `op` writes, or else what it reads, its address aside.
fn for_each_value(op: &mut Op, written: bool, mut visit: impl FnMut(&mut Value)) {
    match (op, written) {
        (Op::Compute(compute), true) if compute.outputs.len() == 1 => visit(&mut compute.outputs[0]),
        (Op::Compute(compute), false) => compute.inputs.iter_mut().for_each(visit),
        (Op::Load(transfer), true) | (Op::Store(transfer), false) => {
            for reg in &mut transfer.registers {
                let mut value = Value::word(*reg);
                visit(&mut value);
                *reg = value.reg;
            }
        }
        _ => {}
    }
}
