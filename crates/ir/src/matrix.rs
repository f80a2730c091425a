//! Matrices spread over the registers of a whole warp, and what the warp does with them.

use crate::{Reg, Rounding, Type, Value};

/// Where a matrix's elements are. An element's index is its lane's offset plus its slot's.
#[derive(Clone, Debug, PartialEq)]
pub struct Fragment {
    /// The size of an element.
    pub bits: u32,
    pub lanes: [u16; 32],
    /// What each lane holds, from the low bits of its first register on.
    pub slots: Vec<Slot>,
}

/// Where one element of a [`Fragment`] lies in each lane's registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub value: Value,
    pub shift: u8,
    pub offset: u16,
}

impl Fragment {
    /// How many elements the matrix has.
    pub fn size(&self) -> usize {
        usize::from(self.lanes[31] + self.slots.iter().map(|slot| slot.offset).max().unwrap_or(0)) + 1
    }

    /// The slots, register by register.
    pub fn by_register(&self) -> impl Iterator<Item = &[Slot]> {
        self.slots.chunk_by(|_, next| next.shift != 0)
    }

    pub fn regs(&self) -> impl Iterator<Item = Reg> {
        self.by_register().flat_map(|slots| slots[0].value.regs())
    }
}

/// Every input is read before the result is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// A, B and C of a product, each row by row; otherwise the one matrix to spread anew.
    pub inputs: Vec<Fragment>,
    pub product: Option<Product>,
    /// Then A has only half of each row, which is what the product's `k` counts.
    pub sparsity: Option<Sparsity>,
    pub result: Fragment,
}

/// Which two of every four columns the stored half of a sparse A belongs to. Its 16 rows are a warp's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sparsity {
    /// Two bits for each stored unit, in some of every four lanes.
    pub metadata: Reg,
    /// Says which of those lanes.
    pub selector: u32,
    /// A unit is 8 or 16 bits: two 4-bit elements, one element, or half of a `tf32`.
    pub unit_bits: u32,
    /// How many units of each row are stored.
    pub units: u32,
}

/// A × B + C, where A is `m` × `k` and B is `k` × `n`. Fragments may hold several such products, one after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub arithmetic: Arithmetic,
}

/// How a [`Product`] multiplies, adds and rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// Whether A and B are signed.
    Integer {
        signed: [bool; 2],
        saturate: bool,
    },
    /// An element is a word of 32 single bits. A product counts those that differ, or those set in both.
    Bits {
        differing: bool,
    },
    /// A tensor core's, which adds `step` products at a time with one rounding.
    Tensor {
        factors: Type,
        addend: Type,
        result: Type,
        step: usize,
    },
    /// 8-bit floats, which `mma` widens to halves for two such products.
    Widened {
        factors: [Type; 2],
        result: Type,
    },
    /// Halves multiplied and added as `f32`, for the shape that tensor cores have lost since Turing.
    Single {
        addend: Type,
        result: Type,
    },
    Double(Rounding),
}
