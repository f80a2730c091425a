//! Lowers the matrix instructions of a warp: `mma`, `wmma`, `wgmma`, `ldmatrix`, `stmatrix` and `movmatrix`.

mod layout;
mod product;
mod transfer;
mod warpgroup;

use layout::Layout;
use ptx::Operand;

use super::copies::constant;
use super::emitter::Emitter;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, malformed};
use crate::{Collective, CollectiveKind, Fragment, Matrix, Op, Sparsity, Type, Value};

pub(super) const OPCODES: [&str; 6] = ["mma", "wgmma", "wmma", "ldmatrix", "stmatrix", "movmatrix"];

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    modifiers.ignore(|name| name == "sync" || name == "aligned");
    match instruction.opcode.as_str() {
        "mma" => product::lower(code, instruction, modifiers),
        "wgmma" => warpgroup::lower(code, instruction, modifiers),
        "wmma" if modifiers.take("mma") => product::lower(code, instruction, modifiers),
        "wmma" => transfer::tile(code, instruction, modifiers),
        "movmatrix" => transfer::transpose(code, instruction, modifiers),
        _ => transfer::rows(code, instruction, modifiers),
    }
}

/// An element's type. Types narrower than a byte exist only here.
#[derive(Clone, Copy, PartialEq)]
struct Element {
    ty: Type,
    bits: u32,
}

impl Element {
    fn named(name: &str) -> Option<Element> {
        let (ty, bits) = match name {
            "tf32" => (Type::Tf32, 32),
            "e4m3" => (Type::E4m3, 8),
            "e5m2" => (Type::E5m2, 8),
            "s4" => (Type::S8, 4),
            "u4" => (Type::U8, 4),
            "b1" => (Type::Pred, 1),
            "s8" | "u8" | "s32" | "f16" | "bf16" | "f32" | "f64" => Type::named(name).map(|ty| (ty, ty.bits()))?,
            _ => return None,
        };
        Some(Element { ty, bits })
    }
}

/// Whether a modifier says row-major or column-major.
fn is_row_major(name: &str) -> Option<bool> {
    ["row", "col"].contains(&name).then_some(name == "row")
}

impl Emitter<'_> {
    /// The whole warp meets, and does `matrix` if there is one.
    fn meet_whole_warp(&mut self, matrix: Option<Matrix>) {
        self.whole_warp(CollectiveKind::Matrix, matrix);
    }

    pub(super) fn synchronise_warp(&mut self) {
        self.whole_warp(CollectiveKind::Sync, None);
    }

    /// The stored and the missing elements of a row of A would take `row_bits` together.
    fn sparsity(&mut self, [metadata, selector]: [&Operand; 2], a: Element, row_bits: u32) -> Lowered<Sparsity> {
        let unit_bits = a.bits.clamp(8, 16);
        let units = row_bits / unit_bits / 2;
        let selector = constant(selector)?;
        // Four lanes have two bits for each of 32 units in each of two rows.
        if selector >= 32 / units {
            return malformed("the sparsity selector names no lanes");
        }
        Ok(Sparsity { metadata: self.word(metadata)?, selector, unit_bits, units })
    }

    fn whole_warp(&mut self, kind: CollectiveKind, matrix: Option<Matrix>) {
        let members = Some(self.constant(u32::MAX.into(), Type::U32).reg);
        self.emit(Op::Collective(Collective {
            kind,
            members,
            value: None,
            route: None,
            result: None,
            predicate: None,
            matrix: matrix.map(Box::new),
        }));
    }

    fn rearrange(&mut self, from: Fragment, to: Fragment) {
        self.meet_whole_warp(Some(Matrix { inputs: vec![from], product: None, sparsity: None, result: to }));
    }

    /// `resolve` is [`Emitter::input`] or [`Emitter::output`].
    fn fragment(
        &mut self,
        operand: &Operand,
        layout: &Layout,
        resolve: fn(&mut Self, &Operand, Type) -> Lowered<Value>,
        ty: Type,
    ) -> Lowered<Fragment> {
        let operands = if let Operand::Vector(operands) = operand { operands } else { std::slice::from_ref(operand) };
        let ty = if matches!(ty, Type::F32 | Type::F64) { ty } else { Type::U32 };
        layout.fragment(&operands.iter().map(|operand| resolve(self, operand, ty)).collect::<Result<Vec<_>, _>>()?)
    }
}
