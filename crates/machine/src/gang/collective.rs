//! Collectives at which all the lanes that a mask names are running together. Any other is doubted.

use ir::{Collective, CollectiveKind, Op, Reg};

use super::control::Context;
use super::matrix::Workspace;
use super::runner::Common;
use super::slots::{Slot, SlotSet};
use super::values::Writers;
use super::{Doubt, Masks, NOBODY, active};
use crate::simd::Simd;
use crate::step::{meet, route, vote};
use crate::{ALL_LANES, Group, Mask, Position, Registers, Row, WarpId, lanes};

const DOUBTFUL_MASK: Doubt = Doubt::Other("a mask names lanes that are elsewhere, or a shuffle reads one");

impl Context<'_, '_> {
    #[inline(always)]
    pub fn collective(
        &mut self,
        simd: impl Simd,
        position: Position,
        collective: &Collective,
        writers: Writers,
    ) -> Result<(), Doubt> {
        let Common { calculator, program, .. } = &*self.common;
        let shapes = &calculator.shapes;
        let slot = |reg: Reg| program.slots.of_register(reg);
        let members = slot(collective.members.ok_or(Doubt::Other("a collective with no mask"))?);
        let values = &mut self.gang.values;
        let live = &self.gang.paths.live;
        let Some(named) = values.form(members).as_uniform() else {
            return self.meet_warp_by_warp(simd, position, collective, writers);
        };
        if active(writers.masks).any(|(warp, mask)| named & live[warp] != mask) {
            return Err(DOUBTFUL_MASK);
        }
        match (collective.kind, collective.value, collective.route, collective.result) {
            (CollectiveKind::Sync, ..) => {
                let whole = active(writers.masks).filter(|(warp, _)| self.gang.threads[*warp] & !named == 0);
                self.monitor
                    .warps_synchronised(whole.fold(0, |all, (warp, _)| all | 1 << warp) << self.gang.first_warp);
            }
            (CollectiveKind::Vote(mode), Some(value), _, Some(result)) => {
                let ayes = values.passing(simd, shapes, (slot(value.reg), false), writers.masks);
                let first = values.open(simd, shapes, slot(result), writers);
                for (warp, mask) in active(writers.masks) {
                    simd.write(&mut values.rows[first + warp], mask, &Row::splat(vote(mode, ayes[warp], mask)));
                }
            }
            (CollectiveKind::Shuffle(mode), Some(value), Some((operand, clamp)), Some(result)) => {
                let source = values.place(simd, shapes, slot(value.reg), Slot(0), writers.masks);
                let operand = values.place(simd, shapes, slot(operand), Slot(1), writers.masks);
                let clamp = values.place(simd, shapes, slot(clamp), Slot(2), writers.masks);
                let first = values.open(simd, shapes, slot(result), writers);
                let predicate = collective.predicate.map(|reg| values.open(simd, shapes, slot(reg), writers));
                let mut routed = None;
                for (warp, mask) in active(writers.masks) {
                    if routed.is_none() || operand.stride | clamp.stride != 0 {
                        check_widths(simd, &values.rows[clamp.of(warp)])?;
                        routed = Some(route(mode, &values.rows[operand.of(warp)], &values.rows[clamp.of(warp)]));
                    }
                    let Some((sources, in_range)) = &routed else { unreachable!("it has just been set") };
                    if mask != ALL_LANES {
                        check_sources(sources, &Row::splat(mask), mask)?;
                    }
                    let row = simd.permute(&values.rows[source.of(warp)], sources);
                    simd.write(&mut values.rows[first + warp], mask, &row);
                    if let Some(first) = predicate {
                        simd.write(&mut values.rows[first + warp], mask, in_range);
                    }
                }
            }
            (CollectiveKind::Matrix, ..) if active(writers.masks).any(|(_, mask)| mask != ALL_LANES) => {
                return Err(DOUBTFUL_MASK);
            }
            (CollectiveKind::Matrix, ..) if collective.matrix.is_none() => {}
            (CollectiveKind::Matrix, ..) => {
                let masks = self.run_matrix_plan(simd, position, writers);
                if masks != NOBODY {
                    let kept = if masks == *writers.masks { writers.kept } else { &SlotSet::ALL };
                    return self.meet_warp_by_warp(simd, position, collective, Writers { masks: &masks, kept });
                }
            }
            _ => return self.meet_warp_by_warp(simd, position, collective, writers),
        }
        Ok(())
    }

