//! Global memory: the device's allocations.
//!
//! Device addresses are made up, far apart and not reused for a long time. So the same program sees the same
//! addresses in every run, and a stray or stale pointer lands in no allocation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use super::View;
use super::buffer::Buffer;
use crate::{MemoryObject, Nearest};

/// Linux maps nothing here unless asked to.
const DEVICE_ADDRESSES: Range<u64> = (ir::NARROW_GLOBAL_WINDOW as u64) << 32..0x5000_0000_0000;
const MIN_GAP: u64 = 1 << 20;
const FREED_TO_REMEMBER: usize = 1024;

/// Whether `address` is in the range of device-only allocations, live or not.
pub fn is_device_address(address: u64) -> bool {
    DEVICE_ADDRESSES.contains(&address)
}

/// A small number that no other live allocation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub u32);

/// The extent of a piece of global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub id: AllocationId,
    pub base: u64,
    pub size: u64,
    /// The address is a real one, which the host can use too.
    pub host_visible: bool,
    /// Kernels may only read it.
    pub read_only: bool,
    /// A kernel made it, with `malloc`.
    pub on_heap: bool,
}

impl Allocation {
    /// Offsets within an allocation have 32 bits.
    pub const MAX_SIZE: u64 = u32::MAX as u64;

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.size
    }
}

/// All the allocations of a device. A clone has the same bytes, and its own list of what is allocated.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    slots: Vec<Option<(Allocation, Arc<Buffer>)>>,
    heap_bytes: u64,
    host_visible: BTreeSet<AllocationId>,
    free_slots: Vec<AllocationId>,
    by_base: BTreeMap<u64, AllocationId>,
    freed: VecDeque<Allocation>,
    /// The size of each that has several segments, by its address.
    pub(super) segmented: BTreeMap<u64, u64>,
    /// Where the search for the next device address starts.
    cursor: u64,
}

/// The real bytes of an allocation that works on a copy.
pub struct Detached(AllocationId, Arc<Buffer>);

/// How a launch holds global memory. Only one that has it to itself can allocate and free.
pub(crate) enum MemoryRef<'a> {
    Exclusive(&'a mut Memory),
    Shared(&'a Memory),
}

impl Deref for MemoryRef<'_> {
    type Target = Memory;

    #[inline(always)]
    fn deref(&self) -> &Memory {
        match self {
            MemoryRef::Exclusive(memory) => memory,
            MemoryRef::Shared(memory) => memory,
        }
    }
}

impl Memory {
    pub fn allocate(&mut self, size: u64) -> Option<Allocation> {
        let buffer = Buffer::zeroed(checked(size)?.next_multiple_of(4), false)?;
        let gap = size.next_multiple_of(MIN_GAP).max(MIN_GAP);
        let base = self.vacant(3 * gap)? + gap;
        Some(self.insert(base, size, buffer, false))
    }

    /// The start of so many addresses that [`Memory::allocate`] will not give.
    pub fn reserve(&mut self, size: u64) -> Option<u64> {
        self.vacant(size)
    }

    /// Device memory at an address that was reserved, or that [`Memory::allocate`] once gave.
    /// Fails if something else is there now.
    pub fn allocate_at(&mut self, base: u64, size: u64) -> Option<Allocation> {
        let buffer = Buffer::zeroed(checked(size)?.next_multiple_of(4), false)?;
        let is_vacant = self.overlapping(base..base.checked_add(size)?).next().is_none();
        is_vacant.then(|| self.insert(base, size, buffer, false))
    }

    /// Fails if the heap would then hold more than `limit`.
    pub(crate) fn allocate_on_heap(&mut self, size: u64, limit: Option<u64>) -> Option<Allocation> {
        let heap_bytes = self.heap_bytes.checked_add(size).filter(|bytes| limit.is_none_or(|limit| *bytes <= limit))?;
        let id = self.allocate(size)?.id;
        self.heap_bytes = heap_bytes;
        let (allocation, _) = self.slots[id.0 as usize].as_mut()?;
        allocation.on_heap = true;
        Some(*allocation)
    }

    pub fn set_read_only(&mut self, id: AllocationId) {
        if let Some(Some((allocation, _))) = self.slots.get_mut(id.0 as usize) {
            allocation.read_only = true;
        }
    }

    /// Gives an allocation a copy of its bytes to work on, so that the host sees nothing of that work. Returns the old ones.
    pub fn detach(&mut self, id: AllocationId) -> Option<Detached> {
        let (_, buffer) = self.slots.get_mut(id.0 as usize)?.as_mut()?;
        let copy = Buffer::zeroed(buffer.view().len(), false)?;
        copy.view().copy_from(0, buffer.view());
        Some(Detached(id, std::mem::replace(buffer, copy.into())))
    }

    pub fn reattach(&mut self, Detached(id, old): Detached) {
        if let Some((_, buffer)) = &mut self.slots[id.0 as usize] {
            *buffer = old;
        }
    }

    /// Takes the bytes that a clone has for an allocation.
    pub fn share(&mut self, clone: &Memory, id: AllocationId) {
        self.slots[id.0 as usize].clone_from(&clone.slots[id.0 as usize]);
    }

