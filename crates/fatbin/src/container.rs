//! Containers and their entries. NVIDIA does not document the layout; this is what CUDA 8 to 13 write.
//!
//! All numbers are little-endian. A container is a header and then entries; an entry is a header and then its payload.

use crate::error::{Error, damaged};

/// The bytes that [`container_len`] needs.
pub const HEADER_BYTES: usize = 16;

/// The magic number, version 1 and the length of the header. The length of the entries follows.
pub(crate) const SIGNATURE: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, HEADER_BYTES as u8, 0];
pub(crate) const MAGIC_BYTES: usize = 4;

/// The part of an entry's header that has a fixed layout. Names and options may follow it.
pub(crate) const ENTRY_HEADER_BYTES: usize = 64;

const KIND: Field = 0..2;
const HEADER_LENGTH: Field = 4..8;
const PAYLOAD_LENGTH: Field = 8..16;
const COMPRESSED_LENGTH: Field = 16..20;
/// Where the [`span`] of ptxas's options stands.
const OPTIONS: Field = 20..24;
const ARCHITECTURE: Field = 28..32;
const SOURCE_SPAN: usize = 32;
const FLAGS: Field = 40..48;
const PLAIN_LENGTH: Field = 56..64;

const LZ4_FLAG: usize = 0x2000;
const ZSTD_FLAG: usize = 0x8000;
const SPECIFIC_FLAG: usize = 0x10_0000;
const FAMILY_FLAG: usize = 0x20_0000;

/// The most that one entry may hold.
pub(crate) const MAX_ENTRY_BYTES: usize = 1 << 30;

type Field = std::ops::Range<usize>;

fn read(header: &[u8], field: Field) -> usize {
    header[field].iter().rfold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Ptx,
    /// Machine code for one architecture.
    Cubin,
    /// Such as the input of link-time optimisation.
    Other,
}

/// The suffix of an architecture, which narrows the GPUs that code runs on. The narrowest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    Plain,
    /// `sm_100f`
    Family,
    /// `sm_90a`
    Specific,
}

/// The code for one architecture in a container, still compressed if it was stored so.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    /// 75 for `compute_75` or `sm_75`.
    pub arch: u32,
    /// At least [`ENTRY_HEADER_BYTES`] long.
    header: &'a [u8],
    payload: &'a [u8],
}

/// The length of a whole container, header included, from its first [`HEADER_BYTES`] bytes.
pub fn container_len(header: &[u8]) -> Result<usize, Error> {
    if header.len() < HEADER_BYTES || !header.starts_with(&SIGNATURE) {
        return Err(Error::NotContainer);
    }
    let length = read(header, SIGNATURE.len()..HEADER_BYTES).saturating_add(HEADER_BYTES);
    isize::try_from(length).map(|_| length).map_err(|_| damaged("it claims to be longer than memory"))
}

/// The entries of the container that the bytes begin with. Nothing is decompressed yet.
pub fn entries(container: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    let length = container_len(container)?;
    let mut rest = container.get(HEADER_BYTES..length).ok_or_else(|| damaged("it is cut short"))?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        entries.push(take_entry(&mut rest).ok_or_else(|| damaged("an entry does not fit its container"))?);
    }
    Ok(entries)
}

/// The lengths of an entry's header and of its payload.
pub(crate) fn entry_lengths(header: &[u8; ENTRY_HEADER_BYTES]) -> (usize, usize) {
    (read(header, HEADER_LENGTH), read(header, PAYLOAD_LENGTH))
}

fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let (header_length, payload_length) = entry_lengths(rest.first_chunk()?);
    Entry::new(rest.split_off(..header_length)?, rest.split_off(..payload_length)?)
}

/// The text that an offset and a length, at `at` in the header, point to in the same header.
fn span(header: &[u8], at: usize) -> Option<String> {
    let pair = header.get(at..at + 8)?;
    let text = String::from_utf8_lossy(header.get(read(pair, 0..4)..)?.get(..read(pair, 4..8))?);
    Some(text.trim_matches([' ', '\0']).to_owned()).filter(|text| !text.is_empty())
}

impl<'a> Entry<'a> {
    pub(crate) fn new(header: &'a [u8], payload: &'a [u8]) -> Option<Entry<'a>> {
        let kind = match read(header.get(..ENTRY_HEADER_BYTES)?, KIND) {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            _ => Kind::Other,
        };
        Some(Entry { kind, arch: read(header, ARCHITECTURE) as u32, header, payload })
    }

    pub(crate) fn is(&self, other: &Entry) -> bool {
        std::ptr::eq(self.header, other.header)
    }

    pub fn variant(&self) -> Variant {
        match read(self.header, FLAGS) {
            flags if flags & SPECIFIC_FLAG != 0 => Variant::Specific,
            flags if flags & FAMILY_FLAG != 0 => Variant::Family,
            _ => Variant::Plain,
        }
    }

    /// The path of the source file, which nvcc records under `-lineinfo` and `-G`.
    pub fn source(&self) -> Option<String> {
        span(self.header, SOURCE_SPAN)
    }

    /// The options with which the driver is to compile a PTX entry.
    pub fn options(&self) -> Option<String> {
        let at = read(self.header, OPTIONS);
        span(self.header, at).filter(|_| self.kind == Kind::Ptx && at != 0)
    }

    /// The text of a PTX entry, decompressed and without the NULs that pad it.
    pub fn text(&self) -> Result<String, Error> {
        let mut bytes = self.contents()?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Whether it is PTX, or a cubin that was built with `-lineinfo` and so has kept its PTX.
    pub fn holds_ptx(&self) -> bool {
        self.kind == Kind::Ptx || self.kind == Kind::Cubin && self.source().is_some()
    }

    /// The PTX that it holds: a linked cubin has several units.
    pub fn ptx(&self) -> Result<Vec<String>, Error> {
        if self.kind == Kind::Cubin { crate::image::ptx_in_cubin(&self.contents()?) } else { Ok(vec![self.text()?]) }
    }

    pub(crate) fn contents(&self) -> Result<Vec<u8>, Error> {
        let compressed_length = read(self.header, COMPRESSED_LENGTH);
        let length = if compressed_length == 0 { self.payload.len() } else { read(self.header, PLAIN_LENGTH) };
        if length > MAX_ENTRY_BYTES {
            return Err(Error::TooLarge { bytes: length, limit: MAX_ENTRY_BYTES });
        }
        if compressed_length == 0 {
            return Ok(self.payload.to_vec());
        }
        let compressed = self.payload.get(..compressed_length).ok_or_else(|| damaged("an entry is cut short"))?;
        let bytes = match read(self.header, FLAGS) & (LZ4_FLAG | ZSTD_FLAG) {
            LZ4_FLAG => lz4_flex::block::decompress(compressed, length).map_err(damaged)?,
            ZSTD_FLAG => zstd::bulk::decompress(compressed, length).map_err(damaged)?,
            _ => return Err(damaged("an entry is compressed with neither LZ4 nor zstd")),
        };
        if bytes.len() == length { Ok(bytes) } else { Err(damaged("an entry is shorter than its header says")) }
    }
}
