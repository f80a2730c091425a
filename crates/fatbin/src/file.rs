//! Finds the containers in a file on disk. Only headers are read, so the file may be of any size.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use object::elf::{ELFMAG, EM_CUDA, FileHeader32, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};

use crate::binary::CONTAINER_SECTIONS;
use crate::container::{ENTRY_HEADER_BYTES, MAGIC_BYTES, MAX_ENTRY_BYTES, SIGNATURE, entry_lengths};
use crate::error::damaged;
use crate::{Cubin, Entry, Error, HEADER_BYTES, Kind, Variant, container_len};

/// Enough for a container's header, and to get over padding in few steps.
const PEEK_BYTES: u64 = 4096;
/// An entry's header holds a path and some options.
const MAX_HEADER_BYTES: usize = 1 << 20;

/// The device code of one source file, or of one device link. A lone cubin counts as a container of one entry.
#[derive(Clone, Debug)]
pub struct Container {
    /// The member of an archive that holds it.
    pub member: Option<String>,
    /// Built with `-rdc=true`, and so the input of a device link.
    pub relocatable: bool,
    pub entries: Vec<Stored>,
}

/// An entry whose payload is still on disk.
#[derive(Clone, Debug)]
pub struct Stored {
    pub kind: Kind,
    pub arch: u32,
    pub variant: Variant,
    /// See [`Entry::source`].
    pub source: Option<String>,
    /// See [`Entry::options`].
    pub options: Option<String>,
    /// Empty for a lone cubin.
    header: Vec<u8>,
    payload: Range<u64>,
}

impl Stored {
    /// Reads and decompresses it, from the file that it was found in.
    pub fn contents(&self, file: &File) -> Result<Vec<u8>, Error> {
        let payload = read(file, self.payload.clone())?;
        match Entry::new(&self.header, &payload) {
            Some(entry) => entry.contents(),
            None => Ok(payload),
        }
    }
}

/// Takes an executable, a shared library, an object, an archive, a cubin or a fat binary.
pub fn containers(file: &File) -> Result<Vec<Container>, Error> {
    let whole = 0..file.metadata()?.len();
    let magic = read(file, 0..whole.end.min(8))?;
    if magic == object::archive::MAGIC || magic == object::archive::THIN_MAGIC {
        in_archive(file, whole.end)
    } else {
        in_member(file, whole)?.ok_or(Error::Foreign)
    }
}

fn in_archive(file: &File, length: u64) -> Result<Vec<Container>, Error> {
    let unreadable = |error: object::Error| Error::Archive(error.to_string());
    let cache = ReadCache::new(file);
    let archive = ArchiveFile::parse(&cache).map_err(unreadable)?;
    if archive.is_thin() {
        return Err(Error::Archive("it is a thin archive, which only names its objects".into()));
    }
    let mut all = Vec::new();
    for member in archive.members() {
        let member = member.map_err(unreadable)?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let (start, size) = member.file_range();
        let in_this = |cause: &dyn std::fmt::Display| Error::Archive(format!("member `{name}`: {cause}"));
        let range = within(start, size, length).ok_or_else(|| in_this(&"it is cut short"))?;
        let found = in_member(file, range).map_err(|error| in_this(&error))?.unwrap_or_default();
        all.extend(found.into_iter().map(|container| Container { member: Some(name.clone()), ..container }));
    }
    Ok(all)
}

/// `None` if the bytes are of no kind that can hold device code.
fn in_member(file: &File, range: Range<u64>) -> Result<Option<Vec<Container>>, Error> {
    let magic = read(file, range.start..range.end.min(range.start + MAGIC_BYTES as u64))?;
    if magic == SIGNATURE[..MAGIC_BYTES] {
        return in_section(file, range, false).map(Some);
    }
    if magic != ELFMAG {
        return Ok(None);
    }
    let cache = ReadCache::new(file);
    let data = cache.range(range.start, range.end - range.start);
    match FileKind::parse(data)? {
        FileKind::Elf32 => in_elf::<FileHeader32<Endianness>>(file, data, range).map(Some),
        _ => in_elf::<FileHeader64<Endianness>>(file, data, range).map(Some),
    }
}

