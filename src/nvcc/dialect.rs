//! What old source needs from today's nvcc. Its error messages tell us, so other source is compiled as it stands.

use std::ffi::OsString;
use std::path::Path;

use super::Architecture;
use super::toolchain::headers;

macro_rules! headers {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("include/", $name)))),*]
    };
}

/// Our own headers, by name.
pub static HEADERS: [(&str, &str); 6] = headers!(
    "texture_references.h",
    "cuda_profiler_api.h",
    "nvToolsExt.h",
    "maskless_intrinsics.h",
    "samples/helper_cuda.h",
    "samples/helper_timer.h"
);

const MASKLESS_SHUFFLES: [&str; 4] = ["__shfl", "__shfl_up", "__shfl_down", "__shfl_xor"];

/// Whether a failed compilation would have needed `maskless_intrinsics.h`.
pub fn lacks_maskless_intrinsics(log: &str) -> bool {
    errors_name(log, &MASKLESS_SHUFFLES) || errors_name(log, &["__ballot", "__any", "__all"])
}

fn errors_name(log: &str, wanted: &[&str]) -> bool {
    let errors = log.lines().filter(|line| line.contains("error"));
    errors.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).any(|word| wanted.contains(&word))
}

/// The architecture and the shims that a source is compiled with.
#[derive(Clone)]
pub struct Dialect {
    pub architecture: Architecture,
    /// The user has chosen the architecture, so it stays.
    is_fixed: bool,
    /// Set once the architecture has been lowered for them.
    pub maskless_shuffles: bool,
    texture_references: bool,
    /// Set once our own stand for the helper headers of the toolkit's old samples.
    sample_helpers: bool,
}

impl Dialect {
    pub fn new(chosen: Option<Architecture>, default: Architecture) -> Dialect {
        let is_fixed = chosen.is_some();
        Dialect {
            architecture: chosen.unwrap_or(default),
            is_fixed,
            maskless_shuffles: false,
            texture_references: false,
            sample_helpers: false,
        }
    }

    /// Learns from the messages of a failed compilation, and says whether another attempt is worth making.
    ///
    /// Only ptxas refuses the maskless votes, and shuffles in inline assembly. It runs when `-rdc` code is linked.
    pub fn adapt(&mut self, log: &str) -> bool {
        let names = |wanted: &[&str]| errors_name(log, wanted);
        let maskless = names(&MASKLESS_SHUFFLES) || log.contains("without '.sync' is not supported");
        let shuffles = maskless && !self.is_fixed && !self.maskless_shuffles;
        if shuffles {
            (self.architecture, self.maskless_shuffles) = (Architecture::numbered(60), true);
        }
        let textures = !self.texture_references && names(&["texture", "textureReference"]);
        self.texture_references |= textures;
        let is_missing = |header| log.contains(&format!("fatal error: {header}: "));
        let helpers = !self.sample_helpers && (is_missing("helper_cuda.h") || is_missing("helper_timer.h"));
        self.sample_helpers |= helpers;
        shuffles || textures || helpers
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
        if self.sample_helpers {
            flags.extend(["-isystem".into(), headers.join("samples").into()]);
        }
        flags
    }

    /// What to do about a compilation that has failed for good. `log` is what `nvcc` printed.
    pub fn remedy(&self, log: &str, nvcc: &Path) -> Option<String> {
        let only_a_part = "warpcheck has stood in for `helper_cuda.h` or `helper_timer.h` with only their checks and \
                           timers; for the rest, name the `Common` folder of NVIDIA's cuda-samples with `-I`";
        headers::remedy(log, nvcc).or(self.sample_helpers.then(|| only_a_part.into()))
    }
}
