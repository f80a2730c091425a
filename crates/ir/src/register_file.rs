//! Hands out the registers of a kernel under construction.

use rustc_hash::FxHashMap;

use crate::{NamedRegister, Preset, Reg, Value};

/// Far above what compilers emit, and low enough that a warp's registers fit in memory.
pub(crate) const MAX_REGISTERS: u32 = 1 << 20;

#[derive(Default)]
pub(crate) struct RegisterFile {
    pub count: u32,
    pub presets: Vec<(Reg, Preset)>,
    pub names: Vec<NamedRegister>,
    known: FxHashMap<Preset, Reg>,
}

impl RegisterFile {
    pub fn allocate(&mut self, wide: bool) -> Value {
        let reg = Reg(self.count);
        self.count += 1 + u32::from(wide);
        Value { reg, wide }
    }

    /// The one register that holds `preset`.
    pub fn preset(&mut self, preset: Preset) -> Reg {
        if let Some(&reg) = self.known.get(&preset) {
            return reg;
        }
        let reg = self.allocate(false).reg;
        self.presets.push((reg, preset));
        self.known.insert(preset, reg);
        reg
    }
}
