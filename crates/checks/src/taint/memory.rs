//! Taints on their way into and out of memory.

use std::ops::Range;

use ir::{AtomicOperation, Op};
use machine::{Access, Active, AtomicEffect, Mask, MemoryObject, Span, WARP_SIZE, WarpId, first_lane, lanes};

use super::Taint;
use super::explain::{FirstSeen, Origin, Reason, Use};
use super::global::Stored;
use super::registers::Tainted;
use super::shadow::{NEVER_WRITTEN, Shadow};
use crate::findings::Findings;

impl Taint<'_> {
    /// `size` is that of the place.
    #[inline(always)]
    pub fn load(&mut self, active: &Active, access: &Access, size: usize, findings: &mut Findings) {
        if self.shadow(home(active.warp, access), access.object, size).is_some_and(|shadow| !shadow.is_all_defined()) {
            self.load_doubtful(active, access, size, findings);
        }
    }

    #[inline(always)]
    pub fn store(&mut self, active: &Active, access: &Access, size: usize) {
        if self.shadow(home(active.warp, access), access.object, size).is_some_and(|shadow| !shadow.is_all_defined()) {
            self.define(active.warp, access, size);
        }
        if self.is_in_play() {
            self.store_taints(active, access, size);
        }
    }

    pub(super) fn forget_frame(&mut self, active: &Active, bytes: u32) {
        let starts = active.registers[self.context.kernel().stack_pointer];
        let Some(shadow) = self.shadow(active.warp, MemoryObject::Local, 0) else { return };
        let start = starts[first_lane(active.lanes)];
        if active.lanes == Mask::MAX && starts.0.iter().all(|other| *other == start) {
            return shadow
                .set(stack_offset(start as usize, 0)..stack_offset((start + bytes) as usize, 0), Some(NEVER_WRITTEN));
        }
        for lane in lanes(active.lanes) {
            for first in
                (starts[lane]..starts[lane] + bytes).step_by(4).map(|offset| stack_offset(offset as usize, lane))
            {
                shadow.set(first..first + 4, Some(NEVER_WRITTEN));
            }
        }
    }

    /// Comes after the atomic, but nothing else has run since.
    pub fn atomic(
        &mut self,
        active: &Active,
        access: &Access,
        effect: &AtomicEffect,
        size: usize,
        findings: &mut Findings,
    ) {
        if self.shadow(home(active.warp, access), access.object, size).is_none_or(|shadow| is_defined(shadow, access)) {
            return;
        }
        let Op::Atomic(atomic) = &self.context.kernel()[active.position.pc].op else { return };
        let count = access.size.min(4);
        for (lane, word) in lanes(access.lanes).flat_map(|lane| (0..access.size / count).map(move |word| (lane, word)))
        {
            let own = access.within(1 << lane);
            let found = self.in_memory(active, &own, size, 4 * word, count);
            // A swap of some bytes of a word leaves the others as undefined as they were.
            let changes = (effect.found[lane] ^ effect.left[lane]) as u32;
            if atomic.expected.is_some()
                && access.size == 4
                && found.bits(lane) != u32::MAX
                && found.bits(lane) & changes == 0
            {
                continue;
            }
            let operand = (active.registers.get(atomic.operand, lane) >> (32 * (word % 2))) as u32;
            // These set bits whatever they were, and only pass the others on.
            let left = match atomic.operation {
                AtomicOperation::Exchange => Some(0),
                AtomicOperation::And => Some(operand),
                AtomicOperation::Or => Some(!operand),
                _ => None,
            };
            let results = atomic.result.into_iter().chain(atomic.upper.as_ref().map(|upper| upper.result));
            match (left, results.flat_map(|result| result.regs()).nth(word as usize)) {
                (None, _) => self.report(findings, active, &found, Use::Atomic),
                (Some(_), Some(reg)) => self.registers(active.warp).set(reg, found.lanes, &found),
                (Some(_), None) => {}
            }
            let start = shadow_offset(access, lane, 4 * word);
            self.save(access.object, size, start..start + 1);
            self.shadow(home(active.warp, access), access.object, size)
                .into_iter()
                .for_each(|shadow| shadow.set(start..start + count as usize, None));
            self.leave_taint(
                &Active { warp: home(active.warp, access), ..*active },
                access.object,
                size,
                start..start + count as usize,
                &found.with_bits(|_, bits| bits & left.unwrap_or(0)),
                lane,
            );
        }
    }

    #[inline(always)]
    pub(super) fn shadow(&mut self, warp: WarpId, object: MemoryObject, size: usize) -> Option<&mut Shadow> {
        match object {
            MemoryObject::Global(id) => Some(self.global.shadow(id, size)),
            MemoryObject::Shared(variable) => {
                Some(&mut self.blocks[warp.block.slot as usize].shared[variable as usize])
            }
            MemoryObject::Local => {
                let stacks = &mut self.blocks[warp.block.slot as usize].stacks;
                if stacks.is_empty() {
                    stacks.resize(self.context.launch.warps_per_block() as usize, Shadow::unwritten(u32::MAX as usize));
                }
                Some(&mut stacks[warp.index as usize])
            }
            MemoryObject::Arguments => None,
        }
    }

    #[inline(always)]
    pub(super) fn save(&mut self, object: MemoryObject, size: usize, bytes: Range<usize>) {
        if let (MemoryObject::Global(id), Some(journal)) = (object, &mut self.journal) {
            journal.save(id, self.global.shadow(id, size), bytes);
        }
    }

    #[inline(never)]
    fn define(&mut self, warp: WarpId, access: &Access, size: usize) {
        if let (MemoryObject::Global(id), Some(journal)) = (access.object, &mut self.journal) {
            let shadow = self.global.shadow(id, size);
            access.for_each_span(|span| journal.save(id, shadow, span.bytes));
        }
        if let Some(shadow) = self.shadow(home(warp, access), access.object, size) {
            for_each_span(
                access,
                #[inline(always)]
                |span| shadow.define(&span),
            );
        }
    }

    #[inline(never)]
    fn load_doubtful(&mut self, active: &Active, access: &Access, size: usize, findings: &mut Findings) {
        if self.following.is_some() && self.last_mark.is_none() {
            return;
        }
        if self.shadow(home(active.warp, access), access.object, size).is_none_or(|shadow| is_defined(shadow, access)) {
            return;
        }
        let Op::Load(load) = &self.context.kernel()[active.position.pc].op else {
            let printed = self.in_memory(active, access, size, 0, access.size);
            return self.report(findings, active, &printed, Use::Print);
        };
        let part = load.part.bytes();
        let spare = 32 - load.part.bits();
        for (index, reg) in (0..).zip(&load.registers) {
            let mut tainted = self.in_memory(active, access, size, index * part, part);
            if load.order.may_be_guess && access.size == 4 && self.following.is_none() {
                tainted = tainted.with_bits(|_, bits| if bits == u32::MAX { bits } else { 0 });
            }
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
        let Op::Store(store) = &self.context.kernel()[active.position.pc].op else { return };
        let part = store.part.bytes();
        for (index, reg) in (0..).zip(&store.registers) {
            let Some(taints) = self.existing(active.warp).filter(|taints| taints.lanes(*reg) & access.lanes != 0)
            else {
                continue;
            };
            let tainted = taints.get(*reg, access.lanes);
            for lane in lanes(tainted.lanes) {
                let start = shadow_offset(access, lane, index * part);
                self.leave_taint(
                    &Active { warp: home(active.warp, access), ..*active },
                    access.object,
                    size,
                    start..start + part as usize,
                    &tainted,
                    lane,
                );
            }
        }
    }

    /// Gives `bytes`, which lie in one word and count as defined, the taint of `lane`.
    pub(super) fn leave_taint(
        &mut self,
        active: &Active,
        object: MemoryObject,
        size: usize,
        bytes: Range<usize>,
        tainted: &Tainted,
        lane: usize,
    ) {
        let (Some(origin), bits) = (tainted.origin(lane), tainted.bits(lane)) else { return };
        let others = u32::MAX.unbounded_shl(8 * bytes.len() as u32);
        let stored = Stored {
            position: active.position,
            origin,
            bits: (bits | others).rotate_left(8 * (bytes.start as u32 % 4)),
        };
        let mark = self
            .last_mark
            .filter(|(known, _)| *known == stored)
            .map_or_else(|| self.global.mark(self.context, stored), |(_, mark)| mark);
        self.last_mark = Some((stored, mark));
        self.has_tainted_global |= matches!(object, MemoryObject::Global(_));
        self.save(object, size, bytes.clone());
        let Some(shadow) = self.shadow(active.warp, object, size) else { return };
        if bits == u32::MAX {
            return shadow.set(bytes, Some(mark));
        }
        bytes
            .zip(bits.to_le_bytes())
            .filter(|(_, bits)| *bits != 0)
            .for_each(|(byte, _)| shadow.set(byte..byte + 1, Some(mark)));
    }

    /// The taint of each lane's `count` bytes, at most 4, at `skip` past its address.
    fn in_memory(&mut self, active: &Active, access: &Access, size: usize, skip: u32, count: u32) -> Tainted {
        let mut tainted = Tainted::default();
        let mut own_origin = None;
        for lane in lanes(access.lanes) {
            let Some(shadow) = self.shadow(home(active.warp, access), access.object, size) else { break };
            let start = shadow_offset(access, lane, skip);
            let marks =
                (0..count as usize).filter_map(|byte| Some((0xffu32 << (8 * byte), shadow.mark_at(start + byte)?)));
            if let Some((bits, mark)) = marks.reduce(|(all, mark), (bits, _)| (all | bits, mark)) {
                match self.global.stored(mark) {
                    Some(stored) => tainted.add(lane, stored.origin, bits & stored.bits >> (8 * (start % 4))),
                    None if self.following.is_some() => {}
                    None => tainted.add(
                        lane,
                        *own_origin.get_or_insert_with(|| self.origin_here(active, access, lane)),
                        bits,
                    ),
                }
            }
        }
        tainted
    }

    fn origin_here(&mut self, active: &Active, access: &Access, lane: usize) -> u32 {
        *self.origins.entry((active.position, access.base)).or_insert_with(|| {
            let reason = Reason::NeverWritten(self.context.object(access.object, access.base));
            let seen = self.context.lanes(active.warp, access.lanes, "read");
            let seen = FirstSeen(report::Lanes { lane: lane as u32, byte: Some(access.offsets[lane]), ..seen });
            self.global.origin(self.context, Origin { position: active.position, reason, seen })
        })
    }
}

