//! The usual matrix instructions, by tables that say where each element is. The plain step defines their results.

use ir::{Arithmetic, Fragment, Matrix, Product, Reg, Type};

use super::shapes::Shapes;
use super::slots::{Slot, Slots};
use super::tensor::{self, MAX_ELEMENTS};
use super::values::{Values, Writers};
use crate::arithmetic::single_of_half;
use crate::simd::Simd;
use crate::{Row, WARP_SIZE};

/// How many rows of input an instruction may have. The last is all zeros.
const ROWS: usize = 32;
const WORDS: usize = ROWS * WARP_SIZE;
const ZERO_HALF: u16 = 2 * WORDS as u16 - 1;

/// One matrix instruction. Its tables count the halves, or the words, of all its input rows.
pub(super) struct MatrixPlan {
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    work: Work,
}

enum Work {
    /// For each output, where its halves come from; `Err` names an earlier output that is the same.
    Rearrange(Vec<Result<[u16; 2 * WARP_SIZE], usize>>),
    /// Where the elements of A, B and C are, and which element each lane of each output gets.
    Multiply { product: Product, factors: Type, step: usize, sources: [Vec<u16>; 3], results: Vec<u16> },
}

/// Room for one warp's operands.
pub(super) struct Workspace {
    words: [u32; WORDS],
    matrices: [[f32; MAX_ELEMENTS]; 3],
}

impl Workspace {
    pub fn new() -> Box<Workspace> {
        Box::new(Workspace { words: [0; _], matrices: [[0.0; _]; _] })
    }
}

impl MatrixPlan {
    pub fn of(matrix: &Matrix, slots: &Slots) -> Option<MatrixPlan> {
        let inputs: Vec<Reg> = matrix.inputs.iter().flat_map(Fragment::regs).collect();
        let fragments = || matrix.inputs.iter().chain([&matrix.result]);
        if inputs.len() >= ROWS || !fragments().all(|fragment| matches!(fragment.bits, 16 | 32)) {
            return None;
        }
        let work = match (matrix.product, &matrix.inputs[..]) {
            (None, [from]) => Work::Rearrange(rearrangement(&first_halves(from, &inputs), &matrix.result)),
            (Some(product @ Product { m, n, k, arithmetic }), [a, b, c]) => {
                let Arithmetic::Tensor { factors, addend: Type::F32, result: Type::F32, step } = arithmetic else {
                    return None;
                };
                if [a, b, c].map(Fragment::size) != [m * k, k * n, m * n] || !tensor::can_multiply(&product, step) {
                    return None;
                }
                let sources = |fragment: &Fragment| {
                    first_halves(fragment, &inputs).iter().map(|half| half / (fragment.bits as u16 / 16)).collect()
                };
                let elements = |slot: &ir::Slot| matrix.result.lanes.map(|lane| lane + slot.offset);
                let results = matrix.result.slots.iter().flat_map(elements).collect();
                Work::Multiply { product, factors, step, sources: [a, b, c].map(sources), results }
            }
            _ => return None,
        };
        let inputs = inputs.iter().map(|reg| slots.of_register(*reg)).collect();
        Some(MatrixPlan { inputs, outputs: matrix.result.regs().map(|reg| slots.of_register(reg)).collect(), work })
    }

    /// Comes before any warp's results are written.
    #[inline(always)]
    pub fn open(&self, simd: impl Simd, values: &mut Values, shapes: &Shapes, writers: Writers) {
        for slot in &self.outputs {
            if self.inputs.contains(slot) {
                values.expand(simd, shapes, *slot);
            }
            values.open(simd, shapes, *slot, writers);
        }
    }

