//! What each register-to-register operation computes, bit for bit as a GPU does.
//!
//! An instruction is decoded once, into a closure that knows its type, mode and registers.

mod atomic;
mod bits;
mod convert;
mod double;
mod float;
mod format;
mod halves;
mod integer;
mod lanewise;
mod places;
mod product;
mod single;
mod sweep;
mod transcendental;
mod video;
mod warpgroup;

pub(crate) use atomic::combine_floats;
pub(crate) use halves::single_of_half;
use ir::{Compute, Operation, Type};
pub(crate) use lanewise::{Lanewise, threads};
use lanewise::{wide, words};
pub(crate) use places::{Place, Places};
pub(crate) use product::multiply;
pub(crate) use sweep::sweep;
pub(crate) use warpgroup::{ROWS, accumulate};

/// `None` where the operation does not exist for the type.
pub(crate) fn decode(compute: &Compute) -> Option<Lanewise> {
    match compute.operation {
        Operation::Move if compute.ty.is_wide() => wide(compute, |[a]| a),
        Operation::Move => words(compute, |[a]| a),
        Operation::Select => wide(compute, |[a, b, predicate]| if predicate != 0 { a } else { b }),
        Operation::Convert { from } => convert::decode(compute, from),
        Operation::Video(video) => video::decode(compute, video),
        _ if compute.ty == Type::F64 => double::decode(compute),
        _ if compute.ty.is_float() => single::decode(compute).or_else(|| float::decode(compute)),
        _ => integer::decode(compute),
    }
}

/// A predicate's register is all ones or all zeros.
#[inline(always)]
fn predicate(holds: bool) -> u64 {
    if holds { !0 } else { 0 }
}

#[inline(always)]
fn holds<T: PartialOrd>(comparison: ir::Comparison, a: T, b: T) -> bool {
    let less = a < b;
    let equal = a == b;
    let greater = a > b;
    let ordered = comparison.less & less | comparison.equal & equal | comparison.greater & greater;
    ordered | comparison.unordered & !(less | equal | greater)
}
