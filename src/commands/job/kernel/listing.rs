//! What a `.sass` file needs beyond a `.ptx` file.

use std::collections::BTreeMap;
use std::path::Path;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use device::{Kernel, Listing, Model, Source, Surroundings};

use super::argument::Argument;
use super::{choose, read};
use crate::error::Result;
use crate::input;

/// The options that apply only to a `.sass` file.
#[derive(Args, Clone, Default, PartialEq)]
#[group(id = "listing")]
pub struct Options {
    /// The words of a constant bank, which a .sass file does not show: `1=0x3ff,4` for c [0x1]
    #[arg(long, value_name = "BANK=WORD,...", value_parser = constant_bank)]
    constants: Vec<(u32, Vec<u32>)>,
    /// The size of a pointer on the host that a .sass file was built for [default: 8, or what its code shows]
    #[arg(long, value_name = "BYTES", value_parser = PossibleValuesParser::new(["4", "8"]).try_map(|text| text.parse::<u32>()))]
    pointer_bytes: Option<u32>,
}

pub fn is_listing(path: &Path) -> bool {
    input::has_extension(path, "sass")
}

/// `None` for PTX, and for a file that the run itself will refuse.
pub fn listed_model(path: &Path, options: &super::Options) -> Option<Model> {
    let listing = Listing::parse(&read(Some(path).filter(|path| is_listing(path))?).ok()?).ok()?;
    Some(listing.model(&choose(&listing.kernel_names(), options.kernel.as_deref()).ok()?))
}

/// The kernel, and the size of a pointer among its arguments.
pub(super) fn kernel(source: &Source, options: &super::Options) -> Result<(Kernel, u32)> {
    let listing = Listing::parse(source)?;
    let name = choose(&listing.kernel_names(), options.kernel.as_deref())?;
    let pointer_bytes = options.listing.pointer_bytes.unwrap_or(listing.pointer_bytes(&name));
    let size = |argument: &Argument| argument.layout(pointer_bytes as usize).0 as u32;
    let argument_sizes = options.arguments.iter().map(size).collect();
    let constants = &BTreeMap::from_iter(options.listing.constants.clone());
    Ok((listing.kernel(&name, Surroundings { pointer_bytes, argument_sizes, constants })?, pointer_bytes))
}

fn constant_bank(text: &str) -> std::result::Result<(u32, Vec<u32>), &'static str> {
    let word = |text: &str| match text.trim().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.trim().parse().ok().or_else(|| text.trim().parse().ok().map(i32::cast_unsigned)),
    };
    let bank = text.split_once('=').and_then(|(bank, words)| word(bank).zip(words.split(',').map(word).collect()));
    bank.ok_or("expected a bank and its 32-bit words, such as 1=0x3ff,4")
}
