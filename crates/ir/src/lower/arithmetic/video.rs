//! The video instructions: scalar (`vadd`), on two halves (`vadd2`) and on four bytes (`vadd4`).

use ptx::Operand;

use super::Lowering;
use super::integer::integer_type;
use crate::Type::U32;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Combine, Mode, Operation, Value, Video, VideoOperation};

/// What follows the dot in `%r1.b3` or `%r1.h10`.
struct Selector {
    bits: u32,
    /// The parts it names, lowest first.
    parts: Vec<u32>,
}

/// Parts an operand from its selector, and drops any minus sign.
fn split_selector(operand: &Operand) -> (Operand, Option<Selector>) {
    let (Operand::Name(name) | Operand::Minus(name)) = operand else { return (operand.clone(), None) };
    let selected = name.rsplit_once('.').and_then(|(register, selector)| {
        let (letter, digits) = selector.split_at_checked(1)?;
        let bits = [("b", 8), ("h", 16)].into_iter().find(|known| known.0 == letter)?.1;
        let parts = digits.chars().rev().map(|digit| digit.to_digit(64 / bits)).collect::<Option<_>>()?;
        Some((Operand::Name(register.into()), Some(Selector { bits, parts })))
    });
    selected.unwrap_or((Operand::Name(name.clone()), None))
}

impl Lowering<'_, '_> {
    pub(super) fn video(&mut self, opcode: &str) -> Lowered {
        let (stem, bits) = match (opcode.strip_suffix('2'), opcode.strip_suffix('4')) {
            (Some(stem), _) => (stem, 16),
            (_, Some(stem)) => (stem, 8),
            _ => (opcode, 32),
        };
        let operation = match stem {
            "vadd" => VideoOperation::Add,
            "vsub" => VideoOperation::Sub,
            "vabsdiff" => VideoOperation::Distance,
            "vmin" => VideoOperation::Min,
            "vmax" => VideoOperation::Max,
            "vset" => VideoOperation::Compare(self.comparison()?),
            "vavrg" if bits < 32 => VideoOperation::Average,
            "vshl" if bits == 32 => VideoOperation::ShiftLeft,
            "vshr" if bits == 32 => VideoOperation::ShiftRight,
            "vmad" if bits == 32 => self.multiply_add(),
            _ => return Err(Refusal::Unsupported),
        };
        let signed_result = stem != "vset" && self.either("s32", "u32")?;
        let signed = [self.either("s32", "u32")?, self.either("s32", "u32")?];
        let wrap = if matches!(stem, "vshl" | "vshr") { Some(self.either("wrap", "clamp")?) } else { None };
        let mode = Mode { saturate: self.modifiers.take("sat"), ..Mode::default() };
        let combine = self.choice(&[("add", Combine::Add), ("min", Combine::Min), ("max", Combine::Max)]);

        let (destination, written) = self.instruction.operands.first().map_or((Operand::Sink, None), split_selector);
        let has_third = bits < 32 || stem == "vmad" || combine.is_some() || written.is_some();
        let (_, sources) = self.split(2 + usize::from(has_third))?;
        let (registers, selectors): (Vec<_>, Vec<_>) = sources.iter().map(split_selector).unzip();
        let [a, b, c] = self.inputs(&registers, [U32; 3])?;
        let a_parts = self.select([a, b], 0, selectors[0].as_ref(), bits, signed[0])?;
        let mut b_parts = self.select([a, b], 1, selectors[1].as_ref(), bits, signed[1])?;
        if let Some(wrap) = wrap {
            b_parts = self.within_word(b_parts, wrap);
        }

        let Selector { bits: result_bits, parts } =
            written.unwrap_or(Selector { bits, parts: (0..32 / bits).collect() });
        let fits = if bits == 32 { parts.len() == 1 } else { result_bits == bits };
        if !fits || parts.iter().any(|part| part * result_bits >= 32) {
            return malformed(format!("`{opcode}` cannot write that part of its destination"));
        }
        let video = Video {
            operation,
            parts: signed.map(|signed| integer_type(signed, bits)),
            mask: parts.iter().fold(0, |mask, part| mask | 1 << part),
            combine: combine.unwrap_or(Combine::Merge),
        };
        let d = self.code.output(&destination, U32)?;
        self.emit_with(
            mode,
            Operation::Video(video),
            integer_type(signed_result, result_bits),
            d,
            &[a_parts, b_parts, c],
        )
    }

    fn multiply_add(&mut self) -> VideoOperation {
        let negated = |index| matches!(self.instruction.operands.get(index), Some(Operand::Minus(_)));
        VideoOperation::MulAdd {
            negate_product: negated(1) != negated(2),
            negate_addend: negated(3),
            plus_one: self.modifiers.take("po"),
            shift: self.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0),
        }
    }

    /// The parts that one source names: a scalar instruction's from that source, the others' from both.
    fn select(
        &mut self,
        both: [Value; 2],
        own: usize,
        selector: Option<&Selector>,
        bits: u32,
        signed: bool,
    ) -> Lowered<Value> {
        let Some(Selector { bits: size, parts }) = selector else { return Ok(both[own]) };
        match parts[..] {
            [part] if bits == 32 && part * size < 32 => {
                Ok(self.field(integer_type(signed, 32), both[own], part * size, *size))
            }
            _ if *size == bits && parts.len() as u32 * bits == 32 => {
                let bytes = parts.iter().flat_map(|part| part * bits / 8..(part + 1) * bits / 8);
                let nibbles = self.word(bytes.rev().fold(0, |nibbles, byte| nibbles << 4 | byte));
                Ok(self.step(Operation::Permute, U32, &[both[0], both[1], nibbles]))
            }
            _ => malformed(format!("`{}` cannot read that part of a source", self.instruction.opcode)),
        }
    }
}
