//! Virtual memory management: the program reserves addresses, creates memory, and maps the one to the other.
//!
//! A buffer may straddle mappings that lie side by side, so each *run* of those is one allocation of the device. When a run
//! changes, its bytes are set aside with the memory that they belong to, and put back into the new runs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Call, Context, Handle};
use crate::{Code, Result, require};

/// Sizes and addresses are multiples of this.
pub const GRANULARITY: u64 = 2 << 20;

/// What kernels and copies may do with a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    NoAccess,
    Read,
    ReadWrite,
}

/// All that the program has reserved, created and mapped.
#[derive(Default)]
pub(super) struct VirtualMemory {
    /// Their sizes, by their addresses.
    reservations: BTreeMap<u64, u64>,
    memories: FxHashMap<Handle, Physical>,
    mappings: BTreeMap<u64, Mapping>,
    /// Those that the device has now.
    runs: Vec<Vec<Mapping>>,
}

struct Physical {
    bytes: u64,
    /// The program's. The memory lasts while it has any, or is mapped.
    references: u32,
    /// Where its bytes are while no run holds them.
    set_aside: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Mapping {
    address: u64,
    bytes: u64,
    memory: Handle,
    protection: Protection,
}

impl Mapping {
    fn end(&self) -> u64 {
        self.address + self.bytes
    }
}

impl VirtualMemory {
    pub fn bytes(&self) -> u64 {
        self.memories.values().map(|memory| memory.bytes).sum()
    }

    fn held(&mut self, memory: Handle) -> Result<&mut Physical> {
        Ok(self.memories.get_mut(&memory).filter(|memory| memory.references > 0).ok_or(Code::InvalidValue)?)
    }

    fn containing(&self, address: u64) -> Result<Mapping> {
        let before = self.mappings.range(..=address).next_back().map(|(_, mapping)| *mapping);
        Ok(before.filter(|mapping| address < mapping.end()).ok_or(Code::InvalidValue)?)
    }

    fn is_any_mapped(&self, address: u64, bytes: u64) -> bool {
        self.mappings.range(..address + bytes).next_back().is_some_and(|(_, last)| last.end() > address)
    }

    /// Adjacent reservations serve as one.
    fn is_reserved(&self, address: u64, bytes: u64) -> bool {
        let overlap =
            |(&start, &size): (&u64, &u64)| (start + size).min(address + bytes).saturating_sub(start.max(address));
        self.reservations.iter().map(overlap).sum::<u64>() == bytes
    }

    /// The addresses of the mappings that make up a range, with no gap and none cut.
    fn tiling(&self, address: u64, bytes: u64) -> Result<Vec<u64>> {
        require_granular(address, bytes)?;
        let inside = self.mappings.range(address..address + bytes).filter(|(_, it)| it.end() <= address + bytes);
        if inside.clone().map(|(_, mapping)| mapping.bytes).sum::<u64>() != bytes {
            return Err(Code::InvalidValue.because("the range is not made up of whole mappings"));
        }
        Ok(inside.map(|(address, _)| *address).collect())
    }

    fn wanted_runs(&self) -> Vec<Vec<Mapping>> {
        let usable = Vec::from_iter(self.mappings.values().copied().filter(|it| it.protection != Protection::NoAccess));
        usable.chunk_by(|a, b| a.end() == b.address && a.protection == b.protection).map(<[_]>::to_vec).collect()
    }
}

fn require_granular(address: u64, bytes: u64) -> Result {
    if bytes == 0 || !(address | bytes).is_multiple_of(GRANULARITY) || address.checked_add(bytes).is_none() {
        return Err(Code::InvalidValue.because("the range is not a multiple of the granularity, 2 MiB"));
    }
    Ok(())
}

impl Context {
    pub fn reserve_addresses(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        require_granular(0, bytes)?;
        require(alignment == 0 || alignment.is_power_of_two(), Code::InvalidValue)?;
        let alignment = alignment.max(GRANULARITY);
        // With a gap on each side, so that a stray pointer lands in nothing.
        let start = self.device.memory.reserve(alignment.saturating_mul(3).saturating_add(bytes));
        let address = (start.ok_or(Code::OutOfMemory)? + alignment).next_multiple_of(alignment);
        self.virtual_memory.reservations.insert(address, bytes);
        Ok(address)
    }

    pub fn free_addresses(&mut self, address: u64, bytes: u64) -> Result {
        let all = &mut self.virtual_memory;
        require(
            all.reservations.get(&address) == Some(&bytes) && !all.is_any_mapped(address, bytes),
            Code::InvalidValue,
        )?;
        all.reservations.remove(&address);
        Ok(())
    }

