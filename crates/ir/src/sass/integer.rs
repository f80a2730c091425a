//! Moves, conversions and integer arithmetic.

use super::flags::{A, B, C, Sum};
use super::lowering::Lowering;
use super::operand::{Operand, integer_type};
use super::storage::narrowed;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Comparison, Compute, InitialValue, Op, Operation, Reg, Special, Type, Value};

pub(super) fn lower(code: &mut Lowering, opcode: &str, modifiers: &mut Modifiers) -> Option<Lowered> {
    Some(match opcode {
        "MOV" | "MVI" | "MVC" | "A2R" => code.copy_operand(modifiers),
        "S2R" => code.special(),
        "I2I" => code.convert(modifiers),
        "IADD" | "ADA" | "ISCADD" => code.add(opcode == "ISCADD", modifiers),
        "IMUL" | "IMAD" => code.multiply(opcode == "IMAD", modifiers),
        "IMIN" | "IMAX" | "IMNMX" | "ISAD" => code.extreme(opcode, modifiers),
        _ => return None,
    })
}

/// A term of a sum, and whether it is subtracted.
type Term = (Reg, bool);

impl Lowering<'_> {
    /// With no modifier, Tesla's integers are unsigned and Fermi's signed.
    pub fn integer_type(&self, modifiers: &mut Modifiers) -> Type {
        modifiers.take_map(integer_type).unwrap_or(if self.section.is_tesla() { Type::U32 } else { Type::S32 })
    }

    fn copy_operand(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let [to, from] = self.operands()?;
        let value = self.read(&from, ty)?;
        self.write(&to, value)
    }

    fn special(&mut self) -> Lowered {
        let [to, name] = &self.statement().operands[..] else { return malformed("`S2R` takes 2 operands") };
        let [to] = self.exactly(std::slice::from_ref(to))?;
        let upper = name.to_ascii_uppercase();
        let (vector, axis) = match upper.split_at_checked(upper.len().saturating_sub(2)) {
            Some((vector, "_X" | ".X")) => (vector, Some(0)),
            Some((vector, "_Y" | ".Y")) => (vector, Some(1)),
            Some((vector, "_Z" | ".Z")) => (vector, Some(2)),
            _ => (upper.as_str(), None),
        };
        let lane_mask = |below, own, above| Special::LaneMask { below, own, above };
        let special = match (vector, axis) {
            ("SR1" | "SR_CLOCKLO" | "SR_CLOCKHI", None) => {
                let time = self.file.allocate(true);
                self.emit(Op::Clock(time));
                return self.write(&to, if vector == "SR_CLOCKHI" { time.reg.high() } else { time.reg });
            }
            ("SR_TID", Some(axis)) => Special::ThreadIndex(axis),
            ("SR_NTID", Some(axis)) => Special::BlockSize(axis),
            ("SR_CTAID", Some(axis)) => Special::BlockIndex(axis),
            ("SR_NCTAID", Some(axis)) => Special::GridSize(axis),
            ("SR_LANEID", None) => Special::Lane,
            ("SR_EQMASK", None) => lane_mask(false, true, false),
            ("SR_LTMASK", None) => lane_mask(true, false, false),
            ("SR_LEMASK", None) => lane_mask(true, true, false),
            ("SR_GTMASK", None) => lane_mask(false, false, true),
            ("SR_GEMASK", None) => lane_mask(false, true, true),
            _ => return Err(Refusal::Undefined(format!("the special register `{name}`"))),
        };
        let value = self.file.initial_value(InitialValue::Special(special));
        self.write(&to, value)
    }

    fn convert(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let to_type = self.integer_type(modifiers);
        let from_type = self.integer_type(modifiers);
        let from_type = if modifiers.take("BEXT") { narrowed(from_type, 1) } else { from_type };
        let [to, from] = self.operands()?;
        let value = self.read(&from, from_type)?;
        // A magnitude is never negative.
        let is_signed = (from_type.is_signed() || from.negated) && !from.absolute;
        let clamps = modifiers.take("SAT");
        let result = self.fresh();
        let operation = Operation::Convert { from: if is_signed { Type::S32 } else { Type::U32 } };
        let mut compute = Compute::new(operation, to_type, Value::word(result), &[Value::word(value)]);
        compute.mode.saturate = clamps;
        self.emit_if(None, Op::Compute(compute));
        let result = self.field(result, 0, to_type);
        self.write(&to, result)
    }

    fn term(&mut self, operand: Operand, ty: Type) -> Lowered<Term> {
        Ok((self.read(&Operand { negated: false, ..operand }, ty)?, operand.negated))
    }

    /// The flags whose carry a sum takes in.
    fn carry_in(&self, modifiers: &mut Modifiers) -> Option<u32> {
        modifiers
            .take_map(|modifier| if modifier == "X" { Some(0) } else { modifier.strip_prefix("CARRY")?.parse().ok() })
    }

    fn add(&mut self, scales: bool, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let carry_in = self.carry_in(modifiers);
        if scales {
            let [to, a, b, shift] = self.operands()?;
            let (a, subtracted) = self.term(a, ty)?;
            let b = self.term(b, ty)?;
            let shift = self.read(&shift, ty)?;
            let scaled = self.apply(Operation::ShiftLeft, &[a, shift]);
            return self.sum(&to, [(scaled, subtracted), b], carry_in);
        }
        let [to, a, b] = self.operands()?;
        let terms = [self.term(a, ty)?, self.term(b, ty)?];
        self.sum(&to, terms, carry_in)
    }

    /// Subtraction adds the complement, and a carry of one unless another comes in.
    fn sum(&mut self, to: &Operand, terms: [Term; 2], carry_in: Option<u32>) -> Lowered {
        if let ([(a, false), (b, subtracted)], None, None) = (terms, carry_in, self.sets_flags) {
            let result = self.apply(if subtracted { Operation::Sub } else { Operation::Add }, &[a, b]);
            return self.write_value(to, result);
        }
        if terms.iter().all(|(_, subtracted)| *subtracted) {
            return Err(Refusal::Unsupported);
        }
        let [a, b] =
            terms.map(|(term, subtracted)| if subtracted { self.apply(Operation::Not, &[term]) } else { term });
        let earlier = carry_in.map(|number| self.flags(number));
        let carry_in = earlier.map_or_else(|| self.word((terms[0].1 || terms[1].1).into()), |flags| flags.carry);
        let ty = if self.is_half(to) { Type::S16 } else { Type::S32 };
        let result = self.fresh();
        let carry = self.fresh();
        let mut compute =
            Compute::new(Operation::AddWithCarry, ty, Value::word(result), &[a, b, carry_in].map(Value::word));
        compute.outputs.push(Value::word(carry));
        self.emit_if(None, Op::Compute(compute));
        if self.sets_flags.is_some() {
            let inputs = [self.apply(Operation::TruthTable(!(A ^ B) & (A ^ C)), &[a, b, result]), self.word(0)];
            let overflow = self.typed(Operation::Compare(Comparison::LESS), ty, &inputs);
            let zero_so_far = earlier.filter(|_| !self.section.is_tesla()).map(|flags| flags.zero);
            self.set_flags(to, result, Some(Sum { carry, overflow, zero_so_far }));
        }
        self.write_value(to, result)
    }

    fn multiply(&mut self, adds: bool, modifiers: &mut Modifiers) -> Lowered {
        let width = |name: &str| match name {
            "U24" | "S24" => Some((24, name == "S24")),
            _ => integer_type(name).map(|ty| (ty.bits(), ty.is_signed())),
        };
        let first = modifiers.take_map(width).unwrap_or((32, true));
        let second = modifiers.take_map(width).unwrap_or(if self.section.is_tesla() { first } else { (32, true) });
        let high = modifiers.take("HI");
        let carry_in = if adds { self.carry_in(modifiers) } else { None };
        let (to, a, b, addend) = match adds {
            true => self.operands().map(|[to, a, b, c]| (to, a, b, Some(c)))?,
            false => self.operands().map(|[to, a, b]| (to, a, b, None))?,
        };
        let (x, x_negated) = self.factor(a, first)?;
        let (y, y_negated) = self.factor(b, second)?;
        let product = if high {
            let factors = [(x, first.1), (y, second.1)].map(|(low, signed)| {
                let extension = self.bits(low, 31, signed.into(), signed);
                self.pair([low, extension])
            });
            let whole = self.file.allocate(true);
            self.emit_if(None, Op::Compute(Compute::new(Operation::Mul, Type::U64, whole, &factors)));
            // The high half of a product of 48 bits.
            let inputs = [whole.reg, whole.reg.high(), self.word(if first.0 == 24 { 16 } else { 32 })];
            self.apply(Operation::FunnelShift { left: false, wrap: false }, &inputs)
        } else {
            self.apply(Operation::Mul, &[x, y])
        };
        let addend = match addend {
            Some(addend) => self.term(addend, Type::U32)?,
            None if x_negated == y_negated => return self.write(&to, product),
            None => (self.word(0), false),
        };
        self.sum(&to, [(product, x_negated != y_negated), addend], carry_in)
    }

    fn factor(&mut self, operand: Operand, (bits, signed): (u32, bool)) -> Lowered<Term> {
        let ty = if signed { Type::S32 } else { Type::U32 };
        let (value, negated) = self.term(operand, if bits == 16 { narrowed(ty, 2) } else { ty })?;
        Ok((if bits == 24 { self.bits(value, 0, 24, signed) } else { value }, negated))
    }

    /// Whatever is made of the smaller and the greater of two values.
    fn extreme(&mut self, opcode: &str, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let (to, pair, third) = match opcode {
            "IMIN" | "IMAX" => self.operands().map(|[to, a, b]| (to, [a, b], None))?,
            _ => self.operands().map(|[to, a, b, c]| (to, [a, b], Some(c)))?,
        };
        let pair = self.read_all(pair, ty)?;
        let [least, most] = [Operation::Min, Operation::Max].map(|operation| self.typed(operation, ty, &pair));
        let result = match (opcode, third.map(|third| self.read(&third, Type::U32)).transpose()?) {
            ("IMIN", _) => least,
            (_, None) => most,
            ("IMNMX", Some(wants_least)) => self.apply(Operation::Select, &[least, most, wants_least]),
            (_, Some(addend)) => {
                let distance = self.apply(Operation::Sub, &[most, least]);
                return self.sum(&to, [(distance, false), (addend, false)], None);
            }
        };
        self.write(&to, result)
    }
}
