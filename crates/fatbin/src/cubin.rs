//! What a cubin, the ELF file that holds machine code, says about itself.

use object::LittleEndian;
use object::elf::STT_FUNC;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use crate::error::damaged;
use crate::{Error, Variant};

/// From this version of the ABI on, the header's flags have another layout and notes hold the rest.
const NOTED_ABI: u8 = 8;
const OLD_SPECIFIC_FLAG: u32 = 0x800;
/// CUDA 12.8 and 12.9 set this; CUDA 13 begins `.nv.compat` with [`SPECIFIC_ATTRIBUTE`] instead.
const SPECIFIC_FLAG: u32 = 8;
const SPECIFIC_ATTRIBUTE: [u8; 4] = [2, 9, 1, 0];

/// The note that names the virtual architecture, in CUDA 13 and in CUDA 12, and where in it.
const NOTES: [&str; 2] = [".note.nv.cuinfo", ".note.nv.cuver"];
const NOTED_ARCHITECTURE: usize = 26;

/// Marks a kernel in a symbol's `st_other`.
const ENTRY_POINT: u8 = 0x10;

/// The architectures and the kernels of a cubin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cubin {
    /// 90 for `sm_90`.
    pub arch: u32,
    pub variant: Variant,
    /// The `.target` of the PTX that it was compiled from: 60 for `compute_60`.
    pub virtual_arch: u32,
    /// The mangled names.
    pub kernels: Vec<String>,
}

impl Cubin {
    pub fn parse(bytes: &[u8]) -> Result<Cubin, Error> {
        match object::FileKind::parse(bytes) {
            Ok(object::FileKind::Elf64) => parse::<object::elf::FileHeader64<LittleEndian>>(bytes),
            Ok(object::FileKind::Elf32) => parse::<object::elf::FileHeader32<LittleEndian>>(bytes),
            _ => Err(damaged("an entry of machine code is not an ELF file")),
        }
    }
}

fn parse<Elf: FileHeader<Endian = LittleEndian>>(bytes: &[u8]) -> Result<Cubin, Error> {
    let header = Elf::parse(bytes)?;
    let sections = header.sections(LittleEndian, bytes)?;
    let section =
        |name: &str| sections.section_by_name(LittleEndian, name.as_bytes())?.1.data(LittleEndian, bytes).ok();
    let flags = header.e_flags(LittleEndian);
    let (arch, virtual_arch, specific) = if header.e_ident().abi_version < NOTED_ABI {
        (flags & 0xff, flags >> 16 & 0xff, flags & OLD_SPECIFIC_FLAG != 0)
    } else {
        let noted = NOTES.into_iter().find_map(|name| section(name)?.get(NOTED_ARCHITECTURE..)?.first_chunk());
        let noted = noted.ok_or_else(|| damaged("a cubin does not say which PTX it was compiled from"))?;
        let specific = section(".nv.compat").is_some_and(|attributes| attributes.starts_with(&SPECIFIC_ATTRIBUTE));
        (flags >> 8 & 0xff, u16::from_le_bytes(*noted).into(), specific || flags & SPECIFIC_FLAG != 0)
    };

    let symbols = sections.symbols(LittleEndian, bytes, object::elf::SHT_SYMTAB)?;
    let is_kernel = |symbol: &&Elf::Sym| {
        symbol.st_type() == STT_FUNC && symbol.st_other() & ENTRY_POINT != 0 && !symbol.is_undefined(LittleEndian)
    };
    let name = |symbol| Ok(String::from_utf8_lossy(symbols.symbol_name(LittleEndian, symbol)?).into_owned());
    Ok(Cubin {
        arch,
        variant: if specific { Variant::Specific } else { Variant::Plain },
        // Assemblers other than ptxas leave it out.
        virtual_arch: if virtual_arch == 0 { arch } else { virtual_arch },
        kernels: symbols.iter().filter(is_kernel).map(name).collect::<Result<_, Error>>()?,
    })
}
