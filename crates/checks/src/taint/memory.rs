//! Taints on their way into and out of memory.

use std::ops::Range;

use ir::{AtomicOperation, Op};
use machine::{Access, Active, Mask, Place, WARP_SIZE, WarpId, first_lane, lanes};

use super::Taint;
use super::explain::{Origin, Reason, Use};
use super::registers::Tainted;
use super::shadow::{Mark, Shadow};
use crate::findings::Findings;

impl Taint<'_> {
    /// `size` is that of the place.
    #[inline(always)]
    pub fn load(&mut self, active: &Active, access: &Access, size: usize, findings: &mut Findings) {
        if self.shadow(active.warp, access.place, size).is_some_and(|shadow| !shadow.is_all_defined()) {
            self.load_doubtful(active, access, size, findings);
        }
    }

    #[inline(always)]
    pub fn store(&mut self, active: &Active, access: &Access, size: usize) {
        if let Some(shadow) = self.shadow(active.warp, access.place, size).filter(|shadow| !shadow.is_all_defined()) {
            define(shadow, access);
        }
        if self.is_in_play() {
            self.store_taints(active, access, size);
        }
    }

    /// Comes after the atomic, but nothing else has run since.
    pub fn atomic(&mut self, active: &Active, access: &Access, size: usize, findings: &mut Findings) {
        if self.shadow(active.warp, access.place, size).is_none_or(|shadow| is_defined(shadow, access)) {
            return;
        }
        let Op::Atomic(atomic) = &self.scene.kernel()[active.position.pc].op else { return };
        let found =
            (0..access.size).step_by(4).map(|skip| self.in_memory(active, access, size, skip, access.size.min(4)));
        let found = found.fold(Tainted::default(), Tainted::or);
        if atomic.operation != AtomicOperation::Exchange {
            self.global.report(self.scene, findings, active, &found, Use::Atomic);
        } else if let Some(result) = atomic.result {
            let is_first = |lane: &usize| {
                lanes(access.lanes).find(|other| access.offsets[*other] == access.offsets[*lane]) == Some(*lane)
            };
            let firsts = lanes(access.lanes).filter(is_first).fold(0, |all, lane| all | 1 << lane);
            result.regs().for_each(|reg| self.registers(active.warp).set(reg, firsts, &found));
        }
        self.store(active, access, size);
    }

    #[inline(always)]
    fn shadow(&mut self, warp: WarpId, place: Place, size: usize) -> Option<&mut Shadow> {
        match place {
            Place::Global(id) => Some(self.global.shadow(id, size)),
            Place::Shared(variable) => Some(&mut self.blocks[warp.block.slot as usize].shared[variable as usize]),
            Place::Local => Some(&mut self.blocks[warp.block.slot as usize].stacks[warp.index as usize]),
            Place::Arguments => None,
        }
    }

    #[inline(never)]
    fn load_doubtful(&mut self, active: &Active, access: &Access, size: usize, findings: &mut Findings) {
        if self.shadow(active.warp, access.place, size).is_none_or(|shadow| is_defined(shadow, access)) {
            return;
        }
        let Op::Load(load) = &self.scene.kernel()[active.position.pc].op else {
            let printed = self.in_memory(active, access, size, 0, access.size);
            return self.global.report(self.scene, findings, active, &printed, Use::Print);
        };
        let (part, spare) = (load.part.bytes(), 32 - load.part.bits());
        for (index, reg) in (0..).zip(&load.registers) {
            let mut tainted = self.in_memory(active, access, size, index * part, part);
            if load.part.is_signed() {
                tainted = tainted.with_bits(|_, bits| ((bits << spare) as i32 >> spare) as u32);
            }
            if tainted.lanes != 0 {
                self.registers(active.warp).set(*reg, tainted.lanes, &tainted);
            }
        }
    }

    #[inline(never)]
    fn store_taints(&mut self, active: &Active, access: &Access, size: usize) {
        let Op::Store(store) = &self.scene.kernel()[active.position.pc].op else { return };
        let (part, mut last) = (store.part.bytes(), None::<(u32, Mark)>);
        for (index, reg) in (0..).zip(&store.registers) {
            let Some(taints) = self.existing(active.warp).filter(|taints| taints.lanes(*reg) & access.lanes != 0)
            else {
                continue;
            };
            let tainted = taints.get(*reg, access.lanes);
            for lane in lanes(tainted.lanes) {
                let origin = tainted.origins[lane];
                let known = last.filter(|(known, _)| *known == origin);
                let mark = last
                    .insert(known.unwrap_or_else(|| (origin, self.global.mark(self.scene, active.position, origin))))
                    .1;
                let (start, bits) = (shadow_offset(access, lane, index * part), tainted.bits(lane));
                let Some(shadow) = self.shadow(active.warp, access.place, size) else { return };
                if bits == u32::MAX {
                    shadow.set(start..start + part as usize, Some(mark));
                    continue;
                }
                for byte in (0..part as usize).filter(|byte| bits >> (8 * byte) & 0xff != 0) {
                    shadow.set(start + byte..start + byte + 1, Some(mark));
                }
            }
        }
    }

    /// The taint of each lane's `count` bytes, at most 4, at `skip` past its address.
    fn in_memory(&mut self, active: &Active, access: &Access, size: usize, skip: u32, count: u32) -> Tainted {
        let (mut tainted, mut own_origin) = (Tainted::default(), None);
        for lane in lanes(access.lanes) {
            let Some(shadow) = self.shadow(active.warp, access.place, size) else { break };
            let start = shadow_offset(access, lane, skip);
            let marks =
                (0..count as usize).filter_map(|byte| Some((0xff << (8 * byte), shadow.mark_at(start + byte)?)));
            if let Some((bits, mark)) = marks.reduce(|(all, mark), (bits, _)| (all | bits, mark)) {
                let origin = self.global.origin_of(mark);
                tainted.add(
                    lane,
                    origin.unwrap_or_else(|| *own_origin.get_or_insert_with(|| self.origin_here(active, access))),
                    bits,
                );
            }
        }
        tainted
    }

    fn origin_here(&mut self, active: &Active, access: &Access) -> u32 {
        *self.origins.entry((active.position, access.base)).or_insert_with(|| {
            let reason = Reason::NeverWritten(self.scene.place(access.place, access.base));
            self.global.origin(self.scene, Origin { position: active.position, reason })
        })
    }
}