/// Whose memory the access is in.
#[inline(always)]
fn home(warp: WarpId, access: &Access) -> WarpId {
    WarpId { block: access.owner(warp), ..warp }
}

/// The lanes' stacks share one shadow, interleaved word by word.
#[inline(always)]
pub(super) fn stack_offset(offset: usize, lane: usize) -> usize {
    (offset / 4 * WARP_SIZE + lane) * 4 + offset % 4
}

#[inline(always)]
fn shadow_offset(access: &Access, lane: usize, skip: u32) -> usize {
    let offset = (access.offsets[lane] + skip) as usize;
    if access.object == MemoryObject::Local { stack_offset(offset, lane) } else { offset }
}

#[inline(always)]
fn for_each_span(access: &Access, mut visit: impl FnMut(Span)) {
    if access.object != MemoryObject::Local {
        return access.for_each_span(visit);
    }
    let are_abreast = access.size >= 4 && access.uniform_offset().is_some();
    let mut rest = access.lanes;
    while rest != 0 {
        let first = first_lane(rest);
        let count = if are_abreast { (rest >> first).trailing_ones() } else { 1 };
        for start in (0..access.size).step_by(4).map(|skip| shadow_offset(access, first, skip)) {
            visit(Span::solid(start..start + (count * access.size.min(4)) as usize));
        }
        rest &= Mask::MAX.unbounded_shl(first as u32 + count);
    }
}

fn is_defined(shadow: &Shadow, access: &Access) -> bool {
    let mut all = true;
    if !shadow.is_all_defined() {
        for_each_span(
            access,
            #[inline(always)]
            |span| all = all && shadow.is_defined(&span),
        );
    }
    all
}
