//! The host's side of device memory. The checks hear of every transfer, to follow undefined values.

use std::ptr::NonNull;

use machine::Allocation;
use report::Gap;

use crate::{Device, Error};

/// No GPU has more, so a program that asks for it expects to be refused.
const MORE_THAN_ANY_GPU: u64 = 1 << 38;

impl Device {
    /// Memory that only kernels and transfers can reach: the host cannot dereference its address.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Error> {
        Ok(self.memory.allocate(within_limit(bytes)?).ok_or(Error::OutOfMemory)?.base)
    }

    /// Memory at an address that the host and kernels can both use.
    pub fn allocate_mapped(&mut self, bytes: u64) -> Result<u64, Error> {
        Ok(self.memory.allocate_mapped(within_limit(bytes)?).ok_or(Error::OutOfMemory)?.base)
    }

    /// Lets kernels use memory of the host's.
    ///
    /// # Safety
    /// The bytes must stay readable and writable until they are freed here.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub unsafe fn map(&mut self, start: *mut u8, bytes: u64) -> Result<(), Error> {
        let (start, bytes) = (NonNull::new(start).ok_or(Error::InvalidAddress)?, within_limit(bytes)?);
        // SAFETY: the caller's promise.
        unsafe { self.memory.map(start, bytes) }.map(drop).ok_or(Error::InvalidAddress)
    }

    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        self.checker.freed(self.memory.free(address).ok_or(Error::InvalidAddress)?);
        Ok(())
    }

    pub fn allocation(&self, address: u64) -> Option<Allocation> {
        self.memory.containing(address)
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<(), Error> {
        self.bytes(address, data.len() as u64)?.copy_from_slice(data);
        self.checker.written_by_host(address, data.len() as u64);
        Ok(())
    }

    pub fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), Error> {
        data.copy_from_slice(self.bytes(address, data.len() as u64)?);
        self.checker.read_by_host(address, data.len() as u64);
        Ok(())
    }

    pub fn fill(&mut self, address: u64, byte: u8, bytes: u64) -> Result<(), Error> {
        self.bytes(address, bytes)?.fill(byte);
        self.checker.written_by_host(address, bytes);
        Ok(())
    }

    pub fn copy(&mut self, to: u64, from: u64, bytes: u64) -> Result<(), Error> {
        let data = self.bytes(from, bytes)?.to_vec();
        self.bytes(to, bytes)?.copy_from_slice(&data);
        self.checker.copied(to, from, bytes);
        if self.allocation(to).is_some_and(|allocation| allocation.host_visible) {
            self.checker.read_by_host(to, bytes);
        }
        Ok(())
    }

    fn bytes(&mut self, address: u64, count: u64) -> Result<&mut [u8], Error> {
        if count == 0 {
            return Ok(&mut []);
        }
        let allocation = self.allocation(address).ok_or(Error::InvalidAddress)?;
        let from_address = &mut self.memory.bytes(allocation.id)[(address - allocation.base) as usize..];
        from_address.get_mut(..count as usize).ok_or(Error::InvalidAddress)
    }
}

fn within_limit(bytes: u64) -> Result<u64, Error> {
    match bytes {
        ..=Allocation::MAX_SIZE => Ok(bytes),
        MORE_THAN_ANY_GPU.. => Err(Error::OutOfMemory),
        _ => Err(Error::Gap(Gap {
            message: format!("an allocation of {bytes} bytes is past the limit of 4 GiB"),
            site: None,
            help: Some("check the program with a smaller input".into()),
        })),
    }
}
