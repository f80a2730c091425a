//! Kernels from a listing of machine code. It has no variables, so no device has to load it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ir::{Parameter, Setup};
use machine::{Executable, Model};
use report::NoVerdict;

use crate::module::malformed;
use crate::{Kernel, Source};

/// The disassembled machine code of some kernels.
pub struct Listing(ir::Listing);

/// What the caller knows and the listing does not say.
pub struct Surroundings<'a> {
    pub pointer_bytes: u32,
    /// The size of each argument. The kernel's name overrides these if it spells out its parameters.
    pub argument_sizes: Vec<u32>,
    pub constants: &'a BTreeMap<u32, Vec<u32>>,
}

impl Listing {
    pub fn parse(Source { name, text }: &Source) -> Result<Listing, NoVerdict> {
        ir::Listing::parse(name.clone(), text.clone()).map(Listing).map_err(|error| explain(name, text, &error))
    }

    /// The mangled names.
    pub fn kernel_names(&self) -> Vec<String> {
        self.0.kernel_names().map(String::from).collect()
    }

    /// The model of the GPUs that the kernel was compiled for.
    pub fn model(&self, kernel: &str) -> Model {
        if self.0.is_for_tesla(kernel) { Model::Tesla } else { Model::Fermi }
    }

    /// As far as the code shows it; otherwise those of a 64-bit host.
    pub fn pointer_bytes(&self, kernel: &str) -> u32 {
        if self.0.has_narrow_pointers(kernel) { 4 } else { 8 }
    }

    pub fn kernel(&self, name: &str, surroundings: Surroundings) -> Result<Kernel, NoVerdict> {
        let sizes = parameter_sizes(name, surroundings.pointer_bytes).unwrap_or(surroundings.argument_sizes);
        let lay_out = |end: &mut u32, size: u32| {
            let offset = end.next_multiple_of(size);
            *end = offset + size;
            Some(Parameter { offset, size })
        };
        let parameters = sizes.into_iter().scan(0, lay_out).collect();
        let lowered = self.0.kernel(name, &Setup { parameters, constants: surroundings.constants.clone() });
        let lowered = lowered.ok_or_else(|| NoVerdict::new(format!("the listing has no function `{name}`")))?;
        let unit = self.0.unit();
        Ok(Kernel(Arc::new(Executable::new(lowered.map_err(|error| explain(&unit.name, &unit.text, &error))?))))
    }
}

fn explain(file: &str, text: &str, error: &ir::Error) -> NoVerdict {
    NoVerdict {
        message: format!("cannot use the listing at line {}: {}", error.position.line, error.message),
        help: Some("give what `cuobjdump -sass` prints for sm_1x or sm_2x, and an `--arg` for each parameter".into()),
        ..malformed(file, text, error.position, &error.message)
    }
}

/// From a mangled name whose parameters are all pointers and built-in types.
fn parameter_sizes(name: &str, pointer_bytes: u32) -> Option<Vec<u32>> {
    let signature = cpp_demangle::Symbol::new(name).ok()?.demangle(&Default::default()).ok()?;
    let (_, list) = signature.strip_suffix(')')?.split_once('(').filter(|(_, list)| !list.contains(['(', '<']))?;
    let size = |ty: &str| match ty.trim().trim_start_matches("unsigned ").trim_start_matches("signed ") {
        ty if ty.contains('*') || ty == "long" => Some(pointer_bytes),
        "bool" | "char" => Some(1),
        "short" => Some(2),
        "int" | "float" => Some(4),
        "long long" | "double" => Some(8),
        _ => None,
    };
    list.split_terminator(',').map(size).collect()
}
