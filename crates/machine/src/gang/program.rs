//! A kernel decoded for gangs: what holds for all its launches.

use ir::{Collective, Compute, InitialValue, Kernel, Op, Pc, Reg, Special, Value};

use super::affine::Rule;
use super::atomic::tally_of;
use super::matrix::MatrixPlan;
use super::slots::{Slot, Slots};
use super::unset::Unset;
use crate::Executable;
use crate::step::{self, Action};

/// A kernel's instructions, with slots for registers.
pub(crate) struct Program {
    pub(super) slots: Slots,
    pub(super) code: Vec<Decoded>,
    pub(super) unset: Unset,
    /// The slots of `blockIdx`, each with its axis.
    pub(super) block_indices: Vec<(Slot, usize)>,
    /// Whether a loop could be waiting for something, or the order of its warps could show.
    pub(super) is_watched: bool,
    /// Whether it has atomics whose order can show.
    pub(super) is_ordered: bool,
}

/// What a gang needs of an instruction besides the instruction itself.
pub(super) struct Decoded {
    /// The predicate, and whether it is negated.
    pub guard: Option<(Slot, bool)>,
    pub touches_unset: bool,
    /// Lanes may go elsewhere than to the next instruction, or wait here.
    pub may_leave: bool,
    /// It is a branch, and lanes that do not take it only exit.
    pub is_followed_by_exit: bool,
    /// It copies an initial value, whose slot its result shares.
    pub is_needless: bool,
    pub computation: Option<Computation>,
    pub matrix: Option<Box<MatrixPlan>>,
}

/// The slots of a computation's low and high words. An input with no high word has zeros there.
pub(super) struct Computation {
    pub inputs: [[Slot; 2]; 4],
    pub arity: usize,
    /// 2 if any input has a high word.
    pub words: usize,
    pub outputs: [[Option<Slot>; 2]; 2],
    pub rule: Rule,
    /// How the plain step computes it.
    pub action: Action,
}

impl Program {
    /// `None` for a kernel that gangs do not run.
    pub fn of(executable: &Executable) -> Option<Program> {
        let kernel = &executable.kernel;
        if kernel.is_machine_code() {
            return None;
        }
        let slots = Slots::of(executable)?;
        let unset = Unset::of(executable, &slots);
        let decode = |(pc, instruction): (Pc, &ir::Instruction)| Decoded {
            is_followed_by_exit: matches!(instruction.op, Op::Branch(_))
                && instruction.guard.is_some()
                && kernel.only_exits(pc.next()),
            guard: instruction.guard.map(|guard| (slots.of_register(guard.predicate), guard.negated)),
            may_leave: !matches!(instruction.op, Op::Compute(_) | Op::Load(_) | Op::Store(_)),
            touches_unset: unset.is_touched_by(instruction),
            is_needless: instruction.op.outputs().iter().any(|reg| slots.of_register(*reg).0 >= slots.variables),
            computation: if let Op::Compute(compute) = &instruction.op { computation(compute, &slots) } else { None },
            matrix: match &instruction.op {
                Op::Collective(Collective { matrix: Some(matrix), .. }) => MatrixPlan::of(matrix, &slots).map(Box::new),
                _ => None,
            },
        };
        let code = (0..).map(Pc).zip(&kernel.code).map(decode).collect();
        let is_ordered = has(kernel, |op| matches!(op, Op::Atomic(atomic) if tally_of(atomic).is_none()));
        let polls = has(kernel, |op| matches!(op, Op::Load(load) if load.order.is_strong()));
        let block_index = |&(reg, initial): &(Reg, InitialValue)| match initial {
            InitialValue::Special(Special::BlockIndex(axis)) => Some((slots.of_register(reg), axis)),
            _ => None,
        };
        let block_indices = kernel.initial_values.iter().filter_map(block_index).collect();
        Some(Program { slots, code, unset, block_indices, is_watched: is_ordered || polls, is_ordered })
    }
}

fn has(kernel: &Kernel, is_it: impl Fn(&Op) -> bool) -> bool {
    kernel.code.iter().any(|instruction| is_it(&instruction.op))
}

fn computation(compute: &Compute, slots: &Slots) -> Option<Computation> {
    let words = |value: &Value| {
        [Some(value.reg), value.wide.then(|| value.reg.high())].map(|reg| Some(slots.of_register(reg?)))
    };
    let mut inputs = [[slots.zero; 2]; 4];
    for (index, input) in compute.inputs.iter().enumerate() {
        *inputs.get_mut(index)? = words(input).map(|slot| slot.unwrap_or(slots.zero));
    }
    let mut outputs = [[None; 2]; 2];
    for (index, output) in compute.outputs.iter().enumerate() {
        *outputs.get_mut(index)? = words(output);
    }
    let is_wide = compute.inputs.iter().any(|input| input.wide);
    Some(Computation {
        inputs,
        arity: compute.inputs.len(),
        words: 1 + usize::from(is_wide),
        outputs,
        rule: Rule::of(compute),
        action: step::computation(compute)?,
    })
}