    /// Says whether it could. It cannot multiply numbers that are very large, very small or none.
    #[inline(always)]
    pub fn run(
        &self,
        simd: impl Simd,
        values: &mut Values,
        shapes: &Shapes,
        warp: usize,
        space: &mut Workspace,
    ) -> bool {
        let Workspace { words, matrices } = space;
        for (row, slot) in words.as_chunks_mut().0.iter_mut().zip(&self.inputs) {
            *row = values.row(shapes, *slot, warp).0;
        }
        let halves: &[u16; 2 * WORDS] = bytemuck::cast_ref(words);
        match &self.work {
            Work::Rearrange(outputs) => {
                for (slot, sources) in self.outputs.iter().zip(outputs) {
                    let row = match sources {
                        Ok(sources) => {
                            let mut gathered = [0; 2 * WARP_SIZE];
                            gather(halves, sources, &mut gathered);
                            Row(bytemuck::cast(gathered))
                        }
                        Err(same) => values.rows[values.first(self.outputs[*same]) + warp],
                    };
                    let first = values.first(*slot);
                    values.rows[first + warp] = row;
                }
            }
            Work::Multiply { product, factors, step, sources, results } => {
                for (matrix, sources) in matrices[..2].iter_mut().zip(sources) {
                    read_factors(*factors, (words, halves), sources, matrix);
                }
                let [a, b, c] = matrices;
                gather(words, &sources[2], bytemuck::cast_slice_mut(c));
                let has_multiplied = simd.outlined(
                    #[inline(always)]
                    || tensor::multiply(product, *factors, *step, a, b, c),
                );
                if !has_multiplied {
                    return false;
                }
                for (slot, elements) in self.outputs.iter().zip(results.chunks(WARP_SIZE)) {
                    let first = values.first(*slot);
                    gather::<u32, MAX_ELEMENTS>(bytemuck::cast_ref(c), elements, &mut values.rows[first + warp].0);
                }
            }
        }
        true
    }
}

#[inline(always)]
fn read_factors(
    ty: Type,
    (words, halves): (&[u32; WORDS], &[u16; 2 * WORDS]),
    sources: &[u16],
    matrix: &mut [f32; MAX_ELEMENTS],
) {
    let matrix: &mut [u32] = bytemuck::cast_slice_mut(&mut matrix[..sources.len()]);
    if ty == Type::Tf32 {
        gather(words, sources, matrix);
        return matrix.iter_mut().for_each(|bits| *bits = *bits >> 13 << 13);
    }
    for (bits, source) in matrix.iter_mut().zip(sources) {
        *bits = halves[usize::from(*source) % halves.len()].into();
    }
    if ty == Type::F16 {
        matrix.iter_mut().for_each(|bits| *bits = single_of_half(*bits));
    } else {
        matrix.iter_mut().for_each(|bits| *bits <<= 16);
    }
}

/// The remainder only spares a test of the bounds.
#[inline(always)]
fn gather<T: Copy, const N: usize>(from: &[T; N], sources: &[u16], into: &mut [T]) {
    for (item, source) in into.iter_mut().zip(sources) {
        *item = from[usize::from(*source) % N];
    }
}

/// For each element of a fragment, the index of its low half among those of `rows`.
fn first_halves(fragment: &Fragment, rows: &[Reg]) -> Vec<u16> {
    let mut halves = vec![ZERO_HALF; fragment.size()];
    for slot in &fragment.slots {
        let row = rows.iter().position(|reg| *reg == slot.value.reg).expect("all inputs are among the rows");
        for (lane, offset) in fragment.lanes.iter().enumerate() {
            halves[usize::from(offset + slot.offset)] =
                (2 * (row * WARP_SIZE + lane)) as u16 + u16::from(slot.shift / 16);
        }
    }
    halves
}

fn rearrangement(first_halves: &[u16], result: &Fragment) -> Vec<Result<[u16; 2 * WARP_SIZE], usize>> {
    let mut outputs: Vec<Result<_, usize>> = Vec::new();
    for slots in result.by_register() {
        let mut sources = [ZERO_HALF; 2 * WARP_SIZE];
        for (slot, lane) in slots.iter().flat_map(|slot| (0..WARP_SIZE).map(move |lane| (slot, lane))) {
            let first = first_halves.get(usize::from(result.lanes[lane] + slot.offset)).copied().unwrap_or(ZERO_HALF);
            for half in 0..result.bits as u16 / 16 {
                sources[2 * lane + usize::from(slot.shift / 16) + usize::from(half)] = ZERO_HALF.min(first + half);
            }
        }
        outputs.push(outputs.iter().position(|earlier| *earlier == Ok(sources)).map_or(Ok(sources), Err));
    }
    outputs
}
