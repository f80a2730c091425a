//! A view of bytes that other threads may be reading and writing: parallel blocks, or the program's own threads.
//!
//! Rust's references and plain pointer accesses promise that nobody does, and its atomics that everybody uses one size.
//! So each access here is an instruction in `asm!`. To the compiler that is a relaxed atomic access to each byte, and a
//! race gives some mixture of the values written, as on a GPU.
#![allow(unsafe_code, reason = "memory primitives")]

use std::arch::asm;
use std::marker::PhantomData;
use std::ops::Range;

use crate::Row;
use crate::simd::{HalfRow, Simd};

/// The bytes of one memory object. Every access is checked for bounds.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    start: *mut u8,
    len: usize,
    bytes: PhantomData<&'a [std::sync::atomic::AtomicU8]>,
}

impl<'a> From<&'a mut [u8]> for View<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> View<'a> {
        View { start: bytes.as_mut_ptr(), len: bytes.len(), bytes: PhantomData }
    }
}

impl Default for View<'_> {
    #[inline(always)]
    fn default() -> Self {
        View::from(&mut [][..])
    }
}

impl<'a> View<'a> {
    /// # Safety
    /// The bytes must stay readable and writable for `'a`, and no reference to them may exist meanwhile.
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut u8, len: usize) -> View<'a> {
        View { start, len, bytes: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn slice(self, bytes: Range<usize>) -> View<'a> {
        View { start: self.pointer(bytes.start, bytes.len()), len: bytes.len(), bytes: PhantomData }
    }

    /// The little-endian number in 1, 2, 4 or 8 bytes.
    #[inline(always)]
    pub fn load(self, at: usize, size: u32) -> u64 {
        self.pointer(at, size as usize);
        // SAFETY: the bytes have just been checked.
        unsafe { self.load_unchecked(at, size) }
    }

    /// Writes the low 1, 2, 4 or 8 bytes of `value`.
    #[inline(always)]
    pub fn store(self, at: usize, size: u32, value: u64) {
        self.pointer(at, size as usize);
        // SAFETY: the bytes have just been checked.
        unsafe { self.store_unchecked(at, size, value) }
    }

    /// Gives `visit` the index of each offset, and the number that lies so far past `start`.
    #[inline(always)]
    pub(crate) fn gather<const N: usize>(
        self,
        (offsets, start): (&[u32; N], u32),
        size: u32,
        mut visit: impl FnMut(usize, u64),
    ) {
        self.check_all(offsets, start, size);
        for (index, offset) in offsets.iter().enumerate() {
            // SAFETY: the bytes at all offsets have been checked.
            visit(index, unsafe { self.load_unchecked(offset.wrapping_add(start) as usize, size) });
        }
    }

    /// Writes a value for the index of each offset, in their order.
    #[inline(always)]
    pub(crate) fn scatter<const N: usize>(
        self,
        (offsets, start): (&[u32; N], u32),
        size: u32,
        value: impl Fn(usize) -> u64,
    ) {
        self.check_all(offsets, start, size);
        for (index, offset) in offsets.iter().enumerate() {
            // SAFETY: the bytes at all offsets have been checked.
            unsafe { self.store_unchecked(offset.wrapping_add(start) as usize, size, value(index)) };
        }
    }

    /// # Safety
    /// The bytes must lie within the view.
    #[inline(always)]
    unsafe fn load_unchecked(self, at: usize, size: u32) -> u64 {
        let value: u64;
        macro_rules! load {
            ($code:literal) => {
                // SAFETY: the caller's promise.
                unsafe { asm!($code, lateout(reg) value, in(reg) self.start, in(reg) at, options(nostack, preserves_flags, readonly)) }
            };
        }
        match size {
            4 => load!("mov {:e}, dword ptr [{} + {}]"),
            1 => load!("movzx {:e}, byte ptr [{} + {}]"),
            2 => load!("movzx {:e}, word ptr [{} + {}]"),
            8 => load!("mov {}, qword ptr [{} + {}]"),
            _ => unreachable!("no number has this size"),
        }
        value
    }

    /// # Safety
    /// The bytes must lie within the view.
    #[inline(always)]
    unsafe fn store_unchecked(self, at: usize, size: u32, value: u64) {
        macro_rules! store {
            ($code:literal) => {
                // SAFETY: the caller's promise.
                unsafe { asm!($code, in(reg) self.start, in(reg) at, in(reg) value, options(nostack, preserves_flags)) }
            };
        }
        match size {
            4 => store!("mov dword ptr [{} + {}], {:e}"),
            1 => store!("mov byte ptr [{} + {}], {:l}"),
            2 => store!("mov word ptr [{} + {}], {:x}"),
            8 => store!("mov qword ptr [{} + {}], {}"),
            _ => unreachable!("no number has this size"),
        }
    }

    /// Replaces a number with what `change` makes of it, in one atomic step. Returns the old number.
    #[inline(always)]
    pub fn update(self, at: usize, size: u32, change: impl Fn(u64) -> u64) -> u64 {
        let mut old = self.load(at, size);
        loop {
            let new = change(old);
            let mut found = old;
            macro_rules! swap {
                ($bytes:literal, $code:literal) => {
                    // SAFETY: the pointer has been checked for these bytes.
                    unsafe { asm!($code, in(reg) self.pointer(at, $bytes), in(reg) new, inout("rax") found, options(nostack)) }
                };
            }
            match size {
                _ if new == old => return old,
                4 => swap!(4, "lock cmpxchg dword ptr [{}], {:e}"),
                1 => swap!(1, "lock cmpxchg byte ptr [{}], {:l}"),
                2 => swap!(2, "lock cmpxchg word ptr [{}], {:x}"),
                _ => swap!(8, "lock cmpxchg qword ptr [{}], {}"),
            }
            if found == old {
                return old;
            }
            old = found;
        }
    }

    /// `at` need not be in bounds.
    #[inline(always)]
    pub(crate) fn prefetch(self, at: usize) {
        crate::simd::prefetch(self.start.wrapping_add(at));
    }

    #[inline(always)]
    pub(crate) fn load_half_row(self, simd: impl Simd, at: usize) -> HalfRow {
        // SAFETY: the pointer has been checked for these bytes.
        unsafe { simd.load(self.pointer(at, size_of::<HalfRow>())) }
    }

    #[inline(always)]
    pub(crate) fn store_half_row(self, simd: impl Simd, at: usize, words: &HalfRow) {
        // SAFETY: the pointer has been checked for these bytes.
        unsafe { simd.store(self.pointer(at, size_of::<HalfRow>()), words) }
    }

    #[inline(always)]
    pub(crate) fn load_rows(self, simd: impl Simd, at: usize, rows: &mut [Row]) {
        let first = self.pointer(at, size_of_val(rows)).cast::<HalfRow>();
        for (index, row) in rows.iter_mut().enumerate() {
            let [low, high] = row.halves_mut();
            // SAFETY: the pointer has been checked for all the rows.
            unsafe {
                (*low, *high) = (simd.load(first.add(2 * index).cast()), simd.load(first.add(2 * index + 1).cast()))
            };
        }
    }

    #[inline(always)]
    pub(crate) fn store_row(self, simd: impl Simd, at: usize, row: &Row) {
        let first = self.pointer(at, size_of::<Row>());
        // SAFETY: the pointer has been checked for both halves.
        unsafe {
            simd.store(first, row.half(0));
            simd.store(first.add(size_of::<HalfRow>()), row.half(1));
        }
    }

    pub fn read(self, at: usize, into: &mut [u8]) {
        // SAFETY: both have so many bytes.
        unsafe { call(libc::memmove as _, into.as_mut_ptr(), self.pointer(at, into.len()) as usize, into.len()) }
    }

    pub fn write(self, at: usize, bytes: &[u8]) {
        // SAFETY: both have so many bytes.
        unsafe { call(libc::memmove as _, self.pointer(at, bytes.len()), bytes.as_ptr() as usize, bytes.len()) }
    }

    /// The two may overlap.
    pub fn copy_from(self, at: usize, other: View) {
        // SAFETY: both have so many bytes.
        unsafe { call(libc::memmove as _, self.pointer(at, other.len), other.start as usize, other.len) }
    }

    pub fn fill(self, byte: u8) {
        // SAFETY: the view has so many bytes.
        unsafe { call(libc::memset as _, self.start, byte.into(), self.len) }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// Gives `visit` copies of all the bytes, a few at a time.
    pub fn for_each_chunk(self, mut visit: impl FnMut(&[u8])) {
        let mut chunk = [0; 8192];
        for start in (0..self.len).step_by(chunk.len()) {
            let count = chunk.len().min(self.len - start);
            self.read(start, &mut chunk[..count]);
            visit(&chunk[..count]);
        }
    }

    /// With no branch between the offsets, so that they are tested as a vector.
    #[inline(always)]
    fn check_all<const N: usize>(self, offsets: &[u32; N], start: u32, size: u32) {
        self.pointer(0, size as usize);
        let last = u32::try_from(self.len - size as usize).unwrap_or(u32::MAX);
        let mut is_outside = false;
        for offset in offsets {
            is_outside |= offset.wrapping_add(start) > last;
        }
        assert!(!is_outside, "an access leaves its memory object");
    }

    #[inline(always)]
    fn pointer(self, at: usize, count: usize) -> *mut u8 {
        assert!(count <= self.len && at <= self.len - count, "an access leaves its memory object");
        self.start.wrapping_add(at)
    }
}

