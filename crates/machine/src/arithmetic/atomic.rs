//! The arithmetic of atomics on floats.

use ir::{AtomicOperation, Mode, Rounding, Type};

use super::double::with_nan_of;
use super::float::{extreme, sum};
use super::format::Format;

/// What the atomic leaves in memory. For shared memory a GPU runs ordinary instructions in a loop. Global memory has
/// an adder of its own, which flushes `f32` subnormals and leaves an `f64` NaN as it finds it.
pub(crate) fn combine_floats(operation: AtomicOperation, ty: Type, old: u64, operand: u64, is_shared: bool) -> u64 {
    if (operation, ty) == (AtomicOperation::Add, Type::F32) {
        let [a, b] = [old, operand].map(|bits| f32::from_bits(bits as u32));
        if [a, b, a + b].iter().all(|value| value.is_normal() || *value == 0.0) {
            return (a + b).to_bits().into();
        }
    }
    let mode = Mode { flush_subnormals: ty == Type::F32 && !is_shared, ..Mode::default() };
    let Some(format) = Format::of(ty.element(), mode) else {
        let untouched = [operand, old].into_iter().find(|&bits| !is_shared && f64::from_bits(bits).is_nan());
        return untouched.unwrap_or(with_nan_of([old, operand], f64::from_bits(old) + f64::from_bits(operand)));
    };
    let element = |position: u32| {
        let a = format.read(old >> position);
        let b = format.read(operand >> position);
        let result = match operation {
            AtomicOperation::Min => extreme(a, b, false),
            AtomicOperation::Max => extreme(a, b, true),
            _ => sum(a, b, Rounding::NearestEven),
        };
        format.write(result) << position
    };
    if ty.element() == ty { element(0) } else { element(0) | element(16) }
}
