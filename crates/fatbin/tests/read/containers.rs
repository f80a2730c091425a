//! Entries and their text.

use warpcheck_fatbin::{Error, HEADER_BYTES, Kind, container_len, device_runtime_kernels, entries};

use crate::{CUBIN, PTX, container, corruptions, entry, put};

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// `ab`, a match that repeats it four times more, and then five literals.
const LZ4_BLOCK: &[u8] = b"\x24ab\x02\x00\x50cdef\0";

/// A frame of 15 bytes: a raw block of `abababababcdef`, and a run of one NUL.
const ZSTD_FRAME: &[u8] = b"\x28\xb5\x2f\xfd\x20\x0f\x70\0\0abababababcdef\x0b\0\0\0";

fn compressed(flag: u64, payload: &[u8], plain_length: u64) -> Vec<u8> {
    let mut bytes = entry(PTX, 75, payload);
    put(&mut bytes, 16, &(payload.len() as u32).to_le_bytes());
    put(&mut bytes, 40, &(0x11 | flag).to_le_bytes());
    put(&mut bytes, 56, &plain_length.to_le_bytes());
    bytes
}

fn text(entry: Vec<u8>) -> Result<String, Error> {
    entries(&container(&[entry])).unwrap()[0].text()
}

#[test]
fn entries_come_in_order_and_end_with_the_container() {
    let mut bytes = container(&[entry(CUBIN, 90, b"\x7fELF"), entry(PTX, 75, b".version 8.8"), entry(8, 80, b"")]);
    assert_eq!(container_len(&bytes[..HEADER_BYTES]), Ok(bytes.len()));
    bytes.extend(b"what follows in memory");
    let found: Vec<_> = entries(&bytes).unwrap().iter().map(|entry| (entry.kind, entry.arch)).collect();
    assert_eq!(found, [(Kind::Cubin, 90), (Kind::Ptx, 75), (Kind::Other, 80)]);
    assert!(entries(&container(&[])).unwrap().is_empty());
}

#[test]
fn text_is_the_same_however_it_is_stored() {
    for stored in
        [entry(PTX, 75, b"abababababcdef\0"), compressed(LZ4, LZ4_BLOCK, 15), compressed(ZSTD, ZSTD_FRAME, 15)]
    {
        assert_eq!(text(stored).unwrap(), "abababababcdef");
    }
}

#[test]
fn a_wrong_length_or_method_is_damage() {
    for (flag, payload) in [(LZ4, LZ4_BLOCK), (ZSTD, ZSTD_FRAME)] {
        for entry in [compressed(flag, payload, 14), compressed(flag, payload, 16), compressed(0, payload, 15)] {
            assert!(matches!(text(entry), Err(Error::Damaged(_))));
        }
    }
}

#[test]
fn text_past_the_limit_is_refused_before_it_is_unpacked() {
    assert_eq!(text(compressed(LZ4, LZ4_BLOCK, 1 << 50)), Err(Error::TooLarge { bytes: 1 << 50, limit: 1 << 30 }));
}

#[test]
fn other_bytes_are_no_container() {
    assert_eq!(container_len(b"\x7fELF and then some more"), Err(Error::NotContainer));
    let mut endless = container(&[]);
    put(&mut endless, 8, &u64::MAX.to_le_bytes());
    assert!(matches!(container_len(&endless), Err(Error::Damaged(_))));
}

#[test]
fn an_entry_of_no_length_does_not_loop() {
    assert!(matches!(entries(&container(&[vec![0; 64]])), Err(Error::Damaged(_))));
}

#[test]
fn truncation_is_an_error_and_corruption_no_panic() {
    let bytes = container(&[compressed(LZ4, LZ4_BLOCK, 15), compressed(ZSTD, ZSTD_FRAME, 15), entry(PTX, 75, b"x")]);
    assert!((0..bytes.len()).all(|length| entries(&bytes[..length]).is_err()));
    let texts = |bytes: &[u8]| entries(bytes)?.iter().map(|entry| entry.text()).collect::<Result<Vec<_>, _>>();
    let (read, refused): (Vec<_>, Vec<_>) = corruptions(&bytes).map(|bytes| texts(&bytes)).partition(Result::is_ok);
    assert!(!read.is_empty() && !refused.is_empty());
}

#[test]
fn the_device_runtime_is_the_container_whose_ptx_no_device_runs() {
    let own = container(&[entry(PTX, 75, b".visible .entry memcpy_3d_device()")]);
    let runtime = container(&[entry(CUBIN, 75, b""), entry(PTX, 121, b".entry helper(\n.func other(")]);
    assert_eq!(device_runtime_kernels(&[&own, &runtime], 90).unwrap(), ["helper"]);
    assert!(device_runtime_kernels(&[&own], 90).unwrap().is_empty());
}
