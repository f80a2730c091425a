//! Which entry the driver loads, and what that means for scheduling.

use std::fmt;
use std::str::FromStr;

use fatbin::{Kind, Variant};
use serde::Serialize;

use crate::Code;

/// The first architecture that schedules lanes independently.
pub(crate) const VOLTA: u32 = 70;

/// CUDA 12 numbers Thor among the data-centre chips, but it is a family of its own.
const THOR: u32 = 101;

/// The GPUs of Tegra and Jetson boards. NVIDIA's binary compatibility does not reach to them, from them or between them.
const TEGRA: [u32; 7] = [32, 53, 62, 72, 87, THOR, 110];

/// A compute capability: 90 for `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct Gpu(pub u32);

/// How a GPU schedules the lanes of a warp in the code that it loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduling {
    /// The GPU is older than Volta.
    Lockstep,
    /// A newer GPU runs code compiled from compute_6x or older.
    PascalOptIn,
    Independent,
    NoCode,
}

impl Scheduling {
    pub fn is_pascal(self) -> bool {
        matches!(self, Scheduling::Lockstep | Scheduling::PascalOptIn)
    }
}

impl Gpu {
    /// Any cubin beats any PTX, and then the nearest architecture and the narrowest variant win.
    /// Of equals, the driver takes the first cubin but the last PTX.
    pub(crate) fn choose(self, entries: &[Code], wanted: impl Fn(&Code) -> bool) -> Option<usize> {
        let usable = |kind| {
            let wanted = &wanted;
            entries
                .iter()
                .enumerate()
                .filter(move |(_, code)| code.stored.kind == kind && wanted(code) && self.runs(code))
        };
        let rank = |(_, code): &(usize, &Code)| (code.stored.arch, code.stored.variant);
        let best = usable(Kind::Cubin).rev().max_by_key(rank).or_else(|| usable(Kind::Ptx).max_by_key(rank));
        best.map(|(index, _)| index)
    }

    pub(crate) fn runs(self, code: &Code) -> bool {
        let arch = code.stored.arch;
        let same_family = arch / 10 == self.0 / 10 && (arch == THOR) == (self.0 == THOR);
        match code.stored.variant {
            Variant::Specific => arch == self.0,
            Variant::Plain if code.is_ptx() => arch <= self.0,
            _ if !code.is_ptx() && (TEGRA.contains(&arch) || TEGRA.contains(&self.0)) => arch == self.0,
            Variant::Plain | Variant::Family => arch <= self.0 && same_family,
        }
    }

    pub(crate) fn is_lockstep(self) -> bool {
        self.0 < VOLTA
    }

    pub(crate) fn scheduling(self, loaded: Option<&Code>) -> Scheduling {
        match loaded {
            None => Scheduling::NoCode,
            Some(_) if self.is_lockstep() => Scheduling::Lockstep,
            Some(code) if code.opts_in() => Scheduling::PascalOptIn,
            Some(_) => Scheduling::Independent,
        }
    }
}

impl FromStr for Gpu {
    type Err = &'static str;

    /// Takes `sm_90`, `90`, or `9.0` as nvidia-smi prints it.
    fn from_str(text: &str) -> Result<Gpu, Self::Err> {
        let digits = match text.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => text.strip_prefix("sm_").unwrap_or(text).into(),
        };
        let number = digits.parse().ok().filter(|number| (10..256).contains(number));
        number.map(Gpu).ok_or("expected a compute capability with no suffix, such as sm_90 or 9.0")
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("sm_{}", self.0))
    }
}

impl From<Gpu> for String {
    fn from(gpu: Gpu) -> String {
        gpu.to_string()
    }
}
