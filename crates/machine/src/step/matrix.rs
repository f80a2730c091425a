//! Matrix instructions, once the warp has met: collects each matrix from the lanes, and deals the result out.

use ir::{Fragment, Matrix};

use crate::arithmetic::multiply;
use crate::{Mask, Registers, Row, WARP_SIZE};

pub(super) fn execute(matrix: &Matrix, registers: &mut Registers, lanes: Mask) {
    let mut elements = collect(matrix.inputs.last().expect("there is an input"), registers);
    if let (Some(product), [a, b, _]) = (&matrix.product, &matrix.inputs[..]) {
        multiply(product, a.bits, &collect(a, registers), &collect(b, registers), &mut elements);
    }
    // `stmatrix` may have fewer rows than lanes.
    elements.resize(matrix.result.size(), 0);
    deal(&matrix.result, &elements, registers, lanes);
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
