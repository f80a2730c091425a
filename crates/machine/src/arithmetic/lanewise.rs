//! Turns a function of one lane's inputs into an instruction for a warp.

use ir::{Compute, Value};
use multiversion::multiversion;

use crate::registers::{Mask, Registers, Row, WARP_SIZE, lanes};

/// A computation on the lanes of a mask, chosen once for its instruction.
pub(crate) type Lanewise = Box<dyn Fn(&mut Registers, Mask) + Send + Sync>;

/// For 32-bit operands. The function runs for every lane, in vector instructions, so no input may make it panic.
pub(super) fn words<const N: usize>(
    compute: &Compute,
    function: impl Fn([u32; N]) -> u32 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    let (output, inputs) = operands(compute)?;
    Some(Box::new(move |registers, mask| sweep_words(registers, mask, output, &inputs, function)))
}

/// The same for operands of any width. An input of one word has zeros above it.
pub(super) fn wide<const N: usize>(
    compute: &Compute,
    function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    let (output, inputs) = operands(compute)?;
    Some(Box::new(move |registers, mask| sweep_wide(registers, mask, output, &inputs, function)))
}

/// For functions that vector instructions cannot speed up, and which therefore run for the active lanes only.
pub(super) fn one_by_one<const N: usize>(
    compute: &Compute,
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Option<Lanewise> {
    let (output, inputs) = operands::<N>(compute)?;
    Some(Box::new(move |registers, mask| {
        for lane in lanes(mask) {
            registers.set(output, lane, function(std::array::from_fn(|input| registers.get(inputs[input], lane))));
        }
    }))
}

fn operands<const N: usize>(compute: &Compute) -> Option<(Value, [Value; N])> {
    Some((*compute.outputs.first()?, compute.inputs[..].try_into().ok()?))
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
fn sweep_words<const N: usize, F: Fn([u32; N]) -> u32>(
    registers: &mut Registers,
    mask: Mask,
    output: Value,
    inputs: &[Value; N],
    function: F,
) {
    let rows = inputs.map(|input| &registers[input.reg]);
    let mut results = Row::splat(0);
    for (lane, result) in results.0.iter_mut().enumerate() {
        *result = function(std::array::from_fn(|input| rows[input][lane]));
    }
    registers.write(output.reg, mask, &results);
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
fn sweep_wide<const N: usize, F: Fn([u64; N]) -> u64>(
    registers: &mut Registers,
    mask: Mask,
    output: Value,
    inputs: &[Value; N],
    function: F,
) {
    const ZEROS: &Row = &Row([0; WARP_SIZE]);
    let rows =
        inputs.map(|input| (&registers[input.reg], if input.wide { &registers[input.reg.high()] } else { ZEROS }));
    let mut results = [Row::splat(0); 2];
    for lane in 0..WARP_SIZE {
        let result = function(std::array::from_fn(|i| u64::from(rows[i].0[lane]) | u64::from(rows[i].1[lane]) << 32));
        (results[0].0[lane], results[1].0[lane]) = (result as u32, (result >> 32) as u32);
    }
    for (reg, row) in output.regs().zip(&results) {
        registers.write(reg, mask, row);
    }
}
