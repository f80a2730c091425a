//! Loading PTX, and finding its kernels and variables.

use std::collections::HashMap;
use std::sync::Arc;

use ir::{Parameter, Program, Unit};
use machine::Executable;
use report::{Frame, NoVerdict, Site};

use crate::{Device, MAX_THREADS_PER_BLOCK};

/// How much of a line of bad PTX a message quotes.
const QUOTED_CHARACTERS: usize = 200;

/// One PTX file.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its path, or what stands for one in messages.
    pub name: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub size: u64,
}

#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Executable>);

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

    pub fn attributes(&self) -> Attributes {
        let kernel = &self.0.kernel;
        Attributes {
            target: kernel.target,
            shared_bytes: kernel.static_shared_bytes(),
            local_bytes: kernel.functions[0].frame_bytes,
            max_threads: kernel.max_threads.map_or(MAX_THREADS_PER_BLOCK, |most| most.min(MAX_THREADS_PER_BLOCK)),
        }
    }
}

pub(crate) struct Module {
    program: Program,
    /// Kernels are lowered when first asked for, and kept for as long as the device.
    kernels: HashMap<String, Kernel>,
}

impl Device {
    /// Links `sources` into one module, and gives its variables their memory and first values.
    pub fn load(&mut self, sources: &[Source]) -> Result<ModuleId, NoVerdict> {
        let parse = |Source { name, text }: &Source| match ptx::parse(text) {
            Ok(module) => Ok(Unit { name: name.clone(), text: text.clone(), module }),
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
        }
        self.modules.push(Module { program, kernels: HashMap::new() });
        Ok(ModuleId(self.modules.len() - 1))
    }

    /// The mangled names.
    pub fn kernel_names(&self, module: ModuleId) -> Vec<String> {
        self.modules[module.0].program.kernel_names().map(String::from).collect()
    }

    pub fn kernel(&mut self, module: ModuleId, name: &str) -> Result<Kernel, NoVerdict> {
        let Module { program, kernels } = &mut self.modules[module.0];
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        let lowered = program.kernel(name).ok_or_else(|| NoVerdict {
            message: format!("the program has no PTX for the kernel `{}`", crate::demangle(name)),
            site: None,
            help: Some("build it with `-gencode arch=compute_75,code=compute_75`, which embeds PTX".into()),
        })?;
        let lowered = lowered.map_err(|error| {
            let unit = &program.units()[error.unit];
            malformed(&unit.name, &unit.text, error.position, &error.message)
        })?;
        Ok(kernels.entry(name.into()).or_insert(Kernel(Arc::new(Executable::new(lowered)))).clone())
    }

    pub fn variable(&self, module: ModuleId, name: &str) -> Option<Variable> {
        let global = self.modules[module.0].program.globals().iter().find(|global| global.name == name)?;
        Some(Variable { address: global.address, size: global.size })
    }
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
