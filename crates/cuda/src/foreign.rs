//! Pointers and handles, as the program passes them.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use device::context::{Handle, StreamName};
use device::{Code, Result};

/// A `cudaStream_t`: a stream's handle, or one of the names for a default stream.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct StreamHandle(u64);

impl StreamHandle {
    pub const DEFAULT: StreamHandle = StreamHandle(0);

    pub fn name(self) -> StreamName {
        match self.0 {
            0 => StreamName::Default,
            1 => StreamName::Legacy,
            2 => StreamName::PerThread,
            handle => StreamName::Created(Handle(handle)),
        }
    }
}

/// A pointer of the program's. It makes one by passing it, and thereby promises what the call's documentation asks: that the
/// pointer is null or points to as many values as the call needs. Null is an invalid value.
#[repr(transparent)]
pub struct Ptr<T>(*mut T);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

// SAFETY: the program may call the runtime from any thread, with memory that all its threads share.
unsafe impl<T> Send for Ptr<T> {}

impl<T> Ptr<T> {
    pub const NULL: Ptr<T> = Ptr(std::ptr::null_mut());

    /// Gives `values` to the program for good.
    pub fn leak(values: Vec<T>) -> Ptr<T> {
        Ptr(values.leak().as_mut_ptr())
    }

    /// For values of our own, which must outlast every use of the result.
    pub fn to(values: &mut [T]) -> Ptr<T> {
        Ptr(values.as_mut_ptr())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// For a parameter whose type depends on another argument.
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
    }

    pub fn skip(self, count: usize) -> Ptr<T> {
        if self.is_null() { self } else { Ptr(self.0.wrapping_add(count)) }
    }

    fn checked(self) -> Result<*mut T> {
        if self.is_null() || device::is_device_address(self.address()) {
            Err(Code::InvalidValue.into())
        } else {
            Ok(self.0)
        }
    }
}

impl<T: Copy> Ptr<T> {
    pub fn get(self) -> Result<T> {
        // SAFETY: the program's promise.
        Ok(unsafe { self.checked()?.read_unaligned() })
    }

    pub fn set(self, value: T) -> Result {
        // SAFETY: the program's promise.
        unsafe { self.checked()?.write_unaligned(value) };
        Ok(())
    }

    /// Writes an optional result.
    pub fn offer(self, value: T) -> Result {
        if self.is_null() { Ok(()) } else { self.set(value) }
    }

    pub fn get_all(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.skip(index).get()).collect()
    }

    pub fn set_all(self, values: &[T]) -> Result {
        values.iter().enumerate().try_for_each(|(index, &value)| self.skip(index).set(value))
    }
}

impl Ptr<u8> {
    /// Zeroed bytes for the program to hold, until it hands them to a call that frees them.
    pub fn allocate(count: usize) -> Result<Ptr<u8>> {
        // SAFETY: the call has no precondition.
        let bytes = Ptr(unsafe { libc::calloc(count, 1) }.cast());
        if bytes.is_null() { Err(Code::OutOfMemory.into()) } else { Ok(bytes) }
    }

    pub fn free(self) {
        // SAFETY: the program's promise, which for such a call is that they came from `allocate`.
        unsafe { libc::free(self.0.cast()) }
    }

    /// The bytes in place, for data too large to copy. They last as long as the program keeps them.
    pub fn bytes<'a>(self, count: usize) -> Result<&'a [u8]> {
        // SAFETY: the program's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.checked()?, count) })
    }

    /// The same, for a buffer that the call is to fill.
    pub fn bytes_mut<'a>(self, count: usize) -> Result<&'a mut [u8]> {
        // SAFETY: the program's promise.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.checked()?, count) })
    }
}

impl Ptr<c_char> {
    pub fn text(self) -> Result<String> {
        Ok(self.c_text()?.to_string_lossy().into_owned())
    }

    /// The string in place. It lasts as long as the program keeps it.
    pub fn c_text<'a>(self) -> Result<&'a CStr> {
        // SAFETY: the program's promise, which for a string includes the final NUL.
        Ok(unsafe { CStr::from_ptr(self.checked()?) })
    }

    pub fn path(self) -> Result<PathBuf> {
        Ok(OsStr::from_bytes(self.c_text()?.to_bytes()).into())
    }
}
