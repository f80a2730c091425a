//! Moves words between rows and memory, in the way that suits how their addresses lie.

use ir::Type;

use super::locate::Opened;
use super::shapes::{Layout, Shapes, Spacing};
use super::slots::Slot;
use super::values::{Form, Values, Writers};
use super::{FIRST_WARP, Masks, active};
use crate::memory::HALF;
use crate::simd::{HalfRow, Simd};
use crate::step::extend;
use crate::{Mask, Row, WARP_SIZE, lanes};

/// So few lanes of a half are read one by one, and more all at once.
const FEW: u32 = 3;
/// The same for the lanes of a warp that write.
const FEW_WRITERS: u32 = 12;

/// For halves that their first lane's offset says all about.
#[inline(always)]
pub(super) fn read_halves(opened: &Opened, masks: &Masks, rows: &mut [Row], half_at: impl Fn(usize) -> HalfRow) {
    for (warp, _) in active(masks) {
        let firsts = [opened.offset(warp, 0), opened.offset(warp, HALF)];
        let [low, high] = rows[warp].halves_mut();
        *low = half_at(firsts[0]);
        *high = half_at(firsts[1]);
    }
}

/// Reads eight bytes for each lane into two slots. If the addresses `repeat`, all warps have the same.
#[inline(always)]
pub(super) fn read_pair(
    simd: impl Simd,
    opened: &Opened,
    (values, shapes): (&mut Values, &Shapes),
    slots: [Slot; 2],
    writers: Writers,
    repeat: bool,
) {
    simd.outlined(
        #[inline(always)]
        move || {
            let repeat = repeat && !slots.iter().any(|slot| writers.kept.contains(*slot));
            let low = values.open(simd, shapes, slots[0], writers);
            let high = values.open(simd, shapes, slots[1], writers);
            for (warp, mask) in active(if repeat { &FIRST_WARP } else { writers.masks }) {
                let mut pairs = [0; WARP_SIZE];
                opened.memory.gather(
                    (&opened.rows[warp].0, opened.start),
                    8,
                    #[inline(always)]
                    |lane, pair| pairs[lane] = pair,
                );
                simd.write(&mut values.rows[low + warp], mask, &Row::from_fn(|lane| pairs[lane] as u32));
                simd.write(&mut values.rows[high + warp], mask, &Row::from_fn(|lane| (pairs[lane] >> 32) as u32));
            }
            if repeat {
                slots.iter().for_each(|slot| values.forms[slot.index()] = Form::REPEATED);
            }
        },
    )
}

/// The words of lanes outside `masks` are unspecified.
#[inline(always)]
pub(super) fn read_rows(simd: impl Simd, opened: &Opened, part: Type, masks: &Masks, rows: &mut [Row]) {
    simd.outlined(
        #[inline(always)]
        || {
            for (warp, mask) in active(masks) {
                let row = &mut rows[warp];
                match part.bytes() {
                    4 => read_row(simd, opened, (warp, mask), 4, row),
                    2 => read_row(simd, opened, (warp, mask), 2, row),
                    _ => read_row(simd, opened, (warp, mask), 1, row),
                }
            }
            if part.is_signed() && part.bytes() < 4 {
                for (warp, _) in active(masks) {
                    rows[warp] = extend(&rows[warp], part);
                }
            }
        },
    )
}

#[inline(always)]
fn read_row(simd: impl Simd, opened: &Opened, (warp, mask): (usize, Mask), size: u32, row: &mut Row) {
    let Layout { halves, has_twins } = opened.layout(simd, warp);
    let offsets = &opened.rows[warp];
    let [low, high] = row.halves_mut();
    let wanted = if has_twins { mask | mask >> HALF } else { mask };
    read_half(simd, opened, (offsets.half(0), halves[0]), wanted & 0xffff, size, low);
    if has_twins {
        *high = *low;
    } else {
        read_half(simd, opened, (offsets.half(1), halves[1]), mask >> HALF, size, high);
    }
}

#[inline(always)]
fn read_half(
    simd: impl Simd,
    opened: &Opened,
    (offsets, spacing): (&HalfRow, Spacing),
    wanted: Mask,
    size: u32,
    words: &mut HalfRow,
) {
    let Opened { memory, start, .. } = *opened;
    let at = |lane: usize| offsets[lane % HALF].wrapping_add(start) as usize;
    match spacing {
        Spacing::Four if size == 4 => *words = memory.load_half_row(simd, at(0)),
        Spacing::Zero => *words = [memory.load(at(0), size) as u32; HALF],
        _ if wanted.count_ones() <= FEW => {
            for lane in lanes(wanted) {
                words[lane % HALF] = memory.load(at(lane), size) as u32;
            }
        }
        _ => memory.gather(
            (offsets, start),
            size,
            #[inline(always)]
            |lane, word| words[lane] = word as u32,
        ),
    }
}

/// In shared memory, which no other thread has, idle lanes may write back what is there.
#[inline(always)]
pub(super) fn write_words(simd: impl Simd, opened: &Opened, (warp, mask): (usize, Mask), row: &Row, is_shared: bool) {
    if mask != Mask::MAX && !is_shared || opened.layout(simd, warp).halves != [Spacing::Four; 2] {
        return write_lanes(simd, opened, (warp, mask), 4, [row; 2]);
    }
    let memory = opened.memory;
    let low = opened.offset(warp, 0);
    let high = opened.offset(warp, HALF);
    if mask == Mask::MAX {
        memory.store_half_row(simd, low, row.half(0));
        return memory.store_half_row(simd, high, row.half(1));
    }
    // The halves may overlap, so each reads what the other has left.
    for (half, at) in [(0, low), (1, high)] {
        let old = memory.load_half_row(simd, at);
        memory.store_half_row(simd, at, simd.select(mask, row, &Row::of_halves([old; 2])).half(half));
    }
}

/// `high` counts only for a size of 8.
#[inline(always)]
pub(super) fn write_lanes(
    simd: impl Simd,
    opened: &Opened,
    (warp, mask): (usize, Mask),
    size: u32,
    [low, high]: [&Row; 2],
) {
    let Opened { memory, start, .. } = *opened;
    let offsets = &opened.rows[warp];
    let number = |low: u32, high: u32| if size == 8 { u64::from(high) << 32 | u64::from(low) } else { low.into() };
    if mask.count_ones() <= FEW_WRITERS {
        for lane in lanes(mask) {
            memory.store(offsets[lane].wrapping_add(start) as usize, size, number(low[lane], high[lane]));
        }
        return;
    }
    // Idle lanes repeat the last one's write, which is cheaper than a loop whose length the processor cannot foresee.
    let last = mask.ilog2() as usize;
    let offsets = simd.select(mask, offsets, &Row::splat(offsets[last]));
    let low = simd.select(mask, low, &Row::splat(low[last]));
    let high = simd.select(mask, high, &Row::splat(high[last]));
    memory.scatter(
        (&offsets.0, start),
        size,
        #[inline(always)]
        |lane| number(low[lane], high[lane]),
    );
}
