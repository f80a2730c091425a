//! The device code that a program hands over. It is parsed only when first needed.

use std::collections::BTreeMap;

use report::{Coverage, Event};
use rustc_hash::FxHashMap;

use super::{Call, Context, Function, Handle, Image};
use crate::{Code, Gpu, ModuleId, Result, Variable, demangle};

/// The modules of a context, and the functions that the program has named in them.
#[derive(Default)]
pub(super) struct Modules {
    modules: BTreeMap<Handle, Module>,
    functions: FxHashMap<Handle, Declaration>,
}

struct Module {
    image: Image,
    loaded: Option<ModuleId>,
    /// By their mangled names.
    functions: FxHashMap<String, Handle>,
}

struct Declaration {
    module: Handle,
    name: String,
    /// Once it has been used.
    function: Option<Function>,
}

impl Context {
    /// Unless the settings name one, it is the oldest that runs the PTX of all modules so far. Code for GPUs that are
    /// not modelled yet counts only if there is no other. It never changes once it has been asked for.
    pub fn gpu(&mut self) -> Gpu {
        if let Some(gpu) = self.device.gpu {
            return gpu;
        }
        let chosen = |module: &Module| {
            let entries = fatbin::choose_code(&module.image.containers(), Gpu::NEWEST_MODELLED).ok()?;
            entries.iter().map(|entry| entry.arch).max()
        };
        let capabilities = self.modules.modules.values().filter_map(chosen);
        let newest = capabilities.max_by_key(|capability| (*capability <= Gpu::NEWEST_MODELLED, *capability));
        self.device.gpu_for(newest.unwrap_or(Gpu::DEFAULT_CAPABILITY))
    }

    pub fn add_module(&mut self, image: Image) -> Handle {
        let handle = Handle::fresh();
        self.modules.modules.insert(handle, Module { image, loaded: None, functions: FxHashMap::default() });
        handle
    }

    /// The handle of the kernel with this mangled name. Whether the module has one shows when it is first used.
    pub fn declare_function(&mut self, module: Handle, name: &str) -> Result<Handle> {
        let handle = *self.module(module)?.functions.entry(name.into()).or_insert_with(Handle::fresh);
        self.modules.functions.entry(handle).or_insert(Declaration { module, name: name.into(), function: None });
        Ok(handle)
    }

    /// Tells warpcheck of the functions declared in a module, so that it can list those that never run.
    pub fn announce_functions(&mut self, module: Handle) -> Result {
        let module = self.module(module)?;
        // Damage is reported when the module is needed.
        let foreign =
            fatbin::device_runtime_kernels(&module.image.containers(), Gpu::NEWEST_MODELLED).unwrap_or_default();
        let names = module.functions.keys().filter(|name| !foreign.contains(name));
        let kernels = names.map(|name| demangle(name)).collect();
        self.findings.send(Event::Coverage(Coverage { kernels, ..Coverage::default() }));
        Ok(())
    }

    /// The kernels of a module that the program has loaded itself, in the order of their code. `wanted` is the one that
    /// they are needed for.
    pub fn functions_of(&mut self, module: Handle, wanted: &str) -> Result<Vec<Handle>> {
        let id = self.load(module, wanted)?;
        let is_new = self.module(module)?.functions.is_empty();
        let names = self.device.kernel_names(id);
        let functions = names.iter().map(|name| self.declare_function(module, name)).collect();
        if is_new {
            self.announce_functions(module)?;
        }
        functions
    }

    pub fn find_function(&mut self, module: Handle, name: &str) -> Result<Handle> {
        if self.module(module)?.functions.is_empty() {
            self.functions_of(module, name)?;
        }
        Ok(*self.module(module)?.functions.get(name).ok_or(Code::NotFound)?)
    }

    pub fn module_of(&self, function: Handle) -> Result<Handle> {
        Ok(self.modules.functions.get(&function).ok_or(Code::InvalidFunction)?.module)
    }

    /// Lets findings use these names, in each kernel of this name that is first used from now on.
    pub fn name_parameters(&mut self, kernel: String, names: Vec<String>) {
        self.device.parameter_names.insert(kernel, names);
    }

    /// The mangled name.
    pub fn function_name(&self, function: Handle) -> Result<&str> {
        Ok(&self.modules.functions.get(&function).ok_or(Code::InvalidFunction)?.name)
    }

    pub fn function(&mut self, handle: Handle) -> Result<&mut Function> {
        let declaration = self.modules.functions.get(&handle).ok_or(Code::InvalidFunction)?;
        let mut made = None;
        if declaration.function.is_none() {
            let name = declaration.name.clone();
            let module = self.load(declaration.module, &name)?;
            made = Some(Function::new(self.device.kernel(module, &name)?, self.gpu()));
        }
        let slot = &mut self.modules.functions.get_mut(&handle).ok_or(Code::InvalidFunction)?.function;
        Ok(slot.get_or_insert_with(|| made.expect("it was just made")))
    }

    pub fn variable(&mut self, module: Handle, name: &str) -> Result<Variable> {
        let module = self.load(module, name)?;
        Ok(self.device.variable(module, name).ok_or(Code::InvalidSymbol)?)
    }

    /// Each is loaded again when next needed.
    pub(super) fn unload_modules(&mut self) {
        self.modules.functions.values_mut().for_each(|declaration| declaration.function = None);
        for id in self.modules.modules.values_mut().filter_map(|module| module.loaded.take()) {
            self.device.unload(id);
        }
    }

    fn module(&mut self, handle: Handle) -> Result<&mut Module> {
        Ok(self.modules.modules.get_mut(&handle).ok_or(Code::InvalidHandle)?)
    }

    /// `wanted` is the kernel or variable that the module is needed for.
    fn load(&mut self, handle: Handle, wanted: &str) -> Result<ModuleId> {
        if let Some(id) = self.module(handle)?.loaded {
            return Ok(id);
        }
        let wanted = demangle(wanted);
        let capability = self.gpu().capability;
        let sources = self.module(handle)?.image.sources(capability).map_err(|error| {
            let message = format!("the device code of `{wanted}` cannot be read: {error}");
            self.unsupported(message, "rebuild the program with nvcc 12 or 13")
        })?;
        if sources.is_empty() {
            return Err(self.unsupported(
                format!("the program holds no PTX for `{wanted}`, and warpcheck cannot run machine code"),
                "add `-gencode arch=compute_75,code=compute_75` to nvcc's flags, and leave out `-dlto`",
            ));
        }
        let id = self.device.load(&sources)?;
        Ok(*self.module(handle)?.loaded.insert(id))
    }
}

impl Call<'_> {
    /// Waits for all work first, since some of it may be the module's.
    pub fn remove_module(&mut self, handle: Handle) -> Result {
        if self.module(handle)?.loaded.is_some() {
            self.wait_for_device();
            self.lift_guards();
        }
        let module = self.modules.modules.remove(&handle).ok_or(Code::InvalidHandle)?;
        module.functions.values().for_each(|function| _ = self.modules.functions.remove(function));
        module.loaded.into_iter().for_each(|id| self.device.unload(id));
        Ok(())
    }
}
