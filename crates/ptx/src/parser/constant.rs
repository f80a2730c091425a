//! Literals and constant expressions, folded as ptxas folds them. The rules are C's on 64-bit values, except that
//! `%` and `~` are unsigned, `?:` converts nothing, and integers never mix with floats.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::{Parser, Result, error};
use crate::Literal;
use crate::lexer::TokenKind;

#[derive(Clone, Copy)]
enum Value {
    Integer {
        bits: u64,
        signed: bool,
    },
    /// A `0f` literal keeps its exact bits, and takes no part in arithmetic.
    Single(u32),
    Double(f64),
}

const WARP_SIZE: Value = signed(32);

const fn signed(bits: u64) -> Value {
    Value::Integer { bits, signed: true }
}

const fn unsigned(bits: u64) -> Value {
    Value::Integer { bits, signed: false }
}

impl Parser<'_> {
    pub(super) fn at_constant(&self) -> bool {
        self.token.kind == TokenKind::Number
            || matches!(self.token.text, "(" | "+" | "-" | "!" | "~" | "WARP_SZ")
            || self.at_fraction()
    }

    /// At a number such as `.5`, which the lexer takes for a modifier.
    fn at_fraction(&self) -> bool {
        matches!(self.token.text.as_bytes(), [b'.', b'0'..=b'9', ..])
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        Ok(match self.conditional()? {
            Value::Integer { bits, .. } => Literal::Integer(bits as i64),
            Value::Single(bits) => Literal::Single(bits),
            Value::Double(value) => Literal::Double(value.to_bits()),
        })
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let position = self.token.position;
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => error(position, "expected an integer, found a floating-point number"),
        }
    }

    /// The `+8`, `+-8` or `-8` after a name, if it is there.
    pub(super) fn displacement(&mut self) -> Result<Option<i64>> {
        if self.eat("+") || self.at("-") { self.integer().map(Some) } else { Ok(None) }
    }

    /// One plain number, as directives take.
    pub(super) fn count<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let Some(Value::Integer { bits, .. }) = number(self.token.text) else { return self.expected("an integer") };
        let Ok(count) = T::try_from(bits) else {
            return self.expected(format_args!("an integer of at most {} bits", 8 * size_of::<T>()));
        };
        self.advance();
        Ok(count)
    }

    fn conditional(&mut self) -> Result<Value> {
        let condition = self.binary(0)?;
        let position = self.token.position;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(Self::conditional)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::conditional)?;
        select(condition, then, otherwise).map_or_else(|| error(position, mismatch("?")), Ok)
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Value> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.token.text).filter(|&level| level > floor) {
            let operator = self.advance();
            let right = self.nested(|parser| parser.binary(level))?;
            if matches!((operator.text, right), ("/" | "%", Value::Integer { bits: 0, .. })) {
                return error(operator.position, "division by zero");
            }
            let Some(value) = apply_binary(operator.text, left, right) else {
                return error(operator.position, mismatch(operator.text));
            };
            left = value;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Value> {
        let position = self.token.position;
        let operator = match self.token.text {
            "+" | "-" | "!" | "~" => self.advance().text,
            "(" => {
                self.advance();
                if !self.at(".s64") && !self.at(".u64") {
                    let value = self.nested(Self::conditional)?;
                    return self.expect(")").map(|()| value);
                }
                let cast = self.advance().text;
                self.expect(")")?;
                cast
            }
            _ => return self.primary(),
        };
        let operand = self.nested(Self::unary)?;
        apply_unary(operator, operand).map_or_else(|| error(position, mismatch(operator)), Ok)
    }

    fn primary(&mut self) -> Result<Value> {
        if self.at_fraction() {
            self.token = self.lexer.reread_as_number(self.token);
        }
        let value = match self.token.kind {
            TokenKind::Number => number(self.token.text),
            _ if self.at("WARP_SZ") => Some(WARP_SIZE),
            _ => return self.expected("a constant"),
        };
        let Some(value) = value else { return self.expected("a well-formed number of at most 64 bits") };
        self.advance();
        Ok(value)
    }
}

