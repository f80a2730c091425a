//! Turns a function of one lane's inputs into an instruction for warps.

use ir::Compute;
use multiversion::multiversion;

use super::Places;
use crate::registers::{Mask, Row, WARP_SIZE, lanes};

/// A computation, chosen once for its instruction. It is given a mask for each warp.
pub(crate) type Lanewise = Box<dyn Fn(&mut [Row], &Places, &[Mask]) + Send + Sync>;

/// Whether the output has 64 bits, and whether each input has.
type Widths<const N: usize> = (bool, [bool; N]);

/// For 32-bit operands. The function runs for every lane, in vector instructions, so no input may make it panic.
pub(super) fn words<const N: usize>(
    compute: &Compute,
    function: impl Fn([u32; N]) -> u32 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    widths::<N>(compute)?;
    Some(Box::new(move |rows, places, masks| sweep_words(rows, places, masks, function)))
}

/// The same for operands of any width. An input of one word has zeros above it.
pub(super) fn wide<const N: usize>(
    compute: &Compute,
    function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
) -> Option<Lanewise> {
    let widths = widths(compute)?;
    Some(Box::new(move |rows, places, masks| sweep_wide(rows, places, masks, widths, function)))
}

/// For functions that vector instructions cannot speed up, and which therefore run for the active lanes only.
pub(super) fn one_by_one<const N: usize>(
    compute: &Compute,
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Option<Lanewise> {
    let (is_wide, are_wide) = widths::<N>(compute)?;
    Some(Box::new(move |rows, places, masks| {
        for thread in threads(masks) {
            let result = function(std::array::from_fn(|input| places.get(rows, input, are_wide[input], thread)));
            places.set(rows, 0, is_wide, thread, result);
        }
    }))
}

/// The warp and the lane of each.
pub(crate) fn threads(masks: &[Mask]) -> impl Iterator<Item = (usize, usize)> {
    masks.iter().enumerate().flat_map(|(warp, mask)| lanes(*mask).map(move |lane| (warp, lane)))
}

/// Whether [`words`] will do, which is several times as fast as [`wide`].
pub(super) fn is_narrow(compute: &Compute) -> bool {
    compute.inputs.iter().chain(&compute.outputs).all(|value| !value.wide)
}

fn widths<const N: usize>(compute: &Compute) -> Option<Widths<N>> {
    let inputs: [ir::Value; N] = compute.inputs[..].try_into().ok()?;
    Some((compute.outputs.first()?.wide, inputs.map(|input| input.wide)))
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
fn sweep_words<const N: usize, F: Fn([u32; N]) -> u32>(rows: &mut [Row], places: &Places, masks: &[Mask], function: F) {
    for (warp, &mask) in masks.iter().enumerate().filter(|(_, mask)| **mask != 0) {
        let inputs: [&Row; N] = std::array::from_fn(|input| &rows[places.inputs[input][0].of(warp)]);
        let mut results = Row::splat(0);
        for (lane, result) in results.0.iter_mut().enumerate() {
            *result = function(std::array::from_fn(|input| inputs[input][lane]));
        }
        rows[places.outputs[0][0] as usize + warp].blend(mask, &results);
    }
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
fn sweep_wide<const N: usize, F: Fn([u64; N]) -> u64>(
    rows: &mut [Row],
    places: &Places,
    masks: &[Mask],
    (is_wide, are_wide): Widths<N>,
    function: F,
) {
    const ZEROS: &Row = &Row([0; WARP_SIZE]);
    for (warp, &mask) in masks.iter().enumerate().filter(|(_, mask)| **mask != 0) {
        let inputs: [(&Row, &Row); N] = std::array::from_fn(|input| {
            let [low, high] = places.inputs[input];
            (&rows[low.of(warp)], if are_wide[input] { &rows[high.of(warp)] } else { ZEROS })
        });
        let mut results = [Row::splat(0); 2];
        for lane in 0..WARP_SIZE {
            let input = |index: usize| u64::from(inputs[index].0[lane]) | u64::from(inputs[index].1[lane]) << 32;
            let result = function(std::array::from_fn(input));
            (results[0].0[lane], results[1].0[lane]) = (result as u32, (result >> 32) as u32);
        }
        let [low, high] = places.outputs[0];
        rows[low as usize + warp].blend(mask, &results[0]);
        if is_wide {
            rows[high as usize + warp].blend(mask, &results[1]);
        }
    }
}