    /// Returns the warps that are left for the plain step.
    #[inline(always)]
    fn run_matrix_plan(&mut self, simd: impl Simd, position: Position, writers: Writers) -> Masks {
        let Common { calculator, program, workspace, .. } = &mut *self.common;
        let mut left = *writers.masks;
        let Some(plan) = &program.code[position.pc.index()].matrix else { return left };
        let values = &mut self.gang.values;
        let workspace = workspace.get_or_insert_with(Workspace::new);
        plan.open(simd, values, &calculator.shapes, writers);
        for (warp, _) in active(writers.masks) {
            if plan.run(simd, values, &calculator.shapes, warp, workspace) {
                left[warp] = 0;
            }
        }
        left
    }

    /// Hands each warp's operands to the plain step.
    #[inline(always)]
    fn meet_warp_by_warp(
        &mut self,
        simd: impl Simd,
        position: Position,
        collective: &Collective,
        writers: Writers,
    ) -> Result<(), Doubt> {
        let Common { calculator, program, executable, scratch, .. } = &mut *self.common;
        let shapes = &calculator.shapes;
        let kernel = &executable.kernel;
        let op: &Op = &kernel[position.pc].op;
        let (inputs, outputs) = (op.inputs(), op.outputs());
        let registers = scratch.get_or_insert_with(|| Registers::new(kernel.register_count));
        let values = &mut self.gang.values;
        for reg in &outputs {
            let slot = program.slots.of_register(*reg);
            if inputs.contains(reg) {
                values.expand(simd, shapes, slot);
            }
            values.open(simd, shapes, slot, writers);
        }
        let mut synchronised = 0;
        for (warp, mask) in active(writers.masks) {
            for reg in &inputs {
                registers[*reg] = values.row(shapes, program.slots.of_register(*reg), warp);
            }
            let live = self.gang.paths.live[warp];
            let named = registers[collective.members.ok_or(DOUBTFUL_MASK)?];
            let peers = Row::from_fn(|lane| named[lane] & live);
            let agrees = |lane: usize| {
                peers[lane] & (1 << lane | !mask) == 1 << lane
                    && lanes(peers[lane]).all(|peer| named[peer] == named[lane])
            };
            let is_plain = simd.is_uniform(&named) && peers[0] == mask;
            if !is_plain && !lanes(mask).all(agrees)
                || collective.kind == CollectiveKind::Matrix && peers[0] != ALL_LANES
            {
                return Err(DOUBTFUL_MASK);
            }
            if let (CollectiveKind::Shuffle(mode), Some((operand, clamp))) = (collective.kind, collective.route) {
                check_widths(simd, &registers[clamp])?;
                check_sources(&route(mode, &registers[operand], &registers[clamp]).0, &peers, mask)?;
            }
            let is_whole = lanes(mask).all(|lane| self.gang.threads[warp] & !named[lane] == 0);
            synchronised |= u32::from(collective.kind == CollectiveKind::Sync && is_whole) << warp;
            meet(kernel, &mut (), (WarpId::default(), registers), &[Group { lanes: mask, position }], &peers, live);
            for reg in &outputs {
                let row = values.first(program.slots.of_register(*reg)) + warp;
                simd.write(&mut values.rows[row], mask, &registers[*reg]);
            }
        }
        if synchronised != 0 {
            self.monitor.warps_synchronised(synchronised << self.gang.first_warp);
        }
        Ok(())
    }
}

#[inline(always)]
fn check_widths(simd: impl Simd, clamps: &Row) -> Result<(), Doubt> {
    let is_odd = |lane: usize| {
        let width = 32 - (clamps[lane] >> 8 & 31);
        width & (width - 1) != 0
    };
    if simd.lanes_where(is_odd) == 0 { Ok(()) } else { Err(Doubt::Other("a shuffle's width is no power of two")) }
}

fn check_sources(sources: &Row, peers: &Row, mask: Mask) -> Result<(), Doubt> {
    if lanes(mask).all(|lane| peers[lane] >> (sources[lane] % 32) & 1 != 0) { Ok(()) } else { Err(DOUBTFUL_MASK) }
}
