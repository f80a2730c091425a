//! Which shape of block a kernel is meant for, as far as its code tells.

use ir::Special;
use machine::ALL_LANES;

use super::candidate::Candidate;
use super::probe::{Analysis, Trace};
use super::sample::{Sample, Shape};

pub const USUAL: Shape = [256, 1, 1];

const ROWS: &[Shape] = &[USUAL, [128, 1, 1], [64, 1, 1], [32, 1, 1], [16, 1, 1], [8, 1, 1], [4, 1, 1]];
#[rustfmt::skip]
const TILES: &[Shape] = &[
    [32, 8, 1], [32, 4, 1], [32, 2, 1], [16, 16, 1], [16, 8, 1], [16, 4, 1], [8, 8, 1], [16, 2, 1], [8, 4, 1],
    [4, 8, 1], [4, 4, 1], [2, 16, 1],
];
#[rustfmt::skip]
const BOXES: &[Shape] = &[
    [32, 4, 2], [16, 4, 4], [8, 8, 4], [32, 2, 2], [16, 4, 2], [8, 8, 2], [8, 4, 4], [16, 2, 2], [8, 4, 2], [4, 4, 4],
    [8, 2, 2], [4, 4, 2], [4, 2, 2], [2, 2, 2],
];

/// The shapes that have as many dimensions as the kernel reads, and that its launch bounds allow.
fn plausible(analysis: &Analysis, rows: &[Shape]) -> Vec<Shape> {
    let limit = analysis.kernel.max_threads;
    let mut shapes = match [1, 2].map(|axis| analysis.reads(Special::ThreadIndex(axis))) {
        [_, true] => BOXES.to_vec(),
        [true, _] => TILES.to_vec(),
        _ => rows.to_vec(),
    };
    shapes.retain(|shape| limit.is_none_or(|limit| shape.iter().product::<u32>() <= limit));
    shapes
}

/// The first shape that the code does not contradict: by a store past a shared array, or by two rows of threads that
/// store to one address. That leaves several full warps unless the kernel cannot be meant for them.
pub fn likeliest(analysis: &mut Analysis) -> Shape {
    let bound = analysis.kernel.max_threads.filter(|threads| (1..=1024).contains(threads));
    let rows = Vec::from_iter(bound.map(|threads| [threads, 1, 1]).into_iter().chain(ROWS.iter().copied()));
    let shapes = plausible(analysis, &rows);
    shapes.iter().find(|shape| fits(analysis, **shape)).or(shapes.first()).copied().unwrap_or(rows[0])
}

fn fits(analysis: &mut Analysis, shape: Shape) -> bool {
    let sample = Sample::new(shape);
    let mut probe = |warp| analysis.probe(&sample, warp);
    let first_warps = if sample.has_rows() { 0..sample.warps().min(2) } else { 0..0 };
    let traces = Vec::from_iter(first_warps.map(&mut probe));
    !rows_overlap(&traces) && !probe(sample.warps() - 1).overflows
}

/// Rows that overlap in part are too long for their array. Rows that coincide are just not told apart.
fn rows_overlap(traces: &[Trace]) -> bool {
    let mut stores = traces.iter().take(1).flat_map(|trace| trace.stores.keys());
    stores.any(|pc| {
        let rows = Vec::from_iter(traces.iter().filter_map(|trace| trace.stores.get(pc)).flatten());
        rows.iter().any(|row| rows.iter().any(|other| row != other && row.iter().any(|at| other.contains(at))))
    })
}

/// A shape of whole warps in which all these calls are still made, and no mask is wrong. Each comes with the sample that
/// showed it wrong. A kernel that reads only x is taken to have rows if a mask seems made for them.
pub fn that_suits(analysis: &mut Analysis, wrong_masks: &[(Candidate, &Sample)]) -> Option<Shape> {
    let are_partial = wrong_masks.iter().all(|(candidate, _)| candidate.value != u64::from(ALL_LANES));
    let shapes = plausible(analysis, if are_partial { TILES } else { &[] });
    let mut suits = |shape: Shape| {
        let is_right = |(candidate, sample): &(Candidate, &Sample)| {
            let sample = Sample { shape, ..Sample::clone(sample) };
            let traces = Vec::from_iter((0..sample.warps()).map(|warp| analysis.probe_again(&sample, warp)));
            let mut seen = traces.iter().flat_map(|trace| &trace.candidates);
            traces.iter().any(|trace| trace.collectives.contains(&candidate.at[0]))
                && !seen.any(|it| it.rule.is_wrong_mask() && it.doubt.is_none())
        };
        shape.iter().product::<u32>() % 32 == 0 && wrong_masks.iter().all(is_right) && fits(analysis, shape)
    };
    shapes.into_iter().find(|shape| !wrong_masks.is_empty() && suits(*shape))
}
