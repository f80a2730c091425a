//! Texture objects.

use super::require_device;
use crate::foreign::Ptr;
use crate::properties::MAX_TEXTURE_WIDTH;
use crate::runtime::{ChannelFormat, Resource, Sampling, idle_runtime, runtime};

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: u32, y: u32, z: u32, w: u32, kind: u32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

export! {
    /// The fourth parameter, a view, is for arrays alone.
    fn cudaCreateTextureObject(object: Ptr<u64>, resource: Ptr<Resource>, sampling: Ptr<Sampling>) {
        object.set(runtime()?.create_texture(resource.get()?, sampling.get()?)?)
    }

    fn cudaDestroyTextureObject(object: u64) {
        idle_runtime()?.destroy_texture(object)
    }

    fn cudaGetTextureObjectResourceDesc(resource: Ptr<Resource>, object: u64) {
        resource.set(runtime()?.texture(object)?.0)
    }

    fn cudaGetTextureObjectTextureDesc(sampling: Ptr<Sampling>, object: u64) {
        sampling.set(runtime()?.texture(object)?.1)
    }

    fn cudaDeviceGetTexture1DLinearMaxWidth(width: Ptr<u64>, format: Ptr<ChannelFormat>, device: i32) {
        require_device(device)?;
        format.get()?.texel(false)?;
        width.set(MAX_TEXTURE_WIDTH.into())
    }
}
