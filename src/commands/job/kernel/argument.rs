//! What `--arg` can say.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use npyz::{DType, Endianness, NpyHeader, Order};

use super::element::Element;
use crate::error::{self, Context};
use crate::input;

/// NumPy itself reads no more by default.
const HEADER_BYTES: usize = 10_000;
/// Within one argument.
const MAX_STRUCTS: usize = 128;

/// One argument of a kernel, as the command line gives it.
#[derive(Clone, PartialEq)]
pub enum Argument {
    /// `i32=4`
    Value(Vec<u8>),
    /// `i32[32]`
    Zeros { element: Element, bytes: u64 },
    /// `@in.npy`
    File(PathBuf),
    /// `{i32=4,f32[32]}`
    Struct(Vec<Argument>),
}

impl Argument {
    /// Its size and alignment among the parameters, by the rules of C.
    pub fn layout(&self, pointer_bytes: usize) -> (usize, usize) {
        match self {
            Argument::Value(bytes) => (bytes.len(), bytes.len()),
            Argument::Zeros { .. } | Argument::File(_) => (pointer_bytes, pointer_bytes),
            Argument::Struct(members) => {
                let layouts = members.iter().map(|member| member.layout(pointer_bytes));
                let (end, alignment) = layouts.fold((0usize, 1), |(end, widest), (size, alignment)| {
                    (end.next_multiple_of(alignment) + size, alignment.max(widest))
                });
                // An empty struct takes a byte in C++.
                (end.max(1).next_multiple_of(alignment), alignment)
            }
        }
    }
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Argument, String> {
        if let Some(path) = text.strip_prefix('@') {
            Ok(Argument::File(path.into()))
        } else if let Some(rest) = text.strip_prefix('{') {
            members(rest.strip_suffix('}').ok_or("a struct must end with `}`")?).map(Argument::Struct)
        } else if let Some((name, value)) = text.split_once('=') {
            Element::named(name)?.encode(value).map(Argument::Value)
        } else if let Some((name, length)) = text.strip_suffix(']').and_then(|array| array.split_once('[')) {
            let element = Element::named(name)?;
            let bytes = length.parse().ok().and_then(|length: u64| length.checked_mul(element.size as u64));
            Ok(Argument::Zeros { element, bytes: bytes.ok_or(format!("`{length}` is not the length of an array"))? })
        } else {
            Err("expected a value such as `i32=4`, an array such as `i32[32]`, a file such as `@in.npy`, \
                 or a struct such as `{i32=4,f32[32]}`"
                .into())
        }
    }
}

fn members(list: &str) -> Result<Vec<Argument>, String> {
    if list.matches('{').count() > MAX_STRUCTS {
        return Err(format!("it holds more than the limit of {MAX_STRUCTS} structs"));
    }
    let mut depth = 0;
    let members = list.split(|next| {
        depth += i32::from(next == '{') - i32::from(next == '}');
        next == ',' && depth == 0
    });
    members.map(str::trim).filter(|member| !member.is_empty()).map(str::parse).collect()
}

/// The elements of a NumPy array in the order they are stored, as the device wants them.
pub fn read_npy(path: &Path) -> error::Result<(Element, Vec<u8>)> {
    let cannot_read = || format!("cannot read `{}` as a NumPy array", path.display());
    parse_npy(&input::read(path, input::BINARY_BYTES).context(cannot_read)?).context(cannot_read)
}

fn parse_npy(mut file: &[u8]) -> Result<(Element, Vec<u8>), String> {
    vet_header(file)?;
    let header = NpyHeader::from_reader(&mut file).map_err(|error| error.to_string())?;
    let DType::Plain(kind) = header.dtype() else { return Err("its elements are records".into()) };
    let element = Element::named(&format!("{}{}", kind.type_char().to_str(), kind.size_field().saturating_mul(8)))?;
    if header.order() == Order::Fortran && header.shape().len() > 1 {
        return Err("it is in Fortran order; save `numpy.ascontiguousarray` of it".into());
    }
    if header.len().checked_mul(element.size as u64) != Some(file.len() as u64) {
        return Err(format!("it should hold {} elements, but has {} bytes of data", header.len(), file.len()));
    }
    let mut bytes = file.to_vec();
    if kind.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(element.size).for_each(<[u8]>::reverse);
    }
    Ok((element, bytes))
}

/// The header is a Python literal, and its parser's time and stack grow steeply with nesting. It also multiplies
/// the dimensions unchecked.
fn vet_header(file: &[u8]) -> Result<(), String> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, low, high, rest @ ..]) => (u16::from_le_bytes([*low, *high]).into(), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Ok(()),
    };
    if length > HEADER_BYTES {
        return Err(format!("its header is longer than the limit of {HEADER_BYTES} bytes"));
    }
    let header = String::from_utf8_lossy(rest.get(..length).unwrap_or(rest));
    let mut numbers = header.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
    if header.matches(['(', '[', '{']).count() > 2 {
        Err("its elements are records, or its header is damaged".into())
    } else if numbers.try_fold(1, |product, number| number.max(1).checked_mul(product)).is_none() {
        Err("its shape is too large to count".into())
    } else {
        Ok(())
    }
}
