//! What `--arg` can say.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use npyz::{DType, Endianness, NpyHeader, Order};

use super::element::Element;
use crate::error::{self, Context};

#[derive(Clone, PartialEq)]
pub enum Argument {
    /// `i32=4`
    Value(Vec<u8>),
    /// `i32[32]`
    Zeros { element: Element, bytes: u64 },
    /// `@in.npy`
    File(PathBuf),
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Argument, String> {
        if let Some(path) = text.strip_prefix('@') {
            Ok(Argument::File(path.into()))
        } else if let Some((name, value)) = text.split_once('=') {
            Element::named(name)?.encode(value).map(Argument::Value)
        } else if let Some((name, length)) = text.strip_suffix(']').and_then(|array| array.split_once('[')) {
            let element = Element::named(name)?;
            let bytes = length.parse().ok().and_then(|length: u64| length.checked_mul(element.size as u64));
            Ok(Argument::Zeros { element, bytes: bytes.ok_or(format!("`{length}` is not the length of an array"))? })
        } else {
            Err("expected a value such as `i32=4`, an array such as `i32[32]`, or a file such as `@in.npy`".into())
        }
    }
}

/// The elements of a NumPy array in the order they are stored, as the device wants them.
pub fn read_npy(path: &Path) -> error::Result<(Element, Vec<u8>)> {
    let cannot_read = || format!("cannot read `{}` as a NumPy array", path.display());
    parse_npy(&fs::read(path).context(cannot_read)?).context(cannot_read)
}

fn parse_npy(mut file: &[u8]) -> Result<(Element, Vec<u8>), String> {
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
