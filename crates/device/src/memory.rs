//! The host's side of device memory. The checks hear of every transfer, to follow undefined values.

use std::ops::Range;
use std::ptr::NonNull;

use machine::Allocation;
use report::NoVerdict;
use smallvec::SmallVec;

use crate::context::PAGE_BYTES;
use crate::{Code, Device, Error, Result};

/// No GPU has more, so a program that asks for it expects to be refused.
const MORE_THAN_ANY_GPU: u64 = 1 << 38;

/// Segments, each with some of its offsets.
type Pieces = SmallVec<[(Allocation, Range<usize>); 1]>;

impl Device {
    /// Memory that only kernels and transfers can reach: the host cannot dereference its address.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        Ok(self.memory.allocate(within_limit(bytes)?).ok_or_else(out_of_memory)?.base)
    }

    /// The same, with no limit but the address space.
    pub(crate) fn allocate_any_size(&mut self, bytes: u64) -> Result<u64> {
        match bytes {
            ..=Allocation::MAX_SIZE => self.allocate(bytes),
            _ => self.memory.allocate_segments(bytes).ok_or_else(out_of_memory),
        }
    }

    /// Brings back an allocation that was freed, with nothing written to it.
    pub(crate) fn allocate_again(&mut self, address: u64, bytes: u64) -> Result {
        match bytes {
            ..=Allocation::MAX_SIZE => self.memory.allocate_at(address, bytes).map(drop),
            _ => self.memory.allocate_segments_at(address, bytes),
        }
        .ok_or_else(out_of_memory)
    }

    /// Memory at an address that the host and kernels can both use.
    pub fn allocate_mapped(&mut self, bytes: u64) -> Result<u64> {
        let allocation = self.memory.allocate_mapped(within_limit(bytes)?).ok_or_else(out_of_memory)?;
        self.engine.written_by_host(allocation, 0..bytes as usize);
        self.host_visible
            .insert(allocation.base, allocation.base..(allocation.base + bytes).next_multiple_of(PAGE_BYTES));
        Ok(allocation.base)
    }

    /// Lets kernels use memory of the host's.
    ///
    /// # Safety
    /// The bytes must stay readable and writable until they are freed here.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub unsafe fn map(&mut self, start: *mut u8, bytes: u64, is_read_only: bool) -> Result {
        let start = NonNull::new(start).ok_or_else(invalid_address)?;
        let bytes = within_limit(bytes)?;
        // SAFETY: the caller's promise.
        let allocation = unsafe { self.memory.map(start, bytes) }.ok_or_else(invalid_address)?;
        self.engine.written_by_host(allocation, 0..bytes as usize);
        let first = allocation.base.next_multiple_of(PAGE_BYTES);
        // Pages that the host itself may not write must keep their protection.
        let end = if is_read_only { first } else { first.max((allocation.base + bytes) / PAGE_BYTES * PAGE_BYTES) };
        self.host_visible.insert(allocation.base, first..end);
        if is_read_only {
            self.memory.set_read_only(allocation.id);
        }
        Ok(())
    }

    pub fn free(&mut self, address: u64) -> Result {
        self.host_visible.remove(&address);
        let extent = self.allocation(address).map_or(0..0, |first| self.memory.extent_of(first));
        for (base, _) in Allocation::segments(address, extent.end.saturating_sub(address)) {
            self.engine.freed(self.memory.free(base).ok_or_else(invalid_address)?);
        }
        Ok(())
    }

    /// All the segments of what holds `address`.
    pub(crate) fn segments(&self, address: u64) -> impl Iterator<Item = Allocation> {
        let extent = self.allocation(address).map_or(0..0, |first| self.memory.extent_of(first));
        self.memory.pieces(extent).map(|(segment, _)| segment)
    }

    pub fn allocation(&self, address: u64) -> Option<Allocation> {
        self.memory.containing(address)
    }

    pub(crate) fn has_host_visible_memory(&self) -> bool {
        !self.host_visible.is_empty()
    }

    pub(crate) fn is_host_visible(&self, base: u64) -> bool {
        self.host_visible.contains_key(&base)
    }

    /// The pages that hold nothing but the allocation at `base`, if the host can see that.
    pub(crate) fn own_pages_of(&self, base: u64) -> Option<Range<u64>> {
        self.host_visible.get(&base).cloned()
    }

    /// The same for all such allocations, by ascending address.
    pub(crate) fn own_pages(&self) -> impl Iterator<Item = Range<u64>> {
        self.host_visible.values().cloned()
    }

    /// Reads for no call of the program's. Empty if the bytes are gone.
    pub(crate) fn peek(&self, address: u64, count: usize) -> Vec<u8> {
        let pieces = self.locate(address, count as u64).unwrap_or_default();
        pieces.into_iter().map(|(it, bytes)| self.memory.view(it.id).slice(bytes).to_vec()).collect::<Vec<_>>().concat()
    }

    pub fn write(&mut self, address: u64, mut data: &[u8]) -> Result {
        for (allocation, bytes) in self.locate(address, data.len() as u64)? {
            self.memory.view(allocation.id).write(bytes.start, data.split_off(..bytes.len()).expect("they add up"));
            self.engine.written_by_host(allocation, bytes);
        }
        Ok(())
    }

    pub fn read(&mut self, address: u64, mut data: &mut [u8]) -> Result {
        for (allocation, bytes) in self.locate(address, data.len() as u64)? {
            self.memory.view(allocation.id).read(bytes.start, data.split_off_mut(..bytes.len()).expect("they add up"));
            self.engine.read_by_host(allocation, bytes);
        }
        Ok(())
    }

    pub fn fill(&mut self, address: u64, byte: u8, count: u64) -> Result {
        for (allocation, bytes) in self.locate(address, count)? {
            self.memory.fill(allocation.id, bytes.clone(), byte);
            self.engine.written_by_host(allocation, bytes);
        }
        Ok(())
    }

    pub fn copy(&mut self, mut to: u64, from: u64, count: u64) -> Result {
        self.locate(to, count)?;
        for (source, mut rest) in self.locate(from, count)? {
            for (target, room) in self.locate(to, rest.len() as u64)? {
                let bytes = rest.start..rest.start + room.len();
                rest.start = bytes.end;
                to += room.len() as u64;
                self.memory.view(target.id).copy_from(room.start, self.memory.view(source.id).slice(bytes.clone()));
                if target.host_visible {
                    self.engine.read_by_host(source, bytes);
                } else {
                    self.engine.copied(target, room.start, source, bytes);
                }
            }
        }
        Ok(())
    }

    /// Of the one allocation that holds `count` bytes at `address`.
    fn locate(&self, address: u64, count: u64) -> Result<Pieces> {
        let end = address.saturating_add(count);
        match self.allocation(address) {
            _ if count == 0 => Ok(SmallVec::new()),
            Some(first) if end <= self.memory.extent_of(first).end => Ok(self.memory.pieces(address..end).collect()),
            _ => Err(invalid_address()),
        }
    }
}

fn within_limit(bytes: u64) -> Result<u64> {
    match bytes {
        ..=Allocation::MAX_SIZE => Ok(bytes),
        MORE_THAN_ANY_GPU.. => Err(out_of_memory()),
        _ => Err(Error::NoVerdict(NoVerdict {
            message: format!("an allocation of {bytes} bytes is past the limit of 4 GiB"),
            site: None,
            help: Some("check the program with a smaller input".into()),
        })),
    }
}

fn out_of_memory() -> Error {
    Code::OutOfMemory.because("there is not enough memory")
}

fn invalid_address() -> Error {
    Code::InvalidValue.because("the address is not inside an allocation")
}
