//! `inactive-lane-read` and `uninitialized-read`: a value that was shuffled from a lane that took no part, or read from
//! memory that nothing wrote, is *used*.
//!
//! **Method.** Shadow bits, after Valgrind's Memcheck (Seward and Nethercote, 2005). Such a value is undefined, and
//! libraries make them all the time only to drop them. So it travels as a taint that knows its origin, through
//! registers and memory, until it decides a branch or an address, feeds an atomic, is printed or reaches the host.
//! Taints are by the bit, so padding does not spoil its neighbours. `rules` says which computations drop a taint.
//!
//! **Shortcuts.** Registers are not looked at until one has a taint. A value made from several taints keeps the first
//! one's origin.
//!
//! **What it can miss.** Pinned and managed memory count as written, since the host's stores are not seen. So does a
//! partly written word that is read for a compare-and-swap, unless the swap changes the unwritten part.

mod bulk;
mod collectives;
mod explain;
mod global;
mod journal;
mod matrix;
mod memory;
mod outside;
mod racy;
mod registers;
mod rules;
mod selects;
mod shadow;

use std::sync::Arc;

use explain::{FirstSeen, Origin, Reason, Use};
use global::Stored;
pub use global::{GlobalTaint, Shadows};
use ir::{Function, Op, Pc, Reg, Select};
pub use journal::TaintJournal;
use machine::{ALL_LANES, Active, BlockId, Memory, Outcome, Position, Registers, WarpId};
pub use outside::OutsideRead;
pub use racy::Following;
use registers::{Tainted, TaintedRegisters};
use rustc_hash::FxHashMap;
pub use shadow::{Mark, Shadow};

use crate::context::LaunchContext;
use crate::findings::Findings;
use crate::pages::grown;

/// Follows undefined values through one run of one launch.
pub(crate) struct Taint<'a> {
    context: LaunchContext<'a>,
    pub global: &'a mut GlobalTaint,
    /// By slot.
    blocks: Vec<BlockTaint>,
    /// How many of the running blocks have had a taint in a register.
    blocks_in_play: usize,
    selects: FxHashMap<Pc, Option<Arc<Select>>>,
    /// The origins of the loads that have read unwritten memory, by position and place.
    origins: FxHashMap<(Position, u64), u32>,
    last_mark: Option<(Stored, Mark)>,
    scratch: Option<Registers>,

    pub has_tainted_global: bool,
    /// If it is set, nothing but these reads makes a taint.
    pub following: Option<Following<'a>>,
    /// The registers that a thread may read before it sets them, each with the origin of its taint.
    unset: Vec<(Reg, u32)>,
    /// `None` if the run will not be undone.
    pub journal: Option<TaintJournal>,
}

#[derive(Default)]
struct BlockTaint {
    /// Empty until one of them has a taint.
    warps: Vec<TaintedRegisters>,
    /// By variable.
    shared: Vec<Shadow>,
    /// By warp; empty until one of them is used.
    stacks: Vec<Shadow>,
}

