//! Backward slices (Weiser, 1981): what a value is computed from, whichever way control goes.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{
    Address, Atomic, Compute, InitialValue, Kernel, LoadStore, Op, Operation, Pc, Reg, Space, Special, Update,
};

/// A slice is cut off at so many instructions, and two expressions are compared only so deep.
const MAX_SLICE: usize = 96;
const MAX_DEPTH: u32 = 10;

/// Whether a value that blocks store is each block's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnValue {
    No,
    /// It comes from the block's index or its shared memory, and may yet be the same in all.
    Perhaps,
    /// It comes from the block's own part of the input.
    Surely,
}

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

    /// The word that a register holds in every thread of every launch, if it has one.
    fn constant(&self, reg: Reg, depth: u32) -> Option<u32> {
        match (self.initial.get(&reg), &self.writers[reg.index()][..]) {
            (Some(InitialValue::Word(word)), []) => Some(*word),
            (None, [pc]) if depth > 0 => {
                let Op::Compute(copy @ Compute { operation: Operation::Move, .. }) = &self.kernel[*pc].op else {
                    return None;
                };
                let (_, from) = copy.outputs[0].regs().zip(copy.inputs[0].regs()).find(|(to, _)| *to == reg)?;
                self.constant(from, depth - 1)
            }
            _ => None,
        }
    }

    /// See [`Kernel::constant_stores`].
    fn pattern(&self, store: &LoadStore) -> Option<u64> {
        let mut bytes = Vec::new();
        for reg in &store.registers {
            bytes.extend(self.constant(*reg, MAX_DEPTH)?.to_le_bytes().into_iter().take(store.part.bytes() as usize));
        }
        let pattern: [u8; 8] = std::array::from_fn(|index| bytes[index % bytes.len()]);
        bytes.chunks(8).all(|chunk| pattern.starts_with(chunk)).then_some(u64::from_le_bytes(pattern))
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

    /// The loads that `store` only copies, and those of which it is the update.
    fn describe(&self, pc: Pc, store: &LoadStore) -> (Vec<Pc>, Vec<Pc>, Update) {
        let slice = self.slice(store.registers.iter().copied());
        let address = |load: &Pc| self.kernel[*load].op.address().expect("a load has an address");
        let is_in_place =
            |load: &Pc| matches!(self.kernel[*load].op, Op::Load(_)) && self.are_same(address(load), &store.address);
        let (own, others): (Vec<Pc>, Vec<Pc>) =
            slice.loads.iter().partition(|load| slice.computes && is_in_place(load));
        let arrays = if own.is_empty() { Vec::new() } else { self.arrays(&store.address) };
        let is_tally = !arrays.iter().any(|array| others.iter().any(|load| self.arrays(address(load)).contains(array)));
        (if slice.computes { Vec::new() } else { slice.loads }, own, Update { store: pc, is_tally })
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
    for (copied, loads, update) in stores {
        let reads_global = |load: &Pc| match kernel[*load].op.address().map(|address| address.space) {
            Some(Space::Generic) => kernel.shared.is_empty(),
            space => space == Some(Space::Global),
        };
        let copied_load = copied.first().copied().filter(|load| copied.len() == 1 && reads_global(load));
        for pc in loads.iter().chain([&update.store]) {
            if let Op::Load(access) | Op::Store(access) = &mut kernel.code[pc.index()].op {
                access.order.copies_load = !copied.is_empty();
                access.order.copied_load = copied_load;
                access.order.update = Some(update).filter(|_| !loads.is_empty());
            }
        }
    }
}

impl Kernel {
    /// Whether every block stores to the same addresses here, each a value of its own. If those are equal, that is luck.
    pub fn stores_own_value_to_common_address(&self, store: Pc) -> OwnValue {
        let Op::Store(store) = &self[store].op else { return OwnValue::No };
        let definitions = Definitions::of(self);
        let has_block =
            |slice: &Slice| slice.initial.iter().any(|it| matches!(it, InitialValue::Special(Special::BlockIndex(_))));
        let place = definitions.slice(store.address.base.regs());
        if has_block(&place) || !place.loads.is_empty() {
            return OwnValue::No;
        }
        let address = |load: &Pc| self[*load].op.address().expect("a load has an address");
        let is_shared = |load: &Pc| address(load).space == Space::Shared;
        let is_own = |load: &Pc| !is_shared(load) && has_block(&definitions.slice(address(load).base.regs()));
        // What is tested before it is stored may be equal by that test.
        let tested: FxHashSet<Pc> = self
            .code
            .iter()
            .filter_map(|it| it.guard)
            .flat_map(|guard| definitions.slice([guard.predicate]).loads)
            .collect();
        let is_own_input = |load: &Pc| is_own(load) && !tested.contains(load);
        let holds_own_input = |load: &Pc| {
            let arrays = definitions.arrays(address(load));
            let stores_it = |it: &LoadStore| {
                definitions.arrays(&it.address).iter().any(|array| arrays.contains(array))
                    && definitions.slice(it.registers.iter().copied()).loads.iter().any(is_own_input)
            };
            is_shared(load)
                && !tested.contains(load)
                && self.code.iter().any(|it| matches!(&it.op, Op::Store(it) if stores_it(it)))
        };
        let value = definitions.slice(store.registers.iter().copied());
        if value.loads.iter().any(|load| is_own_input(load) || holds_own_input(load)) {
            OwnValue::Surely
        } else if has_block(&value) || value.loads.iter().any(|load| is_shared(load) || is_own(load)) {
            OwnValue::Perhaps
        } else {
            OwnValue::No
        }
    }

    /// The stores of a constant, each with the 8 aligned bytes that it would leave if it filled them.
    pub fn constant_stores(&self) -> FxHashMap<Pc, u64> {
        let definitions = Definitions::of(self);
        let pattern = |(pc, instruction): (Pc, &crate::Instruction)| match &instruction.op {
            op @ Op::Store(store) if op.is_visible_to_others() => Some((pc, definitions.pattern(store)?)),
            _ => None,
        };
        (0..).map(Pc).zip(&self.code).filter_map(pattern).collect()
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
        self.reachable(&self[from].successors(from), &[]).contains(&to)
    }

    /// Whether a thread can come from `from` to `to` within its function, or to an atomic that does the same job, as the
    /// turns of an unrolled loop do.
    pub fn leads_to_like(&self, from: Pc, to: Pc) -> bool {
        let later = self.reachable(&self[from].successors(from), &[]);
        let Op::Atomic(wanted) = &self[to].op else { return later.contains(&to) };
        let definitions = Definitions::of(self);
        let arrays = definitions.arrays(&wanted.address);
        let is_on_same_array = |address: &Address| {
            let own = definitions.arrays(address);
            own == arrays || own.iter().any(|array| arrays.contains(array))
        };
        let is_alike = |atomic: &Atomic| {
            atomic.operation == wanted.operation
                && (atomic.operation.can_be_skipped() && is_on_same_array(&atomic.address)
                    || self[from].op.address().is_some_and(|read| definitions.are_same(read, &atomic.address)))
        };
        later.iter().any(|pc| *pc == to || matches!(&self[*pc].op, Op::Atomic(atomic) if is_alike(atomic)))
    }

    /// The plain loads of an address that an atomic may then update, if the value read leaves any need to.
    pub fn optimistic_loads(&self) -> FxHashSet<Pc> {
        let instructions = || (0..).map(Pc).zip(&self.code).map(|(pc, instruction)| (pc, &instruction.op));
        let skippable = |(pc, op): (Pc, &'_ Op)| match op {
            Op::Atomic(atomic) if atomic.operation.can_be_skipped() => Some((pc, atomic.address)),
            _ => None,
        };
        let atomics: Vec<(Pc, Address)> = instructions().filter_map(skippable).collect();
        if atomics.is_empty() {
            return FxHashSet::default();
        }
        let definitions = Definitions::of(self);
        let is_optimistic = |(pc, op): &(Pc, &Op)| {
            let Op::Load(load) = op else { return false };
            let follows =
                |(atomic, address): &(Pc, Address)| atomic > pc && definitions.are_same(&load.address, address);
            !load.order.is_strong() && atomics.iter().any(follows)
        };
        instructions().filter(is_optimistic).map(|(pc, _)| pc).collect()
    }
}
