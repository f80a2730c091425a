//! The second front end: `cuobjdump` listings of machine code for sm_1x (Tesla) and sm_2x (Fermi).
//!
//! Machine code says itself where lanes rejoin, so its kernels have no rejoin points, and push and pop
//! [`StackEntryKind`](crate::Token)s instead. NVIDIA does not document it; the rules are those that envytools and asfermi found.

mod control;
mod flags;
mod integer;
mod listing;
mod logic;
mod lowering;
mod memory;
mod operand;
mod storage;
mod sync;

use std::collections::BTreeMap;
use std::sync::Arc;

use listing::Section;
use lowering::Lowering;

use crate::{Error, Kernel, Parameter, Unit};

const FERMI: u32 = 20;

/// A parsed listing, whose kernels are lowered one at a time.
pub struct Listing {
    units: Arc<[Unit]>,
    sections: Vec<Section>,
}

/// What a listing leaves out, and its kernel needs.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub parameters: Vec<Parameter>,
    /// The words of each constant bank that is known.
    pub constants: BTreeMap<u32, Vec<u32>>,
}

impl Listing {
    pub fn parse(name: String, text: String) -> Result<Listing, Error> {
        let sections = listing::sections(&text)?;
        Ok(Listing { units: [Unit::new(name, text, ptx::Module::default())].into(), sections })
    }

    pub fn unit(&self) -> &Unit {
        &self.units[0]
    }

    /// The mangled names.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|section| section.name.as_str())
    }

    pub fn is_for_tesla(&self, name: &str) -> bool {
        self.section(name).is_some_and(Section::is_tesla)
    }

    /// Whether the kernel shows that its pointers have 32 bits. Only Fermi's code can.
    pub fn has_narrow_pointers(&self, name: &str) -> bool {
        let statements = self.section(name).into_iter().flat_map(|section| &section.statements);
        let mut accesses = statements.filter(|statement| memory::GENERIC.contains(&statement.opcode())).peekable();
        accesses.peek().is_some() && !accesses.any(|access| access.modifiers().any(|modifier| modifier == "E"))
    }

    pub fn kernel(&self, name: &str, setup: &Setup) -> Option<Result<Kernel, Error>> {
        Some(Lowering::new(self.section(name)?, setup).finish(self.units.clone()))
    }

    fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }
}