    pub fn create_memory(&mut self, bytes: u64) -> Result<Handle> {
        require_granular(0, bytes)?;
        require(bytes <= self.free_bytes(), Code::OutOfMemory)?;
        let handle = Handle::fresh();
        self.virtual_memory.memories.insert(handle, Physical { bytes, references: 1, set_aside: None });
        Ok(handle)
    }

    pub fn require_memory(&mut self, memory: Handle) -> Result {
        self.virtual_memory.held(memory).map(drop)
    }

    /// The memory that is mapped at `address`.
    pub fn retain_memory(&mut self, address: u64) -> Result<Handle> {
        let memory = self.virtual_memory.containing(address)?.memory;
        self.virtual_memory.memories.entry(memory).and_modify(|memory| memory.references += 1);
        Ok(memory)
    }

    pub fn release_memory(&mut self, memory: Handle) -> Result {
        self.virtual_memory.held(memory)?.references -= 1;
        self.drop_unused_memory()
    }

    /// Nothing can use it until its protection is set.
    pub fn map_memory(&mut self, address: u64, bytes: u64, memory: Handle) -> Result {
        require_granular(address, bytes)?;
        let all = &mut self.virtual_memory;
        require(bytes <= all.held(memory)?.bytes, Code::InvalidValue)?;
        if !all.is_reserved(address, bytes) || all.is_any_mapped(address, bytes) {
            return Err(Code::InvalidValue.because("the range is not reserved, or is mapped already"));
        } else if all.mappings.values().any(|mapping| mapping.memory == memory) {
            let message = "mapping the same memory at two addresses is not supported".into();
            return Err(self.unsupported(message, "check a path of the program that maps it once"));
        }
        all.mappings.insert(address, Mapping { address, bytes, memory, protection: Protection::NoAccess });
        Ok(())
    }

    pub fn protection_at(&self, address: u64) -> Result<Protection> {
        Ok(self.virtual_memory.containing(address)?.protection)
    }

    fn drop_unused_memory(&mut self) -> Result {
        let VirtualMemory { memories, mappings, .. } = &mut self.virtual_memory;
        let is_mapped = |memory: &Handle| mappings.values().any(|mapping| mapping.memory == *memory);
        let unused = memories.extract_if(|handle, memory| memory.references == 0 && !is_mapped(handle));
        unused.filter_map(|(_, memory)| memory.set_aside).try_for_each(|address| self.device.free(address))
    }

    fn take_down(&mut self, run: &[Mapping]) -> Result {
        for mapping in run {
            let Some(memory) = self.virtual_memory.memories.get_mut(&mapping.memory) else { continue };
            let place = memory.set_aside.map_or_else(|| self.device.allocate_any_size(memory.bytes), Ok)?;
            self.device.copy(*memory.set_aside.insert(place), mapping.address, mapping.bytes)?;
        }
        self.device.free(run[0].address)
    }

    fn put_up(&mut self, run: &[Mapping]) -> Result {
        let bytes = run.iter().map(|mapping| mapping.bytes).sum();
        self.device.allocate_again(run[0].address, bytes)?;
        for mapping in run {
            let memory = self.virtual_memory.memories.get_mut(&mapping.memory).expect("it lasts while it is mapped");
            let Some(place) = memory.set_aside else { continue };
            self.device.copy(mapping.address, place, mapping.bytes)?;
            if mapping.bytes == memory.bytes {
                memory.set_aside = None;
                self.device.free(place)?;
            }
        }
        if run[0].protection == Protection::Read {
            let segments = Vec::from_iter(self.device.segments(run[0].address));
            segments.into_iter().for_each(|segment| self.device.memory.set_read_only(segment.id));
        }
        Ok(())
    }
}

impl Call<'_> {
    pub fn set_protection(&mut self, address: u64, bytes: u64, protection: Protection) -> Result {
        // Work that has run holds nothing of a run, and is not waited for: that would hide its races.
        if !self.queue.is_empty() {
            self.wait_for_device();
        }
        for start in self.virtual_memory.tiling(address, bytes)? {
            self.virtual_memory.mappings.entry(start).and_modify(|mapping| mapping.protection = protection);
        }
        self.update_runs()
    }

    /// Like a free, it waits for the device.
    pub fn unmap_memory(&mut self, address: u64, bytes: u64) -> Result {
        self.wait_for_device();
        for start in self.virtual_memory.tiling(address, bytes)? {
            self.virtual_memory.mappings.remove(&start);
        }
        self.drop_unused_memory()?;
        self.update_runs()
    }

    fn update_runs(&mut self) -> Result {
        let new = self.virtual_memory.wanted_runs();
        let old = std::mem::replace(&mut self.virtual_memory.runs, new.clone());
        old.iter().filter(|run| !new.contains(run)).try_for_each(|run| self.take_down(run))?;
        new.iter().filter(|run| !old.contains(run)).try_for_each(|run| self.put_up(run))
    }
}
