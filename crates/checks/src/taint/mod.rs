//! `inactive-lane-read`: a value shuffled from a lane that took no part is *used*.
//!
//! **Method.** Such a value is undefined, and libraries make them all the time only to drop them. So it travels as
//! a taint that knows its origin, through registers and memory, until it decides a branch or an address, feeds an
//! atomic, is printed or reaches the host. `rules` says which computations drop it.
//!
//! **Shortcuts.** Nothing is tracked until a taint exists. Registers are tainted by the word, so masking out only the
//! undefined bits of one does not clear it. A value made from several taints keeps the first one's origin.

mod explain;
mod global;
mod marks;
mod matrix;
mod registers;
mod rules;

use explain::{Absence, Origin, Use};
pub(crate) use global::GlobalTaint;
use ir::{Collective, CollectiveKind, Op, Pc, Reg, Select};
use machine::{Access, Active, BlockId, Mask, Meeting, Place, WARP_SIZE, WarpId, collective_at, lanes};
use marks::{Mark, Marks};
use registers::{Tainted, TaintedRegisters};
use rustc_hash::FxHashMap;

use crate::describe::Scene;
use crate::findings::Findings;

pub(crate) struct Taint<'a> {
    scene: Scene<'a>,
    global: &'a mut GlobalTaint,
    /// Only the running blocks that have met a taint, by index.
    blocks: FxHashMap<u32, BlockTaint>,
    selects: FxHashMap<Pc, Option<Select>>,
    in_play: bool,
}

#[derive(Default)]
struct BlockTaint {
    warps: Vec<TaintedRegisters>,
    /// Its shared memory, and its threads' local memory.
    marks: Marks,
}

