//! An executable or a shared library, as it lies in memory.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ::object::elf::{DT_JMPREL, DT_NEEDED, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRSZ, DT_STRTAB};
use device::context::PAGE_BYTES;
use libc::{Elf64_Phdr, PF_R, PF_W, PF_X, PT_DYNAMIC, PT_LOAD, dl_phdr_info};

/// A loaded object. It may be used only while the program cannot unload it.
pub struct Object {
    /// Empty for the executable.
    pub path: PathBuf,
    /// What is added to the addresses in its file.
    pub base: usize,
    pub segments: Vec<Elf64_Phdr>,
}

/// Calls `visit` for each loaded object, until it returns true.
fn visit<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info) -> bool>(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a description of an object, and the closure from below.
        unsafe { (*visit.cast::<F>())(&*info).into() }
    }
    // SAFETY: `call` gets what it expects.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// How many objects have ever been loaded, and unloaded.
pub fn counts() -> [u64; 2] {
    let mut counts = [0; 2];
    visit(|info| {
        counts = [info.dlpi_adds, info.dlpi_subs];
        true
    });
    counts
}

pub fn all() -> Vec<Object> {
    let mut all = Vec::new();
    visit(|info| {
        // SAFETY: the loader gives a C string, and as many segments as it says.
        let (name, segments) = unsafe {
            (CStr::from_ptr(info.dlpi_name), std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let path = OsStr::from_bytes(name.to_bytes()).into();
        all.push(Object { path, base: info.dlpi_addr as usize, segments: segments.to_vec() });
        false
    });
    all
}

pub fn containing(address: usize) -> Option<Object> {
    all().into_iter().find(|object| object.contains(address))
}

/// This library.
pub fn own() -> Option<Object> {
    containing(own as *const () as usize)
}

/// Whether `text` stands in `bytes`. The C library's search is fast in a debug build too.
pub fn holds(bytes: &[u8], text: &[u8]) -> bool {
    // SAFETY: both are slices.
    !unsafe { libc::memmem(bytes.as_ptr().cast(), bytes.len(), text.as_ptr().cast(), text.len()) }.is_null()
}

impl Object {
    /// Without its folder.
    pub fn name(&self) -> String {
        let path = if self.path.as_os_str().is_empty() { std::env::current_exe().ok() } else { None };
        path.as_ref().unwrap_or(&self.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn contains(&self, address: usize) -> bool {
        self.loaded().any(|(range, _)| range.contains(&address))
    }

    /// Whether `text` is among its code and constants.
    pub fn holds(&self, text: &[u8]) -> bool {
        self.loaded().filter(|(_, flags)| flags & (PF_R | PF_W) == PF_R).any(|(range, _)| {
            // SAFETY: the segment is mapped and readable.
            holds(unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }, text)
        })
    }

    /// The names of all that it imports and exports, each with its NUL.
    pub fn dynamic_names(&self) -> &[u8] {
        self.table(DT_STRTAB, DT_STRSZ)
    }

    /// The sonames that it was linked against.
    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        let name = |offset| self.dynamic_names().get(offset..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        self.dynamic(DT_NEEDED).filter_map(name)
    }

    /// The words that the loader has filled with a symbol's address, each with its place.
    pub fn bound_words(&self) -> impl Iterator<Item = (usize, usize)> {
        let tables = [self.table::<[usize; 3]>(DT_JMPREL, DT_PLTRELSZ), self.table(DT_RELA, DT_RELASZ)];
        let with_symbol = tables.into_iter().flatten().filter(|[_, info, _]| info >> 32 != 0);
        let places = with_symbol.map(|[offset, ..]| self.base.wrapping_add(*offset));
        // SAFETY: the loader has written there.
        places.filter(|place| place % size_of::<usize>() == 0).map(|place| (place, unsafe { *(place as *const usize) }))
    }

    /// Writes to it, whatever the protection. Returns whether that was allowed.
    ///
    /// # Safety
    /// The object must work as well with the new bytes, and no thread may be using the old ones if they differ.
    pub unsafe fn write(&self, address: usize, bytes: &[u8]) -> bool {
        let Some((_, flags)) = self.loaded().find(|(range, _)| range.contains(&address)) else { return false };
        let rights = [(PF_R, libc::PROT_READ), (PF_W, libc::PROT_WRITE), (PF_X, libc::PROT_EXEC)];
        let usual = rights.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, right)| right).sum::<c_int>();
        let start = address - address % PAGE_BYTES as usize;
        // SAFETY: the pages are the object's, and the rest is the caller's promise.
        unsafe {
            let protect = |rights| libc::mprotect(start as *mut c_void, address + bytes.len() - start, rights) == 0;
            std::slice::from_raw_parts(address as *const u8, bytes.len()) == bytes
                || protect(libc::PROT_READ | libc::PROT_WRITE) && {
                    std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len());
                    protect(usual)
                }
        }
    }

    /// The addresses and the flags of its mapped segments.
    fn loaded(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.segments.iter().filter(|segment| segment.p_type == PT_LOAD).map(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr as usize);
            (start..start + segment.p_memsz as usize, segment.p_flags)
        })
    }

    /// The values that the dynamic section has for a tag.
    fn dynamic(&self, wanted: i64) -> impl Iterator<Item = usize> {
        let sections = self.segments.iter().filter(|segment| segment.p_type == PT_DYNAMIC);
        let first = sections.map(|segment| self.base.wrapping_add(segment.p_vaddr as usize) as *const [usize; 2]);
        // SAFETY: the section is pairs of a tag and a value, up to a zero tag.
        let entries = first.flat_map(|first| (0..).map(move |index| unsafe { *first.add(index) }));
        let entries = entries.take_while(|[tag, _]| *tag != 0);
        entries.filter(move |[tag, _]| *tag as i64 == wanted).map(|[_, value]| value)
    }

    /// The table whose address and size in bytes have these tags.
    fn table<T>(&self, address: i64, size: i64) -> &[T] {
        let Some((address, size)) = self.dynamic(address).zip(self.dynamic(size)).next() else { return &[] };
        // The loader relocates the dynamic section only if it is writable.
        let address = if self.contains(address) { address } else { self.base.wrapping_add(address) };
        if !self.contains(address) {
            return &[];
        }
        // SAFETY: the loader has used the same table.
        unsafe { std::slice::from_raw_parts(address as *const T, size / size_of::<T>()) }
    }
}
