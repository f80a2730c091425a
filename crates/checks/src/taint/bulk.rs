//! Taints through bulk copies and `wgmma`. As with `mma`, a row of A reaches only that row of the product, and a column
//! of B only that column.

use std::ops::Range;

use ir::{BULK_GRANULE, Op, Type};
use machine::{ALL_LANES, Active, Factor, MemoryObject, Place, Span, Transfer, WARP_SIZE, WarpId, lanes, result_index};

use super::Taint;
use super::explain::{FirstSeen, Origin, Reason};
use super::global::Stored;
use super::registers::Tainted;
use super::shadow::Shadow;

impl Taint<'_> {
    pub fn bulk_copy(&mut self, active: &Active, transfer: &Transfer) {
        let Op::Bulk(copy) = &self.context.kernel()[active.position.pc].op else { return };
        let Some(to) = transfer.to else { return };
        for piece in &transfer.pieces {
            let bytes = piece.to as usize..(piece.to + piece.bytes) as usize;
            let source = transfer.from.zip(piece.from);
            let undefined = source
                .map(|(from, start)| self.undefined(active, from, start..start + piece.bytes))
                .unwrap_or_default();
            if undefined.is_empty() && self.shadow_of(active, to).is_defined(&Span::solid(bytes.clone())) {
                continue;
            }
            self.save(to.object, length(to), bytes.clone());
            // A sum is as undefined as it was.
            if copy.reduction.is_none() {
                self.shadow_of(active, to).set(bytes.clone(), None);
            }
            for (run, stored) in undefined {
                let mark = self.global.mark(self.context, stored);
                self.last_mark = Some((stored, mark));
                self.has_tainted_global |= matches!(to.object, MemoryObject::Global(_));
                self.shadow_of(active, to).set(bytes.start + run.start..bytes.start + run.end, Some(mark));
            }
        }
    }

    pub fn product(&mut self, active: &Active, a: Option<&Factor>, b: &Factor) {
        let Op::Product(product) = &self.context.kernel()[active.position.pc].op else { return };
        let mut rows = a.map_or(vec![None; 16], |a| self.undefined_lines(active, a));
        let columns = self.undefined_lines(active, b);
        if self.existing(active.warp).is_none() && rows.iter().chain(&columns).all(Option::is_none) {
            return;
        }
        let taints = self.registers(active.warp);
        for (index, reg) in product.factor_registers().iter().enumerate().filter(|(_, reg)| taints.lanes(**reg) != 0) {
            let tainted = taints.get(*reg, ALL_LANES);
            lanes(tainted.lanes).for_each(|lane| rows[lane / 4 + index % 2 * 8] = tainted.origin(lane));
        }
        let has_undefined_factor = rows.iter().chain(&columns).any(Option::is_some);
        let accumulating = active.lanes
            & active.registers.lanes_passing(Some(ir::Guard { predicate: product.accumulates, negated: false }));
        let width = if product.result == Type::F16 { 2 } else { 1 };
        for (index, reg) in product.accumulators.iter().enumerate() {
            if !has_undefined_factor {
                taints.clear(*reg, !accumulating);
                continue;
            }
            let mut tainted = Tainted::default();
            for (place, lane) in
                (index * width..(index + 1) * width).flat_map(|place| (0..WARP_SIZE).map(move |lane| (place, lane)))
            {
                let at = result_index(columns.len(), place, lane);
                rows[at / columns.len()]
                    .or(columns[at % columns.len()])
                    .into_iter()
                    .for_each(|origin| tainted.add(lane, origin, u32::MAX));
            }
            taints.set(*reg, active.lanes, &taints.get(*reg, accumulating).or(tainted.computed()));
        }
    }

    /// The origin of each line's taint.
    fn undefined_lines(&mut self, active: &Active, factor: &Factor) -> Vec<Option<u32>> {
        let mut origins = vec![None; factor.lines as usize];
        for (index, chunk) in factor.chunks.iter().enumerate() {
            for (bytes, stored) in self.undefined(active, factor.place, *chunk..chunk + BULK_GRANULE) {
                let lines = &mut origins[factor.lines_of(index)];
                let reached =
                    if factor.is_transposed { &mut lines[bytes.start / 2..bytes.end.div_ceil(2)] } else { lines };
                reached.fill(Some(stored.origin));
            }
        }
        origins
    }

    /// The undefined runs among `bytes`, counted from their start, each with its taint as `active` passes it on.
    fn undefined(&mut self, active: &Active, place: Place, bytes: Range<u32>) -> Vec<(Range<usize>, Stored)> {
        let bytes = bytes.start as usize..bytes.end as usize;
        if place.object == MemoryObject::Arguments
            || self.shadow_of(active, place).is_defined(&Span::solid(bytes.clone()))
        {
            return Vec::new();
        }
        let runs = self.shadow_of(active, place).undefined_runs(bytes.clone());
        let passed_on = |(run, mark): (Range<usize>, _)| {
            let stored = match self.global.stored(mark) {
                Some(stored) => Stored { position: active.position, ..stored },
                None if self.following.is_some() => return None,
                None => Stored {
                    position: active.position,
                    origin: self.never_written(active, place, run.start),
                    bits: u32::MAX,
                },
            };
            Some((run.start - bytes.start..run.end - bytes.start, stored))
        };
        runs.into_iter().filter_map(passed_on).collect()
    }

    fn never_written(&mut self, active: &Active, place: Place, byte: usize) -> u32 {
        *self.origins.entry((active.position, place.base)).or_insert_with(|| {
            let reason = Reason::NeverWritten(self.context.object(place.object, place.base));
            let seen = FirstSeen(report::Lanes {
                byte: Some(byte as u32),
                ..self.context.lanes(active.warp, active.lanes, "read")
            });
            self.global.origin(self.context, Origin { position: active.position, reason, seen })
        })
    }

    fn shadow_of(&mut self, active: &Active, place: Place) -> &mut Shadow {
        let owner = WarpId { block: place.peer.unwrap_or(active.warp.block), ..active.warp };
        self.shadow(owner, place.object, length(place)).expect("only arguments have no shadow")
    }
}

/// As a view of it has it.
fn length(place: Place) -> usize {
    (place.size as usize).next_multiple_of(4)
}