/// The lanes' stacks share one shadow, interleaved word by word.
#[inline(always)]
fn shadow_offset(access: &Access, lane: usize, skip: u32) -> usize {
    let offset = (access.offsets[lane] + skip) as usize;
    if access.place == Place::Local { (offset / 4 * WARP_SIZE + lane) * 4 + offset % 4 } else { offset }
}

#[inline(always)]
fn for_each_span(access: &Access, mut visit: impl FnMut(Range<usize>)) {
    if access.place != Place::Local {
        return access.for_each_span(|_, bytes| visit(bytes));
    }
    let (are_abreast, mut rest) = (access.size >= 4 && access.uniform_offset().is_some(), access.lanes);
    while rest != 0 {
        let first = first_lane(rest);
        let count = if are_abreast { (rest >> first).trailing_ones() } else { 1 };
        for start in (0..access.size).step_by(4).map(|skip| shadow_offset(access, first, skip)) {
            visit(start..start + (count * access.size.min(4)) as usize);
        }
        rest &= Mask::MAX.unbounded_shl(first as u32 + count);
    }
}

fn is_defined(shadow: &Shadow, access: &Access) -> bool {
    let mut all = true;
    if !shadow.is_all_defined() {
        for_each_span(access, |bytes| all = all && shadow.is_defined(bytes));
    }
    all
}

#[inline(never)]
fn define(shadow: &mut Shadow, access: &Access) {
    for_each_span(access, |bytes| shadow.set(bytes, None));
}
