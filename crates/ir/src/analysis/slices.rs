//! Backward slices (Weiser, 1981): what a value is computed from, whichever way control goes.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{Address, InitialValue, Kernel, LoadStore, Op, Operation, Pc, Reg, Space, Special, Update};

/// A slice is cut off at so many instructions, and two expressions are compared only so deep.
const MAX_SLICE: usize = 96;
const MAX_DEPTH: u32 = 10;

/// Where each register of a kernel gets its values.
pub(super) struct Definitions<'k> {
    kernel: &'k Kernel,
    writers: Vec<SmallVec<[Pc; 1]>>,
    initial: FxHashMap<Reg, InitialValue>,
}

/// What goes into some registers, as far back as the loads from memory other than the stack.
#[derive(Default)]
struct Slice {
    /// Atomics too.
    loads: Vec<Pc>,
    initial: Vec<InitialValue>,
    /// Whether anything on the way does more than move, pick and repack.
    computes: bool,
}

impl<'k> Definitions<'k> {
    pub fn of(kernel: &'k Kernel) -> Definitions<'k> {
        let mut writers = vec![SmallVec::new(); kernel.register_count as usize];
        for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
            instruction.op.outputs().iter().for_each(|reg| writers[reg.index()].push(pc));
        }
        Definitions { kernel, writers, initial: kernel.initial_values.iter().copied().collect() }
    }

    fn slice(&self, regs: impl IntoIterator<Item = Reg>) -> Slice {
        let mut pending: Vec<Reg> = regs.into_iter().collect();
        let mut seen = FxHashSet::default();
        let mut slice = Slice::default();
        while let Some(reg) = pending.pop().filter(|_| seen.len() < MAX_SLICE) {
            slice.initial.extend(self.initial.get(&reg));
            for &pc in self.writers[reg.index()].iter().take(MAX_SLICE).filter(|pc| seen.insert(**pc)) {
                match &self.kernel[pc].op {
                    Op::Load(load) if load.address.space == Space::Local => pending.extend(self.arguments_before(pc)),
                    Op::Load(_) | Op::Atomic(_) => slice.loads.push(pc),
                    Op::Compute(select) if select.operation == Operation::Select => {
                        pending.extend(select.inputs[..2].iter().flat_map(|input| input.regs()));
                    }
                    op => {
                        slice.computes |= !matches!(op, Op::Compute(it) if it.operation == Operation::Move);
                        pending.extend(op.inputs());
                    }
                }
            }
        }
        slice
    }

    /// Unoptimised code computes in calls, so a result that is read from the stack comes of what was just put there.
    fn arguments_before(&self, load: Pc) -> impl Iterator<Item = Reg> {
        let before = self.kernel.code[..load.index()].iter().rev().take(MAX_SLICE / 2).map(|it| &it.op);
        let mut calls = 0;
        let own = before.take_while(move |op| {
            calls += u32::from(matches!(op, Op::Call(_)));
            calls < 2 && !op.leaves()
        });
        own.flat_map(|op| match op {
            Op::Store(store) if store.address.space == Space::Local => store.registers.clone(),
            _ => SmallVec::new(),
        })
    }

    /// Whether the two are computed in the same way.
    pub fn are_same(&self, one: &Address, other: &Address) -> bool {
        (one.space, one.offset) == (other.space, other.offset)
            && self.are_alike(one.base.reg, other.base.reg, MAX_DEPTH)
    }

    fn are_alike(&self, one: Reg, other: Reg, depth: u32) -> bool {
        if one == other {
            return true;
        }
        let ([one], [other], 1..) = (&self.writers[one.index()][..], &self.writers[other.index()][..], depth) else {
            return false;
        };
        match (&self.kernel[*one].op, &self.kernel[*other].op) {
            (Op::Compute(a), Op::Compute(b)) => {
                let mut inputs = a.inputs.iter().zip(&b.inputs);
                (a.operation, a.ty) == (b.operation, b.ty)
                    && inputs.all(|(a, b)| self.are_alike(a.reg, b.reg, depth - 1))
            }
            (Op::Load(a), Op::Load(b)) => {
                a.address.offset == b.address.offset
                    && self.are_alike(a.address.base.reg, b.address.base.reg, depth - 1)
            }
            _ => false,
        }
    }

    /// The pointer arguments and shared variables that an address may come from.
    fn arrays(&self, address: &Address) -> Vec<InitialValue> {
        let is_pointer = |offset| self.kernel.parameters.iter().any(|it| (it.offset, it.size) == (offset, 8));
        let is_variable = |word: u32| self.kernel.shared.iter().any(|it| it.address == word);
        let mut all = self.slice([address.base.reg]).initial;
        all.retain(|value| match *value {
            InitialValue::Argument(offset) => is_pointer(offset),
            InitialValue::Word(word) => is_variable(word),
            InitialValue::Special(_) => false,
        });
        all
    }

