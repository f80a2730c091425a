//! A list of gangs' accesses and meetings.

use std::hash::{Hash, Hasher};

use machine::{Doubt, GangAccess, Mask, Row, Usage, lanes};

use crate::pages::grown;

const NO_SHAPE: u32 = u32::MAX;
const LOOK_BACK: usize = 4;

/// What an entry stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    /// Through a cache that no write of the launch reaches.
    CachedRead,
    Write,
    /// A write that even its own thread must not come near until it has waited for it.
    Copy,
    Atomic,
    /// Atomic towards its own block only.
    BlockAtomic,
    /// The warps in `start` have each met in a `__syncwarp`.
    Meeting,
    Barrier,
}

/// One access or meeting, without its lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub kind: Kind,
    pub size: u8,
    pub first_warp: u8,
    pub warps: u8,
    /// The shared variable or the allocation.
    pub object: u32,
    shape: u32,
    pub start: u32,
}

/// Entries, each followed in `masks` by one for each of its warps. One with no shape has a row for each in `rows`.
#[derive(Clone, Default)]
pub(super) struct Log {
    pub entries: Vec<Entry>,
    pub masks: Vec<Mask>,
    rows: Vec<Row>,
}

/// An entry with its lanes and their offsets.
#[derive(Clone, Copy)]
pub(super) struct Logged<'l> {
    pub entry: Entry,
    pub masks: &'l [Mask],
    pub rows: &'l [Row],
}

/// The rows of the shapes that logs refer to.
#[derive(Default)]
pub(super) struct ShapeRows(Vec<Box<[Row]>>);

impl Kind {
    #[inline(always)]
    pub fn of(access: &GangAccess) -> Kind {
        match access.usage {
            Usage::Load if access.order.non_coherent => Kind::CachedRead,
            Usage::Load => Kind::Read,
            Usage::Store if access.order.asynchronous => Kind::Copy,
            Usage::Store => Kind::Write,
            Usage::Atomic if access.order.strength == ir::Strength::Atomic(ir::Scope::Device) => Kind::Atomic,
            Usage::Atomic => Kind::BlockAtomic,
        }
    }

    pub fn reads(self) -> bool {
        matches!(self, Kind::Read | Kind::CachedRead)
    }

    pub fn writes(self) -> bool {
        matches!(self, Kind::Write | Kind::Copy)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Kind::Atomic | Kind::BlockAtomic)
    }
}

impl Entry {
    pub fn marker(kind: Kind, start: u32) -> Entry {
        Entry { kind, size: 0, first_warp: 0, warps: 0, object: 0, shape: 0, start }
    }

    pub fn shape(&self) -> Option<u32> {
        (self.shape != NO_SHAPE).then_some(self.shape)
    }

    pub fn is_access(&self) -> bool {
        self.warps != 0
    }
}

/// In one word, since logs are hashed at every barrier.
impl Hash for Entry {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let header = u32::from_le_bytes([self.kind as u8, self.size, self.first_warp, self.object as u8]);
        state.write_u64((u64::from(self.shape) << 32 | u64::from(self.start)) ^ u64::from(header) << 24);
    }
}

impl Log {
    /// `shift` says how large the units are that a write must not straddle.
    #[inline(always)]
    pub fn add(&mut self, object: u32, access: &GangAccess, shift: u32) -> Result<(), Doubt> {
        if access.usage != Usage::Load && access.reach.start.trailing_zeros() < shift {
            return Err(Doubt::Other("a write to an object that starts at an odd address"));
        }
        let entry = Entry {
            kind: Kind::of(access),
            size: access.size as u8,
            first_warp: access.first_warp as u8,
            warps: access.masks.len() as u8,
            object,
            shape: access.shape.map_or(NO_SHAPE, |shape| shape.0),
            start: access.start,
        };
        self.push(Logged { entry, masks: access.masks, rows: access.rows });
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, Logged { entry, masks, rows }: Logged) {
        self.entries.push(entry);
        match <&[Mask; machine::GANG_WARPS]>::try_from(masks) {
            Ok(masks) => self.masks.extend_from_slice(masks),
            Err(_) => self.masks.extend_from_slice(masks),
        }
        if entry.shape == NO_SHAPE {
            self.rows.extend_from_slice(rows);
        }
    }

    /// Folds the last entry into one of the few before it, if there the same threads read or write the same bytes with no
    /// meeting between. Whatever races with a read also races with a write, so the write stands for both.
    #[inline(always)]
    pub fn fold_last(&mut self) {
        let Some((&last, earlier)) = self.entries.split_last() else { return };
        let is_plain = |entry: &Entry| matches!(entry.kind, Kind::Read | Kind::Write);
        if !is_plain(&last) || last.shape == NO_SHAPE {
            return;
        }
        let (mut masks, own_masks) = self.masks.split_at(self.masks.len() - usize::from(last.warps));
        for (index, entry) in earlier.iter().enumerate().rev().take(LOOK_BACK).take_while(|(_, it)| it.is_access()) {
            let (rest, its_masks) = masks.split_at(masks.len() - usize::from(entry.warps));
            if is_plain(entry) && (Entry { kind: last.kind, ..*entry }) == last && its_masks == own_masks {
                if last.kind == Kind::Write {
                    self.entries[index].kind = Kind::Write;
                }
                self.entries.pop();
                return self.masks.truncate(self.masks.len() - usize::from(last.warps));
            }
            masks = rest;
        }
    }

    pub fn add_meeting(&mut self, warps: u32) {
        match self.entries.last_mut() {
            Some(last) if last.kind == Kind::Meeting => last.start |= warps,
            Some(last) if last.kind != Kind::Barrier => self.entries.push(Entry::marker(Kind::Meeting, warps)),
            _ => {}
        }
    }

    pub fn add_barrier(&mut self) {
        if self.entries.last().is_some_and(|last| last.kind != Kind::Barrier) {
            self.entries.push(Entry::marker(Kind::Barrier, 0));
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.masks.clear();
        self.rows.clear();
    }

    /// Then its entries and masks say all, and it can be looked up.
    pub fn has_only_shapes(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + size_of_val(&self.masks[..]) + size_of_val(&self.rows[..])
    }

    #[inline(always)]
    pub fn iter<'l>(&'l self, shapes: &'l ShapeRows) -> impl Iterator<Item = Logged<'l>> {
        let mut masks = &self.masks[..];
        let mut rows = &self.rows[..];
        self.entries.iter().map(move |&entry| {
            let warps = usize::from(entry.warps);
            let rows = match entry.shape() {
                _ if warps == 0 => &[],
                Some(shape) => &shapes.0[shape as usize][..warps],
                None => rows.split_off(..warps).expect("it was added with its rows"),
            };
            Logged { entry, masks: masks.split_off(..warps).expect("it was added with its masks"), rows }
        })
    }
}

impl Logged<'_> {
    /// Gives `visit` each thread, by its index in the block, and its offset.
    #[inline(always)]
    pub fn for_each_thread(&self, mut visit: impl FnMut(u32, u32)) {
        for (warp, (&mask, row)) in (u32::from(self.entry.first_warp)..).zip(self.masks.iter().zip(self.rows)) {
            for lane in lanes(mask) {
                visit(warp * 32 + lane as u32, row[lane].wrapping_add(self.entry.start));
            }
        }
    }
}

impl ShapeRows {
    #[inline(always)]
    pub fn remember(&mut self, access: &GangAccess) {
        if let Some(shape) = access.shape {
            let rows = grown(&mut self.0, shape.0 as usize);
            if rows.len() < access.rows.len() {
                *rows = access.rows.into();
            }
        }
    }
}
