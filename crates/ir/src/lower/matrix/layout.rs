//! Which lane holds which element. The ISA gives this for `mma`; for `wmma` it is what an H100 does.
//!
//! In every layout, each bit of a lane's number and of a slot's number moves the element by a fixed step.

use crate::refusal::{Lowered, malformed};
use crate::{Fragment, Slot, Value};

/// The sizes in a product of an `m` by `k` matrix and a `k` by `n` one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub m: u16,
    pub n: u16,
    pub k: u16,
}

/// Which matrix of `A * B + C` a fragment belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MatrixRole {
    A,
    B,
    Accumulator,
}

impl Shape {
    pub fn named(name: &str) -> Option<Shape> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some(Shape { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
    }

    pub fn rows_and_columns(self, role: MatrixRole) -> (u16, u16) {
        match role {
            MatrixRole::A => (self.m, self.k),
            MatrixRole::B => (self.k, self.n),
            MatrixRole::Accumulator => (self.m, self.n),
        }
    }
}

/// One direction in a matrix whose elements are numbered row by row.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub length: u16,
    pub stride: u16,
}

impl Axis {
    /// The directions down a column and along a row.
    pub fn both((rows, columns): (u16, u16)) -> [Axis; 2] {
        [Axis { length: rows, stride: columns }, Axis { length: columns, stride: 1 }]
    }

    /// Steps of `from` elements, twice that, and so on, short of `to` and of the end.
    fn steps(self, from: u16, to: u16) -> Vec<u16> {
        (from.ilog2()..to.min(self.length).ilog2()).map(|power| self.stride << power).collect()
    }
}

/// How the elements of a matrix are spread over lanes, and over each lane's slots.
#[derive(Clone)]
pub(super) struct Layout {
    bits: u32,
    lane_steps: Vec<u16>,
    slot_steps: Vec<u16>,
    /// Whether elements share a register, where they fit.
    packed: bool,
}

impl Layout {
    pub fn new(bits: u32, lane_steps: &[u16], slot_steps: &[u16]) -> Layout {
        Layout { bits, lane_steps: lane_steps.into(), slot_steps: slot_steps.into(), packed: true }
    }

    /// Four neighbouring lanes share a line, each with a run of elements, and the warp covers eight lines.
    pub fn of(role: MatrixRole, shape: Shape, bits: u32) -> Layout {
        let [down, right] = Axis::both(shape.rows_and_columns(role));
        // A GPU computes the wide shape as the transpose of the tall one.
        let is_wide = shape.n == 32;
        let (across, along) = if role == MatrixRole::B || role == MatrixRole::Accumulator && is_wide {
            (right, down)
        } else {
            (down, right)
        };
        let run = if role == MatrixRole::Accumulator { 2 } else { (32 / bits).max(1) as u16 };
        let mut blocks = [across.steps(8, 16), along.steps(4 * run, along.length)];
        if role == MatrixRole::B && !is_wide {
            blocks.reverse();
        }
        let slot_steps = [along.steps(1, run), blocks.concat(), across.steps(16, 32)].concat();
        Layout::new(bits, &[along.steps(run, 4 * run), across.steps(1, 8)].concat(), &slot_steps)
    }

    /// For `mma.m8n8k4` of halves, where each eight lanes have a product of their own.
    pub fn of_quads(role: MatrixRole, row_major: bool, bits: u32) -> Layout {
        match (role, row_major, bits) {
            (MatrixRole::A, true, _) => Layout::new(bits, &[4, 8, 32, 64, 16], &[1, 2]),
            (MatrixRole::A, false, _) => Layout::new(bits, &[1, 2, 32, 64, 16], &[4, 8]),
            (MatrixRole::B, true, _) => Layout::new(bits, &[8, 16, 32, 64, 4], &[1, 2]),
            (MatrixRole::B, false, _) => Layout::new(bits, &[1, 2, 32, 64, 4], &[8, 16]),
            (MatrixRole::Accumulator, _, 16) => Layout::new(bits, &[8, 16, 64, 128, 32], &[1, 2, 4]),
            (MatrixRole::Accumulator, ..) => Layout::new(bits, &[8, 2, 64, 128, 32], &[1, 16, 4]),
        }
    }

    /// The matrix as it lies in memory, line after line, dealt out to the lanes `run` elements at a time.
    pub fn in_memory(bits: u32, [across, along]: [Axis; 2], run: u16) -> Layout {
        let mut slot_steps = [along.steps(1, along.length), across.steps(1, across.length)].concat();
        let first = run.ilog2() as usize;
        let lane_steps: Vec<u16> = slot_steps.drain(first..first + 5).collect();
        Layout::new(bits, &lane_steps, &slot_steps)
    }

    /// Gives each element a register, unless `other` packs the same ones together. Checks follow undefined values
    /// by the register, and this keeps one from spreading to the next row.
    pub fn apart_unless_packed_like(self, other: &Layout) -> Layout {
        Layout { packed: self.slot_steps.first() == other.slot_steps.first(), ..self }
    }

    /// Holds the matrix again and again, until it fills `registers`.
    pub fn repeated(mut self, registers: usize) -> Layout {
        while self.registers() < registers {
            self.slot_steps.push(0);
        }
        self
    }

    /// How many bits of each register are used.
    pub fn register_bits(&self) -> u32 {
        if self.packed { self.bits.max(32) } else { self.bits }
    }

    pub fn registers(&self) -> usize {
        ((self.bits << self.slot_steps.len()) / self.register_bits()) as usize
    }

    pub fn fragment(&self, values: &[Value]) -> Lowered<Fragment> {
        if values.len() != self.registers() {
            return malformed(format!("expected a fragment of {} registers, not {}", self.registers(), values.len()));
        }
        let offset = |steps: &[u16], number: usize| -> u16 {
            steps.iter().enumerate().map(|(bit, step)| step * (number >> bit & 1) as u16).sum()
        };
        let shifts = (0..self.register_bits() as u8).step_by(self.bits as usize);
        let places = values.iter().flat_map(|value| shifts.clone().map(|shift| (*value, shift)));
        let slot = |(number, (value, shift))| Slot { value, shift, offset: offset(&self.slot_steps, number) };
        let lanes = std::array::from_fn(|lane| offset(&self.lane_steps, lane));
        Ok(Fragment { bits: self.bits, lanes, slots: places.enumerate().map(slot).collect() })
    }
}