impl<'a> Taint<'a> {
    pub fn new(context: LaunchContext<'a>, global: &'a mut GlobalTaint) -> Taint<'a> {
        let origin = |&(reg, pc): &(Reg, Pc)| {
            let origin = Origin {
                position: Position::default().at(pc),
                reason: Reason::NeverSet,
                seen: FirstSeen(Default::default()),
            };
            (reg, global.origin(context, origin))
        };
        let unset = context.executable.maybe_unset.iter().map(origin).collect();
        Taint {
            context,
            global,
            blocks: Vec::new(),
            blocks_in_play: 0,
            selects: FxHashMap::default(),
            origins: FxHashMap::default(),
            last_mark: None,
            scratch: None,

            has_tainted_global: false,
            following: None,
            unset,
            journal: Some(TaintJournal::default()),
        }
    }

    /// While this is false, instructions need not be seen.
    #[inline(always)]
    pub fn is_in_play(&self) -> bool {
        self.blocks_in_play != 0
    }

    pub fn block_started(&mut self, block: BlockId) {
        let id = block;
        let block = grown(&mut self.blocks, block.slot as usize);
        let launch = self.context.launch;
        let sizes = self.context.kernel().shared.iter().map(|variable| variable.size.unwrap_or(launch.shared_bytes));
        block.shared.iter_mut().for_each(Shadow::reset);
        block.shared.extend(sizes.skip(block.shared.len()).map(|size| Shadow::unwritten(size as usize)));
        // The system's own memory starts in a known state.
        for (shadow, variable) in
            block.shared.iter_mut().zip(&self.context.kernel().shared).filter(|(_, variable)| variable.reserved)
        {
            shadow.set(0..variable.size.unwrap_or(0) as usize, None);
        }
        block.stacks.clear();
        for index in (0..launch.warps_per_block())
            .filter(|_| !self.unset.is_empty() && self.following.is_none())
            .collect::<Vec<_>>()
        {
            for (reg, origin) in self.unset.clone() {
                self.registers(WarpId { block: id, index }).set(reg, ALL_LANES, &Tainted::everywhere(origin));
            }
        }
    }

    /// A frame starts unwritten, whatever an earlier call has left there.
    pub fn called(&mut self, active: &Active, function: &Function) {
        if function.local_bytes > 0 && self.following.is_none() {
            self.forget_frame(active, function.frame_bytes);
        }
    }

    /// Comes at the end of a replay that follows reads. What it leaves in global memory counts as used.
    pub fn follow_to_host(&mut self, outcome: &Outcome, memory: &Memory) {
        let Some(following) = self.following.as_mut().filter(|_| self.has_tainted_global) else { return };
        for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)) {
            self.global.origins_in(allocation).into_iter().for_each(|origin| following.note(origin, Use::Host, None));
        }
    }

    /// Reports that `active` uses the values of the tainted lanes, if there are any.
    fn report(&mut self, findings: &mut Findings, active: &Active, tainted: &Tainted, usage: Use) {
        let at = (self.context.kernel(), active.position.pc);
        match &mut self.following {
            Some(following) => {
                machine::lanes(tainted.lanes).for_each(|lane| following.note(tainted.origins[lane], usage, Some(at)))
            }
            None => self.global.report(self.context, findings, active, tainted, usage),
        }
    }

    pub fn block_finished(&mut self, block: BlockId) {
        let warps = std::mem::take(&mut self.blocks[block.slot as usize].warps);
        self.blocks_in_play -= usize::from(!warps.is_empty());
    }

    #[inline(never)]
    pub fn instruction(&mut self, active: &Active, findings: &mut Findings) {
        match self.existing(active.warp) {
            None => return,
            Some(taints) if taints.is_in_select() => self.end_selects(active),
            Some(_) => {}
        }
        let taints = &mut self.blocks[active.warp.block.slot as usize].warps[active.warp.index as usize];
        let kernel = self.context.kernel();
        let pc = active.position.pc;
        let op = &kernel[pc].op;
        let guard = kernel[pc].guard;
        let lanes = active.lanes & active.registers.lanes_passing(guard);
        let predicate = guard.map(|guard| guard.predicate);
        let is_tainted = |reg| taints.lanes(reg) & active.lanes != 0;

        if let Op::Compute(compute) = op {
            if !compute.inputs.iter().flat_map(|value| value.regs()).chain(predicate).any(is_tainted) {
                return compute.outputs.iter().flat_map(|value| value.regs()).for_each(|reg| taints.clear(reg, lanes));
            }
            let guard = taints.any_of(predicate, active.lanes).computed();
            let scratch = self.scratch.get_or_insert_with(|| Registers::new(kernel.register_count));
            for (reg, result) in
                (rules::Inputs { compute, active, lanes, taints }).results(self.context.executable, scratch)
            {
                taints.set(reg, lanes | guard.lanes, &guard.or(result));
            }
            return;
        }
        let mut chosen = Tainted::default();
        if op.inputs().into_iter().chain(predicate).any(is_tainted) {
            let guard = taints.any_of(predicate, active.lanes);
            let is_select = self.begin_select(active, guard);
            let taints = &self.blocks[active.warp.block.slot as usize].warps[active.warp.index as usize];
            let mut uses = Vec::new();
            let mut report = |tainted: Tainted, usage| uses.extend((tainted.lanes != 0).then_some((tainted, usage)));
            if !is_select {
                report(guard, Use::Branch);
            }
            let address = taints.any_of(op.address().into_iter().flat_map(|address| address.base.regs()), lanes);
            if matches!(op, Op::Load(_)) {
                chosen = address.within(address.chosen_lanes()).computed();
            }
            report(address.within(!chosen.lanes), Use::Address);
            match op {
                Op::Collective(collective) => report(taints.any_of(collective.members, lanes), Use::Mask),
                Op::Load(_) | Op::Store(_) => {}
                Op::Atomic(atomic) => {
                    let operands = [atomic.operand].into_iter().chain(atomic.expected).flat_map(|value| value.regs());
                    report(taints.any_of(operands, lanes), Use::Atomic);
                }
                Op::Product(product) => report(taints.any_of(product.controls(), lanes), Use::Address),
                Op::Bulk(_) | Op::Malloc { .. } | Op::Free(_) | Op::Print { .. } => {
                    report(taints.any_of(op.inputs(), lanes), Use::Address)
                }
                _ => report(taints.any_of(op.inputs(), lanes), Use::Branch),
            }
            uses.iter().for_each(|(tainted, usage)| self.report(findings, active, tainted, *usage));
        }
        // A collective's results are set when the lanes meet, and a product's once its factors are known.
        if !matches!(op, Op::Collective(_) | Op::Product(_)) {
            let taints = self.registers(active.warp);
            op.outputs().into_iter().for_each(|reg| taints.clear(reg, lanes));
            if chosen.lanes != 0 {
                op.outputs().into_iter().for_each(|reg| taints.set(reg, chosen.lanes, &chosen));
            }
        }
    }

    fn registers(&mut self, warp: WarpId) -> &mut TaintedRegisters {
        let warps = &mut self.blocks[warp.block.slot as usize].warps;
        self.blocks_in_play += usize::from(warps.is_empty());
        grown(warps, warp.index as usize)
    }

    /// The warp's taints, if it has any.
    fn existing(&self, warp: WarpId) -> Option<&TaintedRegisters> {
        self.blocks[warp.block.slot as usize].warps.get(warp.index as usize).filter(|taints| !taints.is_clean())
    }
}
