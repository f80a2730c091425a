//! Device code as a program hands it to the driver or to a linker: bytes in memory, of any kind.

use object::LittleEndian;
use object::elf::{ELFMAG, EM_CUDA, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Object, ObjectSection};

use crate::binary::{CONTAINER_SECTIONS, containers};
use crate::choice::{choose_code, choose_ptx};
use crate::container::{MAGIC_BYTES, SIGNATURE};
use crate::{Entry, Error, HEADER_BYTES, container_len};

/// Under `-lineinfo`, ptxas keeps its input here, without comments and source lines. A linker adds a number to the name.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

/// What some bytes are, by their start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Container,
    /// A cubin, or an object of the host's.
    Elf,
    Archive,
    /// Anything else, which can only be PTX.
    Text,
}

impl Format {
    pub const MAGIC_BYTES: usize = MAGIC_BYTES;

    pub fn of(bytes: &[u8]) -> Format {
        let starts_with = |magic: &[u8]| bytes.starts_with(&magic[..MAGIC_BYTES]);
        match () {
            () if starts_with(&SIGNATURE) => Format::Container,
            () if starts_with(&ELFMAG) => Format::Elf,
            () if starts_with(&object::archive::MAGIC) => Format::Archive,
            () => Format::Text,
        }
    }
}

/// The length of a container or a cubin, of which `first` gives as many bytes as are asked for.
pub fn image_len<'a>(first: impl Fn(usize) -> &'a [u8]) -> Result<usize, Error> {
    if Format::of(first(MAGIC_BYTES)) != Format::Elf {
        return container_len(first(HEADER_BYTES));
    }
    let header = FileHeader64::<LittleEndian>::parse(first(size_of::<FileHeader64<LittleEndian>>()))?;
    let sections = u64::from(header.e_shnum(LittleEndian)) * u64::from(header.e_shentsize(LittleEndian));
    let segments = u64::from(header.e_phnum(LittleEndian)) * u64::from(header.e_phentsize(LittleEndian));
    let ends = [(header.e_shoff(LittleEndian), sections), (header.e_phoff(LittleEndian), segments)];
    let end = |(start, size): (u64, u64)| start.saturating_add(size).min(isize::MAX as u64) as usize;
    let tables_end = ends.into_iter().map(end).max().unwrap_or(0);
    let sections = header.section_headers(LittleEndian, first(tables_end))?;
    Ok(sections.iter().filter_map(|section| section.file_range(LittleEndian)).map(end).fold(tables_end, usize::max))
}

/// The PTX in `bytes` for a device of this `capability`, a text for each unit. Machine code alone gives none.
pub fn ptx_in(bytes: &[u8], capability: u32) -> Result<Vec<String>, Error> {
    match Format::of(bytes) {
        Format::Text => Ok(units(&String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)))),
        Format::Container => ptx_of_all(choose_code(&[bytes], capability)?),
        Format::Elf if FileHeader64::<LittleEndian>::parse(bytes)?.e_machine(LittleEndian) == EM_CUDA => {
            ptx_in_cubin(bytes)
        }
        Format::Elf => ptx_of_all(choose_code(&containers_in_object(bytes)?, capability)?),
        Format::Archive => {
            let mut entries = Vec::new();
            for member in ArchiveFile::parse(bytes)?.members() {
                entries.extend(choose_ptx(&containers_in_object(member?.data(bytes)?)?, capability)?);
            }
            // This leaves out NVIDIA's device runtime, which has PTX only for the newest GPU.
            entries.retain(|entry| entry.arch <= capability);
            ptx_of_all(entries)
        }
    }
}

fn ptx_of_all(entries: Vec<Entry>) -> Result<Vec<String>, Error> {
    Ok(entries.iter().map(Entry::ptx).collect::<Result<Vec<_>, _>>()?.concat())
}

fn containers_in_object(bytes: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let elf = ElfFile64::<LittleEndian>::parse(bytes)?;
    let sections = CONTAINER_SECTIONS.iter().filter_map(|name| elf.section_by_name(name));
    Ok(sections.map(|section| containers(section.data()?)).collect::<Result<Vec<_>, Error>>()?.concat())
}

pub(crate) fn ptx_in_cubin(bytes: &[u8]) -> Result<Vec<String>, Error> {
    let sections = FileHeader64::<LittleEndian>::parse(bytes)?.sections(LittleEndian, bytes)?;
    let mut all = Vec::new();
    for section in sections.iter() {
        if sections.section_name(LittleEndian, section)?.starts_with(PTX_SECTION.as_bytes()) {
            all.extend(units(&String::from_utf8_lossy(section.data(LittleEndian, bytes)?).replace('\0', "\n")));
        }
    }
    Ok(all)
}

/// Splits PTX that was joined: each unit has one `.version`. A text with none is no PTX.
fn units(text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut units = vec![String::new()];
    let mut has_version = false;
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with(".version") && std::mem::replace(&mut has_version, true) {
            units.push(String::new());
        }
        units.last_mut().expect("there is a first").push_str(line);
    }
    if text.contains(".version") { units } else { Vec::new() }
}

/// The units as one image, which ends in a NUL. [`ptx_in`] takes them apart again.
pub fn join_ptx(units: &[String]) -> Vec<u8> {
    (units.join("\n") + "\0").into_bytes()
}
