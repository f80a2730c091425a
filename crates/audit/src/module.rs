//! The modules of a file: what the driver loads as one, usually the kernels of one source file.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;

use fatbin::{Container, Cubin, Error, Kind, Stored, Variant, ptx_kernels};
use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};

use crate::driver::VOLTA;

/// The kernels of NVIDIA's device runtime, which `-rdc=true` links in, all have one of these in their names.
const DEVICE_RUNTIME: [&str; 2] = ["memset_3d_device", "memcpy_3d_device"];

/// Kernels that the driver loads together, with the forms in which the file stores them.
#[derive(Debug, Serialize)]
pub struct Module {
    /// The source file, if nvcc recorded it.
    pub source: Option<String>,
    /// The member of an archive that holds it.
    pub member: Option<String>,
    pub relocatable: bool,
    /// The mangled names. There is at least one.
    pub kernels: Vec<String>,
    pub entries: Vec<Code>,
}

/// One stored form of a module: PTX or a cubin, for one architecture.
#[derive(Debug)]
pub struct Code {
    pub stored: Stored,
    /// The architecture of the PTX, which decides the scheduling. Not looked up for a cubin older than Volta.
    pub virtual_arch: Option<u32>,
}

/// Leaves out what has no kernels, since nothing there is scheduled.
pub fn modules(file: &File) -> Result<Vec<Module>, Error> {
    let mut modules = Vec::new();
    for container in fatbin::containers(file)? {
        modules.push(Module::read(file, container)?);
    }
    // A device link only copies machine code from its inputs, and the driver falls back on those if it does not fit.
    let inputs = modules.iter().filter(|module| module.relocatable);
    let unlinked: HashSet<String> = inputs.flat_map(|module| module.kernels.clone()).collect();
    modules.retain(|module| {
        let is_own = |kernel: &String| !DEVICE_RUNTIME.iter().any(|name| kernel.contains(name));
        module.kernels.iter().any(|kernel| is_own(kernel) && (module.relocatable || !unlinked.contains(kernel)))
    });
    Ok(modules)
}

impl Module {
    fn read(file: &File, Container { member, relocatable, entries: stored }: Container) -> Result<Module, Error> {
        let source = stored.iter().find_map(|entry| entry.source.clone());
        let mut kernels = Vec::new();
        let mut entries = Vec::new();
        for stored in stored {
            let mut virtual_arch = (stored.kind != Kind::Cubin).then_some(stored.arch);
            if stored.kind == Kind::Cubin && stored.arch >= VOLTA {
                let cubin = Cubin::parse(&stored.contents(file)?)?;
                virtual_arch = Some(cubin.virtual_arch);
                kernels = std::cmp::max_by_key(kernels, cubin.kernels, Vec::len);
            }
            entries.push(Code { stored, virtual_arch });
        }
        for Code { stored, .. } in entries.iter().rev() {
            match stored.kind {
                _ if !kernels.is_empty() => break,
                Kind::Cubin if stored.arch < VOLTA => kernels = Cubin::parse(&stored.contents(file)?)?.kernels,
                Kind::Ptx => kernels = ptx_kernels(&String::from_utf8_lossy(&stored.contents(file)?)),
                _ => {}
            }
        }
        kernels.sort();
        Ok(Module { source, member, relocatable, kernels, entries })
    }
}

impl Code {
    pub fn is_ptx(&self) -> bool {
        self.stored.kind == Kind::Ptx
    }

    /// Whether it can bring pre-Volta code to a newer GPU.
    pub(crate) fn opts_in(&self) -> bool {
        self.stored.kind != Kind::Other && self.virtual_arch.is_some_and(|arch| arch < VOLTA)
    }

    /// As nvcc's `code=` spells it.
    pub fn name(&self) -> String {
        let prefix = match self.stored.kind {
            Kind::Ptx => "compute",
            Kind::Cubin => "sm",
            Kind::Other => "lto",
        };
        format!("{prefix}_{}{}", self.stored.arch, self.suffix())
    }

    pub fn suffix(&self) -> &'static str {
        match self.stored.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name();
        formatter.pad(&match (self.stored.kind, self.virtual_arch) {
            (Kind::Ptx, _) => format!("{name} PTX"),
            (Kind::Cubin, Some(from)) if from != self.stored.arch => format!("{name} from compute_{from}"),
            _ => name,
        })
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = match self.stored.kind {
            Kind::Ptx => "ptx",
            Kind::Cubin => "cubin",
            Kind::Other => "other",
        };
        let mut fields = serializer.serialize_struct("Code", 4)?;
        fields.serialize_field("kind", kind)?;
        fields.serialize_field("code", &self.name())?;
        fields.serialize_field("virtual_arch", &self.virtual_arch)?;
        fields.serialize_field("options", &self.stored.options)?;
        fields.end()
    }
}
