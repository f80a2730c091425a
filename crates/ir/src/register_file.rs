//! Hands out the registers of a kernel under construction.

use rustc_hash::FxHashMap;

use crate::{InitialValue, NamedRegister, Reg, Value};

/// Far above what compilers emit, and low enough that a warp's registers fit in memory.
pub(crate) const MAX_REGISTERS: u32 = 1 << 20;

/// The registers that a kernel has been given so far.
#[derive(Default)]
pub(crate) struct RegisterFile {
    pub count: u32,
    pub initial_values: Vec<(Reg, InitialValue)>,
    pub names: Vec<NamedRegister>,
    known: FxHashMap<InitialValue, Reg>,
}

impl RegisterFile {
    pub fn allocate(&mut self, wide: bool) -> Value {
        let reg = Reg(self.count);
        self.count += 1 + u32::from(wide);
        Value { reg, wide }
    }

    /// The one register that holds `initial_value`.
    pub fn initial_value(&mut self, initial_value: InitialValue) -> Reg {
        if let Some(&reg) = self.known.get(&initial_value) {
            return reg;
        }
        let reg = self.allocate(false).reg;
        self.initial_values.push((reg, initial_value));
        self.known.insert(initial_value, reg);
        reg
    }
}
