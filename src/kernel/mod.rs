//! Launches one kernel of a `.ptx` file.

use std::path::Path;

use report::{Gap, Report};

#[derive(clap::Args, Default, PartialEq)]
pub struct Options {}

pub fn run(path: &Path, _: &Options, _: &mut Report) -> crate::error::Result<u8> {
    Err(Gap::new(format!("`{}`: .ptx targets are not supported yet", path.display())))
}
