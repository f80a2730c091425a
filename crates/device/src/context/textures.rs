//! Texture objects on linear memory. Each is the address of a descriptor that kernels read.

use super::{Context, Track, Work};
use crate::{Code, Result, TexelFormat, Texture, require};

pub const TEXTURE_ALIGNMENT: u32 = 512;
pub const MAX_TEXTURE_WIDTH: u32 = 1 << 28;

impl Context {
    pub fn create_texture(&mut self, address: u64, bytes: u64, format: TexelFormat) -> Result<u64> {
        let width = u32::try_from(bytes / u64::from(format.bytes())).unwrap_or(u32::MAX);
        let is_placed = self.memory_kind(address).is_some() && address.is_multiple_of(TEXTURE_ALIGNMENT.into());
        require(is_placed && width <= MAX_TEXTURE_WIDTH, Code::InvalidValue)?;
        let descriptor = Texture { address, width, format }.descriptor().ok_or(Code::InvalidChannelDescriptor)?;
        let object = self.device.allocate(descriptor.len() as u64)?;
        self.device.write(object, &descriptor).and(Ok(object))
    }

    /// `object` must be one that was created. The work issued so far can still use it.
    pub fn destroy_texture(&mut self, object: u64) {
        self.submit(self.operation(Work::Free(object)), Track::Host, self.all_ends());
    }
}
