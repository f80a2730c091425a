//! Containers and ELF files, each built here byte by byte.

mod binaries;
mod containers;

const PTX: u16 = 1;
const CUBIN: u16 = 2;

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..][..value.len()].copy_from_slice(value);
}

/// An uncompressed entry, whose header is longer than the fixed part as real ones are.
fn entry(kind: u16, arch: u32, payload: &[u8]) -> Vec<u8> {
    let padded = payload.len().next_multiple_of(8);
    let mut bytes = vec![0; 80 + padded];
    put(&mut bytes, 0, &kind.to_le_bytes());
    put(&mut bytes, 2, &[1, 1, 80]);
    put(&mut bytes, 8, &(padded as u64).to_le_bytes());
    put(&mut bytes, 28, &arch.to_le_bytes());
    put(&mut bytes, 40, &[0x11]);
    put(&mut bytes, 80, payload);
    bytes
}

fn container(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    [&0xba55_ed50_u32.to_le_bytes()[..], &[1, 0, 16, 0], &(entries.len() as u64).to_le_bytes(), &entries].concat()
}

/// The bytes with each in turn set to a few other values.
fn corruptions(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).flat_map(move |offset| {
        [0, 1, 0x7f, 0xff].map(|value| [&bytes[..offset], &[value], &bytes[offset + 1..]].concat())
    })
}
