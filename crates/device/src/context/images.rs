//! The forms in which a program hands over device code.

use std::borrow::Cow;
use std::hash::BuildHasher;

use fatbin::Format;
use rustc_hash::FxBuildHasher;

use crate::{Code, Gpu, Result, Source};

/// A module's code, as the program gives it.
pub enum Image {
    /// One fat binary, or with `-rdc` one for each file to be linked.
    FatBinaries(Vec<Cow<'static, [u8]>>),
    Ptx(Vec<Source>),
}

impl Image {
    /// From PTX, a cubin or a fat binary. `path` is the file that it was read from.
    pub fn read(bytes: &[u8], path: Option<&str>) -> Result<Image> {
        let invalid = |error: fatbin::Error| Code::InvalidImage.because(error.to_string());
        let format = Format::of(bytes);
        if format == Format::Container {
            fatbin::entries(bytes).map_err(invalid)?;
            return Ok(Image::FatBinaries(vec![bytes.to_vec().into()]));
        }
        let units = fatbin::ptx_in(bytes, Gpu::NEWEST_MODELLED).map_err(invalid)?;
        if format == Format::Text && units.is_empty() {
            return Err(Code::InvalidImage.because("it is neither PTX, a cubin nor a fat binary"));
        }
        let path = path.filter(|_| format == Format::Text && units.len() == 1);
        // Without line tables, this name alone tells the lines of one module from another's.
        let name = |text: &str| format!("embedded.{:08x}.ptx", FxBuildHasher.hash_one(text) as u32);
        let source = |text: String| Source {
            name: path.map_or_else(|| name(&text), String::from),
            text: with_address_size(text),
        };
        Ok(Image::Ptx(units.into_iter().map(source).collect()))
    }

    pub(super) fn containers(&self) -> Vec<&[u8]> {
        match self {
            Image::FatBinaries(containers) => containers.iter().map(AsRef::as_ref).collect(),
            Image::Ptx(_) => Vec::new(),
        }
    }

    /// The PTX that a GPU of this capability runs.
    pub(super) fn sources(&self, capability: u32) -> Result<Vec<Source>, fatbin::Error> {
        if let Image::Ptx(sources) = self {
            return Ok(sources.clone());
        }
        let mut sources = Vec::new();
        for entry in fatbin::choose_code(&self.containers(), capability)? {
            for text in entry.ptx()? {
                sources.push(Source { name: format!("embedded.{}.sm_{}.ptx", sources.len() + 1, entry.arch), text });
            }
        }
        Ok(sources)
    }
}

/// PTX from before CUDA 4 does not give it, and the driver then takes the host's. No line moves.
fn with_address_size(mut text: String) -> String {
    let is_target = |line: &&str| line.trim_start().starts_with(".target");
    let target = text.lines().find(is_target).filter(|_| !text.contains(".address_size"));
    let code = target.map(|line| line.split("//").next().unwrap_or(line));
    if let Some(end) = code.map(|code| code.as_bytes().as_ptr_range().end.addr() - text.as_ptr().addr()) {
        text.insert_str(end, " .address_size 64 ");
    }
    text
}
