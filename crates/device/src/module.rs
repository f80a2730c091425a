//! Loading PTX, and finding its kernels and variables.

use std::collections::HashMap;
use std::sync::Arc;

use ir::{Parameter, Program, Unit};
use machine::Executable;
use report::{Frame, NoVerdict, Site};

use crate::{Device, Gpu};

/// How much of a line of bad PTX a message quotes.
const QUOTED_CHARACTERS: usize = 200;

/// One PTX file.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its path, or what stands for one in messages.
    pub name: String,
    pub text: String,
}

/// Names a loaded module of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(usize);

/// Where one of a module's variables lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub size: u64,
}

/// A kernel that is ready to launch.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Executable>);

/// What a kernel's code demands of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// The architecture it was compiled for: 75 for `sm_75`.
    pub target: u32,
    /// Without the dynamic array.
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
}

impl Kernel {
    pub fn parameters(&self) -> &[Parameter] {
        &self.0.kernel.parameters
    }

    pub fn syncs_grid(&self) -> bool {
        self.0.kernel.syncs_grid()
    }

    pub fn attributes(&self) -> Attributes {
        let kernel = &self.0.kernel;
        Attributes {
            target: kernel.target,
            shared_bytes: kernel.static_shared_bytes(),
            local_bytes: kernel.functions[0].frame_bytes,
            max_threads: kernel.max_threads.unwrap_or(u32::MAX).min(Gpu::MAX_THREADS_PER_BLOCK),
        }
    }
}

/// Linked PTX whose variables have their memory.
pub(crate) struct Module {
    program: Program,
    /// Kernels are lowered when first asked for, and kept for as long as the module.
    kernels: HashMap<String, Kernel>,
}

impl Device {
    /// Links `sources` into one module, and gives its variables their memory and first values.
    pub fn load(&mut self, sources: &[Source]) -> Result<ModuleId, NoVerdict> {
        let parse = |Source { name, text }: &Source| match ptx::parse(text) {
            Ok(module) => Ok(Unit::new(name.clone(), text.clone(), module)),
            Err(error) => Err(malformed(name, text, error.position, &error.message)),
        };
        let units = sources.iter().map(parse).collect::<Result<_, _>>()?;
        let explain = |error: ir::Error| {
            malformed(&sources[error.unit].name, &sources[error.unit].text, error.position, &error.message)
        };
        let mut program = Program::link(units).map_err(explain)?;
        let no_room = |name: &str| NoVerdict {
            message: format!("there is not enough memory for the variable `{name}`"),
            ..NoVerdict::default()
        };
        program.place(|global| {
            let address = if global.managed { self.allocate_mapped(global.size) } else { self.allocate(global.size) };
            address.map_err(|_| no_room(&global.name))
        })?;
        for global in program.globals() {
            self.fill(global.address, 0, global.size).map_err(|_| no_room(&global.name))?;
            self.write(global.address, &program.image(global).map_err(explain)?).map_err(|_| no_room(&global.name))?;
            self.engine.name(global.address, global.name.clone());
            if let Some(allocation) = self.allocation(global.address).filter(|_| global.constant) {
                self.memory.set_read_only(allocation.id);
            }
        }
        self.modules.push(Some(Module { program, kernels: HashMap::new() }));
        Ok(ModuleId(self.modules.len() - 1))
    }

    /// Frees the module's variables, and all that is kept for its kernels.
    pub fn unload(&mut self, module: ModuleId) {
        let Some(Module { program, kernels }) = self.modules[module.0].take() else { return };
        for global in program.globals() {
            // A kernel may have passed it to `free`.
            _ = self.free(global.address);
        }
        for kernel in kernels.values() {
            self.engine.unloaded(kernel.0.id);
        }
    }

    /// The mangled names.
    pub fn kernel_names(&self, module: ModuleId) -> Vec<String> {
        self.modules[module.0].iter().flat_map(|module| module.program.kernel_names()).map(String::from).collect()
    }

    pub fn kernel(&mut self, module: ModuleId, name: &str) -> Result<Kernel, NoVerdict> {
        let Module { program, kernels } =
            self.modules[module.0].as_mut().ok_or_else(|| NoVerdict::new("the module is unloaded"))?;
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        let lowered = program.kernel(name).ok_or_else(|| NoVerdict {
            message: format!("the program has no PTX for the kernel `{}`", crate::demangle(name)),
            site: None,
            help: Some("build it with `-gencode arch=compute_75,code=compute_75`, which embeds PTX".into()),
        })?;
        let mut lowered = lowered.map_err(|error| {
            let unit = &program.units()[error.unit];
            malformed(&unit.name, &unit.text, error.position, &error.message)
        })?;
        vet_static_shared(&lowered)?;
        let written = crate::demangle(name);
        let bare = written.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name);
        let names = self.parameter_names.get(name).or(self.parameter_names.get(bare));
        lowered.parameter_names =
            names.filter(|names| names.len() <= lowered.parameters.len()).cloned().unwrap_or_default();
        Ok(kernels.entry(name.into()).or_insert(Kernel(Arc::new(Executable::new(lowered)))).clone())
    }

    /// The name, as its author wrote it, of the variable that starts at `address`.
    pub(crate) fn variable_at(&self, address: u64) -> Option<String> {
        let mut globals = self.modules.iter().flatten().flat_map(|module| module.program.globals());
        globals.find(|global| global.address == address).map(|global| crate::demangle(&global.name))
    }

    pub fn variable(&self, module: ModuleId, name: &str) -> Option<Variable> {
        let global = self.modules[module.0].as_ref()?.program.globals().iter().find(|global| global.name == name)?;
        Some(Variable { address: global.address, size: global.size })
    }
}

/// Only ptxas enforces this limit, and a program that is built for warpcheck never meets ptxas.
fn vet_static_shared(kernel: &ir::Kernel) -> Result<(), NoVerdict> {
    let most = Gpu::DEFAULT_SHARED_BYTES;
    let bytes = kernel.static_shared_bytes();
    if bytes <= most {
        return Ok(());
    }
    let name = report::short(&crate::demangle(&kernel.name));
    Err(NoVerdict::new(format!("`{name}` has {bytes} bytes of static shared memory, and ptxas allows {most}"))
        .with_help(
            "make the arrays smaller, or declare them `extern __shared__` and raise \
         `cudaFuncAttributeMaxDynamicSharedMemorySize`",
        ))
}

pub(crate) fn malformed(
    file: &str,
    text: &str,
    ptx::Position { line, column }: ptx::Position,
    cause: &str,
) -> NoVerdict {
    let quote = text
        .lines()
        .nth((line as usize).saturating_sub(1))
        .unwrap_or("")
        .trim()
        .chars()
        .take(QUOTED_CHARACTERS)
        .collect();
    let frame = Frame { file: file.into(), line, column, function: String::new() };
    NoVerdict {
        message: format!("malformed PTX at line {line}, column {column}: {cause}"),
        site: Some(Box::new(Site::new(vec![frame], quote, cause.into()))),
        help: Some("correct the PTX there, or the inline assembly that it came from".into()),
    }
}
