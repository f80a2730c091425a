//! The diagnosis of ELF files.

use warpcheck_fatbin::{Binary, Error, Runtime, inspect};

use crate::{CUBIN, PTX, container, corruptions, entry, put};

const OBJECT: u8 = 1;
const EXECUTABLE: u8 = 3;

/// The one string table, which every section that needs one links to.
const STRINGS: &str = "\0.strtab\0.symtab\0.dynsym\0.dynamic\0.nv_fatbin\0__nv_relfatbin\0.nvFatBinSegment\0\
                       __cudaRegisterFatBinary\0libc.so.6\0libcudart.so.11.0\0libcudart.so.12\0libcudart.so.13\0";

type Section = (&'static str, Vec<u8>);

fn string(name: &str) -> u32 {
    STRINGS.find(name).unwrap() as u32
}

fn elf(file_type: u8, sections: &[Section]) -> Vec<u8> {
    let mut file = vec![0; 64];
    let mut headers = vec![0; 64];
    for (name, data) in [(".strtab", STRINGS.into())].iter().chain(sections) {
        let section_type = match *name {
            ".symtab" => 2,
            ".strtab" => 3,
            ".dynamic" => 6,
            ".dynsym" => 11,
            _ => 1,
        };
        let mut header = [0; 64];
        put(&mut header, 0, &string(name).to_le_bytes());
        put(&mut header, 4, &[section_type]);
        put(&mut header, 24, &file.len().to_le_bytes());
        put(&mut header, 32, &data.len().to_le_bytes());
        put(&mut header, 40, &[1]);
        headers.extend(header);
        file.extend(data);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let headers_offset = file.len();
    put(&mut file, 0, b"\x7fELF\x02\x01\x01");
    put(&mut file, 16, &[file_type, 0, 62, 0, 1]);
    put(&mut file, 40, &headers_offset.to_le_bytes());
    put(&mut file, 58, &[64, 0, sections.len() as u8 + 2, 0, 1]);
    [file, headers].concat()
}

/// A symbol table with the function that registers device code, defined in `section` or imported if that is 0.
fn register_symbol(table: &'static str, section: u8) -> Section {
    const GLOBAL_FUNCTION: u8 = 0x12;
    let mut symbols = vec![0; 48];
    put(&mut symbols, 24, &string("__cudaRegisterFatBinary").to_le_bytes());
    put(&mut symbols, 28, &[GLOBAL_FUNCTION, 0, section]);
    (table, symbols)
}

fn needs(library: &str) -> Section {
    let words = [1, string("libc.so.6"), 1, string(library), 0, 0];
    (".dynamic", words.into_iter().flat_map(|word| u64::from(word).to_le_bytes()).collect())
}

fn code(section: &'static str, kind: u16) -> Section {
    (section, container(&[entry(kind, 75, b"code")]))
}

fn registration() -> Section {
    (".nvFatBinSegment", vec![0; 24])
}

fn shared_program(library: &str) -> Vec<u8> {
    elf(EXECUTABLE, &[code(".nv_fatbin", PTX), registration(), register_symbol(".dynsym", 0), needs(library)])
}

fn diagnose(sections: &[Section]) -> Binary {
    inspect(&elf(EXECUTABLE, sections)).unwrap()
}

#[test]
fn a_shared_runtime_has_its_major_version() {
    for (library, major) in [("libcudart.so.11.0", 11), ("libcudart.so.12", 12), ("libcudart.so.13", 13)] {
        let expected = Binary { runtime: Runtime::Shared { major }, has_device_code: true, has_ptx: true };
        assert_eq!(inspect(&shared_program(library)), Ok(expected));
    }
}

#[test]
fn a_static_runtime_is_known_without_symbols_or_without_device_code() {
    assert_eq!(diagnose(&[code(".nv_fatbin", PTX), registration()]).runtime, Runtime::Stripped);
    assert_eq!(diagnose(&[register_symbol(".symtab", 1)]).runtime, Runtime::Static);
}

#[test]
fn needing_the_shared_runtime_is_not_using_it() {
    assert_eq!(
        diagnose(&[code(".nv_fatbin", PTX), registration(), needs("libcudart.so.12")]).runtime,
        Runtime::Stripped
    );
}

#[test]
fn an_object_has_no_runtime_yet() {
    let object = inspect(&elf(OBJECT, &[code(".nv_fatbin", PTX), registration()]));
    assert_eq!(object, Ok(Binary { runtime: Runtime::None, has_device_code: true, has_ptx: true }));
}

#[test]
fn ptx_is_found_in_any_container_of_either_section() {
    let machine_code = code(".nv_fatbin", CUBIN);
    let only = diagnose(std::slice::from_ref(&machine_code));
    assert!(only.has_device_code && !only.has_ptx);
    assert!(diagnose(&[machine_code.clone(), code("__nv_relfatbin", PTX)]).has_ptx);
    assert!(diagnose(&[(".nv_fatbin", [machine_code.1, vec![0; 8], code("", PTX).1].concat())]).has_ptx);
    assert!(!diagnose(&[(".nv_fatbin", container(&[]))]).has_device_code);
}

#[test]
fn the_device_runtimes_ptx_is_not_the_programs() {
    let device_runtime = container(&[entry(CUBIN, 75, b"code"), entry(PTX, 121, b"code")]);
    let has_ptx = |kind, architecture| {
        let own = container(&[entry(kind, architecture, b"code")]);
        diagnose(&[("__nv_relfatbin", [own, device_runtime.clone()].concat())]).has_ptx
    };
    assert!(!has_ptx(CUBIN, 75) && has_ptx(PTX, 75) && has_ptx(PTX, 120));
}

#[test]
fn a_real_program_without_cuda_has_nothing() {
    let this_test = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    assert_eq!(inspect(&this_test), Ok(Binary { runtime: Runtime::None, has_device_code: false, has_ptx: false }));
}

#[test]
fn a_script_or_an_empty_file_is_not_elf() {
    assert_eq!(inspect(b"#!/bin/sh\n"), Err(Error::NotElf));
    assert_eq!(inspect(b""), Err(Error::NotElf));
}

#[test]
fn truncation_is_an_error_and_corruption_no_panic() {
    let file = shared_program("libcudart.so.12");
    assert!((0..file.len()).all(|length| inspect(&file[..length]).is_err()));
    let (read, refused): (Vec<_>, Vec<_>) = corruptions(&file).map(|file| inspect(&file)).partition(Result::is_ok);
    assert!(!read.is_empty() && !refused.is_empty());
}