    pub fn host_visible(&self) -> impl Iterator<Item = AllocationId> {
        self.host_visible.iter().copied()
    }

    pub fn allocate_mapped(&mut self, size: u64) -> Option<Allocation> {
        let buffer = Buffer::zeroed(checked(size)?.next_multiple_of(4), true)?;
        Some(self.insert(buffer.address(), size, buffer, true))
    }

    /// Lets kernels use memory of the host's. Fails if some of it is mapped already.
    ///
    /// # Safety
    /// The bytes must stay readable and writable until they are freed here.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub unsafe fn map(&mut self, start: NonNull<u8>, size: u64) -> Option<Allocation> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::borrowed(start, checked(size)?) };
        let base = buffer.address();
        let is_vacant = self.overlapping(base..base.checked_add(size)?).next().is_none();
        is_vacant.then(|| self.insert(base, size, buffer, true))
    }

    pub fn free(&mut self, base: u64) -> Option<Allocation> {
        let id = self.by_base.remove(&base)?;
        self.segmented.remove(&base);
        let (allocation, _) = self.slots[id.0 as usize].take()?;
        self.free_slots.push(id);
        self.host_visible.remove(&id);
        self.heap_bytes -= if allocation.on_heap { allocation.size } else { 0 };
        self.freed.truncate(FREED_TO_REMEMBER);
        self.freed.push_front(allocation);
        Some(allocation)
    }

    pub fn containing(&self, address: u64) -> Option<Allocation> {
        self.overlapping(address..address.checked_add(1)?).next()
    }

    pub fn allocations(&self) -> impl Iterator<Item = Allocation> {
        self.slots.iter().flatten().map(|(allocation, _)| *allocation)
    }

    /// From the highest address down.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = Allocation> {
        let before_end = self.by_base.range(..range.end).rev().filter_map(|(_, id)| self.get(*id));
        before_end.take_while(move |allocation| allocation.base + allocation.size > range.start)
    }

    #[inline(always)]
    pub fn get(&self, id: AllocationId) -> Option<Allocation> {
        Some(self.slots.get(id.0 as usize)?.as_ref()?.0)
    }

    /// Empty if the allocation is gone. Unless they are the host's own, its bytes go on to the end of a word.
    #[inline(always)]
    pub fn view(&self, id: AllocationId) -> View<'_> {
        match self.slots.get(id.0 as usize) {
            Some(Some((_, buffer))) => buffer.view(),
            _ => View::default(),
        }
    }

    /// Sets `bytes` of an allocation to one value. A long run of zeros takes no memory, unless the host can see it.
    pub fn fill(&self, id: AllocationId, bytes: Range<usize>, byte: u8) {
        match &self.slots[id.0 as usize] {
            Some((allocation, buffer)) if byte == 0 && !allocation.host_visible => buffer.clear(bytes),
            _ => self.view(id).slice(bytes).fill(byte),
        }
    }

    /// The allocation, live or lately freed, that a bad `address` most likely meant.
    pub(crate) fn nearest(&self, address: u64) -> Option<Nearest> {
        let neighbours =
            self.by_base.range(..=address).next_back().into_iter().chain(self.by_base.range(address..).next());
        let live = neighbours.filter_map(|(_, id)| Some((self.get(*id)?, false)));
        let distance = |allocation: &Allocation| {
            address.abs_diff(address.clamp(allocation.base, allocation.base + allocation.size))
        };
        let (Allocation { id, base, size, .. }, freed) = live
            .chain(self.freed.iter().map(|allocation| (*allocation, true)))
            .filter(|(allocation, _)| distance(allocation) <= allocation.size.max(MIN_GAP))
            .min_by_key(|(allocation, _)| distance(allocation))?;
        Some(Nearest { object: MemoryObject::Global(id), base, size: size as u32, freed })
    }

    /// The start of `size` device addresses that hold nothing.
    fn vacant(&mut self, size: u64) -> Option<u64> {
        for _ in 0..(DEVICE_ADDRESSES.end - DEVICE_ADDRESSES.start) / size {
            if !is_device_address(self.cursor) || !is_device_address(self.cursor + size) {
                self.cursor = DEVICE_ADDRESSES.start;
            }
            let start = self.cursor;
            self.cursor += size;
            if self.overlapping(start..self.cursor).next().is_none() {
                return Some(start);
            }
        }
        None
    }

    fn insert(&mut self, base: u64, size: u64, buffer: Buffer, host_visible: bool) -> Allocation {
        let id = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            AllocationId(self.slots.len() as u32 - 1)
        });
        let allocation = Allocation { id, base, size, host_visible, read_only: false, on_heap: false };
        self.slots[id.0 as usize] = Some((allocation, buffer.into()));
        self.by_base.insert(base, id);
        self.host_visible.extend(host_visible.then_some(id));
        allocation
    }
}

fn checked(size: u64) -> Option<usize> {
    (size <= Allocation::MAX_SIZE).then_some(size as usize)
}
