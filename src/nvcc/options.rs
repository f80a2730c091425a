//! The options that say which GPU a program is compiled for, and which one it sees.

use std::ffi::OsString;

use clap::Args;
use device::Gpu;
use report::NoVerdict;

use super::Architecture;
use super::command_line::CommandLine;
use crate::error::Result;

/// The options that say how source files are compiled.
#[derive(Args)]
pub struct Compiler {
    /// The GPU to compile for, and whose properties and limits the program sees [default: sm_80, or that of its code]
    #[arg(long, value_name = "sm_XX", value_parser = gpu)]
    pub gpu: Option<Architecture>,
    /// Compile for this architecture, whatever the source or the build asks for. It implies `--gpu`
    #[arg(long)]
    pub arch: Option<Architecture>,
    /// If nvcc is missing, first do what `warpcheck toolchain install` does
    #[arg(long)]
    pub install_toolchain: bool,
    /// A `w1` token counts the accesses in the code that release 0.1.0 had compiled, so that code is needed again.
    #[arg(skip)]
    pub is_for_w1_token: bool,
}

impl Compiler {
    /// What `--arch` or else nvcc's own flags ask for.
    pub fn chosen(&self, line: &CommandLine) -> Result<Option<Architecture>> {
        let named = match self.is_for_w1_token {
            true => line.architectures().pop(),
            false => line.architecture(self.gpu.as_ref().map_or(Gpu::NEWEST_MODELLED, |gpu| gpu.number)),
        };
        match (self.arch.clone().or(named), &self.gpu) {
            (Some(code), Some(gpu)) if code.number > gpu.number => {
                Err(NoVerdict::new(format!("a GPU of sm_{} cannot run code for {code}", gpu.number))
                    .with_help("name a later GPU, or leave `--gpu` out"))
            }
            (chosen, _) => Ok(chosen),
        }
    }

    /// What to compile for if nothing is chosen, and the source allows it.
    pub fn preferred(&self) -> Architecture {
        let default = if self.is_for_w1_token { Architecture::OLDEST_COMMON } else { Architecture::DEFAULT };
        self.gpu.clone().unwrap_or(default)
    }

    /// The GPU that a program sees, given what we `compiled` it for. With `None` the device goes by the program's code.
    pub fn capability(&self, compiled: Option<u32>) -> Option<u32> {
        self.gpu.as_ref().map(|gpu| gpu.number).or(compiled).filter(|_| !self.is_for_w1_token)
    }

    /// The same options, for another warpcheck.
    pub fn words(&self) -> Vec<OsString> {
        let valued = [("gpu", &self.gpu), ("arch", &self.arch)];
        let valued = valued.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        valued.chain(self.install_toolchain.then(|| "--install-toolchain".into())).map(OsString::from).collect()
    }
}

/// It keeps the `a` of `sm_90a`, which matters only to the compiler.
fn gpu(name: &str) -> std::result::Result<Architecture, String> {
    name.parse::<Gpu>()?;
    Ok(name.parse()?)
}
