//! `toolchain`: installs the pinned compiler, or says which one is in use.

use clap::Subcommand;

use crate::error::Result;
use crate::nvcc::toolchain::{self, Part, jit};
use crate::nvcc::wrapper::home::{self, Home};
use crate::output::{print, say};

/// What `toolchain` is to do.
#[derive(Subcommand)]
pub enum Action {
    /// Fetch a pinned CUDA 12.9 into the user's cache
    Install {
        /// Also fetch NVRTC and nvJitLink now, and not when a program first needs them
        #[arg(long)]
        nvrtc: bool,
    },
    /// Print the folder that holds the nvcc in use
    Path,
    /// For Python's adapters: print the folder of the toolkit that `build` uses
    #[command(hide = true)]
    Home {
        #[arg(long)]
        install_toolchain: bool,
    },
}

pub fn perform(action: Action) -> Result<()> {
    match action {
        Action::Install { nvrtc } => {
            let was_whole = Part::Compiler.is_installed()? && Part::Headers.is_installed()?;
            toolchain::install()?;
            if nvrtc {
                jit::LIBRARIES.iter().try_for_each(jit::Library::install)?;
            }
            if let (true, Some(nvcc)) = (was_whole, toolchain::pinned()?) {
                say(&format!("The toolchain is already installed: {}\n", nvcc.display()));
            }
        }
        Action::Home { install_toolchain } => {
            let home = Home::prepare(&home::unwrapped(toolchain::find(install_toolchain)?))?;
            home.vet_path()?;
            print(format!("{}\n", home.path.display()).as_bytes())?;
        }
        Action::Path => {
            let nvcc = toolchain::find(false)?;
            let folder = nvcc.parent().unwrap_or(&nvcc);
            print(format!("{}\n", folder.display()).as_bytes())?;
        }
    }
    Ok(())
}
