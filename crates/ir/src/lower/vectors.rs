//! Registers of several elements. `v` is declared as `v.x`, `v.y` and so on, and a use of the whole becomes
//! `{v.x, v.y}`. A 128-bit register is a pair of 64-bit ones, which only moves, loads, stores and swaps can use.

use std::borrow::Cow;

use ptx::{Name, Operand, Variable};

use super::emitter::Emitter;
use super::scope::Binding;
use crate::Type;

/// Each element has two names.
const SELECTORS: [[&str; 2]; 4] = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];

/// The type and the number of the elements, if `variable` is such a register.
pub(super) fn elements(variable: &Variable) -> Option<(Type, usize)> {
    match (Type::named(&variable.ty), variable.vector) {
        (None, 1) if variable.ty == "b128" => Some((Type::U64, 2)),
        (Some(ty), length @ (2 | 4)) => Some((ty, length as usize)),
        _ => None,
    }
}

impl Emitter<'_> {
    pub(super) fn declare_vector(&mut self, variable: &Variable, ty: Type, length: usize) {
        let names: Vec<Name> = match variable.range {
            Some(count) => (0..count).map(|number| format!("{}{number}", variable.name).into()).collect(),
            None => vec![variable.name.clone()],
        };
        for name in names {
            for selectors in &SELECTORS[..length] {
                let register = Binding::Register(self.temporary(ty));
                self.scope().bindings.extend(selectors.map(|selector| (format!("{name}.{selector}").into(), register)));
            }
            self.scope().vectors.insert(name, length);
        }
    }

    pub(super) fn spell_out_vectors<'i>(&self, instruction: &'i ptx::Instruction) -> Cow<'i, ptx::Instruction> {
        let mut spelled = Cow::Borrowed(instruction);
        if !matches!(instruction.opcode.as_str(), "mov" | "ld" | "ldu" | "st" | "atom" | "tex") {
            return spelled;
        }
        for (index, operand) in instruction.operands.iter().enumerate() {
            let Operand::Name(name) = operand else { continue };
            let mut scopes = self.body.scopes.iter().rev().take_while(|scope| !scope.bindings.contains_key(name));
            if let Some(&length) = scopes.find_map(|scope| scope.vectors.get(name)) {
                let element = |[selector, _]: &[&str; 2]| Operand::Name(format!("{name}.{selector}").into());
                spelled.to_mut().operands[index] = Operand::Vector(SELECTORS[..length].iter().map(element).collect());
            }
        }
        if let Some(index) = instruction.modifiers.iter().position(|modifier| modifier == "b128") {
            spelled.to_mut().modifiers.splice(index..=index, ["v2".into(), "b64".into()]);
        }
        spelled
    }
}
