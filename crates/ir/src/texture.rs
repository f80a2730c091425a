//! What a texture is in memory. A texture object is the address of a descriptor, and a `.texref` is a descriptor.

use crate::Type;

/// How one channel of a texel becomes a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Extended to a word. 32-bit floats are `U32`.
    Plain(Type),
    /// An integer, as a fraction of the largest of its type.
    Normalized(Type),
    Half,
}

impl Channel {
    /// The integer type that it is loaded as.
    pub fn part(self) -> Type {
        match self {
            Channel::Plain(part) | Channel::Normalized(part) => part,
            Channel::Half => Type::U16,
        }
    }
}

/// The type of a texel's channels, and how many it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    pub channel: Channel,
    pub channels: u32,
}

impl TexelFormat {
    /// A descriptor names its format by its place here.
    pub(crate) fn all() -> impl Iterator<Item = TexelFormat> {
        let narrow = [Type::U8, Type::S8, Type::U16, Type::S16];
        let kinds = [Channel::Plain(Type::U32), Channel::Half].into_iter();
        let kinds = kinds.chain(narrow.map(Channel::Plain)).chain(narrow.map(Channel::Normalized));
        kinds.flat_map(|channel| [1, 2, 4].map(|channels| TexelFormat { channel, channels }))
    }

    pub fn bytes(self) -> u32 {
        self.channel.part().bytes() * self.channels
    }
}

/// A row of texels in linear memory.
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    pub address: u64,
    pub width: u32,
    pub format: TexelFormat,
}

impl Texture {
    pub const DESCRIPTOR_BYTES: u32 = 16;

    /// The address, the width and the format; `None` for a format that no GPU has. All zeros is an empty texture.
    pub fn descriptor(self) -> Option<Vec<u8>> {
        let format = TexelFormat::all().position(|format| format == self.format)? as u32;
        Some([&self.address.to_le_bytes()[..], &self.width.to_le_bytes(), &format.to_le_bytes()].concat())
    }
}
