//! The C library's own functions, behind those of ours that have the same names.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

/// As many integers or pointers as `syscall` takes. A function that has fewer ignores the rest.
pub type Arguments = [usize; 7];

/// A thread may be cancelled in it, which unwinds.
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

/// The next definition of a symbol.
pub struct Next(&'static CStr, AtomicPtr<c_void>);

impl Next {
    pub const fn new(name: &'static CStr) -> Next {
        Next(name, AtomicPtr::new(std::ptr::null_mut()))
    }

    /// The first use must not be in a signal's handler.
    pub fn resolve(&self) -> *mut c_void {
        let mut address = self.1.load(Ordering::Relaxed);
        if address.is_null() {
            // SAFETY: the name is a C string.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) };
            self.1.store(address, Ordering::Relaxed);
        }
        address
    }

    /// # Safety
    /// The arguments must be valid for the function, which the C library must have.
    pub unsafe fn call(&self, [a, b, c, d, e, f, g]: Arguments) -> isize {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute::<*mut c_void, Function>(self.resolve())(a, b, c, d, e, f, g) }
    }
}

/// Leaves `errno` as it was.
pub fn keeping_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's own, and valid for as long as the thread.
    unsafe {
        let errno = *libc::__errno_location();
        let result = action();
        *libc::__errno_location() = errno;
        result
    }
}