/// Calls `memmove` or `memset` where the compiler cannot see it, and so cannot assume that the bytes hold still.
///
/// # Safety
/// The arguments must be valid for that function.
unsafe fn call(function: *const (), to: *mut u8, source: usize, count: usize) {
    // SAFETY: the caller's promise, and the C calling convention.
    unsafe { asm!("call {}", in(reg) function, in("rdi") to, in("rsi") source, in("rdx") count, clobber_abi("C")) }
}

#[cfg(test)]
mod tests {
    use super::View;
    use crate::Memory;

    #[test]
    fn a_scatter_and_a_gather_reach_the_last_bytes() {
        let mut bytes = [0; 8];
        View::from(&mut bytes[..]).scatter((&[8, 2, 8], 2u32.wrapping_neg()), 2, |index| 0x0101 * (index as u64 + 1));
        assert_eq!(bytes, [2, 2, 0, 0, 0, 0, 3, 3]);
        let mut found = Vec::new();
        View::from(&mut bytes[..]).gather((&[4, 0], 0), 4, |_, number| found.push(number));
        assert_eq!(found, [0x0303_0000, 0x0202]);
    }

    #[test]
    #[should_panic(expected = "leaves its memory object")]
    fn a_gather_does_not_go_one_byte_further() {
        View::from(&mut [0; 8][..]).gather((&[0, 4], 1), 4, |_, _| {});
    }

    #[test]
    fn updates_from_several_threads_are_all_kept() {
        let mut memory = Memory::default();
        let id = memory.allocate(16).unwrap().id;
        let fields = [(8, 8), (4, 4), (2, 2), (1, 1)];
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for (at, size) in fields.into_iter().cycle().take(4 * 20_001) {
                        memory.view(id).update(at, size, |old| old + 1);
                    }
                });
            }
        });
        assert_eq!(fields.map(|(at, size)| memory.view(id).load(at, size)), [60_003, 60_003, 60_003, 60_003 % 256]);
    }
}
