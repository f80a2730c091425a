//! Matrix instructions, once the warp has met: collects each matrix from the lanes, and deals the result out.

use std::cmp::Ordering;

use ir::{Fragment, Matrix, Sparsity};

use crate::arithmetic::{ROWS, multiply};
use crate::{Mask, Registers, Row, WARP_SIZE};

pub(super) fn execute(matrix: &Matrix, registers: &mut Registers, lanes: Mask) {
    let mut elements = collect(matrix.inputs.last().expect("there is an input"), registers);
    if let (Some(product), [a, b, _]) = (&matrix.product, &matrix.inputs[..]) {
        let mut product = *product;
        let mut right = collect(b, registers);
        // Each row of a sparse A is a product of its own, with the rows of B that it has elements for.
        if let Some(sparsity) = &matrix.sparsity {
            let rows = partners(sparsity, registers, product.k).into_iter();
            right = rows.flat_map(|row| &right[row * product.n..][..product.n]).copied().collect();
            product.m = 1;
        }
        multiply(&product, a.bits, &collect(a, registers), &right, &mut elements);
    }
    // `stmatrix` may have fewer rows than lanes.
    elements.resize(matrix.result.size(), 0);
    deal(&matrix.result, &elements, registers, lanes);
}

/// For each of the `terms` stored elements of each row of a sparse A, its column in the whole row.
pub(super) fn partners(sparsity: &Sparsity, registers: &Registers, terms: usize) -> Vec<usize> {
    let units = sparsity.units as usize;
    let column = |row: usize, unit: usize| {
        let (lane, place) = match sparsity.unit_bits {
            16 => (unit / 8, row / 8 * 8 + unit % 8),
            _ => (unit / 16 * 2 + row / 8, unit % 16),
        };
        let word = registers[sparsity.metadata][row % 8 * 4 + sparsity.selector as usize * units / 8 + lane];
        unit / 2 * 4 + (word >> (2 * place) & 3) as usize
    };
    let partner = |row: usize, term: usize| match terms.cmp(&units) {
        Ordering::Less => column(row, 2 * term) / 2,
        Ordering::Equal => column(row, term),
        Ordering::Greater => column(row, term / 2) * 2 + term % 2,
    };
    (0..ROWS * terms).map(|index| partner(index / terms, index % terms)).collect()
}

fn collect(fragment: &Fragment, registers: &Registers) -> Vec<u64> {
    let mut elements = vec![0; fragment.size()];
    let mask = u64::MAX >> (64 - fragment.bits);
    for slots in fragment.by_register() {
        let mut words = [0; WARP_SIZE];
        for (reg, shift) in slots[0].value.regs().zip([0, 32]) {
            words.iter_mut().zip(&registers[reg].0).for_each(|(word, half)| *word |= u64::from(*half) << shift);
        }
        for slot in slots {
            let elements = &mut elements[slot.offset.into()..];
            for (offset, word) in fragment.lanes.iter().zip(&words) {
                elements[usize::from(*offset)] = word >> slot.shift & mask;
            }
        }
    }
    elements
}

fn deal(fragment: &Fragment, elements: &[u64], registers: &mut Registers, lanes: Mask) {
    for slots in fragment.by_register() {
        let mut words = [0; WARP_SIZE];
        for slot in slots {
            let elements = &elements[slot.offset.into()..];
            for (word, offset) in words.iter_mut().zip(fragment.lanes) {
                *word |= elements[usize::from(offset)] << slot.shift;
            }
        }
        for (reg, shift) in slots[0].value.regs().zip([0, 32]) {
            registers.write(reg, lanes, &Row::from_fn(|lane| (words[lane] >> shift) as u32));
        }
    }
}
