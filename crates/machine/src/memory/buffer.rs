//! Bytes that stay at one host address, ours or the program's.
#![allow(unsafe_code, reason = "memory primitives")]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::Arc;

/// Pinned memory is page-aligned, and programs rely on it.
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
const CACHE_LINE: usize = 64;

#[derive(Debug)]
pub(super) struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// `None` for the program's own memory.
    owned: Option<Arc<Owned>>,
}

#[derive(Debug)]
struct Owned(NonNull<u8>, Layout);

// SAFETY: a buffer is plain bytes, tied to no thread.
unsafe impl Send for Buffer {}
// SAFETY: so is this.
unsafe impl Send for Owned {}
// SAFETY: nothing can be done through a reference to it.
unsafe impl Sync for Owned {}

impl Buffer {
    pub fn zeroed(len: usize, page_aligned: bool) -> Option<Buffer> {
        // Aligning by hand lets the allocator hand out untouched pages instead of clearing them.
        let alignment = if page_aligned { PAGE } else { CACHE_LINE };
        let layout = Layout::array::<u8>(len.checked_add(alignment)?).ok()?;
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
        Some(Buffer { start, len, owned: Some(Arc::new(Owned(block, layout))) })
    }

    /// # Safety
    /// The bytes must stay readable and writable for as long as the buffer lives.
    pub unsafe fn borrowed(start: NonNull<u8>, len: usize) -> Buffer {
        Buffer { start, len, owned: None }
    }

    /// # Safety
    /// The bytes of both may change at any time, so nothing read from either may be trusted.
    pub unsafe fn alias(&self) -> Buffer {
        Buffer { start: self.start, len: self.len, owned: self.owned.clone() }
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: both constructors promise `len` initialised bytes.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: allocated with this layout, and freed only here.
        unsafe { dealloc(self.0.as_ptr(), self.1) }
    }
}
