//! Changes to a sample that may make a comparison come out the other way.

use ir::Kernel;

use super::probe::Comparison;
use super::sample::{Input, Sample};

/// Zero, one, minus one, and nearly the largest.
const FLOATS: [i64; 4] = [0, 0x3f80_0000, 0xbf80_0000, 0x7e00_0000];
const MAX_INPUTS: usize = 6;

/// Some bits of the inputs that make one number.
struct Field {
    low: Input,
    high: Option<Input>,
    shift: u32,
    bits: u32,
}

/// Most comparisons set an input against something that it does not change, so moving it by the difference comes first.
/// A few small values serve for the rest.
pub fn samples(kernel: &Kernel, sample: &Sample, comparison: &Comparison) -> Vec<Sample> {
    let fields = fields(kernel, comparison);
    let attempt = |number: usize, field: &Field| {
        let word = |input| i64::from(sample.value(kernel, input));
        let whole = field.high.map_or(0, word) << 32 | word(field.low);
        let now = whole << (64 - field.shift - field.bits) >> (64 - field.bits);
        let moved = [now.wrapping_sub(comparison.difference), now.wrapping_add(comparison.difference)];
        let nearest =
            if field.bits < 32 { Some(moved[0]) } else { moved.into_iter().filter(|value| *value >= -1).min() };
        let value = match number {
            _ if comparison.is_float => *FLOATS.get(number)?,
            0..3 => nearest?.wrapping_add([0, 1, -1][number]),
            3 => moved[0].max(moved[1]),
            _ => [1, 0][number - 4],
        };
        let lowest = if matches!(field.low, Input::Word(_)) { -1 } else { 0 };
        if field.bits == 32 && !comparison.is_float && !(lowest..1 << 30).contains(&value) {
            return None;
        }
        let place = ((u64::MAX >> (64 - field.bits)) << field.shift) as i64;
        let whole = whole & !place | value << field.shift & place;
        let mut turned = sample.clone();
        turned.chosen.push((field.low, whole as u32));
        turned.chosen.extend(field.high.map(|high| (high, (whole >> 32) as u32)));
        Some(turned)
    };
    (0..6)
        .flat_map(|number| fields.iter().map(move |field| (number, field)))
        .filter_map(|(n, f)| attempt(n, f))
        .collect()
}

fn fields(kernel: &Kernel, comparison: &Comparison) -> Vec<Field> {
    let inputs: Vec<Input> = comparison.provenance.inputs().collect();
    let mut fields = Vec::new();
    for &low in inputs.iter().take(MAX_INPUTS) {
        let whole = Field { low, high: None, shift: 0, bits: 32 };
        let Input::Word(index) = low else {
            fields.push(whole);
            continue;
        };
        let narrow = kernel.parameters.iter().filter(|it| (1..3).contains(&it.size) && it.offset / 4 == index);
        let narrow = Vec::from_iter(narrow.map(|it| Field { shift: it.offset % 4 * 8, bits: 8 * it.size, ..whole }));
        match comparison.is_wide && inputs.contains(&Input::Word(index ^ 1)) {
            true if index % 2 == 1 => {}
            true => fields.push(Field { high: Some(Input::Word(index + 1)), bits: 64, ..whole }),
            false if narrow.is_empty() => fields.push(whole),
            false => fields.extend(narrow.into_iter().filter(|field| field.shift + field.bits <= 32)),
        }
    }
    fields
}
