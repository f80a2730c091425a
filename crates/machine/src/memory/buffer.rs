//! Bytes that stay at one host address, ours or the program's.
#![allow(unsafe_code, reason = "memory primitives")]

use super::View;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ops::Range;
use std::ptr::NonNull;

/// Pinned memory is page-aligned, and programs rely on it.
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// Fewer bytes are likely to be used again soon, and are not worth the page faults.
const MIN_BYTES_TO_GIVE_BACK: usize = 64 << 20;
const CACHE_LINE: usize = 64;

/// The storage of one allocation.
#[derive(Debug)]
pub(super) struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// `None` for the program's own memory.
    owned: Option<Owned>,
}

#[derive(Debug)]
struct Owned(NonNull<u8>, Layout);

// SAFETY: a buffer is plain bytes, tied to no thread.
unsafe impl Send for Buffer {}
// SAFETY: its bytes are reached only through views, which are made for sharing.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize, page_aligned: bool) -> Option<Buffer> {
        // Aligning by hand lets the allocator hand out untouched pages instead of clearing them.
        let alignment = if page_aligned { PAGE } else { CACHE_LINE };
        // The last page holds nothing else, so that it can be protected.
        let layout = Layout::array::<u8>(len.checked_next_multiple_of(alignment)?.checked_add(alignment)?).ok()?;
        // SAFETY: the layout is not empty.
        let block = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        // SAFETY: the offset is under `alignment`, which the block has to spare.
        let start = unsafe { block.add(block.align_offset(alignment)) };
        if len >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE);
            // SAFETY: the pages are the block's, and this advice changes no contents. It saves most page faults.
            unsafe {
                libc::madvise(
                    start.add(skipped).as_ptr().cast(),
                    (len - skipped) & !(HUGE_PAGE - 1),
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        Some(Buffer { start, len, owned: Some(Owned(block, layout)) })
    }

    /// # Safety
    /// The bytes must stay readable and writable for as long as the buffer lives.
    pub unsafe fn borrowed(start: NonNull<u8>, len: usize) -> Buffer {
        Buffer { start, len, owned: None }
    }

    /// Gives whole pages back to the system, which has zeros there when they are next touched.
    pub fn clear(&self, bytes: Range<usize>) {
        let view = self.view().slice(bytes.clone());
        if self.owned.is_some() && bytes.len() >= MIN_BYTES_TO_GIVE_BACK {
            let first = self.start.as_ptr().wrapping_add(bytes.start);
            let head = first.align_offset(PAGE);
            let length = (bytes.len() - head) / PAGE * PAGE;
            // SAFETY: the pages lie within the view, in anonymous private memory from the allocator.
            if unsafe { libc::madvise(first.wrapping_add(head).cast(), length, libc::MADV_DONTNEED) } == 0 {
                return [0..head, head + length..bytes.len()].into_iter().for_each(|edge| view.slice(edge).fill(0));
            }
        }
        view.fill(0);
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        // SAFETY: both constructors promise `len` initialised bytes, and we make no reference to them.
        unsafe { View::new(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: allocated with this layout, and freed only here.
        unsafe { dealloc(self.0.as_ptr(), self.1) }
    }
}
