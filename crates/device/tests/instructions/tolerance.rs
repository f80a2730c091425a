//! How far from a GPU's result an approximate instruction may be.

use std::f64::consts::PI;

use crate::form::Form;
use crate::inputs::Kind;

/// We give the exact result, rounded; a GPU's may be off by the error that the ISA states.
pub fn agrees(form: &Form, input: u64, recorded: u64, ours: u64) -> bool {
    let (kind @ Kind::Float { exponent, fraction }, copies) = Kind::named(form.type_of("d").unwrap()) else {
        panic!("only floats are approximate");
    };
    (0..copies).all(|copy| {
        let [input, recorded, ours] = [input, recorded, ours].map(|bits| bits >> (copy * kind.bits()) & kind.mask());
        if recorded == ours {
            return true;
        }
        let [Some((input, _)), Some((recorded, _)), Some((ours, last_place))] =
            [input, recorded, ours].map(|bits| finite(bits, exponent, fraction))
        else {
            return false;
        };
        (recorded - ours).abs() <= stated_error(form.text, fraction, input, ours, last_place) + last_place / 2.0
    })
}

fn stated_error(text: &str, fraction: u32, input: f64, result: f64, last_place: f64) -> f64 {
    // No relative bound can hold among subnormals, which get that of the smallest normal value.
    let relative = |power: f64| result.abs().max(last_place * f64::from(fraction).exp2()) * power.exp2();
    match (text.split('.').next().unwrap(), fraction) {
        // For `f64` the ISA states no error. This is the last place that the instruction computes.
        (_, 52) if text.contains(".ftz") => last_place * 32f64.exp2(),
        (_, 52) | ("rcp", _) => last_place,
        ("div" | "ex2", 23) => 2.0 * last_place,
        ("sqrt", _) => relative(-23.0),
        ("rsqrt", _) => relative(-22.9),
        ("lg2", _) if 0.5 < input && input < 2.0 => (-22f64).exp2(),
        ("lg2", _) => relative(-22.0),
        ("sin" | "cos", _) if input.abs() <= 2.0 * PI => (-20.5f64).exp2(),
        ("sin" | "cos", _) if input.abs() <= 100.0 * PI => (-14.7f64).exp2(),
        ("sin" | "cos", _) => 2.0,
        ("tanh", 23) => relative(-11.0),
        ("tanh", 10) => (-10.987f64).exp2(),
        ("tanh", 7) => (-8f64).exp2(),
        ("ex2", 10) => relative(-9.9),
        ("ex2", 7) => relative(-7.0),
        _ => panic!("no error is stated for {text}"),
    }
}

/// A finite float's value, and the worth of its last place.
fn finite(bits: u64, exponent: u32, fraction: u32) -> Option<(f64, f64)> {
    let top = (1 << exponent) - 1;
    let field = (bits >> fraction) as i32 & top;
    let last_place = f64::from(field.max(1) - top / 2 - fraction as i32).exp2();
    let significand = bits % (1 << fraction) + (u64::from(field != 0) << fraction);
    let sign = if bits >> (exponent + fraction) == 0 { 1.0 } else { -1.0 };
    (field != top).then_some((sign * significand as f64 * last_place, last_place))
}