fn in_elf<'a, Elf: FileHeader>(
    file: &File,
    data: impl ReadRef<'a>,
    range: Range<u64>,
) -> Result<Vec<Container>, Error> {
    let cut_short = || Error::Elf("it is cut short".into());
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let length = range.end - range.start;
    let table_bytes = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    within(header.e_shoff(endian).into(), table_bytes, length).ok_or_else(cut_short)?;
    if header.e_machine(endian) == EM_CUDA {
        let Cubin { arch, variant, .. } = Cubin::parse(&read(file, range.clone())?)?;
        let source = None;
        let options = None;
        let header = Vec::new();
        let cubin = Stored { kind: Kind::Cubin, arch, variant, source, options, header, payload: range };
        return Ok(vec![Container { member: None, relocatable: false, entries: vec![cubin] }]);
    }
    let sections = header.sections(endian, data)?;
    let mut all = Vec::new();
    for (name, relocatable) in CONTAINER_SECTIONS.into_iter().zip([false, true]) {
        let section = sections.section_by_name(endian, name.as_bytes());
        if let Some((start, size)) = section.and_then(|(_, section)| section.file_range(endian)) {
            let Range { start, end } = within(start, size, length).ok_or_else(cut_short)?;
            all.extend(in_section(file, range.start + start..range.start + end, relocatable)?);
        }
    }
    Ok(all)
}

/// Containers lie end to end, with zeros between them where their alignment asks for it.
fn in_section(file: &File, mut rest: Range<u64>, relocatable: bool) -> Result<Vec<Container>, Error> {
    let mut all = Vec::new();
    while !rest.is_empty() {
        let header = read(file, rest.start..rest.end.min(rest.start + PEEK_BYTES))?;
        let padding = header.iter().take_while(|&&byte| byte == 0).count();
        if padding > 0 {
            rest.start += padding as u64;
            continue;
        }
        let whole = within(rest.start, container_len(&header)? as u64, rest.end);
        let whole = whole.ok_or_else(|| damaged("it is cut short"))?;
        let entries = entries(file, whole.start + HEADER_BYTES as u64..whole.end)?;
        all.push(Container { member: None, relocatable, entries });
        rest.start = whole.end;
    }
    Ok(all)
}

fn entries(file: &File, mut rest: Range<u64>) -> Result<Vec<Stored>, Error> {
    let misfit = || damaged("an entry does not fit its container");
    let mut all = Vec::new();
    while !rest.is_empty() {
        let take = |start, length: usize| within(start, length as u64, rest.end).ok_or_else(misfit);
        let fixed = read(file, take(rest.start, ENTRY_HEADER_BYTES)?)?;
        let (header_length, payload_length) = entry_lengths(fixed.first_chunk().ok_or_else(misfit)?);
        if header_length > MAX_HEADER_BYTES {
            return Err(misfit());
        }
        let header = take(rest.start, header_length)?;
        let payload = take(header.end, payload_length)?;
        let header = read(file, header)?;
        let entry = Entry::new(&header, &[]).ok_or_else(misfit)?;
        let kind = entry.kind;
        let arch = entry.arch;
        let variant = entry.variant();
        rest.start = payload.end;
        all.push(Stored { kind, arch, variant, source: entry.source(), options: entry.options(), header, payload });
    }
    Ok(all)
}

fn within(start: u64, length: u64, end: u64) -> Option<Range<u64>> {
    Some(start..start.checked_add(length)?).filter(|range| range.end <= end)
}

fn read(mut file: &File, range: Range<u64>) -> Result<Vec<u8>, Error> {
    let length = (range.end - range.start) as usize;
    if length > MAX_ENTRY_BYTES {
        return Err(Error::TooLarge { bytes: length, limit: MAX_ENTRY_BYTES });
    }
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