impl<'a> Taint<'a> {
    pub fn new(scene: Scene<'a>, global: &'a mut GlobalTaint) -> Taint<'a> {
        Taint {
            scene,
            in_play: !global.marks.is_empty(),
            global,
            blocks: FxHashMap::default(),
            selects: FxHashMap::default(),
        }
    }

    /// While this is false, only meetings need to be seen.
    #[inline(always)]
    pub fn is_in_play(&self) -> bool {
        self.in_play
    }

    pub fn block_finished(&mut self, block: BlockId) {
        self.blocks.remove(&block.index);
        self.in_play = !self.blocks.is_empty() || !self.global.marks.is_empty();
    }

    #[inline(never)]
    pub fn instruction(&mut self, active: &Active, findings: &mut Findings) {
        let Some(taints) = existing(&mut self.blocks, active.warp).filter(|taints| !taints.is_clean()) else { return };
        let (kernel, pc) = (self.scene.kernel(), active.position.pc);
        let instruction = &kernel[pc];
        taints.end_selects(active.position, active.lanes);
        let guard = instruction.guard.map(|guard| taints.get(guard.predicate, active.lanes)).unwrap_or_default();
        let lanes = active.lanes & active.registers.lanes_passing(instruction.guard);
        let mut report = |tainted: Tainted, usage| self.global.report(self.scene, findings, active, tainted, usage);

        match &instruction.op {
            Op::Compute(compute) => {
                let result = guard.or(rules::result(compute, active.registers, taints, lanes));
                instruction.op.outputs().iter().for_each(|reg| taints.set(*reg, lanes | guard.lanes, &result));
                return;
            }
            Op::Branch(_) if guard.lanes != 0 => match self.selects.entry(pc).or_insert_with(|| kernel.select_at(pc)) {
                Some(select) => taints.begin_select(active.position, select, guard),
                None => report(guard, Use::Branch),
            },
            _ => report(guard, Use::Branch),
        }
        let any_of = |regs: &mut dyn Iterator<Item = Reg>| {
            regs.fold(Tainted::default(), |all, reg| all.or(taints.get(reg, lanes)))
        };
        if let Some(address) = instruction.op.address() {
            report(any_of(&mut address.base.regs()), Use::Address);
        }
        match &instruction.op {
            // Their results are set when the lanes meet.
            Op::Collective(collective) => return report(any_of(&mut collective.members.into_iter()), Use::Mask),
            Op::Load(_) | Op::Store(_) => {}
            Op::Atomic(atomic) => report(
                any_of(&mut atomic.operand.regs().chain(atomic.expected.iter().flat_map(|value| value.regs()))),
                Use::Atomic,
            ),
            op @ (Op::Malloc { .. } | Op::Free(_) | Op::Print { .. }) => {
                report(any_of(&mut op.inputs().into_iter()), Use::Address)
            }
            op => report(any_of(&mut op.inputs().into_iter()), Use::Branch),
        }
        instruction.op.outputs().iter().for_each(|reg| taints.set(*reg, lanes, &Tainted::default()));
    }

    #[inline(never)]
    pub fn load(&mut self, active: &Active, access: &Access, findings: &mut Findings) {
        let Op::Load(load) = &self.scene.kernel()[active.position.pc].op else {
            let printed = self.in_memory(active.warp, access, 0, access.size);
            return self.global.report(self.scene, findings, active, printed, Use::Print);
        };
        let size = load.part.bytes();
        for (index, reg) in (0..).zip(&load.registers) {
            let tainted = self.in_memory(active.warp, access, index * size, size);
            if tainted.lanes != 0 {
                self.registers(active.warp).set(*reg, tainted.lanes, &tainted);
            }
        }
    }

    #[inline(never)]
    pub fn store(&mut self, active: &Active, access: &Access) {
        let Op::Store(store) = &self.scene.kernel()[active.position.pc].op else { return };
        let size = u64::from(store.part.bytes());
        for (index, reg) in (0..).zip(&store.registers) {
            let tainted = existing(&mut self.blocks, active.warp)
                .map(|taints| taints.get(*reg, access.lanes))
                .unwrap_or_default();
            if tainted.lanes == 0 && !self.may_be_marked(active.warp, access) {
                continue;
            }
            let stored_at = self.global.store_site(self.scene, active.position);
            let marks = match access.place {
                Place::Global(_) => &mut self.global.marks,
                _ => &mut self.blocks.entry(active.warp.block.index).or_default().marks,
            };
            // Where lanes collide, the lowest one's value stays.
            for lane in (0..WARP_SIZE).rev().filter(|lane| access.lanes & 1 << lane != 0) {
                let start = key(active.warp, access, lane) + index * size;
                marks.set(start..start + size, tainted.origin(lane).map(|origin| Mark { origin, stored_at }));
            }
        }
    }

    pub fn atomic(&mut self, active: &Active, access: &Access, findings: &mut Findings) {
        let found = self.in_memory(active.warp, access, 0, access.size);
        self.global.report(self.scene, findings, active, found, Use::Atomic);
    }

    /// An invalid mask has its own finding, and is the cause of whatever follows from it.
    pub fn meeting(&mut self, meeting: &Meeting, masks_are_valid: bool) {
        let present = meeting.groups.iter().fold(0, |all, group| all | group.lanes);
        let mut strays: Mask = 0;
        if matches!(meeting.kind, CollectiveKind::Shuffle(_)) && masks_are_valid {
            strays = (0..WARP_SIZE)
                .fold(0, |all, lane| all | (!meeting.peers[lane] >> meeting.sources[lane] & 1) << lane)
                & present;
        }
        if strays == 0 && existing(&mut self.blocks, meeting.warp).is_none_or(|taints| taints.is_clean()) {
            return;
        }
        let kernel = self.scene.kernel();
        let collectives = || meeting.groups.iter().map(|group| (group, collective_at(kernel, group)));
        let mut results = Tainted::default();
        for (group, collective) in collectives() {
            for lane in lanes(group.lanes & strays) {
                let source = meeting.sources[lane] as usize;
                let absence = Absence::of(self.scene.launch, meeting, collective, source);
                results.add(
                    lane,
                    self.global.origin(self.scene, Origin { position: group.position, lane, source, absence }),
                );
            }
        }

        let taints = self.registers(meeting.warp);
        if meeting.kind == CollectiveKind::Matrix {
            let matrices = collectives().filter_map(|(group, collective)| Some((group, collective.matrix.as_ref()?)));
            return matrices.for_each(|(group, matrix)| matrix::propagate(matrix, taints, group.lanes));
        }
        let gather = |regs: fn(&Collective) -> Vec<Reg>| {
            let all = collectives()
                .flat_map(|(group, collective)| regs(collective).into_iter().map(|reg| taints.get(reg, group.lanes)));
            all.fold(Tainted::default(), Tainted::or)
        };
        let values = gather(|collective| collective.value.iter().flat_map(|value| value.regs()).collect());
        let routes = gather(|collective| collective.route.into_iter().flat_map(<[Reg; 2]>::from).collect());
        for lane in lanes(present & !strays) {
            let givers = if matches!(meeting.kind, CollectiveKind::Shuffle(_)) {
                1 << meeting.sources[lane]
            } else {
                meeting.peers[lane]
            };
            if let Some(origin) = lanes(givers).find_map(|giver| values.origin(giver)) {
                results.add(lane, origin);
            }
        }
        let results = routes.or(results);
        for (group, collective) in collectives() {
            let predicate = if collective.route.is_some() { &routes } else { &results };
            for (reg, tainted) in [(collective.result, &results), (collective.predicate, predicate)] {
                reg.into_iter().for_each(|reg| taints.set(reg, group.lanes, tainted));
            }
        }
    }

    fn registers(&mut self, warp: WarpId) -> &mut TaintedRegisters {
        self.in_play = true;
        let warps = &mut self.blocks.entry(warp.block.index).or_default().warps;
        warps.resize_with(self.scene.launch.warps_per_block() as usize, TaintedRegisters::default);
        &mut warps[warp.index as usize]
    }

    fn marks(&self, warp: WarpId, place: Place) -> Option<&Marks> {
        match place {
            Place::Global(_) => Some(&self.global.marks),
            _ => self.blocks.get(&warp.block.index).map(|block| &block.marks),
        }
    }

    /// One look at the span of the whole access, which spares most accesses a look for each lane.
    fn may_be_marked(&self, warp: WarpId, access: &Access) -> bool {
        self.marks(warp, access.place).filter(|marks| !marks.is_empty()).is_some_and(|marks| {
            let keys = || lanes(access.lanes).map(|lane| key(warp, access, lane));
            marks.first_in(keys().min().unwrap_or(0)..keys().max().unwrap_or(0) + u64::from(access.size)).is_some()
        })
    }

    /// The taint of each lane's `size` bytes at `skip` past its address.
    fn in_memory(&self, warp: WarpId, access: &Access, skip: u32, size: u32) -> Tainted {
        let mut tainted = Tainted::default();
        if let Some(marks) = self.marks(warp, access.place).filter(|_| self.may_be_marked(warp, access)) {
            for lane in lanes(access.lanes) {
                let start = key(warp, access, lane) + u64::from(skip);
                marks
                    .first_in(start..start + u64::from(size))
                    .into_iter()
                    .for_each(|(_, mark)| tainted.add(lane, mark.origin));
            }
        }
        tainted
    }
}

fn existing(blocks: &mut FxHashMap<u32, BlockTaint>, warp: WarpId) -> Option<&mut TaintedRegisters> {
    blocks.get_mut(&warp.block.index)?.warps.get_mut(warp.index as usize)
}

/// A lane's address, made its own where threads have the same addresses for different memory.
fn key(warp: WarpId, access: &Access, lane: usize) -> u64 {
    let thread = u64::from(warp.index) * WARP_SIZE as u64 + lane as u64;
    access.address(lane) + if access.place == Place::Local { thread << 20 } else { 0 }
}
