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

/// `CUDA_RESOURCE_DESC`, likewise.
#[repr(C)]
#[derive(Clone, Copy)]
struct DriverResource {
    kind: u32,
    address: u64,
    format: u32,
    channels: u32,
    bytes: u64,
}

/// The start of `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Clone, Copy)]
struct DriverSampling {
    address_modes: [u32; 3],
    filter_mode: u32,
    flags: u32,
}

const READ_AS_INTEGER: u32 = 0x01;
const SRGB: u32 = 0x10;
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

fn create_for_driver(resource: DriverResource, sampling: DriverSampling) -> Result<u64> {
    let DriverResource { kind, address, format, channels, bytes } = resource;
    let DriverSampling { address_modes, filter_mode, flags } = sampling;
    // By `CUarray_format`.
    let (number, width) = match format {
        0x01..=0x03 => (UNSIGNED, 4 << format),
        0x08..=0x0a => (SIGNED, 8 << (format - 0x08)),
        0x10 | 0x20 => (FLOAT, format),
        _ => (u32::MAX, 8),
    };
    let format = ChannelFormat { bits: [0, 1, 2, 3].map(|index| width * u32::from(index < channels)), kind: number };
    let read_mode = u32::from(flags & READ_AS_INTEGER == 0 && number != FLOAT && width < 32);
    let sampling = Sampling { address_modes, filter_mode, read_mode, srgb: flags & SRGB, unused: [0; 12] };
    create(Resource { kind, address, format, bytes, unused: [0; 2] }, sampling)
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

    fn cuTexObjectCreate(object: Ptr<u64>, resource: Ptr<DriverResource>, sampling: Ptr<DriverSampling>) {
        object.set(create_for_driver(resource.get()?, sampling.get()?)?)
    }

    fn cudaDestroyTextureObject | cuTexObjectDestroy(object: u64) {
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
