//! Says which of a binary's device code each GPU loads, and how its warps are then scheduled.
//!
//! [`modules`] reads the file, [`Audit::new`] does what the driver would, and [`sass`] reads a disassembly.
//! Nothing here starts a program or needs a GPU.

mod driver;
mod module;
mod repair;
pub mod sass;
mod terminal;

use serde::Serialize;

pub use driver::{Gpu, Scheduling};
pub use module::{Code, Module, modules};

/// What each GPU would load from one file.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub modules: Vec<Audited>,
}

/// One module, and what each GPU would load from it.
#[derive(Debug, Serialize)]
pub struct Audited {
    #[serde(flatten)]
    pub module: Module,
    /// One for each GPU.
    pub loads: Vec<Load>,
    /// nvcc's flags for a build in which every GPU gets lockstep or the opt-in.
    pub repair: Option<Vec<String>>,
}

/// What one GPU does with one module. Entries are indices into the module's.
#[derive(Debug, Serialize)]
pub struct Load {
    pub gpu: Gpu,
    pub entry: Option<usize>,
    pub scheduling: Scheduling,
    /// The entry that was built for the opt-in, if it gives way to independent code or cannot run on this GPU.
    pub defeated: Option<usize>,
    /// The entry loaded under `CUDA_FORCE_PTX_JIT=1`.
    pub forced_jit: Option<usize>,
    /// Filled in by whoever has a disassembler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sass: Option<Vec<sass::Function>>,
}

impl Audit {
    /// With `require_pascal`, a module gets a repair even if nothing shows that it was meant to opt in.
    pub fn new(modules: Vec<Module>, gpus: &[Gpu], require_pascal: bool) -> Audit {
        let audit = |module: Module| {
            let loads: Vec<Load> = gpus.iter().map(|&gpu| Load::new(&module.entries, gpu)).collect();
            let needs_repair =
                loads.iter().any(|load| load.defeated.is_some() || require_pascal && !load.scheduling.is_pascal());
            Audited { repair: needs_repair.then(|| repair::flags(&module.entries, gpus)), module, loads }
        };
        Audit { modules: modules.into_iter().map(audit).collect() }
    }

    /// How many modules get neither lockstep nor the opt-in on some GPU.
    pub fn without_pascal(&self) -> usize {
        self.modules.iter().filter(|module| module.loads.iter().any(|load| !load.scheduling.is_pascal())).count()
    }
}

impl Load {
    fn new(entries: &[Code], gpu: Gpu) -> Load {
        let entry = gpu.choose(entries, |_| true);
        let scheduling = gpu.scheduling(entry.map(|index| &entries[index]));
        let intended = || gpu.choose(entries, Code::opts_in).or_else(|| entries.iter().rposition(Code::opts_in));
        Load {
            gpu,
            entry,
            scheduling,
            defeated: if scheduling.is_pascal() || gpu.is_lockstep() { None } else { intended() },
            forced_jit: gpu.choose(entries, Code::is_ptx),
            sass: None,
        }
    }
}
