//! The device code that a program registers at start-up or in `dlopen`. It is parsed only when first needed.

use std::collections::BTreeMap;
use std::ffi::c_char;

use device::{ModuleId, Source, Variable};
use fatbin::Entry;
use report::{Coverage, Event};
use rustc_hash::FxHashMap;

use super::{Function, Handle, Runtime};
use crate::channel;
use crate::foreign::Ptr;
use crate::properties::CAPABILITY;
use crate::status::{Result, Status};
use crate::version::Version;

/// A fat binary, in the program's image until its module is unregistered.
pub type Container = &'static [u8];

/// In the order of registration. Where several modules instantiate one template, the first serves.
pub type Modules = BTreeMap<Handle, Module>;

#[derive(Default)]
pub struct Module {
    /// One, or with `-rdc` one for each file to be linked.
    containers: Vec<Container>,
    /// Device names, by the addresses of their host-side twins.
    kernels: FxHashMap<u64, Ptr<c_char>>,
    variables: FxHashMap<u64, String>,
    /// Where the host code looks for the address of each `__managed__` variable.
    managed: Vec<(Ptr<u64>, String)>,
    loaded: Option<ModuleId>,
    /// The kernels used so far.
    functions: FxHashMap<u64, Function>,
}

impl Module {
    fn ptx(&self) -> std::result::Result<Vec<Entry<'static>>, fatbin::Error> {
        fatbin::choose_ptx(&self.containers, CAPABILITY)
    }

    fn sources(&self) -> std::result::Result<Vec<Source>, fatbin::Error> {
        let source = |(index, entry): (usize, &Entry)| {
            Ok(Source { name: format!("embedded.{}.sm_{}.ptx", index + 1, entry.arch), text: entry.text()? })
        };
        self.ptx()?.iter().enumerate().map(source).collect()
    }
}

impl Runtime {
    pub fn register_module(&mut self, containers: Vec<Container>) -> Handle {
        let handle = Handle::fresh();
        self.modules.insert(handle, Module { containers, ..Default::default() });
        handle
    }

    pub fn unregister_module(&mut self, module: Handle) {
        self.modules.remove(&module);
    }

    pub fn register_kernel(&mut self, module: Handle, host: u64, name: Ptr<c_char>) -> Result {
        self.module(module)?.kernels.insert(host, name);
        Ok(())
    }

    /// Tells warpcheck of a module's kernels, so that it can list those that never run.
    pub fn announce_kernels(&mut self, module: Handle) -> Result {
        let module = self.module(module)?;
        // Damage is reported when the module is needed.
        let foreign = fatbin::device_runtime_kernels(&module.containers, CAPABILITY).unwrap_or_default();
        let names: Vec<String> = module.kernels.values().map(|name| name.text()).collect::<Result<_>>()?;
        let kernels = names.iter().filter(|name| !foreign.contains(name)).map(|name| device::demangle(name)).collect();
        channel::send(Event::Coverage(Coverage { kernels, ..Coverage::default() }));
        Ok(())
    }

    pub fn register_variable(&mut self, module: Handle, host: u64, name: String) -> Result {
        self.module(module)?.variables.insert(host, name);
        Ok(())
    }

    pub fn register_managed_variable(&mut self, module: Handle, slot: Ptr<u64>, name: String) -> Result {
        self.module(module)?.managed.push((slot, name));
        Ok(())
    }

    /// The host is about to touch one of the module's `__managed__` variables.
    pub fn prepare_managed_variables(&mut self, module: Handle) -> Result {
        match self.module(module)?.managed.first().cloned() {
            Some((_, name)) => self.load(module, &name).map(drop),
            None => Ok(()),
        }
    }

    /// Gives every variable its initial value again.
    pub(super) fn reload_modules(&mut self) {
        let loaded = self.modules.iter_mut().filter_map(|(&handle, module)| {
            module.functions.clear();
            module.loaded.take().and(Some(handle))
        });
        for handle in loaded.collect::<Vec<_>>() {
            // The host code asks for managed variables only once.
            let _ = self.prepare_managed_variables(handle);
        }
    }

    /// The device's compute capability: high enough for all the program's code.
    pub fn capability(&self) -> u32 {
        let entries = self.modules.values().filter_map(|module| module.ptx().ok()).flatten();
        entries.map(|entry| entry.arch).fold(CAPABILITY, u32::max)
    }

    /// The mangled name of the kernel whose host-side twin is at `host`.
    pub fn kernel_name(&self, host: u64) -> Option<Ptr<c_char>> {
        self.modules.values().find_map(|module| module.kernels.get(&host).copied())
    }

    pub fn function(&mut self, host: u64) -> Result<&mut Function> {
        let mut modules = self.modules.iter();
        let (&handle, module) = modules.find(|(_, module)| module.kernels.contains_key(&host)).ok_or_else(no_kernel)?;
        if !module.functions.contains_key(&host) {
            let name = module.kernels[&host].text()?;
            let id = self.load(handle, &name)?;
            let kernel = self.device.kernel(id, &name).unwrap_or_else(|gap| channel::stop(gap));
            self.module(handle)?.functions.insert(host, Function::new(kernel));
        }
        self.module(handle)?.functions.get_mut(&host).ok_or_else(no_kernel)
    }

    /// The device variable whose host-side twin is at `host`. A managed variable is its own twin.
    pub fn symbol(&mut self, host: u64) -> Result<Variable> {
        let found = self.modules.iter().find_map(|(&handle, module)| {
            let managed = module.managed.iter().find(|(slot, _)| module.loaded.is_some() && slot.get() == Ok(host));
            let name = module.variables.get(&host).or(managed.map(|(_, name)| name))?;
            Some((handle, name.clone()))
        });
        let (module, name) = found.ok_or(Status::INVALID_SYMBOL)?;
        let id = self.load(module, &name)?;
        self.device.variable(id, &name).ok_or(Status::INVALID_SYMBOL)
    }

    fn module(&mut self, handle: Handle) -> Result<&mut Module> {
        self.modules.get_mut(&handle).ok_or(Status::INVALID_RESOURCE_HANDLE)
    }

    /// `wanted` is the kernel or variable that the module is needed for.
    fn load(&mut self, handle: Handle, wanted: &str) -> Result<ModuleId> {
        let module = self.modules.get_mut(&handle).ok_or(Status::INVALID_RESOURCE_HANDLE)?;
        if let Some(id) = module.loaded {
            return Ok(id);
        }
        let wanted = device::demangle(wanted);
        let sources = module.sources().unwrap_or_else(|error| {
            let message = format!("the device code of `{wanted}` cannot be read: {error}");
            channel::refuse(message, "rebuild the program with nvcc 12 or 13")
        });
        if sources.is_empty() {
            channel::refuse(
                format!("the program holds no PTX for `{wanted}`, and warpcheck cannot run machine code"),
                "add `-gencode arch=compute_75,code=compute_75` to nvcc's flags, and leave out `-dlto`",
            );
        }
        let id = self.device.load(&sources).unwrap_or_else(|gap| channel::stop(gap));
        module.loaded = Some(id);
        for (slot, name) in &module.managed {
            if let Some(variable) = self.device.variable(id, name) {
                slot.set(variable.address)?;
            }
        }
        Ok(id)
    }
}

fn no_kernel() -> Status {
    match Version::of_program() {
        Version::Cuda12 => Status::INVALID_DEVICE_FUNCTION,
        Version::Cuda13 => Status::INVALID_RESOURCE_HANDLE,
    }
}