    /// Whether `store` only copies, and the loads of which it is the update.
    fn describe(&self, pc: Pc, store: &LoadStore) -> (bool, Vec<Pc>, Update) {
        let slice = self.slice(store.registers.iter().copied());
        let address = |load: &Pc| self.kernel[*load].op.address().expect("a load has an address");
        let is_in_place =
            |load: &Pc| matches!(self.kernel[*load].op, Op::Load(_)) && self.are_same(address(load), &store.address);
        let (own, others): (Vec<Pc>, Vec<Pc>) =
            slice.loads.iter().partition(|load| slice.computes && is_in_place(load));
        let arrays = if own.is_empty() { Vec::new() } else { self.arrays(&store.address) };
        let is_tally = !arrays.iter().any(|array| others.iter().any(|load| self.arrays(address(load)).contains(array)));
        (!slice.computes && !slice.loads.is_empty(), own, Update { store: pc, is_tally })
    }
}

/// Marks the stores that only copy, and the updates in place.
pub(super) fn mark(kernel: &mut Kernel) {
    let definitions = Definitions::of(kernel);
    let describe = |(pc, instruction): (Pc, &crate::Instruction)| match &instruction.op {
        op @ Op::Store(store) if op.is_visible_to_others() => Some(definitions.describe(pc, store)),
        _ => None,
    };
    let stores: Vec<_> = (0..).map(Pc).zip(&kernel.code).filter_map(describe).collect();
    for (copies_load, loads, update) in stores {
        for pc in loads.iter().chain([&update.store]) {
            if let Op::Load(access) | Op::Store(access) = &mut kernel.code[pc.index()].op {
                access.order.copies_load = copies_load;
                access.order.update = Some(update).filter(|_| !loads.is_empty());
            }
        }
    }
}

impl Kernel {
    /// Whether every block stores to the same addresses here, each a value of its own. If those are equal, that is luck.
    pub fn stores_own_value_to_common_address(&self, store: Pc) -> bool {
        let Op::Store(store) = &self[store].op else { return false };
        let definitions = Definitions::of(self);
        let has_block =
            |slice: &Slice| slice.initial.iter().any(|it| matches!(it, InitialValue::Special(Special::BlockIndex(_))));
        let is_common = |address: &Address| {
            let slice = definitions.slice(address.base.regs());
            !has_block(&slice) && slice.loads.is_empty()
        };
        let is_own = |load: &Pc| {
            self[*load]
                .op
                .address()
                .is_some_and(|it| it.space == Space::Shared || has_block(&definitions.slice(it.base.regs())))
        };
        let value = definitions.slice(store.registers.iter().copied());
        is_common(&store.address) && (has_block(&value) || value.loads.iter().any(is_own))
    }

    /// Whether the branch or the guard at `pc` decides on a store that others can see, and on no atomic.
    pub fn guards_only_stores(&self, pc: Pc) -> bool {
        let mut pending = if matches!(self[pc].op, Op::Branch(_)) { vec![pc] } else { Vec::new() };
        let mut region = FxHashSet::from_iter([pc]);
        while let Some(next) = pending.pop() {
            let inside = self[next].successors(next).into_iter().filter(|it| Some(*it) != self.rejoin[pc.index()]);
            pending.extend(inside.filter(|it| region.insert(*it)));
        }
        let any = |holds: fn(&Op) -> bool| region.iter().any(|pc| holds(&self[*pc].op));
        let is_in_kernel = self.functions[0].code.contains(&pc);
        // Unoptimised code stores to its stack through generic addresses, and its atomics are calls.
        let stores = any(|op| matches!(op, Op::Store(_)) && op.is_visible_to_others());
        stores
            && (is_in_kernel || !any(|op| op.address().is_some_and(|it| it.space == Space::Generic)))
            && !any(|op| matches!(op, Op::Atomic(_) | Op::Call(_) | Op::CallIndirect(_)))
    }

    /// Whether a thread can come from one instruction to another of the same function.
    pub fn leads_to(&self, from: Pc, to: Pc) -> bool {
        let mut pending = vec![from];
        let mut seen = FxHashSet::default();
        while let Some(pc) = pending.pop() {
            pending.extend(self[pc].successors(pc).into_iter().filter(|next| seen.insert(*next)));
        }
        seen.contains(&to)
    }
}
