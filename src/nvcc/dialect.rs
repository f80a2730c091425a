//! What old source needs from today's nvcc. Its error messages tell us, so other source is compiled as it stands.

use std::ffi::OsString;
use std::path::Path;

use super::Architecture;

macro_rules! headers {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("include/", $name)))),*]
    };
}

/// Our own headers, by name.
pub static HEADERS: [(&str, &str); 3] = headers!("texture_references.h", "cuda_profiler_api.h", "nvToolsExt.h");

/// The architecture and the shims that a source is compiled with.
#[derive(Clone)]
pub struct Dialect {
    pub architecture: Architecture,
    /// The user has chosen the architecture, so it stays.
    is_fixed: bool,
    /// Set once the architecture has been lowered for them.
    pub maskless_shuffles: bool,
    texture_references: bool,
}

impl Dialect {
    pub fn new(chosen: Option<Architecture>, default: Architecture) -> Dialect {
        let is_fixed = chosen.is_some();
        Dialect {
            architecture: chosen.unwrap_or(default),
            is_fixed,
            maskless_shuffles: false,
            texture_references: false,
        }
    }

    /// Learns from the messages of a failed compilation, and says whether another attempt is worth making.
    ///
    /// Only ptxas refuses the maskless votes, and shuffles in inline assembly. It runs when `-rdc` code is linked.
    pub fn adapt(&mut self, log: &str) -> bool {
        let errors = log.lines().filter(|line| line.contains("error"));
        let words: Vec<&str> = errors.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
        let names = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        let maskless = names(&["__shfl", "__shfl_up", "__shfl_down", "__shfl_xor"])
            || log.contains("without '.sync' is not supported");
        let shuffles = maskless && !self.is_fixed && !self.maskless_shuffles;
        if shuffles {
            (self.architecture, self.maskless_shuffles) = (Architecture::numbered(60), true);
        }
        let textures = !self.texture_references && names(&["texture", "textureReference"]);
        self.texture_references |= textures;
        shuffles || textures
    }

    /// Asking for PTX alone spares running ptxas. `headers` is the folder that holds [`HEADERS`].
    pub fn flags(&self, headers: &Path) -> Vec<OsString> {
        let Dialect { architecture, .. } = self;
        let mut flags = vec![format!("-gencode=arch={architecture},code={architecture}").into()];
        flags.extend(["-cudart", "shared", "--no-compress", "-Wno-deprecated-gpu-targets"].map(OsString::from));
        // Line tables for the host, whose calls findings point to.
        flags.push("-Xcompiler=-g1".into());
        if self.texture_references {
            flags.extend(["-include".into(), headers.join(HEADERS[0].0).into()]);
        }
        flags
    }
}
