//! `mma` and `wmma.mma`.

use super::layout::{Layout, MatrixRole, Shape};
use super::{Element, is_row_major};
use crate::lower::emitter::Emitter;
use crate::lower::operands;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal};
use crate::{Arithmetic, Matrix, Product, Rounding, Type};

/// A `wmma` fragment of halves has this many registers, whatever its shape.
pub(super) const HALF_REGISTERS: usize = 8;

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let is_wmma = instruction.opcode == "wmma";
    let mut shape = modifiers.take_map(Shape::named).ok_or(Refusal::Unsupported)?;
    let is_sparse = !is_wmma && (modifiers.take("sp") || modifiers.take("sp::ordered_metadata"));
    let whole = shape;
    shape.k >>= u16::from(is_sparse);
    let row_major = [(); 2].map(|()| modifiers.take_map(is_row_major) == Some(true));
    let half = Element { ty: Type::F16, bits: 16 };
    let [d, mut a, mut b, c] = match [(); 4].map(|()| modifiers.take_map(Element::named)) {
        [Some(d), Some(a), Some(b), Some(c)] => [d, a, b, c],
        [Some(d), Some(c), None, None] if is_wmma => [d, half, half, c],
        _ => return Err(Refusal::Unsupported),
    };
    let in_quads = !is_wmma && !is_sparse && a == half && shape == Shape { m: 8, n: 8, k: 4 };
    let is_known = in_quads || exists(shape, a, is_wmma) && (is_wmma || row_major == [true, false]);
    let step = if is_wmma && a.ty == Type::Tf32 { 4 } else { shape.k.into() };
    let arithmetic = arithmetic(modifiers, [d, a, b, c].map(|element| element.ty), in_quads, step)
        .filter(|_| is_known && a.bits == b.bits && (!is_sparse || shape.m == 16 && (4..=32).contains(&a.bits)))
        .ok_or(Refusal::Unsupported)?;
    modifiers.finish()?;
    if a.bits == 1 {
        (shape.k, a.bits, b.bits) = (shape.k / 32, 32, 32);
    }

    let layout = |role, element: Element| match in_quads {
        true => Layout::of_quads(role, row_major[usize::from(role == MatrixRole::B)], element.bits),
        false if is_sparse && role == MatrixRole::B => Layout::of(role, whole, element.bits),
        false => Layout::of(role, shape, element.bits),
    };
    let (result, sources, sparsity) = if is_sparse {
        let [result, sources @ .., metadata, selector] = operands::<6>(instruction)?;
        (result, sources, Some(code.sparsity([metadata, selector], a, u32::from(whole.k) * a.bits)?))
    } else {
        let [result, sources @ ..] = operands::<4>(instruction)?;
        (result, sources, None)
    };
    let mut inputs = Vec::new();
    for (operand, (role, element)) in
        sources.iter().zip([(MatrixRole::A, a), (MatrixRole::B, b), (MatrixRole::Accumulator, c)])
    {
        let registers = if is_wmma && role != MatrixRole::Accumulator && element == half { HALF_REGISTERS } else { 0 };
        let mut fragment =
            code.fragment(operand, &layout(role, element).repeated(registers), Emitter::input, element.ty)?;
        // Only the first copy counts.
        fragment.slots.truncate(fragment.size() / 32);
        inputs.push(fragment);
    }
    let result = code.fragment(result, &layout(MatrixRole::Accumulator, d), Emitter::output, d.ty)?;
    let product = Product { m: shape.m.into(), n: shape.n.into(), k: shape.k.into(), arithmetic };
    code.meet_whole_warp(Some(Matrix { inputs, product: Some(product), sparsity, result }));
    Ok(())
}

/// Whether the ISA has this shape for factors of this size.
pub(super) fn exists(Shape { m, n, k }: Shape, factor: Element, is_wmma: bool) -> bool {
    match (m, n, factor.bits) {
        (8, 8, 64) => k == 4,
        (8, 8, bits @ (1 | 4 | 8)) => u32::from(k) * bits == 128,
        (16, 8, 64) if !is_wmma => [4, 8, 16].contains(&k),
        (16, 8, bits) if !is_wmma => [128, 256].contains(&(u32::from(k) * bits)),
        (16, 16, 32) if is_wmma => k == 8,
        (16, 16, 8 | 16) | (8, 32, 8 | 16) | (32, 8, 8 | 16) if is_wmma => k == 16,
        _ => false,
    }
}

fn arithmetic(modifiers: &mut Modifiers, types: [Type; 4], in_quads: bool, step: usize) -> Option<Arithmetic> {
    use Type::{Bf16, E4m3, E5m2, F16, F32, F64, Pred, S8, S32, Tf32, U8};
    Some(match types {
        [result @ (F16 | F32), F16, F16, addend @ (F16 | F32)] if in_quads => Arithmetic::Single { addend, result },
        [result @ (F16 | F32), factors @ (F16 | Bf16 | Tf32), b, addend @ (F16 | F32)] if b == factors => {
            Arithmetic::Tensor { factors, addend, result, step }
        }
        [result @ (F16 | F32), a @ (E4m3 | E5m2), b @ (E4m3 | E5m2), addend] if addend == result => {
            Arithmetic::Widened { factors: [a, b], result }
        }
        [F64, F64, F64, F64] => {
            let modes = [("rz", Rounding::TowardZero), ("rm", Rounding::Down), ("rp", Rounding::Up)];
            modifiers.take("rn");
            Arithmetic::Double(modes.into_iter().find(|mode| modifiers.take(mode.0)).unwrap_or_default().1)
        }
        [S32, a @ (S8 | U8), b @ (S8 | U8), S32] => {
            Arithmetic::Integer { signed: [a == S8, b == S8], saturate: modifiers.take("satfinite") }
        }
        [S32, Pred, Pred, S32] if modifiers.take("popc") => {
            let differing = modifiers.take("xor");
            (differing || modifiers.take("and")).then_some(Arithmetic::Bits { differing })?
        }
        _ => return None,
    })
}
