//! The runtime names a kernel or a variable by the address of its twin in the host's code.

use std::ffi::{CString, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use device::context::Handle;
use device::{Code, Result, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::version::Version;
use crate::foreign::Ptr;
use crate::process::context_even_if_failed;
use crate::thread::Export;

/// A kernel that a module has registered.
#[derive(Clone, Copy)]
pub struct Registered {
    pub module: Handle,
    pub function: Handle,
}

/// A `__managed__` variable.
#[derive(Clone)]
pub struct Managed {
    pub module: Handle,
    pub name: String,
    /// Where the host's code looks for its address.
    pub slot: Ptr<u64>,
    pub is_in_use: bool,
}

/// All that the program's modules have registered.
#[derive(Default)]
pub struct Registry {
    /// Where several modules instantiate one template, the first serves.
    pub kernels: FxHashMap<u64, Vec<Registered>>,
    pub variables: FxHashMap<u64, Vec<(Handle, String)>>,
    pub managed: Vec<Managed>,
    /// Those that the program has been given.
    names: FxHashSet<CString>,
}

/// Whoever holds it must not go on to enter the context.
pub fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    pub fn kernel(&self, twin: u64) -> Option<Registered> {
        self.kernels.get(&twin)?.first().copied()
    }

    pub fn twin_of(&self, function: Handle) -> Option<u64> {
        let has_it = |(_, kernels): &(&u64, &Vec<Registered>)| kernels.iter().any(|it| it.function == function);
        self.kernels.iter().find(has_it).map(|(twin, _)| *twin)
    }

    pub fn forget(&mut self, module: Handle) {
        self.kernels.values_mut().for_each(|kernels| kernels.retain(|kernel| kernel.module != module));
        self.variables.values_mut().for_each(|variables| variables.retain(|(owner, _)| *owner != module));
        self.managed.retain(|variable| variable.module != module);
    }

    /// A managed variable is its own twin.
    fn variable(&self, twin: u64) -> Option<(Handle, String)> {
        let managed = self.managed.iter().find(|variable| variable.is_in_use && variable.slot.get().ok() == Some(twin));
        let plain = self.variables.get(&twin).and_then(|variables| variables.first().cloned());
        plain.or(managed.map(|variable| (variable.module, variable.name.clone())))
    }
}

/// Either API takes the handle of a function, and the runtime takes its twin too.
pub fn function(twin_or_handle: u64) -> Result<Handle> {
    let kernel = registry().kernel(twin_or_handle).filter(|_| !Export::current().is_drivers());
    let handle = || Some(Handle(twin_or_handle)).filter(|handle| context_even_if_failed().module_of(*handle).is_ok());
    kernel.map(|kernel| kernel.function).or_else(handle).ok_or_else(|| {
        let code = if Version::of_call() == Version::Cuda12 { Code::InvalidFunction } else { Code::InvalidHandle };
        code.because("the function is no kernel that the program has registered or loaded")
    })
}

/// The mangled name, as a string that lasts.
pub fn name_of(function: Handle) -> Result<*const c_char> {
    let name = CString::new(context_even_if_failed().function_name(function)?).map_err(|_| Code::InvalidValue)?;
    let mut registry = registry();
    registry.names.insert(name.clone());
    Ok(registry.names.get(&name).expect("it was just added").as_ptr())
}

pub fn variable(twin: u64) -> Result<Variable> {
    let found = registry().variable(twin);
    let (module, name) = found.ok_or_else(|| Code::InvalidSymbol.because("the symbol is no variable on the device"))?;
    crate::process::context()?.variable(module, &name)
}

/// Tells the host's code where the managed variables are that it has begun to use.
pub fn place_managed_variables() -> Result {
    let in_use: Vec<Managed> = registry().managed.iter().filter(|variable| variable.is_in_use).cloned().collect();
    in_use.iter().try_for_each(|Managed { module, name, slot, .. }| {
        match context_even_if_failed().variable(*module, name) {
            Ok(variable) => slot.set(variable.address),
            // The linker drops a variable that no kernel uses.
            Err(device::Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    })
}
