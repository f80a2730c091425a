//! Branches whose arms only compute. Unoptimised code spells a select that way, with its variables on the stack, its
//! operands behind references and its arithmetic in calls.

use rustc_hash::FxHashSet;

use crate::{Address, Compute, Function, InitialValue, Kernel, LoadStore, Op, Operation, Pc, Reg, Space, Value};

/// How many copies and additions are followed back from an address.
const MAX_CHAIN: usize = 16;

/// A branch that only chooses between values.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// Where the arms end.
    pub end: Pc,
    /// The registers that either arm writes.
    pub results: Vec<Reg>,
    /// What either arm stores to, and how many bytes. The addresses hold at the branch and at the end.
    /// It is a select only for lanes in which all are on the stack.
    pub slots: Vec<(Address, u32)>,
}

impl Kernel {
    pub fn select_at(&self, branch: Pc) -> Option<Select> {
        let end = self.rejoin[branch.index()]?;
        let mut seen = FxHashSet::default();
        let mut results = Vec::new();
        let mut stores = Vec::new();
        // Each with how far the stack pointer has moved since the branch.
        let mut pending: Vec<(Pc, i32)> = self[branch].successors(branch).into_iter().map(|pc| (pc, 0)).collect();
        while let Some((pc, mut pushed)) = pending.pop() {
            if pc == end || !seen.insert(pc) {
                continue;
            }
            match &self[pc].op {
                // Coming back to the branch makes it a loop's test, not a select.
                _ if pc == branch => return None,
                Op::Compute(push) if push.outputs[..] == [Value::word(self.stack_pointer)] => {
                    pushed = pushed.wrapping_add(self.as_sum(push).filter(|sum| sum.0 == self.stack_pointer)?.1);
                }
                Op::Store(store) if may_be_local(store) => stores.push((store, pushed)),
                Op::Call(callee) if self.is_pure(*callee) => {}
                op if only_computes(op) => results.extend(op.outputs()),
                _ => return None,
            }
            pending.extend(self[pc].successors(pc).into_iter().map(|next| (next, pushed)));
        }

        let mut slots = Vec::new();
        for (store, pushed) in stores {
            let (reg, offset) = self.root(self.function_at(branch), store, |reg| !results.contains(&reg))?;
            if reg != self.stack_pointer {
                let base = Value { reg, ..store.address.base };
                base.regs().all(|reg| reg.0 < self.register_count && !results.contains(&reg)).then_some(())?;
                slots.push((Address { base, offset, ..store.address }, store.bytes()));
            // What lies past the end of the frame is a call's, and gone by the end.
            } else if let offset @ ..0 = offset.wrapping_add(pushed) {
                slots.push((Address { space: Space::Local, base: Value::word(reg), offset }, store.bytes()));
            }
        }
        Some(Select { end, results, slots })
    }

    /// Whether a function, and all that it calls, writes nothing but its own frame and its result.
    fn is_pure(&self, function: usize) -> bool {
        let mut pending = vec![function];
        let mut seen = FxHashSet::from_iter([function]);
        while let Some(function) = pending.pop().map(|index| &self.functions[index]) {
            for instruction in &self.code[function.code.start.index()..function.code.end.index()] {
                match &instruction.op {
                    Op::Call(callee) => pending.extend(seen.insert(*callee).then_some(*callee)),
                    Op::Store(store) if may_be_local(store) && self.root(function, store, |_| false).is_some() => {}
                    op if only_computes(op) || *op == Op::Return => {}
                    _ => return false,
                }
            }
        }
        true
    }

    /// The low word of a store's address, as an offset from the stack pointer or from a register that `will_do`.
    fn root(&self, function: &Function, store: &LoadStore, will_do: impl Fn(Reg) -> bool) -> Option<(Reg, i32)> {
        let code = &self.code[function.code.start.index()..function.code.end.index()];
        let mut reg = store.address.base.reg;
        let mut offset = store.address.offset;
        for _ in 0..MAX_CHAIN {
            if reg == self.stack_pointer || will_do(reg) {
                return Some((reg, offset));
            }
            let mut writers = code.iter().map(|instruction| &instruction.op).filter(|op| op.outputs().contains(&reg));
            let (Some(Op::Compute(writer)), None) = (writers.next(), writers.next()) else { return None };
            let (from, added) = self.as_sum(writer).filter(|_| writer.outputs[0].reg == reg)?;
            (reg, offset) = (from, offset.wrapping_add(added));
        }
        None
    }

    /// The low word of the result, if that is a register plus a constant.
    fn as_sum(&self, compute: &Compute) -> Option<(Reg, i32)> {
        match (compute.operation, &compute.inputs[..]) {
            (Operation::Move | Operation::Convert { .. }, [from]) => Some((from.reg, 0)),
            (Operation::Add, [from, amount]) => match self.initial_values.iter().find(|(reg, _)| *reg == amount.reg)? {
                (_, InitialValue::Word(amount)) => Some((from.reg, amount.cast_signed())),
                _ => None,
            },
            _ => None,
        }
    }
}

fn only_computes(op: &Op) -> bool {
    match op {
        Op::Load(load) => may_be_local(load),
        _ => matches!(op, Op::Compute(_) | Op::Branch(_)),
    }
}

/// Unoptimised code uses generic addresses for everything.
fn may_be_local(transfer: &LoadStore) -> bool {
    matches!(transfer.address.space, Space::Local | Space::Generic) && !transfer.order.is_strong()
}