fn number(text: &str) -> Option<Value> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'f' | b'F', hex @ ..] if hex.len() == 8 => {
            return u32::from_str_radix(&text[2..], 16).ok().map(Value::Single);
        }
        [b'0', b'd' | b'D', hex @ ..] if hex.len() == 16 => {
            return u64::from_str_radix(&text[2..], 16).ok().map(f64::from_bits).map(Value::Double);
        }
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        bytes if bytes.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => {
            return text.parse().ok().map(Value::Double);
        }
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    let without_suffix = digits.strip_suffix('U');
    let bits = u64::from_str_radix(without_suffix.unwrap_or(digits), radix).ok()?;
    Some(Value::Integer { bits, signed: without_suffix.is_none() && i64::try_from(bits).is_ok() })
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

fn mismatch(operator: &str) -> String {
    format!("`{operator}` does not apply to constants of these types")
}

fn apply_unary(operator: &str, operand: Value) -> Option<Value> {
    Some(match (operator, operand) {
        ("+", _) => operand,
        ("-", Value::Integer { bits, signed }) => Value::Integer { bits: bits.wrapping_neg(), signed },
        ("-", Value::Double(value)) => Value::Double(-value),
        ("!", Value::Integer { bits, .. }) => signed((bits == 0).into()),
        ("~", Value::Integer { bits, .. }) => unsigned(!bits),
        (".s64", Value::Integer { bits, .. }) => signed(bits),
        (".u64", Value::Integer { bits, .. }) => unsigned(bits),
        _ => return None,
    })
}

fn apply_binary(operator: &str, left: Value, right: Value) -> Option<Value> {
    match (left, right) {
        (Value::Integer { bits: a, signed: a_signed }, Value::Integer { bits: b, signed: b_signed }) => {
            let both_signed = a_signed && b_signed;
            let usual = |bits| Value::Integer { bits, signed: both_signed };
            Some(match operator {
                "+" => usual(a.wrapping_add(b)),
                "-" => usual(a.wrapping_sub(b)),
                "*" => usual(a.wrapping_mul(b)),
                "/" if both_signed => signed((a as i64).wrapping_div(b as i64) as u64),
                "/" => unsigned(a / b),
                "%" => unsigned(a % b),
                "<<" => Value::Integer { bits: a.wrapping_shl(b as u32), signed: a_signed },
                ">>" if a_signed => signed((a as i64).wrapping_shr(b as u32) as u64),
                ">>" => unsigned(a.wrapping_shr(b as u32)),
                "&" => usual(a & b),
                "^" => usual(a ^ b),
                "|" => usual(a | b),
                "&&" => signed((a != 0 && b != 0).into()),
                "||" => signed((a != 0 || b != 0).into()),
                _ if both_signed => compare(operator, (a as i64).partial_cmp(&(b as i64)))?,
                _ => compare(operator, a.partial_cmp(&b))?,
            })
        }
        (Value::Double(a), Value::Double(b)) => match operator {
            "+" => Some(Value::Double(a + b)),
            "-" => Some(Value::Double(a - b)),
            "*" => Some(Value::Double(a * b)),
            "/" => Some(Value::Double(a / b)),
            _ => compare(operator, a.partial_cmp(&b)),
        },
        _ => None,
    }
}

fn compare(operator: &str, order: Option<Ordering>) -> Option<Value> {
    let holds = match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => order.is_none_or(Ordering::is_ne),
        "<" => order.is_some_and(Ordering::is_lt),
        ">" => order.is_some_and(Ordering::is_gt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    };
    Some(signed(holds.into()))
}

fn select(condition: Value, then: Value, otherwise: Value) -> Option<Value> {
    let Value::Integer { bits, .. } = condition else { return None };
    (discriminant(&then) == discriminant(&otherwise)).then_some(if bits != 0 { then } else { otherwise })
}
