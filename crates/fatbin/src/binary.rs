//! What an ELF file says about its device code and its CUDA runtime, from headers alone.

use object::LittleEndian;
use object::elf::{DT_NEEDED, ELFMAG, ET_REL};
use object::read::elf::{Dyn, ElfFile64, FileHeader};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::Error;
use crate::choice::choose_code;
use crate::container::{Entry, container_len, entries};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Ordinary device code, and the unlinked device code of `-rdc=true`.
pub(crate) const CONTAINER_SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];

/// A device too old for the PTX of NVIDIA's device runtime, so that only the file's own PTX counts.
const CAPABILITY: u32 = 90;

/// The section of the records that a file hands to [`REGISTER_FUNCTION`] when it is loaded.
const REGISTRATION_SECTION: &str = ".nvFatBinSegment";
const REGISTER_FUNCTION: &[u8] = b"__cudaRegisterFatBinary";

/// One file, without the libraries that it loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary {
    pub runtime: Runtime,
    pub has_device_code: bool,
    pub has_ptx: bool,
}

/// How a file is linked to the CUDA runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// It needs `libcudart.so.{major}`.
    Shared { major: u32 },
    /// It holds a copy of its own, whose functions are named in its symbol table.
    Static,
    /// The same without the names.
    Stripped,
    /// It neither holds a runtime nor names one, though a library that it loads may.
    None,
}

/// Reads an executable, a shared library or an object. Nothing is decompressed.
pub fn inspect(file: &[u8]) -> Result<Binary, Error> {
    if !file.starts_with(&ELFMAG) {
        return Err(Error::NotElf);
    }
    let elf = Elf::parse(file)?;
    let [whole, unlinked] = CONTAINER_SECTIONS.map(|name| match elf.section_by_name(name) {
        Some(section) => containers(section.data()?),
        None => Ok(Vec::new()),
    });
    let whole = whole?;
    let unlinked = unlinked?;
    let code = whole.iter().map(|container| entries(container)).collect::<Result<Vec<_>, _>>()?.concat();
    Ok(Binary {
        runtime: runtime(&elf)?,
        has_device_code: !code.is_empty() || !unlinked.is_empty(),
        has_ptx: code.iter().any(Entry::holds_ptx) || !choose_code(&unlinked, CAPABILITY)?.is_empty(),
    })
}

/// The linker lays containers end to end, with zeros between them where their alignment asks for it.
pub(crate) fn containers(mut section: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut all = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let container = &section[start..];
        entries(container)?;
        all.push(container);
        section = &container[container_len(container)?..];
    }
    Ok(all)
}

fn runtime(elf: &Elf) -> Result<Runtime, Error> {
    if elf.elf_header().e_type(LittleEndian) == ET_REL {
        return Ok(Runtime::None);
    }
    if elf.symbols().any(|symbol| symbol.is_definition() && symbol.name_bytes() == Ok(REGISTER_FUNCTION)) {
        return Ok(Runtime::Static);
    } else if hides_runtime(elf) {
        return Ok(Runtime::Stripped);
    }
    Ok(needed(elf)?.into_iter().find_map(runtime_major).map_or(Runtime::None, |major| Runtime::Shared { major }))
}

/// A stripped file no longer names the runtime's functions, but gives itself away: it has device code to register,
/// and imports nothing to register it with.
fn hides_runtime(elf: &Elf) -> bool {
    elf.section_by_name(REGISTRATION_SECTION).is_some()
        && !elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name_bytes() == Ok(REGISTER_FUNCTION))
}

/// The sonames of the libraries that a file asks the loader for.
pub fn needed_libraries(file: &[u8]) -> Result<Vec<&str>, Error> {
    needed(&Elf::parse(file)?)
}

fn needed<'a>(elf: &Elf<'a>) -> Result<Vec<&'a str>, Error> {
    let sections = elf.elf_section_table();
    let Some((dynamic, names)) = sections.dynamic(LittleEndian, elf.data())? else { return Ok(Vec::new()) };
    let names = sections.strings(LittleEndian, elf.data(), names)?;
    let needed = dynamic.iter().filter(|entry| entry.d_tag(LittleEndian) == DT_NEEDED);
    Ok(needed.filter_map(|entry| str::from_utf8(entry.string(LittleEndian, names).ok()?).ok()).collect())
}

/// 12 for `libcudart.so.12`, 11 for `libcudart.so.11.0`.
fn runtime_major(library: &str) -> Option<u32> {
    library.strip_prefix("libcudart.so.")?.split('.').next()?.parse().ok()
}
