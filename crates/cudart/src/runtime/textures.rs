//! Texture objects on linear memory. Each is the address of a descriptor that kernels read.

use device::{Channel, TexelFormat, Texture, Type};

use super::{MemoryKind, Runtime, status_of};
use crate::channel;
use crate::properties::{MAX_TEXTURE_WIDTH, TEXTURE_ALIGNMENT};
use crate::status::{Result, Status, require};

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ChannelFormat {
    pub bits: [u32; 4],
    pub kind: u32,
}

/// The fields of `cudaResourceDesc` that both runtimes have, as linear memory uses them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Resource {
    kind: u32,
    address: u64,
    format: ChannelFormat,
    bytes: u64,
    unused: [u64; 2],
}

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sampling {
    address_modes: [u32; 3],
    filter_mode: u32,
    read_mode: u32,
    srgb: u32,
    unused: [u32; 12],
}

const LINEAR: u32 = 2;
const SIGNED: u32 = 0;
const UNSIGNED: u32 = 1;
const FLOAT: u32 = 2;
const NORMALIZED_FLOAT: u32 = 1;

impl ChannelFormat {
    pub fn texel(self, normalized: bool) -> Result<TexelFormat> {
        let width = self.bits[0];
        let channels = self.bits.iter().take_while(|&&bits| bits == width).count();
        let is_regular = channels != 3 && self.bits[channels..].iter().all(|&bits| bits == 0);
        require(is_regular, Status::INVALID_CHANNEL_DESCRIPTOR)?;
        let channel = match (self.kind, width) {
            (SIGNED, 8) => Channel::Plain(Type::S8),
            (SIGNED, 16) => Channel::Plain(Type::S16),
            (UNSIGNED, 8) => Channel::Plain(Type::U8),
            (UNSIGNED, 16) => Channel::Plain(Type::U16),
            (FLOAT, 16) => Channel::Half,
            (SIGNED | UNSIGNED | FLOAT, 32) => Channel::Plain(Type::U32),
            (4.., _) => refuse("packed, compressed and self-normalizing texel formats are"),
            _ => return Err(Status::INVALID_CHANNEL_DESCRIPTOR),
        };
        let channel = match channel {
            _ if !normalized => channel,
            Channel::Plain(part) if width < 32 => Channel::Normalized(part),
            _ => return Err(Status::INVALID_NORM_SETTING),
        };
        Ok(TexelFormat { channel, channels: channels as u32 })
    }
}

fn refuse(what: &str) -> ! {
    channel::refuse(format!("{what} not supported"), "read linear memory with `tex1Dfetch`, or through a pointer")
}

impl Runtime {
    pub fn create_texture(&mut self, resource: Resource, sampling: Sampling) -> Result<u64> {
        match resource.kind {
            LINEAR if sampling.srgb != 0 => refuse("sRGB textures are"),
            LINEAR => {}
            0..=3 => refuse("textures on CUDA arrays or pitched memory are"),
            _ => return Err(Status::INVALID_VALUE),
        }
        let address = resource.address;
        let format = resource.format.texel(sampling.read_mode == NORMALIZED_FLOAT)?;
        let width = u32::try_from(resource.bytes / u64::from(format.bytes())).unwrap_or(u32::MAX);
        let is_placed = self.memory_kind(address).is_some() && address.is_multiple_of(TEXTURE_ALIGNMENT.into());
        require(is_placed && width <= MAX_TEXTURE_WIDTH, Status::INVALID_VALUE)?;
        let descriptor = Texture { address, width, format }.descriptor().ok_or(Status::INVALID_CHANNEL_DESCRIPTOR)?;
        let object = self.allocate(MemoryKind::Device, descriptor.len() as u64)?;
        self.device.write(object, &descriptor).map_err(status_of)?;
        self.textures.insert(object, (resource, sampling));
        Ok(object)
    }

    pub fn texture(&self, object: u64) -> Result<(Resource, Sampling)> {
        self.textures.get(&object).copied().ok_or(Status::INVALID_VALUE)
    }

    pub fn destroy_texture(&mut self, object: u64) -> Result {
        require(object == 0 || self.textures.remove(&object).is_some(), Status::INVALID_VALUE)?;
        self.free(object, MemoryKind::is_on_device)
    }
}
