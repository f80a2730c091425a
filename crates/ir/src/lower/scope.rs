//! What the names in a function's body stand for.

use ptx::Name;
use rustc_hash::FxHashMap;

use crate::{Pc, Reg, Type, Value};

/// What the name of a register or a variable stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Binding {
    Register(Value),
    /// So many bytes from the start of the function's frame, or before it for an argument.
    Stack {
        offset: i32,
        size: u32,
    },
    /// An offset into the kernel's arguments.
    Argument(u32),
    Shared(u32),
    /// The address of a global or of a function.
    Absolute(u64),
}

/// Registers get their number when first named, so a range such as `%r<9000>` costs only what is used.
#[derive(Clone, Copy)]
pub(super) struct Declaration {
    pub count: u32,
    pub ty: Type,
}

/// The names that one pair of braces declares.
#[derive(Default)]
pub(super) struct NameScope {
    pub bindings: FxHashMap<Name, Binding>,
    pub ranges: FxHashMap<Name, Declaration>,
    /// Indices into the function's label table, which stand in for addresses until the function is complete.
    pub labels: FxHashMap<Name, Pc>,
    pub branch_targets: FxHashMap<Name, Vec<Name>>,
    /// Registers of several elements, with how many.
    pub vectors: FxHashMap<Name, usize>,
    /// Names of a kind that we do not model.
    pub unsupported: Vec<Name>,
}

impl NameScope {
    /// The range that holds `name`, which is its prefix and a number.
    pub fn range_of(&self, name: &str) -> Option<Declaration> {
        (name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..name.len()).find_map(|split| {
            let range = self.ranges.get(&name[..split])?;
            (name[split..].parse::<u32>().ok()? < range.count).then_some(*range)
        })
    }

    pub fn registers(&self) -> impl Iterator<Item = Reg> {
        self.bindings
            .values()
            .flat_map(|binding| match binding {
                Binding::Register(value) => Some(value.regs()),
                _ => None,
            })
            .flatten()
    }
}
