//! `toolchain`: installs the pinned compiler, or says which one is in use.

use clap::Subcommand;

use crate::error::Result;
use crate::nvcc::toolchain;
use crate::output::{print, say};

/// What `toolchain` is to do.
#[derive(Subcommand)]
pub enum Action {
    /// Fetch a pinned CUDA 12.9 into the user's cache
    Install,
    /// Print the folder that holds the nvcc in use
    Path,
}

pub fn perform(action: Action) -> Result<()> {
    match action {
        Action::Install => match toolchain::pinned()? {
            Some(nvcc) => say(&format!("The toolchain is already installed: {}\n", nvcc.display())),
            None => drop(toolchain::install()?),
        },
        Action::Path => {
            let nvcc = toolchain::find(false)?;
            let folder = nvcc.parent().unwrap_or(&nvcc);
            print(format!("{}\n", folder.display()).as_bytes())?;
        }
    }
    Ok(())
}
