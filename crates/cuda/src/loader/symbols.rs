//! The functions that an object's file names. Only the file has its whole symbol table.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use ::object::LittleEndian;
use ::object::elf::{FileHeader64, STT_FUNC, Sym64};
use ::object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

use super::object::{Object, holds};

/// A function that a loaded object defines.
pub struct Symbol {
    pub name: String,
    pub address: usize,
    pub size: usize,
    /// For a dynamic symbol, where the loader reads its address from.
    pub value_place: usize,
}

/// A file in memory, of which only what is looked at is read.
struct Mapping(*mut c_void, usize);

impl Mapping {
    fn of(path: &Path) -> Option<Mapping> {
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.len() as usize;
        // SAFETY: a new mapping disturbs nothing.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0) };
        (start != libc::MAP_FAILED).then(|| Mapping(start, size))
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: they are mapped. The program would not survive a change to the file either.
        unsafe { std::slice::from_raw_parts(self.0.cast(), self.1) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { libc::munmap(self.0, self.1) };
    }
}

/// The functions in the table of this kind whose names have `stem` after their underscores. `None` if the file cannot be
/// read, or if none of its names holds `marker`.
pub fn functions(object: &Object, table: u32, marker: &str, stem: &str) -> Option<Vec<Symbol>> {
    let is_executable = object.path.as_os_str().is_empty();
    let mapping = Mapping::of(if is_executable { Path::new("/proc/self/exe") } else { &object.path })?;
    let bytes = mapping.bytes();
    let header = FileHeader64::<LittleEndian>::parse(bytes).ok()?;
    // The path may lead to another file by now.
    let extents = header.program_headers(LittleEndian, bytes).ok()?.iter().map(|it| it.p_filesz(LittleEndian));
    extents.eq(object.segments.iter().map(|segment| segment.p_filesz)).then_some(())?;

    let sections = header.sections(LittleEndian, bytes).ok()?;
    let symbols = sections.symbols(LittleEndian, bytes, table).ok()?;
    let names = sections.section(symbols.string_section()).ok()?.data(LittleEndian, bytes).ok()?;
    holds(names, marker.as_bytes()).then_some(())?;
    let first = object.base.wrapping_add(sections.section(symbols.section()).ok()?.sh_addr(LittleEndian) as usize);
    let function = |(index, symbol): (usize, &Sym64<LittleEndian>)| {
        (symbol.st_type() == STT_FUNC && !symbol.is_undefined(LittleEndian)).then_some(())?;
        let name = names.get(symbol.st_name(LittleEndian) as usize..)?;
        name.strip_prefix(b"__").unwrap_or(name).starts_with(stem.as_bytes()).then_some(())?;
        Some(Symbol {
            name: str::from_utf8(symbols.symbol_name(LittleEndian, symbol).ok()?).ok()?.to_owned(),
            address: object.base.wrapping_add(symbol.st_value(LittleEndian) as usize),
            size: symbol.st_size(LittleEndian) as usize,
            value_place: first + index * size_of_val(symbol) + std::mem::offset_of!(Sym64<LittleEndian>, st_value),
        })
    };
    Some(symbols.iter().enumerate().filter_map(function).collect())
}
