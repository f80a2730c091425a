//! Texture objects.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use device::context::MAX_TEXTURE_WIDTH;
use device::{Channel, Code, Result, TexelFormat, Type, require};

use super::require_device;
use crate::channel;
use crate::foreign::Ptr;
use crate::process::context;

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct ChannelFormat {
    bits: [u32; 4],
    kind: u32,
}

/// The fields of `cudaResourceDesc` that both runtimes have, as linear memory uses them.
#[repr(C)]
#[derive(Clone, Copy)]
struct Resource {
    kind: u32,
    address: u64,
    format: ChannelFormat,
    bytes: u64,
    unused: [u64; 2],
}

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Sampling {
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
    fn texel(self, normalized: bool) -> Result<TexelFormat> {
        let width = self.bits[0];
        let channels = self.bits.iter().take_while(|&&bits| bits == width).count();
        let is_regular = channels != 3 && self.bits[channels..].iter().all(|&bits| bits == 0);
        require(is_regular, Code::InvalidChannelDescriptor)?;
        let channel = match (self.kind, width) {
            (SIGNED, 8) => Channel::Plain(Type::S8),
            (SIGNED, 16) => Channel::Plain(Type::S16),
            (UNSIGNED, 8) => Channel::Plain(Type::U8),
            (UNSIGNED, 16) => Channel::Plain(Type::U16),
            (FLOAT, 16) => Channel::Half,
            (SIGNED | UNSIGNED | FLOAT, 32) => Channel::Plain(Type::U32),
            (4.., _) => refuse("packed, compressed and self-normalizing texel formats are"),
            _ => return Err(Code::InvalidChannelDescriptor.into()),
        };
        let channel = match channel {
            _ if !normalized => channel,
            Channel::Plain(part) if width < 32 => Channel::Normalized(part),
            _ => return Err(Code::InvalidNormSetting.into()),
        };
        Ok(TexelFormat { channel, channels: channels as u32 })
    }
}

fn refuse(what: &str) -> ! {
    channel::refuse(format!("{what} not supported"), "read linear memory with `tex1Dfetch`, or through a pointer")
}

/// What each object was made from, to be read back.
fn descriptions() -> MutexGuard<'static, BTreeMap<u64, (Resource, Sampling)>> {
    static DESCRIPTIONS: Mutex<BTreeMap<u64, (Resource, Sampling)>> = Mutex::new(BTreeMap::new());
    DESCRIPTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn description(object: u64) -> Result<(Resource, Sampling)> {
    Ok(*descriptions().get(&object).ok_or(Code::InvalidValue)?)
}

fn create(resource: Resource, sampling: Sampling) -> Result<u64> {
    match resource.kind {
        LINEAR if sampling.srgb != 0 => refuse("sRGB textures are"),
        LINEAR => {}
        0..=3 => refuse("textures on CUDA arrays or pitched memory are"),
        _ => return Err(Code::InvalidValue.into()),
    }
    let format = resource.format.texel(sampling.read_mode == NORMALIZED_FLOAT)?;
    let object = context()?.create_texture(resource.address, resource.bytes, format)?;
    descriptions().insert(object, (resource, sampling));
    Ok(object)
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: u32, y: u32, z: u32, w: u32, kind: u32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

export! {
    /// The fourth parameter, a view, is for arrays alone.
    fn cudaCreateTextureObject(object: Ptr<u64>, resource: Ptr<Resource>, sampling: Ptr<Sampling>) {
        object.set(create(resource.get()?, sampling.get()?)?)
    }

    fn cudaDestroyTextureObject(object: u64) {
        if object != 0 {
            descriptions().remove(&object).ok_or(Code::InvalidValue)?;
            context()?.destroy_texture(object);
        }
        Ok(())
    }

    fn cudaGetTextureObjectResourceDesc(resource: Ptr<Resource>, object: u64) {
        resource.set(description(object)?.0)
    }

    fn cudaGetTextureObjectTextureDesc(sampling: Ptr<Sampling>, object: u64) {
        sampling.set(description(object)?.1)
    }

    fn cudaDeviceGetTexture1DLinearMaxWidth(width: Ptr<u64>, format: Ptr<ChannelFormat>, device: i32) {
        require_device(device)?;
        format.get()?.texel(false)?;
        width.set(MAX_TEXTURE_WIDTH.into())
    }
}
