//! The GPU architecture that PTX is written for.

use std::fmt;
use std::str::FromStr;

use device::Gpu;

/// A virtual architecture. `sm_80` means `compute_80`, since only PTX is run.
#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Architecture {
    pub number: u32,
    /// The `a` of `compute_90a`.
    suffix: String,
}

impl Architecture {
    pub const DEFAULT: Architecture = Architecture::numbered(Gpu::DEFAULT_CAPABILITY);
    /// The oldest that both CUDA 12 and CUDA 13 compile for.
    pub const OLDEST_COMMON: Architecture = Architecture::numbered(75);

    pub const fn numbered(number: u32) -> Architecture {
        Architecture { number, suffix: String::new() }
    }

    pub fn predates_cuda_13(&self) -> bool {
        (50..Architecture::OLDEST_COMMON.number).contains(&self.number)
    }
}

impl Default for Architecture {
    fn default() -> Architecture {
        Architecture::DEFAULT
    }
}

impl FromStr for Architecture {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let version = name.strip_prefix("compute_").or(name.strip_prefix("sm_"))?;
            let number = version.strip_suffix(['a', 'f']).unwrap_or(version);
            Some(Architecture { number: number.parse().ok()?, suffix: version[number.len()..].to_owned() })
        };
        parse().ok_or("expected a name such as compute_75 or sm_80")
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "compute_{}{}", self.number, self.suffix)
    }
}
